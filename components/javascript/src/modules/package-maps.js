// `exports` and `imports` in a `package.json`, which `require` and `import` share.
//
// A `search` has the `condition` that tells those two apart, and the `parent` file that asks.

import path from "path-browserify";
import { withCode } from "../errors.js";
import { builtinNamed } from "./builtins.js";
import { adviceOn, ancestors, isDirectory, isFile, packageOf, readManifest } from "./packages.js";

/** Without `node-addons`, a package that can do without them does. */
const CONDITIONS = ["default", "node", "module-sync"];
const MAIN_ENDINGS = ["", ".js", ".json", ".node", "/index.js", "/index.json", "/index.node"];

const failure = (Kind, code, message, { parent }) =>
  withCode(new Kind(`${message} imported from ${parent}`), code);
const badSpecifier = (specifier, why, search) =>
  failure(TypeError, "ERR_INVALID_MODULE_SPECIFIER", `Invalid module "${specifier}" ${why}`, search);
const badConfig = ({ directory }, why, search) =>
  failure(
    Error,
    "ERR_INVALID_PACKAGE_CONFIG",
    `Invalid package config ${directory}/package.json: ${why},`,
    search,
  );

/** The path that the relative URL `reference` names. */
export function follow(directory, reference, search) {
  const encoded = reference.replace(/[?#].*/s, "").replaceAll("\\", "/");
  if (/%2f|%5c/i.test(encoded))
    throw badSpecifier(reference, 'must not include encoded "/" or "\\" characters', search);
  return path.resolve(directory, decodeURIComponent(encoded)) + (/.\/$/.test(encoded) ? "/" : "");
}

/** A path that may not exist, or `node:NAME`. */
export function resolvePackage(specifier, search, from = search.parent) {
  if (builtinNamed(specifier)) return `node:${specifier}`;
  const [, name, rest] = /^(@[^/]*\/[^/]*|[^@/][^/]*)(.*)$/s.exec(specifier) ?? [];
  if (!name || /^\.|[%\\]/.test(name)) throw badSpecifier(specifier, "is not a valid package name", search);
  const own = resolveSelf(specifier, search, from);
  if (own) return own;
  for (const above of ancestors(path.dirname(from))) {
    const directory = path.join(above, "node_modules", name);
    if (!isDirectory(directory)) continue;
    const manifest = readManifest(directory) ?? {};
    if (manifest.exports != null) return resolveExports({ directory, manifest }, `.${rest}`, search);
    if (rest) return follow(directory, `.${rest}`, search);
    const mains = typeof manifest.main === "string" ? MAIN_ENDINGS.map((end) => manifest.main + end) : [];
    const files = [...mains, ...MAIN_ENDINGS.slice(-3)].map((file) => path.join(directory, file));
    return files.find(isFile) ?? path.join(directory, "index.js");
  }
  throw withCode(
    new Error(`Cannot find package '${name}' imported from ${search.parent}${adviceOn(name)}`),
    "ERR_MODULE_NOT_FOUND",
  );
}

/** A package that has `exports` can call itself by its name. */
export function resolveSelf(specifier, search, from = search.parent) {
  const own = packageOf(from);
  const name = own?.manifest.exports != null && own.manifest.name;
  if (typeof name === "string" && `${specifier}/`.startsWith(`${name}/`))
    return resolveExports(own, `.${specifier.slice(name.length)}`, search);
}

export function resolveExports(owner, subpath, search) {
  const { exports } = owner.manifest;
  const keys = typeof exports === "object" && !Array.isArray(exports) ? Object.keys(exports) : [""];
  const subpaths = keys.filter((key) => key.startsWith("."));
  if (subpaths.length && subpaths.length < keys.length)
    throw badConfig(owner, '"exports" cannot mix keys that start with "." and keys that do not', search);
  const map = subpaths.length ? exports : exports === Boolean(exports) ? {} : { ".": exports };
  const found = lookUp(map, subpath, { ...search, owner, field: "exports" });
  if (found) return found;
  const what =
    subpath === "."
      ? 'No "exports" main defined'
      : `Package subpath '${subpath}' is not defined by "exports"`;
  throw failure(Error, "ERR_PACKAGE_PATH_NOT_EXPORTED", `${what} in ${owner.directory}/package.json`, search);
}

export function resolveImports(name, search) {
  if (/^#($|\/)|\/$/.test(name))
    throw badSpecifier(name, "is not a valid internal imports specifier name", search);
  const owner = packageOf(search.parent);
  const found = lookUp(Object(owner?.manifest.imports), name, { ...search, owner, field: "imports" });
  if (found) return found;
  const place = owner ? ` in package ${owner.directory}/package.json` : "";
  const message = `Package import specifier "${name}" is not defined${place}`;
  throw failure(TypeError, "ERR_PACKAGE_IMPORT_NOT_DEFINED", message, search);
}

function lookUp(map, wanted, search) {
  if (Object.hasOwn(map, wanted) && !/\*|\/$/.test(wanted)) return choose(map[wanted], undefined, search);
  const fits = (key) => {
    const [start, end, ...more] = key.split("*");
    const isPattern = end !== undefined && !more.length;
    return isPattern && wanted.length >= key.length && wanted.startsWith(start) && wanted.endsWith(end);
  };
  const [best] = Object.keys(map)
    .filter(fits)
    .sort((a, b) => b.indexOf("*") - a.indexOf("*") || b.length - a.length);
  if (!best) return undefined;
  const star = best.indexOf("*");
  return choose(map[best], wanted.slice(star, wanted.length - (best.length - star - 1)), search);
}

/** `null` is a refusal, and `undefined` is no condition that holds. `starred` is what a `*` stands for. */
function choose(target, starred, search) {
  if (target === null) return null;
  if (Array.isArray(target)) return firstValid(target, starred, search);
  if (typeof target !== "object") return fill(target, starred, search);
  const keys = Object.keys(target);
  if (keys.some((key) => /^(0|[1-9]\d*)$/.test(key)))
    throw badConfig(search.owner, `"${search.field}" cannot contain numeric property keys`, search);
  for (const key of keys.filter((each) => each === search.condition || CONDITIONS.includes(each))) {
    const found = choose(target[key], starred, search);
    if (found !== undefined) return found;
  }
}

function firstValid(targets, starred, search) {
  let last = targets.length ? undefined : null;
  for (const target of targets) {
    try {
      const found = choose(target, starred, search);
      if (found) return found;
      if (found === null) last = null;
    } catch (error) {
      if (error.code !== "ERR_INVALID_PACKAGE_TARGET") throw error;
      last = error;
    }
  }
  if (last) throw last;
  return last;
}

function fill(target, starred, search) {
  const { owner, field } = search;
  const filled = starred === undefined ? String(target) : String(target).split("*").join(starred);
  const manifestFile = path.join(owner.directory, "package.json");
  if (typeof target === "string" && field === "imports" && !/^(\.{0,2}\/|[a-z][a-z\d+.-]*:)/i.test(target))
    return resolvePackage(filled, search, manifestFile);
  if (typeof target !== "string" || !target.startsWith("./") || strays(target.slice(2))) {
    const message = `Invalid "${field}" target ${JSON.stringify(target)} defined in ${manifestFile}`;
    throw failure(Error, "ERR_INVALID_PACKAGE_TARGET", message, search);
  }
  if (starred !== undefined && strays(starred))
    throw badSpecifier(starred, `is not a valid match for a pattern of ${manifestFile}`, search);
  return follow(owner.directory, filled, search);
}

/** Whether it could lead out of its package, or into another. */
const strays = (reference) =>
  reference.split(/[/\\]/).some((segment) => /^(\.\.?|node_modules)$/i.test(unescape(segment)));
