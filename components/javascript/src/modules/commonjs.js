// `require`, and the `module` module. Packages replace the parts of `Module`, so those are called through it.

import path from "path-browserify";
import { withCode, wrongType } from "../errors.js";
import { readFileSync } from "../node/fs/sync.js";
import { session } from "../session.js";
import { builtinNamed, builtinNames } from "./builtins.js";
import { importNow } from "./esm.js";
import { fileOf } from "./resolve-import.js";
import { findPath, globalPaths, lookupPaths, nodeModulePaths, resolveRequire } from "./resolve-require.js";
import { compile, takeSource, wrap } from "./source.js";

/** By asker and request, the file. A `require` inside a function would otherwise search at every call. */
const found = new Map();

export function Module(id = "", parent = undefined) {
  Object.assign(this, {
    id,
    path: path.dirname(id),
    exports: {},
    filename: null,
    loaded: false,
    children: [],
  });
  Object.defineProperty(this, "parent", { value: parent, writable: true, configurable: true });
  parent?.children?.push(this);
}

export const extensions = Object.assign(Object.create(null), {
  ".js": (module, file) => run(module, file, takeSource(file)),
  ".json"(module, file) {
    const text = readFileSync(file, "utf8").replace(/^\ufeff/, "");
    try {
      module.exports = JSON.parse(text);
    } catch (error) {
      throw Object.assign(error, { message: `${file}: ${error.message}` });
    }
  },
  ".node": (module, file) => process.dlopen(module, file),
});

Object.assign(Module.prototype, {
  require(request) {
    if (typeof request !== "string") throw wrongType("id", "string", request);
    if (!request)
      throw withCode(new TypeError("The argument 'id' must be a non-empty string"), "ERR_INVALID_ARG_VALUE");
    return Module._load(request, this, false);
  },
  load(file) {
    this.filename = file;
    const ending = file === session.file ? ".js" : path.extname(file);
    (extensions[ending] ?? extensions[".js"])(this, file);
    this.loaded = true;
  },
  _compile(text, file) {
    run(this, file, compile(text, file, "javascript"));
  },
});

// Worked out on first use, since most scripts load no package.
Object.defineProperty(Module.prototype, "paths", {
  get() {
    return this.filename ? (this.paths = nodeModulePaths(path.dirname(this.filename))) : undefined;
  },
  set(value) {
    Object.defineProperty(this, "paths", { value, writable: true, enumerable: true, configurable: true });
  },
});

Object.assign(Module, {
  Module,
  createRequire,
  wrap,
  isBuiltin: (name) => Boolean(builtinNamed(name)),
  // A stack trace here is never mapped.
  findSourceMap: () => undefined,
  _cache: Object.create(null),
  _extensions: extensions,
  _findPath: (request, paths) => findPath(request, paths ?? []),
  // NODE_PATH is read at each search.
  _initPaths() {},
  _load(request, parent) {
    const key = `${parent?.filename}\0${request}`;
    const file = Module._cache[found.get(key)]
      ? found.get(key)
      : Module._resolveFilename(request, parent, false);
    found.set(key, file);
    return builtinNamed(file) ?? load(file, parent);
  },
  _nodeModulePaths: nodeModulePaths,
  _resolveFilename: (request, parent, _isMain, options) => resolveRequire(request, parent, options),
  _resolveLookupPaths: lookupPaths,
});
Object.defineProperties(Module, {
  builtinModules: { get: () => builtinNames(), enumerable: true },
  globalPaths: { get: () => globalPaths(), enumerable: true },
});

/** A module that stands for `file`, which is not run. */
export const standIn = (file) => Object.assign(new Module(file), { filename: file });

function createRequire(parent) {
  const file = fileOf(String(parent));
  if (!file.startsWith("/"))
    throw withCode(
      new TypeError(`The argument 'filename' must be a file URL or an absolute path. Received '${file}'`),
      "ERR_INVALID_ARG_VALUE",
    );
  return requireFor(standIn(file.endsWith("/") ? `${file}noop.js` : file));
}

export function requireFor(module) {
  const resolve = (request, options) => Module._resolveFilename(request, module, false, options);
  resolve.paths = (request) => lookupPaths(request, module);
  const require = (request) => module.require(request);
  return Object.assign(require, { resolve, main: process.mainModule, extensions, cache: Module._cache });
}

/** The exports of the file at a real path. */
export function load(file, parent) {
  const known = Module._cache[file];
  if (known) {
    if (parent?.children?.includes(known) === false) parent.children.push(known);
    return known.exports;
  }
  const module = (Module._cache[file] = new Module(file, parent));
  if (file === session.file) process.mainModule ??= Object.assign(module, { id: ".", parent: null });
  try {
    module.load(file);
  } catch (error) {
    delete Module._cache[file];
    if (parent?.children) parent.children = parent.children.filter((child) => child !== module);
    throw error;
  }
  return module.exports;
}

/** An interruption skips the `catch` above, and would leave half a module for the next `require`. */
export function forgetUnfinished() {
  for (const [file, module] of Object.entries(Module._cache))
    if (module?.loaded === false) delete Module._cache[file];
}

function run(module, file, { wrapper }) {
  const { exports } = module;
  if (wrapper) wrapper.call(exports, exports, requireFor(module), module, file, path.dirname(file));
  else module.exports = importNow(file);
}
