// `exec` and `execFile`, which collect what a child prints, and their synchronous twins.

import { withCode, wrongType } from "../../errors.js";
import { Buffer } from "../buffer.js";
import { clearTimeout, setTimeout } from "../timers.js";
import util from "../util.js";
import { ChildProcess } from "./child.js";
import { argsAndOptions, maxBufferOf, normalise } from "./options.js";
import { spawnSync } from "./sync.js";

export function execFile(file, ...rest) {
  const at = rest.findIndex((argument) => typeof argument === "function");
  const [args, given] = argsAndOptions(...(at < 0 ? rest : rest.slice(0, at)));
  const options = normalise(file, args, { encoding: "utf8", ...given, stdio: "pipe" });
  const { encoding, timeout, killSignal } = options;
  const maxBuffer = maxBufferOf(options);
  const child = ChildProcess.start({ ...options, timeout: 0 });
  const cmd = [file, ...args].join(" ");
  let [problem, isOver] = [undefined, false];

  // What the child has started may hold the pipes open.
  const stopReading = () => (child.stdout.destroy(), child.stderr.destroy());
  const stop = () => (stopReading(), child.kill(killSignal));
  const timer = timeout > 0 ? setTimeout(stop, timeout).unref() : undefined;
  const results = ["stdout", "stderr"].map((name) =>
    collect(child[name], encoding, maxBuffer, () => {
      const message = `${name} maxBuffer length exceeded`;
      problem ??= withCode(new RangeError(message), "ERR_CHILD_PROCESS_STDIO_MAXBUFFER");
      stop();
    }),
  );
  const finish = (code, signal) => {
    if (isOver) return;
    isOver = true;
    clearTimeout(timer);
    const [stdout, stderr] = results.map((result) => result());
    if (code !== 0)
      problem ??= withCode(new Error(`Command failed: ${cmd}\n${stderr}`), code, {
        killed: child.killed,
        signal,
      });
    rest[at]?.(problem ? Object.assign(problem, { cmd }) : null, stdout, stderr);
  };
  return child.on("close", finish).on("error", (error) => ((problem = error), stopReading(), finish()));
}

export function exec(command, options, callback) {
  if (typeof options === "function") [options, callback] = [undefined, options];
  return execFile(command, inShell(command, options), callback);
}

export function execFileSync(file, ...rest) {
  const [args, options] = argsAndOptions(...rest);
  const result = spawnSync(file, args, options);
  if (!options.stdio && result.stderr?.length) process.stderr.write(result.stderr);
  if (!result.error && result.status === 0) return result.stdout;
  const said = result.stderr?.length ? `\n${result.stderr}` : "";
  throw Object.assign(
    result.error ?? new Error(`Command failed: ${[file, ...args].join(" ")}${said}`),
    result,
  );
}

export const execSync = (command, options) => execFileSync(command, inShell(command, options));

function inShell(command, options) {
  if (typeof command !== "string") throw wrongType("command", "string", command);
  return { ...options, shell: typeof options?.shell === "string" ? options.shell : true };
}

/** Returns what gives all that has come, up to `room` bytes. */
function collect(readable, encoding, room, onOverflow) {
  const chunks = [];
  if (Buffer.isEncoding(encoding)) readable.setEncoding(encoding);
  readable.on("data", (chunk) => {
    const length =
      typeof chunk === "string" ? Buffer.byteLength(chunk, readable.readableEncoding) : chunk.length;
    chunks.push(length > room ? chunk.slice(0, Math.max(room, 0)) : chunk);
    if ((room -= length) < 0) onOverflow();
  });
  return () => (readable.readableEncoding ? chunks.join("") : Buffer.concat(chunks));
}

for (const original of [exec, execFile]) {
  const value = (...args) => {
    const { promise, resolve, reject } = Promise.withResolvers();
    promise.child = original(...args, (error, stdout, stderr) =>
      error ? reject(Object.assign(error, { stdout, stderr })) : resolve({ stdout, stderr }),
    );
    return promise;
  };
  Object.defineProperty(original, util.promisify.custom, { value });
}
