// `util`: Node's own `inspect`, and the rest from packages.

import { parseArgs } from "@pkgjs/parseargs";
import * as extracted from "node-inspect-extracted";
import packaged from "util/util.js";
import { engine } from "../native.js";
import { TextDecoder, TextEncoder } from "../web/encoding.js";

const { inspect, format, formatWithOptions, stripVTControlCharacters } = extracted;
const custom = Symbol.for("nodejs.util.promisify.custom");

const isKind = (name) => (value) =>
  typeof value === "function" && value[Symbol.toStringTag]?.includes(name) === true;

export default {
  callbackify: packaged.callbackify,
  debuglog: () => Object.assign(() => {}, { enabled: false }),
  deprecate: (deprecated) => deprecated,
  format,
  formatWithOptions,
  inherits: packaged.inherits,
  inspect,
  isArray: Array.isArray,
  isDeepStrictEqual: (a, b) => require("assert/build/internal/util/comparisons.js").isDeepStrictEqual(a, b),
  parseArgs,
  promisify: Object.assign((original) => original?.[custom] ?? packaged.promisify(original), { custom }),
  stripVTControlCharacters,
  // Output is taken not to be a terminal, where Node adds no style either.
  styleText: (_style, text) => text,
  TextDecoder,
  TextEncoder,
  types: {
    ...packaged.types,
    isAsyncFunction: isKind("Async"),
    isGeneratorFunction: isKind("Generator"),
    isModuleNamespaceObject: (value) => value?.[Symbol.toStringTag] === "Module",
    isNativeError: Error.isError,
    isPromise: (value) => value instanceof Promise,
    isProxy: (value) => (engine.JS_IsProxy(value) & 1) === 1,
  },
};
