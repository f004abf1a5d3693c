// Code that has no file: that of `-e`, `-p` and stdin.

import path from "path-browserify";
import { sourceTexts, withCode } from "../errors.js";
import { builtinNamed, builtinNames } from "../modules/builtins.js";
import { requireFor, standIn } from "../modules/commonjs.js";
import { runMain } from "../modules/esm.js";
import { stripTypes } from "../modules/typescript.js";
import { evaluate } from "../native.js";
import { session } from "../session.js";

const COMPILE_ONLY = 1 << 5;
const STRICT = /^(?:\s|\/\/.*|\/\*[^]*?\*\/)*(["'])use strict\1/;

/** `name` is `[eval]` or `[stdin]`, and `type` is from `--input-type`. */
export function runInline(source, name, { type = "", prints }, onSettled, onError) {
  const bare = source.replace(/^\ufeff/, "").replace(/^#!/, "//");
  const text = type.endsWith("typescript") ? stripTypes(bare, name) : bare;
  if (name === "[eval]") lendBuiltins();
  if (type.startsWith("module") || !isScript(text, name, type || prints)) {
    if (prints)
      throw withCode(new Error("--print cannot be used with ESM input"), "ERR_EVAL_ESM_CANNOT_PRINT");
    Object.assign(session, { path: name, source: text, dialect: "module" });
    return runMain(onSettled, onError);
  }
  onSettled();
  const module = Object.assign(standIn(path.resolve(name)), { id: name });
  const { exports } = module;
  Object.assign(globalThis, {
    module,
    exports,
    require: requireFor(module),
    __filename: name,
    __dirname: ".",
  });
  // In a block, since a global `const process` or `const URL` would hide the one that the runtime uses.
  const wrapped = `${STRICT.test(text) ? '"use strict";void 0;' : ""}{${text}\n}`;
  sourceTexts.set(name, wrapped);
  const value = evaluate(wrapped, name);
  if (prints) console.log(value);
}

function isScript(text, name, mustBe) {
  try {
    evaluate(text, name, COMPILE_ONLY);
    return true;
  } catch (error) {
    if (mustBe || !(error instanceof SyntaxError)) throw error;
    return false;
  }
}

function lendBuiltins() {
  for (const name of builtinNames()) {
    if (/^_|\//.test(name) || (name in globalThis && name !== "crypto")) continue;
    Object.defineProperty(globalThis, name, {
      value: builtinNamed(name),
      writable: true,
      configurable: true,
    });
  }
}
