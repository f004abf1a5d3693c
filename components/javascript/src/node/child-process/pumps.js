// Moving bytes between a child's pipe and something of ours that never blocks, such as a file.
//
// A pump has the `end` of the pipe, a `move` to call when that is ready, and a `close`.

import { borrow } from "../fs/loans.js";
import { readSync, writeSync } from "../fs/sync.js";
import { PIPE_BYTES } from "./pipes.js";

/** `next` gives more bytes, and none at the end. */
export function feeding(end, next, onClose) {
  let held;
  const pump = closable(end, onClose, () => {
    held ??= next();
    const outcome = held.length ? end.write(held) : "closed";
    if (outcome === "closed") pump.close();
    if (outcome === "all") held = undefined;
    return outcome === "all";
  });
  return pump;
}

export function draining(end, take, onClose) {
  const pump = closable(end, onClose, () => {
    const bytes = end.read();
    if (!bytes) pump.close();
    else if (bytes.length) take(bytes);
    return bytes?.length > 0;
  });
  return pump;
}

/** For the stream number `index` of a child. */
export function filePump({ end, fd }, index) {
  const next = () => {
    const bytes = new Uint8Array(PIPE_BYTES);
    return bytes.subarray(0, readSync(fd, bytes));
  };
  return index === 0
    ? feeding(end, next, borrow(fd))
    : draining(end, (bytes) => writeSync(fd, bytes), borrow(fd));
}

/** `move` returns whether it moved anything. */
const closable = (end, onClose, move) => ({
  end,
  move: () => end.isOpen && move(),
  close() {
    if (end.isOpen) onClose?.();
    end.close();
  },
});
