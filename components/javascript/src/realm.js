// A further set of the engine's globals, on the same heap.

import { encode, engine } from "./native.js";

/** It lasts as long as the session, because its functions may. */
export function createRealm() {
  const address = engine.JS_NewContext(engine.qjs_get_runtime_ptr());
  if (!address) throw new RangeError("out of memory");
  return { address, global: engine.JS_GetGlobalObject(address) };
}

/** With `flags` of the engine's `JS_Eval`. An interruption becomes an error that can be caught. */
export function evaluateIn(address, source, filename, flags = 0) {
  const bytes = encode(`${source}\0`);
  return engine.eval_catchably(address, bytes, bytes.length - 1, encode(`${filename}\0`), flags);
}
