//! `oauth`: client credentials, or the exchange of a workload's identity.

use super::{HostInputs, is_same_but, open_narrowing, parse_url, parse_word};
use crate::{
    http::Endpoint,
    narrowing::{Narrowed, require},
    reader::{Field, Parsed, parse_name},
};
use serde::Serialize;
use std::path::PathBuf;

const KEYS: [&str; 10] = [
    "url",
    "client_id",
    "client_secret_env",
    "client_secret_file",
    "subject_token_file",
    "subject_token_type",
    "audience",
    "resource",
    "scopes",
    "revoke_url",
];

#[derive(Debug, Clone, Serialize)]
pub struct Oauth {
    pub url: Endpoint,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_secret_env: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_secret_file: Option<PathBuf>,
    /// With this, the grant is an exchange.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject_token_file: Option<PathBuf>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject_token_type: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub audience: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource: Option<String>,
    /// With none, the server chooses.
    pub scopes: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revoke_url: Option<Endpoint>,
    /// The scopes that a sub-task has given up. A server may grant them all the same.
    #[serde(skip)]
    pub withheld: Vec<String>,
}

impl Oauth {
    pub(super) fn read(field: &Field) -> Parsed<Self> {
        let table = field.table(&KEYS)?;
        let word = |key| table.optional(key, |it| it.parse(parse_word));
        let path = |key| table.optional(key, |it| it.path());
        let oauth = Self {
            url: table
                .required("url", "\"https://login.example.org/token\"")?
                .parse(parse_url)?,
            client_id: word("client_id")?,
            client_secret_env: table.optional("client_secret_env", |it| it.parse(parse_name))?,
            client_secret_file: path("client_secret_file")?,
            subject_token_file: path("subject_token_file")?,
            subject_token_type: word("subject_token_type")?,
            audience: word("audience")?,
            resource: word("resource")?,
            scopes: table.or_default("scopes", |list| list.list(|it| it.parse(parse_word)))?,
            revoke_url: table.optional("revoke_url", |it| it.parse(parse_url))?,
            withheld: Vec::new(),
        };
        let secrets =
            oauth.client_secret_env.iter().count() + oauth.client_secret_file.iter().count();
        match (secrets, &oauth.client_id, &oauth.subject_token_file) {
            (2.., ..) => Err(field.mistake("has two secrets", "remove `client_secret_env` or `client_secret_file`")),
            (1, None, _) => Err(field.mistake("has a secret, and no client", "add `client_id`")),
            (0, _, None) => Err(field.mistake(
                "has nothing to prove who is asking",
                "give `subject_token_file`, or `client_id` with `client_secret_env` or `client_secret_file`",
            )),
            (.., None) if oauth.subject_token_type.is_some() => {
                Err(field.mistake("has a `subject_token_type`, and no such token", "add `subject_token_file`"))
            }
            _ => Ok(oauth),
        }
    }

    pub(super) fn narrow(&self, field: &Field) -> Narrowed<Self> {
        let table = open_narrowing(field, &KEYS, &["scopes"])?;
        let Some(scopes) = table.optional("scopes", |list| list.list(|it| it.parse(parse_word)))?
        else {
            return Ok(self.clone());
        };
        require(
            !scopes.is_empty(),
            "a token with no scopes",
            "the server would then choose them",
        )?;
        for scope in &scopes {
            require(
                self.scopes.contains(scope),
                format!("the scope {scope}"),
                "its parent's token lacks it",
            )?;
        }
        let all = self.withheld.iter().chain(&self.scopes);
        Ok(Self {
            withheld: all.filter(|it| !scopes.contains(it)).cloned().collect(),
            scopes,
            ..self.clone()
        })
    }

    pub(super) fn is_within(&self, other: &Self) -> bool {
        self.scopes.is_empty() == other.scopes.is_empty()
            && self.scopes.iter().all(|it| other.scopes.contains(it))
            && is_same_but(self, other, &["scopes"])
    }

    pub(super) fn inputs(&self) -> HostInputs<'_> {
        let files = [&self.client_secret_file, &self.subject_token_file];
        HostInputs {
            variables: self.client_secret_env.as_deref().into_iter().collect(),
            files: files.into_iter().filter_map(Option::as_deref).collect(),
            ..HostInputs::default()
        }
    }

    pub(super) fn describe(&self) -> String {
        let how = match &self.subject_token_file {
            Some(path) => format!("in exchange for {}", path.display()),
            None => format!(
                "for the client {}",
                self.client_id.as_deref().unwrap_or_default()
            ),
        };
        let revoked = self
            .revoke_url
            .as_ref()
            .map(|url| format!(", and is revoked at {url}"));
        let (url, scopes) = (&self.url, self.scopes.join(" "));
        format!(
            "comes from {url} {how}, with the scopes [{scopes}]{}",
            revoked.unwrap_or_default()
        )
    }
}
