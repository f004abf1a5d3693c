//! One shell, which keeps its state from one script to the next.

use super::{
    super::{ENV_SHELL_ONLY_BUILTINS, Interpreter, jobs},
    Descriptors, INTERRUPTED, Launch, SYSTEM, System, is_interrupted,
};
use crate::{
    Bash, Builtin, BuiltinContext, Error, ExecResult, ExecutionExtensions, ExecutionLimits,
    FileSystem, MemoryLimits, Result, SessionLimits,
    builtins::BASH_BUILTIN_NAMES,
    execution_capability::ExecutionScope,
    hooks::HookAction,
    parser::{Parser, Script},
};
use async_trait::async_trait;
use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

/// Functions, subshells and substitutions may each nest this deep. It keeps them within the stack.
const MAX_DEPTH: usize = 250;
const MAX_JOBS: usize = 1024;
/// Some mistakes in a script keep bashkit's parser in one place, and only this ends it.
const MAX_PARSER_STEPS: usize = 20_000_000;
/// bashkit adds to its limits, so the largest number would overflow.
const UNLIMITED: usize = usize::MAX / 4;

pub struct Shell {
    interpreter: Box<Interpreter>,
    has_exited: Arc<AtomicBool>,
}

pub struct Ending {
    pub status: i32,
    /// It came by `exit`.
    pub is_exit: bool,
}

/// Makes a name known to `type` and the like. The [`System`] runs it.
struct Program;

#[async_trait]
impl Builtin for Program {
    async fn execute(&self, _: BuiltinContext<'_>) -> Result<ExecResult> {
        Err(Error::Internal("it is not one of bashkit's".into()))
    }
}

impl Shell {
    /// Of bashkit's tools it keeps the `stock` ones. `system` runs the `programs`.
    pub fn new(
        system: &'static dyn System,
        fs: Arc<dyn FileSystem>,
        stock: fn(&str) -> bool,
        programs: impl Iterator<Item = String>,
        env: Vec<(String, String)>,
        directory: &str,
        fds: Descriptors,
    ) -> Self {
        SYSTEM.get_or_init(|| system);
        let has_exited = Arc::new(AtomicBool::new(false));
        let seen = Arc::clone(&has_exited);
        let mut builder = Bash::builder()
            .fs(Arc::clone(&fs))
            .rootfs(false)
            .username("guest")
            .hostname("wasmhost")
            .cwd(directory)
            .limits(limits())
            .session_limits(SessionLimits::unlimited())
            .memory_limits(memory_limits())
            .builtin_filter(move |name| BASH_BUILTIN_NAMES.contains(&name) || stock(name))
            .on_exit(Box::new(move |event| {
                seen.store(true, Ordering::Relaxed);
                HookAction::Continue(event)
            }));
        for name in programs {
            builder = builder.builtin(name, Box::new(Program));
        }
        let mut interpreter = Box::new(builder.build().interpreter);
        for (name, value) in env.iter().filter(|(name, _)| name != "PWD") {
            interpreter.set_env(name, value);
            if !Interpreter::is_internal_variable(name) && name != "IFS" {
                interpreter.set_var(name, value);
            }
        }
        // bashkit's layers over it would look at each name of each path.
        interpreter.fs = fs;
        interpreter.graft.fds = fds;
        interpreter.begin_execution_budget();
        let mut extensions = ExecutionExtensions::new();
        let _ = extensions.insert(interpreter.limits.clone());
        let _ = extensions.insert(interpreter.execution_budget.clone());
        extensions.bind(ExecutionScope::new());
        // They are for as long as the shell lives.
        std::mem::forget(interpreter.scoped_execution_extensions(extensions));
        Self {
            interpreter,
            has_exited,
        }
    }

    /// The names that it runs and that are not only a shell's, in no order.
    pub fn programs(&self) -> impl Iterator<Item = &str> {
        (self.interpreter.builtins.keys().map(String::as_str))
            .filter(|name| !ENV_SHELL_ONLY_BUILTINS.contains(name))
            .filter(|name| {
                !matches!(
                    *name,
                    ":" | "bind" | "complete" | "compopt" | "read" | "wait"
                )
            })
            .chain(["bash", "sh"])
    }

    pub fn directory(&self) -> String {
        self.interpreter.cwd.to_string_lossy().into_owned()
    }

    /// Sets `$0` and the others.
    pub fn set_arguments(&mut self, name: &str, args: Vec<String>) {
        let shell = &mut self.interpreter;
        shell.push_toplevel_positional(Some(name.to_owned()), args);
        shell
            .bash_source_stack
            .push(super::super::SourceFrame::script(name));
        shell.update_bash_source();
    }

