;; Joins QuickJS to the runtime: the callbacks that the engine imports, and the module's entry point.
;; `link.js` adds the imports that `functions.js` lists, and merges this with the engine.
;;
;; The engine's own stack is too small and is left unused, so its lowest bytes hold our state:
;; 16 is the JavaScript function that takes every hook, 24 the top of the real stack, 28 its usable size,
;; 32 is scratch, 40 the deadline of `vm` in milliseconds, and 44 the address of the two bytes of `interrupt.js`.
;; The hashes work above that.

(import "engine" "memory" (memory 0))
(import "engine" "__stack_pointer" (global $__stack_pointer (mut i32)))
(import "engine" "JS_SetMaxStackSize" (func $JS_SetMaxStackSize (param i32 i32)))
(import "engine" "JS_FreeValue" (func $JS_FreeValue (param i32 i64)))
(import "engine" "JS_GetException" (func $JS_GetException (param i32) (result i64)))
(import "engine" "JS_ClearUncatchableError" (func $JS_ClearUncatchableError (param i32 i64)))
(import "engine" "JS_Throw" (func $JS_Throw (param i32 i64) (result i64)))
(import "engine" "realloc" (func $realloc (param i32 i32) (result i32)))
(import "engine" "JS_Call" (func $JS_Call (param i32 i64 i64 i32 i32) (result i64)))
(import "engine" "JS_DupValue" (func $JS_DupValue (param i32 i64) (result i64)))
(import "engine" "JS_GetUint8Array" (func $JS_GetUint8Array (param i32 i32 i64) (result i32)))
(import "engine" "JS_ToInt64Ext" (func $JS_ToInt64Ext (param i32 i32 i64) (result i32)))

(func $hook (param $kind i32) (param $a i32) (param $b i32) (param $c i32) (result i32)
  (local $argv i32) (local $result i64)
  (global.set $__stack_pointer (local.tee $argv (i32.sub (global.get $__stack_pointer) (i32.const 32))))
  ;; A value's high half is its tag, and the tag of an integer is 0.
  (i64.store offset=0 (local.get $argv) (i64.extend_i32_u (local.get $kind)))
  (i64.store offset=8 (local.get $argv) (i64.extend_i32_u (local.get $a)))
  (i64.store offset=16 (local.get $argv) (i64.extend_i32_u (local.get $b)))
  (i64.store offset=24 (local.get $argv) (i64.extend_i32_u (local.get $c)))
  (local.set $result
    (call $JS_Call (call $qjs_get_context_ptr) (i64.load (i32.const 16)) (i64.const 0) (i32.const 4) (local.get $argv)))
  (global.set $__stack_pointer (i32.add (local.get $argv) (i32.const 32)))
  ;; Anything but an integer is 0, which leaves an exception to the engine.
  (select (i32.wrap_i64 (local.get $result)) (i32.const 0) (i64.eqz (i64.shr_u (local.get $result) (i64.const 32)))))

(func (export "_start")
  (global.set $__stack_pointer (i32.load (i32.const 24)))
  (drop (call $hook (i32.const 0) (i32.const 0) (i32.const 0) (i32.const 0)))
  ;; The runtime always exits by itself.
  unreachable)

(func (export "host_module_normalize") (param i32 i32) (result i32)
  (call $hook (i32.const 1) (local.get 0) (local.get 1) (i32.const 0)))
(func (export "host_module_load") (param i32 i32) (result i32)
  (call $hook (i32.const 2) (local.get 0) (local.get 1) (i32.const 0)))
(func (export "host_promise_rejection") (param i32 i32 i32)
  (drop (call $hook (i32.const 3) (local.get 0) (local.get 1) (local.get 2))))
(func (export "host_interrupt") (result i32)
  (if (call $is_interrupted) (then (call $forbid_calls) (return (i32.const 1))))
  (if (i32.eqz (i32.load (i32.const 40))) (then (return (i32.const 0))))
  (drop (call $wasi_snapshot_preview1.clock_time_get (i32.const 1) (i64.const 1) (i32.const 32)))
  (i64.ge_u (i64.div_u (i64.load (i32.const 32)) (i64.const 1000000)) (i64.load32_u (i32.const 40))))
