// Reading held changes, and applying or discarding them.

import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { click, exactly, HELD, Sandbox, sees } from "./support.js";

/** @param {import("./support.js").Test} t */
async function threeFiles(t) {
  const box = new Sandbox(t);
  box.write("repo/a", "same\ndraft\n");
  const script = "cd /work; sed -i s/draft/final/ a; echo 1 > b; echo 2 > c";
  const id = await box.run("edit.sh", script, HELD);
  const page = await box.open(`session/${id}/changes`);
  await exactly(page, ".diff .added", 3);
  return { box, id, page };
}

test("the keyboard alone applies a part, and discards the rest", async (t) => {
  const { box, page } = await threeFiles(t);
  const lines = await page.locator(".file").first().locator(".diff > div").allTextContents();
  assert.deepEqual(lines, ["@@ -1,2 +1,2 @@", "11 same", "2-draft", "2+final"]);
  /** @param {string[]} keys */
  const press = async (...keys) => {
    for (const key of keys) await page.keyboard.press(key);
  };
  await press("j", "j", "x", "a");
  await sees(page, "Apply 1 change?");
  // Enter alone is a no.
  await press("Enter");
  await exactly(page, "dialog[open], .toolbar button:disabled", 0);
  assert.deepEqual(box.list("repo"), ["a"]);
  await press("a");
  await sees(page, "Apply 1 change?");
  await press("Tab", "Enter");
  await sees(page, "Applied 1 change.");
  assert.deepEqual([box.list("repo"), box.read("repo/a")], [["a", "b"], "same\ndraft\n"]);
  assert.deepEqual(await exactly(page, ".path", 2), ["/work/a", "/work/c"]);
  assert.deepEqual(await exactly(page, ".added .text", 2), ["final", "2"]);

  await press("d");
  await sees(page, "Discard all held changes?");
  await press("Tab", "Enter");
  await sees(page, "Discarded the held changes.");
  await exactly(page, ".toolbar button", 0);
  assert.deepEqual([box.list("repo"), box.list("home/held")], [["a", "b"], []]);
});

test("changes that are no longer as shown are neither applied nor discarded", async (t) => {
  const { box, id, page } = await threeFiles(t);
  // While the question is on the screen, the second file of the list becomes another.
  await page.getByRole("checkbox", { name: "/work/b" }).check();
  await click(page, "Apply 1 chosen");
  await sees(page, "Apply 1 change?");
  assert.equal((await box.start("changes", "apply", id, "--only", "a").ended).status, 0);
  await click(page, "Apply");
  await sees(page, "no longer as they were shown");
  await click(page, "Discard all");
  const refusal = page.waitForResponse("**/discard");
  await click(page, "Discard");
  assert.equal((await refusal).status(), 409);
  assert.deepEqual([box.list("repo"), box.list("home/held")], [["a"], [id]]);

  await page.reload();
  await click(page, "Apply all");
  await click(page, "Apply");
  await sees(page, "Applied 2 changes.");
  assert.deepEqual(box.list("repo"), ["a", "b", "c"]);
});

test("a conflict is told, and applies nothing", async (t) => {
  const { box, page } = await threeFiles(t);
  box.write("repo/a", "mine\n");
  await click(page, "Apply all");
  await click(page, "Apply");
  await sees(page, "/work/a has changed since");
  assert.deepEqual([box.list("repo"), box.read("repo/a")], [["a"], "mine\n"]);
});

test("held changes whose log is gone are shown whole", async (t) => {
  const { box, id, page } = await threeFiles(t);
  fs.rmSync(box.path(`home/sessions/${id}`), { recursive: true });
  await page.reload();
  await sees(page, "SEAL NOT VERIFIED");
  await sees(page, "diff --git a/c b/c");
  assert.deepEqual(await exactly(page, ".added .text", 3), ["final", "1", "2"]);
});

test("modes, links, renames and binary data are told, and so is what comes along", async (t) => {
  const box = new Sandbox(t);
  box.write("repo/old", "kept\n");
  const source = String.raw`
import os
os.chdir("/work")
os.rename("old", "new")
open("run", "w").write("++ b/x\nliteral 5\ndiff --git a/x b/x\n")
os.chmod("run", 0o755)
open("logo.png", "wb").write(b"\0" * 100)
os.symlink("new", "one")
os.symlink("run", "two")`;
  const page = await box.open(`session/${await box.run("edit.py", source, HELD)}/changes`);
  await exactly(page, ".file", 5);
  await page.locator(".file").last().scrollIntoViewIfNeeded();
  for (const text of ["/work/old → /work/new", "(executable)", "(a symbolic link)", "100 bytes of binary"]) {
    await sees(page, text);
  }
  const lines = await exactly(page, ".added .text", 5);
  assert.deepEqual(lines, ["new", "++ b/x", "literal 5", "diff --git a/x b/x", "run"]);
  await click(page, "Apply all");
  await sees(page, "You have not seen all of");
  await click(page, "Cancel");
  await page.getByRole("checkbox", { name: "/work/one" }).check();
  await click(page, "Apply 1 chosen");
  await sees(page, "1 more than you chose");
  await sees(page.locator("dialog[open]"), "/work/two");
  await click(page, "Apply");
  await sees(page, "Applied 2 changes.");
  assert.deepEqual(box.list("repo"), ["old", "one", "two"]);
});

test("a long file and a long line come in pieces, and lose nothing", async (t) => {
  const box = new Sandbox(t);
  const source = String.raw`open("/work/long", "w").write("x\n" * 600 + "€" * 50000 + "end\nlast\n")`;
  const page = await box.open(`session/${await box.run("edit.py", source, HELD)}/changes`);
  const more = page.getByRole("button", { name: "NOT SHOWN" });
  await more.waitFor();
  await click(page, "Apply all");
  await sees(page, "You have not seen all of 1 file.");
  await click(page, "Cancel");
  for (let piece = 0; piece < 3; piece++) await more.click();
  const lines = await exactly(page, ".added .text", 602);
  assert.deepEqual(lines.slice(-2), [`${"€".repeat(50000)}end`, "last"]);
  await click(page, "Apply all");
  await sees(page, "Apply 1 change?");
  await exactly(page, "dialog .notice", 0);
});

test("2,000 files come a page at a time, and can be filtered and chosen together", async (t) => {
  const box = new Sandbox(t);
  const source = 'for n in range(2000): open(f"/work/{n:04}", "w").write(f"file {n}\\n")';
  const page = await box.open(`session/${await box.run("edit.py", source, HELD)}/changes`);
  await sees(page, "Files 1 to 50 of 2,000");
  await exactly(page, ".file", 50);
  await page.keyboard.press("n");
  await sees(page, "file 50");
  await page.getByRole("searchbox").fill("/work/199");
  await sees(page, "file 1990");
  await page.getByLabel("Choose all that match").check();
  await click(page, "Apply 10 chosen");
  await click(page, "Apply");
  await sees(page, "Files 1 to 50 of 1,990");
  assert.deepEqual(
    box.list("repo"),
    Array.from({ length: 10 }, (_, n) => `199${n}`),
  );
});
