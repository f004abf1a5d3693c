// A file's text as the engine takes it, and whether it is CommonJS or an ES module.

import { transform } from "sucrase";
import { unsupported } from "../errors.js";
import { evaluate } from "../native.js";
import { readFileSync } from "../node/fs/sync.js";
import { session } from "../session.js";
import { packageOf } from "./resolve.js";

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

/** Lines keep their numbers. */
function stripTypes(text, file) {
  // The stripper would drop a namespace with the values in it.
  if (
    /^(export\s+)?namespace\s+[\w.]+\s*\{(?:(?!^\})[^])*?^\s*export\s+(const|let|var|function|class|enum|async)\b/m.test(
      text,
    )
  ) {
    throw unsupported(
      `${file}: a TypeScript namespace that holds values is not supported; use an object or a module`,
    );
  }
  if (/^\s*@[\w.]+(\(.*\))?\s*\n\s*(export\s+)?(class\s|async\s|\w+\s*\()/m.test(text)) {
    throw unsupported(`${file}: decorators are not supported; call the function yourself`);
  }
  return transform(text, { transforms: ["typescript"], disableESTransforms: true, filePath: file }).code;
}
