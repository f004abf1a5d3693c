//! The paths that a command is limited to.

use crate::repository::Repository;
use anyhow::{Result, bail, ensure};
use bstr::{BString, ByteSlice};
use gix_glob::wildmatch::Mode;

/// With no patterns, it matches everything.
#[derive(Default, Clone)]
pub struct Pathspec {
    wanted: Vec<Pattern>,
    excluded: Vec<Pattern>,
}

#[derive(Clone)]
struct Pattern {
    typed: String,
    /// From the top.
    text: BString,
    /// `None` if it has no wildcard.
    glob: Option<Mode>,
}

impl Pathspec {
    pub fn new(repository: &Repository, typed: &[String]) -> Result<Self> {
        let mut paths = Self::default();
        for typed in typed {
            ensure!(!typed.is_empty(), "empty string is not a valid pathspec");
            let (magic, rest) = split_magic(typed);
            let has = |names: &[&str]| magic.iter().any(|word| names.contains(word));
            let known = ["top", "/", "exclude", "!", "^", "literal", "glob", "icase"];
            if let Some(word) = magic.iter().find(|word| !known.contains(word)) {
                bail!("the sandbox's git has no pathspec magic '{word}', in '{typed}'");
            }
            let text = match has(&["top", "/"]) {
                true => rest.trim_end_matches('/').into(),
                false => repository.inside(rest)?,
            };
            let mut mode = Mode::empty();
            mode.set(Mode::NO_MATCH_SLASH_LITERAL, has(&["glob"]));
            mode.set(Mode::IGNORE_CASE, has(&["icase"]));
            let is_glob = has(&["icase"]) || (!has(&["literal"]) && rest.contains(['*', '?', '[']));
            let is_excluded = has(&["exclude", "!", "^"]);
            let list = if is_excluded {
                &mut paths.excluded
            } else {
                &mut paths.wanted
            };
            list.push(Pattern {
                typed: typed.clone(),
                text,
                glob: is_glob.then_some(mode),
            });
        }
        Ok(paths)
    }

    /// For a command that stays in the working directory unless it is given paths.
    pub fn or_here(repository: &Repository, typed: &[String]) -> Result<Self> {
        let mut paths = Self::new(repository, typed)?;
        if paths.wanted.is_empty() {
            paths.wanted = Self::exactly(&repository.inside(".")?).wanted;
        }
        Ok(paths)
    }

    pub fn exactly(path: &[u8]) -> Self {
        let pattern = Pattern {
            typed: ".".to_owned(),
            text: path.into(),
            glob: None,
        };
        Self {
            wanted: vec![pattern],
            excluded: Vec::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.wanted.is_empty() && self.excluded.is_empty()
    }

    pub fn matches(&self, path: &[u8]) -> bool {
        let is_in = |patterns: &[Pattern]| patterns.iter().any(|pattern| pattern.matches(path));
        (self.wanted.is_empty() || is_in(&self.wanted)) && !is_in(&self.excluded)
    }

    pub fn may_match_under(&self, directory: &[u8]) -> bool {
        let may = |pattern: &Pattern| {
            pattern.glob.is_some()
                || pattern.matches(directory)
                || is_within(&pattern.text, directory)
        };
        self.wanted.is_empty() || self.wanted.iter().any(may)
    }

    /// Each pattern that matches none of `paths`, as it was typed and from the top.
    pub fn unmatched<'a>(
        &self,
        paths: impl IntoIterator<Item = &'a BString>,
    ) -> Vec<(&str, &BString)> {
        let mut left = Vec::from_iter(&self.wanted);
        for path in paths {
            left.retain(|pattern| !pattern.matches(path));
        }
        left.into_iter()
            .map(|pattern| (&*pattern.typed, &pattern.text))
            .collect()
    }

    /// The first pattern that takes `path` in as part of a directory, as it was typed.
    pub fn directory_of(&self, path: &[u8]) -> Option<&str> {
        let is_named = |it: &Pattern| it.matches(path) && (it.text == path || it.glob.is_some());
        let holding = self.wanted.iter().find(|pattern| pattern.matches(path));
        holding
            .filter(|_| !self.wanted.iter().any(is_named))
            .map(|pattern| &*pattern.typed)
    }
}

impl Pattern {
    fn matches(&self, path: &[u8]) -> bool {
        let is_like = |mode| gix_glob::wildmatch(self.text.as_bstr(), path.as_bstr(), mode);
        is_within(path, &self.text) || self.glob.is_some_and(is_like)
    }
}

pub fn is_within(path: &[u8], directory: &[u8]) -> bool {
    let rest = path.strip_prefix(directory);
    directory.is_empty() || rest.is_some_and(|rest| rest.first().is_none_or(|next| *next == b'/'))
}

fn split_magic(typed: &str) -> (Vec<&str>, &str) {
    let Some(rest) = typed.strip_prefix(':') else {
        return (Vec::new(), typed);
    };
    if let Some((words, rest)) = rest.strip_prefix('(').and_then(|rest| rest.split_once(')')) {
        return (words.split(',').collect(), rest);
    }
    let path = rest.trim_start_matches(['/', '!', '^']);
    let signs = &rest[..rest.len() - path.len()];
    (
        signs.matches(|_| true).collect(),
        path.strip_prefix(':').unwrap_or(path),
    )
}
