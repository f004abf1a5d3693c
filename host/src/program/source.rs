//! A program's bytes, as they were read.

use crate::Language;
use std::{
    path::{Path, PathBuf},
    sync::Arc,
};
use wasmhost_inside::Binary;
use wasmhost_outside::machine::files;
use wasmhost_policy::{ErrorKind, Result, text, units};
use wasmhost_protocol::{digest, seam::MAX_PROGRAM_BYTES};

/// A program's bytes, before anything has looked inside them.
pub(crate) struct Source {
    pub(crate) name: String,
    pub(crate) sha256: String,
    pub(crate) bytes: Vec<u8>,
    /// Set once whoever asked for it to be compiled has gone, so that a worker can be stopped.
    pub(crate) is_abandoned: Arc<std::sync::atomic::AtomicBool>,
    /// The path that it was read from, as that was given.
    pub(crate) file: Option<PathBuf>,
    /// `None` for WebAssembly.
    pub(crate) language: Option<Language>,
}

impl Source {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let bytes = files::read_bounded(path, "program", MAX_PROGRAM_BYTES, ErrorKind::Program)?;
        Ok(Self {
            file: Some(path.to_owned()),
            ..Self::new(
                &path
                    .file_name()
                    .unwrap_or(path.as_os_str())
                    .to_string_lossy(),
                bytes,
            )?
        })
    }

    pub(crate) fn new(name: &str, bytes: Vec<u8>) -> Result<Self> {
        // The name goes into messages, and a guest chooses that of its sub-task.
        let name = text::inert(name).into_owned();
        if bytes.len() as u64 > MAX_PROGRAM_BYTES {
            return Err(units::too_large(
                &name,
                "program",
                MAX_PROGRAM_BYTES,
                ErrorKind::Program,
            ));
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
        if self.language.is_some() {
            Ok(())
        } else {
            wasmhost_inside::identify(&self.binary()).map(drop)
        }
    }

    #[cfg(feature = "cli")]
    pub(crate) fn is_wasm(&self) -> bool {
        self.bytes.starts_with(b"\0asm")
    }

    pub(crate) fn binary(&self) -> Binary<'_> {
        Binary {
            name: &self.name,
            bytes: &self.bytes,
        }
    }
}
