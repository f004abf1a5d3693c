// A session that is left open still revokes its tokens and seals its log before the process ends.

import { finishNow, isBusy, settle } from "./events.js";
import { type Handle, native } from "./native.js";
import { toJson } from "./values.js";

// Longer than a revocation may take.
const EXIT_MILLISECONDS = 35_000;

const hosts = new Set<WeakRef<Handle<"host">>>();
const collected = new FinalizationRegistry<WeakRef<Handle<"host">>>((host) => hosts.delete(host));
/** The host of each job that may still have a session. */
const unfinished = new Map<number, Handle<"host">>();
let hasStopped = false;

export function closeAtExit(host: Handle<"host">): void {
  const weak = new WeakRef(host);
  hosts.add(weak);
  collected.register(host, weak);
}

/** The returned function says that the job's session has ended. */
export function cancelAtExit(job: number, host: Handle<"host">): () => void {
  unfinished.set(job, host);
  return () => void unfinished.delete(job);
}

export function isExiting(): boolean {
  return hasStopped;
}

// The event loop still runs here, so an async `revoke` can finish.
process.on("beforeExit", () => {
  if (unfinished.size === 0) return;
  // Another listener may be about to close its session.
  setImmediate(() => {
    if (isBusy()) return;
    for (const job of unfinished.keys()) native.cancel(job);
    for (const host of new Set(unfinished.values())) start(host, "drain");
    unfinished.clear();
  });
});

process.on("exit", () => {
  hasStopped = true;
  const closing = [...hosts].flatMap((weak) => weak.deref() ?? []).map((host) => start(host, "close"));
  finishNow(closing, EXIT_MILLISECONDS);
});

function start(host: Handle<"host">, request: "drain" | "close"): number {
  const job = native.hostJob(host, toJson(request), undefined, undefined, undefined);
  void settle(job);
  return job;
}
