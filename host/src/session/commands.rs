//! What a session's processes can run: the interpreters, the shell's tools and the `[[command]]`s.

use super::services::Services;
use crate::{
    program::{Place, Program, Script},
    runtime::Runtime,
};
use futures::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use parking_lot::Mutex;
use std::{
    collections::{HashMap, HashSet},
    fs::File,
    io,
    sync::{Arc, OnceLock},
};
use wasmhost_inside::{Library, Runnable};
use wasmhost_outside::{audit::Recorder, machine, tools::Served};
use wasmhost_policy::{Command, Error, ErrorKind, Grants, Policy, Result, text};
use wasmhost_protocol::{
    call::Function,
    control::Control,
    seam::{self, Launch},
};

#[derive(Default)]
pub(super) struct Commands {
    declared: Vec<Declared>,
    /// Indexed by `Runtime`. Each is loaded only once, even if that fails or is given up on, so that
    /// a guest cannot stop the clock again and again.
    interpreters: [OnceLock<Loading>; Runtime::ALL.len()],
    /// What the inside has been told that it can run, by digest.
    ready: Mutex<HashMap<String, Program>>,
}

type Loading = Shared<BoxFuture<'static, Result<Program, String>>>;

/// A program that a server offers to its clients.
#[derive(Clone)]
pub(crate) struct Offered {
    pub(crate) name: String,
    pub(crate) program: Program,
    /// `None` runs the program as a command.
    pub(crate) function: Option<Function>,
}

impl Offered {
    /// Its function, under the name that it is offered by.
    pub(crate) fn as_tool(&self) -> Option<Function> {
        let mut tool = self.function.clone()?;
        tool.name.clone_from(&self.name);
        Some(tool)
    }
}

/// Starts the name of a command that only a tool's call runs.
const FOR_A_TOOL: &str = "tool:";

/// A `[[command]]`, as its file was when the session started.
struct Declared {
    name: String,
    sha256: String,
    body: Body,
}

enum Body {
    Compiled(Program),
    Script(Script),
    /// It was never compiled, and each try is refused.
    Unpinned,
}

/// The parts of a session that making a command ready needs.
pub(super) struct SessionParts<'a> {
    pub(super) services: &'a Arc<Services>,
    pub(super) grants: &'a Grants,
    pub(super) control: &'a Control,
    pub(super) recorder: &'a Arc<Recorder>,
}

impl Commands {
    /// Loads the policy's `[[command]]`s now, since a worker can be allowed to read their code only
    /// before it is confined. The interpreters wait until they are wanted.
    pub(super) async fn load(services: &Arc<Services>, policy: &Policy) -> Result<Self> {
        if policy.grants().commands().is_empty() {
            return Ok(Self::default());
        }
        let (services, policy) = (services.clone(), policy.clone());
        let declared = machine::blocking(move || {
            let load = |command| {
                Declared::load(command, &services, policy.grants())
                    .map_err(|error| unusable(command, error))
            };
            policy
                .grants()
                .commands()
                .iter()
                .map(load)
                .collect::<Result<_>>()
        });
        Ok(Self {
            declared: declared.await?,
            ..Self::default()
        })
    }

    /// Adds each of `offered`, as a tool or as a command. It takes no other command's name.
    pub(super) fn serve(&mut self, offered: &[Offered]) -> Arc<[Served]> {
        let mut served = Vec::new();
        for offered @ Offered {
            name,
            program,
            function,
        } in offered
        {
            let command = match function {
                Some(_) => format!("{FOR_A_TOOL}{name}"),
                None if self.names().contains(name) => continue,
                None => name.clone(),
            };
            served.extend(
                offered
                    .as_tool()
                    .zip(function.as_ref())
                    .map(|(tool, function)| Served {
                        function: function.name.clone(),
                        command: command.clone(),
                        tool,
                    }),
            );
            self.declared.push(Declared {
                name: command,
                sha256: program.sha256().to_owned(),
                body: match program.script() {
                    Some((script, _)) => Body::Script(script.clone()),
                    None => Body::Compiled(program.clone()),
                },
            });
        }
        served.into()
    }

