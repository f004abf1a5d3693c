//! Handing each of a session's steps to the interpreter of its language, and interrupting it.
//!
//! Each interpreter is a process, started for its first step and kept until the session closes.

use super::{
    checkpoint,
    group::{ProcessGroup, ProcessSetup},
    invoke::{Linked, Runnable},
    process_handle::{ProcessEnding, ProcessHandle, SIGKILL},
    stdio::Streams,
    step_channel::StepChannel,
};
use crate::fs::Filesystem;
use std::sync::Arc;
use wasmhost_policy::Limit;
use wasmhost_protocol::{
    control::{Stop, Stopped},
    seam::{Ending, NextStep, SHELL, Script, StepResult, Taping, Waiting, Work},
};

/// How long an interrupted interpreter has to finish its step.
const GRACE_NS: u64 = 1_000_000_000;
/// Most steps are over by then, and never ask the outside whether to stop.
const LISTEN_AFTER_NS: u64 = 20_000_000;
const SIGINT: u8 = 2;
/// The dialect of a step that has the shell kill its jobs, which go on in the origin.
const RESUMED: &str = "resumed";

pub(super) struct Dispatcher {
    group: Arc<ProcessGroup>,
    interpreters: Vec<Interpreter>,
    /// The session's own interpreter. It may be too old to be a command, and still has to start again.
    own: (Arc<Linked>, Script),
    /// What each interpreter starts with, as the first did. The arguments lack its name.
    args: Vec<String>,
    env: Vec<(String, String)>,
    fs: Filesystem,
    streams: Streams,
}

#[derive(Clone)]
struct Interpreter {
    command: String,
    process: Arc<ProcessHandle>,
    steps: Arc<StepChannel>,
}

impl Dispatcher {
    /// `None` unless the session's own program takes steps.
    pub(super) fn new(
        group: &Arc<ProcessGroup>,
        process: &Arc<ProcessHandle>,
        first: &ProcessSetup,
    ) -> Option<Self> {
        let steps = first.steps.clone()?;
        let script = first.script.clone()?;
        let command = script.command.clone();
        Some(Self {
            group: group.clone(),
            interpreters: vec![Interpreter {
                command,
                process: process.clone(),
                steps,
            }],
            own: (first.code.plain.clone(), script),
            args: first.args.iter().skip(1).cloned().collect(),
            env: first.env.clone(),
            fs: first.fs.clone(),
            streams: first.streams.clone(),
        })
    }

    /// Returns when the session is closed, or an interpreter has ended it.
    pub(super) async fn take_steps(mut self) -> ProcessEnding {
        let outside = self.group.outside.clone();
        let mut ended = self.begin().await.err();
        while ended.is_none()
            && let Some(work) = outside.next_step().await
        {
            let step = match work {
                Work::Step(step) => step,
                Work::Files(request) => {
                    let answer = self.fs.carry_out(request);
                    self.checkpoint();
                    self.fs.show_edits().await;
                    outside.finish_files(answer).await;
                    continue;
                }
            };
            let result;
            (result, ended) = self.run(step).await;
            if ended.is_none() {
                self.checkpoint();
            }
            if let Some(result) = result {
                // First, so that whoever gets the step's result can already see its changes.
                self.fs.show_edits().await;
                if outside.finish_step(result).await.is_err() {
                    return ProcessEnding::Killed(SIGKILL);
                }
            }
        }
        match ended {
            Some(ending) => ending,
            None => self.close().await,
        }
    }

    /// Waits until each interpreter has finished starting, since asking for a step stops the clock.
    async fn begin(&mut self) -> Result<(), ProcessEnding> {
        match self.group.taping.clone() {
            Taping::Resume(commands) => {
                (self.resume(commands).await).map_err(|Stopped| ProcessEnding::Killed(SIGKILL))?
            }
            Taping::Record => self.fs.track_changes(),
            Taping::Off | Taping::Replay => {}
        }
        for interpreter in &self.interpreters {
            interpreter.idle().await?;
            if interpreter.command == SHELL && matches!(self.group.taping, Taping::Resume(_)) {
                interpreter.steps.give(NextStep {
                    source: String::new(),
                    command: SHELL.to_owned(),
                    dialect: RESUMED.to_owned(),
                });
                interpreter.idle().await?;
                interpreter.steps.take_result();
            }
        }
        self.checkpoint();
        self.fs.show_edits().await;
        Ok(())
    }

    /// Starts the interpreters of another session's checkpoint, in place of this one's own.
    async fn resume(&mut self, commands: Vec<String>) -> Result<(), Stopped> {
        self.interpreters.clear();
        let handles = checkpoint::restore(&self.group, &self.fs).await?;
        for (command, handles) in commands.iter().zip(handles) {
            (self.start(command, command, Some(handles)).await?)
                .map_err(|why| self.group.control.stop(Stop::Failed(why)))?;
        }
        Ok(())
    }

    /// Each interpreter that is alive must be waiting for a step.
    fn checkpoint(&self) {
        // What a stopped session has recorded may lack its end.
        if matches!(self.group.taping, Taping::Off) || self.group.control.reason().is_some() {
            return;
        }
        let alive = (self.interpreters.iter()).filter(|it| !it.process.ending.initialized());
        let waiting = alive.map(|it| {
            let (calls, handles) = it.steps.rest();
            let waiting = Waiting {
                process: it.process.id,
                command: it.command.clone(),
                calls,
            };
            (waiting, handles)
        });
        checkpoint::save(&self.group, &self.fs, waiting.collect());
    }

