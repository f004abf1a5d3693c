// Node's search for a module's file.

import path from "path-browserify";
import { exports as matchExports, imports as matchImports } from "resolve.exports";
import { withCode } from "../errors.js";
import { readFileSync, statSync } from "../node/fs/sync.js";
import { fileURLToPath } from "../node/url.js";
import { isGranted } from "../session.js";
import { builtins } from "./builtins.js";

const EXTENSIONS = ["", ".js", ".json", ".ts", ".cjs", ".mjs", "/index.js", "/index.json", "/index.ts"];
const LACKING = /^(cluster|diagnostics_channel|domain|http2|inspector|repl|wasi)$/;
const NO_PACKAGES =
  "the sandbox cannot install packages; use Node's own modules and fetch, or a pure-JavaScript package in a granted node_modules";

/** Returns `node:NAME` or an absolute path. */
export function resolve(specifier, parent, isRequire) {
  const name = specifier.replace(/^node:/, "");
  if (Object.hasOwn(builtins, name) && (name !== "test" || name !== specifier)) return `node:${name}`;
  const directory = path.dirname(path.resolve(parent));
  const isPath = /^(\.\.?(\/|$)|\/|file:)/.test(specifier);
  const found = isPath
    ? findFile(specifier.startsWith("file:") ? fileURLToPath(specifier) : path.resolve(directory, specifier))
    : findInPackages(specifier, directory, isRequire);
  if (found?.endsWith(".node"))
    throw new Error(
      `Cannot load '${specifier}': the sandbox runs no native addons; use a pure-JavaScript package`,
    );
  if (found) return found;
  const advice = isPath
    ? `from ${parent}`
    : name === specifier && !LACKING.test(name)
      ? `(${NO_PACKAGES})`
      : "(the sandbox lacks this part of Node; do without it)";
  throw withCode(
    new Error(`Cannot find module '${specifier}' ${advice}`),
    isRequire ? "MODULE_NOT_FOUND" : "ERR_MODULE_NOT_FOUND",
  );
}

/** The nearest `package.json` above `file`, and its directory. */
export function packageOf(file) {
  for (const directory of grantedAncestors(path.dirname(file))) {
    const manifest = readManifest(directory);
    if (manifest) return { directory, manifest };
  }
}

/** Looking above the grants would be reported as a denial. */
export function* grantedAncestors(directory) {
  for (; isGranted(directory); directory = path.dirname(directory)) {
    yield directory;
    if (directory === "/") return;
  }
}

const isFile = (file) => statSync(file, { throwIfNoEntry: false })?.isFile();

function readManifest(directory) {
  const file = path.join(directory, "package.json");
  return isFile(file) ? JSON.parse(readFileSync(file, "utf8")) : undefined;
}

function findFile(stem) {
  if (!isGranted(stem)) return isFile(stem) ? stem : undefined;
  // TypeScript imports `./a.ts` as `./a.js`.
  const candidates = [
    ...EXTENSIONS.map((extension) => stem + extension),
    stem.replace(/\.([cm]?)js$/, ".$1ts"),
  ];
  return candidates.find(isFile);
}

function findInPackages(specifier, from, isRequire) {
  if (specifier.startsWith("#")) {
    const own = packageOf(path.join(from, "_"));
    const target = own && matchImports(own.manifest, specifier, { require: isRequire })?.[0];
    return target && resolve(target, path.join(own.directory, "_"), isRequire);
  }
  const [, name, rest] = /^((?:@[^/]*\/)?[^/]*)(.*)$/.exec(specifier);
  for (const directory of grantedAncestors(from)) {
    const root = path.join(directory, "node_modules", name);
    const manifest = readManifest(root);
    const target = manifest?.exports
      ? matchExports(manifest, `.${rest}`, { require: isRequire })[0]
      : rest || manifest?.main || ".";
    const found = findFile(path.join(root, target));
    if (found) return found;
  }
}
