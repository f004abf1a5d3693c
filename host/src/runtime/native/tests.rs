use super::{addresses, recipes, rewrite::rewrite};
use crate::{assets, runtime::thrown::THROWN};
use wasmtime::{Engine, Global, GlobalType, Linker, Memory, MemoryType, Module, Mutability, Store};

const IMPORTS: &str = r#"
    (import "env" "memory" (memory 1))
    (import "env" "__cpp_exception" (tag $cpp (param i32)))
    (import "env" "__c_longjmp" (tag $jump (param i32)))"#;

/// `fail` throws its argument: as C++ does if it is odd, by `longjmp` if it is even, and not if it is 0.
fn thrower() -> Vec<u8> {
    let text = format!(
        r#"(module (@dylink.0 (mem-info)) {IMPORTS}
        (func $throw (param i32)
            (if (i32.and (local.get 0) (i32.const 1)) (then (throw $cpp (local.get 0))))
            (if (local.get 0) (then (throw $jump (local.get 0)))))
        (func (export "fail") (param i32) (result i32) (call $throw (local.get 0)) (i32.const 7))
        (func (export "unused") (result i32) (i32.const 0x5a5a5a)))"#
    );
    wat::parse_str(text).unwrap()
}

/// What the entry gives for each of `arguments`, in one instance of an extension with this `body`.
fn results(body: &str, arguments: &[i32]) -> Vec<i32> {
    let extension = wat::parse_str(format!(
        r#"(module (@dylink.0 (mem-info) (needed "libthrower.so")) {IMPORTS}
        (import "env" "fail" (func $fail (param i32) (result i32)))
        (global $count (mut i32) (i32.const 0))
        (func (export "__wasm_call_ctors")
            (global.set $count (i32.add (global.get $count) (i32.const 1))))
        (func (export "PyInit_it") (result i32) (local $argument i32)
            (local.set $argument (i32.load (i32.const 0)))
            {body}))"#
    ));
    let files = [
        ("libthrower.so", &thrower()[..]),
        ("it.so", &extension.unwrap()[..]),
    ];
    let engine = Engine::default();
    let (mut store, mut linker) = (Store::new(&engine, ()), Linker::new(&engine));
    let memory = Memory::new(&mut store, MemoryType::new(1, None)).unwrap();
    let address = GlobalType::new(wasmtime::ValType::I32, Mutability::Var);
    let thrown = Global::new(&mut store, address, 64.into()).unwrap();
    linker.define(&store, "env", "memory", memory).unwrap();
    (linker.define(&store, "GOT.mem", THROWN, thrown)).unwrap();
    for bytes in rewrite(&files).unwrap() {
        let module = Module::new(&engine, bytes).unwrap();
        let instance = linker.instantiate(&mut store, &module).unwrap();
        linker.instance(&mut store, "env", instance).unwrap();
    }
    let entry = linker.get(&mut store, "env", "PyInit_it").unwrap();
    let entry = entry.into_func().unwrap().typed::<(), i32>(&store).unwrap();
    let call = |argument: &i32| {
        memory
            .write(&mut store, 0, &argument.to_le_bytes())
            .unwrap();
        entry.call(&mut store, ()).unwrap()
    };
    arguments.iter().map(call).collect()
}

#[test]
fn an_exception_crosses_functions_and_libraries_to_the_handler_of_its_tag() {
    let body = "(block $outer (result i32)
        (try_table (result i32) (catch $jump $outer)
            (block $inner (result i32)
                (try_table (catch $cpp $inner) (return (call $fail (local.get $argument))))
                (unreachable))
            (return (i32.add (i32.const 100)))))
        (i32.add (i32.const 200))";
    assert_eq!(results(body, &[0, 3, 4, 0]), [7, 103, 204, 7]);
}

#[test]
fn a_clean_up_can_call_what_may_throw_and_then_pass_the_exception_on() {
    let body = "(block $caught (result i32)
        (try_table (catch $cpp $caught) (catch $jump $caught)
            (block $clean_up (result exnref)
                (try_table (catch_all_ref $clean_up) (return (call $fail (local.get $argument))))
                (unreachable))
            (global.set $count (call $fail (i32.const 0)))
            (throw_ref))
        (unreachable))
        (i32.mul (global.get $count))";
    assert_eq!(results(body, &[3, 4, 0]), [21, 28, 7]);
}

#[test]
fn a_branch_out_of_a_handled_block_reaches_the_label_that_it_did() {
    let body = "(block $none (block $two (block $one
            (try_table (catch_all $none) (try_table (catch_all $none)
                (br_if $two (i32.eq (local.get $argument) (i32.const 9)))
                (br_table 0 $one $two 1 (local.get $argument))))
            (return (i32.const 10)))
        (return (i32.const 11))) (return (i32.const 12))) (i32.const -1)";
    assert_eq!(results(body, &[0, 1, 2, 3, 9]), [10, 11, 12, 10, 12]);
}

