//! A package's name and versions, and nothing else that pip or npm would take in that place.

use crate::reader::Invalid;
use serde::{Deserialize, Serialize, Serializer};
use std::fmt;

const MAX_BYTES: usize = 256;
/// Longest first, since one can start another.
const OPERATORS: [&str; 8] = ["===", "==", "~=", "!=", "<=", ">=", "<", ">"];
/// With one of these, pip and npm take a word for a file.
const ARCHIVE_ENDINGS: &str =
    ".whl .zip .tar .tgz .tbz .txz .tlz .tar.gz .tar.bz2 .tar.xz .tar.lz .tar.lzma";

/// Where packages come from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Registry {
    Python,
    Npm,
}

/// Such as `pytest>=8` or `zod@4`. It is never a URL, a path or a flag.
#[derive(Debug, Clone, PartialEq)]
pub struct Requirement {
    /// In the one spelling in which names are compared.
    pub name: String,
    /// All of it. A Python one has no spaces.
    pub text: String,
}

impl Registry {
    pub const ALL: [Self; 2] = [Self::Python, Self::Npm];

    /// Whether `name` could be that of one of its packages.
    pub fn is_name(self, name: &str) -> bool {
        let is_word = |word: &str| {
            word.starts_with(|c: char| c.is_ascii_alphanumeric()) && has_only(word, "._-")
        };
        match (self, name.strip_prefix('@')) {
            (Self::Npm, Some(scoped)) => scoped.split_once('/').is_some_and(|(scope, name)| {
                is_word(scope) && is_word(name.trim_start_matches('_'))
            }),
            _ => is_word(name),
        }
    }
}

impl Requirement {
    pub fn parse(registry: Registry, text: &str) -> Result<Self, Invalid> {
        let text = text.trim();
        let is_file = |parsed: &Self| {
            let text = parsed.text.to_ascii_lowercase();
            ARCHIVE_ENDINGS
                .split(' ')
                .any(|ending| text.ends_with(ending))
        };
        let (parse, examples): (fn(&str) -> Option<Self>, _) = match registry {
            Registry::Python => (Self::for_pip, "\"pytest>=8\" or \"requests[socks]\""),
            Registry::Npm => (Self::for_npm, "\"zod@4\" or \"@types/node\""),
        };
        Some(text)
            .filter(|text| text.len() <= MAX_BYTES)
            .and_then(parse)
            .filter(|parsed| !is_file(parsed))
            .ok_or_else(|| {
                Invalid::new(
                    "is not a package's name and versions",
                    format!("write one such as {examples}, with no URL, path, marker or flag"),
                )
            })
    }

    /// Whether this asks for no more than `other` gives.
    pub fn is_within(&self, other: &Self) -> bool {
        self.text == other.text || (self.name == other.name && self.text == self.name)
    }

    fn for_pip(text: &str) -> Option<Self> {
        let end = text.find(|c| " [=~!<>".contains(c)).unwrap_or(text.len());
        let (name, rest) = (&text[..end], text[end..].replace(' ', ""));
        let (extras, versions) = match rest.strip_prefix('[') {
            Some(bracketed) => bracketed.split_once(']')?,
            None => (name, &*rest),
        };
        let is_bound = |bound: &str| {
            OPERATORS
                .iter()
                .find_map(|operator| bound.strip_prefix(operator))
                .is_some_and(|version| !version.is_empty() && has_only(version, ".*+!_-"))
        };
        let is_valid = extras
            .split(',')
            .chain([name])
            .all(|word| Registry::Python.is_name(word))
            && (versions.is_empty() || versions.split(',').all(is_bound));
        // With no dot left in it, pip cannot take the name for a file's.
        let words = name.split(['.', '_', '-']).filter(|word| !word.is_empty());
        let name = Vec::from_iter(words).join("-").to_ascii_lowercase();
        is_valid.then(|| Self {
            text: format!("{name}{rest}"),
            name,
        })
    }

    fn for_npm(text: &str) -> Option<Self> {
        // A scope starts with the same sign.
        let at = text.rfind('@').filter(|at| *at > 0);
        let (name, range) = at.map_or((text, "*"), |at| (&text[..at], &text[at + 1..]));
        let is_range =
            !range.is_empty() && !range.starts_with('.') && has_only(range, ".*+^~<>=| _-");
        (Registry::Npm.is_name(name) && is_range).then(|| Self {
            name: name.to_owned(),
            text: text.to_owned(),
        })
    }
}

fn has_only(text: &str, signs: &str) -> bool {
    text.chars()
        .all(|c| c.is_ascii_alphanumeric() || signs.contains(c))
}

/// Its key under `[packages]`.
impl fmt::Display for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Python => "python",
            Self::Npm => "npm",
        })
    }
}

impl Serialize for Requirement {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.text.serialize(serializer)
    }
}

#[cfg(test)]
mod tests {
    use super::{
        Registry::{Npm, Python},
        Requirement,
    };

    #[test]
    fn names_and_versions_are_taken_as_people_write_them() {
        for (registry, written, name, text) in [
            (Python, " PyYAML ", "pyyaml", "pyyaml"),
            (
                Python,
                "ruamel.yaml >= 0.1, <1",
                "ruamel-yaml",
                "ruamel-yaml>=0.1,<1",
            ),
            (Python, "a[b, c]==1!2.*", "a", "a[b,c]==1!2.*"),
            (Npm, "zod@4", "zod", "zod@4"),
            (Npm, "@types/node", "@types/node", "@types/node"),
            (Npm, "@a/b@>=1 <2 || ^3", "@a/b", "@a/b@>=1 <2 || ^3"),
            (Npm, "JSONStream@latest", "JSONStream", "JSONStream@latest"),
        ] {
            let parsed = Requirement::parse(registry, written).unwrap();
            assert_eq!((&*parsed.name, &*parsed.text), (name, text));
        }
    }

    #[test]
    fn nothing_else_that_a_resolver_would_take_is_a_requirement() {
        let long = "a".repeat(257);
        let words = "|.|..|./a|/a|~/a|a/b|-e|--index-url=x|a --pre|a\n--pre|a==1.whl|a@1.TGZ|a==1.z ip|\
            https://x/a|git+ssh://x/a|a @ https://x/a|a@https://x/a|a@file:b|a@npm:b|a@b/c|a@..|\
            a@github:b/c|a;os_name=='x'|a[|a[-e]|a==|a=1|a b|@a|@a/../b|@a/..|a@|é|${HOME}|a\0";
        for text in words.split('|').chain([&*long]) {
            for registry in [Python, Npm] {
                assert!(Requirement::parse(registry, text).is_err(), "{text:?}");
            }
        }
    }
}
