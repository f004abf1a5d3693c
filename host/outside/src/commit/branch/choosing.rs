//! Which of the held changes belong in a commit.

use super::Branch;
use crate::{
    commit::{disk::Disk, item::Item, plan::Plan},
    git::malformed,
};
use cap_std::fs::Dir;
use gix_attributes::{StateRef, parse::Kind};
use gix_glob::{Pattern, pattern::Case, wildmatch::Mode};
use gix_object::{FindExt, tree::EntryMode};
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use std::{
    collections::{BTreeSet, HashMap},
    fs, io,
    path::{Path, PathBuf},
};
use wasmhost_policy::{EntryKind, relative};

const MAX_ATTRIBUTES_BYTES: u64 = 1 << 20;

struct Chooser<'a> {
    branch: &'a Branch,
    /// By the file that has them.
    ignores: HashMap<PathBuf, Gitignore>,
    /// By the directory that they are for, each with how much of a path leads to its file.
    filters: HashMap<PathBuf, Vec<(usize, Pattern)>>,
    /// What the plan makes of a file, if that is one of its own.
    held: &'a dyn Fn(&Path) -> io::Result<Option<Vec<u8>>>,
}

impl Branch {
    /// The real paths of the items of `part` that are in the working tree, and that git would add. A file
    /// that was there untracked, or that the guest has only touched, is the user's and not the session's.
    pub(in crate::commit) fn choose(
        &self,
        part: &Plan,
        whole: &Plan,
        staged: &Dir,
    ) -> io::Result<BTreeSet<String>> {
        let disk = Disk::new()?;
        let held = |path: &Path| {
            let item = whole.find(&path.to_string_lossy());
            let bytes = item
                .map(|item| item.after_bytes(&disk, staged))
                .transpose()?
                .flatten();
            bytes
                .filter(|it| it.len() <= MAX_ATTRIBUTES_BYTES)
                .map(|it| it.read())
                .transpose()
        };
        let (ignores, filters) = Default::default();
        let mut chooser = Chooser {
            branch: self,
            ignores,
            filters,
            held: &held,
        };
        let mut chosen = BTreeSet::new();
        for item in &part.items {
            if let Some(path) = self.path_of(item)
                && chooser.takes(item, path)?
            {
                chosen.insert(item.edit.path.clone());
            }
        }
        Ok(chosen)
    }

    fn tracked(&self, path: &Path) -> io::Result<Option<EntryMode>> {
        let mut buffer = Vec::new();
        let root = self
            .objects
            .find_tree_iter(&self.tree()?, &mut buffer)
            .map_err(malformed)?;
        let found = root.lookup_entry_by_path(&self.objects, &mut Vec::new(), path);
        Ok(found.map_err(malformed)?.map(|entry| entry.mode))
    }
}

