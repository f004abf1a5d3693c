// WASI's calls on paths, and their errors as Node gives them.

import path from "path-browserify";
import { takeDenial, withCode, wrongType } from "../../errors.js";
import { decode, list, out, outWord, wasi } from "../../native.js";
import { session } from "../../session.js";
import { fileURLToPath } from "../url.js";

/** By WASI's number: the code, Linux's number and the words. */
const ERRORS = {
  2: ["EACCES", 13, "permission denied"],
  8: ["EBADF", 9, "bad file descriptor"],
  10: ["EBUSY", 16, "resource busy or locked"],
  20: ["EEXIST", 17, "file already exists"],
  22: ["EFBIG", 27, "file too large"],
  28: ["EINVAL", 22, "invalid argument"],
  31: ["EISDIR", 21, "illegal operation on a directory"],
  32: ["ELOOP", 40, "too many symbolic links encountered"],
  37: ["ENAMETOOLONG", 36, "name too long"],
  44: ["ENOENT", 2, "no such file or directory"],
  48: ["EMFILE", 24, "too many open files"],
  54: ["ENOTDIR", 20, "not a directory"],
  55: ["ENOTEMPTY", 39, "directory not empty"],
  63: ["EPERM", 1, "operation not permitted"],
  69: ["EROFS", 30, "read-only file system"],
};
export const ERRNO = Object.fromEntries(
  Object.entries(ERRORS).map(([number, [code]]) => [code, Number(number)]),
);

let preopens;

export function toPath(file) {
  if (file instanceof URL) return fileURLToPath(file);
  if (typeof file !== "string" && !(file instanceof Uint8Array))
    throw wrongType("path", "string or an instance of Buffer or URL", file);
  return typeof file === "string" ? file : decode(file);
}

/** The three arguments that name `file`: a directory's descriptor, and the path inside it. */
export function locate(file) {
  const name = toPath(file);
  const absolute = path.resolve(session.directory, name);
  preopens ??= findPreopens();
  const { mount, descriptor } = preopens.find(({ mount }) => `${absolute}/`.startsWith(mount));
  return [
    descriptor,
    ...list(name && (absolute.slice(mount.length) || ".") + (name.endsWith("/") ? "/" : "")),
  ];
}

/** Throws unless `errno` is 0. */
export function check(errno, syscall, file, destination) {
  if (errno === 0) return;
  const [code, number, words] = ERRORS[errno] ?? ["EIO", 5, "i/o error"];
  const names = {
    ...(file !== undefined && { path: toPath(file) }),
    ...(destination !== undefined && { dest: toPath(destination) }),
  };
  const denial = (code === "EPERM" || code === "ENOENT") && takeDenial();
  const place = Object.values(names)
    .map((name) => ` '${name}'`)
    .join(" ->");
  const error = new Error(`${code}: ${words}, ${syscall}${place}${denial ? ` (${denial})` : ""}`);
  throw withCode(Object.assign(error, { errno: -number }), code, { syscall, ...names });
}

/** Longest first. */
function findPreopens() {
  const found = [];
  for (let descriptor = 3; wasi.fd_prestat_get(descriptor, out) === 0; descriptor++) {
    const name = new Uint8Array(outWord(4));
    wasi.fd_prestat_dir_name(descriptor, ...list(name));
    found.push({ mount: decode(name).replace(/\/?$/, "/"), descriptor });
  }
  return found.sort((a, b) => b.mount.length - a.mount.length);
}
