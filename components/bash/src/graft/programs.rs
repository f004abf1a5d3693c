//! Gives builtins their input, and hands programs and scripts to the [`System`](super::System).

use super::{
    super::{DEFAULT_PATH, ENV_SHELL_ONLY_BUILTINS, Interpreter},
    BROKEN_PIPE, Descriptors, Fd, INTERRUPTED, PROGRAM_DIRECTORIES, Pending,
    commands::{no_command, racing},
    read_to_end, running,
    subshells::status_of,
    system, to_bytes, to_text,
};
use crate::{
    Builtin, ExecResult, Result, StreamData,
    builtins::{self, BASH_BUILTIN_NAMES, BuiltinAccess, ExecutionPlan, PlanStep},
    parser::Redirect,
};
use futures_util::future::{Either, select};
use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

/// The status of a `read -t` that ran out of time.
const TIMED_OUT: i32 = 142;

/// One run of a program.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub name: &'a str,
    pub args: &'a [String],
    shell: &'a Interpreter,
}

pub enum Outcome {
    Status(i32),
    /// It is one of bashkit's tools, which takes its input in one piece.
    Stock {
        args: Vec<String>,
        stdin: Option<Vec<u8>>,
    },
}

/// A command for a program such as `xargs` to run. What is `None` is inherited.
#[derive(Default)]
pub struct Launch {
    pub words: Vec<String>,
    pub env: Option<HashMap<String, String>>,
    pub directory: Option<PathBuf>,
    pub stdin: Option<Fd>,
    pub stdout: Option<Fd>,
}

impl<'a> Call<'a> {
    /// The exported variables.
    pub fn env(&self) -> &'a HashMap<String, String> {
        &self.shell.env
    }

    pub fn directory(&self) -> &'a Path {
        &self.shell.cwd
    }

    pub fn fds(&self) -> &'a Descriptors {
        &self.shell.graft.fds
    }

    /// How the shell begins a message of its own.
    pub fn prefix(&self) -> String {
        self.shell.diag_prefix()
    }

    /// Runs a command in a fork of the shell, which costs no process. Returns its status.
    pub fn launch(&self, launch: Launch) -> Pending<'static, i32> {
        self.shell.launch(launch)
    }
}

