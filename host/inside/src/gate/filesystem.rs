//! `wasi:filesystem`, over the staged view.

use super::{
    Gate, StoreData,
    import::Interface,
    logged::Returned,
    record::{CallRecord, Logged},
    stdio::OpenStream,
};
use crate::fs::{Descriptor, FileStream, FsError, Listing};
use wasmhost_protocol::control::Stopped;
use wasmtime::{
    Result,
    component::{Linker, Resource},
};
use wasmtime_wasi::p2::{
    DynInputStream, DynOutputStream,
    bindings::filesystem::types::{Advice, ErrorCode, PathFlags},
};

type Fd = Resource<Descriptor>;
/// The inner error is returned to the guest. The outer one ends it.
type Answer<T> = Result<Result<T, ErrorCode>>;

pub(super) fn link(linker: &mut Linker<StoreData>) {
    Interface::wasi(linker, "wasi:filesystem/preopens").call("get-directories", |g, ()| {
        // A WASI 0.1 guest can tell that descriptor 3 is taken, so it gets no stand-in.
        let preopens = answer(g.fs.preopens(!g.is_preview1))?.map_err(|code| {
            wasmtime::format_err!("a granted directory has gone: {}", code.name())
        })?;
        let push = |(dir, name): (Descriptor, String)| {
            let target = dir.describe("");
            let handle = g.table.push(dir)?;
            g.record.label_handle(handle.rep(), Some(target.into()));
            Ok((handle, name))
        };
        preopens
            .into_iter()
            .map(push)
            .collect::<Result<_>>()
            .map(Preopens)
    });

    let mut types = Interface::wasi(linker, "wasi:filesystem/types");
    types.quick(
        "filesystem-error-code(err)",
        |g, (error,): (Resource<wasmtime::Error>,)| {
            Ok(g.table.get(&error)?.downcast_ref::<ErrorCode>().copied())
        },
    );
    types.resource::<Listing>("directory-entry-stream");
    types.quick(
        "[method]directory-entry-stream.read-directory-entry(self)",
        |g, (this,): (Resource<Listing>,)| answer(Ok(g.table.get_mut(&this)?.next_entry())),
    );
    types.resource::<Descriptor>("descriptor");
    link_open_files(&mut types);
    link_paths(&mut types);
}

fn link_open_files(types: &mut Interface) {
    types.quick("[method]descriptor.get-flags(self)", |g, (fd,): (Fd,)| {
        answer(Ok(g.table.get(&fd)?.flags()))
    });
    types.quick("[method]descriptor.get-type(self)", |g, (fd,): (Fd,)| {
        answer(Ok(g.table.get(&fd)?.descriptor_type()))
    });
    types.quick(
        "[method]descriptor.metadata-hash(self)",
        |g, (fd,): (Fd,)| answer(g.table.get(&fd)?.identity()),
    );
    types.quick(
        "[method]descriptor.is-same-object(self, other)",
        |g, (fd, other): (Fd, Fd)| Ok(g.table.get(&fd)?.is_same_object(g.table.get(&other)?)),
    );
    types.quick(
        "[method]descriptor.advise(self, offset, length, advice)",
        |g, (fd, ..): (Fd, u64, u64, Advice)| answer(g.table.get(&fd)?.advise()),
    );
    // Nothing staged has to outlast a crash, and the commit syncs what it writes.
    types.quick("[method]descriptor.sync(self)", |_, _: (Fd,)| {
        answer(Ok(()))
    });
    types.quick("[method]descriptor.sync-data(self)", |_, _: (Fd,)| {
        answer(Ok(()))
    });

    types.quick(
        "[method]descriptor.read-via-stream(self, offset)",
        |g, (fd, offset): (Fd, _)| g.push_reader(g.table.get(&fd)?.reader(offset)),
    );
    types.quick(
        "[method]descriptor.write-via-stream(self, offset)",
        |g, (fd, offset): (Fd, _)| g.push_writer(g.table.get(&fd)?.writer(Some(offset))),
    );
    types.quick(
        "[method]descriptor.append-via-stream(self)",
        |g, (fd,): (Fd,)| g.push_writer(g.table.get(&fd)?.writer(None)),
    );
    types.call(
        "[method]descriptor.read(self, length, offset)",
        |g, (fd, length, offset): (Fd, _, _)| answer(g.table.get(&fd)?.read(length, offset)),
    );
    types.call(
        "[method]descriptor.write(self, buffer, offset)",
        |g, (fd, buffer, offset): (Fd, Vec<u8>, _)| {
            answer(g.table.get(&fd)?.write(&buffer, Some(offset)))
        },
    );
    types.call(
        "[method]descriptor.set-size(self, size)",
        |g, (fd, size): (Fd, _)| answer(g.table.get(&fd)?.set_size(size)),
    );
    types.call("[method]descriptor.stat(self)", |g, (fd,): (Fd,)| {
        answer(g.table.get(&fd)?.stat())
    });
    types.call(
        "[method]descriptor.read-directory(self)",
        |g, (fd,): (Fd,)| g.push(g.table.get(&fd)?.list()),
    );
    types.call(
        "[method]descriptor.set-times(self, data-access-timestamp, data-modification-timestamp)",
        |g, (fd, accessed, modified): (Fd, _, _)| {
            answer(g.table.get(&fd)?.set_times(accessed, modified))
        },
    );
}

