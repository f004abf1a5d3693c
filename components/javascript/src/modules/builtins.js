// The modules that need no file.

import { StringDecoder } from "string_decoder";
import * as webStreams from "web-streams-polyfill";
import { refusing } from "../errors.js";
import assert from "../node/assert.js";
import asyncHooks from "../node/async-hooks.js";
import buffer from "../node/buffer.js";
import { Console, console } from "../node/console.js";
import crypto from "../node/crypto.js";
import events from "../node/events.js";
import fs from "../node/fs/index.js";
import { client } from "../node/http.js";
import os from "../node/os.js";
import path from "../node/path.js";
import { performance } from "../node/performance.js";
import process from "../node/process.js";
import querystring from "../node/querystring.js";
import readline from "../node/readline.js";
import stream, { consumers } from "../node/stream.js";
import test from "../node/test.js";
import timerPromises from "../node/timer-promises.js";
import * as timers from "../node/timers.js";
import * as url from "../node/url.js";
import util from "../node/util.js";
import v8 from "../node/v8.js";
import vm from "../node/vm.js";
import zlib from "../node/zlib.js";
import * as wasmhost from "../wasmhost.js";
import { createRequire } from "./commonjs.js";

const NO_SOCKETS = "the sandbox has no sockets; use fetch, to a host that the policy allows";

export const builtins = {
  assert,
  "assert/strict": assert.strict,
  async_hooks: asyncHooks,
  buffer,
  child_process: refusing(
    "exec execSync execFile execFileSync spawn spawnSync fork",
    "the sandbox has no subprocesses; do it in JavaScript itself, with fs and fetch",
  ),
  console: Object.assign(console, { Console }),
  crypto,
  dgram: refusing("createSocket", NO_SOCKETS),
  dns: refusing("lookup resolve", NO_SOCKETS),
  events,
  fs,
  "fs/promises": fs.promises,
  http: client("http:"),
  https: client("https:"),
  module: {
    createRequire: (parent) => createRequire(parent),
    get builtinModules() {
      return Object.keys(builtins);
    },
  },
  net: refusing("connect createConnection createServer Socket Server", NO_SOCKETS),
  os,
  path,
  "path/posix": path,
  perf_hooks: { performance },
  process,
  querystring,
  readline,
  "readline/promises": readline.promises,
  stream,
  "stream/consumers": consumers,
  "stream/promises": stream.promises,
  "stream/web": { ...webStreams },
  string_decoder: { StringDecoder },
  test,
  timers: { ...timers, promises: timerPromises },
  "timers/promises": timerPromises,
  tls: refusing("connect createServer", NO_SOCKETS),
  tty: { isatty: () => false },
  url: { ...url, URL, URLSearchParams },
  util,
  "util/types": util.types,
  v8,
  vm,
  wasmhost: { ...wasmhost },
  worker_threads: {
    isMainThread: true,
    parentPort: null,
    workerData: null,
    ...refusing("Worker", "the sandbox has no threads; call the function directly"),
  },
  zlib,
};
