// `os`, which describes the sandbox and nothing of the machine.

import { now } from "../native.js";
import { GUEST_ID, errno, signals } from "./constants.js";

const homedir = () => process.env.HOME || "/home/guest";

export default {
  EOL: "\n",
  constants: { errno, signals },
  devNull: "/dev/null",
  arch: () => "wasm32",
  availableParallelism: () => 1,
  cpus: () => [{ model: "WebAssembly" }],
  endianness: () => "LE",
  homedir,
  hostname: () => "sandbox",
  machine: () => "wasm32",
  platform: () => "linux",
  release: () => "sandbox",
  tmpdir: () => "/tmp",
  type: () => "Linux",
  uptime: () => now() / 1000,
  userInfo: () => ({ uid: GUEST_ID, gid: GUEST_ID, username: "guest", homedir: homedir(), shell: null }),
  version: () => "sandbox",
};
