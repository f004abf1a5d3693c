// A project's `package.json`, and the packages that it can see.

import path from "path-browserify";
import { ancestors, isDirectory, isFile } from "../modules/packages.js";
import { readFileSync, readdirSync, writeFileSync } from "../node/fs/sync.js";
import { writeOutput } from "../output.js";
import { session } from "../session.js";

/** Its text is all that the user needs. */
export class Failure extends Error {}

export const warn = (text) => writeOutput(2, `npm warn ${text}\n`);

/** `undefined` if there is no such file. */
export function readJson(file) {
  if (!isFile(file)) return undefined;
  try {
    return Object(JSON.parse(readFileSync(file, "utf8").replace(/^\ufeff/, "")));
  } catch (error) {
    throw new Failure(`cannot read ${file}: ${error.message}`);
  }
}

export function findProject(prefix) {
  const hasManifest = (directory) => isFile(path.join(directory, "package.json"));
  const directory = prefix
    ? path.resolve(session.directory, prefix)
    : ([...ancestors(session.directory)].find(hasManifest) ?? session.directory);
  const file = path.join(directory, "package.json");
  return { directory, file, modules: path.join(directory, "node_modules"), manifest: readJson(file) };
}

export function save({ file, manifest }) {
  const before = isFile(file) ? readFileSync(file, "utf8") : "";
  const text = `${JSON.stringify(manifest, null, /^[ \t]+(?=")/m.exec(before)?.[0] ?? 2)}\n`;
  writeFileSync(file, before.includes("\r\n") ? text.replaceAll("\n", "\r\n") : text);
}

export const moduleDirectories = (directory) =>
  [...ancestors(directory)].map((above) => path.join(above, "node_modules"));

/** The package that `require` would find from `directory`, with its `directory` and `manifest`. */
export function findPackage(name, directory) {
  for (const modules of moduleDirectories(directory)) {
    const manifest = readJson(path.join(modules, name, "package.json"));
    if (manifest) return { directory: path.join(modules, name), manifest };
  }
}

export function namesIn(modules) {
  const names = isDirectory(modules) ? readdirSync(modules).filter((name) => !name.startsWith(".")) : [];
  return names.flatMap((name) =>
    name.startsWith("@") ? namesIn(path.join(modules, name)).map((inner) => `${name}/${inner}`) : name,
  );
}

/** By name, the file of each of a package's commands. */
export const commandsOf = ({ name, bin }) =>
  typeof bin === "string" ? { [path.basename(name)]: bin } : (bin ?? {});

/** The name and the range of `name@range`. */
export const split = (text) => /^(@?[^@]*)@?(.*)$/s.exec(text).slice(1);
