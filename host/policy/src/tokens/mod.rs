//! `[token.*]`: where a secret comes from, and how it is attached. No secret is held here.

mod cloud;

use crate::{
    http::as_cgi_reads_it,
    limits::read_duration,
    narrowing::{Narrowed, Rejected, require},
    reader::{Field, Invalid, Parsed, Table, parse_name},
    units::{exact_duration, serialize_duration},
};
use base64::{Engine, prelude::BASE64_STANDARD};
pub use cloud::{Aws, Cloud, GithubApp, Oauth, parse_scope_part};
use http::{HeaderName, HeaderValue, header};
use serde::{Serialize, Serializer};
use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    time::Duration,
};

/// Marks where the secret goes in `format` and `basic`.
const SLOT: &str = "{token}";
/// The keys of a token that no sub-task may give.
const OPERATORS_KEYS: [&str; 11] = [
    "env",
    "file",
    "command",
    "provider",
    "revoke",
    "ttl",
    "directory",
    "header",
    "format",
    "basic",
    "refuse_headers",
];
/// The rest, beside those of the clouds.
const NARROWED_KEYS: [&str; 2] = ["mint", "placeholder"];

/// One `[token.NAME]` table.
#[derive(Debug, Serialize)]
pub struct TokenGrant {
    #[serde(flatten)]
    pub source: TokenSource,
    /// The header that carries the token. It replaces any that the guest sets under that name.
    #[serde(serialize_with = "header_name")]
    pub header: HeaderName,
    #[serde(flatten)]
    template: Template,
    /// A variable of the guest that holds a dummy, for clients that insist on having a token.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub placeholder: Option<String>,
    /// A program and its arguments, run when the session ends. It gets the secret on stdin.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revoke: Option<Vec<String>>,
    /// How long a token from elsewhere lasts. Without this, it is renewed only if its issuer says.
    #[serde(
        skip_serializing_if = "Option::is_none",
        serialize_with = "optional_duration"
    )]
    pub ttl: Option<Duration>,
    /// A request with one of these headers, to a host that gets the token, is refused. The names
    /// are spelt as `as_cgi_reads_it` spells them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) refuse_headers: Vec<String>,
    /// Where its commands run. Present if it has any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub directory: Option<PathBuf>,
    /// Where an inherited token came from, so that a further sub-task can narrow it.
    #[serde(skip)]
    inherited: Option<Cloud>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "lowercase")]
#[expect(
    clippy::large_enum_variant,
    reason = "a policy has a few, and none is moved about"
)]
pub enum TokenSource {
    Env(String),
    File(PathBuf),
    Mint(Mint),
    /// A program and its arguments. The secret is what it prints.
    Command(Vec<String>),
    /// The name of a `TokenProvider`.
    Provider(String),
    /// A sub-task's token is the one that its parent has.
    Inherited(bool),
    #[serde(untagged)]
    Cloud(Cloud),
}

/// The claims of a JWT that wasmhost signs itself.
#[derive(Debug, Clone, Serialize)]
pub struct Mint {
    pub issuer: String,
    pub audience: String,
    pub scopes: Vec<String>,
    #[serde(serialize_with = "serialize_duration")]
    pub ttl: Duration,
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
    pub(crate) fn is_basic(&self) -> bool {
        matches!(self.template, Template::Basic(_))
    }

    /// Its source if that is a cloud's, even if a session above has issued it.
    pub fn cloud(&self) -> Option<&Cloud> {
        match &self.source {
            TokenSource::Cloud(cloud) => Some(cloud),
            _ => self.inherited.as_ref(),
        }
    }

    /// What a guest may know of it, which is only what a sub-task's policy could narrow.
    pub(crate) fn guest_view(&self) -> serde_json::Value {
        match &self.source {
            TokenSource::Mint(mint) => {
                serde_json::json!({ "mint": { "audience": mint.audience, "scopes": mint.scopes } })
            }
            _ => self
                .cloud()
                .map_or_else(|| serde_json::json!({}), Cloud::guest_view),
        }
    }

