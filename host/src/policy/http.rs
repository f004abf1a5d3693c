//! `[[http]]`: which requests may leave, and with which token.

use super::{
    Flow, RequestLine, TokenGrant,
    narrow::{Narrowed, require},
    origin::OriginPattern,
    reader::{Field, Invalid, Parsed},
    request::is_method,
    url_path::PathPattern,
};
use crate::text;
use serde::Serialize;
use std::{collections::BTreeMap, fmt, ops::Not};

#[derive(Debug, Clone, Serialize)]
pub(crate) struct HttpRule {
    pub(super) host: OriginPattern,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) methods: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) paths: Option<Vec<PathPattern>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) token: Option<String>,
    #[serde(skip_serializing_if = "Not::not")]
    pub(super) private: bool,
    #[serde(skip_serializing_if = "Not::not")]
    pub(super) ask: bool,
    #[serde(flatten)]
    pub(super) flow: Flow,
}

/// The first part of a request that a rule does not cover. Later means closer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Mismatch {
    Host,
    Scheme,
    Port,
    Method,
    Path,
}

impl HttpRule {
    pub(super) fn judge(&self, request: &RequestLine) -> Result<(), Mismatch> {
        let require = |holds: bool, mismatch| if holds { Ok(()) } else { Err(mismatch) };
        let origin = &request.origin;
        require(self.host.covers_host(&origin.host), Mismatch::Host)?;
        require(self.host.scheme == origin.scheme, Mismatch::Scheme)?;
        require(self.host.port.is_none_or(|port| port == origin.port), Mismatch::Port)?;
        require(request.methods.iter().all(|method| self.allows(method)), Mismatch::Method)?;
        let covers = |paths: &Vec<PathPattern>| {
            !request.overrides_path && paths.iter().any(|path| path.covers(&request.path))
        };
        require(self.paths.as_ref().is_none_or(covers), Mismatch::Path)
    }

    /// Whether a lax server could take `request` for one that this covers, so that `ask` and `label` apply.
    pub(super) fn concerns(&self, request: &RequestLine) -> bool {
        let same_effect = |listed: &String| {
            request.methods.iter().any(|method| method == listed || (method == "HEAD" && listed == "GET"))
        };
        let could_reach = |paths: &Vec<PathPattern>| {
            request.overrides_path || paths.iter().any(|path| path.resembles(&request.path))
        };
        self.host.resembles(&request.origin)
            && self.methods.as_ref().is_none_or(|listed| listed.iter().any(same_effect))
            && self.paths.as_ref().is_none_or(could_reach)
    }

    fn allows(&self, method: &str) -> bool {
        self.methods.as_ref().map_or(method != "TRACE", |listed| listed.iter().any(|name| name == method))
    }

    /// Refuses this rule unless, for each of its methods and paths, one of `parents` gives as much.
    pub(super) fn require_within(&self, parents: &[Self], are_a_subtasks: bool) -> Narrowed<()> {
        for method in each_or_any(&self.methods) {
            for path in each_or_any(&self.paths) {
                let covering: Vec<&Self> = parents
                    .iter()
                    .filter(|parent| self.host.is_within(&parent.host) && parent.includes(method, path))
                    .collect();
                let asked = format!(
                    "{} to {} at {}",
                    method.map_or("any method", |name| name),
                    self.host,
                    path.map_or("any path", PathPattern::text)
                );
                require(!covering.is_empty(), &asked, "no [[http]] rule of its parent covers all of that")?;
                let has_token =
                    self.token.is_none() || covering.iter().any(|parent| parent.token == self.token);
                require(
                    has_token,
                    format!("{asked}, with a token"),
                    "its parent does not send that token there",
                )?;
                let has_reach = !self.private || covering.iter().any(|parent| parent.private);
                require(
                    has_reach,
                    format!("{asked}, at a private address"),
                    "its parent's rule does not say private = true",
                )?;
                self.flow.require_within(&asked, |mark| {
                    covering.iter().any(|parent| parent.flow.admits(&mark.label, are_a_subtasks))
                })?;
            }
        }
        Ok(())
    }

