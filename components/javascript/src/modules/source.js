// A file's text as the engine takes it, and whether it is CommonJS or an ES module.

import { sourceTexts } from "../errors.js";
import { evaluate } from "../native.js";
import { readFileSync } from "../node/fs/sync.js";
import { session } from "../session.js";
import { packageOf } from "./packages.js";
import { stripTypes } from "./typescript.js";

/** What has been read to learn its kind, and has yet to run. */
const sources = new Map();

export const wrap = (text) => `(function (exports, require, module, __filename, __dirname) {${text}\n})`;

/** Returns `{ text }` for an ES module, and `{ wrapper }` for CommonJS. */
export function sourceOf(file) {
  if (!sources.has(file)) {
    const [text, dialect] =
      file === session.file
        ? [session.source, session.dialect]
        : [readFileSync(file, "utf8"), dialectOf(file)];
    sources.set(file, compile(text, file, dialect));
  }
  return sources.get(file);
}

/** As `sourceOf`, to run it. A file that is loaded again is read again. */
export function takeSource(file) {
  const source = sourceOf(file);
  sources.delete(file);
  return source;
}

export function compile(source, file, dialect) {
  let text = source.replace(/^\ufeff/, "").replace(/^#!/, "//");
  if (dialect === "typescript") text = stripTypes(text, file);
  sourceTexts.set(file, text);
  if (dialect === "module" || file.endsWith(".mts")) return { text };
  // As Node does where no package.json decides: what is not valid as CommonJS is an ES module.
  try {
    return { wrapper: evaluate(wrap(dialect === "typescript" ? `"use strict";${text}` : text), file) };
  } catch (error) {
    if (dialect === "commonjs" || !(error instanceof SyntaxError)) throw error;
    return { text };
  }
}

export function dialectOf(file) {
  if (/\.[cm]?ts$/.test(file)) return "typescript";
  if (file.endsWith(".cjs")) return "commonjs";
  // `require` takes such a file for CommonJS whatever its package says, and yargs relies on that.
  if (!/\.[^/]*$/.test(file)) return "javascript";
  return file.endsWith(".mjs") || packageOf(file)?.manifest.type === "module" ? "module" : "javascript";
}
