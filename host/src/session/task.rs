//! What to run, and how to talk to it.

use super::{commands::Offered, resume::Origin, stdin::Source, stdout::Sink};
use crate::{policy::Policy, program::Program};
use futures::future::BoxFuture;
use std::{fmt, io::IsTerminal, sync::Arc};
use tokio::io::{AsyncRead, AsyncWrite};
use wasmhost_outside::{
    audit::StateDir, mounts::GuardedPaths, oversight::Approver, tokens::TokenProvider, tools::Tool,
};
use wasmhost_protocol::seam::{Call, Terminals};

/// One program under one policy, for [`Host::run`](crate::Host::run).
///
/// Unless told otherwise the guest has no arguments and an empty stdin, and its stdout and stderr
/// are captured in the report.
#[must_use = "a task does nothing until it is passed to `Host::run`"]
pub struct Task {
    pub(super) program: Program,
    pub(super) policy: wasmhost_policy::Policy,
    /// `None` runs the program as a command.
    pub(crate) call: Option<Call>,
    pub(super) tools: Vec<Tool>,
    pub(super) approver: Option<Approver>,
    pub(super) token_providers: Vec<TokenProvider>,
    pub(super) labels: Vec<String>,
    pub(super) args: Vec<String>,
    pub(super) trigger: Option<String>,
    pub(super) traceparent: Option<String>,
    /// Who has started it, by the word of a shared server.
    pub(crate) caller: Option<String>,
    /// The programs that its server offers, and that its guest can use too.
    pub(crate) offered: Arc<[Offered]>,
    pub(super) stdin: Source,
    pub(super) stdout: Sink,
    pub(super) stderr: Sink,
    /// Which streams the guest is told are terminals.
    pub(super) terminals: Terminals,
    pub(super) cancel: Option<BoxFuture<'static, ()>>,
    /// Paths to hide or protect beyond those of the policy, such as the file for `--report`.
    pub(crate) guarded: GuardedPaths,
    /// The real path at which a parent task found its script.
    pub(super) script_file: Option<String>,
    /// The whole run counts as one step, so `limits.step` ends it.
    pub(crate) is_one_step: bool,
    pub(super) chore: Option<Chore>,
    pub(super) origin: Option<Origin>,
}

/// For a session that wasmhost runs for itself, to prepare packages.
pub(super) struct Chore {
    /// In place of the host's, so that its log is not taken for one of the user's.
    pub(super) state: Arc<StateDir>,
    pub(super) packages: Option<Arc<cap_std::fs::Dir>>,
}

impl Task {
    /// There is no task without a policy. [`Policy::default`] grants nothing.
    pub fn new(program: &Program, policy: &Policy) -> Self {
        Self {
            program: program.clone(),
            policy: policy.parsed.clone(),
            call: None,
            tools: Vec::new(),
            approver: None,
            token_providers: Vec::new(),
            labels: Vec::new(),
            args: Vec::new(),
            trigger: None,
            traceparent: None,
            caller: None,
            offered: Arc::default(),
            stdin: Source::Bytes(Default::default()),
            stdout: Sink::Capture,
            stderr: Sink::Capture,
            terminals: Terminals::default(),
            cancel: None,
            guarded: GuardedPaths::default(),
            script_file: None,
            is_one_step: false,
            chore: None,
            origin: None,
        }
    }

    /// The same for a fork, but for what cannot be shared: the streams, and the signal to cancel.
    pub(super) fn twin(&self) -> Self {
        Self {
            tools: self.tools.clone(),
            approver: self.approver.clone(),
            token_providers: self.token_providers.clone(),
            args: self.args.clone(),
            trigger: self.trigger.clone(),
            traceparent: self.traceparent.clone(),
            caller: self.caller.clone(),
            offered: self.offered.clone(),
            guarded: self.guarded.clone(),
            ..Self::new(
                &self.program,
                &Policy {
                    parsed: self.policy.clone(),
                },
            )
        }
    }

