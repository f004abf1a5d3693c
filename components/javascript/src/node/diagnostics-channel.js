// `diagnostics_channel`. Only scripts publish: the runtime's own modules do not.

import { nextTick } from "../loop.js";

const EVENTS = ["start", "end", "asyncStart", "asyncEnd", "error"];
const channels = new Map();

class Channel {
  #subscribers = [];
  #stores = new Map();

  constructor(name) {
    this.name = name;
  }

  get hasSubscribers() {
    return this.#subscribers.length + this.#stores.size > 0;
  }

  subscribe(subscriber) {
    this.#subscribers = [...this.#subscribers, subscriber];
  }

  unsubscribe(subscriber) {
    const index = this.#subscribers.indexOf(subscriber);
    if (index >= 0) this.#subscribers = this.#subscribers.toSpliced(index, 1);
    return index >= 0;
  }

  publish(message) {
    for (const subscriber of this.#subscribers) {
      try {
        subscriber(message, this.name);
      } catch (error) {
        nextTick(() => {
          throw error;
        });
      }
    }
  }

  bindStore(store, transform = (message) => message) {
    this.#stores.set(store, transform);
  }

  unbindStore(store) {
    return this.#stores.delete(store);
  }

  runStores(message, work, self, ...args) {
    const within = (inner, [store, transform]) => store.run.bind(store, transform(message), inner);
    return [...this.#stores].reduce(within, () => (this.publish(message), work.apply(self, args)))();
  }
}

class TracingChannel {
  constructor(given) {
    for (const event of EVENTS)
      this[event] = typeof given === "string" ? channel(`tracing:${given}:${event}`) : given[event];
  }

  get hasSubscribers() {
    return EVENTS.some((event) => this[event].hasSubscribers);
  }

  subscribe(handlers) {
    for (const event of EVENTS) if (handlers[event]) this[event].subscribe(handlers[event]);
  }

  unsubscribe(handlers) {
    return EVENTS.map((event) => !handlers[event] || this[event].unsubscribe(handlers[event])).every(Boolean);
  }

  traceSync(work, context = {}, self, ...args) {
    return this.#trace(context, () => (context.result = work.apply(self, args)));
  }

  tracePromise(work, context = {}, self, ...args) {
    const settled = () => (this.asyncStart.publish(context), this.asyncEnd.publish(context));
    const noted = (promise) => promise.then((result) => (context.result = result), this.#fail(context));
    return this.#trace(context, () => noted(Promise.resolve(work.apply(self, args))).finally(settled));
  }

  traceCallback(work, position = -1, context = {}, self, ...args) {
    const [tracer, callback] = [this, args.at(position)];
    function noted(error, result) {
      Object.assign(context, error ? { error } : { result });
      if (error) tracer.error.publish(context);
      try {
        return tracer.asyncStart.runStores(context, callback, this, ...arguments);
      } finally {
        tracer.asyncEnd.publish(context);
      }
    }
    return this.#trace(context, () => work.apply(self, args.with(position, noted)));
  }

  #fail(context) {
    return (error) => {
      this.error.publish(Object.assign(context, { error }));
      throw error;
    };
  }

  #trace(context, work) {
    return this.start.runStores(context, () => {
      try {
        return work();
      } catch (error) {
        this.#fail(context)(error);
      } finally {
        this.end.publish(context);
      }
    });
  }
}

const channel = (name) => channels.get(name) ?? channels.set(name, new Channel(name)).get(name);

export default {
  Channel,
  channel,
  hasSubscribers: (name) => channel(name).hasSubscribers,
  subscribe: (name, subscriber) => channel(name).subscribe(subscriber),
  unsubscribe: (name, subscriber) => channel(name).unsubscribe(subscriber),
  tracingChannel: (given) => new TracingChannel(given),
};
