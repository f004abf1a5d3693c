//! The languages that run from source, and telling which one a file is in.

use std::{fmt, path::Path, str::FromStr};
use wasmhost_policy::{Error, ErrorKind, Result, text};

/// A language that runs from source.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Language {
    /// CPython.
    Python,
    /// QuickJS, with much of Node's library.
    JavaScript,
    /// JavaScript's interpreter, with the types stripped and not checked.
    TypeScript,
    /// A shell, with the usual tools for files and text.
    Bash,
}

impl Language {
    pub(crate) fn extension(self) -> &'static str {
        match self {
            Self::Python => "py",
            Self::JavaScript => "js",
            Self::TypeScript => "ts",
            Self::Bash => "sh",
        }
    }

    /// Tells the language by the extension of `name`, or else by a first line such as
    /// `#!/usr/bin/env python3`. `None` for WebAssembly, whatever it is named.
    pub(super) fn of(name: &str, bytes: &[u8]) -> Option<Self> {
        let first_line = bytes
            .strip_prefix(b"#!")
            .and_then(|rest| str::from_utf8(rest.split(|byte| *byte == b'\n').next()?).ok());
        let by_program = || {
            first_line?
                .split(['/', ' ', '\r'])
                .find_map(|word| word.parse().ok())
        };
        let by_extension = || Path::new(name).extension()?.to_str()?.parse().ok();
        by_extension()
            .or_else(by_program)
            .filter(|_| !bytes.starts_with(b"\0asm"))
    }
}

/// Takes a name or an extension, such as `python`, `py`, `node` or `mjs`.
impl FromStr for Language {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match &*name.trim().to_ascii_lowercase() {
            "python" | "python3" | "py" => Ok(Self::Python),
            "javascript" | "node" | "js" | "mjs" | "cjs" => Ok(Self::JavaScript),
            "typescript" | "ts" | "mts" | "cts" => Ok(Self::TypeScript),
            "bash" | "sh" | "shell" => Ok(Self::Bash),
            _ => Err(Error::new(
                ErrorKind::Input,
                format!(
                    "`{}` is not a language that wasmhost runs",
                    text::inert(name)
                ),
            )
            .with_help("give python, javascript, typescript or bash")),
        }
    }
}

impl fmt::Display for Language {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Python => "python",
            Self::JavaScript => "javascript",
            Self::TypeScript => "typescript",
            Self::Bash => "bash",
        })
    }
}
