//! Reading and writing a file's bytes. The first write copies a real file into the staging
//! directory.

use super::{
    View,
    error::{FsError, FsResult},
    tree::{Body, NodeId},
};
use std::{io, sync::Arc};
use wasmhost_policy::{Limit, describe_io, units::rounded_size};
use wasmhost_protocol::{
    control::Stop,
    disk::{Contents, MAX_READ_BYTES},
};
use wasmtime_wasi::p2::bindings::filesystem::types::ErrorCode;

/// The most that one read returns, or one stream write takes.
pub(super) const CHUNK_BYTES: usize = 64 << 10;

impl View {
    /// Returns at most `CHUNK_BYTES`, so the guest's `length` never sizes an allocation.
    pub(super) fn read(&mut self, node: NodeId, offset: u64, length: u64) -> FsResult<Vec<u8>> {
        if length == 0 {
            return Ok(Vec::new());
        }
        let file = self.handles.file(&self.tree, node)?;
        Ok(file.read(offset, length.min(CHUNK_BYTES as u64) as usize)?)
    }

    /// Writes all of `bytes` at `offset`, or at the end if there is none.
    pub(super) fn write(
        &mut self,
        node: NodeId,
        offset: Option<u64>,
        bytes: &[u8],
    ) -> FsResult<()> {
        if bytes.is_empty() {
            return Ok(());
        }
        // Asked on each write, because the session may have taken a label since the file was
        // opened.
        self.require_accepting_outlets(node)?;
        let (file, size) = self.stage(node, u64::MAX)?;
        let offset = offset.unwrap_or(size);
        // Charged first, so that bytes past `limits.disk` never reach the disk.
        self.set_staged_size(node, size.max(offset.saturating_add(bytes.len() as u64)))?;
        self.tree
            .note_written(node, offset..offset + bytes.len() as u64);
        file.write(offset, bytes)
            .map_err(|error| self.staging_failed(&error))?;
        self.tree[node].touch();
        Ok(())
    }

    /// Truncates or extends the file. Bytes that would be cut off are never copied.
    pub(super) fn set_size(&mut self, node: NodeId, size: u64) -> FsResult<()> {
        self.require_accepting_outlets(node)?;
        let (file, old_size) = self.stage(node, size)?;
        if size != old_size {
            self.tree.note_cut(node, size.min(old_size));
            self.set_staged_size(node, size)?;
            file.resize(size)
                .map_err(|error| self.staging_failed(&error))?;
        }
        self.tree[node].touch();
        Ok(())
    }

    /// Makes sure that `node` has a staged file, copying at most `keep_bytes` of the real one.
    /// Returns that file and its size.
    pub(super) fn stage(
        &mut self,
        node: NodeId,
        keep_bytes: u64,
    ) -> FsResult<(Arc<dyn Contents>, u64)> {
        if let Some(size) = self.tree[node]
            .staged_size()
            .filter(|_| !self.tree[node].is_shared)
        {
            return Ok((
                self.handles
                    .file(&self.tree, node)
                    .map_err(|error| self.staging_failed(&error))?,
                size,
            ));
        }
        let mut real = None;
        // A sub-task reads the staged file through a hard link. So that file is unlinked here, and
        // copied to a new one of the same name. Room is asked for first, while a refusal still
        // leaves the node whole.
        if let Some(size) = self.tree[node].staged_size() {
            self.admit_staged(self.staged_bytes.saturating_add(size.min(keep_bytes)))?;
            let shared = self
                .handles
                .file(&self.tree, node)
                .and_then(|file| self.handles.remove_staged(node).map(|()| file));
            real = Some((
                shared.map_err(|error| self.staging_failed(&error))?,
                size.min(keep_bytes),
            ));
            self.supersede(node);
        } else if self.tree[node].origin.is_some() && keep_bytes > 0 {
            let file = self.handles.file(&self.tree, node)?;
            let status = file.status()?;
            // A staged file's status is not read from the disk, so the real times are kept here.
            self.tree[node].times = self.tree[node].times.or(status.times());
            real = Some((file, status.stamp.size.min(keep_bytes)));
        }
        let size = real.as_ref().map_or(0, |(_, size)| *size);
        self.admit_staged(self.staged_bytes.saturating_add(size))?;
        let staged = self
            .handles
            .create_staged(node)
            .map_err(|error| self.staging_failed(&error))?;
        if let Some((real, size)) = real {
            self.copy(
                &*real,
                &*staged,
                size,
                self.tree[node].staged_size().is_none(),
            )?;
        }
        self.tree.note_written(node, 0..size);
        self.set_staged_size(node, size)?;
        Ok((staged, size))
    }

