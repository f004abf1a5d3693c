//! Typed access to TOML that remembers where each value stands, so that a mistake can show its
//! line.

use crate::{
    error::{Error, ErrorKind},
    text,
};
use std::{
    ops::Range,
    path::{Path, PathBuf},
};
use toml::{
    Spanned,
    de::{DeTable, DeValue},
};

pub(crate) type Parsed<T> = Result<T, Mistake>;

/// What is wrong, where, and how to repair it.
#[derive(Debug)]
pub(crate) struct Mistake {
    /// The bytes of the policy's text to underline.
    pub(crate) span: Range<usize>,
    pub(crate) message: String,
    pub(crate) help: String,
}

/// Why a piece of text is no valid value, and how to repair it.
#[derive(Debug)]
pub struct Invalid {
    /// Reads on from the name of a key, such as "is not a size".
    pub problem: String,
    pub help: String,
}

impl Invalid {
    pub fn new(problem: impl Into<String>, help: impl Into<String>) -> Self {
        Self {
            problem: problem.into(),
            help: help.into(),
        }
    }
}

/// One value, under its dotted name.
#[derive(Clone)]
pub(crate) struct Field<'a> {
    name: String,
    value: &'a Spanned<DeValue<'a>>,
    base_at: BaseAt<'a>,
}

/// Gives the directory at which a relative path starts, by the place where it stands.
type BaseAt<'a> = &'a dyn Fn(usize) -> PathBuf;

/// A table that has no unknown key.
pub(crate) struct Table<'a> {
    field: Field<'a>,
    entries: &'a DeTable<'a>,
}

impl<'a> Field<'a> {
    pub(crate) fn root(value: &'a Spanned<DeValue<'a>>, base_at: BaseAt<'a>) -> Self {
        Self {
            name: String::new(),
            value,
            base_at,
        }
    }

    pub(crate) fn place(&self) -> usize {
        self.value.span().start
    }

    /// The directory of the policy that it stands in.
    pub(crate) fn base(&self) -> PathBuf {
        (self.base_at)(self.place()).components().collect()
    }

    pub(crate) fn value(&self) -> &'a DeValue<'a> {
        self.value.get_ref()
    }

    /// A mistake at this value. `problem` reads on from the key's name, such as "needs a unit".
    pub(crate) fn mistake(&self, problem: impl AsRef<str>, help: impl Into<String>) -> Mistake {
        let message = format!("`{}` {}", self.name, problem.as_ref());
        Mistake {
            span: self.value.span(),
            message,
            help: help.into(),
        }
    }

    pub(crate) fn wrong_type(&self, expected: &str, help: impl Into<String>) -> Mistake {
        let found = self.value().type_str();
        let article = if found.starts_with(['a', 'i']) {
            "an"
        } else {
            "a"
        };
        self.mistake(format!("must be {expected}, not {article} {found}"), help)
    }

