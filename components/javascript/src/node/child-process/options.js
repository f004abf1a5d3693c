// The arguments of `spawn` and its kin, checked and put in one form.

import path from "path-browserify";
import { systemError, unsupported, withCode, wrongType } from "../../errors.js";
import { GUEST_ID } from "../constants.js";
import { toPath } from "../fs/calls.js";
import util from "../util.js";
import { numberOf } from "./signals.js";

const MAX_BUFFER = 1024 * 1024;

export const invalid = (name, value, why = "is invalid") =>
  withCode(
    new TypeError(`The argument '${name}' ${why}. Received ${util.inspect(value)}`),
    "ERR_INVALID_ARG_VALUE",
  );

/** `args` may be left out. Returns both. */
export function argsAndOptions(args, options) {
  if (args != null && typeof args !== "object") throw wrongType("args", "object", args);
  if (args != null && !Array.isArray(args)) [args, options] = [[], args];
  if (options != null && typeof options !== "object") throw wrongType("options", "object", options);
  return [args ?? [], options ?? {}];
}

/** The options, with `args` from the program's name on, `env` as pairs and an absolute `cwd`. */
export function normalise(file, ...rest) {
  if (typeof file !== "string") throw wrongType("file", "string", file);
  if (!file) throw invalid("file", file, "cannot be empty");
  const [given, options] = argsAndOptions(...rest);
  const { shell, argv0, uid, gid, cwd } = options;
  const words = [file, ...given.map(String)];
  const args = shell ? [typeof shell === "string" ? shell : "/bin/sh", "-c", words.join(" ")] : words;
  const env = pairsOf(options.env ?? { ...process.env, PATH: process.env.PATH });
  const withNul = [...args, ...env.flat()].find((text) => text.includes("\0"));
  if (withNul) throw invalid("args", withNul, "must be a string without null bytes");
  if (argv0 != null && argv0 !== args[0])
    throw unsupported("argv0: a process in the sandbox gets the name that it was started by; leave it out");
  if ([uid, gid].some((id) => id != null && id !== GUEST_ID))
    throw systemError("EPERM", "spawn", "the sandbox has only one user");
  requireCount("timeout", options.timeout);
  const killSignal = numberOf(options.killSignal ?? undefined);
  return { ...options, args, env, killSignal, cwd: path.resolve(toPath(cwd || ".")) };
}

/** Only the functions that collect output look at it. */
export function maxBufferOf({ maxBuffer }) {
  requireCount("maxBuffer", maxBuffer);
  return maxBuffer ?? MAX_BUFFER;
}

function pairsOf(env) {
  const pairs = [];
  // Node passes on inherited keys too.
  for (const name in env) if (env[name] !== undefined) pairs.push([name, String(env[name])]);
  return pairs;
}

function requireCount(name, value) {
  if (value == null || (typeof value === "number" && value >= 0)) return;
  const message = `The value of "${name}" is out of range. It must be a positive number. Received ${util.inspect(value)}`;
  throw withCode(new RangeError(message), "ERR_OUT_OF_RANGE");
}
