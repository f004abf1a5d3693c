//! `wasmhost:guest/processes`: pipes, and starting other programs in this session.
//!
//! A process gets nothing that its parent lacks, so nothing here is refused by the policy. `search`
//! finds what to run, and `types` has the values.

mod search;
mod types;

use super::{
    Gate, PROCESSES, StoreData,
    group::ProcessSetup,
    import::Interface,
    pipe::{self, Reader, Writer},
    process_handle::ProcessHandle,
    stdio::{Sink, Source, Streams},
};
use crate::fs::Candidate;
use search::{Found, Search};
use std::sync::Arc;
use types::{Cause, Input, NotStarted, Output, Status, Written, answer};
use wasmhost_policy::text::shorten;
use wasmhost_protocol::seam::MAX_ITEMS;
use wasmtime::{
    Result,
    component::{Linker, Resource},
};
use wasmtime_wasi::{
    async_trait,
    p2::{Pollable, subscribe},
};

/// For the arguments and the variables together, as Linux usually has it.
const MAX_ARGUMENT_BYTES: usize = 2 << 20;
/// What the host is taken to spend on one argument or variable, beside its text.
const BYTES_PER_ITEM: usize = 48;

type Variables = Vec<(String, String)>;

/// A handle to a process that the guest has started.
pub(super) struct Child(pub(super) Arc<ProcessHandle>);

pub(super) fn link(linker: &mut Linker<StoreData>) {
    let mut processes = Interface::versioned(linker, PROCESSES, "0.2.0");
    link_pipes(&mut processes);
    link_child(&mut processes);
    // Metered, so that the child is given only the fuel that its parent has left.
    processes.metered(
        "spawn(args, env, directory, stdin, stdout, stderr)",
        |g, (args, env, directory, stdin, stdout, stderr)| {
            Box::pin(async move {
                let streams = Streams {
                    stdin: g.source(stdin)?,
                    stdout: g.sink(stdout)?,
                    stderr: g.sink(stderr)?,
                };
                let spawned = answer(spawn(g, args, env, directory, streams).await)?;
                Ok(match spawned {
                    Ok(process) => {
                        g.record.about(format!("process {}", process.id));
                        Ok(g.table.push(Child(process))?)
                    }
                    Err(failure) => Err(failure),
                })
            })
        },
    );
    processes.wait(
        "find(name, path, directory)",
        |g, (name, path, directory): (String, String, String)| {
            Box::pin(async move {
                let _held = g.hold(name.len() + path.len() + directory.len())?;
                let commands = g.group.commands().await;
                let search = Search {
                    group: &g.group,
                    caller: g.process.id,
                    fs: &g.fs,
                    commands,
                    path: &path,
                    directory: &directory,
                };
                answer(
                    search
                        .find(&name)
                        .await
                        .map(|(Found::Command(path) | Found::File(path))| path),
                )
            })
        },
    );
    processes.wait("commands", |g, ()| {
        Box::pin(async { Ok(g.group.commands().await.to_vec()) })
    });
    processes.quick("ids", |g, ()| Ok((g.process.id, g.process.parent)));
}

fn link_pipes(processes: &mut Interface) {
    processes.resource::<Reader>("reader");
    processes.resource::<Writer>("writer");
    processes.quick("pipe", |g, ()| {
        g.record.about("pipe");
        let (reader, writer) = pipe::pipe(g.hold(0)?);
        Ok((g.table.push(reader)?, g.table.push(writer)?))
    });
    processes.quick(
        "[method]reader.subscribe(self)",
        |g, (this,): (Resource<Reader>,)| subscribe(&mut g.table, this),
    );
    processes.call(
        "[method]reader.read(self)",
        |g, (this,): (Resource<Reader>,)| Ok(g.table.get(&this)?.read(usize::MAX).map(Vec::from)),
    );
    processes.quick(
        "[method]writer.subscribe(self)",
        |g, (this,): (Resource<Writer>,)| subscribe(&mut g.table, this),
    );
    processes.call(
        "[method]writer.write(self, bytes)",
        |g, (this, bytes): (Resource<Writer>, Vec<u8>)| {
            Ok(match g.table.get(&this)? {
                writer if writer.is_closed() => Written::Closed,
                writer if !writer.has_room() => Written::Full,
                writer => writer.write(&bytes).map(|()| Written::All)?,
            })
        },
    );
}

