// The sandbox's `npm` and `npx`. The host chooses versions and downloads, and these do the rest.

import path from "path-browserify";
import process from "../node/process.js";
import { writeOutput } from "../output.js";
import { install, uninstall } from "./install.js";
import { Failure, findPackage, findProject, namesIn, save } from "./project.js";
import { GLOBAL } from "./registry.js";
import { execute, runScript } from "./run.js";

/** That of the npm whose options these are. */
const VERSION = "10.8.2";
const USAGE = `The sandbox's npm. What it installs lasts for this session alone.
It has install, ci, uninstall, ls, run, test, start, exec, init -y, root and prefix.`;
const SWITCHES = {
  "-g --global": { global: true },
  "-D --save-dev": { savesAs: "devDependencies" },
  "-P --save-prod": { savesAs: "dependencies" },
  "-E --save-exact": { isExact: true },
  "--no-save": { noSave: true },
  "--production --omit=dev --only=prod --only=production": { omitsDev: true },
  "-s --silent --loglevel=silent": { isSilent: true },
  "-q --quiet --no-progress --loglevel=error --loglevel=warn": { isQuiet: true },
  "--if-present": { ifPresent: true },
  "--ignore-scripts": { ignoresScripts: true },
  "--no --no-install": { mayNotInstall: true },
  "--json": { asJson: true },
  "-v --version": { showsVersion: true },
  "-h --help": { showsHelp: true },
  // These have nothing to change here.
  "-y --yes -S --save -f --force --no-audit --no-fund --no-package-lock --prefer-offline --legacy-peer-deps":
    {},
  "--depth=0 --include=dev --omit=optional --no-optional --no-color --no-update-notifier --verbose": {},
};
const WITH_VALUE = /^(--(omit|only|loglevel|depth|include|prefix|package|call)|-[Cpc])$/;

export function runNpm(program, words) {
  try {
    process.exit(dispatch(program === "npx" ? ["exec", ...words] : words));
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
    writeOutput(2, `${error.message.replace(/^/gm, "npm error ")}\n`);
    process.exit(1);
  }
}

function dispatch(words) {
  const [flags, [command, ...args]] = parse(words);
  const print = (text) => (writeOutput(1, `${text}\n`), 0);
  const say = flags.isSilent ? () => 0 : print;
  const progress = (line) => flags.isSilent || flags.isQuiet || writeOutput(2, `npm ${line}\n`);
  if (flags.showsVersion) return print(VERSION);
  if (flags.showsHelp || command === "help") return print(USAGE);
  const project = findProject(flags.prefix);
  switch (command) {
    case "install":
    case "i":
    case "add":
    case "ci":
      if (!args.length && !project.manifest) throw new Failure(`there is no ${project.file}`);
      return say(`\n${install(project, args, flags, progress)}`);
    case "uninstall":
    case "remove":
    case "rm":
      uninstall(project, args, flags);
      return say(`\nremoved ${args.join(", ")}`);
    case "run":
    case "run-script":
      return runScript(project, args[0], args.slice(1), flags, say);
    case "test":
    case "t":
    case "start":
      return runScript(project, command === "t" ? "test" : command, args, flags, say);
    case "exec":
    case "x":
      return execute(project, args, flags, progress);
    case "ls":
    case "list":
      return listPackages(project, args, flags, print);
    case "init":
      if (args.length) throw new Failure(`use \`npx create-${args[0]}\``);
      return print(initialise(findProject(flags.prefix ?? ".")));
    case "root":
      return print(flags.global ? GLOBAL : project.modules);
    case "prefix":
      return print(flags.global ? "/usr/local" : project.directory);
    default:
      throw new Failure(command ? `Unknown command: "${command}"\n${USAGE}` : USAGE);
  }
}

/** The flags, and the other words. What follows the command of `exec` is that command's own. */
function parse([...words]) {
  const [flags, rest] = [{ packages: [] }, []];
  while (words.length && !(rest.length > 1 && ["exec", "x"].includes(rest[0]))) {
    const first = words.shift();
    if (first === "--") return [flags, [...rest, ...words]];
    const word = WITH_VALUE.test(first) ? `${first}=${words.shift() ?? ""}` : first;
    const [, name, value] = /^([^=]*)=?(.*)$/s.exec(word);
    const known = Object.keys(SWITCHES).find((spellings) => spellings.split(" ").includes(word));
    if (!word.startsWith("-")) rest.push(word);
    else if (known) Object.assign(flags, SWITCHES[known]);
    else if (["--prefix", "-C"].includes(name)) flags.prefix = value;
    else if (["--package", "-p"].includes(name)) flags.packages.push(value);
    else if (["--call", "-c"].includes(name)) flags.call = value;
    else if (name.endsWith("registry")) throw new Failure("the registries are the operator's choice");
    else throw new Failure(`the sandbox's npm does not take ${word}; put a script's own flags after --`);
  }
  return [flags, [...rest, ...words.slice(Number(words[0] === "--"))]];
}

function listPackages({ directory, manifest, modules }, names, { global, asJson }, print) {
  const listed = manifest && Object.keys({ ...manifest.dependencies, ...manifest.devDependencies });
  const all = global ? namesIn(GLOBAL) : (listed ?? [...new Set([modules, GLOBAL].flatMap(namesIn))]);
  const found = (names.length ? names : all)
    .toSorted()
    .map((name) => [name, { version: findPackage(name, global ? "/" : directory)?.manifest.version }]);
  const line = ([name, { version }], index) =>
    `${index + 1 < found.length ? "├" : "└"}── ${version ? `${name}@${version}` : `UNMET DEPENDENCY ${name}`}`;
  const summary = {
    name: manifest?.name,
    version: manifest?.version,
    dependencies: Object.fromEntries(found),
  };
  print(
    asJson ? JSON.stringify(summary, null, 2) : [global ? GLOBAL : directory, ...found.map(line)].join("\n"),
  );
  return Number(found.some(([, { version }]) => !version));
}

function initialise(project) {
  const scripts = { test: 'echo "Error: no test specified" && exit 1' };
  const name = path.basename(project.directory);
  project.manifest = { name, version: "1.0.0", main: "index.js", scripts, ...project.manifest };
  save(project);
  return `Wrote to ${project.file}`;
}
