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

function lifecycle(file, { fd, flags, mode }) {
  return {
    construct(done) {
      this.path = file;
      later(
        () => (this.fd = fd ?? openSync(file, flags, mode)),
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

// These two are not classes, since packages call them on objects of their own.
export function ReadStream(file, options) {
  const { encoding, highWaterMark = 65536, start, end = Infinity, ...rest } = optionsOf(options);
  stream.Readable.call(this, {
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
  this.bytesRead = 0;
}

export function WriteStream(file, options) {
  const { encoding: defaultEncoding, highWaterMark, flags = "w", fd, mode } = optionsOf(options);
  stream.Writable.call(this, {
    defaultEncoding,
    highWaterMark,
    ...lifecycle(file, { fd, flags, mode }),
    writev(chunks, done) {
      later(
        () => (this.bytesWritten += writeSync(this.fd, Buffer.concat(chunks.map(({ chunk }) => chunk)))),
        (error) => done(error),
      );
    },
  });
  this.bytesWritten = 0;
}

for (const [Kind, Base, stop] of [
  [ReadStream, stream.Readable, "destroy"],
  [WriteStream, stream.Writable, "end"],
]) {
  Object.setPrototypeOf(Kind.prototype, Base.prototype).close = function (done = () => {}) {
    this[stop]().once("close", done);
  };
}

export const createReadStream = (file, options) => new ReadStream(file, options);
export const createWriteStream = (file, options) => new WriteStream(file, options);
