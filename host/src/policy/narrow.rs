//! A sub-task's policy: written by a guest, in its own terms, and never wider than its own.
//!
//! What asks for more is refused here. Each decision for the sub-task is also put to its parent's policy,
//! so that a slip in comparing two rules cannot widen anything.

use super::{
    CommitMode, Denial, Flow, Grants, Limit, Policy, TokenGrant, ToolGrant, dirs, env,
    http::HttpRule,
    parse::{self, TABLES},
    reader::{Field, Mistake, Table},
};
use crate::Error;
use std::{collections::BTreeMap, path::Path};

/// A guest wrote the text, so what it costs to read has to be small.
const MAX_BYTES: usize = 64 << 10;
const MAX_ENTRIES: usize = 64;
const MAX_PATTERNS: usize = 128;
const MAX_PATTERN_BYTES: usize = 256;
const MAX_PATTERN_SLASHES: usize = 16;
const MAX_JSON_DEPTH: usize = 6;
const NAME: &str = "sub-task policy";

/// Why a sub-task does not start.
#[derive(Debug)]
pub(crate) enum NotStarted {
    Denied(Denial),
    /// Fit for the guest to read.
    Invalid(String),
}

pub(super) enum Rejected {
    /// What was asked for, and why it is more than the parent has.
    Wider(String, String),
    Mistaken(Mistake),
}

pub(super) type Narrowed<T> = Result<T, Rejected>;

impl Policy {
    /// Reads TOML or JSON as the policy of a sub-task. Its directories are checked by [`FileRules::narrow`].
    ///
    /// [`FileRules::narrow`]: super::FileRules::narrow
    pub(crate) fn narrow(&self, text: &str) -> Result<Self, NotStarted> {
        if text.len() > MAX_BYTES {
            return Err(NotStarted::Invalid(format!("the {NAME} is larger than 64KiB")));
        }
        let text = &if text.trim_start().starts_with('{') { json_to_toml(text)? } else { text.to_owned() };
        let root = parse::parse_toml(text).map_err(|mistake| mistake.show(text, NAME))?;
        match read(self.grants(), &Field::root(&root)) {
            Ok(grants) => Ok(Self::new(Grants { parent: Some(self.clone()), ..grants })),
            Err(rejected) => Err(rejected.explain(text)),
        }
    }
}

impl Rejected {
    /// `text` is the policy that a mistake is in.
    pub(super) fn explain(self, text: &str) -> NotStarted {
        match self {
            Self::Wider(asked, reason) => NotStarted::wider(&asked, &reason),
            Self::Mistaken(mistake) => mistake.show(text, NAME).into(),
        }
    }
}

impl NotStarted {
    pub(super) fn wider(asked: &str, reason: &str) -> Self {
        Self::Denied(Denial::guarded(format!("give a sub-task {asked}"), reason))
    }
}

impl From<Error> for NotStarted {
    fn from(error: Error) -> Self {
        Self::Invalid(error.to_string())
    }
}

impl From<Denial> for NotStarted {
    fn from(denial: Denial) -> Self {
        Self::Denied(denial)
    }
}

impl From<Mistake> for Rejected {
    fn from(mistake: Mistake) -> Self {
        Self::Mistaken(mistake)
    }
}

pub(super) fn require(holds: bool, asked: impl Into<String>, reason: impl Into<String>) -> Narrowed<()> {
    if holds { Ok(()) } else { Err(Rejected::Wider(asked.into(), reason.into())) }
}

fn json_to_toml(text: &str) -> Result<String, NotStarted> {
    let value: serde_json::Value = serde_json::from_str(text)
        .map_err(|cause| NotStarted::Invalid(format!("the {NAME} is not valid JSON: {cause}")))?;
    // TOML repeats a key in the heading of every table below it.
    let toml = is_modest(&value, MAX_JSON_DEPTH).then(|| parse::value_to_toml(&value)).transpose()?;
    toml.filter(|toml| toml.len() <= 4 * MAX_BYTES)
        .ok_or_else(|| NotStarted::Invalid(format!("the {NAME} is too deep or too large")))
}

fn is_modest(value: &serde_json::Value, depth: usize) -> bool {
    let items = value.as_array().into_iter().flatten().map(|item| ("", item));
    let members = value.as_object().into_iter().flatten().map(|(key, member)| (key.as_str(), member));
    depth > 0 && items.chain(members).all(|(key, inner)| key.len() <= 128 && is_modest(inner, depth - 1))
}

