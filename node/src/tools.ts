// Functions that a guest can call.

import { Validator } from "@cfworker/json-schema";
import type { StandardJSONSchemaV1, StandardSchemaV1 } from "@standard-schema/spec";
import type { Caller } from "./caller.js";
import { ToolError } from "./errors.js";
import { requireFunction, requireKnown, toJson } from "./values.js";

export type JsonSchema = { readonly [keyword: string]: unknown };

export interface CallContext {
  /** Aborts when the session stops waiting for this call. */
  signal: AbortSignal;
}

/** It runs with your authority on the guest's input, where a `[[tool]]` entry names it. */
export interface Tool<Input = any> {
  description?: string;
  /** The input is checked against it first. A Standard Schema, such as zod's, also converts it. */
  inputSchema?: StandardSchemaV1<unknown, Input> | JsonSchema;
  /** Only tells the model what comes back. */
  outputSchema?: StandardSchemaV1 | JsonSchema;
  execute(input: Input, context: CallContext): unknown;
}

/** By name. A bare function gets the guest's JSON unchecked. */
export type Tools = Readonly<Record<string, Tool | Tool["execute"]>>;

/** Returns `definition`, and lets TypeScript infer the input's type from its schema. */
export function tool<Input = any>(definition: Tool<Input>): Tool<Input> {
  return definition;
}

/** @internal */
export function offerTool(name: string, given: Tools[string], caller: Caller): object {
  const definition: Tool = typeof given === "function" ? { execute: given } : given;
  // A schema under another name would check nothing.
  requireKnown(definition, ["description", "inputSchema", "outputSchema", "execute"]);
  requireFunction(`\`execute\` of the tool ${name}`, definition.execute);
  const { description = "", inputSchema, outputSchema } = definition;
  const read = readerOf(inputSchema);
  const call = caller.add({
    what: `the tool ${name}`,
    call: async (payload, signal) => {
      const input = await read(JSON.parse(payload.toString()));
      signal.throwIfAborted();
      return definition.execute(input, { signal });
    },
    encode: writeResult,
  });
  return {
    name,
    description,
    inputSchema: toJsonSchema(inputSchema, "input"),
    outputSchema: toJsonSchema(outputSchema, "output"),
    call,
  };
}

function isStandard(schema: object): schema is StandardSchemaV1 {
  return "~standard" in schema;
}

function toJsonSchema(schema: Tool["outputSchema"], side: "input" | "output"): JsonSchema | undefined {
  if (!schema || !isStandard(schema)) return schema;
  const { jsonSchema } = schema["~standard"] as Partial<StandardJSONSchemaV1.Props>;
  // Without this, zod throws for a type that JSON Schema lacks, such as a date that it would convert.
  return jsonSchema?.[side]({ target: "draft-2020-12", libraryOptions: { unrepresentable: "any" } });
}

function readerOf(schema: Tool["inputSchema"]): (input: unknown) => unknown {
  if (!schema) return (input) => input;
  if (isStandard(schema)) {
    return async (input) => {
      const result = await schema["~standard"].validate(input);
      if (result.issues) throw wrongInput(result.issues.map(describeIssue));
      return result.value;
    };
  }
  if ("jsonSchema" in schema)
    throw new TypeError("inputSchema is a JSON Schema itself, not a wrapper of one");
  // A copy, since the validator writes to it.
  const validator = new Validator(JSON.parse(toJson(schema)), "2020-12");
  return (input) => {
    const { valid, errors } = validator.validate(input);
    if (!valid) throw wrongInput(errors.map(({ error }) => error));
    return input;
  };
}

function describeIssue({ path = [], message }: StandardSchemaV1.Issue): string {
  const place = Array.from(path, (part) => String(typeof part === "object" ? part.key : part)).join(".");
  return place ? `\`${place}\`: ${message}` : message;
}

function wrongInput(problems: string[]): ToolError {
  return new ToolError(`the input is wrong: ${problems.slice(0, 10).join("; ")}`);
}

function writeResult(result: unknown): string {
  try {
    return toJson(result);
  } catch (cause) {
    // The cause may quote the result, or come from its getters, so the guest is not told that.
    process.emitWarning(`a tool's result is not JSON: ${String(cause)}`, "WasmhostWarning");
    throw new ToolError("the tool ran, but its result cannot be sent as JSON");
  }
}
