// Checks and conversions for what a caller gives, which no compiler may have seen.

import { fileURLToPath } from "node:url";
import { isMap, isSet, isUint8Array } from "node:util/types";

/** As `JSON.stringify`, but nothing is silently lost: a limit of NaN must not become the default. */
export function toJson(value: unknown): string {
  return JSON.stringify(value ?? null, function (this: Record<string, unknown>, key, converted: unknown) {
    const original = this[key];
    if (original instanceof URL && original.protocol === "file:") return fileURLToPath(original);
    if (isUint8Array(original)) return new TextDecoder("utf-8", { fatal: true }).decode(original);
    if (isSet(converted)) return [...converted];
    if (isMap(converted)) return Object.fromEntries(converted);
    switch (typeof converted) {
      case "string":
        return converted.toWellFormed();
      case "number":
        if (Number.isFinite(converted)) return converted;
        break;
      case "bigint":
        if (Number.isSafeInteger(Number(converted))) return Number(converted);
        break;
      case "function":
      case "symbol":
        break;
      default:
        return converted;
    }
    const what = typeof converted === "function" ? "a function" : String(converted);
    throw new TypeError(`JSON cannot hold ${what}${key && `, at \`${key}\``}`);
  });
}

/** `undefined` for no bytes, which is how the native library takes that. */
export function toBytes(name: string, data: string | Uint8Array): Buffer | undefined {
  if (typeof data !== "string" && !isUint8Array(data)) throw new TypeError(`${name} is a string or bytes`);
  if (data.length === 0) return undefined;
  return Buffer.from(data);
}

export function toText(name: string, text: string): string {
  if (typeof text !== "string") throw new TypeError(`${name} is a string, not ${typeof text}`);
  return text;
}

export function toStrings(name: string, items: Iterable<string> = []): string[] {
  if (typeof items === "string") throw new TypeError(`${name} is a list of strings; put it in brackets`);
  return Array.from(items, (item) => toText(`each of ${name}`, item));
}

export function toPath(name: string, path: string | URL): string {
  return path instanceof URL ? fileURLToPath(path) : toText(name, path);
}

export function requireFunction(name: string, value: unknown): void {
  if (typeof value !== "function") throw new TypeError(`${name} is a function, not ${typeof value}`);
}

/** A misspelt `ceiling` or `only` would otherwise allow more than was meant. */
export function requireKnown<T extends object>(options: T, known: readonly (keyof T & string)[]): void {
  const choices = known.join(", ");
  if (typeof options !== "object" || options === null) {
    throw new TypeError(`the options are an object, with any of ${choices}`);
  }
  const unknown = Object.keys(options).find((key) => !(known as readonly string[]).includes(key));
  if (unknown !== undefined) throw new TypeError(`unknown option \`${unknown}\`; there are ${choices}`);
}

export function isThenable(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as PromiseLike<unknown> | undefined)?.then === "function";
}