    /// Leaves `node` empty. Bytes that a sub-task still reads stay counted until it ends.
    pub(super) fn supersede(&mut self, node: NodeId) {
        self.tree.note_cut(node, 0);
        let node = &mut self.tree[node];
        let size = node.staged_size().unwrap_or(0);
        if std::mem::take(&mut node.is_shared) {
            node.superseded_bytes += size;
        } else {
            self.staged_bytes -= size;
        }
        node.body = Body::File {
            staged_size: Some(0),
        };
    }

    /// Closes the host's descriptor for `node` unless a descriptor or a sub-task still uses it. If
    /// the node has no name left either, its staged file is deleted.
    pub(super) fn release(&mut self, node: NodeId) {
        if self.tree[node].opens > 0 || self.tree[node].loans > 0 {
            return;
        }
        self.handles.close(node);
        let unnamed_size = self.tree[node]
            .staged_size()
            .filter(|_| self.tree[node].links == 0);
        if let Some(size) = unnamed_size
            && self.handles.remove_staged(node).is_ok()
        {
            self.staged_bytes -= size;
            // This only gives room back, which cannot overdraw the budget.
            _ = self.admit_staged(self.staged_bytes);
            self.tree[node].body = Body::File {
                staged_size: Some(0),
            };
        }
    }

    /// Only the copy of a real file `can_stop` midway. A node that was staged before already counts
    /// the new file as its content, so half a copy could be committed.
    fn copy(
        &self,
        real: &dyn Contents,
        staged: &dyn Contents,
        size: u64,
        can_stop: bool,
    ) -> FsResult<()> {
        let mut copied = 0;
        while copied < size {
            if can_stop {
                self.control.check()?;
            }
            let length = (size - copied).min(MAX_READ_BYTES as u64);
            let result = real
                .read_exactly(copied, length as usize)
                .and_then(|chunk| staged.write(copied, &chunk));
            result.map_err(|error| self.staging_failed(&error))?;
            copied += length;
        }
        Ok(())
    }

    /// Charges the logical size, so that a sparse file costs what it would cost to copy.
    fn set_staged_size(&mut self, node: NodeId, size: u64) -> FsResult<()> {
        let others = self.staged_bytes - self.tree[node].staged_size().unwrap_or(0);
        self.admit_staged(others.saturating_add(size))?;
        // Even with no limit on disk, a size has to fit the system's signed offsets.
        let total = others
            .checked_add(size)
            .filter(|total| i64::try_from(*total).is_ok());
        self.staged_bytes = total.unwrap_or(self.staged_bytes);
        if total.is_none() {
            // Takes back the charge above.
            self.admit_staged(self.staged_bytes)?;
            return Err(ErrorCode::FileTooLarge.into());
        }
        self.tree[node].body = Body::File {
            staged_size: Some(size),
        };
        self.note_change();
        Ok(())
    }

    /// Sets this session's use of `limits.disk` to `total`, and stops the session if that is too
    /// much.
    pub(super) fn admit_staged(&self, total: u64) -> FsResult<()> {
        Ok(self.control.spend(Limit::Disk, total, |total| {
            format!("the guest's files would take {}", rounded_size(total))
        })?)
    }

    /// Stops the session. Given a plain error, a guest might ignore it and exit 0, and half a file
    /// would be committed.
    pub(super) fn staging_failed(&self, error: &io::Error) -> FsError {
        self.control
            .stop(Stop::Failed(format!(
                "cannot stage the guest's files: {}",
                describe_io(error)
            )))
            .into()
    }
}
