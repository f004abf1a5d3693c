import { MockLanguageModelV3 } from "ai/test";

const usage = { inputTokens: { total: 1 }, outputTokens: { total: 1 } };

/** It calls `sandbox` with each of `inputs`, and then says the last result. */
export function modelThatRuns(...inputs) {
  return new MockLanguageModelV3({
    doGenerate: async ({ prompt }) => {
      const results = prompt
        .filter(({ role }) => role === "tool")
        .map(({ content }) => content[0].output.value);
      const input = JSON.stringify(inputs[results.length]);
      const part = input
        ? { type: "tool-call", toolCallId: `call-${results.length}`, toolName: "sandbox", input }
        : { type: "text", text: results.at(-1) };
      return {
        content: [part],
        finishReason: { unified: input ? "tool-calls" : "stop" },
        usage,
        warnings: [],
      };
    },
  });
}
