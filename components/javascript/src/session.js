// What differs from one session to the next. Nothing here may be read while the snapshot is made.

import { decode, engine, host, out, outWord, takeList, takeString, wasi } from "./native.js";

export const session = { path: "", file: "", source: "", directory: "/", mounts: [], dialect: "" };

export function loadSession() {
  host["get-script"](out);
  Object.assign(session, {
    path: takeString(0),
    source: takeString(8),
    directory: takeString(16),
    mounts: takeList(24, 8, takeString),
    dialect: takeString(32),
    hasSteps: out[40] === 1,
  });
}

/** `kind` is `args` or `environ`. */
export function readStrings(kind) {
  wasi[`${kind}_sizes_get`](out, engine.address(out) + 4);
  const [count, bytes] = [outWord(), new Uint8Array(outWord(4))];
  if (count === 0) return [];
  wasi[`${kind}_get`](new Uint8Array(4 * count), bytes);
  return decode(bytes).split("\0").slice(0, count);
}

export const isGranted = (path) =>
  session.mounts.some((mount) => mount === "/" || path === mount || path.startsWith(`${mount}/`));