impl Interpreter {
    pub(super) fn launch(&self, launch: Launch) -> Pending<'static, i32> {
        let mut child = Box::new(self.fork_for_job());
        // For `xargs kill`.
        child.jobs = Arc::clone(&self.jobs);
        if let Some(env) = launch.env {
            child
                .vars_mut()
                .retain(|name, _| !self.env.contains_key(name));
            child.vars_mut().extend(env.clone());
            child.env = Arc::new(env);
        }
        if let Some(directory) = launch.directory {
            child.set_cwd(directory);
        }
        for (number, stream) in [(0, launch.stdin), (1, launch.stdout)] {
            if stream.is_some() {
                child.set_fd(number, stream);
            }
        }
        let mut words = launch.words;
        Box::pin(async move {
            let name = words.remove(0);
            if ENV_SHELL_ONLY_BUILTINS.contains(&&*name) {
                let message = format!("{name}: it is a builtin of the shell, and no program\n");
                let _ = child.write(2, message.as_bytes()).await;
                return 127;
            }
            if child.scoped.functions.contains_key(&name) {
                child.remove_function(&name);
            }
            let command = no_command();
            let result = match child.counters.push_subshell(&child.limits) {
                Ok(()) => {
                    child
                        .execute_dispatched_command(&name, words, &command, None)
                        .await
                }
                Err(error) => Err(error.into()),
            };
            let mut result = result.unwrap_or_else(|error| child.fatal(&error));
            child.deliver(&mut result, Some(&name)).await;
            status_of(Ok(result))
        })
    }

    pub(in super::super) fn execute_builtin_arc<'a>(
        &'a mut self,
        name: &'a str,
        builtin: Arc<dyn Builtin>,
        _access: BuiltinAccess,
        args: &'a [String],
        _stdin: Option<&'a StreamData>,
        _redirects: &'a [Redirect],
    ) -> Pending<'a, Result<ExecResult>> {
        match name {
            "read" | "mapfile" | "readarray" => Box::pin(self.read_into(name, builtin, args)),
            "wait" | "fg" => Box::pin(async move {
                let waited = racing(self.graft.is_background, self.wait(name, builtin, args));
                waited
                    .await
                    .unwrap_or(Ok(ExecResult::with_code("", INTERRUPTED)))
            }),
            _ if BASH_BUILTIN_NAMES.contains(&name) => self.stock(name, builtin, args, None),
            _ => Box::pin(async move {
                if let Some(path) = self.shadowing(name).await {
                    return self
                        .try_execute_script_by_path(&path, args, None, &[])
                        .await;
                }
                let ran = racing(
                    self.graft.is_background,
                    self.run_program(name, builtin, args),
                );
                Ok(ExecResult::with_code("", ran.await.unwrap_or(INTERRUPTED)))
            }),
        }
    }

    fn stock<'a>(
        &'a mut self,
        name: &'a str,
        builtin: Arc<dyn Builtin>,
        args: &'a [String],
        stdin: Option<&'a StreamData>,
    ) -> Pending<'a, Result<ExecResult>> {
        self.stock_execute_builtin_arc(name, builtin, BuiltinAccess::TrustedHost, args, stdin, &[])
    }

    /// If no job is named, bashkit would wait for those of the shells around this one too.
    async fn wait(
        &mut self,
        name: &str,
        builtin: Arc<dyn Builtin>,
        args: &[String],
    ) -> Result<ExecResult> {
        let is_option = |at: usize| args[at].starts_with('-') || at > 0 && args[at - 1] == "-p";
        if name != "wait" || !(0..args.len()).all(is_option) {
            return self.stock(name, builtin, args, None).await;
        }
        let (own, is_for_one) = (self.own_jobs(), args.iter().any(|arg| arg == "-n"));
        if own.is_empty() {
            return Ok(ExecResult::with_code("", if is_for_one { 127 } else { 0 }));
        }
        let args = [args, &own].concat();
        let mut result = self.stock(name, builtin, &args, None).await?;
        if !is_for_one {
            (result.exit_code, self.last_exit_code) = (0, 0);
        }
        Ok(result)
    }

    /// A file on the `PATH` that comes before the program of the same name.
    async fn shadowing(&self, name: &str) -> Option<String> {
        let path = self.scoped.variables.get("PATH")?;
        if path.starts_with(DEFAULT_PATH) {
            return None;
        }
        let found = self.search_path_file(name).await?;
        let is_executable = self.fs.stat(&self.cwd.join(&found)).await.ok()?.mode & 0o111 != 0;
        (is_executable && self.program_at(&found).is_none()).then_some(found)
    }

    fn program_at<'a>(&self, path: &'a str) -> Option<&'a str> {
        let (directory, name) = path.rsplit_once('/')?;
        let is_known = self.builtins.contains_key(name) && !ENV_SHELL_ONLY_BUILTINS.contains(&name);
        (PROGRAM_DIRECTORIES.contains(&directory) && (is_known || matches!(name, "bash" | "sh")))
            .then_some(name)
    }

    async fn run_program(&mut self, name: &str, builtin: Arc<dyn Builtin>, args: &[String]) -> i32 {
        let (args, stdin) = match system()
            .run(Call {
                name,
                args,
                shell: self,
            })
            .await
        {
            Outcome::Status(status) => return status,
            Outcome::Stock { args, stdin } => (args, stdin.map(StreamData::from)),
        };
        let mut result = match self.stock(name, builtin, &args, stdin.as_ref()).await {
            _ if super::is_interrupted() => return INTERRUPTED,
            Ok(result) => result,
            Err(crate::Error::Io(error)) => ExecResult::err(format!("{name}: {error}\n"), 1),
            Err(error) => ExecResult::err(format!("{name}: {error}\n"), 2),
        };
        // Some of them drop the error of a write.
        let failures = running().map(|it| std::mem::take(&mut *it.failed_changes.lock().unwrap()));
        for failure in failures.unwrap_or_default() {
            if result.exit_code == 0 || result.stderr.is_empty() {
                result.stderr.push_str(&format!("{name}: {failure}\n"));
                result.exit_code = result.exit_code.max(1);
            }
        }
        self.deliver(&mut result, Some(name)).await;
        result.exit_code
    }

    /// Runs the commands of an `awk` or a `make`.
    pub(in super::super) async fn execute_builtin_plan(
        &mut self,
        plan: ExecutionPlan,
        _redirects: &[Redirect],
    ) -> Result<ExecResult> {
        let ExecutionPlan::Driver(mut driver) = plan else {
            return self.stock_execute_builtin_plan(plan, &[]).await;
        };
        let (mut last, mut emitted) = (None, (0, 0));
        loop {
            let (command, directory, output) = match driver.next(last.take()).await? {
                PlanStep::Run { command, cwd } => (command, cwd, None),
                PlanStep::Capture { command, cwd } => {
                    (command, cwd, Some(system().buffer(Vec::new())))
                }
                PlanStep::Emit { stdout, stderr } => {
                    emitted = (emitted.0 + stdout.len(), emitted.1 + stderr.len());
                    match self.write(1, &to_bytes(stdout.as_bytes())).await {
                        Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => {
                            return Ok(ExecResult::with_code("", BROKEN_PIPE));
                        }
                        written => written?,
                    }
                    let _ = self.write(2, stderr.as_bytes()).await;
                    continue;
                }
                // It repeats what has been emitted.
                PlanStep::Done(mut result) => {
                    result.stdout = result.stdout.suffix_from(emitted.0);
                    result.stderr = result.stderr.suffix_from(emitted.1);
                    return Ok(result);
                }
            };
            let mut env = (*self.env).clone();
            env.extend(command.assignments);
            let launched = self.launch(Launch {
                words: [command.name].into_iter().chain(command.args).collect(),
                env: Some(env),
                directory,
                stdin: command
                    .stdin
                    .map(|stdin| system().buffer(to_bytes(stdin.as_bytes()).into())),
                stdout: output.clone(),
            });
            let mut result = ExecResult::with_code("", launched.await);
            if let Some(output) = output {
                result.stdout = to_text(&read_to_end(&output).await?).into();
            }
            last = Some(result);
        }
    }

    /// `read` takes one record and leaves the rest, and `mapfile` takes all.
    async fn read_into(
        &mut self,
        name: &str,
        builtin: Arc<dyn Builtin>,
        args: &[String],
    ) -> Result<ExecResult> {
        let mut args = args.to_vec();
        let valued = if name == "read" { "dinNptu" } else { "dnOsuCc" };
        let number = replace_value(&mut args, valued, 'u', Some("0")).unwrap_or("0".into());
        let Some(stream) = number.parse().ok().and_then(|number| self.fd(number)) else {
            let message =
                format!("{name}: {number}: invalid file descriptor: Bad file descriptor\n");
            return Ok(ExecResult::err(self.diag(message), 1));
        };
        let limit = replace_value(&mut args, valued, 't', None)
            .and_then(|seconds| Duration::try_from_secs_f64(seconds.parse().ok()?).ok());
        let (mut bytes, mut timed_out) = (Vec::new(), false);
        let fill = Box::pin(async {
            loop {
                // The record is whole if a further byte would not be a part of it.
                bytes.push(b'x');
                let used = builtins::read_consumed_len(&bytes, &args);
                bytes.pop();
                if name == "read" && used <= bytes.len() {
                    stream.unread(bytes.split_off(used));
                    return Ok(());
                }
                match stream.read().await? {
                    chunk if chunk.is_empty() => return std::io::Result::Ok(()),
                    chunk if bytes.is_empty() => bytes = chunk,
                    chunk => bytes.extend(chunk),
                }
            }
        });
        let limit = limit.map_or(Box::pin(std::future::pending()) as Pending<()>, |limit| {
            system().sleep(limit)
        });
        match self.unless_interrupted(select(fill, limit)).await {
            Some(Either::Left((Ok(()), _))) => {}
            Some(Either::Left((Err(error), _))) => {
                let message = self.diag(format!("{name}: read error: {number}: {error}\n"));
                return Ok(ExecResult::err(message, 1));
            }
            Some(Either::Right(_)) => timed_out = true,
            None => return Ok(ExecResult::with_code("", INTERRUPTED)),
        }
        let mut result = self
            .stock(name, builtin, &args, Some(&to_text(&bytes).into()))
            .await?;
        if timed_out {
            result.exit_code = TIMED_OUT;
        }
        Ok(result)
    }

    pub(in super::super) async fn select_line_from_terminal(
        &mut self,
        menu: &StreamData,
    ) -> Result<Option<String>> {
        let _ = self.write(2, menu.as_bytes()).await;
        let read = Arc::clone(&self.builtins["read"]);
        let result = self.read_into("read", read, &["-r".to_owned()]).await?;
        Ok((result.exit_code == 0).then(|| self.expand_variable("REPLY")))
    }

    pub(in super::super) fn has_terminal(&self) -> bool {
        true
    }

    pub(in super::super) async fn execute_shell(
        &mut self,
        name: &str,
        args: &[String],
        _stdin: Option<StreamData>,
        _redirects: &[Redirect],
    ) -> Result<ExecResult> {
        let mut script = None;
        if let (Ok((None, None, ..)), Some(stdin)) =
            (Self::parse_shell_args(name, args), self.fd(0))
        {
            let read = self.unless_interrupted(read_to_end(&stdin)).await;
            script = read.transpose()?.map(|bytes| to_text(&bytes).into());
        }
        // It keeps its parent's `$BASHPID`, but not the jobs.
        let started = std::mem::take(&mut self.graft.started_jobs);
        let result = self
            .execute_shell_unredirected(name, args, script, &[])
            .await;
        self.graft.started_jobs = started;
        result
    }

    pub(in super::super) fn try_execute_script_by_path<'a>(
        &'a mut self,
        path: &'a str,
        args: &'a [String],
        _stdin: Option<StreamData>,
        _redirects: &'a [Redirect],
    ) -> Pending<'a, Result<ExecResult>> {
        Box::pin(async move {
            match self.program_at(path) {
                Some(name @ ("bash" | "sh")) => self.execute_shell(name, args, None, &[]).await,
                Some(name) if BASH_BUILTIN_NAMES.contains(&name) => {
                    self.execute_registered_builtin(name, args, None, &[]).await
                }
                Some(name) => {
                    let builtin = Arc::clone(&self.builtins[name]);
                    let ran = racing(
                        self.graft.is_background,
                        self.run_program(name, builtin, args),
                    );
                    Ok(ExecResult::with_code("", ran.await.unwrap_or(INTERRUPTED)))
                }
                None => {
                    self.stock_try_execute_script_by_path(path, args, None, &[])
                        .await
                }
            }
        })
    }

    /// Only a script for bash or sh runs in this shell.
    pub(in super::super) async fn execute_script_content(
        &mut self,
        name: &str,
        content: &str,
        args: &[String],
        _stdin: Option<StreamData>,
        _redirects: &[Redirect],
    ) -> Result<ExecResult> {
        let first = content.lines().next().unwrap_or_default();
        let words: Vec<_> = first
            .strip_prefix("#!")
            .unwrap_or("/bin/bash")
            .split_whitespace()
            .collect();
        let is_shell = |word: &str| matches!(word.rsplit('/').next(), Some("bash" | "sh"));
        let flags = match &words[..] {
            _ if first.contains('\0') => None,
            [shell, flags @ ..] if is_shell(shell) => Some(flags),
            [env, shell] if env.ends_with("/env") && is_shell(shell) => Some(&[][..]),
            _ => None,
        };
        let Some(flags) = flags else {
            let ran = self.unless_interrupted(system().spawn(Call {
                name,
                args,
                shell: self,
            }));
            return Ok(ExecResult::with_code("", ran.await.unwrap_or(INTERRUPTED)));
        };
        let words = flags.iter().copied().chain([name]).map(str::to_owned);
        let args: Vec<_> = words.chain(args.iter().cloned()).collect();
        Box::pin(self.execute_shell("bash", &args, None, &[])).await
    }
}

/// Returns the value of the option `wanted`, and puts `new` in its place. `valued` are all that have a value.
fn replace_value(
    args: &mut [String],
    valued: &str,
    wanted: char,
    new: Option<&str>,
) -> Option<String> {
    let mut index = 0;
    while let Some(arg) = args
        .get(index)
        .filter(|arg| arg.starts_with('-') && *arg != "--")
    {
        if let Some((at, flag)) = arg.char_indices().find(|(_, flag)| valued.contains(*flag)) {
            let start = if at + 1 == arg.len() { 0 } else { at + 1 };
            index += usize::from(start == 0);
            if flag == wanted {
                let holder = args.get_mut(index)?;
                let old = holder[start..].to_owned();
                holder.replace_range(start.., new.unwrap_or(&old));
                return Some(old);
            }
        }
        index += 1;
    }
    None
}
