// `process.stdin`, `process.stdout` and `process.stderr`.

import { systemError } from "../errors.js";
import { nextTick, watch } from "../loop.js";
import { host, io } from "../native.js";
import { writeOutput } from "../output.js";
import { ids } from "../processes.js";
import { session } from "../session.js";
import { Buffer } from "./buffer.js";
import { signals } from "./constants.js";
import { readSync } from "./fs/sync.js";
import stream from "./stream.js";

export function output(fd) {
  const writable = new stream.Writable();
  const { write } = writable;
  // A write is over when it returns, so it needs none of a stream's state, which an interruption could spoil.
  writable.write = (chunk, encoding, done = encoding) => {
    if (typeof chunk === "string")
      writeOutput(fd, typeof encoding === "string" ? Buffer.from(chunk, encoding) : chunk);
    else if (chunk instanceof Uint8Array) writeOutput(fd, chunk);
    else return write.call(writable, chunk);
    if (typeof done === "function") nextTick(done);
    return true;
  };
  // A pipe into it must not close it.
  writable.end = (chunk) => (
    typeof chunk === "string" && writeOutput(fd, chunk),
    nextTick(() => writable.emit("finish")),
    writable
  );
  return Object.assign(writable, { fd, _isStdio: true });
}

/** A process in a pipeline ends as by SIGPIPE. The session's own program goes on, since it may have work to commit. */
export function onUnread(fd) {
  if (session.hasSteps || ids().parent === 0) return;
  const writable = fd === 1 ? process.stdout : process.stderr;
  if (writable.listenerCount("error")) writable.emit("error", systemError("EPIPE", "write"));
  else host.exit(128 + signals.SIGPIPE);
}

export function input() {
  const handle = io["get-stdin"]();
  let [waiter, isWanted, isReferenced] = [undefined, false, true];
  const readable = new stream.Readable({
    read: () => ((isWanted = true), update()),
    destroy: (error, done) => (update(), done(error)),
  });
  // While it is paused, it neither keeps the script going nor takes what a child may be meant to read.
  function update() {
    const isPaused = readable.readableFlowing === false && !readable.listenerCount("readable");
    if (isWanted && !isPaused && !readable.destroyed) {
      const subscribe = () => io["[method]input-stream.subscribe"](handle);
      waiter ??= watch(subscribe, fill, { isReferenced, abandon: () => (waiter = undefined) });
    } else {
      waiter?.stop();
      waiter = undefined;
    }
  }
  function fill() {
    const chunk = Buffer.allocUnsafe(65536);
    const length = readSync(0, chunk);
    isWanted = false;
    update();
    readable.push(length ? chunk.subarray(0, length) : null);
  }
  const referencing = (value) => () => {
    isReferenced = value;
    if (waiter) waiter.isReferenced = value;
    return readable;
  };
  readable.on("pause", update).on("resume", update);
  return Object.assign(readable, { fd: 0, ref: referencing(true), unref: referencing(false) });
}
