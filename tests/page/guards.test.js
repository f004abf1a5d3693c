// Who may use the page, and what a guest's text can do there.

import assert from "node:assert/strict";
import { test } from "node:test";
import { allowing, click, exactly, HELD, posting, Sandbox, sees } from "./support.js";

test("it listens only on loopback, and ends at a signal", async (t) => {
  const box = new Sandbox(t);
  const { status, stderr } = await box.start("review", "--listen", "0.0.0.0:0").ended;
  assert.equal(status, 125);
  assert.match(stderr, /not loopback/);
  const { child, ended } = await box.review();
  assert.match(box.origin, /^http:\/\/127\.0\.0\.1:/);
  child.kill("SIGINT");
  assert.equal((await ended).status, 130);
});

test("only the link lets a browser in, and its secret stays out of the address and of other ports", async (t) => {
  const box = new Sandbox(t);
  await box.run("mine.sh", "true", "");
  const page = await box.open();
  await sees(page, "mine.sh");
  assert.equal(page.url(), `${box.origin}/#/`);
  await page.reload();
  await sees(page, "mine.sh");
  assert.deepEqual(await page.context().cookies(), []);

  const stranger = await box.stranger();
  for (const fragment of ["", `#secret=${"0".repeat(64)}`]) {
    await stranger.goto("about:blank");
    await stranger.goto(`${box.origin}/${fragment}`);
    await sees(stranger, "open the link that");
    await exactly(stranger, ".session", 0);
  }
  await stranger.goto(`${box.origin}/#secret=${box.secret}`);
  await sees(stranger, "mine.sh");
  await stranger.goto((await box.server()).url);
  assert.equal(await stranger.evaluate(() => localStorage.length + document.cookie.length), 0);
});

test("an apply needs the secret, the server's own name and its own origin", async (t) => {
  const box = new Sandbox(t);
  const id = await box.run("edit.sh", "echo new > /work/a", HELD);
  await box.review();
  const { digest } = (await box.call(`/api/sessions/${id}/changes`)).json();
  const port = new URL(box.origin).port;
  const apply = async (/** @type {Record<string, string>} */ headers) =>
    (await box.call(`/api/sessions/${id}/apply`, { body: { digest }, headers })).status;
  assert.equal(await apply({ authorization: "" }), 401);
  assert.equal(await apply({ authorization: `Bearer ${box.secret}0` }), 401);
  for (const host of [`rebound.test:${port}`, "127.0.0.1:1", "localhost"])
    assert.equal(await apply({ host }), 403);
  for (const origin of ["null", "http://127.0.0.1:1", `https://127.0.0.1:${port}`, `${box.origin}.test`]) {
    assert.equal(await apply({ origin }), 403);
  }
  assert.equal((await box.call(`/api/sessions/${id}/apply`)).status, 400);
  assert.deepEqual(box.list("repo"), []);
  assert.equal(await apply({ host: `localhost:${port}`, origin: `http://localhost:${port}` }), 200);
  assert.equal(box.read("repo/a"), "new\n");
});

test("another site cannot call it, frame it or reach it under its own name", async (t) => {
  const box = new Sandbox(t);
  await box.review();
  const page = await box.stranger();
  const call = () =>
    page.evaluate(
      ([origin, secret]) =>
        fetch(`${origin}/api/held`, { headers: { authorization: `Bearer ${secret}` } }).then(
          (response) => response.status,
          () => "blocked",
        ),
      [box.origin, box.secret],
    );
  assert.equal((await page.goto(box.origin.replace("127.0.0.1", "rebound.test")))?.status(), 403);
  await page.goto((await box.server()).url);
  assert.equal(await call(), "blocked");
  await page.setContent(`<iframe src="${box.origin}/"></iframe>`);
  assert.match(page.frames()[1]?.url() ?? "", /^chrome-error:/);
  await page.goto(box.origin);
  assert.equal(await call(), 200);
});

