//! A session's worker: the gate and the filesystem as they run anywhere, with a socket for their
//! `Outside`.
//!
//! The host first sends descriptors and terms, and the worker confines itself to those. Only then
//! does it load the program and get its orders. `socket` carries the messages, and `remote` turns
//! the gate's calls into them. Behind a wall, `far_disk` does so for those of the filesystem.

mod far_disk;
mod library;
mod remote;
mod socket;

use super::{
    confine::{Allowance, confine},
    exit,
};
use crate::{
    compile,
    gate::{Guest, Linked, Runnable},
};
use cap_std::fs::Dir;
use far_disk::Far;
use library::{WorkersLibrary, load};
use remote::RemoteOutside;
use socket::Code;
pub use socket::HostSocket;
use std::{
    future::poll_fn,
    io,
    os::{
        fd::{AsFd, OwnedFd},
        unix::net::UnixStream,
    },
    pin::pin,
    sync::Arc,
};
use wasmhost_policy::{Limits, Payloads, describe_io, relative};
use wasmhost_protocol::{
    confinement::Confinement,
    control::{Control, Stop},
    disk::Area,
    nofollow,
    seam::{Call, FileSetup, Finished, Opener, Setup},
    wire::{
        frame::{Inbox, malformed},
        message::{FromWorker, Provision, Start, Terms, ToWorker},
    },
};
use wasmtime::Engine;

/// What the host has handed over.
#[derive(Default)]
struct Provisions {
    code: Option<Code>,
    /// An interpreter that was loaded while the worker waited as a spare, with its file.
    interpreter: Option<(Code, wasmtime::Result<Linked>)>,
    files: FileSetup,
    far: Vec<Area>,
    terms: Terms,
}

/// A worker that has locked itself in and has its orders, and has run nothing of the guest's yet.
pub struct Confined {
    pub host: Arc<HostSocket>,
    /// The session's limits, rules and arguments.
    pub start: Start,
    pub files: FileSetup,
    /// A failure to load is kept until the session runs, so that it is reported as the reason.
    linked: wasmtime::Result<Linked>,
    runtime: tokio::runtime::Runtime,
}

impl Confined {
    /// Takes what the host hands over, confines this process and loads the program. Blocks until
    /// the host has said what to run.
    pub fn receive(socket: UnixStream) -> io::Result<Self> {
        let (engine, mut inbox) = (
            compile::new_engine().map_err(io::Error::other)?,
            Inbox::from_the_host(),
        );
        // Built before confinement, because the filter does not allow creating an epoll instance.
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_io()
            .enable_time()
            .build()?;
        let (
            Provisions {
                code,
                interpreter,
                mut files,
                far,
                terms,
            },
            confinement,
        ) = receive_and_confine(&socket, &mut inbox, &engine)?;
        let host = HostSocket::new(socket, inbox);
        host.send(&FromWorker::Ready(confinement));
        let code = code.ok_or(io::ErrorKind::NotFound)?;
        let linked = match interpreter.filter(|(file, _)| is_same_file(file, &code)) {
            Some((_, linked)) => linked,
            None => load(&engine, &code, terms.is_preview1),
        };
        let ToWorker::Start(start) = host.wait()? else {
            return Err(malformed("it was not told to start"));
        };
        let opening = host.clone();
        files.opener = terms
            .asks_for_files
            .then(|| Arc::new(move |path: String| opening.open(&path)) as Opener);
        for (handle, area) in (0..).zip(far) {
            let host = host.clone();
            files.far.push((area, Arc::new(Far { host, handle })));
        }
        Ok(Self {
            host,
            start: *start,
            files,
            linked,
            runtime,
        })
    }

    /// Returns only if it fails. Otherwise the process exits as soon as the host has heard how the
    /// guest ended.
    pub fn run(self) -> io::Result<()> {
        self.runtime
            .block_on(run(&self.host, self.start, self.files, self.linked))
    }
}

fn file_of(code: &Code) -> Option<&OwnedFd> {
    match code {
        Code::File(file) => Some(file),
        Code::Bytes(_) => None,
    }
}

fn is_same_file(first: &Code, second: &Code) -> bool {
    let identity = |code| {
        rustix::fs::fstat(file_of(code)?)
            .ok()
            .map(|status| (status.st_dev, status.st_ino))
    };
    identity(first).is_some_and(|first| Some(first) == identity(second))
}

