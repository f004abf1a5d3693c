// `os`, which describes the sandbox and nothing of the machine.

import { refusing } from "../errors.js";
import { now } from "../native.js";

export default {
  EOL: "\n",
  devNull: "/dev/null",
  arch: () => "wasm32",
  availableParallelism: () => 1,
  cpus: () => [{ model: "WebAssembly" }],
  endianness: () => "LE",
  homedir: () => process.env.HOME ?? "/home/sandbox",
  hostname: () => "sandbox",
  platform: () => "linux",
  release: () => "sandbox",
  tmpdir: () => "/tmp",
  type: () => "Linux",
  uptime: () => now() / 1000,
  ...refusing(
    "freemem totalmem loadavg networkInterfaces userInfo",
    'the sandbox hides the machine; see budget() in the module "wasmhost"',
  ),
};
