// Giving up a step when the host says so. The engine then unwinds with an exception that no script can catch.

import { engine, list, steps } from "./native.js";

/** The host sets the first byte. The second says whether the engine may act on it. */
const state = new Uint8Array(2);
const [RAISED, ALLOWED] = [0, 1];

export const watchInterrupts = () => steps["watch-interrupt"](...list(state), 1);

export const isInterrupted = () => state[RAISED] !== 0;

/** Gives what `work` does, or `undefined` if it was interrupted. No promise job is left then. */
export const interruptibly = (work) => engine.call_interruptibly(work, state);

/** For work that must not stop halfway, such as dropping a handle, or a set-up that is done only once. */
export function shielded(work) {
  const before = state[ALLOWED];
  state[ALLOWED] = 0;
  try {
    return work();
  } finally {
    state[ALLOWED] = before;
  }
}

export function stopIfInterrupted() {
  // Only the engine can throw that exception, and it looks every few thousand jumps.
  while (state[RAISED] && state[ALLOWED]);
}
