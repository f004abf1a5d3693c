//! The one engine, and the way from a source to a linked program.

use super::{
    Names, Program, Source,
    adapt::{self, Unadaptable},
    cache::CodeCache,
    identify::{self, Format, REBUILD},
};
use crate::{Denial, Error, ErrorKind, Result, entry::Stamp, gate::Linked};
use std::path::{Path, PathBuf};
use wasmtime::{Config, Engine, Strategy, component::Component};

/// Deep enough for an interpreter's own recursion limit to be reached first.
const GUEST_STACK_BYTES: usize = 16 << 20;
const HOST_STACK_BYTES: usize = 1 << 20;

pub(crate) struct Compiler {
    engine: Engine,
    cache: CodeCache,
}

impl Compiler {
    pub(crate) fn new(cache_dir: PathBuf) -> Result<Self> {
        let mut config = Config::new();
        config
            .strategy(Strategy::Cranelift)
            .consume_fuel(true)
            .max_wasm_stack(GUEST_STACK_BYTES)
            .async_stack_size(GUEST_STACK_BYTES + HOST_STACK_BYTES)
            // Set here, because another crate in the embedder's build could turn the defaults on.
            .wasm_features(RISKY_FEATURES, false)
            .concurrency_support(false);
        let engine = Engine::new(&config).map_err(|cause| {
            Error::new(ErrorKind::Host, format!("cannot start the WebAssembly engine: {cause:#}"))
        })?;
        Ok(Self { cache: CodeCache::new(cache_dir, &engine), engine })
    }

    /// Blocks while it compiles.
    pub(crate) fn load(&self, source: Source) -> Result<Program> {
        let _span = tracing::info_span!("load", program = source.name, sha256 = source.sha256).entered();
        let format = identify::identify(&source)?;
        let component = match self.cache.get(&source.sha256) {
            Some(component) => Ok(component),
            None => self.compile(&source, format)?,
        };
        let linked = component.and_then(|component| {
            Linked::new(&component, format == Format::Module).map_err(|cause| {
                let cause = cause.to_string();
                missing_import(cause.split('`').nth(1).unwrap_or(&cause))
            })
        });
        let names = Names::of(&source);
        Ok(Program::new(source.name, source.sha256, linked, names))
    }

    /// As [`Self::load`], for a large file that seldom changes: it is read only if it has.
    pub(crate) fn load_interpreter(&self, path: &Path) -> Result<Program> {
        let name = path.display().to_string();
        let stamp = std::fs::metadata(path)
            .map(|metadata| Stamp::of(&cap_std::fs::Metadata::from_just_metadata(metadata)))
            .ok();
        let known = stamp.and_then(|stamp| self.cache.recall_digest(path, stamp));
        if let Some((component, sha256)) = known.and_then(|sha256| Some((self.cache.get(&sha256)?, sha256)))
            && let Ok(linked) = Linked::new(&component, false)
        {
            return Ok(Program::new(name, sha256, Ok(linked), Names::default()));
        }
        let program = self.load(Source { name, ..Source::read(path)? })?;
        stamp.into_iter().for_each(|stamp| _ = self.cache.remember_digest(path, stamp, program.sha256()));
        Ok(program)
    }

    fn compile(&self, source: &Source, format: Format) -> Result<Result<Component, Denial>> {
        tracing::info!("compiling");
        identify::check_structure(source)?;
        let unusable = |cause: &str| source.error(&format!("cannot be compiled: {cause}"), REBUILD);
        let adapted = match (format == Format::Module).then(|| adapt::to_component(&source.bytes)).transpose()
        {
            Ok(adapted) => adapted,
            Err(Unadaptable::Import(name)) => return Ok(Err(missing_import(&name))),
            Err(Unadaptable::NoStart) => {
                return Err(source.error("is a core module with no `_start`, so not a WASI command", REBUILD));
            }
            Err(Unadaptable::Invalid(cause)) => return Err(unusable(&cause)),
        };
        let component = Component::from_binary(&self.engine, adapted.as_deref().unwrap_or(&source.bytes))
            .map_err(|cause| unusable(&format!("{cause:#}")))?;
        if let Err(cause) = self.cache.put(&source.sha256, &component) {
            tracing::warn!(%cause, "cannot cache the compiled program");
        }
        Ok(Ok(component))
    }
}

/// Where most of wasmtime's advisories have been. No supported toolchain needs them.
const RISKY_FEATURES: wasmparser::WasmFeatures = {
    use wasmparser::WasmFeatures as F;
    F::GC.union(F::GC_TYPES).union(F::EXCEPTIONS).union(F::THREADS).union(F::MEMORY64).union(F::CM_ASYNC)
};

fn missing_import(name: &str) -> Denial {
    Denial::guarded(
        format!("import {name}"),
        "wasmhost has no such import, or has it with another type; it offers WASI 0.2 and 0.1, and wasmhost:guest@0.1.0",
    )
}
