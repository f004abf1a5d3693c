// `fs` and `fs/promises`.

import { refusing, wrongType } from "../../errors.js";
import { Buffer, toBuffer } from "../buffer.js";
import { files as constants } from "../constants.js";
import readline from "../readline.js";
import util from "../util.js";
import { Dirent, Stats } from "./stats.js";
import { ReadStream, WriteStream, createReadStream, createWriteStream, later } from "./streams.js";
import * as sync from "./sync.js";

const promised = (work) =>
  new Promise((resolve, reject) => later(work, (error, result) => (error ? reject(error) : resolve(result))));
const watching = refusing(
  "watch watchFile unwatchFile",
  "the sandbox reports no changes to files; read the file again instead",
);

const promises = { constants, watch: watching.watch };
const { F_OK, R_OK, W_OK, X_OK } = constants;
const fs = { constants, promises, F_OK, R_OK, W_OK, X_OK, Dirent, Stats, ...watching };
Object.assign(fs, { createReadStream, createWriteStream, ReadStream, WriteStream });
Object.assign(fs, { FileReadStream: ReadStream, FileWriteStream: WriteStream });

for (const [fullName, call] of Object.entries({ ...sync, opendirSync }).filter(([name]) =>
  name.endsWith("Sync"),
)) {
  const name = fullName.slice(0, -"Sync".length);
  fs[fullName] = call;
  fs[name] = (...args) => {
    const done = args.pop();
    if (typeof done !== "function") throw wrongType("cb", "function", done);
    const rest = /^(read|write)v?$/.test(name) ? [args[1]] : [];
    later(
      () => call(...args),
      (error, result) =>
        error ? done(error) : result === undefined ? done(null) : done(null, result, ...rest),
    );
  };
  promises[name] = (...args) => promised(() => call(...args));
}

class FileHandle {
  constructor(fd) {
    this.fd = fd;
  }

  read(...args) {
    const { buffer = Buffer.alloc(16384), ...options } = ArrayBuffer.isView(args[0])
      ? { buffer: args.shift() }
      : (args.shift() ?? {});
    return promised(() => ({
      bytesRead: sync.readSync(this.fd, buffer, ...(args.length ? args : [options])),
      buffer,
    }));
  }

  write(buffer, ...args) {
    return promised(() => ({ bytesWritten: sync.writeSync(this.fd, buffer, ...args), buffer }));
  }

  createReadStream(options) {
    return createReadStream(undefined, { ...options, fd: this.#lend() });
  }

  createWriteStream(options) {
    return createWriteStream(undefined, { ...options, fd: this.#lend() });
  }

  readLines(options) {
    return readline.createInterface({ input: this.createReadStream(options) });
  }

  close() {
    return promises.close(this.#lend());
  }

  /** Whoever gets the descriptor closes it. */
  #lend() {
    const { fd } = this;
    this.fd = -1;
    return fd;
  }
}

for (const [method, name] of Object.entries({
  readFile: "readFile",
  writeFile: "writeFile",
  appendFile: "appendFile",
  stat: "fstat",
  truncate: "ftruncate",
  sync: "fsync",
  datasync: "fdatasync",
  chmod: "fchmod",
  chown: "fchown",
  utimes: "futimes",
})) {
  FileHandle.prototype[method] = function (...args) {
    return promises[name](this.fd, ...args);
  };
}

/** It lists the whole directory at once. */
function opendirSync(path, options) {
  const entries = sync.readdirSync(path, { ...options, withFileTypes: true });
  const readSync = () => entries.shift() ?? null;
  return {
    path,
    readSync,
    read: async () => readSync(),
    close: async () => {},
    closeSync() {},
    async *[Symbol.asyncIterator]() {
      yield* entries;
    },
  };
}

const { writeFile } = promises;
Object.assign(promises, {
  open: (file, flags, mode) => promised(() => new FileHandle(sync.openSync(file, flags, mode))),
  async writeFile(file, data, options) {
    const isChunks =
      typeof data === "object" &&
      !ArrayBuffer.isView(data) &&
      (data?.[Symbol.iterator] || data?.[Symbol.asyncIterator]);
    return writeFile(
      file?.fd ?? file,
      isChunks ? Buffer.concat(await Array.fromAsync(data, (chunk) => toBuffer(chunk))) : data,
      options,
    );
  },
});
for (const realpath of [fs.realpath, fs.realpathSync]) realpath.native = realpath;
fs.exists = Object.assign(
  (file, done) =>
    later(
      () => sync.existsSync(file),
      (_, exists) => done(exists),
    ),
  { [util.promisify.custom]: promises.exists },
);

export default fs;
