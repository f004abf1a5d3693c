// `zlib`: deflate, gzip and Brotli.

import * as pako from "pako";
import { withCode } from "../errors.js";
import { complete } from "../loop.js";
import { BROTLI_CONSTANTS, brotliCompress, brotliDecompress } from "./brotli.js";
import { Buffer, toBuffer } from "./buffer.js";
import stream from "./stream.js";

const CODECS = {
  brotliCompress,
  brotliDecompress,
  gzip: pako.gzip,
  gunzip: pako.ungzip,
  unzip: pako.ungzip,
  deflate: pako.deflate,
  inflate: pako.inflate,
  deflateRaw: pako.deflateRaw,
  inflateRaw: pako.inflateRaw,
};

const zlib = {
  constants: {
    Z_NO_COMPRESSION: 0,
    Z_BEST_SPEED: 1,
    Z_BEST_COMPRESSION: 9,
    Z_DEFAULT_COMPRESSION: -1,
    ...BROTLI_CONSTANTS,
  },
};

for (const [name, codec] of Object.entries(CODECS)) {
  const convert = (data, options) => {
    if (name.startsWith("brotli")) return toBuffer(codec(toBuffer(data), options));
    try {
      return toBuffer(codec(toBuffer(data), { level: options?.level ?? -1 }));
    } catch (error) {
      throw withCode(new Error(error?.message ?? error), "Z_DATA_ERROR");
    }
  };
  const convertLater = (data, options, done) =>
    complete(() => {
      let result;
      try {
        result = convert(data, options);
      } catch (error) {
        return done(error);
      }
      done(null, result);
    });
  zlib[`${name}Sync`] = convert;
  zlib[name] = (data, ...rest) => convertLater(data, rest.at(-2), rest.at(-1));
  zlib[`create${name[0].toUpperCase()}${name.slice(1)}`] = (options) => {
    const chunks = [];
    return new stream.Transform({
      transform: (chunk, _encoding, done) => (chunks.push(chunk), done()),
      flush: (done) => convertLater(Buffer.concat(chunks), options, done),
    });
  };
}

export default zlib;
