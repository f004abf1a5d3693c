// The clients of `http` and `https`. A request is sent when it is ended.

import STATUS_CODES from "built:reasons";
import { withCode } from "../errors.js";
import { AbortController } from "../web/abort.js";
import { Exchange } from "../web/exchange.js";
import { Buffer } from "./buffer.js";
import EventEmitter from "./events.js";
import net from "./net.js";
import stream from "./stream.js";
import { setTimeout } from "./timers.js";
import { urlToHttpOptions } from "./url.js";

const METHODS =
  `ACL BIND CHECKOUT CONNECT COPY DELETE GET HEAD LINK LOCK M-SEARCH MERGE MKACTIVITY MKCALENDAR MKCOL
  MOVE NOTIFY OPTIONS PATCH POST PROPFIND PROPPATCH PURGE PUT QUERY REBIND REPORT SEARCH SOURCE SUBSCRIBE TRACE
  UNBIND UNLINK UNLOCK UNSUBSCRIBE`.split(/\s+/);

/** The host keeps connections alive by itself. It is no class, since packages call it on objects of their own. */
function Agent(options) {
  this.options = { ...options };
}
Object.setPrototypeOf(Agent.prototype, EventEmitter.prototype).destroy = () => {};

class IncomingMessage extends stream.Readable {}

function validateHeaderName(name) {
  if (typeof name !== "string" || !/^[\w!#$%&'*+.^`|~-]+$/.test(name))
    throw withCode(
      new TypeError(`Header name must be a valid HTTP token ["${name}"]`),
      "ERR_INVALID_HTTP_TOKEN",
    );
}

function validateHeaderValue(name, value) {
  if (value === undefined)
    throw withCode(
      new TypeError(`Invalid value "undefined" for header "${name}"`),
      "ERR_HTTP_INVALID_HEADER_VALUE",
    );
  if (/[^\t\x20-\x7e\x80-\xff]/.test(value))
    throw withCode(new TypeError(`Invalid character in header content ["${name}"]`), "ERR_INVALID_CHAR");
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
    this.setTimeout(timeout);
    // Packages start their timers when they are given one.
    this.socket = Object.assign(new EventEmitter(), {
      setTimeout: (delay, listener) => (this.setTimeout(delay, listener), this.socket),
      setKeepAlive: () => this.socket,
      setNoDelay: () => this.socket,
      destroy: (error) => void this.destroy(error),
    });
    process.nextTick(() => this.emit("socket", this.socket));
  }

  setHeader(name, value) {
    this.#headers.set(name.toLowerCase(), value);
    return this;
  }

  getHeader(name) {
    return this.#headers.get(name.toLowerCase());
  }

  getHeaders() {
    return Object.fromEntries(this.#headers);
  }

  hasHeader(name) {
    return this.#headers.has(name.toLowerCase());
  }

  removeHeader(name) {
    this.#headers.delete(name.toLowerCase());
  }

  abort() {
    this.aborted = true;
    this.destroy();
  }

  // The host decides these.
  flushHeaders() {}
  setNoDelay() {}
  setSocketKeepAlive() {}

  setTimeout(delay, listener) {
    this.#timer?.close();
    if (delay) this.#timer = setTimeout(() => this.emit("timeout"), delay).unref();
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
    const response = new IncomingMessage({
      read: () =>
        void exchange.read().then(
          (chunk) => ((response.complete = !chunk.length), response.push(chunk.length ? chunk : null)),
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
      complete: false,
      req: this,
      socket: this.socket,
    });
    if (!this.emit("response", response)) response.resume();
  }
}

function client(scheme) {
  function request(...args) {
    const isUrl = typeof args[0] === "string" || args[0] instanceof URL;
    const given = isUrl ? urlToHttpOptions(new URL(args.shift())) : {};
    const options = { ...given, ...(typeof args[0] === "object" && args.shift()) };
    const name = options.hostname || options.host || "localhost";
    const host = net.isIPv6(name) ? `[${name}]` : name;
    const url = `${options.protocol || scheme}//${host}${options.port ? `:${options.port}` : ""}${options.path || "/"}`;
    const started = new ClientRequest(url, options);
    return args[0] ? started.once("response", args[0]) : started;
  }
  return { request, get: (...args) => request(...args).end(), Agent, globalAgent: new Agent(), STATUS_CODES };
}

export const https = client("https:");
export const http = {
  ...client("http:"),
  ClientRequest,
  IncomingMessage,
  METHODS,
  maxHeaderSize: 16384,
  validateHeaderName,
  validateHeaderValue,
};
