// `npm run` and `npx`.

import path from "path-browserify";
import satisfies from "semver/functions/satisfies.js";
import { isFile } from "../modules/packages.js";
import { spawnSync } from "../node/child-process/sync.js";
import process from "../node/process.js";
import { session } from "../session.js";
import { Failure, commandsOf, findPackage, moduleDirectories, readJson, split } from "./project.js";
import { fetchPackages } from "./registry.js";

const quoted = (word) => (/^[\w./:=@%+,-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
const binsOf = (directory) => moduleDirectories(directory).map((modules) => path.join(modules, ".bin"));

/** Gives the exit status. */
export function runScript(project, name, args, { ifPresent, ignoresScripts }, say) {
  const { manifest, directory, file } = project;
  if (!manifest) throw new Failure(`there is no ${file}`);
  const scripts = {
    ...(isFile(`${directory}/server.js`) && { start: "node server.js" }),
    ...manifest.scripts,
  };
  if (name === undefined) {
    for (const [each, line] of Object.entries(scripts)) say(`  ${each}\n    ${line}`);
    return 0;
  }
  if (!Object.hasOwn(scripts, name)) {
    if (ifPresent) return 0;
    throw new Failure(`Missing script: "${name}"\nTo see a list of scripts, run: npm run`);
  }
  const events = ignoresScripts ? [name] : [`pre${name}`, name, `post${name}`];
  for (const event of events.filter((each) => scripts[each])) {
    const line = [scripts[event], ...(event === name ? args.map(quoted) : [])].join(" ");
    const id = manifest.name && manifest.version ? `${manifest.name}@${manifest.version} ` : "";
    say(`\n> ${id}${event}\n> ${line}\n`);
    const status = run(["sh", "-c", line], directory, binsOf(directory), {
      npm_lifecycle_event: event,
      npm_lifecycle_script: scripts[event],
      npm_package_json: file,
      npm_package_name: manifest.name ?? "",
      npm_package_version: manifest.version ?? "",
    });
    if (status) return status;
  }
  return 0;
}

export function execute(project, [first, ...args], { packages, call, mayNotInstall }, progress) {
  if (first === undefined && !call) throw new Failure("name a command to run");
  const bins = binsOf(project.directory);
  const own = commandsOf(project.manifest ?? {})[first];
  if (own && !packages.length)
    return run(["node", path.join(project.directory, own), ...args], session.directory, bins);
  const isNamed =
    call || packages.length || [...bins, "/usr/local/bin"].some((bin) => isFile(`${bin}/${first}`));
  const wanted = isNamed ? packages : [first];
  const isThere = ([name, range]) => satisfies(findPackage(name, project.directory)?.manifest.version, range);
  const missing = wanted.filter((text) => !isThere(split(text)));
  if (missing.length && mayNotInstall) throw new Failure(`${missing.join(", ")} is not installed`);
  const delivered = missing.length ? fetchPackages(missing, progress) : undefined;
  if (delivered) bins.unshift(`${delivered}/.bin`);
  if (call) return run(["sh", "-c", call], session.directory, bins);
  if (isNamed) return run([first, ...args], session.directory, bins);

  const [name] = split(first);
  const manifest = delivered
    ? readJson(`${delivered}/${name}/package.json`)
    : findPackage(name, project.directory).manifest;
  const commands = commandsOf(manifest);
  const [only, ...more] = new Set(Object.values(commands));
  const command = Object.keys(commands).find(
    (each) => each === path.basename(name) || (only && !more.length),
  );
  if (!command)
    throw new Failure(`could not determine which command of ${name} to run; use npx -p ${name} COMMAND`);
  return run([command, ...args], session.directory, bins);
}

function run([program, ...args], cwd, bins, variables) {
  const PATH = [...bins, process.env.PATH].join(":");
  const env = { ...process.env, ...variables, INIT_CWD: session.directory, PATH };
  const { status, error } = spawnSync(program, args, { cwd, env, stdio: "inherit" });
  if (error) throw new Failure(`cannot run ${program}: ${error.message}`);
  return status ?? 1;
}
