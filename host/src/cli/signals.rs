//! Ctrl-C and SIGTERM. The first asks for a clean ending, and a second exits at once.

use crate::{Error, ErrorKind, Result};
use std::{io, time::Duration};
use tokio::{
    signal::unix::{Signal, SignalKind, signal},
    sync::watch,
};

/// `timeout` and the like signal the process and then its group, which is one request and not two.
const ONE_REQUEST: Duration = Duration::from_millis(500);

/// Holds the exit status for the signal that has arrived, or 0.
#[derive(Clone)]
pub(super) struct Signals(watch::Receiver<u8>);

impl Signals {
    /// Listens on a thread of its own, so that a second signal works even if the main one is stuck.
    /// A hang-up is worth the look only if something `must_be_undone`.
    pub(super) fn watch(must_be_undone: bool) -> Result<Self> {
        let (sender, receiver) = watch::channel(0);
        let start = || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            let hangup = (must_be_undone && !ignores_hangup()).then(SignalKind::hangup);
            for kind in [SignalKind::interrupt(), SignalKind::terminate()].into_iter().chain(hangup) {
                let _context = runtime.enter();
                runtime.spawn(relay(signal(kind)?, 128 + kind.as_raw_value() as u8, sender.clone()));
            }
            std::thread::Builder::new().spawn(move || runtime.block_on(std::future::pending::<()>()))
        };
        start().map_err(|cause: io::Error| {
            Error::new(ErrorKind::Host, format!("cannot listen for signals: {cause}"))
        })?;
        Ok(Self(receiver))
    }

    pub(super) async fn arrival(mut self) {
        _ = self.0.wait_for(|status| *status != 0).await;
    }

    pub(super) fn exit_status(&self) -> u8 {
        *self.0.borrow()
    }
}

/// As under `nohup`, which a handler would undo. Where that cannot be told, it is assumed.
fn ignores_hangup() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask =
        status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    mask.is_none_or(|mask| mask & 1 == 1)
}

async fn relay(mut signals: Signal, status: u8, sender: watch::Sender<u8>) {
    signals.recv().await;
    sender.send_replace(status);
    _ = tokio::time::timeout(ONE_REQUEST, async { while signals.recv().await.is_some() {} }).await;
    signals.recv().await;
    // A journal covers any commit that this cuts short.
    std::process::exit(status.into());
}
