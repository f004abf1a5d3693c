//! Each module is run as it was written and as it is tuned, and has to do the same.

use super::{Hot, program::Program, tune};
use wasmparser::Operator;
use wasmtime::{Engine, Instance, Module, Store};

type Arguments = (i32, i32, i32);

/// `items` has a function `run`. Returns the tuned module.
fn same_for(items: &str, calls: impl Iterator<Item = Arguments> + Clone) -> Vec<u8> {
    let text =
        format!(r#"(module (memory (export "memory") 1) (export "run" (func $run)) {items})"#);
    let written = wat::parse_str(text).unwrap();
    let tuned = tune(&written, Hot::Everywhere).unwrap();
    let [expected, found] = [&written, &tuned].map(|module| {
        let mut store = Store::new(&Engine::default(), ());
        let module = Module::new(store.engine(), module).unwrap();
        let instance = Instance::new(&mut store, &module, &[]).unwrap();
        let memory = instance.get_memory(&mut store, "memory").unwrap();
        let run = instance
            .get_typed_func::<Arguments, i32>(&mut store, "run")
            .unwrap();
        Vec::from_iter(calls.clone().map(|arguments| {
            let seen = 2048..2304;
            memory
                .write(&mut store, seen.start, &Vec::from_iter(0..=255))
                .unwrap();
            let result = run.call(&mut store, arguments).ok();
            (arguments, result, memory.data(&store)[seen].to_vec())
        }))
    });
    assert!(expected.iter().any(|(_, result, _)| result.is_some()));
    (expected.iter().zip(&found)).for_each(|(expected, found)| assert_eq!(expected, found));
    tuned
}

fn count(module: &[u8], is_it: fn(&Operator) -> bool) -> usize {
    let program = Program::parse(module).unwrap();
    let run = program.function(program.entries[0]).unwrap();
    run.code.iter().filter(|it| is_it(it)).count()
}

fn each(values: std::ops::Range<i32>) -> impl Iterator<Item = Arguments> + Clone {
    values.map(|value| (value, 0, 0))
}

#[test]
fn copies_and_fills_of_every_length_and_overlap_are_the_same() {
    let calls = (0..40).flat_map(|length| (2060..2140).map(move |from| (2100, from, length)));
    for work in ["memory.copy", "memory.fill"] {
        let run = format!(
            "(func $run (param i32 i32 i32) (result i32)
                ({work} (local.get 0) (local.get 1) (local.get 2)) (i32.const 0))"
        );
        same_for(
            &run,
            calls.clone().chain([(65530, 2060, 7), (2100, 2060, -1)]),
        );
    }
}

#[test]
fn an_inlined_function_starts_afresh_and_leaves_by_any_way() {
    let items = "
        (func $pick (param $n i32) (param $m i32) (result i32) (local $fresh i32)
            (local.set $fresh (i32.add (local.get $fresh) (local.get $m)))
            (drop (block (result i32) (br_table 0 1 0 (local.get $fresh) (local.get $n))))
            (loop (if (i32.eq (local.get $n) (i32.const 2)) (then (i32.const 9) (return (i32.const 100)))))
            (i32.sub (local.get $n) (local.get $fresh)))
        (func $down (param i32) (result i32)
            (if (result i32) (local.get 0)
                (then (i32.add (i32.const 3) (call $down (i32.sub (local.get 0) (i32.const 1)))))
                (else (i32.const 0))))
        (func $leave (result i32) (return_call $down (i32.const 2)))
        (func $run (param $n i32) (param $sum i32) (param i32) (result i32)
            (loop
                (local.set $sum (i32.add (local.get $sum) (call $pick (local.get $n) (i32.const 7))))
                (br_if 0 (i32.ge_s (local.tee $n (i32.sub (local.get $n) (i32.const 1))) (i32.const 0))))
            (i32.add (i32.add (call $leave) (call $down (i32.const 6))) (local.get $sum)))";
    let tuned = same_for(items, each(0..6));
    // `leave`, and what is left of `down`.
    assert_eq!(count(&tuned, |it| matches!(it, Operator::Call { .. })), 2);
}

#[test]
fn a_fields_offset_moves_but_an_index_that_wraps_round_does_not() {
    let items = "(func $run (param $n i32) (param $at i32) (param i32) (result i32)
        (i32.store8 (i32.add (local.get $at) (i32.const 5)) (i32.mul (local.get $n) (i32.const 3)))
        (i32.xor
            (i32.load (i32.add (local.get $at) (i32.const 4)))
            (i32.load8_u offset=2060 (i32.add (local.get $n) (i32.const 2)))))";
    let tuned = same_for(items, (-2..3).map(|n| (n, 2100, 0)));
    assert_eq!(count(&tuned, |it| matches!(it, Operator::I32Add)), 1);
}

#[test]
fn only_a_global_that_nothing_sets_becomes_a_number() {
    let items = "
        (global $linked (mut i32) (i32.const 40)) (global $counter (mut i32) (i32.const 1))
        (func $unused (global.set $linked (i32.const 0)))
        (func $run (param i32 i32 i32) (result i32)
            (global.set $counter (i32.add (global.get $counter) (global.get $linked)))
            (global.get $counter))";
    let tuned = same_for(items, each(0..3));
    assert_eq!(
        count(&tuned, |it| matches!(it, Operator::GlobalGet { .. })),
        2
    );
}

#[test]
fn unused_functions_go_and_the_others_keep_their_names_and_slots() {
    let items = "
        (table 1 funcref) (elem (i32.const 0) func $listed) (global $g (mut i32) (i32.const 0))
        (func $unused (call $unused)) (func $first (global.set $g (i32.const 5))) (start $first)
        (func $inlined (result i32) (global.get $g))
        (func $listed (result i32) (i32.add (call $inlined) (i32.const 1)))
        (func $run (param i32 i32 i32) (result i32) (call_indirect (result i32) (local.get 0)))";
    let tuned = same_for(items, each(0..2));
    let program = Program::parse(&tuned).unwrap();
    let names = (0..program.functions.len() as u32).map(|index| program.names[&index]);
    assert_eq!(Vec::from_iter(names), ["first", "listed", "run"]);
}

#[test]
fn a_call_through_a_pointer_follows_the_pointer_and_the_table_when_they_change() {
    let items = |change: &str| {
        format!(
            r#"(table 4 funcref) (elem (i32.const 1) func $double $negate) (data (i32.const 4000) "\01\00\00\00")
            (func $double (param i32) (result i32) (i32.shl (local.get 0) (i32.const 1)))
            (func $negate (param i32) (result i32) (i32.sub (i32.const 0) (local.get 0)))
            (func $run (param i32 i32 i32) (result i32)
                (if (local.get 0) (then {change}))
                (call_indirect (param i32) (result i32) (i32.const 21) (i32.load (i32.const 4000))))"#
        )
    };
    let tuned = same_for(
        &items("(i32.store (i32.const 4000) (local.get 0))"),
        each(0..5),
    );
    assert_eq!(count(&tuned, |it| matches!(it, Operator::I32Shl)), 1);
    same_for(
        &items("(table.set (i32.const 1) (ref.func $negate))"),
        each(0..2),
    );
}
