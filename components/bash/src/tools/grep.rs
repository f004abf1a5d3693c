//! `grep`, `egrep` and `fgrep`.

use super::{
    glob::fits,
    options::{Options, number},
    pattern::{Pattern, Syntax, translate},
    tool::{Done, Input, Stop, Tool, base_name, join, line_end, usage, without},
};
use crate::sys::files::{self, Kind};
use std::{collections::VecDeque, ops::Range};

const SPEC: &str = "E|extended-regexp F|fixed-strings G|basic-regexp P|perl-regexp e|regexp= f|file= \
    i|y|ignore-case no-ignore-case v|invert-match w|word-regexp x|line-regexp c|count color|colour? \
    L|files-without-match l|files-with-matches m|max-count= o|only-matching q|quiet|silent s|no-messages \
    b|byte-offset H|with-filename h|no-filename label= n|line-number Z|null A|after-context= B|before-context= \
    C|context= # group-separator= no-group-separator a|text binary-files= I d|directories= exclude= exclude-dir= \
    include= r|recursive R|dereference-recursive line-buffered U|binary z|null-data";

struct Search {
    options: Options,
    pattern: Pattern,
    /// It may be run over many lines at once, to skip those that cannot match.
    skims: bool,
    end: u8,
    before: usize,
    after: usize,
    most: u64,
    separator: Option<String>,
    binary_files: &'static str,
    has_printed: bool,
    has_matched: bool,
}

/// A line's number, and the offset of its first byte.
#[derive(Clone, Copy)]
struct Place(u64, u64);

pub async fn grep(tool: &mut Tool<'_>) -> Done {
    let mut options = tool.options(SPEC)?;
    options.refuse_color()?;
    let pattern = pattern(tool, &mut options).await?;
    let mut search = Search::new(options, pattern)?;
    let options = &search.options;
    let recurses = options.has("r") || options.has("R") || options.value("d") == Some("recurse");
    let (follows, skips_directories) = (options.has("R"), options.value("d") == Some("skip"));
    let names_files = options.last_of(&["H", "h"]).map(|(flag, _)| flag == "H");
    let (is_implicit, are_many) = (options.operands.is_empty(), options.operands.len() > 1);

    for operand in options.operands_or(if recurses { "." } else { "-" }) {
        let is_directory = (recurses || skips_directories)
            && operand != "-"
            && files::is_directory(&tool.path(&operand));
        if !is_directory {
            if operand == "-" || search.includes(&operand) {
                search
                    .file(tool, &operand, names_files.unwrap_or(are_many))
                    .await?;
            }
            continue;
        }
        let is_excluded = |search: &Search, name: &str| {
            let patterns = search.options.values("exclude-dir");
            patterns
                .into_iter()
                .any(|pattern| fits(pattern.trim_end_matches('/'), name))
        };
        if !recurses || !is_implicit && suffixes(&operand).any(|name| is_excluded(&search, name)) {
            continue;
        }
        let mut waiting = vec![(operand, Kind::Directory)];
        while let Some((name, kind)) = waiting.pop() {
            if kind == Kind::File {
                search
                    .file(tool, &name, names_files.unwrap_or(true))
                    .await?;
                continue;
            }
            let entries = match files::list(&tool.path(&name)) {
                Ok(entries) => entries,
                Err(error) => {
                    search.report(tool, &name, &error.to_string()).await;
                    continue;
                }
            };
            for entry in entries.into_iter().rev() {
                let path = match name.as_str() {
                    "." if is_implicit => entry.name,
                    _ => join(&name, &entry.name),
                };
                let kind = match entry.kind {
                    Kind::Link if follows => {
                        files::status(&tool.path(&path), true).map_or(Kind::File, |it| it.kind)
                    }
                    kind => kind,
                };
                if kind == Kind::File && search.includes(base_name(&path))
                    || kind == Kind::Directory && !is_excluded(&search, base_name(&path))
                {
                    waiting.push((path, kind));
                }
            }
        }
    }
    if tool.status == 0 && !search.has_matched {
        tool.status = 1;
    }
    Ok(())
}

