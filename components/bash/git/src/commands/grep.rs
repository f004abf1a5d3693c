//! `git grep`.

use crate::{
    diff::is_binary,
    history::revision::Range,
    options::Options,
    output::{exit_if, put, put_path, quoted},
    pathspec::Pathspec,
    repository::Start,
    system::Kind,
    tree::FILE,
    worktree::{Ignores, Worktree},
};
use anyhow::{Context, Result, bail};
use bstr::ByteSlice;
use regex::bytes::{Regex, RegexBuilder};

pub const OPTIONS: &[&str] = &[
    "n|line-number i|ignore-case w|word-regexp v|invert-match l|files-with-matches|name-only \
     L|files-without-match c|count q|quiet o|only-matching h H I a|text r|recursive e= E|extended-regexp \
     P|perl-regexp F|fixed-strings G|basic-regexp A|after-context= B|before-context= #|C|context= \
     m|max-count= cached untracked full-name no-color",
];

#[derive(Clone, Copy)]
pub enum Syntax {
    Basic,
    Extended,
    Fixed,
}

struct Search<'a> {
    options: &'a Options,
    wanted: Regex,
    /// Lines before a match, and after.
    context: [usize; 2],
    has_found: bool,
}

pub fn run(start: &Start, options: &Options) -> Result<()> {
    let (repository, mut rest) = (start.repository()?, options.clone());
    let (worktree, mut patterns) = (
        Worktree::open(&repository)?,
        Vec::from_iter(options.values("e").map(str::to_owned)),
    );
    if patterns.is_empty() {
        let words = if rest.operands.is_empty() {
            rest.paths.get_or_insert_default()
        } else {
            &mut rest.operands
        };
        patterns.push(
            words
                .drain(..words.len().min(1))
                .next()
                .context("no pattern given")?,
        );
    }
    let any = Vec::from_iter(
        patterns
            .iter()
            .map(|text| Syntax::of(options).translate(text)),
    )
    .join("|");
    let any = if options.has("w") {
        format!(r"\b{{start-half}}(?:{any})\b{{end-half}}")
    } else {
        any
    };
    let around = |key| anyhow::Ok(options.number(key)?.or(options.number("#")?).unwrap_or(0));
    let mut search = Search {
        options,
        wanted: expression(&any, Syntax::Extended, options.has("i"))?,
        context: [around("B")?, around("A")?],
        has_found: false,
    };
    let (ranges, paths) = repository.ranges_and_paths(&rest)?;
    let paths = Pathspec::or_here(&repository, &paths)?;
    let shown = |path: &[u8]| {
        if options.has("full-name") {
            path.into()
        } else {
            repository.relative(path)
        }
    };
    let mut stored = Vec::new();
    for (range, typed) in ranges.iter().zip(&rest.operands) {
        let Range::One(id) = range else {
            bail!("unable to resolve revision: {typed}");
        };
        stored.push((format!("{typed}:"), repository.files_of(Some(*id))?));
    }
    stored.extend(
        options
            .has("cached")
            .then(|| (String::new(), worktree.index.files())),
    );
    for (prefix, files) in &stored {
        for (path, item) in files
            .iter()
            .filter(|(path, item)| item.is_file() && paths.matches(path))
        {
            search.file(
                &[prefix.as_bytes(), &shown(path)].concat(),
                &repository.store.read(item.id)?.data,
            )?;
        }
    }
    if stored.is_empty() {
        let mut files = worktree.index.paths();
        if options.has("untracked") {
            files.extend(
                worktree
                    .untracked(&paths, Some(Ignores::of(&repository)?), false)?
                    .untracked,
            );
            files.sort();
        }
        for path in files.iter().filter(|path| paths.matches(path)) {
            if worktree
                .status(path)
                .is_some_and(|status| status.kind == Kind::File)
            {
                search.file(&shown(path), &worktree.content(path, FILE)?)?;
            }
        }
    }
    exit_if(!search.has_found)
}

impl Search<'_> {
    fn file(&mut self, name: &[u8], content: &[u8]) -> Result<()> {
        let (options, [before, after]) = (self.options, self.context);
        let is_binary = !options.has("a") && is_binary(content);
        let is_inverted = options.has("v");
        let may_match =
            (is_inverted || self.wanted.is_match(content)) && !(is_binary && options.has("I"));
        let lines = content.lines_with_terminator().filter(|_| may_match);
        let lines = Vec::from_iter(lines.map(|line| line.strip_suffix(b"\n").unwrap_or(line)));
        let found = (0..lines.len()).filter(|at| self.wanted.is_match(lines[*at]) != is_inverted);
        let found = Vec::from_iter(found.take(options.number("m")?.unwrap_or(usize::MAX)));
        if found.is_empty() != options.has("L") {
            return Ok(());
        }
        let mut is_after_others = std::mem::replace(&mut self.has_found, true);
        let shown = quoted(name);
        match options.last_of("q l L c") {
            Some("q") => {}
            Some("c") => say!("{shown}:{}", found.len()),
            Some(_) => put_path(name, false),
            None if is_binary => say!("Binary file {shown} matches"),
            None => {
                for group in
                    found.chunk_by(|a, b| b - a <= before.saturating_add(after).saturating_add(1))
                {
                    if std::mem::replace(&mut is_after_others, true) && self.context != [0, 0] {
                        say!("--");
                    }
                    let end = group[group.len() - 1]
                        .saturating_add(after)
                        .min(lines.len() - 1);
                    for (at, line) in lines[..=end]
                        .iter()
                        .enumerate()
                        .skip(group[0].saturating_sub(before))
                    {
                        self.line(&shown, at + 1, line, group.binary_search(&at).is_ok());
                    }
                }
            }
        }
        Ok(())
    }

    fn line(&self, name: &[u8], number: usize, line: &[u8], is_match: bool) {
        let sign = if is_match { ":" } else { "-" };
        let parts = match self.options.has("o") {
            true => self
                .wanted
                .find_iter(line)
                .map(|found| found.as_bytes())
                .collect(),
            false => vec![line],
        };
        for part in parts {
            if self.options.last_of("h H") != Some("h") {
                put([name, sign.as_bytes()].concat());
            }
            if self.options.has("n") {
                put(format!("{number}{sign}"));
            }
            put([part, b"\n"].concat());
        }
    }
}

impl Syntax {
    pub fn of(options: &Options) -> Self {
        match options.last_of("E P F") {
            Some("F") => Self::Fixed,
            Some(_) => Self::Extended,
            None => Self::Basic,
        }
    }

    /// To the syntax of `regex`, which is that of an extended expression.
    fn translate(self, text: &str) -> String {
        match self {
            Self::Extended => return text.to_owned(),
            Self::Fixed => return regex::escape(text),
            Self::Basic => {}
        }
        let (mut made, mut chars) = (String::new(), text.chars());
        while let Some(next) = chars.next() {
            let escaped = (next == '\\').then(|| chars.next()).flatten();
            match (next, escaped) {
                (_, Some(sign @ ('(' | ')' | '{' | '}' | '|' | '+' | '?'))) => made.push(sign),
                (_, Some(other)) => made.extend([next, other]),
                ('(' | ')' | '{' | '}' | '|' | '+' | '?', _) => made.extend(['\\', next]),
                ('*', _) if made.is_empty() => made.push_str("\\*"),
                _ => made.push(next),
            }
        }
        made
    }
}

pub fn expression(text: &str, syntax: Syntax, ignores_case: bool) -> Result<Regex> {
    let mut builder = RegexBuilder::new(&syntax.translate(text));
    Ok(builder
        .case_insensitive(ignores_case)
        .multi_line(true)
        .build()?)
}
