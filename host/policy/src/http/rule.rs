//! `[[http]]`: which requests may leave, and with which token.

use super::{
    origin::{Origin, OriginPattern},
    push::BranchPattern,
    request::{RequestLine, is_method},
    url_path::PathPattern,
};
use crate::{
    flow::Flow,
    narrowing::{Narrowed, require},
    reader::{self, Field, Invalid, Parsed},
};
use serde::Serialize;
use std::{fmt, ops::Not};

/// One `[[http]]` entry.
#[derive(Debug, Clone, Serialize)]
pub struct HttpRule {
    pub(crate) host: OriginPattern,
    /// In upper case. `None` is any method but `TRACE`. No rule allows `CONNECT`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) methods: Option<Vec<String>>,
    /// `None` is any path. Exclusions are among them, and at least one is not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) paths: Option<Vec<PathPattern>>,
    /// The name of a `[token.NAME]` table, never a secret.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) token: Option<String>,
    /// The branches that a git push may move. With this, the rule covers only reads, fetches and pushes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) push: Option<Vec<BranchPattern>>,
    /// The host's name may resolve to a private or loopback address.
    #[serde(skip_serializing_if = "Not::not")]
    pub(crate) private: bool,
    /// A range may be asked of a host that gets a token.
    #[serde(skip_serializing_if = "Not::not")]
    pub(crate) ranges: bool,
    #[serde(skip_serializing_if = "Not::not")]
    pub(crate) ask: bool,
    #[serde(flatten)]
    pub(crate) flow: Flow,
}

/// The first part of a request that a rule does not cover. A later variant is a nearer miss, and a
/// refusal is explained by the nearest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Mismatch {
    Host,
    Scheme,
    Port,
    Method,
    Path,
    Excluded,
    NotGit,
}

impl HttpRule {
    /// Whether it has `push`, and `origin` could be its host.
    pub(crate) fn guards_pushes_to(&self, origin: &Origin) -> bool {
        self.push.is_some() && self.host.resembles(origin)
    }

    /// Succeeds if this rule covers `request`, however a server reads it.
    pub(crate) fn judge(&self, request: &RequestLine) -> Result<(), Mismatch> {
        let require = |holds: bool, mismatch| if holds { Ok(()) } else { Err(mismatch) };
        let origin = &request.origin;
        require(self.host.covers_host(&origin.host), Mismatch::Host)?;
        require(self.host.scheme == origin.scheme, Mismatch::Scheme)?;
        require(
            self.host.port.is_none_or(|port| port == origin.port),
            Mismatch::Port,
        )?;
        // The server may act on the request's own method or on an override, so all must be allowed.
        require(
            request.methods.iter().all(|method| self.allows(method)),
            Mismatch::Method,
        )?;
        // With a header that overrides the path, the request could be for any path.
        let is_covered =
            !request.overrides_path && self.included().any(|path| path.covers(&request.path));
        require(self.paths.is_none() || is_covered, Mismatch::Path)?;
        let is_excluded = self.excluded().any(|path| path.resembles(&request.path));
        require(!is_excluded, Mismatch::Excluded)?;
        // Any other write, as through WebDAV or a forge's pages, could move a branch unjudged.
        let is_for_git = request.only_reads() || request.git_service().is_some();
        require(self.push.is_none() || is_for_git, Mismatch::NotGit)
    }

    /// Whether a lax server could take `request` for one that this covers, so that `ask` and
    /// `label` apply.
    pub(crate) fn concerns(&self, request: &RequestLine) -> bool {
        // Servers answer `HEAD` by running what they run for `GET`.
        let same_effect = |listed: &String| {
            request
                .methods
                .iter()
                .any(|method| method == listed || (method == "HEAD" && listed == "GET"))
        };
        let could_reach = || {
            request.overrides_path
                || (self.included().any(|path| path.resembles(&request.path))
                    && !self.excluded().any(|path| path.covers(&request.path)))
        };
        self.host.resembles(&request.origin)
            && self
                .methods
                .as_ref()
                .is_none_or(|listed| listed.iter().any(same_effect))
            && (self.paths.is_none() || could_reach())
    }

    /// Whether this could concern a request that `other` covers. It errs towards yes.
    pub(crate) fn could_concern(&self, other: &Self) -> bool {
        let shares_a_method = |listed: &Vec<String>| {
            let is_shared =
                |name: &String| other.allows(name) || (name == "GET" && other.allows("HEAD"));
            listed.iter().any(is_shared)
        };
        let meets = |theirs: &PathPattern| {
            let is_left_out = |ours: &PathPattern| other.excluded().any(|it| ours.is_within(it));
            self.included()
                .any(|ours| ours.could_resemble(theirs) && !is_left_out(ours))
                && !self.excluded().any(|ours| theirs.is_within(ours))
        };
        self.host.overlaps(&other.host)
            && self.methods.as_ref().is_none_or(shares_a_method)
            && (self.paths.is_none() || other.paths.is_none() || other.included().any(meets))
    }

