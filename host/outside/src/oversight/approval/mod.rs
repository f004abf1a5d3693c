//! Asking a person, while the guest and its clock wait.
//!
//! An `Approver` is whoever answers: the `terminal`, the review page at its `desk`, a command or a
//! function. `asking` puts a session's questions to it one at a time and logs them, and `question`
//! is what it is shown.

mod asking;
mod desk;
mod question;
mod terminal;

use crate::command::{Command, own_environment};
pub use asking::{Approvals, NewQuestion};
pub use desk::Desk;
use futures::future::BoxFuture;
pub use question::Question;
use std::{fmt, path::PathBuf, process::Stdio, sync::Arc};
pub use terminal::TERMINAL;
use wasmhost_policy::{Error, ErrorKind, Result, text};
use wasmhost_protocol::record::Answer;

/// Whoever answers a session's questions. Give it to `HostBuilder::approver` or
/// `Task::approver`. Cheap to clone.
///
/// A session and its sub-tasks ask one question at a time. With no approver, or after a panic or
/// `approval.timeout`, the answer is no.
///
/// ```
/// # mod wasmhost { pub use {wasmhost_outside::*, wasmhost_protocol::record::QuestionKind}; }
/// use wasmhost::{Approver, Question, QuestionKind};
///
/// let tools_only = Approver::new(|question: Question| async move { question.kind == QuestionKind::Tool });
/// ```
#[derive(Clone)]
#[warn(missing_docs)]
pub struct Approver {
    /// For the log.
    name: &'static str,
    function: Arc<dyn Fn(Question) -> BoxFuture<'static, Result<Answer>> + Send + Sync>,
    /// The words of its command and where that runs, if it has one.
    command: Option<(Vec<String>, PathBuf)>,
}

#[warn(missing_docs)]
impl Approver {
    /// `function` returns an [`Answer`], or a `bool` for this once. Its future is dropped if the
    /// session ends first.
    pub fn new<A: Into<Answer>, F>(function: impl Fn(Question) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = A> + Send + 'static,
    {
        Self::named("library", move |question| {
            let answering = function(question);
            async move { Ok(answering.await.into()) }
        })
    }

    /// Asks on the process's controlling terminal, never on stdin. With no terminal, the answer is
    /// no.
    pub fn terminal() -> Self {
        Self::named("terminal", terminal::ask)
    }

    /// Asks on the page of `wasmhost review`, which has to run as the same user, on the session's
    /// state directory. It may start after the question has been put.
    pub fn review_page() -> Self {
        Self::named("review page", desk::ask)
    }

    /// Runs `line` with `sh` in the present working directory, with the question as JSON on stdin.
    /// Exit 0 means yes: for the rest of the session if it printed `session`, and otherwise once.
    pub fn command(line: impl Into<String>) -> Self {
        // A shell runs an empty line with success, which would be a yes to everything.
        let line = Some(line.into())
            .filter(|line| !line.trim().is_empty())
            .unwrap_or_else(|| "exit 127".to_owned());
        let words = vec!["/bin/sh".to_owned(), "-c".to_owned(), line];
        let command = (
            words,
            std::env::current_dir().unwrap_or_else(|_| "/".into()),
        );
        let for_each = command.clone();
        let function = move |question: Question| {
            let (words, directory) = for_each.clone();
            async move {
                // The approver may print what it gets, and the guest chose much of that.
                let json = text::inert_json(&serde_json::json!(question).to_string()) + "\n";
                let command = Command {
                    words: &words,
                    directory: &directory,
                };
                let output = command
                    .run(&own_environment(), json.as_bytes(), Stdio::inherit())
                    .await;
                let output = output.map_err(|cause| {
                    Error::new(ErrorKind::Host, cause.to_string()).caused_by(cause)
                })?;
                match output.status.code() {
                    Some(0) if output.stdout.trim_ascii().eq_ignore_ascii_case(b"session") => {
                        Ok(Answer::Session)
                    }
                    // The shell could not run it, or a signal ended it. That is a failure, not a
                    // no.
                    Some(126 | 127) | None => Err(Error::new(
                        ErrorKind::Host,
                        format!("the approver did not run to its end ({})", output.status),
                    )),
                    Some(code) => Ok((code == 0).into()),
                }
            }
        };
        Self {
            command: Some(command),
            ..Self::named("command", function)
        }
    }

    /// An approver that can fail. The log gives `name` as who answered.
    #[doc(hidden)]
    pub fn named<F>(
        name: &'static str,
        function: impl Fn(Question) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Answer>> + Send + 'static,
    {
        Self {
            name,
            function: Arc::new(move |question| Box::pin(function(question))),
            command: None,
        }
    }

    /// The command that answers, if there is one, so that its files can be kept from guests.
    pub(crate) fn program(&self) -> Option<Command<'_>> {
        self.command
            .as_ref()
            .map(|(words, directory)| Command { words, directory })
    }
}

impl fmt::Debug for Approver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Approver").field(&self.name).finish()
    }
}
