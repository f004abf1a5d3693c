//! A worker that is started before its session is known.

use super::launch::{Launched, Launcher};
use parking_lot::Mutex;
use std::{fs::File, io, os::fd::AsFd};
use wasmhost_protocol::{
    seam::Surface,
    wire::{frame, message::Provision},
};

/// Holds at most one worker that is waiting for a session.
pub(crate) struct Spare {
    pub(super) launcher: Launcher,
    waiting: Mutex<Option<Launched>>,
}

impl Spare {
    /// Starts the launcher's threads, but no worker: `fill` does that.
    pub(crate) fn new() -> io::Result<Self> {
        Ok(Self {
            launcher: Launcher::new()?,
            waiting: Mutex::default(),
        })
    }

    /// Starts a worker, unless one is waiting. A failure is ignored here, because the session that
    /// finds no spare launches its own and reports the cause.
    pub(crate) fn fill(&self) {
        let mut waiting = self.waiting.lock();
        *waiting = waiting
            .take()
            .or_else(|| self.launcher.launch("session").ok());
    }

    pub(super) fn take(&self) -> Option<Launched> {
        self.waiting.lock().take()
    }

    /// Has the waiting worker load `interpreter`. That worker is not confined yet, so this must
    /// never be a guest's code.
    pub(super) fn expect(&self, interpreter: &File, surface: &Surface) {
        let mut bytes = Vec::new();
        frame::encode(
            &Provision::Interpreter {
                is_preview1: surface.is_preview1,
            },
            &mut bytes,
        );
        let is_sent = |socket| {
            frame::send_some(socket, &bytes, Some(interpreter.as_fd()))
                .is_ok_and(|sent| sent == bytes.len())
        };
        let mut waiting = self.waiting.lock();
        // A worker that has died, or has only part of the message, is of no use to a session.
        if waiting.as_ref().is_some_and(|(socket, _)| !is_sent(socket)) {
            *waiting = None;
        }
    }

    /// Kills the waiting worker, and returns once it and its cgroup are gone.
    pub(crate) async fn dismiss(&self) {
        if let Some((_, starting)) = self.take()
            && let Ok(Ok(mut process)) = starting.await
        {
            _ = process.end().await;
        }
    }
}
