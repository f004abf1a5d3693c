// The modules that need no file.

import punycode from "punycode/punycode.js";
import * as webStreams from "web-streams-polyfill";
import { withCode } from "../errors.js";
import assert from "../node/assert.js";
import asyncHooks from "../node/async-hooks.js";
import buffer from "../node/buffer.js";
import childProcess from "../node/child-process/index.js";
import { Console, console } from "../node/console.js";
import { errno, files, signals } from "../node/constants.js";
import crypto from "../node/crypto.js";
import diagnosticsChannel from "../node/diagnostics-channel.js";
import events from "../node/events.js";
import fs from "../node/fs/index.js";
import { http, https } from "../node/http.js";
import net, { StreamWrap, TLSSocket } from "../node/net.js";
import os from "../node/os.js";
import path from "../node/path.js";
import { performance } from "../node/performance.js";
import process from "../node/process.js";
import querystring from "../node/querystring.js";
import readline from "../node/readline.js";
import stream, { consumers } from "../node/stream.js";
import { StringDecoder } from "../node/string-decoder.js";
import test from "../node/test.js";
import timerPromises from "../node/timer-promises.js";
import * as timers from "../node/timers.js";
import * as url from "../node/url.js";
import util from "../node/util.js";
import v8 from "../node/v8.js";
import vm from "../node/vm.js";
import zlib from "../node/zlib.js";
import * as wasmhost from "../wasmhost.js";
import * as compression from "../web/compression.js";
import { TextDecoderStream, TextEncoderStream } from "../web/encoding.js";
import * as messages from "../web/messages.js";
import { Module } from "./commonjs.js";
import { addRefused } from "./lacking.js";

/** A package may have one of these names, so the module needs `node:` in front. */
const ONLY_WITH_SCHEME = ["sea", "test", "test/reporters"];

const inspector = { url: () => undefined, console };
const dnsPromises = {};

const builtins = addRefused({
  __proto__: null,
  _http_agent: { Agent: http.Agent, globalAgent: http.globalAgent },
  _http_client: { ClientRequest: http.ClientRequest },
  _http_common: { methods: http.METHODS },
  _http_incoming: { IncomingMessage: http.IncomingMessage },
  _stream_duplex: stream.Duplex,
  _stream_passthrough: stream.PassThrough,
  _stream_readable: stream.Readable,
  _stream_transform: stream.Transform,
  _stream_wrap: StreamWrap,
  _stream_writable: stream.Writable,
  assert,
  "assert/strict": assert.strict,
  async_hooks: asyncHooks,
  buffer,
  child_process: childProcess,
  cluster: Object.assign(new events(), { isPrimary: true, isMaster: true, isWorker: false, workers: {} }),
  console: Object.assign(console, { Console }),
  constants: { ...errno, ...signals, ...files },
  crypto,
  diagnostics_channel: diagnosticsChannel,
  dns: { promises: dnsPromises, V4MAPPED: 8, ALL: 16, ADDRCONFIG: 32 },
  "dns/promises": dnsPromises,
  domain: { active: null },
  events,
  fs,
  "fs/promises": fs.promises,
  http,
  http2: {
    constants: Object.fromEntries(
      ["authority", "method", "path", "protocol", "scheme", "status"].map((name) => [
        `HTTP2_HEADER_${name.toUpperCase()}`,
        `:${name}`,
      ]),
    ),
    sensitiveHeaders: Symbol("sensitiveHeaders"),
  },
  https,
  inspector,
  "inspector/promises": inspector,
  module: Module,
  net,
  os,
  path,
  "path/posix": path,
  "path/win32": path.win32,
  perf_hooks: { performance, constants: {} },
  process,
  punycode,
  querystring,
  readline,
  "readline/promises": readline.promises,
  sea: { isSea: () => false },
  stream,
  "stream/consumers": consumers,
  "stream/promises": stream.promises,
  "stream/web": { ...webStreams, ...compression, TextDecoderStream, TextEncoderStream },
  string_decoder: { StringDecoder },
  sys: util,
  test,
  timers: { ...timers, promises: timerPromises },
  "timers/promises": timerPromises,
  tls: { TLSSocket, rootCertificates: [] },
  tty: { isatty: () => false },
  url: { ...url, URL, URLSearchParams },
  util,
  "util/types": util.types,
  v8,
  vm,
  wasmhost: { ...wasmhost },
  worker_threads: {
    ...messages,
    isMainThread: true,
    parentPort: null,
    workerData: null,
    threadId: 0,
    resourceLimits: {},
  },
  zlib,
});

process.getBuiltinModule = builtinNamed;

/** The module, if `specifier` is one's name, with or without `node:`. */
export function builtinNamed(specifier) {
  return ONLY_WITH_SCHEME.includes(specifier) ? undefined : builtins[String(specifier).replace(/^node:/, "")];
}

export const builtinNames = () => Object.keys(builtins).filter(builtinNamed).sort();

export function requireKnown(specifier) {
  if (!builtinNamed(specifier))
    throw withCode(new Error(`No such built-in module: ${specifier}`), "ERR_UNKNOWN_BUILTIN_MODULE");
}
