//! What lies beside a wasmhost that was installed from a tarball, a wheel or an npm package: its
//! interpreters, and their compiled code.

use std::{
    fs::Metadata,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::OnceLock,
};

const RUNTIMES: &str = "wasmhost-runtimes";
const GROUP_WRITES: u32 = 0o020;
const ALL_WRITE: u32 = 0o002;
const STICKY: u32 = 0o1000;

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

/// The directory that holds the package, such as `node_modules`. What is there runs with wasmhost.
pub(crate) fn environment() -> Option<&'static Path> {
    PACKAGE.get()?.parent()
}

/// What no guest may change, whether or not it exists.
pub(crate) fn trusted_paths() -> impl Iterator<Item = PathBuf> {
    let own = [&OWN_FILE, &PACKAGE].into_iter().filter_map(OnceLock::get);
    own.cloned().chain(place())
}

/// The file `name` among the interpreters. It counts only if it is as well guarded as wasmhost itself.
pub(crate) fn interpreter(name: &str) -> Option<PathBuf> {
    let (dir, own) = (place()?, OWN_FILE.get()?);
    let file = dir.join(name);
    (is_guarded_as(own, &dir) && is_guarded_as(own, &file)).then_some(file)
}

/// Why the file `name` does not count, if it is there.
pub(crate) fn why_passed_over(name: &str) -> Option<String> {
    let file = place()?.join(name);
    (file.exists() && interpreter(name).is_none()).then(|| {
        format!(
            "passing over {}: give it and its directory the owner of wasmhost, and `chmod go-w` both",
            file.display()
        )
    })
}

/// The compiled code of the component with this digest. A link could lead to what a guest can write.
pub(crate) fn code(sha256: &str) -> Option<PathBuf> {
    interpreter(&code_name(sha256)).filter(|file| !file.is_symlink())
}

pub(crate) fn code_name(sha256: &str) -> String {
    format!("{sha256}.cwasm")
}

/// Whether nobody can write `path` who cannot write or replace `own`. A link has an owner of its own.
fn is_guarded_as(own: &Path, path: &Path) -> bool {
    let (Ok(file), Ok(link), Ok(target)) =
        (own.metadata(), path.symlink_metadata(), path.metadata())
    else {
        return false;
    };
    let holder = own.parent().and_then(|dir| dir.metadata().ok());
    let holder = holder.filter(|dir| dir.mode() & STICKY == 0);
    let allowed = |of: &Metadata| match of.gid() == target.gid() {
        true => of.mode() & (GROUP_WRITES | ALL_WRITE),
        false => of.mode() & ALL_WRITE,
    };
    let allowed = allowed(&file) | holder.as_ref().map_or(0, allowed);
    [link.uid(), target.uid()] == [file.uid(); 2]
        && target.mode() & (GROUP_WRITES | ALL_WRITE) & !allowed == 0
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::{
        fs,
        os::unix::fs::{PermissionsExt, chown},
    };

    #[test]
    fn a_file_counts_only_if_its_writers_could_change_wasmhost_too() {
        let dir = tempfile::tempdir().unwrap();
        let [own, file] = ["own", "file"].map(|name| dir.path().join(name));
        let counts = |modes: [u32; 3]| {
            for (path, mode) in [dir.path(), &own, &file].into_iter().zip(modes) {
                fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
            }
            is_guarded_as(&own, &file)
        };
        for path in [&own, &file] {
            fs::write(path, "").unwrap();
        }
        assert!(counts([0o755, 0o755, 0o644]) && counts([0o755, 0o775, 0o664]));
        assert!(!counts([0o755, 0o755, 0o664]) && !counts([0o775, 0o775, 0o666]));
        // As pnpm installs under the umask 002.
        assert!(counts([0o775, 0o755, 0o664]));
        assert!(!counts([0o1777, 0o755, 0o664]));

        // Only root can give a file away, and for anyone else `/` is another's.
        if chown(&file, None, Some(12345)).is_ok() {
            assert!(!counts([0o775, 0o775, 0o664]) && counts([0o775, 0o775, 0o644]));
            chown(&file, Some(12345), None).unwrap();
            assert!(!counts([0o755, 0o755, 0o644]));
        } else {
            assert!(!is_guarded_as(&own, "/".as_ref()));
        }
    }
}
