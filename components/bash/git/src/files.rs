//! Files by their absolute paths, with errors that name the path and the policy's reason.

use crate::system::{Kind, system};
use anyhow::{Result, anyhow};
use std::{fs, io};

/// `path` from `directory`, with no `.` or `..` left in it.
pub fn absolute(directory: &str, path: &str) -> String {
    let start = if path.starts_with('/') { "" } else { directory };
    let mut names = Vec::new();
    for name in start.split('/').chain(path.split('/')) {
        match name {
            "" | "." => {}
            ".." => drop(names.pop()),
            _ => names.push(name),
        }
    }
    format!("/{}", names.join("/"))
}

/// As [`absolute`], and with no link left in it either.
pub fn real(directory: &str, path: &str) -> String {
    const MAX_LINKS: usize = 40;
    let mut path = absolute(directory, path);
    for _ in 0..MAX_LINKS {
        let link = ancestors(&path)
            .filter(|it| kind(it) == Some(Kind::Link))
            .last();
        let Some((link, Ok(target))) = link.map(|link| (link, fs::read_link(link))) else {
            break;
        };
        let target = absolute(&absolute(link, ".."), &target.to_string_lossy());
        path = absolute("/", &format!("{target}{}", &path[link.len()..]));
    }
    path
}

pub fn join(directory: &str, name: &str) -> String {
    format!("{}/{name}", directory.trim_end_matches('/'))
}

/// `path` and each directory above it.
pub fn ancestors(path: &str) -> impl Iterator<Item = &str> {
    let ancestors = std::path::Path::new(path).ancestors();
    ancestors.filter_map(|ancestor| ancestor.to_str())
}

pub fn kind(path: &str) -> Option<Kind> {
    system().status(path).map(|status| status.kind)
}

pub fn exists(path: &str) -> bool {
    kind(path).is_some()
}

pub fn read(path: &str) -> Result<Vec<u8>> {
    fs::read(path).map_err(|cause| failed("read", path, cause))
}

/// `None` if there is no such file.
pub fn read_if_any(path: &str) -> Result<Option<Vec<u8>>> {
    let is_file = matches!(kind(path), Some(Kind::File | Kind::Link));
    is_file.then(|| read(path)).transpose()
}

/// Empty if there is no such file.
pub fn text(path: &str) -> Result<String> {
    Ok(String::from_utf8_lossy(&read_if_any(path)?.unwrap_or_default()).into_owned())
}

/// Sorted, and empty if there is no such directory.
pub fn list(directory: &str) -> Vec<(String, Kind)> {
    let listing = exists(directory).then(|| system().list(directory).ok());
    let mut entries = listing.flatten().unwrap_or_default();
    entries.sort_by(|a, b| a.0.cmp(&b.0));
    entries
}

pub fn make_directories(path: &str) -> Result<()> {
    let missing = Vec::from_iter(ancestors(path).take_while(|path| *path != "/" && !exists(path)));
    let mut missing = missing.into_iter().rev();
    missing.try_for_each(|path| fs::create_dir(path).map_err(|cause| failed("create", path, cause)))
}

/// Makes its directory too.
pub fn write(path: &str, bytes: impl AsRef<[u8]>) -> Result<()> {
    make_directories(ancestors(path).nth(1).unwrap_or("/"))?;
    fs::write(path, bytes).map_err(|cause| failed("write", path, cause))
}

/// Removes a file, and each directory that this leaves empty, as far as `is_kept` allows.
pub fn remove(path: &str, is_kept: impl Fn(&str) -> bool) -> Result<()> {
    if kind(path).is_some_and(|kind| kind != Kind::Directory) {
        fs::remove_file(path).map_err(|cause| failed("remove", path, cause))?;
    }
    for directory in ancestors(path).skip(usize::from(!exists(path))) {
        if is_kept(directory) || !list(directory).is_empty() || fs::remove_dir(directory).is_err() {
            break;
        }
    }
    Ok(())
}

pub fn failed(verb: &str, path: &str, cause: io::Error) -> anyhow::Error {
    let words = cause.to_string();
    let words = words.split(" (os error").next().unwrap_or_default();
    let may_be_denied = !words.contains("policy") && cause.kind() != io::ErrorKind::AlreadyExists;
    match may_be_denied.then(|| system().denial()).flatten() {
        Some(reason) => anyhow!("cannot {verb} '{path}': {reason}"),
        None => anyhow!("cannot {verb} '{path}': {words}"),
    }
}
