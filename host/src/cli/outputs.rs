//! Saving the figures and tables that a session has displayed.

use crate::Output;
use std::{
    fs::{self, File},
    io::Write,
    path::{Path, PathBuf},
};
use wasmhost_policy::{Error, ErrorKind, Result, text};

/// More would drown the other messages.
const MAX_NAMED: usize = 10;

pub(super) struct Saver {
    /// From `--outputs`.
    dir: Option<PathBuf>,
    saved: usize,
}

impl Saver {
    /// Makes `dir` now, so that no session is run for nothing.
    pub(super) fn new(dir: Option<PathBuf>) -> Result<Self> {
        if let Some(dir) = &dir {
            fs::create_dir_all(dir).map_err(|cause| unwritable(dir, cause))?;
        }
        Ok(Self { dir, saved: 0 })
    }

    /// Gives what to tell the user. Unless they have named a directory, the files go beside the log.
    pub(super) fn save(
        &mut self,
        outputs: &[Output],
        sessions: &Path,
        session: &str,
    ) -> Result<Vec<String>> {
        let dir = self.dir.clone().unwrap_or_else(|| sessions.join(session));
        let shown = |path: &Path| text::inert(&path.to_string_lossy()).into_owned();
        let mut told = Vec::new();
        for output in outputs {
            self.saved += 1;
            let path = dir.join(format!("{session}-{}.{}", self.saved, output.extension()));
            // A guest may have put a link there.
            (File::create_new(&path).and_then(|mut file| file.write_all(&output.data)))
                .map_err(|cause| unwritable(&path, cause))?;
            told.push(format!("saved {}", shown(&path)));
        }
        if told.len() > MAX_NAMED {
            told = vec![format!("saved {} outputs in {}", told.len(), shown(&dir))];
        }
        Ok(told)
    }
}

fn unwritable(path: &Path, cause: std::io::Error) -> Error {
    Error::io(ErrorKind::Host, "save outputs to", path, cause)
        .with_help("name another directory with --outputs")
}
