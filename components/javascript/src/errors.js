// Errors as V8 and Node give them, and for what the sandbox lacks.

import { grants, out, outWord, takeString } from "./native.js";

const FRAMES_SHOWN = 10;

/** Scripts print these, and some match on them. */
const V8_WORDING = [
  [/^cannot read property '(.*)' of (undefined|null)$/, "Cannot read properties of $2 (reading '$1')"],
  [/^cannot set property '(.*)' of (undefined|null)$/, "Cannot set properties of $2 (setting '$1')"],
  [/^'(.*)' is read-only$/, "Cannot assign to read only property '$1' of object '#<Object>'"],
  [/^(.*) is not initialized$/, "Cannot access '$1' before initialization"],
  [/^circular reference$/, "Converting circular structure to JSON"],
  [/^invalid array length$/, "Invalid array length"],
  [/^Date value is NaN$/, "Invalid time value"],
  [/^BigInt are forbidden in JSON.stringify$/, "Do not know how to serialize a BigInt"],
  [/^cannot convert bigint to number$/i, "Cannot mix BigInt and other types, use explicit conversions"],
  [/^invalid number of digits$/, "toFixed() digits argument must be between 0 and 100"],
  [/^invalid repeat count$/, "Invalid count value"],
  [/^(malformed UTF-8|expecting hex digit|expecting %)$/, "URI malformed"],
  [/^object is not extensible$/, "Cannot add property, object is not extensible"],
  [/^empty array$/, "Reduce of empty array with no initial value"],
  [/( in JSON at position \d+) \(line \d+ column \d+\)$/, "$1"],
];

/** By file, the text that the engine runs. */
export const sourceTexts = new Map();

/** Adds what V8's errors have, and the engine's lack. */
function complete(error, site) {
  if (error.message === "not a function" && site) {
    const line = sourceTexts.get(site.getFileName())?.split("\n")[site.getLineNumber() - 1] ?? "";
    const callee = /[\w$.?]+$/.exec(line.slice(0, line.indexOf("(", site.getColumnNumber() - 1)));
    if (callee) error.message = `${callee[0]} is not a function`;
  }
  if (
    error instanceof RangeError &&
    /^(Trying to access beyond buffer length|Index out of range|".*" argument is out of bounds)/.test(
      error.message,
    )
  )
    error.code = "ERR_OUT_OF_RANGE";
}

export function installStackTraces() {
  Error.stackTraceLimit = 4 * FRAMES_SHOWN;
  Error.prepareStackTrace = (error, sites) => {
    if (Error.isError(error) && Object.hasOwn(error, "message")) {
      const wording = V8_WORDING.find(([ours]) => ours.test(error.message));
      if (wording && error.constructor !== Error) error.message = error.message.replace(...wording);
      complete(error, sites[0]);
    }
    // V8 writes this line on first use, by when a subclass has most often set its own name.
    const name = error.name === "Error" ? error.constructor?.name : error.name;
    const lines = [Error.prototype.toString.call({ name, message: error.message })];
    for (const site of sites) {
      const [file, caller] = [site.getFileName(), site.getFunctionName()];
      if (!file || file.startsWith("wasmhost:") || lines.length > FRAMES_SHOWN) continue;
      const place = `${file}:${site.getLineNumber()}:${site.getColumnNumber()}`;
      lines.push(caller && !caller.startsWith("<") ? `    at ${caller} (${place})` : `    at ${place}`);
    }
    // With no frame, `inspect` would put the error in brackets.
    return (lines.length > 1 ? lines : [...lines, "    at node:internal"]).join("\n");
  };
}

export const withCode = (error, code, more) => Object.assign(error, { code }, more);

export const unsupported = (message) => withCode(new Error(message), "ERR_NOT_IN_SANDBOX");

/** Functions that each throw `message`, by their names. */
export function refusing(names, message) {
  const refusal = (name) =>
    function () {
      throw unsupported(`${name}: ${message}`);
    };
  return Object.fromEntries(names.split(" ").map((name) => [name, refusal(name)]));
}

export function wrongType(name, expected, value) {
  const received =
    value == null
      ? value
      : typeof value === "object"
        ? `an instance of ${value.constructor?.name}`
        : `type ${typeof value} (${String(value)})`;
  return withCode(
    new TypeError(`The "${name}" argument must be of type ${expected}. Received ${received}`),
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
