// Node's search for what `import` names.
//
// The engine knows a module by a name: `node:NAME`, a `data:` URL or a real path. With a query or a fragment,
// a file is another module, and its name is a `file:` URL.

import path from "path-browserify";
import { withCode } from "../errors.js";
import { fileURLToPath, pathToFileURL } from "../node/url.js";
import { requireKnown } from "./builtins.js";
import { follow, resolveImports, resolvePackage } from "./package-maps.js";
import { adviceOn, isDirectory, isFile, loadable } from "./packages.js";
import { findPath, isTyped, resolveRequire } from "./resolve-require.js";

export const fileOf = (name) => (name.startsWith("file:") ? fileURLToPath(name) : name);
export const urlOf = (name) => (name.startsWith("/") ? pathToFileURL(name).href : name);

/** Returns a module's name. */
export function resolveImport(specifier, importer) {
  const search = { condition: "import", parent: path.resolve(fileOf(importer)) };
  const target = locate(specifier, search);
  if (target.startsWith("node:")) requireKnown(target);
  if (target.startsWith("node:") || target.startsWith("data:")) return target;
  if (!target.startsWith("/"))
    throw withCode(
      new Error(`Cannot import ${target}: only URLs of the schemes file, data and node are supported`),
      "ERR_UNSUPPORTED_ESM_URL_SCHEME",
    );
  const file = isFile(target) ? loadable(target) : isTyped(search.parent) && findPath(target, [], search);
  if (!file) throw notFound(target, specifier, search.parent);
  return named(file, specifier);
}

/** `import.meta.resolve`, for which the file need not exist. */
export function resolveUrl(specifier, importer) {
  const target = locate(specifier, { condition: "import", parent: path.resolve(fileOf(importer)) });
  if (!target.startsWith("/")) return target;
  return urlOf(named(isFile(target) ? loadable(target) : target, specifier));
}

function locate(specifier, search) {
  if (/^(\.\.?(\/|$)|\/)/.test(specifier)) return follow(path.dirname(search.parent), specifier, search);
  if (specifier.startsWith("#")) return resolveImports(specifier, search);
  if (/^file:/i.test(specifier)) return follow("/", new URL(specifier).pathname, search);
  return /^[a-z][a-z\d+.-]*:/i.test(specifier) ? specifier : resolvePackage(specifier, search);
}

function named(file, specifier) {
  const [suffix] = /(?!^)[?#].+/s.exec(specifier) ?? [];
  return suffix ? urlOf(file) + suffix : file;
}

function notFound(target, specifier, parent) {
  const [message, code] =
    target.endsWith("/") || isDirectory(target)
      ? [`Directory import '${target}' is not supported resolving ES modules`, "ERR_UNSUPPORTED_DIR_IMPORT"]
      : [`Cannot find module '${target}'`, "ERR_MODULE_NOT_FOUND"];
  const advice = adviceOn(target) || guess(target, specifier, parent);
  return withCode(new Error(`${message} imported from ${parent}${advice}`), code, { url: urlOf(target) });
}

function guess(target, specifier, parent) {
  try {
    const found = resolveRequire(target, { filename: parent });
    const whole = found.startsWith(target) ? specifier + found.slice(target.length) : found;
    return `; did you mean to import "${whole}"?`;
  } catch {
    return "";
  }
}
