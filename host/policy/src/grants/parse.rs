//! From TOML text to [`Grants`].

use super::Grants;
use crate::{
    approval::ApprovalSettings,
    commands, env,
    error::{Error, ErrorKind, Result},
    files,
    http::HttpRule,
    limits::Limits,
    packages::PackageSettings,
    reader::{Field, Mistake, Parsed},
    servers,
    settings::{read_audit, read_changes, read_program, read_subtasks, read_version},
    tokens,
    tools::ToolGrant,
};
use serde::Serialize;
use serde_json::Value;
use toml::{
    Spanned,
    de::{DeTable, DeValue},
};

pub(crate) const TABLES: [&str; 17] = [
    "version",
    "program",
    "limits",
    "env",
    "dir",
    "changes",
    "http",
    "token",
    "tool",
    "command",
    "packages",
    "approval",
    "subtasks",
    "audit",
    "mcp",
    "extends",
    "parameters",
];

pub(crate) fn parse_toml(text: &str) -> Parsed<Spanned<DeValue<'_>>> {
    let table = DeTable::parse(text).map_err(|error| syntax_mistake(&error, text))?;
    Ok(Spanned::new(
        table.span(),
        DeValue::Table(table.into_inner()),
    ))
}

/// A policy that is given as a value, written as TOML. It goes through text so that one parser
/// decides what every policy means.
pub fn value_to_toml(value: &impl Serialize) -> Result<String> {
    let wrong = |cause: &dyn std::fmt::Display| {
        Error::new(
            ErrorKind::Policy,
            format!("this value is not a policy: {cause}"),
        )
        .with_help("pass a map of the policy's tables, such as {\"limits\": {\"timeout\": \"5s\"}}")
    };
    let mut value = serde_json::to_value(value).map_err(|cause| wrong(&cause))?;
    if !value.is_object() {
        return Err(wrong(&"it is not a map"));
    }
    drop_null_keys(&mut value);
    toml::to_string(&value).map_err(|cause| wrong(&cause))
}

/// TOML has no null, so a key that holds one counts as left out.
fn drop_null_keys(value: &mut Value) {
    match value {
        Value::Object(map) => {
            map.retain(|_, value| !value.is_null());
            map.values_mut().for_each(drop_null_keys);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_null_keys),
        _ => {}
    }
}

pub(super) fn read_grants(root: &Field) -> Parsed<Grants> {
    // First, because a newer format explains any unknown key.
    let version = root.open_table()?.or_default("version", read_version)?;
    let table = root.table(&TABLES)?;
    // Before the other tables, because `[env]` and `[[http]]` are checked against the tokens.
    let tokens = table.or_default("token", |field| tokens::read(&field))?;
    let token_names = Vec::from_iter(tokens.keys().map(String::as_str));
    Ok(Grants {
        version,
        program: table.or_default("program", read_program)?,
        limits: table.or_default("limits", |field| Limits::default().overridden_by(&field))?,
        env: table.or_default("env", |field| env::read(&field, &tokens))?,
        dirs: table.or_default("dir", |field| {
            files::read(&field, |written, _| files::default_mount(written))
        })?,
        changes: table.or_default("changes", read_changes)?,
        http: table.or_default("http", |field| {
            field.list(|rule| HttpRule::read(&rule, &token_names))
        })?,
        audit: table.or_default("audit", read_audit)?,
        tools: table.or_default("tool", |field| ToolGrant::read_all(&field))?,
        servers: table.or_default("mcp", |field| servers::read(&field, &token_names))?,
        commands: table.or_default("command", |field| commands::read(&field))?,
        packages: table.optional("packages", |field| PackageSettings::read(&field, None))?,
        approval: table.or_default("approval", |field| ApprovalSettings::read(&field))?,
        subtasks: table.or_default("subtasks", read_subtasks)?,
        tokens,
        ..Grants::default()
    })
}

/// The parser's error, with a repair that is guessed from the offending line.
fn syntax_mistake(error: &toml::de::Error, text: &str) -> Mistake {
    let span = error.span().unwrap_or(0..0);
    let line_start = text[..text.floor_char_boundary(span.start)]
        .rfind('\n')
        .map_or(0, |at| at + 1);
    let line = text[line_start..].lines().next().unwrap_or_default();
    let help = if line.contains(['“', '”', '‘', '’']) {
        "replace the curly quotes with straight ones (\")"
    } else if line.contains(|c: char| {
        (c.is_whitespace() && !c.is_ascii()) || matches!(c, '\u{200b}' | '\u{feff}')
    }) {
        "the line has an invisible character or a no-break space: retype it"
    } else if line.starts_with("```") {
        "remove the Markdown fence (the ``` lines) around the policy"
    } else if error.message().contains("duplicate") {
        "give each key and [table] once; only [[dir]], [[http]], [[tool]] and [[command]] \
         repeat, in double brackets"
    } else if line.contains('\\') {
        "put text that has backslashes in 'single quotes'"
    } else {
        "a policy is TOML: [table] headings, then key = \"value\" lines, with text in double quotes"
    };
    Mistake {
        span,
        message: format!("invalid TOML: {}", error.message()),
        help: help.to_owned(),
    }
}
