//! Source text, and which language it is in.

use super::{language::Language, source::Source};
use bytes::Bytes;
use std::path::{Path, PathBuf};
use wasmhost_outside::machine::files;
use wasmhost_policy::{ErrorKind, Result, units};

/// A script is handed to its interpreter in one host call, so it has to fit in one.
const MAX_SCRIPT_BYTES: u64 = 64 << 20;

/// A program that an interpreter runs.
#[derive(Clone)]
pub(crate) struct Script {
    pub(crate) language: Language,
    /// How the interpreter is to read it, by the names that `wasmhost:script` has for that.
    pub(crate) dialect: &'static str,
    pub(crate) source: Bytes,
    /// Its real path, so that a guest whose grant holds it can import what lies beside it.
    pub(crate) file: Option<PathBuf>,
    /// It has no source of its own, and the interpreter asks for one step after another.
    pub(crate) has_steps: bool,
}

impl Script {
    /// Takes the bytes out of `source`.
    pub(crate) fn new(language: Language, source: &mut Source) -> Result<Self> {
        check_script_size(&source.name, source.bytes.len())?;
        let file = source
            .file
            .as_ref()
            .and_then(|file| file.canonicalize().ok());
        let dialect = match (
            language,
            Path::new(&source.name)
                .extension()
                .and_then(|extension| extension.to_str()),
        ) {
            (Language::Python, _) => "python",
            (Language::TypeScript, _) => "typescript",
            (Language::Bash, _) => "bash",
            (_, Some("mjs")) => "module",
            (_, Some("cjs")) => "commonjs",
            _ if file.as_deref().is_some_and(is_in_module_package) => "module",
            _ => "javascript",
        };
        // No interpreter reads UTF-16, so text is converted to UTF-8. Bytes that cannot be decoded
        // stay as they are: Python reads other encodings itself, where the file declares one.
        let bytes = std::mem::take(&mut source.bytes);
        Ok(Self {
            language,
            dialect,
            source: files::decode_text(&bytes)
                .map_or(bytes, String::into_bytes)
                .into(),
            file,
            has_steps: false,
        })
    }
}

/// Refuses a script or a step that is too large to hand to an interpreter.
pub(crate) fn check_script_size(name: &str, bytes: usize) -> Result<()> {
    if bytes as u64 > MAX_SCRIPT_BYTES {
        return Err(units::too_large(
            name,
            "script",
            MAX_SCRIPT_BYTES,
            ErrorKind::Program,
        ));
    }
    Ok(())
}

/// Whether the nearest `package.json` says `"type": "module"`.
fn is_in_module_package(script: &Path) -> bool {
    let manifest = script
        .ancestors()
        .skip(1)
        .map(|dir| dir.join("package.json"))
        .find(|file| file.is_file());
    let bytes = manifest
        .and_then(|file| files::read_bounded(&file, "manifest", 1 << 20, ErrorKind::Program).ok());
    bytes
        .and_then(|bytes| serde_json::from_slice::<serde_json::Value>(&bytes).ok())
        .is_some_and(|manifest| manifest["type"] == "module")
}
