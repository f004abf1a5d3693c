//! `aws`: a role that is assumed for each session.

use super::{HostInputs, is_same_but, open_narrowing, parse_word};
use crate::{
    http::HttpRule,
    limits::read_duration,
    narrowing::{Narrowed, require},
    reader::{Field, Invalid, Parsed, Table},
    units::{exact_duration, serialize_duration},
};
use serde::Serialize;
use std::{path::PathBuf, time::Duration};

const KEYS: [&str; 8] = [
    "role",
    "policy",
    "region",
    "service",
    "external_id",
    "ttl",
    "actions",
    "resources",
];
const NARROWABLE: [&str; 3] = ["ttl", "actions", "resources"];
/// What STS allows.
const SHORTEST: Duration = Duration::from_secs(15 * 60);
const LONGEST: Duration = Duration::from_secs(12 * 3600);
/// The variables in which AWS's library finds a secret.
const SECRET_VARIABLES: [&str; 4] = [
    "AWS_SECRET_ACCESS_KEY",
    "SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AWS_CONTAINER_AUTHORIZATION_TOKEN",
];
/// How the names start of services that answer with a key, a password or a token.
const ISSUERS: [&str; 6] = [
    "sts",
    "iam",
    "api.ecr",
    "codeartifact",
    "cognito-identity",
    "eks-auth",
];

#[derive(Debug, Clone, Serialize)]
pub struct Aws {
    pub role: String,
    /// The file with the session policy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy: Option<PathBuf>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub region: Option<String>,
    /// For a request that the guest has not signed, and so names none.
    pub service: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub external_id: Option<String>,
    #[serde(serialize_with = "serialize_duration")]
    pub ttl: Duration,
    #[serde(flatten)]
    bounds: AwsBounds,
    /// In a sub-task, those of the sessions above it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    within: Vec<AwsBounds>,
}

/// All else is denied. An empty list sets no bound.
#[derive(Debug, Clone, Serialize)]
pub struct AwsBounds {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub actions: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub resources: Vec<String>,
}

impl Aws {
    /// All of them hold.
    pub fn bounds(&self) -> impl Iterator<Item = &AwsBounds> {
        self.within.iter().chain([&self.bounds])
    }

    pub(crate) fn has_the_whole_role(&self) -> bool {
        self.policy.is_none()
            && self
                .bounds()
                .all(|it| it.actions.is_empty() && it.resources.is_empty())
    }

    pub(super) fn read(field: &Field) -> Parsed<Self> {
        let table = field.table(&KEYS)?;
        let word = |key| table.optional(key, |it| it.parse(parse_word));
        let name = |key| table.optional(key, |it| it.parse(parse_scope_part));
        Ok(Self {
            role: (table.required("role", "\"arn:aws:iam::123456789012:role/agent\"")?)
                .parse(parse_role)?,
            policy: table.optional("policy", |it| it.path())?,
            region: name("region")?,
            service: name("service")?.unwrap_or_else(|| "s3".to_owned()),
            external_id: word("external_id")?,
            ttl: table
                .optional("ttl", |it| read_ttl(&it))?
                .unwrap_or(SHORTEST),
            bounds: AwsBounds::read(&table)?,
            within: Vec::new(),
        })
    }

    /// Its bounds come on top of these, so it cannot ask for too much.
    pub(super) fn narrow(&self, field: &Field) -> Narrowed<Self> {
        let table = open_narrowing(field, &KEYS, &NARROWABLE)?;
        let ttl = table
            .optional("ttl", |it| read_ttl(&it))?
            .unwrap_or(self.ttl);
        let why = format!("its parent's last {}", exact_duration(self.ttl));
        require(
            ttl <= self.ttl,
            format!("keys that last {}", exact_duration(ttl)),
            why,
        )?;
        Ok(Self {
            ttl,
            bounds: AwsBounds::read(&table)?,
            within: self.bounds().cloned().collect(),
            ..self.clone()
        })
    }

