//! The interpreters: finding one, and keeping it loaded.

mod build;
mod flatten;
mod image;
mod install;
mod wiring;

use crate::{Error, ErrorKind, Language, Program, Result, assets, home::Home, program::Compiler};
use parking_lot::Mutex;
use std::path::PathBuf;

const WIT: &str = "interpreter-wit";
/// Raise it when this module builds something else from the same sources.
const BUILD_STEPS: u32 = 1;

/// An interpreter. TypeScript has none of its own.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Runtime {
    Python,
    JavaScript,
}

pub(crate) struct Runtimes {
    /// The operator's own directory of interpreters, which comes first.
    chosen: Option<PathBuf>,
    home: Home,
    loaded: [Mutex<Option<Program>>; 2],
}

impl Runtime {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Python => "python",
            Self::JavaScript => "javascript",
        }
    }

    /// Everything that its build reads, by its path in the build's directory.
    fn sources(self) -> impl Iterator<Item = (String, &'static [u8])> {
        let wit = assets::under(WIT).map(|(path, bytes)| (format!("wit/{path}"), bytes));
        assets::under(self.name()).map(|(path, bytes)| (path.to_owned(), bytes)).chain(wit)
    }
}

impl From<Language> for Runtime {
    fn from(language: Language) -> Self {
        if language == Language::Python { Self::Python } else { Self::JavaScript }
    }
}

impl Runtimes {
    pub(crate) fn new(chosen: Option<PathBuf>, home: &Home) -> Self {
        let from_env =
            || std::env::var_os("WASMHOST_RUNTIMES").filter(|dir| !dir.is_empty()).map(PathBuf::from);
        Self { chosen: chosen.or_else(from_env), home: home.clone(), loaded: Default::default() }
    }

    /// The file that would be used, and whether someone supplied it.
    pub(crate) fn locate(&self, runtime: Runtime) -> Option<(PathBuf, bool)> {
        let chosen = self.chosen.iter().map(|dir| dir.join(format!("{}.wasm", runtime.name())));
        let supplied = chosen.chain([self.supplied_path(runtime)]).find(|path| path.exists());
        supplied
            .map(|path| (path, true))
            .or_else(|| Some((self.built_path(runtime), false)).filter(|(path, _)| path.exists()))
    }

    /// The operator's directory, and each file that could be used from it, which may be a link to elsewhere.
    pub(crate) fn trusted_paths(&self) -> Vec<PathBuf> {
        let files = |dir: &PathBuf| {
            [Runtime::Python, Runtime::JavaScript].map(|runtime| dir.join(format!("{}.wasm", runtime.name())))
        };
        self.chosen.iter().chain([&self.home.supplied]).flat_map(files).chain(self.chosen.clone()).collect()
    }

    /// Never blocks.
    pub(crate) fn loaded(&self, runtime: Runtime) -> Option<Program> {
        self.loaded[runtime as usize].try_lock()?.clone()
    }

    /// Blocks while it compiles.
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
            .with_help(format!("run `wasmhost runtime install {}`, or call `Host::install`", runtime.name()))
        })?;
        Ok(loaded.insert(load_usable(compiler, &path)?).clone())
    }

    fn supplied_path(&self, runtime: Runtime) -> PathBuf {
        self.home.supplied.join(format!("{}.wasm", runtime.name()))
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

fn load_usable(compiler: &Compiler, path: &std::path::Path) -> Result<Program> {
    let interpreter = compiler.load_interpreter(path)?;
    let unusable = |why: &dyn std::fmt::Display| {
        Error::new(ErrorKind::Program, format!("{} cannot be an interpreter: {why}", path.display()))
            .with_help("supply a WASI command, or one that this version of wasmhost built")
    };
    match interpreter.code() {
        Ok(code) if code.surface.is_command => Ok(interpreter),
        Ok(_) => Err(unusable(&"it is not a command")),
        Err(denial) => Err(unusable(denial)),
    }
}
