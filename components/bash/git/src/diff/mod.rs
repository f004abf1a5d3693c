//! What differs between two sets of files, and the ways to show it.

pub mod lines;
mod patch;
pub mod renames;
mod stat;

use crate::{
    options::Options,
    output::{put, put_path, quoted},
    pathspec::Pathspec,
    store::Store,
    tree::{self, Files, Item, SUBMODULE},
    worktree::Worktree,
};
use anyhow::Result;
use bstr::BString;
use gix_hash::ObjectId;
use lines::Spaces;
use std::{collections::BTreeSet, rc::Rc};

/// Those of each command that shows changes.
pub const OPTIONS: &str = "p|u|patch s|no-patch U|unified= stat? numstat shortstat summary name-only \
    name-status z M|find-renames? no-renames w|ignore-all-space b|ignore-space-change ignore-space-at-eol \
    R a|text full-index no-prefix diff-filter= no-color color? no-ext-diff no-textconv histogram minimal";
/// As git does, it looks no further for a NUL.
const SNIFFED_BYTES: usize = 8000;

#[derive(Clone)]
pub struct Change {
    pub path: BString,
    pub old: Option<Item>,
    pub new: Option<Item>,
    /// The old path, and how alike the two are, in percent.
    pub renamed: Option<(BString, usize)>,
    /// The new content is in the working tree alone.
    pub is_unstored: bool,
}

/// Where the content of changes is.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    Repository(&'a Worktree<'a>),
    /// For files outside any repository.
    Given(&'a [(ObjectId, Rc<Vec<u8>>)]),
}

/// A change with its content, ready to show.
pub struct Pair {
    pub change: Change,
    pub sides: [Rc<Vec<u8>>; 2],
    pub is_binary: bool,
}

/// How changes are to be shown.
#[derive(Clone)]
pub struct Style {
    pub patch: bool,
    /// Its width.
    pub stat: Option<usize>,
    pub numstat: bool,
    pub shortstat: bool,
    pub summary: bool,
    /// `name-only` or `name-status`.
    names: Option<&'static str>,
    ends_with_nul: bool,
    context: usize,
    spaces: Spaces,
    algorithm: gix_imara_diff::Algorithm,
    is_reversed: bool,
    all_is_text: bool,
    has_full_index: bool,
    has_prefixes: bool,
    /// How alike a renamed file must be, in percent.
    renames: Option<usize>,
    filter: String,
}

impl Change {
    pub fn new(path: BString, old: Option<Item>, new: Option<Item>) -> Self {
        Self {
            path,
            old,
            new,
            renamed: None,
            is_unstored: false,
        }
    }

    pub fn letter(&self) -> char {
        match (self.old, self.new) {
            _ if self.renamed.is_some() => 'R',
            (None, None) => 'U',
            (None, _) => 'A',
            (_, None) => 'D',
            (Some(old), Some(new)) if old.is_like(new) => 'M',
            _ => 'T',
        }
    }

    pub fn old_path(&self) -> &BString {
        self.renamed.as_ref().map_or(&self.path, |(from, _)| from)
    }
}

pub fn between(old: &Files, new: &Files, paths: &Pathspec) -> Vec<Change> {
    let differing = |ours, theirs: &Files| {
        let entries = Files::iter(ours).filter(|(path, item)| theirs.get(*path) != Some(item));
        Vec::from_iter(
            entries
                .map(|(path, _)| path)
                .filter(|path| paths.matches(path)),
        )
    };
    let changed = BTreeSet::from_iter([differing(old, new), differing(new, old)].concat());
    let change =
        |path: &BString| Change::new(path.clone(), old.get(path).copied(), new.get(path).copied());
    changed.into_iter().map(change).collect()
}

pub fn between_trees(store: &Store, ids: [ObjectId; 2], paths: &Pathspec) -> Result<Vec<Change>> {
    let [old, new] = tree::differences(store, ids, paths)?;
    Ok(between(&old, &new, &Pathspec::default()))
}

pub fn is_binary(content: &[u8]) -> bool {
    content[..content.len().min(SNIFFED_BYTES)].contains(&0)
}

impl Source<'_> {
    /// `side` is 0 for the old content and 1 for the new.
    pub fn content(self, change: &Change, side: usize) -> Result<Rc<Vec<u8>>> {
        let Some(Item { mode, id }) = [change.old, change.new][side] else {
            return Ok(Rc::default());
        };
        Ok(match self {
            _ if mode == SUBMODULE => Rc::new(format!("Subproject commit {id}\n").into()),
            Self::Given(known) => known
                .iter()
                .find(|it| it.0 == id)
                .map(|it| it.1.clone())
                .unwrap_or_default(),
            Self::Repository(worktree) if side == 1 && change.is_unstored => {
                worktree.content(&change.path, mode)?.into()
            }
            Self::Repository(worktree) => worktree.repository.store.read(id)?.data,
        })
    }

    fn short(self, id: ObjectId) -> String {
        match self {
            Self::Repository(worktree) => worktree.repository.store.short(id),
            Self::Given(_) => id.to_hex_with_len(7).to_string(),
        }
    }
}

