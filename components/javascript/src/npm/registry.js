// Asking the host for packages, and linking to them for this session alone.

import path from "path-browserify";
import { isDirectory } from "../modules/packages.js";
import { installs, list, listOfStrings, out, takeList, takeString } from "../native.js";
import { mkdirSync } from "../node/fs/sync.js";
import { flushOutput } from "../output.js";
import { session } from "../session.js";
import { grants } from "../wasmhost.js";
import { Failure, warn } from "./project.js";

const NPM = 1;
/** What the policy declares, and what is installed with `--global`. */
export const GLOBAL = "/node_modules";
export const INSTALLS = "/usr/local/lib/installs";

export const hasPackages = () => session.mounts.includes(GLOBAL);
export const mayInstall = () => (grants().packages?.on_install ?? "deny") !== "deny";

function newPlace() {
  if (hasPackages()) mkdirSync(INSTALLS, { recursive: true });
  return `${INSTALLS}/${crypto.randomUUID().slice(0, 8)}`;
}

/** Gives the `node_modules` that has the packages, and all that they need. */
export function fetchPackages(requirements, say) {
  const install = installs.start(NPM, ...listOfStrings(requirements), ...listOfStrings([]));
  for (;;) {
    flushOutput();
    installs["[method]install.progress"](install, out);
    if (!out[0]) break;
    say(takeString(4));
  }
  const place = newPlace();
  installs["[method]install.finish"](install, ...list(place), out);
  const failure = out[0] && `${out[4] ? "" : "denied by the sandbox's policy: "}${takeString(8)}`;
  const notes = failure ? [] : takeList(4, 8, takeString);
  installs["[resource-drop]install"](install);
  if (failure) throw new Failure(failure);
  notes.forEach(warn);
  return `${place}/node_modules`;
}

/** Makes a link that is never committed, and so are the directories that it needs. False if `file` is taken. */
export function link(file, target) {
  const directory = path.dirname(file);
  if (directory !== "/" && !isDirectory(directory)) {
    const place = newPlace();
    mkdirSync(place);
    link(directory, place);
  }
  installs.shortcut(...list(file), ...list(target), out);
  const problem = out[0] && takeString(4);
  if (problem && problem !== "exist") throw new Failure(`cannot make ${file}: ${problem}`);
  return !problem;
}
