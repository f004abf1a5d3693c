//! The outside of one session, as the inside sees it.

mod processes;

use super::subtask;
use crate::session::{
    commands::{Commands, SessionParts},
    live::LiveSession,
    stdin::Source,
    stdout::OutputQueue,
    steps::Steps,
};
use bytes::Bytes;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::{Value, json};
use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU32, Ordering::Relaxed},
    },
    task::{Context, Poll},
};
use wasmhost_outside::{
    audit::{Author, Recorder, Recording, RecordingWriter},
    commit::preview,
    machine,
    net::Client,
    tools::Toolbox,
};
use wasmhost_policy::{Limit, Mark, describe_io, text::shorten, units::rounded_size};
use wasmhost_protocol::{
    call::Definition,
    control::{Control, Stop, Stopped},
    entry::Edit,
    record::Record,
    seam::{
        Delivery, FileAnswer, FileFailure, HttpFailure, InstallFailure, InstallRequest, Launch,
        Layer, Note, Notice, Output, Outside, PlainAsks, Refusal, Request, Response, StepResult,
        TaskFailure, TaskOutcome, TaskRequest, ToolAnswer, ToolFailure, Work,
    },
};

/// What the smallest output counts for, since each can become a file.
const MIN_OUTPUT_BYTES: usize = 1024;
const MAX_NOTE_BYTES: usize = 4096;
/// Larger data is logged as a payload, and is not parsed.
const MAX_NOTE_DATA_BYTES: usize = 64 << 10;

/// Answers the inside's calls, whether they come from this process or from a worker. A worker may
/// have been taken over, so nothing that arrives here is trusted.
pub(crate) struct SessionOutside {
    pub(crate) control: Arc<Control>,
    pub(crate) recorder: Arc<Recorder>,
    pub(super) recording: Option<RecordingWriter>,
    /// The recording that the guest catches up with, in a fork or a resume.
    pub(super) origin: Option<Arc<Recording>>,
    pub(super) stdin: Mutex<Source>,
    pub(crate) output: OutputQueue,
    /// What has been displayed since the last step's result.
    pub(crate) displayed: Mutex<Vec<crate::Output>>,
    pub(super) client: Arc<Client>,
    pub(super) toolbox: Arc<Toolbox>,
    pub(crate) live: Arc<LiveSession>,
    /// `None` unless the session takes steps.
    pub(crate) steps: Option<Steps>,
    /// The guest's variables, for the view that it gets of its own policy.
    pub(super) env: Vec<(String, String)>,
    /// Whether the changes so far have been published for `changes show`. It is locked while they
    /// are written, so that a worker cannot pile up such work.
    pub(super) has_preview: Arc<tokio::sync::Mutex<bool>>,
    pub(super) commands: Arc<Commands>,
    /// The process whose calls are arriving, by the word of the inside.
    pub(super) running: AtomicU32,
    /// A process that was killed has left a file half written.
    pub(super) has_cut_a_write: AtomicBool,
}

impl SessionOutside {
    /// Closes every way out, and revokes the tokens.
    pub(crate) async fn close(&self) {
        self.live.approvals.close();
        self.toolbox.close();
        // Before the client, through which a server over HTTP is told.
        if self.live.parent.is_none() {
            self.live.offer.servers.close().await;
        }
        self.client.close();
        self.live.installs.close();
        // After the ways out are closed, so that no request can start with a token that is ending.
        self.live.tokens.end(&self.recorder).await;
        // The lock waits for a preview that is being written, which would otherwise stay behind.
        if *self.has_preview.lock().await {
            preview::withdraw(&self.recorder);
        }
    }
    fn author(&self) -> Author {
        self.recorder.author(self.running.load(Relaxed))
    }

    fn write_output(&self, stream: Output, bytes: &[u8]) -> Result<(), Stopped> {
        // What fits under the limit is still passed on, before the excess stops the session.
        let room = self.control.remaining(Limit::Output);
        let total = self.output.push(stream, bytes, room);
        if let Some(recording) = self.recording.as_ref().filter(|_| !bytes.is_empty()) {
            recording.output(stream, &bytes[..room.min(bytes.len() as u64) as usize])?;
        }
        self.control.spend(Limit::Output, total, |total| {
            format!("the guest's output reached {}", rounded_size(total))
        })
    }

