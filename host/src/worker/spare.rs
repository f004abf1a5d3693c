//! A worker that is started before its session is known.

use super::{
    frame,
    launch::{Launched, Launcher},
    message::Provision,
};
use crate::seam::Surface;
use parking_lot::Mutex;
use std::{fs::File, io, os::fd::AsFd};

pub(crate) struct Spare {
    pub(super) launcher: Launcher,
    waiting: Mutex<Option<Launched>>,
}

impl Spare {
    /// With no worker yet.
    pub(crate) fn new() -> io::Result<Self> {
        Ok(Self { launcher: Launcher::new()?, waiting: Mutex::default() })
    }

    /// Starts one, unless one is waiting. If that fails, its session finds out why.
    pub(crate) fn fill(&self) {
        let mut waiting = self.waiting.lock();
        *waiting = waiting.take().or_else(|| self.launcher.launch("session").ok());
    }

    pub(super) fn take(&self) -> Option<Launched> {
        self.waiting.lock().take()
    }

    /// Has it load `interpreter` while it waits. It is not confined yet, so that must never be a guest's code.
    pub(super) fn expect(&self, interpreter: &File, surface: &Surface) {
        let mut bytes = Vec::new();
        frame::encode(&Provision::Interpreter { is_preview1: surface.is_preview1 }, &mut bytes);
        let is_sent = |socket| {
            frame::send_some(socket, &bytes, Some(interpreter.as_fd())).is_ok_and(|sent| sent == bytes.len())
        };
        let mut waiting = self.waiting.lock();
        if waiting.as_ref().is_some_and(|(socket, _)| !is_sent(socket)) {
            *waiting = None;
        }
    }

    /// Returns once it is gone, with its cgroup.
    pub(crate) async fn dismiss(&self) {
        if let Some((_, starting)) = self.take()
            && let Ok(Ok(mut process)) = starting.await
        {
            _ = process.end().await;
        }
    }
}
