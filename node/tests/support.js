// `scripts/test-node` runs the tests against the packed package, and names the guests and a cache.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, symlinkSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { pathToFileURL } from "node:url";

const top = mkdtempSync(join(tmpdir(), "wasmhost-node-"));
export const scratch = () => mkdtempSync(join(top, "t"));

/** With any proxy that npm needs. */
export const INHERITED = { ...process.env };
for (const name of Object.keys(process.env)) {
  if (/_proxy$|^WASMHOST_|^NODE_TEST_CONTEXT$/i.test(name)) delete process.env[name];
}
process.env.WASMHOST_HOME = scratch();
// What is slow in a child depends on the machine's load.
process.env.WASMHOST_QUIET = "1";
symlinkSync(process.env.CACHE, join(process.env.WASMHOST_HOME, "cache"));
process.on("exit", () => rmSync(top, { recursive: true, force: true }));

export const guest = (name) => pathToFileURL(join(process.env.GUESTS, `${name}.wasm`));
export const writable = (path) => ({ dir: [{ path, mount: "/work", access: "write" }] });
export const granting = (...names) => ({ tool: names.map((name) => ({ name })) });
export const SPIN = "open('a', 'w').close(); print('up')\nwhile True: pass";

/** Python that prints the value or the error of each call. */
export const calling = (...calls) => `from wasmhost import *
for call in ${JSON.stringify(calls)}:
    try: print(eval(call))
    except Exception as error: print(error)`;

export function latch() {
  let open;
  return Object.assign(new Promise((resolve) => (open = resolve)), { open });
}

/** The process warnings of this test, which are not printed. */
export function warnings(t) {
  const { mock } = t.mock.method(process, "emitWarning", () => {});
  return () => JSON.stringify(mock.calls.map((call) => call.arguments));
}

/** A server on loopback. `seen` has the authorization of each request. */
export async function site(t) {
  const seen = [];
  const server = createServer((request, response) => {
    seen.push(request.headers.authorization);
    response.writeHead(204).end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  const origin = `http://127.0.0.1:${server.address().port}`;
  return { seen, origin, fetch: `import urllib.request; urllib.request.urlopen('${origin}/')` };
}

/** `onOutput` gets the child when it first prints. */
export async function execute(t, command, args, { onOutput, input, ...options } = {}) {
  const child = spawn(command, args, options);
  t.after(() => child.kill("SIGKILL"));
  child.stdin.end(input);
  let stdout = "";
  child.stdout.on("data", (chunk) => (stdout += chunk)).once("data", () => onOutput?.(child));
  const [stderr, [status]] = await Promise.all([text(child.stderr), once(child, "close")]);
  return { stdout, stderr, status };
}

export const node = (t, source, options) =>
  execute(t, process.execPath, ["--expose-gc", "--input-type=module", "--eval", source], options);
