// Waiting for the native library's jobs, and passing on what their sessions ask.

import { type Failure, readFailure } from "./errors.js";
import { type Message, native } from "./native.js";
import { toJson } from "./values.js";

export type Answer = { Ok: string } | { Err: string };

/** What a job gives. */
export interface Outcome<T> {
  value: T;
  buffers: Buffer[];
  handle?: unknown;
}

/** A session waits for `answer`, until `signal` says that it has stopped waiting. */
export interface Request {
  callback: number;
  payload: Buffer;
  signal: AbortSignal;
  answer(answer: Answer): void;
}

/** The owner of a job's callbacks. They may outlast the job, and are not called after `release`. */
export interface Listener {
  hear(request: Request): void;
  release(): void;
}

type Event = { id: number } & (
  | { event: "done"; value: unknown }
  | { event: "failed"; value: Failure }
  | { event: "asked"; value: { request: number; callback: number; isNeeded: boolean } }
  | { event: "withdrawn" | "released" }
);

const jobs = new Map<number, { resolve(outcome: Outcome<any>): void; reject(error: Error): void }>();
const listeners = new Map<number, Listener>();
/** Even a cancelled session waits for one that `isNeeded`. */
const requests = new Map<number, { job: number; withdrawal: AbortController; isNeeded: boolean }>();
// It never does anything. Only while there is a job does it keep the process alive.
let anchor: NodeJS.Timeout | undefined;

// One event for each call, so that a guest that never stops printing cannot starve the event loop.
native.listen(() => deliver(native.next(0)));

/** Call it in the same turn as the native function that has started `job`. */
export function settle<T>(job: number, listener?: Listener): Promise<Outcome<T>> {
  if (listener) listeners.set(job, listener);
  anchor ??= setInterval(() => {}, 2 ** 30);
  return new Promise((resolve, reject) => jobs.set(job, { resolve, reject }));
}

/** Cancels `job` when `signal` aborts, until the returned function is called. */
export function cancelOn(signal: AbortSignal | undefined, job: number): () => void {
  const cancel = (): void => native.cancel(job);
  if (signal?.aborted) cancel();
  signal?.addEventListener("abort", cancel);
  return () => signal?.removeEventListener("abort", cancel);
}

/** For when the session of `job` has ended. The library says so too, but by then nothing may keep the process alive. */
export function withdrawAll(job: number): void {
  for (const request of requests.values()) {
    if (request.job === job && !request.isNeeded) request.withdrawal.abort();
  }
}

export function isBusy(): boolean {
  return jobs.size > 0;
}

/** For when the event loop has stopped: it blocks until the jobs are done, or for `milliseconds`. */
export function finishNow(awaited: number[], milliseconds: number): void {
  const deadline = performance.now() + milliseconds;
  while (awaited.some((job) => jobs.has(job)) && performance.now() < deadline) {
    // No promise will settle any more.
    for (const [request, { isNeeded }] of requests) {
      if (isNeeded) answer(request, { Err: "the process is exiting" });
    }
    deliver(native.next(100));
  }
}

function answer(request: number, given: Answer): void {
  if (requests.delete(request)) native.answer(request, toJson(given));
}

function deliver(message: Message | null): void {
  if (!message) return;
  const event: Event = JSON.parse(message.json);
  const { id } = event;
  const buffers = message.buffers.map((buffer) => buffer ?? Buffer.alloc(0));
  switch (event.event) {
    case "done":
      jobs.get(id)?.resolve({ value: event.value, buffers, handle: message.handle });
      return forget(id);
    case "failed":
      jobs.get(id)?.reject(readFailure(event.value));
      return forget(id);
    case "asked": {
      const { request, callback, isNeeded } = event.value;
      const withdrawal = new AbortController();
      requests.set(request, { job: id, withdrawal, isNeeded });
      return listeners.get(id)?.hear({
        callback,
        payload: buffers[0]!,
        signal: withdrawal.signal,
        answer: (given) => answer(request, given),
      });
    }
    case "withdrawn":
      requests.get(id)?.withdrawal.abort();
      return void requests.delete(id);
    case "released":
      listeners.get(id)?.release();
      return void listeners.delete(id);
  }
}

function forget(job: number): void {
  jobs.delete(job);
  if (isBusy()) return;
  clearInterval(anchor);
  anchor = undefined;
}
