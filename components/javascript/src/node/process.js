// `process`.

import path from "path-browserify";
import { refusing } from "../errors.js";
import { nextTick, whenIdle } from "../loop.js";
import { engine, host, now } from "../native.js";
import { flushOutput, writeOutput } from "../output.js";
import { readStrings, session } from "../session.js";
import { Buffer } from "./buffer.js";
import EventEmitter from "./events.js";
import { readSync, statSync } from "./fs/sync.js";
import stream from "./stream.js";

const process = Object.setPrototypeOf(globalThis.process, EventEmitter.prototype);
EventEmitter.call(process);
let isExiting = false;

function output(fd) {
  const writable = new stream.Writable({
    write(chunk, _encoding, done) {
      writeOutput(fd, chunk);
      done();
    },
  });
  const { write } = writable;
  // Plain text needs none of a stream's work.
  writable.write = (chunk, ...rest) =>
    typeof chunk === "string" && !rest.length
      ? (writeOutput(fd, chunk), true)
      : write.call(writable, chunk, ...rest);
  // A pipe into it must not close it.
  writable.end = (chunk) => (
    typeof chunk === "string" && writeOutput(fd, chunk),
    nextTick(() => writable.emit("finish")),
    writable
  );
  return Object.assign(writable, { fd, _isStdio: true });
}

function input() {
  const readable = new stream.Readable({
    // Reading blocks, so it waits until nothing else is ready.
    read: () => whenIdle(fill),
  });
  let isPaused = false;
  function fill() {
    isPaused =
      readable.destroyed || (readable.readableFlowing === false && !readable.listenerCount("readable"));
    if (isPaused) return;
    const chunk = Buffer.allocUnsafe(65536);
    const length = readSync(0, chunk);
    readable.push(length ? chunk.subarray(0, length) : null);
  }
  readable.on("resume", () => isPaused && whenIdle(fill));
  return Object.assign(readable, { fd: 0 });
}

/** Read from the host on first use. */
function lazy(name, make) {
  const set = (value) =>
    Object.defineProperty(process, name, { value, writable: true, enumerable: true, configurable: true })[
      name
    ];
  Object.defineProperty(process, name, { get: () => set(make()), set, enumerable: true, configurable: true });
}

function hrtime([seconds, nanoseconds] = [0, 0]) {
  const elapsed = Math.round(now() * 1e6) - seconds * 1e9 - nanoseconds;
  return [Math.floor(elapsed / 1e9), elapsed % 1e9];
}

/** Called last while the snapshot is made, because packages read `env` as they load. */
export function forgetEnvironment() {
  lazy("env", () => {
    const pairs = readStrings("environ").map((entry) => /^([^=]*)=(.*)$/s.exec(entry).slice(1));
    return new Proxy(Object.fromEntries(pairs), {
      set: (env, name, value) => Reflect.set(env, name, String(value)),
    });
  });
}

lazy("argv", () => ["node", session.file, ...readStrings("args").slice(1)]);
lazy("stdin", input);

export default Object.assign(process, {
  [Symbol.toStringTag]: "process",
  arch: "wasm32",
  argv0: "node",
  execArgv: [],
  execPath: "node",
  exitCode: undefined,
  pid: 1,
  platform: "linux",
  release: { name: "node" },
  stderr: output(2),
  stdout: output(1),
  title: "node",
  version: "v20.0.0",
  versions: { node: "20.0.0" },
  ...refusing("kill dlopen", "the sandbox has no other processes, signals or native addons"),

  cwd: () => session.directory,
  chdir(directory) {
    statSync(`${path.resolve(directory)}/`);
    session.directory = path.resolve(directory);
  },
  cpuUsage: (before) => ({ user: Math.round(now() * 1000) - (before?.user ?? 0), system: 0 }),
  emitWarning: (warning, type) =>
    writeOutput(
      2,
      `${warning instanceof Error ? warning : `${typeof type === "string" ? type : "Warning"}: ${warning}`}\n`,
    ),
  exit(code = process.exitCode) {
    process.exitCode = code;
    if (!isExiting) {
      isExiting = true;
      process.emit("exit", Number(code ?? 0));
    }
    flushOutput();
    host.exit(Number(process.exitCode ?? 0) & 0xff);
  },
  hrtime: Object.assign(hrtime, { bigint: () => BigInt(Math.round(now() * 1e6)) }),
  memoryUsage() {
    const [rss, heapUsed] = [engine.memory_pages() * 65536, engine.qjs_get_allocated_size()];
    return { rss, heapTotal: rss, heapUsed, external: 0, arrayBuffers: 0 };
  },
  uptime: () => now() / 1000,
});
