// The synchronous functions of `fs`. The others are made from these.

import path from "path-browserify";
import { wrongType } from "../../errors.js";
import { decode, fillRandom, list, out, outView, outWord, wasi } from "../../native.js";
import { flushOutput, vector, writeOutput } from "../../output.js";
import { isGranted } from "../../session.js";
import { Buffer, encoded, toBuffer } from "../buffer.js";
import { ERRNO, check, locate, toPath } from "./calls.js";
import { Dirent, Stats, chosenModes } from "./stats.js";

const FOLLOW = 1;
const OPEN = { create: 1, directory: 2, exclusive: 4, truncate: 8 };
const RIGHTS = { read: 2, write: 64 };
const STREAMS = { "/dev/stdin": 0, "/dev/stdout": 1, "/dev/stderr": 2, "/dev/null": 2 ** 30 };
const NULL = STREAMS["/dev/null"];
const CHUNK_BYTES = 65536;

export const optionsOf = (options) => (typeof options === "string" ? { encoding: options } : (options ?? {}));

export function openSync(file, flags = "r") {
  if (Object.hasOwn(STREAMS, file)) return STREAMS[file];
  if (typeof flags !== "string") throw wrongType("flags", 'string, such as "r" or "wx"', flags);
  const has = (letters) => [...letters].some((letter) => flags.includes(letter));
  const how = (has("wa") && OPEN.create) | (has("w") && OPEN.truncate) | (has("x") && OPEN.exclusive);
  const rights = (has("r+") && RIGHTS.read) | (has("wa+") && RIGHTS.write);
  const [directory, ...name] = locate(file);
  check(wasi.path_open(directory, FOLLOW, ...name, how, rights, 0, Number(has("a")), out), "open", file);
  return outWord();
}

export function closeSync(fd) {
  if (fd > 2 && fd !== NULL) check(wasi.fd_close(fd), "close");
}

/** `rest` is an offset, a length and a position, or an object of those. */
function slice(data, rest) {
  const { offset, length, position } =
    typeof rest[0] === "object" && rest[0]
      ? rest[0]
      : { offset: rest[0], length: rest[1], position: rest[2] };
  return [
    toBuffer(data)
      .subarray(offset ?? 0)
      .subarray(0, length ?? undefined),
    position >= 0 ? (position ?? undefined) : undefined,
  ];
}

export function readSync(fd, target, ...rest) {
  const [bytes, position] = slice(target, rest);
  if (fd === NULL || bytes.length === 0) return 0;
  if (fd === 0) flushOutput();
  const errno =
    position === undefined
      ? wasi.fd_read(fd, ...vector(bytes), out)
      : wasi.fd_pread(fd, ...vector(bytes), position, out);
  check(errno && fd > 2 && fstatSync(fd).isDirectory() ? ERRNO.EISDIR : errno, "read");
  return outWord();
}

export function writeSync(fd, data, ...rest) {
  const [bytes, position] =
    typeof data === "string" ? slice(Buffer.from(data, rest[1]), [0, undefined, rest[0]]) : slice(data, rest);
  if (fd === 1 || fd === 2) writeOutput(fd, bytes);
  for (let done = 0; fd > 2 && fd !== NULL && done < bytes.length; done += outWord()) {
    const part = bytes.subarray(done, done + CHUNK_BYTES);
    check(
      position === undefined
        ? wasi.fd_write(fd, ...vector(part), out)
        : wasi.fd_pwrite(fd, ...vector(part), position + done, out),
      "write",
    );
  }
  return bytes.length;
}

function withOpen(file, flags, use) {
  if (typeof file === "number") return use(file);
  const fd = openSync(file, flags);
  try {
    return use(fd);
  } finally {
    closeSync(fd);
  }
}

export function readFileSync(file, options) {
  const { encoding, flag } = optionsOf(options);
  return withOpen(file, flag, (fd) => {
    const chunks = [];
    for (let size = 4096, length = 1; length > 0; size = CHUNK_BYTES) {
      const chunk = new Uint8Array(size);
      length = readSync(fd, chunk);
      chunks.push(chunk.subarray(0, length));
    }
    return encoded(Buffer.concat(chunks), encoding);
  });
}

