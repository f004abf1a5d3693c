// A tool for Vercel's AI SDK.

import { jsonSchema, type Tool, tool } from "ai";
import type { Language } from "./program.js";
import type { Step } from "./reports.js";
import type { Session } from "./session.js";
import { requireKnown, toStrings } from "./values.js";

export interface SandboxToolOptions {
  /** Those that the model is offered. It is no guard, since one language can start another. */
  languages?: readonly Language[];
  /** Cuts each stream of a result to this many characters. */
  limit?: number;
  /** Gets each step whole, with the figures that the model is only told of. */
  onStep?(step: Step): unknown;
}

export interface SandboxInput {
  language: Language;
  code: string;
}

/**
 * Lets a model run code in `session`, and tells it what the policy grants.
 *
 * Give a conversation one session, so that its variables, budget and flow labels last from call to call.
 * Aborting the generation while a step runs cancels the session.
 */
export async function sandboxTool(
  session: Session,
  options: SandboxToolOptions = {},
): Promise<Tool<SandboxInput, string>> {
  requireKnown(options, ["languages", "limit", "onStep"]);
  const languages = toStrings(
    "languages",
    options.languages ?? ["python", "javascript", "typescript", "bash"],
  );
  const validate = (
    input: unknown,
  ): { success: true; value: SandboxInput } | { success: false; error: Error } => {
    const { language, code } = Object(input);
    return languages.includes(language) && typeof code === "string"
      ? { success: true, value: { language, code } }
      : {
          success: false,
          error: new Error(`give \`code\`, and a \`language\` among ${languages.join(", ")}`),
        };
  };
  return tool({
    description: `Runs code in a sandbox, keeping variables and files between calls. ${await session.describe()}`,
    inputSchema: jsonSchema<SandboxInput>(
      {
        type: "object",
        properties: { language: { type: "string", enum: languages }, code: { type: "string" } },
        required: ["language", "code"],
        additionalProperties: false,
      },
      { validate },
    ),
    execute: async ({ language, code }, { abortSignal }) => {
      const step = await session.run(code, { language, signal: abortSignal });
      await options.onStep?.(step);
      return step.summary(options.limit);
    },
  });
}
