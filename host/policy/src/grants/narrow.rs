//! A sub-task's policy: written by a guest, in its own terms, and never wider than its own.
//!
//! What asks for more is refused here. Each decision for the sub-task is also put to its parent's
//! policy, so that a slip in comparing two rules cannot widen anything.

use super::{Grants, Policy, parse, parse::TABLES};
use crate::{
    env, files,
    flow::Flow,
    http::HttpRule,
    limits::{Limit, Limits},
    narrowing::{NAME, Narrowed, NotStarted, Rejected, require},
    packages::PackageSettings,
    reader::{Field, Table},
    settings,
    settings::{AuditSettings, CommitMode, SubtaskSettings},
    tokens::TokenGrant,
    tools::ToolGrant,
};
use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

// A guest wrote the text, so what it costs to read and to match has to be small.
const MAX_BYTES: usize = 64 << 10;
const MAX_ENTRIES: usize = 64;
const MAX_PATTERNS: usize = 128;
const MAX_PATTERN_BYTES: usize = 256;
const MAX_PATTERN_SLASHES: usize = 16;
/// Just enough for the deepest value that a policy has, an item of `token.NAME.mint.scopes`.
const MAX_JSON_DEPTH: usize = 6;

impl Policy {
    /// Reads TOML or JSON as the policy of a sub-task, and refuses one that asks for more than this
    /// policy has. Its directories are not compared here: the caller has to put them to
    /// `FileRules::narrow`.
    pub fn narrow(&self, text: &str) -> Result<Self, NotStarted> {
        if text.len() > MAX_BYTES {
            return Err(NotStarted::Invalid(format!(
                "the {NAME} is larger than 64KiB"
            )));
        }
        let text = &if text.trim_start().starts_with('{') {
            json_to_toml(text)?
        } else {
            text.to_owned()
        };
        let working_dir = self.grants().dirs.first().map_or("/", |grant| &grant.mount);
        let base_at = |_| PathBuf::from(working_dir);
        let root = parse::parse_toml(text).map_err(|mistake| mistake.show(text, NAME))?;
        match read(self.grants(), &Field::root(&root, &base_at)) {
            Ok(grants) => Ok(Self::new(Grants {
                parent: Some(self.clone()),
                ..grants
            })),
            Err(rejected) => Err(rejected.explain(text)),
        }
    }
}

fn json_to_toml(text: &str) -> Result<String, NotStarted> {
    let value: serde_json::Value = serde_json::from_str(text)
        .map_err(|cause| NotStarted::Invalid(format!("the {NAME} is not valid JSON: {cause}")))?;
    // TOML repeats a key in the heading of every table below it, so a small JSON text with long or
    // deep keys could become a huge one.
    let toml = is_modest(&value, MAX_JSON_DEPTH)
        .then(|| parse::value_to_toml(&value))
        .transpose()?;
    toml.filter(|toml| toml.len() <= 4 * MAX_BYTES)
        .ok_or_else(|| NotStarted::Invalid(format!("the {NAME} is too deep or too large")))
}

fn is_modest(value: &serde_json::Value, depth: usize) -> bool {
    let items = value
        .as_array()
        .into_iter()
        .flatten()
        .map(|item| ("", item));
    let members = value
        .as_object()
        .into_iter()
        .flatten()
        .map(|(key, member)| (key.as_str(), member));
    depth > 0
        && items
            .chain(members)
            .all(|(key, inner)| key.len() <= 128 && is_modest(inner, depth - 1))
}

