// The tool for Vercel's AI SDK, in the SDK's own loop.

import assert from "node:assert/strict";
import { test } from "node:test";
import { generateText, stepCountIs } from "ai";
import { session } from "wasmhost-sandbox";
import { sandboxTool } from "wasmhost-sandbox/ai";
import { z } from "zod";
import { modelThatRuns } from "./mock-model.js";
import { granting } from "./support.js";

const python = (code) => ({ language: "python", code });

async function generate(model, sandbox, more) {
  await generateText({ model, prompt: "Go.", tools: { sandbox }, stopWhen: stepCountIs(10), ...more });
  const { prompt } = model.doGenerateCalls.at(-1);
  return prompt.filter(({ role }) => role === "tool").map(({ content }) => content[0].output.value);
}

test("a model is told what it has, keeps its variables, and reads each refusal", async () => {
  const double = { inputSchema: z.object({ n: z.number() }), execute: ({ n }) => 2 * n };
  const steps = await session({ policy: granting("double"), tools: { double } });
  const model = modelThatRuns(
    python("from wasmhost import tools; x = tools.double(n=21)"),
    python("x"),
    python("open('/work/a')"),
    { language: "bash", code: "echo hi" },
    python("raise SystemExit"),
    python("x"),
  );
  const seen = [];
  const sandbox = await sandboxTool(steps, {
    languages: ["python"],
    onStep: (step) => seen.push(step.value),
  });
  const results = await generate(model, sandbox);
  const expected = [
    /printed nothing/,
    /^42$/,
    /denied by the policy/,
    /among python/,
    /has ended/,
    /has ended/,
  ];
  expected.forEach((pattern, index) => assert.match(results[index], pattern));
  assert.deepEqual(seen, [null, 42, null, null]);
  assert.match(model.doGenerateCalls[0].tools[0].description, /tools\.double\(\{n: number\}\)/);
});

test("aborting the generation stops the guest", async () => {
  const stop = new AbortController();
  const steps = await session({ onStdout: () => stop.abort() });
  const model = modelThatRuns(python("print(1)\nwhile True: pass"));
  const sandbox = await sandboxTool(steps);
  await Promise.allSettled([generate(model, sandbox, { abortSignal: stop.signal })]);
  assert.equal(steps.report.outcome, "cancelled");
});
