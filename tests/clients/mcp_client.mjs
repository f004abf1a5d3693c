// Usage: MODE COMMAND [ARGUMENT…]. Prints what it saw, as JSON.

import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const [mode, command, ...args] = process.argv.slice(2);
const client = new Client(
  { name: "test", version: "1" },
  { capabilities: { elicitation: { form: {} } }, versionNegotiation: { mode } },
);
let asked = 0;
client.setRequestHandler(
  "elicitation/create",
  () => (asked++, { action: "accept", content: { approve: true } }),
);
await client.connect(new StdioClientTransport({ command, args, env: process.env }));

const call = (name, input) => client.callTool({ name, arguments: input });
const tools = (await client.listTools()).tools.map(({ name }) => name);
const python = (await call("run_python", { code: "print(6 * 7)" })).content[0].text;
const failed = (await call("run_javascript", { code: "null.x" })).isError;
await call("run_javascript", { code: `require("fs").writeFileSync("${mode}.txt", "needle ${mode}")` });
const found = (await call("search", { pattern: `needle ${mode}` })).structuredContent.result;
await client.close();
console.log(JSON.stringify({ tools, python, failed, asked, found }));
