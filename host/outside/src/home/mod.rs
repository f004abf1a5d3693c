//! Where wasmhost keeps its state and cache, and who may write there.
//!
//! `Home` names the directories. The functions here write files in them so that a crash or a second
//! process never sees half of one. `keyfile` stores keys, and `sealing` encrypts what holds a
//! secret.

mod keyfile;
mod sealing;

pub(crate) use keyfile::{load_or_create, replace};
pub(crate) use sealing::SealingKey;
use std::{
    fs,
    fs::{DirBuilder, File},
    io,
    io::Write,
    os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
};
use tempfile::NamedTempFile;
use wasmhost_policy::{Error, ErrorKind, Result};

const TEMPORARY_PREFIX: &str = ".tmp";
const CONTAINERS: &str = "containers";
const QUESTIONS: &str = "questions";
const ELSEWHERE: &str = "set WASMHOST_HOME to a directory of your own that you can write";

/// The directories of one user's wasmhost. Each is private to that user.
#[derive(Debug, Clone)]
pub struct Home {
    /// The state directory and the cache directory, as they were named.
    pub tops: [PathBuf; 2],
    /// A directory for each session, with its log and its diff.
    pub sessions: PathBuf,
    pub keys: PathBuf,
    /// The bytes that running sessions have written.
    pub staging: PathBuf,
    /// Changes that wait to be applied or discarded.
    pub held: PathBuf,
    /// A file for each commit that is in progress, or was interrupted.
    pub journal: PathBuf,
    /// One locked file for each session whose minted tokens are active.
    pub(crate) leases: PathBuf,
    /// A file for each token that has yet to be revoked.
    pub(crate) revocations: PathBuf,
    /// Files that are only ever locked. It is made on first use.
    pub(crate) locks: PathBuf,
    /// The questions that wait for the review page. It is made on first use.
    pub(crate) questions: PathBuf,
    /// Compiled programs.
    pub code: PathBuf,
    /// Interpreters that someone installed. They cannot be built again, so they are not cache.
    pub supplied: PathBuf,
    /// Interpreters that were built here.
    pub built: PathBuf,
    /// The store of Python and npm packages. It is made on first use.
    pub(crate) packages: PathBuf,
}

impl Home {
    /// Creates what is missing: in `chosen`, else in `$WASMHOST_HOME`, else in the platform's
    /// directories. Fails if one of its parts is another user's, or others can write to it.
    pub fn open(chosen: Option<PathBuf>) -> Result<Self> {
        let from_env = || {
            std::env::var_os("WASMHOST_HOME")
                .filter(|value| !value.is_empty())
                .map(PathBuf::from)
        };
        let home = match chosen.or_else(from_env) {
            Some(dir) => {
                let dir = std::path::absolute(&dir).map_err(|cause| unusable(&dir, cause))?;
                Self::at(dir.clone(), dir.join("cache"))
            }
            None => Self::platform().ok_or_else(|| {
                Error::new(ErrorKind::Host, "there is no home directory").with_help(ELSEWHERE)
            })?,
        };
        // Grants match paths as text, and these have to be hidden from every guest.
        if home.tops.iter().any(|top| top.to_str().is_none()) {
            return Err(Error::new(
                ErrorKind::Host,
                "the path of the state directory is not UTF-8",
            )
            .with_help(ELSEWHERE));
        }
        home.parts()
            .into_iter()
            .filter(|part| *part != home.locks && *part != home.packages && *part != home.questions)
            .try_for_each(ensure_private)?;
        // Whoever can rename the parts could put directories of their own in place. Anyone can in a
        // directory that all may write, unless it is sticky.
        for top in &home.tops {
            let mode = fs::metadata(top)
                .map_err(|cause| unusable(top, cause))?
                .mode();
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

    /// Every directory that wasmhost keeps in `tops`. Guests see none of these.
    pub(crate) fn parts(&self) -> [&Path; 13] {
        [
            &self.sessions,
            &self.keys,
            &self.staging,
            &self.held,
            &self.journal,
            &self.leases,
            &self.revocations,
            &self.locks,
            &self.questions,
            &self.code,
            &self.supplied,
            &self.built,
            &self.packages,
        ]
    }

    /// Where each gVisor container has its description while it runs. The cache may be read-only.
    pub fn containers(&self) -> Result<PathBuf> {
        let dir = self.locks.join(CONTAINERS);
        [&self.locks, &dir]
            .into_iter()
            .try_for_each(|dir| ensure_private(dir))?;
        Ok(dir)
    }

    pub fn has_had_containers(&self) -> bool {
        self.locks.join(CONTAINERS).exists()
    }

    /// Fails if `built` is mounted noexec: building an interpreter runs tools that it puts there.
    pub fn require_place_to_build(&self) -> Result<()> {
        let try_it = || {
            let file = tempfile::Builder::new()
                .permissions(fs::Permissions::from_mode(0o700))
                .tempfile_in(&self.built)?;
            io::Result::Ok(rustix::fs::access(file.path(), rustix::fs::Access::EXEC_OK).is_ok())
        };
        if try_it().map_err(|cause| unusable(&self.built, cause))? {
            return Ok(());
        }
        let message = format!(
            "no interpreter can be built in {}, which is mounted noexec",
            self.built.display()
        );
        Err(Error::new(ErrorKind::Host, message).with_help(
            "set WASMHOST_HOME to a directory on another filesystem, or supply one that was built \
             elsewhere: wasmhost runtime install LANGUAGE --from FILE",
        ))
    }

    /// Opens the file `name` in `locks`. The caller locks it.
    pub(crate) fn lock_file(&self, name: &str) -> io::Result<File> {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&self.locks)?;
        open_to_lock(&self.locks.join(name))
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
            locks: state.join("locks"),
            questions: state.join(QUESTIONS),
            code: cache.join("code"),
            supplied: state.join("runtimes"),
            built: cache.join("runtimes"),
            packages: cache.join("packages"),
            tops: [state, cache],
        }
    }
}

