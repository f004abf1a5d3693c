//! What the interpreter needs from C, added to the joined module because its build has no compiler.
//!
//! A hook takes the place of one of CPython's functions, whose own body moves to the end of the module.
//!
//! To interrupt a step, the host sets a spare bit of the word that CPython tests at each call and
//! backward jump. So nothing is added to its loop: the bit becomes SIGINT where CPython looks at why
//! that word has changed.

use anyhow::{Context, Result};
use std::collections::HashMap;
use wasm_encoder::{
    BlockType, CodeSection, ConstExpr, Function, FunctionSection, GlobalSection, GlobalType,
    InstructionSink, MemArg, RawSection, ValType,
    reencode::{Reencode, RoundtripReencoder},
};
use wasmparser::{KnownCustom, Name, Parser, Payload};

/// Where `eval_breaker` is in a `PyThreadState`, on 32 bits.
const EVAL_BREAKER: MemArg = MemArg {
    offset: 12,
    align: 0,
    memory_index: 0,
};
/// Only a free-threaded CPython uses this bit.
const INTERRUPT_BIT: i32 = 1 << 6;
const SIGINT: i32 = 2;

/// Writes a hook's instructions. It is given the index of the body that it replaces.
type Hook = fn(&mut InstructionSink, &Layout, u32) -> Result<()>;

const HOOKS: [(&str, Hook); 6] = [
    ("_Py_HandlePending", |code, layout, original| {
        trip_signal(code, layout)?;
        code.local_get(0).call(original);
        Ok(())
    }),
    // Long work in C, such as a regular expression's, calls this now and then.
    ("PyErr_CheckSignals", |code, layout, original| {
        trip_signal(code, layout)?;
        code.call(original);
        Ok(())
    }),
    (
        "componentize_py_runtime::__pyfunction_call_import",
        count_host_calls,
    ),
    // Only CPython's own tests call these three, so `natives.py` can use them as its ways in.
    ("_imp__frozen_module_names", watch_interrupt),
    (
        "_imp__override_frozen_modules_for_tests",
        |code, layout, _| set(code, layout, "PyUnicode_AsUTF8", "PyConfig_Set"),
    ),
    (
        "_imp__override_multi_interp_extensions_check",
        |code, layout, _| set(code, layout, "PyLong_AsLong", "_PySys_SetFlagObj"),
    ),
];

/// What a hook has to know of the module.
#[derive(Default)]
struct Layout<'a> {
    /// By name. An import has the name that it is imported by.
    functions: HashMap<&'a str, u32>,
    imported: u32,
    /// Of each function that the module defines.
    types: Vec<u32>,
    /// The index of a new global, which counts the calls to the host that are under way.
    host_calls: u32,
}

/// `module` must import nothing but functions.
pub(super) fn add_to(module: &[u8]) -> Result<Vec<u8>> {
    let payloads: Vec<_> = Parser::new(0).parse_all(module).collect::<Result<_, _>>()?;
    let layout = Layout::of(&payloads)?;
    let hooked = HOOKS
        .iter()
        .map(|(name, _)| Ok((layout.function(name)? - layout.imported) as usize))
        .collect::<Result<Vec<_>>>()?;

    let mut hooked_module = wasm_encoder::Module::new();
    for payload in &payloads {
        match payload {
            Payload::FunctionSection(_) => {
                let mut section = FunctionSection::new();
                let moved = hooked.iter().map(|place| &layout.types[*place]);
                for ty in layout.types.iter().chain(moved) {
                    section.function(*ty);
                }
                hooked_module.section(&section);
            }
            Payload::GlobalSection(globals) => {
                let mut section = GlobalSection::new();
                RoundtripReencoder.parse_global_section(&mut section, globals.clone())?;
                let counter = GlobalType {
                    val_type: ValType::I32,
                    mutable: true,
                    shared: false,
                };
                hooked_module.section(section.global(counter, &ConstExpr::i32_const(0)));
            }
            Payload::CodeSectionStart { .. } => {
                hooked_module.section(&code(&payloads, &layout, &hooked)?);
            }
            other => {
                if let Some((id, range)) = other.as_section() {
                    let data = &module[range];
                    hooked_module.section(&RawSection { id, data });
                }
            }
        }
    }
    Ok(hooked_module.finish())
}

