//! From TOML text to [`Grants`].

use super::{
    ApprovalSettings, AuditSettings, ChangeSettings, CommitMode, Grants, Limits, Payloads, ProgramPins,
    SubtaskSettings, ToolGrant, Version, dirs, env,
    http::HttpRule,
    reader::{Field, Invalid, Mistake, Parsed},
    tokens,
};
use crate::{Error, ErrorKind, Result};
use serde::Serialize;
use serde_json::Value;
use std::{borrow::Cow, path::Path};
use toml::{
    Spanned,
    de::{DeTable, DeValue},
};

pub(super) const TABLES: [&str; 12] = [
    "version", "program", "limits", "env", "dir", "changes", "http", "token", "tool", "approval", "subtasks",
    "audit",
];

/// `file` names the text in errors, and relative paths start at `base`.
pub(super) fn parse(text: &str, file: &str, base: &Path) -> Result<Grants> {
    // TOML has no lone carriage return, so where no line ends any other way they can only be line ends.
    let text = &if text.contains('\n') { Cow::Borrowed(text) } else { text.replace('\r', "\n").into() };
    let grants = parse_toml(text).and_then(|root| read_grants(&Field::root(&root), base));
    grants.map_err(|mistake| mistake.show(text, file))
}

pub(super) fn parse_toml(text: &str) -> Parsed<Spanned<DeValue<'_>>> {
    let table = DeTable::parse(text).map_err(|error| syntax_mistake(&error, text))?;
    Ok(Spanned::new(table.span(), DeValue::Table(table.into_inner())))
}

/// Values go through text too, so that one parser decides what every policy means.
pub(super) fn value_to_toml(value: &impl Serialize) -> Result<String> {
    let wrong = |cause: &dyn std::fmt::Display| {
        Error::new(ErrorKind::Policy, format!("this value is not a policy: {cause}"))
            .with_help("pass a map of the policy's tables, such as {\"limits\": {\"timeout\": \"5s\"}}")
    };
    let mut value = serde_json::to_value(value).map_err(|cause| wrong(&cause))?;
    if !value.is_object() {
        return Err(wrong(&"it is not a map"));
    }
    drop_null_keys(&mut value);
    toml::to_string(&value).map_err(|cause| wrong(&cause))
}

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

fn read_grants(root: &Field, base: &Path) -> Parsed<Grants> {
    // First, because a newer format explains any unknown key.
    let version = root.open_table()?.or_default("version", read_version)?;
    let table = root.table(&TABLES)?;
    let tokens = table.or_default("token", |field| tokens::read(&field, base))?;
    Ok(Grants {
        version,
        program: table.or_default("program", read_program)?,
        limits: table.or_default("limits", |field| Limits::default().overridden_by(&field))?,
        env: table.or_default("env", |field| env::read(&field, &tokens))?,
        dirs: table
            .or_default("dir", |field| dirs::read(&field, base, |written, _| dirs::default_mount(written)))?,
        changes: table.or_default("changes", read_changes)?,
        http: table.or_default("http", |field| field.list(|rule| HttpRule::read(&rule, &tokens)))?,
        audit: table.or_default("audit", read_audit)?,
        tools: table.or_default("tool", |field| field.list(|tool| ToolGrant::read(&tool)))?,
        approval: table.or_default("approval", |field| ApprovalSettings::read(&field))?,
        subtasks: table.or_default("subtasks", read_subtasks)?,
        tokens,
        file: None,
        parent: None,
    })
}

pub(super) fn read_version(field: Field) -> Parsed<Version> {
    match field.whole_number()? {
        1 => Ok(Version(1)),
        other => Err(field.mistake(
            format!("is {other}, but this wasmhost reads version 1"),
            "write version = 1, or upgrade wasmhost",
        )),
    }
}

pub(super) fn read_program(field: Field) -> Parsed<ProgramPins> {
    let table = field.table(&["sha256"])?;
    let sha256 = table.optional("sha256", |pins| pins.filled_list(|pin| pin.parse(parse_digest)))?;
    Ok(ProgramPins { sha256 })
}

fn parse_digest(text: &str) -> Result<String, Invalid> {
    let text = text.trim().to_ascii_lowercase();
    let digest = text.strip_prefix("sha256:").unwrap_or(&text);
    if digest.len() != 64 || !digest.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Err(Invalid::new(
            "is not a SHA-256 digest",
            "paste the 64 hex digits that `sha256sum PROGRAM` prints",
        ));
    }
    Ok(digest.to_owned())
}

pub(super) fn read_changes(field: Field) -> Parsed<ChangeSettings> {
    use CommitMode::{Always, Never, OnSuccess, Review};
    let modes = [("on-success", OnSuccess), ("always", Always), ("review", Review), ("never", Never)];
    let commit = field.table(&["commit"])?.or_default("commit", |mode| mode.choice(&modes))?;
    Ok(ChangeSettings { commit })
}

pub(super) fn read_audit(field: Field) -> Parsed<AuditSettings> {
    let kinds = [("digest", Payloads::Digest), ("full", Payloads::Full)];
    let payloads = field.table(&["payloads"])?.or_default("payloads", |kind| kind.choice(&kinds))?;
    Ok(AuditSettings { payloads })
}

pub(super) fn read_subtasks(field: Field) -> Parsed<SubtaskSettings> {
    Ok(SubtaskSettings { max: Some(field.table(&["max"])?.or_default("max", |max| max.whole_number())?) })
}

fn syntax_mistake(error: &toml::de::Error, text: &str) -> Mistake {
    let span = error.span().unwrap_or(0..0);
    let line_start = text[..text.floor_char_boundary(span.start)].rfind('\n').map_or(0, |at| at + 1);
    let line = text[line_start..].lines().next().unwrap_or_default();
    let help = if line.contains(['“', '”', '‘', '’']) {
        "replace the curly quotes with straight ones (\")"
    } else if line
        .contains(|c: char| (c.is_whitespace() && !c.is_ascii()) || matches!(c, '\u{200b}' | '\u{feff}'))
    {
        "the line has an invisible character or a no-break space: retype it"
    } else if line.starts_with("```") {
        "remove the Markdown fence (the ``` lines) around the policy"
    } else if error.message().contains("duplicate") {
        "give each key and [table] once; only [[dir]], [[http]] and [[tool]] repeat, in double brackets"
    } else if line.contains('\\') {
        "put text that has backslashes in 'single quotes'"
    } else {
        "a policy is TOML: [table] headings, then key = \"value\" lines, with text in double quotes"
    };
    Mistake { span, message: format!("invalid TOML: {}", error.message()), help: help.to_owned() }
}
