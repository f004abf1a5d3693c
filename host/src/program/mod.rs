//! From bytes to something ready to instantiate: identify, adapt, compile, cache.

mod adapt;
mod cache;
mod engine;
mod identify;

pub(crate) use engine::Compiler;

use crate::{
    Denial, Error, ErrorKind, Result,
    call::{self, Export},
    digest, files,
    gate::Linked,
    seam::{Call, MAX_PROGRAM_BYTES},
    text,
};
use std::{fmt, path::Path, sync::Arc};

/// A compiled program, ready for any number of sessions. Cheap to clone.
#[derive(Clone)]
pub struct Program(Arc<Loaded>);

struct Loaded {
    name: String,
    sha256: String,
    /// An error is why every session of it is refused.
    linked: Result<Linked, Denial>,
}

/// A program's bytes, before anything has looked inside them.
pub(crate) struct Source {
    pub(crate) name: String,
    pub(crate) sha256: String,
    bytes: Vec<u8>,
}

impl Program {
    /// The name of its file, which the guest gets as its first argument.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The SHA-256 of its bytes in hex, as `program.sha256` pins it.
    pub fn sha256(&self) -> &str {
        &self.0.sha256
    }

    pub(crate) fn new(source: Source, linked: Result<Linked, Denial>) -> Self {
        Self(Arc::new(Loaded { name: source.name, sha256: source.sha256, linked }))
    }

    pub(crate) fn linked(&self) -> Result<&Linked, &Denial> {
        self.0.linked.as_ref()
    }

    /// Checks that the program can be run as a command, or called as `call` says. One that will be refused passes.
    pub(crate) fn check_entry(&self, call: Option<&Call>) -> Result<()> {
        let Ok(linked) = self.linked() else { return Ok(()) };
        match call {
            Some(Call::Named { name, input }) if !linked.has_tools() => {
                call::find(linked.exports(), name)?.arguments(input).map(drop)
            }
            Some(Call::Named { name, input }) if !input.is_object() => Err(call::input_error(
                &format!("the input of `{name}` is wrong: it must be an object"),
                "give one member for each parameter",
            )),
            // Only the guest knows its tools.
            Some(_) => Ok(()),
            None if linked.is_command() => Ok(()),
            None => {
                let help = match text::quoted_list(linked.exports().iter().map(Export::name)) {
                    _ if linked.has_tools() => {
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
        Self::new(&path.file_name().unwrap_or(path.as_os_str()).to_string_lossy(), bytes)
    }

    pub(crate) fn new(name: &str, bytes: Vec<u8>) -> Result<Self> {
        let name = text::inert(name).into_owned();
        if bytes.len() as u64 > MAX_PROGRAM_BYTES {
            return Err(files::too_large(&name, "program", MAX_PROGRAM_BYTES, ErrorKind::Program));
        }
        Ok(Self { name, sha256: digest::sha256(&bytes), bytes })
    }

    /// "`name` `problem`", where the problem may quote the program.
    fn error(&self, problem: &str, help: &str) -> Error {
        Error::new(ErrorKind::Program, format!("{} {}", self.name, text::inert(&text::shorten(problem, 600))))
            .with_help(help)
    }
}
