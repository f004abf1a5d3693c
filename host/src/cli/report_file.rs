//! The file of `exec --report`.
//!
//! It is emptied as a run starts, so that an earlier report cannot be taken for that of a run that
//! is still going, or that has failed.

use crate::report::Report;
use serde::de::IgnoredAny;
use std::{
    ffi::{OsStr, OsString},
    fs,
    fs::File,
    io,
    io::{BufReader, Write},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};
use wasmhost_policy::{Error, ErrorKind, Result, text};

/// These are never emptied. What has been written to one, such as the guest's output, has to stay.
const STREAMS: [&str; 4] = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self/fd"];

/// Opened before the session, so that a bad path is an error while nothing has happened yet.
pub(super) struct ReportFile {
    file: File,
    path: PathBuf,
    /// This run created the file and has not written it, so it is removed if no report comes.
    is_placeholder: bool,
}

/// Empties an earlier report at the path that `--report` names. It goes by the raw arguments,
/// because they may not parse. So it empties only a file that is a report: in
/// `exec --report script.py`, the file is the program.
pub(super) fn forget_earlier(args: &[OsString]) {
    #[derive(serde::Deserialize)]
    struct Earlier {
        #[serde(rename = "outcome")]
        _outcome: IgnoredAny,
    }
    let is_report = |path: &&Path| {
        let parse = |file| serde_json::from_reader::<_, Earlier>(BufReader::new(file));
        path.is_file() && File::open(path).is_ok_and(|file| parse(file).is_ok())
    };
    // What follows `--` is the guest's.
    let words = args.split(|word| word == "--").next().unwrap_or_default();
    let named = words
        .windows(2)
        .filter_map(|pair| match pair[1].as_bytes() {
            path if pair[0] == "--report" => Some(path),
            word => word.strip_prefix(b"--report="),
        });
    // An error is ignored here, and comes up again when the file is opened for the session.
    named
        .map(|path| Path::new(OsStr::from_bytes(path)))
        .filter(is_report)
        .for_each(|path| _ = ReportFile::open(path));
}

impl ReportFile {
    pub(super) fn open(path: &Path) -> Result<Self> {
        let is_placeholder = fs::symlink_metadata(path).is_err();
        // Not truncated, because the path may be a stream that already has output in it.
        let file = File::options().append(true).create(true).open(path);
        let file = file.map_err(|cause| failed(path, cause))?;
        let opened = Self {
            file,
            path: path.to_owned(),
            is_placeholder,
        };
        opened.empty().map_err(|cause| failed(path, cause))?;
        Ok(opened)
    }

    pub(super) fn is_regular(&self) -> bool {
        self.file
            .metadata()
            .is_ok_and(|metadata| metadata.is_file())
    }

    pub(super) fn write(mut self, report: &Report) -> Result<()> {
        self.is_placeholder = false;
        let mut write = || {
            // Another run may have written it meanwhile.
            self.empty()?;
            self.file.write_all(
                (text::inert_json(&serde_json::to_string_pretty(report)?) + "\n").as_bytes(),
            )
        };
        write().map_err(|cause| failed(&self.path, cause))
    }

    fn empty(&self) -> io::Result<()> {
        let is_stream = STREAMS.iter().any(|stream| self.path.starts_with(stream));
        if self.is_regular() && !is_stream {
            self.file.set_len(0)
        } else {
            Ok(())
        }
    }
}

impl Drop for ReportFile {
    fn drop(&mut self) {
        if self.is_placeholder {
            _ = fs::remove_file(&self.path);
        }
    }
}

fn failed(path: &Path, cause: io::Error) -> Error {
    Error::io(ErrorKind::Input, "write the report to", path, cause)
        .with_help("give --report a file in a directory that you can write")
}
