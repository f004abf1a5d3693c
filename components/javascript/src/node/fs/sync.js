// The synchronous functions of `fs`. The others are made from these.

import path from "path-browserify";
import { wrongType } from "../../errors.js";
import { stopIfInterrupted } from "../../interrupt.js";
import { decode, fillRandom, list, out, outView, outWord, wasi } from "../../native.js";
import { flushOutput, vector, writeOutput } from "../../output.js";
import { isGranted } from "../../session.js";
import { Buffer, encoded, toBuffer } from "../buffer.js";
import { GUEST_ID, files as constants } from "../constants.js";
import { ERRNO, check, locate, toPath } from "./calls.js";
import { closeWhenReturned } from "./loans.js";
import { absolute, chmodSync, getMode, unusualMode } from "./modes.js";
import { Dirent, Stats } from "./stats.js";

export { chmodSync };

const FOLLOW = 1;
const OPEN = { O_CREAT: 1, O_DIRECTORY: 2, O_EXCL: 4, O_TRUNC: 8 };
const RIGHTS = { read: 2, write: 64 };
const STREAMS = { "/dev/stdin": 0, "/dev/stdout": 1, "/dev/stderr": 2, "/dev/null": 2 ** 30 };
export const NULL = STREAMS["/dev/null"];
const CHUNK_BYTES = 65536;

/** Where each descriptor was opened. */
const openedAt = new Map();

export const optionsOf = (options) => (typeof options === "string" ? { encoding: options } : (options ?? {}));

export function openSync(file, flags = "r", mode = undefined) {
  if (Object.hasOwn(STREAMS, file)) return STREAMS[file];
  const bits = typeof flags === "number" ? flags : bitsOf(flags ?? "r");
  const has = (name) => (bits & constants[name]) !== 0;
  const how = Object.entries(OPEN).reduce((all, [name, bit]) => all | (has(name) && bit), 0);
  const rights = (!has("O_WRONLY") && RIGHTS.read) | ((has("O_WRONLY") || has("O_RDWR")) && RIGHTS.write);
  const newMode = has("O_CREAT") ? unusualMode(mode ?? 0o666, 0o644) : undefined;
  const setsMode = newMode !== undefined && !existsSync(file);
  const [directory, ...name] = locate(file);
  const [follows, appends] = [Number(!has("O_NOFOLLOW")), Number(has("O_APPEND"))];
  check(wasi.path_open(directory, follows, ...name, how, rights, 0, appends, out), "open", file);
  const fd = outWord();
  openedAt.set(fd, absolute(file));
  if (setsMode) chmodSync(file, newMode);
  return fd;
}

function bitsOf(flags) {
  if (typeof flags !== "string") throw wrongType("flags", 'string, such as "r" or "wx"', flags);
  const { O_APPEND, O_CREAT, O_EXCL, O_RDWR, O_TRUNC, O_WRONLY } = constants;
  const has = (letter) => flags.includes(letter);
  const access = has("+") ? O_RDWR : (has("w") || has("a")) && O_WRONLY;
  return access | (has("w") && O_CREAT | O_TRUNC) | (has("a") && O_CREAT | O_APPEND) | (has("x") && O_EXCL);
}

