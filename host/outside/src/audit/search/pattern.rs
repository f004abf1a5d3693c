//! A path or a host as a person types it into a search.

use gix_glob::wildmatch::Mode;
use std::path::Path;
use wasmhost_policy::{Error, ErrorKind, Result};

pub(super) struct Pattern {
    /// Any of them will do.
    globs: [String; 2],
    /// Text that each match has, and that JSON spells in one way.
    literal: String,
}

impl Pattern {
    /// It covers all that is below a match. One that starts with no `/`, `./`, `../` or `~/` can be at any depth.
    pub(super) fn path(text: &str) -> Result<Self> {
        let text = require_some(text)?;
        let start = match text.split('/').next() {
            Some("") => "/".into(),
            Some("." | "..") => std::env::current_dir().unwrap_or_default(),
            Some("~") => std::env::home_dir().unwrap_or_default(),
            _ => "/**".into(),
        };
        let whole = super::facts::plain(&start.join(text.strip_prefix("~/").unwrap_or(text)));
        let below = Path::new(&whole).join("**").to_string_lossy().into_owned();
        Ok(Self::new([whole, below]))
    }

    /// With no port it covers each. A URL stands for its host.
    pub(super) fn host(text: &str) -> Result<Self> {
        let text = require_some(text)?.to_lowercase();
        let rest = text.split_once("://").map_or(&*text, |(_, rest)| rest);
        let name = rest
            .split('/')
            .next()
            .unwrap_or_default()
            .trim_end_matches('.');
        // The brackets of an address are no wildcard.
        let name = name.replace('[', "\\[");
        Ok(Self::new([name.clone(), name + ":*"]))
    }

    fn new(globs: [String; 2]) -> Self {
        let before_a_class = globs[0].split('[').next().unwrap_or_default();
        let pieces =
            before_a_class.split(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c));
        let literal = pieces
            .max_by_key(|it| it.len())
            .unwrap_or_default()
            .to_owned();
        Self { globs, literal }
    }

    pub(super) fn covers(&self, text: &str) -> bool {
        let mode = Mode::NO_MATCH_SLASH_LITERAL;
        let is_covered =
            |glob: &String| gix_glob::wildmatch(glob.as_str().into(), text.into(), mode);
        text.contains(&self.literal) && self.globs.iter().any(is_covered)
    }

    /// False only if it covers no string of `json`.
    pub(super) fn could_be_in(&self, json: &[u8]) -> bool {
        memchr::memmem::find(json, self.literal.as_bytes()).is_some()
    }
}

fn require_some(text: &str) -> Result<&str> {
    let empty = || {
        Error::new(ErrorKind::Input, "there is nothing to search for")
            .with_help("give a name, or `*` for any")
    };
    Some(text.trim())
        .filter(|text| !text.is_empty())
        .ok_or_else(empty)
}
