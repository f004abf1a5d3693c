//! `[mcp.NAME]`: another MCP server, which the host runs or reaches. It grants nothing by itself:
//! each of its tools needs a `[[tool]]` entry.

use crate::{
    http::{Endpoint, HttpRule},
    limits::read_duration,
    reader::{Field, Parsed, parse_name, read_token_name},
    tokens::read_command,
    units::serialize_duration,
};
use serde::Serialize;
use std::{
    collections::BTreeMap,
    ops::Not,
    path::{Path, PathBuf},
    time::Duration,
};

const MAX_SERVERS: usize = 64;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug, Serialize)]
pub struct Server {
    #[serde(flatten)]
    pub transport: Transport,
    /// How long it has to start, and to answer one request.
    #[serde(serialize_with = "serialize_duration")]
    pub timeout: Duration,
}

#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum Transport {
    Stdio {
        command: Vec<String>,
        directory: PathBuf,
        env: BTreeMap<String, ServerVariable>,
    },
    Http {
        url: Endpoint,
        #[serde(skip_serializing_if = "Option::is_none")]
        token: Option<String>,
        #[serde(skip_serializing_if = "Not::not")]
        private: bool,
    },
}

#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum ServerVariable {
    Literal(String),
    Inherited { from: String },
    Token { token: String },
}

/// A program that the host runs for a policy.
pub struct HostProgram<'a> {
    /// The token or the server that it is for.
    pub owner: String,
    pub words: &'a [String],
    pub directory: &'a Path,
    /// What a server has in place of the host's variables.
    pub env: Option<&'a BTreeMap<String, ServerVariable>>,
}

impl Server {
    /// The names of the tokens that it is given.
    pub fn tokens(&self) -> Vec<&String> {
        match &self.transport {
            Transport::Http { token, .. } => token.iter().collect(),
            Transport::Stdio { env, .. } => {
                let tokens = env.values().filter_map(|value| match value {
                    ServerVariable::Token { token } => Some(token),
                    ServerVariable::Literal(_) | ServerVariable::Inherited { .. } => None,
                });
                tokens.collect()
            }
        }
    }
}

/// `tokens` are the names that a server may be given.
pub(crate) fn read(field: &Field, tokens: &[&str]) -> Parsed<BTreeMap<String, Server>> {
    let table = field.open_table()?;
    if table.fields().count() > MAX_SERVERS {
        return Err(field.mistake("is too long", format!("give at most {MAX_SERVERS} servers")));
    }
    let named = |(name, server): (&str, Field)| {
        if !server.value().is_table() {
            let help = "give the server a name: [mcp.NAME], then its `command` or `url`";
            return Err(server.wrong_type("a table", help));
        } else if name.is_empty()
            || !name
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
        {
            return Err(server.mistake(
                "is not a server's name",
                "use only letters, digits, _ and -",
            ));
        }
        Ok((name.to_owned(), read_server(&server, tokens)?))
    };
    table.fields().map(named).collect()
}

fn read_server(field: &Field, tokens: &[&str]) -> Parsed<Server> {
    let table = field.table(&[
        "command",
        "directory",
        "env",
        "url",
        "token",
        "private",
        "timeout",
    ])?;
    let refuse = |keys: &[&str], help: &str| match keys.iter().find_map(|key| table.get(key)) {
        Some(key) => Err(key.mistake("is for the other kind of server", help)),
        None => Ok(()),
    };
    let transport = match (table.get("command"), table.get("url")) {
        (Some(words), None) => {
            let help =
                "remove it; to give a command a token, write env.VARIABLE = { token = \"NAME\" }";
            refuse(&["token", "private"], help)?;
            let directory = table.optional("directory", |path| path.path())?;
            Transport::Stdio {
                command: read_command(&words)?,
                directory: directory.unwrap_or_else(|| words.base()),
                env: table.or_default("env", |env| read_env(&env, tokens))?,
            }
        }
        (None, Some(url)) => {
            refuse(
                &["directory", "env"],
                "remove it, or give a `command` in place of `url`",
            )?;
            let url = url.parse(Endpoint::parse)?;
            let token = |name: Field| HttpRule::read_token_for(&name, &url.origin, tokens);
            Transport::Http {
                token: table.optional("token", token)?,
                private: table.or_default("private", |flag| flag.boolean())?,
                url,
            }
        }
        _ => {
            let help = "give command = [\"PROGRAM\", \"ARGUMENT\"], or url = \"https://…\"";
            return Err(field.mistake("needs either `command` or `url`", help));
        }
    };
    let timeout = table.optional("timeout", |field| read_duration(&field))?;
    Ok(Server {
        transport,
        timeout: timeout.unwrap_or(DEFAULT_TIMEOUT),
    })
}

fn read_env(field: &Field, tokens: &[&str]) -> Parsed<BTreeMap<String, ServerVariable>> {
    let variable = |(name, field): (&str, Field)| {
        let name =
            parse_name(name).map_err(|invalid| field.mistake(invalid.problem, invalid.help))?;
        if !field.value().is_table() {
            return Ok((name, ServerVariable::Literal(field.string()?.to_owned())));
        }
        let table = field.table(&["from", "token"])?;
        let value = match (table.get("from"), table.get("token")) {
            (Some(from), None) => ServerVariable::Inherited {
                from: from.parse(parse_name)?,
            },
            (None, Some(token)) => ServerVariable::Token {
                token: read_token_name(&token, tokens)?,
            },
            _ => return Err(field.mistake("needs either `from` or `token`", "give one of the two")),
        };
        Ok((name, value))
    };
    field.open_table()?.fields().map(variable).collect()
}