export function writeFileSync(file, data, options) {
  if (typeof data !== "string" && !ArrayBuffer.isView(data))
    throw wrongType("data", "string or an instance of Buffer, TypedArray, or DataView", data);
  const { encoding, flag = "w" } = optionsOf(options);
  // From a position, one call to the host takes sixteen times as much.
  const position = flag.includes("w") && typeof file !== "number" ? 0 : undefined;
  withOpen(file, flag, (fd) => writeSync(fd, toBuffer(data, encoding), { position }));
}

export const appendFileSync = (file, data, options) =>
  writeFileSync(file, data, { flag: "a", ...optionsOf(options) });

function stat(file, flags, syscall, options) {
  const [directory, ...name] = locate(file);
  const errno = wasi.path_filestat_get(directory, flags, ...name, out);
  if (options?.throwIfNoEntry === false && (errno === ERRNO.ENOENT || errno === ERRNO.ENOTDIR))
    return undefined;
  check(errno, syscall, file);
  return new Stats(outView);
}

export const statSync = (file, options) => stat(file, FOLLOW, "stat", options);
export const lstatSync = (file, options) => stat(file, 0, "lstat", options);
export const fstatSync = (fd) => (check(wasi.fd_filestat_get(fd, out), "fstat"), new Stats(outView));

export function existsSync(file) {
  try {
    return statSync(file, { throwIfNoEntry: false }) !== undefined;
  } catch {
    return false;
  }
}

export function accessSync(file, mode) {
  // The host knows whether a file may be written only when someone tries.
  if (stat(file, FOLLOW, "access").isFile() && mode & 2) closeSync(openSync(file, "r+"));
}

export function mkdirSync(directory, options) {
  const make = (name) => wasi.path_create_directory(...locate(name));
  let [errno, first] = [make(directory), path.resolve(toPath(directory))];
  if (!options?.recursive) return check(errno, "mkdir", directory);
  if (errno === ERRNO.EEXIST && statSync(directory).isDirectory()) return undefined;
  if (errno === ERRNO.ENOENT && isGranted(path.dirname(first))) {
    first = mkdirSync(path.dirname(first), options) ?? first;
    errno = make(directory);
  }
  check(errno, "mkdir", directory);
  return first;
}

export function mkdtempSync(prefix) {
  const directory = toPath(prefix) + fillRandom(new Uint8Array(3)).toHex();
  mkdirSync(directory);
  return directory;
}

function entriesOf(directory) {
  const [parent, ...name] = locate(directory);
  check(
    wasi.path_open(parent, FOLLOW, ...name, OPEN.directory, RIGHTS.read, 0, 0, out),
    "scandir",
    directory,
  );
  const [fd, entries] = [outWord(), []];
  let bytes;
  // Each call starts the listing again, so it is read in one.
  for (let size = 16384; !bytes || outWord() === bytes.length; size *= 8) {
    bytes = new Uint8Array(size);
    check(wasi.fd_readdir(fd, ...list(bytes), 0, out), "scandir", directory);
  }
  for (let [at, end, view] = [0, outWord(), new DataView(bytes.buffer)]; at < end;) {
    const next = at + 24 + view.getUint32(at + 16, true);
    entries.push(new Dirent(decode(bytes.subarray(at + 24, next)), toPath(directory), bytes[at + 20]));
    at = next;
  }
  closeSync(fd);
  return entries.filter(({ name }) => name !== "." && name !== "..");
}

export function readdirSync(directory, options) {
  const { withFileTypes, recursive } = optionsOf(options);
  const entries = entriesOf(directory);
  for (const entry of recursive ? entries : []) {
    if (entry.isDirectory()) entries.push(...entriesOf(path.join(entry.parentPath, entry.name)));
  }
  return withFileTypes
    ? entries
    : entries.map(({ parentPath, name }) =>
        recursive ? path.relative(toPath(directory), path.join(parentPath, name)) : name,
      );
}

export const unlinkSync = (file) => check(wasi.path_unlink_file(...locate(file)), "unlink", file);
export const rmdirSync = (directory, options) =>
  options?.recursive
    ? rmSync(directory, options)
    : check(wasi.path_remove_directory(...locate(directory)), "rmdir", directory);

