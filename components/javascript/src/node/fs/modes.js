// The modes of files. WASI has none, so the host is asked by path.

import path from "path-browserify";
import { list, modes, out, outWord } from "../../native.js";
import { session } from "../../session.js";
import { ERRNO, check, toPath } from "./calls.js";

const FAILURES = [ERRNO.ENOENT, ERRNO.EPERM, -1];

let creationMask = 0o22;

const bitsOf = (mode) => (typeof mode === "string" ? parseInt(mode, 8) : mode) & 0o777;
export const absolute = (file) => path.resolve(session.directory, toPath(file));

export function umask(mask = creationMask) {
  const before = creationMask;
  creationMask = bitsOf(mask);
  return before;
}

/** The mode for something new, unless it is `usual`, which the host gives by itself. */
export function unusualMode(asked, usual) {
  const mode = bitsOf(asked) & ~creationMask;
  return mode === usual ? undefined : mode;
}

export function getMode(file, follows) {
  modes["get-mode"](...list(absolute(file)), Number(follows), out);
  return out[0] ? outWord(4) : undefined;
}

export function chmodSync(file, mode) {
  modes["set-mode"](...list(absolute(file)), bitsOf(mode), out);
  check(out[0] && FAILURES[out[1]], "chmod", file);
}
