//! `[[http]]`: which requests may leave, and with which token.

use super::{
    Denial, Grants, Reach, RequestLine, TokenGrant, Told,
    narrow::{Narrowed, require},
    origin::OriginPattern,
    reader::{Field, Invalid, Parsed},
    request::is_method,
    url_path::PathPattern,
};
use crate::text;
use serde::Serialize;
use std::{collections::BTreeMap, net::IpAddr, ops::Not};

#[derive(Debug, Serialize)]
pub(crate) struct HttpRule {
    host: OriginPattern,
    #[serde(skip_serializing_if = "Option::is_none")]
    methods: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    paths: Option<Vec<PathPattern>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    token: Option<String>,
    #[serde(skip_serializing_if = "Not::not")]
    private: bool,
}

/// Leave to send one request. The caller still checks the address that its name resolves to.
#[derive(Debug)]
pub(crate) struct Permit {
    /// The index of the first rule that covers it.
    pub(crate) rule: usize,
    pub(crate) token: Option<String>,
    pub(crate) reach: Reach,
    /// This rule or another sends a token to the same host.
    pub(crate) host_gets_a_token: bool,
}

/// The first part of a request that a rule does not cover. Later means closer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Mismatch {
    Host,
    Scheme,
    Port,
    Method,
    Path,
}

impl Grants {
    pub(crate) fn decide_http(&self, request: &RequestLine) -> Result<Permit, Denial> {
        let own = self.decide_by_own_rules(request)?;
        let Some(parent) = self.parent() else { return Ok(own) };
        let parents = parent.decide_http(request)?;
        Ok(Permit {
            rule: own.rule,
            token: own.token.filter(|token| parents.token.as_ref() == Some(token)),
            reach: if own.reach == parents.reach { own.reach } else { Reach::Public },
            host_gets_a_token: own.host_gets_a_token || parents.host_gets_a_token,
        })
    }

    pub(super) fn decide_by_own_rules(&self, request: &RequestLine) -> Result<Permit, Denial> {
        let covering = || self.http.iter().enumerate().filter(|(_, rule)| rule.judge(request).is_ok());
        let (index, first) = covering().next().ok_or_else(|| self.explain_refusal(request))?;
        let reach = match request.origin.address() {
            Some(address) => Reach::Named(address),
            None if request.origin.is_loopback() => Reach::Loopback,
            None if covering().any(|(_, rule)| rule.private) => Reach::Private,
            None => Reach::Public,
        };
        let host_gets_a_token =
            self.http.iter().any(|rule| rule.token.is_some() && rule.host.covers_host(&request.origin.host));
        Ok(Permit { rule: index, token: first.token.clone(), reach, host_gets_a_token })
    }

    fn explain_refusal(&self, request: &RequestLine) -> Denial {
        if request.origin.address().is_some_and(|address| !Reach::Private.includes(address)) {
            // No fix: a guest must not get a rule for the metadata service written for it.
            return Denial::guarded(
                request.to_string(),
                "no [[http]] rule covers it, and it is a link-local or special address",
            );
        }
        let misses = self.http.iter().filter_map(|rule| Some((rule.judge(request).err()?, rule)));
        let nearest = misses.rev().max_by_key(|(mismatch, _)| *mismatch);
        let reason = match nearest {
            None | Some((Mismatch::Host, _)) => "no [[http]] rule covers it".to_owned(),
            Some((mismatch, rule)) => {
                let part = match mismatch {
                    Mismatch::Host | Mismatch::Scheme => {
                        format!("the scheme {}", request.origin.scheme.name())
                    }
                    Mismatch::Port => format!("port {}", request.origin.port),
                    Mismatch::Method => format!("the method {}", request.methods.join(" overridden to ")),
                    Mismatch::Path if request.overrides_path => "a header that overrides the path".to_owned(),
                    Mismatch::Path => "that path".to_owned(),
                };
                format!("the [[http]] rule for {} does not cover {part}", rule.host)
            }
        };
        // Where the author has narrowed this host to some paths, the fix stays as narrow.
        let by_path =
            nearest.is_some_and(|(mismatch, rule)| mismatch >= Mismatch::Method && rule.paths.is_some());
        Denial::guarded(request.to_string(), reason).with_fix("http", HttpRule::allowing(request, by_path))
    }
}

impl Denial {
    /// The name of a permitted request resolved only to addresses out of its reach, such as `address`.
    pub(crate) fn address(request: &RequestLine, address: IpAddr) -> Self {
        let host = &request.origin.host;
        if !Reach::Private.includes(address) {
            let reason = format!(
                "{host} resolves to {address}, a link-local or special address that no name may reach"
            );
            return Self::guarded(request.to_string(), reason).telling(Told::NotTheAddress);
        }
        Self::guarded(
            request.to_string(),
            format!("{host} resolves to {address}, which is not a public address"),
        )
        .telling(Told::NotTheAddress)
        .with_fix("http", HttpRule { private: true, ..HttpRule::allowing(request, true) })
    }
}

impl HttpRule {
    fn judge(&self, request: &RequestLine) -> Result<(), Mismatch> {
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

    fn allows(&self, method: &str) -> bool {
        self.methods.as_ref().map_or(method != "TRACE", |listed| listed.iter().any(|name| name == method))
    }

    /// Refuses this rule unless, for each of its methods and paths, one of `parents` gives as much.
    pub(super) fn require_within(&self, parents: &[Self]) -> Narrowed<()> {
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
            }
        }
        Ok(())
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
    fn allowing(request: &RequestLine, by_path: bool) -> Self {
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
        }
    }

    pub(super) fn read(field: &Field, tokens: &BTreeMap<String, TokenGrant>) -> Parsed<Self> {
        if !field.value().is_table() {
            return Err(field.wrong_type("a table", "write [[http]], then host = \"api.example.com\""));
        }
        let table =
            field.table(&["host", "methods", "paths", "token", "private"], &["ask", "label", "accepts"])?;
        let host = table.required("host", "\"api.example.com\"")?.parse(OriginPattern::parse)?;
        Ok(Self {
            methods: table
                .optional("methods", |list| list.filled_list(|method| method.parse(parse_method)))?,
            paths: table.optional("paths", |list| list.filled_list(|path| path.parse(PathPattern::parse)))?,
            token: table.optional("token", |name| read_token_name(&name, &host, tokens))?,
            private: table.or_default("private", |flag| flag.boolean())?,
            host,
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
