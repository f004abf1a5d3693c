//! The way from a source to a program: through the cache, or else through the compiler.

use super::{
    Code, Original, Place, Program, cache, cache::CodeCache, outline::Names, source::Source,
};
use crate::{installation, isolation::WallKind, worker::Workers};
use std::{path::Path, sync::Arc};
use wasmhost_inside::{Linked, Loaded, compile, identify, map_code, new_engine};
use wasmhost_outside::{audit::Recording, home::Home, machine::ulimits, waiting::Wait};
use wasmhost_policy::{Denial, Result};
use wasmhost_protocol::{entry::Stamp, seam::Built};
use wasmtime::Engine;

/// Loads programs for one host. If that has workers, they do the compiling.
pub(crate) struct Compiler {
    engine: Engine,
    cache: CodeCache,
    /// Kept apart, so that a worker can be allowed to read all of this and no guest's code.
    interpreters: CodeCache,
    workers: Option<Arc<Workers>>,
}

impl Compiler {
    pub(crate) fn new(
        home: &Home,
        workers: Option<Arc<Workers>>,
        wall: Option<WallKind>,
    ) -> Result<Self> {
        let engine = new_engine()?;
        let is_emulated = wall == Some(WallKind::Microvm { is_emulated: true });
        let cache = |dir, is_apart| CodeCache::new(dir, &engine, is_apart, is_emulated);
        Ok(Self {
            cache: cache(home.code.clone(), workers.is_some()),
            // They are the operator's own, so one compilation serves every kind of isolation.
            interpreters: cache(home.built.join("code"), false),
            engine,
            workers,
        })
    }

    /// Finds `source` in the cache, or else compiles it. It blocks.
    ///
    /// A program that can never start still loads, and each session of it is refused
    /// with the reason.
    pub(crate) fn load(&self, source: Source) -> Result<Program> {
        self.load_into(&self.cache, source, None)
    }

    /// As [`Self::load`], for a large file that seldom changes. It is read only if it has changed.
    pub(crate) fn load_interpreter(&self, path: &Path) -> Result<Program> {
        let (stamp, name) = (stamp_of(path), path.display().to_string());
        match self.recall(&self.interpreters, path, stamp, &name)? {
            Some(program) => Ok(program),
            None => self.load_file(
                &self.interpreters,
                path,
                stamp,
                Source {
                    name,
                    ..Source::read(path)?
                },
            ),
        }
    }

    /// The same for a `[[command]]`. The inner error is its source, if it is a script or if `admit`
    /// keeps it from the compiler.
    pub(crate) fn load_command(
        &self,
        path: &Path,
        admit: impl Fn(&Source) -> bool,
    ) -> Result<Result<Program, Source>> {
        let stamp = stamp_of(path);
        if let Some(program) = self.recall(
            &self.cache,
            path,
            stamp,
            &path.file_name().unwrap_or_default().to_string_lossy(),
        )? {
            return Ok(Ok(program));
        }
        let source = Source::read(path)?;
        if source.language.is_some() || !admit(&source) {
            return Ok(Err(source));
        }
        self.load_file(&self.cache, path, stamp, source).map(Ok)
    }

    /// The program of this digest that lies beside a recording. Only one of this host's own
    /// recordings can make it count as an interpreter, whose code every worker may read.
    pub(crate) fn load_recorded(
        &self,
        recording: &Recording,
        sha256: &str,
        is_interpreter: bool,
    ) -> Result<Program> {
        let path = recording.program_path(sha256);
        let source = Source::read(&path).map_err(|error| {
            error.with_help("a recording needs the .wasm files beside it; copy its whole directory")
        })?;
        if source.sha256 != sha256 {
            return Err(recording.altered(&format!("{sha256}.wasm beside it was altered")));
        }
        let cache = match is_interpreter || self.interpreters.get(sha256).is_some() {
            true => &self.interpreters,
            false => &self.cache,
        };
        self.load_into(cache, source, Some(&path))
    }

    /// The directory that has the interpreters' code, or will once one is compiled.
    pub(crate) fn open_interpreters(&self) -> std::io::Result<std::fs::File> {
        self.interpreters.open_dir()
    }

    #[cfg(feature = "cli")]
    pub(crate) fn code_of_interpreter(&self, sha256: &str) -> std::io::Result<Vec<u8>> {
        let entry = self.interpreters.get(sha256);
        std::fs::read(entry.ok_or(std::io::ErrorKind::NotFound)?.path)
    }