    /// The step's result if it has one, and the session's ending if the step has ended it.
    async fn run(&mut self, step: NextStep) -> (Option<StepResult>, Option<ProcessEnding>) {
        let failed = |error| {
            (
                Some(StepResult {
                    error,
                    ..StepResult::default()
                }),
                None,
            )
        };
        let interpreter = match self.interpreter_for(&step).await {
            Ok(Ok(interpreter)) => interpreter,
            Ok(Err(why)) => return failed(why),
            Err(Stopped) => return (None, Some(ProcessEnding::Killed(SIGKILL))),
        };
        self.group.begin_step();
        interpreter.steps.give(step);
        let why = tokio::select! {
            biased;
            idle = interpreter.idle() => return match idle {
                // A shell has little to lose, and crashing on an odd line must not end the work.
                Err(ProcessEnding::Ended(Ending::Trapped(why))) if interpreter.command == SHELL => {
                    self.group.kill_step(SIGKILL);
                    failed(format!("the shell crashed, so its variables and directory are reset: {why}"))
                }
                idle => (interpreter.steps.take_result(), idle.err()),
            },
            why = self.reason_to_interrupt() => why,
        };
        (Some(self.interrupt(&interpreter, why).await), None)
    }

    async fn reason_to_interrupt(&self) -> String {
        let ProcessGroup {
            control, outside, ..
        } = &*self.group;
        let started = control.charged_ns();
        let asked = async {
            control.sleep_until(started + LISTEN_AFTER_NS).await;
            outside.await_interrupt().await;
        };
        tokio::select! {
            () = control.sleep_until(started.saturating_add(control.limit(Limit::Step))) => {
                format!("the step was interrupted, because limits.step is {}", control.show_limit(Limit::Step))
            }
            () = asked => "the step was interrupted".to_owned(),
        }
    }

    async fn interrupt(&self, interpreter: &Interpreter, mut error: String) -> StepResult {
        let (control, Interpreter { process, steps, .. }) = (&self.group.control, interpreter);
        self.group.kill_step(SIGINT);
        process.interrupt.set(true);
        let has_yielded = tokio::select! {
            biased;
            idle = interpreter.idle() => idle.is_ok(),
            () = control.sleep_until(control.charged_ns() + GRACE_NS) => false,
        };
        process.interrupt.set(false);
        if !has_yielded {
            self.group.kill(process.id, SIGKILL);
            process.ending.wait().await;
            error += "; its interpreter had to be ended, so its variables are gone, but the files are kept";
        }
        // It may have started more while it was giving up.
        self.group.kill_step(SIGINT);
        let exit_code = steps.take_result().and_then(|result| result.exit_code);
        StepResult {
            error,
            exit_code,
            is_interrupted: true,
            ..StepResult::default()
        }
    }

    /// The inner error is for the step, and says why its interpreter cannot start.
    async fn interpreter_for(
        &mut self,
        step: &NextStep,
    ) -> Result<Result<Interpreter, String>, Stopped> {
        self.interpreters
            .retain(|known| !known.process.ending.initialized());
        if let Some(known) = self
            .interpreters
            .iter()
            .find(|known| known.command == step.command)
        {
            return Ok(Ok(known.clone()));
        }
        self.start(&step.command, &step.dialect, None).await
    }

    async fn start(
        &mut self,
        command: &str,
        dialect: &str,
        carried: Option<String>,
    ) -> Result<Result<Interpreter, String>, Stopped> {
        let loaded = match self.own.clone() {
            (plain, script) if script.command == command => {
                Ok((Runnable::outside_the_pool(&plain), Some(script)))
            }
            _ => self.group.load(command).await,
        };
        let (code, script) = match loaded {
            Ok(loaded) => loaded,
            Err(why) => return Ok(Err(why)),
        };
        let (name, steps) = (dialect.to_owned(), Arc::<StepChannel>::default());
        let setup = ProcessSetup {
            code,
            args: [name.clone()]
                .into_iter()
                .chain(self.args.clone())
                .collect(),
            env: self.env.clone(),
            script: script.map(|script| Script {
                path: name.clone(),
                dialect: name,
                has_steps: true,
                ..script
            }),
            fs: self.fs.clone(),
            streams: self.streams.clone(),
            steps: Some(steps.clone()),
            held: None,
            call: None,
            carried,
        };
        let process = self.group.start(None, command, setup)?;
        let interpreter = Interpreter {
            command: command.to_owned(),
            process,
            steps,
        };
        self.interpreters.push(interpreter.clone());
        Ok(Ok(interpreter))
    }

    /// Lets each interpreter end as a program would. The first that fails decides.
    async fn close(mut self) -> ProcessEnding {
        self.interpreters
            .retain(|known| !known.process.ending.initialized());
        self.interpreters
            .iter()
            .for_each(|known| known.steps.close());
        for known in &self.interpreters {
            match known.process.ending.wait().await {
                ProcessEnding::Ended(Ending::Exited(0)) => {}
                failed => return failed.clone(),
            }
        }
        ProcessEnding::Ended(Ending::Exited(0))
    }
}

impl Interpreter {
    /// Waits until it asks for another step. Fails if it ends first.
    async fn idle(&self) -> Result<(), ProcessEnding> {
        tokio::select! {
            biased;
            ending = self.process.ending.wait() => Err(ending.clone()),
            () = self.steps.idle() => Ok(()),
        }
    }
}
