//! `[token.*]`: where a secret comes from, and how it is attached. No secret is held here.

use super::{
    env::parse_name,
    limits::read_duration,
    narrow::{Narrowed, require},
    reader::{Field, Invalid, Parsed, Table},
    units::serialize_duration,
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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) revoke: Option<Vec<String>>,
    /// Where its commands run. Present if it has any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) directory: Option<PathBuf>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum TokenSource {
    Env(String),
    File(PathBuf),
    Mint(Mint),
    Command(Vec<String>),
    /// The name of a [`TokenProvider`](crate::TokenProvider).
    Provider(String),
    /// A sub-task's token is the one that its parent has.
    Inherited(bool),
}

#[derive(Debug, Clone, Serialize)]
pub(crate) struct Mint {
    pub(crate) issuer: String,
    pub(crate) audience: String,
    pub(crate) scopes: Vec<String>,
    #[serde(serialize_with = "serialize_duration")]
    pub(crate) ttl: Duration,
}

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "lowercase")]
enum Template {
    /// The header's whole value.
    Format(String),
    /// `user:password`, for HTTP Basic.
    Basic(String),
}

impl TokenGrant {
    /// This token, `name`, for a sub-task whose policy may have a table for it.
    pub(super) fn narrow(&self, name: &str, field: Option<&Field>) -> Narrowed<Self> {
        let mut narrowed = Self {
            source: match &self.source {
                TokenSource::Mint(mint) => TokenSource::Mint(mint.clone()),
                _ => TokenSource::Inherited(true),
            },
            header: self.header.clone(),
            template: self.template.clone(),
            placeholder: self.placeholder.clone(),
            revoke: None,
            directory: None,
        };
        let Some(field) = field else { return Ok(narrowed) };
        let table = field.open_table()?;
        for key in ["env", "file", "command", "provider", "revoke", "directory", "header", "format", "basic"]
        {
            require(
                table.get(key).is_none(),
                format!("token.{name}.{key}"),
                "a sub-task can only name its parent's tokens, and narrow their scopes",
            )?;
        }
        field.table(&["mint", "placeholder"])?;
        narrowed.placeholder =
            table.optional("placeholder", |name| name.parse(parse_name))?.or(narrowed.placeholder);
        match (table.get("mint"), &mut narrowed.source) {
            (Some(field), TokenSource::Mint(mint)) => *mint = mint.narrow(name, &field)?,
            (asked, _) => require(
                asked.is_none(),
                format!("a minted token {name}"),
                "its parent's is not minted, so it has no scopes to narrow",
            )?,
        }
        Ok(narrowed)
    }

    /// Each command that wasmhost runs for it, and the directory that it runs in.
    pub(crate) fn commands(&self) -> impl Iterator<Item = (&[String], &Path)> {
        let issue = if let TokenSource::Command(words) = &self.source { Some(words) } else { None };
        issue
            .into_iter()
            .chain(&self.revoke)
            .filter_map(|words| Some((&words[..], self.directory.as_deref()?)))
    }

    /// The value of the header that carries `secret`.
    pub(crate) fn header_value(&self, secret: &str) -> String {
        match &self.template {
            Template::Format(format) => format.replace(SLOT, secret),
            Template::Basic(pair) => format!("Basic {}", BASE64_STANDARD.encode(pair.replace(SLOT, secret))),
        }
    }
}

impl TokenSource {
    /// The policy's key for it.
    pub(crate) fn key(&self) -> &'static str {
        match self {
            Self::Env(_) => "env",
            Self::File(_) => "file",
            Self::Mint(_) => "mint",
            Self::Command(_) => "command",
            Self::Provider(_) => "provider",
            Self::Inherited(_) => "parent",
        }
    }
}