export function rmSync(file, { recursive, force } = {}) {
  const stats = lstatSync(file, { throwIfNoEntry: !force });
  if (!stats?.isDirectory()) return stats && unlinkSync(file);
  if (!recursive)
    throw Object.assign(
      new Error(`Path is a directory: rm returned EISDIR (is a directory) ${toPath(file)}`),
      { code: "ERR_FS_EISDIR" },
    );
  readdirSync(file).forEach((name) => rmSync(path.join(toPath(file), name), { recursive }));
  rmdirSync(file);
}

export const renameSync = (from, to) =>
  check(wasi.path_rename(...locate(from), ...locate(to)), "rename", from, to);
export const symlinkSync = (target, file) =>
  check(wasi.path_symlink(...list(toPath(target)), ...locate(file)), "symlink", target, file);

export function linkSync(from, to) {
  const [directory, ...name] = locate(from);
  check(wasi.path_link(directory, 0, ...name, ...locate(to)), "link", from, to);
}

export function readlinkSync(file) {
  const target = new Uint8Array(4096);
  check(wasi.path_readlink(...locate(file), ...list(target), out), "readlink", file);
  return decode(target.subarray(0, outWord()));
}

export function realpathSync(file) {
  // First, so that a loop of links is an error.
  stat(file, FOLLOW, "realpath");
  const follow = (real, name) => {
    const next = path.join(real, name);
    return lstatSync(next).isSymbolicLink() ? realpathSync(path.resolve(real, readlinkSync(next))) : next;
  };
  return path.resolve(toPath(file)).split("/").reduce(follow, "/");
}

export function copyFileSync(from, to, mode) {
  try {
    writeFileSync(to, readFileSync(from), { flag: mode & 1 ? "wx" : "w" });
  } catch (error) {
    if (!error.syscall) throw error;
    const names = { syscall: "copyfile", path: toPath(from), dest: toPath(to) };
    const [failed, shown] = [
      `, ${error.syscall}${error.path ? ` '${error.path}'` : ""}`,
      `, copyfile '${names.path}' -> '${names.dest}'`,
    ];
    // The message is edited, not made anew, since it may end with the reason for a denial.
    throw Object.assign(new Error(error.message.replace(failed, () => shown)), error, names);
  }
}

export function cpSync(from, to, options = {}) {
  if (options.filter && !options.filter(from, to)) return;
  const stats = lstatSync(from);
  if (stats.isDirectory() && !options.recursive) check(ERRNO.EISDIR, "cp", from);
  mkdirSync(stats.isDirectory() ? to : path.dirname(toPath(to)), { recursive: true });
  if (stats.isDirectory())
    readdirSync(from).forEach((name) =>
      cpSync(path.join(toPath(from), name), path.join(toPath(to), name), options),
    );
  else if (stats.isSymbolicLink()) symlinkSync(readlinkSync(from), to);
  else if (options.force !== false || !existsSync(to)) copyFileSync(from, to);
  else if (options.errorOnExist) check(ERRNO.EEXIST, "cp", to);
}

export const ftruncateSync = (fd, length = 0) => check(wasi.fd_filestat_set_size(fd, length), "ftruncate");
export const truncateSync = (file, length) => withOpen(file, "r+", (fd) => ftruncateSync(fd, length));
/** Staged files need not outlast a crash, and a commit syncs what it writes. */
export const fsyncSync = (fd) => void fstatSync(fd);

export function utimesSync(file, ...times) {
  const [directory, ...name] = locate(file);
  const nanoseconds = times
    .slice(0, 2)
    .map((time) => BigInt(Math.round(time instanceof Date ? time * 1e3 : time * 1e6)) * 1000n);
  check(wasi.path_filestat_set_times(directory, FOLLOW, ...name, ...nanoseconds, 0b101), "utime", file);
}

export function chmodSync(file, mode) {
  const before = statSync(file);
  chosenModes.set(before.ino, (typeof mode === "string" ? parseInt(mode, 8) : mode) & 0o7777);
  if (statSync(file).mode !== before.mode)
    writeOutput(2, `warning: the mode of ${toPath(file)} holds only inside the sandbox\n`);
}
