use super::{flatten, join, wiring::Wiring};
use crate::runtime::tune::Hot;
use wasmtime::{Engine, Instance, Linker, Module, Store};

/// Laid out as wit-component links shared libraries. `libc` calls the host through the shim, and
/// passes on the shim's function too. `app` has `extra` in it.
fn linked(extra: &str) -> Vec<u8> {
    wat::parse_str(format!(
        r#"(component
        (import "answer" (func $answer (result u32)))
        (core module $shim
            (table (export "$imports") 1 1 funcref)
            (func (export "0") (result i32) (call_indirect (result i32) (i32.const 0))))
        (core module $libc
            (import "$root" "answer" (func $answer (result i32)))
            (memory (export "memory") 1)
            (table (export "table") 4 funcref)
            (global (export "base") i32 (i32.const 2))
            (global $calls (export "calls") (mut i32) (i32.const 0))
            (export "passed-on" (func $answer))
            (func $double (export "double") (param i32) (result i32)
                (global.set $calls (i32.add (global.get $calls) (i32.const 1)))
                (i32.add (local.get 0) (local.get 0)))
            (data (i32.const 16) "\01\00\00\00"))
        (core module $app
            (import "env" "memory" (memory 1))
            (import "env" "table" (table 4 funcref))
            (import "env" "base" (global $base i32))
            (import "env" "calls" (global $calls (mut i32)))
            (import "env" "double" (func $double (param i32) (result i32)))
            (import "env" "passed-on" (func $answer (result i32)))
            (elem (global.get $base) $hundred)
            (func $hundred (result i32) (i32.const 100))
            (func $run (export "wasi:cli/run@0.2.0#run") (result i32)
                (i32.add
                    (i32.add (call $double (call $answer)) (call_indirect (result i32) (global.get $base)))
                    (i32.add (global.get $calls) (i32.load (i32.const 8192)))))
            (func (export "unwanted"))
            (data (i32.const 8192) "\00\10")
            {extra})
        (core module $filler
            (import "" "0" (func $answer (result i32)))
            (import "" "$imports" (table 1 1 funcref))
            (elem (i32.const 0) $answer))
        (core instance $shim (instantiate $shim))
        (core instance $root (export "answer" (func $shim "0")))
        (core instance $libc (instantiate $libc (with "$root" (instance $root))))
        (core instance $app (instantiate $app (with "env" (instance $libc))))
        (core func $answer (canon lower (func $answer)))
        (core instance $real (export "0" (func $answer)) (export "$imports" (table $shim "$imports")))
        (core instance (instantiate $filler (with "" (instance $real))))
        (func $run (result (result)) (canon lift (core func $app "wasi:cli/run@0.2.0#run")))
        (instance $run (export "run" (func $run)))
        (export "wasi:cli/run@0.2.0" (instance $run)))"#
    ))
    .unwrap()
}

fn instantiate(module: &[u8]) -> (Store<()>, Instance) {
    let engine = Engine::default();
    let (mut store, mut linker) = (Store::new(&engine, ()), Linker::new(&engine));
    linker.func_wrap("$root", "answer", || 21).unwrap();
    linker.func_wrap("env", "passed-on", || 21).unwrap();
    let instance = linker
        .instantiate(&mut store, &Module::new(&engine, module).unwrap())
        .unwrap();
    (store, instance)
}

#[test]
fn the_shim_and_its_filler_are_no_parts_of_the_program() {
    let component = linked("");
    let parts: Vec<usize> = Wiring::of(&component)
        .unwrap()
        .parts()
        .map(|(instance, _)| instance)
        .collect();
    assert_eq!(parts, [2, 3]);
}

#[test]
fn an_import_is_followed_to_the_part_that_defines_it_or_through_the_shim_to_the_host() {
    let component = linked("");
    let wiring = Wiring::of(&component).unwrap();
    let (app, module) = wiring.parts().last().unwrap();
    let origin = |name| {
        let import = module
            .imports
            .iter()
            .find(|import| import.name == name)
            .unwrap();
        wiring.origin(app, import).unwrap()
    };
    // The index of `double` counts the function that `libc` imports.
    assert_eq!(origin("double"), Some((2, 1)));
    assert_eq!(origin("calls"), Some((2, 1)));
    assert_eq!(origin("passed-on"), None);
}

