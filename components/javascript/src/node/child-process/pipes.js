// A child's pipes as streams.

import { systemError } from "../../errors.js";
import { nextTick } from "../../loop.js";
import { Buffer } from "../buffer.js";
import stream from "../stream.js";

/** The end of the pipe that a stream is over. */
export const END = Symbol("end");
/** What a pipe holds. The host takes a longer write whole, and counts it as memory. */
export const PIPE_BYTES = 65536;

/** Node's are sockets, which have these. */
const asSocket = (made, end) =>
  Object.assign(Object.defineProperty(made, END, { value: end }), {
    ref: () => (end.setReferenced(true), made),
    unref: () => (end.setReferenced(false), made),
  });

class PipeReadable extends stream.Readable {
  #isHandedOver = false;

  _read() {
    if (!this.#isHandedOver) this[END].watch(() => this.take());
  }

  _destroy(error, done) {
    this[END].close();
    done(error);
  }

  /** Passes on what has come, if more is wanted. Returns whether there was any. */
  take() {
    if (!this[END].isWatched) return false;
    const bytes = this[END].read();
    if (bytes?.length === 0) return false;
    if (!bytes) this[END].close();
    if (!this.push(bytes && Buffer.from(bytes.buffer))) this[END].unwatch();
    // As a socket does, it ends even if nobody reads it, once it holds nothing.
    if (!bytes) this.read(0);
    return true;
  }

  /** Another child reads the pipe from now on. Our copy would keep the writer from seeing that child go. */
  handOver() {
    this.#isHandedOver = true;
    this[END].unwatch();
    nextTick(() => this.destroy());
  }
}

export function readableOver(reader) {
  const readable = asSocket(new PipeReadable(), reader);
  readable.read(0);
  return readable;
}

export function writableOver(writer) {
  const write = (chunk, _encoding, done) => {
    const proceed = () => {
      let outcome = "all";
      while (chunk.length && (outcome = writer.write(chunk.subarray(0, PIPE_BYTES))) === "all")
        chunk = chunk.subarray(PIPE_BYTES);
      if (outcome === "full") return writer.watch(proceed);
      writer.unwatch();
      done(outcome === "closed" ? systemError("EPIPE", "write") : null);
    };
    if (writer.isOpen) proceed();
    else done(systemError("EPIPE", "write"));
  };
  const final = (done) => (writer.close(), done());
  const destroy = (error, done) => (writer.close(), done(error));
  return asSocket(new stream.Writable({ write, final, destroy }), writer);
}
