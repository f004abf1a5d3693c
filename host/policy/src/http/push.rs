//! `push`: which refs a git push may move, and which requests could be one.

use super::{request::RequestLine, url_path::PathPattern, url_path::pieces_cover};
use crate::{files::is_branch_name, reader::Invalid};
use serde::{Serialize, Serializer};
use std::sync::LazyLock;

pub(crate) const HEADS: &str = "refs/heads/";

/// One item of `push`. A `*` stands for any text, slashes too.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct BranchPattern(String);

/// What a request asks of a git server, if every server would read it so.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Service {
    Fetch,
    Push,
}

/// The branches that one request may push to: a list for each policy that has a say.
#[derive(Debug, Default)]
pub struct Branches(pub(crate) Vec<Vec<BranchPattern>>);

impl BranchPattern {
    pub(crate) fn parse(text: &str) -> Result<Self, Invalid> {
        let name = text.trim();
        let name = name.strip_prefix(HEADS).unwrap_or(name);
        if name.starts_with("refs/") || !is_branch_name(&name.replace('*', "x")) {
            return Err(Invalid::new(
                "is not a pattern for branches",
                "write a branch's name, with * for any text, such as \"agent/*\"; no rule lets a \
                 push set a tag",
            ));
        }
        Ok(Self(name.to_owned()))
    }

    /// `name` can be a pattern too, whose stars must then fall inside ours.
    pub(crate) fn covers(&self, name: &str) -> bool {
        let pieces = Vec::from_iter(self.0.split('*').map(Vec::from));
        pieces_cover(&pieces, name.as_bytes())
    }

    pub(crate) fn text(&self) -> &str {
        &self.0
    }

    pub(crate) fn list(patterns: &[Self]) -> String {
        match patterns {
            [] => "no branch".to_owned(),
            _ => Vec::from_iter(patterns.iter().map(Self::text)).join(", "),
        }
    }
}

impl Serialize for BranchPattern {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.0)
    }
}

impl Branches {
    /// Whether the request is a push, whose body has to be judged.
    pub fn apply(&self) -> bool {
        !self.0.is_empty()
    }

    /// Gives the branch that the ref `name` is, if a push may create or move it, or else the reason.
    pub fn decide<'a>(&self, name: &'a str, deletes: bool) -> Result<&'a str, String> {
        let Some(branch) = name.strip_prefix(HEADS).filter(|it| is_branch_name(it)) else {
            return Err("a push can set only a branch, and no tag or other ref".to_owned());
        };
        if deletes {
            return Err("a push can delete no branch".to_owned());
        }
        let refusing = (self.0.iter()).find(|list| !list.iter().any(|it| it.covers(branch)));
        refusing.map_or(Ok(branch), |list| {
            let allowed = BranchPattern::list(list);
            Err(format!(
                "`push` in its [[http]] rule allows {allowed}, and not {branch}"
            ))
        })
    }
}

impl RequestLine {
    pub(crate) fn git_service(&self) -> Option<Service> {
        let is_plain = self.method == "POST"
            && self.methods.len() == 1
            && !self.overrides_path
            && !self.path_and_query.contains(['?', '#', ';', '%', '\\']);
        let asks_for = |service: &str| {
            self.path_and_query.ends_with(&format!("/git-{service}"))
                && self.content_types == [format!("application/x-git-{service}-request")]
        };
        [
            (Service::Fetch, "upload-pack"),
            (Service::Push, "receive-pack"),
        ]
        .into_iter()
        .find_map(|(service, name)| (is_plain && asks_for(name)).then_some(service))
    }

    /// Whether some server could take it for a push.
    pub(crate) fn may_push(&self) -> bool {
        static PATH: LazyLock<PathPattern> =
            LazyLock::new(|| PathPattern::parse("/**/*receive-pack*/**").expect("it is a pattern"));
        let names_it = |text: &str| text.to_ascii_lowercase().contains("receive-pack");
        let query = percent_encoding::percent_decode_str(&self.path_and_query).decode_utf8_lossy();
        self.overrides_path
            || PATH.resembles(&self.path)
            || self.content_types.iter().any(|kind| names_it(kind))
            || (!self.only_reads() && names_it(&query))
    }

    pub(crate) fn only_reads(&self) -> bool {
        (self.methods.iter()).all(|method| method == "GET" || method == "HEAD")
    }
}
