// Node's search for what `require` names.

import path from "path-browserify";
import { withCode, wrongType } from "../errors.js";
import os from "../node/os.js";
import { session } from "../session.js";
import { builtinNamed, requireKnown } from "./builtins.js";
import { extensions } from "./commonjs.js";
import { resolveExports, resolveImports, resolveSelf } from "./package-maps.js";
import { adviceOn, ancestors, isDirectory, isFile, loadable, packageOf, readManifest } from "./packages.js";

const isRelative = (request) => /^\.\.?(\/|$)/.test(request);

/** As its usual runners do, TypeScript finds more files than Node, with `import` too. */
export const isTyped = (parent) => session.dialect === "typescript" || /\.[cm]?ts$/.test(parent);

/** Returns an absolute path, or `request` itself for a built-in module. */
export function resolveRequire(request, parent, options) {
  if (typeof request !== "string") throw wrongType("request", "string", request);
  if (request.startsWith("node:")) requireKnown(request);
  if (builtinNamed(request)) return request;
  const search = { condition: "require", parent: parent?.filename ?? path.resolve("_") };
  const mapped =
    request.startsWith("#") && packageOf(search.parent)?.manifest.imports != null
      ? resolveImport(request, search)
      : !/^[./]/.test(request) && resolveSelf(request, search);
  const found = mapped ? existing(mapped) : findPath(request, startsFor(request, parent, options), search);
  if (found) return found;

  const requireStack = [];
  for (let module = parent; module; module = module.parent) requireStack.push(module.filename ?? module.id);
  const wanted = isRelative(request) ? path.resolve(search.parent, "..", request) : request;
  const lines = [`Cannot find module '${request}'${adviceOn(wanted)}`, "Require stack:"];
  const message = [...lines, ...requireStack.map((file) => `- ${file}`)].join("\n");
  throw withCode(new Error(message), "MODULE_NOT_FOUND", { requireStack });
}

export const nodeModulePaths = (directory) =>
  [...ancestors(path.resolve(directory))]
    .filter((each) => path.basename(each) !== "node_modules")
    .map((each) => path.join(each, "node_modules"));

export const globalPaths = () => [
  ...(process.env.NODE_PATH ?? "").split(":").filter(Boolean),
  ...[".node_modules", ".node_libraries"].map((name) => path.join(os.homedir(), name)),
];

export function lookupPaths(request, parent) {
  if (builtinNamed(request)) return null;
  if (isRelative(request)) return [parent?.filename ? path.dirname(parent.filename) : "."];
  return [...(parent?.paths ?? []), ...globalPaths()];
}

function startsFor(request, parent, options) {
  if (options?.paths === undefined) return lookupPaths(request, parent);
  if (!Array.isArray(options.paths))
    throw withCode(new TypeError("The property 'options.paths' must be an array"), "ERR_INVALID_ARG_VALUE");
  if (isRelative(request)) return options.paths;
  return [...new Set(options.paths.flatMap((start) => [...nodeModulePaths(start), ...globalPaths()]))];
}

export function findPath(request, starts, search = { condition: "require", parent: path.resolve("_") }) {
  const [, name, rest = ""] = /^((?:@[^/\\%]+\/)?[^./\\%][^/\\%]*)(\/.*)?$/s.exec(request) ?? [];
  for (const start of path.isAbsolute(request) ? ["/"] : starts) {
    if (name && !isDirectory(path.resolve(start))) continue;
    const directory = name && path.resolve(start, name);
    const manifest = name && readManifest(directory);
    if (manifest?.exports != null)
      return existing(resolveExports({ directory, manifest }, `.${rest}`, search));
    const stem = path.resolve(start, request);
    const found = (!/(^|\/)\.{0,2}$/.test(request) && asFile(stem, search)) || asDirectory(stem, search);
    if (found) return loadable(found);
  }
  return false;
}

function resolveImport(request, search) {
  try {
    return resolveImports(request, search);
  } catch (error) {
    throw error.code === "ERR_MODULE_NOT_FOUND" ? withCode(error, "MODULE_NOT_FOUND") : error;
  }
}

/** What a map names has to be there just so. */
function existing(file) {
  if (file.startsWith("node:")) return file;
  if (isFile(file)) return loadable(file);
  throw withCode(new Error(`Cannot find module '${file}'`), "MODULE_NOT_FOUND");
}

function withEndings(stem, { parent }) {
  const endings = [...Object.keys(extensions), ...(isTyped(parent) ? [".ts", ".cjs", ".mjs"] : [])];
  return endings.map((ending) => stem + ending).find(isFile);
}

function asFile(stem, search) {
  // TypeScript imports `./a.ts` as `./a.js`.
  const typed = isTyped(search.parent) ? [stem.replace(/\.([cm]?)js$/, ".$1ts")] : [];
  return [stem, ...typed].find(isFile) ?? withEndings(stem, search);
}

function asDirectory(directory, search) {
  if (!isDirectory(directory)) return undefined;
  const index = (holder) => withEndings(path.join(holder, "index"), search);
  const { main } = readManifest(directory) ?? {};
  if (!main || typeof main !== "string") return index(directory);
  const stem = path.resolve(directory, main);
  const found = asFile(stem, search) ?? index(stem) ?? index(directory);
  if (found) return found;
  throw withCode(
    new Error(`Cannot find module '${stem}'. Please verify that the package.json has a valid "main" entry`),
    "MODULE_NOT_FOUND",
  );
}