fn read(parent: &Grants, root: &Field) -> Narrowed<Grants> {
    let version = root
        .open_table()?
        .or_default("version", settings::read_version)?;
    let table = root.table(&TABLES)?;
    // Before any table is read, since that compiles its patterns.
    check_size(&table)?;
    refuse_host_terms(&table)?;

    let tokens = read_tokens(parent, &table)?;
    let token_names = Vec::from_iter(tokens.keys().map(String::as_str));
    let child = Grants {
        version,
        program: table.or_default("program", settings::read_program)?,
        limits: table
            .optional("limits", |field| parent.limits.overridden_by(&field))?
            .unwrap_or(parent.limits),
        env: table.or_default("env", |field| env::read(&field, &tokens))?,
        // Paths are the parent guest's own, and by default each is mounted where the parent has it.
        dirs: table.or_default("dir", |field| {
            files::read(&field, |_, path| path.display().to_string())
        })?,
        changes: table.or_default("changes", settings::read_changes)?,
        http: table.or_default("http", |field| {
            field.list(|rule| HttpRule::read(&rule, &token_names))
        })?,
        tools: table.or_default("tool", |field| ToolGrant::read_all(&field))?,
        servers: BTreeMap::new(),
        commands: Vec::new(),
        packages: table.optional("packages", |field| {
            PackageSettings::read(&field, parent.packages.as_ref())
        })?,
        approval: parent.approval.for_subtask(),
        subtasks: table.or_default("subtasks", settings::read_subtasks)?,
        audit: table
            .optional("audit", settings::read_audit)?
            .map_or(parent.audit, |own| AuditSettings {
                replay: own.replay || parent.audit.replay,
                ..own
            }),
        tokens,
        ..Grants::default()
    };
    if let Some(field) = table
        .get("changes")
        .filter(|_| child.changes.commit == CommitMode::Review)
    {
        return Err(field
            .mistake(
                "cannot be held for review",
                "a sub-task's changes become its parent's, and are reviewed with those",
            )
            .into());
    }
    compare(parent, &child)?;
    Ok(child)
}

/// Rejects the first thing that `child` grants and `parent` does not, directories apart.
pub(crate) fn compare(parent: &Grants, child: &Grants) -> Narrowed<()> {
    let Grants {
        version: _,
        program,
        limits,
        // Only values can be passed on, and those are the guest's own.
        env: _,
        // They are compared by their real paths, in `FileRules::narrow`.
        dirs: _,
        // A sub-task's changes only ever become its parent's.
        changes: _,
        http,
        // Each is made from the parent's, by `TokenGrant::narrow`.
        tokens: _,
        tools,
        packages,
        // A sub-task always has its parent's commands and settings.
        commands: _,
        servers: _,
        approval: _,
        subtasks,
        audit,
        files: _,
        origins: _,
        parameters: _,
        parent: _,
    } = child;
    compare_limits(limits, subtasks, parent)?;
    for rule in http {
        rule.require_within(&parent.http, parent.parent.is_some())?;
    }
    for ToolGrant { name, flow, .. } in tools {
        require(
            parent.decide_tool(name, false, &[]).is_ok(),
            format!("the tool {name}"),
            "its parent has no such grant",
        )?;
        flow.require_within(&format!("the tool {name}"), |mark| {
            parent
                .decide_tool(name, false, std::slice::from_ref(mark))
                .is_ok()
        })?;
    }
    if let Some(packages) = packages {
        packages.require_within(parent.packages.as_ref())?;
        packages.flow.require_within("[packages]", |mark| {
            let has_parent = parent.parent.is_some();
            let mut own = parent.packages.iter();
            own.any(|own| own.flow.admits(&mark.label, has_parent))
        })?;
    }
    // The caller reads a report's labels, so a guest must not be able to write text there.
    for label in child.flows().flat_map(Flow::labels) {
        require(
            parent.knows_label(label),
            format!("the label {label}"),
            "no policy above it has that label",
        )?;
    }
    for pin in program.sha256.iter().flatten() {
        require(
            parent.decide_program("", pin).is_ok(),
            format!("the program {pin}"),
            "its parent's policy does not pin it",
        )?;
    }
    require(
        audit.payloads == parent.audit.payloads,
        "an audit.payloads of its own",
        "the operator decides what is logged",
    )?;
    require(
        audit.replay == parent.audit.replay,
        "audit.replay",
        "the operator decides what is recorded",
    )
}

pub(super) fn compare_limits(
    limits: &Limits,
    subtasks: &SubtaskSettings,
    parent: &Grants,
) -> Narrowed<()> {
    for limit in Limit::all() {
        let (asked, held) = (limits.show(limit), parent.limits.show(limit));
        require(
            limits.get(limit) <= parent.limits.get(limit),
            format!("limits.{limit} of {asked}"),
            format!("its parent's is {held}"),
        )?;
    }
    let (asked, held) = (subtasks.max(), parent.subtasks.max());
    require(
        asked <= held,
        format!("subtasks.max of {asked}"),
        format!("its parent's is {held}"),
    )
}