    /// This token as a sub-task gets it. `field` is the sub-task's own `[token.NAME]` table, if it
    /// has one.
    pub(crate) fn narrow(&self, name: &str, field: Option<&Field>) -> Narrowed<Self> {
        let mut narrowed = Self {
            // A minted token is minted anew for the sub-task. Any other is the parent's own.
            source: match &self.source {
                TokenSource::Mint(mint) => TokenSource::Mint(mint.clone()),
                TokenSource::Env(_)
                | TokenSource::File(_)
                | TokenSource::Command(_)
                | TokenSource::Provider(_)
                | TokenSource::Cloud(_)
                | TokenSource::Inherited(_) => TokenSource::Inherited(true),
            },
            inherited: self.cloud().cloned(),
            header: self.header.clone(),
            template: self.template.clone(),
            placeholder: self.placeholder.clone(),
            // Renewing and revoking stay with the parent, so a sub-task runs no command.
            revoke: None,
            ttl: None,
            refuse_headers: self.refuse_headers.clone(),
            directory: None,
        };
        let Some(field) = field else {
            return Ok(narrowed);
        };
        let table = field.open_table()?;
        // Checked before unknown keys are, so that each of these is a denial and not a mere slip.
        for key in OPERATORS_KEYS {
            require(
                table.get(key).is_none(),
                format!("token.{name}.{key}"),
                "a sub-task can only name its parent's tokens, and narrow their scopes",
            )?;
        }
        field.table(&[&NARROWED_KEYS[..], &cloud::KEYS].concat())?;
        for (key, asked) in cloud::KEYS
            .into_iter()
            .filter_map(|key| Some((key, table.get(key)?)))
        {
            let Some(parents) = self.cloud().filter(|cloud| cloud.key() == key) else {
                let why = "its parent's comes from elsewhere".to_owned();
                return Err(Rejected::Wider(format!("token.{name}.{key}"), why));
            };
            // One that allows as much need not be issued again.
            let own = parents.narrow(&asked)?;
            if !parents.is_within(&own) {
                (narrowed.source, narrowed.inherited) = (TokenSource::Cloud(own), None);
            }
        }
        narrowed.placeholder = table
            .optional("placeholder", |name| name.parse(parse_name))?
            .or(narrowed.placeholder);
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

    /// Whether it is `other`, or is issued as that is, for less or for a shorter life.
    pub(crate) fn is_within(&self, other: &Self) -> bool {
        let is_narrower = match (&self.source, &other.source) {
            (TokenSource::Mint(ours), TokenSource::Mint(theirs)) => {
                ours.ttl <= theirs.ttl && ours.scopes.iter().all(|it| theirs.scopes.contains(it))
            }
            (TokenSource::Cloud(ours), TokenSource::Cloud(theirs)) => ours.is_within(theirs),
            _ => true,
        };
        let rest = |token: &Self| {
            let mut keys = serde_json::json!(token);
            for free in ["/mint/ttl", "/mint/scopes", "/aws", "/oauth", "/github_app"] {
                keys.pointer_mut(free).map(serde_json::Value::take);
            }
            keys.as_object_mut().map(|keys| keys.remove("placeholder"));
            keys
        };
        is_narrower && rest(self) == rest(other)
    }

    /// Each command that wasmhost runs to issue or revoke this token, with its working directory.
    pub fn commands(&self) -> impl Iterator<Item = (&[String], &Path)> {
        let commands = self
            .source
            .inputs()
            .commands
            .into_iter()
            .chain(self.revoke.as_deref());
        commands.filter_map(|words| Some((words, self.directory.as_deref()?)))
    }

    /// The value of the header that carries `secret`.
    pub fn header_value(&self, secret: &str) -> String {
        match &self.template {
            Template::Format(format) => format.replace(SLOT, secret),
            Template::Basic(pair) => format!(
                "Basic {}",
                BASE64_STANDARD.encode(pair.replace(SLOT, secret))
            ),
        }
    }
}

/// What a token's source reads or runs on the host. Whoever can read or change one of these has the
/// token, so each guard takes its list from here.
#[derive(Default)]
pub struct HostInputs<'a> {
    /// No policy may copy one of these to its guest.
    pub variables: Vec<&'a str>,
    /// The same, for those that need not be set.
    pub(crate) optional_variables: &'a [&'a str],
    /// Hidden in every grant.
    pub files: Vec<&'a Path>,
    /// Their programs are protected in every grant.
    pub commands: Vec<&'a [String]>,
}

