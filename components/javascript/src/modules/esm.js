// ES modules, which the engine links and runs. It asks here for their names and their text.

import path from "path-browserify";
import { sourceTexts, withCode } from "../errors.js";
import { runJob } from "../loop.js";
import { engine } from "../native.js";
import { Buffer } from "../node/buffer.js";
import { session } from "../session.js";
import { builtinNamed } from "./builtins.js";
import { load, requireFor, standIn } from "./commonjs.js";
import { absentFrom } from "./lacking.js";
import { fileOf, resolveImport, resolveUrl, urlOf } from "./resolve-import.js";
import { sourceOf, takeSource } from "./source.js";

/** How generated text reaches the runtime. */
const BRIDGE = 'globalThis[Symbol.for("wasmhost.modules")]';
const ENDINGS = /^(\.[cm]?[jt]s|\.json|)$/;
const EVALUATED = "<input>";
const QUOTED_IMPORT = /["'`](return )?import\(/;
const [PENDING, REJECTED] = [0, 2];

const exportsOf = (file) => builtinNamed(file) ?? load(file);

Object.defineProperty(globalThis, Symbol.for("wasmhost.modules"), {
  value: {
    exportsOf,
    absentFrom,
    describe: (meta, name) =>
      Object.assign(meta, {
        url: urlOf(name),
        ...(!name.startsWith("data:") && { filename: fileOf(name), dirname: path.dirname(fileOf(name)) }),
        main: name === session.file,
        resolve: (specifier) => resolveUrl(String(specifier), name),
      }),
  },
});

/** Gives code that is not CommonJS the variables that CommonJS has. */
export function lendGlobals(file) {
  const module = (process.mainModule = standIn(file));
  Object.assign(globalThis, {
    module,
    exports: module.exports,
    require: requireFor(module),
    __filename: file,
    __dirname: module.path,
  });
}

export function runMain(onSettled, onError) {
  session.file = path.resolve(session.directory, session.path);
  if (sourceOf(session.file).wrapper) {
    onSettled();
    load(session.file);
    return;
  }
  // Its usual runners compile it to CommonJS, so scripts mix the two.
  if (session.dialect === "typescript") lendGlobals(session.file);
  import(session.file).then(onSettled, (error) => (onSettled(), onError(error)));
  // A module runs as a promise job, so its jobs come before its ticks.
  while (runJob());
}

/** What `require` gives for an ES module. */
export function importNow(file) {
  const url = urlOf(file);
  const namespace = settleNow(import(url), file);
  if ("module.exports" in namespace) return namespace["module.exports"];
  if (!("default" in namespace) || "__esModule" in namespace) return namespace;
  // Code that was compiled to CommonJS looks for this mark before it takes `default`.
  const from = JSON.stringify(url);
  const marked = `export * from ${from}; export { default } from ${from}; export const __esModule = true;`;
  return settleNow(import(`data:text/javascript,${encodeURIComponent(marked)}`), file);
}

function settleNow(importing, file) {
  importing.catch(() => {});
  while (engine.JS_PromiseState(importing) === PENDING && runJob());
  const state = engine.JS_PromiseState(importing);
  if (state === PENDING)
    throw withCode(new Error(`${file} has a top-level await; use import()`), "ERR_REQUIRE_ASYNC_MODULE");
  if (state === REJECTED) throw engine.JS_PromiseResult(importing);
  return engine.JS_PromiseResult(importing);
}

/** The script itself may be in no grant. */
export function resolveForEngine(specifier, parent) {
  if (specifier === session.file) return specifier;
  // The engine does not know which file has made code from a string, as in `new Function("return import(m)")`.
  const makers = parent === EVALUATED ? [...sourceTexts].filter(([, text]) => QUOTED_IMPORT.test(text)) : [];
  for (const [file] of makers.reverse()) {
    try {
      return resolveImport(specifier, file);
    } catch {}
  }
  return resolveImport(specifier, parent);
}

export function loadForEngine(name) {
  const text = name.startsWith("data:") ? textOfData(name) : textOfFile(fileOf(name));
  return text.includes("import.meta")
    ? `${BRIDGE}.describe(import.meta, ${JSON.stringify(name)}); ${text}`
    : text;
}

function textOfData(url) {
  const [, type, isBase64, data] = /^data:([^;,]*)[^,]*?(;base64)?,(.*)$/s.exec(url) ?? [];
  const text = Buffer.from(decodeURIComponent(data), isBase64 ? "base64" : "utf8").toString();
  if (type === "application/json") return `export default JSON.parse(${JSON.stringify(text)});`;
  if (/^(text|application)\/javascript$/.test(type)) return text;
  throw withCode(new RangeError(`Unknown module format: ${type}`), "ERR_UNKNOWN_MODULE_FORMAT");
}

function textOfFile(file) {
  const ending = file === session.file ? "" : path.extname(file);
  if (!ENDINGS.test(ending))
    throw withCode(
      new TypeError(`Unknown file extension "${ending}" for ${file}`),
      "ERR_UNKNOWN_FILE_EXTENSION",
    );
  if (file.startsWith("/") && ending !== ".json" && !sourceOf(file).wrapper) return takeSource(file).text;

  // Only running CommonJS tells the names that it exports.
  const exports = Object(exportsOf(file));
  const keys = new Set([...Object.keys(exports), ...(exports.__esModule ? ["__esModule"] : [])]);
  const names = ending === ".json" ? [] : [...keys].filter((key) => key !== "default");
  const absent = Object.keys(absentFrom(file)).filter((key) => !keys.has(key));
  const each = [...names, ...absent].map((key, index) => {
    const [from, quoted] = [index < names.length ? "m" : "a", JSON.stringify(key)];
    return `const _${index} = ${from}[${quoted}]; export { _${index} as ${quoted} };`;
  });
  const [m, a] = ["exportsOf", "absentFrom"].map((call) => `${BRIDGE}.${call}(${JSON.stringify(file)})`);
  return `const m = ${m}, a = ${a}; export default m; ${each.join("")}`;
}
