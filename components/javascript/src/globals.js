// Node's globals.

// Single modules, because the usual entry points would replace parts of the engine too.
import "core-js/modules/web.structured-clone.js";
import "core-js/modules/web.url.js";
import "core-js/modules/web.url.can-parse.js";
import "core-js/modules/web.url.parse.js";
import "core-js/modules/web.url.to-json.js";
import "core-js/modules/web.url-search-params.js";
import "core-js/modules/web.url-search-params.delete.js";
import "core-js/modules/web.url-search-params.has.js";
import "core-js/modules/web.url-search-params.size.js";
import { Headers } from "headers-polyfill";
import * as streams from "web-streams-polyfill";
import { refusing } from "./errors.js";
import "./intl/index.js";
import "./intl/local-time.js";
import "./likeness.js";
import { fillRandom } from "./native.js";
import { Buffer } from "./node/buffer.js";
import { console } from "./node/console.js";
import { NO_SOCKETS } from "./node/net.js";
import { performance } from "./node/performance.js";
import * as timers from "./node/timers.js";
import { AbortController, AbortSignal, CustomEvent, Event, EventTarget } from "./web/abort.js";
import { Blob, File, FormData } from "./web/blob.js";
import { Request, Response } from "./web/body.js";
import * as compression from "./web/compression.js";
import { crypto } from "./web/crypto.js";
import { TextDecoder, TextDecoderStream, TextEncoder, TextEncoderStream } from "./web/encoding.js";
import { fetch } from "./web/fetch.js";
import * as messages from "./web/messages.js";
import "./wording/calls.js";

const globals = {
  ...compression,
  ...messages,
  ...streams,
  ...timers,
  // Not `XMLHttpRequest` or `Worker`: packages that find one take themselves to be in a browser.
  ...refusing("WebSocket", NO_SOCKETS),
  global: globalThis,
  AbortController,
  AbortSignal,
  Blob,
  Buffer,
  console,
  crypto,
  CustomEvent,
  Event,
  EventTarget,
  fetch,
  File,
  FormData,
  Headers,
  performance,
  Request,
  Response,
  TextDecoder,
  TextDecoderStream,
  TextEncoder,
  TextEncoderStream,
};
for (const [name, value] of Object.entries(globals)) {
  Object.defineProperty(globalThis, name, { value, writable: true, configurable: true });
}

// The engine's own generator is seeded in the snapshot, and would give every session the same numbers.
const pool = new Uint32Array(4096);
let used = pool.length;
Math.random = function random() {
  if (used === pool.length) {
    fillRandom(new Uint8Array(pool.buffer));
    used = 0;
  }
  return ((pool[used++] >>> 11) * 2 ** 32 + pool[used++]) / 2 ** 53;
};
