//! Putting an interpreter in place, safely when several processes try at once.

use super::{Runtime, Runtimes, build::build};
use crate::{installation, program::Compiler};
use std::{fs, fs::File, path::Path, time::Duration};
use wasmhost_outside::home;
use wasmhost_policy::{Error, ErrorKind, Result};

/// How long an interpreter built from other sources is kept.
/// Another version of wasmhost may still be using it.
const KEEP_OTHER_BUILDS: Duration = Duration::from_secs(30 * 24 * 3600);

impl Runtimes {
    /// Builds and compiles the interpreter, unless that is done. It blocks.
    pub(crate) fn install(
        &self,
        runtime: Runtime,
        compiler: &Compiler,
        progress: &dyn Fn(&str),
    ) -> Result<()> {
        // The lock comes before the look, so that a process that had to wait finds the work done.
        let _lock = self.lock(runtime.name(), progress)?;
        if self.locate(runtime).is_none() {
            if let Some(why) = installation::why_passed_over(&runtime.file_name()) {
                progress(&why);
            }
            self.home.require_place_to_build()?;
            let unusable = |cause| home::unusable(&self.home.built, cause);
            let dir = self.home.built.join(format!("{}-build", runtime.name()));
            // A build that was killed leaves its directory behind.
            _ = fs::remove_dir_all(&dir);
            let component = build(runtime, &dir, progress);
            _ = fs::remove_dir_all(&dir);
            self.remove_old_builds(runtime);
            home::write_atomically(&self.built_path(runtime), &component?).map_err(unusable)?;
        }
        self.load(runtime, compiler).map(drop)
    }

    /// Makes a copy of `file` the interpreter.
    /// With `None`, it goes back to the one that wasmhost builds.
    #[cfg(feature = "cli")]
    pub(crate) fn supply(
        &self,
        runtime: Runtime,
        file: Option<&Path>,
        compiler: &Compiler,
    ) -> Result<()> {
        let target = self.supplied_path(runtime);
        let written = match file {
            Some(file) => {
                // A file that cannot be an interpreter must not replace one that works.
                super::load_usable(compiler, file)?;
                fs::read(file)
                    .and_then(|bytes| home::write_atomically(&target, &bytes))
                    .map(drop)
            }
            None if target.exists() => fs::remove_file(&target),
            None => Ok(()),
        };
        written.map_err(|cause| home::unusable(&target, cause))
    }

    /// Copies the interpreter into `dir`, with its compiled code. It blocks.
    #[cfg(feature = "cli")]
    pub(crate) fn bundle(&self, runtime: Runtime, dir: &Path, compiler: &Compiler) -> Result<()> {
        let interpreter = self.load(runtime, compiler)?;
        let sha256 = interpreter.sha256();
        let copy = || {
            crate::assets::write(&dir.join(runtime.file_name()), interpreter.bytes()?)?;
            let code = compiler.code_of_interpreter(sha256)?;
            fs::write(dir.join(installation::code_name(sha256)), code)
        };
        copy().map_err(|cause| Error::io(ErrorKind::Input, "write to", dir, cause))
    }

    /// The lock is the system's, so it is released when the file is dropped or the process dies.
    pub(super) fn lock(&self, name: &str, progress: &dyn Fn(&str)) -> Result<File> {
        let path = self.home.built.join(format!("{name}.lock"));
        let acquire = || {
            let file = File::create(&path)?;
            if file.try_lock().is_err() {
                progress("waiting for another process that is installing it");
                file.lock()?;
            }
            Ok(file)
        };
        acquire().map_err(|cause| Error::io(ErrorKind::Host, "lock", &path, cause))
    }

    fn remove_old_builds(&self, runtime: Runtime) {
        let builds = home::names_in(&self.home.built)
            .into_iter()
            .flatten()
            .filter(|name| name.starts_with(runtime.name()) && name.ends_with(".wasm"));
        builds.for_each(|name| remove_if_old(&self.home.built.join(name)));
    }
}

/// For a file that was built from other sources.
pub(super) fn remove_if_old(path: &Path) {
    let modified = fs::metadata(path).and_then(|metadata| metadata.modified());
    if modified.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > KEEP_OTHER_BUILDS)) {
        _ = fs::remove_file(path);
    }
}
