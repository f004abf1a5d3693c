// Starting a process, with what its `stdio` option asks for.

import { systemError, unsupported } from "../../errors.js";
import { Reader, Writer, pipe, spawn } from "../../processes.js";
import { NULL, fstatSync } from "../fs/sync.js";
import { invalid } from "./options.js";
import { END } from "./pipes.js";

export const NO_CHANNEL =
  "a process in the sandbox has only stdin, stdout and stderr, and no channel for messages; use those, or a file";

const OWN_STREAMS = ["stdin", "stdout", "stderr"];
/** The host's reasons that the error's code says already. */
const PLAIN = /^[^:]*: (command not found|No such file or directory|Permission denied|Is a directory)$/;

/**
 * Gives `started` or an `error`, and `links`. For each stream that goes through a new pipe, that has our `end` of
 * it, and the `fd` of a file if the pipe stands for one. The host can give a process no file.
 */
export function launch({ args, env, cwd, stdio }, syscall) {
  const [wishes, links, theirs] = [wishesOf(stdio), [], []];
  const streams = wishes.map((wish, index) => {
    if (wish !== "pipe" && typeof wish !== "number") return wish[END] ?? wish;
    // One pipe keeps the order of what goes to one file.
    if (index === 2 && wish === links[1]?.fd) return theirs[1];
    const [reader, writer] = pipe();
    links[index] = { end: index === 0 ? writer : reader, fd: wish === "pipe" ? undefined : wish };
    return (theirs[index] = index === 0 ? reader : writer);
  });
  const { started, failure } = spawn(args, env, cwd, streams);
  theirs.forEach((end) => end.close());
  if (started) wishes[0].handOver?.();
  return { started, links, error: failure && errorOf(failure, args, syscall) };
}

function wishesOf(stdio = "pipe") {
  if (typeof stdio !== "string" && !Array.isArray(stdio) && stdio !== null) throw invalid("stdio", stdio);
  const all = Array.isArray(stdio) ? stdio : [stdio, stdio, stdio];
  if (all.includes("ipc") || all.slice(3).some((wish) => wish != null && wish !== "ignore"))
    throw unsupported(`stdio: ${NO_CHANNEL}`);
  return OWN_STREAMS.map((_, index) => wishOf(all[index] ?? "pipe", index));
}

/** Gives `pipe`, the name of a stream that the host has, a file's descriptor, or a stream of another child. */
function wishOf(wish, index) {
  if (wish === "pipe" || wish === "overlapped") return "pipe";
  if (wish[END] instanceof (index === 0 ? Reader : Writer) && wish[END].isOpen) return wish;
  const fd = wish === "inherit" ? index : wish === "ignore" ? NULL : (wish.fd ?? wish);
  if (!Number.isInteger(fd) || fd < 0 || (fd <= 2 && (fd === 0) !== (index === 0)))
    throw invalid("stdio", wish);
  if (fd <= 2 || fd === NULL) return OWN_STREAMS[fd] ?? "null";
  // It throws if the descriptor is not open.
  fstatSync(fd);
  return fd;
}

function errorOf({ cause, message }, [file, ...spawnargs], syscall) {
  const isTooLong = message.startsWith("Argument list too long");
  const code = isTooLong ? "E2BIG" : cause === "not-executable" ? "EACCES" : "ENOENT";
  const error = systemError(code, `${syscall} ${file}`, PLAIN.test(message) ? "" : message);
  return Object.assign(error, { path: file, spawnargs });
}
