//! The interpreters: finding one, and keeping it loaded.
//!
//! `install` puts one in place, under a lock. `build` makes it from the sources that wasmhost
//! carries, and `flatten` reshapes Python's so that a session starts sooner. `tune` makes it run
//! faster. `native` makes a Python that has packages such as numpy linked in.

mod build;
mod expression;
mod flatten;
mod install;
mod native;
mod thrown;
mod tune;

use crate::{
    assets, installation,
    program::{Compiler, Language, Program},
};
pub(crate) use native::buildable;
use parking_lot::Mutex;
use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};
use wasmhost_outside::home::Home;
use wasmhost_policy::{Error, ErrorKind, Result};
use wasmhost_protocol::seam::SHELL;

/// The directory of assets with the interfaces that the interpreters import.
const WIT: &str = "interpreter-wit";
/// Part of a built interpreter's file name. Raise it when this module comes to build something else
/// from the same sources, so that the old file is not used.
const BUILD_STEPS: u32 = 6;

/// An interpreter. TypeScript has none of its own.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Runtime {
    Python,
    JavaScript,
    Bash,
}

/// One host's interpreters. Each is loaded on first use, and kept for the life of the host.
pub(crate) struct Runtimes {
    /// The operator's own directory of interpreters, which comes first.
    chosen: Option<PathBuf>,
    home: Home,
    /// Indexed by `Runtime`. One is locked while it loads, so that it is compiled only once.
    loaded: [Mutex<Option<Program>>; Runtime::ALL.len()],
    /// The Pythons that have native packages, by the names of those.
    linked: Mutex<HashMap<Vec<String>, Program>>,
    linking: Mutex<()>,
}

impl Runtime {
    pub(crate) const ALL: [Self; 3] = [Self::Python, Self::JavaScript, Self::Bash];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Python => "python",
            Self::JavaScript => "javascript",
            Self::Bash => "bash",
        }
    }

    /// The name by which a process starts it.
    pub(crate) fn command(self) -> &'static str {
        match self {
            Self::Python => "python",
            Self::JavaScript => "node",
            Self::Bash => SHELL,
        }
    }

    /// Every name that it answers to. The shell is each of its tools as well.
    pub(crate) fn commands(self) -> Vec<&'static str> {
        match self {
            Self::Python => vec!["python", "python3", "pip", "pip3"],
            Self::JavaScript => vec!["node", "npm", "npx"],
            Self::Bash => assets::under(self.name())
                .filter(|(path, _)| *path == "commands.txt")
                .flat_map(|(_, list)| str::from_utf8(list))
                .flat_map(str::lines)
                .collect(),
        }
    }

    fn file_name(self) -> String {
        format!("{}.wasm", self.name())
    }

    /// Everything that its build reads, by its path in the build's directory.
    fn sources(self) -> impl Iterator<Item = (String, &'static [u8])> {
        let wit = assets::under(WIT).map(|(path, bytes)| (format!("wit/{path}"), bytes));
        assets::under(self.name())
            .map(|(path, bytes)| (path.to_owned(), bytes))
            .chain(wit)
    }
}

impl From<Language> for Runtime {
    fn from(language: Language) -> Self {
        match language {
            Language::Python => Self::Python,
            Language::JavaScript | Language::TypeScript => Self::JavaScript,
            Language::Bash => Self::Bash,
        }
    }
}

impl Runtimes {
    pub(crate) fn new(chosen: Option<PathBuf>, home: &Home) -> Self {
        let from_env = || {
            std::env::var_os("WASMHOST_RUNTIMES")
                .filter(|dir| !dir.is_empty())
                .map(PathBuf::from)
        };
        Self {
            chosen: chosen.or_else(from_env),
            home: home.clone(),
            loaded: Default::default(),
            linked: Default::default(),
            linking: Default::default(),
        }
    }

    /// The file that would be used, and whether someone supplied it.
    pub(crate) fn locate(&self, runtime: Runtime) -> Option<(PathBuf, bool)> {
        let dirs = self.chosen.iter().chain([&self.home.supplied]);
        let supplied = (dirs.map(|dir| dir.join(runtime.file_name())))
            .find(|path| path.exists())
            .or_else(|| installation::interpreter(&runtime.file_name()));
        supplied
            .map(|path| (path, true))
            .or_else(|| Some((self.built_path(runtime), false)).filter(|(path, _)| path.exists()))
    }

    /// The paths that no guest may change: the operator's directory, the installation's, and each file
    /// that could be used as a supplied interpreter. The files are listed too, since one may be a
    /// link to elsewhere.
    pub(crate) fn trusted_paths(&self) -> Vec<PathBuf> {
        let files = |dir: &PathBuf| Runtime::ALL.map(|runtime| dir.join(runtime.file_name()));
        self.chosen
            .iter()
            .chain([&self.home.supplied])
            .chain(&installation::place())
            .flat_map(files)
            .chain(self.chosen.clone())
            .chain(installation::trusted_paths())
            .collect()
    }

    /// The interpreter, if it is ready. This never blocks, so it is `None` while another thread
    /// holds the lock.
    pub(crate) fn loaded(&self, runtime: Runtime) -> Option<Program> {
        self.loaded[runtime as usize].try_lock()?.clone()
    }

    /// The interpreter, which is compiled if need be but never built. It blocks.
    pub(crate) fn load(&self, runtime: Runtime, compiler: &Compiler) -> Result<Program> {
        let mut loaded = self.loaded[runtime as usize].lock();
        if let Some(interpreter) = &*loaded {
            return Ok(interpreter.clone());
        }
        let (path, _) = self.locate(runtime).ok_or_else(|| {
            Error::new(
                ErrorKind::NotInstalled,
                format!("the {} interpreter is not installed", runtime.name()),
            )
            .with_help(format!(
                "run `wasmhost runtime install {}`, or call `Host::install`",
                runtime.name()
            ))
        })?;
        Ok(loaded.insert(load_usable(compiler, &path)?).clone())
    }

    #[cfg(feature = "cli")]
    fn supplied_path(&self, runtime: Runtime) -> PathBuf {
        self.home.supplied.join(runtime.file_name())
    }

    /// Named for its sources, so that a wasmhost with other sources builds its own.
    fn built_path(&self, runtime: Runtime) -> PathBuf {
        self.home.built.join(format!(
            "{}-{}{BUILD_STEPS}.wasm",
            runtime.name(),
            assets::fingerprint(&[runtime.name(), WIT])
        ))
    }
}

fn load_usable(compiler: &Compiler, path: &Path) -> Result<Program> {
    let interpreter = compiler.load_interpreter(path)?;
    let unusable = |why: &dyn std::fmt::Display| {
        Error::new(
            ErrorKind::Program,
            format!("{} cannot be an interpreter: {why}", path.display()),
        )
        .with_help("supply a WASI command, or one that this version of wasmhost built")
    };
    match interpreter.code() {
        Ok(code) if code.surface.is_command => Ok(interpreter),
        Ok(_) => Err(unusable(&"it is not a command")),
        Err(denial) => Err(unusable(denial)),
    }
}
