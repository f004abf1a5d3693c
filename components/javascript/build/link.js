// Adds the glue, and a thunk for each function that the runtime calls, to the engine's module.

import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { COMPILED_HASHES, FUNCTIONS } from "../src/functions.js";
import { chain, hashModules } from "./hashes.js";

const FEATURES = [
  "bulk-memory",
  "sign-ext",
  "nontrapping-float-to-int",
  "mutable-globals",
  "reference-types",
  "multivalue",
  "extended-const",
  "tail-call",
  "simd",
];
const TYPES = { i: "i32", I: "i64", v: "i64", c: "i32" };

/** `engine` is the path of the engine's module. */
export async function link(engine) {
  const glue =
    readFileSync(new URL("glue.wat", import.meta.url), "utf8") + COMPILED_HASHES.map(chain).join("\n");
  const hashes = await hashModules();
  for (const [name, text] of hashes) writeFileSync(`${name}.wat`, text);
  const imports = FUNCTIONS.filter(({ module, name }) => module || !glue.includes(`(func $${name} `)).map(
    declaration,
  );
  writeFileSync("linked.wat", `(module ${imports.join("\n")}\n${glue}\n${dispatcher()})`);
  binaryen(
    "wasm-merge",
    engine,
    "engine",
    "linked.wat",
    "env",
    ...hashes.flatMap(([name]) => [`${name}.wat`, name]),
  );
  // Both modules import some of WASI, and a component may import each function only once.
  binaryen("wasm-opt", "linked.wasm", "--duplicate-import-elimination");

  const linked = readFileSync("linked.wasm");
  // Under this name it would run at every start, and undo the snapshot.
  linked.write("_initialise", linked.indexOf("_initialize"));
  return linked;
}

function binaryen(tool, ...args) {
  execFileSync(process.execPath, [
    `node_modules/binaryen/bin/${tool}`,
    ...args,
    ...FEATURES.map((name) => `--enable-${name}`),
    "-o",
    "linked.wasm",
  ]);
}

function label({ module, name }) {
  return module ? `$${module}.${name}`.replace(/[[\]]/g, "_") : `$${name}`;
}

function declaration(imported) {
  const [parameters, result] = imported.signature
    .split(":")
    .map((letters) => [...letters].map((letter) => TYPES[letter]).join(" "));
  const hash = [...COMPILED_HASHES, "scrypt"].find((name) => imported.name.startsWith(`${name}_`));
  return `(import "${imported.module ?? hash ?? "engine"}" "${imported.name}" (func ${label(imported)} (param ${parameters}) (result ${result})))`;
}

/** The one function that JavaScript can call. Its first argument is an index into `FUNCTIONS`. */
function dispatcher() {
  const indices = FUNCTIONS.map((_, index) => index).join(" ");
  return `(func (export "host_call") (param i32 i32 i32 i32) (param $argv i32) (result i32)
    ${"block ".repeat(FUNCTIONS.length)}
    (br_table ${indices} (i32.wrap_i64 (call $value (local.get $argv))))
    ${FUNCTIONS.map((called) => `end (return (call $box ${thunk(called)}))`).join("\n")})`;
}

function thunk(called) {
  const [parameters, result] = called.signature.split(":");
  let position = 0;
  const argument = (letter) => {
    if (letter === "c") return "(call $qjs_get_context_ptr)";
    const at = `(i32.add (local.get $argv) (i32.const ${4 * ++position}))`;
    return {
      i: `(i32.wrap_i64 (call $integer ${at}))`,
      I: `(call $integer ${at})`,
      v: `(call $value ${at})`,
    }[letter];
  };
  const call = `(call ${label(called)} ${[...parameters].map(argument).join(" ")})`;
  return { i: `(i64.extend_i32_u ${call})`, v: call, "": `(block (result i64) ${call} (i64.const 0))` }[
    result
  ];
}
