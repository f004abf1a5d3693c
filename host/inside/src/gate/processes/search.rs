//! Finding what a name would run, as `execvp` does. It only chooses among things that the guest
//! may run anyway, so it guards nothing.

use super::types::{Cause, NotStarted};
use crate::{
    fs::{Candidate, Filesystem, FsError},
    gate::{group::ProcessGroup, import::TIME_SLICE_NS},
};
use wasmhost_policy::{MAX_PATH_BYTES, join, split, text::shorten};
use wasmhost_protocol::seam::SHELL;

/// Where each command seems to be.
const BIN_DIRS: [&str; 3] = ["/usr/bin", "/usr/local/bin", "/bin"];
/// As in Linux: how long a `#!` line can be, and how many scripts can run each other.
const FIRST_LINE_BYTES: u64 = 256;
const MAX_SCRIPTS: usize = 4;

pub(super) struct Search<'a> {
    pub(super) group: &'a ProcessGroup,
    pub(super) caller: u32,
    pub(super) fs: &'a Filesystem,
    pub(super) commands: &'a [String],
    /// As the variable PATH.
    pub(super) path: &'a str,
    pub(super) directory: &'a str,
}

/// Something that can be run, by its absolute path.
pub(super) enum Found {
    Command(String),
    File(String),
}

impl Search<'_> {
    pub(super) async fn find(&self, name: &str) -> Result<Found, NotStarted> {
        self.group.note_running(self.caller);
        let shown = shorten(name, 255);
        if name.len().max(self.directory.len()) > MAX_PATH_BYTES {
            return Err(Cause::NotFound.because(format!("{shown}: File name too long")));
        }
        if name.contains('/') {
            return self.at(name)?.map_err(|candidate| match candidate {
                Candidate::Directory => {
                    Cause::NotExecutable.because(format!("{shown}: Is a directory"))
                }
                Candidate::NotExecutable => {
                    Cause::NotExecutable.because(format!("{shown}: Permission denied"))
                }
                _ => Cause::NotFound.because(format!("{shown}: No such file or directory")),
            });
        }
        // An empty entry stands for the working directory, but an empty PATH has no entries.
        let dirs = self.path.split(':').filter(|_| !self.path.is_empty());
        let mut yielded_at = self.group.control.check()?;
        for dir in dirs {
            // A PATH can be long, and each look slow, while the guest burns no fuel.
            if self.group.control.check()? - yielded_at > TIME_SLICE_NS {
                tokio::task::yield_now().await;
                yielded_at = self.group.control.check()?;
                self.group.note_running(self.caller);
            }
            if let Ok(found) = self.at(&join(if dir.is_empty() { "." } else { dir }, name))? {
                return Ok(found);
            }
        }
        if self.commands.iter().any(|command| command == name) {
            return Ok(Found::Command(join(BIN_DIRS[0], name)));
        }
        Err(Cause::NotFound.because(format!("{shown}: command not found")))
    }

    /// The command that runs `args`, with the arguments that it gets. For a script, those start
    /// with its interpreter's.
    pub(super) async fn resolve(
        &self,
        mut args: Vec<String>,
    ) -> Result<(String, Vec<String>), NotStarted> {
        let mut found = self.find(args.first().map_or("", String::as_str)).await?;
        for _ in 0..=MAX_SCRIPTS {
            let file = match found {
                Found::Command(path) => return Ok((split(&path).1.to_owned(), args)),
                Found::File(file) => file,
            };
            let interpreter = self.interpreter_of(&file)?;
            found = self
                .find(&interpreter[0])
                .await
                .map_err(|failure| match failure {
                    NotStarted::Failed(failure) => failure
                        .cause
                        .because(format!("{file}: bad interpreter: {}", failure.message)),
                    stopped => stopped,
                })?;
            // A script that was named by a path sees that as it was typed.
            if !args[0].contains('/') {
                args[0] = file;
            }
            args.splice(..0, interpreter);
        }
        Err(Cause::NotExecutable.because("too many scripts name each other in their #! lines"))
    }

    fn at(&self, path: &str) -> Result<Result<Found, Candidate>, NotStarted> {
        let path = if path.starts_with('/') {
            path.to_owned()
        } else {
            join(self.directory, path.trim_start_matches("./"))
        };
        let (dir, name) = split(&path);
        let is_command = || {
            BIN_DIRS.contains(&dir.trim_end_matches('/'))
                && self.commands.iter().any(|command| command == name)
        };
        Ok(match self.fs.candidate(&path)? {
            Candidate::Executable => Ok(Found::File(path)),
            Candidate::Absent if is_command() => Ok(Found::Command(path)),
            other => Err(other),
        })
    }

    /// The program that the first line of `file` names, and perhaps one argument.
    fn interpreter_of(&self, file: &str) -> Result<Vec<String>, NotStarted> {
        let refuse = |why: &str| Cause::NotExecutable.because(format!("{file}: {why}"));
        let start = self
            .fs
            .read_start(file, FIRST_LINE_BYTES)
            .map_err(|error| match error {
                FsError::Code(code) => refuse(&format!("cannot be read: {}", code.name())),
                FsError::Stopped => NotStarted::Stopped,
            })?;
        let start = String::from_utf8_lossy(&start);
        let line = start
            .trim_start_matches('\u{feff}')
            .lines()
            .next()
            .unwrap_or_default();
        if line.starts_with("\0asm") {
            return Err(refuse(
                "WebAssembly runs only as a [[command]] of the policy, or as a sub-task",
            ));
        }
        if line.contains('\0') {
            return Err(refuse(
                "cannot execute a native program; only scripts run here",
            ));
        }
        let Some(line) = line
            .strip_prefix("#!")
            .map(str::trim)
            .filter(|line| !line.is_empty())
        else {
            return Ok(vec![SHELL.to_owned()]);
        };
        let (program, argument) = line.split_once([' ', '\t']).unwrap_or((line, ""));
        let argument = argument.trim_start();
        // This spares the usual line a shell, which is what `env` would need.
        let only_searches = split(program).1 == "env"
            && !argument.starts_with('-')
            && !argument.contains([' ', '\t', '=']);
        let words = [program, argument]
            .into_iter()
            .skip(usize::from(only_searches && !argument.is_empty()));
        Ok(words
            .filter(|word| !word.is_empty())
            .map(str::to_owned)
            .collect())
    }
}
