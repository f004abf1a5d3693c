//! `wasmhost isolation`.

use super::{args::IsolationCommand, console};
use crate::{Host, Policy, Task, isolation::WallKind, worker};
use wasmhost_outside::home::Home;
use wasmhost_policy::{Error, ErrorKind, Result};

pub(super) async fn run(
    IsolationCommand::Prepare { wall, kernel }: IsolationCommand,
) -> Result<()> {
    let kind = WallKind::of(wall).filter(|kind| kernel.is_none() || *kind != WallKind::Gvisor);
    let kind = kind.ok_or_else(|| {
        Error::new(ErrorKind::Input, "there is nothing like that to prepare")
            .with_help("give gvisor, or microvm with or without --kernel")
    })?;
    worker::prepare_wall(kind, kernel.as_deref(), &Home::open(None)?, &|step| {
        console::say(step)
    })?;

    console::say("running an empty program behind it");
    let host = Host::builder().isolation(wall).build()?;
    let program = host.load_bytes("empty.wasm", empty_program()).await?;
    let report = host
        .run(Task::new(&program, &Policy::default()).trigger("prepare a wall"))
        .await?;
    host.shutdown().await;
    report.warnings.iter().for_each(console::say);
    match report.message {
        Some(why) => Err(Error::new(ErrorKind::Host, why)),
        None => {
            console::say(format_args!("{kind} is ready"));
            Ok(())
        }
    }
}

fn empty_program() -> Vec<u8> {
    use wasm_encoder::{
        CodeSection, ExportKind, ExportSection, Function, FunctionSection, MemorySection,
        MemoryType, Module, TypeSection,
    };
    let (mut types, mut body) = (TypeSection::new(), Function::new([]));
    types.ty().function([], []);
    body.instructions().end();
    let memory = MemoryType {
        minimum: 1,
        maximum: None,
        memory64: false,
        shared: false,
        page_size_log2: None,
    };
    let mut exports = ExportSection::new();
    exports
        .export("memory", ExportKind::Memory, 0)
        .export("_start", ExportKind::Func, 0);
    let mut module = Module::new();
    module
        .section(&types)
        .section(FunctionSection::new().function(0))
        .section(MemorySection::new().memory(memory))
        .section(&exports)
        .section(CodeSection::new().function(&body));
    module.finish()
}
