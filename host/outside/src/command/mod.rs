//! Running a program of the operator's: one that issues or revokes a token, an approver, or an MCP server.

mod descendants;

use descendants::Descendants;
use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    path::{Path, PathBuf},
    process::{ExitStatus, Stdio},
    time::Duration,
};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    process::Child,
};
use wasmhost_policy::{HostProgram, ServerVariable, describe_io};

/// How much of each of stdout and stderr is kept. The rest is read and dropped.
const MAX_OUTPUT_BYTES: usize = 64 << 10;
/// A helper that the program left running may hold its pipes for ever.
const PIPE_GRACE: Duration = Duration::from_millis(100);

pub(crate) type Environment = BTreeMap<OsString, OsString>;

/// A program to run as it stands. No shell reads its words.
pub struct Command<'a> {
    /// The program, then its arguments.
    pub words: &'a [String],
    /// Where it runs, and where a relative path to the program starts.
    pub directory: &'a Path,
}

pub(crate) struct Output {
    pub(crate) status: ExitStatus,
    pub(crate) stdout: Vec<u8>,
    stderr: Vec<u8>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum CommandError {
    #[error("the command is empty")]
    Empty,
    #[error("cannot run {program}: {}", describe_io(source))]
    NotRun {
        program: String,
        source: std::io::Error,
    },
    /// What it `said` on stderr may quote a secret.
    #[error("its command failed ({status}){}{said}", if said.is_empty() { "" } else { ": " })]
    Failed { status: ExitStatus, said: String },
}

pub(crate) fn own_environment() -> Environment {
    std::env::vars_os().collect()
}

/// As [`Command::trusted_files`], by the `PATH` and the `HOME` that `program` will have.
pub fn trusted_files_of(program: &HostProgram) -> Vec<PathBuf> {
    let mut environment = own_environment();
    for (name, variable) in program.env.into_iter().flatten() {
        let value = match variable {
            ServerVariable::Literal(text) => Some(text.into()),
            ServerVariable::Inherited { from } => std::env::var_os(from),
            ServerVariable::Token { .. } => None,
        };
        environment.extend(value.map(|value| (name.into(), value)));
    }
    let (words, directory) = (program.words, program.directory);
    Command { words, directory }.trusted_files_in(&environment)
}

impl Command<'_> {
    /// Runs it with `input` on stdin, and with no variables but `environment` and a mark that
    /// identifies its descendants. The caller sets any time limit: dropping the future kills the
    /// program, and all that it has started.
    pub(crate) async fn run(
        &self,
        environment: &Environment,
        input: &[u8],
        stderr: Stdio,
    ) -> Result<Output, CommandError> {
        // In this order, so that `descendants` is dropped while the program has not been reaped.
        let (mut child, descendants) = self.spawn(environment, stderr)?;
        let (stdin, pipes) = (
            child.stdin.take(),
            (child.stdout.take(), child.stderr.take()),
        );
        let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
        let status = {
            // A program is free not to read its input.
            let feeding = async move {
                if let Some(mut stdin) = stdin {
                    _ = stdin.write_all(input).await;
                }
            };
            let mut talking = std::pin::pin!(async {
                tokio::join!(
                    feeding,
                    keep_start(pipes.0, &mut stdout),
                    keep_start(pipes.1, &mut stderr)
                )
            });
            tokio::select! {
                _ = &mut talking => child.wait().await.inspect(|_| descendants.spare()),
                status = child.wait() => {
                    descendants.spare();
                    _ = tokio::time::timeout(PIPE_GRACE, talking).await;
                    status
                }
            }
        };
        Ok(Output {
            status: status.map_err(|source| self.not_run(source))?,
            stdout,
            stderr,
        })
    }

