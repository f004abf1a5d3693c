// Builds interpreter.wasm, a WASI 0.1 module that `wasmhost runtime install` then makes a component of.

import { writeFileSync } from "node:fs";
import { bundle } from "./bundle.js";
import { link } from "./link.js";
import { snapshot } from "./snapshot.js";

const [runtime, linked] = await Promise.all([bundle(), link("node_modules/quickjs-wasi/quickjs.wasm")]);
writeFileSync("interpreter.wasm", snapshot(linked, runtime));
