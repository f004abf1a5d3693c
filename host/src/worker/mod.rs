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
#[cfg(test)]
mod tests;

#[cfg(any(test, fuzzing))]
pub(crate) use outside::replay;

use crate::{Error, ErrorKind, Result, error::describe_io, isolation::Settings, seam::Surface};
use rustix::fs::{MemfdFlags, SealFlags};
use std::{
    fs::File,
    io::{self, Write},
    os::fd::AsFd,
};

/// One host's way to start workers.
pub(crate) struct Workers {
    launcher: launch::Launcher,
    settings: Settings,
    /// Started ahead, and told nothing of any session.
    spare: parking_lot::Mutex<Option<launch::Launched>>,
}

impl Workers {
    /// `None` where guests run in this process.
    pub(crate) fn start(settings: &Settings) -> Result<Option<Self>> {
        if !settings.is_on {
            return Ok(None);
        }
        let launcher = launch::Launcher::new().map_err(|cause| {
            Error::new(ErrorKind::Host, format!("cannot start workers: {}", describe_io(&cause)))
                .with_help("they need /proc; or set WASMHOST_ISOLATION=off, which leaves the WebAssembly sandbox as the only wall")
        })?;
        let spare = settings.is_for_one_session.then(|| launcher.launch("session").ok()).flatten();
        Ok(Some(Self { launcher, settings: settings.clone(), spare: spare.into() }))
    }

    /// Starts the next one meanwhile, and has that load `interpreter`.
    fn take_spare(&self, interpreter: Option<(&File, &Surface)>) -> Option<launch::Launched> {
        let launch = || {
            let (socket, process) = self.launcher.launch("session").ok()?;
            if let Some((code, &Surface { is_preview1, .. })) = interpreter {
                let mut bytes = Vec::new();
                frame::encode(&message::Provision::Interpreter { is_preview1 }, &mut bytes);
                frame::send_some(&socket, &bytes, Some(code.as_fd()))
                    .ok()
                    .filter(|sent| *sent == bytes.len())?;
            }
            Some((socket, process))
        };
        let next = (!self.settings.is_for_one_session).then(launch).flatten();
        std::mem::replace(&mut self.spare.lock(), next)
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