    /// Before any process has started. The first that is given counts.
    pub(super) fn use_interpreter(&self, runtime: Runtime, interpreter: Program) {
        let ready = std::future::ready(Ok(interpreter)).boxed().shared();
        _ = self.interpreters[runtime as usize].set(ready);
    }

    pub(super) fn names(&self) -> Vec<String> {
        let own = Runtime::ALL
            .into_iter()
            .flat_map(Runtime::commands)
            .map(str::to_owned);
        let declared = self.declared.iter().map(|declared| declared.name.clone());
        own.chain(declared.filter(|name| !name.starts_with(FOR_A_TOOL)))
            .collect()
    }

    /// The files of compiled code that a worker may come to need, beside the interpreters'.
    pub(super) fn code_files(&self) -> impl Iterator<Item = &File> {
        let mut seen = HashSet::new();
        self.declared
            .iter()
            .filter(move |declared| seen.insert(&declared.sha256))
            .filter_map(|declared| match &declared.body {
                Body::Compiled(program) => Some(program.for_workers()?.file),
                Body::Script(_) | Body::Unpinned => None,
            })
    }

    /// An error is for the guest, and names no path of the host.
    pub(super) async fn prepare(
        &self,
        name: &str,
        session: SessionParts<'_>,
    ) -> Result<Launch, String> {
        let (runtime, source, dialect) =
            match self.declared.iter().find(|declared| declared.name == name) {
                Some(Declared { sha256, body, .. }) => {
                    let refuse = |denial: wasmhost_policy::Denial| {
                        let told = format!("{name}: {}", denial.reason);
                        session.recorder.deny(denial);
                        told
                    };
                    session
                        .grants
                        .decide_program(name, sha256)
                        .map_err(refuse)?;
                    match body {
                        Body::Compiled(program) => return Ok(self.offer(program, None)),
                        Body::Script(script) => (
                            script.language.into(),
                            script.source.clone(),
                            script.dialect,
                        ),
                        Body::Unpinned => return Err(format!("{name} is not pinned")),
                    }
                }
                None => (
                    runtime_of(name).ok_or_else(|| {
                        format!("{}: command not found", text::shorten(name, 128))
                    })?,
                    Default::default(),
                    "arguments",
                ),
            };
        let interpreter = self.interpreter(runtime, &session).await?;
        let surface = &interpreter.code().map_err(ToString::to_string)?.surface;
        if !surface.asks_for_script && dialect == "arguments" {
            // A plain command that someone has supplied reads its own arguments.
            return Ok(self.offer(&interpreter, None));
        }
        if !surface.starts_processes {
            return Err(format!(
                "{name}: the supplied {0} interpreter cannot run as a process; `wasmhost runtime install {0}` builds one that can",
                runtime.name()
            ));
        }
        let script = seam::Script {
            path: name.to_owned(),
            source,
            dialect: dialect.to_owned(),
            command: runtime.command().to_owned(),
            needs_file: false,
            has_steps: false,
        };
        Ok(self.offer(&interpreter, Some(script)))
    }

    /// The digest of what the command `name` runs, for the log. The inside has no say in it.
    pub(super) fn digest_of(&self, name: &str) -> Option<String> {
        match self.declared.iter().find(|declared| declared.name == name) {
            Some(declared) => Some(declared.sha256.clone()),
            None => Some(self.loaded(runtime_of(name)?)?.sha256().to_owned()),
        }
    }

    /// The compiled program that the command `name` runs on.
    pub(super) fn runner_of(&self, name: &str) -> Option<&Program> {
        let declared = self.declared.iter().find(|declared| declared.name == name);
        match declared.map(|declared| &declared.body) {
            Some(Body::Compiled(program)) => Some(program),
            Some(Body::Script(script)) => self.loaded(script.language.into()),
            Some(Body::Unpinned) => None,
            None => self.loaded(runtime_of(name)?),
        }
    }

    fn loaded(&self, runtime: Runtime) -> Option<&Program> {
        self.interpreters[runtime as usize]
            .get()?
            .peek()?
            .as_ref()
            .ok()
    }

