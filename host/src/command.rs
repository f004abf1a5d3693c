//! Running a program of the operator's: one that issues or revokes a token, or an approver.

use crate::error::describe_io;
use std::{
    path::{Path, PathBuf},
    process::{ExitStatus, Stdio},
    time::Duration,
};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};

const MAX_OUTPUT_BYTES: usize = 64 << 10;
/// A helper that the program left running may hold its pipes for ever.
const PIPE_GRACE: Duration = Duration::from_millis(100);

pub(crate) struct Command<'a> {
    pub(crate) words: &'a [String],
    pub(crate) directory: &'a Path,
}

pub(crate) struct Output {
    pub(crate) status: ExitStatus,
    pub(crate) stdout: Vec<u8>,
    stderr: Vec<u8>,
}

impl Command<'_> {
    /// Runs it with this process's environment and `variables`. Dropping the future kills it.
    pub(crate) async fn run(
        &self,
        variables: &[(&str, &str)],
        input: &[u8],
        stderr: Stdio,
    ) -> Result<Output, String> {
        let (name, arguments) = self.words.split_first().ok_or("the command is empty")?;
        let failed = |cause| format!("cannot run {name}: {}", describe_io(&cause));
        let mut child = tokio::process::Command::new(if name.contains('/') {
            self.directory.join(name)
        } else {
            name.into()
        })
        .args(arguments)
        .current_dir(self.directory)
        .envs(variables.iter().copied())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(stderr)
        .kill_on_drop(true)
        .spawn()
        .map_err(failed)?;
        let (stdin, pipes) = (child.stdin.take(), (child.stdout.take(), child.stderr.take()));
        let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
        let status = {
            // A program is free not to read its input.
            let feeding = async move {
                if let Some(mut stdin) = stdin {
                    _ = stdin.write_all(input).await;
                }
            };
            let mut talking = std::pin::pin!(async {
                tokio::join!(feeding, keep_start(pipes.0, &mut stdout), keep_start(pipes.1, &mut stderr))
            });
            tokio::select! {
                _ = &mut talking => child.wait().await,
                status = child.wait() => {
                    _ = tokio::time::timeout(PIPE_GRACE, talking).await;
                    status
                }
            }
        };
        Ok(Output { status: status.map_err(failed)?, stdout, stderr })
    }

    /// Each place where its program could be found, and each file that its arguments name, also inside a
    /// line for a shell. Whoever can write one of these chooses what runs.
    pub(crate) fn trusted_files(&self) -> Vec<PathBuf> {
        let inner = self.words.iter().skip(1).flat_map(|word| {
            let pieces = shlex::split(word).unwrap_or_default();
            let parts = pieces.iter().flat_map(|piece| piece.split(|c| ";|&<>()=`".contains(c)));
            parts.map(str::to_owned).chain(pieces.clone()).chain([word.clone()]).collect::<Vec<_>>()
        });
        let mut files = self.program_places();
        for word in inner.filter(|word| !word.is_empty()) {
            let at_home = word.strip_prefix("~/").or(word.strip_prefix("$HOME/")).zip(std::env::home_dir());
            let places = self.places_of(&word);
            if places.iter().any(|place| place.is_file()) {
                files.extend(places);
            }
            let named = at_home.map_or_else(|| self.directory.join(&word), |(rest, home)| home.join(rest));
            files.extend(named.is_file().then_some(named));
        }
        files.sort_unstable();
        files.dedup();
        files
    }

    pub(crate) fn program_places(&self) -> Vec<PathBuf> {
        self.words.first().map(|name| self.places_of(name)).unwrap_or_default()
    }

    fn places_of(&self, program: &str) -> Vec<PathBuf> {
        if program.contains('/') {
            return vec![self.directory.join(program)];
        }
        let path = std::env::var_os("PATH").unwrap_or_default();
        std::env::split_paths(&path).map(|dir| self.directory.join(dir).join(program)).collect()
    }
}

impl Output {
    /// Its stdout, or how it failed and its last words. Those may quote a secret.
    pub(crate) fn success(self) -> Result<Vec<u8>, String> {
        if self.status.success() {
            return Ok(self.stdout);
        }
        let said = String::from_utf8_lossy(self.stderr.trim_ascii());
        let colon = if said.is_empty() { "" } else { ": " };
        Err(format!("its command failed ({}){colon}{said}", self.status))
    }
}

/// Reads to the end, so that the program never waits for us.
async fn keep_start(pipe: Option<impl AsyncRead + Unpin>, kept: &mut Vec<u8>) {
    let (Some(mut pipe), mut chunk) = (pipe, vec![0; 8 << 10]) else { return };
    while let Ok(length @ 1..) = pipe.read(&mut chunk).await {
        kept.extend(&chunk[..length.min(MAX_OUTPUT_BYTES - kept.len())]);
    }
}
