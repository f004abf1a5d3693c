//! From bytes to something ready to instantiate: identify, adapt, compile, cache.

mod adapt;
mod cache;
mod compile;
mod engine;
mod identify;
mod outline;
mod pool;
mod script;

pub use script::Language;

pub(crate) use adapt::to_component;
pub(crate) use compile::Built;
pub(crate) use engine::Compiler;
pub(crate) use outline::{Names, Outline};
pub(crate) use script::{Script, check_script_size};
#[cfg(target_os = "linux")]
pub(crate) use {
    cache::map_code,
    compile::{compile, new_engine},
};

use crate::{
    Denial, Error, ErrorKind, Result,
    call::{self, Export},
    digest, files,
    seam::{Call, MAX_PROGRAM_BYTES, Surface},
    text,
};
use std::{
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
};

/// A compiled program or a script, ready for any number of sessions. Cheap to clone.
#[derive(Clone)]
pub struct Program(Arc<Kind>);

enum Kind {
    Compiled(Compiled),
    Interpreted(Interpreted),
}

struct Compiled {
    name: String,
    sha256: String,
    /// An error is why every session of it is refused.
    code: Result<Code, Denial>,
    names: Names,
}

pub(crate) struct Code {
    pub(crate) surface: Surface,
    pub(crate) place: Place,
}

/// Compiled code is native code, so a host that has workers never loads any itself.
pub(crate) enum Place {
    Here(Box<pool::Loaded>),
    ForWorkers(std::fs::File),
}

struct Interpreted {
    name: String,
    sha256: String,
    script: Script,
    interpreter: Program,
}

/// A program's bytes, before anything has looked inside them.
pub(crate) struct Source {
    pub(crate) name: String,
    pub(crate) sha256: String,
    pub(crate) bytes: Vec<u8>,
    /// Whoever asked for it to be compiled has gone.
    pub(crate) is_abandoned: Arc<std::sync::atomic::AtomicBool>,
    file: Option<PathBuf>,
    /// `None` for WebAssembly.
    pub(crate) language: Option<Language>,
}

impl Program {
    /// The name of its file, which the guest gets as its first argument.
    pub fn name(&self) -> &str {
        let (Kind::Compiled(Compiled { name, .. }) | Kind::Interpreted(Interpreted { name, .. })) = &*self.0;
        name
    }

    /// The SHA-256 of its bytes, or of a script's source, in hex, as `program.sha256` pins it.
    pub fn sha256(&self) -> &str {
        let (Kind::Compiled(Compiled { sha256, .. }) | Kind::Interpreted(Interpreted { sha256, .. })) =
            &*self.0;
        sha256
    }

    pub(crate) fn new(name: String, sha256: String, code: Result<Code, Denial>, names: Names) -> Self {
        Self(Arc::new(Kind::Compiled(Compiled { name, sha256, code, names })))
    }

    pub(crate) fn interpreted(mut source: Source, language: Language, interpreter: Self) -> Result<Self> {
        let script = Script::new(language, &mut source)?;
        Ok(Self(Arc::new(Kind::Interpreted(Interpreted {
            name: source.name,
            sha256: source.sha256,
            script,
            interpreter,
        }))))
    }

    /// The interpreter of this script, as a program that takes steps.
    pub(crate) fn for_steps(&self) -> Result<Self> {
        let usable = self.script().filter(|_| self.code().is_ok_and(|code| code.surface.asks_for_script));
        let (script, interpreter) = usable.ok_or_else(|| {
            Error::new(
                ErrorKind::Program,
                "the supplied interpreter is a plain command, which cannot take steps",
            )
            .with_help("use the one that `wasmhost runtime install` builds")
        })?;
        let script = Script { source: Default::default(), file: None, has_steps: true, ..*script };
        let (name, sha256) = (script.language.to_string(), interpreter.sha256().to_owned());
        Ok(Self(Arc::new(Kind::Interpreted(Interpreted {
            name,
            sha256,
            script,
            interpreter: interpreter.clone(),
        }))))
    }

    pub(crate) fn takes_steps(&self) -> bool {
        self.script().is_some_and(|(script, _)| script.has_steps)
    }

    pub(crate) fn outline(&self) -> Outline {
        let (language, names) = match &*self.0 {
            Kind::Compiled(compiled) => (None, compiled.names.clone()),
            Kind::Interpreted(interpreted) => (Some(interpreted.script.language), Names::default()),
        };
        Outline {
            refusal: self.code().err().cloned(),
            ..Outline::new(self.name(), self.sha256(), language, names)
        }
    }

