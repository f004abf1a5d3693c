// `--env-file`.

import { readFileSync } from "../node/fs/sync.js";
import { writeOutput } from "../output.js";
import { UsageError } from "./flags.js";

/** A quoted value may span lines. Any other ends at a comment. */
const ASSIGNMENT =
  /^[ \t]*(?:export[ \t]+)?([^\s=#]+)[ \t]*=[ \t]*(?:"([^"]*)"|'([^']*)'|`([^`]*)`|([^#\n]*))/gm;

/** A later file wins over an earlier one, and the environment over both. */
export function loadEnvFiles(required = [], optional = []) {
  const variables = new Map();
  for (const file of [...required, ...optional]) {
    const text = read(file, required.includes(file)).replaceAll("\r", "");
    for (const [, name, double, single, backtick, bare] of text.matchAll(ASSIGNMENT))
      variables.set(name, double?.replaceAll("\\n", "\n") ?? single ?? backtick ?? bare.trim());
  }
  for (const [name, value] of variables) if (!Object.hasOwn(process.env, name)) process.env[name] = value;
}

function read(file, isRequired) {
  try {
    return readFileSync(file, "utf8");
  } catch (error) {
    if (error.code !== "ENOENT") throw new UsageError(error.message);
    if (isRequired) throw new UsageError(`${file}: not found`);
    writeOutput(2, `${file} not found. Continuing without it.\n`);
    return "";
  }
}
