// It is only compiled, against the packed declarations.

import { run, session, tool } from "wasmhost-sandbox";
import { z } from "zod";

const shout = tool({
  inputSchema: z.object({ text: z.string() }),
  execute: ({ text }) => text.toUpperCase(),
});
const plain = tool({ inputSchema: { type: "object" }, execute: ({ n }: { n: number }) => n });
await using steps = await session({ tools: { shout, plain, bare: () => 1 }, approver: () => "once" });
export const text: string = (await steps.readFile("a", "utf8")) + (await steps.run("1")).summary();

// @ts-expect-error The schema says that it is a string.
tool({ inputSchema: z.object({ text: z.string() }), execute: ({ text }) => text.toFixed() });
// @ts-expect-error That is no answer.
await run("1", { approver: () => "yes" });
// @ts-expect-error That is no language.
await run("1", { language: "ruby" });
