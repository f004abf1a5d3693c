// `Buffer`, with the common encodings done by the engine, and `base64url` added.

import packaged from "buffer";
import { withCode, wrongType } from "../errors.js";
import { decode, encode } from "../native.js";

export const { Buffer } = packaged;

const SOURCES = "string or an instance of Buffer, ArrayBuffer, or Array or an Array-like Object";
const MAX_STRING_LENGTH = 2 ** 30 - 1;
const URL_SAFE = { alphabet: "base64url", omitPadding: true };
const normal = (encoding) =>
  typeof encoding === "string" && encoding ? encoding.toLowerCase().replace("-", "") : "utf8";
const portable = (encoding) => (normal(encoding) === "base64url" ? "base64" : encoding);
const FROM_BYTES = {
  utf8: decode,
  hex: (bytes) => bytes.toHex(),
  base64: (bytes) => bytes.toBase64(),
  base64url: (bytes) => bytes.toBase64(URL_SAFE),
};

const { from, byteLength, isEncoding } = Buffer;
const { toString, write } = Buffer.prototype;
Object.assign(Buffer, {
  from(value, encoding, length) {
    if (typeof value !== "string" && (typeof value !== "object" || value === null))
      throw wrongType("first", SOURCES, value);
    if (typeof value !== "string") return from(value, encoding, length);
    return normal(encoding) === "utf8"
      ? Object.setPrototypeOf(encode(value), Buffer.prototype)
      : from(value, portable(encoding));
  },
  byteLength: (value, encoding) =>
    typeof value === "string" && normal(encoding) === "utf8"
      ? encode(value).length
      : byteLength(value, portable(encoding)),
  isEncoding: (encoding) => isEncoding(portable(encoding)),
});
Object.assign(Buffer.prototype, {
  toString(encoding, start, end) {
    const convert = FROM_BYTES[normal(encoding)];
    return convert
      ? convert(start || end !== undefined ? this.subarray(Math.max(start || 0, 0), end) : this)
      : toString.call(this, encoding, start, end);
  },
  write(text, ...rest) {
    return write.call(
      this,
      text,
      ...rest.map((argument) => (typeof argument === "string" ? portable(argument) : argument)),
    );
  },
});

for (const name of Object.keys(Buffer.prototype)) {
  const [, verb, type] = /^(read|write)\D*?(8|16|32|Float|Double)([BL]E)?$/.exec(name) ?? [];
  if (!verb) continue;
  const [original, size] = [Buffer.prototype[name], { Float: 4, Double: 8 }[type] ?? type / 8];
  Buffer.prototype[name] = function (first, second) {
    const offset = (verb === "read" ? first : second) ?? 0;
    if (offset >= 0 && offset + size <= this.length) return original.call(this, first, second);
    if (size > this.length)
      throw withCode(
        new RangeError("Attempt to access memory outside buffer bounds"),
        "ERR_BUFFER_OUT_OF_BOUNDS",
      );
    const range = `It must be >= 0 and <= ${this.length - size}. Received ${offset}`;
    throw withCode(new RangeError(`The value of "offset" is out of range. ${range}`), "ERR_OUT_OF_RANGE");
  };
}

/** A string, or any view of bytes, as a `Buffer` that shares them. */
export function toBuffer(data, encoding) {
  return ArrayBuffer.isView(data)
    ? Buffer.from(data.buffer, data.byteOffset, data.byteLength)
    : Buffer.from(data, encoding);
}

/** Text if there is an encoding, as Node's functions return. */
export const encoded = (bytes, encoding) =>
  encoding && encoding !== "buffer" ? toBuffer(bytes).toString(encoding) : toBuffer(bytes);

export default {
  ...packaged,
  atob,
  btoa,
  constants: { MAX_LENGTH: packaged.kMaxLength, MAX_STRING_LENGTH },
  kStringMaxLength: MAX_STRING_LENGTH,
  isAscii: (bytes) => toBuffer(bytes).every((byte) => byte < 0x80),
  isUtf8: (bytes) => Buffer.from(toBuffer(bytes).toString()).equals(toBuffer(bytes)),
  get Blob() {
    return Blob;
  },
  get File() {
    return File;
  },
};
