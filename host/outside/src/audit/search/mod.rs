//! Finding the sessions that read a file, changed one, or sent anything to a host. It verifies no log.

mod facts;
pub(super) mod index;
mod pattern;

use super::sessions::{SessionSummary, first_id_within, logged_ids, summarise};
use crate::{home::Home, waiting::Wait};
use facts::Facts;
use pattern::Pattern;
use serde::Serialize;
use std::{collections::BTreeMap, time::Duration};
use wasmhost_policy::Result;

/// Of each kind, in one session.
const MAX_MATCHES: usize = 10;

/// A session has to match all that is given.
#[derive(Debug, Clone, Default)]
pub struct Query {
    /// A host that it sent a request to.
    pub host: Option<String>,
    /// A path that it read or listed, as the guest named it or as the host does.
    pub read: Option<String>,
    /// The same for a path that it changed.
    pub wrote: Option<String>,
    /// A part of its trigger.
    pub trigger: Option<String>,
    /// A part of its id, its program's name, its trigger or its caller.
    pub text: Option<String>,
    pub denied: bool,
    pub since: Option<Duration>,
    /// How many of the newest are wanted. Zero is all.
    pub limit: usize,
}

#[derive(Debug, Clone, Serialize)]
pub struct Found {
    #[serde(flatten)]
    pub summary: SessionSummary,
    /// What it did that was asked for, such as `read /work/.env`. A guest chose much of this.
    pub matches: Vec<String>,
}

struct Matcher {
    host: Option<Pattern>,
    read: Option<Pattern>,
    wrote: Option<Pattern>,
    trigger: Option<String>,
    text: Option<String>,
    denied: bool,
}

/// Newest first. A session whose log cannot be read could match, so it is among them. It blocks.
pub fn search(home: &Home, query: &Query) -> Result<Vec<Found>> {
    let _wait = Wait::on("reading the logs that no search has read before");
    let (matcher, mut ids) = (Matcher::new(query)?, logged_ids(home)?);
    if let Some(first) = query.since.map(first_id_within) {
        ids.retain(|id| id.as_str() >= first.as_str());
    }
    let mut newest = BTreeMap::new();
    let mut keep = |id, matches| {
        newest.insert(id, matches);
        if query.limit > 0 && newest.len() > query.limit {
            newest.pop_first();
        }
    };
    if matcher.is_for_all() {
        ids.into_iter().for_each(|id| keep(id, Vec::new()));
    } else {
        let patterns = [&matcher.host, &matcher.read, &matcher.wrote];
        let could_match = |json: &[u8]| {
            patterns
                .into_iter()
                .flatten()
                .all(|it| it.could_be_in(json))
        };
        index::visit(home, &ids, could_match, |id, facts| {
            let matches = match facts {
                Ok(facts) => matcher.matches(id.as_str(), &facts),
                Err(error) => Some(vec![format!("unknown, since {error}")]),
            };
            matches.into_iter().for_each(|matches| keep(id, matches));
        })?;
    }
    let found = newest.into_iter().rev().map(|(id, matches)| {
        let is_held = home.held.join(id.as_str()).exists();
        let summary = summarise(home, is_held, id.as_str().to_owned());
        Found { summary, matches }
    });
    Ok(found.collect())
}

impl Matcher {
    fn new(query: &Query) -> Result<Self> {
        let lower = |text: &Option<String>| text.as_ref().map(|it| it.trim().to_lowercase());
        Ok(Self {
            host: query.host.as_deref().map(Pattern::host).transpose()?,
            read: query.read.as_deref().map(Pattern::path).transpose()?,
            wrote: query.wrote.as_deref().map(Pattern::path).transpose()?,
            trigger: lower(&query.trigger),
            text: lower(&query.text),
            denied: query.denied,
        })
    }

    fn is_for_all(&self) -> bool {
        let patterns = [&self.host, &self.read, &self.wrote];
        patterns.iter().all(|it| it.is_none())
            && self.trigger.is_none()
            && self.text.is_none()
            && !self.denied
    }

    fn matches(&self, id: &str, facts: &Facts) -> Option<Vec<String>> {
        let has = |wanted: &Option<String>, texts: &[&str]| {
            let is_in = |wanted| texts.iter().any(|it| it.to_lowercase().contains(wanted));
            wanted.as_deref().is_none_or(is_in)
        };
        let names = [id, &facts.program, &facts.trigger, &facts.caller];
        if !has(&self.trigger, &[&facts.trigger]) || !has(&self.text, &names) {
            return None;
        }
        let mut matches = Vec::new();
        let mut require = |verb: &str, found: &mut dyn Iterator<Item = &String>| {
            let before = matches.len();
            matches.extend(found.take(MAX_MATCHES).map(|it| format!("{verb} {it}")));
            let more = found.count();
            matches.extend((more > 0).then(|| format!("{verb} {more} more")));
            (matches.len() > before).then_some(())
        };
        for (verb, pattern, paths) in [
            ("read", &self.read, &facts.read),
            ("wrote", &self.wrote, &facts.wrote),
        ] {
            if let Some(pattern) = pattern {
                let found = paths
                    .iter()
                    .filter(|(guest, real)| pattern.covers(guest) || pattern.covers(real));
                require(verb, &mut found.map(|(guest, _)| guest))?;
            }
        }
        if let Some(pattern) = &self.host {
            require(
                "sent to",
                &mut facts.hosts.iter().filter(|it| pattern.covers(it)),
            )?;
        }
        if self.denied {
            require("denied", &mut facts.denied.iter())?;
        }
        Some(matches)
    }
}
