// Has the operator's npm choose and download packages, and install none. See `resolver.rs`.
//
// Its libraries see each package's releases only through `Releases`, which leaves out those that are too
// young, and each dependency that is not from a registry. So npm never has a repository to clone or a script
// to run.

const childProcess = require("node:child_process");
const { createHash } = require("node:crypto");
const fs = require("node:fs");
const Module = require("node:module");
const path = require("node:path");

const MAX_ARCHIVE_BYTES = 256 * 2 ** 20;
const AT_ONCE = 8;
/** The Node that the sandbox's is most like. */
const NODE_VERSION = "20.19.0";
/** Of npm's settings, those for reaching a registry. Others could add a package, or change the choice. */
const REGISTRY_SETTINGS =
  /^(\/\/|@|(registry|ca|cert|key|proxy|httpsProxy|noProxy|strictSSL|timeout|retry|maxSockets|localAddress)$)/;
const DEPENDENCIES = ["dependencies", "optionalDependencies", "peerDependencies"];
/** Stands for a URL or a path. No registry has this release, so npm fails only if it needs it. */
const ELSEWHERE = "0.0.0-not-from-a-registry";
const FOR_THE_OPERATOR = "the operator can see more with `wasmhost packages fetch`";

process.chdir(__dirname);
const request = JSON.parse(fs.readFileSync("request.json", "utf8"));
const cutoff = Date.now() - request.min_age_seconds * 1000;
/** By name, the versions that are too young. */
const young = new Map();
/** The releases that are for some platforms only, as `name@version`. */
const native = new Set();
let fromNpm;
let received = 0;

const say = (what) => process.stdout.write(`${JSON.stringify(what)}\n`);

/** The name and the range of `name@range`. */
const split = (text) => /^(@?[^@]+)@?(.*)$/.exec(text).slice(1);

function refuse(message, help) {
  say({ refused: { message, help } });
  process.exit(1);
}

function isFromRegistry(name, range) {
  try {
    return fromNpm("npm-package-arg").resolve(name, range).registry === true;
  } catch {
    return false;
  }
}

function keepToRegistry(manifest) {
  const kept = ([name, range]) => [name, isFromRegistry(name, range) ? range : ELSEWHERE];
  for (const key of DEPENDENCIES) {
    const isMap = typeof manifest[key] === "object" && !Array.isArray(manifest[key]);
    manifest[key] = Object.fromEntries(Object.entries((isMap && manifest[key]) || {}).map(kept));
  }
  return manifest;
}

class Releases extends Map {
  set(key, packument) {
    const { name, versions = {}, time = {} } = packument;
    say({ progress: `looking up ${name}` });
    const dates = Object.keys(versions).map((version) => Date.parse(time[version]));
    if (request.min_age_seconds && dates.length && !dates.some(Boolean))
      refuse(
        `the registry gives no dates for ${name}, so packages.min_age cannot be kept`,
        'use a registry that gives them, or write min_age = "0s" under [packages]',
      );
    young.set(name, []);
    for (const [version, manifest] of Object.entries(versions)) {
      if (request.min_age_seconds && !(Date.parse(time[version]) <= cutoff)) {
        young.get(name).push(version);
        delete versions[version];
        continue;
      }
      if (manifest.os || manifest.cpu) native.add(`${name}@${version}`);
      // A shrinkwrap names URLs of its own, and the platform is not this machine's.
      for (const field of ["_hasShrinkwrap", "workspaces", "os", "cpu", "libc"]) delete manifest[field];
      keepToRegistry(manifest);
    }
    delete packument.stagedVersions;
    delete packument.policyRestrictions;
    const tags = packument["dist-tags"] ?? {};
    for (const tag of Object.keys(tags).filter((each) => !versions[tags[each]]))
      tags[tag] = fromNpm("semver").maxSatisfying(Object.keys(versions), `<=${tags[tag]}`) ?? tags[tag];
    return super.set(key, packument);
  }
}

async function loadNpm() {
  fs.writeFileSync("package.json", "{}");
  // A version manager's `npm` is no link to the real one, which then lies beside the real `node`.
  const command = [...process.env.PATH.split(":").filter(path.isAbsolute), path.dirname(process.execPath)]
    .map((directory) => path.join(directory, "npm"))
    .filter(fs.existsSync)
    .map((file) => fs.realpathSync(file))
    .find((file) => path.basename(file) === "npm-cli.js");
  if (!command) refuse("the machine has no npm", "have the operator install it");
  for (const name of ["spawn", "spawnSync", "exec", "execSync", "execFile", "execFileSync", "fork"])
    childProcess[name] = () => refuse("npm tried to run a program", "only registries are used");
  // Some of its libraries try for optional ones, which Node would look for in a home that a guest can write.
  const isInstalled = (directory) =>
    [path.resolve(command, "../../.."), "/usr"].some((top) => `${directory}/`.startsWith(`${top}/`));
  const placesFor = Module._resolveLookupPaths;
  Module._resolveLookupPaths = (...args) => placesFor(...args)?.filter(isInstalled) ?? null;
  fromNpm = Module.createRequire(command);
  // Or it could take a directory further up for the project, and obey its `.npmrc`.
  process.argv.push("--no-workspaces");
  const { config } = new (fromNpm("../lib/npm.js"))();
  await config.load();
  return {
    ...Object.fromEntries(Object.entries(config.flat).filter(([key]) => REGISTRY_SETTINGS.test(key))),
    // A guest could have written to npm's own cache.
    cache: path.resolve("cache"),
    packumentCache: new Releases(),
    fullMetadata: true,
    nodeVersion: NODE_VERSION,
    ignoreScripts: true,
    ...Object.fromEntries(["Git", "Remote", "File", "Directory"].map((kind) => [`allow${kind}`, "none"])),
  };
}

