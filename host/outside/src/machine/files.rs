//! Reading the files that a user names, with errors that help.

use std::{fs, fs::File, io, io::Read, path::Path};
use wasmhost_policy::{Error, ErrorKind, Result, text, units::too_large};

/// Reads `path`, which holds a `what` ("policy"), and refuses more than `max_bytes` of it.
pub fn read_bounded(path: &Path, what: &str, max_bytes: u64, kind: ErrorKind) -> Result<Vec<u8>> {
    let failed = |cause: io::Error| {
        with_likely_name(
            Error::io(kind, &format!("read the {what}"), path, cause),
            path,
        )
    };
    let file = File::open(path).map_err(failed)?;
    let size = file.metadata().map_err(failed)?.len();
    let mut bytes = Vec::new();
    if size <= max_bytes {
        // The spare byte lets the read find the end without growing the buffer.
        bytes.reserve_exact(size as usize + 1);
        // A pipe or a device reports no size.
        file.take(max_bytes + 1)
            .read_to_end(&mut bytes)
            .map_err(failed)?;
    }
    if size.max(bytes.len() as u64) > max_bytes {
        return Err(too_large(
            &path.display().to_string(),
            what,
            max_bytes,
            kind,
        ));
    }
    Ok(bytes)
}

/// Reads stdin, and refuses more than `max_bytes`. It does not go through `/dev/stdin`, which
/// cannot be opened when that is a socket.
pub fn read_stdin(what: &str, max_bytes: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    io::stdin()
        .take(max_bytes + 1)
        .read_to_end(&mut bytes)
        .map_err(|cause| {
            Error::io(
                ErrorKind::Input,
                &format!("read the {what} from"),
                "stdin".as_ref(),
                cause,
            )
        })?;
    if bytes.len() as u64 > max_bytes {
        Err(too_large("stdin", what, max_bytes, ErrorKind::Input))
    } else {
        Ok(bytes)
    }
}

/// Adds "did you mean" to an error about a missing file that has a neighbour of nearly that name.
pub(crate) fn with_likely_name(error: Error, path: &Path) -> Error {
    let likely = || {
        let parent = path.parent()?;
        let listing = fs::read_dir(if parent.as_os_str().is_empty() {
            Path::new(".")
        } else {
            parent
        });
        // A hint is not worth listing all of a huge directory.
        let names: Vec<String> = listing
            .ok()?
            .take(10_000)
            .filter_map(|entry| entry.ok()?.file_name().into_string().ok())
            .collect();
        let name = text::closest(
            path.file_name()?.to_str()?,
            names.iter().map(String::as_str),
        )?;
        Some(parent.join(name)).filter(|likely| likely != path)
    };
    let cause =
        std::error::Error::source(&error).and_then(|cause| cause.downcast_ref::<io::Error>());
    match cause
        .is_some_and(|cause| cause.kind() == io::ErrorKind::NotFound)
        .then(likely)
        .flatten()
    {
        Some(likely) => error.with_help(format!("did you mean {}?", likely.display())),
        None => error,
    }
}

/// Decodes text as editors save it: UTF-8 with or without a byte-order mark, or UTF-16 with one.
/// The error is the number of the first line that is neither.
pub fn decode_text(bytes: &[u8]) -> Result<String, usize> {
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        let (pairs, odd) = rest.as_chunks();
        let units: Vec<u16> = pairs.iter().copied().map(unit).collect();
        String::from_utf16(&units)
            .ok()
            .filter(|_| odd.is_empty())
            .ok_or(1)
    };
    match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => str::from_utf8(rest)
            .map(str::to_owned)
            .map_err(|error| memchr::memchr_iter(b'\n', &rest[..error.valid_up_to()]).count() + 1),
    }
}
