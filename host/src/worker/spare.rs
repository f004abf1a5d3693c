//! A worker that is started before its session is known.

use super::{
    launch::{Launched, Launcher},
    wall::{Purpose, Wall},
};
use parking_lot::Mutex;
use std::{fs::File, io, os::fd::AsFd};
use wasmhost_protocol::{
    seam::Surface,
    wire::{frame, message::Provision},
};

/// Holds at most one worker that is waiting for a session.
pub(crate) struct Spare {
    pub(super) launcher: Launcher,
    /// With the memory that it was started for.
    waiting: Mutex<Option<(Launched, u64)>>,
}

impl Spare {
    /// Starts the launcher's threads, but no worker: `fill` does that.
    pub(super) fn new(wall: Option<Wall>) -> io::Result<Self> {
        Ok(Self {
            launcher: Launcher::new(wall)?,
            waiting: Mutex::default(),
        })
    }

    /// Starts a worker behind no wall, without waiting for another thread. This one has to outlive it.
    #[cfg(feature = "cli")]
    pub(crate) fn started() -> io::Result<Self> {
        let spare = Self::new(None)?;
        let (launched, start) = spare.launcher.plan(Purpose::session(0))?;
        start();
        *spare.waiting.lock() = Some((launched, 0));
        Ok(spare)
    }

    /// Starts a worker, unless one is waiting. A failure is ignored here, because the session that
    /// finds no spare launches its own and reports the cause.
    pub(super) fn fill(&self, memory_bytes: u64) {
        let mut waiting = self.waiting.lock();
        *waiting = waiting.take().or_else(|| {
            Some((
                self.launcher.launch(Purpose::session(memory_bytes)).ok()?,
                memory_bytes,
            ))
        });
    }

    /// A virtual machine of another size is ended instead.
    pub(super) fn take(&self, memory_bytes: u64) -> Option<Launched> {
        let (launched, size) = self.waiting.lock().take()?;
        let is_sized = self.launcher.wall.as_ref().is_some_and(Wall::is_sized);
        (!is_sized || size == memory_bytes).then_some(launched)
    }

    /// Has the waiting worker load `interpreter`. That worker is not confined yet, so this must
    /// never be a guest's code.
    pub(super) fn expect(&self, interpreter: &File, surface: &Surface) {
        if !self.launcher.handing().passes(interpreter) {
            return;
        }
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
        if waiting
            .as_ref()
            .is_some_and(|((socket, _), _)| !is_sent(socket))
        {
            *waiting = None;
        }
    }

    /// Kills the waiting worker, and returns once it and its cgroup are gone.
    pub(crate) async fn dismiss(&self) {
        let waiting = self.waiting.lock().take();
        if let Some(starting) = waiting.map(|((_, starting), _)| starting)
            && let Ok(Ok(mut process)) = starting.await
        {
            _ = process.end().await;
        }
    }
}
