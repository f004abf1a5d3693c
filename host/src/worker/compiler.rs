//! Compiling in a process that has no files and no network, and is capped in time and memory.

use super::{
    Workers,
    confine::{Cell, confine},
    frame::{self, Inbox, malformed},
    launch::OUT_OF_MEMORY,
    message::{Provision, Terms},
};
use crate::{
    Confinement, Denial, Error, ErrorKind, Result,
    call::Export,
    error::describe_io,
    policy::units::{exact_duration, exact_size},
    program::{self, Built, Source},
    seam::Surface,
    text::{inert, shorten},
};
use bytes::Bytes;
use rustix::event::{PollFd, PollFlags, Timespec};
use serde::{Deserialize, Serialize};
use std::{
    io::{self, Write},
    os::{fd::AsFd, unix::net::UnixStream},
    sync::atomic::Ordering::Relaxed,
    time::Instant,
};

const MAX_CODE_BYTES: u64 = 2 << 30;
const MAX_SURFACE_BYTES: usize = 16 << 20;
/// How soon it is noticed that nobody waits any more.
const LOOK_EVERY: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };

#[derive(Serialize, Deserialize)]
enum Compiled {
    /// The surface is JSON, whose reader bounds its depth.
    Built {
        code: Bytes,
        surface: String,
    },
    Refused {
        target: String,
        reason: String,
    },
    Invalid {
        message: String,
        help: String,
    },
}

impl Workers {
    /// Blocks. The denial is why every session of the program is refused.
    pub(crate) fn compile(&self, source: &Source) -> Result<Result<Built, Denial>> {
        let (time, memory) = (self.settings.compile_time, self.settings.compile_bytes);
        let failed = |cause: io::Error| {
            Error::new(ErrorKind::Host, format!("cannot start the compiler: {}", describe_io(&cause)))
        };
        let (socket, starting) = self.spare.launcher.launch("compiler").map_err(failed)?;
        let mut process =
            futures::executor::block_on(starting).map_err(io::Error::other).flatten().map_err(failed)?;

        let (mut inbox, started) = (Inbox::from_a_worker(MAX_CODE_BYTES), Instant::now());
        let goes_on = || started.elapsed() < time && !source.is_abandoned.load(Relaxed);
        let mut converse = || {
            let mut terms = Terms { memory_bytes: memory, ..Terms::default() };
            match process.door(memory) {
                Ok(door) => send(&socket, &Provision::Cgroup, Some(door.as_fd()), &goes_on)?,
                Err(why) => terms.why_no_cgroup = why,
            }
            send(&socket, &Provision::Confine(terms), None, &goes_on)?;
            if let Err(denial) = self.settings.judge(&receive::<Confinement>(&socket, &mut inbox, &goes_on)?)
            {
                return Ok(Compiled::Refused { target: denial.target, reason: denial.reason });
            }
            send(&socket, &(&source.name, Bytes::copy_from_slice(&source.bytes)), None, &goes_on)?;
            receive(&socket, &mut inbox, &goes_on)
        };
        let compiled = converse().and_then(accept);
        let how = futures::executor::block_on(process.end()).unwrap_or_default();
        compiled.unwrap_or_else(|cause| {
            Err(match cause.kind() {
                io::ErrorKind::TimedOut => source.error(
                    &format!("takes more than {} to compile", exact_duration(time)),
                    "if you trust it, raise WASMHOST_COMPILE_TIME",
                ),
                _ => {
                    let likely = if how == OUT_OF_MEMORY { "" } else { ", most likely for want of memory" };
                    let problem = format!("cannot be compiled: the compiler died ({how}){likely}");
                    source.error(
                        &problem,
                        &format!(
                            "it may use {}; if you trust the program, raise WASMHOST_COMPILE_MEMORY",
                            exact_size(memory)
                        ),
                    )
                }
            })
        })
    }
}