    /// Adds arguments, after the program's name.
    pub fn args(mut self, args: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    /// Calls the tool or exported function `name` in place of the program's `main`. `input` is an
    /// object with one member for each parameter, and the result is in
    /// [`Report::result`](crate::Report::result).
    ///
    /// A tool that fails, or a function that returns an `err`, counts as exit code 1, so by default
    /// its changes are discarded.
    pub fn call(mut self, name: impl Into<String>, input: serde_json::Value) -> Self {
        self.call = Some(Call::Named {
            name: name.into(),
            input,
        });
        self
    }

    /// Offers `tool` to this session and its sub-tasks, in place of any of that name that the host
    /// has. The policy still has to grant it.
    pub fn tool(mut self, tool: Tool) -> Self {
        self.tools.push(tool);
        self
    }

    /// Puts the questions of this session and its sub-tasks to `approver`, in place of the host's.
    pub fn approver(mut self, approver: Approver) -> Self {
        self.approver = Some(approver);
        self
    }

    /// Offers `provider` to this session, in place of any of that name that the host has.
    pub fn token_provider(mut self, provider: TokenProvider) -> Self {
        // The first provider of a name is the one used, so a later call overrides an earlier one.
        self.token_providers.insert(0, provider);
        self
    }

    /// Starts the session with these flow labels.
    ///
    /// Whenever an earlier session's output goes into this one, pass on that session's
    /// [`Report::labels`](crate::Report::labels).
    pub fn labels(mut self, labels: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.labels.extend(labels.into_iter().map(Into::into));
        self
    }

    /// Puts the session into the caller's trace, once its log is exported. `traceparent` is the header of
    /// W3C Trace Context. One that is malformed is ignored with a warning.
    pub fn traceparent(mut self, traceparent: impl Into<String>) -> Self {
        self.traceparent = Some(traceparent.into());
        self
    }

    /// Says what caused this run, such as `schedule:nightly`. The log and each change carry it.
    pub fn trigger(mut self, trigger: impl Into<String>) -> Self {
        self.trigger = Some(trigger.into());
        self
    }

    /// Gives the guest these bytes as its stdin.
    pub fn stdin(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        (self.stdin, self.terminals.stdin) = (Source::Bytes(bytes.into().into()), false);
        self
    }

    /// Streams the guest's stdin from `reader`, as the guest asks for it.
    pub fn stdin_from(mut self, reader: impl AsyncRead + Send + 'static) -> Self {
        (self.stdin, self.terminals.stdin) = (Source::Reader(Box::pin(reader)), false);
        self
    }

    /// Streams the guest's stdout to `writer`, byte for byte, and not into the report.
    pub fn stdout_to(mut self, writer: impl AsyncWrite + Send + 'static) -> Self {
        (self.stdout, self.terminals.stdout) = (Sink::Writer(Box::pin(writer)), false);
        self
    }

    /// Streams the guest's stderr to `writer`, byte for byte, and not into the report.
    pub fn stderr_to(mut self, writer: impl AsyncWrite + Send + 'static) -> Self {
        (self.stderr, self.terminals.stderr) = (Sink::Writer(Box::pin(writer)), false);
        self
    }

    /// Connects all three streams to this process's own. On a terminal, control sequences other
    /// than colour are escaped.
    pub fn inherit_stdio(mut self) -> Self {
        self.terminals = Terminals {
            stdin: std::io::stdin().is_terminal(),
            stdout: std::io::stdout().is_terminal(),
            stderr: std::io::stderr().is_terminal(),
        };
        self.stdin = Source::Process(None);
        self.stdout = Sink::process(rustix::stdio::stdout(), self.terminals.stdout);
        self.stderr = Sink::process(rustix::stdio::stderr(), self.terminals.stderr);
        self
    }

    /// After [`Self::inherit_stdio`], keeps this process's stdout free for something else.
    #[cfg(feature = "cli")]
    pub(crate) fn stdout_to_stderr(mut self) -> Self {
        self.terminals.stdout = self.terminals.stderr;
        self.stdout = Sink::process(rustix::stdio::stderr(), self.terminals.stderr);
        self
    }

    /// Stops the session when `signal` completes.
    /// It then applies nothing, and still returns its report.
    pub fn cancel_on(mut self, signal: impl Future + Send + 'static) -> Self {
        self.cancel = Some(Box::pin(async { _ = signal.await }));
        self
    }
}

impl fmt::Debug for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Task")
            .field("program", &self.program)
            .field("args", &self.args)
            .field("trigger", &self.trigger)
            .finish_non_exhaustive()
    }
}