    fn record_note(
        &self,
        Note {
            level,
            message,
            data,
        }: Note,
    ) -> Result<(), Stopped> {
        let data = data.map(|mut json| {
            // The log's own scrubbing spares keys, and here the guest chooses them.
            self.recorder.secrets().scrub_text(&mut json);
            let parsed = Some(&json)
                .filter(|json| json.len() <= MAX_NOTE_DATA_BYTES)
                .and_then(|json| serde_json::from_str(json).ok());
            // Deeper than this, a parser would refuse the record that holds it.
            parsed
                .filter(|value| depth(value) <= 64)
                .unwrap_or_else(|| {
                    json!(self.recorder.payload(
                        &json,
                        self.live.policy.grants().audit.payloads,
                        "a note"
                    ))
                })
        });
        let (level, message) = (
            shorten(&level, 16).into_owned(),
            shorten(&message, MAX_NOTE_BYTES).into_owned(),
        );
        self.recorder.record(Record::Note {
            level,
            message,
            data,
        })
    }
}

impl PlainAsks for SessionOutside {
    fn describe_policy(&self) -> BoxFuture<'_, String> {
        Box::pin(async { self.live.policy.grants().guest_view(&self.env).to_string() })
    }

    fn budget(&self) -> BoxFuture<'_, Vec<(String, u64)>> {
        // The log's budget is not told, because denials that the guest must not learn of use it up
        // too. The others here are not spent.
        let is_told = |limit: &Limit| {
            !matches!(
                limit,
                Limit::Audit | Limit::Handles | Limit::Idle | Limit::Processes | Limit::Step
            ) && self.control.limit(*limit) != u64::MAX
        };
        let left = |limit: Limit| {
            // Time is kept in nanoseconds, and the guest is told milliseconds.
            (
                limit.to_string(),
                self.control.remaining(limit)
                    / if limit == Limit::Timeout {
                        1_000_000
                    } else {
                        1
                    },
            )
        };
        let budget = Limit::all()
            .filter(is_told)
            .map(left)
            .chain([("subtasks".to_owned(), self.live.subtasks_left())]);
        Box::pin(std::future::ready(budget.collect()))
    }

    fn last_refusal(&self) -> BoxFuture<'_, Option<Refusal>> {
        Box::pin(async { self.recorder.last_refusal() })
    }

    fn list_tools(&self) -> BoxFuture<'_, Vec<Definition>> {
        Box::pin(self.author().awaits(self.toolbox.list()))
    }

    fn call_tool(
        &self,
        name: String,
        input: String,
    ) -> BoxFuture<'static, Result<ToolAnswer, ToolFailure>> {
        self.author().does(|| self.toolbox.call(&name, input))
    }

    fn install(
        &self,
        request: InstallRequest,
    ) -> BoxFuture<'static, Result<Delivery, InstallFailure>> {
        self.author().does(|| self.live.installs.start(request))
    }

    fn display(
        &self,
        mime: String,
        data: Bytes,
    ) -> BoxFuture<'_, Result<Result<(), String>, Stopped>> {
        Box::pin(async move {
            // The empty write checks the new total.
            self.output
                .count_as_output(data.len().max(MIN_OUTPUT_BYTES));
            self.write_output(Output::Stdout, b"")?;
            let output = crate::Output::new(mime, data.into());
            Ok(output.map(|output| self.displayed.lock().push(output)))
        })
    }

    fn install_progress(&self) -> BoxFuture<'_, String> {
        Box::pin(self.live.installs.next_line())
    }

    fn list_commands(&self) -> BoxFuture<'_, Vec<String>> {
        Box::pin(async { self.commands.names() })
    }

    fn prepare_command(&self, name: String) -> BoxFuture<'_, Result<Launch, String>> {
        let parts = SessionParts {
            services: &self.live.services,
            grants: self.live.policy.grants(),
            control: &self.control,
            recorder: &self.recorder,
        };
        Box::pin(
            self.author()
                .awaits(async move { self.commands.prepare(&name, parts).await }),
        )
    }

    fn await_interrupt(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            match &self.steps {
                Some(steps) => steps.interrupted().await,
                None => std::future::pending().await,
            }
        })
    }

    fn next_step(&self) -> BoxFuture<'_, Option<Work>> {
        Box::pin(async { self.steps.as_ref()?.next(&self.control).await })
    }

    fn finish_files(&self, answer: Result<FileAnswer, FileFailure>) -> BoxFuture<'_, ()> {
        Box::pin(async {
            if let Some(steps) = &self.steps {
                steps.finish_files(answer);
            }
        })
    }

    fn finish_step(&self, result: StepResult) -> BoxFuture<'_, Result<(), Stopped>> {
        Box::pin(async {
            let Some(steps) = &self.steps else {
                return Ok(());
            };
            // A step's value counts as output. The empty write checks the new total.
            self.output
                .count_as_output(result.shown.len() + result.json.len() + result.error.len());
            self.write_output(Output::Stdout, b"")?;
            // The caller must have all of a step's output before it hears that the step is over.
            self.output.drain().await;
            steps.finish(
                result,
                &self.recorder,
                self.live.policy.grants().audit.payloads,
            )
        })
    }
}

