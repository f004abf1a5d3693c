// A session's callbacks: the context that they run in, what their errors reveal, and what they may wait for.

import { AsyncLocalStorage } from "node:async_hooks";
import { inspect } from "node:util";
import { ToolError, WasmhostError } from "./errors.js";
import type { Listener, Request } from "./events.js";
import { isExiting } from "./exit.js";
import { isThenable } from "./values.js";

interface Callback {
  /** Such as "the tool search". */
  what: string;
  call(payload: Buffer, signal: AbortSignal): unknown;
  encode?(result: unknown): string;
  /** It finishes what a session has begun, where any other would begin something new. */
  runsAtExit?: boolean;
}

/** One call of a callback. It is emptied when that returns, since what it leaves behind holds nothing up. */
interface Mark {
  caller?: Caller;
}

/** The guest is told of it too, unless the tool catches it. */
class Reentry extends WasmhostError {}

const inside = new AsyncLocalStorage<Mark[]>();

export class Caller implements Listener {
  readonly #callbacks: Callback[] = [];
  readonly #inContext = AsyncLocalStorage.snapshot();
  /** The marks of each call that is now waiting for the session. */
  readonly #awaitedBy = new Set<Mark[]>();
  readonly #cleanups: (() => void)[] = [];

  /** Returns the number that the native library asks for it by. */
  add(callback: Callback): number {
    return this.#callbacks.push(callback) - 1;
  }

  onRelease(cleanup: () => void): void {
    this.#cleanups.push(cleanup);
  }

  release(): void {
    this.#callbacks.length = 0;
    for (const cleanup of this.#cleanups.splice(0)) cleanup();
  }

  hear(request: Request): void {
    const callback = this.#callbacks[request.callback]!;
    if (isExiting() && !callback.runsAtExit) return;
    this.#inContext(() => {
      const mark: Mark = { caller: this };
      const outer = inside.getStore()?.filter(({ caller }) => caller) ?? [];
      inside.run([...outer, mark], () => answer(callback, request, mark));
    });
  }

  /** Refuses to wait for a session that is itself waiting, through its callbacks, for this code. */
  async awaited<T>(wait: () => Promise<T>): Promise<T> {
    const marks = [...(inside.getStore() ?? [])];
    const held = new Set(marks);
    for (const { caller } of held) {
      if (caller === this) {
        const help = "return first, or use another session";
        throw new Reentry(`a session cannot be called by what it waits for; ${help}`, "input", { help });
      }
      if (caller) for (const mark of [...caller.#awaitedBy].flat()) held.add(mark);
    }
    this.#awaitedBy.add(marks);
    try {
      return await wait();
    } finally {
      this.#awaitedBy.delete(marks);
    }
  }
}

/** Not async, so that a function that is not async can still answer while the process exits. */
function answer({ what, call, encode }: Callback, request: Request, mark: Mark): void {
  const fail = (error: unknown): void => {
    mark.caller = undefined;
    const isMeant = error instanceof ToolError;
    if (!isMeant && !request.signal.aborted) {
      process.emitWarning(`${what} threw an error`, { type: "WasmhostWarning", detail: inspect(error) });
    }
    const kind = error instanceof Error ? error.constructor.name : "an error";
    const isTold = isMeant || error instanceof Reentry;
    request.answer({ Err: isTold ? String(error.message) : `${what} threw ${kind}` });
  };
  const succeed = (result: unknown): void => {
    mark.caller = undefined;
    request.answer({ Ok: encode?.(result) ?? "" });
  };
  try {
    const result = call(request.payload, request.signal);
    if (isThenable(result)) Promise.resolve(result).then(succeed).catch(fail);
    else succeed(result);
  } catch (error) {
    fail(error);
  }
}
