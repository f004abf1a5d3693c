// A file's text as the engine takes it, and whether it is CommonJS or an ES module.

import { sourceTexts } from "../errors.js";
import { evaluate } from "../native.js";
import { readFileSync } from "../node/fs/sync.js";
import { session } from "../session.js";
import { packageOf } from "./resolve.js";
import { stripTypes } from "./typescript.js";

const sources = new Map();

/** Returns `{ text }` for an ES module, and `{ wrapper }` for CommonJS. */
export function sourceOf(file) {
  if (!sources.has(file)) sources.set(file, prepare(file));
  return sources.get(file);
}

function prepare(file) {
  const isMain = file === session.file;
  const dialect = isMain ? session.dialect : dialectOf(file);
  let text = (isMain ? session.source : readFileSync(file, "utf8"))
    .replace(/^\ufeff/, "")
    .replace(/^#!/, "//");
  if (dialect === "typescript") text = stripTypes(text, file);
  sourceTexts.set(file, text);
  if (dialect === "module" || file.endsWith(".mts")) return { text };
  // As Node does where no package.json decides: what is not valid as CommonJS is an ES module.
  try {
    const strict = dialect === "typescript" ? '"use strict";' : "";
    return {
      wrapper: evaluate(
        `(function (exports, require, module, __filename, __dirname) {${strict}${text}\n})`,
        file,
      ),
    };
  } catch (error) {
    if (dialect === "commonjs" || !(error instanceof SyntaxError)) throw error;
    return { text };
  }
}

function dialectOf(file) {
  if (/\.[cm]?ts$/.test(file)) return "typescript";
  if (file.endsWith(".cjs")) return "commonjs";
  return file.endsWith(".mjs") || packageOf(file)?.manifest.type === "module" ? "module" : "javascript";
}
