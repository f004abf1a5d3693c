//! `.gitattributes`, and the line endings that follow from them.

use super::untracked::pattern_matches;
use crate::{diff::is_binary, files, repository::Repository, tree::Item};
use anyhow::{Result, bail};
use bstr::{BString, ByteSlice};
use gix_attributes::{StateRef, parse::Kind};
use std::{cell::RefCell, collections::HashMap};

pub struct Attributes<'a> {
    repository: &'a Repository,
    /// By the path of the file that has them.
    rules: RefCell<HashMap<String, Vec<Rule>>>,
}

struct Rule {
    pattern: gix_glob::Pattern,
    name: String,
    /// `true`, `false` or the value. `None` makes it unspecified again.
    value: Option<BString>,
}

impl<'a> Attributes<'a> {
    pub fn new(repository: &'a Repository) -> Self {
        Self {
            repository,
            rules: RefCell::default(),
        }
    }

    pub fn is_text(&self, path: &[u8]) -> Option<bool> {
        self.get(path, "diff")?.to_str().ok()?.parse().ok()
    }

    /// A filter could encrypt the file, so it must not be stored as it is.
    pub fn require_no_filter(&self, path: &[u8]) -> Result<()> {
        for name in ["filter", "working-tree-encoding"] {
            if let Some(value) = self.get(path, name).filter(|value| value != "false") {
                bail!(
                    "{} has {name}={value}, and the sandbox's git runs no filters",
                    path.as_bstr()
                );
            }
        }
        Ok(())
    }

    /// `known` is what the index has.
    pub fn to_stored(&self, path: &[u8], content: Vec<u8>, known: Option<Item>) -> Result<Vec<u8>> {
        if !content.contains_str("\r\n") {
            return Ok(content);
        }
        let converts = match self.is_guessed_text(path) {
            None => false,
            Some(false) => true,
            Some(true) => {
                let stored = known.filter(|item| item.is_file());
                let stored = stored
                    .map(|item| self.repository.store.read(item.id))
                    .transpose()?;
                is_plain(&content) && !stored.is_some_and(|stored| stored.data.contains_str("\r\n"))
            }
        };
        Ok(if converts {
            content.replace("\r\n", "\n")
        } else {
            content
        })
    }

    /// `None` if it is written as it is stored.
    pub fn to_written(&self, path: &[u8], content: &[u8]) -> Option<Vec<u8>> {
        let (is_guessed, config) = (self.is_guessed_text(path)?, &self.repository.config);
        let wants_returns = match (self.get(path, "eol"), config.get("core.autocrlf")) {
            (Some(ending), _) => ending == "crlf",
            (None, Some("input")) => false,
            _ => {
                config.flag("core.autocrlf") == Some(true) || config.get("core.eol") == Some("crlf")
            }
        };
        let is_left = is_guessed && (is_binary(content) || content.contains(&b'\r'));
        (wants_returns && !is_left).then(|| content.replace("\r\n", "\n").replace("\n", "\r\n"))
    }

    /// `None` if its line endings are never changed, and `Some(true)` if its content decides.
    fn is_guessed_text(&self, path: &[u8]) -> Option<bool> {
        match self.get(path, "text") {
            Some(text) if text == "false" => None,
            Some(text) => Some(text == "auto"),
            None if self.get(path, "eol").is_some() => Some(false),
            None => self
                .repository
                .config
                .flag("core.autocrlf")
                .filter(|is_on| *is_on),
        }
    }

    fn get(&self, path: &[u8], name: &str) -> Option<BString> {
        let starts = path.find_iter("/").map(|slash| slash + 1);
        let in_tree = [0].into_iter().chain(starts).map(|start| {
            (
                start,
                self.repository
                    .absolute(&[&path[..start], b".gitattributes"].concat()),
            )
        });
        let own = (0, format!("{}/info/attributes", self.repository.common_dir));
        let (mut value, mut known) = (None, self.rules.borrow_mut());
        for (start, file) in in_tree.chain([own]) {
            let mut rules = known
                .entry(file)
                .or_insert_with_key(|file| read(file))
                .iter();
            let applies = |rule: &&Rule| {
                rule.name == name && pattern_matches(&rule.pattern, &path[start..], false)
            };
            value = rules
                .rfind(applies)
                .map_or(value, |rule| rule.value.clone());
        }
        value
    }
}

fn is_plain(content: &[u8]) -> bool {
    let returns = content.iter().filter(|byte| **byte == b'\r').count();
    !is_binary(content) && returns == content.find_iter("\r\n").count()
}

fn read(file: &str) -> Vec<Rule> {
    let (bytes, mut rules) = (
        files::read_if_any(file).ok().flatten().unwrap_or_default(),
        Vec::new(),
    );
    for (kind, assignments, _) in gix_attributes::parse(&bytes).flatten() {
        let Kind::Pattern(pattern) = kind else {
            continue;
        };
        for assignment in assignments.flatten() {
            let (names, value) = match (assignment.name.as_str(), assignment.state) {
                ("binary", StateRef::Set) => (vec!["text", "diff"], Some("false".into())),
                (name, StateRef::Set) => (vec![name], Some("true".into())),
                (name, StateRef::Unset) => (vec![name], Some("false".into())),
                (name, state) => (vec![name], state.as_bstr().map(ToOwned::to_owned)),
            };
            for name in names {
                rules.push(Rule {
                    pattern: pattern.clone(),
                    name: name.to_owned(),
                    value: value.clone(),
                });
            }
        }
    }
    rules
}
