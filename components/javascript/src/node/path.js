// `path`, with Node's errors.

import packaged from "path-browserify";
import { wrongType } from "../errors.js";

const path = { ...packaged, toNamespacedPath: (name) => name };
const ARGUMENTS = { join: Infinity, resolve: Infinity, relative: 2 };

for (const name of "join resolve relative normalize isAbsolute dirname basename extname parse".split(" ")) {
  const count = ARGUMENTS[name] ?? 1;
  path[name] = (...args) => {
    for (let at = 0; at < (count === Infinity ? args.length : count); at++) {
      if (typeof args[at] === "string") continue;
      const label = { resolve: `paths[${at}]`, relative: at ? "to" : "from" }[name] ?? "path";
      throw wrongType(label, "string", args[at]);
    }
    return packaged[name](...args);
  };
}

const win32 = { sep: "\\", delimiter: ";", isAbsolute: (name) => /^([a-z]:)?[/\\]/i.test(name), posix: path };

export default Object.assign(path, { posix: path, win32: Object.assign(win32, { win32 }) });
