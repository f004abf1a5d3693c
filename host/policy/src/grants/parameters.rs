//! `[parameters]`: filling each `${name}` into the strings of a policy that has been parsed as TOML.
//!
//! So a value can add no key or rule. Nor can it bring a wildcard, or lead out of the place that the
//! text around it names.

use crate::{
    error::{Error, ErrorKind, Result},
    http::HEADS,
    reader::{Field, Mistake, Parsed},
    text,
};
use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};
use toml::{
    Spanned,
    de::{DeTable, DeValue},
};

/// Of all that parameters add to one policy.
const MAX_BYTES: usize = 4 << 20;

#[derive(Default)]
pub(super) struct Filled {
    pub(super) values: BTreeMap<String, String>,
    /// The places of the strings that start with a value which the caller gave.
    pub(super) given_at: BTreeSet<usize>,
    added_bytes: usize,
}

/// Takes `[parameters]` out of `policy`, and puts their values in the rest.
pub(super) fn substitute(
    policy: &mut DeTable,
    given: &BTreeMap<String, String>,
    show: &dyn Fn(Mistake) -> Error,
) -> Result<Filled> {
    let declared = DeTable::from_iter(policy.remove_entry("parameters"));
    let declared = Spanned::new(0..0, DeValue::Table(declared));
    let declared = read(&Field::root(&declared, &|_| PathBuf::new())).map_err(show)?;
    if let Some(unknown) = given.keys().find(|name| !declared.contains_key(*name)) {
        let help = match text::closest(unknown, declared.keys().map(String::as_str)) {
            Some(likely) => format!("did you mean `{likely}`?"),
            None => "declare it under [parameters], or leave it out".to_owned(),
        };
        let message = format!("the policy has no parameter `{}`", text::inert(unknown));
        return Err(Error::new(ErrorKind::Policy, message).with_help(help));
    }
    let mut filled = Filled::default();
    for (name, default) in declared {
        let value = given.get(&name).cloned().map_or(default, Ok);
        filled.values.insert(name, value.map_err(show)?);
    }
    for (table, value) in policy
        .iter_mut()
        .filter(|_| !filled.values.is_empty())
        .collect::<Vec<_>>()
    {
        filled.fill(value, table.get_ref(), given).map_err(show)?;
    }
    Ok(filled)
}

/// Each parameter with its default, or with the mistake that it is to have no value.
fn read(root: &Field) -> Parsed<BTreeMap<String, Parsed<String>>> {
    let table = root.open_table()?;
    let table = table.optional("parameters", |field| field.open_table())?;
    let declare = |(name, field): (&str, Field)| {
        if name.is_empty() || !name.chars().all(is_plain) {
            return Err(field.mistake("is not a name", "use only letters, digits and _-."));
        } else if !field.value().is_table() {
            let help = format!("write {name} = {{}}, or {name} = {{ default = \"…\" }}");
            return Err(field.wrong_type("a table", help));
        }
        let default = field.table(&["default"])?;
        let default = default.optional("default", |value| Ok(value.string()?.to_owned()))?;
        let help = format!("give it one with --set {name}=VALUE, or give it a `default`");
        let missing = || field.mistake("has no value", help);
        Ok((name.to_owned(), default.ok_or_else(missing)))
    };
    table
        .iter()
        .flat_map(|it| it.fields())
        .map(declare)
        .collect()
}

impl Filled {
    /// `key` is the dotted name of `value`.
    fn fill(
        &mut self,
        value: &mut Spanned<DeValue>,
        key: &str,
        given: &BTreeMap<String, String>,
    ) -> Parsed<()> {
        let span = value.span();
        let written = match value.get_mut() {
            DeValue::Array(items) => {
                return items
                    .iter_mut()
                    .try_for_each(|item| self.fill(item, key, given));
            }
            DeValue::Table(table) => {
                return table.iter_mut().try_for_each(|(inner, value)| {
                    self.fill(value, &format!("{key}.{}", inner.get_ref()), given)
                });
            }
            DeValue::String(written) => written,
            _ => return Ok(()),
        };
        let mut pieces = written.split("${");
        let mut result = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let named = piece.split_once('}');
            let Some((name, value, rest)) =
                named.and_then(|(name, rest)| Some((name, self.values.get(name)?, rest)))
            else {
                result.extend(["${", piece]);
                continue;
            };
            self.added_bytes += value.len();
            let is_all = written.len() == name.len() + "${}".len();
            let too_much = (self.added_bytes > MAX_BYTES).then_some("less than 4MiB in all");
            if let Some(needed) = too_much.or(objection(key, [&result, value, rest], is_all)) {
                return Err(Mistake {
                    span,
                    message: format!("the parameter `{name}` cannot be \"{value}\" in `{key}`"),
                    help: format!("give it {needed}"),
                });
            }
            if result.is_empty() && given.contains_key(name) {
                self.given_at.insert(span.start);
            }
            result.extend([value, rest]);
        }
        *written = result.into();
        Ok(())
    }
}

/// What `value` would have to be, if it could change the meaning of the text around it at `key`.
fn objection(key: &str, [before, value, after]: [&str; 3], is_all: bool) -> Option<&'static str> {
    let is_first = before.is_empty();
    // The text around it may finish a name that the value starts, or start one.
    let (start, end) = (before.rsplit('/').next(), after.split('/').next());
    let names = [start.unwrap_or_default(), value, end.unwrap_or_default()].concat();
    let climbs = [value, &names]
        .iter()
        .any(|it| it.split(['/', '\\']).any(|name| name == ".."));
    let leads_away =
        || climbs || value != value.trim() || value.split('/').all(|name| matches!(name, "" | "."));
    // A pattern of branches may start with this, which then counts for nothing.
    let is_dropped = before.len() + value.len() <= HEADS.len()
        && [before, value, after].concat().starts_with(HEADS);
    let is_pattern = value.contains(['*', '?', '[', ']', '{', '}', '!', '\\', '%', ';']);
    match Vec::from_iter(key.split('.'))[..] {
        ["env", ..] | ["mcp", _, "env", ..] => None,
        [.., "host" | "url"] if is_all => value.contains('*').then_some("no wildcard"),
        [.., "host" | "url"] => {
            (value.is_empty() || value.contains("..") || !value.chars().all(is_plain))
                .then_some("only letters, digits and _-.")
        }
        [.., "push"] if is_dropped => Some("a branch's name"),
        [.., "command" | "revoke"] if !is_first => climbs.then_some("no `..`"),
        ["packages", "python" | "npm"] if !is_all => (value.is_empty()
            || !value.chars().all(is_plain))
        .then_some("only letters, digits and _-."),
        [.., "paths" | "push" | "hide" | "protect"] => (is_pattern || leads_away())
            .then_some("a name or a path, with no wildcard, escape or `..`"),
        [.., "path" | "mount" | "file" | "directory" | "lock"] if is_first => {
            value.trim().is_empty().then_some("a path")
        }
        [.., "path" | "mount" | "file" | "directory" | "lock"] => {
            leads_away().then_some("a name or a path, with no `..`")
        }
        _ => None,
    }
}

fn is_plain(c: char) -> bool {
    c.is_ascii_alphanumeric() || "_-.".contains(c)
}