impl TokenSource {
    /// What has to be kept from the guest for this source to stay secret.
    pub fn inputs(&self) -> HostInputs<'_> {
        let none = HostInputs::default();
        match self {
            Self::Env(variable) => HostInputs {
                variables: vec![variable],
                ..none
            },
            Self::File(path) => HostInputs {
                files: vec![path],
                ..none
            },
            Self::Command(words) => HostInputs {
                commands: vec![words],
                ..none
            },
            Self::Cloud(cloud) => cloud.inputs(),
            // The minting key is in the state directory, which is always hidden.
            Self::Mint(_) | Self::Provider(_) | Self::Inherited(_) => none,
        }
    }

    /// Whether someone else issues the token for the session. It then expires in its own time, and
    /// outlives the session unless it is revoked.
    pub fn is_issued_elsewhere(&self) -> bool {
        match self {
            Self::Command(_) | Self::Provider(_) | Self::Cloud(_) => true,
            Self::Env(_) | Self::File(_) | Self::Mint(_) | Self::Inherited(_) => false,
        }
    }

    /// The policy's key for it.
    pub fn key(&self) -> &'static str {
        match self {
            Self::Env(_) => "env",
            Self::File(_) => "file",
            Self::Mint(_) => "mint",
            Self::Command(_) => "command",
            Self::Provider(_) => "provider",
            Self::Inherited(_) => "parent",
            Self::Cloud(cloud) => cloud.key(),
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
        let is_same =
            asked.audience == self.audience && asked.issuer == self.issuer && asked.ttl <= self.ttl;
        require(
            is_same,
            format!("a token {name} with another audience or issuer, or a longer life"),
            "it can only have fewer scopes and a shorter ttl",
        )?;
        Ok(asked)
    }
}

pub(crate) fn read(field: &Field) -> Parsed<BTreeMap<String, TokenGrant>> {
    let named = |(name, token): (&str, Field)| {
        if !token.value().is_table() {
            return Err(token.wrong_type(
                "a table",
                "give the token a name: [token.NAME], then env = \"VARIABLE\"",
            ));
        }
        Ok((name.to_owned(), read_token(&token)?))
    };
    field.open_table()?.fields().map(named).collect()
}

fn read_token(field: &Field) -> Parsed<TokenGrant> {
    let table = field.table(&[&OPERATORS_KEYS[..], &NARROWED_KEYS, &cloud::KEYS].concat())?;
    let sources = [
        table.optional("env", |name| name.parse(parse_name).map(TokenSource::Env))?,
        table.optional("file", |path| path.path().map(TokenSource::File))?,
        table.optional("command", |words| {
            read_command(&words).map(TokenSource::Command)
        })?,
        table.optional("mint", |mint| read_mint(&mint, None).map(TokenSource::Mint))?,
        table.optional("provider", |name| {
            name.parse(parse_word).map(TokenSource::Provider)
        })?,
    ];
    let clouds = Cloud::read(&table)?.map(|cloud| cloud.map(TokenSource::Cloud));
    let Ok([source]) =
        <[TokenSource; 1]>::try_from(Vec::from_iter(sources.into_iter().chain(clouds).flatten()))
    else {
        return Err(field.mistake(
            "needs exactly one source",
            "give one of `env`, `file`, `command`, `mint`, `provider`, `aws`, `oauth` and `github_app`",
        ));
    };
    // A policy that has been serialised has these two.
    let is_usual = |key: &Field| {
        matches!(
            key.value().as_str(),
            Some("authorization" | "Bearer {token}")
        )
    };
    if let TokenSource::Cloud(cloud) = &source
        && let Some(key) =
            (cloud.settled_keys().iter()).find_map(|key| table.get(key).filter(|it| !is_usual(it)))
    {
        let help = "remove it; the life of AWS's keys goes inside `aws`";
        return Err(key.mistake(format!("does not go with `{}`", cloud.key()), help));
    }
    let revoke = table.optional("revoke", |words| match source {
        TokenSource::Mint(_) => Err(words.mistake(
            "has nothing to do",
            "remove it: wasmhost revokes a minted token itself",
        )),
        TokenSource::Env(_)
        | TokenSource::File(_)
        | TokenSource::Command(_)
        | TokenSource::Provider(_)
        | TokenSource::Cloud(_)
        | TokenSource::Inherited(_) => read_command(&words),
    })?;
    let ttl = table.optional("ttl", |ttl| {
        if source.is_issued_elsewhere() {
            read_ttl(&ttl)
        } else {
            Err(ttl.mistake(
                "is for a token from a `command`, a `provider` or `oauth`",
                "remove it; a minted token's goes inside `mint`",
            ))
        }
    })?;
    let runs_something = revoke.is_some() || !source.inputs().commands.is_empty();
    let directory = match table.get("directory") {
        Some(path) if !runs_something => {
            return Err(path.mistake(
                "is where `command` and `revoke` run",
                "remove it, or add one of those",
            ));
        }
        Some(path) => Some(path.path()?),
        None => runs_something.then(|| field.base()),
    };
    Ok(TokenGrant {
        source,
        inherited: None,
        revoke,
        ttl,
        refuse_headers: table.or_default("refuse_headers", |names| {
            names.list(|name| name.parse(parse_refused))
        })?,
        directory,
        header: table
            .optional("header", |name| name.parse(parse_header))?
            .unwrap_or(header::AUTHORIZATION),
        template: read_template(&table)?,
        placeholder: table.optional("placeholder", |name| name.parse(parse_name))?,
    })
}

