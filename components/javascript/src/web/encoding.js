// `TextEncoder` and `TextDecoder`.

import UPPER_HALVES from "built:encodings";
import { StringDecoder } from "string_decoder";
import { TransformStream } from "web-streams-polyfill";
import { withCode } from "../errors.js";
import { encode } from "../native.js";
import { Buffer, toBuffer } from "../node/buffer.js";

const ENCODINGS = [
  [/^utf-?8$/, "utf-8", "utf8"],
  [/^utf-16(le)?$/, "utf-16le", "utf16le"],
  [/^(latin1|iso-8859-1|(us-)?ascii|windows-1252|cp1252)$/, "windows-1252", "latin1"],
  [/^utf-16be$/, "utf-16be", "utf16le"],
];
/** Where windows-1252 differs from Latin-1, from 0x80 on. */
const WINDOWS = "€\x81‚ƒ„…†‡ˆ‰Š‹Œ\x8dŽ\x8f\x90‘’“”•–—˜™š›œ\x9džŸ";

export class TextEncoder {
  encoding = "utf-8";

  encode(text = "") {
    return encode(String(text));
  }

  encodeInto(text, target) {
    const written = toBuffer(target).write(text);
    return { read: toBuffer(target).toString("utf8", 0, written).length, written };
  }
}

export class TextDecoder {
  #name;
  #decoder;
  /** In fatal mode, the bytes that are not decoded yet. */
  #tail = Buffer.alloc(0);
  /** In big-endian text, a byte that waits for its pair. */
  #odd = this.#tail;

  constructor(label = "utf-8", { fatal = false, ignoreBOM = false } = {}) {
    const name = label
      .trim()
      .toLowerCase()
      .replace(/^cp(?=125)/, "windows-");
    const known = Object.hasOwn(UPPER_HALVES, name)
      ? [name, name, "latin1"]
      : ENCODINGS.find(([labels]) => labels.test(name));
    if (!known)
      throw withCode(
        new RangeError(
          `The "${label}" encoding is not supported; the sandbox has UTF-8, UTF-16 and the single-byte encodings`,
        ),
        "ERR_ENCODING_NOT_SUPPORTED",
      );
    Object.assign(this, { encoding: known[1], fatal, ignoreBOM });
    this.#name = known[2];
  }

  decode(input = new Uint8Array(), { stream = false } = {}) {
    const isFirst = !this.#decoder;
    const bytes = this.encoding === "utf-16be" ? this.#swapped(toBuffer(input), stream) : toBuffer(input);
    this.#decoder ??= new StringDecoder(this.#name);
    const text = stream ? this.#decoder.write(bytes) : this.#decoder.end(bytes);
    if (!stream) this.#decoder = undefined;
    const upperHalf = UPPER_HALVES[this.encoding];
    if (upperHalf) return text.replace(/[\x80-\xff]/g, (unit) => upperHalf[unit.charCodeAt(0) - 0x80]);
    if (this.#name === "latin1")
      return text.replace(/[\x80-\x9f]/g, (unit) => WINDOWS[unit.charCodeAt(0) - 0x80]);
    if (this.fatal) this.#verify(text, bytes, stream);
    return isFirst && !this.ignoreBOM ? text.replace(/^\ufeff/, "") : text;
  }

  #swapped(bytes, stream) {
    const all = Buffer.concat([this.#odd, bytes]);
    const even = all.subarray(0, all.length & ~1).swap16();
    this.#odd = all.subarray(stream ? even.length : all.length);
    return stream ? even : all;
  }

  /** Valid text encodes to the bytes that it came from. */
  #verify(text, bytes, stream) {
    const [given, again] = [Buffer.concat([this.#tail, bytes]), Buffer.from(text, this.#name)];
    this.#tail = given.subarray(stream ? again.length : given.length);
    if (!again.equals(stream ? given.subarray(0, again.length) : given)) {
      throw withCode(
        new TypeError(`The encoded data was not valid for encoding ${this.encoding}`),
        "ERR_ENCODING_INVALID_ENCODED_DATA",
      );
    }
  }
}

export class TextEncoderStream extends TransformStream {
  constructor() {
    super({ transform: (text, output) => output.enqueue(encode(String(text))) });
  }
}

export class TextDecoderStream extends TransformStream {
  constructor(...args) {
    const decoder = new TextDecoder(...args);
    const pass = (text, output) => text && output.enqueue(text);
    super({
      transform: (bytes, output) => pass(decoder.decode(bytes, { stream: true }), output),
      flush: (output) => pass(decoder.decode(), output),
    });
  }
}
