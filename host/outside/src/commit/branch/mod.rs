//! Committing held changes to a new branch. It touches no checkout, and runs no hook or filter.

mod choosing;

use super::{
    disk::{Disk, sync_filesystem},
    item::{Bytes, Item},
    permissions::mode_of_file,
    plan::Plan,
};
use crate::{
    git::{HASH, malformed},
    machine::git::UserSettings,
};
use cap_std::fs::Dir;
use gix_hash::ObjectId;
use gix_object::{FindExt, Kind, Write, tree};
use gix_ref::transaction::{Change, LogChange, PreviousValue, RefEdit};
use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
};
use wasmhost_policy::{
    EntryKind, Error, ErrorKind, Result, fold, is_branch_name, is_within, relative, text,
};

const AUTHOR: (&str, &str) = ("wasmhost", "wasmhost@localhost");

/// A branch that is yet to be made, on the commit that the user has checked out.
pub(super) struct Branch {
    name: gix_ref::FullName,
    top: String,
    common_dir: PathBuf,
    /// Those that hold for the whole working tree.
    attributes_files: Vec<PathBuf>,
    refs: gix_ref::file::Store,
    objects: gix_odb::Handle,
    parent: Option<ObjectId>,
}

impl Branch {
    /// In the repository that holds the grant of the first of `plan`'s files.
    pub(super) fn new(name: &str, plan: &Plan) -> Result<Self> {
        let refuse = |message: String, help| Error::new(ErrorKind::Input, message).with_help(help);
        let shown = text::inert(name);
        let full = gix_ref::FullName::try_from(format!("refs/heads/{name}"))
            .ok()
            .filter(|_| is_branch_name(name));
        let full = full.ok_or_else(|| {
            refuse(
                format!("`{shown}` cannot be a branch's name"),
                "write one such as agent/fix",
            )
        })?;
        let settings = UserSettings::read();
        let found = plan
            .roots()
            .into_iter()
            .find_map(|root| settings.repositories_around(root.as_ref()).next());
        let repository = found
            .filter(|it| !it.names_objects_by_sha256())
            .ok_or_else(|| {
                let message = format!(
                    "the changes of session {} are in no git repository that uses SHA-1",
                    plan.session
                );
                refuse(message, "apply them without --branch")
            })?;
        let attributes_files = repository.attributes_files();
        let (top, [own, common_dir]) = repository.into_places();
        let unreadable = |cause: io::Error| Error::io(ErrorKind::Host, "read", &top, cause);
        let refs = gix_ref::file::Store::for_linked_worktree(own, common_dir.clone(), HASH);
        let find = |name: &gix_ref::FullNameRef| {
            refs.try_find(name).map_err(malformed).map_err(unreadable)
        };
        if find(full.as_ref())?.is_some() {
            return Err(refuse(
                format!("the branch {shown} exists already"),
                "give --branch a new name",
            ));
        }
        let mut target = Some(gix_ref::Target::Symbolic(
            "HEAD".try_into().expect("it is a name"),
        ));
        // As many links as git follows.
        for _ in 0..5 {
            if let Some(gix_ref::Target::Symbolic(name)) = &target {
                target = find(name.as_ref())?.map(|found| found.target);
            }
        }
        let packed = refs
            .open_packed_buffer()
            .map_err(malformed)
            .map_err(unreadable)?;
        for other in packed.iter().flat_map(|it| it.iter()).flatten().flatten() {
            let (ours, theirs) = (full.to_string(), other.name.as_bstr().to_string());
            if is_within(&ours, &theirs) || is_within(&theirs, &ours) {
                let message = format!(
                    "the branch {shown} cannot be beside {}",
                    text::inert(&theirs)
                );
                return Err(refuse(message, "give --branch another name"));
            }
        }
        Ok(Self {
            attributes_files,
            name: full,
            parent: target.and_then(|target| target.try_id().map(ToOwned::to_owned)),
            objects: gix_odb::at(common_dir.join("objects"), HASH).map_err(unreadable)?,
            top: top.to_string_lossy().into_owned(),
            common_dir,
            refs,
        })
    }

    pub(super) fn commit(
        &self,
        plan: &Plan,
        message: &str,
        disk: &Disk,
        staged: &Dir,
    ) -> io::Result<ObjectId> {
        let root = self
            .objects
            .find_tree(&self.tree()?, &mut Vec::new())
            .map_err(malformed)?
            .into_owned();
        let mut editor = tree::Editor::new(root, &self.objects, HASH);
        for (item, path) in plan
            .items
            .iter()
            .filter_map(|item| Some((item, self.path_of(item)?)))
        {
            let Some(bytes) = item.after_bytes(disk, staged)? else {
                if item
                    .edit
                    .before_kind()
                    .is_some_and(|kind| kind != EntryKind::Dir)
                {
                    editor.remove(path.split('/')).map_err(malformed)?;
                }
                continue;
            };
            let kind = match bytes {
                Bytes::Link(_) => tree::EntryKind::Link,
                _ if mode_of_file(item, item.model.as_deref(), disk)? & 0o100 != 0 => {
                    tree::EntryKind::BlobExecutable
                }
                _ => tree::EntryKind::Blob,
            };
            let id = self
                .objects
                .write_stream(Kind::Blob, bytes.len(), &mut bytes.into_reader())
                .map_err(malformed)?;
            editor
                .upsert(path.split('/'), kind, id)
                .map_err(malformed)?;
        }
        let author = gix_actor::Signature {
            name: AUTHOR.0.into(),
            email: AUTHOR.1.into(),
            time: gix_actor::date::Time::now_utc(),
        };
        let commit = gix_object::Commit {
            tree: editor
                .write(|tree| self.objects.write(tree))
                .map_err(malformed)?,
            parents: self.parent.into_iter().collect(),
            author: author.clone(),
            committer: author.clone(),
            encoding: None,
            message: message.into(),
            extra_headers: Vec::new(),
        };
        let id = self.objects.write(&commit).map_err(malformed)?;
        let log = LogChange {
            message: "branch: Created by wasmhost".into(),
            ..LogChange::default()
        };
        let change = Change::Update {
            log,
            expected: PreviousValue::MustNotExist,
            new: id.into(),
        };
        let edits = [RefEdit::new(self.name.clone(), change)];
        let prepared =
            self.refs
                .transaction()
                .prepare(edits, Default::default(), Default::default());
        prepared
            .and_then(|it| it.commit(author.to_ref(&mut Default::default())))
            .map_err(malformed)?;
        // The held changes are about to be deleted, and these are then the only copy.
        if !sync_filesystem(&File::open(&self.common_dir)?)? {
            rustix::fs::sync();
        }
        Ok(id)
    }

    fn tree(&self) -> io::Result<ObjectId> {
        match self.parent {
            Some(id) => Ok(self
                .objects
                .find_commit(&id, &mut Vec::new())
                .map_err(malformed)?
                .tree()),
            None => self
                .objects
                .write(&gix_object::Tree::empty())
                .map_err(malformed),
        }
    }

    /// `None` for what is outside the working tree, or in a repository of its own.
    fn path_of<'a>(&self, item: &'a Item) -> Option<&'a str> {
        let path = relative(&item.edit.path, &self.top).filter(|path| !path.is_empty())?;
        let mut above = Path::new(&item.edit.path)
            .ancestors()
            .take(path.split('/').count());
        let is_foreign = fold(path).split('/').any(|name| name == ".git")
            || above.any(|dir| dir.join(".git").exists());
        (!is_foreign).then_some(path)
    }
}