    /// What a log says of it.
    pub(crate) fn facts(&self) -> serde_json::Value {
        let mut facts = serde_json::json!({ "name": self.name(), "sha256": self.sha256() });
        if let Some((script, interpreter)) = self.script() {
            (facts["language"], facts["interpreter_sha256"]) =
                (script.language.to_string().into(), interpreter.sha256().into());
        }
        facts
    }

    /// The script and its interpreter, if it is one.
    pub(crate) fn script(&self) -> Option<(&Script, &Self)> {
        match &*self.0 {
            Kind::Compiled(_) => None,
            Kind::Interpreted(Interpreted { script, interpreter, .. }) => Some((script, interpreter)),
        }
    }

    pub(crate) fn code(&self) -> Result<&Code, &Denial> {
        match &*self.0 {
            Kind::Compiled(compiled) => compiled.code.as_ref(),
            Kind::Interpreted(script) => script.interpreter.code(),
        }
    }

    pub(crate) fn check_host(&self, has_workers: bool) -> Result<()> {
        if self.code().is_ok_and(|code| matches!(code.place, Place::ForWorkers(_)) != has_workers) {
            return Err(Error::new(
                ErrorKind::Input,
                format!("{} was loaded by a host with another isolation", self.name()),
            )
            .with_help("load it with the host that runs it"));
        }
        Ok(())
    }

    /// Checks that the program can be run as a command, or called as `call` says. One that will be refused passes.
    pub(crate) fn check_entry(&self, call: Option<&Call>) -> Result<()> {
        let Ok(Code { surface, .. }) = self.code() else { return Ok(()) };
        match call {
            Some(_) if self.script().is_some() => Err(call::input_error(
                &format!("{} is a script, which has no functions to call", self.name()),
                "run it, and pass it arguments or stdin",
            )),
            Some(Call::Named { name, input }) if !surface.has_tools => {
                call::find(&surface.exports, name)?.arguments(input).map(drop)
            }
            Some(Call::Named { name, input }) if !input.is_object() => Err(call::input_error(
                &format!("the input of `{name}` is wrong: it must be an object"),
                "give one member for each parameter",
            )),
            // Only the guest knows its tools.
            Some(_) => Ok(()),
            None if surface.is_command => Ok(()),
            None => {
                let help = match text::quoted_list(surface.exports.iter().map(Export::name)) {
                    _ if surface.has_tools => {
                        "call one of its tools with --call, or `Task::call`; --list shows them".to_owned()
                    }
                    none if none.is_empty() => {
                        "build it as a program with a `main`, not as a library".to_owned()
                    }
                    names => format!(
                        "call one of its functions with --call, or `Task::call`: {}",
                        text::inert(&text::shorten(&names, 2000))
                    ),
                };
                Err(Error::new(
                    ErrorKind::Program,
                    format!("{} is not a command: it does not export wasi:cli/run", self.name()),
                )
                .with_help(help))
            }
        }
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Program").field("name", &self.name()).field("sha256", &self.sha256()).finish()
    }
}

impl Source {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let bytes = files::read_bounded(path, "program", MAX_PROGRAM_BYTES, ErrorKind::Program)?;
        Ok(Self {
            file: Some(path.to_owned()),
            ..Self::new(&path.file_name().unwrap_or(path.as_os_str()).to_string_lossy(), bytes)?
        })
    }

    pub(crate) fn new(name: &str, bytes: Vec<u8>) -> Result<Self> {
        let name = text::inert(name).into_owned();
        if bytes.len() as u64 > MAX_PROGRAM_BYTES {
            return Err(files::too_large(&name, "program", MAX_PROGRAM_BYTES, ErrorKind::Program));
        }
        Ok(Self {
            language: Language::of(&name, &bytes),
            name,
            sha256: digest::sha256(&bytes),
            bytes,
            is_abandoned: Arc::default(),
            file: None,
        })
    }

    /// Fails for a file that is neither a script nor WebAssembly, without compiling it.
    #[cfg(feature = "cli")]
    pub(crate) fn identify(&self) -> Result<()> {
        if self.language.is_some() { Ok(()) } else { identify::identify(self).map(drop) }
    }

    #[cfg(feature = "cli")]
    pub(crate) fn is_wasm(&self) -> bool {
        self.bytes.starts_with(b"\0asm")
    }

    /// "`name` `problem`", where the problem may quote the program.
    pub(crate) fn error(&self, problem: &str, help: &str) -> Error {
        Error::new(ErrorKind::Program, format!("{} {}", self.name, text::inert(&text::shorten(problem, 600))))
            .with_help(help)
    }
}
