// `spawnSync`.

import { systemError, wrongType } from "../../errors.js";
import { isInterrupted, shielded, stopIfInterrupted } from "../../interrupt.js";
import { block } from "../../loop.js";
import { now } from "../../native.js";
import { Buffer, toBuffer } from "../buffer.js";
import { launch } from "./launch.js";
import { maxBufferOf, normalise } from "./options.js";
import { PIPE_BYTES } from "./pipes.js";
import { draining, feeding, filePump } from "./pumps.js";
import { nameOf, send } from "./signals.js";

export function spawnSync(...args) {
  const options = normalise(...args);
  const { input, stdio } = options;
  const encoding = options.encoding === "buffer" ? undefined : options.encoding;
  if (input != null && typeof input !== "string" && !ArrayBuffer.isView(input))
    throw wrongType("options.input", "string or an instance of Buffer, TypedArray, or DataView", input);
  // The input takes the place of whatever else was to be the child's stdin.
  if (input && stdio) options.stdio = ["pipe", ...(Array.isArray(stdio) ? stdio.slice(1) : [stdio, stdio])];

  const { chunks, pid, ...result } = shielded(() =>
    run(options, toBuffer(input ?? "", encoding ?? undefined)),
  );
  stopIfInterrupted();
  const joined = (parts) => (encoding ? Buffer.concat(parts).toString(encoding) : Buffer.concat(parts));
  const output = chunks?.map((parts) => parts && joined(parts)) ?? null;
  return { ...result, output, pid, stdout: output?.[1] ?? null, stderr: output?.[2] ?? null };
}

function run(options, input) {
  const { args, timeout, killSignal } = options;
  let room = maxBufferOf(options);
  const { started, links, error } = launch(options, "spawnSync");
  if (error) {
    links.forEach(({ end }) => end.close());
    return { error, status: null, signal: null, pid: 0 };
  }

  const chunks = [null, null, null];
  const nextInput = () => {
    const part = input.subarray(0, PIPE_BYTES);
    input = input.subarray(PIPE_BYTES);
    return part;
  };
  const pumps = links.flatMap((link, index) => {
    if (link.fd !== undefined) return filePump(link, index);
    if (index === 0) return feeding(link.end, nextInput);
    chunks[index] = [];
    return draining(link.end, (bytes) => (chunks[index].push(bytes), (room -= bytes.length)));
  });

  const deadline = timeout > 0 && timeout < Infinity ? now() + timeout : undefined;
  let [status, problem] = [];
  try {
    while (!problem && !isInterrupted()) {
      const open = pumps.filter(({ end }) => end.isOpen);
      if (status && !open.length) break;
      const awaited = [...open.map(({ end }) => end.subscribe), ...(status ? [] : [started.subscribe])];
      for (const index of block(awaited, deadline && deadline - now())) {
        if (index < open.length) open[index].move();
        else status = started.wait();
      }
      if (room < 0) problem = "ENOBUFS";
      else if (deadline && now() >= deadline) problem = "ETIMEDOUT";
    }
    if (problem && !status) send(started, killSignal);
    pumps.forEach((pump) => pump.close());
    while (!status && !isInterrupted()) if (block([started.subscribe]).length) status = started.wait();
  } finally {
    pumps.forEach((pump) => pump.close());
    started.close();
  }
  const names = { path: args[0], spawnargs: args.slice(1) };
  return {
    ...(problem && { error: Object.assign(systemError(problem, `spawnSync ${args[0]}`), names) }),
    status: status?.code ?? null,
    signal: nameOf(status?.signal),
    pid: started.id,
    chunks,
  };
}
