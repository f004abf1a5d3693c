//! The one interface between the inside, where the guest runs, and the outside, which holds secrets,
//! keys, the network and the right to write real files.
//!
//! Only plain data crosses it, and the outside judges all of that for itself.

mod guest_api;
mod http;

pub(crate) use self::http::{Body, HttpFailure, Request, Response, Timeouts, content_length};
pub(crate) use guest_api::{
    Definition, Note, Refusal, TaskFailure, TaskOutcome, TaskProgram, TaskRequest, ToolFailure,
};

use crate::{
    control::Stopped,
    entry::{Edit, Identity},
    policy::{Denial, FileRules, Mark, Payloads},
};
use bytes::Bytes;
use cap_std::fs::Dir;
use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};
use std::{
    sync::Arc,
    task::{Context, Poll},
};

pub(crate) const MAX_PROGRAM_BYTES: u64 = 256 << 20;

/// All that the inside can ask for.
pub(crate) trait Outside: Send + Sync {
    /// Logs one host call. `fields` are the members of its JSON record, from `"call"` on.
    fn record_call(&self, ns: u64, fields: &[u8]) -> Result<(), Stopped>;

    fn record_denial(&self, denial: Denial);

    /// The labels that the session holds now.
    fn labels(&self) -> Arc<[Mark]>;

    /// Marks the session, because of what `source` names.
    fn add_label(&self, label: &str, source: &str);

