// `node --test`: finds the files, runs each as a process, and adds up their reports.

import path from "path-browserify";
import { isDirectory, isFile } from "../modules/packages.js";
import childProcess from "../node/child-process/index.js";
import { readdirSync } from "../node/fs/sync.js";
import readline from "../node/readline.js";

const [JAVASCRIPT, TYPESCRIPT] = [/\.[cm]?js$/, /(?<!\.d)\.[cm]?ts$/];
const TEST_NAME = /^(test|test-.+|.+[._-]test)\.[^.]+$/;
/** How `node:test` ends its report. */
const TOTAL = /^ℹ (tests|pass|fail|skipped) (\d+)$/;

/** Each process gets `execArgv`, and `timeout` milliseconds. */
export async function runTests(paths, { execArgv, timeout, wantsTypes }) {
  const totals = { tests: 0, pass: 0, fail: 0, skipped: 0 };
  const files = (paths.length ? paths : ["."]).flatMap((each) => filesAt(path.resolve(each), wantsTypes));
  for (const file of new Set(files)) {
    for (const [name, count] of Object.entries(await runFile(file, execArgv, timeout))) totals[name] += count;
  }
  for (const [name, count] of Object.entries(totals)) console.log(`ℹ ${name} ${count}`);
  if (totals.fail) process.exitCode = 1;
}

function filesAt(place, wantsTypes) {
  if (isFile(place)) return [place];
  if (!isDirectory(place)) {
    console.error(`Could not find '${place}'`);
    process.exit(1);
  }
  const found = search(place, path.basename(place) === "test").sort();
  // Tests in TypeScript beside others are most often the sources of those.
  const isTyped = wantsTypes || !found.some((file) => JAVASCRIPT.test(file));
  return found.filter((file) => JAVASCRIPT.test(file) || (isTyped && TYPESCRIPT.test(file)));
}

const search = (directory, takesAll) =>
  readdirSync(directory, { withFileTypes: true }).flatMap((entry) => {
    const file = path.join(directory, entry.name);
    if (!entry.isDirectory()) return takesAll || TEST_NAME.test(entry.name) ? [file] : [];
    return entry.name === "node_modules" ? [] : search(file, takesAll || entry.name === "test");
  });

async function runFile(file, execArgv, timeout) {
  const stdio = ["ignore", "pipe", "inherit"];
  const child = childProcess.spawn(process.execPath, [...execArgv, file], { stdio, timeout });
  const counts = { tests: 0, pass: 0, fail: 0 };
  readline.createInterface({ input: child.stdout }).on("line", (line) => {
    const [, name, count] = TOTAL.exec(line) ?? [];
    if (name) counts[name] = Number(count);
    else console.log(line);
  });
  await new Promise((resolve, reject) => child.on("close", resolve).on("error", reject));
  const hasPassed = child.exitCode === 0;
  // A file counts as a test itself if it has none, or fails outside of them.
  if (hasPassed ? counts.tests === 0 : counts.fail === 0) {
    console.log(`${hasPassed ? "✔" : "✖"} ${file}${child.killed ? ` (timed out after ${timeout}ms)` : ""}`);
    counts.tests++;
    counts[hasPassed ? "pass" : "fail"]++;
  }
  return counts;
}
