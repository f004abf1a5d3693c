import { isUint8Array } from "node:util/types";
import type { Outcome } from "./events.js";
import type { Handle } from "./native.js";
import { toBytes, toPath } from "./values.js";

export type Language = "python" | "javascript" | "typescript" | "bash";
/** A string is always source. A `file:` URL names a file, and bytes are WebAssembly. */
export type ProgramLike = Program | string | URL | Uint8Array;

/** A compiled program or a script, from `Host.load`, ready for any number of sessions. */
export class Program {
  readonly name: string;
  readonly sha256: string;
  readonly #handle: Handle<"program">;

  /** @internal */
  constructor({ value, handle }: Outcome<{ name: string; sha256: string }>) {
    this.name = value.name;
    this.sha256 = value.sha256;
    this.#handle = handle as Handle<"program">;
  }

  /** @internal */
  get handle(): Handle<"program"> {
    return this.#handle;
  }
}

/**
 * A model may have written `program`, and must not get a file read by naming one. So no JSON value is a path.
 * @internal
 */
export function toSource(program: ProgramLike, language: Language, name: string): [object, Buffer?] {
  if (typeof program === "string") return [{ text: [language, program] }];
  if (program instanceof URL) return [{ file: toPath("a program", program) }];
  if (isUint8Array(program)) return [{ bytes: name }, toBytes("a program", program)];
  throw new TypeError("a program is source as a string, a file's URL, WebAssembly as bytes, or a Program");
}
