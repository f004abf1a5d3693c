// Runs the runtime's set-up once, here, and writes a module that starts with the memory that it left.

/** Room for as many frames as Node has. The margin is for code that does not check the limit. */
const STACK_BYTES = 3.5 * 2 ** 20;
const STACK_MARGIN = 2 ** 18;
/** A collection touches every page of the snapshot, so the first is put off. */
const BYTES_BEFORE_COLLECTING = 2 ** 24;
const UNBROKEN_RUN_BYTES = 2 ** 14;
/** At most this lies between neighbours, where one of the engine's arenas ends. */
const HEADER_BYTES = 96;
const FILENAME = "wasmhost:runtime";
const SECTION = { memory: 5, export: 7, data: 11, dataCount: 12 };

/** The engine would otherwise keep each function's text, and the text of all that it holds, again. */
const WITHOUT_SOURCE = 1 << 4;

/** `runtime` is a script that finds `__native`, and leaves its function for hooks as `__hook`. */
export function snapshot(linked, runtime) {
  const module = new WebAssembly.Module(linked);
  const bytecode = compile(module, runtime);
  const { engine, stackBottom, put, text, checked } = start(module);
  const view = () => new DataView(engine.memory.buffer);
  engine.qjs_set_prop_string(
    engine.qjs_get_global(),
    text("__native")[0],
    engine.qjs_new_host_function(...text("native"), 0),
  );
  const address = put(bytecode);
  checked(engine.qjs_eval_bytecode(address, bytecode.length));
  engine.free(address);
  const takeHook = "((hook) => (delete globalThis.__hook, delete globalThis.__native, hook))(__hook)";
  const hook = checked(engine.qjs_eval(...text(takeHook), text(FILENAME)[0], 0));
  view().setBigUint64(16, view().getBigUint64(hook, true), true);
  while (engine.qjs_execute_pending_job() > 0);
  engine.qjs_set_interrupt_handler(1);
  engine.qjs_set_module_loader(1);
  engine.qjs_set_promise_rejection_handler(1);
  engine.qjs_run_gc();
  fillHoles(engine.malloc, 248, 16);
  // The engine has an allocator of its own for small sizes, on top of that one.
  fillHoles((size) => engine.js_malloc_rt(engine.qjs_get_runtime_ptr(), size), 504, 8);
  engine.JS_SetGCThreshold(
    engine.qjs_get_runtime_ptr(),
    engine.memory.buffer.byteLength + BYTES_BEFORE_COLLECTING,
  );

  const memory = Buffer.from(engine.memory.buffer).fill(0, stackBottom, stackBottom + STACK_BYTES);
  return withMemory(linked, memory);
}

/**
 * The allocator would scatter a session's objects over them, and each page that is written has to be copied.
 * It keeps holes by size, and has no more of one when it hands out a long run of neighbours.
 */
function fillHoles(allocate, largest, step) {
  for (let size = largest; size > 0; size -= step) {
    for (let run = 0, last = 0; run < UNBROKEN_RUN_BYTES;) {
      const address = allocate(size);
      if (!address) throw new Error("the allocator never runs out of holes");
      const gap = address - last;
      [run, last] = [gap > 0 && gap < 2 * size + HEADER_BYTES ? run + gap : 0, address];
    }
  }
}

/** In an instance of its own, so that the compiler's garbage is not in the snapshot. */
function compile(module, source) {
  const { engine, text, checked } = start(module);
  const lengthAt = engine.malloc(4);
  const address =
    engine.qjs_compile(...text(source), text(FILENAME)[0], 0, WITHOUT_SOURCE, lengthAt) || checked(undefined);
  return new Uint8Array(
    engine.memory.buffer,
    address,
    new DataView(engine.memory.buffer).getUint32(lengthAt, true),
  );
}

function start(module) {
  const imports = {};
  for (const { module: from, name } of WebAssembly.Module.imports(module)) {
    (imports[from] ??= {})[name] = () => {
      // The engine reads the clock and asks for a seed when it starts. The runtime replaces what uses them.
      if (!["clock_time_get", "random_get"].includes(name)) throw new Error(`the set-up called ${name}`);
      return 0;
    };
  }
  const engine = new WebAssembly.Instance(module, imports).exports;
  const put = (bytes) => {
    const address = engine.malloc(bytes.length);
    new Uint8Array(engine.memory.buffer).set(bytes, address);
    return address;
  };
  const text = (string) => [put(Buffer.from(`${string}\0`)), Buffer.byteLength(string)];
  const read = (value) => {
    const address = engine.qjs_get_string(value);
    return Buffer.from(engine.memory.buffer, address, engine.strlen(address)).toString();
  };
  const checked = (result) => {
    if (result && !engine.qjs_is_exception(result)) return result;
    const error = engine.qjs_get_exception();
    throw new Error(`${read(error)}\n${read(engine.qjs_get_prop_string(error, text("stack")[0]))}`);
  };

  if (engine.__stack_pointer.value < 2 ** 17) throw new Error("the hashes do not fit in the engine's stack");
  engine._initialise();
  const stackBottom = engine.malloc(STACK_BYTES);
  engine.__stack_pointer.value = (stackBottom + STACK_BYTES) & ~15;
  new DataView(engine.memory.buffer).setUint32(24, engine.__stack_pointer.value, true);
  new DataView(engine.memory.buffer).setUint32(28, STACK_BYTES - STACK_MARGIN, true);
  engine.qjs_init();
  engine.JS_UpdateStackTop(engine.qjs_get_runtime_ptr());
  engine.JS_SetMaxStackSize(engine.qjs_get_runtime_ptr(), STACK_BYTES - STACK_MARGIN);
  return { engine, stackBottom, put, text, checked };
}

function withMemory(module, memory) {
  const replacements = {
    [SECTION.memory]: Buffer.from([1, 0, ...leb(memory.length / 65536)]),
    [SECTION.dataCount]: Buffer.from([1]),
    // One segment, at `i32.const 0`.
    [SECTION.data]: Buffer.concat([Buffer.from([1, 0, 0x41, 0, 0x0b, ...leb(memory.length)]), memory]),
  };
  const parts = [module.subarray(0, 8)];
  for (let at = 8; at < module.length;) {
    const id = module[at++];
    const [size, start] = readLeb(module, at);
    const old = module.subarray(start, start + size);
    const body = id === SECTION.export ? neededExports(old) : (replacements[id] ?? old);
    parts.push(Buffer.from([id, ...leb(body.length)]), body);
    at = start + size;
  }
  return Buffer.concat(parts);
}

/** The engine exports its whole C API, and each export costs a little at every start. */
function neededExports(section) {
  const kept = [];
  for (let at = readLeb(section, 0)[1]; at < section.length;) {
    const [length, nameAt] = readLeb(section, at);
    const end = readLeb(section, nameAt + length + 1)[1];
    if (["memory", "_start", "cabi_realloc"].includes(section.toString("utf8", nameAt, nameAt + length)))
      kept.push(section.subarray(at, end));
    at = end;
  }
  return Buffer.concat([Buffer.from([kept.length]), ...kept]);
}

/** The number at `at`, and where it ends. */
function readLeb(bytes, at) {
  if (bytes[at] < 0x80) return [bytes[at], at + 1];
  const [rest, end] = readLeb(bytes, at + 1);
  return [(bytes[at] & 0x7f) + rest * 0x80, end];
}

function leb(number) {
  return number < 0x80 ? [number] : [(number & 0x7f) | 0x80, ...leb(number >>> 7)];
}
