// `util`: Node's own `inspect`, and the rest from packages.

import { parseArgs } from "@pkgjs/parseargs";
import * as extracted from "node-inspect-extracted";
import packaged from "util/util.js";
import { engine } from "../native.js";
import { TextDecoder, TextEncoder } from "../web/encoding.js";
import { errno } from "./constants.js";

const { inspect, format, formatWithOptions, stripVTControlCharacters } = extracted;
const custom = Symbol.for("nodejs.util.promisify.custom");

const isKind = (name) => (value) =>
  typeof value === "function" && value[Symbol.toStringTag]?.includes(name) === true;

const debuglog = () => Object.assign(() => {}, { enabled: false });
const OLD_CHECKS =
  "Boolean Buffer Date Error Function Null NullOrUndefined Number Object Primitive RegExp String Symbol Undefined";

export default {
  ...Object.fromEntries(OLD_CHECKS.split(" ").map((kind) => [`is${kind}`, packaged[`is${kind}`]])),
  _extend: Object.assign,
  aborted: async (signal) =>
    void (signal.aborted || (await new Promise((resolve) => signal.addEventListener("abort", resolve)))),
  callbackify: packaged.callbackify,
  debug: debuglog,
  debuglog,
  deprecate: (deprecated) => deprecated,
  format,
  formatWithOptions,
  getSystemErrorName: (number) =>
    Object.keys(errno).find((name) => errno[name] === -number) ?? `Unknown system error ${number}`,
  inherits: packaged.inherits,
  inspect,
  isArray: Array.isArray,
  isDeepStrictEqual: (a, b) => require("assert/build/internal/util/comparisons.js").isDeepStrictEqual(a, b),
  parseArgs,
  promisify: Object.assign((original) => original?.[custom] ?? packaged.promisify(original), { custom }),
  stripVTControlCharacters,
  // Output is taken not to be a terminal, where Node adds no style either.
  styleText: (_style, text) => text,
  toUSVString: (text) => String(text).toWellFormed(),
  TextDecoder,
  TextEncoder,
  types: {
    ...packaged.types,
    isAsyncFunction: isKind("Async"),
    isExternal: () => false,
    isKeyObject: (value) => value instanceof require("../crypto/signatures.js").KeyObject,
    isGeneratorFunction: isKind("Generator"),
    isModuleNamespaceObject: (value) => value?.[Symbol.toStringTag] === "Module",
    isNativeError: Error.isError,
    isPromise: (value) => value instanceof Promise,
    isProxy: (value) => (engine.JS_IsProxy(value) & 1) === 1,
  },
};
