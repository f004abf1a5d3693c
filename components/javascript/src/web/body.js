// `Request` and `Response`.

import { withCode } from "../errors.js";
import { Buffer, toBuffer } from "../node/buffer.js";
import { Blob, FormData, bytesOf, formToBlob } from "./blob.js";

/** The bytes or the chunks of `body`, and the type that it implies. */
function extract(body) {
  if (body === null || body === undefined) return [null];
  if (body instanceof FormData) return extract(formToBlob(body));
  if (body instanceof Blob) return [bytesOf(body), body.type];
  if (body instanceof URLSearchParams)
    return [toBuffer(String(body)), "application/x-www-form-urlencoded;charset=UTF-8"];
  if (ArrayBuffer.isView(body) || body instanceof ArrayBuffer) return [Buffer.from(toBuffer(body))];
  return body[Symbol.asyncIterator] ? [body] : [toBuffer(String(body)), "text/plain;charset=UTF-8"];
}

class Body {
  /** Null, bytes, or something to iterate. It becomes a web stream only if someone asks for one. */
  #source;
  #isUsed = false;

  constructor(body, headers) {
    const [source, type] = extract(body);
    this.#source = source;
    this.headers = new Headers(headers);
    if (type && !this.headers.has("content-type")) this.headers.set("content-type", type);
  }

  get body() {
    if (this.#source !== null && !(this.#source instanceof ReadableStream)) {
      this.#source = ReadableStream.from(
        Buffer.isBuffer(this.#source) ? [new Uint8Array(this.#source)] : this.#source,
      );
    }
    return this.#source;
  }

  get bodyUsed() {
    return this.#isUsed || this.#source?._disturbed === true;
  }

  async bytes() {
    if (this.bodyUsed) throw new TypeError("Body is unusable: Body has already been read");
    if (this.#source === null) return new Uint8Array();
    this.#isUsed = true;
    const chunks = Buffer.isBuffer(this.#source)
      ? [this.#source]
      : await Array.fromAsync(this.#source, (chunk) => toBuffer(chunk));
    return new Uint8Array(Buffer.concat(chunks));
  }

  async arrayBuffer() {
    return (await this.bytes()).buffer;
  }

  async text() {
    return new TextDecoder().decode(await this.bytes());
  }

  async json() {
    return JSON.parse(await this.text());
  }

  async blob() {
    return new Blob([await this.bytes()], { type: this.headers.get("content-type") ?? "" });
  }

  /** A second reader of the same body. */
  static share(owner) {
    if (owner.bodyUsed) throw new TypeError("Body has already been consumed.");
    if (owner.#source === null || Buffer.isBuffer(owner.#source)) return owner.#source;
    const [kept, shared] = owner.body.tee();
    owner.#source = kept;
    return shared;
  }
}

export class Request extends Body {
  constructor(input, options = {}) {
    const given = Object.entries(options ?? {}).filter(([, value]) => value !== undefined);
    const all = {
      ...(input instanceof Request && { ...input, body: Body.share(input) }),
      ...Object.fromEntries(given),
    };
    const { method = "GET", redirect = "follow", signal, body, headers } = all;
    super(body, headers);
    const url = String(input instanceof Request ? input.url : input);
    if (!URL.canParse(url))
      throw new TypeError(`Failed to parse URL from ${url}`, {
        cause: withCode(new TypeError("Invalid URL"), "ERR_INVALID_URL"),
      });
    Object.assign(this, {
      url: new URL(url).href,
      method: method.toUpperCase(),
      redirect,
      signal: signal ?? new AbortSignal(),
    });
    if (body !== undefined && body !== null && ["GET", "HEAD"].includes(this.method))
      throw new TypeError("Request with GET/HEAD method cannot have body.");
  }

  clone() {
    return new Request(this);
  }
}

export class Response extends Body {
  constructor(body, { status = 200, statusText = "", headers } = {}) {
    super(body, headers);
    Object.assign(this, {
      status,
      statusText,
      ok: status >= 200 && status < 300,
      redirected: false,
      type: "default",
      url: "",
    });
  }

  static json(value, options) {
    return new Response(new Blob([JSON.stringify(value)], { type: "application/json" }), options);
  }

  static redirect(url, status = 302) {
    return new Response(null, { status, headers: { location: String(url) } });
  }

  clone() {
    const { redirected, type, url } = this;
    return Object.assign(new Response(Body.share(this), this), { redirected, type, url });
  }
}
