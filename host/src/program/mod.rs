//! From bytes to something ready to instantiate: identify, adapt, compile, cache.
//!
//! A `Source` is the bytes as they were read. `engine` turns WebAssembly into a `Program`, by way
//! of the `cache`. A `script` is not compiled, but is paired with the program of its interpreter.
//! `outline` reads imports and exports for `check`, and needs no compiler.

mod cache;
mod engine;
mod language;
mod outline;
mod script;
mod source;

use bytes::Bytes;
pub(crate) use engine::Compiler;
pub use language::Language;
pub(crate) use outline::{Names, Outline};
pub(crate) use script::{Script, check_script_size};
pub(crate) use source::Source;
use std::{fmt, io, path::PathBuf, sync::Arc};
use wasmhost_inside::Loaded;
use wasmhost_policy::{Denial, Error, ErrorKind, Result, text};
use wasmhost_protocol::{
    call,
    call::Export,
    record,
    seam::{Call, Surface},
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
    original: Original,
}

/// What was compiled, for a recording to keep.
enum Original {
    Bytes(Bytes),
    /// A large file that seldom changes, and that may not have been read.
    File(PathBuf),
}

/// Compiled code, and what can be called in it.
pub(crate) struct Code {
    pub(crate) surface: Surface,
    pub(crate) place: Place,
}

/// Where the code can run. It is native code, so a host that has workers never loads any itself.
pub(crate) enum Place {
    Here(Box<Loaded>),
    ForWorkers(std::fs::File),
}

struct Interpreted {
    name: String,
    sha256: String,
    script: Script,
    interpreter: Program,
}

impl Program {
    /// The name of its file, which the guest gets as its first argument.
    pub fn name(&self) -> &str {
        let (Kind::Compiled(Compiled { name, .. }) | Kind::Interpreted(Interpreted { name, .. })) =
            &*self.0;
        name
    }

    /// The SHA-256 of its bytes, or of a script's source, in hex, as `program.sha256` pins it.
    pub fn sha256(&self) -> &str {
        let (Kind::Compiled(Compiled { sha256, .. })
        | Kind::Interpreted(Interpreted { sha256, .. })) = &*self.0;
        sha256
    }

    /// A compiled program. If `code` is a denial, every session of it is refused with that.
    fn new(
        name: String,
        sha256: String,
        code: Result<Code, Denial>,
        names: Names,
        original: Original,
    ) -> Self {
        Self(Arc::new(Kind::Compiled(Compiled {
            name,
            sha256,
            code,
            names,
            original,
        })))
    }

    #[cfg(feature = "cli")]
    pub(crate) fn refused(source: Source, denial: Denial) -> Self {
        let nothing = Original::Bytes(Bytes::new());
        Self::new(
            source.name,
            source.sha256,
            Err(denial),
            Names::default(),
            nothing,
        )
    }

    /// A script with its interpreter. It fails if the script is too large.
    pub(crate) fn interpreted(
        mut source: Source,
        language: Language,
        interpreter: Self,
    ) -> Result<Self> {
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
        let usable = self
            .script()
            .filter(|_| self.code().is_ok_and(|code| code.surface.asks_for_script));
        let (script, interpreter) = usable.ok_or_else(|| {
            Error::new(
                ErrorKind::Program,
                "the supplied interpreter is a plain command, which cannot take steps",
            )
            .with_help("use the one that `wasmhost runtime install` builds")
        })?;
        let script = Script {
            source: Default::default(),
            file: None,
            has_steps: true,
            ..*script
        };
        // There is no source yet, so the log identifies the session by its interpreter.
        let (name, sha256) = (script.language.to_string(), interpreter.sha256().to_owned());
        Ok(Self(Arc::new(Kind::Interpreted(Interpreted {
            name,
            sha256,
            script,
            interpreter: interpreter.clone(),
        }))))
    }

    /// The same program, but for a Python script's interpreter.
    pub(crate) fn on_python(&self, python: Option<&Self>) -> Self {
        let is_python = |(script, _): (&Script, _)| script.language == Language::Python;
        match python.filter(|_| self.script().is_some_and(is_python)) {
            Some(python) => self.on(python),
            None => self.clone(),
        }
    }

