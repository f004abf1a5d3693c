//! Pipelines, substitutions and jobs, each of which is a shell with other descriptors.

use super::{
    super::{Interpreter, PipelineAcc, SUBSHELL_PIPE, describe_command, jobs},
    Fd, Opening, Pending, Stream,
    commands::no_command,
    read_to_end, system, to_text,
};
use crate::{
    ControlFlow, ExecResult, Result, StreamData,
    parser::{Command, CompoundCommand, CoprocCommand, Pipeline, SimpleCommand, Word, WordPart},
};
use futures_util::future::{join, join_all};
use std::sync::{Arc, Weak};
use tokio::sync::watch;

/// Where bash starts to count down.
const FIRST_SUBSTITUTION_FD: i32 = 63;

/// A `<(…)` or `>(…)` among the words of a command that still runs.
#[derive(Clone)]
pub(super) struct Substitution {
    number: i32,
    end: Weak<dyn Stream>,
    /// For one that reads what the command writes. It closes when that has ended.
    reader: Option<watch::Receiver<()>>,
}

impl Interpreter {
    pub(in super::super) fn fork_for_job(&self) -> Interpreter {
        let mut child = self.stock_fork_for_job();
        child.fs = Arc::clone(&self.fs);
        child.graft.substitutions.clear();
        child.graft.started_jobs.clear();
        child.graft.typed_line = None;
        child.graft.defers_exit_trap = false;
        child
    }

