// `events`, with what the package lacks.

import EventEmitter from "events";
import { inspect } from "node-inspect-extracted";
import { withCode } from "../errors.js";

const { once } = EventEmitter;
const abortError = (signal) =>
  Object.assign(new Error("The operation was aborted", { cause: signal.reason }), {
    name: "AbortError",
    code: "ABORT_ERR",
  });

// Node's emitters have these two, which show when one is printed.
const [{ init }, SHAPE_MODE, CAPTURE] = [EventEmitter, Symbol("shapeMode"), Symbol("kCapture")];
EventEmitter.init = function () {
  init.call(this);
  Object.assign(this, { [SHAPE_MODE]: false, [CAPTURE]: false });
};

const { emit } = EventEmitter.prototype;
EventEmitter.prototype.emit = function (name, context) {
  if (name === "error" && !(context instanceof Error) && !this._events?.error)
    throw withCode(new Error(`Unhandled error. (${inspect(context)})`), "ERR_UNHANDLED_ERROR", { context });
  return emit.apply(this, arguments);
};

/** Rejects as Node does when `signal` aborts, and has `stop` called. Returns what undoes that. */
export function onAbort(signal, reject, stop) {
  const abort = () => (stop?.(), reject(abortError(signal)));
  if (signal?.aborted) abort();
  signal?.addEventListener("abort", abort, { once: true });
  return () => signal?.removeEventListener("abort", abort);
}

export default Object.assign(EventEmitter, {
  errorMonitor: Symbol("events.errorMonitor"),
  captureRejectionSymbol: Symbol.for("nodejs.rejection"),
  addAbortListener(signal, listener) {
    if (signal.aborted) queueMicrotask(listener);
    signal.addEventListener("abort", listener, { once: true });
    return { [Symbol.dispose]: () => signal.removeEventListener("abort", listener) };
  },
  getMaxListeners: (emitter) => emitter.getMaxListeners?.() ?? EventEmitter.defaultMaxListeners,
  getEventListeners: (emitter, name) => emitter.listeners(name),
  setMaxListeners: (count, ...emitters) => emitters.forEach((emitter) => emitter.setMaxListeners?.(count)),

  once: (emitter, name, { signal } = {}) =>
    signal
      ? new Promise((resolve, reject) => {
          const forget = onAbort(signal, reject);
          once(emitter, name).then(resolve, reject).finally(forget);
        })
      : once(emitter, name),

  on(emitter, name, { signal, close = [] } = {}) {
    const queue = [];
    let wake;
    const add = (item) => (queue.push(item), wake?.());
    const listeners = [
      [name, (...value) => add({ value })],
      ["error", (error) => add({ error })],
      ...close.map((event) => [event, () => add({})]),
    ];
    listeners.forEach(([event, listener]) => emitter.on(event, listener));
    const forget = onAbort(signal, (error) => add({ error }));
    return (async function* () {
      try {
        for (;;) {
          if (!queue.length) await new Promise((resolve) => (wake = resolve));
          const { value, error } = queue.shift();
          if (error) throw error;
          if (!value) return;
          yield value;
        }
      } finally {
        listeners.forEach(([event, listener]) => emitter.off(event, listener));
        forget();
      }
    })();
  },
});
