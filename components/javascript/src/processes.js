// The host's processes and pipes.

import { shielded } from "./interrupt.js";
import { watch } from "./loop.js";
import { list, listOfStrings, out, outWord, processes, takeBytes, takeString } from "./native.js";
import { flushOutput } from "./output.js";

export const EXEC_PATH = "/usr/bin/node";

/** In the order of the WIT's cases. */
const INPUTS = ["stdin", "null", "pipe"];
const OUTPUTS = ["stdout", "stderr", "null", "pipe"];
const WRITTEN = ["all", "full", "closed"];
const CAUSES = ["not-found", "not-executable", "no-directory", "unavailable"];

export function ids() {
  processes.ids(out);
  return { own: outWord(), parent: outWord(4) };
}

class Resource {
  #kind;
  #waiter;
  /** What the loop's `watch` is told. */
  terms = { isReferenced: true };

  constructor(kind, handle) {
    this.#kind = kind;
    this.handle = handle;
  }

  get isOpen() {
    return this.handle !== undefined;
  }

  get isWatched() {
    return this.#waiter !== undefined;
  }

  subscribe = () => processes[`[method]${this.#kind}.subscribe`](this.handle);

  /** Has the loop call `fire` whenever this is ready. */
  watch(fire) {
    if (this.isOpen) shielded(() => (this.#waiter ??= watch(this.subscribe, fire, this.terms)));
  }

  unwatch() {
    shielded(() => {
      this.#waiter?.stop();
      this.#waiter = undefined;
    });
  }

  setReferenced(isReferenced) {
    this.terms.isReferenced = isReferenced;
    if (this.#waiter) this.#waiter.isReferenced = isReferenced;
  }

  close() {
    shielded(() => {
      this.unwatch();
      if (this.isOpen) processes[`[resource-drop]${this.#kind}`](this.handle);
      this.handle = undefined;
    });
  }
}

export class Reader extends Resource {
  /** Empty if nothing has come yet, and `null` at the end. */
  read() {
    processes["[method]reader.read"](this.handle, out);
    return out[0] ? takeBytes(4) : null;
  }
}

export class Writer extends Resource {
  /** Gives `all`, `full` or `closed`. */
  write(bytes) {
    return WRITTEN[processes["[method]writer.write"](this.handle, ...list(bytes))];
  }
}

class Process extends Resource {
  id = processes["[method]process.id"](this.handle);

  /** It blocks unless the process is ready. */
  wait() {
    processes["[method]process.wait"](this.handle, out);
    return out[0] ? { signal: out[1] } : { code: out[1] };
  }

  kill(signal) {
    processes["[method]process.kill"](this.handle, signal);
  }
}

export function pipe() {
  processes.pipe(out);
  return [new Reader("reader", outWord()), new Writer("writer", outWord(4))];
}

/** Each of `streams` is an end of a pipe, or the name of another case. Gives `{ started }` or `{ failure }`. */
export function spawn(args, env, directory, streams) {
  const cases = streams.flatMap((stream, index) => [
    (index === 0 ? INPUTS : OUTPUTS).indexOf(typeof stream === "string" ? stream : "pipe"),
    stream.handle ?? 0,
  ]);
  // What has been printed comes before what the process prints.
  flushOutput();
  processes.spawn(...listOfStrings(args), ...listOfStrings(env.flat(), 2), ...list(directory), ...cases, out);
  return out[0]
    ? { failure: { cause: CAUSES[out[4]], message: takeString(8) } }
    : { started: new Process("process", outWord(4)) };
}
