// Finding a session, and reading what it did.

import assert from "node:assert/strict";
import { test } from "node:test";
import { allowing, click, exactly, HELD, posting, Sandbox, sees } from "./support.js";

const PNG =
  "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";
const FIGURE = `
import base64
class Figure:
    def _repr_png_(self): return base64.b64decode("${PNG}")
display(Figure())
`;

test("a search finds sessions by their words, and by what they did", async (t) => {
  const box = new Sandbox(t);
  box.write("repo/my notes", "private");
  const { url } = await box.server();
  await box.run("reader.sh", "cat '/work/my notes'", HELD, "--trigger", "ticket 7");
  await box.run("sender.py", posting(url, "hi"), allowing(url));
  await box.run("refused.py", posting(url, "hi"), "");
  const page = await box.open();
  await exactly(page, ".session", 3);
  for (const [typed, name] of Object.entries({
    ticket: "reader.sh",
    "is:denied": "refused.py",
    "send host:127.0.0.1": "sender.py",
    'read:"/work/my n*" since:1h': "reader.sh",
  })) {
    await page.getByRole("searchbox").fill(typed);
    await page.locator(".session:only-child", { hasText: name }).waitFor();
  }
  for (const key of ["Escape", "?"]) await page.keyboard.press(key);
  await click(page, "Close");
  for (const key of ["j", "Enter"]) await page.keyboard.press(key);
  await page.getByRole("heading", { name: "reader.sh" }).waitFor();
});

test("a timeline has commands, what each request sent, denials with their fix, and figures", async (t) => {
  const box = new Sandbox(t);
  const { url } = await box.server();
  box.write("repo/job.py", posting(url, "first") + posting(url, "second") + FIGURE);
  const script = `python /work/job.py; curl -X DELETE ${url}/all; true`;
  const page = await box.open(`session/${await box.run("job.sh", script, allowing(url) + HELD)}`);
  await sees(page, "seal verified");
  await sees(page.locator(".command"), "python /work/job.py");
  await sees(page.locator('[data-verb="write"]'), "status 200");
  await click(page, "Requests");
  await exactly(page, ".command", 0);
  assert.deepEqual(await exactly(page, ".event .quoted", 2), ["first", "second"]);
  await page.locator('[data-verb="request"] .verb').first().click();
  await sees(page.locator(".record"), "user-agent");
  await click(page, "Denials");
  await sees(page.locator(".alarming .quoted"), "[[http]]");
  await exactly(page, ".event:not(.alarming)", 0);
  await click(page, "Figures");
  await page.locator(".figure img").waitFor();
  assert.equal(await page.locator(".figure img").getAttribute("src"), `data:image/png;base64,${PNG}`);
});

test("a figure is shown only if it is the one in the log", async (t) => {
  const box = new Sandbox(t);
  const full = await box.run("full.py", FIGURE, '[audit]\npayloads = "full"', "--outputs", "elsewhere");
  const saved = await box.run("saved.py", FIGURE, "");
  box.write(`home/sessions/${saved}/${saved}-1.png`, "x".repeat(atob(PNG).length));
  const page = await box.open(`session/${saved}`);
  await sees(page, "It was not kept");
  await page.goto(`${box.origin}/#/session/${full}`);
  await page.locator(".figure img").waitFor();
});

test("a table is shown as one, and a type that could hold a script is not shown", async (t) => {
  const box = new Sandbox(t);
  const id = await box.run("a.py", FIGURE, "");
  const name = `home/sessions/${id}.jsonl`;
  /** @type {(mime: string, text: string) => void} */
  const displaying = (mime, text) => {
    const [call, args] = ["wasmhost:display/outputs#show", { mime, data: { text } }];
    box.write(name, `${JSON.stringify({ seq: 0, ns: 0, kind: "call", call, args, result: null })}\n`);
  };
  displaying("text/csv", ',name\r\n1,"<b>, ""quoted"""\r\n2,\r\n');
  const page = await box.open(`session/${id}`);
  assert.deepEqual(await exactly(page, "th, td", 6), ["", "name", "1", '<b>, "quoted"', "2", ""]);
  displaying("image/svg+xml", "<svg/>");
  await page.reload();
  await sees(page, "It was not kept");
});

test("the seal's state follows the log", async (t) => {
  const box = new Sandbox(t);
  const id = await box.run("a.sh", "echo honest", "");
  const name = `home/sessions/${id}.jsonl`;
  const [log, page] = [box.read(name), await box.open(`session/${id}`)];
  await sees(page, `seal verified, ${log.split("\n").length - 1} records`);
  box.write(name, log.replaceAll("honest", "forged"));
  await page.reload();
  await sees(page, "SEAL NOT VERIFIED");
  box.write(name, `${log.slice(0, -200)}\n`);
  await page.reload();
  await sees(page.locator(".seal"), "UNSEALED");
  await sees(page, "DAMAGED");
});

test("a running session's timeline grows, and is sealed at its end", async (t) => {
  const box = new Sandbox(t);
  box.write("live.sh", "echo before; read line; echo $line");
  const { child, printed } = box.start("exec", "live.sh");
  await printed("before");
  const page = await box.open(`session/${box.list("home/sessions")[0]?.replace(".jsonl", "")}`);
  await sees(page, "not sealed yet");
  await sees(page, "before");
  child.stdin.end("afterwards\n");
  await sees(page.locator('[data-verb="write"]'), "afterwards");
  await sees(page, "seal verified");
  await exactly(page, '[data-verb="end"]', 1);
});

test("a long log comes a page at a time, and is searched to its end", async (t) => {
  const box = new Sandbox(t);
  const source = 'import time\nfor n in range(30000): time.time()\nprint("The" + " Needle")';
  const page = await box.open(`session/${await box.run("long.py", source, "")}`);
  await sees(page, "The Needle");
  await click(page, "Every call");
  const first = await exactly(page, ".event", 200);
  await click(page, "Next");
  assert.notDeepEqual(await exactly(page, ".event", 200), first);
  await click(page, "Previous");
  assert.deepEqual(await exactly(page, ".event", 200), first);
  await click(page, "Last");
  await exactly(page, '[data-verb="end"]', 1);
  await page.getByRole("searchbox").fill("the needle");
  await page.locator(".event:only-child", { hasText: "The Needle" }).waitFor();
});
