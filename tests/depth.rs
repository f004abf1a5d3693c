//! However deep a guest goes, in its calls, its types or its data, the process that hosts it lives.

use crate::support::{Run, Sandbox, assert_has};
use serde_json::json;

const MODES: &[&str] = if cfg!(target_os = "linux") {
    &["off", "required"]
} else {
    &["off"]
};
const OVERFLOW: &str = "the guest overflowed its stack";
/// A function that never returns, and one that calls `$bottom` from most of the way down the
/// guest's stack.
const RECURSION: &str = "
    (func $endless (call $endless) (call $endless))
    (func $descend (param $left i32)
      (if (local.get $left)
        (then (call $descend (i32.sub (local.get $left) (i32.const 1))))
        (else (call $bottom))))";
const DESCEND: &str = "(call $descend (i32.const 200000))";

fn in_each_mode(program: &[u8], args: &[&str], check: impl Fn(Run)) {
    let sandbox = Sandbox::new();
    sandbox.write("deep.wasm", program);
    for mode in MODES {
        check(
            sandbox
                .exec(
                    &sandbox.path("deep.wasm"),
                    "",
                    &[&["--isolation", mode], args].concat(),
                )
                .finish(),
        );
    }
}

/// `parts` define the core function `$main "go"`, which is exported with the canonical `options`.
fn assert_overflows(parts: &str, options: &str) {
    let text = format!(
        r#"(component {parts} (func (export "go") (canon lift (core func $main "go") {options})))"#
    );
    in_each_mode(&wat::parse_str(text).unwrap(), &["--call", "go"], |run| {
        assert_eq!(run.exits(134).says(OVERFLOW).report["outcome"], "trapped");
    });
}

#[test]
fn an_allocator_that_recurses_inside_a_host_call_traps() {
    let parts = format!(
        r#"(import "wasi:random/random@0.2.0"
             (instance $random (export "get-random-bytes" (func (param "len" u64) (result (list u8))))))
           (core module $heap
             (memory (export "memory") 1) (func $bottom) {RECURSION}
             (func (export "allocate") (param i32 i32 i32 i32) (result i32) (call $endless) (i32.const 8)))
           (core instance $heap (instantiate $heap))
           (core func $draw (canon lower (func $random "get-random-bytes")
             (memory (core memory $heap "memory")) (realloc (core func $heap "allocate"))))
           (core module $main
             (import "host" "draw" (func $draw (param i64 i32)))
             (func $bottom (call $draw (i64.const 4) (i32.const 0))) {RECURSION}
             (func (export "go") {DESCEND}))
           (core instance $main (instantiate $main (with "host" (instance (export "draw" (func $draw))))))"#
    );
    assert_overflows(&parts, "");
}

#[test]
fn a_destructor_that_recurses_or_drops_without_end_traps() {
    for body in ["(call $endless)", "(call $bottom)", DESCEND] {
        let parts = format!(
            r#"(core module $relay
                 (table (export "table") 1 funcref)
                 (func (export "destroy") (param i32) (call_indirect (i32.const 0))))
               (core instance $relay (instantiate $relay))
               (type $thing (resource (rep i32) (dtor (core func $relay "destroy"))))
               (core func $make (canon resource.new $thing))
               (core func $drop (canon resource.drop $thing))
               (core module $main
                 (import "relay" "table" (table 1 funcref))
                 (import "thing" "make" (func $make (param i32) (result i32)))
                 (import "thing" "drop" (func $drop (param i32)))
                 (func $bottom (call $drop (call $make (i32.const 1)))) {RECURSION}
                 (func $destroy {body}) (elem (i32.const 0) $destroy)
                 (func (export "go") {DESCEND}))
               (core instance $main (instantiate $main (with "relay" (instance $relay))
                 (with "thing" (instance (export "make" (func $make)) (export "drop" (func $drop))))))"#
        );
        assert_overflows(&parts, "");
    }
}

#[test]
fn a_start_function_or_a_post_return_that_recurses_traps() {
    let module = |more: &str| {
        format!(
            r#"(core module $main (func $bottom) {RECURSION} (func (export "go")) {more})
               (core instance $main (instantiate $main))"#
        )
    };
    assert_overflows(&module("(start $endless)"), "");
    assert_overflows(
        &module(r#"(export "after" (func $endless))"#),
        r#"(post-return (core func $main "after"))"#,
    );
}

/// `go` returns a list that is nested `depth` deep, and holds itself.
fn returning_nested_lists(depth: usize) -> Vec<u8> {
    let types: String = (0..depth)
        .map(|inner| format!("(type (list {inner}))"))
        .collect();
    wat::parse_str(format!(
        r#"(component (type u8) {types}
             (core module $main
               (memory (export "memory") 1) (data (i32.const 4) "\01")
               (func (export "go") (result i32) (i32.const 0)))
             (core instance $main (instantiate $main))
             (func (export "go") (result {depth}) (canon lift (core func $main "go") (memory (core memory $main "memory")))))"#
    ))
    .unwrap()
}

