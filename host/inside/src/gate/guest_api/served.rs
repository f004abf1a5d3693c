//! A tool that is a component's function. It runs as a process, over the session's own files.

use crate::{
    fs::Filesystem,
    gate::{
        Gate,
        group::{ProcessGroup, ProcessSetup},
        process_handle::{ProcessEnding, ProcessHandle, SIGKILL},
        stdio::{Source, Streams},
    },
};
use std::sync::Arc;
use wasmhost_protocol::seam::{Call, Ending, ServedCall, ToolFailure};

/// What such a process takes from the one that calls it.
pub(super) struct Caller {
    group: Arc<ProcessGroup>,
    process: Arc<ProcessHandle>,
    env: Vec<(String, String)>,
    fs: Filesystem,
    streams: Streams,
}

struct KillOnDrop<'a>(&'a ProcessGroup, u32);

impl Caller {
    pub(super) fn of(g: &Gate) -> Self {
        Self {
            group: g.group.clone(),
            process: g.process.clone(),
            env: g.env.clone(),
            fs: g.fs.clone(),
            streams: g.streams.clone(),
        }
    }

    pub(super) async fn run(self, served: ServedCall) -> Result<String, ToolFailure> {
        let failed = |why: &dyn std::fmt::Display| ToolFailure::Failed(why.to_string());
        let input = serde_json::from_str(&served.input);
        let input = input.map_err(|cause| failed(&format_args!("the input is wrong: {cause}")))?;
        let (code, script) = self
            .group
            .load(&served.command)
            .await
            .map_err(ToolFailure::Failed)?;
        let directory = self
            .fs
            .working_directory()
            .unwrap_or_else(|| "/".to_owned());
        let setup = ProcessSetup {
            code,
            args: vec![served.command.clone()],
            env: self.env,
            script,
            fs: self.fs.for_process(&directory, false),
            streams: Streams {
                stdin: Source::Null,
                ..self.streams
            },
            steps: None,
            held: None,
            carried: None,
            call: Some(Call::Named {
                name: served.function,
                input,
            }),
        };
        let started = self
            .group
            .start(Some(&self.process), &served.command, setup);
        let process = started.map_err(|stopped| failed(&stopped))?;
        let _unwanted = KillOnDrop(&self.group, process.id);
        match process.ending.wait().await {
            ProcessEnding::Ended(Ending::Exited(0)) => {
                Ok(process.result.lock().take().unwrap_or_default().to_string())
            }
            ProcessEnding::Ended(Ending::Exited(code)) => Err(match process.result.lock().take() {
                Some(error) => failed(&error),
                None => failed(&format_args!("it exited with {code}")),
            }),
            ProcessEnding::Ended(
                Ending::ToolFailed(why) | Ending::BadCall(why) | Ending::Trapped(why),
            ) => Err(failed(why)),
            ProcessEnding::Killed(_) => Err(failed(&"it was killed")),
        }
    }
}

impl Drop for KillOnDrop<'_> {
    fn drop(&mut self) {
        self.0.kill(self.1, SIGKILL);
    }
}
