//! A session's processes, which take turns on one task until its own program has ended.

use super::{
    dispatch::Dispatcher,
    group::{Library, ProcessGroup, ProcessSetup},
    invoke::Runnable,
    process::{self, EndedStore, without_panic},
    process_handle::{ProcessEnding, ProcessHandle},
    stdio::Streams,
    step_channel::StepChannel,
};
use crate::fs::Filesystem;
use futures::{FutureExt, StreamExt, stream::FuturesUnordered};
use std::{io, pin::pin, sync::Arc};
use tokio::sync::mpsc;
use wasmhost_protocol::{
    control::Control,
    seam::{Ending, FIRST_PROCESS, Finished, Notice, Outside, ProcessEvent, Setup, Taping},
};

/// The inside of one session.
pub struct Guest {
    group: Arc<ProcessGroup>,
    to_run: mpsc::UnboundedReceiver<(Arc<ProcessHandle>, ProcessSetup)>,
    first: ProcessSetup,
}

impl Guest {
    /// Opens the session's files, and puts a script where its interpreter will look for it. None
    /// of the guest's code runs yet.
    pub fn new(
        code: Runnable,
        library: Arc<dyn Library>,
        setup: Setup,
        control: Arc<Control>,
        outside: Arc<dyn Outside>,
    ) -> io::Result<Self> {
        let Setup {
            call,
            script,
            args,
            env,
            terminals,
            payloads,
            taping,
            files,
        } = setup;
        let fs = Filesystem::new(files, control.clone(), outside.clone())?;
        if let Some(script) = script.as_ref().filter(|script| script.needs_file) {
            fs.write_whole(&script.path, &script.source)
                .map_err(|_| io::Error::other("its script cannot be put in /tmp"))?;
        }
        let steps = script
            .as_ref()
            .filter(|script| script.has_steps)
            .map(|_| Arc::<StepChannel>::default());
        let streams = Streams::of_session(outside.clone(), terminals);
        let (group, to_run) = ProcessGroup::new(control, outside, library, payloads, taping);
        let first = ProcessSetup {
            code,
            args,
            env,
            script,
            fs,
            streams,
            steps,
            held: None,
            call,
            carried: None,
        };
        Ok(Self {
            group,
            to_run,
            first,
        })
    }

    /// Runs the command, the function or the steps, until they end or the session is stopped. The
    /// caller can choose where to drop the store of the session's own program.
    pub async fn run(self) -> (Finished, Option<EndedStore>) {
        let Self {
            group,
            mut to_run,
            first,
        } = self;
        let (process, fs) = (group.first(), first.fs.clone());
        let steps = first.steps.clone();
        let dispatcher = Dispatcher::new(&group, &process, &first);
        let mut own_program = pin!(async {
            match dispatcher {
                Some(dispatcher) => Box::pin(dispatcher.take_steps()).await,
                None => process.ending.wait().await.clone(),
            }
        });
        let start = |(process, setup)| process::run(group.clone(), process, setup).boxed();
        let mut running = FuturesUnordered::new();
        match group.taping {
            Taping::Resume(_) => group.remove(process.id),
            _ => running.push(start((process.clone(), first))),
        }
        let mut kept = None;
        let mut keep_or_free = |ended: EndedStore, is_last: bool| {
            // Its memory is no longer counted, so it cannot stay while other code may yet run.
            let is_over = is_last && steps.as_ref().is_none_or(|steps| steps.is_closed());
            if ended.id == FIRST_PROCESS && is_over {
                kept = Some(ended)
            }
        };

        let taking_turns = async {
            let mut showing = pin!(fs.keep_showing_edits());
            loop {
                tokio::select! {
                    biased;
                    Some(setup) = to_run.recv() => running.push(start(setup)),
                    Some(ended) = running.next() => {
                        keep_or_free(ended, running.is_empty() && to_run.is_empty())
                    }
                    ending = &mut own_program => break ending,
                    never = &mut showing => match never {},
                }
            }
        };
        let ending = group
            .control
            .unless_stopped(without_panic(&group.control, taking_turns))
            .await;

        // A killed process runs no more of its code, so this does not wait for any.
        group.kill_all();
        running.extend(std::iter::from_fn(|| to_run.try_recv().ok()).map(start));
        while let Some(ended) = running.next().await {
            keep_or_free(ended, true);
        }
        if let (Ok(Some(ProcessEnding::Ended(Ending::Exited(0)))), Some(name)) =
            (&ending, fs.half_written())
        {
            _ = group.outside.tell(Notice::Process(
                FIRST_PROCESS,
                ProcessEvent::HalfWritten { name },
            ));
        }
        let finished = Finished {
            ending: match ending {
                Ok(Some(ProcessEnding::Ended(ending))) => Some(ending),
                _ => None,
            },
            result: process.result.lock().take(),
            memory_bytes: group.memory.peak(),
            edits: fs.edits(),
            warning: None,
        };
        (finished, kept)
    }
}