    pub(crate) fn only_reads(&self) -> bool {
        let reads = |name: &String| matches!(&**name, "GET" | "HEAD");
        self.methods
            .as_ref()
            .is_some_and(|listed| listed.iter().all(reads))
    }

    fn included(&self) -> impl Iterator<Item = &PathPattern> {
        self.paths
            .iter()
            .flatten()
            .filter(|path| !path.is_exclusion())
    }

    pub(crate) fn excluded(&self) -> impl Iterator<Item = &PathPattern> {
        self.paths
            .iter()
            .flatten()
            .filter(|path| path.is_exclusion())
    }

    /// Each pattern that it includes, or a single `None` for any path.
    fn each_path(&self) -> Vec<Option<&PathPattern>> {
        let any = self.paths.is_none().then_some(None);
        self.included().map(Some).chain(any).collect()
    }

    fn allows(&self, method: &str) -> bool {
        // `TRACE` echoes the request, and so its token. A rule has to name it to allow it.
        self.methods.as_ref().map_or(method != "TRACE", |listed| {
            listed.iter().any(|name| name == method)
        })
    }

    /// Refuses this rule unless, for each of its methods and paths, one of `parents` gives as much.
    /// `are_a_subtasks` says that `parents` are themselves the rules of a sub-task.
    pub(crate) fn require_within(&self, parents: &[Self], are_a_subtasks: bool) -> Narrowed<()> {
        for method in each_or_any(&self.methods) {
            for path in self.each_path() {
                let covering: Vec<&Self> = parents
                    .iter()
                    .filter(|parent| {
                        self.host.is_within(&parent.host) && parent.includes(self, method, path)
                    })
                    .collect();
                let asked = format!(
                    "{} to {} at {}",
                    method.map_or("any method", |name| name),
                    self.host,
                    path.map_or("any path", PathPattern::text)
                );
                require(
                    !covering.is_empty(),
                    &asked,
                    "no [[http]] rule of its parent covers all of that",
                )?;
                let has_token = self.token.is_none()
                    || covering.iter().any(|parent| parent.token == self.token);
                require(
                    has_token,
                    format!("{asked}, with a token"),
                    "its parent does not send that token there",
                )?;
                let limits: Option<Vec<_>> =
                    covering.iter().map(|parent| parent.push.as_ref()).collect();
                for branch in self.push.iter().flatten().map(BranchPattern::text) {
                    let is_within = |lists: &Vec<&Vec<BranchPattern>>| {
                        lists.iter().copied().flatten().any(|it| it.covers(branch))
                    };
                    require(
                        limits.as_ref().is_none_or(is_within),
                        format!("a push to {branch} at {}", self.host),
                        "its parent's `push` does not cover all of that",
                    )?;
                }
                let has_reach = !self.private || covering.iter().any(|parent| parent.private);
                require(
                    has_reach,
                    format!("{asked}, at a private address"),
                    "its parent's rule does not say private = true",
                )?;
                // Ranges are refused only at a host that gets a token. Elsewhere the key adds
                // nothing.
                let gets_a_token =
                    |parent: &Self| parent.token.is_some() && parent.host.shares_a_host(&self.host);
                require(
                    !self.ranges
                        || covering.iter().any(|parent| parent.ranges)
                        || !parents.iter().any(gets_a_token),
                    format!("{asked}, with ranges"),
                    "its parent sends a token there, and its rule does not say ranges = true",
                )?;
                self.flow.require_within(&asked, |mark| {
                    covering
                        .iter()
                        .any(|parent| parent.flow.admits(&mark.label, are_a_subtasks))
                })?;
            }
        }
        Ok(())
    }

    /// Whether `other` covers every request that this does.
    pub(crate) fn is_within(&self, other: &Self) -> bool {
        self.host.is_within(&other.host)
            && each_or_any(&self.methods).into_iter().all(|method| {
                self.each_path()
                    .into_iter()
                    .all(|path| other.includes(self, method, path))
            })
    }

    /// Whether its text suggests a git server, and lets a push through. `logs_in` says that its token
    /// is sent as git's are.
    pub(crate) fn seems_to_allow_a_push(&self, logs_in: bool) -> bool {
        const FORGES: [&str; 5] = ["github", "gitlab", "bitbucket", "codeberg", "gitea"];
        let host = self.host.to_string();
        let name = host
            .rsplit('/')
            .next()
            .and_then(|name| name.split('.').next());
        let is_a_forge =
            logs_in || name.is_some_and(|name| name == "git" || FORGES.contains(&name));
        let leads_there = |path: &PathPattern| {
            let (text, is_open) = (path.text(), path.text().ends_with('*'));
            text.ends_with("receive-pack")
                || (is_open
                    && (text.contains(".git/") || (is_a_forge && !text.starts_with("/api/"))))
        };
        self.allows("POST")
            && self
                .paths
                .as_ref()
                .map_or(is_a_forge, |_| self.included().any(leads_there))
    }

