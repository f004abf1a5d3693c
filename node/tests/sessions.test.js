// Sessions of several steps: their files, their endings, and calls from their own callbacks.

import assert from "node:assert/strict";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Host, session } from "wasmhost-sandbox";
import { granting, latch, scratch, SPIN, warnings, writable } from "./support.js";

const REFUSAL = /a session cannot be called by what it waits for/;
const CALL = "from wasmhost import tools; tools.act()";
const acting = (act) => session({ policy: granting("act"), tools: { act } });

test("steps keep their variables, take their turns, and only close commits", async () => {
  const dir = scratch();
  const kept = await session({ policy: writable(dir) });
  const [, failed, ...counts] = await Promise.all([
    kept.run("xs = []; open('kept', 'w').close()"),
    kept.run("1 / 0"),
    ...Array.from({ length: 10 }, () => kept.run("xs.append(0); len(xs)")),
  ]);
  assert.deepEqual([failed.error, failed.succeeded], ["ZeroDivisionError: division by zero", false]);
  assert.deepEqual(
    counts.map(({ value }) => value),
    [1, 2, 3, 4, 5, 6, 7, 8, 9, 10],
  );
  const step = await kept.run("print('hi'); {'snake_case': 2}");
  assert.deepEqual([step.value, step.summary()], [{ snake_case: 2 }, "hi\n{'snake_case': 2}"]);
  assert.equal((await kept.close()).session, kept.id);
  await kept[Symbol.asyncDispose]();
  assert.equal(kept.report.commit, "applied");
  await assert.rejects(kept.run("1"), { kind: "ended" });

  const dropped = await session({ policy: writable(dir) });
  await dropped.run("open('dropped', 'w').close()");
  await dropped[Symbol.asyncDispose]();
  assert.deepEqual([dropped.report.outcome, readdirSync(dir)], ["cancelled", ["kept"]]);
});

test("a session takes any language, and outlives an interrupted step", async () => {
  const steps = await session({
    policy: writable(scratch()),
    language: "bash",
    onStderr: () => steps.interrupt(),
  });
  const step = await steps.run("n=4; echo $n > n.txt; false");
  assert.deepEqual([step.succeeded, step.summary()], [false, "[exit code 1]"]);
  const read = "const n: string = (await import('node:fs')).readFileSync('n.txt', 'utf8'); +n";
  assert.equal((await steps.run(read, { language: "typescript" })).value, 4);
  const cut = await steps.run("echo >&2; sleep 1000");
  assert.deepEqual([cut.interrupted, cut.error], [true, "the step was interrupted"]);
  assert.equal((await steps.run("echo $n")).stdout, "4\n");
});

for (const isolation of process.platform === "linux" ? ["off", "required"] : ["off"]) {
  test(`files are reached as the guest would, with isolation ${isolation}`, async () => {
    const [dir, other] = [scratch(), scratch()];
    writeFileSync(`${dir}/.env`, "secret");
    writeFileSync(`${other}/old`, "old");
    const policy = {
      dir: [
        { path: dir, mount: "/work", access: "write", hide: [".env"] },
        { path: other, mount: "/other", label: "private" },
      ],
    };
    const steps = await new Host({ isolation }).session({ policy });
    const bytes = Buffer.alloc(1_500_001, "\xff\0abc", "latin1");
    await steps.writeFile("deep/a.txt", "é\n");
    await steps.writeFile("empty", "");
    await steps.writeFile("/tmp/big", bytes);
    assert.match(String(await steps.diff()), /^\+é$/m);
    assert.equal((await steps.run("open('b', 'w').write(open('deep/a.txt').read())")).value, 2);
    assert.ok((await steps.readFile("/tmp/big")).equals(bytes));
    assert.equal(await steps.readFile("empty", "utf8"), "");
    assert.deepEqual(await steps.list(), [
      { name: "b", type: "file" },
      { name: "deep", type: "directory" },
      { name: "empty", type: "file" },
    ]);
    assert.deepEqual(await steps.labels(), []);
    for (const [attempt, code] of [
      [() => steps.readFile("absent"), "ENOENT"],
      [() => steps.readFile(".env"), "ENOENT"],
      [() => steps.readFile(`${other}/old`), "ENOENT"],
      [() => steps.readFile("deep"), "EISDIR"],
      [() => steps.readFile(""), "EINVAL"],
      [() => steps.list("empty"), "ENOTDIR"],
    ]) {
      await assert.rejects(attempt, { kind: "file", code }, String(attempt));
    }
    assert.equal(await steps.readFile("/other/old", "utf8"), "old");
    assert.deepEqual([await steps.labels(), readdirSync(dir)], [["private"], [".env"]]);
    await assert.rejects(steps.writeFile("/other/old", "new"), { code: "EACCES", message: /read-only/ });
    await steps.close();
    assert.equal(readFileSync(`${dir}/b`, "utf8"), "é\n");
    await assert.rejects(steps.readFile("b"), { kind: "ended" });
  });
}

