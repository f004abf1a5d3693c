// Carries the stores of `AsyncLocalStorage` to callbacks and across `await`. It does nothing until one is used.
//
// The engine has no hook for this, but runs its jobs in order, so a marker in the queue can speak for later jobs.

import { engine } from "./native.js";
import { createRealm } from "./realm.js";

/** A map from each storage to its store, which is never changed. */
export let current;

/** Markers are jobs of a realm of their own, which shows before they run. */
let markers;
/** The context of the jobs at the tail of the queue, of those at its head, and of the next one alone. */
let [atTail, atHead, forNext] = [];

export function enter(context) {
  current = context;
  if (context === atTail) return;
  atTail = context;
  markers.global.queueMicrotask(() => (atHead = context));
}

export function within(context, callback, self, args = []) {
  const outer = current;
  enter(context);
  try {
    return Reflect.apply(callback, self, args);
  } finally {
    enter(outer);
  }
}

/** `callback`, to be run later in the context of now. */
export function bound(callback) {
  const context = current;
  return context ? (...args) => within(context, callback, undefined, args) : callback;
}

/** For when the queue has been emptied without running its markers. */
export function forgetContexts() {
  [current, atTail, atHead, forNext] = [];
}

/** Enters the context of the next job. */
export function beforeJob() {
  if (!markers) return;
  const next = () => engine.JS_GetPendingJobContext(engine.qjs_get_runtime_ptr());
  while (next() === markers.address) engine.qjs_execute_pending_job();
  if (next()) enter(forNext ? forNext.context : atHead);
  forNext = undefined;
}

export function startTracking() {
  if (markers) return;
  markers = createRealm();
  const { then } = Promise.prototype;
  const { resolve } = Promise;
  let isQuiet = false;
  const quietly = (call) => {
    isQuiet = true;
    try {
      return call();
    } finally {
      isQuiet = false;
    }
  };
  // Both `await` and `then` read this just before they add their reaction, so ours comes right before theirs.
  Object.defineProperty(Promise.prototype, "constructor", {
    get() {
      if (isQuiet || engine.JS_PromiseState(this) !== 0) return Promise;
      const context = current;
      const mark = () => void (forNext = { context });
      quietly(() => then.call(this, mark, mark));
      return Promise;
    },
    set(value) {
      Object.defineProperty(this, "constructor", { value, writable: true, configurable: true });
    },
  });
  // This reads it too, and adds no reaction.
  Promise.resolve = function (value) {
    return quietly(() => resolve.call(this, value));
  };
}
