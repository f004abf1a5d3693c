// `fetch`, through the host. Each redirect is a new request, which the policy judges afresh.

import reasons from "built:reasons";
import zlib from "../node/zlib.js";
import { Request, Response } from "./body.js";
import { Exchange } from "./exchange.js";

const MAX_REDIRECTS = 20;
const SHORT_BODY_BYTES = 16384;

/** So that responses whose bodies are never read do not use up the session's connections. */
const abandoned = new FinalizationRegistry((exchange) => exchange.close());

async function* chunksOf(exchange) {
  try {
    for (let chunk; (chunk = await exchange.read()).length;) yield chunk;
  } finally {
    exchange.close();
  }
}

async function* unzipped(chunks, coding) {
  const packed = Buffer.concat(await Array.fromAsync(chunks));
  // Servers send `deflate` with zlib's header, which names method 8, and without it.
  yield coding === "deflate" && (packed[0] & 15) !== 8 ? zlib.inflateRawSync(packed) : zlib.unzipSync(packed);
}

/** A short body is read at once, which frees its connection even if the script never looks at it. */
async function bodyOf(exchange, { method }, { status, headers }) {
  if (method === "HEAD" || [204, 205, 304].includes(status)) return (exchange.close(), null);
  const chunks = /^(gzip|deflate)$/.test(headers.get("content-encoding"))
    ? unzipped(chunksOf(exchange), headers.get("content-encoding"))
    : chunksOf(exchange);
  if (Number(headers.get("content-length") ?? Infinity) <= SHORT_BODY_BYTES)
    return Buffer.concat(await Array.fromAsync(chunks));
  abandoned.register(chunks, exchange);
  return chunks;
}

export async function fetch(input, options) {
  const request = new Request(input, options);
  if (request.url.startsWith("data:")) return fromDataUrl(request.url);
  let body = await request.bytes();
  for (const [name, value] of [
    ["accept", "*/*"],
    ["user-agent", "node"],
  ]) {
    if (!request.headers.has(name)) request.headers.set(name, value);
  }
  for (let redirects = 0; ; redirects++) {
    const exchange = new Exchange(request, body);
    const { status, headers: pairs } = await exchange.head();
    const headers = new Headers(pairs);
    if (
      ![301, 302, 303, 307, 308].includes(status) ||
      !headers.has("location") ||
      request.redirect === "manual"
    ) {
      const response = new Response(await bodyOf(exchange, request, { status, headers }), {
        status,
        statusText: reasons[status] ?? "",
        headers,
      });
      return Object.assign(response, {
        url: request.url.split("#")[0],
        redirected: redirects > 0,
        type: "basic",
      });
    }
    exchange.close();
    if (request.redirect === "error" || redirects === MAX_REDIRECTS) {
      throw new TypeError("fetch failed", {
        cause: new Error(redirects ? "redirect count exceeded" : "unexpected redirect"),
      });
    }
    const target = new URL(headers.get("location"), request.url);
    if (target.origin !== new URL(request.url).origin)
      ["authorization", "cookie", "host"].forEach((name) => request.headers.delete(name));
    if (status === 303 ? request.method !== "HEAD" : status < 303 && request.method === "POST") {
      [request.method, body] = ["GET", new Uint8Array()];
      ["content-type", "content-length"].forEach((name) => request.headers.delete(name));
    }
    request.url = target.href;
  }
}

function fromDataUrl(url) {
  const [, type, base64, data] = /^data:(.*?)(;base64)?,(.*)$/s.exec(url);
  return new Response(Buffer.from(decodeURIComponent(data), base64 && "base64"), {
    headers: { "content-type": type || "text/plain;charset=US-ASCII" },
  });
}