    pub(crate) fn string(&self) -> Parsed<&'a str> {
        self.value()
            .as_str()
            .ok_or_else(|| self.wrong_type("a string", "write it in double quotes"))
    }

    /// A string, turned into a value by `parse`.
    pub(crate) fn parse<T>(&self, parse: impl FnOnce(&'a str) -> Result<T, Invalid>) -> Parsed<T> {
        parse(self.string()?).map_err(|invalid| self.mistake(invalid.problem, invalid.help))
    }

    pub(crate) fn boolean(&self) -> Parsed<bool> {
        let wrong = || self.wrong_type("true or false", "write true or false, without quotes");
        self.value().as_bool().ok_or_else(wrong)
    }

    /// A count of 0 or more, written as an integer, a whole float or a string of digits.
    pub(crate) fn whole_number(&self) -> Parsed<u64> {
        let number = match self.value() {
            DeValue::Integer(n) => u64::from_str_radix(n.as_str(), n.radix()).ok(),
            // TOML takes `1e9` for a float, and so may any number that came through JavaScript.
            DeValue::Float(n) => {
                let whole = |n: &f64| n.fract() == 0.0 && (0.0..u64::MAX as f64).contains(n);
                n.as_str().parse().ok().filter(whole).map(|n: f64| n as u64)
            }
            DeValue::String(digits) => digits.trim().replace('_', "").parse().ok(),
            _ => None,
        };
        number.ok_or_else(|| self.mistake("is not a count", "write a whole number, 0 or more"))
    }

    /// One of a few words, in any case.
    pub(crate) fn choice<T: Copy>(&self, choices: &[(&str, T)]) -> Parsed<T> {
        let names = || choices.iter().map(|(name, _)| *name);
        let all = format!("use one of {}", text::quoted_list(names()));
        let word = self
            .value()
            .as_str()
            .ok_or_else(|| self.wrong_type("a string", &all))?
            .trim();
        let chosen = choices
            .iter()
            .find(|(name, _)| name.eq_ignore_ascii_case(word));
        chosen.map(|(_, value)| *value).ok_or_else(|| {
            let help =
                text::closest(word, names()).map_or(all, |name| format!("did you mean `{name}`?"));
            self.mistake(format!("cannot be \"{word}\""), help)
        })
    }

    /// A host path: `~` is the home directory, and a relative one starts at its policy.
    pub(crate) fn path(&self) -> Parsed<PathBuf> {
        let written = self.string()?;
        if written.is_empty() || written.contains(char::is_control) {
            return Err(self.mistake(
                "is not a path",
                "write one such as \"./data\", with forward slashes",
            ));
        }
        let path = match Path::new(written).strip_prefix("~") {
            Ok(rest) => std::env::home_dir()
                .ok_or_else(|| {
                    self.mistake(
                        "uses `~`, but there is no home directory",
                        "write the whole path",
                    )
                })?
                .join(rest),
            Err(_) => self.base().join(written),
        };
        if path.to_str().is_none() {
            return Err(self.mistake(
                "lies under a name that is not UTF-8",
                "rename that directory",
            ));
        }
        // Drops each `.` and any final slash. A `..` stays, since only the disk can resolve it.
        Ok(path.components().collect())
    }

    /// The items of a list. A lone value counts as a list of one.
    pub(crate) fn items(&self) -> Vec<Field<'a>> {
        let items = match self.value() {
            DeValue::Array(items) => &items[..],
            _ => std::slice::from_ref(self.value),
        };
        items
            .iter()
            .map(|value| Field {
                value,
                ..self.clone()
            })
            .collect()
    }

    pub(crate) fn list<T>(&self, each: impl FnMut(Field<'a>) -> Parsed<T>) -> Parsed<Vec<T>> {
        self.items().into_iter().map(each).collect()
    }

    /// As [`Self::list`], but refuses an empty list, which would silently allow nothing.
    pub(crate) fn filled_list<T>(
        &self,
        each: impl FnMut(Field<'a>) -> Parsed<T>,
    ) -> Parsed<Vec<T>> {
        let items = self.list(each)?;
        if items.is_empty() {
            return Err(self.mistake(
                "is empty, so nothing could match",
                "list what to allow, or remove the key to allow any",
            ));
        }
        Ok(items)
    }

    /// A table with only the keys in `known`.
    pub(crate) fn table(&self, known: &[&str]) -> Parsed<Table<'a>> {
        let table = self.open_table()?;
        let Some(key) = table
            .entries
            .keys()
            .find(|key| !known.contains(&&**key.get_ref()))
        else {
            return Ok(table);
        };
        let name: &str = key.get_ref();
        let help = match text::closest(name, known.iter().copied()) {
            Some(likely) => format!("did you mean `{likely}`?"),
            None => format!(
                "the keys here are {}",
                text::quoted_list(known.iter().copied())
            ),
        };
        Err(Mistake {
            span: key.span(),
            message: format!("unknown key `{name}`"),
            help,
        })
    }

    /// A table whose keys the author chooses.
    pub(crate) fn open_table(&self) -> Parsed<Table<'a>> {
        let wrong = || {
            self.wrong_type(
                "a table",
                format!("write [{}], with its keys on the lines below", self.name),
            )
        };
        Ok(Table {
            field: self.clone(),
            entries: self.value().as_table().ok_or_else(wrong)?,
        })
    }
}