(func (export "host_get_timezone_offset") (param i32 i32) (result i32)
  (call $hook (i32.const 4) (local.get 0) (local.get 1) (i32.const 0)))

(func (export "cabi_realloc") (param $old i32) (param i32) (param i32) (param $size i32) (result i32)
  (local $new i32)
  (local.set $new (call $realloc (local.get $old) (i32.add (local.get $size) (i32.const 1))))
  (if (i32.eqz (local.get $new)) (then unreachable))
  (local.get $new))

;; Returns the one before. 0 is none.
(func $swap_deadline (param $deadline i32) (result i32)
  (local $before i32)
  (local.set $before (i32.load (i32.const 40)))
  (i32.store (i32.const 40) (local.get $deadline))
  (local.get $before))

(func $eval_catchably (param $context i32) (param i32 i32 i32 i32) (result i64)
  (call $catchable (local.get $context)
    (call $JS_Eval (local.get $context) (local.get 1) (local.get 2) (local.get 3) (local.get 4))))

(func $catchable (param $context i32) (param $value i64) (result i64)
  ;; The tag of an exception is 6.
  (if (i32.or (i64.ne (i64.shr_u (local.get $value) (i64.const 32)) (i64.const 6)) (call $is_interrupted))
    (then (return (local.get $value))))
  (local.set $value (call $JS_GetException (local.get $context)))
  (call $JS_ClearUncatchableError (local.get $context) (local.get $value))
  (call $JS_Throw (local.get $context) (local.get $value)))

(func $is_interrupted (result i32)
  (i32.eq (i32.load16_u (i32.load (i32.const 44))) (i32.const 0x0101)))

;; A few of the engine's functions swallow an interruption, as `new Promise` does. With no stack, what they
;; return to cannot call them again.
(func $forbid_calls (call $JS_SetMaxStackSize (call $qjs_get_runtime_ptr) (i32.const 1)))

;; Gives `undefined`, whose tag is 3, if the host has interrupted the call.
(func $call_interruptibly (param $context i32) (param $function i64) (param $state i32) (result i64)
  (local $value i64)
  (i32.store (i32.const 44) (local.get $state))
  (i32.store8 offset=1 (local.get $state) (i32.const 1))
  (local.set $value
    (call $JS_Call (local.get $context) (local.get $function) (i64.const 0) (i32.const 0) (i32.const 0)))
  (i32.store8 offset=1 (local.get $state) (i32.const 0))
  (if (i32.eqz (i32.load8_u (local.get $state)))
    (then (return (call $catchable (local.get $context) (local.get $value)))))
  ;; The engine cannot drop its jobs, so each is made to fail before it runs any code.
  (call $forbid_calls)
  (loop $jobs (br_if $jobs (call $qjs_execute_pending_job)))
  (call $JS_SetMaxStackSize (call $qjs_get_runtime_ptr) (i32.load (i32.const 28)))
  (call $JS_FreeValue (local.get $context) (call $JS_GetException (local.get $context)))
  (call $JS_FreeValue (local.get $context) (local.get $value))
  (i64.const 0x300000000))

(func $address (param i32) (result i32) (local.get 0))

(func $unbox (param $context i32) (param $box i32) (result i64)
  (call $JS_DupValue (local.get $context) (i64.load (local.get $box))))

(func $box (param $value i64) (result i32)
  (local $box i32)
  (i64.store (local.tee $box (call $malloc (i32.const 8))) (local.get $value))
  (local.get $box))

;; `$at` points to a pointer to a value.
(func $value (param $at i32) (result i64) (i64.load (i32.load (local.get $at))))

(func $integer (param $at i32) (result i64)
  (local $value i64) (local $tag i32)
  (local.set $value (call $value (local.get $at)))
  (local.set $tag (i32.wrap_i64 (i64.shr_u (local.get $value) (i64.const 32))))
  (if (i32.eq (local.get $tag) (i32.const -1))
    (then (return (i64.extend_i32_u
      (call $JS_GetUint8Array (call $qjs_get_context_ptr) (i32.const 32) (local.get $value))))))
  (drop (call $JS_ToInt64Ext (call $qjs_get_context_ptr) (i32.const 32) (local.get $value)))
  (i64.load (i32.const 32)))

(func $memory_pages (result i32) (memory.size))
