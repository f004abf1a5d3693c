// `MessageChannel`, with both of its ends on the one thread. An open port does not keep the script running.

import { getEventAttributeValue, setEventAttributeValue } from "event-target-shim";
import { complete } from "../loop.js";
import { Event, EventTarget } from "./abort.js";

/** By port, the other end, until they are closed. */
const peers = new WeakMap();

export class MessageEvent extends Event {
  constructor(type, options) {
    super(type, options);
    this.data = options?.data ?? null;
  }
}

export class MessagePort extends EventTarget {
  /** Until something listens. */
  #waiting = [];
  #listeners = new Map();

  postMessage(value) {
    const [peer, data] = [peers.get(this), structuredClone(value)];
    const deliver = () => peer.dispatchEvent(Object.assign(new MessageEvent("message"), { data }));
    if (peer && peer.#waiting) peer.#waiting.push(deliver);
    else if (peer) complete(deliver);
  }

  start() {
    this.#waiting?.forEach(complete);
    this.#waiting = undefined;
  }

  close() {
    for (const port of peers.has(this) ? [this, peers.get(this)] : []) {
      peers.delete(port);
      complete(() => port.dispatchEvent(new Event("close")));
    }
  }

  addEventListener(type, ...rest) {
    super.addEventListener(type, ...rest);
    if (type === "message") this.start();
  }

  on(type, listener, options) {
    if (!this.#listeners.has(listener))
      this.#listeners.set(listener, ({ data }) => listener.call(this, data));
    this.addEventListener(type, this.#listeners.get(listener), options);
    return this;
  }

  once(type, listener) {
    return this.on(type, listener, { once: true });
  }

  off(type, listener) {
    this.removeEventListener(type, this.#listeners.get(listener));
    return this;
  }

  get onmessage() {
    return getEventAttributeValue(this, "message");
  }

  set onmessage(listener) {
    setEventAttributeValue(this, "message", listener);
    this.start();
  }

  ref() {}
  unref() {}
}

export class MessageChannel {
  port1 = new MessagePort();
  port2 = new MessagePort();

  constructor() {
    peers.set(this.port1, this.port2).set(this.port2, this.port1);
  }
}
