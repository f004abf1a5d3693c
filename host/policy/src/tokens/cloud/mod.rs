//! The sources that wasmhost itself asks for a credential in each session, and what they share.

mod aws;
mod github;
mod oauth;

use super::{HostInputs, parse_word};
use crate::{
    http::{Endpoint, HttpRule, RequestLine},
    narrowing::Narrowed,
    reader::{Field, Invalid, Parsed, Table},
};
pub use aws::{Aws, parse_scope_part};
pub use github::GithubApp;
pub use oauth::Oauth;
use serde::Serialize;
use serde_json::{Value, json};

pub(super) const KEYS: [&str; 3] = ["aws", "oauth", "github_app"];

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Cloud {
    Aws(Aws),
    Oauth(Oauth),
    GithubApp(GithubApp),
}

impl Cloud {
    /// Each that a token's `table` names.
    pub(super) fn read(table: &Table) -> Parsed<[Option<Self>; 3]> {
        Ok([
            table.optional("aws", |it| Aws::read(&it).map(Self::Aws))?,
            table.optional("oauth", |it| Oauth::read(&it).map(Self::Oauth))?,
            table.optional("github_app", |it| GithubApp::read(&it).map(Self::GithubApp))?,
        ])
    }

    pub(super) fn key(&self) -> &'static str {
        match self {
            Self::Aws(_) => "aws",
            Self::Oauth(_) => "oauth",
            Self::GithubApp(_) => "github_app",
        }
    }

    /// The keys of a token's table that it decides by itself.
    pub(super) fn settled_keys(&self) -> &'static [&'static str] {
        match self {
            Self::Oauth(_) => &[],
            Self::Aws(_) | Self::GithubApp(_) => &["header", "format", "basic", "revoke", "ttl"],
        }
    }

    /// As a sub-task's table of the same key asks for it.
    pub(super) fn narrow(&self, field: &Field) -> Narrowed<Self> {
        match self {
            Self::Aws(aws) => aws.narrow(field).map(Self::Aws),
            Self::Oauth(oauth) => oauth.narrow(field).map(Self::Oauth),
            Self::GithubApp(app) => app.narrow(field).map(Self::GithubApp),
        }
    }

    /// Whether it comes from the same place as `other`, and allows no more.
    pub(super) fn is_within(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Aws(ours), Self::Aws(theirs)) => ours.is_within(theirs),
            (Self::Oauth(ours), Self::Oauth(theirs)) => ours.is_within(theirs),
            (Self::GithubApp(ours), Self::GithubApp(theirs)) => ours.is_within(theirs),
            _ => false,
        }
    }

    pub(super) fn inputs(&self) -> HostInputs<'_> {
        match self {
            Self::Aws(aws) => aws.inputs(),
            Self::Oauth(oauth) => oauth.inputs(),
            Self::GithubApp(app) => HostInputs {
                files: vec![&app.key_file],
                ..HostInputs::default()
            },
        }
    }

    pub(super) fn guest_view(&self) -> Value {
        let narrowable = match self {
            Self::Oauth(oauth) if !oauth.scopes.is_empty() => json!({ "scopes": oauth.scopes }),
            Self::Aws(_) | Self::Oauth(_) => json!({}),
            Self::GithubApp(app) => {
                json!({ "repositories": app.repositories, "permissions": app.permissions })
            }
        };
        json!({ self.key(): narrowable })
    }

    /// To follow the token's name, for the operator.
    pub(crate) fn describe(&self) -> String {
        match self {
            Self::Aws(aws) => aws.describe(),
            Self::Oauth(oauth) => oauth.describe(),
            Self::GithubApp(app) => app.describe(),
        }
    }

    /// A place that hands out credentials, and that `rule` would send this one to.
    pub(crate) fn issuer_reached_by(&self, rule: &HttpRule) -> Option<String> {
        let urls = match self {
            Self::Aws(aws) => return aws.issuer_reached_by(rule),
            Self::Oauth(oauth) => vec![oauth.url.clone()],
            Self::GithubApp(app) => app.issuing_urls(),
        };
        let reached = urls.into_iter().find(|url| rule.allows_a_post_to(url));
        reached.as_ref().map(Endpoint::to_string)
    }
}

impl HttpRule {
    /// Whether a `POST` to `url` could carry `token` under this rule.
    pub fn sends_in_a_post(&self, token: &str, url: &Endpoint) -> bool {
        self.token.as_deref() == Some(token) && self.allows_a_post_to(url)
    }

    fn allows_a_post_to(&self, url: &Endpoint) -> bool {
        let (scheme, authority) = (url.origin.scheme.name(), url.origin.authority());
        RequestLine::parse(
            "POST",
            scheme,
            &authority,
            &url.path_and_query,
            &Default::default(),
        )
        .is_ok_and(|request| self.judge(&request).is_ok())
    }
}

/// A URL that a secret can be sent to.
fn parse_url(text: &str) -> Result<Endpoint, Invalid> {
    let url = Endpoint::parse(text).ok();
    url.filter(|url| url.origin.keeps_secrets()).ok_or_else(|| {
        Invalid::new(
            "is not a URL that a secret can go to",
            "start it with https://, and leave out any password; http:// is only for localhost",
        )
    })
}

/// Whether the two are the same in all but the keys `free`.
fn is_same_but<T: Serialize>(ours: &T, theirs: &T, free: &[&str]) -> bool {
    let rest = |source: &T| {
        let mut keys = json!(source);
        (keys.as_object_mut().into_iter())
            .for_each(|keys| keys.retain(|key, _| !free.contains(&&**key)));
        keys
    };
    rest(ours) == rest(theirs)
}

/// Opens a sub-task's table. A key of the operator's in it is a denial, and not a mere slip.
fn open_narrowing<'a>(field: &Field<'a>, all: &[&str], free: &[&str]) -> Narrowed<Table<'a>> {
    let table = field.table(all)?;
    for (key, _) in table.fields() {
        let why = format!(
            "a sub-task can only narrow {}",
            crate::text::quoted_list(free.iter().copied())
        );
        crate::narrowing::require(
            free.contains(&key),
            format!("a token with a `{key}` of its own"),
            why,
        )?;
    }
    Ok(table)
}