impl<'a> Table<'a> {
    pub(crate) fn get(&self, key: &str) -> Option<Field<'a>> {
        self.entries.get(key).map(|value| self.child(key, value))
    }

    pub(crate) fn optional<T>(
        &self,
        key: &str,
        read: impl FnOnce(Field<'a>) -> Parsed<T>,
    ) -> Parsed<Option<T>> {
        self.get(key).map(read).transpose()
    }

    pub(crate) fn or_default<T: Default>(
        &self,
        key: &str,
        read: impl FnOnce(Field<'a>) -> Parsed<T>,
    ) -> Parsed<T> {
        Ok(self.optional(key, read)?.unwrap_or_default())
    }

    /// The value of `key`. If it is missing, the repair offers `example`, which is TOML.
    pub(crate) fn required(&self, key: &str, example: &str) -> Parsed<Field<'a>> {
        let missing = || {
            self.field
                .mistake(format!("needs `{key}`"), format!("add {key} = {example}"))
        };
        self.get(key).ok_or_else(missing)
    }

    pub(crate) fn fields(&self) -> impl Iterator<Item = (&'a str, Field<'a>)> {
        self.entries
            .iter()
            .map(|(key, value)| (&**key.get_ref(), self.child(key.get_ref(), value)))
    }

    fn child(&self, key: &str, value: &'a Spanned<DeValue<'a>>) -> Field<'a> {
        let dot = if self.field.name.is_empty() { "" } else { "." };
        Field {
            name: format!("{}{dot}{key}", self.field.name),
            value,
            base_at: self.field.base_at,
        }
    }
}

impl Mistake {
    /// The error, with the offending line of `source` underlined.
    pub(crate) fn show(self, source: &str, file: &str) -> Error {
        // A line can be as long as the whole policy, so only this much is shown on each side.
        const CONTEXT_BYTES: usize = 100;
        let start = source.floor_char_boundary(self.span.start);
        let line_start = source[..start].rfind('\n').map_or(0, |at| at + 1);
        let line_end = source[start..]
            .find(['\r', '\n'])
            .map_or(source.len(), |at| start + at);
        let end = source.floor_char_boundary(
            self.span
                .end
                .clamp(start, line_end)
                .min(start + CONTEXT_BYTES),
        );
        let shown_start =
            source.ceil_char_boundary(line_start.max(start.saturating_sub(CONTEXT_BYTES)));
        // A guest may have written the text. A tab would push the underline out of place.
        let shown =
            |range: Range<usize>| text::inert(&source[range].replace('\t', " ")).into_owned();
        let (before, marked) = (shown(shown_start..start), shown(start..end));
        let after = shown(end..source.floor_char_boundary(line_end.min(end + CONTEXT_BYTES)));

        let line = source[..start].matches('\n').count() + 1;
        let column = source[line_start..start].chars().count() + 1;
        let gutter = " ".repeat(line.to_string().len());
        let message = format!(
            "{}\n{gutter} ╭─[{file}:{line}:{column}]\n{line} │ {before}{marked}{after}\n{gutter} \
             · {}{}",
            text::inert(&text::shorten(&self.message, 400)),
            " ".repeat(before.chars().count()),
            "─".repeat(marked.chars().count().max(1)),
        );
        Error::new(ErrorKind::Policy, message)
            .with_help(text::inert(&text::shorten(&self.help, 400)))
    }
}

/// The name of one of `tokens`.
pub(crate) fn read_token_name(field: &Field, tokens: &[&str]) -> Parsed<String> {
    let name = field.string()?;
    // The message does not repeat the name, which may be a secret that was pasted here.
    if !tokens.contains(&name) {
        let help = match text::closest(name, tokens.iter().copied()) {
            Some(likely) => format!("did you mean `{likely}`?"),
            None => {
                "write the NAME of a [token.NAME] table here, never the secret itself".to_owned()
            }
        };
        return Err(field.mistake("names a token that the policy does not define", help));
    }
    Ok(name.to_owned())
}

/// Checks the name of an environment variable.
pub(crate) fn parse_name(name: &str) -> Result<String, Invalid> {
    if name.is_empty()
        || name.contains(|c: char| matches!(c, '=' | '$') || c.is_control() || c.is_whitespace())
    {
        return Err(Invalid::new(
            "is not the name of a variable",
            "write just the name, such as API_TOKEN",
        ));
    }
    Ok(name.to_owned())
}

impl std::fmt::Display for Invalid {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "it {}; {}", self.problem, self.help)
    }
}

impl std::error::Error for Invalid {}
