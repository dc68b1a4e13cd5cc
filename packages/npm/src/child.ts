import type { ChildProcess } from "node:child_process";
import { constants } from "node:os";
import type { Duplex, Readable, Writable } from "node:stream";

import { Channel } from "./channel.js";
import { Output } from "./output.js";
import { aborted, notReady, notStarted, type Ready, type Report, unseen } from "./report.js";
import { Pending, RunState } from "./run-state.js";

/** A running program with all that it has started. */
export class Child {
  /** The other end of its stdin, if that is piped. */
  readonly stdin: Writable | null;
  readonly #outputs: (Output | null)[];
  readonly #state = new RunState();
  readonly #channel: Channel;
  readonly #finished: Promise<Report>;
  #isOver = false;

  /** @internal */
  constructor(guard: ChildProcess, awaitsReadiness: boolean, signal?: AbortSignal) {
    const state = this.#state;
    // A write's own callback still gets the error of a program that has stopped reading.
    this.stdin = guard.stdin?.on("error", () => undefined) ?? null;
    this.#outputs = [guard.stdout, guard.stderr].map((source) => source && new Output(source));
    this.#channel = new Channel(guard.stdio[3] as Duplex, (event) => {
      state.hear(event);
    });
    if (!awaitsReadiness) state.ready.resolve({ line: null, url: null, port: null });

    const abort = (): void => void this.terminate();
    signal?.addEventListener("abort", abort, { once: true });
    const exited = new Promise<string>((resolve) => {
      guard.on("exit", (code, killer) => {
        resolve(killer ?? `exit code ${String(code)}`);
      });
    });
    this.#finished = Promise.all([exited, this.#channel.closed]).then(([status]) => {
      signal?.removeEventListener("abort", abort);
      return this.#conclude(state.report ?? unseen(status), signal);
    });
  }

  #conclude(report: Report, signal?: AbortSignal): Report {
    const state = this.#state;
    this.#isOver = true;
    for (const output of this.#outputs) output?.finish();
    const abortion = signal?.aborted ? aborted(signal) : undefined;
    if (!state.pid) state.started.reject(abortion ?? state.refusal ?? notStarted(report));
    state.ready.reject(abortion ?? notReady(report, state.tail));
    state.answerTail();
    return report;
  }

  /** @internal */
  get started(): Promise<undefined> {
    return this.#state.started.promise;
  }

  /** The process id of the program itself. */
  get pid(): number {
    return this.#state.pid;
  }

  /** The id of the run, as `orphanless list` shows it. */
  get id(): string {
    return this.#state.id;
  }

  /** Its stdout, if that is piped. */
  get stdout(): Readable | null {
    return this.#outputs[0]?.take() ?? null;
  }

  /** Its stderr, if that is piped. */
  get stderr(): Readable | null {
    return this.#outputs[1]?.take() ?? null;
  }

  /** Resolves once the readiness options hold, and rejects if the run ends before that. */
  get ready(): Promise<Ready> {
    return this.#waitFor(this.#state.ready.promise);
  }

  /** Resolves once the whole tree has ended. It never rejects. */
  get finished(): Promise<Report> {
    return this.#waitFor(this.#finished);
  }

  #waitFor<T>(promise: Promise<T>): Promise<T> {
    for (const output of this.#outputs) output?.readAhead();
    return promise;
  }

  /** Stops the tree politely: a session from the end of its input, others from the stop signal. */
  close(): Promise<Report> {
    this.#channel.send({ request: "close" });
    return this.finished;
  }

  /** Stops the tree from the stop signal, also if it is a session. */
  terminate(): Promise<Report> {
    this.#channel.send({ request: "terminate" });
    return this.finished;
  }

  /** Kills the whole tree at once. */
  kill(): Promise<Report> {
    this.#channel.send({ request: "kill" });
    return this.finished;
  }

  /** Sends a signal to the program itself, if it still runs. Not on Windows. */
  signal(signal: NodeJS.Signals): void {
    if (process.platform === "win32" || !Object.hasOwn(constants.signals, signal)) {
      throw new TypeError(`this system cannot send ${signal}; use close, terminate or kill`);
    }
    this.#channel.send({ request: "signal", signal });
  }

  /** The last 8 KiB of its stderr, where that is piped or ignored. */
  stderrTail(): Promise<string> {
    const state = this.#state;
    if (this.#isOver) return Promise.resolve(state.tail);
    if (!state.tailAsked) this.#channel.send({ request: "stderr-tail" });
    return (state.tailAsked ??= new Pending<string>()).promise;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.close();
  }
}
