//! Files by their absolute paths. Only the devices and the programs' names do not come from the host.

use super::{
    errors::{Code, explained, explained_at, plain},
    stand_ins::{device, is_program, past_dots, stand_in, stand_in_entries},
    streams::{self, File, lock},
};
use crate::bindings::{modes, steps};
use bashkit::graft::{Fd, Opening, descriptor_named, running};
use std::{
    borrow::Cow,
    io::{self, ErrorKind},
    sync::{LazyLock, Mutex},
    time::Duration,
};
use wasip2::filesystem::{
    preopens,
    types::{
        Datetime, Descriptor, DescriptorFlags, DescriptorStat, DescriptorType, NewTimestamp,
        OpenFlags, PathFlags,
    },
};

/// The host makes files as this would.
const HOST_UMASK: u32 = 0o022;

static ANNOUNCED: Mutex<String> = Mutex::new(String::new());
/// Longest first, each without a slash at its end.
static PREOPENS: LazyLock<Vec<(String, Descriptor)>> = LazyLock::new(|| {
    let named = |(descriptor, name): (_, String)| match name.as_str() {
        "." | "/" => (String::new(), descriptor),
        _ => (name, descriptor),
    };
    let mut all: Vec<_> = preopens::get_directories().into_iter().map(named).collect();
    all.sort_by_key(|(name, _)| std::cmp::Reverse(name.len()));
    all
});

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    File,
    Directory,
    Link,
    Device,
    Pipe,
}

/// The mode is not here, because it takes a call of its own.
#[derive(Clone, Copy)]
pub struct Status {
    pub kind: Kind,
    pub size: u64,
    pub links: u64,
    /// Each is since 1970.
    pub modified: Duration,
    pub accessed: Duration,
    pub changed: Duration,
}

pub struct Entry {
    pub name: String,
    pub kind: Kind,
}

/// Tells the log whose calls follow.
pub fn announce() {
    if let Some(running) = running()
        && *lock(&ANNOUNCED) != running.line
    {
        steps::announce(&running.line);
        lock(&ANNOUNCED).clone_from(&running.line);
    }
}

pub fn forget_announcement() {
    lock(&ANNOUNCED).clear();
}

pub fn open(path: &str, opening: Opening) -> io::Result<Fd> {
    let path = &tidy(path);
    if let Some(number) = descriptor_named(path) {
        let fd = running().and_then(|running| running.fds.get(&number).cloned());
        return fd.ok_or_else(|| plain(Code::NoEntry));
    }
    if let Some(device) = device(path) {
        return Ok(streams::new(streams::Kind::Device(device)));
    }
    if opening == Opening::Read && is_program(path) {
        return Ok(streams::buffer(
            b"# This program is built into the sandbox.\n".into(),
        ));
    }
    let (how, flags) = match opening {
        Opening::Read => (OpenFlags::empty(), DescriptorFlags::READ),
        Opening::Truncate => (
            OpenFlags::CREATE | OpenFlags::TRUNCATE,
            DescriptorFlags::WRITE,
        ),
        Opening::Fresh => (
            OpenFlags::CREATE | OpenFlags::EXCLUSIVE,
            DescriptorFlags::WRITE,
        ),
        Opening::Append => (OpenFlags::CREATE, DescriptorFlags::WRITE),
        Opening::ReadWrite => (
            OpenFlags::CREATE,
            DescriptorFlags::READ | DescriptorFlags::WRITE,
        ),
    };
    let needs_mode = opening != Opening::Read && umask() != HOST_UMASK && !exists(path);
    let descriptor = at(path, |dir, path| {
        dir.open_at(PathFlags::SYMLINK_FOLLOW, path, how, flags)
    })?;
    if needs_mode {
        set_mode(path, 0o666 & !umask())?;
    }
    let appender = (opening == Opening::Append).then(|| descriptor.append_via_stream());
    let appender = appender.transpose().map_err(explained)?;
    Ok(streams::new(streams::Kind::File(File {
        appender,
        descriptor,
        offset: Mutex::new(0),
    })))
}

pub async fn read(path: &str) -> io::Result<Vec<u8>> {
    let fd = open(path, Opening::Read)?;
    let mut all = Vec::new();
    loop {
        let chunk = fd.read().await?;
        let is_last = chunk.is_empty() || is_last_chunk(&fd, &chunk);
        all.extend(chunk);
        if is_last {
            return Ok(all);
        }
    }
}

/// It saves the call that would only find a file's end.
pub fn is_last_chunk(fd: &Fd, chunk: &[u8]) -> bool {
    let open = streams::of(fd);
    let is_all = |file: &File| *lock(&file.offset) == chunk.len() as u64;
    chunk.len() < streams::CHUNK_BYTES && open.file().is_some_and(is_all) && !open.has_unread()
}

