import { WasmhostError } from "./errors.js";
import { type Handle, native } from "./native.js";
import { toJson, toPath, toText } from "./values.js";

/** A policy of the file's shape, with the file's keys. */
export type PolicyObject = { readonly [key: string]: unknown };
/** A string or a URL names a TOML file. */
export type PolicyLike = Policy | PolicyObject | string | URL;
/** A value for each of a policy's `[parameters]` that needs one. */
export type PolicyParameters = Readonly<Record<string, string | URL>>;

/** Everything that a guest may do, parsed once. Never build one from text that a guest wrote. */
export class Policy {
  readonly #handle: Handle<"policy">;

  private constructor(source: object, parameters: PolicyParameters) {
    this.#handle = native.policy(toJson(source), toJson(parameters));
  }

  /** Reads a TOML file. Relative paths in it start at its directory. */
  static load(path: string | URL, parameters: PolicyParameters = {}): Policy {
    if (typeof path === "string" && path.includes("\n")) {
      throw new WasmhostError("a string is the path of a policy; for its text, use Policy.parse", "policy");
    }
    return new Policy({ path: toPath("a policy's path", path) }, parameters);
  }

  /** Parses TOML. Relative paths start at the working directory. */
  static parse(toml: string, parameters: PolicyParameters = {}): Policy {
    return new Policy({ text: toText("a policy's text", toml) }, parameters);
  }

  /** As `parse`, from an object of the same shape. */
  static from(value: PolicyObject, parameters: PolicyParameters = {}): Policy {
    return new Policy({ value }, parameters);
  }

  /** @internal */
  get handle(): Handle<"policy"> {
    return this.#handle;
  }

  /** What it grants, in words for a model. `Host.describe` adds the signature of each tool. */
  describe(): string {
    return JSON.parse(native.showPolicy(this.#handle)).description;
  }

  /** With defaults filled in, and paths absolute. */
  toJSON(): PolicyObject {
    return JSON.parse(native.showPolicy(this.#handle)).value;
  }
}

/** @internal */
export function toPolicy(policy: PolicyLike = {}): Policy {
  if (policy instanceof Policy) return policy;
  return typeof policy === "string" || policy instanceof URL ? Policy.load(policy) : Policy.from(policy);
}
