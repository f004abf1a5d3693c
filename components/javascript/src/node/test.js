// `node:test`: tests run in turn, each is reported on a line, and a failure makes the exit code 1.

import assert from "assert";
import { setImmediate } from "./timers.js";

const totals = { tests: 0, pass: 0, fail: 0, skipped: 0 };
const newSuite = (parent, name) => ({
  parent,
  name,
  queue: [],
  before: [],
  after: [],
  beforeEach: [],
  afterEach: [],
  depth: parent ? parent.depth + 1 : 0,
});
const root = newSuite();
let current = root;
let isScheduled = false;

/** From `--test-name-pattern`. With any, a test runs only if one matches it or something that holds it. */
export const namePatterns = [];

const lineage = (suite) => (suite ? [...lineage(suite.parent), suite] : []);
const say = (suite, text) => console.log(text.replace(/^/gm, "  ".repeat(suite.depth)));

function parse(args) {
  const body = args.find((argument) => typeof argument === "function");
  return {
    name: typeof args[0] === "string" ? args[0] : body?.name || "<anonymous>",
    body,
    ...args.find((argument) => typeof argument === "object"),
  };
}

async function runAll(hooks) {
  for (const hook of hooks) await hook();
}

async function runTest(suite, { name, body, skip, todo }) {
  totals.tests++;
  const inner = newSuite(suite, name);
  const matches = (pattern) => lineage(inner).some((each) => each.name?.search(pattern) >= 0);
  skip ||= namePatterns.length > 0 && !namePatterns.some(matches);
  const subtests = [];
  const context = {
    name,
    assert,
    mock,
    diagnostic: (text) => say(inner, `ℹ ${text}`),
    skip: () => (skip = true),
    todo: () => (todo = true),
    after: (hook) => inner.after.push(hook),
    test: (...args) =>
      subtests[subtests.push(Promise.all(subtests).then(() => runTest(inner, parse(args)))) - 1],
  };
  const failedBefore = totals.fail;
  try {
    if (!skip && body) {
      await runAll(lineage(suite).flatMap((each) => each.beforeEach));
      try {
        await (body.length > 1
          ? new Promise((resolve, reject) => body(context, (error) => (error ? reject(error) : resolve())))
          : body(context));
        await Promise.all(subtests);
      } finally {
        await runAll([
          ...inner.after,
          ...lineage(suite)
            .reverse()
            .flatMap((each) => each.afterEach),
        ]);
      }
    }
    if (totals.fail > failedBefore) throw new Error("a subtest failed");
    totals[skip || todo ? "skipped" : "pass"]++;
    say(suite, `${skip || todo ? "﹣" : "✔"} ${name}`);
  } catch (error) {
    totals[todo ? "skipped" : "fail"]++;
    say(suite, `✖ ${name}`);
    say(inner, String(error?.stack ?? error));
  }
}

async function runSuite(suite) {
  await runAll(suite.before);
  while (suite.queue.length) await suite.queue.shift()();
  await runAll(suite.after);
}

function enqueue(work) {
  if (!isScheduled) {
    setImmediate(() => runSuite(root).then(() => (isScheduled = false)));
    if (!totals.tests) process.once("exit", summarise);
  }
  isScheduled = true;
  return new Promise((resolve) => current.queue.push(() => work().then(resolve)));
}

function summarise() {
  Object.entries(totals).forEach(([name, count]) => say(root, `ℹ ${name} ${count}`));
  if (totals.fail || isScheduled) process.exitCode ||= 1;
}

function test(...args) {
  const suite = current;
  return enqueue(() => runTest(suite, parse(args)));
}

function describe(...args) {
  const { name, body, skip } = parse(args);
  const suite = newSuite(current, name);
  const done = enqueue(() => (say(suite.parent, `▶ ${name}`), runSuite(suite)));
  current = suite;
  try {
    if (!skip) body?.();
  } finally {
    current = suite.parent;
  }
  return done;
}

const mock = {
  fn(original = () => {}, implementation = original) {
    const calls = [];
    function mocked(...args) {
      const call = calls[calls.push({ arguments: args, this: this }) - 1];
      return (call.result = implementation.apply(this, args));
    }
    const mockImplementation = (other) => void (implementation = other);
    return Object.assign(mocked, {
      mock: {
        calls,
        mockImplementation,
        callCount: () => calls.length,
        resetCalls: () => void calls.splice(0),
      },
    });
  },
  method(object, name, implementation) {
    const original = object[name];
    object[name] = mock.fn(original, implementation);
    object[name].mock.restore = () => void (object[name] = original);
    return object[name];
  },
};

for (const define of [test, describe]) {
  for (const option of ["skip", "todo", "only"])
    define[option] = (...args) => define(args[0], { [option]: true }, args.at(-1));
}
const hooks = ["before", "after", "beforeEach", "afterEach"].map((name) => [
  name,
  (hook) => void current[name].push(hook),
]);

export default Object.assign(
  test,
  { test, it: test, describe, suite: describe, mock },
  Object.fromEntries(hooks),
);