    pub(super) fn open_code(&self, program: &str) -> io::Result<File> {
        let ready = self.ready.lock();
        ready
            .get(program)
            .and_then(Program::for_workers)
            .ok_or(io::ErrorKind::NotFound)?
            .file
            .try_clone()
    }

    fn offer(&self, program: &Program, script: Option<seam::Script>) -> Launch {
        self.ready
            .lock()
            .insert(program.sha256().to_owned(), program.clone());
        Launch {
            program: program.sha256().to_owned(),
            is_preview1: program.code().is_ok_and(|code| code.surface.is_preview1),
            script,
        }
    }

    /// It is compiled if need be, but never built: no guest starts a build.
    fn interpreter(&self, runtime: Runtime, session: &SessionParts<'_>) -> Loading {
        let start = || {
            if let Some(interpreter) = session.services.runtimes.loaded(runtime) {
                return std::future::ready(Ok(interpreter)).boxed().shared();
            }
            // Compiling never counts against a session's time. The thread has to end the pause, since
            // the session is not polled during one.
            let (services, recorder, paused) = (
                session.services.clone(),
                session.recorder.clone(),
                session.control.pause(),
            );
            let failed =
                move || format!("wasmhost could not load the {} interpreter", runtime.name());
            let loading = tokio::task::spawn_blocking(move || {
                let _paused = paused;
                services.runtimes.load(runtime, &services.compiler).map_err(|error| {
                let help = error.help().unwrap_or_default();
                recorder.warn(format!("a process could not start: {}; {help}", first_line(&error)));
                match error.kind() {
                    ErrorKind::NotInstalled => format!("the {0} interpreter is not installed; the operator can run `wasmhost runtime install {0}`", runtime.name()),
                    _ => failed(),
                }
            })
            });
            loading
                .map(move |joined| joined.unwrap_or_else(|_| Err(failed())))
                .boxed()
                .shared()
        };
        self.interpreters[runtime as usize]
            .get_or_init(start)
            .clone()
    }
}

impl Library for Commands {
    fn code(&self, launch: &Launch) -> wasmtime::Result<Runnable> {
        match self
            .ready
            .lock()
            .get(&launch.program)
            .and_then(|program| program.code().ok())
            .map(|code| &code.place)
        {
            Some(Place::Here(loaded)) => Ok(loaded.for_a_process()),
            _ => Err(wasmtime::format_err!("it is not loaded in this process")),
        }
    }
}

impl Declared {
    fn load(
        Command { name, path }: &Command,
        services: &Services,
        grants: &Grants,
    ) -> Result<Self> {
        let loaded = services.compiler.load_command(path, |source| {
            grants.decide_program(name, &source.sha256).is_ok()
        })?;
        let (sha256, body) = match loaded {
            Ok(program) => {
                program
                    .code()
                    .map_err(|denial| Error::new(ErrorKind::Program, denial.to_string()))?;
                program.check_entry(None)?;
                (program.sha256().to_owned(), Body::Compiled(program))
            }
            Err(mut source) => match source.language {
                Some(language) => (
                    source.sha256.clone(),
                    Body::Script(Script::new(language, &mut source)?),
                ),
                None => (source.sha256, Body::Unpinned),
            },
        };
        Ok(Self {
            name: name.clone(),
            sha256,
            body,
        })
    }
}

fn runtime_of(name: &str) -> Option<Runtime> {
    Runtime::ALL
        .into_iter()
        .find(|runtime| runtime.command() == name || runtime.commands().contains(&name))
}

/// It is the policy's mistake, and so is never shown to a guest that starts a sub-task.
fn unusable(command: &Command, error: Error) -> Error {
    let message = format!(
        "the [[command]] `{}` cannot be used: {}",
        command.name,
        first_line(&error)
    );
    Error::new(ErrorKind::Policy, message).with_help(
        "give its `path` a WASI command or a script; a relative one starts at the policy file",
    )
}

fn first_line(error: &Error) -> String {
    error
        .to_string()
        .lines()
        .next()
        .unwrap_or_default()
        .to_owned()
}
