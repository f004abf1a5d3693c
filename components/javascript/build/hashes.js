// Prepares hash-wasm's modules to run in the engine's memory, since a memory of their own would cost every start.
//
// Each is linked for the lowest 128 KiB, which lie in the engine's unused stack. They take turns there:
// `src/crypto/compiled.js` copies in a module's data before it calls that module.

import { readFileSync } from "node:fs";
import { COMPILED_HASHES } from "../src/functions.js";

const source = readFileSync("node_modules/hash-wasm/dist/index.esm.js", "utf8");
const NAMES = [...COMPILED_HASHES, "scrypt"];

/** The package has its modules only as text inside its script. */
const bytesOf = (name) =>
  Buffer.from(new RegExp(`var name\\S* = "${name}";\\s*var data\\S* = "(.*?)"`).exec(source)[1], "base64");

/** Each module as text, without its memory and data, and with its name before each export. */
export async function hashModules() {
  const { default: binaryen } = await import("binaryen");
  return NAMES.map((name) => [
    name,
    binaryen
      .readBinary(bytesOf(name))
      .emitText()
      .replace(/^ \((memory|data|export "memory") .*\n/gm, "")
      .replaceAll('(export "', `(export "${name}_`)
      .replace("(module", '(module (import "engine" "memory" (memory $0 0))'),
  ]);
}

/** By module, where its parts lie, and its data in base64. */
export const hashLayouts = () => Object.fromEntries(NAMES.map((name) => [name, layout(name)]));

function layout(name) {
  const { exports } = new WebAssembly.Instance(new WebAssembly.Module(bytesOf(name)));
  const memory = Buffer.from(exports.memory.buffer);
  const dataAt = Math.max(
    memory.findIndex((byte) => byte),
    0,
  );
  const data = memory.toString("base64", dataAt, memory.findLastIndex((byte) => byte) + 1);
  const buffer = exports.Hash_GetBuffer();
  const words = new Uint32Array(exports.memory.buffer);
  // This one works wherever its pointer says, and the runtime sets that.
  if (name === "scrypt") return { dataAt, data, pointerAt: 4 * words.indexOf(buffer) };
  return { dataAt, data, buffer, state: exports.Hash_GetState(), stateBytes: words[exports.STATE_SIZE / 4] };
}

/** PBKDF2's inner loop, where calls from JavaScript would take most of the time. */
export function chain(name) {
  const { buffer, state, stateBytes } = layout(name);
  const pass = (from) => `
    (memory.copy (i32.const ${state}) (local.get ${from}) (i32.const ${stateBytes}))
    (call $${name}_Hash_Update (local.get $length))
    (call $${name}_Hash_Final)`;
  return `(func $${name}_chain (param $inner i32) (param $outer i32) (param $sum i32) (param $length i32) (param $rounds i32)
    (local $at i32)
    (loop $round
      ${pass("$inner")} ${pass("$outer")}
      (local.set $at (local.get $length))
      (loop $word
        (local.set $at (i32.sub (local.get $at) (i32.const 4)))
        (i32.store (i32.add (local.get $sum) (local.get $at))
          (i32.xor (i32.load (i32.add (local.get $sum) (local.get $at))) (i32.load offset=${buffer} (local.get $at))))
        (br_if $word (local.get $at)))
      (br_if $round (local.tee $rounds (i32.sub (local.get $rounds) (i32.const 1))))))`;
}
