//! `wasi:cli`: arguments, variables, the standard streams and exit.

use super::{
    Gate, StoreData,
    exit::Exit,
    import::Interface,
    stdio::{OpenStream, Sink, SinkStream},
};
use wasmtime::{
    Result,
    component::{Linker, Resource},
};
use wasmtime_wasi::p2::{DynInputStream, DynOutputStream};

/// The name and version of the interface that carries a WASI 0.1 module's exit code past the
/// adapter.
pub(crate) const PREVIEW1_PROCESS: (&str, &str) = ("wasmhost:preview1/process", "0.1.0");

#[derive(Default)]
pub(super) struct TerminalInput;
#[derive(Default)]
pub(super) struct TerminalOutput;

pub(super) fn link(linker: &mut Linker<StoreData>) {
    let mut environment = Interface::wasi(linker, "wasi:cli/environment");
    environment.call("get-environment", |g, ()| Ok(g.env.clone()));
    environment.call("get-arguments", |g, ()| Ok(g.args.clone()));
    environment.quick("initial-cwd", |g, ()| Ok(g.fs.working_directory()));

    let mut exit = Interface::wasi(linker, "wasi:cli/exit");
    exit.quick("exit(status)", |_, (status,): (Result<(), ()>,)| {
        exit_with(status.is_err().into())
    });
    exit.quick("exit-with-code(status-code)", |_, (code,): (u8,)| {
        exit_with(code.into())
    });

    Interface::wasi(linker, "wasi:cli/stdin").quick("get-stdin", |g, ()| {
        g.record.about(g.streams.stdin.name());
        g.open_stream::<DynInputStream>(Box::new(g.streams.stdin.clone()), || OpenStream::Stdin)
    });
    Interface::wasi(linker, "wasi:cli/stdout").quick("get-stdout", |g, ()| {
        g.open_output(g.streams.stdout.clone(), OpenStream::Stdout)
    });
    Interface::wasi(linker, "wasi:cli/stderr").quick("get-stderr", |g, ()| {
        g.open_output(g.streams.stderr.clone(), OpenStream::Stderr)
    });

    Interface::wasi(linker, "wasi:cli/terminal-input").resource::<TerminalInput>("terminal-input");
    Interface::wasi(linker, "wasi:cli/terminal-output")
        .resource::<TerminalOutput>("terminal-output");
    Interface::wasi(linker, "wasi:cli/terminal-stdin").quick("get-terminal-stdin", |g, ()| {
        g.terminal::<TerminalInput>(g.streams.terminals().stdin)
    });
    Interface::wasi(linker, "wasi:cli/terminal-stdout").quick("get-terminal-stdout", |g, ()| {
        g.terminal::<TerminalOutput>(g.streams.terminals().stdout)
    });
    Interface::wasi(linker, "wasi:cli/terminal-stderr").quick("get-terminal-stderr", |g, ()| {
        g.terminal::<TerminalOutput>(g.streams.terminals().stderr)
    });
}

/// A module's `proc_exit` is redirected here, because the adapter would turn each failing code into
/// 1.
pub(super) fn link_preview1(linker: &mut Linker<StoreData>) {
    Interface::versioned(linker, PREVIEW1_PROCESS.0, PREVIEW1_PROCESS.1)
        .quick("exit(code)", |_, (code,): (u32,)| {
            exit_with(code.cast_signed())
        });
}

impl Gate {
    fn open_output(&mut self, sink: Sink, what: OpenStream) -> Result<Resource<DynOutputStream>> {
        self.record.about(sink.name());
        let stream = SinkStream::new(sink, self.script.is_none());
        self.open_stream::<DynOutputStream>(Box::new(stream), || what)
    }

    fn terminal<T: Default + Send + 'static>(
        &mut self,
        is_terminal: bool,
    ) -> Result<Option<Resource<T>>> {
        Ok(is_terminal
            .then(|| self.table.push(T::default()))
            .transpose()?)
    }
}

/// An error is the only way for a host call to unwind the guest. `Guest` turns it into an ending.
fn exit_with(code: i32) -> Result<()> {
    Err(Exit(code).into())
}
