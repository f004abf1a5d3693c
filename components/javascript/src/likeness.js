// Makes the engine's objects, and the packages', print and fail as Node's do.

import { Headers } from "headers-polyfill";
import { inspect } from "node-inspect-extracted";
import { withCode } from "./errors.js";
import { engine } from "./native.js";

const URL_PARTS =
  "href origin protocol username password host hostname port pathname search searchParams hash".split(" ");

const define = (owner, name, value) =>
  Object.defineProperty(owner, name, { value, writable: true, configurable: true });

/** `describe` gets the object, and a function that shows what is inside it. */
function showAs(prototype, describe) {
  define(prototype, inspect.custom, function (depth, options) {
    if (this === prototype) return this;
    return describe(this, (inner, deeper = 0) =>
      inspect(inner, { ...options, depth: options.depth === null ? null : depth - deeper }),
    );
  });
}

// `inspect` cannot see inside a promise, and the engine can.
showAs(Promise.prototype, (promise, show) => {
  const state = engine.JS_PromiseState(promise);
  return `Promise { ${state === 0 ? "<pending>" : (state === 2 ? "<rejected> " : "") + show(engine.JS_PromiseResult(promise), 1)} }`;
});

// Nor inside an iterator, so one shows all of the collection that it came from.
const restarts = new WeakMap();
for (const Collection of [Map, Set]) {
  showAs(Object.getPrototypeOf(new Collection().values()), (iterator, show) => {
    const [method, restart] = restarts.get(iterator) ?? [];
    const items = restart
      ? show([...restart()])
          .replace(/^\[/, "{")
          .replace(/\]$/, "}")
      : "{ <items unknown> }";
    return `[${Collection.name} ${method === "entries" ? "Entries" : "Iterator"}] ${items}`;
  });
  for (const method of ["keys", "values", "entries"]) {
    const original = Collection.prototype[method];
    define(Collection.prototype, method, function () {
      const iterator = original.call(this);
      restarts.set(iterator, [method, () => original.call(this)]);
      return iterator;
    });
  }
}

showAs(
  URL.prototype,
  (url, show) => `URL ${show(Object.fromEntries(URL_PARTS.map((part) => [part, url[part]])))}`,
);
showAs(Headers.prototype, (headers, show) => `Headers ${show(Object.fromEntries(headers))}`);
showAs(URLSearchParams.prototype, (parameters, show) => {
  const pairs = [...parameters].map(([name, value]) => `${show(name)} => ${show(value)}`);
  return `URLSearchParams {${pairs.length ? ` ${pairs.join(", ")} ` : ""}}`;
});

globalThis.URL = new Proxy(URL, {
  construct(target, args, newTarget) {
    try {
      return Reflect.construct(target, args, newTarget);
    } catch {
      throw withCode(new TypeError("Invalid URL"), "ERR_INVALID_URL", { input: String(args[0]) });
    }
  },
});

const { any } = Promise;
define(Promise, "any", function (promises) {
  return any.call(this, promises).catch((error) => {
    throw error instanceof AggregateError && !error.message
      ? new AggregateError(error.errors, "All promises were rejected")
      : error;
  });
});
