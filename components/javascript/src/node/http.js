// The clients of `http` and `https`. A request is sent when it is ended.

import STATUS_CODES from "built:reasons";
import { refusing, withCode } from "../errors.js";
import { AbortController } from "../web/abort.js";
import { Exchange } from "../web/exchange.js";
import { Buffer } from "./buffer.js";
import stream from "./stream.js";
import { setTimeout } from "./timers.js";

/** The host keeps connections alive by itself. */
class Agent {
  destroy() {}
}

class ClientRequest extends stream.Writable {
  #chunks = [];
  #headers = new Map();
  #controller = new AbortController();
  #url;
  #timer;

  constructor(url, { method = "GET", headers = {}, auth, timeout, signal }) {
    super({ autoDestroy: false, signal });
    [this.#url, this.method] = [url, method.toUpperCase()];
    Object.entries(headers).forEach(([name, value]) => this.setHeader(name, value));
    if (auth) this.setHeader("authorization", `Basic ${Buffer.from(auth).toString("base64")}`);
    if (timeout) this.setTimeout(timeout);
  }

  setHeader(name, value) {
    this.#headers.set(name.toLowerCase(), value);
    return this;
  }

  getHeader(name) {
    return this.#headers.get(name.toLowerCase());
  }

  setTimeout(delay, listener) {
    this.#timer?.close();
    this.#timer = setTimeout(() => this.emit("timeout"), delay).unref();
    return listener ? this.once("timeout", listener) : this;
  }

  _write(chunk, _encoding, done) {
    this.#chunks.push(chunk);
    done();
  }

  _final(done) {
    const headers = [...this.#headers].flatMap(([name, values]) =>
      [values].flat().map((value) => [name, String(value)]),
    );
    const exchange = new Exchange(
      { method: this.method, url: this.#url, headers, signal: this.#controller.signal },
      Buffer.concat(this.#chunks),
    );
    exchange.head().then(
      (head) => process.nextTick(() => this.#respond(head, exchange)),
      (error) => this.destroy(error.cause ?? error),
    );
    done();
  }

  _destroy(error, done) {
    this.#timer?.close();
    this.#controller.abort();
    done(error ?? (this.res ? null : withCode(new Error("socket hang up"), "ECONNRESET")));
  }

  #respond({ status, headers: pairs }, exchange) {
    this.#timer?.close();
    const response = new stream.Readable({
      read: () =>
        void exchange.read().then(
          (chunk) => response.push(chunk.length ? chunk : null),
          (error) => response.destroy(error.cause ?? error),
        ),
      destroy: (error, done) => (exchange.close(), done(error)),
    });
    const headers = {};
    for (const [name, value] of pairs) {
      headers[name] =
        name === "set-cookie"
          ? [...(headers[name] ?? []), value]
          : Object.hasOwn(headers, name)
            ? `${headers[name]}, ${value}`
            : value;
    }
    this.res = Object.assign(response, {
      statusCode: status,
      statusMessage: STATUS_CODES[status] ?? "",
      headers,
      rawHeaders: pairs.flat(),
      httpVersion: "1.1",
    });
    if (!this.emit("response", response)) response.resume();
  }
}

export function client(scheme) {
  function request(...args) {
    const given = typeof args[0] === "string" || args[0] instanceof URL ? new URL(args.shift()) : undefined;
    const options = typeof args[0] === "object" ? args.shift() : {};
    const {
      protocol = given?.protocol ?? scheme,
      host,
      hostname = host ?? given?.hostname ?? "localhost",
      port = given?.port,
      path = given ? given.pathname + given.search : "/",
    } = options;
    const started = new ClientRequest(`${protocol}//${hostname}${port ? `:${port}` : ""}${path}`, options);
    return args[0] ? started.once("response", args[0]) : started;
  }
  const get = (...args) => request(...args).end();
  return {
    request,
    get,
    Agent,
    globalAgent: new Agent(),
    STATUS_CODES,
    ...refusing("createServer Server", "the sandbox has no sockets; use fetch, or call the handler directly"),
  };
}