    /// Readies it for steps, which are as the lines that a person types.
    pub fn take_steps(&mut self) {
        self.interpreter.push_toplevel_positional(None, Vec::new());
        self.interpreter.set_var("SHOPT_expand_aliases", "1");
        self.interpreter.graft.defers_exit_trap = true;
    }

    /// Jobs run while it does, and are left as they are.
    pub async fn run(&mut self, source: &str) -> Ending {
        let (mut script, error) = self.parse(source);
        let shell = &mut self.interpreter;
        if let Some(error) = error {
            let name = shell.diag_name();
            script.trailing_error =
                (error.syntax_report(&name, source)).or_else(|| Some(format!("{name}: {error}\n")));
        }
        let before = shell.last_exit_code;
        shell.line_base = 0;
        shell.set_top_level_source(&script, source);
        let jobs = Arc::clone(&shell.jobs);
        let result = jobs::with_jobs(&jobs, shell.execute_script_body(&script, true, true)).await;
        let mut result = result.unwrap_or_else(|error| shell.fatal(&error));
        shell.deliver(&mut result, None).await;
        let is_empty = script.commands.is_empty() && script.trailing_error.is_none();
        let status = if is_interrupted() {
            INTERRUPTED
        } else {
            result.exit_code & 255
        };
        shell.last_exit_code = if is_empty { before } else { status };
        let is_exit = self.has_exited.swap(false, Ordering::Relaxed) && !is_interrupted();
        Ending { status, is_exit }
    }

    /// Runs one command, as a process would that was started with these words.
    pub async fn launch(&mut self, words: Vec<String>) -> i32 {
        let jobs = Arc::clone(&self.interpreter.jobs);
        let launch = Launch {
            words,
            ..Launch::default()
        };
        jobs::with_jobs(&jobs, self.interpreter.launch(launch)).await & 255
    }

    /// Whether more lines could make `source` whole.
    pub fn is_unfinished(&self, source: &str) -> bool {
        if let (_, Some(error)) = self.parse(source) {
            let message = error.to_string();
            return ["unexpected end of", "unexpected EOF", "unterminated"]
                .iter()
                .any(|sign| message.contains(sign));
        }
        // Only an open here-document swallows this, and only a `\` at the end joins it to the last word.
        let line = source.strip_suffix('\n').unwrap_or(source);
        self.parse(&format!("{line}\n)")).1.is_none()
            || line.ends_with('\\') && self.parse(&format!("{line}\nfi")).1.is_none()
    }

    /// None of them runs another command.
    pub fn kill_jobs(&mut self) {
        let mut jobs = self.interpreter.jobs.lock();
        for job in jobs.running_ids() {
            jobs.kill(job, 9);
        }
    }

    /// Runs the trap on `EXIT` that steps have left.
    pub async fn close_steps(&mut self) {
        self.interpreter.graft.defers_exit_trap = false;
        self.run("").await;
    }

    /// Waits for its jobs, which could not outlive this process.
    pub async fn finish(self) {
        let jobs = Arc::clone(&self.interpreter.jobs);
        drop(self);
        jobs.finish_all().await;
    }

    fn parse(&self, source: &str) -> (Script, Option<Error>) {
        let shell = &self.interpreter;
        Parser::with_limits(source, shell.limits.max_ast_depth, MAX_PARSER_STEPS)
            .with_options(shell.parse_options())
            .parse_recovering()
    }
}

/// The host has the limits on time, memory and output.
fn limits() -> ExecutionLimits {
    ExecutionLimits {
        max_work_units: u64::MAX / 4,
        max_aggregate_input_bytes: u64::MAX / 4,
        max_live_intermediate_bytes: u64::MAX / 4,
        max_commands: usize::MAX,
        max_loop_iterations: usize::MAX,
        max_total_loop_iterations: usize::MAX,
        max_function_depth: MAX_DEPTH,
        timeout: Duration::MAX,
        parser_timeout: Duration::MAX,
        max_input_bytes: UNLIMITED,
        max_parser_operations: MAX_PARSER_STEPS,
        max_stdout_bytes: UNLIMITED,
        max_stderr_bytes: UNLIMITED,
        max_subst_depth: MAX_DEPTH,
        max_subshell_depth: MAX_DEPTH,
        max_word_split_fields: UNLIMITED,
        max_word_split_bytes: UNLIMITED,
        max_background_jobs: MAX_JOBS,
        ..ExecutionLimits::default()
    }
}

fn memory_limits() -> MemoryLimits {
    MemoryLimits {
        max_variable_count: UNLIMITED,
        max_total_variable_bytes: UNLIMITED,
        max_array_entries: UNLIMITED,
        max_function_count: UNLIMITED,
        max_function_body_bytes: UNLIMITED,
    }
}
