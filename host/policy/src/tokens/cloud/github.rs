//! `github_app`: an installation token for named repositories and permissions.

use super::{is_same_but, open_narrowing, parse_url, parse_word};
use crate::{
    http::Endpoint,
    narrowing::{Narrowed, require},
    reader::{Field, Invalid, Parsed},
};
use serde::Serialize;
use std::{collections::BTreeMap, path::PathBuf};
use toml::de::DeValue;

const KEYS: [&str; 5] = ["id", "key_file", "api_url", "repositories", "permissions"];
const NARROWABLE: [&str; 2] = ["repositories", "permissions"];

#[derive(Debug, Clone, Serialize)]
pub struct GithubApp {
    /// The app's number, or its client id.
    pub id: String,
    pub key_file: PathBuf,
    api_url: Endpoint,
    /// Each is `owner/name` in lower case, with one owner. Never empty, which GitHub takes for all.
    pub repositories: Vec<String>,
    /// Never empty, likewise.
    pub permissions: BTreeMap<String, GithubAccess>,
}

#[derive(Debug, Clone, Copy, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum GithubAccess {
    Read,
    Write,
    Admin,
}

impl GithubApp {
    /// The URL of the API's `path`.
    pub fn api(&self, path: &str) -> Endpoint {
        Endpoint {
            origin: self.api_url.origin.clone(),
            path_and_query: format!(
                "{}{path}",
                self.api_url.path_and_query.trim_end_matches('/')
            ),
        }
    }

    pub(crate) fn can_push(&self) -> bool {
        self.permissions.get("contents") > Some(&GithubAccess::Read)
    }

    pub(super) fn read(field: &Field) -> Parsed<Self> {
        let table = field.table(&KEYS)?;
        let id = table.required("id", "123456")?;
        let api_url = table.optional("api_url", |it| it.parse(parse_url))?;
        Ok(Self {
            id: match id.value() {
                DeValue::Integer(number) => number.to_string(),
                _ => id.parse(parse_word)?,
            },
            key_file: table.required("key_file", "\"./app.pem\"")?.path()?,
            api_url: api_url
                .unwrap_or_else(|| parse_url("https://api.github.com").expect("it is a URL")),
            repositories: read_repositories(
                &table.required("repositories", "[\"acme/widgets\"]")?,
            )?,
            permissions: read_permissions(
                &table.required("permissions", "{ contents = \"read\" }")?,
            )?,
        })
    }

    pub(super) fn narrow(&self, field: &Field) -> Narrowed<Self> {
        let (table, mut asked) = (open_narrowing(field, &KEYS, &NARROWABLE)?, self.clone());
        if let Some(field) = table.get("repositories") {
            asked.repositories = read_repositories(&field)?;
        }
        if let Some(field) = table.get("permissions") {
            asked.permissions = read_permissions(&field)?;
        }
        require(
            asked.is_within(self),
            format!("a token {}", asked.reach()),
            format!("its parent's is {}", self.reach()),
        )?;
        Ok(asked)
    }

    pub(super) fn is_within(&self, other: &Self) -> bool {
        self.repositories
            .iter()
            .all(|it| other.repositories.contains(it))
            && self
                .permissions
                .iter()
                .all(|(name, access)| Some(access) <= other.permissions.get(name))
            && is_same_but(self, other, &NARROWABLE)
    }

    pub(super) fn describe(&self) -> String {
        format!(
            "comes from the GitHub App {}, {}, and is revoked at the end",
            self.id,
            self.reach()
        )
    }

    /// Where GitHub takes a deploy key, or hands out a runner's token.
    pub(super) fn issuing_urls(&self) -> Vec<Endpoint> {
        const FOR_RUNNERS: [&str; 2] = [
            "actions/runners/registration-token",
            "actions/runners/generate-jitconfig",
        ];
        let paths = self.repositories.iter().flat_map(|repository| {
            let owner = repository.split('/').next().unwrap_or_default();
            let of_the_owner = FOR_RUNNERS.map(|path| format!("/orgs/{owner}/{path}"));
            let own = FOR_RUNNERS.into_iter().chain(["keys"]);
            own.map(move |path| format!("/repos/{repository}/{path}"))
                .chain(of_the_owner)
        });
        paths.map(|path| self.api(&path)).collect()
    }

    fn reach(&self) -> String {
        format!(
            "for [{}] with {}",
            self.repositories.join(" "),
            serde_json::json!(self.permissions)
        )
    }
}

fn read_repositories(field: &Field) -> Parsed<Vec<String>> {
    let repositories = field.list(|it| it.parse(parse_repository))?;
    let mut owners = repositories.iter().map(|it| it.split('/').next());
    match owners.next() {
        None => Err(field.mistake("is empty", "name each, such as [\"acme/widgets\"]")),
        Some(first) if owners.any(|owner| owner != first) => Err(field.mistake(
            "has more than one owner",
            "an installation has one, so give each owner a token of its own",
        )),
        Some(_) => Ok(repositories),
    }
}

fn parse_repository(text: &str) -> Result<String, Invalid> {
    let is_name = |name: &str| {
        !name.trim_matches('.').is_empty()
            && name
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
    };
    match text.trim().split_once('/') {
        Some((owner, name)) if is_name(owner) && is_name(name) => {
            Ok(text.trim().to_ascii_lowercase())
        }
        _ => Err(Invalid::new(
            "is not a repository",
            "write its owner and its name, such as \"acme/widgets\"",
        )),
    }
}

fn read_permissions(field: &Field) -> Parsed<BTreeMap<String, GithubAccess>> {
    let levels = [
        ("read", GithubAccess::Read),
        ("write", GithubAccess::Write),
        ("admin", GithubAccess::Admin),
    ];
    let table = field.open_table()?;
    let permissions = table
        .fields()
        .map(|(name, access)| Ok((name.to_owned(), access.choice(&levels)?)));
    match permissions.collect::<Parsed<BTreeMap<_, _>>>()? {
        none if none.is_empty() => {
            Err(field.mistake("is empty", "name each, such as { contents = \"read\" }"))
        }
        permissions => Ok(permissions),
    }
}