    /// The same script, with another interpreter of its language.
    pub(crate) fn on(&self, interpreter: &Self) -> Self {
        let Some((script, _)) = self.script() else {
            return self.clone();
        };
        let known_by = if script.has_steps { interpreter } else { self };
        Self(Arc::new(Kind::Interpreted(Interpreted {
            name: self.name().to_owned(),
            sha256: known_by.sha256().to_owned(),
            script: script.clone(),
            interpreter: interpreter.clone(),
        })))
    }

    pub(crate) fn takes_steps(&self) -> bool {
        self.script().is_some_and(|(script, _)| script.has_steps)
    }

    /// Whether its session can come to run other programs.
    pub(crate) fn needs_commands(&self) -> bool {
        self.takes_steps() || self.code().is_ok_and(|code| code.surface.starts_processes)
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

    /// What the log says of it.
    pub(crate) fn facts(&self) -> record::Program {
        let of_script = |(script, interpreter): (&Script, &Self)| {
            (script.language.to_string(), interpreter.sha256().to_owned())
        };
        let (language, interpreter_sha256) = self.script().map(of_script).unzip();
        record::Program {
            name: self.name().to_owned(),
            sha256: self.sha256().to_owned(),
            language,
            interpreter_sha256,
        }
    }

    /// The script and its interpreter, if it is one.
    pub(crate) fn script(&self) -> Option<(&Script, &Self)> {
        match &*self.0 {
            Kind::Compiled(_) => None,
            Kind::Interpreted(Interpreted {
                script,
                interpreter,
                ..
            }) => Some((script, interpreter)),
        }
    }

    /// Itself, or for a script its interpreter.
    pub(crate) fn runner(&self) -> &Self {
        self.script().map_or(self, |(_, interpreter)| interpreter)
    }

    /// The WebAssembly of its `runner`. A file may have changed since it was loaded.
    pub(crate) fn bytes(&self) -> io::Result<Bytes> {
        match &*self.0 {
            Kind::Compiled(Compiled { original, .. }) => match original {
                Original::Bytes(bytes) => Ok(bytes.clone()),
                Original::File(path) => std::fs::read(path).map(Into::into),
            },
            Kind::Interpreted(script) => script.interpreter.bytes(),
        }
    }

    /// The code that runs, which for a script is its interpreter's, or else why it is refused.
    pub(crate) fn code(&self) -> Result<&Code, &Denial> {
        match &*self.0 {
            Kind::Compiled(compiled) => compiled.code.as_ref(),
            Kind::Interpreted(script) => script.interpreter.code(),
        }
    }

    /// `None` where it runs in this process, or will be refused.
    pub(crate) fn for_workers(&self) -> Option<crate::worker::Code<'_>> {
        let Ok(Code {
            surface,
            place: Place::ForWorkers(file),
        }) = self.code()
        else {
            return None;
        };
        Some(crate::worker::Code {
            file,
            surface,
            is_interpreter: self.script().is_some(),
        })
    }

    /// Refuses a program that a host with other isolation has loaded. Code from a confined compiler
    /// must not run in this process, and code that is loaded here has no file to give a worker.
    pub(crate) fn check_host(&self, has_workers: bool) -> Result<()> {
        if self
            .code()
            .is_ok_and(|code| matches!(code.place, Place::ForWorkers(_)) != has_workers)
        {
            return Err(Error::new(
                ErrorKind::Input,
                format!(
                    "{} was loaded by a host with another isolation",
                    self.name()
                ),
            )
            .with_help("load it with the host that runs it"));
        }
        Ok(())
    }

    /// Checks that the program can be run as a command, or called as `call` says. One that will be
    /// refused passes.
    pub(crate) fn check_entry(&self, call: Option<&Call>) -> Result<()> {
        let Ok(Code { surface, .. }) = self.code() else {
            return Ok(());
        };
        match call {
            Some(_) if self.script().is_some() => Err(call::input_error(
                &format!(
                    "{} is a script, which has no functions to call",
                    self.name()
                ),
                "run it, and pass it arguments or stdin",
            )),
            Some(Call::Named { name, input }) if !surface.has_tools => {
                wasmhost_inside::arguments(call::find(&surface.exports, name)?, input).map(drop)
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
                    _ if surface.has_tools => "call one of its tools with --call, or \
                                               `Task::call`; --list shows them"
                        .to_owned(),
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
                    format!(
                        "{} is not a command: it does not export wasi:cli/run",
                        self.name()
                    ),
                )
                .with_help(help))
            }
        }
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Program")
            .field("name", &self.name())
            .field("sha256", &self.sha256())
            .finish()
    }
}