/// `Home::questions` of the state directory that has `session_dir` among its sessions.
pub(crate) fn questions_of(session_dir: &Path) -> PathBuf {
    session_dir
        .parent()
        .unwrap_or(session_dir)
        .with_file_name(QUESTIONS)
}

pub(crate) fn ensure_private(dir: &Path) -> Result<()> {
    let create = |_| {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(dir)
            .and_then(|()| fs::metadata(dir))
    };
    let found = fs::metadata(dir).and_then(|metadata| {
        if metadata.is_dir() {
            Ok(metadata)
        } else {
            Err(io::ErrorKind::NotADirectory.into())
        }
    });
    let metadata = found
        .or_else(create)
        .map_err(|cause| unusable(dir, cause))?;
    if metadata.uid() != rustix::process::geteuid().as_raw() {
        return Err(Error::new(
            ErrorKind::Host,
            format!("{} belongs to another user", dir.display()),
        )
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
    .with_help(format!(
        "if nobody has, run `chmod 700 {}`; or {ELSEWHERE}",
        dir.display()
    ))
}

/// The error for a failure at `path` in the state directory, with help on choosing another.
pub fn unusable(path: &Path, cause: io::Error) -> Error {
    Error::io(ErrorKind::Host, "use the state directory at", path, cause).with_help(ELSEWHERE)
}

pub(crate) fn create_private_dir(path: &Path) -> io::Result<()> {
    DirBuilder::new().mode(0o700).create(path)
}

pub(crate) fn create_private_file(path: &Path) -> io::Result<File> {
    File::options()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(path)
}

/// Opens or creates a file for both reading and writing. NFS gives an exclusive lock only on a file
/// that is open for writing, and a shared one only on a file that is open for reading.
pub(crate) fn open_to_lock(path: &Path) -> io::Result<File> {
    File::options()
        .read(true)
        .write(true)
        .create(true)
        .truncate(false)
        .mode(0o600)
        .open(path)
}

/// Locks the file at `path`, unless it has gone or someone else has it locked.
pub(crate) fn claim(path: &Path) -> Option<Locked> {
    let file = File::options().read(true).write(true).open(path).ok()?;
    file.try_lock().ok()?;
    // The last holder may have deleted the file between our opening and our locking it.
    Some(Locked(file)).filter(|_| path.exists())
}

/// A locked file, which is unlocked when dropped. Closing is not enough: a child that another
/// thread has forked shares the lock until it runs its program.
pub(crate) struct Locked(pub(crate) File);

impl Drop for Locked {
    fn drop(&mut self) {
        _ = self.0.unlock();
    }
}

pub(crate) fn is_full(cause: &io::Error) -> bool {
    matches!(
        cause.kind(),
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded
    )
}

/// Replaces `path` in one step, so that a reader sees all of the old file or all of the new. The
/// directory is not synced. The file stays locked while the returned handle is open.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> io::Result<File> {
    Ok(write_beside(path, bytes)?.persist(path)?)
}

/// A private temporary file in the directory of `path`. It is locked, which shows that its writer
/// lives.
pub(crate) fn create_beside(path: &Path) -> io::Result<NamedTempFile> {
    loop {
        let file = NamedTempFile::with_prefix_in(TEMPORARY_PREFIX, path.parent().unwrap_or(path))?;
        file.as_file().lock()?;
        // A sweep may have deleted it in the moment before it was locked.
        if file.path().exists() {
            return Ok(file);
        }
    }
}

/// Deletes the temporary files that dead processes have left in `dir`.
pub fn sweep_temporaries(dir: &Path) {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    for entry in entries.filter(|entry| {
        entry
            .file_name()
            .as_encoded_bytes()
            .starts_with(TEMPORARY_PREFIX.as_bytes())
    }) {
        if let Some(_lock) = claim(&entry.path()) {
            _ = fs::remove_file(entry.path());
        }
    }
}

/// As [`create_beside`], with `bytes` in it and synced.
pub(crate) fn write_beside(path: &Path, bytes: &[u8]) -> io::Result<NamedTempFile> {
    let mut file = create_beside(path)?;
    file.as_file_mut().write_all(bytes)?;
    file.as_file().sync_data()?;
    Ok(file)
}

pub(crate) fn sync_dir(dir: &Path) -> io::Result<()> {
    File::open(dir)?.sync_all()
}

/// The names in `dir`, without those of files still being written.
pub fn names_in(dir: &Path) -> Result<Vec<String>> {
    let names = fs::read_dir(dir).and_then(|entries| {
        entries
            .map(|entry| Ok(entry?.file_name()))
            .collect::<io::Result<Vec<_>>>()
    });
    let names = names
        .map_err(|cause| unusable(dir, cause))?
        .into_iter()
        .filter_map(|name| name.into_string().ok());
    Ok(names.filter(|name| !name.starts_with('.')).collect())
}

/// Refuses a stored file that a later wasmhost wrote.
pub(crate) fn require_format(path: &Path, found: u64, known: u64) -> Result<()> {
    if !(1..=known).contains(&found) {
        let message = format!(
            "{} has format {found}, and this wasmhost reads format {known}",
            path.display()
        );
        return Err(Error::new(ErrorKind::Host, message).with_help("upgrade wasmhost"));
    }
    Ok(())
}

/// Reads a stored JSON file of format `known`, or of an earlier one.
pub(crate) fn read_stored<T: serde::de::DeserializeOwned>(path: &Path, known: u64) -> Result<T> {
    parse_stored(
        path,
        &fs::read(path).map_err(|cause| Error::io(ErrorKind::Host, "read", path, cause))?,
        known,
    )
}

/// As `read_stored`, for bytes that have been read already. `path` is only for errors.
pub(crate) fn parse_stored<T: serde::de::DeserializeOwned>(
    path: &Path,
    bytes: &[u8],
    known: u64,
) -> Result<T> {
    #[derive(serde::Deserialize)]
    struct Versioned {
        format: u64,
    }
    // The parser's message is left out, because it could quote a key.
    let damaged = |_| {
        Error::new(ErrorKind::Host, format!("{} is damaged", path.display()))
            .with_help("restore it from a backup, or move it away")
    };
    // The format is read by itself first, so that a later one is not reported as damage.
    require_format(
        path,
        serde_json::from_slice::<Versioned>(bytes)
            .map_err(damaged)?
            .format,
        known,
    )?;
    serde_json::from_slice(bytes).map_err(damaged)
}
