//! What lies beside a wasmhost that was installed from a tarball, a wheel or an npm package: its
//! interpreters, and their compiled code.

use std::{
    fs::Metadata,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::OnceLock,
};

const RUNTIMES: &str = "wasmhost-runtimes";

static OWN_FILE: OnceLock<PathBuf> = OnceLock::new();
static PACKAGE: OnceLock<PathBuf> = OnceLock::new();

/// For the command, which names its executable. It also tells of long waits on stderr.
pub fn installed_as(file: PathBuf) {
    _ = OWN_FILE.set(file);
    wasmhost_outside::waiting::use_stderr();
}

/// The same for the `library` of the Python or the Node package, whose other code lies around it.
pub fn packaged_as(library: PathBuf) {
    _ = library.parent().map(|dir| PACKAGE.set(dir.to_owned()));
    installed_as(library);
}

/// Where the interpreters would be.
pub(crate) fn place() -> Option<PathBuf> {
    Some(OWN_FILE.get()?.with_file_name(RUNTIMES))
}

/// What no guest may change, whether or not it exists.
pub(crate) fn trusted_paths() -> impl Iterator<Item = PathBuf> {
    let own = [&OWN_FILE, &PACKAGE].into_iter().filter_map(OnceLock::get);
    own.cloned().chain(place())
}

/// The file `name` among the interpreters. It counts only if it is as well guarded as wasmhost itself.
pub(crate) fn interpreter(name: &str) -> Option<PathBuf> {
    let (dir, own) = (place()?, OWN_FILE.get()?.metadata().ok()?);
    let file = dir.join(name);
    (is_guarded_as(&own, &dir) && is_guarded_as(&own, &file)).then_some(file)
}

/// The compiled code of the component with this digest. A link could lead to what a guest can write.
pub(crate) fn code(sha256: &str) -> Option<PathBuf> {
    interpreter(&code_name(sha256)).filter(|file| !file.is_symlink())
}

pub(crate) fn code_name(sha256: &str) -> String {
    format!("{sha256}.cwasm")
}

/// Whether nobody can write `path` who cannot write `own`. A link has an owner of its own.
fn is_guarded_as(own: &Metadata, path: &Path) -> bool {
    let is_owned = |it: &Metadata| it.uid() == own.uid();
    path.symlink_metadata().is_ok_and(|it| is_owned(&it))
        && (path.metadata()).is_ok_and(|it| is_owned(&it) && it.mode() & !own.mode() & 0o022 == 0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::{fs, os::unix::fs::PermissionsExt};

    #[test]
    fn a_file_that_another_user_owns_or_can_write_does_not_count() {
        let [own, file] = [(); 2].map(|()| tempfile::NamedTempFile::new().unwrap());
        let (own, file) = (own.as_file().metadata().unwrap(), file.path());
        assert!(is_guarded_as(&own, file));
        fs::set_permissions(file, fs::Permissions::from_mode(0o620)).unwrap();
        assert!(!is_guarded_as(&own, file));
        fs::set_permissions(file, fs::Permissions::from_mode(0o600)).unwrap();
        // Only root can give a file away, and for anyone else `/` is another's.
        let is_given_away = std::os::unix::fs::chown(file, Some(12345), None).is_ok();
        assert!(!is_guarded_as(
            &own,
            if is_given_away { file } else { "/".as_ref() }
        ));
    }
}
