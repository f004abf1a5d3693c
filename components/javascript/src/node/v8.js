// `v8`: serialization, in the engine's own format. Node cannot read that, nor this Node's.

import { refusing, unsupported } from "../errors.js";
import { engine, out, outWord, takeValue } from "../native.js";
import { Buffer, toBuffer } from "./buffer.js";

const [WRITE_CYCLES, READ_CYCLES] = [1 << 3, 1 << 3];
const V8_TAG = 0xff;

function serialize(value) {
  // The engine would write a `Buffer` as any other bytes, so the list says which were.
  const buffers = [];
  const seen = new Set([value]);
  for (const item of seen) {
    if (Buffer.isBuffer(item)) buffers.push(item);
    else if (item instanceof Map || item instanceof Set) item.forEach((a, b) => seen.add(a).add(b));
    else if (item && typeof item === "object" && !ArrayBuffer.isView(item))
      Object.values(item).forEach((inner) => seen.add(inner));
  }
  const address = engine.JS_WriteObject(out, structuredClone([value, buffers]), WRITE_CYCLES);
  if (!address) {
    const { message } = takeValue(engine.qjs_get_exception());
    throw unsupported(`the sandbox cannot serialize this (${message}); use structuredClone or JSON`);
  }
  const bytes = engine.JS_NewUint8ArrayCopy(address, outWord());
  engine.js_free(address);
  return toBuffer(bytes);
}

function deserialize(data) {
  const bytes = toBuffer(data);
  if (bytes[0] === V8_TAG) throw unsupported("the sandbox cannot read what Node has serialized; use JSON");
  const [value, buffers] = engine.JS_ReadObject(bytes, bytes.length, READ_CYCLES);
  for (const buffer of buffers) Object.setPrototypeOf(buffer, Buffer.prototype);
  return value;
}

export default {
  serialize,
  deserialize,
  ...refusing(
    "getHeapStatistics getHeapSpaceStatistics getHeapSnapshot writeHeapSnapshot setFlagsFromString",
    "the sandbox's engine is not V8; use process.memoryUsage()",
  ),
};
