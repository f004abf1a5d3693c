//! What the shell shows among the host's files: the devices, and the names of the programs.

use super::{
    files::{Entry, Kind},
    streams::{self, Device},
};
use bashkit::graft::{PROGRAM_DIRECTORIES, descriptor_named, running};
use std::{collections::BTreeSet, sync::OnceLock};

const DEVICES: [(&str, Device); 5] = [
    ("full", Device::Full),
    ("null", Device::Null),
    ("random", Device::Random),
    ("urandom", Device::Random),
    ("zero", Device::Zero),
];

/// The shell's own tools are not shown here, so that `which grep` gives what it does on Linux.
const LOCAL: &str = "/usr/local/bin";

static MOUNTS: OnceLock<Vec<String>> = OnceLock::new();

static PROGRAMS: OnceLock<BTreeSet<String>> = OnceLock::new();

pub fn set_mounts(mounts: Vec<String>) {
    MOUNTS.get_or_init(|| mounts);
}

pub fn mounts() -> &'static [String] {
    MOUNTS.get().map_or(&[], Vec::as_slice)
}

pub fn set_programs(names: BTreeSet<String>) {
    PROGRAMS.get_or_init(|| names);
}

pub fn is_program(path: &str) -> bool {
    path.rsplit_once('/').is_some_and(|(directory, name)| {
        PROGRAM_DIRECTORIES.contains(&directory)
            && (!is_mounted(path) || (directory == LOCAL && has_packages()))
            && PROGRAMS
                .get()
                .is_some_and(|programs| programs.contains(name))
            && (directory != LOCAL || !is_own(name))
    })
}

pub fn device(path: &str) -> Option<Device> {
    let wanted = path.strip_prefix("/dev/")?;
    DEVICES
        .iter()
        .find(|(name, _)| *name == wanted)
        .map(|(_, device)| *device)
}

/// What is at `path`, if it is not the host's.
pub fn stand_in(path: &str) -> Option<Kind> {
    if let Some(number) = descriptor_named(path) {
        return Some(match streams::of(running()?.fds.get(&number)?).kind {
            streams::Kind::Device(_) => Kind::Device,
            streams::Kind::File(_) => Kind::File,
            _ => Kind::Pipe,
        });
    }
    let directory = path.trim_end_matches('/');
    let is_ours = matches!(directory, "/dev" | "/usr" | "/usr/local")
        || PROGRAM_DIRECTORIES.contains(&directory);
    (device(path).map(|_| Kind::Device))
        .or_else(|| is_program(path).then_some(Kind::File))
        .or_else(|| (is_ours && !is_mounted(path)).then_some(Kind::Directory))
}

/// `path` without its first `.` or `..`, if that is in one of these directories, which the host cannot walk.
pub fn past_dots(path: &str) -> Option<String> {
    let (directory, rest) = path.split_once("/.")?;
    let (target, rest) = match rest.strip_prefix('.') {
        Some(rest) => (directory.rsplit_once('/')?.0, rest),
        None => (directory, rest),
    };
    let is_whole = rest.is_empty() || rest.starts_with('/');
    (is_whole && stand_in(directory) == Some(Kind::Directory)).then(|| match rest {
        "" => format!("{target}/"),
        _ => format!("{target}{rest}"),
    })
}

pub fn stand_in_entries(path: &str) -> Option<Vec<Entry>> {
    let (names, kind): (Vec<&str>, _) = match path {
        _ if is_mounted(path) => return None,
        "/dev" => (
            DEVICES.iter().map(|(name, _)| *name).collect(),
            Kind::Device,
        ),
        "/usr" => (vec!["bin", "local"], Kind::Directory),
        "/usr/local" => (vec!["bin"], Kind::Directory),
        _ if PROGRAM_DIRECTORIES.contains(&path) => (
            PROGRAMS
                .get()?
                .iter()
                .map(String::as_str)
                .filter(|name| path != LOCAL || !is_own(name))
                .collect(),
            Kind::File,
        ),
        _ => return None,
    };
    Some(
        names
            .into_iter()
            .map(|name| Entry {
                name: name.to_owned(),
                kind,
            })
            .collect(),
    )
}

pub fn own_programs() -> impl Iterator<Item = &'static str> {
    include_str!("../../commands.txt").lines()
}

fn is_own(name: &str) -> bool {
    own_programs().any(|own| own == name)
}

fn is_mounted(path: &str) -> bool {
    let holds = |mount: &String| std::path::Path::new(path).starts_with(mount);
    MOUNTS.get().is_some_and(|mounts| mounts.iter().any(holds))
}

/// Then `/usr/local` is the packages', and the programs seem to be among their commands.
fn has_packages() -> bool {
    let is_theirs = |mount: &String| mount == "/node_modules";
    MOUNTS
        .get()
        .is_some_and(|mounts| mounts.iter().any(is_theirs))
}