/// The program may have taken the compiler over. Its code then does no more than an escaped guest's would.
fn accept(compiled: Compiled) -> io::Result<Result<Result<Built, Denial>>> {
    let shown = |text: &str| inert(&shorten(text, 2000)).into_owned();
    Ok(match compiled {
        Compiled::Built { code, surface } if surface.len() <= MAX_SURFACE_BYTES => {
            let surface: Surface = serde_json::from_str(&surface)?;
            if !surface.exports.iter().all(Export::is_sound) {
                return Err(malformed("its exports cannot be"));
            }
            Ok(Ok(Built { code, surface }))
        }
        Compiled::Built { .. } => return Err(malformed("it exports too much")),
        Compiled::Refused { target, reason } => Ok(Err(Denial::guarded(target, reason))),
        Compiled::Invalid { message, help } => {
            Err(Error::new(ErrorKind::Program, shown(&message)).with_help(shown(&help)))
        }
    })
}

fn send(
    socket: &UnixStream,
    message: &impl Serialize,
    mut descriptor: Option<std::os::fd::BorrowedFd>,
    goes_on: &dyn Fn() -> bool,
) -> io::Result<()> {
    let mut bytes = Vec::new();
    frame::encode(message, &mut bytes);
    let mut rest = &bytes[..];
    while !rest.is_empty() {
        wait(socket, PollFlags::OUT, goes_on)?;
        rest = &rest[frame::send_some(socket, rest, descriptor.take())?..];
    }
    Ok(())
}

fn receive<T: for<'a> Deserialize<'a>>(
    socket: &UnixStream,
    inbox: &mut Inbox,
    goes_on: &dyn Fn() -> bool,
) -> io::Result<T> {
    loop {
        if let Some((message, _)) = inbox.next()? {
            return Ok(message);
        }
        wait(socket, PollFlags::IN, goes_on)?;
        inbox.fill(socket, false)?;
    }
}

fn wait(socket: &UnixStream, until: PollFlags, goes_on: &dyn Fn() -> bool) -> io::Result<()> {
    while goes_on() {
        if matches!(rustix::event::poll(&mut [PollFd::new(socket, until)], Some(&LOOK_EVERY)), Ok(1..)) {
            return Ok(());
        }
    }
    Err(io::ErrorKind::TimedOut.into())
}

/// The compiler's own side.
pub(super) fn serve(mut socket: UnixStream) -> io::Result<()> {
    let (mut inbox, mut door) = (Inbox::from_the_host(), None);
    let terms = loop {
        match inbox.wait_for(&socket)? {
            Provision::Confine(terms) => break terms,
            _ => door = Some(inbox.take_descriptor()?),
        }
    };
    // Before it is confined, because counting the cores reads files.
    let (engine, cores) = (
        program::new_engine().map_err(io::Error::other)?,
        std::thread::available_parallelism().map_or(1, usize::from),
    );
    let confinement = confine(
        &Cell { memory_bytes: terms.memory_bytes, has_threads: true, ..Cell::default() },
        door.ok_or(terms.why_no_cgroup),
    )?;
    rayon_core::ThreadPoolBuilder::new().num_threads(cores).build_global().map_err(io::Error::other)?;
    reply(&mut socket, &confinement)?;

    let (name, bytes): (String, Bytes) = inbox.wait_for(&socket)?;
    drop(inbox);
    let compiled =
        match Source::new(&name, bytes.into()).and_then(|source| program::compile(&engine, &source)) {
            Ok(Ok((_, Built { code, surface }))) => {
                Compiled::Built { code, surface: serde_json::to_string(&surface)? }
            }
            Ok(Err(Denial { target, reason, .. })) => Compiled::Refused { target, reason },
            Err(error) => Compiled::Invalid {
                message: error.to_string().lines().next().unwrap_or_default().to_owned(),
                help: error.help().unwrap_or_default().to_owned(),
            },
        };
    reply(&mut socket, &compiled)
}

fn reply(socket: &mut UnixStream, message: &impl Serialize) -> io::Result<()> {
    let mut bytes = Vec::new();
    frame::encode(message, &mut bytes);
    socket.write_all(&bytes)
}
