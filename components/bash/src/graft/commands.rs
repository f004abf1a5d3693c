//! Runs a command between its redirections, and delivers what it printed.

use super::{
    super::Interpreter,
    BROKEN_PIPE, INTERRUPTED, Pending, Running, is_interrupted,
    redirections::{Undo, shown},
    running::{command_line, quoted, running, within},
    system, to_bytes,
};
use crate::{
    ControlFlow, Error, ExecResult, Result, StreamData,
    builtins::BASH_BUILTIN_NAMES,
    parser::{
        Command, CommandList, CompoundCommand, ListOperator, Redirect, SimpleCommand, Span, Word,
        WordPart,
    },
};
use futures_util::future::{Either, select};
use std::{
    future::Future,
    io,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
};

/// How many commands run before jobs and the other stages of a pipeline get a turn.
const COMMANDS_PER_TURN: u32 = 256;

impl Interpreter {
    /// An interrupt or an error comes back as an `exit`, which every subshell and function cleans up after.
    pub(in super::super) fn execute_command<'a>(
        &'a mut self,
        command: &'a Command,
    ) -> Pending<'a, Result<ExecResult>> {
        static COMMANDS: AtomicU32 = AtomicU32::new(1);
        Box::pin(async move {
            if COMMANDS.fetch_add(1, Ordering::Relaxed) % COMMANDS_PER_TURN == 0 {
                system().give_way().await;
            }
            if self.must_stop() {
                return Ok(exit(INTERRUPTED));
            }
            if !self.subst_stderr.is_empty() {
                self.deliver(&mut ExecResult::default(), None).await;
            }
            let regrouped = regroup_jobs(command);
            let command = regrouped.as_deref().unwrap_or(command);
            let substitutions = self.graft.substitutions.len();
            let outer = std::mem::replace(&mut self.graft.typed_line, globbing_line(command));
            let result = if self.graft.typed_line.is_some() {
                within(
                    self.running(String::new(), false),
                    self.stock_execute_command(command),
                )
                .await
            } else {
                self.stock_execute_command(command).await
            };
            self.graft.typed_line = outer;
            let mut result = result.unwrap_or_else(|error| self.fatal(&error));
            self.deliver(&mut result, None).await;
            if self.graft.substitutions.len() > substitutions {
                self.end_substitutions(substitutions).await;
            }
            Ok(if self.must_stop() {
                exit(INTERRUPTED)
            } else {
                result
            })
        })
    }

    pub(in super::super) fn execute_dispatched_command<'a>(
        &'a mut self,
        name: &'a str,
        args: Vec<String>,
        command: &'a SimpleCommand,
        _stdin: Option<StreamData>,
    ) -> Pending<'a, Result<ExecResult>> {
        Box::pin(async move {
            if self.must_stop() {
                return Ok(exit(INTERRUPTED));
            }
            if !self.subst_stderr.is_empty() {
                self.deliver(&mut ExecResult::default(), None).await;
            }
            let (mut line, mut undo) = (command_line(name, &args), Undo::default());
            let is_function = self.scoped.functions.contains_key(name);
            let is_exec = !is_function && (name == "exec" || name == "command" && args == ["exec"]);
            let keeps_redirections = is_exec && args.iter().all(|arg| arg == "exec" || arg == "--");
            if !is_function && name == "export" && args.first().is_some_and(|flags| flags == "-f") {
                self.graft.exported_functions.extend_from_slice(&args[1..]);
            }
            let mut failed = Ok(None);
            if !command.redirects.is_empty() {
                failed = Box::pin(self.redirect(&command.redirects, &mut line, &mut undo)).await;
            }
            let result = match failed.transpose() {
                Some(failed) => failed,
                None if keeps_redirections => return Ok(ExecResult::default()),
                None => {
                    let is_program = !is_function
                        && !BASH_BUILTIN_NAMES.contains(&name)
                        && self.builtins.contains_key(name);
                    let bare = no_command();
                    let running = self.running(line, is_program);
                    let inner = self.execute_dispatched_command_inner(name, args, &bare, None);
                    within(running, inner).await
                }
            };
            let mut result = self.finish(result, undo).await?;
            if let (true, ControlFlow::Return(status)) = (is_exec, &result.control_flow) {
                result = exit(*status);
            }
            Ok(result)
        })
    }

    pub(in super::super) fn execute_compound_with_redirects<'a>(
        &'a mut self,
        compound: &'a CompoundCommand,
        redirects: &'a [Redirect],
    ) -> Pending<'a, Result<ExecResult>> {
        Box::pin(async move {
            let mut undo = Undo::default();
            let mut failed = Ok(None);
            if !redirects.is_empty() {
                if let Some(line) = Self::compound_end_line(compound) {
                    self.current_line = line;
                }
                failed = Box::pin(self.redirect(redirects, &mut "{ … }".into(), &mut undo)).await;
            }
            let result = match failed.transpose() {
                Some(failed) => failed,
                None => self.execute_compound(compound).await,
            };
            self.finish(result, undo).await
        })
    }

    pub(in super::super) fn null_command_outcome<'a>(
        &'a mut self,
        own_error: Option<ExecResult>,
        status: i32,
        redirects: &'a [Redirect],
    ) -> Pending<'a, Result<ExecResult>> {
        Box::pin(async move {
            let mut undo = Undo::default();
            let failed = self
                .redirect(redirects, &mut String::new(), &mut undo)
                .await;
            let result = (failed.transpose())
                .unwrap_or_else(|| Ok(own_error.unwrap_or(ExecResult::with_code("", status))));
            let result = self.finish(result, undo).await?;
            self.last_exit_code = result.exit_code;
            Ok(result)
        })
    }

    async fn finish(&mut self, mut result: Result<ExecResult>, undo: Undo) -> Result<ExecResult> {
        if let Ok(result) = &mut result {
            self.deliver(result, None).await;
        }
        self.undo(undo);
        result
    }

    /// Moves the output from `result` to the descriptors. A closed pipe ends the shell, unless it was `program` that
    /// wrote.
    pub(super) async fn deliver(&mut self, result: &mut ExecResult, program: Option<&str>) {
        if self.subst_stderr.is_empty() && result.stdout.is_empty() && result.stderr.is_empty() {
            return;
        }
        Box::pin(async {
            let queued = std::mem::take(&mut self.subst_stderr);
            let _ = self.write(2, queued.as_bytes()).await;
            let stdout = std::mem::take(&mut result.stdout);
            let is_textual = program.is_none()
                || running().is_some_and(|it| it.is_textual.load(Ordering::Relaxed));
            let stdout = if is_textual {
                to_bytes(stdout.as_bytes())
            } else {
                stdout.as_bytes().into()
            };
            match self.write(1, &stdout).await {
                Ok(()) => {}
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
                    result.exit_code = BROKEN_PIPE;
                    if program.is_none() {
                        result.control_flow = ControlFlow::Exit(BROKEN_PIPE);
                    }
                }
                Err(error) => {
                    result.exit_code = 1;
                    result.stderr.push_str(&match program {
                        Some(name) => format!("{name}: write error: {error}\n"),
                        None => self.diag(format!(
                            "{}: write error: {error}\n",
                            self.last_command_name
                        )),
                    });
                }
            }
            let _ = self
                .write(2, std::mem::take(&mut result.stderr).as_bytes())
                .await;
        })
        .await;
    }

    pub(super) async fn write(&self, number: i32, bytes: &[u8]) -> io::Result<()> {
        match self.fd(number) {
            _ if bytes.is_empty() => Ok(()),
            Some(stream) => (self.unless_interrupted(stream.write(bytes)).await).unwrap_or(Ok(())),
            None => Err(io::Error::other("Bad file descriptor")),
        }
    }

    pub(super) fn running(&self, line: String, is_program: bool) -> Arc<Running> {
        let umask = self.scoped.variables.get("_UMASK");
        Arc::new(Running {
            line: self.graft.typed_line.clone().unwrap_or(line),
            fds: Arc::clone(&self.graft.fds),
            umask: umask
                .and_then(|mask| u32::from_str_radix(mask, 8).ok())
                .unwrap_or(0o022),
            is_program,
            ..Running::default()
        })
    }

    pub(super) fn must_stop(&self) -> bool {
        is_interrupted() && !self.graft.is_background
    }

    /// `future` must leave the interpreter in order if it is dropped.
    pub(super) fn unless_interrupted<F: Future>(
        &self,
        future: F,
    ) -> impl Future<Output = Option<F::Output>> + use<F> {
        racing(self.graft.is_background, future)
    }

    pub(super) fn fatal(&mut self, error: &Error) -> ExecResult {
        self.memory_limit_error = None;
        let mut result = exit(1);
        if !self.must_stop() {
            result.stderr = self.diag(format!("{error}\n")).into();
        }
        result
    }
}

