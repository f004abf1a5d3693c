// Exits, signals, threads and the collector.

import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { test } from "node:test";
import { calling, execute, node, scratch, SPIN, writable } from "./support.js";

const COMMAND = "node_modules/wasmhost-sandbox/dist/command.js";

const prelude = (dir) => `
  import { writeSync } from "node:fs";
  import { setTimeout as sleep } from "node:timers/promises";
  import { Host } from "wasmhost-sandbox";
  const say = (text) => void writeSync(1, text);
  const issue = () => "s3cr3t-token";
  const host = new Host({ tokenProviders: { p: { issue, revoke: () => say("revoked\\n") } } });
  const slowly = { p: { issue, revoke: () => sleep(50).then(() => say("revoked\\n")) } };
  const policy = { ...${JSON.stringify(writable(dir))}, token: { t: { provider: "p" } }, tool: [{ name: "act" }] };
  const spin = ${JSON.stringify(SPIN)};
`;

async function lastOutcome(t) {
  const { stdout } = await execute(t, process.execPath, [COMMAND, "audit", "list", "--json"]);
  return JSON.parse(stdout).at(-1).outcome;
}

// It would commit, if it were told that the tool had failed.
const IGNORING = `open('a', 'w').close()\n${calling("tools.act()")}`;
const OPEN = `globalThis.steps = await host.session({ policy }); await steps.run("open('a', 'w').close()");`;

for (const [how, program, status] of [
  ["runs out of work", OPEN.replace("{ policy }", "{ policy, tokenProviders: slowly }"), 0],
  ["exits", `${OPEN} process.exit(3)`, 3],
  ["throws", `${OPEN} throw new Error()`, 1],
  [
    "exits in a tool",
    `await host.run(${JSON.stringify(IGNORING)}, { policy, tools: { act: () => process.exit(5) } })`,
    5,
  ],
  ["exits in a sink", "await host.run(spin, { policy, onStdout: () => process.exit(4) })", 4],
]) {
  test(`a session is revoked and sealed when its process ${how}`, async (t) => {
    const dir = scratch();
    const done = await node(t, prelude(dir) + program);
    assert.deepEqual([done.stdout, done.status], ["revoked\n", status], done.stderr);
    assert.deepEqual([await lastOutcome(t), readdirSync(dir)], ["cancelled", []]);
  });
}

test("a revocation that process.exit cuts short is finished by the next session", async (t) => {
  const never = `{ p: { issue, revoke: () => new Promise(() => {}) } }`;
  const program = `${OPEN.replace("{ policy }", `{ policy, tokenProviders: ${never} }`)} process.exit()`;
  assert.equal((await node(t, prelude(scratch()) + program)).status, 0);
  assert.equal(await lastOutcome(t), "cancelled");
  assert.equal((await node(t, `${prelude(scratch())} await host.run("1")`)).stdout, "revoked\n");
});

test("a listener for beforeExit can still commit", async (t) => {
  const dir = scratch();
  await node(t, `${prelude(dir)} ${OPEN} process.once("beforeExit", () => steps.close())`);
  assert.deepEqual(readdirSync(dir), ["a"]);
});

test("a service that closes its host on a signal revokes its tokens", async (t) => {
  const program = `process.on("SIGTERM", () => host.close());
    say((await host.run(spin, { policy, tokenProviders: slowly, onStdout: say })).outcome)`;
  const done = await node(t, prelude(scratch()) + program, { onOutput: (child) => child.kill("SIGTERM") });
  assert.equal(done.stdout, "up\nrevoked\ncancelled", done.stderr);
});

test("Ctrl-C has the command seal its log", async (t) => {
  const options = { input: "print('up')\nwhile True: pass", onOutput: (child) => child.kill("SIGINT") };
  await execute(t, process.execPath, [COMMAND, "exec", "-", "--language", "python"], options);
  assert.equal(await lastOutcome(t), "cancelled");
});

test("a dropped session is cancelled, and the callbacks of a finished one are let go", async (t) => {
  const program = `
    let isRevoked = false, weak;
    const { signal } = new AbortController();
    await (async () => {
      const onStdout = () => {};
      weak = new WeakRef(onStdout);
      await host.run("print(1)", { policy, onStdout, signal });
      const tokenProviders = { p: { issue, revoke: () => (isRevoked = true) } };
      await (await host.session({ policy, onStdout, signal, tokenProviders })).run("1");
    })();
    for (let round = 0; round < 1000 && (!isRevoked || weak.deref()); round++) await sleep(20).then(gc);
    say(JSON.stringify([isRevoked, !weak.deref(), signal.aborted]))`;
  const done = await node(t, prelude(scratch()) + program);
  assert.equal(done.stdout, "revoked\n[true,true,false]", done.stderr);
});

test("worker threads have hosts of their own, and one that is terminated has its guest stopped", async (t) => {
  const inner = `import("wasmhost-sandbox").then(async ({ run }) => {
    const { parentPort } = await import("node:worker_threads");
    await run("print(1)\\nwhile True: pass", { onStdout: () => parentPort.postMessage("") });
  })`;
  const program = `
    import { execFileSync } from "node:child_process";
    import { once } from "node:events";
    import { Worker } from "node:worker_threads";
    const worker = new Worker(${JSON.stringify(inner)}, { eval: true });
    await once(worker, "message");
    await worker.terminate();
    const last = () => JSON.parse(execFileSync(process.execPath, ["${COMMAND}", "audit", "list", "--json"])).at(-1);
    for (let round = 0; round < 100 && last().outcome !== "cancelled"; round++) await sleep(100);
    say(last().outcome + (await host.run("print(2)")).stdout)`;
  const done = await node(t, prelude(scratch()) + program);
  assert.deepEqual([done.stdout, done.status], ["cancelled2\n", 0], done.stderr);
});
