//! Where wasmhost keeps its state and cache, and who may write there.

use crate::{Error, ErrorKind, Result};
use std::{
    fs::{self, DirBuilder, File},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, MetadataExt},
    path::{Path, PathBuf},
};
use tempfile::NamedTempFile;

const ELSEWHERE: &str = "set WASMHOST_HOME to a directory of your own that you can write";

/// The directories of one user's wasmhost. Each is private to that user.
#[derive(Debug, Clone)]
pub(crate) struct Home {
    /// The state directory and the cache directory, as they were named.
    pub(crate) tops: [PathBuf; 2],
    pub(crate) sessions: PathBuf,
    pub(crate) keys: PathBuf,
    pub(crate) staging: PathBuf,
    pub(crate) held: PathBuf,
    pub(crate) journal: PathBuf,
    /// One locked file for each session whose minted tokens are active.
    pub(crate) leases: PathBuf,
    pub(crate) revocations: PathBuf,
    pub(crate) code: PathBuf,
    /// Interpreters: those that someone supplied, and those that can be built again.
    pub(crate) supplied: PathBuf,
    pub(crate) built: PathBuf,
}

impl Home {
    /// Creates what is missing: in `chosen`, else in `$WASMHOST_HOME`, else in the platform's directories.
    pub(crate) fn open(chosen: Option<PathBuf>) -> Result<Self> {
        let from_env =
            || std::env::var_os("WASMHOST_HOME").filter(|value| !value.is_empty()).map(PathBuf::from);
        let home = match chosen.or_else(from_env) {
            Some(dir) => {
                let dir = std::path::absolute(&dir).map_err(|cause| unusable(&dir, &cause))?;
                Self::at(dir.clone(), dir.join("cache"))
            }
            None => Self::platform().ok_or_else(|| {
                Error::new(ErrorKind::Host, "there is no home directory").with_help(ELSEWHERE)
            })?,
        };
        if home.tops.iter().any(|top| top.to_str().is_none()) {
            return Err(Error::new(ErrorKind::Host, "the path of the state directory is not UTF-8")
                .with_help(ELSEWHERE));
        }
        home.parts().into_iter().try_for_each(ensure_private)?;
        // Whoever can rename these could put directories of their own in place.
        for top in &home.tops {
            let mode = fs::metadata(top).map_err(|cause| unusable(top, &cause))?.mode();
            if mode & 0o1002 == 0o0002 {
                return Err(writable_by_others(top));
            }
        }
        Ok(home)
    }

    /// Where a wasmhost with no settings keeps things. It may not exist.
    pub(crate) fn platform() -> Option<Self> {
        let dirs = directories::ProjectDirs::from("", "", "wasmhost")?;
        Some(Self::at(
            dirs.state_dir().unwrap_or(dirs.data_local_dir()).to_owned(),
            dirs.cache_dir().to_owned(),
        ))
    }

    pub(crate) fn parts(&self) -> [&Path; 10] {
        [
            &self.sessions,
            &self.keys,
            &self.staging,
            &self.held,
            &self.journal,
            &self.leases,
            &self.revocations,
            &self.code,
            &self.supplied,
            &self.built,
        ]
    }

    fn at(state: PathBuf, cache: PathBuf) -> Self {
        Self {
            sessions: state.join("sessions"),
            keys: state.join("keys"),
            staging: state.join("staging"),
            held: state.join("held"),
            journal: state.join("journal"),
            leases: state.join("leases"),
            revocations: state.join("revocations"),
            code: cache.join("code"),
            supplied: state.join("runtimes"),
            built: cache.join("runtimes"),
            tops: [state, cache],
        }
    }
}

fn ensure_private(dir: &Path) -> Result<()> {
    let create =
        |_| DirBuilder::new().recursive(true).mode(0o700).create(dir).and_then(|()| fs::metadata(dir));
    let found = fs::metadata(dir).and_then(|metadata| {
        if metadata.is_dir() { Ok(metadata) } else { Err(io::ErrorKind::NotADirectory.into()) }
    });
    let metadata = found.or_else(create).map_err(|cause| unusable(dir, &cause))?;
    if metadata.uid() != rustix::process::geteuid().as_raw() {
        return Err(Error::new(ErrorKind::Host, format!("{} belongs to another user", dir.display()))
            .with_help(ELSEWHERE));
    }
    if metadata.mode() & 0o022 != 0 {
        return Err(writable_by_others(dir));
    }
    Ok(())
}

fn writable_by_others(dir: &Path) -> Error {
    Error::new(
        ErrorKind::Host,
        format!(
            "other users can write to {}, so its keys and compiled code cannot be trusted",
            dir.display()
        ),
    )
    .with_help(format!("if nobody has, run `chmod 700 {}`; or {ELSEWHERE}", dir.display()))
}

pub(crate) fn unusable(path: &Path, cause: &io::Error) -> Error {
    Error::io(ErrorKind::Host, "use the state directory at", path, cause).with_help(ELSEWHERE)
}

pub(crate) fn create_private_dir(path: &Path) -> io::Result<()> {
    DirBuilder::new().mode(0o700).create(path)
}

/// Replaces `path` in one step, so that a reader sees all of the old file or all of the new.
pub(crate) fn write_atomically(path: &Path, bytes: &[u8]) -> io::Result<File> {
    Ok(write_beside(path, bytes)?.persist(path)?)
}

/// A private, synced temporary file in the directory of `path`.
pub(crate) fn write_beside(path: &Path, bytes: &[u8]) -> io::Result<NamedTempFile> {
    let mut file = NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    file.as_file_mut().write_all(bytes)?;
    file.as_file().sync_data()?;
    Ok(file)
}

pub(crate) fn sync_dir(dir: &Path) -> io::Result<()> {
    File::open(dir)?.sync_all()
}

/// The names in `dir`, without those of files still being written.
pub(crate) fn names_in(dir: &Path) -> Result<Vec<String>> {
    let names = fs::read_dir(dir)
        .and_then(|entries| entries.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>());
    let names =
        names.map_err(|cause| unusable(dir, &cause))?.into_iter().filter_map(|name| name.into_string().ok());
    Ok(names.filter(|name| !name.starts_with('.')).collect())
}

/// Refuses a stored file that a later wasmhost wrote.
pub(crate) fn require_format(path: &Path, found: u64, known: u64) -> Result<()> {
    if found != known {
        let message =
            format!("{} has format {found}, and this wasmhost reads format {known}", path.display());
        return Err(Error::new(ErrorKind::Host, message).with_help("upgrade wasmhost"));
    }
    Ok(())
}

/// Reads a stored JSON file of format `known`.
pub(crate) fn read_stored<T: serde::de::DeserializeOwned>(path: &Path, known: u64) -> Result<T> {
    #[derive(serde::Deserialize)]
    struct Versioned {
        format: u64,
    }
    let bytes = fs::read(path).map_err(|cause| Error::io(ErrorKind::Host, "read", path, &cause))?;
    // The parser's message is left out, because it could quote a key.
    let damaged = |_| {
        Error::new(ErrorKind::Host, format!("{} is damaged", path.display()))
            .with_help("restore it from a backup, or move it away")
    };
    require_format(path, serde_json::from_slice::<Versioned>(&bytes).map_err(damaged)?.format, known)?;
    serde_json::from_slice(&bytes).map_err(damaged)
}
