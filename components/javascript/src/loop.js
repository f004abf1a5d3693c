// The event loop: ticks, promise jobs, timers, waits for the host, and immediates, in Node's order.

import { beforeJob, bound, enter } from "./context.js";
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
/** Blocking work, which is done when nothing else is ready. */
const idlers = [];
const rejected = new Map();
/** The time on an infinitely fast machine. */
let idealNow = -Infinity;
let timersMade = 0;

/** Set by the runtime's entry point. */
export const handlers = { exception: undefined, rejection: undefined };

export const nextTick = (callback, ...args) => void ticks.push(bound(() => callback(...args)));
/** Calls back as for finished I/O. */
export const complete = (callback) => void completions.push(bound(callback));
export const whenIdle = (callback) => void idlers.push(bound(callback));

export function trackRejection(promise, reason, isHandled) {
  if (isHandled) rejected.delete(promise);
  else rejected.set(promise, reason);
}

/** `entry` has `fire` and `isReferenced`. */
export function addTimer(entry, delay) {
  entry.number ??= ++timersMade;
  const started = now();
  idealNow = Math.max(idealNow, started - GRACE_MS);
  Object.assign(entry, { fire: bound(entry.fire), due: started + delay, order: idealNow + delay });
  timers.splice(timers.findLastIndex((timer) => timer.order <= entry.order) + 1, 0, entry);
}

export function addImmediate(entry) {
  immediates.push(Object.assign(entry, { fire: bound(entry.fire), number: ++timersMade }));
}

export function cancel(entry) {
  entry.fire = undefined;
  const index = timers.indexOf(entry);
  if (index >= 0) timers.splice(index, 1);
}

export const lastTimer = () => timersMade;
export const cancelTimersAfter = (last) =>
  [...timers, ...immediates].filter(({ number }) => number > last).forEach(cancel);

/** Resolves once `pollable` is ready, and drops it. `cancel` drops it early. */
export function whenReady(pollable) {
  const { promise, resolve } = Promise.withResolvers();
  const forget = () =>
    waiters.get(pollable) === finish && waiters.delete(pollable) && io["[resource-drop]pollable"](pollable);
  const finish = () => (forget(), resolve());
  waiters.set(pollable, finish);
  return Object.assign(promise, { cancel: finish });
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

/** `counts` says which timers keep the loop going. */
export const isAlive = (counts = () => true) =>
  Boolean(waiters.size || completions.length || idlers.length) ||
  [immediates, timers].some((entries) =>
    entries.some((entry) => entry.fire && entry.isReferenced && counts(entry)),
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
    if (!isBusy && idlers.length && !waiters.size) runCallback(idlers.shift());
    else if (!isBusy || waiters.size) wait(isBusy ? 0 : timers.length ? timers[0].due - now() : undefined);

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
  flushOutput();
  const waiting = [...waiters];
  const timer = milliseconds === undefined ? [] : [host.timer(Math.ceil(Math.max(milliseconds, 0) * 1e6))];
  const pollables = Uint32Array.from([...waiting.map(([pollable]) => pollable), ...timer]);
  io.poll(new Uint8Array(pollables.buffer), pollables.length, out);
  const ready = takeList(0, 4, (offset, view) => view.getUint32(offset, true));
  timer.forEach((pollable) => io["[resource-drop]pollable"](pollable));
  completions.push(...ready.filter((index) => index < waiting.length).map((index) => waiting[index][1]));
}
