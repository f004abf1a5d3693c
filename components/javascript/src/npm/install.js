// `npm install`, `ci` and `uninstall`. A project's `node_modules` is a link to what the host has delivered.

import path from "path-browserify";
import satisfies from "semver/functions/satisfies.js";
import validRange from "semver/ranges/valid.js";
import { isDirectory } from "../modules/packages.js";
import { realpathSync, rmSync } from "../node/fs/sync.js";
import { Failure, commandsOf, findPackage, namesIn, readJson, save, split, warn } from "./project.js";
import { GLOBAL, INSTALLS, fetchPackages, hasPackages, link, mayInstall } from "./registry.js";

const LISTS = ["peerDependencies", "devDependencies", "dependencies"];
const OWN_SCRIPTS = ["preinstall", "install", "postinstall", "prepare"];

const isFromRegistry = (range) => !/[:/]/.test(range);
const isSessions = (directory) => [GLOBAL, INSTALLS].some((top) => realpathSync(directory).startsWith(top));

export function install(project, texts, flags, say) {
  const isGlobal = flags.global || project.directory === "/";
  const from = isGlobal ? "/" : project.directory;
  const named = new Map(texts.map(split));
  // The host refuses these, and puts that on record.
  const foreign = texts.filter((text) => /^[.~]|^[^@].*\//.test(text) || !isFromRegistry(split(text)[1]));
  if (foreign.length) fetchPackages(foreign, say);
  const listed = isGlobal ? new Map() : dependenciesOf(project, flags);
  const wanted = new Map([...listed, ...[...named].filter(([name, range]) => range || !listed.has(name))]);

  const isThere = (name, range) => {
    const version = findPackage(name, from)?.manifest.version;
    return version && (validRange(range) ? satisfies(version, range) : !mayInstall());
  };
  const missing = new Map([...wanted].filter(([name, range]) => !isThere(name, range)));
  const isWhole = !isGlobal && (!isDirectory(project.modules) || isSessions(project.modules));
  let added = 0;
  if (missing.size) {
    const asked = new Map([
      ...(isWhole ? installedBefore(project, wanted) : []),
      ...locked(project, missing),
    ]);
    const requirements = [...asked].map(([name, range]) => (range ? `${name}@${range}` : name));
    const delivered = fetchPackages(requirements.sort(), say);
    added = namesIn(delivered).length;
    if (isWhole) link(project.modules, delivered);
    else
      for (const name of missing.keys())
        offer(`${delivered}/${name}`, name, isGlobal ? GLOBAL : project.modules);
  }
  if (isWhole && hasPackages()) showDeclared(project, wanted);
  if (!isGlobal && !flags.noSave && named.size) record(project, named, flags);
  const scripts = texts.length ? [] : OWN_SCRIPTS.filter((name) => project.manifest?.scripts?.[name]);
  for (const name of scripts) warn(`the project's ${name} script was not run; \`npm run ${name}\` runs it`);
  return added ? `added ${added} package${added > 1 ? "s" : ""}, for this session` : "up to date";
}

export function uninstall(project, names, flags) {
  for (const name of names) {
    const found = path.join(flags.global ? GLOBAL : project.modules, name);
    if (isDirectory(found) && isSessions(found)) rmSync(found, { recursive: true });
    for (const list of [...LISTS, "optionalDependencies"]) delete project.manifest?.[list]?.[name];
  }
  if (project.manifest && !flags.global && !flags.noSave) save(project);
}

function dependenciesOf({ manifest = {} }, { omitsDev }) {
  const lists = LISTS.filter((list) => !(omitsDev && list === "devDependencies"));
  const isOptional = (list, name) => list === LISTS[0] && manifest.peerDependenciesMeta?.[name]?.optional;
  const all = new Map(
    lists.flatMap((list) => Object.entries(manifest[list] ?? {}).filter(([name]) => !isOptional(list, name))),
  );
  for (const [name, range] of all)
    if (!isFromRegistry(range)) {
      warn(`${name} is left out: it is wanted from ${range}, and only names and versions can be given`);
      all.delete(name);
    }
  for (const key of ["workspaces", "overrides", "optionalDependencies"])
    if (Object.keys(manifest[key] ?? {}).length) warn(`the sandbox's npm leaves out the project's ${key}`);
  return all;
}

/** The new tree replaces the last, so it has to have what that was asked for. */
function installedBefore({ modules }, wanted) {
  if (!isDirectory(modules) || realpathSync(modules) === GLOBAL) return [];
  const asked = readJson(path.join(realpathSync(modules), "../set.json"))?.lock.requirements.npm ?? [];
  return [...new Set([...asked.map((text) => split(text)[0]), ...wanted.keys()])]
    .filter(
      (name) => isDirectory(`${modules}/${name}`) && realpathSync(`${modules}/${name}`).startsWith(INSTALLS),
    )
    .map((name) => [name, readJson(`${modules}/${name}/package.json`).version]);
}

function locked({ directory }, ranges) {
  const packages = readJson(path.join(directory, "package-lock.json"))?.packages ?? {};
  return [...ranges].map(([name, range]) => {
    const version = packages[`node_modules/${name}`]?.version;
    return [name, version && range && satisfies(version, range) ? version : range];
  });
}

/** Links one package, and its commands, into a `node_modules` that has others. */
function offer(directory, name, modules) {
  if (modules === GLOBAL) rmSync(`${GLOBAL}/${name}`, { recursive: true, force: true });
  if (!link(`${modules}/${name}`, directory))
    throw new Failure(`${modules}/${name} is another version, and is a real directory; remove it first`);
  for (const [command, file] of Object.entries(commandsOf(readJson(`${directory}/package.json`))))
    for (const bin of [`${modules}/.bin`, ...(modules === GLOBAL ? ["/usr/local/bin"] : [])])
      link(`${bin}/${path.basename(command)}`, path.join(modules, name, file));
}

/** Scripts name files such as `node_modules/.bin/mocha`, even where the policy has provided the package. */
function showDeclared({ modules }, wanted) {
  const declared = [...wanted.keys()].filter((name) => isDirectory(`${GLOBAL}/${name}`));
  if (!isDirectory(modules) && declared.length) link(modules, GLOBAL);
  for (const name of declared)
    if (!isDirectory(`${modules}/${name}`)) offer(`${GLOBAL}/${name}`, name, modules);
}

function record(project, named, { savesAs, isExact }) {
  const manifest = (project.manifest ??= {});
  for (const [name, range] of named) {
    const { version } = findPackage(name, project.directory).manifest;
    const list = savesAs ?? LISTS.findLast((each) => manifest[each]?.[name]) ?? "dependencies";
    for (const other of LISTS.slice(1)) if (other !== list) delete manifest[other]?.[name];
    const saved = isExact ? version : range.startsWith("~") ? `~${version}` : `^${version}`;
    const entries = Object.entries({ ...manifest[list], [name]: saved });
    manifest[list] = Object.fromEntries(entries.sort(([a], [b]) => (a < b ? -1 : 1)));
  }
  try {
    save(project);
  } catch (error) {
    warn(`package.json is as it was: ${error.message}`);
  }
}
