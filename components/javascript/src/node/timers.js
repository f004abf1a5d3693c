// `setTimeout` and its kin.

import { wrongType } from "../errors.js";
import { addImmediate, addTimer, cancel } from "../loop.js";

const byNumber = new Map();

class Timeout {
  #entry;
  #start;
  #isReferenced = true;

  /** `schedule` puts an entry in the loop. */
  constructor(callback, args, schedule, repeats) {
    if (typeof callback !== "function") throw wrongType("callback", "function", callback);
    const fire = () => {
      if (repeats) this.#start();
      callback.apply(this, args);
    };
    this.#start = () => schedule((this.#entry = { fire, repeats, isReferenced: this.#isReferenced }));
    this.#start();
  }

  ref() {
    this.#isReferenced = this.#entry.isReferenced = true;
    return this;
  }

  unref() {
    this.#isReferenced = this.#entry.isReferenced = false;
    return this;
  }

  hasRef() {
    return this.#isReferenced;
  }

  refresh() {
    this.close().#start();
    return this;
  }

  close() {
    cancel(this.#entry);
    return this;
  }

  [Symbol.toPrimitive]() {
    return (
      [...byNumber].find(([, timer]) => timer === this)?.[0] ?? byNumber.set(byNumber.size + 1, this).size
    );
  }
}

const after = (delay) => (entry) => addTimer(entry, delay >= 1 && delay < 2 ** 31 ? Math.trunc(delay) : 1);

export const setTimeout = (callback, delay, ...args) => new Timeout(callback, args, after(delay), false);
export const setInterval = (callback, delay, ...args) => new Timeout(callback, args, after(delay), true);
export const setImmediate = (callback, ...args) => new Timeout(callback, args, addImmediate, false);
export const clearTimeout = (timer) =>
  void (timer instanceof Timeout ? timer : byNumber.get(Number(timer)))?.close();
export { clearTimeout as clearImmediate, clearTimeout as clearInterval };
