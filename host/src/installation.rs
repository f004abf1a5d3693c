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

/// The file `name` among them. It counts only if it has wasmhost's own owner.
pub(crate) fn interpreter(name: &str) -> Option<PathBuf> {
    let (dir, own) = (place()?, OWN_FILE.get()?.metadata().ok()?);
    let file = dir.join(name);
    (has_owner_of(&own, &dir) && has_owner_of(&own, &file)).then_some(file)
}

/// The compiled code of the component with this digest. That is run as wasmhost's own, so nobody may
/// be able to write it who cannot write wasmhost.
pub(crate) fn code(sha256: &str) -> Option<PathBuf> {
    let own = OWN_FILE.get()?.metadata().ok()?;
    interpreter(&code_name(sha256)).filter(|file| has_no_more_writers(&own, file))
}

pub(crate) fn code_name(sha256: &str) -> String {
    format!("{sha256}.cwasm")
}

/// A link has an owner of its own.
fn has_owner_of(own: &Metadata, path: &Path) -> bool {
    path.symlink_metadata()
        .is_ok_and(|it| it.uid() == own.uid())
}

fn has_no_more_writers(own: &Metadata, file: &Path) -> bool {
    (file.symlink_metadata()).is_ok_and(|it| it.is_file() && it.mode() & !own.mode() & 0o022 == 0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::{fs, os::unix::fs::PermissionsExt};

    #[test]
    fn a_file_that_another_user_owns_or_can_write_does_not_count() {
        let [own, file] = [(); 2].map(|()| tempfile::NamedTempFile::new().unwrap());
        let (own, file) = (own.as_file().metadata().unwrap(), file.path());
        assert!(has_owner_of(&own, file) && has_no_more_writers(&own, file));
        fs::set_permissions(file, fs::Permissions::from_mode(0o620)).unwrap();
        assert!(!has_no_more_writers(&own, file));
        // Only root can give a file away, and for anyone else `/` is another's.
        let is_given_away = std::os::unix::fs::chown(file, Some(12345), None).is_ok();
        assert!(!has_owner_of(
            &own,
            if is_given_away { file } else { "/".as_ref() }
        ));
    }
}
