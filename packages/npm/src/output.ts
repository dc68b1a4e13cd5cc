import { Readable } from "node:stream";

/** How much is kept of an output that nobody has taken. */
const KEPT = 16 << 20;

/**
 * A piped output. A program that fills one is held up until it is read, so once its owner waits for
 * the program without having taken the output, that is read ahead into memory.
 */
export class Output {
  #backlog: Buffer[] = [];
  #size = 0;
  #taken: Readable | undefined;
  #readsAhead = false;
  #isLast = false;
  #hasEnded = false;

  constructor(private readonly source: Readable) {
    source.on("data", (chunk: Buffer) => {
      this.#receive(chunk);
    });
    source.on("error", (error) => this.#taken?.destroy(error));
    source.on("end", () => {
      this.#hasEnded = true;
      this.#taken?.push(null);
    });
  }

  #receive(chunk: Buffer): void {
    if (this.#taken) {
      if (!this.#taken.push(chunk) && !this.#isLast) this.source.pause();
      return;
    }
    this.#backlog.push(chunk);
    this.#size += chunk.length;
    if (!this.#readsAhead) this.source.pause();
    while (this.#size > KEPT) this.#size -= this.#backlog.shift()?.length ?? 0;
  }

  take(): Readable {
    if (this.#taken) return this.#taken;
    const taken = new Readable({
      read: () => this.source.resume(),
      destroy: (error, done) => {
        this.source.destroy();
        done(error);
      },
    });
    for (const chunk of this.#backlog.splice(0)) taken.push(chunk);
    if (this.#hasEnded) taken.push(null);
    return (this.#taken = taken);
  }

  readAhead(): void {
    this.#readsAhead = true;
    if (!this.#taken) this.source.resume();
  }

  /** After the run: takes what is left in the pipe, so that it closes even if nobody reads. */
  finish(): void {
    this.#readsAhead = this.#isLast = true;
    this.source.resume();
  }
}
