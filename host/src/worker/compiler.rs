//! Compiling in a process that has no files and no network, and is capped in time and memory.

use super::{Workers, launch::OUT_OF_MEMORY, wall::Purpose};
use crate::isolation::WallKind;
use bytes::Bytes;
use rustix::event::{PollFd, PollFlags, Timespec};
use serde::{Deserialize, Serialize};
use std::{
    io,
    os::{fd::AsFd, unix::net::UnixStream},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Instant,
};
use wasmhost_inside::Binary;
use wasmhost_policy::{
    Denial, Error, ErrorKind, Result, describe_io,
    text::{inert, shorten},
    units::{exact_duration, exact_size},
};
use wasmhost_protocol::{
    call::Export,
    confinement::Confinement,
    seam::{Built, Surface},
    wire::{
        frame,
        frame::{Inbox, malformed},
        message::{Compiled, Provision, Terms},
    },
};

const MAX_CODE_BYTES: u64 = 2 << 30;
const MAX_SURFACE_BYTES: usize = 16 << 20;
/// How long a wait lasts before it checks the deadline, and whether anyone still wants the result.
const LOOK_EVERY: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 50_000_000,
};

impl Workers {
    /// Compiles `binary` in a worker of its own, and gives up once `is_abandoned` is set.
    /// It blocks.
    ///
    /// A denial is not an error in loading: it is why every session of the program will be refused.
    pub(crate) fn compile(
        &self,
        binary: &Binary,
        is_abandoned: &AtomicBool,
    ) -> Result<Result<Built, Denial>> {
        let (time, memory) = (self.settings.compile_time, self.settings.compile_bytes);
        let failed = |cause: io::Error| {
            Error::new(
                ErrorKind::Host,
                format!("cannot start the compiler: {}", describe_io(&cause)),
            )
        };
        let launcher = &self.spare.launcher;
        let purpose = Purpose {
            role: "compiler",
            memory_bytes: memory,
        };
        let (socket, starting) = launcher.launch(purpose).map_err(failed)?;
        let mut process = futures::executor::block_on(starting)
            .map_err(io::Error::other)
            .flatten()
            .map_err(failed)?;

        let (mut inbox, started) = (Inbox::from_a_worker(MAX_CODE_BYTES), Instant::now());
        let goes_on = || started.elapsed() < time && !is_abandoned.load(Relaxed);
        let mut has_started = false;
        let mut converse = || {
            let mut terms = Terms {
                memory_bytes: memory,
                caps_addresses: self.settings.wall == Some(WallKind::Gvisor),
                ..Terms::default()
            };
            if let Some(members) = process.cgroup_to_join(&mut terms) {
                send(&socket, &Provision::Cgroup, Some(members.as_fd()), &goes_on)?;
            }
            send(&socket, &Provision::Confine(terms), None, &goes_on)?;
            let mut confinement: Confinement = receive(&socket, &mut inbox, &goes_on)?;
            has_started = true;
            if let Some(wall) = &launcher.wall {
                process.cap_wall(wall, memory, &mut confinement);
            }
            // The compiler is sent the program only once it is confined well enough.
            if let Err(denial) = self.settings.judge(&confinement) {
                return Ok(Compiled::Refused {
                    target: denial.target,
                    reason: denial.reason,
                });
            }
            send(
                &socket,
                &(binary.name, Bytes::copy_from_slice(binary.bytes)),
                None,
                &goes_on,
            )?;
            receive(&socket, &mut inbox, &goes_on)
        };
        let compiled = converse().and_then(accept);
        drop(socket);
        // It is killed whether or not it has answered.
        let how = futures::executor::block_on(process.end()).unwrap_or_default();
        compiled.unwrap_or_else(|cause| {
            Err(match cause.kind() {
                io::ErrorKind::TimedOut => binary.error(
                    &format!("takes more than {} to compile", exact_duration(time)),
                    "if you trust it, raise WASMHOST_COMPILE_TIME",
                ),
                _ if !has_started && let Some(kind) = self.settings.wall => kind.lacking(
                    &format!("it died ({how}){}", process.last_words()),
                    kind.help(),
                ),
                _ => {
                    let likely = if how == OUT_OF_MEMORY {
                        ""
                    } else {
                        ", most likely for want of memory"
                    };
                    let problem = format!("cannot be compiled: the compiler died ({how}){likely}");
                    binary.error(
                        &problem,
                        &format!(
                            "it may use {}; if you trust the program, raise \
                             WASMHOST_COMPILE_MEMORY",
                            exact_size(memory)
                        ),
                    )
                }
            })
        })
    }
}

/// Bounds and checks the compiler's answer, since the program may have taken the compiler over. The
/// code cannot be checked, but only workers load it, where it can do no more than an escaped guest.
/// An interpreter's is loaded anywhere, since no guest chose that.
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
        // The descriptor goes with the first piece only.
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
        if matches!(
            rustix::event::poll(&mut [PollFd::new(socket, until)], Some(&LOOK_EVERY)),
            Ok(1..)
        ) {
            return Ok(());
        }
    }
    Err(io::ErrorKind::TimedOut.into())
}