    /// The program in the file at `path`, if that has not changed since it was compiled.
    fn recall(
        &self,
        cache: &CodeCache,
        path: &Path,
        stamp: Option<Stamp>,
        name: &str,
    ) -> Result<Option<Program>> {
        ulimits::require_room()?;
        let known = stamp.and_then(|stamp| cache.recall_digest(path, stamp));
        Ok(known.and_then(|sha256| {
            let code = self.cached(cache, &sha256)?;
            Some(Program::new(
                name.to_owned(),
                sha256,
                Ok(code),
                Names::default(),
                Original::File(path.to_owned()),
            ))
        }))
    }

    /// `stamp` must be from before `source` was read, so that a change in between is noticed.
    fn load_file(
        &self,
        cache: &CodeCache,
        path: &Path,
        stamp: Option<Stamp>,
        source: Source,
    ) -> Result<Program> {
        let program = self.load_into(cache, source, Some(path))?;
        stamp.inspect(|stamp| _ = cache.remember_digest(path, *stamp, program.sha256()));
        Ok(program)
    }

    /// With a `file`, the program does not keep its bytes.
    fn load_into(&self, cache: &CodeCache, source: Source, file: Option<&Path>) -> Result<Program> {
        let _span =
            tracing::info_span!("load", program = source.name, sha256 = source.sha256).entered();
        identify(&source.binary())?;
        ulimits::require_room()?;
        let code = self
            .cached(cache, &source.sha256)
            .map_or_else(|| self.compile(cache, &source), |code| Ok(Ok(code)))?;
        let names = Names::of(&source);
        let original = match file {
            Some(file) => Original::File(file.to_owned()),
            None => Original::Bytes(source.bytes.into()),
        };
        Ok(Program::new(
            source.name,
            source.sha256,
            code,
            names,
            original,
        ))
    }

    /// Code that cannot be mapped or linked is a miss, and so is compiled again.
    fn cached(&self, cache: &CodeCache, sha256: &str) -> Option<Code> {
        let cache::Entry {
            file,
            path,
            surface,
        } = cache.get(sha256)?;
        let place = match self.workers {
            Some(_) => Place::ForWorkers(file),
            None => Place::Here(Loaded::new(
                Linked::new(&map_code(&self.engine, &path).ok()?, surface.is_preview1).ok()?,
                Some(path),
            )),
        };
        Some(Code { surface, place })
    }

    /// The code that wasmhost was installed with, if this processor can run it.
    fn bundled(&self, source: &Source) -> Option<(Linked, Built)> {
        let path = installation::code(&source.sha256)?;
        let is_preview1 = wasmparser::Parser::is_core_wasm(&source.bytes);
        let linked = Linked::new(&map_code(&self.engine, &path).ok()?, is_preview1).ok()?;
        let (code, surface) = (std::fs::read(path).ok()?.into(), linked.surface());
        Some((linked, Built { code, surface }))
    }

    fn compile(&self, cache: &CodeCache, source: &Source) -> Result<Result<Code, Denial>> {
        tracing::info!("compiling");
        // A guest names the programs that it gives as bytes.
        let name = source.file.as_deref().and_then(Path::file_name);
        let name = name.unwrap_or("a program".as_ref()).display();
        let _wait = Wait::on(format!(
            "preparing {name} for this machine, which is done once"
        ));
        let compiled = match (self.bundled(source), &self.workers) {
            (Some((linked, built)), workers) => Ok((workers.is_none().then_some(linked), built)),
            (None, Some(workers)) => workers
                .compile(&source.binary(), &source.is_abandoned)?
                .map(|built| (None, built)),
            (None, None) => compile(&self.engine, &source.binary())?
                .map(|(linked, built)| (Some(linked), built)),
        };
        let (linked, built) = match compiled {
            Ok(compiled) => compiled,
            Err(denial) => return Ok(Err(denial)),
        };
        if let Err(cause) = cache.put(&source.sha256, &built) {
            tracing::warn!(%cause, "cannot cache the compiled program");
        }
        // The cached file is preferred even now, because the pool can load code only from a file.
        let place = match (linked, self.cached(cache, &source.sha256)) {
            (_, Some(cached)) => cached.place,
            (Some(linked), None) => Place::Here(Loaded::new(linked, None)),
            (None, None) => Place::ForWorkers(Workers::keep_in_memory(&built.code)?),
        };
        Ok(Ok(Code {
            surface: built.surface,
            place,
        }))
    }
}

fn stamp_of(path: &Path) -> Option<Stamp> {
    let metadata = std::fs::metadata(path).ok()?;
    Some(Stamp::of(&cap_std::fs::Metadata::from_just_metadata(
        metadata,
    )))
}
