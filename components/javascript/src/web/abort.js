// Events, and `AbortController`.

import {
  Event,
  EventTarget,
  defineEventAttribute,
  setErrorHandler,
  setWarningHandler,
} from "event-target-shim";
import { nextTick } from "../loop.js";
import { setTimeout } from "../node/timers.js";

setWarningHandler(() => {});
setErrorHandler((error) =>
  nextTick(() => {
    throw error;
  }),
);

export { Event, EventTarget };

export class CustomEvent extends Event {
  constructor(type, options) {
    super(type, options);
    this.detail = options?.detail ?? null;
  }
}

function abort(signal, reason = new DOMException("This operation was aborted", "AbortError")) {
  if (!signal.aborted) Object.assign(signal, { aborted: true, reason }).dispatchEvent(new Event("abort"));
  return signal;
}

export class AbortSignal extends EventTarget {
  aborted = false;
  reason = undefined;

  static abort(reason) {
    return abort(new AbortSignal(), reason);
  }

  static timeout(delay) {
    const signal = new AbortSignal();
    setTimeout(
      () => abort(signal, new DOMException("The operation was aborted due to timeout", "TimeoutError")),
      delay,
    ).unref();
    return signal;
  }

  static any(signals) {
    const signal = new AbortSignal();
    for (const source of signals) {
      if (source.aborted) return abort(signal, source.reason);
      source.addEventListener("abort", () => abort(signal, source.reason));
    }
    return signal;
  }

  throwIfAborted() {
    if (this.aborted) throw this.reason;
  }
}

defineEventAttribute(AbortSignal.prototype, "abort");

export class AbortController {
  signal = new AbortSignal();

  abort(reason) {
    abort(this.signal, reason);
  }
}

// Packages tell a signal by this.
for (const [value, { prototype }] of Object.entries({ AbortController, AbortSignal }))
  Object.defineProperty(prototype, Symbol.toStringTag, { value, configurable: true });