impl Outside for SessionOutside {
    fn tell(&self, notice: Notice<'_>) -> Result<(), Stopped> {
        match notice {
            Notice::Call { ns, fields } => {
                self.recorder
                    .record_call(ns, self.running.load(Relaxed), fields)?
            }
            Notice::Denial(denial) => self.author().does(|| self.recorder.deny(denial)),
            Notice::Label { label, source } => {
                self.author().does(|| self.live.labels.add(label, source))
            }
            Notice::Origin(path) => {
                let path = path.to_owned();
                self.author()
                    .does(|| self.recorder.record(Record::Origin { path }))?
            }
            Notice::Output(stream, bytes) => self.write_output(stream, bytes)?,
            Notice::Note(note) => self.author().does(|| self.record_note(note))?,
            Notice::Running(process) => self.running.store(process, Relaxed),
            Notice::Process(process, event) => self
                .recorder
                .author(process)
                .does(|| processes::record(process, event, self))?,
            Notice::Recorded(track, piece) => {
                (self.recording.iter()).try_for_each(|recording| recording.track(track, piece))?
            }
            Notice::Checkpoint(interpreters) => self.record_checkpoint(interpreters.0)?,
            Notice::Played(played) => return Err(self.fail_to_catch_up(played)),
        }
        Ok(())
    }

    fn labels(&self) -> Arc<[Mark]> {
        self.live.labels.held()
    }

    fn poll_input(&self, cx: &mut Context<'_>) -> Poll<Option<Bytes>> {
        self.stdin.lock().poll_read(cx).map(|read| {
            // The guest would take a failed read for the end, and go on with half its input.
            let read = read.map_err(|cause| {
                self.control.stop(Stop::Failed(format!(
                    "cannot read stdin: {}",
                    describe_io(&cause)
                )))
            });
            read.ok().filter(|bytes| !bytes.is_empty())
        })
    }

    fn poll_output(&self, stream: Output, cx: &mut Context<'_>) -> Poll<bool> {
        self.output.poll_room(stream, cx)
    }

    fn send(&self, request: Request) -> BoxFuture<'static, Result<Response, HttpFailure>> {
        let author = self.author();
        Box::pin(author.awaits(author.does(|| self.client.send(request))))
    }

    fn open_code(&self, program: &str) -> std::io::Result<std::fs::File> {
        self.commands.open_code(program)
    }

    fn recorded(&self, track: u32, piece: u64) -> Result<Option<Bytes>, Stopped> {
        self.inherited_piece(track, piece)
    }

    fn show_edits(&self, edits: Vec<Edit>) -> BoxFuture<'_, ()> {
        Box::pin(async {
            let (live, mut has_preview) = (
                self.live.clone(),
                self.has_preview.clone().lock_owned().await,
            );
            // The lock moves to the thread, so it stays held even if this future is dropped.
            machine::blocking(move || {
                *has_preview = true;
                if let Err(cause) =
                    preview::publish(edits, &live.files, &live.control, &live.recorder)
                {
                    tracing::warn!(%cause, "cannot list the changes so far");
                }
            })
            .await
        })
    }

    fn start_task(
        &self,
        request: TaskRequest,
        layer: Arc<dyn Layer>,
    ) -> BoxFuture<'_, Result<BoxFuture<'static, TaskOutcome>, TaskFailure>> {
        Box::pin(
            self.author()
                .awaits(subtask::start(&self.live, request, layer)),
        )
    }
}

fn depth(value: &Value) -> usize {
    let items = value
        .as_array()
        .into_iter()
        .flatten()
        .chain(value.as_object().into_iter().flat_map(|map| map.values()));
    1 + items.map(depth).max().unwrap_or(0)
}