#[test]
fn a_type_is_called_up_to_a_depth_and_refused_beyond_it() {
    in_each_mode(&returning_nested_lists(30), &["--call", "go"], |run| {
        run.exits(0)
            .prints(&format!("{}0{}\n", "[".repeat(30), "]".repeat(30)));
    });
    for depth in [90, 50_000] {
        in_each_mode(&returning_nested_lists(depth), &["--call", "go"], |run| {
            _ = run.exits(125)
        });
    }
}

fn section(id: u8, content: &[u8]) -> Vec<u8> {
    let mut bytes = vec![id];
    wasm_encoder::Encode::encode(content, &mut bytes);
    bytes
}

fn module_described_by(imports: &str, description: &[u8]) -> Vec<u8> {
    let text =
        format!(r#"(module {imports} (memory (export "memory") 1) (func (export "_start")))"#);
    [
        wat::parse_str(text).unwrap(),
        section(0, &[b"\x0ecomponent-type", description].concat()),
    ]
    .concat()
}

/// As bytes, because whatever reads them as text would recurse too.
fn nested_declarations(depth: usize) -> [Vec<u8>; 3] {
    const HEADER: &[u8] = b"\0asm\x0d\0\x01\0";
    let types = |id, opening: &[u8], innermost: &[u8]| {
        [
            HEADER,
            &section(id, &[&[1], &opening.repeat(depth)[..], innermost].concat()),
        ]
        .concat()
    };
    let components = (0..depth.min(5000)).fold(HEADER.to_vec(), |inner, _| {
        [HEADER, &section(4, &inner)].concat()
    });
    // Instance types and component types that each declare one type, and then components.
    [
        types(7, b"\x42\x01\x01", b"\x42\0"),
        types(7, b"\x41\x01\x01", b"\x41\0"),
        components,
    ]
}

#[test]
fn declarations_nested_without_end_are_an_error() {
    for depth in [30, 900, 200_000] {
        for component in nested_declarations(depth) {
            let described = |prefix: &[u8]| module_described_by("", &[prefix, &component].concat());
            for program in [described(b""), described(b"\x03\0\x01w"), component.clone()] {
                in_each_mode(&program, &[], |run| {
                    assert!(!run.exits(125).stderr.contains("died"))
                });
            }
        }
    }
}

/// Its import takes the last of a chain of aliases.
fn module_with_aliases(length: usize) -> Vec<u8> {
    let aliases: String = (0..length)
        .map(|index| format!(r#"(export "t{index:x}" (type (eq {index})))"#))
        .collect();
    let description = wat::parse_str(format!(
        r#"(component (@custom "wit-component-encoding" "\04\00")
             (type (component (type (component
                 (type (instance (type u8) {aliases} (export "f" (func (param "x" {length})))))
                 (import "a:b/chain" (instance (type 0)))))
               (export "a:b/w" (component (type 0)))))
             (export "w" (type 0)))"#
    ));
    module_described_by(
        r#"(import "a:b/chain" "f" (func (param i32)))"#,
        &description.unwrap(),
    )
}

#[test]
fn a_chain_of_aliases_is_followed_as_far_as_a_description_may_be_long() {
    in_each_mode(&module_with_aliases(20_000), &[], |run| {
        _ = run.exits(126).says("import a:b/chain")
    });
    in_each_mode(&module_with_aliases(90_000), &[], |run| {
        _ = run.exits(125).says("in more than 256KiB")
    });
}

#[test]
fn text_nested_without_end_is_an_error_for_the_guest_that_sent_it() {
    let (open, close) = ("[".repeat(20_000), "]".repeat(20_000));
    let policies = [
        format!("a = {open}{close}"),
        format!("a = {}1{}", "{a=".repeat(10_000), "}".repeat(10_000)),
        format!("{}a = 1", "a.".repeat(20_000)),
        format!("[{}a]", "a.".repeat(20_000)),
        format!(
            "a = {}1{}",
            format!("{{{}a=", "a.".repeat(70)).repeat(70),
            "}".repeat(70)
        ),
        format!("{{\"a\": {open}{close}}}"),
    ];
    for mode in MODES {
        let sandbox = Sandbox::new().with_env("WASMHOST_ISOLATION", mode);
        for policy in &policies {
            let run = sandbox
                .sdk(
                    "subtasks.max = 1",
                    json!([{ "run": { "policy": policy, "steps": [] } }]),
                )
                .exits(0);
            assert!(
                run.result()[0].is_string() && run.records("subtask").is_empty(),
                "{}",
                run.stdout
            );
        }
        let program = crate::support::guests::guest("sdk_probe");
        let run = sandbox.exec(
            &program,
            "",
            &["--call", "steps", "--input", &format!("{open}{close}")],
        );
        run.finish().exits(125).says("--input is not JSON");
    }
}

#[test]
fn subtasks_nest_to_a_depth_and_no_further() {
    let steps = (0..20).fold(json!([]), |steps, _| json!([{ "run": { "steps": steps } }]));
    for mode in MODES {
        let sandbox = Sandbox::new().with_env("WASMHOST_ISOLATION", mode);
        assert_has(
            sandbox
                .sdk("subtasks.max = 99", steps.clone())
                .exits(0)
                .stdout,
            "nest at most 16 deep",
        );
    }
}
