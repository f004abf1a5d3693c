// `node` as a process, which takes what to run from its arguments.

import { parse } from "acorn";
import path from "path-browserify";
import { withCode } from "../errors.js";
import { standIn } from "../modules/commonjs.js";
import { runMain } from "../modules/esm.js";
import { adviceOn } from "../modules/packages.js";
import { resolveImport } from "../modules/resolve-import.js";
import { findPath } from "../modules/resolve-require.js";
import { compile, dialectOf } from "../modules/source.js";
import { out, wasi } from "../native.js";
import { readFileSync } from "../node/fs/sync.js";
import process from "../node/process.js";
import { namePatterns } from "../node/test.js";
import { runNpm } from "../npm/main.js";
import { writeOutput } from "../output.js";
import { readStrings, session } from "../session.js";
import { loadEnvFiles } from "./env-file.js";
import { USAGE, UsageError, parseFlags, parseOptionsVariable } from "./flags.js";
import { runInline } from "./inline.js";
import { runTests } from "./tests.js";

const BAD_USAGE = 9;
/** WASI's type of file for a terminal. */
const CHARACTER_DEVICE = 2;

export function runArguments(onSettled, onError) {
  const [program, ...words] = readStrings("args");
  if (["npm", "npx"].includes(path.basename(program))) return runNpm(path.basename(program), words);
  const command = readCommand();
  const { flags, given, rest } = command;
  if (flags["--version"] || flags["--help"]) {
    writeOutput(1, flags["--version"] ? `${process.version}\n` : USAGE);
    return onSettled();
  }
  if (flags["--test"]) {
    const execArgv = given.filter(({ name }) => name !== "--test").flatMap(({ words }) => words);
    const [timeout, wantsTypes] = [
      Number(flags["--test-timeout"]?.at(-1) ?? 0),
      flags["--experimental-strip-types"],
    ];
    return runTests(rest, { execArgv, timeout, wantsTypes }).then(onSettled, onError);
  }

  const base = standIn(path.resolve("[preload]"));
  flags["--require"]?.forEach((request) => base.require(request));
  const run = () => runProgram(command, onSettled, onError);
  if (!flags["--import"]) return run();
  importEach(flags["--import"], base.filename)
    .then(run)
    .catch((error) => (onSettled(), onError(error)));
}

/** Also tells `process` of it. */
function readCommand() {
  const [argv0, ...words] = readStrings("args");
  try {
    const { flags, given, rest } = parseFlags(words);
    loadEnvFiles(flags["--env-file"], flags["--env-file-if-exists"]);
    const { NODE_OPTIONS } = process.env;
    for (const [name, values] of Object.entries(NODE_OPTIONS ? parseOptionsVariable(NODE_OPTIONS) : {}))
      flags[name] = [...values, ...(flags[name] ?? [])];
    const code = flags["--eval"]?.at(-1);
    const hasFile = code === undefined && !["-", "/dev/stdin", undefined].includes(rest[0]);
    if (code === undefined && !rest.length && !["--test", "--help", "--version"].some((name) => flags[name]))
      requireNoTerminal();

    session.dialect = "javascript";
    process.argv = [process.execPath, ...(hasFile ? [path.resolve(rest[0]), ...rest.slice(1)] : rest)];
    Object.assign(process, { argv0, execArgv: given.flatMap((flag) => flag.words) });
    if (code !== undefined) process._eval = code;
    if (flags["--title"]) process.title = flags["--title"].at(-1);
    if (flags["--no-warnings"]) process.emitWarning = () => {};
    namePatterns.push(...(flags["--test-name-pattern"] ?? []).map(patternOf));
    return { flags, given, rest, code, hasFile };
  } catch (error) {
    if (!(error instanceof UsageError)) throw error;
    writeOutput(2, `${argv0}: ${error.message}\n`);
    return process.reallyExit(BAD_USAGE);
  }
}

function requireNoTerminal() {
  if (wasi.fd_fdstat_get(0, out) === 0 && out[0] === CHARACTER_DEVICE)
    throw new UsageError("the sandbox has no prompt; use -e, -p or a script");
}

const patternOf = (text) => new RegExp(...(/^\/(.*)\/([a-z]*)$/.exec(text)?.slice(1) ?? [text]));

async function importEach(specifiers, importer) {
  for (const specifier of specifiers) await import(resolveImport(specifier, importer));
}

function runProgram({ flags, code, hasFile }, onSettled, onError) {
  const type = flags["--input-type"]?.at(-1);
  const name = hasFile ? findScript(process.argv[1]) : code === undefined ? "[stdin]" : "[eval]";
  const source = code ?? readFileSync(hasFile ? name : 0, "utf8");
  if (flags["--check"]) {
    onSettled();
    check(source, name, hasFile ? dialectOf(name) : (type?.replace(/.*-/, "") ?? "javascript"));
  } else if (hasFile) {
    Object.assign(session, { path: name, source, dialect: dialectOf(name) });
    runMain(onSettled, onError);
  } else runInline(source, name, { type, prints: flags["--print"] }, onSettled, onError);
}

function findScript(wanted) {
  // A search from TypeScript tries its endings too.
  const typed = { condition: "require", parent: path.resolve("_.ts") };
  const found = findPath(wanted, []) || (!/\.[cm]?js$/.test(wanted) && findPath(wanted, [], typed));
  if (found) return found;
  const error = new Error(`Cannot find module '${wanted}'${adviceOn(wanted)}`);
  throw withCode(error, "MODULE_NOT_FOUND", { requireStack: [] });
}

function check(source, file, dialect) {
  const { text } = compile(source, file, dialect);
  try {
    // The engine cannot compile an ES module without loading what it imports.
    if (text !== undefined) parse(text, { ecmaVersion: "latest", sourceType: "module" });
  } catch (error) {
    if (!error.loc) throw error;
    const place = `${file}:${error.loc.line}:${error.loc.column + 1}`;
    writeOutput(2, `SyntaxError: ${error.message.replace(/ \(\d+:\d+\)$/, "")}\n    at ${place}\n`);
    process.exitCode = 1;
  }
}
