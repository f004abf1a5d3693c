//! `hide` and `protect` patterns, matched under every spelling that some filesystem takes for the
//! same name.

use crate::reader::{Field, Parsed};
use caseless::Caseless;
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use serde::{Serialize, Serializer};
use std::{borrow::Cow, sync::Arc};
use unicode_normalization::UnicodeNormalization;

/// A list of gitignore patterns.
#[derive(Debug, Clone, Default)]
pub(crate) struct Patterns {
    lines: Vec<String>,
    /// As written, then folded. `None` when there is nothing to match.
    matchers: Option<Arc<[Gitignore; 2]>>,
}

impl Patterns {
    pub(crate) fn new(lines: Vec<String>) -> Result<Self, ignore::Error> {
        let build = |spell: fn(&str) -> Cow<str>| {
            let mut builder = GitignoreBuilder::new(".");
            // An unclosed `[` is then a mistake, and not a literal that silently guards nothing.
            builder.allow_unclosed_class(false);
            for line in &lines {
                builder.add_line(None, &spell(line))?;
            }
            builder.build()
        };
        let matchers = if lines.is_empty() {
            None
        } else {
            Some(Arc::new([
                build(|line| line.into())?,
                build(fold_characters)?,
            ]))
        };
        Ok(Self { lines, matchers })
    }

    /// The paths at the top of the grant that these name outright, with no wildcard.
    pub(crate) fn literal_paths(&self) -> impl Iterator<Item = &str> {
        let literal = self
            .lines
            .iter()
            .filter(|line| !line.contains(['*', '?', '[', '{', '!', '\\']));
        literal
            .map(|line| line.trim_end().trim_matches('/'))
            .filter(|path| self.covers(path, true))
    }

    /// Reads and checks the lines of one key.
    pub(crate) fn read_lines(field: &Field) -> Parsed<Vec<String>> {
        field.list(|item| {
            let written = item.string()?.trim_start();
            let (not, pattern) = written
                .strip_prefix('!')
                .map_or(("", written), |rest| ("!", rest));
            // A pattern with `./` is valid gitignore syntax, but would silently match nothing. So
            // would each of those that are refused below.
            let pattern = pattern
                .strip_prefix('.')
                .filter(|rest| rest.starts_with('/'))
                .unwrap_or(pattern);
            let odd_step = pattern.split('/').any(|step| matches!(step, "." | ".."));
            if matches!(pattern.trim(), "" | "/")
                || odd_step
                || pattern.starts_with("~/")
                || pattern.contains("//")
                || pattern.contains(char::is_control)
            {
                return Err(item.mistake(
                    "could never match",
                    "write a gitignore pattern that starts inside the directory, such as \".env\" \
                     or \"/config/*.pem\"",
                ));
            }
            // Unescaped, gitignore would take the line for a comment.
            let escape = if pattern.starts_with('#') { "\\" } else { "" };
            let line = format!("{not}{escape}{pattern}");
            match Self::new(vec![line.clone()]) {
                Ok(_) => Ok(line),
                Err(cause) => Err(item.mistake(
                    format!("is not a pattern: {cause}"),
                    "put a backslash before a literal [, { or *, in 'single quotes'",
                )),
            }
        })
    }

    /// Patterns for the directories that these name on their way down: `/a` and `/a/b` for `a/b/c`.
    pub(crate) fn parents(&self) -> impl Iterator<Item = String> {
        self.lines
            .iter()
            .filter(|line| !line.starts_with('!'))
            .flat_map(|line| {
                let line = line.trim_end().trim_matches('/');
                let parents = line.match_indices('/').map(|(end, _)| &line[..end]);
                parents
                    .filter(|parent| *parent != "**")
                    .map(|parent| format!("/{parent}"))
            })
    }

    pub(crate) fn lines(&self) -> &[String] {
        &self.lines
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    /// Whether the relative `path` itself matches, as written or folded. Its parents are the
    /// caller's to check.
    pub(crate) fn matches(&self, path: &str, is_dir: bool) -> bool {
        self.matchers.as_deref().is_some_and(|[written, folded]| {
            written.matched(path, is_dir).is_ignore()
                || folded.matched(&*fold(path), is_dir).is_ignore()
        })
    }

    /// Whether the relative `path`, or a directory above it, matches.
    pub(crate) fn covers(&self, path: &str, is_dir: bool) -> bool {
        path.match_indices('/')
            .any(|(end, _)| self.matches(&path[..end], true))
            || self.matches(path, is_dir)
    }
}

impl Serialize for Patterns {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.lines.serialize(serializer)
    }
}

/// A pattern for the relative `path` and nothing else. `None` if a pattern cannot spell it.
pub(crate) fn exactly(path: &str) -> Option<String> {
    let escape = |c: char| match c {
        _ if c.is_control() || c.is_whitespace() && c != ' ' => None,
        // gitignore drops a space at the end of a line, but not one in brackets.
        ' ' => Some("[ ]".to_owned()),
        _ if "*?[]{}\\".contains(c) => Some(format!("\\{c}")),
        _ => Some(c.to_string()),
    };
    let pattern = format!("/{}", path.chars().map(escape).collect::<Option<String>>()?);
    // Naming `.git` outright after a `!` would lift its protection.
    Some(
        pattern
            .strip_suffix("/.git")
            .map_or_else(|| pattern.clone(), |dir| format!("{dir}/[.]git")),
    )
}

/// One spelling for all the paths that macOS, Windows shares or a case-folding Linux directory
/// treat alike.
pub fn fold(path: &str) -> Cow<'_, str> {
    let folded = fold_characters(path);
    if !folded.split('/').any(|name| name.ends_with(['.', ' '])) {
        return folded;
    }
    // Windows ignores dots and spaces at the end of a name. A name with nothing else is kept.
    let names = folded.split('/').map(|name| {
        Some(name.trim_end_matches(['.', ' ']))
            .filter(|kept| !kept.is_empty())
            .unwrap_or(name)
    });
    names.collect::<Vec<_>>().join("/").into()
}

/// One spelling for names that differ only in case, Unicode form or invisible characters.
pub fn fold_characters(text: &str) -> Cow<'_, str> {
    if !text.is_ascii() {
        let ignorable = |c: &char| matches!(c, '\u{ad}' | '\u{34f}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{206f}' | '\u{fe00}'..='\u{fe0f}' | '\u{feff}');
        // Unicode's canonical caseless match, which normalises both before and after folding.
        text.chars()
            .filter(|c| !ignorable(c))
            .nfd()
            .default_case_fold()
            .nfd()
            .collect::<String>()
            .into()
    } else if text.bytes().any(|byte| byte.is_ascii_uppercase()) {
        text.to_ascii_lowercase().into()
    } else {
        text.into()
    }
}
