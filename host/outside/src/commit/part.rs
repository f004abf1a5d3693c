//! Taking some of a session's held changes, and leaving the rest held.

use super::{item::Item, plan::Plan};
use std::collections::{BTreeSet, HashMap};
use wasmhost_policy::{EntryKind, Error, ErrorKind, Result, is_within, join, split, text};

impl Plan {
    /// The real paths of the items at or under each of `typed`, and of all that those cannot do without.
    /// A path is the guest's, the host's, or as the diff has it.
    pub(super) fn choose(&self, typed: &[String]) -> Result<BTreeSet<String>> {
        let (mut chosen, base) = (Vec::new(), self.base());
        for typed in typed {
            let path = typed.trim_start_matches("./").trim_end_matches('/');
            let from_here = std::path::absolute(typed).unwrap_or_default();
            let real = [
                join(&base, path),
                from_here.to_string_lossy().trim_end_matches('/').to_owned(),
            ];
            let holding = |place: &dyn Fn(&Item) -> bool| {
                Vec::from_iter(self.items.iter().filter(|it| place(it)))
            };
            let mut readings = [holding(&|item| {
                typed.starts_with('/') && is_within(&item.guest_path, path)
            })]
            .into_iter()
            .chain(
                real.iter()
                    .map(|dir| holding(&|item| is_within(&item.edit.path, dir))),
            );
            let found = readings
                .find(|items| !items.is_empty() && !typed.is_empty())
                .ok_or_else(|| {
                    let message = format!(
                        "session {} holds no change at {}",
                        self.session,
                        text::inert(typed)
                    );
                    Error::new(ErrorKind::Input, message).with_help(format!(
                        "`wasmhost changes show --summary {}` lists the paths",
                        self.session
                    ))
                })?;
            chosen.extend(found);
        }
        Ok(self.with_needs(chosen))
    }

    pub(super) fn with_needs<'a>(&'a self, mut pending: Vec<&'a Item>) -> BTreeSet<String> {
        let mut groups: HashMap<&str, Vec<&Item>> = HashMap::new();
        for item in &self.items {
            ties_of(item).for_each(|tie| groups.entry(tie).or_default().push(item));
        }
        let mut chosen = BTreeSet::new();
        while let Some(item) = pending.pop() {
            if chosen.insert(item.edit.path.clone()) {
                pending.extend(ties_of(item).flat_map(|tie| groups.remove(tie)).flatten());
                pending.extend(
                    self.find(split(&item.edit.path).0)
                        .filter(|_| item.edit.after.is_some()),
                );
            }
        }
        chosen
    }

    pub(super) fn among(&self, paths: &BTreeSet<String>) -> Self {
        self.part(|item| paths.contains(&item.edit.path))
    }
}

/// Items that share one of these go together: a file and those that come from it, all of one git
/// directory, and all links, since where one leads was judged with the others.
fn ties_of(item: &Item) -> impl Iterator<Item = &str> {
    let source = item
        .edit
        .after
        .as_ref()
        .and_then(|entry| entry.source.as_ref());
    let source = source
        .filter(|source| source.stamp.kind != EntryKind::Dir)
        .map(|source| &*source.path);
    let git_dir = item
        .edit
        .path
        .find("/.git")
        .map(|start| &item.edit.path[..start + "/.git".len()]);
    let git_dir = git_dir.filter(|dir| is_within(&item.edit.path, dir));
    let is_link =
        [item.edit.before_kind(), item.edit.after_kind()].contains(&Some(EntryKind::Link));
    [
        Some(&*item.edit.path),
        source,
        item.git_dir.as_deref().or(git_dir),
        is_link.then_some("links"),
    ]
    .into_iter()
    .flatten()
}