impl Style {
    /// `usual` is the option that holds if none says what to show.
    pub fn new(options: &Options, usual: &str) -> Result<Self> {
        let is_chosen = options
            .last_of("p s U stat numstat shortstat summary name-only name-status")
            .is_some();
        let is_off = options.last_of("p s stat") == Some("s");
        let has = |key| {
            !is_off && (options.has(key) || (!is_chosen && usual.split(' ').any(|it| it == key)))
        };
        let width = options
            .value("stat")
            .and_then(|value| value.split(',').next()?.parse().ok());
        let likeness = options.value("M").map(|text| match text.strip_suffix('%') {
            Some(percent) => percent.parse(),
            None => format!("{text:0<2.2}").parse(),
        });
        if options.has("color") && !matches!(options.value("color"), Some("never" | "auto")) {
            fail!(
                129,
                "error: the sandbox's git has no colours; leave out --color"
            );
        }
        Ok(Self {
            patch: has("p") || has("U"),
            stat: has("stat").then_some(width.unwrap_or(80)),
            numstat: has("numstat"),
            shortstat: has("shortstat"),
            summary: has("summary"),
            names: options.last_of("name-only name-status"),
            ends_with_nul: options.has("z"),
            context: options.number("U")?.unwrap_or(3),
            spaces: match options.last_of("w b ignore-space-at-eol") {
                Some("w") => Spaces::Ignored,
                Some("b") => Spaces::Merged,
                Some(_) => Spaces::Trimmed,
                None => Spaces::Kept,
            },
            algorithm: match options.last_of("histogram minimal") {
                Some("histogram") => gix_imara_diff::Algorithm::Histogram,
                Some(_) => gix_imara_diff::Algorithm::MyersMinimal,
                None => gix_imara_diff::Algorithm::Myers,
            },
            is_reversed: options.has("R"),
            all_is_text: options.has("a"),
            has_full_index: options.has("full-index"),
            has_prefixes: !options.has("no-prefix"),
            renames: Some(likeness.transpose()?.unwrap_or(renames::USUAL))
                .filter(|_| !options.has("no-renames")),
            filter: options.value("diff-filter").unwrap_or_default().to_owned(),
        })
    }

    pub fn shows_anything(&self) -> bool {
        self.patch || self.has_counts() || self.summary || self.names.is_some()
    }

    pub fn is_filtered(&self) -> bool {
        !self.filter.is_empty()
    }

    /// Finds renames, and leaves out what is not wanted.
    pub fn select(&self, source: Source, mut changes: Vec<Change>) -> Result<Vec<Change>> {
        if let Some(likeness) = self.renames {
            changes = renames::find(source, changes, likeness)?;
        }
        let only_excludes = !self.filter.contains(char::is_uppercase);
        let mut kept = Vec::new();
        for change in changes {
            let letter = change.letter();
            let is_wanted = (only_excludes || self.filter.contains(letter))
                && !self.filter.contains(letter.to_ascii_lowercase());
            if is_wanted && !self.is_only_spaces(source, &change)? {
                kept.push(change);
            }
        }
        Ok(kept)
    }

    pub fn show(&self, source: Source, changes: &[Change]) -> Result<()> {
        if let Some(names) = self.names {
            changes
                .iter()
                .for_each(|change| self.show_name(change, names == "name-status"));
            return Ok(());
        }
        if self.has_counts() {
            let count = |change| Ok(stat::Counts::of(&self.pair(source, change)?, self));
            stat::show(
                &changes.iter().map(count).collect::<Result<Vec<_>>>()?,
                self,
            );
        }
        changes
            .iter()
            .filter(|_| self.summary)
            .for_each(stat::summarise);
        if self.patch && !changes.is_empty() && (self.has_counts() || self.summary) {
            say!();
        }
        for change in changes.iter().filter(|_| self.patch) {
            let parts = match change.letter() {
                'T' => vec![
                    Change {
                        new: None,
                        ..change.clone()
                    },
                    Change {
                        old: None,
                        ..change.clone()
                    },
                ],
                _ => vec![change.clone()],
            };
            for part in parts {
                patch::show(&self.pair(source, &part)?, self, source);
            }
        }
        Ok(())
    }

    fn has_counts(&self) -> bool {
        self.stat.is_some() || self.numstat || self.shortstat
    }

    fn is_only_spaces(&self, source: Source, change: &Change) -> Result<bool> {
        let modes = [change.old, change.new].map(|item| item.map(|item| item.mode));
        if self.spaces == Spaces::Kept || change.letter() != 'M' || modes[0] != modes[1] {
            return Ok(false);
        }
        let pair = self.pair(source, change)?;
        Ok(!pair.is_binary && self.hunks(&pair).is_empty())
    }

    fn hunks(&self, Pair { sides, .. }: &Pair) -> Vec<lines::Hunk> {
        lines::compare(&sides[0], &sides[1], self.spaces, self.algorithm)
    }

    fn pair(&self, source: Source, change: &Change) -> Result<Pair> {
        let (mut sides, mut change) = (
            [source.content(change, 0)?, source.content(change, 1)?],
            change.clone(),
        );
        if self.is_reversed {
            sides.reverse();
            std::mem::swap(&mut change.old, &mut change.new);
            change
                .renamed
                .iter_mut()
                .for_each(|(from, _)| std::mem::swap(from, &mut change.path));
        }
        let is_text = match source {
            _ if self.all_is_text => Some(true),
            Source::Repository(worktree) => worktree.is_text(&change.path),
            Source::Given(_) => None,
        };
        let is_binary = is_text.map_or_else(
            || sides.iter().any(|side| is_binary(side)),
            |is_text| !is_text,
        );
        Ok(Pair {
            change,
            sides,
            is_binary,
        })
    }

    fn show_name(&self, change: &Change, with_status: bool) {
        let separator = if self.ends_with_nul { "\0" } else { "\t" };
        match &change.renamed {
            _ if !with_status => {}
            Some((from, likeness)) => {
                put(format!("R{likeness:03}{separator}"));
                put(if self.ends_with_nul {
                    from.clone()
                } else {
                    quoted(from)
                });
                put(separator);
            }
            None => put(format!("{}{separator}", change.letter())),
        }
        put_path(&change.path, self.ends_with_nul);
    }
}
