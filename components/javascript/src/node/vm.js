// `vm`. A context is a realm of the engine, whose globals forward to the object that it was made from.

import { sourceTexts, withCode, wrongType } from "../errors.js";
import { engine, now } from "../native.js";
import { createRealm, evaluateIn } from "../realm.js";

const COMPILE_ONLY = 1 << 5;
const realms = new WeakMap();

function createContext(object = {}) {
  if (realms.has(object)) return object;
  const realm = createRealm();
  for (const name of ["atob", "btoa", "DOMException", "performance", "queueMicrotask"])
    delete realm.global[name];
  // V8 gives each context a console, which prints nothing.
  const silent = Object.fromEntries(Object.keys(console).map((name) => [name, () => {}]));
  Object.defineProperty(realm.global, "console", { value: silent, writable: true, configurable: true });
  realms.set(object, { ...realm, shared: new Set() });
  return object;
}

function share(object, { global, shared }) {
  for (const key of shared) if (!(key in object) && Reflect.deleteProperty(global, key)) shared.delete(key);
  for (const key of Reflect.ownKeys(object)) {
    const forward = { get: () => object[key], set: (value) => Reflect.set(object, key, value) };
    // What `var` or `function` has declared cannot forward, so it is copied.
    if (!Reflect.defineProperty(global, key, { ...forward, enumerable: true, configurable: true }))
      Reflect.set(global, key, object[key]);
    shared.add(key);
  }
}

function collect(object, { global }) {
  for (const key of Object.keys(global)) {
    const property = Object.getOwnPropertyDescriptor(global, key);
    if ("value" in property && (property.value !== undefined || key in object))
      Reflect.set(object, key, property.value);
  }
}

function run(address, code, options, flags) {
  const { filename = "evalmachine.<anonymous>", timeout } =
    typeof options === "string" ? { filename: options } : (options ?? {});
  sourceTexts.set(filename, String(code));
  const deadline = now() + timeout;
  const outer = timeout === undefined ? undefined : engine.swap_deadline(Math.ceil(deadline));
  try {
    return evaluateIn(address, code, filename, flags);
  } catch (error) {
    if (!(error?.message === "interrupted" && now() >= deadline)) throw error;
    throw withCode(
      new Error(`Script execution timed out after ${timeout}ms`),
      "ERR_SCRIPT_EXECUTION_TIMEOUT",
    );
  } finally {
    if (outer !== undefined) engine.swap_deadline(outer);
  }
}

function runInContext(code, object, options) {
  const realm = realms.get(object);
  if (!realm) throw wrongType("contextifiedObject", "vm.Context", object);
  share(object, realm);
  try {
    return run(realm.address, code, options);
  } finally {
    collect(object, realm);
  }
}

const runInNewContext = (code, object, options) => runInContext(code, createContext(object), options);
const runInThisContext = (code, options) => run(engine.qjs_get_context_ptr(), code, options);

class Script {
  #code;
  #options;

  constructor(code, options) {
    this.#code = code;
    this.#options = typeof options === "string" ? { filename: options } : { filename: options?.filename };
    run(engine.qjs_get_context_ptr(), code, this.#options, COMPILE_ONLY);
  }

  runInContext(object, options) {
    return runInContext(this.#code, object, { ...options, ...this.#options });
  }

  runInNewContext(object, options) {
    return this.runInContext(createContext(object), options);
  }

  runInThisContext(options) {
    return runInThisContext(this.#code, { ...options, ...this.#options });
  }
}

function compileFunction(code, parameters = [], { parsingContext, filename } = {}) {
  const text = `(function (${parameters.join(", ")}) {\n${code}\n})`;
  return parsingContext ? runInContext(text, parsingContext, filename) : runInThisContext(text, filename);
}

const isContext = (object) => realms.has(object);

export default {
  compileFunction,
  createContext,
  isContext,
  runInContext,
  runInNewContext,
  runInThisContext,
  Script,
};