test("a signal on the session or on a step cancels the session, and leaves its report", async () => {
  for (const isOnStep of [false, true]) {
    const stop = new AbortController();
    const [ofStep, ofSession] = isOnStep ? [stop.signal] : [undefined, stop.signal];
    const steps = await session({
      policy: writable(scratch()),
      signal: ofSession,
      onStdout: () => stop.abort(),
    });
    await assert.rejects(steps.run(SPIN, { signal: ofStep }), { name: "AbortError" });
    assert.deepEqual([steps.report.outcome, steps.report.commit], ["cancelled", "discarded"]);
    assert.equal(await steps.close(), steps.report);
  }
});

test("a step's signal does nothing before or after its step", async () => {
  const [steps, stop] = [await session(), new AbortController()];
  await steps.run("x = 1", { signal: stop.signal });
  stop.abort();
  await assert.rejects(steps.run("x = 2", { signal: stop.signal }), { name: "AbortError" });
  assert.equal((await steps.run("x")).value, 1);
});

test("a step that ends the session has its report", async () => {
  const steps = await session();
  const step = await steps.run("import sys; sys.exit(3)");
  assert.deepEqual([steps.report.exitCode, step.summary()], [3, "[exit code 3]\n[the session has ended]"]);
  await assert.rejects(steps.run("1"), { kind: "ended" });
});

test("a tool that calls its own session is refused, and the session goes on", async (t) => {
  const warned = warnings(t);
  for (const call of [(it) => it.run("1"), (it) => it.close(), (it) => it.list()]) {
    const steps = await acting(() => sleep(1).then(() => call(steps)));
    assert.match((await steps.run(CALL)).error, REFUSAL);
    assert.equal((await steps.run("6 * 7")).value, 42);
  }
  assert.match(warned(), REFUSAL);
});

test("a tool may call another session, but not its own through that", async (t) => {
  warnings(t);
  const inner = await acting(async () => (await outer.run("7")).value);
  const outer = await acting(async () => (await inner.run(CALL)).error);
  assert.match((await outer.run(CALL)).value, REFUSAL);
  assert.equal((await inner.run(CALL)).value, 7);
});

test("what a tool leaves behind may call its session", async () => {
  const later = latch();
  const steps = await acting(() => void setImmediate(() => later.open(steps.run("6 * 7"))));
  assert.ok((await steps.run(CALL)).succeeded);
  assert.equal((await later).value, 42);
});

test("a tool or a sink may cancel its own session", async () => {
  const byTool = await acting(() => byTool.cancel());
  assert.equal((await byTool.run(CALL)).report.outcome, "cancelled");
  const bySink = await session({ onStdout: () => bySink.cancel() });
  assert.equal((await bySink.run("while True: print(1)")).report.outcome, "cancelled");
});

test("a fork or a resume has the variables, and repeats no call", async () => {
  let calls = 0;
  const options = { policy: { ...granting("act"), audit: { replay: true } }, tools: { act: () => ++calls } };
  const append = "from wasmhost import tools; xs.append(tools.act()); xs";
  const parent = await session(options);
  const [, fork] = await Promise.all([parent.run(`xs = []; ${append}`), parent.fork()]);
  assert.deepEqual((await parent.run(append)).value, [1, 2]);
  await parent.cancel();
  assert.deepEqual((await fork.run(append)).value, [1, 3]);
  await fork.close();
  const resumed = await new Host().resume(parent.id, options);
  assert.deepEqual((await resumed.run(append)).value, [1, 2, 4]);
  await resumed.close();

  const plain = await session();
  await assert.rejects(plain.fork(), /replay = true/);
  assert.equal((await plain.close()).succeeded, true);
});
