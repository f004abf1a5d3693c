// `CompressionStream` and `DecompressionStream`, which give their output at the end of their input.

import { TransformStream } from "web-streams-polyfill";
import { Buffer, toBuffer } from "../node/buffer.js";
import zlib from "../node/zlib.js";

function transformer(name, format) {
  if (!name) throw new TypeError(`${format} is not a format; use gzip, deflate or deflate-raw`);
  const chunks = [];
  return {
    transform: (chunk) => void chunks.push(toBuffer(chunk)),
    flush: (output) => output.enqueue(new Uint8Array(zlib[`${name}Sync`](Buffer.concat(chunks)))),
  };
}

export class CompressionStream extends TransformStream {
  constructor(format) {
    super(transformer({ gzip: "gzip", deflate: "deflate", "deflate-raw": "deflateRaw" }[format], format));
  }
}

export class DecompressionStream extends TransformStream {
  constructor(format) {
    super(transformer({ gzip: "gunzip", deflate: "inflate", "deflate-raw": "inflateRaw" }[format], format));
  }
}
