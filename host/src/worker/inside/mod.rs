//! A session's worker: the gate and the filesystem as they run anywhere, with a socket for their [`Outside`](crate::seam::Outside).

mod bodies;
#[cfg(test)]
pub(super) mod escaped;
mod link;
mod proxy;

use super::{
    confine::{Cell, confine},
    frame::{Inbox, malformed},
    message::{FromWorker, Provision, Start, Terms, ToWorker},
};
use crate::{
    Confinement,
    control::{Control, Stop},
    error::describe_io,
    gate::{Guest, Linked},
    nofollow,
    policy::{Limits, Payloads, relative},
    program,
    seam::{Call, FileSetup, Finished, Opener, Setup},
};
use cap_std::fs::Dir;
use link::Link;
use proxy::Proxy;
use std::{
    future::poll_fn,
    io,
    os::{
        fd::{AsFd, AsRawFd, OwnedFd},
        unix::net::UnixStream,
    },
    pin::pin,
    sync::Arc,
};
use wasmtime::Engine;

/// What the host has handed over.
#[derive(Default)]
struct Provisions {
    code: Option<OwnedFd>,
    interpreter: Option<(OwnedFd, wasmtime::Result<Linked>)>,
    files: FileSetup,
    terms: Terms,
}

pub(super) fn serve(socket: UnixStream) -> io::Result<()> {
    let (engine, mut inbox) = (program::new_engine().map_err(io::Error::other)?, Inbox::from_the_host());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().enable_time().build()?;
    let (Provisions { code, interpreter, mut files, terms }, confinement) =
        receive_and_confine(&socket, &mut inbox, &engine)?;
    let link = Link::new(socket, inbox);
    link.send(&FromWorker::Ready(confinement));

    let code = code.ok_or(io::ErrorKind::NotFound)?;
    let linked = match interpreter.filter(|(file, _)| is_same_file(file, &code)) {
        Some((_, linked)) => linked,
        None => load(&engine, &code, terms.is_preview1),
    };
    let ToWorker::Start(start) = link.wait()? else { return Err(malformed("it was not told to start")) };
    #[cfg(test)]
    escaped::take_over(&link, &start.args, &files);
    let opening = link.clone();
    files.opener = terms.asks_for_files.then(|| Arc::new(move |path: String| opening.open(&path)) as Opener);
    runtime.block_on(run(&link, *start, files, linked))
}

fn load(engine: &Engine, code: &OwnedFd, is_preview1: bool) -> wasmtime::Result<Linked> {
    let path = format!("/proc/self/fd/{}", code.as_raw_fd());
    Linked::new(&program::map_code(engine, path.as_ref())?, is_preview1)
}

fn is_same_file(first: &OwnedFd, second: &OwnedFd) -> bool {
    let identity = |file| rustix::fs::fstat(file).ok().map(|status| (status.st_dev, status.st_ino));
    identity(first).is_some_and(|first| Some(first) == identity(second))
}

fn receive_and_confine(
    socket: &UnixStream,
    inbox: &mut Inbox,
    engine: &Engine,
) -> io::Result<(Provisions, Confinement)> {
    let (mut given, mut door) = (Provisions::default(), None);
    let dir = |inbox: &mut Inbox| inbox.take_descriptor().map(|fd| Arc::new(Dir::from(fd)));
    given.terms = loop {
        match inbox.wait_for(socket)? {
            // Sessions that start together may each name theirs.
            Provision::Interpreter { .. } if given.interpreter.is_some() => drop(inbox.take_descriptor()?),
            Provision::Interpreter { is_preview1 } => {
                let file = inbox.take_descriptor()?;
                let linked = load(engine, &file, is_preview1);
                given.interpreter = Some((file, linked));
            }
            Provision::Code => given.code = Some(inbox.take_descriptor()?),
            Provision::Root(path) => given.files.roots.push((path, dir(inbox)?)),
            Provision::Staging => given.files.staging = Some(dir(inbox)?),
            Provision::Shelf => given.files.shelf = Some(dir(inbox)?),
            Provision::Cgroup => door = Some(inbox.take_descriptor()?),
            Provision::Confine(terms) => break terms,
        }
    };
    let Provisions { code, files, terms, .. } = &given;
    // A sub-task's grant may exist only among its parent's staged files.
    let open = |path: &String| {
        files.roots.iter().find_map(|(root, dir)| nofollow::descend(dir, relative(path, root)?).ok())
    };
    let granted: Vec<Dir> = terms.granted.iter().filter_map(open).collect();
    let mut cell = Cell {
        code: code.as_ref().map(AsFd::as_fd),
        readable: files.shelf.iter().map(|shelf| shelf.as_fd()).collect(),
        staging: files.staging.as_ref().map(|staging| staging.as_fd()),
        memory_bytes: terms.memory_bytes,
        file_bytes: terms.file_bytes,
        ..Cell::default()
    };
    if terms.asks_for_files { &mut cell.listable } else { &mut cell.readable }
        .extend(granted.iter().map(AsFd::as_fd));
    let confinement = confine(&cell, door.ok_or_else(|| terms.why_no_cgroup.clone()))?;
    Ok((given, confinement))
}

async fn run(
    link: &Arc<Link>,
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
        rules,
        sends_absolute_paths,
        hidden,
        lent,
        labels,
    } = start;
    let control =
        Arc::new(Control::answering_to(link.clone(), Limits::from_amounts(limits), elapsed_ns, charged_ns));
    link.begin(control.clone(), shares_budget, room);
    let proxy = Arc::new(Proxy::new(link.clone(), control.clone(), labels));
    tokio::spawn(proxy.clone().dispatch());

    let call = match call {
        Some(Some((name, input))) => Some(Call::Named { name, input: serde_json::from_str(&input)? }),
        Some(None) => Some(Call::ListTools),
        None => None,
    };
    let rules = Arc::new(rules.into_rules().ok_or_else(|| malformed("its rules cannot be read"))?);
    let files = FileSetup { rules, sends_absolute_paths, hidden, lent, ..files };
    let setup = Setup {
        call,
        script,
        args,
        env,
        terminals,
        payloads: if logs_in_full { Payloads::Full } else { Payloads::Digest },
        files,
    };
    let mut started = linked.as_ref().map_err(|cause| format!("{cause:#}")).and_then(|linked| {
        Ok((
            Guest::new(linked, setup, control.clone(), Arc::new(proxy))
                .map_err(|cause| describe_io(&cause))?,
            linked,
        ))
    });
    // The store is left for the kernel to take apart, once the host has heard.
    let finished = match &mut started {
        Ok((guest, linked)) => {
            let mut running = pin!(guest.run(linked));
            // Records and output wait in a buffer only for as long as the guest runs without a break.
            poll_fn(|cx| {
                let polled = running.as_mut().poll(cx);
                if polled.is_pending() {
                    link.flush();
                }
                polled
            })
            .await
        }
        Err(why) => {
            control.stop(Stop::Failed(format!("cannot start the guest: {why}")));
            Finished::default()
        }
    };
    let Finished { ending, result, memory_bytes, edits, .. } = finished;
    link.queue_accounts();
    link.queue_edits(edits);
    let result = result.map(|result| result.to_string());
    link.send(&FromWorker::Finished {
        ending,
        result: result.as_deref(),
        memory_bytes,
        stop: control.reason().cloned(),
    });
    super::entry::exit(0)
}
