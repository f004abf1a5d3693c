// Functions as tools, approvers, token providers and sinks.

import assert from "node:assert/strict";
import { AsyncLocalStorage } from "node:async_hooks";
import { once } from "node:events";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { defaultHost, Host, run, session, ToolError } from "wasmhost-sandbox";
import { z } from "zod";
import { calling, granting, latch, site, warnings } from "./support.js";

async function assertPrints(tools, expected) {
  const report = await run(calling(...Object.keys(expected)), {
    policy: granting(...Object.keys(tools)),
    tools,
  });
  const lines = report.stdout.split("\n");
  Object.values(expected).forEach((pattern, index) => assert.match(lines[index], pattern));
}

const SCHEMAS = {
  zod: z.object({ a: z.number() }),
  "JSON Schema": Object.freeze({ type: "object", properties: { a: { type: "number" } }, required: ["a"] }),
};

for (const [kind, inputSchema] of Object.entries(SCHEMAS)) {
  test(`a tool runs only with input that fits its schema: ${kind}`, async () => {
    const seen = [];
    const tools = { keep: { description: "Keeps.", inputSchema, execute: ({ a }) => seen.push(a) } };
    await assertPrints(tools, {
      "tools.keep(a=7)": /^1$/,
      "tools.keep(a='7')": /the input is wrong: .*[`"]a[`"].*number/,
      "tools.keep()": /the input is wrong: .*[`"]a[`"]/,
      "list_tools()": /Keeps\..*'required': \['a'\]/,
    });
    assert.match(
      (await run(calling("tools.keep(a=1)"), { tools })).stdout,
      /no \[\[tool\]\] entry grants it/,
    );
    assert.deepEqual(seen, [7]);
  });
}

test("a Standard Schema converts, and a result is converted or refused", async (t) => {
  warnings(t);
  const tools = {
    year: { inputSchema: z.object({ on: z.coerce.date() }), execute: ({ on }) => on.getUTCFullYear() },
    mixed: () => [new Set([1n]), new Map([["k", Buffer.from("é")]]), new Date(0), "\0"],
    nothing: () => {},
    nan: () => NaN,
  };
  await assertPrints(tools, {
    "tools.year(on='2020-06-01')": /^2020$/,
    "tools.mixed()": /^\[\[1\], \{'k': 'é'\}, '1970-01-01T00:00:00.000Z', '\\x00'\]$/,
    "tools.nothing()": /^None$/,
    "tools.nan()": /its result cannot be sent/,
  });
});

test("the guest is told a ToolError's message, and of another error only the class", async (t) => {
  const warned = warnings(t);
  const tools = {
    meant: () => Promise.reject(new ToolError("too small")),
    other: () => Promise.reject(new RangeError("password hunter2")),
    bare: () => Promise.reject("hunter3"),
  };
  await assertPrints(tools, {
    "tools.meant()": /too small$/,
    "tools.other()": /the tool other threw RangeError$/,
    "tools.bare()": /the tool bare threw an error$/,
  });
  assert.match(warned(), /hunter2/);
  assert.doesNotMatch(warned(), /too small/);
});

test("tools run together in the caller's context, and may run a guest of their own", async () => {
  const [user, both] = [new AsyncLocalStorage(), latch()];
  let arrivals = 0;
  const meet = async () => {
    if (++arrivals === 2) both.open();
    await both;
    return user.getStore() + (await run("print(1, end='')")).stdout;
  };
  const source =
    "import {tools} from 'wasmhost'; console.log(...await Promise.all([1, 2].map(() => tools.meet({}))))";
  const host = new Host({ tools: { meet: () => "the host's" } });
  const options = { language: "javascript", policy: granting("meet"), tools: { meet } };
  assert.equal((await user.run("ada", () => host.run(source, options))).stdout, "ada1 ada1\n");
});

test("a tool's signal aborts when its session stops waiting, and not once it has answered", async () => {
  const [started, signals] = [latch(), []];
  const tools = {
    quick: (_, { signal }) => void signals.push(signal),
    hang: (_, { signal }) => (started.open([once(signal, "abort")]), new Promise(() => {})),
  };
  const steps = await session({ policy: granting("quick", "hang"), tools });
  const step = steps.run(calling("tools.quick()", "tools.hang()"));
  const [aborted] = await started;
  await Promise.all([steps.cancel(), aborted, step]);
  assert.equal(signals[0].aborted, false);
});

test("only a clear yes approves", async (t) => {
  warnings(t);
  const { seen, origin, fetch } = await site(t);
  const policy = { http: [{ host: origin, ask: true }] };
  let asked;
  const thrown = () => Promise.reject(new Error("once"));
  for (const answer of [false, "n", "yes", 1, ["once"], undefined, thrown, true, "once", "session"]) {
    const approver = async (question) => ((asked = question), answer === thrown ? thrown() : answer);
    const isYes = [true, "once", "session"].includes(answer);
    assert.equal((await run(fetch, { policy, approver })).succeeded, isYes, String(answer));
  }
  assert.equal((await run(fetch, { policy })).succeeded, false);
  assert.deepEqual([seen.length, asked.kind, asked.details.url], [3, "request", `${origin}/`]);
  assert.match(asked.text, /asks: GET/);
});

test("a provider's token is revoked before an aborted run rejects", async (t) => {
  warnings(t);
  const [{ seen, origin, fetch }, revoked, stop] = [await site(t), [], new AbortController()];
  const sso = {
    issue: async ({ trigger }) => (trigger ? `s3cr3t-${trigger}` : 12345678),
    revoke: (secret) => sleep(20).then(() => revoked.push(secret)),
  };
  const host = new Host({ tokenProviders: { sso } });
  const policy = { token: { t: { provider: "sso" } }, http: [{ host: origin, token: "t" }] };
  const options = { policy, trigger: "a", signal: stop.signal, onStdout: () => stop.abort() };
  await assert.rejects(host.run(`${fetch}; print(1)\nwhile True: pass`, options), { name: "AbortError" });
  assert.match((await host.run(fetch, { policy })).message, /sso threw TypeError/);
  assert.deepEqual([seen, revoked], [["Bearer s3cr3t-a"], ["s3cr3t-a"]]);
});

test("a minted token verifies only while its session lives", async (t) => {
  const { seen, origin, fetch } = await site(t);
  const policy = { token: { t: { mint: { audience: "api" } } }, http: [{ host: origin, token: "t" }] };
  const steps = await session({ policy });
  await steps.run(fetch);
  const verify = () => defaultHost().verifyToken(seen[0].replace("Bearer ", ""), "api");
  assert.equal(verify().aud, "api");
  await steps.close();
  assert.throws(verify, { kind: "inactive_token" });
});

test("output streams while the guest runs, and a sink that fails stops it", async (t) => {
  warnings(t);
  const [chunks, arrived] = [[], latch()];
  const source = "import os, wasmhost; os.write(1, b'a\\xc3'); wasmhost.tools.wait(); os.write(1, b'\\xa9')";
  const onStdout = (text) => sleep(10).then(() => arrived.open(chunks.push(text)));
  const report = await run(source, { policy: granting("wait"), tools: { wait: () => arrived }, onStdout });
  assert.deepEqual([report.succeeded, chunks, report.stdout], [true, ["a", "é"], ""]);

  const failed = await run("while True: print(1)", { onStdout: () => JSON.parse("") });
  assert.equal(failed.outcome, "failed");
  assert.match(failed.message, /onStdout threw SyntaxError/);
});