    /// Starts it with pipes for stdin and stdout.
    pub(crate) fn spawn(
        &self,
        environment: &Environment,
        stderr: Stdio,
    ) -> Result<(Child, Descendants), CommandError> {
        let (name, arguments) = self.words.split_first().ok_or(CommandError::Empty)?;
        let failed = |source| self.not_run(source);
        let mut id = [0; 16];
        getrandom::fill(&mut id)
            .map_err(|cause| failed(std::io::Error::other(cause.to_string())))?;
        let id = hex::encode(id);
        let child = tokio::process::Command::new(if name.contains('/') {
            self.directory.join(name)
        } else {
            name.into()
        })
        .args(arguments)
        .current_dir(self.directory)
        .env_clear()
        .envs(environment)
        .env(descendants::MARK, &id)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(stderr)
        .kill_on_drop(true)
        .spawn()
        .map_err(failed)?;
        let descendants = Descendants::of(child.id(), &id);
        Ok((child, descendants))
    }

    fn not_run(&self, source: std::io::Error) -> CommandError {
        let program = self.words.first().cloned().unwrap_or_default();
        CommandError::NotRun { program, source }
    }

    /// Each place where its program could be found, and each file that its arguments name, also
    /// inside a line for a shell. Whoever can write one of these chooses what runs.
    pub fn trusted_files(&self) -> Vec<PathBuf> {
        self.trusted_files_in(&own_environment())
    }

    /// As `trusted_files`, for a command that will run with another `PATH` and `HOME`.
    pub(crate) fn trusted_files_in(&self, environment: &Environment) -> Vec<PathBuf> {
        let variable = |name: &str| environment.get(OsStr::new(name));
        let (path, home) = (
            variable("PATH"),
            variable("HOME")
                .map(PathBuf::from)
                .or_else(std::env::home_dir),
        );
        let inner = self.words.iter().skip(1).flat_map(|word| {
            let pieces = shlex::split(word).unwrap_or_default();
            let parts = pieces
                .iter()
                .flat_map(|piece| piece.split(|c| ";|&<>()=`".contains(c)));
            parts
                .map(str::to_owned)
                .chain(pieces.clone())
                .chain([word.clone()])
                .collect::<Vec<_>>()
        });
        let mut files: Vec<_> = self
            .words
            .iter()
            .take(1)
            .flat_map(|name| self.places_of(name, path))
            .collect();
        for word in inner.filter(|word| !word.is_empty()) {
            let at_home = word
                .strip_prefix("~/")
                .or(word.strip_prefix("$HOME/"))
                .zip(home.as_ref());
            // The word may be a program that a shell looks up. Its free places count too, since a
            // file that is made earlier on `PATH` would run instead.
            let places = self.places_of(&word, path);
            if places.iter().any(|place| place.is_file()) {
                files.extend(places);
            }
            let named = at_home.map_or_else(
                || self.directory.join(&word),
                |(rest, home)| home.join(rest),
            );
            files.extend(named.is_file().then_some(named));
        }
        files.sort_unstable();
        files.dedup();
        files
    }

    /// Each path at which the program would be looked for, whether or not it is there.
    pub fn program_places(&self) -> Vec<PathBuf> {
        self.words
            .first()
            .map(|name| self.places_of(name, std::env::var_os("PATH").as_ref()))
            .unwrap_or_default()
    }

    fn places_of(&self, program: &str, path: Option<&OsString>) -> Vec<PathBuf> {
        if program.contains('/') {
            return vec![self.directory.join(program)];
        }
        let path = path.cloned().unwrap_or_default();
        std::env::split_paths(&path)
            .map(|dir| self.directory.join(dir).join(program))
            .collect()
    }
}

impl Output {
    /// Its stdout, if it succeeded.
    pub(crate) fn success(self) -> Result<Vec<u8>, CommandError> {
        if self.status.success() {
            return Ok(self.stdout);
        }
        let said = String::from_utf8_lossy(self.stderr.trim_ascii()).into_owned();
        Err(CommandError::Failed {
            status: self.status,
            said,
        })
    }
}

/// Keeps the start of what `pipe` gives, but reads to its end, so that the program never blocks.
async fn keep_start(pipe: Option<impl AsyncRead + Unpin>, kept: &mut Vec<u8>) {
    let (Some(mut pipe), mut chunk) = (pipe, vec![0; 8 << 10]) else {
        return;
    };
    while let Ok(length @ 1..) = pipe.read(&mut chunk).await {
        kept.extend(&chunk[..length.min(MAX_OUTPUT_BYTES - kept.len())]);
    }
}
