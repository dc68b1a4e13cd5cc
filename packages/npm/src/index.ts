/// <reference lib="esnext.disposable" preserve="true" />

import { spawn as spawnProcess } from "node:child_process";
import { once } from "node:events";
import type { Readable, Stream } from "node:stream";
import { buffer } from "node:stream/consumers";

import { binaryPath } from "./binary.js";
import { Child } from "./child.js";
import { divide } from "./environment.js";
import { badOption, type Options, toArguments } from "./options.js";
import { aborted, type Report } from "./report.js";

export { binaryPath } from "./binary.js";
export type { Child } from "./child.js";
export type { Options } from "./options.js";
export { type Cause, OrphanlessError, type Ready, type Report, type Verdict } from "./report.js";

const WAYS = ["pipe", "inherit", "ignore"] as const;

/** Where one of the three streams leads, as in `node:child_process`. */
export type Stdio = (typeof WAYS)[number] | number | Stream;

export interface SpawnOptions extends Omit<Options, "stdio"> {
  /** Default: "pipe". */
  stdin?: Stdio;
  /** Default: "pipe". */
  stdout?: Stdio;
  /** Default: "pipe". */
  stderr?: Stdio;
  /** All three streams, as in `node:child_process`; or whether pipes are relayed or handed over. */
  stdio?: (typeof WAYS)[number] | readonly Stdio[] | Options["stdio"];
  /** Stops the tree, as `terminate` does. */
  signal?: AbortSignal;
}

export interface RunOptions extends Options {
  /** What it reads on stdin. */
  input?: string | Uint8Array;
  /** Default: "ignore", unless there is `input`. */
  stdin?: Exclude<Stdio, "pipe">;
  /** Default: "utf8". */
  encoding?: BufferEncoding | "buffer";
  /** Stops the tree, and then rejects with an `AbortError`. */
  signal?: AbortSignal;
}

export interface Result<Output> {
  stdout: Output;
  stderr: Output;
  report: Report;
}

const isWay = (value: unknown): value is (typeof WAYS)[number] => WAYS.some((way) => way === value);

function words(program: string, args: readonly string[]): string[] {
  if (typeof program !== "string" || !Array.isArray(args)) {
    throw new TypeError("expected a program, an array of arguments, and then the options");
  }
  return ["--", program, ...(args as readonly string[])];
}

/** Starts a program that ends, with all that it started, when this process does. */
export async function spawn(
  program: string,
  args: readonly string[] = [],
  options: SpawnOptions = {},
): Promise<Child> {
  const { stdin, stdout, stderr, stdio, signal, ...rest } = options;
  const [all, mode] =
    typeof stdio === "object" ? [stdio] : isWay(stdio) ? [[stdio, stdio, stdio]] : [[], stdio];
  if (all.length > 3) throw badOption("stdio", "expected three streams; for more, use `wrap`");
  const streams = Object.entries({ stdin, stdout, stderr }).map(([name, given], number) => {
    const stream = given ?? all[number] ?? "pipe";
    if (isWay(stream) || ["number", "object"].includes(typeof stream)) return stream;
    throw badOption(
      given ? name : "stdio",
      `expected ${WAYS.join(", ")}, a descriptor or a stream`,
    );
  });
  if (signal && !("aborted" in Object(signal)))
    throw badOption("signal", "expected an AbortSignal");
  const { args: flags, env } = divide({ ...rest, stdio: mode });
  if (streams[2] === "pipe" || streams[2] === "ignore") flags.push("--stderr-tail");
  if (signal?.aborted) throw aborted(signal);

  const guard = spawnProcess(
    binaryPath(),
    ["--control-fd", "3", ...flags, ...words(program, args)],
    {
      stdio: [...streams, process.platform === "win32" ? "overlapped" : "pipe"],
      env,
      windowsHide: true,
    },
  );
  // It has no pid if it could not be started, and then the error follows.
  if (guard.pid === undefined) await once(guard, "spawn");
  const awaitsReadiness = (rest.readyLine ?? rest.readyPort ?? rest.readyUrl) !== undefined;
  const child = new Child(guard, awaitsReadiness, signal);
  await child.started;
  if (!signal?.aborted) return child;
  await child.finished;
  throw aborted(signal);
}

/** Runs a program to the end of its whole tree. The report tells how it ended: see `code` and `cause`. */
export function run(
  program: string,
  args: readonly string[],
  options: RunOptions & { encoding: "buffer" },
): Promise<Result<Buffer>>;
export function run(
  program: string,
  args?: readonly string[],
  options?: RunOptions & { encoding?: BufferEncoding },
): Promise<Result<string>>;
export function run(
  program: string,
  args?: readonly string[],
  options?: RunOptions,
): Promise<Result<string | Buffer>>;
export async function run(
  program: string,
  args: readonly string[] = [],
  options: RunOptions = {},
): Promise<Result<string | Buffer>> {
  const { input, encoding = "utf8", stdin, signal, ...rest } = options;
  // Before the start, and by the rules of `Options`: both outputs have to stay ours.
  toArguments(rest);
  if (encoding !== "buffer" && !Buffer.isEncoding(encoding))
    throw badOption("encoding", 'expected one such as "utf8", or "buffer"');
  if (
    input !== undefined &&
    (stdin !== undefined || !(typeof input === "string" || ArrayBuffer.isView(input)))
  ) {
    throw badOption("input", "expected a string or bytes, and no `stdin` beside it");
  }
  const child = await spawn(program, args, {
    ...rest,
    signal,
    stdin: input === undefined ? (stdin ?? "ignore") : "pipe",
  });
  child.stdin?.end(input);
  const collect = async (stream: Readable | null): Promise<string | Buffer> => {
    const bytes = stream ? await buffer(stream) : Buffer.alloc(0);
    return encoding === "buffer" ? bytes : bytes.toString(encoding);
  };
  const [stdout, stderr, report] = await Promise.all([
    collect(child.stdout),
    collect(child.stderr),
    child.finished,
  ]);
  if (signal?.aborted) throw aborted(signal);
  return { stdout, stderr, report };
}

/** The command that runs a program under orphanless, for a library that spawns it by itself. */
export function wrap(
  program: string,
  args: readonly string[] = [],
  options: Options = {},
): { command: string; args: string[] } {
  return { command: binaryPath(), args: [...toArguments(options), ...words(program, args)] };
}
