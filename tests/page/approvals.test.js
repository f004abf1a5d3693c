// Answering a running session.

import assert from "node:assert/strict";
import { test } from "node:test";
import { allowing, click, exactly, posting, Sandbox, sees } from "./support.js";

/** @param {import("./support.js").Test} t */
async function asking(t) {
  const box = new Sandbox(t);
  const { url, bodies } = await box.server();
  return { box, url, bodies, policy: `${allowing(url)}ask = true\n`, page: await box.open("approvals") };
}

test("a request is sent only after a yes, which is for once or for the session", async (t) => {
  const { box, url, bodies, policy, page } = await asking(t);
  const source = ["first", "second", "third", "fourth"].map((body) => posting(url, body)).join("");
  const running = box.run("post.py", source, policy, "--ask-page");
  const card = (/** @type {string} */ body) => page.locator(".question", { hasText: body });
  await sees(card("first"), `POST ${url}`);
  assert.equal(await page.title(), "(1) wasmhost review");
  await click(card("first"), "Refuse");
  await card("second").waitFor();
  assert.deepEqual(bodies, []);
  await click(card("second"), "Allow once");
  await click(card("third"), "Allow for the session");
  const log = box.read(`home/sessions/${await running}.jsonl`);
  assert.deepEqual(bodies, ["second", "third", "fourth"]);
  await exactly(page, ".question", 3);
  assert.equal(log.match(/"by":"review page"/g)?.length, 3);
  assert.deepEqual(box.list("home/questions"), []);
});

test("an answer counts once, and only for the question that it names", async (t) => {
  const { box, url, bodies, policy, page } = await asking(t);
  const { ended } = box.exec("post.py", posting(url, "first") + posting(url, "second"), policy, "--ask-page");
  await sees(page, "first");
  const first = `/api/questions/${(await box.call("/api/questions")).json()[0]}`;
  assert.equal((await box.call(first, { body: "once", headers: { authorization: "" } })).status, 401);
  assert.equal((await box.call(first, { body: "yes" })).status, 400);
  assert.equal((await box.call(first, { body: "no" })).status, 200);
  assert.equal((await box.call(first, { body: "once" })).status, 409);
  await sees(page, "second");
  assert.equal((await box.call(first, { body: "once" })).status, 409);
  await sees(page, "It waits no longer");
  await click(page.locator(".question:not(.over)"), "Allow once");
  assert.equal((await ended).stdout, "denied\nstatus 200\n");
  assert.deepEqual(bodies, ["second"]);
});

test("no answer is a no, and the question of a killed session goes", async (t) => {
  const { box, url, bodies, policy, page } = await asking(t);
  const { child } = box.exec("killed.py", posting(url, "doomed"), policy, "--ask-page");
  await sees(page, "doomed");
  child.kill("SIGKILL");
  await sees(page, "It waits no longer");
  const brief = `${policy}[approval]\ntimeout = "200ms"`;
  const { stdout, stderr } = await box.exec("late.py", posting(url, "late"), brief, "--ask-page").ended;
  assert.deepEqual([stdout, bodies, box.list("home/questions")], ["denied\n", [], []]);
  assert.match(stderr, /no answer came within/);
});

test("a shell and an MCP server ask there too", async (t) => {
  const { box, url, bodies, policy, page } = await asking(t);
  box.write("task.toml", policy);
  const flags = ["--policy", "task.toml", "--ask-page"];
  const shell = box.start("shell", ...flags, "-c", `curl -d from-shell ${url}`);
  shell.child.stdin.end();
  await click(page.locator(".question", { hasText: "from-shell" }), "Allow once");
  assert.equal((await shell.ended).status, 0);

  const mcp = box.start("mcp", ...flags);
  const send = (/** @type {object} */ it) =>
    mcp.child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...it })}\n`);
  const clientInfo = { name: "test", version: "1" };
  send({
    id: 1,
    method: "initialize",
    params: { protocolVersion: "2025-06-18", capabilities: {}, clientInfo },
  });
  await mcp.printed('"id":1');
  send({ method: "notifications/initialized" });
  send({
    id: 2,
    method: "tools/call",
    params: { name: "run_python", arguments: { code: posting(url, "from-mcp") } },
  });
  await click(page.locator(".question", { hasText: "from-mcp" }), "Allow once");
  await mcp.printed("status 200");
  assert.deepEqual(bodies, ["from-shell", "from-mcp"]);
});

test("a guest can neither read a question nor answer it, even with a grant of the state directory", async (t) => {
  const { box, url, bodies, policy, page } = await asking(t);
  const { ended } = box.exec("post.py", posting(url, "waiting"), policy, "--ask-page");
  await sees(page, "waiting");
  const [name] = box.list("home/questions");
  const script = `cat /s/questions/${name}; mkdir -p /s/questions; echo '"once"' > /s/questions/${name}.answer; echo 1 > /s/other`;
  const grant = '[[dir]]\npath = "./home"\nmount = "/s"\naccess = "write"';
  assert.equal((await box.exec("forge.sh", script, grant).ended).stdout, "");
  assert.deepEqual([box.read("home/other"), box.list("home/questions")], ["1\n", [name]]);
  await click(page, "Refuse");
  assert.deepEqual([(await ended).stdout, bodies], ["denied\n", []]);
});
