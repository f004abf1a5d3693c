/// <reference lib="esnext.disposable" preserve="true" />

import type { Caller } from "./caller.js";
import { WasmhostError } from "./errors.js";
import { cancelOn, type Outcome, settle, withdrawAll } from "./events.js";
import type { DirEntry } from "./facts.js";
import { type Handle, native } from "./native.js";
import type { Language } from "./program.js";
import { Report, Step } from "./reports.js";
import { requireKnown, toBytes, toJson, toStrings, toText } from "./values.js";

export interface StepOptions {
  /** The default is the session's. */
  language?: Language;
  /** Flow labels to add first. */
  labels?: Iterable<string>;
  /** Cancels the whole session. To end only the step, use `interrupt`. */
  signal?: AbortSignal;
}

interface Origin {
  /** The job that opened it. Cancelling that cancels the session. */
  job: number;
  caller: Caller;
  signal: AbortSignal | undefined;
  describe(): Promise<string>;
  fork(id: string): Promise<Session>;
}

/**
 * Steps that keep their variables and staged files: one policy, one budget, one log, one commit.
 *
 * Calls take their turns in the order that they were made.
 */
export class Session implements AsyncDisposable {
  /** As its report and its log have it. */
  readonly id: string;
  readonly #handle: Handle<"session">;
  readonly #origin: Origin;
  #lastTurn: Promise<unknown> = Promise.resolve();
  #report: Report | null = null;

  /** @internal */
  constructor({ value, handle }: Outcome<string>, origin: Origin) {
    this.id = value;
    this.#handle = handle as Handle<"session">;
    this.#origin = origin;
  }

  /** Set once it is closed or cancelled, or a call has found that it has ended. */
  get report(): Report | null {
    return this.#report;
  }

  /** An exception in `code` does not end the session. */
  async run(code: string, options: StepOptions = {}): Promise<Step> {
    requireKnown(options, ["language", "labels", "signal"]);
    const { language, signal } = options;
    const run = { source: toText("a step", code), language, labels: toStrings("labels", options.labels) };
    signal?.throwIfAborted();
    const stopWatching = cancelOn(signal, this.#origin.job);
    return this.#awaited(async () => {
      const { value, buffers } = await this.#ask<object>({ run }, undefined, signal);
      const step = new Step(value, buffers);
      this.#report ??= step.report;
      if (step.report) withdrawAll(this.#origin.job);
      return step;
    }).finally(stopWatching);
  }

  /** Ends the step that is running, and keeps the session. */
  interrupt(): void {
    native.interrupt(this.#handle);
  }

  /**
   * A file of at most 256 MiB, as the guest would read it now.
   *
   * `path` is the guest's, and a relative one starts at the first grant. The policy, its labels and the log
   * apply as to the guest. Where the guest would fail, the error has a `code`, such as `ENOENT`.
   */
  readFile(path: string): Promise<Buffer>;
  readFile(path: string, encoding: BufferEncoding): Promise<string>;
  async readFile(path: string, encoding?: BufferEncoding): Promise<Buffer | string> {
    const { buffers } = await this.#call({ readFile: toText("a path", path) });
    return encoding ? buffers[0]!.toString(encoding) : buffers[0]!;
  }

  /** Stages a file as the guest would, and makes the directories on the way. See `readFile`. */
  async writeFile(path: string, data: string | Uint8Array): Promise<void> {
    await this.#call({ writeFile: toText("a path", path) }, toBytes("a file's content", data));
  }

  /** What the guest would find in a directory, sorted by name. See `readFile`. */
  async list(path: string = "."): Promise<DirEntry[]> {
    return (await this.#call<DirEntry[]>({ list: toText("a path", path) })).value;
  }

  /** Its changes so far, as a patch. That shows what the files held, so it sets their labels. */
  async diff(): Promise<Buffer> {
    return (await this.#call("diff")).buffers[0]!;
  }

  /** The flow labels that it holds now. */
  labels(): Promise<string[]> {
    return this.#awaited(async () => this.#report?.labels ?? (await this.#ask<string[]>("labels")).value);
  }

  /** `Host.describe`, for its policy and its tools. */
  describe(): Promise<string> {
    return this.#origin.describe();
  }

  /**
   * A second session with the same variables, staged files, labels and options.
   *
   * From here on neither affects the other, and no request or tool call is repeated. The policy has to say
   * `audit.replay = true`.
   */
  fork(): Promise<Session> {
    return this.#awaited(async () => {
      await this.#ask("checkpoint");
      return this.#origin.fork(this.id);
    });
  }

  /** Its changes go where the policy says. */
  close(): Promise<Report> {
    return this.#awaited(() => this.#end("close"));
  }

  /** Stops any step, and applies nothing. */
  cancel(): Promise<Report> {
    native.cancel(this.#origin.job);
    return this.#inTurn(() => this.#end("cancel"));
  }

  /** Cancels it unless it is closed. A disposer cannot tell whether its block threw, so it never commits. */
  async [Symbol.asyncDispose](): Promise<void> {
    await this.cancel();
  }

  #call<T>(request: unknown, bytes?: Buffer): Promise<Outcome<T>> {
    return this.#awaited(() => this.#ask<T>(request, bytes));
  }

  #awaited<T>(work: () => Promise<T>): Promise<T> {
    return this.#origin.caller.awaited(() => this.#inTurn(work));
  }

  #inTurn<T>(work: () => Promise<T>): Promise<T> {
    const turn = this.#lastTurn.then(work);
    const forget = (): void => {};
    this.#lastTurn = turn.then(forget, forget);
    return turn;
  }

  /** By the time that it says that the session has ended, `report` is set. */
  async #ask<T>(request: unknown, bytes?: Buffer, signal?: AbortSignal): Promise<Outcome<T>> {
    const throwIfAborted = async (): Promise<void> => {
      const aborted = [signal, this.#origin.signal].find((each) => each?.aborted);
      if (!aborted) return;
      await this.#end("cancel");
      throw aborted.reason;
    };
    await throwIfAborted();
    try {
      return await settle<T>(native.sessionJob(this.#handle, toJson(request), bytes));
    } catch (error) {
      if (error instanceof WasmhostError && error.kind === "ended") await this.#end("cancel");
      throw error;
    } finally {
      await throwIfAborted();
    }
  }

  async #end(how: "close" | "cancel"): Promise<Report> {
    if (!this.#report) {
      const { value, buffers } = await settle<object>(
        native.sessionJob(this.#handle, toJson(how), undefined),
      );
      this.#report = new Report(value, buffers);
    }
    withdrawAll(this.#origin.job);
    return this.#report;
  }
}