fn link_paths(types: &mut Interface) {
    types.call(
        "[method]descriptor.open-at(self, path-flags, path, open-flags, flags)",
        |g, (fd, follow, path, how, flags): (Fd, _, String, _, _)| {
            let opened = g.at(&fd, &path)?.open_at(follow, &path, how, flags);
            // So that no link keeps the file that is really read out of the log.
            opened
                .iter()
                .for_each(|it| g.record.leads_to(it.name_without_links()));
            g.push(opened)
        },
    );
    types.call(
        "[method]descriptor.stat-at(self, path-flags, path)",
        |g, (fd, follow, path): (Fd, _, String)| answer(g.at(&fd, &path)?.stat_at(follow, &path)),
    );
    types.call(
        "[method]descriptor.metadata-hash-at(self, path-flags, path)",
        |g, (fd, follow, path): (Fd, _, String)| {
            answer(g.at(&fd, &path)?.identity_at(follow, &path))
        },
    );
    types.call(
        "[method]descriptor.readlink-at(self, path)",
        |g, (fd, path): (Fd, String)| answer(g.at(&fd, &path)?.readlink_at(&path)),
    );
    types.call(
        "[method]descriptor.create-directory-at(self, path)",
        |g, (fd, path): (Fd, String)| answer(g.at(&fd, &path)?.create_directory_at(&path)),
    );
    types.call(
        "[method]descriptor.remove-directory-at(self, path)",
        |g, (fd, path): (Fd, String)| answer(g.at(&fd, &path)?.remove_directory_at(&path)),
    );
    types.call(
        "[method]descriptor.unlink-file-at(self, path)",
        |g, (fd, path): (Fd, String)| answer(g.at(&fd, &path)?.unlink_file_at(&path)),
    );
    types.call(
        "[method]descriptor.symlink-at(self, old-path, new-path)",
        |g, (fd, target, path): (Fd, String, String)| {
            answer(g.at(&fd, &path)?.symlink_at(&target, &path))
        },
    );
    types.call(
        "[method]descriptor.rename-at(self, old-path, new-descriptor, new-path)",
        |g, (fd, old, new_fd, new): (Fd, String, Fd, String)| {
            answer(
                g.at(&fd, &old)?
                    .rename_at(&old, g.table.get(&new_fd)?, &new),
            )
        },
    );
    types.call(
        "[method]descriptor.link-at(self, old-path-flags, old-path, new-descriptor, new-path)",
        |g, (fd, follow, old, new_fd, new): (Fd, PathFlags, String, Fd, String)| {
            answer(
                g.at(&fd, &old)?
                    .link_at(follow, &old, g.table.get(&new_fd)?, &new),
            )
        },
    );
    types.call(
        "[method]descriptor.set-times-at(self, path-flags, path, data-access-timestamp, \
         data-modification-timestamp)",
        |g, (fd, follow, path, accessed, modified): (Fd, _, String, _, _)| {
            answer(
                g.at(&fd, &path)?
                    .set_times_at(follow, &path, accessed, modified),
            )
        },
    );
}

impl Gate {
    /// The directory `fd`, for a call that is about `path` under it. That path becomes the call's
    /// target in the log.
    fn at(&mut self, fd: &Fd, path: &str) -> Result<Descriptor> {
        let dir = self.table.get(fd)?.clone();
        self.record.about(dir.describe(path));
        Ok(dir)
    }

    fn push_reader(
        &mut self,
        made: Result<FileStream, FsError>,
    ) -> Answer<Resource<DynInputStream>> {
        Ok(match answer(made)? {
            Ok(it) => Ok(self.open_stream(Box::new(it.clone()) as _, || OpenStream::Reading(it))?),
            Err(code) => Err(code),
        })
    }

    fn push_writer(
        &mut self,
        made: Result<FileStream, FsError>,
    ) -> Answer<Resource<DynOutputStream>> {
        Ok(match answer(made)? {
            Ok(it) => Ok(self.open_stream(Box::new(it.clone()) as _, || OpenStream::Writing(it))?),
            Err(code) => Err(code),
        })
    }

    /// Gives the guest a handle to what was made, or the error.
    fn push<T: Send + 'static>(&mut self, made: Result<T, FsError>) -> Answer<Resource<T>> {
        match answer(made)? {
            Ok(value) => Ok(Ok(self.table.push(value)?)),
            Err(code) => Ok(Err(code)),
        }
    }
}

/// Separates the errors that the guest gets from those that end it.
pub(super) fn answer<T>(result: Result<T, FsError>) -> Answer<T> {
    match result {
        Ok(value) => Ok(Ok(value)),
        Err(FsError::Code(code)) => Ok(Err(code)),
        Err(FsError::Stopped) => Err(Stopped.into()),
    }
}

/// Logged as plain numbers, because each of these handles has a target of its own. The handles of
/// other results take the call's.
struct Preopens(Vec<(Fd, String)>);

impl Logged for Preopens {
    fn log(&self, record: &mut CallRecord) {
        record.value(
            &self
                .0
                .iter()
                .map(|(handle, name)| (handle.rep(), name))
                .collect::<Vec<_>>(),
        );
    }
}

impl Returned for Preopens {
    type Lowered = (Vec<(Fd, String)>,);

    fn lowered(self) -> Self::Lowered {
        (self.0,)
    }
}