impl Chooser<'_> {
    fn takes(&mut self, item: &Item, path: &str) -> io::Result<bool> {
        let (branch, edit) = (self.branch, &item.edit);
        for dir in Path::new(path).ancestors().skip(1).filter(|dir| *dir != "") {
            if branch.tracked(dir)?.is_some_and(|mode| mode.is_commit()) {
                return Ok(false);
            }
        }
        let is_tracked = branch.tracked(path.as_ref())?.is_some();
        let is_dir = edit.after_kind().or(edit.before_kind()) == Some(EntryKind::Dir);
        if !is_tracked && self.is_ignored(path, is_dir)? {
            return Ok(false);
        } else if is_dir {
            return Ok(true);
        }
        let source = edit
            .after
            .iter()
            .flat_map(|entry| &entry.source)
            .map(|source| &source.path);
        for real in source.chain(
            edit.before
                .filter(|it| it.kind != EntryKind::Dir)
                .map(|_| &edit.path),
        ) {
            let tracked = relative(real, &branch.top).map(|it| branch.tracked(it.as_ref()));
            if tracked.transpose()?.flatten().is_none() {
                return Ok(false);
            }
        }
        let is_the_same = item.before_sha256.is_some() && item.before_sha256 == item.after_sha256;
        if is_the_same && item.asked_mode().is_none() && edit.before_kind() == edit.after_kind() {
            return Ok(false);
        } else if edit.after.is_some() && self.has_a_filter(path)? {
            return Err(malformed(format!(
                "{path} has a filter, which --branch does not run; apply it, and commit with git"
            )));
        }
        Ok(true)
    }

    /// The file that is nearest to `path` and has a pattern for it decides.
    fn is_ignored(&mut self, path: &str, is_dir: bool) -> io::Result<bool> {
        let top = Path::new(&self.branch.top);
        let in_tree = Path::new(path).ancestors().skip(1);
        let in_tree = in_tree.map(|dir| (dir, top.join(dir).join(".gitignore")));
        for (dir, file) in
            in_tree.chain([(Path::new(""), self.branch.common_dir.join("info/exclude"))])
        {
            if !self.ignores.contains_key(&file) {
                let (bytes, mut builder) = (read_if_any(&file)?, GitignoreBuilder::new("."));
                for line in String::from_utf8_lossy(&bytes)
                    .trim_start_matches('\u{feff}')
                    .lines()
                {
                    // git too passes over a line that it cannot read.
                    _ = builder.add_line(None, line);
                }
                self.ignores
                    .insert(file.clone(), builder.build().map_err(malformed)?);
            }
            let inside = Path::new(path).strip_prefix(dir).map_err(malformed)?;
            match self.ignores[&file].matched_path_or_any_parents(inside, is_dir) {
                ignore::Match::None => {}
                found => return Ok(found.is_ignore()),
            }
        }
        Ok(false)
    }

    /// It errs towards yes, since a filter may be what encrypts the file.
    fn has_a_filter(&mut self, path: &str) -> io::Result<bool> {
        let dir = Path::new(path).parent().unwrap_or(Path::new(""));
        if !self.filters.contains_key(dir) {
            self.filters.insert(dir.to_owned(), self.filters_in(dir)?);
        }
        Ok(self.filters[dir].iter().any(|(start, pattern)| {
            let inside = &path[*start..];
            let name_at = inside.rfind('/').map(|slash| slash + 1);
            pattern.matches_repo_relative_path(
                inside.into(),
                name_at,
                Some(false),
                Case::Fold,
                Mode::NO_MATCH_SLASH_LITERAL,
            )
        }))
    }

    fn filters_in(&self, dir: &Path) -> io::Result<Vec<(usize, Pattern)>> {
        let mut texts = Vec::new();
        for file in &self.branch.attributes_files {
            texts.push((0, read_if_any(file)?));
        }
        for above in dir.ancestors() {
            let file = Path::new(&self.branch.top)
                .join(above)
                .join(".gitattributes");
            let start = above.join("").as_os_str().len();
            texts.extend(
                [read_if_any(&file)?]
                    .into_iter()
                    .chain((self.held)(&file)?)
                    .map(|it| (start, it)),
            );
        }
        let mut lines = Vec::new();
        for (start, text) in &texts {
            for (kind, assignments, _) in gix_attributes::parse(text).flatten() {
                let set = assignments
                    .flatten()
                    .filter(|it| matches!(it.state, StateRef::Set | StateRef::Value(_)));
                lines.push((
                    *start,
                    kind,
                    Vec::from_iter(set.map(|it| it.name.as_str().to_owned())),
                ));
            }
        }
        // A macro that sets one of these is one of them too.
        let mut macros: HashMap<&str, Vec<&str>> = HashMap::new();
        for (_, kind, set) in &lines {
            if let Kind::Macro(name) = kind {
                set.iter()
                    .for_each(|it| macros.entry(it).or_default().push(name.as_str()));
            }
        }
        let (mut pending, mut names) = (vec!["filter", "working-tree-encoding"], BTreeSet::new());
        while let Some(name) = pending.pop() {
            names.insert(name);
            pending.extend(macros.remove(name).unwrap_or_default());
        }
        let filtering = lines
            .iter()
            .filter(|(.., set)| set.iter().any(|it| names.contains(&**it)));
        let patterns = filtering.filter_map(|(start, kind, _)| match kind {
            Kind::Pattern(pattern) => Some((*start, pattern.clone())),
            Kind::Macro(_) => None,
        });
        Ok(patterns.collect())
    }
}

fn read_if_any(file: &Path) -> io::Result<Vec<u8>> {
    if file.is_file() {
        fs::read(file)
    } else {
        Ok(Vec::new())
    }
}
