//! How a commit is shown.

use super::{Commit, peel};
use crate::{
    options::Options,
    output::{count, put},
    refs::{HEADS, REMOTES, TAGS, short_name},
    repository::Repository,
};
use anyhow::{Result, bail};
use bstr::ByteSlice;
use gix_actor::Signature;
use gix_date::{Time, time::format};
use gix_hash::ObjectId;
use gix_object::Kind;
use std::{cell::OnceCell, collections::HashMap};

pub const OPTIONS: &str =
    "oneline pretty|format? abbrev-commit no-abbrev-commit decorate? no-decorate date=";
const NAMED: [&str; 5] = ["oneline", "short", "medium", "full", "fuller"];

pub struct Format<'a> {
    repository: &'a Repository,
    layout: Layout<'a>,
    abbreviates: bool,
    decorates: bool,
    date: &'a str,
    decorations: OnceCell<HashMap<ObjectId, Vec<String>>>,
}

#[derive(PartialEq)]
enum Layout<'a> {
    Named(&'a str),
    /// Each ends with a line break, or else one stands between each two.
    Template {
        text: &'a str,
        is_terminated: bool,
    },
}

impl<'a> Format<'a> {
    pub fn new(repository: &'a Repository, options: &'a Options) -> Result<Self> {
        let is_oneline = options.last_of("oneline pretty") == Some("oneline");
        let layout = match options.value("pretty").unwrap_or("medium") {
            _ if is_oneline => Layout::Named("oneline"),
            name if NAMED.contains(&name) => Layout::Named(name),
            text => match text.split_once(':') {
                Some((kind @ ("format" | "tformat"), text)) => Layout::Template {
                    text,
                    is_terminated: kind == "tformat",
                },
                _ if text.contains('%') || text.is_empty() => Layout::Template {
                    text,
                    is_terminated: true,
                },
                _ => bail!(
                    "invalid --pretty format: {text}; the sandbox's git has {}",
                    NAMED.join(", ")
                ),
            },
        };
        let date = options.value("date").unwrap_or("default");
        show_date(Time::default(), date)?;
        Ok(Self {
            repository,
            layout,
            abbreviates: options
                .last_of("oneline abbrev-commit no-abbrev-commit")
                .is_some_and(|key| key != "no-abbrev-commit"),
            decorates: options.last_of("decorate no-decorate") == Some("decorate")
                && !matches!(options.value("decorate"), Some("no" | "auto")),
            date,
            decorations: OnceCell::new(),
        })
    }

    pub fn is_oneline(&self) -> bool {
        self.layout == Layout::Named("oneline")
    }

    pub fn is_empty(&self) -> bool {
        matches!(self.layout, Layout::Template { text: "", .. })
    }

    /// Whether a line break stands between two commits, beside any that ends each.
    pub fn is_separated(&self) -> bool {
        !self.is_oneline()
            && !matches!(
                self.layout,
                Layout::Template {
                    is_terminated: true,
                    ..
                }
            )
    }

    pub fn show(&self, commit: &Commit) -> Result<()> {
        let name = match self.layout {
            Layout::Named(name) => name,
            Layout::Template {
                text,
                is_terminated,
            } => {
                put(self.expand(text, commit)?);
                put(if is_terminated && !text.is_empty() {
                    "\n"
                } else {
                    ""
                });
                return Ok(());
            }
        };
        let title = format!(
            "{}{}",
            if self.abbreviates { "%h" } else { "%H" },
            if self.decorates { "%d" } else { "" }
        );
        let merge = if commit.parents.len() > 1 {
            "Merge: %p%n"
        } else {
            ""
        };
        let people = match name {
            "oneline" => {
                put(self.expand(&format!("{title} %s%n"), commit)?);
                return Ok(());
            }
            "short" => "Author: %an <%ae>",
            "medium" => "Author: %an <%ae>%nDate:   %ad",
            "full" => "Author: %an <%ae>%nCommit: %cn <%ce>",
            _ => "Author:     %an <%ae>%nAuthorDate: %ad%nCommit:     %cn <%ce>%nCommitDate: %cd",
        };
        put(self.expand(&format!("commit {title}%n{merge}{people}%n"), commit)?);
        let lines = commit
            .message
            .trim_ascii_end()
            .lines()
            .map(<[u8]>::trim_ascii_end);
        let lines = lines
            .skip_while(|line| line.is_empty())
            .take_while(|line| name != "short" || !line.is_empty());
        for (number, line) in lines.enumerate() {
            put(if number == 0 { "\n    " } else { "    " });
            put(if name == "short" {
                line.to_vec()
            } else {
                without_tabs(line)
            });
            say!();
        }
        Ok(())
    }

    pub fn date(&self, time: Time) -> Result<String> {
        show_date(time, self.date)
    }

    fn expand(&self, template: &str, commit: &Commit) -> Result<String> {
        let (mut text, mut rest) = (String::new(), template);
        while let Some((before, after)) = rest.split_once('%') {
            let (length, value) = self.placeholder(after, commit)?;
            text.extend([before, &value]);
            rest = &after[length..];
        }
        Ok(text + rest)
    }

