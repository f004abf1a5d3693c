//! The programs that a recording needs. Each lies beside it, so that the session's directory is all
//! that another machine needs. Sessions share one file of each, by hard links.

use crate::home::{self, Home};
use std::{
    fs, io,
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
};

/// In the sessions' directory.
const SHARED: &str = ".programs";

pub(super) fn path(session_dir: &Path, sha256: &str) -> PathBuf {
    session_dir.join(format!("{sha256}.wasm"))
}

/// Whether the session has the program now, without any bytes having been written.
pub(super) fn link(home: &Home, session_dir: &Path, sha256: &str) -> bool {
    let shared = path(&home.sessions.join(SHARED), sha256);
    fs::hard_link(shared, path(session_dir, sha256)).map_or_else(
        |cause| cause.kind() == io::ErrorKind::AlreadyExists,
        |()| true,
    )
}

pub(super) fn write(home: &Home, session_dir: &Path, sha256: &str, bytes: &[u8]) -> io::Result<()> {
    let (own, dir) = (path(session_dir, sha256), home.sessions.join(SHARED));
    let file = home::write_atomically(&own, bytes)?;
    file.set_permissions(fs::Permissions::from_mode(0o400))?;
    // Later recordings depend on it.
    file.sync_data()?;
    // Without these, the next session only has to write it again. The old one may be out of links.
    _ = home::create_private_dir(&dir);
    _ = fs::remove_file(path(&dir, sha256));
    _ = fs::hard_link(own, path(&dir, sha256));
    Ok(())
}

/// Deletes the programs that no session has any more.
pub(in crate::audit) fn forget_unused(home: &Home) {
    for entry in fs::read_dir(home.sessions.join(SHARED))
        .into_iter()
        .flatten()
        .flatten()
    {
        if entry.metadata().is_ok_and(|file| file.nlink() == 1) {
            _ = fs::remove_file(entry.path());
        }
    }
}