    /// Whether this rule covers all that `other` does of `method` at `path`. `None` stands for any
    /// method, or any path.
    fn includes(&self, other: &Self, method: Option<&String>, path: Option<&PathPattern>) -> bool {
        let has_path =
            |ours: &PathPattern| path.map_or(ours.text() == "/**", |path| path.is_within(ours));
        let is_avoided = |ours: &PathPattern| {
            path.is_some_and(|path| !ours.could_resemble(path))
                || other.excluded().any(|theirs| ours.is_within(theirs))
        };
        method.map_or(self.methods.is_none(), |method| self.allows(method))
            && (self.paths.is_none() || self.included().any(has_path))
            && self.excluded().all(is_avoided)
    }

    /// A rule for just this origin and method, and this path if `by_path`. It attaches no token.
    pub(crate) fn allowing(request: &RequestLine, by_path: bool) -> Self {
        // A `*` that the guest wrote is escaped, or it would become a wildcard in the rule.
        let path = request
            .path_and_query
            .split('?')
            .next()
            .unwrap_or_default()
            .replace('*', "%2A");
        let pattern = PathPattern::parse(&path)
            .ok()
            .filter(|pattern| by_path && !request.overrides_path && pattern.covers(&request.path));
        Self {
            host: OriginPattern::exactly(&request.origin),
            methods: Some(request.methods.clone()),
            paths: pattern.map(|pattern| vec![pattern]),
            token: None,
            push: None,
            private: false,
            ranges: false,
            ask: false,
            flow: Flow::default(),
        }
    }

    /// The name of one of `tokens`, to be sent to `origin`.
    pub(crate) fn read_token_for(
        field: &Field,
        origin: &Origin,
        tokens: &[&str],
    ) -> Parsed<String> {
        read_token_name(field, &OriginPattern::exactly(origin), tokens)
    }

    /// `tokens` are the names that a rule may give.
    pub(crate) fn read(field: &Field, tokens: &[&str]) -> Parsed<Self> {
        if !field.value().is_table() {
            return Err(
                field.wrong_type("a table", "write [[http]], then host = \"api.example.com\"")
            );
        }
        let table = field.table(&[
            "host", "methods", "paths", "token", "push", "private", "ranges", "ask", "label",
            "accepts",
        ])?;
        let host = table
            .required("host", "\"api.example.com\"")?
            .parse(OriginPattern::parse)?;
        Ok(Self {
            methods: table.optional("methods", |list| {
                list.filled_list(|method| method.parse(parse_method))
            })?,
            paths: table.optional("paths", read_paths)?,
            token: table.optional("token", |name| read_token_name(&name, &host, tokens))?,
            push: table.optional("push", |list| {
                list.list(|branch| branch.parse(BranchPattern::parse))
            })?,
            private: table.or_default("private", |flag| flag.boolean())?,
            ranges: table.or_default("ranges", |flag| flag.boolean())?,
            ask: table.or_default("ask", |flag| flag.boolean())?,
            flow: Flow::read(&table)?,
            host,
        })
    }
}

/// Such as `GET or POST to api.example.com at /repos/**`.
impl fmt::Display for HttpRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let methods = self
            .methods
            .as_ref()
            .map_or("any request".to_owned(), |methods| methods.join(" or "));
        write!(f, "{methods} to {}", self.host)?;
        let included = Vec::from_iter(self.included().map(PathPattern::text));
        let excluded = Vec::from_iter(self.excluded().map(|path| &path.text()[1..]));
        let lists = [("at", included), ("but not at", excluded)];
        let mut lists = lists.iter().filter(|(_, paths)| !paths.is_empty());
        lists.try_for_each(|(words, paths)| write!(f, " {words} {}", paths.join(", ")))
    }
}

/// Each item of a list, or a single `None`, which stands for any, if the key is left out.
fn each_or_any<T>(listed: &Option<Vec<T>>) -> Vec<Option<&T>> {
    listed
        .as_ref()
        .map_or_else(|| vec![None], |items| items.iter().map(Some).collect())
}

/// Exclusions by themselves are from any path.
fn read_paths(list: Field) -> Parsed<Vec<PathPattern>> {
    let mut paths = list.filled_list(|path| path.parse(PathPattern::parse))?;
    if paths.iter().all(PathPattern::is_exclusion) {
        paths.splice(..0, PathPattern::parse("/**"));
    }
    Ok(paths)
}

fn parse_method(text: &str) -> Result<String, Invalid> {
    const USUAL: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];
    let method = text.trim().to_ascii_uppercase();
    if method == "CONNECT" || !is_method(&method) {
        let help = format!(
            "list each on its own, from {}; or remove the key to allow any",
            USUAL.join(", ")
        );
        return Err(Invalid::new(format!("cannot grant \"{text}\""), help));
    }
    Ok(method)
}

fn read_token_name(field: &Field, host: &OriginPattern, tokens: &[&str]) -> Parsed<String> {
    let name = reader::read_token_name(field, tokens)?;
    if !host.is_confidential() {
        return Err(field.mistake(
            format!("would be sent to {host} unencrypted"),
            "tokens go only over https, or to localhost",
        ));
    }
    Ok(name)
}
