//! The way from a source to a program: through the cache, or else through the compiler.

use super::{
    Code, Names, Place, Program, Source,
    cache::{self, CodeCache},
    compile::{compile, new_engine},
    identify,
    pool::Loaded,
};
use crate::{Denial, Result, entry::Stamp, gate::Linked, worker::Workers};
use std::{
    path::{Path, PathBuf},
    sync::Arc,
};
use wasmtime::Engine;

pub(crate) struct Compiler {
    engine: Engine,
    cache: CodeCache,
    workers: Option<Arc<Workers>>,
}

impl Compiler {
    pub(crate) fn new(cache_dir: PathBuf, workers: Option<Arc<Workers>>) -> Result<Self> {
        let engine = new_engine()?;
        Ok(Self { cache: CodeCache::new(cache_dir, &engine, workers.is_some()), engine, workers })
    }

    /// Blocks while it compiles.
    pub(crate) fn load(&self, source: Source) -> Result<Program> {
        let _span = tracing::info_span!("load", program = source.name, sha256 = source.sha256).entered();
        identify::identify(&source)?;
        let code = self.cached(&source.sha256).map_or_else(|| self.compile(&source), |code| Ok(Ok(code)))?;
        let names = Names::of(&source);
        Ok(Program::new(source.name, source.sha256, code, names))
    }

    /// As [`Self::load`], for a large file that seldom changes: it is read only if it has.
    pub(crate) fn load_interpreter(&self, path: &Path) -> Result<Program> {
        let name = path.display().to_string();
        let stamp = std::fs::metadata(path)
            .map(|metadata| Stamp::of(&cap_std::fs::Metadata::from_just_metadata(metadata)))
            .ok();
        let known = stamp.and_then(|stamp| self.cache.recall_digest(path, stamp));
        if let Some((code, sha256)) = known.and_then(|sha256| Some((self.cached(&sha256)?, sha256))) {
            return Ok(Program::new(name, sha256, Ok(code), Names::default()));
        }
        let program = self.load(Source { name, ..Source::read(path)? })?;
        stamp.into_iter().for_each(|stamp| _ = self.cache.remember_digest(path, stamp, program.sha256()));
        Ok(program)
    }

    fn cached(&self, sha256: &str) -> Option<Code> {
        let cache::Entry { file, path, surface } = self.cache.get(sha256)?;
        let place = match self.workers {
            Some(_) => Place::ForWorkers(file),
            None => Place::Here(Loaded::new(
                Linked::new(&cache::map_code(&self.engine, &path).ok()?, surface.is_preview1).ok()?,
                Some(path),
            )),
        };
        Some(Code { surface, place })
    }

    fn compile(&self, source: &Source) -> Result<Result<Code, Denial>> {
        tracing::info!("compiling");
        let compiled = match &self.workers {
            Some(workers) => workers.compile(source)?.map(|built| (None, built)),
            None => compile(&self.engine, source)?.map(|(linked, built)| (Some(linked), built)),
        };
        let (linked, built) = match compiled {
            Ok(compiled) => compiled,
            Err(denial) => return Ok(Err(denial)),
        };
        if let Err(cause) = self.cache.put(&source.sha256, &built) {
            tracing::warn!(%cause, "cannot cache the compiled program");
        }
        let place = match (linked, self.cached(&source.sha256)) {
            (_, Some(cached)) => cached.place,
            (Some(linked), None) => Place::Here(Loaded::new(linked, None)),
            (None, None) => Place::ForWorkers(Workers::keep_in_memory(&built.code)?),
        };
        Ok(Ok(Code { surface: built.surface, place }))
    }
}
