import { type Options, toArguments } from "./options.js";

/** The variables that would change the supervisor itself. */
const ITS_OWN = /^(ORPHANLESS_|LD_|DYLD_|SYSTEMROOT$)/i;

const fold = (name: string): string => (process.platform === "win32" ? name.toUpperCase() : name);

/**
 * The binary's options and its environment. Every user can read a command line, and variables hold
 * secrets, so they travel in the environment wherever that does not affect the supervisor.
 */
export function divide(options: Options): { args: string[]; env?: NodeJS.ProcessEnv } {
  const args = toArguments(options);
  const { env = {}, envRemove = [], envClear, ...others } = options;
  if (!options.env && !envClear) return { args };

  const removed = [...(envClear ? Object.keys(process.env) : []), envRemove].flat();
  const changes = [...removed.map((name) => [name, undefined] as const), ...Object.entries(env)];
  const passed = new Map(Object.entries(process.env).map((entry) => [fold(entry[0]), entry]));
  const flagged: Record<string, string | undefined> = {};
  for (const [name, value] of changes) {
    if (ITS_OWN.test(name)) flagged[name] = value;
    else if (value === undefined) passed.delete(fold(name));
    else passed.set(fold(name), [name, value]);
  }
  return {
    args: toArguments({ ...others, env: flagged }),
    env: Object.fromEntries(passed.values()),
  };
}