    /// Whether `other` covers every request that this does.
    pub(super) fn is_within(&self, other: &Self) -> bool {
        self.host.is_within(&other.host)
            && each_or_any(&self.methods)
                .into_iter()
                .all(|method| each_or_any(&self.paths).into_iter().all(|path| other.includes(method, path)))
    }

    /// `None` is any method, or any path.
    fn includes(&self, method: Option<&String>, path: Option<&PathPattern>) -> bool {
        let has_path = |paths: &Vec<PathPattern>| {
            paths.iter().any(|ours| path.map_or(ours.text() == "/**", |path| path.is_within(ours)))
        };
        method.map_or(self.methods.is_none(), |method| self.allows(method))
            && self.paths.as_ref().is_none_or(has_path)
    }

    /// A rule for just this origin and method, and this path if `by_path`. It attaches no token.
    pub(super) fn allowing(request: &RequestLine, by_path: bool) -> Self {
        let path = request.path_and_query.split('?').next().unwrap_or_default().replace('*', "%2A");
        let pattern = PathPattern::parse(&path)
            .ok()
            .filter(|pattern| by_path && !request.overrides_path && pattern.covers(&request.path));
        Self {
            host: OriginPattern::exactly(&request.origin),
            methods: Some(request.methods.clone()),
            paths: pattern.map(|pattern| vec![pattern]),
            token: None,
            private: false,
            ask: false,
            flow: Flow::default(),
        }
    }

    pub(super) fn read(field: &Field, tokens: &BTreeMap<String, TokenGrant>) -> Parsed<Self> {
        if !field.value().is_table() {
            return Err(field.wrong_type("a table", "write [[http]], then host = \"api.example.com\""));
        }
        let table =
            field.table(&["host", "methods", "paths", "token", "private", "ask", "label", "accepts"])?;
        let host = table.required("host", "\"api.example.com\"")?.parse(OriginPattern::parse)?;
        Ok(Self {
            methods: table
                .optional("methods", |list| list.filled_list(|method| method.parse(parse_method)))?,
            paths: table.optional("paths", |list| list.filled_list(|path| path.parse(PathPattern::parse)))?,
            token: table.optional("token", |name| read_token_name(&name, &host, tokens))?,
            private: table.or_default("private", |flag| flag.boolean())?,
            ask: table.or_default("ask", |flag| flag.boolean())?,
            flow: Flow::read(&table)?,
            host,
        })
    }
}

/// Such as `GET or POST to api.example.com at /repos/**`.
impl fmt::Display for HttpRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let methods = self.methods.as_ref().map_or("any request".to_owned(), |methods| methods.join(" or "));
        write!(f, "{methods} to {}", self.host)?;
        self.paths.iter().try_for_each(|paths| {
            write!(f, " at {}", paths.iter().map(PathPattern::text).collect::<Vec<_>>().join(", "))
        })
    }
}

fn each_or_any<T>(listed: &Option<Vec<T>>) -> Vec<Option<&T>> {
    listed.as_ref().map_or_else(|| vec![None], |items| items.iter().map(Some).collect())
}

fn parse_method(text: &str) -> Result<String, Invalid> {
    const USUAL: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];
    let method = text.trim().to_ascii_uppercase();
    if method == "CONNECT" || !is_method(&method) {
        let help = format!("list each on its own, from {}; or remove the key to allow any", USUAL.join(", "));
        return Err(Invalid::new(format!("cannot grant \"{text}\""), help));
    }
    Ok(method)
}

fn read_token_name(
    field: &Field,
    host: &OriginPattern,
    tokens: &BTreeMap<String, TokenGrant>,
) -> Parsed<String> {
    let name = field.string()?;
    if !tokens.contains_key(name) {
        let help = match text::closest(name, tokens.keys().map(String::as_str)) {
            Some(likely) => format!("did you mean `{likely}`?"),
            None => "write the NAME of a [token.NAME] table here, never the secret itself".to_owned(),
        };
        return Err(field.mistake("names a token that the policy does not define", help));
    }
    if !host.is_confidential() {
        return Err(field.mistake(
            format!("would be sent to {host} unencrypted"),
            "tokens go only over https, or to localhost",
        ));
    }
    Ok(name.to_owned())
}