    pub(in super::super) fn execute_pipeline<'a>(
        &'a mut self,
        pipeline: &'a Pipeline,
    ) -> Pending<'a, Result<ExecResult>> {
        Box::pin(async move {
            let (last, earlier) = pipeline.commands.split_last().expect("it has a command");
            let mut done = PipelineAcc::default();
            if earlier.is_empty() {
                self.err_trap_skip_stage = matches!(last, Command::Simple(_));
                done.last = self.execute_command(last).await?;
            } else {
                if self.has_debug_trap() {
                    self.pipeline_debug_traps(pipeline).await;
                }
                self.counters.push_subshell(&self.limits)?;
                let was_dormant = std::mem::replace(&mut self.debug_trap_dormant, true);
                let (mut stages, mut input) = (Vec::new(), self.fd(0));
                for command in earlier {
                    let (reader, writer) = system().pipe();
                    let input = std::mem::replace(&mut input, Some(reader));
                    stages.push(self.start_stage(command, input, writer));
                }
                let (statuses, result) = join(join_all(stages), self.last_stage(last, input)).await;
                self.debug_trap_dormant = was_dormant;
                self.counters.pop_subshell();
                (done.statuses, done.last) = (statuses, result?);
            }
            done.statuses.push(done.last.exit_code);
            Ok(self.finish_pipeline(pipeline, done))
        })
    }

    fn start_stage<'a>(
        &self,
        command: &'a Command,
        input: Option<Fd>,
        output: Fd,
    ) -> Pending<'a, i32> {
        let mut child = Box::new(self.fork_for_job());
        child.set_fd(0, input);
        child.set_fd(1, Some(output));
        child.err_trap_skip_stage = true;
        child.debug_trap_dormant = true;
        Arc::make_mut(&mut child.nofork).subshell_env = SUBSHELL_PIPE;
        if let Command::Simple(_) | Command::Compound(CompoundCommand::Subshell(_), _) = command {
            child.bash_subshell = self.bash_subshell;
        }
        if let Command::Simple(simple) = command
            && matches!(&simple.name.parts[..], [WordPart::Literal(name)] if name == "jobs")
        {
            child.jobs = Arc::clone(&self.jobs);
            return Box::pin(async move { status_of(child.execute_command(command).await) });
        }
        Box::pin(child.live_out(std::slice::from_ref(command)))
    }

    async fn last_stage(&mut self, command: &Command, input: Option<Fd>) -> Result<ExecResult> {
        let stays = self
            .scoped
            .variables
            .get("SHOPT_lastpipe")
            .is_some_and(|on| on == "1");
        let (scope, _) = self.enter_pipeline_stage(command, None, !stays)?;
        let stdin = self.set_fd(0, input);
        self.err_trap_skip_stage = true;
        let result = self.execute_command(command).await;
        self.set_fd(0, stdin);
        self.exit_pipeline_stage(scope, result)
    }

    /// Runs a fork to its end, with the jobs that it starts and its own trap on `EXIT`.
    async fn live_out(mut self: Box<Self>, commands: &[Command]) -> i32 {
        let jobs = Arc::clone(&self.jobs);
        let inherited = self.scoped.traps.get("EXIT").cloned();
        let status =
            status_of(jobs::with_jobs(&jobs, self.execute_command_sequence(commands)).await);
        if let Some(trap) = self.scoped.traps.get("EXIT").cloned()
            && Some(&trap) != inherited.as_ref()
            && let Ok(script) = self.parse_shell_text(&trap)
        {
            let _ = self.execute_command_sequence(&script.commands).await;
        }
        let finished = self.unless_interrupted(jobs.finish_all());
        drop(self);
        finished.await;
        status
    }

    pub(in super::super) fn execute_cmd_subst<'a>(
        &'a mut self,
        commands: &'a [Command],
    ) -> Pending<'a, Result<String>> {
        Box::pin(async move {
            // bashkit would read `$(<file)` as a string.
            let cat = Self::cmd_subst_file_read(commands).map(|redirects| {
                let (name, redirects) = (Word::literal("/bin/cat"), redirects.to_vec());
                [Command::Simple(SimpleCommand {
                    name,
                    redirects,
                    ..no_command()
                })]
            });
            let commands = cat.as_ref().map_or(commands, |cat| cat);
            let output = system().buffer(Vec::new());
            let stdout = self.set_fd(1, Some(Arc::clone(&output)));
            let ran = self.stock_execute_cmd_subst(commands).await;
            self.set_fd(1, stdout);
            ran?;
            let mut bytes = read_to_end(&output).await?;
            bytes.retain(|&byte| byte != 0);
            let mut text = to_text(&bytes);
            text.truncate(text.trim_end_matches('\n').len());
            Ok(text)
        })
    }

    pub(in super::super) async fn expand_process_substitution(
        &mut self,
        commands: &[Command],
        is_input: bool,
    ) -> Result<String> {
        let mut child = Box::new(self.fork_for_job());
        child.counters.push_subshell(&self.limits)?;
        child.xtrace_depth += 1;
        // It would keep the others' pipes from closing.
        for other in &self.graft.substitutions {
            child.set_fd(other.number, None);
        }
        let (reader, writer) = system().pipe();
        let (ours, theirs) = if is_input {
            (reader, writer)
        } else {
            (writer, reader)
        };
        child.set_fd(i32::from(is_input), Some(theirs));
        // After `exec > >(tee log)`, later steps need it.
        child.graft.is_background |= !is_input;
        let (alive, ended) = watch::channel(());
        let commands = commands.to_vec();
        system().detach(Box::pin(async move {
            child.live_out(&commands).await;
            drop(alive);
        }));
        let number = self.free_fd(
            (3..=FIRST_SUBSTITUTION_FD)
                .rev()
                .chain(FIRST_SUBSTITUTION_FD..),
        );
        self.graft.substitutions.push(Substitution {
            number,
            end: Arc::downgrade(&ours),
            reader: (!is_input).then_some(ended),
        });
        self.set_fd(number, Some(ours));
        Ok(format!("/dev/fd/{number}"))
    }

    /// Closes all but the first `kept`. It waits for a `>(…)`, so that the next command sees what that has done.
    pub(super) fn end_substitutions(&mut self, kept: usize) -> Pending<'_, ()> {
        Box::pin(async move {
            let ended = self.graft.substitutions.split_off(kept);
            for substitution in &ended {
                self.set_fd(substitution.number, None);
            }
            for substitution in ended {
                if let (0, Some(mut reader)) =
                    (substitution.end.strong_count(), substitution.reader)
                {
                    self.unless_interrupted(reader.changed()).await;
                }
            }
        })
    }

    pub(in super::super) async fn spawn_in_background(
        &mut self,
        command: &Command,
        _stdout: &mut StreamData,
        _stderr: &mut StreamData,
    ) -> Result<()> {
        let mut child = Box::new(self.fork_for_job());
        child.set_fd(0, Some(system().open("/dev/null", Opening::Read)?));
        child.enter_background_nofork(command);
        self.start_job(child, command).await
    }

    pub(in super::super) fn execute_coproc<'a>(
        &'a mut self,
        coproc: &'a CoprocCommand,
    ) -> Pending<'a, Result<ExecResult>> {
        Box::pin(async move {
            let mut child = Box::new(self.fork_for_job());
            let ((its_input, to_it), (from_it, its_output)) = (system().pipe(), system().pipe());
            child.set_fd(0, Some(its_input));
            child.set_fd(1, Some(its_output));
            self.start_job(child, &coproc.body).await?;
            let ends = [from_it, to_it].into_iter().map(|end| {
                let number = self.free_fd((3..=FIRST_SUBSTITUTION_FD).rev());
                self.set_fd(number, Some(end));
                number.to_string()
            });
            let ends = ends.enumerate().collect();
            self.arrays_mut().insert(coproc.name.clone(), ends);
            let pid = self.last_bg_pid.clone().unwrap_or_default();
            self.set_variable(format!("{}_PID", coproc.name), pid);
            Ok(ExecResult::default())
        })
    }

    async fn start_job(&mut self, mut child: Box<Self>, command: &Command) -> Result<()> {
        let most = self.limits.max_background_jobs;
        let slot = self
            .jobs
            .try_claim(most)
            .ok_or(crate::LimitExceeded::MaxConcurrentJobs(most))?;
        child.counters.push_subshell(&self.limits)?;
        child.graft.is_background = true;
        let (text, commands) = (describe_command(command), [command.clone()]);
        let mut job: jobs::JobFuture = Box::pin(async move {
            let _slot = slot;
            ExecResult::with_code("", child.live_out(&commands).await)
        });
        // It starts now, since the step may end before the shell waits for anything.
        let (_, pid) = match std::future::poll_fn(|context| job.as_mut().poll(context).into()).await
        {
            std::task::Poll::Ready(result) => self.jobs.lock().spawn_finished(text, result),
            std::task::Poll::Pending => self.jobs.lock().spawn_running(text, job),
        };
        self.graft.started_jobs.push((self.bashpid, pid));
        self.last_bg_pid = Some(pid.to_string());
        self.last_exit_code = 0;
        Ok(())
    }

    /// Those that this very shell has started and not yet waited for.
    pub(super) fn own_jobs(&mut self) -> Vec<String> {
        let known = self.jobs.lock().ids();
        let started = &mut self.graft.started_jobs;
        started.retain(|(_, pid)| known.binary_search(&(*pid as usize)).is_ok());
        (started.iter())
            .filter(|(starter, _)| *starter == self.bashpid)
            .map(|(_, pid)| pid.to_string())
            .collect()
    }
}

pub(super) fn status_of(result: Result<ExecResult>) -> i32 {
    result.map_or(1, |result| match result.control_flow {
        ControlFlow::Exit(status) | ControlFlow::Return(status) => status,
        _ => result.exit_code,
    })
}
