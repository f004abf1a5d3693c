// `string_decoder`.

import { StringDecoder } from "string_decoder";
import { toBuffer } from "./buffer.js";

// The package takes only a `Buffer`, and would give the numbers in any other view as text.
const { write } = StringDecoder.prototype;
StringDecoder.prototype.write = function (data) {
  return typeof data === "string" ? data : write.call(this, toBuffer(data));
};

export { StringDecoder };
