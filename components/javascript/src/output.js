// stdout and stderr.
//
// A limit ends a session with no chance to flush, so output is written at once. Each write is a record in the
// audit log, so a script that prints a great deal gets whole buffers after its first lines.

import { encode, engine, out, outWord, wasi } from "./native.js";

const EAGER_WRITES = 1000;
const BUFFER_LENGTH = 16384;

let writes = 0;
let buffered = "";
let bufferedFor = 1;

/** `unread` is set by `process`, and gets a descriptor whose reader has gone. */
export const outputHandlers = { unread: undefined };

/** `data` is a string or bytes. */
export function writeOutput(descriptor, data) {
  if (descriptor !== bufferedFor || typeof data !== "string") flushOutput();
  if (typeof data !== "string") return writeAll(descriptor, data);
  bufferedFor = descriptor;
  buffered += data;
  if (++writes <= EAGER_WRITES || buffered.length >= BUFFER_LENGTH) flushOutput();
}

export function flushOutput() {
  if (!buffered) return;
  const bytes = encode(buffered);
  buffered = "";
  writeAll(bufferedFor, bytes);
}

/** The one buffer of a read or a write, as WASI takes it. */
export const vector = (bytes) => [
  new Uint8Array(Uint32Array.of(engine.address(bytes), bytes.length).buffer),
  1,
];

function writeAll(descriptor, bytes) {
  for (; bytes.length; bytes = bytes.subarray(outWord())) {
    if (wasi.fd_write(descriptor, ...vector(bytes), out) !== 0) return outputHandlers.unread(descriptor);
  }
}