impl Mint {
    fn narrow(&self, name: &str, field: &Field) -> Narrowed<Self> {
        let asked = read_mint(field, Some(self))?;
        for scope in &asked.scopes {
            require(
                self.scopes.contains(scope),
                format!("the scope {scope}"),
                format!("its parent's token {name} lacks it"),
            )?;
        }
        let is_same = asked.audience == self.audience && asked.issuer == self.issuer && asked.ttl <= self.ttl;
        require(
            is_same,
            format!("a token {name} with another audience or issuer, or a longer life"),
            "it can only have fewer scopes and a shorter ttl",
        )?;
        Ok(asked)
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
    let table = field.table(&[
        "env",
        "file",
        "command",
        "mint",
        "provider",
        "revoke",
        "directory",
        "header",
        "format",
        "basic",
        "placeholder",
    ])?;
    let sources = [
        table.optional("env", |name| name.parse(parse_name).map(TokenSource::Env))?,
        table.optional("file", |path| path.path(base).map(TokenSource::File))?,
        table.optional("command", |words| read_command(&words).map(TokenSource::Command))?,
        table.optional("mint", |mint| read_mint(&mint, None).map(TokenSource::Mint))?,
        table.optional("provider", |name| name.parse(parse_word).map(TokenSource::Provider))?,
    ];
    let Ok([source]) = <[TokenSource; 1]>::try_from(sources.into_iter().flatten().collect::<Vec<_>>()) else {
        return Err(field.mistake(
            "needs exactly one source",
            "give one of `env`, `file`, `command`, `mint` and `provider`",
        ));
    };
    let revoke = table.optional("revoke", |words| match source {
        TokenSource::Mint(_) => {
            Err(words.mistake("has nothing to do", "remove it: wasmhost revokes a minted token itself"))
        }
        _ => read_command(&words),
    })?;
    let runs_something = revoke.is_some() || matches!(source, TokenSource::Command(_));
    let directory = match table.get("directory") {
        Some(path) if !runs_something => {
            return Err(path.mistake("is where `command` and `revoke` run", "remove it, or add one of those"));
        }
        Some(path) => Some(path.path(base)?),
        None => runs_something.then(|| base.components().collect()),
    };
    Ok(TokenGrant {
        source,
        revoke,
        directory,
        header: table.optional("header", |name| name.parse(parse_header))?.unwrap_or(header::AUTHORIZATION),
        template: read_template(&table)?,
        placeholder: table.optional("placeholder", |name| name.parse(parse_name))?,
    })
}

/// A program and its arguments. No shell reads them.
fn read_command(field: &Field) -> Parsed<Vec<String>> {
    const FORM: &str = "list the program and each argument, such as [\"gh\", \"auth\", \"token\"]; for a shell, use [\"sh\", \"-c\", \"…\"]";
    let mut words = field.list(|word| Ok(word.string()?.to_owned()))?;
    let is_a_line = field.value().as_str().is_some_and(|line| line.contains(char::is_whitespace));
    if is_a_line || words.first().is_none_or(String::is_empty) || words.iter().any(|word| word.contains('\0'))
    {
        return Err(field.mistake("is not a list of words", FORM));
    }
    if words[0].starts_with("~/") {
        words[0] = field.items()[0].path(Path::new("/"))?.display().to_string();
    }
    Ok(words)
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

/// What the table leaves out is as in `inherited`, if there is one.
fn read_mint(field: &Field, inherited: Option<&Mint>) -> Parsed<Mint> {
    let table = field.table(&["audience", "scopes", "ttl", "issuer"])?;
    let ttl = table.optional("ttl", |field| match read_duration(&field)? {
        ttl if ttl < Duration::from_secs(1) => {
            Err(field.mistake("is under a second", "a JWT counts whole seconds: write \"1s\" or more"))
        }
        ttl => Ok(ttl),
    })?;
    let audience = match inherited.filter(|_| table.get("audience").is_none()) {
        Some(inherited) => inherited.audience.clone(),
        None => table.required("audience", "\"the-service\"")?.parse(parse_word)?,
    };
    let default = Mint {
        issuer: "wasmhost".to_owned(),
        audience: String::new(),
        scopes: Vec::new(),
        ttl: Duration::from_secs(300),
    };
    let fallback = inherited.cloned().unwrap_or(default);
    Ok(Mint {
        issuer: table.optional("issuer", |name| name.parse(parse_word))?.unwrap_or(fallback.issuer),
        audience,
        scopes: table
            .optional("scopes", |scopes| scopes.list(|scope| scope.parse(parse_word)))?
            .unwrap_or(fallback.scopes),
        ttl: ttl.unwrap_or(fallback.ttl),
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
