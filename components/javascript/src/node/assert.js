// `assert`, whose `ok` quotes the call that failed.

import packaged from "assert";
import { aroundCaller } from "../errors.js";

/** The call, if it is on one line. */
function failedCall() {
  const [before = "", after = ""] = aroundCaller() ?? [];
  const start = before.slice(before.lastIndexOf("\n") + 1);
  const line = start + after.split("\n", 1)[0];
  const calls = [...line.matchAll(/(?<![\w.])(assert(\.strict)?(\.ok)?|ok)\(/g)];
  const call = calls.findLast(({ index }) => index <= start.length);
  for (let [at, depth] = [call?.index, 0]; at < line.length; at++) {
    if (line[at] === "(") depth++;
    else if (line[at] === ")" && --depth === 0) return line.slice(call.index, at + 1);
  }
}

function ok(...args) {
  const call = !args[0] && args[1] === undefined && args.length && failedCall();
  if (!call) return packaged.ok(...args);
  const message = `The expression evaluated to a falsy value:\n\n  ${call}\n`;
  const error = new packaged.AssertionError({ message, actual: args[0], expected: true, operator: "==" });
  throw Object.assign(error, { generatedMessage: true });
}

const strict = (...args) => ok(...args);
Object.assign(strict, packaged.strict, { ok, strict });

export default Object.assign(ok, packaged, { ok, strict });
