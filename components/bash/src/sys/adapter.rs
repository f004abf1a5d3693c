//! The files, as bashkit asks for them.

use super::{
    files::{self, Kind, Status},
    streams::lock,
};
use bashkit::{
    DirEntry, FileSystem, FileSystemExt, FileType, Metadata, Result, async_trait,
    graft::{Opening, running, to_bytes, to_text},
};
use std::{
    borrow::Cow,
    io,
    path::{Path, PathBuf},
    sync::atomic::Ordering,
    time::{SystemTime, UNIX_EPOCH},
};

pub struct Adapter;

impl FileSystemExt for Adapter {}

#[async_trait]
impl FileSystem for Adapter {
    async fn read_file(&self, path: &Path) -> Result<Vec<u8>> {
        let bytes = files::read(&text(path)).await?;
        Ok(if is_textual() {
            to_text(&bytes).into()
        } else {
            bytes
        })
    }

    async fn write_file(&self, path: &Path, content: &[u8]) -> Result<()> {
        changed(path, files::write(&text(path), &written(content)).await)
    }

    async fn append_file(&self, path: &Path, content: &[u8]) -> Result<()> {
        let append = async {
            files::open(&text(path), Opening::Append)?
                .write(&written(content))
                .await
        };
        changed(path, append.await)
    }

    async fn mkdir(&self, path: &Path, recursive: bool) -> Result<()> {
        match recursive {
            true => changed(path, files::make_directories(&text(path)).map(drop)),
            false => changed(path, files::make_directory(&text(path))),
        }
    }

    async fn remove(&self, path: &Path, recursive: bool) -> Result<()> {
        let name = &text(path);
        match files::status(name, false)?.kind {
            Kind::Directory if !recursive => changed(path, files::remove_directory(name)),
            kind => changed(path, files::remove_tree(name, kind)),
        }
    }

    async fn stat(&self, path: &Path) -> Result<Metadata> {
        Ok(look(&text(path), true)?)
    }

    async fn lstat(&self, path: &Path) -> Result<Metadata> {
        Ok(look(&text(path), false)?)
    }

    async fn read_dir(&self, path: &Path) -> Result<Vec<DirEntry>> {
        let wants_sizes = running().is_some_and(|it| it.wants_sizes.load(Ordering::Relaxed));
        let described = |files::Entry { name, kind }| {
            let metadata = match wants_sizes {
                true => look(&text(&path.join(&name)), false)?,
                false => metadata(Status::bare(kind), 0o644),
            };
            Ok(DirEntry { name, metadata })
        };
        files::list(&text(path))?
            .into_iter()
            .map(described)
            .collect()
    }

    async fn exists(&self, path: &Path) -> Result<bool> {
        Ok(files::status(&text(path), true).is_ok())
    }

    async fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        changed(to, files::rename(&text(from), &text(to)))
    }

    async fn copy(&self, from: &Path, to: &Path) -> Result<()> {
        self.write_file(to, &self.read_file(from).await?).await
    }

    async fn symlink(&self, target: &Path, link: &Path) -> Result<()> {
        changed(link, files::symlink(&text(target), &text(link)))
    }

    async fn read_link(&self, path: &Path) -> Result<PathBuf> {
        Ok(files::read_link(&text(path))?.into())
    }

    async fn chmod(&self, path: &Path, mode: u32) -> Result<()> {
        changed(path, files::set_mode(&text(path), mode))
    }

    async fn set_modified_time(&self, path: &Path, time: SystemTime) -> Result<()> {
        let time = time
            .duration_since(UNIX_EPOCH)
            .map_err(|_| io::Error::other("it is before 1970"));
        changed(
            path,
            time.and_then(|time| files::set_times(&text(path), Some(time), Some(time))),
        )
    }
}

fn is_textual() -> bool {
    running().is_some_and(|running| running.is_textual.load(Ordering::Relaxed))
}

fn written(content: &[u8]) -> Cow<'_, [u8]> {
    if is_textual() {
        to_bytes(content)
    } else {
        content.into()
    }
}

fn text(path: &Path) -> Cow<'_, str> {
    path.to_string_lossy()
}

/// Keeps a failure, in case the tool drops it.
fn changed(path: &Path, result: io::Result<()>) -> Result<()> {
    if let (Err(error), Some(running)) = (&result, running())
        && error.kind() != io::ErrorKind::AlreadyExists
    {
        lock(&running.failed_changes).push(format!("{}: {error}", path.display()));
    }
    Ok(result?)
}

fn look(path: &str, follows: bool) -> io::Result<Metadata> {
    Ok(metadata(
        files::status(path, follows)?,
        files::mode(path, follows),
    ))
}

fn metadata(status: Status, mode: u32) -> Metadata {
    Metadata {
        file_type: match status.kind {
            Kind::File => FileType::File,
            Kind::Directory => FileType::Directory,
            Kind::Link => FileType::Symlink,
            // bashkit knows no devices.
            Kind::Device | Kind::Pipe => FileType::Fifo,
        },
        size: status.size,
        mode,
        modified: UNIX_EPOCH + status.modified,
        created: UNIX_EPOCH + status.changed,
    }
}
