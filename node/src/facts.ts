// The plain data in reports and checks. The names are those of the JSON, in camel case.

import type { JsonSchema } from "./tools.js";

/** Something that the guest tried and the policy refused. */
export interface Denial {
  target: string;
  reason: string;
  /** TOML that would allow it. */
  fix: string | null;
  count: number;
}

export interface DirEntry {
  name: string;
  /** A link is not followed. */
  type: "file" | "directory" | "link";
}

/** One path that a session changed, as the guest saw it. */
export interface Change {
  path: string;
  kind: "added" | "modified" | "deleted";
  type: DirEntry["type"];
  renamedFrom?: string;
}

export interface Usage {
  fuel: number;
  memoryBytes: number;
  wallMs: number;
  hostCalls: number;
  outputBytes: number;
  httpRequests: number;
  httpBytes: number;
}

/** The protections around the guest, and why each that was wanted is missing. */
export interface Confinement {
  inForce: string[];
  missing: Record<string, string>;
}

/** A figure or a table that the guest displayed. The guest chose `data`. */
export interface Output {
  mime: "image/png" | "image/jpeg" | "text/csv";
  data: Buffer;
}

/** A tool, or an exported function of a component. */
export interface Signature {
  name: string;
  description: string;
  inputSchema: JsonSchema;
  outputSchema: JsonSchema | null;
}

/** A tool that one of a policy's MCP servers offers. */
export interface OfferedTool extends Signature {
  /** What a `[[tool]]` entry pins. */
  sha256: string;
  state: "not-granted" | "unpinned" | "pinned" | "changed";
}

/** What a policy grants, and what is risky. */
export interface Check {
  grants: string[];
  terms: string[];
  warnings: { code: string; message: string; help: string }[];
  /** Where each rule stands, if the policy extends another. */
  origins: { rule: string; file: string; line: number }[];
  tools: OfferedTool[];
  program: Record<string, unknown> | null;
  /** As `wasmhost check` prints it. */
  text: string;
}

/**
 * Only its own keys, since what is below may be a guest's data or a schema.
 * @internal
 */
export function camelCase<T>(facts: object): T {
  const rename = (key: string): string => key.replace(/_(.)/g, (_, letter: string) => letter.toUpperCase());
  return Object.fromEntries(Object.entries(facts).map(([key, value]) => [rename(key), value])) as T;
}

/** @internal */
export function readCheck([facts, text]: [Partial<Check>, string]): Check {
  const { grants = [], terms = [], warnings = [], origins = [], tools = [], program = null } = facts;
  return { grants, terms, warnings, origins, tools: tools.map(camelCase<OfferedTool>), program, text };
}
