// ES modules, which the engine links and runs. It asks here for their names and their text.

import path from "path-browserify";
import { runJob } from "../loop.js";
import { pathToFileURL } from "../node/url.js";
import { session } from "../session.js";
import { createRequire, load } from "./commonjs.js";
import { resolve } from "./resolve.js";
import { sourceOf } from "./source.js";

/** How generated text reaches the runtime. */
const BRIDGE = 'globalThis[Symbol.for("wasmhost.modules")]';

Object.defineProperty(globalThis, Symbol.for("wasmhost.modules"), {
  value: {
    load,
    describe: (meta, file) =>
      Object.assign(meta, {
        url: pathToFileURL(file).href,
        filename: file,
        dirname: path.dirname(file),
        main: file === session.file,
        resolve: (specifier) =>
          resolve(specifier, file, false).replace(/^\/.*/, (found) => pathToFileURL(found).href),
      }),
  },
});

export function runMain(onSettled, onError) {
  session.file = path.resolve(session.directory, session.path);
  if (sourceOf(session.file).wrapper) {
    onSettled();
    load(session.file);
    return;
  }
  if (session.dialect === "typescript") {
    // Its usual runners compile it to CommonJS, so scripts mix the two.
    const module = { exports: {} };
    const require = Object.assign(createRequire(session.file), { main: module });
    Object.assign(globalThis, {
      module,
      require,
      __filename: session.file,
      __dirname: path.dirname(session.file),
    });
  }
  import(session.file).then(onSettled, (error) => (onSettled(), onError(error)));
  // A module runs as a promise job, so its jobs come before its ticks.
  while (runJob());
}

export const resolveForEngine = (specifier, parent) =>
  specifier === session.file ? specifier : resolve(specifier, parent, false);

export function loadForEngine(file) {
  const name = JSON.stringify(file);
  const text = file.startsWith("node:") || file.endsWith(".json") ? undefined : sourceOf(file).text;
  if (text !== undefined)
    return text.includes("import.meta") ? `${BRIDGE}.describe(import.meta, ${name}); ${text}` : text;

  // Only running CommonJS tells the names that it exports.
  const exports = load(file);
  const names = file.endsWith(".json") ? [] : Object.keys(Object(exports)).filter((key) => key !== "default");
  const each = names.map(
    (key, index) =>
      `const _${index} = m[${JSON.stringify(key)}]; export { _${index} as ${JSON.stringify(key)} };`,
  );
  return `const m = ${BRIDGE}.load(${name}); export default m; ${each.join("")}`;
}