pub async fn write(path: &str, bytes: &[u8]) -> io::Result<()> {
    open(path, Opening::Truncate)?.write(bytes).await
}

pub fn status(path: &str, follows: bool) -> io::Result<Status> {
    let path = &tidy(path);
    if let Some(kind) = stand_in(path) {
        return Ok(Status::bare(kind));
    }
    // To look is never a denial.
    let looked = at(path, |dir, path| Ok(dir.stat_at(following(follows), path)))?;
    looked.map(Status::from).map_err(plain)
}

pub fn exists(path: &str) -> bool {
    status(path, false).is_ok()
}

pub fn is_directory(path: &str) -> bool {
    status(path, true).is_ok_and(|status| status.kind == Kind::Directory)
}

pub fn mode(path: &str, follows: bool) -> u32 {
    let path = &tidy(path);
    match stand_in(path) {
        Some(Kind::File | Kind::Directory) => 0o755,
        Some(_) => 0o666,
        None => {
            announce();
            modes::get_mode(path, follows).unwrap_or(0)
        }
    }
}

pub fn set_mode(path: &str, mode: u32) -> io::Result<()> {
    announce();
    modes::set_mode(&tidy(path), mode).map_err(|failure| match failure {
        modes::Failure::NotFound => plain(Code::NoEntry),
        modes::Failure::NotPermitted => explained(Code::NotPermitted),
        modes::Failure::Other => plain(Code::Io),
    })
}

pub fn set_times(
    path: &str,
    accessed: Option<Duration>,
    modified: Option<Duration>,
) -> io::Result<()> {
    let [accessed, modified] = [accessed, modified].map(|time| {
        time.map_or(NewTimestamp::NoChange, |time| {
            NewTimestamp::Timestamp(Datetime {
                seconds: time.as_secs(),
                nanoseconds: time.subsec_nanos(),
            })
        })
    });
    if device(path).is_some() {
        return Ok(());
    }
    at(path, |dir, path| {
        dir.set_times_at(PathFlags::SYMLINK_FOLLOW, path, accessed, modified)
    })
}

/// The same for each name of a file, as an inode's number is.
pub fn identity(path: &str, follows: bool) -> io::Result<u64> {
    at(path, |dir, path| {
        dir.metadata_hash_at(following(follows), path)
    })
    .map(|hash| hash.lower)
}

pub fn is_same_file(one: &str, other: &str) -> bool {
    identity(other, true).is_ok_and(|id| identity(one, true).is_ok_and(|same| same == id))
}

/// Whether both are open on the same file.
pub fn are_open_on_one(fd: &Fd, other: &Fd) -> bool {
    match (streams::of(fd).file(), streams::of(other).file()) {
        (Some(one), Some(other)) => one.descriptor.is_same_object(&other.descriptor),
        _ => false,
    }
}

/// In the order of their names.
pub fn list(path: &str) -> io::Result<Vec<Entry>> {
    let path = &tidy(path);
    if let Some(entries) = stand_in_entries(path.trim_end_matches('/')) {
        return Ok(entries);
    }
    let mut entries = at(path, |dir, path| {
        let (how, flags) = (OpenFlags::DIRECTORY, DescriptorFlags::READ);
        let dir = dir.open_at(PathFlags::SYMLINK_FOLLOW, path, how, flags)?;
        let (stream, mut entries) = (dir.read_directory()?, Vec::new());
        while let Some(entry) = stream.read_directory_entry()? {
            entries.push(Entry {
                name: entry.name,
                kind: entry.type_.into(),
            });
        }
        Ok(entries)
    })?;
    entries.sort_unstable_by(|one, other| one.name.cmp(&other.name));
    Ok(entries)
}

pub fn make_directory(path: &str) -> io::Result<()> {
    at(path, Descriptor::create_directory_at)?;
    if umask() == HOST_UMASK {
        Ok(())
    } else {
        set_mode(path, 0o777 & !umask())
    }
}

/// Returns the paths that it made, outermost first. It looks first, since making what is there could be a denial.
pub fn make_directories(path: &str) -> io::Result<Vec<String>> {
    let path = path.trim_end_matches('/');
    let mut made = match (status(&format!("{path}/"), true), path.rsplit_once('/')) {
        (Ok(_), _) | (_, None) => return Ok(Vec::new()),
        (Err(_), Some((parent, _))) if !exists(parent) => make_directories(parent)?,
        _ => Vec::new(),
    };
    match make_directory(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists && is_directory(path) => {}
        result => made.push(result.map(|()| path.to_owned())?),
    }
    Ok(made)
}