test("the browser itself refuses markup from a string, and any request elsewhere", async (t) => {
  const box = new Sandbox(t);
  const [other, page] = [await box.server(), await box.stranger()];
  const attempt = () =>
    page.evaluate(async (url) => {
      const attempts = [
        async () => document.body.insertAdjacentHTML("beforeend", "<b>"),
        () => fetch(`${url}/a`, { mode: "no-cors" }),
      ];
      return (await Promise.allSettled(attempts.map((it) => it()))).map(({ status }) => status);
    }, other.url);
  await box.review();
  await page.goto(box.origin);
  assert.deepEqual(await attempt(), ["rejected", "rejected"]);
  assert.deepEqual(other.bodies, []);
  await page.goto(other.url);
  assert.deepEqual(await attempt(), ["fulfilled", "fulfilled"]);
});

test("a malformed request gets an error, and no file", async (t) => {
  const box = new Sandbox(t);
  const id = await box.run("edit.sh", "echo new > /work/a", HELD);
  await box.review();
  const session = `/api/sessions/${id}`;
  const { digest } = (await box.call(`${session}/changes`)).json();
  for (const target of [
    "/api/sessions/last/changes",
    "/api/sessions/..%2fkeys/record",
    "/api/sessions?since=soon",
    `${session}/timeline?view=none`,
    `${session}/record?at=-1`,
    `${session}/record?at=18446744073709551615`,
    `${session}/diff?digest=${digest}&file=1`,
    `${session}/diff?digest=${digest}&at=99999`,
  ]) {
    assert.equal((await box.call(target)).status, 400, target);
  }
  for (const files of [[], [1], ["/work/a"]]) {
    assert.equal((await box.call(`${session}/apply`, { body: { digest, files } })).status, 400);
  }
  assert.equal((await box.call("/api/questions/..%2fkeys%2faudit.json")).status, 409);
  assert.equal((await box.call("/..%2fpolicy/schema.json")).status, 404);
  assert.deepEqual(box.list("repo"), []);
  assert.equal((await box.call(`${session}/diff?digest=${digest}`)).status, 200);
});

test("all that a guest chose is inert text, on every screen", async (t) => {
  const box = new Sandbox(t);
  const markup = "<img src=x onerror=alert(1)>";
  const hostile = `${markup}\u202e\x1b[2J\u200b\u2066\r`;
  const { url } = await box.server();
  const source = `
import os
hostile = ${JSON.stringify(hostile)}
print(hostile)
open("/work/" + hostile + "\\nb", "wb").write(hostile.encode() + b"\\xff\\n</div><script>alert(1)</script>\\n")
os.path.exists("/elsewhere" + hostile)
class Figure:
    def _repr_png_(self): return b"\\x89PNG\\r\\n\\x1a\\n<script>alert(1)</script>"
display(Figure())
${posting(url, hostile)}`;
  const page = await box.open("approvals");
  const policy = `${allowing(url)}ask = true\n${HELD}`;
  const running = box.run(`${markup}\u202e.py`, source, policy, "--ask-page", "--trigger", hostile);
  /** @param {string} where */
  async function isInert(where) {
    await sees(page.locator(where), markup);
    await sees(page.locator(where), "\\u{202e}");
    assert.doesNotMatch(await page.content(), /(?![\n\t])[\p{Cc}\p{Cf}]/u);
    await exactly(page, 'body script, img[src="x"]', 0);
  }
  await isInert(".question .quoted");
  await click(page, "Allow once");
  const id = await running;

  await page.keyboard.press("s");
  await isInert(".session");
  await page.goto(`${box.origin}/#/session/${id}`);
  await isInert("h1");
  await isInert('[data-verb="write"]');
  await page.locator(".figure img").waitFor({ state: "attached" });
  await page.locator('[data-verb="response"] .verb').click();
  await isInert(".record");
  await page.keyboard.press("c");
  await isInert(".diff .added");
  await sees(page, "\\xff");
  await isInert(".path");
  await page.getByRole("checkbox", { name: markup }).check();
  await click(page, "Apply 1 chosen");
  await isInert("dialog[open]");
  await exactly(page, "dialog[open] .quoted > div", 1);
  await click(page, "Apply");
  await sees(page, "Applied 1 change.");
  assert.deepEqual(box.list("repo"), [`${hostile}\nb`]);
});
