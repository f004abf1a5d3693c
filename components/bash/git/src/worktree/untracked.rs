//! The files that the index lacks, and which of them are ignored.

use super::Worktree;
use crate::{
    config, files,
    pathspec::Pathspec,
    repository::Repository,
    system::{Kind, system},
};
use anyhow::Result;
use bstr::{BString, ByteSlice};
use gix_glob::{Pattern, pattern::Case, wildmatch::Mode};

/// In order. A directory has a slash at its end.
#[derive(Default)]
pub struct Listing {
    pub untracked: Vec<BString>,
    pub ignored: Vec<BString>,
}

/// The patterns that hold in one directory, each with how much of a path leads to its file.
#[derive(Clone, Default)]
pub struct Ignores(Vec<(usize, Pattern)>);

struct Walk<'a> {
    worktree: &'a Worktree<'a>,
    paths: &'a Pathspec,
    ignores: Option<Ignores>,
    /// Whether a directory with no tracked file stands for all that is in it.
    groups: bool,
    found: Listing,
}

impl Worktree<'_> {
    /// With no `ignores`, nothing is ignored. An ignored directory is not entered.
    pub fn untracked(
        &self,
        paths: &Pathspec,
        ignores: Option<Ignores>,
        groups: bool,
    ) -> Result<Listing> {
        let mut walk = Walk {
            worktree: self,
            paths,
            ignores,
            groups,
            found: Listing::default(),
        };
        walk.enter(b"")?;
        walk.found.untracked.sort();
        walk.found.ignored.sort();
        Ok(walk.found)
    }

    /// Each file, also in an ignored directory.
    pub fn ignored_files(&self, paths: &Pathspec) -> Result<Vec<BString>> {
        let shown = self
            .untracked(paths, Some(Ignores::of(self.repository)?), false)?
            .untracked;
        let mut all = self.untracked(paths, None, false)?.untracked;
        all.retain(|path| shown.binary_search(path).is_err());
        Ok(all)
    }
}

impl Ignores {
    /// Those that hold everywhere in the repository.
    pub fn of(repository: &Repository) -> Result<Self> {
        let global = repository
            .config
            .get("core.excludesfile")
            .unwrap_or("~/.config/git/ignore");
        let global = global.replacen("~/", &files::join(&config::home(), ""), 1);
        let mut ignores = Self::default();
        ignores.add(0, &files::absolute(&repository.top, &global))?;
        ignores.add(0, &format!("{}/info/exclude", repository.common_dir))?;
        Ok(ignores)
    }

    fn add(&mut self, start: usize, file: &str) -> Result<()> {
        let bytes = files::read_if_any(file)?.unwrap_or_default();
        self.0
            .extend(gix_ignore::parse(&bytes, false).map(|(pattern, ..)| (start, pattern)));
        Ok(())
    }

    fn matches(&self, path: &[u8], is_directory: bool) -> bool {
        let mut patterns = self.0.iter();
        let last = patterns.rfind(|(start, it)| pattern_matches(it, &path[*start..], is_directory));
        last.is_some_and(|(_, pattern)| !pattern.is_negative())
    }
}

impl Walk<'_> {
    /// `directory` is empty, or ends with a slash.
    fn enter(&mut self, directory: &[u8]) -> Result<()> {
        let (worktree, index) = (self.worktree, &self.worktree.index);
        let place = worktree.repository.absolute(directory);
        let entries = system()
            .list(&place)
            .map_err(|cause| files::failed("list", &place, cause))?;
        let inherited = self.ignores.as_ref().map_or(0, |ignores| ignores.0.len());
        if let Some(ignores) = &mut self.ignores
            && entries
                .iter()
                .any(|(name, kind)| name == ".gitignore" && *kind == Kind::File)
        {
            ignores.add(directory.len(), &files::join(&place, ".gitignore"))?;
        }
        for (name, kind) in entries
            .iter()
            .filter(|(name, kind)| name != ".git" && *kind != Kind::Other)
        {
            let path = BString::from([directory, name.as_bytes()].concat());
            if *kind == Kind::Directory {
                self.visit_directory(&path)?;
            } else if !index.has(&path) && self.paths.matches(&path) {
                let is_ignored = self.is_ignored(&path, false);
                let Listing { untracked, ignored } = &mut self.found;
                if is_ignored { ignored } else { untracked }.push(path);
            }
        }
        self.ignores
            .iter_mut()
            .for_each(|ignores| ignores.0.truncate(inherited));
        Ok(())
    }

    fn visit_directory(&mut self, path: &[u8]) -> Result<()> {
        let (worktree, index) = (self.worktree, &self.worktree.index);
        let is_submodule = index
            .get(path)
            .is_some_and(|item| item.mode == crate::tree::SUBMODULE);
        if is_submodule || !self.paths.may_match_under(path) {
            return Ok(());
        }
        let (whole, has_tracked) = (
            BString::from([path, b"/"].concat()),
            index.under(path).next().is_some(),
        );
        let (untracked, ignored) = (self.found.untracked.len(), self.found.ignored.len());
        if self.is_ignored(path, true) {
            if !has_tracked {
                self.found.ignored.push(whole);
                return Ok(());
            }
            self.enter(&whole)?;
            self.found
                .ignored
                .extend(self.found.untracked.drain(untracked..));
        } else if !has_tracked
            && files::exists(&worktree.repository.absolute(&[path, b"/.git"].concat()))
        {
            self.found
                .untracked
                .extend(self.paths.matches(path).then_some(whole));
        } else {
            self.enter(&whole)?;
            if self.groups && !has_tracked && self.paths.matches(path) {
                if self.found.untracked.drain(untracked..).count() > 0 {
                    // git shows no directory that has taken the place of a tracked file.
                    self.found
                        .untracked
                        .extend((!index.has(path)).then_some(whole));
                } else if self.found.ignored.drain(ignored..).count() > 0 {
                    self.found.ignored.push(whole);
                }
            }
        }
        Ok(())
    }

    fn is_ignored(&self, path: &[u8], is_directory: bool) -> bool {
        self.ignores
            .as_ref()
            .is_some_and(|ignores| ignores.matches(path, is_directory))
    }
}

/// `path` starts at the directory of the pattern's file.
pub(super) fn pattern_matches(pattern: &Pattern, path: &[u8], is_directory: bool) -> bool {
    pattern.matches_repo_relative_path(
        path.as_bstr(),
        path.rfind_byte(b'/').map(|slash| slash + 1),
        Some(is_directory),
        Case::Sensitive,
        Mode::NO_MATCH_SLASH_LITERAL,
    )
}