    /// The length of the one that `text` starts with, and its value.
    fn placeholder(&self, text: &str, commit: &Commit) -> Result<(usize, String)> {
        let short = |id: &ObjectId| self.repository.store.short(*id);
        let parents = |name: &dyn Fn(&ObjectId) -> String| {
            Vec::from_iter(commit.parents.iter().map(name)).join(" ")
        };
        let mut colours = ["Cred", "Cgreen", "Cblue", "Creset"].into_iter();
        if let Some(length) = colours.find(|it| text.starts_with(it)).map(str::len) {
            return Ok((length, String::new()));
        }
        let byte = text
            .get(1..3)
            .and_then(|hex| u8::from_str_radix(hex, 16).ok());
        let value = match text.as_bytes() {
            [b'C', b'(', ..] => {
                return Ok((text.find(')').map_or(0, |end| end + 1), String::new()));
            }
            [b'x', ..] if byte.is_some() => {
                return Ok((3, String::from_iter(byte.map(char::from))));
            }
            [b'a', part, ..] => return Ok((2, self.person(&commit.author, *part)?)),
            [b'c', part, ..] => return Ok((2, self.person(&commit.committer, *part)?)),
            [b'H', ..] => commit.id.to_string(),
            [b'h', ..] => short(&commit.id),
            [b'T', ..] => commit.tree.to_string(),
            [b't', ..] => short(&commit.tree),
            [b'P', ..] => parents(&ObjectId::to_string),
            [b'p', ..] => parents(&short),
            [b's', ..] => commit.subject(),
            [b'b', ..] => commit.body(),
            [b'B', ..] => commit.message.to_string(),
            [b'D', ..] => self.names_of(commit.id)?,
            [b'd', ..] => format!(" ({})", self.names_of(commit.id)?).replace(" ()", ""),
            [b'n', ..] => "\n".to_owned(),
            [b'%', ..] => "%".to_owned(),
            _ => bail!("the sandbox's git has no placeholder %{text:.2}"),
        };
        Ok((1, value))
    }

    fn person(&self, person: &Signature, part: u8) -> Result<String> {
        let style = match part {
            b'n' | b'N' => return Ok(person.name.to_string()),
            b'e' | b'E' => return Ok(person.email.to_string()),
            b'd' => self.date,
            b'D' => "rfc",
            b'r' => "relative",
            b't' => "unix",
            b'i' => "iso",
            b'I' => "iso-strict",
            b's' => "short",
            _ => bail!(
                "the sandbox's git has no placeholder for a person's `{}`",
                char::from(part)
            ),
        };
        show_date(person.time, style)
    }

    fn names_of(&self, id: ObjectId) -> Result<String> {
        if self.decorations.get().is_none() {
            _ = self.decorations.set(decorations(self.repository)?);
        }
        Ok(self
            .decorations
            .get()
            .and_then(|all| all.get(&id))
            .map(|names| names.join(", "))
            .unwrap_or_default())
    }
}

pub fn show_date(time: Time, style: &str) -> Result<String> {
    Ok(match style {
        "default" | "local" => time.format_or_unix(format::DEFAULT),
        "short" => time.format_or_unix(format::SHORT),
        "iso" | "iso8601" => time.format_or_unix(format::ISO8601),
        "iso-strict" | "iso8601-strict" => time
            .format_or_unix(format::ISO8601_STRICT)
            .replace("+00:00", "Z"),
        "rfc" | "rfc2822" => time.format_or_unix(format::GIT_RFC2822),
        "unix" => time.format_or_unix(format::UNIX),
        "raw" => time.format_or_unix(format::RAW),
        "relative" => age(Time::now_utc().seconds - time.seconds),
        _ => match style.strip_prefix("format:") {
            Some(pattern) => time.to_zoned_datetime()?.strftime(pattern).to_string(),
            None => bail!("unknown date format {style}"),
        },
    })
}

fn age(seconds: i64) -> String {
    let Ok(mut amount) = usize::try_from(seconds) else {
        return "in the future".to_owned();
    };
    for (unit, limit, size) in [("second", 90, 60), ("minute", 90, 60), ("hour", 36, 24)] {
        if amount < limit {
            return format!("{} ago", count(amount, unit));
        }
        amount = (amount + size / 2) / size;
    }
    let months = (amount * 24 + 365) / 730;
    let text = match amount {
        ..14 => count(amount, "day"),
        14..70 => count((amount + 3) / 7, "week"),
        70..365 => count((amount + 15) / 30, "month"),
        365..1825 if months % 12 > 0 => format!(
            "{}, {}",
            count(months / 12, "year"),
            count(months % 12, "month")
        ),
        _ => count((amount + 183) / 365, "year"),
    };
    format!("{text} ago")
}

fn decorations(repository: &Repository) -> Result<HashMap<ObjectId, Vec<String>>> {
    let (mut all, branch) = (HashMap::<_, Vec<_>>::new(), repository.branch()?);
    if let Some(head) = repository.head()? {
        let arrow = branch
            .as_ref()
            .map(|branch| format!(" -> {}", short_name(branch)));
        all.insert(head, vec![format!("HEAD{}", arrow.unwrap_or_default())]);
    }
    for (name, id) in repository
        .refs("refs/")?
        .into_iter()
        .rev()
        .filter(|(name, _)| Some(name) != branch.as_ref())
    {
        let (id, shown) = match name.strip_prefix(TAGS) {
            Some(tag) => (
                peel(&repository.store, id, Kind::Commit).unwrap_or(id),
                format!("tag: {tag}"),
            ),
            None if name == "refs/stash" => (id, name),
            None if name.starts_with(HEADS) || name.starts_with(REMOTES) => {
                (id, short_name(&name).to_owned())
            }
            None => continue,
        };
        all.entry(id).or_default().push(shown);
    }
    Ok(all)
}

fn without_tabs(line: &[u8]) -> Vec<u8> {
    let mut parts = line.split_str("\t");
    let first = parts.next().unwrap_or_default().to_vec();
    parts.fold(first, |done, part| {
        [&done, &b" ".repeat(8 - done.chars().count() % 8), part].concat()
    })
}
