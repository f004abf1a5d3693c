// Functions that use one host, which the whole thread shares.

import { settle } from "./events.js";
import { Host } from "./host.js";
import { native } from "./native.js";
import type { RunOptions, SessionOptions } from "./options.js";
import type { ProgramLike } from "./program.js";
import type { Report } from "./reports.js";
import type { Session } from "./session.js";
import { toJson, toPath } from "./values.js";

let shared: Host | undefined;

/** The host of `run` and `session`. */
export function defaultHost(): Host {
  return (shared ??= new Host());
}

/** Runs `program` in a fresh sandbox. See `Host.run`. */
export async function run(program: ProgramLike, options?: RunOptions): Promise<Report> {
  return defaultHost().run(program, options);
}

/** Opens a session of several steps. See `Session`. */
export async function session(options?: SessionOptions): Promise<Session> {
  return defaultHost().session(options);
}

/**
 * Rejects unless the log is whole and unaltered, and returns its number of records.
 *
 * `key` is the `auditKey` of the host that wrote it.
 */
export async function verifyLog(path: string | URL, key: string = defaultHost().auditKey): Promise<number> {
  return (await settle<number>(native.verifyLog(toJson([toPath("a log's path", path), key])))).value;
}
