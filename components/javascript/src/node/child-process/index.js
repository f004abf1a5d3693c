// `child_process`.

import { refusing, unsupported } from "../../errors.js";
import { toPath } from "../fs/calls.js";
import { ChildProcess } from "./child.js";
import { exec, execFile, execFileSync, execSync } from "./exec.js";
import { NO_CHANNEL } from "./launch.js";
import { argsAndOptions, normalise } from "./options.js";
import { spawnSync } from "./sync.js";

const spawn = (...args) => ChildProcess.start(normalise(...args));

/** It runs the module, and refuses whatever would need the channel. */
function fork(module, ...rest) {
  const [args, options] = argsAndOptions(...rest);
  const { execPath = process.execPath, execArgv = process.execArgv, silent } = options;
  const { stdio = silent ? "pipe" : "inherit" } = options;
  const flags = execArgv === process.execArgv ? withoutEval(execArgv) : execArgv;
  const child = spawn(execPath, [...flags, toPath(module), ...args], {
    ...options,
    shell: false,
    stdio: Array.isArray(stdio) ? stdio.map((wish) => (wish === "ipc" ? "ignore" : wish)) : stdio,
  });
  child.on("newListener", (event) => {
    if (event === "message") throw unsupported(`on("message"): ${NO_CHANNEL}`);
  });
  return Object.assign(child, refusing("send disconnect", NO_CHANNEL));
}

/** Or the child would run the parent's code in place of the module. */
const withoutEval = (flags) =>
  flags.filter(
    (flag) => flag !== process._eval && !/^(-e|-p|-pe|--(eval|print|input-type)(=[^]*)?)$/.test(flag),
  );

export default { ChildProcess, exec, execFile, execFileSync, execSync, fork, spawn, spawnSync };