fn receive_and_confine(
    socket: &UnixStream,
    inbox: &mut Inbox,
    engine: &Engine,
) -> io::Result<(Provisions, Confinement)> {
    let (mut given, mut members, mut more_code) = (Provisions::default(), None, Vec::new());
    given.terms = loop {
        match inbox.wait_for(socket)? {
            // Sessions that start together may each name theirs.
            Provision::Interpreter { .. } if given.interpreter.is_some() => {
                drop(inbox.take_descriptor()?)
            }
            Provision::Interpreter { is_preview1 } => {
                let file = Code::File(inbox.take_descriptor()?);
                let linked = load(engine, &file, is_preview1);
                given.interpreter = Some((file, linked));
            }
            Provision::MoreCode => more_code.push(inbox.take_descriptor()?),
            Provision::Code => given.code = Some(Code::File(inbox.take_descriptor()?)),
            Provision::CodeBytes(bytes) => given.code = Some(Code::Bytes(bytes)),
            Provision::Dir(area) => {
                let dir = Dir::from(inbox.take_descriptor()?);
                given.files.add_dir(area, Arc::new(dir))
            }
            Provision::FarDir(area) => given.far.push(area),
            Provision::Cgroup => members = Some(inbox.take_descriptor()?),
            Provision::Confine(terms) => break terms,
        }
    };
    let Provisions {
        code, files, terms, ..
    } = &given;
    // A grant that cannot be opened gets no rule. A sub-task's may exist only among its parent's
    // staged files.
    let open = |path: &String| {
        files
            .roots
            .iter()
            .find_map(|(root, dir)| nofollow::descend(dir, relative(path, root)?).ok())
    };
    let granted: Vec<Dir> = terms.granted.iter().filter_map(open).collect();
    let mut allowance = Allowance {
        code: code
            .iter()
            .filter_map(file_of)
            .chain(&more_code)
            .map(AsFd::as_fd)
            .collect(),
        readable: [&files.lent_dir, &files.packages, &files.package_sets]
            .into_iter()
            .flatten()
            .map(|dir| dir.as_fd())
            .collect(),
        staging: files.staging.as_ref().map(|staging| staging.as_fd()),
        memory_bytes: terms.memory_bytes,
        file_bytes: terms.file_bytes,
        ..Allowance::default()
    };
    if terms.asks_for_files {
        &mut allowance.listable
    } else {
        &mut allowance.readable
    }
    .extend(granted.iter().map(AsFd::as_fd));
    let confinement = confine(
        &allowance,
        members.ok_or_else(|| io::Error::other(terms.why_no_cgroup.clone())),
    )?;
    Ok((given, confinement))
}

async fn run(
    host: &Arc<HostSocket>,
    start: Start,
    files: FileSetup,
    linked: wasmtime::Result<Linked>,
) -> io::Result<()> {
    let Start {
        limits,
        shares_budget,
        elapsed_ns,
        charged_ns,
        room,
        call,
        script,
        args,
        env,
        terminals,
        logs_in_full,
        taping,
        rules,
        sends_absolute_paths,
        hidden,
        lent,
        labels,
    } = start;
    let control = Arc::new(Control::answering_to(
        host.clone(),
        Limits::from_amounts(limits),
        elapsed_ns,
        charged_ns,
    ));
    host.begin(control.clone(), shares_budget, room);
    let outside = RemoteOutside::connect(host.clone(), control.clone(), labels);

    let call = match call {
        Some(Some((name, input))) => Some(Call::Named {
            name,
            input: serde_json::from_str(&input)?,
        }),
        Some(None) => Some(Call::ListTools),
        None => None,
    };
    let rules = Arc::new(
        rules
            .into_rules()
            .ok_or_else(|| malformed("its rules cannot be read"))?,
    );
    let files = FileSetup {
        rules,
        sends_absolute_paths,
        hidden,
        lent,
        ..files
    };
    let setup = Setup {
        call,
        script,
        args,
        env,
        terminals,
        payloads: if logs_in_full {
            Payloads::Full
        } else {
            Payloads::Digest
        },
        taping,
        files,
    };
    let outside = Arc::new(outside);
    let started = linked
        .map_err(|cause| format!("{cause:#}"))
        .and_then(|linked| {
            let library = Arc::new(WorkersLibrary::new(linked.engine().clone(), host.clone()));
            let code = Runnable::outside_the_pool(&Arc::new(linked));
            Guest::new(code, library, setup, control.clone(), outside)
                .map_err(|cause| describe_io(&cause))
        });
    // The store is left for the kernel to take apart, once the host has heard.
    let (finished, _remains) = match started {
        Ok(guest) => {
            let mut running = pin!(guest.run());
            // Flushed whenever the guest pauses, so that records and output wait in the buffer only
            // for as long as it runs without a break.
            poll_fn(|cx| {
                let polled = running.as_mut().poll(cx);
                if polled.is_pending() {
                    host.flush();
                }
                polled
            })
            .await
        }
        Err(why) => {
            control.stop(Stop::Failed(format!("cannot start the guest: {why}")));
            (Finished::default(), None)
        }
    };
    let Finished {
        ending,
        result,
        memory_bytes,
        edits,
        ..
    } = finished;
    host.queue_accounts();
    host.queue_edits(edits);
    let result = result.map(|result| result.to_string());
    host.send(&FromWorker::Finished {
        ending,
        result: result.as_deref(),
        memory_bytes,
        stop: control.reason().cloned(),
    });
    exit(0)
}
