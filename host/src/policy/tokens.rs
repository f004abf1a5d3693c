//! `[token.*]`: where a secret comes from, and how it is attached. No secret is held here.

use super::{
    env::parse_name,
    limits::read_duration,
    reader::{Field, Invalid, Parsed, Table},
    units::exact_duration,
};
use base64::{Engine, prelude::BASE64_STANDARD};
use http::{HeaderName, HeaderValue, header};
use serde::{Serialize, Serializer};
use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    time::Duration,
};

const SLOT: &str = "{token}";

#[derive(Debug, Serialize)]
pub(crate) struct TokenGrant {
    #[serde(flatten)]
    pub(crate) source: TokenSource,
    #[serde(serialize_with = "header_name")]
    pub(crate) header: HeaderName,
    #[serde(flatten)]
    template: Template,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) placeholder: Option<String>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum TokenSource {
    Env(String),
    File(PathBuf),
    Mint(Mint),
}

#[derive(Debug, Clone, Serialize)]
pub(crate) struct Mint {
    pub(crate) issuer: String,
    pub(crate) audience: String,
    pub(crate) scopes: Vec<String>,
    #[serde(serialize_with = "duration")]
    pub(crate) ttl: Duration,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "lowercase")]
enum Template {
    /// The header's whole value.
    Format(String),
    /// `user:password`, for HTTP Basic.
    Basic(String),
}

impl TokenGrant {
    /// The value of the header that carries `secret`.
    pub(crate) fn header_value(&self, secret: &str) -> String {
        match &self.template {
            Template::Format(format) => format.replace(SLOT, secret),
            Template::Basic(pair) => format!("Basic {}", BASE64_STANDARD.encode(pair.replace(SLOT, secret))),
        }
    }
}

pub(super) fn read(field: &Field, base: &Path) -> Parsed<BTreeMap<String, TokenGrant>> {
    let named = |(name, token): (&str, Field)| {
        if !token.value().is_table() {
            return Err(
                token.wrong_type("a table", "give the token a name: [token.NAME], then env = \"VARIABLE\"")
            );
        }
        Ok((name.to_owned(), read_token(&token, base)?))
    };
    field.open_table()?.fields().map(named).collect()
}

fn read_token(field: &Field, base: &Path) -> Parsed<TokenGrant> {
    let table = field.table(
        &["env", "file", "mint", "header", "format", "basic", "placeholder"],
        &["command", "revoke"],
    )?;
    let source = match (table.get("env"), table.get("file"), table.get("mint")) {
        (Some(name), None, None) => TokenSource::Env(name.parse(parse_name)?),
        (None, Some(path), None) => TokenSource::File(path.path(base)?),
        (None, None, Some(mint)) => TokenSource::Mint(read_mint(&mint)?),
        _ => return Err(field.mistake("needs exactly one source", "give one of `env`, `file` and `mint`")),
    };
    Ok(TokenGrant {
        source,
        header: table.optional("header", |name| name.parse(parse_header))?.unwrap_or(header::AUTHORIZATION),
        template: read_template(&table)?,
        placeholder: table.optional("placeholder", |name| name.parse(parse_name))?,
    })
}

fn read_template(table: &Table) -> Parsed<Template> {
    match (table.get("format"), table.get("basic")) {
        (None, None) => Ok(Template::Format(format!("Bearer {SLOT}"))),
        (Some(format), None) => {
            format.parse(|text| parse_template(text, "Bearer {token}")).map(Template::Format)
        }
        (None, Some(basic)) if !basic.string()?.contains(':') => {
            Err(basic.mistake("must be a user and a password", "write basic = \"user:{token}\""))
        }
        (None, Some(basic)) => basic.parse(|text| parse_template(text, "user:{token}")).map(Template::Basic),
        (Some(_), Some(basic)) => {
            Err(basic.mistake("cannot be combined with `format`", "remove one of the two"))
        }
    }
}

fn parse_template(text: &str, example: &str) -> Result<String, Invalid> {
    if !text.contains(SLOT) || HeaderValue::from_str(text).is_err() {
        return Err(Invalid::new(
            format!("must be one line that contains {SLOT}"),
            format!("write it like \"{example}\""),
        ));
    }
    Ok(text.to_owned())
}

fn parse_header(text: &str) -> Result<HeaderName, Invalid> {
    let framing = [header::HOST, header::CONTENT_LENGTH, header::TRANSFER_ENCODING, header::CONNECTION];
    HeaderName::try_from(text.trim()).ok().filter(|name| !framing.contains(name)).ok_or_else(|| {
        Invalid::new("is not a header that can carry a token", "write just its name, such as \"X-API-Key\"")
    })
}

fn read_mint(field: &Field) -> Parsed<Mint> {
    let table = field.table(&["audience", "scopes", "ttl", "issuer"], &[])?;
    let ttl = table.optional("ttl", |field| match read_duration(&field)? {
        ttl if ttl < Duration::from_secs(1) => {
            Err(field.mistake("is under a second", "a JWT counts whole seconds: write \"1s\" or more"))
        }
        ttl => Ok(ttl),
    })?;
    Ok(Mint {
        issuer: table
            .optional("issuer", |name| name.parse(parse_word))?
            .unwrap_or_else(|| "wasmhost".to_owned()),
        audience: table.required("audience", "\"the-service\"")?.parse(parse_word)?,
        scopes: table.or_default("scopes", |scopes| scopes.list(|scope| scope.parse(parse_word)))?,
        ttl: ttl.unwrap_or(Duration::from_secs(300)),
    })
}

fn parse_word(text: &str) -> Result<String, Invalid> {
    if text.is_empty() || text.contains(|c: char| c.is_whitespace() || c.is_control()) {
        return Err(Invalid::new(
            "must be one word",
            "remove the spaces; several scopes go in a list: [\"a:read\", \"b:read\"]",
        ));
    }
    Ok(text.to_owned())
}

fn header_name<S: Serializer>(name: &HeaderName, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(name.as_str())
}

fn duration<S: Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&exact_duration(*duration))
}
