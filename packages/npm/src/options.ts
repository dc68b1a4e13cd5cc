import { constants } from "node:os";
import { fileURLToPath } from "node:url";
import { inspect } from "node:util";

/** The options of `orphanless run`. Durations are in milliseconds, and sizes in bytes. */
export interface Options {
  /** A session also ends with its stdin; a tree runs on after its root. Default: "command". */
  lifetime?: "command" | "one-shot" | "session" | "tree";
  /** The process whose end stops it. Default: this one. */
  ownerPid?: number;
  /** Stop it after this long. 0 stops it at once, and `Infinity` never. */
  timeout?: number;
  /** Stop it once no byte has passed for this long. */
  idleTimeout?: number;
  /** Stop it once stdout and stderr together pass this size. */
  maxOutput?: number;
  /** How a session is asked to end. */
  close?: "stdin-end" | "stdin-end-and-sigterm";
  /** Time between the end of a session's input and the stop signal. Default: 1000. */
  stdinGrace?: number;
  /** The signal that asks it to end. Default: "SIGTERM". */
  stopSignal?: string | number;
  stopOrder?: "top-down" | "all";
  /** Time for the rest to end by itself after the root has. Default: 1000. */
  linger?: number;
  /** Time between the stop signal and SIGKILL. Default: 3000. */
  termGrace?: number;
  /** Time for the tree to go after SIGKILL. Default: 1500. */
  reapTimeout?: number;
  /** Time for the last output to be read after a stop. Default: 1000. */
  drainTimeout?: number;
  /** Leave descendants of these names running. */
  spare?: string | readonly string[];
  /** A shell command that runs once the tree is gone. */
  onStop?: string;
  cwd?: string | URL;
  /** Variables on top of the inherited ones. `undefined` removes one. */
  env?: Readonly<Record<string, string | undefined>>;
  envRemove?: string | readonly string[];
  /** Inherit no variables. */
  envClear?: boolean;
  /** Whether pipes are relayed or handed over. */
  stdio?: "relay" | "direct" | "splice";
  /** It is ready once a line of its output holds this text. */
  readyLine?: string;
  /** It is ready once it listens on this TCP port. */
  readyPort?: number | "any";
  /** It is ready once this http:// URL gives a status below 400. */
  readyUrl?: string | URL;
  /** Stop it if it is not ready by then. */
  readyTimeout?: number;
  /** Shown in the report and by `orphanless list`. */
  label?: string;
  /** A file for its events, as JSON Lines. */
  report?: string | URL;
  /** Allow one tree at a time under this name in the project. */
  key?: string;
  keyWait?: number;
  /** The folder that the key belongs to. */
  project?: string | URL;
  /** Stay out of the registry. */
  noRegister?: boolean;
}

/** What an option takes, and its words on the command line. `undefined` is for a bad value. */
type Kind = [expected: string, words: (value: unknown, flag: string) => string[] | undefined];

/** The longest duration that the binary takes, in round figures: 300 years. */
const FOR_EVER = 1e13;

const isWhole = (value: unknown, least: number, most: number): value is number =>
  Number.isInteger(value) && (value as number) >= least && (value as number) <= most;
const isText = (value: unknown): value is string =>
  typeof value === "string" && !value.includes("\0");
const isName = (value: unknown): boolean => isText(value) && /^[^=]+$/.test(value);

const one = (expected: string, holds: (value: unknown) => boolean): Kind => [
  expected,
  (value, flag) => (holds(value) ? [flag, String(value)] : undefined),
];
const oneOf = (...choices: string[]): Kind =>
  one(`one of ${choices.join(", ")}`, (value) => choices.includes(value as string));
const many = (holds: (value: unknown) => boolean): Kind => [
  "a name, or an array of names",
  (value, flag) => {
    const values = [value].flat();
    return values.every(holds) ? values.flatMap((each) => [flag, String(each)]) : undefined;
  },
];
const text = one("a string", isText);
const path: Kind = [
  "a path",
  (value, flag) => text[1](value instanceof URL ? fileURLToPath(value) : value, flag),
];
const duration: Kind = [
  "a number of milliseconds, 0 or more",
  (value, flag) =>
    typeof value === "number" && value >= 0
      ? [flag, `${Math.min(value, FOR_EVER).toFixed(3)}ms`]
      : undefined,
];
const toggle: Kind = [
  "true or false",
  (value, flag) => (typeof value !== "boolean" ? undefined : value ? [flag] : []),
];
const variables: Kind = [
  "an object of variables and their values",
  (value) => {
    if (typeof value !== "object" || value === null || Array.isArray(value)) return undefined;
    const entries = Object.entries(value as Record<string, string | undefined>);
    if (!entries.every(([name, to]) => isName(name) && isText(String(to)))) return undefined;
    return entries.flatMap(([name, to]) =>
      to === undefined ? ["--env-remove", name] : ["--env", `${name}=${to}`],
    );
  },
];
const isSignal = (value: unknown): boolean =>
  isWhole(value, 1, 64) ||
  (isText(value) && value.toUpperCase().replace(/^(SIG)?/, "SIG") in constants.signals);

/** In the order of the command line, where for one variable the last option wins. */
const KINDS: Record<keyof Options, Kind> = {
  lifetime: oneOf("command", "one-shot", "session", "tree"),
  ownerPid: one("a process id", (value) => isWhole(value, 1, 2 ** 31 - 1)),
  timeout: duration,
  idleTimeout: duration,
  maxOutput: one("a number of bytes", (value) => isWhole(value, 0, Number.MAX_SAFE_INTEGER)),
  close: oneOf("stdin-end", "stdin-end-and-sigterm"),
  stdinGrace: duration,
  stopSignal: one('a signal, such as "SIGQUIT"', isSignal),
  stopOrder: oneOf("top-down", "all"),
  linger: duration,
  termGrace: duration,
  reapTimeout: duration,
  drainTimeout: duration,
  spare: many(isText),
  onStop: text,
  cwd: path,
  envClear: toggle,
  envRemove: many(isName),
  env: variables,
  stdio: oneOf("relay", "direct", "splice"),
  readyLine: text,
  readyPort: one('a port, or "any"', (value) => value === "any" || isWhole(value, 1, 65535)),
  readyUrl: one("a URL", (value) => value instanceof URL || isText(value)),
  readyTimeout: duration,
  label: text,
  report: path,
  key: text,
  keyWait: duration,
  project: path,
  noRegister: toggle,
};

export function badOption(name: string, problem: string): TypeError {
  const error = new TypeError(`bad option "${name}": ${problem}`);
  return Object.assign(error, { code: "ERR_INVALID_ARG_VALUE" });
}

/** The options as the binary takes them. Whether they go together is for the binary to say. */
export function toArguments(options: Options): string[] {
  const unknown = Object.keys(options).find((name) => !Object.hasOwn(KINDS, name));
  if (unknown !== undefined) throw badOption(unknown, "there is no such option");
  const given: Record<string, unknown> = { ...options, ownerPid: options.ownerPid ?? process.pid };
  return Object.entries(KINDS).flatMap(([name, [expected, words]]) => {
    const value = given[name];
    if (value === undefined) return [];
    const made = words(value, `--${name.replace(/[A-Z]/g, "-$&").toLowerCase()}`);
    if (!made)
      throw badOption(
        name,
        `expected ${expected}, and got ${name === "env" ? "another" : inspect(value)}`,
      );
    return made;
  });
}