export function closeSync(fd) {
  if (fd > 2 && fd !== NULL && !closeWhenReturned(fd)) check(wasi.fd_close(fd), "close");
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
  // An interrupted read gives no bytes, as the end does.
  if (fd === 0) stopIfInterrupted();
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

export const writevSync = (fd, buffers, position) =>
  writeSync(fd, Buffer.concat(buffers.map((each) => toBuffer(each))), { position });

export const readvSync = (fd, buffers, position) =>
  buffers.reduce(
    (done, each) => done + readSync(fd, each, { position: position == null ? null : position + done }),
    0,
  );

function withOpen(file, flags, use, mode) {
  if (typeof file === "number") return use(file);
  const fd = openSync(file, flags, mode);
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
  const { encoding, flag = "w", mode } = optionsOf(options);
  // From a position, one call to the host takes sixteen times as much.
  const position = String(flag).includes("w") && typeof file !== "number" ? 0 : undefined;
  withOpen(file, flag, (fd) => writeSync(fd, toBuffer(data, encoding), { position }), mode);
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

function withMode(stats, file, follows) {
  const mode = stats && file !== undefined ? getMode(file, follows) : undefined;
  if (mode !== undefined) stats.mode = (stats.mode & ~0o777) | mode;
  return stats;
}

const statOfOpen = (fd) => (check(wasi.fd_filestat_get(fd, out), "fstat"), new Stats(outView));

/** An open file has none once it has been moved or removed. */
function pathOfOpen(fd) {
  const file = openedAt.get(fd);
  return file && stat(file, FOLLOW, "stat", { throwIfNoEntry: false })?.ino === statOfOpen(fd).ino
    ? file
    : undefined;
}

export const statSync = (file, options) => withMode(stat(file, FOLLOW, "stat", options), file, true);
export const lstatSync = (file, options) => withMode(stat(file, 0, "lstat", options), file, false);
export const fstatSync = (fd) => withMode(statOfOpen(fd), pathOfOpen(fd), true);

export function existsSync(file) {
  try {
    return stat(file, FOLLOW, "stat", { throwIfNoEntry: false }) !== undefined;
  } catch {
    return false;
  }
}

export function accessSync(file, mode) {
  // The host knows whether a file may be written only when someone tries.
  if (stat(file, FOLLOW, "access").isFile() && mode & 2) closeSync(openSync(file, "r+"));
  if (mode & 1 && !(statSync(file).mode & 0o100)) check(ERRNO.EACCES, "access", file);
}

export function mkdirSync(directory, options) {
  const mode = unusualMode((typeof options === "object" ? options?.mode : options) ?? 0o777, 0o755);
  const make = (name) => {
    const errno = wasi.path_create_directory(...locate(name));
    if (errno === 0 && mode !== undefined) chmodSync(name, mode);
    return errno;
  };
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
  mkdirSync(directory, 0o700);
  return directory;
}

function entriesOf(directory) {
  const [parent, ...name] = locate(directory);
  check(
    wasi.path_open(parent, FOLLOW, ...name, OPEN.O_DIRECTORY, RIGHTS.read, 0, 0, out),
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
    const isLink = isGranted(real) && lstatSync(next).isSymbolicLink();
    return isLink ? realpathSync(path.resolve(real, readlinkSync(next))) : next;
  };
  return path.resolve(toPath(file)).split("/").reduce(follow, "/");
}

export function copyFileSync(from, to, mode) {
  try {
    writeFileSync(to, readFileSync(from), { flag: mode & 1 ? "wx" : "w" });
    chmodSync(to, statSync(from).mode);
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
  const made = mkdirSync(stats.isDirectory() ? to : path.dirname(toPath(to)), { recursive: true });
  if (made && stats.isDirectory()) chmodSync(to, stats.mode);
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

export const fdatasyncSync = fsyncSync;

/** The last three arguments of WASI's calls that set both times. */
const timesOf = (...times) => [
  ...times.map((time) => BigInt(Math.round(time instanceof Date ? time * 1e3 : time * 1e6)) * 1000n),
  0b101,
];

const setTimes = (flags) => (file, accessed, modified) => {
  const [directory, ...name] = locate(file);
  check(
    wasi.path_filestat_set_times(directory, flags, ...name, ...timesOf(accessed, modified)),
    "utime",
    file,
  );
};

export const [utimesSync, lutimesSync] = [setTimes(FOLLOW), setTimes(0)];
export const futimesSync = (fd, accessed, modified) =>
  check(wasi.fd_filestat_set_times(fd, ...timesOf(accessed, modified)), "futime");

export function fchmodSync(fd, mode) {
  const file = pathOfOpen(fd);
  if (file !== undefined) chmodSync(file, mode);
  else if (statOfOpen(fd).nlink > 0) check(ERRNO.ENOENT, "fchmod");
}

/** As for any user who is not root, a file cannot be given away. */
const setOwner = (statOf) => (file, user, group) => {
  statOf(file);
  if (![user, group].every((id) => id === GUEST_ID || id === -1)) check(ERRNO.EPERM, "chown");
};

export const [chownSync, lchownSync, fchownSync] = [statSync, lstatSync, fstatSync].map(setOwner);
