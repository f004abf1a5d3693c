// V8's words for errors that name the arguments of a call, which only a wrapper can see.

import { traceCircle, whyUnreadable } from "./json.js";

const REGEXP_FAULTS = {
  "expecting ')'": "Unterminated group",
  "nothing to repeat": "Nothing to repeat",
  "extraneous characters at the end": "Unmatched ')'",
  "invalid class range": "Range out of order in character class",
  "invalid repetition count": "numbers out of order in {} quantifier",
  "invalid group": "Invalid group",
  "invalid group name": "Invalid capture group name",
  "duplicate group name": "Duplicate capture group name",
};

function reworded(error, message) {
  if (!message) return error;
  error.stack = error.stack.replace(error.message, () => message);
  return Object.assign(error, { message });
}

/** `describe` gets the error and the arguments, and gives the new message or nothing. */
function wrap(owner, name, describe) {
  const original = owner[name];
  const guarded = (call) => (target, second, third) => {
    try {
      return call(target, second, third);
    } catch (error) {
      const args = call === Reflect.apply ? third : second;
      throw Error.isError(error) ? reworded(error, describe(error, ...args)) : error;
    }
  };
  const construct = (target, args, newTarget) =>
    Reflect.construct(target, args, newTarget === wrapper ? target : newTarget);
  const wrapper = new Proxy(original, { apply: guarded(Reflect.apply), construct: guarded(construct) });
  owner[name] = wrapper;
  if (original.prototype) original.prototype.constructor = wrapper;
}

wrap(JSON, "parse", (error, text) => error instanceof SyntaxError && whyUnreadable(String(text)));
wrap(
  JSON,
  "stringify",
  ({ message }, value, replacer) =>
    message === "Converting circular structure to JSON" && !replacer && message + traceCircle(value),
);
wrap(globalThis, "BigInt", ({ message }, value) => {
  if (message.endsWith("not an integer") || typeof value === "number")
    return `The number ${value} cannot be converted to a BigInt because it is not an integer`;
  return (typeof value === "string" || value == null) && `Cannot convert ${value} to a BigInt`;
});
wrap(globalThis, "RegExp", ({ name, message }, pattern, flags = "") => {
  if (name !== "SyntaxError") return undefined;
  if (message.endsWith("flags")) return `Invalid flags supplied to RegExp constructor '${flags}'`;
  const unended = /(?<!\\)(\\\\)*\\$/.test(pattern) ? "\\ at end of pattern" : "Unterminated character class";
  const fault = message === "unexpected end" ? unended : (REGEXP_FAULTS[message] ?? message);
  return `Invalid regular expression: /${pattern}/${flags}: ${fault}`;
});
wrap(
  String.prototype,
  "repeat",
  ({ message }, count) => message === "Invalid count value" && `${message}: ${count}`,
);
