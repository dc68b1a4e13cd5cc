import type { Event } from "./channel.js";
import { badOption } from "./options.js";
import type { Ready, Report } from "./report.js";

/** A promise that is settled from outside, and that nobody has to wait for. */
export class Pending<T> {
  resolve!: (value: T) => void;
  reject!: (error: Error) => void;
  readonly promise = new Promise<T>((resolve, reject) => {
    [this.resolve, this.reject] = [resolve, reject];
  });

  constructor() {
    this.promise.catch(() => undefined);
  }
}

/** What has been heard of a run. */
export class RunState {
  readonly started = new Pending<undefined>();
  readonly ready = new Pending<Ready>();
  pid = 0;
  id = "";
  tail = "";
  /** The question for the tail that is under way. */
  tailAsked: Pending<string> | undefined;
  refusal: Error | undefined;
  report: Report | undefined;

  hear(news: Event): void {
    switch (news.event) {
      case "started":
        [this.pid, this.id] = [news.root_pid, news.id];
        this.started.resolve(undefined);
        break;
      case "ready":
        this.ready.resolve({ line: news.line, url: news.url, port: news.port });
        break;
      case "stderr-tail":
        this.tail = news.text ?? "";
        this.answerTail();
        break;
      case "refused": {
        const name = news.option?.replace(/_(.)/g, (_, letter: string) => letter.toUpperCase());
        this.refusal = name ? badOption(name, news.error) : new Error(news.error);
        break;
      }
      case "finished": {
        const fields = Object.entries(news).filter(
          ([name]) => !["v", "event", "elapsed_ms"].includes(name),
        );
        this.report ??= Object.fromEntries(fields) as unknown as Report;
      }
    }
  }

  answerTail(): void {
    this.tailAsked?.resolve(this.tail);
    this.tailAsked = undefined;
  }
}
