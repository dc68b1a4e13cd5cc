/** Why a run ended. A later version may add causes. */
export type Cause =
  | "provider-exited"
  | "owner-gone"
  | "stdin-end"
  | "close"
  | "signal"
  | "timeout"
  | "idle-timeout"
  | "output-limit"
  | "not-ready"
  | "spawn-failed"
  | "key-held"
  | "supervisor-lost";

/** What was seen at the end. A delivered SIGKILL is not an exit. */
export type Verdict = "exited" | "live" | "unverifiable";

/** How a run ended: the fields of the report's `finished` event. */
export interface Report {
  cause: Cause;
  /** What was seen of the program's own process. */
  root: Verdict | "never-started";
  /** What was seen of the whole tree, or null where nothing looked. */
  tree: Verdict | null;
  code: number | null;
  /** Such as "SIGTERM". */
  signal: string | null;
  /** Whether SIGKILL was needed. */
  forced: boolean;
  /** What outlived the root and was stopped. */
  leftovers: { count: number; names: string[] };
  survivors: { pid: number; name: string; why: string }[];
  spared: { pid: number; name: string }[];
  dropped_bytes: number;
  error: string | null;
  /** After a failed spawn, such as "ENOENT". */
  errno?: string;
  /** After a failed spawn, such as "program-not-found" or "cwd-not-found". */
  error_kind?: string;
}

/** How a program has shown that it is ready. */
export interface Ready {
  line: string | null;
  url: string | null;
  port: number | null;
}

/** A program was not started, or ended before it was ready. */
export class OrphanlessError extends Error {
  override readonly name = "OrphanlessError";

  constructor(
    message: string,
    /** The system's error, such as "ENOENT"; or "ERR_NOT_READY", "ERR_KEY_HELD" and the like. */
    readonly code: string,
    readonly report: Report,
    readonly stderrTail = "",
  ) {
    super(message);
  }
}

export function notStarted(report: Report): OrphanlessError {
  const code = report.errno ?? `ERR_${report.cause.toUpperCase().replaceAll("-", "_")}`;
  return new OrphanlessError(report.error ?? report.cause, code, report);
}

export function notReady(report: Report, tail: string): OrphanlessError {
  const status = report.signal ?? `exit code ${String(report.code)}`;
  const words = tail.trim() && `; its stderr ended with:\n${tail.trimEnd()}`;
  const message = `the program ended before it was ready (${report.cause}, ${status})${words}`;
  return new OrphanlessError(message, "ERR_NOT_READY", report, tail);
}

/** As Node's own functions reject. */
export function aborted(signal: AbortSignal): Error {
  const error = new Error("The operation was aborted", { cause: signal.reason });
  return Object.assign(error, { name: "AbortError", code: "ABORT_ERR" });
}

/** For a run whose supervising processes have ended without a word. */
export function unseen(status: string): Report {
  return {
    cause: "supervisor-lost",
    root: "unverifiable",
    tree: "unverifiable",
    code: null,
    signal: null,
    forced: false,
    leftovers: { count: 0, names: [] },
    survivors: [],
    spared: [],
    dropped_bytes: 0,
    error: `orphanless ended without a report (${status})`,
  };
}
