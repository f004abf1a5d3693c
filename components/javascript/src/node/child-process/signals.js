// Signals. A process cannot catch one from another: it either ends, or the signal is one that does nothing.

import { systemError, unsupported, withCode, wrongType } from "../../errors.js";
import { complete } from "../../loop.js";
import { signals } from "../constants.js";

const HARMLESS = [0, signals.SIGCHLD, signals.SIGCONT, signals.SIGURG, signals.SIGWINCH];
const STOPPING = [signals.SIGSTOP, signals.SIGTSTP, signals.SIGTTIN, signals.SIGTTOU];

/** By number, the host's processes that this one has started and not yet seen end. */
export const running = new Map();

export const nameOf = (number) => Object.keys(signals).find((name) => signals[name] === number) ?? null;

export function numberOf(signal = "SIGTERM") {
  const number = typeof signal === "string" ? signals[signal.toUpperCase()] : signal;
  if (number !== 0 && !nameOf(number))
    throw withCode(new TypeError(`Unknown signal: ${signal}`), "ERR_UNKNOWN_SIGNAL");
  if (STOPPING.includes(number))
    throw unsupported(`${nameOf(number)}: the sandbox cannot pause a process; end it, and start it again`);
  return number;
}

export function send(started, number) {
  if (!HARMLESS.includes(number)) started.kill(number);
}

/** `process.kill`. A child stands for its group too, since what it has started ends with it. */
export function kill(pid, signal) {
  if (pid == null || !Number.isInteger(Number(pid))) throw wrongType("pid", "number", pid);
  const [id, number] = [Math.abs(pid), numberOf(signal ?? undefined)];
  if (running.has(id)) send(running.get(id), number);
  else if (id === process.pid) raise(number);
  else if (id !== process.ppid || number !== 0) {
    const reason = "in the sandbox, a process can signal only itself and its running children";
    throw systemError(id === process.ppid ? "EPERM" : "ESRCH", "kill", reason);
  }
  return true;
}

function raise(number) {
  const name = nameOf(number);
  if (number !== signals.SIGKILL && process.listenerCount(name))
    complete(() => process.emit(name, name, number));
  else if (!HARMLESS.includes(number)) process.reallyExit(128 + number);
}
