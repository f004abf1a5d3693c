#!/usr/bin/env node
// The `wasmhost` command.

import { native } from "./native.js";

// The command's handlers would call Node's own, which end the process before any token is revoked.
// Removing a signal's last listener is what uninstalls those.
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => {}).removeAllListeners(signal);
process.exit(native.command(["wasmhost", ...process.argv.slice(2)]));