async function choose(options) {
  const dependencies = Object.fromEntries(
    request.requirements.map(split).map(([name, range]) => [name, range || "*"]),
  );
  fs.mkdirSync("project");
  fs.writeFileSync("project/package.json", JSON.stringify(keepToRegistry({ dependencies })));
  const Arborist = fromNpm("@npmcli/arborist");
  const root = await new Arborist({ ...options, path: path.resolve("project") }).buildIdealTree();

  const placeOf = (node) => node.location.replace("node_modules/", "");
  const isNative = (edge) => edge.optional && native.has(`${edge.to.packageName}@${edge.to.version}`);
  const nodes = new Set([root]);
  const pins = [];
  for (const node of nodes) {
    const edges = [...node.edgesOut.values()].filter((edge) => edge.to && !edge.to.inDepBundle);
    const needs = edges
      .filter((edge) => !isNative(edge) && edge.type !== "peerOptional")
      .map((edge) => edge.to);
    needs.forEach((each) => nodes.add(each));
    if (node === root) continue;
    // One alone is a help on some platform. Several are a program, built for each.
    const lacks = edges.filter(isNative).map((edge) => edge.name);
    pins.push({
      registry: "npm",
      name: node.packageName,
      version: node.version,
      place: placeOf(node) === node.packageName ? undefined : placeOf(node),
      needs: needs.map(placeOf).toSorted(),
      lacks: lacks.length > 1 ? lacks.toSorted() : [],
    });
  }
  for (const { to, spec } of root.edgesOut.values()) {
    const semver = fromNpm("semver");
    const newer = semver.maxSatisfying(young.get(to.packageName) ?? [], semver.validRange(spec) ?? "*");
    if (newer && semver.gt(newer, to.version))
      say({ progress: `passing over ${to.name} ${newer}, which is younger than packages.min_age` });
  }
  return pins;
}

/** Gives the archive's hash. npm checks the registry's, and the host checks this one. */
async function download({ name, version, hash }, options) {
  const pacote = fromNpm("pacote");
  const { _integrity } = await pacote.manifest(`${name}@${version}`, options);
  const promised = /sha512-(\S+)/.exec(_integrity)?.[1];
  const known = hash ?? (promised && `sha512:${Buffer.from(promised, "base64").toString("hex")}`);
  if (known && fs.existsSync(path.join(request.stored, known.replace(":", "-")))) return known;
  say({ progress: `downloading ${name} ${version}` });
  const receive = async (stream) => {
    const chunks = [];
    let size = 0;
    for await (const chunk of stream) {
      [size, received] = [size + chunk.length, received + chunk.length];
      if (size > MAX_ARCHIVE_BYTES || received > request.max_bytes)
        refuse("the downloads are too large", "one can be 256MiB, and all count against limits.disk");
      say({ progress: "" });
      chunks.push(chunk);
    }
    return Buffer.concat(chunks);
  };
  const bytes = await pacote.tarball.stream(`${name}@${version}`, receive, options).catch((error) => {
    if (error.code !== "EINTEGRITY") throw error;
    const why = "does not match its hash, so it has been changed or damaged";
    refuse(`${name} ${version} ${why}`, "tell whoever runs the registry");
  });
  const found = known ?? `sha512:${createHash("sha512").update(bytes).digest("hex")}`;
  fs.writeFileSync(path.join(request.downloads, found.replace(":", "-")), bytes);
  return found;
}

function explain(error) {
  const [name, wanted] = error.pkgid ? split(error.pkgid) : [error.name, error.wanted];
  if (wanted === ELSEWHERE)
    return [`a package needs ${name} from a URL or a path`, "only registries are used"];
  if (["ETARGET", "ENOVERSIONS"].includes(error.code)) {
    const semver = fromNpm("semver");
    return semver.maxSatisfying(young.get(name) ?? [], semver.validRange(wanted) ?? "*")
      ? [`every release of ${name}@${wanted} is younger than packages.min_age`, "wait, or lower that"]
      : [`the registry has no release of ${name}@${wanted}`, "check the version"];
  }
  if (error.code === "E404") return [`the registry has no package ${name}`, "check the name"];
  if (error.code === "ERESOLVE") {
    const { name: peer, spec, from } = error.edge ?? {};
    return [`the requirements conflict: ${from?.name} needs ${peer}@${spec}`, "allow more versions of one"];
  }
  if (["ENOSPC", "EDQUOT"].includes(error.code))
    return ["the host's disk is full", "have the operator make room"];
  console.error(error.message);
  const problem = error.statusCode ? `answered with status ${error.statusCode}` : "cannot be reached";
  return [
    error.statusCode || error.errno || error.code ? `the npm registry ${problem}` : "npm failed",
    FOR_THE_OPERATOR,
  ];
}

async function main() {
  const options = await loadNpm();
  const pins = request.pins.length ? request.pins : await choose(options);
  const hashes = new Map();
  const waiting = pins.values();
  const work = async () => {
    for (const pin of waiting) {
      const id = `${pin.name}@${pin.version}`;
      if (!hashes.has(id)) hashes.set(id, download(pin, options));
      pin.hash = await hashes.get(id);
    }
  };
  await Promise.all(Array.from({ length: AT_ONCE }, work));
  say({ packages: pins });
}

main().catch((error) => refuse(...explain(error)));
