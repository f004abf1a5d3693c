// `stream`, with the bridges to web streams that the package lacks.

// The package's main export is `Readable`, and Node's is the `Stream` that older streams are built on.
import stream from "readable-stream/lib/stream.js";
import {
  getDefaultHighWaterMark,
  setDefaultHighWaterMark,
} from "readable-stream/lib/internal/streams/state.js";
import { isDestroyed, isWritable } from "readable-stream/lib/internal/streams/utils.js";
import { Buffer, toBuffer } from "./buffer.js";

async function buffer(source) {
  return Buffer.concat(await Array.fromAsync(source, (chunk) => toBuffer(chunk)));
}

export const consumers = {
  buffer,
  arrayBuffer: async (source) => new Uint8Array(await buffer(source)).buffer,
  blob: async (source) => new Blob([await buffer(source)]),
  text: async (source) => (await buffer(source)).toString(),
  json: async (source) => JSON.parse(await buffer(source)),
};

Object.assign(stream.Readable, {
  fromWeb: (source, options) => stream.Readable.from(source, { objectMode: false, ...options }),
  toWeb: (source) => ReadableStream.from(source),
});

export default Object.assign(stream, {
  getDefaultHighWaterMark,
  setDefaultHighWaterMark,
  isDestroyed,
  isWritable,
});
