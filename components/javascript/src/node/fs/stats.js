// What a file is.

import { GUEST_ID } from "../constants.js";

const [DIRECTORY, FILE, LINK] = [3, 4, 7];
/** With the usual permissions, for where the host has none to give. */
const MODES = { [DIRECTORY]: 0o40755, [FILE]: 0o100644, [LINK]: 0o120777 };

class Kind {
  #type;

  constructor(type) {
    this.#type = type;
  }

  isFile() {
    return this.#type === FILE;
  }

  isDirectory() {
    return this.#type === DIRECTORY;
  }

  isSymbolicLink() {
    return this.#type === LINK;
  }
}

for (const name of ["isBlockDevice", "isCharacterDevice", "isFIFO", "isSocket"])
  Kind.prototype[name] = () => false;

export class Dirent extends Kind {
  constructor(name, parentPath, type) {
    super(type);
    Object.assign(this, { name, parentPath, path: parentPath });
  }
}

export class Stats extends Kind {
  /** `view` holds WASI's `filestat`. */
  constructor(view) {
    super(view.getUint8(16));
    const number = (offset) => Number(view.getBigUint64(offset, true));
    Object.assign(this, {
      dev: 0,
      mode: MODES[view.getUint8(16)] ?? 0,
      nlink: number(24),
      uid: GUEST_ID,
      gid: GUEST_ID,
      ino: view.getUint32(8, true),
      size: number(32),
    });
    for (const [name, offset] of [
      ["atime", 40],
      ["mtime", 48],
      ["ctime", 56],
      ["birthtime", 56],
    ]) {
      this[`${name}Ms`] = Number(view.getBigUint64(offset, true) / 1000n) / 1000;
      this[name] = new Date(Math.round(this[`${name}Ms`]));
    }
  }
}
