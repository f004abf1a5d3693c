//! Running each process of a recording again, with nothing outside it but its track.

use super::{commands::Commands, services::Services, stdout::write_fd, terminal::TerminalFilter};
use crate::program::{Place, Program};
use bytes::Bytes;
use futures::{
    FutureExt,
    future::{BoxFuture, pending},
};
use std::{
    collections::{HashMap, hash_map::Entry},
    io::{self, IsTerminal},
    sync::{Arc, OnceLock},
    task::{Context, Poll},
};
use wasmhost_inside::Guest;
use wasmhost_outside::{audit::Recording, machine::blocking};
use wasmhost_policy::{Error, ErrorKind, Limit, Limits, Mark, Payloads, Result, describe_io};
use wasmhost_protocol::{
    control::{Control, Stop, Stopped},
    entry::Edit,
    seam::{
        Carrier, HttpFailure, Layer, Notice, Output, Outside, PlainAnswer, PlainAsk, Played,
        Request, Response, Setup, Taping, TaskFailure, TaskOutcome, TaskRequest,
    },
};

/// A process may take this many times the session's timeout, since this machine may be slower.
const PATIENCE: u64 = 10;

/// The outside of a replay. It has nothing to give but one track.
struct Player {
    recording: Arc<Recording>,
    track: u32,
    control: Arc<Control>,
    played: OnceLock<Played>,
}

/// Plays the processes in the order that they started, up to the first that goes another way.
pub(crate) async fn play(
    services: &Arc<Services>,
    recording: &Arc<Recording>,
) -> Result<Vec<(u32, Played)>> {
    let (mut programs, mut all) = (HashMap::new(), Vec::new());
    // One with no program was to be inherited, and never started.
    for (id, process) in (recording.processes.iter()).filter(|(_, it)| !it.program.is_empty()) {
        let program = match programs.entry(&process.program) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let (services, recording, sha256) =
                    (services.clone(), recording.clone(), process.program.clone());
                let load = move || services.compiler.load_recorded(&recording, &sha256, false);
                new.insert(blocking(load).await?)
            }
        };
        let played = play_process(services, recording, *id, program)
            .await
            .map_err(|why| {
                Error::new(
                    ErrorKind::Host,
                    format!("cannot replay process {id}: {why}"),
                )
            })?;
        let differs = played.instead.is_some();
        all.push((*id, played));
        if differs {
            break;
        }
    }
    Ok(all)
}

/// Prints the session's output as the session would have.
pub(crate) fn print_output(recording: &Recording) -> Result<()> {
    let mut streams = [rustix::stdio::stdout(), rustix::stdio::stderr()]
        .map(|fd| (fd, fd.is_terminal().then(TerminalFilter::default)));
    let printed = recording.output(|stream, bytes| match &mut streams[stream as usize] {
        (fd, Some(filter)) => write_fd(*fd, &filter.push(bytes)),
        (fd, None) => write_fd(*fd, bytes),
    });
    for (fd, filter) in streams {
        _ = write_fd(fd, &filter.map(TerminalFilter::finish).unwrap_or_default());
    }
    match printed {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => Err(Error::new(
            ErrorKind::Host,
            format!("cannot print the output: {}", describe_io(&cause)),
        )),
        _ => Ok(()),
    }
}

async fn play_process(
    services: &Services,
    recording: &Arc<Recording>,
    track: u32,
    program: &Program,
) -> Result<Played, String> {
    let control = Arc::new(Control::new(limits(recording)));
    let player = Arc::new(Player {
        recording: recording.clone(),
        track,
        control: control.clone(),
        played: OnceLock::new(),
    });
    let setup = Setup {
        payloads: match recording.terms.logs_in_full {
            true => Payloads::Full,
            false => Payloads::Digest,
        },
        taping: Taping::Replay,
        ..Setup::default()
    };
    let place = &program.code().map_err(ToString::to_string)?.place;
    match (services.workers.as_ref().zip(program.for_workers()), place) {
        (Some((workers, code)), _) => {
            let (worker, confinement) = (workers.prepare(code, &[], &setup.files, &control).await)
                .map_err(|cause| describe_io(&cause))?;
            (services.isolation.judge(&confinement)).map_err(|denial| denial.to_string())?;
            (worker.run(
                setup,
                control.clone(),
                player.clone(),
                false,
                &services.tracker,
            ))
            .await;
        }
        (None, Place::Here(loaded)) => {
            (services
                .isolation
                .judge(&services.isolation.without_a_worker()))
            .map_err(|denial| denial.to_string())?;
            let (code, library) = (loaded.for_a_process(), Arc::new(Commands::default()));
            let guest = Guest::new(code, library, setup, control.clone(), player.clone());
            guest.map_err(|cause| describe_io(&cause))?.run().await;
        }
        (None, Place::ForWorkers(_)) => {}
    }
    match (player.played.get(), control.reason()) {
        // It may have passed a limit at its track's end, as it did when it was recorded.
        (Some(played @ Played { instead: None, .. }), _) | (Some(played), None) => {
            Ok(played.clone())
        }
        (_, Some(Stop::Limit(_, why) | Stop::Failed(why))) => Err(why.clone()),
        (_, Some(Stop::Cancelled) | None) => Err("it did not run".to_owned()),
    }
}

/// The recorded ones. Fuel would end a process only after its last call, which the track does too.
fn limits(recording: &Recording) -> Limits {
    let mut amounts = [u64::MAX; Limit::COUNT];
    for limit in Limit::all().filter(|limit| *limit != Limit::Fuel) {
        let recorded = recording.terms.limits.get(&limit.to_string());
        let factor = if limit == Limit::Timeout { PATIENCE } else { 1 };
        amounts[limit as usize] = recorded.map_or(u64::MAX, |it| it.saturating_mul(factor));
    }
    Limits::from_amounts(amounts)
}

impl Player {
    /// Only a worker that has been taken over asks for anything.
    fn refuse<T: Send + 'static>(&self) -> BoxFuture<'static, T> {
        (self.control).stop(Stop::Failed("it reached past its recording".to_owned()));
        pending().boxed()
    }
}

impl Carrier for Player {
    fn carry(&self, _: PlainAsk) -> BoxFuture<'static, PlainAnswer> {
        self.refuse()
    }
}

impl Outside for Player {
    fn tell(&self, notice: Notice<'_>) -> Result<(), Stopped> {
        if let Notice::Played(played) = notice {
            _ = self.played.set(played);
        }
        Ok(())
    }

    fn recorded(&self, _: u32, piece: u64) -> Result<Option<Bytes>, Stopped> {
        (self.recording.piece(self.track, piece))
            .map_err(|cause| self.control.stop(Stop::Failed(describe_io(&cause))))
    }

    fn labels(&self) -> Arc<[Mark]> {
        Arc::default()
    }

    fn poll_input(&self, _: &mut Context<'_>) -> Poll<Option<Bytes>> {
        Poll::Ready(None)
    }

    fn poll_output(&self, _: Output, _: &mut Context<'_>) -> Poll<bool> {
        Poll::Ready(false)
    }

    fn send(&self, _: Request) -> BoxFuture<'static, Result<Response, HttpFailure>> {
        self.refuse()
    }

    fn show_edits(&self, _: Vec<Edit>) -> BoxFuture<'_, ()> {
        self.refuse()
    }

    fn start_task(
        &self,
        _: TaskRequest,
        _: Arc<dyn Layer>,
    ) -> BoxFuture<'_, Result<BoxFuture<'static, TaskOutcome>, TaskFailure>> {
        self.refuse()
    }
}
