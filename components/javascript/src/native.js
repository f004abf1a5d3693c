// Calls out of JavaScript, and the memory that they pass.

import { FUNCTIONS } from "./functions.js";

const call = globalThis.__native;

function stubs(part) {
  const entries = FUNCTIONS.map(({ module, name }, index) => [module, name, call.bind(null, index)]);
  return Object.fromEntries(
    entries
      .filter(([module]) => (part ? module?.includes(part) : !module))
      .map(([, name, stub]) => [name, stub]),
  );
}

export const engine = stubs();
export const [wasi, io, host, grants, log, tools, tasks, modes, steps, processes, installs] = [
  "preview1",
  "wasi:",
  "script/host",
  "/grants",
  "/log",
  "/tools",
  "/tasks",
  "/modes",
  "/steps",
  "/processes",
  "/installs",
].map(stubs);

/** Where calls put their results. It is good until the next call. */
export const out = new Uint8Array(64);
export const outView = new DataView(out.buffer);
export const outWord = (offset = 0) => outView.getUint32(offset, true);

export function encode(string) {
  const address = engine.JS_ToCStringLen2(out, string.toWellFormed(), 0);
  const bytes = engine.JS_NewUint8ArrayCopy(address, outWord());
  engine.JS_FreeCString(address);
  return bytes;
}

export const decode = (bytes) =>
  bytes.length ? engine.JS_NewStringLen(bytes, bytes.length).toWellFormed() : "";

/** A string or bytes as the two arguments that a list is. */
export function list(data) {
  const bytes = typeof data === "string" ? encode(data) : data;
  return [bytes, bytes.length];
}

/** A list of strings, or of tuples of `width` strings. The table keeps them alive. */
export function listOfStrings(strings, width = 1) {
  const parts = strings.map(encode);
  const table = new Uint8Array(
    Uint32Array.from(parts.flatMap((part) => [engine.address(part), part.length])).buffer,
  );
  return [Object.assign(table, { parts }), strings.length / width];
}

/** Reads, and frees, the list whose address and length stand at `offset`. */
export function takeBytes(offset, view = outView, itemBytes = 1) {
  const address = view.getUint32(offset, true);
  const bytes = engine.JS_NewUint8ArrayCopy(address, view.getUint32(offset + 4, true) * itemBytes);
  engine.free(address);
  return bytes;
}

export const takeString = (offset, view) => decode(takeBytes(offset, view));

/** `read` gets each item's offset and the view that holds it. */
export function takeList(offset, itemBytes, read) {
  const view = new DataView(takeBytes(offset, outView, itemBytes).buffer);
  return Array.from({ length: view.byteLength / itemBytes }, (_, index) => read(index * itemBytes, view));
}

export const readCString = (address) => engine.JS_NewStringLen(address, engine.strlen(address));

/** A copy for the engine to own. Returns its address, and its length without the final NUL. */
export function giveCString(string) {
  const bytes = encode(`${string}\0`);
  return [engine.memcpy(engine.malloc(bytes.length), bytes, bytes.length), bytes.length - 1];
}

/** Runs a script. Its stack traces, and its `import()`, start from `filename`. */
export function evaluate(source, filename, flags = 0) {
  const bytes = encode(`${source}\0`);
  return engine.JS_Eval(bytes, bytes.length - 1, encode(`${filename}\0`), flags);
}

export function takeValue(box) {
  const value = engine.unbox(box);
  engine.qjs_free_value(box);
  return value;
}

/** Milliseconds since the session began. */
export function now() {
  wasi.clock_time_get(1, 1, out);
  return (outWord(4) * 2 ** 32 + outWord()) / 1e6;
}

export function fillRandom(bytes) {
  for (let at = 0; at < bytes.length; at += 2 ** 20)
    wasi.random_get(...list(bytes.subarray(at, at + 2 ** 20)));
  return bytes;
}
