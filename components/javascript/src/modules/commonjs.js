// `require`.

import path from "path-browserify";
import { withCode } from "../errors.js";
import { runJob } from "../loop.js";
import { engine } from "../native.js";
import { readFileSync } from "../node/fs/sync.js";
import { fileURLToPath } from "../node/url.js";
import { session } from "../session.js";
import { builtins } from "./builtins.js";
import { resolve } from "./resolve.js";
import { sourceOf } from "./source.js";

const cache = Object.create(null);

export function createRequire(parent) {
  const from = String(parent).startsWith("file:") ? fileURLToPath(parent) : parent;
  const require = (specifier) => load(resolve(specifier, from, true));
  return Object.assign(require, {
    resolve: (specifier) => resolve(specifier, from, true),
    cache,
    main: cache[session.file],
  });
}

/** The exports of a module that `resolve` has named. */
export function load(file) {
  if (file.startsWith("node:")) return builtins[file.slice("node:".length)];
  if (cache[file]) return cache[file].exports;
  const module = (cache[file] = {
    id: file === session.file ? "." : file,
    filename: file,
    path: path.dirname(file),
    exports: {},
    loaded: false,
  });
  try {
    if (file.endsWith(".json"))
      module.exports = JSON.parse(readFileSync(file, "utf8").replace(/^\ufeff/, ""));
    else if (sourceOf(file).wrapper) run(module);
    else module.exports = importNow(file);
  } catch (error) {
    delete cache[file];
    throw error;
  }
  module.loaded = true;
  return module.exports;
}

function run(module) {
  const { exports, filename } = module;
  sourceOf(filename).wrapper.call(exports, exports, createRequire(filename), module, filename, module.path);
}

function importNow(file) {
  const importing = import(file);
  importing.catch(() => {});
  while (engine.JS_PromiseState(importing) === 0 && runJob());
  const state = engine.JS_PromiseState(importing);
  if (state === 0)
    throw withCode(new Error(`${file} has a top-level await; use import()`), "ERR_REQUIRE_ASYNC_MODULE");
  if (state === 2) throw engine.JS_PromiseResult(importing);
  return engine.JS_PromiseResult(importing);
}
