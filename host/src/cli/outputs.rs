//! Saving the figures and tables that a session has displayed.

use crate::Output;
use cap_std::{
    ambient_authority,
    fs::{Dir, OpenOptions},
};
use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
};
use wasmhost_policy::{Error, ErrorKind, Result, text};

/// More would drown the other messages.
const MAX_NAMED: usize = 10;

pub(super) struct Saver {
    /// From `--outputs`. It is held open, since a guest could put a link in its place.
    chosen: Option<Place>,
    saved: usize,
}

struct Place {
    path: PathBuf,
    dir: Dir,
}

impl Saver {
    /// Makes `dir` now, so that no session is run for nothing.
    pub(super) fn new(dir: Option<PathBuf>) -> Result<Self> {
        let chosen = dir.map(Place::open).transpose()?;
        Ok(Self { chosen, saved: 0 })
    }

    /// Gives what to tell the user. The files go in the session's directory, unless they can go where the user said.
    pub(super) fn save(
        &mut self,
        outputs: &[Output],
        sessions: &Path,
        session: &str,
    ) -> Result<Vec<String>> {
        let (mut paths, mut failure) = (Vec::new(), None);
        for output in outputs {
            self.saved += 1;
            let name = format!("{session}-{}.{}", self.saved, output.extension());
            let put = |place: &Place| place.put(&name, &output.data);
            paths.push(match self.chosen.as_ref().map(put) {
                Some(Ok(path)) => path,
                failed => {
                    failure = failed.and_then(Result::err).or(failure);
                    put(&Place::open(sessions.join(session))?)?
                }
            });
        }
        let warning = failure.map(|error| {
            let error = error.to_string();
            format!("warning: {}", error.lines().next().unwrap_or_default())
        });
        let shown = |path: &Path| text::inert(&path.to_string_lossy()).into_owned();
        if paths.len() <= MAX_NAMED {
            let told = paths.iter().map(|path| format!("saved {}", shown(path)));
            return Ok(warning.into_iter().chain(told).collect());
        }
        let told = paths
            .chunk_by(|a, b| a.parent() == b.parent())
            .map(|group| {
                let dir = group[0].parent().unwrap_or(&group[0]);
                format!(
                    "saved {} in {}",
                    text::count(group.len(), "output"),
                    shown(dir)
                )
            });
        Ok(warning.into_iter().chain(told).collect())
    }
}

impl Place {
    fn open(path: PathBuf) -> Result<Self> {
        let opened = fs::create_dir_all(&path)
            .and_then(|()| Dir::open_ambient_dir(&path, ambient_authority()));
        let dir = opened.map_err(|cause| unwritable(&path, cause))?;
        Ok(Self { path, dir })
    }

    fn put(&self, name: &str, data: &[u8]) -> Result<PathBuf> {
        let path = self.path.join(name);
        // A guest may have put a link there.
        let file = self
            .dir
            .open_with(name, OpenOptions::new().write(true).create_new(true));
        (file.and_then(|mut file| file.write_all(data)))
            .map_err(|cause| unwritable(&path, cause))?;
        Ok(path)
    }
}

fn unwritable(path: &Path, cause: std::io::Error) -> Error {
    Error::io(ErrorKind::Host, "save outputs to", path, cause)
        .with_help("name another directory with --outputs")
}
