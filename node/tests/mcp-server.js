// An MCP server with one tool, over stdio.

import { createInterface } from "node:readline";

const inputSchema = { type: "object", properties: { text: { type: "string" } } };
const serverInfo = { name: "text", version: "1" };
const methods = {
  initialize: ({ protocolVersion }) => ({ protocolVersion, capabilities: { tools: {} }, serverInfo }),
  "tools/list": () => ({ tools: [{ name: "shout", description: "Shouts.", inputSchema }] }),
  "tools/call": (call) => ({ content: [{ type: "text", text: call.arguments.text.toUpperCase() }] }),
};

for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(line);
  if (id === undefined) continue;
  const result = methods[method]?.(params);
  const answer = result ? { result } : { error: { code: -32601, message: "no such method" } };
  console.log(JSON.stringify({ jsonrpc: "2.0", id, ...answer }));
}