/// A program and its arguments. No shell reads them.
pub(crate) fn read_command(field: &Field) -> Parsed<Vec<String>> {
    const FORM: &str = "list the program and each argument, such as [\"gh\", \"auth\", \
                        \"token\"]; for a shell, use [\"sh\", \"-c\", \"…\"]";
    let mut words = field.list(|word| Ok(word.string()?.to_owned()))?;
    // A lone string counts as a list of one, so "gh auth token" would be one program's name.
    let is_a_line = field
        .value()
        .as_str()
        .is_some_and(|line| line.contains(char::is_whitespace));
    if is_a_line
        || words.first().is_none_or(String::is_empty)
        || words.iter().any(|word| word.contains('\0'))
    {
        return Err(field.mistake("is not a list of words", FORM));
    }
    // No shell is there to expand the `~`.
    if words[0].starts_with("~/") {
        words[0] = field.items()[0].path()?.display().to_string();
    }
    Ok(words)
}

fn read_template(table: &Table) -> Parsed<Template> {
    match (table.get("format"), table.get("basic")) {
        (None, None) => Ok(Template::Format(format!("Bearer {SLOT}"))),
        (Some(format), None) => format
            .parse(|text| parse_template(text, "Bearer {token}"))
            .map(Template::Format),
        (None, Some(basic)) if !basic.string()?.contains(':') => Err(basic.mistake(
            "must be a user and a password",
            "write basic = \"user:{token}\"",
        )),
        (None, Some(basic)) => basic
            .parse(|text| parse_template(text, "user:{token}"))
            .map(Template::Basic),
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
    // These route and frame the request, so a token in one would break it.
    let framing = [
        header::HOST,
        header::CONTENT_LENGTH,
        header::TRANSFER_ENCODING,
        header::CONNECTION,
    ];
    HeaderName::try_from(text.trim())
        .ok()
        .filter(|name| !framing.contains(name))
        .ok_or_else(|| {
            Invalid::new(
                "is not a header that can carry a token",
                "write just its name, such as \"X-API-Key\"",
            )
        })
}

fn parse_refused(text: &str) -> Result<String, Invalid> {
    HeaderName::try_from(text.trim())
        .map(|name| as_cgi_reads_it(&name))
        .map_err(|_| {
            Invalid::new(
                "is not a header's name",
                "write just the name, such as \"X-Vault-Wrap-TTL\"",
            )
        })
}

fn read_ttl(field: &Field) -> Parsed<Duration> {
    Some(read_duration(field)?)
        .filter(|ttl| *ttl >= Duration::from_secs(1))
        .ok_or_else(|| {
            field.mistake(
                "is under a second",
                "a token's life counts whole seconds: write \"1s\" or more",
            )
        })
}

/// Reads a `mint` table. A key that it leaves out is as in `inherited`, the parent's, if that is
/// given.
fn read_mint(field: &Field, inherited: Option<&Mint>) -> Parsed<Mint> {
    let table = field.table(&["audience", "scopes", "ttl", "issuer"])?;
    let ttl = table.optional("ttl", |field| read_ttl(&field))?;
    let audience = match inherited.filter(|_| table.get("audience").is_none()) {
        Some(inherited) => inherited.audience.clone(),
        None => table
            .required("audience", "\"the-service\"")?
            .parse(parse_word)?,
    };
    let default = Mint {
        issuer: "wasmhost".to_owned(),
        audience: String::new(),
        scopes: Vec::new(),
        ttl: Duration::from_secs(300),
    };
    let fallback = inherited.cloned().unwrap_or(default);
    Ok(Mint {
        issuer: table
            .optional("issuer", |name| name.parse(parse_word))?
            .unwrap_or(fallback.issuer),
        audience,
        scopes: table
            .optional("scopes", |scopes| {
                scopes.list(|scope| scope.parse(parse_word))
            })?
            .unwrap_or(fallback.scopes),
        ttl: ttl.unwrap_or(fallback.ttl),
    })
}

/// Allows no spaces, because a JWT's `scope` claim separates its scopes with them.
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

fn optional_duration<S: Serializer>(
    duration: &Option<Duration>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    duration.map(exact_duration).serialize(serializer)
}
