// The runtime's entry point. Its top level runs once, at build time, and is in the snapshot.

import "./bootstrap.js";
import "./globals.js";
import { runArguments } from "./command/run.js";
import { HOOKS } from "./functions.js";
import { offsetForEngine } from "./intl/local-time.js";
import { handlers, isAlive, runCallback, runLoop, trackRejection } from "./loop.js";
import { loadForEngine, resolveForEngine, runMain } from "./modules/esm.js";
import { engine, giveCString, readCString, takeValue } from "./native.js";
import process, { forgetEnvironment } from "./node/process.js";
import util from "./node/util.js";
import { writeOutput } from "./output.js";
import { loadSession, session } from "./session.js";
import { serveSteps } from "./steps/serve.js";

/** Node's exit code for a module whose top-level `await` can never end. */
const UNSETTLED_AWAIT = 13;

const hooks = {
  start() {
    loadSession();
    if (session.hasSteps) {
      serveSteps();
      return process.exit();
    }
    let isSettled = false;
    const run = session.dialect === "arguments" ? runArguments : runMain;
    runCallback(() => run(() => (isSettled = true), handlers.exception));
    do {
      runLoop();
      runCallback(() => process.emit("beforeExit", process.exitCode ?? 0));
    } while (isAlive());
    if (!isSettled && process.exitCode === undefined) {
      writeOutput(2, "Warning: a top-level await never settled\n");
      process.exitCode = UNSETTLED_AWAIT;
    }
    try {
      process.exit();
    } catch (error) {
      die(error);
    }
  },
  resolve: (base, specifier) => giveCString(resolveForEngine(readCString(specifier), readCString(base)))[0],
  load(name, lengthAt) {
    const [address, length] = giveCString(loadForEngine(readCString(name)));
    engine.memcpy(lengthAt, new Uint8Array(Uint32Array.of(length).buffer), 4);
    return address;
  },
  zoneOffset: (high, low) => offsetForEngine(high * 2 ** 32 + (low >>> 0)),
  rejection: (promise, reason, isHandled) => trackRejection(takeValue(promise), takeValue(reason), isHandled),
};

handlers.exception = (error, origin = "uncaughtException") => {
  try {
    if (!process.emit("uncaughtException", error, origin)) die(error);
  } catch (inHandler) {
    die(inHandler, 7);
  }
};

handlers.rejection = (reason, promise) => {
  if (!process.emit("unhandledRejection", reason, promise)) handlers.exception(reason, "unhandledRejection");
};

function die(error, status = 1) {
  const missing = /^Could not find export '(.*)' in module '(node:.*)'/.exec(error?.message);
  const shown = missing
    ? `SyntaxError: the sandbox's ${missing[2]} has no export named '${missing[1]}'; do without it`
    : util.inspect(error);
  writeOutput(2, `${error instanceof Error ? "" : "Uncaught "}${shown}\n`);
  process.exit(status);
}

forgetEnvironment();
delete globalThis.Atomics;
globalThis.__hook = (kind, ...args) => hooks[HOOKS[kind]](...args);
