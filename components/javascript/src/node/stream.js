// `stream`, with the bridges to web streams that the package lacks.

import stream from "readable-stream";
import { Buffer, toBuffer } from "./buffer.js";

async function buffer(source) {
  return Buffer.concat(await Array.fromAsync(source, (chunk) => toBuffer(chunk)));
}

export const consumers = {
  buffer,
  arrayBuffer: async (source) => new Uint8Array(await buffer(source)).buffer,
  text: async (source) => (await buffer(source)).toString(),
  json: async (source) => JSON.parse(await buffer(source)),
};

Object.assign(stream.Readable, {
  fromWeb: (source, options) => stream.Readable.from(source, { objectMode: false, ...options }),
  toWeb: (source) => ReadableStream.from(source),
});

export default stream;
