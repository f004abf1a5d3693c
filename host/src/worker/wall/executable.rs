//! The files that this program needs to start again behind a wall: itself, its loader and its
//! libraries.

use crate::worker::entry;
use cap_std::fs::Metadata;
use std::{
    fs::{self, File},
    io,
    os::fd::AsRawFd,
    path::{Path, PathBuf},
    process::Command,
};
use wasmhost_protocol::entry::{Identity, Stamp};

/// Where it is behind the wall.
pub(super) const PROGRAM: &str = "/worker";
const LIBRARIES: &str = "/libraries";
const PRELOADED: &str = "/libraries/wasmhost.so";

pub(super) struct Executable {
    pub(super) parts: Vec<Part>,
    /// What the loader has to be told.
    pub(super) variables: Vec<String>,
}

pub(super) struct Part {
    /// Its path behind the wall.
    pub(super) inside: PathBuf,
    /// It is open, so that it is this very build even after an upgrade has replaced it.
    pub(super) file: File,
}

impl Executable {
    pub(super) fn own() -> io::Result<Self> {
        let part = |inside: &Path, file| Part {
            inside: inside.to_owned(),
            file,
        };
        let mut parts = vec![part(PROGRAM.as_ref(), File::open("/proc/self/exe")?)];
        let mut variables = vec![format!("LD_LIBRARY_PATH={LIBRARIES}")];
        if let Some(library) = entry::own_library()? {
            parts.push(part(PRELOADED.as_ref(), library));
            variables.push(format!("LD_PRELOAD={PRELOADED}"));
        }
        let Some(loader) = entry::own_loader() else {
            return Ok(Self { parts, variables });
        };
        // The loader runs none of their code for this.
        let mut list = Command::new(&loader);
        list.env_clear().arg("--list").arg(parts[0].path()?);
        list.envs(std::env::var_os("LD_LIBRARY_PATH").map(|path| ("LD_LIBRARY_PATH", path)));
        if let Some(library) = parts.get(1) {
            list.stdin(library.file.try_clone()?)
                .env("LD_PRELOAD", "/proc/self/fd/0");
        }
        for line in String::from_utf8_lossy(&list.output()?.stdout).lines() {
            if let Some((name, place)) = line.trim().split_once(" => ")
                && let Some((path, _address)) = place.rsplit_once(" (")
                && !name.contains('/')
            {
                parts.push(part(&Path::new(LIBRARIES).join(name), File::open(path)?));
            }
        }
        parts.push(part(&loader, File::open(&loader)?));
        Ok(Self { parts, variables })
    }
}

impl Part {
    /// Its path on the host. Fails if that leads to another file by now.
    pub(super) fn path(&self) -> io::Result<PathBuf> {
        let identity = |file: &File| -> io::Result<Identity> {
            Ok(Stamp::of(&Metadata::from_file(file)?).identity)
        };
        let path = fs::read_link(format!("/proc/self/fd/{}", self.file.as_raw_fd()))?;
        match File::open(&path).and_then(|found| identity(&found)) {
            Ok(found) if found == identity(&self.file)? => Ok(path),
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => Err(cause),
            _ => Err(io::Error::other(format!(
                "{} has been replaced since this program started; start it again",
                path.display()
            ))),
        }
    }
}