    /// The next bytes of stdin, never empty, or `None` at its end.
    fn poll_input(&self, cx: &mut Context<'_>) -> Poll<Option<Bytes>>;

    /// Ready once the stream can take more: `true`, or `false` if its reader has gone.
    fn poll_output(&self, stream: Output, cx: &mut Context<'_>) -> Poll<bool>;

    fn write_output(&self, stream: Output, bytes: &[u8]) -> Result<(), Stopped>;

    /// Judges `request` before it returns, so that a denial is on record even if nobody waits for the answer.
    fn send(&self, request: Request) -> BoxFuture<'static, Result<Response, HttpFailure>>;

    fn record_note(&self, note: Note) -> Result<(), Stopped>;

    /// The policy in the guest's terms, as JSON.
    fn describe_policy(&self) -> BoxFuture<'_, String>;

    /// What is left of each budget that has a limit.
    fn budget(&self) -> BoxFuture<'_, Vec<(String, u64)>>;

    fn last_refusal(&self) -> BoxFuture<'_, Option<Refusal>>;

    /// The embedder's functions that the policy grants.
    fn list_tools(&self) -> BoxFuture<'_, Vec<Definition>>;

    /// Judges and starts the call before it returns. Dropping the future cancels the call.
    fn call_tool(&self, name: String, input: String) -> BoxFuture<'static, Result<String, ToolFailure>>;

    /// The source of the next step, or `None` once the session is closed.
    fn next_step(&self) -> BoxFuture<'_, Option<String>>;

    fn finish_step(&self, result: StepResult) -> BoxFuture<'_, Result<(), Stopped>>;

    /// Gives the future of the sub-task's outcome. Dropping that cancels the sub-task.
    fn start_task(
        &self,
        request: TaskRequest,
        layer: Arc<dyn Layer>,
    ) -> BoxFuture<'_, Result<BoxFuture<'static, TaskOutcome>, TaskFailure>>;
}

/// A session's staged files, as one of its sub-tasks needs them.
pub(crate) trait Layer: Send + Sync {
    /// How the view differs from the real directories, under the directories `roots` and on the way to them.
    /// Each edit is laid over those before it, and each file is staged under its [`lending_number`].
    /// `None` if a root is not a directory.
    fn lend(&self, roots: Vec<String>) -> BoxFuture<'_, Option<Vec<Edit>>>;

    /// Takes in all of the sub-task's edits, or none. Their bytes are in the session's staging directory, each
    /// under [`handed_over`].
    fn merge(&self, subtask: String, edits: Vec<Edit>) -> BoxFuture<'_, Result<(), NotMerged>>;
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum NotMerged {
    /// This real path has changed since the sub-task was given it.
    Conflict(String),
    /// The session is over.
    Stopped,
}

/// The name on a sub-task's shelf of a file that its parent has staged.
pub(crate) fn lent(blob: usize) -> String {
    format!("lent-{blob}")
}

/// A session lends its own staged files under even numbers, and those that it was lent itself under odd ones.
pub(crate) fn lending_number(blob: usize, was_lent: bool) -> usize {
    blob * 2 + usize::from(was_lent)
}

/// The name of the file with that number in the lender's staging directory, or if the number is odd, on its shelf.
pub(crate) fn lender_name(number: usize) -> String {
    if number % 2 == 1 { lent(number / 2) } else { (number / 2).to_string() }
}

/// The name in the parent's staging directory of a file that a sub-task has staged.
pub(crate) fn handed_over(subtask: &str, blob: usize) -> String {
    format!("{subtask}-{blob}")
}

/// What can be done with a program, as the outside knows it. It never has to load the code to tell.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Surface {
    pub(crate) is_command: bool,
    pub(crate) is_preview1: bool,
    /// Where another interpreter would want a file.
    pub(crate) asks_for_script: bool,
    pub(crate) has_tools: bool,
    pub(crate) exports: Vec<crate::call::Export>,
}

/// What the inside is given at the start.
#[derive(Default)]
pub(crate) struct Setup {
    /// `None` runs the command.
    pub(crate) call: Option<Call>,
    pub(crate) script: Option<Script>,
    pub(crate) args: Vec<String>,
    pub(crate) env: Vec<(String, String)>,
    pub(crate) terminals: Terminals,
    pub(crate) payloads: Payloads,
    pub(crate) files: FileSetup,
}

/// What an interpreter is to run.
#[derive(Serialize, Deserialize)]
pub(crate) struct Script {
    /// Where the guest sees its file, or just a name.
    pub(crate) path: String,
    pub(crate) source: Bytes,
    pub(crate) dialect: String,
    /// The interpreter reads it from `path`, so it has to be put there first.
    pub(crate) needs_file: bool,
    pub(crate) has_steps: bool,
}

/// How a step went, in the guest's words. Each is empty if there is none.
#[derive(Serialize, Deserialize)]
pub(crate) struct StepResult {
    pub(crate) shown: String,
    pub(crate) json: String,
    pub(crate) error: String,
}

/// What to call in place of the command.
#[derive(Debug)]
pub(crate) enum Call {
    /// A tool or an exported function, and its arguments by name.
    Named {
        name: String,
        input: serde_json::Value,
    },
    ListTools,
}

#[derive(Default, Clone)]
pub(crate) struct FileSetup {
    pub(crate) rules: Arc<FileRules>,
    /// The guest sets its own working directory, so every path that it sends is absolute.
    pub(crate) sends_absolute_paths: bool,
    /// The outermost granted directories, by real path. The inside only reads them.
    pub(crate) roots: Vec<(String, Arc<Dir>)>,
    /// Files and directories that stay hidden under any name, such as a hard link to a token's file.
    pub(crate) hidden: Vec<Identity>,
    /// Where staged bytes go. Absent when there can be none, or there is a `stager`.
    pub(crate) staging: Option<Arc<Dir>>,
    pub(crate) stager: Option<Stager>,
    /// For a sub-task, what its parent has changed so far. The bytes are on the `shelf`, under [`lent`].
    pub(crate) lent: Vec<Edit>,
    /// Apart from `staging`, because these are the parent's own files under second names, and only to be read.
    pub(crate) shelf: Option<Arc<Dir>>,
    /// How real files are opened where the inside cannot do it itself. It takes a real path.
    pub(crate) opener: Option<Opener>,
}

/// Makes the staging directory when it is first needed. Dropping it deletes that.
pub(crate) type Stager = Arc<dyn Fn() -> std::io::Result<Dir> + Send + Sync>;
pub(crate) type Opener = Arc<dyn Fn(String) -> std::io::Result<std::fs::File> + Send + Sync>;

#[derive(Debug, Default, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Terminals {
    pub(crate) stdin: bool,
    pub(crate) stdout: bool,
    pub(crate) stderr: bool,
}

/// What the inside hands back at the end.
#[derive(Default)]
pub(crate) struct Finished {
    /// `None` if the session was stopped first.
    pub(crate) ending: Option<Ending>,
    /// What a called function returned.
    pub(crate) result: Option<serde_json::Value>,
    pub(crate) memory_bytes: u64,
    pub(crate) edits: Vec<Edit>,
    pub(crate) warning: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Ending {
    Exited(i32),
    Trapped(String),
    /// A tool said that it failed, and why.
    ToolFailed(String),
    /// The call's name or input is wrong, which only the guest could tell.
    BadCall(String),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Output {
    Stdout,
    Stderr,
}