/// `hooked` has the place of each of `HOOKS` among the bodies.
fn code(payloads: &[Payload], layout: &Layout, hooked: &[usize]) -> Result<CodeSection> {
    let mut bodies = Vec::from_iter(payloads.iter().filter_map(|payload| match payload {
        Payload::CodeSectionEntry(body) => Some(body.as_bytes().to_vec()),
        _ => None,
    }));
    for ((_, write), place) in HOOKS.iter().zip(hooked) {
        let (mut hook, moved) = (Function::new([]), bodies.len());
        write(
            &mut hook.instructions(),
            layout,
            layout.imported + moved as u32,
        )?;
        hook.instructions().end();
        bodies.push(hook.into_raw_body());
        bodies.swap(*place, moved);
    }
    let mut section = CodeSection::new();
    for body in &bodies {
        section.raw(body);
    }
    Ok(section)
}

/// Turns the host's bit into SIGINT, unless a call to the host is under way. The bindings run Python
/// to make their results, and trap if that raises.
fn trip_signal(code: &mut InstructionSink, layout: &Layout) -> Result<()> {
    let thread = layout.function("PyThreadState_Get")?;
    code.block(BlockType::Empty);
    code.call(thread).i32_load8_u(EVAL_BREAKER);
    code.i32_const(INTERRUPT_BIT).i32_and().i32_eqz().br_if(0);
    code.global_get(layout.host_calls).br_if(0);
    code.call(thread).call(thread).i32_load8_u(EVAL_BREAKER);
    code.i32_const(!INTERRUPT_BIT).i32_and();
    code.i32_store8(EVAL_BREAKER);
    code.i32_const(SIGINT);
    code.call(layout.function("PyErr_SetInterruptEx")?).drop();
    code.end();
    Ok(())
}

fn count_host_calls(code: &mut InstructionSink, layout: &Layout, original: u32) -> Result<()> {
    let add = |code: &mut InstructionSink, change| {
        code.global_get(layout.host_calls).i32_const(change);
        code.i32_add().global_set(layout.host_calls);
    };
    add(code, 1);
    for parameter in 0..5 {
        code.local_get(parameter);
    }
    code.call(original);
    add(code, -1);
    Ok(())
}

/// Python cannot make this call itself, since its bindings would pass a copy of the flag.
fn watch_interrupt(code: &mut InstructionSink, layout: &Layout, _: u32) -> Result<()> {
    code.call(layout.function("PyThreadState_Get")?);
    code.i32_const(EVAL_BREAKER.offset as i32).i32_add();
    code.i32_const(1).i32_const(INTERRUPT_BIT);
    code.call(layout.function("watch-interrupt")?);
    code.i32_const(0).call(layout.function("PyLong_FromLong")?);
    Ok(())
}

/// A built-in function that takes `(key, value)`, and calls `setter(convert(key), value)`.
fn set(code: &mut InstructionSink, layout: &Layout, convert: &str, setter: &str) -> Result<()> {
    let item = layout.function("PyTuple_GetItem")?;
    code.local_get(1).i32_const(0).call(item);
    code.call(layout.function(convert)?);
    code.local_get(1).i32_const(1).call(item);
    code.call(layout.function(setter)?);
    // A null result raises what the setter has set.
    code.if_(BlockType::Empty).i32_const(0).return_().end();
    code.i32_const(0).call(layout.function("PyLong_FromLong")?);
    Ok(())
}

impl<'a> Layout<'a> {
    fn of(payloads: &[Payload<'a>]) -> Result<Self> {
        let mut layout = Self::default();
        for payload in payloads {
            match payload {
                Payload::ImportSection(imports) => {
                    for import in imports.clone().into_imports() {
                        layout.functions.insert(import?.name, layout.imported);
                        layout.imported += 1;
                    }
                }
                Payload::FunctionSection(types) => {
                    layout.types = types.clone().into_iter().collect::<Result<_, _>>()?
                }
                Payload::GlobalSection(globals) => layout.host_calls = globals.count(),
                Payload::CustomSection(section) => {
                    let KnownCustom::Name(parts) = section.as_known() else {
                        continue;
                    };
                    for part in parts {
                        if let Name::Function(names) = part? {
                            let names = names.into_iter().flatten();
                            layout
                                .functions
                                .extend(names.map(|naming| (naming.name, naming.index)));
                        }
                    }
                }
                _ => {}
            }
        }
        Ok(layout)
    }

    fn function(&self, name: &str) -> Result<u32> {
        let index = self.functions.get(name).copied();
        index.with_context(|| format!("it has no function {name}"))
    }
}
