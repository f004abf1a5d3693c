// The event loop: ticks, promise jobs, timers, waits for the host, and immediates, in Node's order.

import { beforeJob, bound, enter, forgetContexts } from "./context.js";
import { shielded, stopIfInterrupted } from "./interrupt.js";
import { engine, host, io, now, out, takeList, takeValue } from "./native.js";
import { flushOutput } from "./output.js";

/** This engine is slower than Node's, and that much of its slowness must not reorder timers. */
const GRACE_MS = 20;

const ticks = [];
/** Sorted by `order`. */
const timers = [];
let completions = [];
let immediates = [];
/** By pollable. */
const waiters = new Map();
const rejected = new Map();
/** The time on an infinitely fast machine. */
let idealNow = -Infinity;
let lastNumber = 0;

/** Set by the runtime's entry point. */
export const handlers = { exception: undefined, rejection: undefined };

export const nextTick = (callback, ...args) => void ticks.push(bound(() => callback(...args)));
/** Calls back as for finished I/O. */
export const complete = (callback) => void completions.push(bound(callback));

export function trackRejection(promise, reason, isHandled) {
  if (isHandled) rejected.delete(promise);
  else rejected.set(promise, reason);
}

/** `entry` has `fire` and `isReferenced`. */
export function addTimer(entry, delay) {
  entry.number ??= nextNumber();
  const started = now();
  idealNow = Math.max(idealNow, started - GRACE_MS);
  Object.assign(entry, { fire: bound(entry.fire), due: started + delay, order: idealNow + delay });
  timers.splice(timers.findLastIndex((timer) => timer.order <= entry.order) + 1, 0, entry);
}

export function addImmediate(entry) {
  immediates.push(Object.assign(entry, { fire: bound(entry.fire), number: nextNumber() }));
}

export function cancel(entry) {
  entry.fire = undefined;
  const index = timers.indexOf(entry);
  if (index >= 0) timers.splice(index, 1);
}

/** Timers and waits are numbered in order, so that a step can tell its own. */
export const nextNumber = () => ++lastNumber;
export const cancelTimersAfter = (last) =>
  [...timers, ...immediates].filter(({ number }) => number > last).forEach(cancel);

/** Drops all that an interrupted step has queued or is waiting for, so that none of its code runs later. */
export function abandonAfter(last) {
  cancelTimersAfter(last);
  for (const waiter of waiters.values()) {
    if (waiter.number <= last) continue;
    waiter.stop();
    waiter.abandon?.();
  }
  ticks.length = completions.length = 0;
  rejected.clear();
  forgetContexts();
}

/**
 * Calls `fire` whenever the pollable that `subscribe` gives is ready, until the result's `stop` is called.
 * `terms` may have `isReferenced`, `number`, `abandon`, and the `child` that the wait is about.
 */
export function watch(subscribe, fire, terms) {
  const callback = bound(fire);
  return shielded(() => {
    const pollable = subscribe();
    const isLive = () => waiters.get(pollable) === waiter;
    const waiter = {
      isReferenced: true,
      number: nextNumber(),
      ...terms,
      fire: () => isLive() && callback(),
      stop: () => shielded(() => isLive() && waiters.delete(pollable) && drop(pollable)),
    };
    waiters.set(pollable, waiter);
    return waiter;
  });
}

/** Resolves once the pollable is ready, or at `cancel`. It never does if `abandon` is called. */
export function whenReady(subscribe, abandon) {
  const { promise, resolve } = Promise.withResolvers();
  let isAbandoned = false;
  const finish = () => (waiter.stop(), isAbandoned || resolve());
  const waiter = watch(subscribe, finish, { abandon: () => ((isAbandoned = true), abandon()) });
  return Object.assign(promise, { cancel: finish });
}

/** Runs nothing until one of the pollables is ready. Returns their indices: none after an interruption. */
export function block(subscribers, milliseconds) {
  flushOutput();
  return shielded(() => {
    const pollables = subscribers.map((subscribe) => subscribe());
    const ready = poll(pollables, milliseconds);
    pollables.forEach(drop);
    return ready;
  });
}

/** Returns false if there was none. */
export function runJob() {
  beforeJob();
  const status = engine.qjs_execute_pending_job();
  if (status < 0) handlers.exception(takeValue(engine.qjs_get_exception()));
  return status !== 0;
}

/** Calls `callback`, and then all that it has queued. */
export function runCallback(callback) {
  guarded(callback);
  do {
    while (ticks.length) ticks.splice(0).forEach(guarded);
    while (runJob());
    for (const [promise, reason] of ticks.length ? [] : rejected) {
      rejected.delete(promise);
      guarded(() => handlers.rejection(reason, promise));
    }
  } while (ticks.length || runJob());
}

/** `counts` says which timers and waits keep the loop going. */
export const isAlive = (counts = (entry) => entry.isReferenced) =>
  completions.length > 0 ||
  [immediates, timers, waiters.size ? [...waiters.values()] : []].some((entries) =>
    entries.some((entry) => entry.fire && counts(entry)),
  );

export function runLoop(goesOn = isAlive) {
  // Node takes that long to get here, so its first timeouts come before its first immediates.
  while (timers[0]?.order <= idealNow + 1 && now() < timers[0].due && goesOn()) wait(timers[0].due - now());
  while (goesOn()) {
    const started = timers.length ? now() : 0;
    while (timers[0]?.due <= started) {
      const timer = timers.shift();
      idealNow = Math.max(idealNow, timer.order);
      runCallback(timer.fire);
    }
    if (!goesOn()) break;
    const isBusy = completions.length > 0 || immediates.length > 0;
    if (!isBusy || waiters.size) wait(isBusy ? 0 : timers.length ? timers[0].due - now() : undefined);

    const finished = completions;
    completions = [];
    finished.forEach(runCallback);
    const due = immediates;
    immediates = [];
    due.forEach((entry) => entry.fire && runCallback(entry.fire));
  }
}

function guarded(callback) {
  enter(undefined);
  try {
    callback();
  } catch (error) {
    handlers.exception(error);
  }
}

function wait(milliseconds) {
  // Before the list is made, since a failure to write can run the script's code.
  flushOutput();
  const [pollables, waiting] = [[...waiters.keys()], [...waiters.values()]];
  const ready = poll(pollables, milliseconds);
  stopIfInterrupted();
  completions.push(...ready.map((index) => waiting[index].fire));
}

const drop = (pollable) => io["[resource-drop]pollable"](pollable);

function poll(pollables, milliseconds) {
  const timer = milliseconds === undefined ? [] : [host.timer(Math.ceil(Math.max(milliseconds, 0) * 1e6))];
  const all = Uint32Array.from([...pollables, ...timer]);
  io.poll(new Uint8Array(all.buffer), all.length, out);
  const ready = takeList(0, 4, (offset, view) => view.getUint32(offset, true));
  timer.forEach(drop);
  return ready.filter((index) => index < pollables.length).sort((a, b) => a - b);
}