fn link_child(processes: &mut Interface) {
    processes.resource::<Child>("process");
    processes.quick(
        "[method]process.id(self)",
        |g, (this,): (Resource<Child>,)| Ok(g.table.get(&this)?.0.id),
    );
    processes.quick(
        "[method]process.subscribe(self)",
        |g, (this,): (Resource<Child>,)| subscribe(&mut g.table, this),
    );
    processes.metered(
        "[method]process.wait(self)",
        |g, (this,): (Resource<Child>,)| {
            Box::pin(async move {
                let process = g.table.get(&this)?.0.clone();
                Ok(Status::from(process.ending.wait().await.status()))
            })
        },
    );
    processes.call(
        "[method]process.kill(self, signal)",
        |g, (this, signal): (Resource<Child>, u8)| {
            g.group.kill(g.table.get(&this)?.0.id, signal);
            Ok(())
        },
    );
}

async fn spawn(
    g: &mut Gate,
    args: Vec<String>,
    env: Variables,
    directory: String,
    streams: Streams,
) -> Result<Arc<ProcessHandle>, NotStarted> {
    let texts = || {
        args.iter()
            .chain(env.iter().flat_map(|(name, value)| [name, value]))
    };
    let bytes: usize = texts().map(|text| text.len() + 8).sum();
    // Each `#!` line adds a few, and a worker can send only so many.
    if bytes > MAX_ARGUMENT_BYTES || args.len() > MAX_ITEMS - 16 {
        return Err(Cause::NotExecutable.because(
            "Argument list too long: give at most 32,000 arguments, and 2MiB with the variables",
        ));
    }
    if texts().any(|text| text.contains('\0')) {
        return Err(Cause::NotExecutable.because("an argument or a variable holds a NUL character"));
    }
    let held = g.hold(bytes + BYTES_PER_ITEM * texts().count())?;
    let commands = g.group.commands().await;
    g.group.note_running(g.process.id);
    if !directory.starts_with('/') || g.fs.candidate(&directory)? != Candidate::Directory {
        return Err(
            Cause::NoDirectory.because(format!("{}: No such directory", shorten(&directory, 4096)))
        );
    }
    let path = env
        .iter()
        .find(|(name, _)| name == "PATH")
        .map_or("", |(_, value)| value);
    let (command, args) = Search {
        group: &g.group,
        caller: g.process.id,
        fs: &g.fs,
        commands,
        path,
        directory: &directory,
    }
    .resolve(args)
    .await?;
    let (code, script) = g
        .group
        .load(&command)
        .await
        .map_err(|why| Cause::Unavailable.because(why))?;
    let fs = g.fs.for_process(&directory, script.is_some());
    let setup = ProcessSetup {
        code,
        args,
        env,
        script,
        fs,
        streams,
        steps: None,
        held: Some(held),
        call: None,
        carried: None,
    };
    Ok(g.group.start(Some(&g.process), &command, setup)?)
}

impl Gate {
    fn source(&self, input: Input) -> Result<Source> {
        Ok(match input {
            Input::Stdin => self.streams.stdin.clone(),
            Input::Null => Source::Null,
            Input::Pipe(reader) => Source::Pipe(self.table.get(&reader)?.clone()),
        })
    }

    fn sink(&self, output: Output) -> Result<Sink> {
        Ok(match output {
            Output::Stdout => self.streams.stdout.clone(),
            Output::Stderr => self.streams.stderr.clone(),
            Output::Null => Sink::Null,
            Output::Pipe(writer) => Sink::Pipe(self.table.get(&writer)?.clone()),
        })
    }
}

#[async_trait]
impl Pollable for Child {
    async fn ready(&mut self) {
        self.0.ending.wait().await;
    }
}