pub(super) async fn racing<F: Future>(is_background: bool, future: F) -> Option<F::Output> {
    if is_background {
        return Some(future.await);
    }
    match select(pin!(future), system().interruption()).await {
        Either::Left((output, _)) => Some(output),
        Either::Right(_) => None,
    }
}

/// bashkit wants a command even when its words are expanded and its redirections are open.
pub(super) fn no_command() -> SimpleCommand {
    SimpleCommand {
        name: Word::literal(""),
        args: Vec::new(),
        redirects: Vec::new(),
        assignments: Vec::new(),
        span: Span::new(),
    }
}

fn exit(status: i32) -> ExecResult {
    ExecResult {
        exit_code: status,
        control_flow: ControlFlow::Exit(status),
        ..ExecResult::default()
    }
}

/// The text of a command that may list directories before its words are known.
fn globbing_line(command: &Command) -> Option<String> {
    let globs = |word: &Word| {
        let is_pattern =
            |part: &WordPart| matches!(part, WordPart::Literal(text) if text.contains('*'));
        word.has_unquoted_glob || !word.quoted && word.parts.iter().any(is_pattern)
    };
    let typed = |word: &Word| match &word.parts[..] {
        [WordPart::Literal(text)] if !globs(word) => quoted(text),
        _ => word.to_string(),
    };
    let mut line = match command {
        Command::Simple(simple) if simple.args.iter().any(globs) => {
            let words = [&simple.name].into_iter().chain(&simple.args).map(typed);
            let redirects = simple
                .redirects
                .iter()
                .filter_map(|redirect| shown(redirect, &typed(&redirect.target)));
            Vec::from_iter(words.chain(redirects)).join(" ")
        }
        Command::Compound(CompoundCommand::For(each), _) => {
            let words = each
                .words
                .as_ref()
                .filter(|words| words.iter().any(globs))?;
            let words: Vec<_> = words.iter().map(typed).collect();
            format!("for {} in {}", each.variable, words.join(" "))
        }
        _ => return None,
    };
    line.truncate(line.floor_char_boundary(1024));
    Some(line)
}

/// bashkit's lists are flat, so of `a && b &` it would put only `b` in the background.
fn regroup_jobs(command: &Command) -> Option<Box<Command>> {
    let Command::List(list) = command else {
        return None;
    };
    let joins = |operator: ListOperator| matches!(operator, ListOperator::And | ListOperator::Or);
    let end = 1
        + (list.rest.windows(2))
            .position(|pair| joins(pair[0].0) && pair[1].0 == ListOperator::Background)?;
    let mut list = list.clone();
    let start = (list.rest[..end].iter())
        .rposition(|(operator, _)| !joins(*operator))
        .map_or(0, |before| before + 1);
    let (rest, span) = (list.rest.drain(start..end).collect(), list.span);
    let head = match start.checked_sub(1) {
        Some(before) => &mut list.rest[before].1,
        None => &mut *list.first,
    };
    let first = Box::new(head.clone());
    *head = Command::List(CommandList { first, rest, span });
    let list = Box::new(Command::List(list));
    regroup_jobs(&list).or(Some(list))
}
