// Brotli, for `zlib`. Its package is loaded on first use.

import { unsupported, withCode } from "../errors.js";
import { shielded } from "../interrupt.js";

const EMPTY_STREAM = 0x3b;

export const BROTLI_CONSTANTS = {
  BROTLI_PARAM_MODE: 0,
  BROTLI_PARAM_QUALITY: 1,
  BROTLI_PARAM_LGWIN: 2,
  BROTLI_PARAM_SIZE_HINT: 5,
  BROTLI_MODE_GENERIC: 0,
  BROTLI_MODE_TEXT: 1,
  BROTLI_MIN_QUALITY: 0,
  BROTLI_MAX_QUALITY: 11,
  BROTLI_DEFAULT_QUALITY: 11,
};

/** Kept, because its heap is large and only a collection would free it. */
let encoder;

function prepareEncoder(heapBytes) {
  if (encoder?.heapBytes >= heapBytes) return;
  encoder = { heapBytes: 2 ** 24 * Math.ceil(heapBytes / 2 ** 24) };
  // The package's own function is async, but its encoder is ready as soon as this returns.
  require("brotli-encoder").default(encoder);
}

export function brotliCompress(
  bytes,
  { params: { 0: mode = 0, 1: quality = 11, 2: window = 22 } = {} } = {},
) {
  // The package gives no bytes for no input, which is not a valid stream.
  if (!bytes.length) return Uint8Array.of(EMPTY_STREAM);
  shielded(() => prepareEncoder(2 ** 16 * (1024 + Math.ceil(bytes.length / 1024))));
  const room = bytes.length + (bytes.length >> 10) + 1024;
  try {
    const [input, output] = [encoder._malloc(bytes.length + 1), encoder._malloc(room)];
    encoder.HEAPU8.set(bytes, input);
    const length = encoder._encodeWithDictionary(
      quality,
      window,
      mode,
      bytes.length,
      input,
      0,
      0,
      room,
      output,
    );
    const packed = length > 0 && encoder.HEAPU8.slice(output, output + length);
    [input, output].forEach((address) => encoder._free(address));
    if (packed) return packed;
  } catch (error) {
    encoder = undefined;
    if (typeof error !== "string") throw error;
  }
  throw unsupported("this is too much for the sandbox's Brotli; use gzip");
}

export function brotliDecompress(bytes) {
  try {
    return shielded(() => require("brotli/decompress")).decompress(new Uint8Array(bytes));
  } catch (cause) {
    throw withCode(new Error("Decompression failed", { cause }), "ERR__ERROR_FORMAT");
  }
}
