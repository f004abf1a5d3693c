//! `extends`: making one policy of several texts.
//!
//! The texts are joined as TOML values, before any table is read. Each value keeps its place, counted
//! as if the texts stood one after another. That gives a mistake its line, and a path its directory.

use super::{Grants, parameters, parse};
use crate::{
    error::{Error, Result},
    reader::{Field, Mistake, Parsed},
    settings::read_version,
};
use serde::Serialize;
use std::{
    collections::BTreeMap,
    ops::Range,
    path::{Path, PathBuf},
};
use toml::{
    Spanned,
    de::{DeTable, DeValue},
};

const MAX_FILES: usize = 32;
/// What a later text has in these comes after what an earlier one has.
#[rustfmt::skip]
const LISTS: [&str; 8] = [
    "dir", "http", "tool", "command", "program.sha256", "packages.python", "packages.npm", "packages.accepts",
];

/// The text of one policy.
pub struct PolicyText {
    /// Stands for it in errors.
    pub name: String,
    pub text: String,
    /// Where its relative paths start.
    pub base: PathBuf,
    /// Its file as it was named, and its real path. No guest may change it.
    pub file: Option<(PathBuf, PathBuf)>,
}

/// What a policy can draw on beside its own text.
pub struct Surroundings<'a> {
    pub parameters: &'a BTreeMap<String, String>,
    /// Where a relative path starts that is given as a parameter.
    pub working_dir: &'a Path,
    /// Reads a file that `extends` names.
    pub read: &'a dyn Fn(&Path) -> Result<PolicyText>,
}

/// Where one rule or setting stands.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
#[warn(missing_docs)]
pub struct RuleOrigin {
    /// Such as `[[http]] api.github.com` or `limits.memory`.
    pub rule: String,
    /// The policy's file, or the word `policy` for one that was given as text.
    pub file: String,
    /// Counted from 1.
    pub line: usize,
}

/// The texts in the order in which they count, each with the place at which it starts.
#[derive(Default)]
struct Texts(Vec<(usize, PolicyText)>);

pub(super) fn compose(mut top: PolicyText, around: &Surroundings) -> Result<Grants> {
    top.normalize();
    let mut texts = Texts::default();
    texts.add(top, &mut Vec::new(), around)?;
    let show = |mistake| texts.show(mistake);
    let mut joined = DeTable::new();
    for (start, PolicyText { text, name, .. }) in &texts.0 {
        let own = parse::parse_toml(text).map_err(|mistake| mistake.show(text, name))?;
        if let DeValue::Table(mut own) = moved(own, *start).into_inner() {
            own.remove("extends");
            join(&mut joined, own, "");
        }
    }
    let filled = parameters::substitute(&mut joined, around.parameters, &show)?;
    let base_at = |place: usize| match filled.given_at.contains(&place) {
        true => around.working_dir.to_owned(),
        false => texts.at(place).1.base.clone(),
    };
    let root = Spanned::new(0..0, DeValue::Table(joined));
    let root = Field::root(&root, &base_at);
    let grants = parse::read_grants(&root).map_err(show)?;
    let files = texts.0.iter().filter_map(|(_, text)| text.file.clone());
    Ok(Grants {
        files: files.map(|(named, _)| named).collect(),
        origins: match texts.0.len() {
            1 => Vec::new(),
            _ => texts.origins(&root),
        },
        parameters: filled.values,
        ..grants
    })
}

impl PolicyText {
    /// TOML allows no lone carriage return. In a text without a line feed, each can only be meant as
    /// the end of a line.
    fn normalize(&mut self) {
        if !self.text.contains('\n') {
            self.text = self.text.replace('\r', "\n");
        }
    }

    /// Where it is not TOML, or has something at the top that no policy has.
    fn first_line_of_no_policy(&self) -> Option<usize> {
        let place = match parse::parse_toml(&self.text).map(Spanned::into_inner) {
            Ok(DeValue::Table(table)) => {
                let foreign = table.iter().filter(|(key, value)| match &**key.get_ref() {
                    "version" | "extends" => false,
                    key => !parse::TABLES.contains(&key) || value.get_ref().is_str(),
                });
                foreign.map(|(key, _)| key.span().start).min()?
            }
            other => other.err()?.span.start,
        };
        Some(
            1 + self
                .text
                .bytes()
                .take(place)
                .filter(|byte| *byte == b'\n')
                .count(),
        )
    }
}

