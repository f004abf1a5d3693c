//! The second wall: the inside of a session, or the compiler, in a confined process of its own.
//!
//! A worker is this executable again, taken over before its `main` ([`entry`]). It is told what it
//! needs and confines itself. Only then does it load any code but an interpreter's, and from that
//! moment nothing that it says is trusted.
//!
//! This module starts and ends workers. What runs in one is `wasmhost_inside::worker`, and what
//! listens to it is `wasmhost_outside::worker`.
//!
//! `launch` starts a process and makes sure that it ends, and `cgroup` caps its memory. `spare`
//! keeps one started, so that a session need not wait for it. `session` and `compiler` give a
//! worker its job, and deal with its death. `wall` puts another kernel around one. On other systems,
//! `unsupported` stands in for it all.

mod cgroup;
mod compiler;
mod entry;
#[cfg(test)]
mod escaped;
mod launch;
mod session;
mod spare;
#[cfg(test)]
mod tests;
mod wall;

use crate::isolation::Settings;
#[cfg(feature = "cli")]
pub(crate) use cgroup::OwnProcess;
pub(crate) use entry::survive_file_size_limit;
use rustix::fs::{MemfdFlags, SealFlags};
#[cfg(any(test, fuzzing))]
pub(crate) use session::replay;
pub(crate) use spare::Spare;
use std::{fs::File, io, io::Write, sync::Arc};
use wall::Wall;
#[cfg(feature = "cli")]
pub(crate) use wall::prepare_wall;
pub(crate) use wall::trusted_paths;
use wasmhost_outside::home::Home;
use wasmhost_policy::{Error, ErrorKind, Result, describe_io};
use wasmhost_protocol::seam::Surface;

/// Compiled code that only a worker may load.
#[derive(Clone, Copy)]
pub(crate) struct Code<'a> {
    pub(crate) file: &'a File,
    pub(crate) surface: &'a Surface,
    /// Only the operator's own code may be loaded by a worker that is not confined yet.
    pub(crate) is_interpreter: bool,
}

/// One host's way to start workers.
pub(crate) struct Workers {
    spare: Arc<Spare>,
    settings: Settings,
}

impl Workers {
    /// `None` where guests run in this process. If the command has already started a worker, it is
    /// passed as `spare`.
    pub(crate) fn start(
        settings: &Settings,
        home: &Home,
        spare: Option<Arc<Spare>>,
    ) -> Result<Option<Self>> {
        if !settings.is_on {
            return Ok(None);
        }
        let wall = settings
            .wall
            .map(|kind| Wall::open(kind, home))
            .transpose()?;
        let spare = spare
            .filter(|_| wall.is_none())
            .map_or_else(|| Spare::new(wall).map(Arc::new), Ok)
            .map_err(|cause| {
                Error::new(
                    ErrorKind::Host,
                    format!("cannot start workers: {}", describe_io(&cause)),
                )
                .with_help(
                    "they need /proc, and room under `ulimit -u` and `ulimit -n`; or set \
                     WASMHOST_ISOLATION=off, which leaves the WebAssembly sandbox as the only wall",
                )
            })?;
        Ok(Some(Self {
            spare,
            settings: settings.clone(),
        }))
    }

    /// Has the waiting worker load `code`, if that is an interpreter.
    pub(crate) fn expect(&self, code: Code) {
        if code.is_interpreter {
            self.spare.expect(code.file, code.surface);
        }
    }

    /// Ends the worker that is waiting for a session, if there is one.
    pub(crate) async fn dismiss_spare(&self) {
        self.spare.dismiss().await;
    }

    /// Takes the waiting worker, and starts the next on the guess that it will run `code` too.
    fn take_spare(&self, code: Code, memory_bytes: u64) -> Option<launch::Launched> {
        let taken = self.spare.take(memory_bytes);
        if !self.settings.is_for_one_session {
            self.spare.fill(memory_bytes);
            self.expect(code);
        }
        taken
    }

    /// Puts code that the cache cannot take in a file in memory. The file is sealed, so that no
    /// worker can change what the next one runs.
    pub(crate) fn keep_in_memory(code: &[u8]) -> Result<File> {
        let keep = || {
            let mut file = File::from(rustix::fs::memfd_create(
                "wasmhost-code",
                MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING,
            )?);
            file.write_all(code)?;
            rustix::fs::fcntl_add_seals(
                &file,
                SealFlags::SEAL | SealFlags::SHRINK | SealFlags::GROW | SealFlags::WRITE,
            )?;
            io::Result::Ok(file)
        };
        keep().map_err(|cause| {
            Error::new(
                ErrorKind::Host,
                format!("cannot keep the compiled program: {}", describe_io(&cause)),
            )
        })
    }
}
