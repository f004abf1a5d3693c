//! What lies beside a wasmhost that was installed from a tarball, a wheel or an npm package: its
//! interpreters, and their compiled code.

use std::{
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::OnceLock,
};

const RUNTIMES: &str = "wasmhost-runtimes";

static OWN_FILE: OnceLock<PathBuf> = OnceLock::new();

/// For the command and the packages, which name the executable or library that holds wasmhost.
/// They also tell of long waits on stderr.
pub fn installed_as(file: PathBuf) {
    _ = OWN_FILE.set(file);
    wasmhost_outside::waiting::use_stderr();
}

/// Where the interpreters would be. No guest may write there, whether or not it exists.
pub(crate) fn place() -> Option<PathBuf> {
    Some(OWN_FILE.get()?.with_file_name(RUNTIMES))
}

/// Its code is run as wasmhost's own, so it counts only if it has wasmhost's owner.
pub(crate) fn runtimes() -> Option<PathBuf> {
    place().filter(|dir| OWN_FILE.get().is_some_and(|own| have_one_owner(dir, own)))
}

/// The compiled code of the component with this digest.
pub(crate) fn code_in(dir: &Path, sha256: &str) -> PathBuf {
    dir.join(format!("{sha256}.cwasm"))
}

fn have_one_owner(dir: &Path, own: &Path) -> bool {
    matches!((dir.metadata(), own.metadata()), (Ok(dir), Ok(own)) if dir.uid() == own.uid())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_users_directory_does_not_count() {
        let (own, dir) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        assert!(have_one_owner(dir.path(), own.path()));
        // Only root can give a directory away, and for anyone else `/` is another's.
        let is_given_away = std::os::unix::fs::chown(&dir, Some(12345), None).is_ok();
        let foreign = if is_given_away {
            dir.path()
        } else {
            "/".as_ref()
        };
        assert!(!have_one_owner(foreign, own.path()));
    }
}
