//! Committing held changes to a new branch. It touches no checkout, and runs no hook or filter.

use super::{
    disk::Disk,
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
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use std::{
    collections::{BTreeSet, HashMap},
    fs, io,
    path::{Path, PathBuf},
};
use wasmhost_policy::{EntryKind, Error, ErrorKind, Result, fold, is_branch_name, relative, text};

const AUTHOR: (&str, &str) = ("wasmhost", "wasmhost@localhost");

/// A branch that is yet to be made, on the commit that the user has checked out.
pub(super) struct Branch {
    name: gix_ref::FullName,
    top: String,
    common_dir: PathBuf,
    refs: gix_ref::file::Store,
    objects: gix_odb::Handle,
    parent: Option<ObjectId>,
}

/// The patterns of the files of one name in a working tree, and of one in its git directory.
struct Patterns<'a> {
    branch: &'a Branch,
    names: (&'static str, &'static str),
    /// Gives the pattern of a line, if it counts.
    pattern_of: fn(&str) -> Option<&str>,
    read: HashMap<PathBuf, Gitignore>,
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
        let head = find("HEAD".try_into().expect("it is a name"))?.map(|head| head.target);
        let target = match head {
            Some(gix_ref::Target::Symbolic(branch)) => {
                find(branch.as_ref())?.map(|branch| branch.target)
            }
            other => other,
        };
        Ok(Self {
            name: full,
            parent: target.and_then(|target| target.try_id().map(ToOwned::to_owned)),
            objects: gix_odb::at(common_dir.join("objects"), HASH).map_err(unreadable)?,
            top: top.to_string_lossy().into_owned(),
            common_dir,
            refs,
        })
    }

    /// The real paths of the items that git would commit: those in the working tree that it does not ignore.
    pub(super) fn choose(&self, plan: &Plan) -> io::Result<BTreeSet<String>> {
        let mut ignored = Patterns::new(self, (".gitignore", "info/exclude"), |line| Some(line));
        let mut filtered = Patterns::new(self, (".gitattributes", "info/attributes"), |line| {
            line.split_whitespace()
                .next()
                .filter(|_| line.contains("filter="))
        });
        let (mut chosen, mut buffer) = (BTreeSet::new(), Vec::new());
        for item in &plan.items {
            let Some(path) = self.path_of(item) else {
                continue;
            };
            let is_dir = item.edit.after_kind().or(item.edit.before_kind()) == Some(EntryKind::Dir);
            let root = self
                .objects
                .find_tree_iter(&self.tree()?, &mut buffer)
                .map_err(malformed)?;
            let tracked = root
                .lookup_entry_by_path(&self.objects, &mut Vec::new(), path)
                .map_err(malformed)?;
            if tracked.is_none() && ignored.cover(path, is_dir)? {
                continue;
            } else if !is_dir && filtered.cover(path, false)? {
                return Err(malformed(format!(
                    "{path} has a filter, which --branch does not run; apply it, and commit with git"
                )));
            }
            chosen.insert(item.edit.path.clone());
        }
        Ok(chosen)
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

impl<'a> Patterns<'a> {
    fn new(
        branch: &'a Branch,
        names: (&'static str, &'static str),
        pattern_of: fn(&str) -> Option<&str>,
    ) -> Self {
        Self {
            branch,
            names,
            pattern_of,
            read: HashMap::new(),
        }
    }

    /// The file that is nearest to `path` and has a pattern for it decides.
    fn cover(&mut self, path: &str, is_dir: bool) -> io::Result<bool> {
        let top = Path::new(&self.branch.top);
        let in_tree = Path::new(path)
            .ancestors()
            .skip(1)
            .map(|dir| (dir, top.join(dir).join(self.names.0)));
        for (dir, file) in
            in_tree.chain([(Path::new(""), self.branch.common_dir.join(self.names.1))])
        {
            if !self.read.contains_key(&file) {
                let (text, mut builder) = (
                    file.is_file().then(|| fs::read(&file)).transpose()?,
                    GitignoreBuilder::new("."),
                );
                let text = String::from_utf8_lossy(text.as_deref().unwrap_or_default());
                for pattern in text
                    .trim_start_matches('\u{feff}')
                    .lines()
                    .filter_map(self.pattern_of)
                {
                    // git too passes over a line that it cannot read.
                    _ = builder.add_line(None, pattern);
                }
                self.read
                    .insert(file.clone(), builder.build().map_err(malformed)?);
            }
            let inside = Path::new(path).strip_prefix(dir).map_err(malformed)?;
            match self.read[&file].matched_path_or_any_parents(inside, is_dir) {
                ignore::Match::None => {}
                found => return Ok(found.is_ignore()),
            }
        }
        Ok(false)
    }
}
