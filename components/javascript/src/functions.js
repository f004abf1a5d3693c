// Every WebAssembly function that the runtime calls. The build writes a thunk for each, and `native.js` a stub.
//
// A signature has a letter for each parameter, then a colon and one for the result:
// `i` is 32 bits and `I` is 64, from a number or the address of a Uint8Array; `v` is a JavaScript value;
// `c` is the engine's context, which takes no argument.

const HOST = "wasmhost:script/host@0.1.0";
const guest = (name) => `wasmhost:guest/${name}@0.1.0`;

export const COMPILED_HASHES = ["md5", "sha1", "sha256", "sha512"];

const hashFunctions = (name) => ({
  [`${name}_Hash_Init`]: ["md5", "sha1"].includes(name) ? ":" : "i:",
  [`${name}_Hash_Update`]: "i:",
  [`${name}_Hash_Final`]: ":",
  [`${name}_chain`]: "iiiii:",
});

/** By module. `null` is the engine itself, with what the glue adds to it. */
export const MODULES = [
  [
    null,
    {
      address: "i:i",
      memory_pages: ":i",
      qjs_get_allocated_size: ":i",
      unbox: "ci:v",
      malloc: "i:i",
      free: "i:",
      memcpy: "iii:i",
      strlen: "i:i",
      JS_Eval: "ciiii:v",
      JS_NewStringLen: "cii:v",
      JS_NewUint8ArrayCopy: "cii:v",
      JS_ToCStringLen2: "civi:i",
      JS_FreeCString: "ci:",
      JS_PromiseState: "cv:i",
      JS_PromiseResult: "cv:v",
      JS_IsProxy: "v:i",
      qjs_execute_pending_job: ":i",
      qjs_get_exception: ":i",
      qjs_free_value: "i:",
      qjs_get_context_ptr: ":i",
      qjs_get_runtime_ptr: ":i",
      JS_NewContext: "i:i",
      JS_GetGlobalObject: "i:v",
      JS_GetPendingJobContext: "i:i",
      JS_WriteObject: "civi:i",
      JS_ReadObject: "ciii:v",
      js_free: "ci:",
      eval_catchably: "iiiii:v",
      call_interruptibly: "cvi:v",
      swap_deadline: "i:i",
      scrypt_scrypt: "iii:",
      ...Object.assign({}, ...COMPILED_HASHES.map(hashFunctions)),
    },
  ],
  [
    "wasi_snapshot_preview1",
    {
      args_get: "ii:i",
      args_sizes_get: "ii:i",
      environ_get: "ii:i",
      environ_sizes_get: "ii:i",
      clock_time_get: "iIi:i",
      random_get: "ii:i",
      fd_close: "i:i",
      fd_fdstat_get: "ii:i",
      fd_filestat_get: "ii:i",
      fd_filestat_set_size: "iI:i",
      fd_filestat_set_times: "iIIi:i",
      fd_prestat_get: "ii:i",
      fd_prestat_dir_name: "iii:i",
      fd_read: "iiii:i",
      fd_pread: "iiiIi:i",
      fd_write: "iiii:i",
      fd_pwrite: "iiiIi:i",
      fd_readdir: "iiiIi:i",
      path_create_directory: "iii:i",
      path_filestat_get: "iiiii:i",
      path_filestat_set_times: "iiiiIIi:i",
      path_link: "iiiiiii:i",
      path_open: "iiiiiIIii:i",
      path_readlink: "iiiiii:i",
      path_remove_directory: "iii:i",
      path_rename: "iiiiii:i",
      path_symlink: "iiiii:i",
      path_unlink_file: "iii:i",
    },
  ],
  ["wasi:io/poll@0.2.0", { poll: "iii:", "[resource-drop]pollable": "i:" }],
  // WASI 0.1 cannot wait for stdin and for the host's other events at once. Its adapter imports these too.
  ["wasi:cli/stdin@0.2.0", { "get-stdin": ":i" }],
  ["wasi:io/streams@0.2.0", { "[method]input-stream.subscribe": "i:i" }],
  [
    HOST,
    {
      "get-script": "i:",
      send: "iiiiiiii:i",
      "next-step": "i:",
      "finish-step": "iiiiii:",
      timer: "I:i",
      exit: "i:",
      "[method]exchange.subscribe": "i:i",
      "[method]exchange.head": "ii:",
      "[method]exchange.read": "ii:",
      "[resource-drop]exchange": "i:",
    },
  ],
  ["wasmhost:files/modes@0.1.0", { "get-mode": "iiii:", "set-mode": "iiii:" }],
  [
    "wasmhost:packages/installs@0.1.0",
    {
      start: "iiiii:i",
      "[method]install.progress": "ii:",
      "[method]install.finish": "iiii:",
      "[resource-drop]install": "i:",
      shortcut: "iiiii:",
    },
  ],
  ["wasmhost:steps/steps@0.1.0", { dialect: "i:", "watch-interrupt": "iii:" }],
  [
    "wasmhost:guest/processes@0.2.0",
    {
      ids: "i:",
      pipe: "i:",
      spawn: `${"i".repeat(13)}:`,
      "[method]reader.subscribe": "i:i",
      "[method]reader.read": "ii:",
      "[resource-drop]reader": "i:",
      "[method]writer.subscribe": "i:i",
      "[method]writer.write": "iii:i",
      "[resource-drop]writer": "i:",
      "[method]process.id": "i:i",
      "[method]process.subscribe": "i:i",
      "[method]process.wait": "ii:",
      "[method]process.kill": "ii:",
      "[resource-drop]process": "i:",
    },
  ],
  [guest("grants"), { policy: "i:", budget: "i:", "last-denial": "i:" }],
  [guest("log"), { note: "iiiiii:" }],
  [
    guest("tools"),
    {
      "list-tools": "i:",
      start: "iiii:i",
      "[method]call.subscribe": "i:i",
      "[method]call.wait": "ii:",
      "[resource-drop]call": "i:",
    },
  ],
  [
    guest("tasks"),
    {
      start: `${"i".repeat(17)}:`,
      "[method]task.subscribe": "i:i",
      "[method]task.wait": "ii:",
      "[resource-drop]task": "i:",
    },
  ],
];

export const FUNCTIONS = MODULES.flatMap(([module, functions]) =>
  Object.entries(functions).map(([name, signature]) => ({ module, name, signature })),
);

/** Why the glue calls into JavaScript. */
export const HOOKS = ["start", "resolve", "load", "rejection", "zoneOffset"];
