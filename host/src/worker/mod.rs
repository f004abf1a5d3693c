//! The second wall: the inside of a session, or the compiler, in a confined process of its own.
//!
//! A worker is this executable again, taken over before its `main` ([`entry`]). It is told what it needs, locks
//! itself in ([`confine`]), and only then loads any code but an interpreter's. From that moment [`outside`] trusts nothing that it says.

mod cgroup;
mod compiler;
mod confine;
mod entry;
mod frame;
mod inside;
mod launch;
mod message;
mod outside;
mod seccomp;
mod spare;
#[cfg(test)]
mod tests;

#[cfg(any(test, fuzzing))]
pub(crate) use outside::replay;
pub(crate) use spare::Spare;

use crate::{Error, ErrorKind, Program, Result, error::describe_io, isolation::Settings, program::Place};
use rustix::fs::{MemfdFlags, SealFlags};
use std::{
    fs::File,
    io::{self, Write},
    sync::Arc,
};

/// One host's way to start workers.
pub(crate) struct Workers {
    spare: Arc<Spare>,
    settings: Settings,
}

impl Workers {
    /// `None` where guests run in this process. `spare` is one that the command has started already.
    pub(crate) fn start(settings: &Settings, spare: Option<Arc<Spare>>) -> Result<Option<Self>> {
        if !settings.is_on {
            return Ok(None);
        }
        let spare = spare.map_or_else(|| Spare::new().map(Arc::new), Ok).map_err(|cause| {
            Error::new(ErrorKind::Host, format!("cannot start workers: {}", describe_io(&cause)))
                .with_help("they need /proc; or set WASMHOST_ISOLATION=off, which leaves the WebAssembly sandbox as the only wall")
        })?;
        Ok(Some(Self { spare, settings: settings.clone() }))
    }

    /// Has the waiting worker load the interpreter of `program`, if that is a script.
    pub(crate) fn expect(&self, program: &Program) {
        let interpreter = program.script().and_then(|(_, interpreter)| interpreter.code().ok());
        if let Some(code) = interpreter
            && let Place::ForWorkers(file) = &code.place
        {
            self.spare.expect(file, &code.surface);
        }
    }

    pub(crate) async fn dismiss_spare(&self) {
        self.spare.dismiss().await;
    }

    /// Starts the next one meanwhile, for more of `program`.
    fn take_spare(&self, program: &Program) -> Option<launch::Launched> {
        let taken = self.spare.take();
        if !self.settings.is_for_one_session {
            self.spare.fill();
            self.expect(program);
        }
        taken
    }

    /// For code that the cache cannot take. No worker can change the file.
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
            Error::new(ErrorKind::Host, format!("cannot keep the compiled program: {}", describe_io(&cause)))
        })
    }
}
