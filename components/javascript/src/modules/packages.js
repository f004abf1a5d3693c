// What the search for a module asks of the files.

import path from "path-browserify";
import { withCode } from "../errors.js";
import { lstatSync, readFileSync, realpathSync, statSync } from "../node/fs/sync.js";
import { isGranted } from "../session.js";

const NO_PACKAGES =
  "it is not installed; a pure-JavaScript package can be declared under [packages] in the policy, or added with `npm install` where that allows it";

/** Only what exists is kept, since a script may go on to write the rest. */
const manifests = new Map();
const realDirectories = new Map();

export function* ancestors(directory) {
  for (; directory !== "/"; directory = path.dirname(directory)) yield directory;
  yield "/";
}

function statOf(file) {
  try {
    return isGranted(file) ? statSync(file, { throwIfNoEntry: false }) : undefined;
  } catch (error) {
    // A denial says more than "not found" would.
    if (error.code === "EPERM") throw error;
  }
}

export const isFile = (file) => Boolean(statOf(file)?.isFile());
export const isDirectory = (file) => Boolean(statOf(file)?.isDirectory());

/** A module is known by its real path, and looks for its own packages from there. */
export function loadable(file) {
  if (file.endsWith(".node"))
    throw withCode(
      new Error(`Cannot load '${file}': the sandbox runs no native addons; use a pure-JavaScript package`),
      "ERR_DLOPEN_FAILED",
    );
  if (lstatSync(file).isSymbolicLink()) return realpathSync(file);
  const directory = path.dirname(file);
  if (!realDirectories.has(directory)) realDirectories.set(directory, realpathSync(directory));
  return path.join(realDirectories.get(directory), path.basename(file));
}

export function readManifest(directory) {
  const file = path.join(directory, "package.json");
  if (manifests.has(file) || !isFile(file)) return manifests.get(file);
  const text = readFileSync(file, "utf8").replace(/^\ufeff/, "");
  try {
    manifests.set(file, Object(JSON.parse(text)));
  } catch ({ message }) {
    throw withCode(new Error(`Invalid package config ${file}: ${message}`), "ERR_INVALID_PACKAGE_CONFIG");
  }
  return manifests.get(file);
}

/** The `package.json` that governs `file`, and its directory. */
export function packageOf(file) {
  for (const directory of ancestors(path.dirname(file))) {
    if (path.basename(directory) === "node_modules") return undefined;
    const manifest = readManifest(directory);
    if (manifest) return { directory, manifest };
  }
}

/** What to add to "Cannot find": `wanted` is an absolute path, or a package's name. */
export const adviceOn = (wanted) =>
  !wanted.startsWith("/") ? ` (${NO_PACKAGES})` : isGranted(wanted) ? "" : " (no [[dir]] grant holds it)";
