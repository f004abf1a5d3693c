// `async_hooks`: the storage, without the hooks.

import { current, enter, startTracking, within } from "../context.js";
import { refusing } from "../errors.js";

class AsyncLocalStorage {
  /** Replaced to forget every store. */
  #key = {};

  constructor() {
    startTracking();
  }

  static bind(callback) {
    return AsyncResource.bind(callback);
  }

  static snapshot() {
    return AsyncResource.bind((callback, ...args) => callback(...args));
  }

  getStore() {
    return current?.get(this.#key);
  }

  run(store, callback, ...args) {
    return within(new Map(current).set(this.#key, store), callback, null, args);
  }

  exit(callback, ...args) {
    return this.run(undefined, callback, ...args);
  }

  enterWith(store) {
    enter(new Map(current).set(this.#key, store));
  }

  disable() {
    this.#key = {};
  }
}

class AsyncResource {
  #context = current;

  static bind(callback, type, self) {
    return new AsyncResource(type).bind(callback, self);
  }

  bind(callback, self) {
    const context = this.#context;
    return function (...args) {
      return within(context, callback, self ?? this, args);
    };
  }

  runInAsyncScope(callback, self, ...args) {
    return within(this.#context, callback, self, args);
  }

  emitDestroy() {
    return this;
  }
}

export default {
  AsyncLocalStorage,
  AsyncResource,
  ...refusing(
    "createHook executionAsyncId executionAsyncResource triggerAsyncId",
    "the sandbox has no async hooks; use AsyncLocalStorage",
  ),
};
