// `Blob`, `File` and `FormData`.

import { Buffer, toBuffer } from "../node/buffer.js";

const contents = new WeakMap();

export const bytesOf = (blob) => contents.get(blob);

export class Blob {
  constructor(parts = [], { type = "" } = {}) {
    const bytes = (part) =>
      contents.get(part) ??
      toBuffer(ArrayBuffer.isView(part) || part instanceof ArrayBuffer ? part : String(part));
    contents.set(this, Buffer.concat(Array.from(parts, bytes)));
    Object.assign(this, { size: bytesOf(this).length, type: type.toLowerCase() });
  }

  slice(start, end, type) {
    return new Blob([bytesOf(this).subarray(start, end)], { type });
  }

  async bytes() {
    return new Uint8Array(bytesOf(this));
  }

  async arrayBuffer() {
    return (await this.bytes()).buffer;
  }

  async text() {
    return bytesOf(this).toString();
  }

  stream() {
    return ReadableStream.from([new Uint8Array(bytesOf(this))]);
  }
}

export class File extends Blob {
  constructor(parts, name, options) {
    super(parts, options);
    Object.assign(this, { name, lastModified: options?.lastModified ?? Date.now() });
  }
}

export class FormData {
  #entries = [];

  append(name, value, filename) {
    this.#entries.push([
      String(name),
      value instanceof Blob ? new File([value], filename ?? value.name ?? "blob", value) : String(value),
    ]);
  }

  set(name, ...rest) {
    this.delete(name);
    this.append(name, ...rest);
  }

  delete(name) {
    this.#entries = this.#entries.filter(([key]) => key !== name);
  }

  getAll(name) {
    return this.#entries.filter(([key]) => key === name).map(([, value]) => value);
  }

  get(name) {
    return this.getAll(name)[0] ?? null;
  }

  has(name) {
    return this.get(name) !== null;
  }

  entries() {
    return this.#entries.values();
  }

  keys() {
    return this.entries().map(([name]) => name);
  }

  values() {
    return this.entries().map(([, value]) => value);
  }

  forEach(visit) {
    this.#entries.forEach(([name, value]) => visit(value, name, this));
  }

  [Symbol.iterator]() {
    return this.entries();
  }
}

/** The form as `multipart/form-data`. */
export function formToBlob(form) {
  const boundary = `----form-${crypto.randomUUID()}`;
  const quoted = (name) => `"${name.replace(/["\r\n]/g, encodeURIComponent)}"`;
  const parts = [...form].flatMap(([name, value]) => [
    `--${boundary}\r\nContent-Disposition: form-data; name=${quoted(name)}`,
    value instanceof File
      ? `; filename=${quoted(value.name)}\r\nContent-Type: ${value.type || "application/octet-stream"}`
      : "",
    "\r\n\r\n",
    value,
    "\r\n",
  ]);
  return new Blob([...parts, `--${boundary}--\r\n`], { type: `multipart/form-data; boundary=${boundary}` });
}