#[test]
fn the_joined_module_computes_what_its_parts_did_and_exports_only_its_entry() {
    let component = linked("");
    let (mut store, instance) =
        instantiate(&join(&Wiring::of(&component).unwrap()).unwrap().finish());

    let run = instance
        .get_typed_func::<(), i32>(&mut store, "wasi:cli/run@0.2.0#run")
        .unwrap();
    // A call across parts, one through the table, a shared counter, and the second part's data.
    assert_eq!(run.call(&mut store, ()).unwrap(), 42 + 100 + 1 + 0x1000);
    assert_eq!(run.call(&mut store, ()).unwrap(), 42 + 100 + 2 + 0x1000);
    let exports: Vec<_> = instance
        .exports(&mut store)
        .map(|export| export.name().to_owned())
        .collect();
    assert_eq!(exports, ["wasi:cli/run@0.2.0#run", "memory"]);
}

#[test]
fn a_trap_still_names_its_function() {
    let component = linked(r#"(func $broken (export "cabi_realloc") unreachable)"#);
    let (mut store, instance) =
        instantiate(&join(&Wiring::of(&component).unwrap()).unwrap().finish());
    let broken = instance
        .get_typed_func::<(), ()>(&mut store, "cabi_realloc")
        .unwrap();
    assert!(format!("{:?}", broken.call(&mut store, ()).unwrap_err()).contains("broken"));
}

#[test]
fn a_listed_object_becomes_immortal_and_an_address_with_none_is_refused() {
    let component = linked("");
    let mut whole = join(&Wiring::of(&component).unwrap()).unwrap();
    whole.image.make_immortal(&16u32.to_le_bytes()).unwrap();
    let (mut store, instance) = instantiate(&whole.finish());
    let memory = instance.get_memory(&mut store, "memory").unwrap();
    assert_eq!(memory.data(&store)[16..20], (5u32 << 28).to_le_bytes());

    for address in [32u32, 1 << 20] {
        let refusal = flatten(&component, &address.to_le_bytes(), Hot::Everywhere)
            .unwrap_err()
            .to_string();
        assert!(refusal.contains("no object"), "{refusal}");
    }
}

#[test]
fn what_one_module_could_not_do_in_the_same_way_is_refused() {
    for (extra, why) in [
        ("(func $start) (start $start)", "start function"),
        (r#"(data "passive")"#, "passive data"),
        (r#"(data (global.get $base) "moved")"#, "no fixed address"),
        ("(table 1 funcref)", "one memory and one table"),
    ] {
        let refusal = flatten(&linked(extra), &[], Hot::Everywhere)
            .unwrap_err()
            .to_string();
        assert!(refusal.contains(why), "{extra}: {refusal}");
    }
}

#[test]
fn an_exception_traps_where_it_reaches_a_part_that_knows_none() {
    let component = wat::parse_str(
        r#"(component
        (core module $main
            (memory (export "memory") 1)
            (table (export "table") 2 funcref)
            (global (export "__wasm_thrown") (mut i32) (i32.const 64))
            (func (export "cabi_realloc") (param i32) (call_indirect (local.get 0))))
        (core module $extension
            (import "env" "memory" (memory 1))
            (import "env" "table" (table 2 funcref))
            (import "GOT.mem" "__wasm_thrown" (global $thrown (mut i32)))
            (elem (i32.const 0) $returns $throws)
            (func $returns)
            (func $throws (i32.store (global.get $thrown) (i32.const 1))))
        (core instance $main (instantiate $main))
        (core instance (instantiate $extension
            (with "env" (instance $main)) (with "GOT.mem" (instance $main)))))"#,
    );
    let joined = join(&Wiring::of(&component.unwrap()).unwrap()).unwrap();
    let (mut store, instance) = instantiate(&joined.finish());
    let call = (instance.get_typed_func::<i32, ()>(&mut store, "cabi_realloc")).unwrap();
    assert!(call.call(&mut store, 0).is_ok());
    assert!(call.call(&mut store, 1).is_err());
}
