// What a file is.

const [DIRECTORY, FILE, LINK] = [3, 4, 7];
/** WASI has no permissions, so these are the usual ones. */
const MODES = { [DIRECTORY]: 0o40755, [FILE]: 0o100644, [LINK]: 0o120777 };

/** What `chmod` has asked for, by inode. */
export const chosenModes = new Map();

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
      uid: 0,
      gid: 0,
      ino: view.getUint32(8, true),
      size: number(32),
    });
    if (chosenModes.has(this.ino)) this.mode = (this.mode & ~0o7777) | chosenModes.get(this.ino);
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
