// What packages expect to find when they load. `node/process.js` fills in the rest of `process`.

import { installStackTraces } from "./errors.js";
import { nextTick } from "./loop.js";

installStackTraces();
const process = { env: {}, versions: {}, version: "", nextTick };
Object.defineProperty(globalThis, "process", { value: process, writable: true, configurable: true });
// The engine is built without it, and `inspect` copies its members.
globalThis.Atomics ??= {};
