// One HTTP exchange through the host.

import { takeDenial, withCode } from "../errors.js";
import { shielded } from "../interrupt.js";
import { whenReady } from "../loop.js";
import { host, list, listOfStrings, out, outView, takeBytes, takeList, takeString } from "../native.js";

/** In the order of the WIT's `cause`. */
const CODES = ["EACCES", "EINVAL", "ENOTFOUND", "ECONNREFUSED", "ETIMEDOUT", "ERR_TLS", "ECONNRESET"];

export class Exchange {
  #handle;
  #signal;
  #waiting;

  constructor({ method, url, headers, signal }, body) {
    signal.throwIfAborted();
    this.#signal = signal;
    this.#handle = host.send(
      ...list(method),
      ...list(url.split("#")[0]),
      ...listOfStrings([...headers].flat(), 2),
      ...list(body),
    );
    signal.addEventListener("abort", () => this.close(), { once: true });
  }

  head() {
    return this.#next("head", () => ({
      status: outView.getUint16(4, true),
      headers: takeList(8, 16, (at, view) => [takeString(at, view), takeString(at + 8, view)]),
    }));
  }

  /** Empty at the end. */
  read() {
    return this.#next("read", () => takeBytes(4));
  }

  close() {
    this.#waiting?.cancel();
    const handle = this.#handle;
    this.#handle = undefined;
    if (handle !== undefined) host["[resource-drop]exchange"](handle);
  }

  async #next(method, take) {
    if (this.#handle !== undefined) {
      const subscribe = () => host["[method]exchange.subscribe"](this.#handle);
      await shielded(() => (this.#waiting = whenReady(subscribe, () => this.close())));
    }
    this.#signal.throwIfAborted();
    if (this.#handle === undefined) return new Uint8Array();
    host[`[method]exchange.${method}`](this.#handle, out);
    if (!out[0]) return take();
    const [code, words] = [CODES[out[4]], takeString(8)];
    this.close();
    const denial = code === "EACCES" && takeDenial();
    // Scripts seldom print the cause, and a model has to learn of a denial.
    throw new TypeError(denial ? `fetch failed: ${denial}` : "fetch failed", {
      cause: withCode(new Error(denial || words), code),
    });
  }
}