async fn pattern(tool: &mut Tool<'_>, options: &mut Options) -> Done<Pattern> {
    let mut texts: Vec<_> = options.values("e").map(str::to_owned).collect();
    for name in options.values("f") {
        let text = String::from_utf8_lossy(&tool.read(name).await?).into_owned();
        texts.extend(text.split_terminator('\n').map(str::to_owned));
    }
    if !options.has("e") && !options.has("f") {
        if options.operands.is_empty() {
            return usage("no pattern. Usage: grep [OPTION]... PATTERNS [FILE]...");
        }
        texts.push(options.operands.remove(0));
    }
    let syntax = match (options.choice(&["E", "F", "G", "P"]), tool.call.name) {
        ("E", _) | ("", "egrep") => Syntax::Extended,
        ("F", _) | ("", "fgrep") => Syntax::Fixed,
        ("P", _) => Syntax::Perl,
        _ => Syntax::Basic,
    };
    let lines = texts.iter().flat_map(|text| text.split('\n'));
    let choices: Vec<_> = lines
        .map(|line| translate(line, syntax, false))
        .collect::<Done<_>>()?;
    let any = if choices.is_empty() {
        r"[^\s\S]".to_owned()
    } else {
        choices.join("|")
    };
    let source = match (options.has("x"), options.has("w")) {
        (true, _) => format!("^(?:{any})$"),
        (_, true) if syntax == Syntax::Perl => format!(r"(?<!\w)(?:{any})(?!\w)"),
        (_, true) => format!(r"\b{{start-half}}(?:{any})\b{{end-half}}"),
        _ => any,
    };
    let case = if options.choice(&["i", "no-ignore-case"]) == "i" {
        "(?i)"
    } else {
        ""
    };
    let lines = match (options.has("z"), syntax) {
        (false, _) => "(?m)",
        (true, Syntax::Perl) => "",
        (true, _) => "(?s)",
    };
    Pattern::compile(&format!("{case}{lines}{source}"), syntax != Syntax::Perl)
}

/// A name on the command line is tried whole, and after each slash.
fn suffixes(name: &str) -> impl Iterator<Item = &str> {
    [name]
        .into_iter()
        .chain(name.match_indices('/').map(|(at, _)| &name[at + 1..]))
}

impl Search {
    fn new(options: Options, pattern: Pattern) -> Done<Self> {
        let both = options
            .last_of(&["C", "#"])
            .map(|(_, lines)| number(lines))
            .transpose()?;
        let (before, after) = (options.number("B")?.or(both), options.number("A")?.or(both));
        let has_separator = before.or(after).is_some() && !options.has("no-group-separator");
        let binary_files = match options.last_of(&["a", "I", "binary-files"]) {
            Some(("a", _) | (_, "text")) => "text",
            Some(("I", _) | (_, "without-match")) => "without-match",
            Some((_, "binary")) | None => "binary",
            Some((_, other)) => return usage(format!("unknown binary-files type '{other}'")),
        };
        let is_anchored = |regex: &regex::bytes::Regex| {
            [r"\A", r"\z"].iter().any(|it| regex.as_str().contains(it))
        };
        Ok(Self {
            skims: !options.has("v")
                && !options.has("z")
                && before.unwrap_or(0) == 0
                && pattern.linear().is_some_and(|regex| !is_anchored(regex)),
            end: line_end(&options),
            before: before.unwrap_or(0),
            after: after.unwrap_or(0),
            most: options
                .number::<i64>("m")?
                .map_or(u64::MAX, |most| most as u64),
            separator: has_separator
                .then(|| options.value("group-separator").unwrap_or("--").to_owned() + "\n"),
            binary_files,
            has_printed: false,
            has_matched: false,
            options,
            pattern,
        })
    }

    /// The last pattern that fits decides. If none does, it is the opposite of the first.
    fn includes(&self, name: &str) -> bool {
        let mut rules = self
            .options
            .given
            .iter()
            .filter(|(flag, _)| matches!(*flag, "include" | "exclude"));
        match rules
            .clone()
            .rfind(|(_, pattern)| suffixes(name).any(|name| fits(pattern, name)))
        {
            Some((flag, _)) => *flag == "include",
            None => rules.next().is_none_or(|(flag, _)| *flag == "exclude"),
        }
    }

    async fn report(&self, tool: &mut Tool<'_>, name: &str, error: &str) {
        if !self.options.has("s") {
            tool.warn(format!("{name}: {error}")).await;
        }
        tool.status = tool.trouble;
    }

    async fn file(&mut self, tool: &mut Tool<'_>, name: &str, is_named: bool) -> Done {
        let label = match name {
            "-" => self
                .options
                .value("label")
                .unwrap_or("(standard input)")
                .to_owned(),
            _ => name.to_owned(),
        };
        let mode = if self.options.has("q") {
            "q"
        } else {
            self.options.choice(&["l", "L"])
        };
        let counts = mode.is_empty() && self.options.has("c");
        let count = match tool.open(name) {
            Ok(input) => {
                self.lines(
                    tool,
                    input,
                    &label,
                    is_named,
                    if counts { "c" } else { mode },
                )
                .await
            }
            Err(error) => {
                self.report(tool, name, &error.to_string()).await;
                return Ok(());
            }
        };
        let count = match count {
            Err(Stop::Error(error)) => {
                self.report(tool, name, &error).await;
                0
            }
            count => count?,
        };
        self.has_matched |= count > 0;
        let mark = |usual| if self.options.has("Z") { "\0" } else { usual };
        match mode {
            "q" if count > 0 => return Err(Stop::Status(0)),
            "l" | "L" if (count > 0) == (mode == "l") => tool.put(label + mark("\n")),
            _ if counts && is_named => tool.put(format!("{label}{}{count}\n", mark(":"))),
            _ if counts => tool.put(format!("{count}\n")),
            _ => {}
        }
        tool.spill().await
    }

