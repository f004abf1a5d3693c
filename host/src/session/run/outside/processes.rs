//! Logging that a process has started or ended. The guest chose all of the text.

use super::SessionOutside;
use crate::runtime::Runtime;
use std::sync::atomic::Ordering::Relaxed;
use wasmhost_policy::text::shorten;
use wasmhost_protocol::{
    control::Stopped,
    record::{Process, ProcessEnd, Record},
    seam::{ProcessEvent, Status},
};

const MAX_ARGUMENTS: usize = 256;
const MAX_TEXT_BYTES: usize = 4096;

pub(super) fn record(
    id: u32,
    event: ProcessEvent,
    outside: &SessionOutside,
) -> Result<(), Stopped> {
    let SessionOutside {
        commands, recorder, ..
    } = outside;
    let short = |text: &str| shorten(text, MAX_TEXT_BYTES).into_owned();
    match event {
        ProcessEvent::Started {
            parent,
            command,
            args,
            directory,
        } => {
            // The session's own interpreter starts again without the commands being asked.
            let own = outside.live.program.script().filter(|(script, _)| {
                parent == 0 && Runtime::from(script.language).command() == command
            });
            let runner = own
                .map(|(_, it)| it)
                .or_else(|| commands.runner_of(&command));
            // If this fails the session is stopped, and the process is still to be logged.
            _ = runner.map(|runner| outside.record_process(id, &short(&command), runner));
            let more = (args.0.len() > MAX_ARGUMENTS).then(|| "…".to_owned());
            recorder.record(Record::Process(Process {
                parent: Some(parent).filter(|parent| *parent > 0),
                args: args
                    .0
                    .iter()
                    .take(MAX_ARGUMENTS)
                    .map(|arg| short(arg))
                    .chain(more)
                    .collect(),
                directory: short(&directory),
                sha256: commands.digest_of(&command),
                command: short(&command),
            }))
        }
        ProcessEvent::Ended { status, crash } => {
            let (exit_code, signal) = match status {
                Status::Exited(code) => (Some(code), None),
                Status::Killed(signal) => (None, Some(signal)),
            };
            recorder.record(Record::ProcessEnd(ProcessEnd {
                exit_code,
                signal,
                message: crash.as_deref().map(short),
            }))
        }
        ProcessEvent::LeftRunning => {
            recorder.warn(
                "a process was still running at the end, and was killed; wait for it".to_owned(),
            );
            Ok(())
        }
        ProcessEvent::HalfWritten { name } => {
            outside.has_cut_a_write.store(true, Relaxed);
            recorder.warn(format!(
                "a process was killed while it was writing {:?}, so the changes do not count as \
                 finished; write that file again, or remove it",
                shorten(&name, 255)
            ));
            Ok(())
        }
    }
}