    pub(super) fn is_within(&self, other: &Self) -> bool {
        let keeps_to = |ours: &Vec<String>, theirs: &Vec<String>| {
            theirs.is_empty() || !ours.is_empty() && ours.iter().all(|it| theirs.contains(it))
        };
        let is_kept = |theirs: &AwsBounds| {
            self.bounds()
                .any(|ours| keeps_to(&ours.actions, &theirs.actions))
                && self
                    .bounds()
                    .any(|ours| keeps_to(&ours.resources, &theirs.resources))
        };
        self.ttl <= other.ttl
            && other.bounds().all(is_kept)
            && is_same_but(self, other, &["ttl", "actions", "resources", "within"])
    }

    pub(super) fn inputs(&self) -> HostInputs<'_> {
        HostInputs {
            optional_variables: &SECRET_VARIABLES,
            files: self.policy.as_deref().into_iter().collect(),
            ..HostInputs::default()
        }
    }

    pub(super) fn describe(&self) -> String {
        let policy = self
            .policy
            .iter()
            .map(|path| format!(", under {}", path.display()));
        let bounds = self
            .bounds()
            .flat_map(|it| [("for", &it.actions), ("on", &it.resources)]);
        let bounds = (bounds.filter(|(_, list)| !list.is_empty()))
            .map(|(word, list)| format!(", only {word} [{}]", list.join(" ")));
        format!(
            "signs as the role {}{}, lasts {} at a time, and is left to expire",
            self.role,
            String::from_iter(policy.chain(bounds)),
            exact_duration(self.ttl)
        )
    }

    /// Any method counts, since these services also take their actions in a query.
    pub(super) fn issuer_reached_by(&self, rule: &HttpRule) -> Option<String> {
        let host = rule.host.to_string();
        let name = host.rsplit('/').next()?;
        let is_issuer = |issuer: &&str| match name.strip_prefix("*.") {
            // A region's domain holds all of its services.
            Some(domain) => domain
                .split_once("amazonaws.com")
                .is_some_and(|(region, _)| {
                    region.is_empty()
                        || region.matches('.').count() == 1 && region.matches('-').count() >= 2
                }),
            None => name
                .strip_prefix(issuer)
                .is_some_and(|rest| rest.starts_with(['.', '-'])),
        };
        let issuer = ISSUERS.into_iter().find(is_issuer)?;
        Some(format!("AWS's service `{issuer}`"))
    }
}

impl AwsBounds {
    fn read(table: &Table) -> Parsed<Self> {
        let list = |key| {
            table.or_default(key, |list| match list.list(|it| it.parse(parse_word))? {
                none if none.is_empty() => {
                    Err(list.mistake("is empty", "list what is allowed, or remove it"))
                }
                words => Ok(words),
            })
        };
        Ok(Self {
            actions: list("actions")?,
            resources: list("resources")?,
        })
    }
}

fn read_ttl(field: &Field) -> Parsed<Duration> {
    (Some(read_duration(field)?).filter(|ttl| (SHORTEST..=LONGEST).contains(ttl))).ok_or_else(
        || {
            field.mistake(
                "is not a life that STS gives",
                "write from \"15m\" to \"12h\"",
            )
        },
    )
}

fn parse_role(text: &str) -> Result<String, Invalid> {
    parse_word(text.trim())
        .ok()
        .filter(|arn| arn.starts_with("arn:") && arn.contains(":role/"))
        .ok_or_else(|| {
            Invalid::new(
                "is not a role's ARN",
                "write it like \"arn:aws:iam::123456789012:role/agent\"",
            )
        })
}

/// A region or a service, as a signature names it.
pub fn parse_scope_part(text: &str) -> Result<String, Invalid> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
    if !(1..=64).contains(&text.len()) || !text.bytes().all(is_plain) {
        return Err(Invalid::new(
            "is not a name of AWS's",
            "write one like \"eu-west-1\" or \"s3\"",
        ));
    }
    Ok(text.to_owned())
}
