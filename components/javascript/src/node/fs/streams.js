// `createReadStream` and `createWriteStream`.

import { complete } from "../../loop.js";
import { Buffer } from "../buffer.js";
import stream from "../stream.js";
import { closeSync, openSync, optionsOf, readSync, writeSync } from "./sync.js";

/** Calls back as for I/O, with the error if `work` throws. */
export function later(work, done) {
  let outcome;
  try {
    outcome = [null, work()];
  } catch (error) {
    outcome = [error];
  }
  complete(() => done(...outcome));
}

function lifecycle(file, { fd, flags }) {
  return {
    construct(done) {
      this.path = file;
      later(
        () => (this.fd = fd ?? openSync(file, flags)),
        (error) => (done(error), error || (this.emit("open", this.fd), this.emit("ready"))),
      );
    },
    destroy(error, done) {
      later(
        () => this.fd === undefined || closeSync(this.fd),
        () => done(error),
      );
    },
  };
}

export function createReadStream(file, options) {
  const { encoding, highWaterMark = 65536, start, end = Infinity, ...rest } = optionsOf(options);
  const readable = new stream.Readable({
    encoding,
    highWaterMark,
    ...lifecycle(file, rest),
    read(size) {
      const position = (start ?? 0) + this.bytesRead;
      const chunk = Buffer.allocUnsafe(Math.max(Math.min(size, end + 1 - position), 0));
      later(
        () => readSync(this.fd, chunk, { position: start === undefined ? undefined : position }),
        (error, length) =>
          error
            ? this.destroy(error)
            : ((this.bytesRead += length), this.push(length ? chunk.subarray(0, length) : null)),
      );
    },
  });
  return Object.assign(readable, {
    bytesRead: 0,
    close: (done) => void readable.destroy().once("close", done ?? (() => {})),
  });
}

export function createWriteStream(file, options) {
  const { encoding: defaultEncoding, highWaterMark, flags = "w", fd } = optionsOf(options);
  const writable = new stream.Writable({
    defaultEncoding,
    highWaterMark,
    ...lifecycle(file, { fd, flags }),
    writev(chunks, done) {
      later(
        () => (this.bytesWritten += writeSync(this.fd, Buffer.concat(chunks.map(({ chunk }) => chunk)))),
        (error) => done(error),
      );
    },
  });
  return Object.assign(writable, {
    bytesWritten: 0,
    close: (done) => void writable.end().once("close", done ?? (() => {})),
  });
}