impl Texts {
    /// Adds what `own` extends, and then `own`. `chain` has the real paths of those that led to it.
    fn add(
        &mut self,
        own: PolicyText,
        chain: &mut Vec<PathBuf>,
        around: &Surroundings,
    ) -> Result<()> {
        let show = |mistake: Mistake| mistake.show(&own.text, &own.name);
        let (value, base_at) = (parse::parse_toml(&own.text), |_| own.base.clone());
        let value = value.map_err(show)?;
        chain.extend(own.file.iter().map(|(_, real)| real.clone()));
        for field in extended_by(&Field::root(&value, &base_at)).map_err(show)? {
            let refuse = |problem: &str, help: &str| show(field.mistake(problem, help));
            let mut other = (around.read)(&field.path().map_err(show)?).map_err(|error| {
                let cause = error.to_string();
                refuse(
                    &format!("fails: {}", cause.lines().next().unwrap_or_default()),
                    "give the path of a policy; a relative one starts at this file",
                )
            })?;
            let is_it = |real: &PathBuf| other.file.as_ref().is_some_and(|it| it.1 == *real);
            let mut known = self.0.iter().filter_map(|(_, text)| text.file.as_ref());
            if chain.iter().any(is_it) {
                return Err(refuse(
                    &format!("makes a cycle, since {} leads here", other.name),
                    "move what they share into a file that extends neither",
                ));
            } else if known.any(|(_, real)| is_it(real)) {
                continue;
            } else if self.0.len() + chain.len() >= MAX_FILES {
                return Err(refuse(
                    &format!("makes a policy of over {MAX_FILES} files"),
                    "join some of them",
                ));
            }
            other.normalize();
            // It may be any file of the host, such as a token's, so an error must not quote it.
            if let Some(line) = other.first_line_of_no_policy() {
                return Err(refuse(
                    &format!("is no policy, at line {line} of {}", other.name),
                    "correct the path, or give that file to `wasmhost check --policy` to see why",
                ));
            }
            self.add(other, chain, around)?;
        }
        chain.truncate(chain.len() - usize::from(own.file.is_some()));
        let end = |(start, last): &(usize, PolicyText)| start + last.text.len() + 1;
        self.0.push((self.0.last().map_or(0, end), own));
        Ok(())
    }

    fn at(&self, place: usize) -> &(usize, PolicyText) {
        &self.0[self.0.partition_point(|(start, _)| *start <= place) - 1]
    }

    fn show(&self, mistake: Mistake) -> Error {
        let (start, PolicyText { text, name, .. }) = self.at(mistake.span.start);
        let span = mistake.span.start - start..mistake.span.end - start;
        Mistake { span, ..mistake }.show(text, name)
    }

    /// Each entry of a list of tables, and each key of another table, in the order of the texts.
    fn origins(&self, root: &Field) -> Vec<RuleOrigin> {
        let mut found = Vec::new();
        for (table, field) in root.open_table().iter().flat_map(|it| it.fields()) {
            for entry in field.items().iter().flat_map(Field::open_table) {
                let subject = ["name", "host", "path"]
                    .iter()
                    .find_map(|key| entry.get(key));
                match subject.filter(|_| LISTS.contains(&table)) {
                    Some(subject) => {
                        let text = subject.string().unwrap_or_default();
                        found.push((subject.place(), format!("[[{table}]] {text}")));
                    }
                    None => found.extend(entry.fields().flat_map(|(key, field)| {
                        let places = field.items().into_iter().map(|item| item.place());
                        places.map(move |place| (place, format!("{table}.{key}")))
                    })),
                }
            }
        }
        found.sort();
        found.dedup_by(|a, b| {
            a.1 == b.1 && self.at(a.0).0 == self.at(b.0).0 && !a.1.starts_with('[')
        });
        let (mut counted, mut line) = (0, 1);
        let locate = |(place, rule): (usize, String)| {
            let (start, PolicyText { text, name, .. }) = self.at(place);
            if counted < *start {
                (counted, line) = (*start, 1);
            }
            line += text[counted - start..place - start].matches('\n').count();
            counted = place;
            let file = name.clone();
            RuleOrigin { rule, file, line }
        };
        found.into_iter().map(locate).collect()
    }
}

fn extended_by<'a>(root: &Field<'a>) -> Parsed<Vec<Field<'a>>> {
    let table = root.open_table()?;
    // First, because a newer format explains any other mistake.
    table.optional("version", read_version)?;
    table.or_default("extends", |list| Ok(list.items()))
}

/// A key of a table replaces the same key of an earlier text, so a token or a server does so whole.
fn join<'a>(earlier: &mut DeTable<'a>, later: DeTable<'a>, above: &str) {
    for (key, value) in later {
        let name = format!("{above}{}", key.get_ref());
        let Some(known) = earlier.get_mut(&**key.get_ref()) else {
            earlier.insert(key, value);
            continue;
        };
        let span = value.span();
        if LISTS.contains(&&*name) {
            let items = [known.clone(), value].into_iter().flat_map(items_of);
            *known = Spanned::new(span, DeValue::Array(items.collect()));
            continue;
        }
        match (known.get_mut(), value.into_inner()) {
            (DeValue::Table(known), DeValue::Table(later)) if above.is_empty() => {
                join(known, later, &format!("{name}."))
            }
            (_, value) => *known = Spanned::new(span, value),
        }
    }
}

fn items_of(value: Spanned<DeValue<'_>>) -> Vec<Spanned<DeValue<'_>>> {
    match value.get_ref() {
        DeValue::Array(items) => items.to_vec(),
        _ => vec![value],
    }
}

fn moved(value: Spanned<DeValue<'_>>, by: usize) -> Spanned<DeValue<'_>> {
    let shift = |span: Range<usize>| span.start + by..span.end + by;
    let span = shift(value.span());
    let value = match value.into_inner() {
        DeValue::Table(table) if by > 0 => {
            let entries = table.into_iter().map(|(key, value)| {
                let key = Spanned::new(shift(key.span()), key.into_inner());
                (key, moved(value, by))
            });
            DeValue::Table(entries.collect())
        }
        DeValue::Array(items) if by > 0 => {
            DeValue::Array(items.into_iter().map(|item| moved(item, by)).collect())
        }
        other => other,
    };
    Spanned::new(span, value)
}