#[test]
fn constructors_run_once_when_the_extension_is_first_entered() {
    assert_eq!(results("(global.get $count)", &[0, 0]), [1, 1]);
}

#[test]
fn what_nothing_uses_is_left_out() {
    let has = |bytes: &[u8], part: &[u8]| memchr::memmem::find(bytes, part).is_some();
    let (before, constant) = (thrower(), [0x41, 0xda, 0xb4, 0xe9, 0x02]);
    let after = rewrite(&[("libthrower.so", &before)]).unwrap().remove(0);
    assert!(has(&before, b"unused") && has(&before, &constant));
    assert!(!has(&after, b"unused") && !has(&after, &constant));
}

#[test]
fn every_recipe_is_pinned_and_each_patch_gives_its_reason() {
    for recipe in recipes::all() {
        assert_eq!(recipes::with_needs([recipe.name])[0].name, "runtime");
    }
    assert!(
        recipes::buildable()
            .iter()
            .all(|each| each.hash.len() == 71)
    );
    for (path, bytes) in assets::under(recipes::ASSETS) {
        let text = str::from_utf8(bytes).unwrap();
        if path.ends_with(".patch") {
            assert!(text.find("--- a/").unwrap() > 40, "{path}");
        } else if path.ends_with("requirements.txt") {
            let joined = text.replace("\\\n", "");
            let mut pins = joined.lines().filter(|line| !line.starts_with('#'));
            assert!(pins.all(|pin| pin.contains("--hash=sha256:")), "{path}");
        }
    }
}

#[test]
fn the_same_packages_in_any_order_have_one_interpreter() {
    let name = |names: &[&str]| super::linked_name(&recipes::with_needs(names));
    assert_eq!(
        name(&["pandas", "regex"]),
        name(&["regex", "numpy", "pandas"])
    );
    assert_ne!(name(&["pandas", "regex"]), name(&["numpy", "regex"]));
}

#[test]
fn an_extension_whose_constructors_cannot_be_run_is_refused() {
    let text = r#"(module (@dylink.0 (mem-info))
        (func (export "PyInit_it") (result i32) (i32.const 0)))"#;
    let error = rewrite(&[("it.so", &wat::parse_str(text).unwrap())]).unwrap_err();
    assert_eq!(format!("{error:#}"), "it.so: it exports no constructors");
}

#[test]
fn a_pooled_address_of_a_function_is_the_one_that_the_linker_gave() {
    let text = r#"(module
        (import "env" "memory" (memory 1))
        (import "GOT.func" "second" (global $second (mut i32)))
        (import "GOT.mem" "data" (global $data (mut i32)))
        (import "GOT.func" "first" (global $first (mut i32)))
        (import "GOT.func" "_Z4weakv" (global $weak (mut i32)))
        (func (export "all") (result i32 i32 i32 i32)
            (global.get $first) (global.get $second) (global.get $data) (global.get $weak)))"#;
    let mut libraries = [wat::parse_str(text).unwrap()];
    let holder = addresses::pool(&mut libraries).unwrap();
    let engine = Engine::default();
    let (mut store, mut linker) = (Store::new(&engine, ()), Linker::new(&engine));
    let memory = Memory::new(&mut store, MemoryType::new(1, None)).unwrap();
    linker.define(&store, "env", "memory", memory).unwrap();
    for (module, name, mutability, value) in [
        ("env", "__memory_base", Mutability::Const, 64),
        ("GOT.func", "first", Mutability::Var, 7),
        ("GOT.func", "second", Mutability::Var, 8),
        ("GOT.mem", "data", Mutability::Var, 9),
        ("GOT.mem", "&_Z4weakv", Mutability::Var, 64),
        ("GOT.mem", "&first", Mutability::Var, 68),
        ("GOT.mem", "&second", Mutability::Var, 72),
    ] {
        let ty = GlobalType::new(wasmtime::ValType::I32, mutability);
        let global = Global::new(&mut store, ty, value.into()).unwrap();
        linker.define(&store, module, name, global).unwrap();
    }
    let [holder, library] =
        [&holder, &libraries[0]].map(|bytes| Module::new(&engine, bytes).unwrap());
    assert!(
        library
            .imports()
            .all(|import| import.module() != "GOT.func")
    );
    let holder = linker.instantiate(&mut store, &holder).unwrap();
    let slot = holder.get_global(&mut store, "&second").unwrap();
    assert_eq!(slot.get(&mut store).i32(), Some(8));
    let library = linker.instantiate(&mut store, &library).unwrap();
    let all = library.get_typed_func::<(), (i32, i32, i32, i32)>(&mut store, "all");
    assert_eq!(all.unwrap().call(&mut store, ()).unwrap(), (7, 8, 9, 0));
}
