// Errors as V8 and Node give them, and for what the sandbox lacks.

import { grants, out, outWord, takeString } from "./native.js";
import { errno } from "./node/constants.js";
import { reword } from "./wording/engine.js";

const FRAMES_SHOWN = 10;
const ENGINE_ERRORS = ["TypeError", "RangeError", "ReferenceError", "SyntaxError", "URIError"];

/** By file, the text that the engine runs. */
export const sourceTexts = new Map();

/** The latest text in lines, since errors tend to repeat. */
let split;

/** The source text before and after `site`. */
function around(site) {
  const file = site?.getFileName();
  if (!sourceTexts.has(file)) return undefined;
  if (split?.text !== sourceTexts.get(file))
    split = { text: sourceTexts.get(file), lines: sourceTexts.get(file).split("\n") };
  const { lines } = split;
  const [row, column] = [site.getLineNumber() - 1, site.getColumnNumber() - 1];
  const line = lines[row] ?? "";
  return [
    [...lines.slice(Math.max(row - 100, 0), row), line.slice(0, column)].join("\n"),
    [line.slice(column), ...lines.slice(row + 1, row + 3)].join("\n"),
  ];
}

function complete(error, sites) {
  const site = sites.find((each) => each.getFileName());
  if (ENGINE_ERRORS.includes(error.constructor?.name) && typeof error.message === "string")
    error.message = reword(error.message, () => around(site));
  if (
    error instanceof RangeError &&
    /^(Trying to access beyond buffer length|Index out of range|".*" argument is out of bounds)/.test(
      error.message,
    )
  )
    error.code = "ERR_OUT_OF_RANGE";
}

/** Packages that set `Error.prepareStackTrace` expect all of V8's methods. */
function completeCallSites() {
  Error.prepareStackTrace = (_, [site]) => Object.getPrototypeOf(site);
  const prototype = new Error().stack;
  const answers = {
    isEval: false,
    isToplevel: true,
    isConstructor: false,
    isAsync: false,
    isPromiseAll: false,
  };
  Object.assign(answers, {
    getThis: undefined,
    getEvalOrigin: undefined,
    getTypeName: null,
    getMethodName: null,
  });
  for (const [name, answer] of Object.entries(answers)) prototype[name] ??= () => answer;
  prototype.getScriptNameOrSourceURL ??= prototype.getFileName;
  prototype.toString = function () {
    const [caller, place] = [
      this.getFunctionName(),
      `${this.getFileName()}:${this.getLineNumber()}:${this.getColumnNumber()}`,
    ];
    return caller && !caller.startsWith("<") ? `${caller} (${place})` : place;
  };
}

export function installStackTraces() {
  completeCallSites();
  Error.stackTraceLimit = 4 * FRAMES_SHOWN;
  Error.prepareStackTrace = (error, sites) => {
    if (Error.isError(error) && Object.hasOwn(error, "message")) complete(error, sites);
    // V8 writes this line on first use, by when a subclass has most often set its own name.
    const name = error.name === "Error" ? error.constructor?.name : error.name;
    const lines = [Error.prototype.toString.call({ name, message: error.message })];
    for (const site of sites) {
      const file = site.getFileName();
      if (file && !file.startsWith("wasmhost:") && lines.length <= FRAMES_SHOWN) lines.push(`    at ${site}`);
    }
    // With no frame, `inspect` would put the error in brackets.
    return (lines.length > 1 ? lines : [...lines, "    at node:internal"]).join("\n");
  };
}

/** The source text before and after the place where the script has called the runtime. */
export function aroundCaller() {
  const [, file, row, column] = /at (?:.*\()?(.*):(\d+):(\d+)/.exec(new Error().stack) ?? [];
  return around({ getFileName: () => file, getLineNumber: () => row, getColumnNumber: () => column });
}

export const withCode = (error, code, more) => Object.assign(error, { code }, more);

/** As Node words the failure of a call that is not about a file. */
export const systemError = (code, syscall, reason) =>
  Object.assign(new Error(`${syscall} ${code}${reason ? ` (${reason})` : ""}`), {
    errno: -errno[code],
    code,
    syscall,
  });

export const unsupported = (message) => withCode(new Error(message), "ERR_NOT_IN_SANDBOX");

/** Functions that each throw `message`, by their names. */
export function refusing(names, message) {
  const refusal = (name) =>
    function () {
      throw unsupported(`${name}: ${message}`);
    };
  return Object.fromEntries(names.split(/\s+/).map((name) => [name, refusal(name)]));
}

export function wrongType(name, expected, value) {
  const received =
    value == null
      ? value
      : typeof value === "object"
        ? `an instance of ${value.constructor?.name}`
        : `type ${typeof value} (${typeof value === "string" ? `'${value}'` : String(value)})`;
  return withCode(
    new TypeError(
      `The ${name === "first" ? name : `"${name}"`} argument must be of type ${expected}. Received ${received}`,
    ),
    "ERR_INVALID_ARG_TYPE",
  );
}

export function lastDenial() {
  grants["last-denial"](out);
  return out[0] ? { target: takeString(8), reason: takeString(16), serial: outWord(24) } : undefined;
}

let explained = 0;

/** Why the policy refused the call that has just failed, unless that has been given already. */
export function takeDenial() {
  const denial = lastDenial();
  if (!denial || denial.serial === explained) return undefined;
  explained = denial.serial;
  return `denied by the sandbox's policy: ${denial.target}: ${denial.reason}`;
}