pub fn remove_file(path: &str) -> io::Result<()> {
    at(path, Descriptor::unlink_file_at)
}

pub fn remove_directory(path: &str) -> io::Result<()> {
    at(path, Descriptor::remove_directory_at)
}

pub fn remove_tree(path: &str, kind: Kind) -> io::Result<()> {
    if kind != Kind::Directory {
        return remove_file(path);
    }
    for entry in list(path)? {
        remove_tree(&format!("{path}/{}", entry.name), entry.kind)?;
    }
    remove_directory(path)
}

pub fn rename(from: &str, to: &str) -> io::Result<()> {
    let to = tidy(to);
    let (new_dir, new) = locate(&to).map_err(plain)?;
    at(from, |dir, old| dir.rename_at(old, new_dir, new))
}

pub fn hard_link(from: &str, to: &str) -> io::Result<()> {
    let to = tidy(to);
    let (new_dir, new) = locate(&to).map_err(plain)?;
    at(from, |dir, old| {
        dir.link_at(PathFlags::empty(), old, new_dir, new)
    })
}

pub fn symlink(target: &str, path: &str) -> io::Result<()> {
    at(path, |dir, path| dir.symlink_at(target, path))
}

pub fn read_link(path: &str) -> io::Result<String> {
    if stand_in(&tidy(path)).is_some() {
        return Err(plain(Code::Invalid));
    }
    at(path, Descriptor::readlink_at)
}

pub fn umask() -> u32 {
    running().map_or(HOST_UMASK, |running| running.umask)
}

fn at<T>(path: &str, call: impl FnOnce(&Descriptor, &str) -> Result<T, Code>) -> io::Result<T> {
    announce();
    let path = tidy(path);
    let (dir, rest) = locate(&path).map_err(plain)?;
    call(dir, rest).map_err(|code| explained_at(code, &path))
}

fn locate(path: &str) -> Result<(&'static Descriptor, &str), Code> {
    let found =
        PREOPENS
            .iter()
            .find_map(|(mount, dir)| match path.strip_prefix(mount.as_str())? {
                "" | "/" => Some((dir, ".")),
                rest => Some((dir, rest.strip_prefix('/')?)),
            });
    found.filter(|_| !path.is_empty()).ok_or(Code::NoEntry)
}

/// Drops what could hide a mount's name. A `..` among the host's files stays, since only the host knows
/// where it leads.
fn tidy(path: &str) -> Cow<'_, str> {
    let mut path = Cow::Borrowed(path);
    while path.contains("//") || path.contains("/./") {
        path = path.replace("//", "/").replace("/./", "/").into();
    }
    while let Some(shorter) = past_dots(&path) {
        path = shorter.into();
    }
    path
}

fn following(follows: bool) -> PathFlags {
    if follows {
        PathFlags::SYMLINK_FOLLOW
    } else {
        PathFlags::empty()
    }
}

impl Status {
    pub fn bare(kind: Kind) -> Self {
        let never = Duration::ZERO;
        Self {
            kind,
            size: 0,
            links: 1,
            modified: never,
            accessed: never,
            changed: never,
        }
    }

    /// In blocks of 512 bytes, as a disk with blocks of 4 KiB would give it.
    pub fn blocks(&self) -> u64 {
        if self.kind == Kind::Link {
            0
        } else {
            self.size.div_ceil(4096) * 8
        }
    }
}

impl From<DescriptorStat> for Status {
    fn from(stat: DescriptorStat) -> Self {
        let time = |time: Option<Datetime>| {
            time.map_or(Duration::ZERO, |time| {
                Duration::new(time.seconds, time.nanoseconds)
            })
        };
        let is_directory = stat.type_ == DescriptorType::Directory;
        Self {
            kind: stat.type_.into(),
            // One that is only staged, or only leads to a mount, has no size of its own.
            size: if is_directory && stat.size == 0 {
                4096
            } else {
                stat.size
            },
            links: stat.link_count,
            modified: time(stat.data_modification_timestamp),
            accessed: time(stat.data_access_timestamp),
            changed: time(stat.status_change_timestamp),
        }
    }
}

impl From<DescriptorType> for Kind {
    fn from(kind: DescriptorType) -> Self {
        match kind {
            DescriptorType::RegularFile => Self::File,
            DescriptorType::Directory => Self::Directory,
            DescriptorType::SymbolicLink => Self::Link,
            DescriptorType::Fifo => Self::Pipe,
            _ => Self::Device,
        }
    }
}
