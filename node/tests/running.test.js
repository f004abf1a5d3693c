// Running, reports, policies and errors.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { resolve } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { defaultHost, Host, Policy, run, session, verifyLog, WasmhostError } from "wasmhost-sandbox";
import { granting, guest, node, scratch, SPIN, writable } from "./support.js";

test("a policy is a path, an object or text, and by default grants nothing", async () => {
  const dir = scratch();
  const file = `${dir}/task.toml`;
  writeFileSync(`${dir}/a.txt`, "one");
  writeFileSync(file, "[[dir]]\npath = '.'");
  const read = "print(open('/work/a.txt').read())";
  const parsed = Policy.parse(`[[dir]]\npath = '${dir}'\nmount = '/work'`);
  for (const policy of [writable(pathToFileURL(dir)), file, pathToFileURL(file), parsed, parsed.toJSON()]) {
    assert.equal((await run(read, { policy })).stdout, "one\n");
  }
  const refused = await run(read);
  assert.deepEqual(
    [refused.succeeded, refused.exitCode, refused.denials[0].target],
    [false, 1, "read /work/a.txt"],
  );
  assert.match(refused.summary(), /\[denied by the policy: read \/work\/a.txt/);
});

test("a parameter is needed, and its value stays a value", async () => {
  const text = "[parameters]\nwho = {}\n[env]\nWHO = '${who}'";
  const file = `${scratch()}/task.toml`;
  writeFileSync(file, text);
  const who = "a'\n[[dir]]\npath = '/";
  const object = { parameters: { who: {} }, env: { WHO: "${who}" } };
  for (const policy of [
    Policy.parse(text, { who }),
    Policy.load(file, { who }),
    Policy.from(object, { who }),
  ]) {
    assert.equal((await run("import os; print(os.environ['WHO'], end='')", { policy })).stdout, who);
  }
  assert.throws(() => Policy.parse(text), { kind: "policy", message: /who/ });
});

test("a ceiling refuses only a policy that grants more", async () => {
  const dir = scratch();
  const reading = { dir: [{ path: dir }] };
  const host = new Host({ ceiling: reading });
  assert.ok((await host.run("1", { policy: reading })).succeeded);
  await assert.rejects(host.run("1", { policy: writable(dir) }), { kind: "policy", message: /ceiling/ });
  assert.throws(() => new Host({ celing: reading }), /unknown option `celing`/);
  assert.throws(() => new Host({ ceiling: "" }), WasmhostError);
});

test("held changes are reviewed, and go in part to the tree, to a branch or nowhere", async () => {
  const [host, dir] = [defaultHost(), scratch()];
  execFileSync("git", ["init", "-q", dir]);
  const policy = { ...writable(dir), changes: { commit: "review" } };
  const report = await host.run("for name in 'abc': open(name, 'w').write('new')", { policy });
  assert.deepEqual(
    [report.commit, report.changes[0]],
    ["held", { path: "/work/a", kind: "added", type: "file" }],
  );
  assert.match(report.summary(), /file changes held: added \/work\/a/);
  assert.match(String(await host.diff(report.session)), /^\+new$/m);
  assert.ok(!existsSync(`${dir}/a`));

  await host.apply(report.session, { only: ["a"] });
  const commit = await host.commitToBranch(report.session, "agent/fix", { message: "Add b", only: ["b"] });
  const shown = execFileSync("git", ["show", "--format=%H %s", "--name-only", "agent/fix"], { cwd: dir });
  assert.equal(String(shown), `${commit} Add b\n\nb\n`);
  await host.discard(report.session);
  await assert.rejects(host.apply(report.session), WasmhostError);
  assert.deepEqual(readdirSync(dir).toSorted(), [".git", "a"]);
});

test("a log verifies only unaltered, and with its host's key", async () => {
  const traceparent = `00-${"a".repeat(32)}-${"b".repeat(16)}-01`;
  const { audit, usage } = await run("1", { trigger: "nightly", traceparent });
  assert.ok(readFileSync(audit, "utf8").includes(traceparent));
  assert.ok((await verifyLog(audit)) > 1 && usage.fuel > 0 && usage.memoryBytes > 0);
  await assert.rejects(verifyLog(audit, new Host({ home: scratch() }).auditKey), { kind: "tampered" });
  const copy = `${scratch()}/log.jsonl`;
  writeFileSync(copy, readFileSync(audit, "utf8").replace("nightly", "monthly"));
  await assert.rejects(verifyLog(copy), { kind: "tampered" });
});

test("large and odd data arrives byte for byte", async () => {
  const stdin = Buffer.concat([Buffer.from([0xff]), Buffer.from("\\ \" ' 🦀 \0\n".repeat(100_000))]);
  const source = "import sys; sys.stdout.buffer.write(sys.argv[1].encode() + sys.stdin.buffer.read())";
  const report = await run(source, { stdin: new Uint8Array(stdin), args: ["é"] });
  assert.ok(report.stdoutBytes.equals(Buffer.concat([Buffer.from("é"), stdin])));
  for (let limit = 1000; limit < 1030; limit++) {
    assert.ok(report.summary(limit).length < 1100 && report.summary(limit).isWellFormed());
  }
});

test("a component is loaded once, called and checked", async () => {
  const host = defaultHost();
  const program = await host.load(readFileSync(guest("echo_values")));
  const repeat = (await host.functions(program)).find(({ name }) => name === "repeat");
  assert.deepEqual(repeat.inputSchema.required, ["text", "times"]);
  const report = await host.run(program, { call: "repeat", input: { text: "ab", times: 2 } });
  assert.deepEqual([report.result, report.summary()], ["abab", "repeating\nabab"]);
  const check = await host.check({ http: [{ host: "a.test" }] }, program);
  assert.deepEqual(
    check.warnings.map(({ code }) => code),
    ["never-applies"],
  );
  assert.match(check.text, /a\.test/);
});

test("only a URL names a file", async () => {
  const path = `${scratch()}/secret.py`;
  writeFileSync(path, "print('secret')");
  assert.equal((await run(pathToFileURL(path))).stdout, "secret\n");
  for (const source of [path, pathToFileURL(path).href]) assert.equal((await run(source)).stdout, "");
  await assert.rejects(
    run({ path, file: path, href: pathToFileURL(path).href, protocol: "file:" }),
    TypeError,
  );
});

test("bad input names its cause", async () => {
  for (const [program, options, kind, message] of [
    ["1", { policy: { limits: { timout: "1s" } } }, "policy", /did you mean `timeout`/],
    ["1", { policy: "[limits]\ntimeout = '1s'" }, "policy", /Policy.parse/],
    ["1", { language: "ruby" }, "input", /give python, javascript, typescript or bash/],
    [Buffer.from("junk"), {}, "program", /not a WebAssembly binary/],
    [Buffer.alloc(0), {}, "program", /main.wasm/],
  ]) {
    await assert.rejects(run(program, options), { name: "WasmhostError", kind, message });
  }
  for (const options of [
    "task.toml",
    { polcy: {} },
    { args: "abc" },
    { labels: "secret" },
    { input: {} },
    { stdin: 5 },
    { approver: "yes" },
    { tools: [() => 1] },
    { tools: { a: { parameters: {}, execute() {} } } },
    { tokenProviders: { p: { issue() {}, revok() {} } } },
    { policy: { limits: { fuel: NaN } } },
  ]) {
    await assert.rejects(run("1", options), TypeError);
  }
});

test("a summary and a description do not name what is hidden", async () => {
  const dir = scratch();
  writeFileSync(`${dir}/.env`, "secret");
  const policy = Policy.from({ dir: [{ path: dir, mount: "/work", hide: [".env"] }] });
  const report = await run("import os; os.path.exists('/work/.env')\nopen('/work/a', 'w')", { policy });
  assert.match(JSON.stringify(report.denials), /hides/);
  assert.match(report.summary(), /denied by the policy: /);
  assert.match(policy.describe(), /\/work/);
  assert.doesNotMatch(report.summary() + policy.describe(), /hides|\.env/);
});

test("a description has the signature of each tool that is granted", async () => {
  const inputSchema = { type: "object", properties: { query: { type: "string" } }, required: ["query"] };
  const search = { description: "Finds.", inputSchema, outputSchema: { type: "integer" }, execute: () => 1 };
  const host = new Host({ tools: { search, other: search } });
  const described = await host.describe(granting("search"));
  assert.ok(described.includes("tools.search({query: string}) -> integer\n    Finds."), described);
  assert.doesNotMatch(described, /tools\.other/);
  assert.deepEqual((await host.tools(granting("search")))[0].inputSchema, inputSchema);
});

test("an MCP server's tool is listed, described and called, beside Node's own children", async (t) => {
  const command = [process.execPath, resolve("mcp-server.js")];
  const policy = { mcp: { text: { command } }, ...granting("text.shout") };
  const [offered] = (await defaultHost().check(policy)).tools;
  assert.deepEqual(
    [offered.name, offered.state, offered.inputSchema.type],
    ["text.shout", "unpinned", "object"],
  );
  const tools = { child: async () => (await node(t, "console.log(1)")).stdout };
  const steps = await session({ policy: { ...policy, ...granting("text.shout", "child") }, tools });
  assert.match(await steps.describe(), /tools\.text\.shout\(\{text\?: string\}\)/);
  const step = await steps.run("from wasmhost import tools; [tools.child(), tools.text.shout(text='hi')]");
  assert.deepEqual(step.value, ["1\n", "HI"]);
  await steps.close();
  assert.equal(await tools.child(), "1\n");
});

test("what is displayed comes as bytes, and a summary has its tables", async () => {
  const png = "b'\\x89PNG\\r\\n\\x1a\\n'";
  const report = await run(`from wit_world.imports.outputs import show
show('image/png', ${png}); show('text/csv', 'a,é'.encode())`);
  assert.deepEqual(report.outputs, [
    { mime: "image/png", data: Buffer.from("\x89PNG\r\n\x1a\n", "latin1") },
    { mime: "text/csv", data: Buffer.from("a,é") },
  ]);
  assert.equal(report.summary(), "[displayed image/png]\na,é");
});

test("a signal or a closed host stops the guest and applies nothing", async () => {
  const [dir, stop, host] = [scratch(), new AbortController(), new Host()];
  const [policy, reason] = [writable(dir), new Error("enough")];
  const isReason = (error) => error === reason;
  await assert.rejects(
    run(SPIN, { policy, signal: stop.signal, onStdout: () => stop.abort(reason) }),
    isReason,
  );
  await assert.rejects(run("open('b', 'w')", { policy, signal: stop.signal }), isReason);
  assert.equal((await host.run(SPIN, { policy, onStdout: () => void host.close() })).outcome, "cancelled");
  assert.equal((await host.run("open('b', 'w')", { policy })).outcome, "cancelled");
  assert.deepEqual(readdirSync(dir), []);
  assert.equal(
    (await run("open('b', 'w')", { policy, signal: new AbortController().signal })).commit,
    "applied",
  );
});

test("a guest that never stops printing leaves the event loop its timers", async () => {
  const stop = new AbortController();
  let timer;
  const onStdout = () => void (timer ??= setTimeout(() => stop.abort(), 50));
  await assert.rejects(run("while True: print(1)", { onStdout, signal: stop.signal }), {
    name: "AbortError",
  });
});

test("the guest's traps and the engine's own are each caught", async () => {
  assert.equal((await run("while True: pass", { policy: { limits: { fuel: 1e8 } } })).limit, "fuel");
  assert.equal((await run("import os; os.abort()")).outcome, "trapped");
  // (memory 0) (func (export "f") (drop (i32.load (i32.const 0))))
  const hex = "0061736d01000000010401600000030201000503010000070501016600000a0a01080041002802001a0b";
  const { instance } = await WebAssembly.instantiate(Buffer.from(hex, "hex"));
  assert.throws(instance.exports.f, /out of bounds/);
});

test(
  "isolation is one option",
  { skip: process.platform !== "linux" && "only Linux has workers" },
  async () => {
    const host = new Host({ isolation: "required", tools: { two: () => 2 } });
    const report = await host.run("import wasmhost; print(wasmhost.tools.two())", {
      policy: granting("two"),
    });
    assert.deepEqual([report.stdout, report.isolation.inForce.includes("landlock")], ["2\n", true]);
    // With no cache, a worker has to compile it.
    const fresh = new Host({ isolation: "required", home: scratch() });
    assert.equal((await fresh.run(guest("hello"))).stdout, "hello\n");
    assert.equal((await new Host({ isolation: "off", require: ["landlock"] }).run("1")).outcome, "refused");
  },
);

for (const wall of process.platform === "linux" ? ["gvisor", "microvm"] : []) {
  test(`a guest runs behind the ${wall} wall`, async () => {
    process.env.WASMHOST_MICROVM_EMULATE = "1";
    const prepared = `${process.env.CACHE}/${wall}.prepared`;
    if (!existsSync(prepared)) {
      const command = "node_modules/wasmhost-sandbox/dist/command.js";
      execFileSync(process.execPath, [command, "isolation", "prepare", wall]);
      writeFileSync(prepared, "");
    }
    const report = await new Host({ isolation: wall }).run(guest("hello"));
    assert.deepEqual([report.stdout, report.isolation.inForce.includes(wall)], ["hello\n", true]);
  });
}

test("only buildPackages builds native code", async (t) => {
  const [policy, { PATH }] = [{ packages: { python: ["bz2"] } }, process.env];
  await assert.rejects(run("", { policy }), { kind: "not_installed", message: /packages build/ });
  t.after(() => (process.env.PATH = PATH));
  process.env.PATH = "";
  await assert.rejects(defaultHost().buildPackages(policy), /cannot build native packages/);
});
