//! Ctrl-C and SIGTERM. The first asks for a clean ending, and a second exits at once.

use std::{io, time::Duration};
use tokio::{
    signal::unix::{Signal, SignalKind, signal},
    sync::watch,
};
use wasmhost_policy::{Error, ErrorKind, Result};

/// `timeout` and the like signal the process and then its group, which is one request and not two.
const ONE_REQUEST: Duration = Duration::from_millis(500);

/// Holds the exit status for the signal that has arrived, or 0.
#[derive(Clone)]
pub(super) struct Signals(watch::Receiver<u8>);

impl Signals {
    /// Listens on a thread of its own, so that a second signal works even if the main one is stuck.
    ///
    /// A hang-up is caught only if something `must_be_undone`, such as a token or a commit, because
    /// it costs a read of `/proc` to learn whether that is safe.
    pub(super) fn watch(must_be_undone: bool) -> Result<Self> {
        Self::watch_also(Some(SignalKind::interrupt()), must_be_undone)
    }

    /// As `watch`, where Ctrl-C means something else.
    pub(super) fn watch_but_interrupt(must_be_undone: bool) -> Result<Self> {
        Self::watch_also(None, must_be_undone)
    }

    fn watch_also(interrupt: Option<SignalKind>, must_be_undone: bool) -> Result<Self> {
        let (sender, receiver) = watch::channel(0);
        let start = || {
            let runtime = tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()?;
            let hangup = (must_be_undone && !ignores_hangup()).then(SignalKind::hangup);
            for kind in [interrupt, Some(SignalKind::terminate()), hangup]
                .into_iter()
                .flatten()
            {
                let _context = runtime.enter();
                runtime.spawn(relay(
                    signal(kind)?,
                    // As a shell reports a process that the signal has killed.
                    128 + kind.as_raw_value() as u8,
                    sender.clone(),
                ));
            }
            std::thread::Builder::new()
                .spawn(move || runtime.block_on(std::future::pending::<()>()))
        };
        start().map_err(|cause: io::Error| {
            Error::new(
                ErrorKind::Host,
                format!("cannot listen for signals: {cause}"),
            )
        })?;
        Ok(Self(receiver))
    }

    /// Completes once a signal has come, also if that was before the call.
    pub(super) async fn arrival(mut self) {
        _ = self.0.wait_for(|status| *status != 0).await;
    }

    pub(super) fn exit_status(&self) -> u8 {
        *self.0.borrow()
    }
}

/// Whether hang-ups are ignored, as under `nohup`. A handler would undo that. Where it cannot be
/// told, they are taken to be ignored.
fn ignores_hangup() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status
        .lines()
        .find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    // The lowest bit is for signal 1, which is SIGHUP.
    mask.is_none_or(|mask| mask & 1 == 1)
}

async fn relay(mut signals: Signal, status: u8, sender: watch::Sender<u8>) {
    signals.recv().await;
    sender.send_replace(status);
    _ = tokio::time::timeout(ONE_REQUEST, async {
        while signals.recv().await.is_some() {}
    })
    .await;
    signals.recv().await;
    // A journal covers any commit that this cuts short.
    std::process::exit(status.into());
}
