// It is only compiled, against the packed declarations.

import type { ToolSet } from "ai";
import { session } from "wasmhost-sandbox";
import { sandboxTool } from "wasmhost-sandbox/ai";

export const tools: ToolSet = { sandbox: await sandboxTool(await session()) };