fn read(parent: &Grants, root: &Field) -> Narrowed<Grants> {
    let version = root.open_table()?.or_default("version", parse::read_version)?;
    let table = root.table(&TABLES)?;
    check_size(&table)?;
    refuse_host_terms(&table)?;

    let tokens = read_tokens(parent, &table)?;
    let working_dir = Path::new(parent.dirs.first().map_or("/", |grant| &grant.mount));
    let child = Grants {
        version,
        program: table.or_default("program", parse::read_program)?,
        limits: table
            .optional("limits", |field| parent.limits.overridden_by(&field))?
            .unwrap_or(parent.limits),
        env: table.or_default("env", |field| env::read(&field, &tokens))?,
        dirs: table.or_default("dir", |field| {
            dirs::read(&field, working_dir, |_, path| path.display().to_string())
        })?,
        changes: table.or_default("changes", parse::read_changes)?,
        http: table.or_default("http", |field| field.list(|rule| HttpRule::read(&rule, &tokens)))?,
        tools: table.or_default("tool", |field| field.list(|tool| ToolGrant::read(&tool)))?,
        approval: parent.approval.for_subtask(),
        subtasks: table.or_default("subtasks", parse::read_subtasks)?,
        audit: table.optional("audit", parse::read_audit)?.unwrap_or(parent.audit),
        tokens,
        file: None,
        parent: None,
    };
    if let Some(field) = table.get("changes").filter(|_| child.changes.commit == CommitMode::Review) {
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

fn compare(parent: &Grants, child: &Grants) -> Narrowed<()> {
    for limit in Limit::all() {
        let (asked, held) = (child.limits.show(limit), parent.limits.show(limit));
        require(
            child.limits.get(limit) <= parent.limits.get(limit),
            format!("limits.{limit} of {asked}"),
            format!("its parent's is {held}"),
        )?;
    }
    for rule in &child.http {
        rule.require_within(&parent.http, parent.parent.is_some())?;
    }
    for ToolGrant { name, flow, .. } in &child.tools {
        require(
            parent.decide_tool(name, false, &[]).is_ok(),
            format!("the tool {name}"),
            "its parent has no such grant",
        )?;
        flow.require_within(&format!("the tool {name}"), |mark| {
            parent.decide_tool(name, false, std::slice::from_ref(mark)).is_ok()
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
    for pin in child.program.sha256.iter().flatten() {
        require(
            parent.decide_program("", pin).is_ok(),
            format!("the program {pin}"),
            "its parent's policy does not pin it",
        )?;
    }
    let (asked, held) = (child.subtasks.max(), parent.subtasks.max());
    require(asked <= held, format!("subtasks.max of {asked}"), format!("its parent's is {held}"))?;
    require(
        child.audit.payloads == parent.audit.payloads,
        "an audit.payloads of its own",
        "the operator decides what is logged",
    )
}

/// The parent's tokens that a rule or a table names, each narrowed by its table.
fn read_tokens(parent: &Grants, table: &Table) -> Narrowed<BTreeMap<String, TokenGrant>> {
    let in_rules =
        values_of(table, "http", "token").into_iter().filter_map(|name| Some((name.value().as_str()?, None)));
    let tables = table.optional("token", |field| field.open_table())?;
    let mut tokens = BTreeMap::new();
    for (name, field) in
        in_rules.chain(tables.iter().flat_map(Table::fields).map(|(name, field)| (name, Some(field))))
    {
        let absent =
            || Rejected::Wider(format!("the token {name}"), "its parent has no such token".to_owned());
        tokens.insert(
            name.to_owned(),
            parent.tokens.get(name).ok_or_else(absent)?.narrow(name, field.as_ref())?,
        );
    }
    Ok(tokens)
}

fn refuse_host_terms(table: &Table) -> Narrowed<()> {
    require(
        table.get("approval").is_none(),
        "an [approval] table",
        "the operator decides how a person is asked",
    )?;
    for path in values_of(table, "dir", "path").iter().filter_map(|path| path.value().as_str()) {
        let is_plain = !Path::new(path).starts_with("~") && path.split('/').all(|name| name != "..");
        require(
            is_plain,
            format!("the directory {path}"),
            "a path must be one of its parent's own, with no `~` or `..`",
        )?;
    }
    for (name, value) in table.optional("env", |field| field.open_table())?.iter().flat_map(Table::fields) {
        require(
            !value.value().is_table(),
            format!("env.{name} from the host's environment"),
            "only values can be passed on",
        )?;
    }
    Ok(())
}

fn check_size(table: &Table) -> Narrowed<()> {
    for (key, lists) in [
        ("dir", &["hide", "protect", "label", "accepts"][..]),
        ("http", &["paths", "methods", "label", "accepts"]),
        ("tool", &["label", "accepts"]),
    ] {
        let Some(field) = table.get(key) else { continue };
        let patterns: Vec<Field> =
            lists.iter().flat_map(|list| values_of(table, key, list)).flat_map(|list| list.items()).collect();
        if (key != "tool" && field.items().len() > MAX_ENTRIES) || patterns.len() > MAX_PATTERNS {
            return Err(field
                .mistake(
                    "is too long",
                    format!("give at most {MAX_ENTRIES} entries, with {MAX_PATTERNS} patterns in all"),
                )
                .into());
        }
        let is_long =
            |text: &str| text.len() > MAX_PATTERN_BYTES || text.matches('/').count() > MAX_PATTERN_SLASHES;
        if let Some(long) = patterns.iter().find(|pattern| pattern.value().as_str().is_some_and(is_long)) {
            return Err(long
                .mistake(
                    "is too long",
                    format!("use at most {MAX_PATTERN_BYTES} bytes and {MAX_PATTERN_SLASHES} slashes"),
                )
                .into());
        }
    }
    Ok(())
}

/// The value of `key` in each `[[entries]]` that has one.
fn values_of<'a>(table: &Table<'a>, entries: &str, key: &str) -> Vec<Field<'a>> {
    let entries = table.get(entries).map(|field| field.items()).unwrap_or_default();
    entries.iter().filter_map(|entry| entry.open_table().ok()?.get(key)).collect()
}
