// The tarball, alone in a new project, and the examples of the manual.

import assert from "node:assert/strict";
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { resolve } from "node:path";
import { test } from "node:test";
import { execute, INHERITED, node, scratch } from "./support.js";

const { CLONE, TARBALL } = process.env;

const examplesOf = (page) =>
  Array.from(
    readFileSync(`${CLONE}/${page}`, "utf8").matchAll(/^```js\n(.*?)^```/gms),
    ([, source]) => source,
  );

test("once installed, it runs the README's example with no other tool on the machine", async (t) => {
  const cwd = scratch();
  writeFileSync(`${cwd}/package.json`, "{}");
  const flags = ["--prefer-offline", "--no-audit", "--no-fund"];
  const installed = await execute(t, "npm", ["install", ...flags, TARBALL], { cwd, env: INHERITED });
  assert.equal(installed.status, 0, installed.stderr);

  mkdirSync(`${cwd}/bin`);
  symlinkSync(process.execPath, `${cwd}/bin/node`);
  const PATH = `${cwd}/bin:${cwd}/node_modules/.bin`;
  const alone = { cwd, env: { PATH, WASMHOST_HOME: `${cwd}/home`, WASMHOST_QUIET: "1" } };

  writeFileSync(`${cwd}/task.toml`, "[limits]\ntimeout = '60s'");
  writeFileSync(`${cwd}/example.mjs`, examplesOf("README.md")[0]);
  assert.deepEqual(await execute(t, "node", ["example.mjs"], alone), {
    stdout: "42\n\n",
    stderr: "",
    status: 0,
  });

  const line = `node -e "console.log(7)" | sed s/7/8/`;
  const source = `require("wasmhost-sandbox").run('${line}', { language: "bash" })`;
  writeFileSync(`${cwd}/example.cjs`, `${source}.then((report) => console.log(report.summary()))`);
  assert.equal((await execute(t, "node", ["example.cjs"], alone)).stdout, "8\n");

  const input = "print('hi'); raise SystemExit(3)";
  const done = await execute(t, "wasmhost", ["exec", "-", "--language", "python"], { ...alone, input });
  assert.deepEqual([done.stdout, done.status], ["hi\n", 3], done.stderr);
  assert.match((await node(t, `import "wasmhost-sandbox/ai"`, alone)).stderr, /Cannot find package 'ai'/);

  writeFileSync(`${cwd}/plant.toml`, "[[dir]]\npath = 'node_modules'\naccess = 'write'");
  const plant = "echo x >>wasmhost-sandbox/dist/index.js; rm wasmhost-sandbox/*.node; echo x >beside";
  const planted = await execute(t, "wasmhost", ["shell", "--policy", "plant.toml", "-c", plant], alone);
  assert.equal(planted.stderr.match(/wasmhost: denied/g).length, 2);
  assert.equal(readFileSync(`${cwd}/node_modules/beside`, "utf8"), "x\n");
});

test("each example of the manual prints what its comments say", async (t) => {
  const examples = examplesOf("docs/node.md");
  assert.equal(examples.length, 5);
  const asking = `import { modelThatRuns } from "./mock-model.js";
    console.log(await ask(modelThatRuns({ language: "python", code: "6 * 7" }), "Go.", {})); // 42\n`;
  for (const example of examples) {
    const cwd = scratch();
    mkdirSync(`${cwd}/repo`);
    const source = example.includes("function ask") ? example + asking : example;
    const expected = Array.from(source.matchAll(/console\.log.* \/\/ (.*\n)/g), ([, line]) => line).join("");
    const done = await node(t, `process.chdir(${JSON.stringify(cwd)});\n${source}`);
    assert.deepEqual(done, { stdout: expected, stderr: "", status: 0 });
  }
});

test("its types accept a right use, and refuse a wrong one", async (t) => {
  const flags = [
    "--ignoreConfig",
    "--noEmit",
    "--strict",
    "--module",
    "nodenext",
    "--target",
    "es2022",
    "--types",
    "node",
  ];
  for (const more of [["usage.ts"], ["--skipLibCheck", "usage-ai.ts"]]) {
    const done = await execute(t, resolve("../node_modules/.bin/tsc"), [...flags, ...more]);
    assert.equal(done.status, 0, done.stdout);
  }
});
