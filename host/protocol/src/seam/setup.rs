//! What the inside is given at the start of a session, and what it hands back at the end.

use super::recording::Taping;
use crate::{
    disk::{Area, Directory},
    entry::{Edit, Identity},
};
use bytes::Bytes;
use cap_std::fs::Dir;
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use wasmhost_policy::{FileRules, Payloads};

/// What the inside is given at the start.
#[derive(Default)]
pub struct Setup {
    /// `None` runs the command.
    pub call: Option<Call>,
    pub script: Option<Script>,
    pub args: Vec<String>,
    pub env: Vec<(String, String)>,
    pub terminals: Terminals,
    pub payloads: Payloads,
    pub taping: Taping,
    pub files: FileSetup,
}

/// What an interpreter is to run.
#[derive(Clone, Serialize, Deserialize)]
pub struct Script {
    /// Where the guest sees its file, or just a name.
    pub path: String,
    pub source: Bytes,
    /// How to read the source, such as `python`, `typescript`, `module` or `commonjs`.
    pub dialect: String,
    /// The name of the interpreter among the commands.
    pub command: String,
    /// The interpreter reads it from `path`, so it has to be put there first.
    pub needs_file: bool,
    /// The interpreter stays open, and asks for one step after another.
    pub has_steps: bool,
}

/// What to call in place of the command.
#[derive(Debug, Serialize, Deserialize)]
pub enum Call {
    /// A tool or an exported function, and its arguments by name.
    Named {
        name: String,
        input: serde_json::Value,
    },
    ListTools,
}

/// All that the guest's filesystem is built from.
#[derive(Default, Clone)]
pub struct FileSetup {
    pub rules: Arc<FileRules>,
    /// The guest sets its own working directory, so every path that it sends is absolute.
    pub sends_absolute_paths: bool,
    /// The outermost granted directories, by real path. The inside only reads them.
    pub roots: Vec<(String, Arc<Dir>)>,
    /// Files and directories that stay hidden under any name, such as a hard link to a token's
    /// file.
    pub hidden: Vec<Identity>,
    /// Where staged bytes go. Absent when there can be none, or there is a `stager`.
    pub staging: Option<Arc<Dir>>,
    pub stager: Option<Stager>,
    /// For a sub-task, what its parent has changed so far. The bytes are in `lent_dir`, under
    /// [`lent`](super::lent).
    pub lent: Vec<Edit>,
    /// Kept apart from `staging`, because these are the parent's own files under second names, and
    /// may only be read.
    pub lent_dir: Option<Arc<Dir>>,
    /// The set that the policy declares, in the store. The inside only reads it.
    pub packages: Option<Arc<Dir>>,
    /// The directory of all sets, if the guest may install.
    pub package_sets: Option<Arc<Dir>>,
    /// How real files are opened where the inside cannot do it itself. It takes a real path.
    pub opener: Option<Opener>,
    /// Behind a wall, the directories above, which the host holds open.
    pub far: Vec<(Area, Arc<dyn Directory>)>,
}

impl FileSetup {
    /// The directories that this process has open.
    pub fn dirs(&self) -> impl Iterator<Item = (Area, &Arc<Dir>)> {
        let others = [
            (Area::Staging, &self.staging),
            (Area::Lent, &self.lent_dir),
            (Area::Packages, &self.packages),
            (Area::PackageSets, &self.package_sets),
        ];
        (self.roots.iter())
            .map(|(path, dir)| (Area::Root(path.clone()), dir))
            .chain(
                others
                    .into_iter()
                    .filter_map(|(area, dir)| Some((area, dir.as_ref()?))),
            )
    }

    pub fn add_dir(&mut self, area: Area, dir: Arc<Dir>) {
        match area {
            Area::Root(path) => self.roots.push((path, dir)),
            Area::Staging => self.staging = Some(dir),
            Area::Lent => self.lent_dir = Some(dir),
            Area::Packages => self.packages = Some(dir),
            Area::PackageSets => self.package_sets = Some(dir),
        }
    }

    /// All its directories, wherever they are held.
    pub fn areas(&self) -> impl Iterator<Item = (Area, Arc<dyn Directory>)> {
        let near = self.dirs().map(|(area, dir)| (area, dir.clone() as _));
        near.chain(self.far.iter().cloned())
    }
}

/// Makes the staging directory when it is first needed. Dropping the function deletes the
/// directory.
pub type Stager = Arc<dyn Fn() -> std::io::Result<Dir> + Send + Sync>;

pub type Opener = Arc<dyn Fn(String) -> std::io::Result<std::fs::File> + Send + Sync>;

/// Which of the guest's standard streams it is told are terminals.
#[derive(Debug, Default, Clone, Copy, Serialize, Deserialize)]
pub struct Terminals {
    pub stdin: bool,
    pub stdout: bool,
    pub stderr: bool,
}

/// What the inside hands back at the end.
#[derive(Default)]
pub struct Finished {
    /// `None` if the session was stopped first.
    pub ending: Option<Ending>,
    /// What a called function returned.
    pub result: Option<serde_json::Value>,
    pub memory_bytes: u64,
    /// The guest's staged changes. The outside judges each again before it commits any.
    pub edits: Vec<Edit>,
    pub warning: Option<String>,
}

/// How a guest ended by itself, as opposed to being stopped.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Ending {
    Exited(i32),
    Trapped(String),
    /// A tool said that it failed, and why.
    ToolFailed(String),
    /// The call's name or input is wrong, which only the guest could tell.
    BadCall(String),
}