/// The parent's tokens that a rule or a table names, each narrowed by its table.
fn read_tokens(parent: &Grants, table: &Table) -> Narrowed<BTreeMap<String, TokenGrant>> {
    let in_rules = values_of(table, "http", "token")
        .into_iter()
        .filter_map(|name| Some((name.value().as_str()?, None)));
    let tables = table.optional("token", |field| field.open_table())?;
    let mut tokens = BTreeMap::new();
    // The tables come last, so that a token narrowed by one replaces the same token from a rule.
    for (name, field) in in_rules.chain(
        tables
            .iter()
            .flat_map(Table::fields)
            .map(|(name, field)| (name, Some(field))),
    ) {
        let absent = || {
            Rejected::Wider(
                format!("the token {name}"),
                "its parent has no such token".to_owned(),
            )
        };
        tokens.insert(
            name.to_owned(),
            parent
                .tokens
                .get(name)
                .ok_or_else(absent)?
                .narrow(name, field.as_ref())?,
        );
    }
    Ok(tokens)
}

/// Refuses what only an operator may write: how a person is asked, and anything that names the
/// host's own files or variables.
fn refuse_host_terms(table: &Table) -> Narrowed<()> {
    require(
        table.get("approval").is_none(),
        "an [approval] table",
        "the operator decides how a person is asked",
    )?;
    for key in ["mcp", "extends", "parameters"] {
        require(
            table.get(key).is_none(),
            format!("`{key}`"),
            "only an operator's policy has that",
        )?;
    }
    require(
        table.get("command").is_none(),
        "a [[command]]",
        "it has its parent's commands already",
    )?;
    require(
        values_of(table, "packages", "lock").is_empty(),
        "a packages.lock",
        "it has its parent's versions already",
    )?;
    for path in values_of(table, "dir", "path")
        .iter()
        .filter_map(|path| path.value().as_str())
    {
        let is_plain =
            !Path::new(path).starts_with("~") && path.split('/').all(|name| name != "..");
        require(
            is_plain,
            format!("the directory {path}"),
            "a path must be one of its parent's own, with no `~` or `..`",
        )?;
    }
    for (name, value) in table
        .optional("env", |field| field.open_table())?
        .iter()
        .flat_map(Table::fields)
    {
        require(
            !value.value().is_table(),
            format!("env.{name} from the host's environment"),
            "only values can be passed on",
        )?;
    }
    Ok(())
}

/// Bounds the entries and patterns, before they are compiled and compared with the parent's.
fn check_size(table: &Table) -> Narrowed<()> {
    for (key, lists) in [
        ("dir", &["hide", "protect", "label", "accepts"][..]),
        ("http", &["paths", "methods", "push", "label", "accepts"]),
        ("tool", &["label", "accepts"]),
        ("packages", &["accepts"]),
    ] {
        let Some(field) = table.get(key) else {
            continue;
        };
        let patterns: Vec<Field> = lists
            .iter()
            .flat_map(|list| values_of(table, key, list))
            .flat_map(|list| list.items())
            .collect();
        if (key != "tool" && field.items().len() > MAX_ENTRIES) || patterns.len() > MAX_PATTERNS {
            return Err(field
                .mistake(
                    "is too long",
                    format!(
                        "give at most {MAX_ENTRIES} entries, with {MAX_PATTERNS} patterns in all"
                    ),
                )
                .into());
        }
        let is_long = |text: &str| {
            text.len() > MAX_PATTERN_BYTES || text.matches('/').count() > MAX_PATTERN_SLASHES
        };
        if let Some(long) = patterns
            .iter()
            .find(|pattern| pattern.value().as_str().is_some_and(is_long))
        {
            return Err(long
                .mistake(
                    "is too long",
                    format!(
                        "use at most {MAX_PATTERN_BYTES} bytes and {MAX_PATTERN_SLASHES} slashes"
                    ),
                )
                .into());
        }
    }
    Ok(())
}

/// The value of `key` in each `[[entries]]` that has one.
fn values_of<'a>(table: &Table<'a>, entries: &str, key: &str) -> Vec<Field<'a>> {
    let entries = table
        .get(entries)
        .map(|field| field.items())
        .unwrap_or_default();
    entries
        .iter()
        .filter_map(|entry| entry.open_table().ok()?.get(key))
        .collect()
}
