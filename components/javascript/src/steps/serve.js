// Running the steps of a session, as Node's prompt would.

import path from "path-browserify";
import { sourceTexts } from "../errors.js";
import { interruptibly, watchInterrupts } from "../interrupt.js";
import {
  abandonAfter,
  cancelTimersAfter,
  handlers,
  isAlive,
  nextNumber,
  runCallback,
  runLoop,
} from "../loop.js";
import { forgetUnfinished } from "../modules/commonjs.js";
import { lendGlobals } from "../modules/esm.js";
import { stripTypes } from "../modules/typescript.js";
import { engine, evaluate, host, list, out, steps, takeString } from "../native.js";
import process from "../node/process.js";
import util from "../node/util.js";
import { flushOutput, writeOutput } from "../output.js";
import { session } from "../session.js";
import { rewrite } from "./rewrite.js";

/** The engine then allows `await`, and gives a promise of `{ value }`. */
const ASYNC_SCRIPT = 1 << 7;
const [PENDING, FULFILLED] = [0, 1];
const MAX_SHOWN = 64 * 1024;
const MAX_JSON = 1024 * 1024;

export function serveSteps() {
  lendGlobals(path.resolve(session.directory, "steps.js"));
  const builtins = new Set(Object.getOwnPropertyNames(globalThis));
  watchInterrupts();
  for (let number = 1; ; number++) {
    host["next-step"](out);
    if (!out[0]) return;
    const [source, file] = [takeString(4), path.resolve(session.directory, `step${number}.js`)];
    steps.dialect(out);
    session.dialect = takeString(0);
    const mark = nextNumber();
    const result = interruptibly(() => runStep(source, file, builtins, mark)) ?? giveUp(mark);
    flushOutput();
    host["finish-step"](...result.flatMap((text) => list(text)));
  }
}

/** The host words the error of a step that it has interrupted. */
function giveUp(mark) {
  abandonAfter(mark);
  forgetUnfinished();
  engine.swap_deadline(0);
  return ["", "", "interrupted"];
}

/** Returns the value as shown, the value as JSON, and the error. */
function runStep(source, file, builtins, mark) {
  const codeBefore = process.exitCode;
  let [problem, outcome] = ["", undefined];
  const fail = (error) => {
    writeOutput(2, `${error instanceof Error ? "" : "Uncaught "}${util.inspect(error)}\n`);
    problem ||= cut(
      error instanceof Error ? `${error.name}: ${error.message}` : `Uncaught ${util.inspect(error)}`,
    );
  };
  handlers.exception = (error, origin = "uncaughtException") => {
    try {
      if (!process.emit("uncaughtException", error, origin)) fail(error);
    } catch (inHandler) {
      fail(inHandler);
    }
  };
  runCallback(() => {
    const isTyped = session.dialect === "typescript";
    const { text, hasValue } = prepare(
      isTyped ? stripTypes(source, file, { keepUnusedImports: true }) : source,
      file,
      {
        builtins,
        checksImports: !isTyped,
        meta: { url: `file://${file}`, filename: file, dirname: session.directory },
      },
    );
    sourceTexts.set(file, text);
    evaluate(text, file, ASYNC_SCRIPT).then(
      ({ value }) => void (outcome = { value: hasValue ? value : undefined }),
      fail,
    );
  });
  const maySettle = ({ isReferenced, child }) => isReferenced || child;
  // An interval, or a process left in the background, would keep a step from ever ending.
  const isOwnWork = ({ isReferenced, repeats, child }) =>
    isReferenced && !repeats && (!child || (child.isReferenced && child.number > mark));
  runLoop(() => !problem && isAlive(outcome && !isIn(PENDING, outcome.value) ? isOwnWork : maySettle));
  if (!problem && !outcome) fail(new Error("an await in this step never settled"));
  if (Number(process.exitCode) && process.exitCode !== codeBefore)
    problem ||= `process.exitCode is ${process.exitCode}: the session will exit with it, unless a step sets it to 0`;
  try {
    if (!problem) return [...describe(outcome.value), ""];
  } catch (error) {
    fail(error);
  }
  cancelTimersAfter(mark);
  return ["", "", problem];
}

function prepare(source, file, options) {
  try {
    return rewrite(source, options);
  } catch (error) {
    if (!error.loc) throw error;
    throw new SyntaxError(
      `${error.message.replace(/ \(\d+:\d+\)$/, "")}, at ${path.basename(file)}:${error.loc.line}`,
    );
  }
}

const isIn = (state, value) => value instanceof Promise && engine.JS_PromiseState(value) === state;

function describe(result) {
  const value = isIn(FULFILLED, result) ? engine.JS_PromiseResult(result) : result;
  return value === undefined ? ["", ""] : [cut(util.inspect(value)), asJson(value)];
}

function asJson(value) {
  const requirePlain = (_, item) => {
    const prototype = typeof item === "object" && item && Object.getPrototypeOf(item);
    const isPlain = !prototype || prototype === Object.prototype || Array.isArray(item);
    if (!isPlain || typeof item === "function" || (typeof item === "number" && !Number.isFinite(item)))
      throw new TypeError("not data");
    return item;
  };
  try {
    const text = JSON.stringify(value, requirePlain) ?? "";
    return text.length <= MAX_JSON ? text : "";
  } catch {
    return "";
  }
}

const cut = (text) => (text.length <= MAX_SHOWN ? text : `${text.slice(0, MAX_SHOWN)}…`);