    /// Returns how many were selected. It prints them if there is no `mode`.
    async fn lines(
        &mut self,
        tool: &mut Tool<'_>,
        mut input: Input,
        label: &str,
        is_named: bool,
        mode: &str,
    ) -> Done<u64> {
        let (name, inverts) = (is_named.then_some(label), self.options.has("v"));
        let (mut count, mut next, mut last_printed, mut owed) = (0, Place(1, 0), None, 0);
        let (mut held, mut is_binary, mut has_left_out) = (VecDeque::new(), false, false);
        let fd = input.fd.clone();
        // It takes a call, so it is only asked of a file that is empty or has a match.
        let require_other = |tool: &Tool| match &tool.stdout {
            Some(out) if mode.is_empty() && files::are_open_on_one(out, &fd) => {
                usage("input file is also the output")
            }
            _ => Ok(()),
        };
        if input.is_at_end(tool).await? {
            require_other(tool)?;
        }
        'file: while (count < self.most || owed > 0)
            && let Some(mut block) = input.lines(tool, self.end).await?
        {
            is_binary |=
                self.end != 0 && self.binary_files != "text" && memchr::memchr(0, block).is_some();
            if is_binary && self.binary_files == "without-match" {
                return Ok(0);
            }
            while !block.is_empty() && (count < self.most || owed > 0) {
                if let Some(regex) = self.pattern.linear().filter(|_| self.skims && owed == 0) {
                    let found = regex.find(block).map_or(block.len(), |found| found.start());
                    let skipped = memchr::memrchr(self.end, &block[..found]).map_or(0, |at| at + 1);
                    let lines = memchr::memchr_iter(self.end, &block[..skipped]).count();
                    next = Place(next.0 + lines as u64, next.1 + skipped as u64);
                    block = &block[skipped..];
                }
                let Some(line) = block.split_inclusive(|byte| *byte == self.end).next() else {
                    break;
                };
                let place = next;
                (block, next) = (
                    &block[line.len()..],
                    Place(next.0 + 1, next.1 + line.len() as u64),
                );
                let line = without(line, self.end);
                let is_selected = count < self.most && self.pattern.is_match(line)? != inverts;
                if is_selected && count == 0 {
                    require_other(tool)?;
                }
                count += u64::from(is_selected);
                match mode {
                    "c" => continue,
                    "" if !is_binary => {}
                    _ if !is_selected => continue,
                    _ => {
                        has_left_out = mode.is_empty();
                        break 'file;
                    }
                }
                if !is_selected && owed == 0 {
                    if self.before > 0 {
                        held.push_back((place, line.to_vec()));
                        held.drain(..held.len().saturating_sub(self.before));
                    }
                    continue;
                }
                let first = place.0 - held.len() as u64;
                if let Some(separator) = self.separator.as_ref().filter(|_| self.has_printed)
                    && last_printed != Some(first - 1)
                {
                    tool.put(separator);
                }
                for (place, line) in held.drain(..) {
                    self.show(tool, name, place, &line, false)?;
                }
                has_left_out |= !self.show(tool, name, place, line, is_selected)?;
                (self.has_printed, last_printed) = (true, Some(place.0));
                owed = if is_selected { self.after } else { owed - 1 };
                tool.spill().await?;
            }
        }
        if has_left_out && self.binary_files == "binary" {
            tool.warn(format!("{label}: binary file matches")).await;
        }
        Ok(count)
    }

    /// Returns whether it was all text.
    fn show(
        &self,
        tool: &mut Tool<'_>,
        name: Option<&str>,
        place: Place,
        line: &[u8],
        is_selected: bool,
    ) -> Done<bool> {
        let mut parts: Vec<Range<usize>> = Vec::new();
        if !self.options.has("o") {
            parts.push(0..line.len());
        } else if is_selected {
            let mut start = 0;
            while start < line.len()
                && let Some(found) = self.pattern.find(line, start)?
            {
                start = found.end.max(found.start + 1);
                parts.extend((!found.is_empty()).then_some(found));
            }
        }
        let mark = if is_selected { ":" } else { "-" };
        for part in parts {
            if self.binary_files != "text" && str::from_utf8(&line[part.clone()]).is_err() {
                return Ok(false);
            }
            if let Some(name) = name {
                tool.put(name);
                tool.put(if self.options.has("Z") { "\0" } else { mark });
            }
            for (flag, number) in [("n", place.0), ("b", place.1 + part.start as u64)] {
                if self.options.has(flag) {
                    tool.put(format!("{number}{mark}"));
                }
            }
            tool.put(&line[part]);
            tool.put([self.end]);
        }
        Ok(true)
    }
}
