//! Source text, and which language it is in.

use super::Source;
use crate::{Error, ErrorKind, Result, files};
use bytes::Bytes;
use std::{
    fmt,
    path::{Path, PathBuf},
    str::FromStr,
};

/// One host call hands a script to its interpreter.
const MAX_SCRIPT_BYTES: u64 = 64 << 20;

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
}

/// A program that an interpreter runs.
pub(crate) struct Script {
    pub(crate) language: Language,
    /// As `wasmhost:script` names it.
    pub(crate) dialect: &'static str,
    pub(crate) source: Bytes,
    /// Its real path, so that a guest whose grant holds it can import what lies beside it.
    pub(crate) file: Option<PathBuf>,
    pub(crate) has_steps: bool,
}

impl Language {
    pub(crate) fn extension(self) -> &'static str {
        match self {
            Self::Python => "py",
            Self::JavaScript => "js",
            Self::TypeScript => "ts",
        }
    }

    /// By the extension of `name`, or by a first line such as `#!/usr/bin/env python3`.
    pub(super) fn of(name: &str, bytes: &[u8]) -> Option<Self> {
        let first_line = bytes
            .strip_prefix(b"#!")
            .and_then(|rest| str::from_utf8(rest.split(|byte| *byte == b'\n').next()?).ok());
        let by_program = || first_line?.split(['/', ' ', '\r']).find_map(|word| word.parse().ok());
        let by_extension = || Path::new(name).extension()?.to_str()?.parse().ok();
        by_extension().or_else(by_program).filter(|_| !bytes.starts_with(b"\0asm"))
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
            _ => Err(Error::new(
                ErrorKind::Input,
                format!("`{}` is not a language that wasmhost runs", crate::text::inert(name)),
            )
            .with_help("give python, javascript or typescript")),
        }
    }
}

impl fmt::Display for Language {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Python => "python",
            Self::JavaScript => "javascript",
            Self::TypeScript => "typescript",
        })
    }
}

impl Script {
    pub(super) fn new(language: Language, source: &mut Source) -> Result<Self> {
        check_script_size(&source.name, source.bytes.len())?;
        let file = source.file.as_ref().and_then(|file| file.canonicalize().ok());
        let dialect =
            match (language, Path::new(&source.name).extension().and_then(|extension| extension.to_str())) {
                (Language::Python, _) => "python",
                (Language::TypeScript, _) => "typescript",
                (_, Some("mjs")) => "module",
                (_, Some("cjs")) => "commonjs",
                _ if file.as_deref().is_some_and(is_in_module_package) => "module",
                _ => "javascript",
            };
        // Python reads other encodings by itself, where the file declares one. No interpreter reads UTF-16.
        let bytes = std::mem::take(&mut source.bytes);
        Ok(Self {
            language,
            dialect,
            source: files::decode_text(&bytes).map_or(bytes, String::into_bytes).into(),
            file,
            has_steps: false,
        })
    }
}

pub(crate) fn check_script_size(name: &str, bytes: usize) -> Result<()> {
    if bytes as u64 > MAX_SCRIPT_BYTES {
        return Err(files::too_large(name, "script", MAX_SCRIPT_BYTES, ErrorKind::Program));
    }
    Ok(())
}

/// Whether the nearest `package.json` says `"type": "module"`.
fn is_in_module_package(script: &Path) -> bool {
    let manifest = script.ancestors().skip(1).map(|dir| dir.join("package.json")).find(|file| file.is_file());
    let bytes =
        manifest.and_then(|file| files::read_bounded(&file, "manifest", 1 << 20, ErrorKind::Program).ok());
    bytes
        .and_then(|bytes| serde_json::from_slice::<serde_json::Value>(&bytes).ok())
        .is_some_and(|manifest| manifest["type"] == "module")
}
