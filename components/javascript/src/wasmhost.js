// What the sandbox offers a script: the host's tools, its own grants, and sub-tasks.
//
// A function that waits returns a promise, and has a twin, `.sync`, that does not.

import path from "path-browserify";
import { lastDenial as latestDenial, withCode } from "./errors.js";
import { isInterrupted, shielded, stopIfInterrupted } from "./interrupt.js";
import { block, whenReady } from "./loop.js";
import * as native from "./native.js";
import { list, listOfStrings, out, outView, outWord, takeList, takeString } from "./native.js";
import { flushOutput } from "./output.js";

const LEVELS = ["debug", "info", "warn", "error"];

/** This session's policy. Take things out of it to get a sub-task's. */
export function grants() {
  native.grants.policy(out);
  return JSON.parse(takeString(0));
}

/** What is left of each limit. Sizes are in bytes, and `timeout` is in milliseconds. */
export function budget() {
  native.grants.budget(out);
  return Object.fromEntries(
    takeList(0, 16, (at, view) => [takeString(at, view), Number(view.getBigUint64(at + 8, true))]),
  );
}

export function lastDenial() {
  const denial = latestDenial();
  return denial ? { target: denial.target, reason: denial.reason } : null;
}

/** Adds a note to the audit log. */
export function note(message, data, level = "info") {
  if (!LEVELS.includes(level)) throw new RangeError(`the level must be one of ${LEVELS.join(", ")}`);
  native.log.note(
    LEVELS.indexOf(level),
    ...list(String(message)),
    Number(data !== undefined),
    ...list(JSON.stringify(data) ?? ""),
  );
}

export function listTools() {
  native.tools["list-tools"](out);
  return takeList(0, 36, (at, view) => ({
    name: takeString(at, view),
    description: takeString(at + 8, view),
    inputSchema: JSON.parse(takeString(at + 16, view)),
    outputSchema: view.getUint8(at + 24) ? JSON.parse(takeString(at + 28, view)) : null,
  }));
}

/** As `listTools`, for those that have any word of `query` in their name or description, best first. */
export function searchTools(query, limit = 10) {
  const words = query.toLowerCase().match(/\S+/g) ?? [];
  const count = (text) => words.filter((word) => text.toLowerCase().includes(word)).length;
  const score = ({ name, description }) => 2 * count(name) + count(description);
  return listTools()
    .filter(score)
    .toSorted((a, b) => score(b) - score(a))
    .slice(0, limit);
}

/** `await tools.search({ query })`, `await tools.server.search({ query })`, or `tools.search.sync({ query })`. */
export const tools = new Proxy(
  {},
  {
    // With a `then`, awaiting this object would call a tool of that name.
    get: (_, name) => (typeof name === "string" && name !== "then" ? tool(name) : undefined),
    ownKeys: () => listTools().map(({ name }) => name),
    getOwnPropertyDescriptor: (_, name) => ({ value: tool(name), enumerable: true, configurable: true }),
  },
);

/**
 * Runs the file at `path`, or `code` in a `language`, under `policy`: an object or TOML, in this script's own terms.
 * Gives its report, with `succeeded`, `exit_code`, `stdout`, `stderr`, `result`, `denials` and `changes`.
 */
export const runTask = waiting(native.tasks, "task", startTask, () => {
  const [succeeded, report, stdout, stderr] = [
    Boolean(outView.getUint8(0)),
    takeString(4),
    takeString(12),
    takeString(20),
  ];
  return { succeeded, stdout, stderr, ...JSON.parse(report) };
});

function tool(name) {
  const start = (input = {}) => native.tools.start(...list(name), ...list(JSON.stringify(input)));
  const call = waiting(native.tools, "call", start, () => {
    if (out[0]) throw failure(`${name}: `);
    return JSON.parse(takeString(4));
  });
  const isOwn = (key) => typeof key !== "string" || key in call || key === "then" || key === "toJSON";
  return new Proxy(call, { get: (_, key) => (isOwn(key) ? call[key] : tool(`${name}.${key}`)) });
}

function startTask({
  path: file,
  code,
  language = "javascript",
  policy = "",
  args = [],
  stdin = "",
  call,
  input = {},
}) {
  if ((file === undefined) === (code === undefined))
    throw new TypeError("runTask takes a path or code, and not both");
  const program =
    code === undefined
      ? [1, ...list(path.resolve(file)), 0, 0]
      : [2, ...list(`main.${language}`), ...list(code)];
  const invocation = call ? [1, ...list(call), ...list(JSON.stringify(input))] : [0, 0, 0, 0, 0];
  const text = typeof policy === "string" ? policy : JSON.stringify(policy);
  native.tasks.start(
    ...program,
    ...list(text),
    ...listOfStrings(args.map(String)),
    ...list(stdin),
    ...invocation,
    out,
  );
  if (out[0]) throw failure("");
  return outWord(4);
}

/** Reads an `err`, whose first case is a denial. */
function failure(prefix) {
  const [isDenial, message] = [out[4] === 0, takeString(8)];
  return isDenial
    ? withCode(new Error(`denied by the sandbox's policy: ${message}`), "EACCES")
    : new Error(prefix + message);
}

/** A function that starts a `resource`, waits for it and has `read` take the result. */
function waiting(functions, resource, start, read) {
  const subscriber = (handle) => () => functions[`[method]${resource}.subscribe`](handle);
  const drop = (handle) => functions[`[resource-drop]${resource}`](handle);
  const finish = (handle) => {
    flushOutput();
    functions[`[method]${resource}.wait`](handle, out);
    drop(handle);
    return read();
  };
  const call = async (input) => {
    const handle = start(input);
    await whenReady(subscriber(handle), () => drop(handle));
    return finish(handle);
  };
  const sync = (input) => {
    const handle = start(input);
    // An interruption does not end `wait` itself.
    shielded(() => {
      block([subscriber(handle)]);
      if (isInterrupted()) drop(handle);
    });
    stopIfInterrupted();
    return finish(handle);
  };
  return Object.assign(call, { sync });
}
