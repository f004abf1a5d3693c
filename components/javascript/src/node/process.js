// `process`.

import path from "path-browserify";
import { refusing } from "../errors.js";
import { engine, host, now } from "../native.js";
import { flushOutput, outputHandlers, writeOutput } from "../output.js";
import { EXEC_PATH, ids } from "../processes.js";
import { readStrings, session } from "../session.js";
import { kill } from "./child-process/signals.js";
import { GUEST_ID } from "./constants.js";
import EventEmitter from "./events.js";
import { umask } from "./fs/modes.js";
import { statSync } from "./fs/sync.js";
import { input, onUnread, output } from "./stdio.js";

const DEFAULT_PATH = "/usr/local/bin:/usr/bin:/bin";

const process = Object.setPrototypeOf(globalThis.process, EventEmitter.prototype);
EventEmitter.call(process);
let isExiting = false;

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
      // Scripts take PATH for granted. A listing still has only what was set.
      get: (env, name) => env[name] ?? (name === "PATH" ? DEFAULT_PATH : undefined),
      set: (env, name, value) => Reflect.set(env, name, String(value)),
    });
  });
}

lazy("argv", () => [EXEC_PATH, session.file, ...readStrings("args").slice(1)]);
lazy("pid", () => ids().own);
lazy("ppid", () => ids().parent);
lazy("stdin", input);
outputHandlers.unread = onUnread;

export default Object.assign(process, {
  [Symbol.toStringTag]: "process",
  arch: "wasm32",
  argv0: "node",
  execArgv: [],
  execPath: EXEC_PATH,
  allowedNodeEnvironmentFlags: new Set(),
  config: { variables: {} },
  exitCode: undefined,
  features: { inspector: false, require_module: true },
  platform: "linux",
  release: { name: "node" },
  stderr: output(2),
  stdout: output(1),
  title: "node",
  version: "v20.0.0",
  versions: { node: "20.0.0" },
  ...refusing("dlopen", "the sandbox runs no native addons; use a pure-JavaScript package"),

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
    process.reallyExit(process.exitCode);
  },
  ...Object.fromEntries(["getuid", "geteuid", "getgid", "getegid"].map((name) => [name, () => GUEST_ID])),
  getgroups: () => [GUEST_ID],
  hasUncaughtExceptionCaptureCallback: () => false,
  hrtime: Object.assign(hrtime, { bigint: () => BigInt(Math.round(now() * 1e6)) }),
  kill,
  memoryUsage() {
    const [rss, heapUsed] = [engine.memory_pages() * 65536, engine.qjs_get_allocated_size()];
    return { rss, heapTotal: rss, heapUsed, external: 0, arrayBuffers: 0 };
  },
  reallyExit(code) {
    flushOutput();
    host.exit(Number(code ?? 0) & 0xff);
  },
  // A stack trace here is never mapped.
  setSourceMapsEnabled() {},
  umask,
  uptime: () => now() / 1000,
});
