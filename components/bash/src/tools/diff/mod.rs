//! `diff`.

mod changes;

use super::{
    format::{self, FULL_TIME},
    glob::fits,
    options::{Options, number},
    pattern::{Pattern, Syntax},
    tool::{About, Done, Tool, base_name, join, usage, without},
};
use crate::sys::files::{self, Kind, Status};
use bashkit::graft::quoted;
use changes::Change;
use std::{collections::BTreeSet, ops::Range};

const SPEC: &str = "u U= unified? c C= context? q|brief s|report-identical-files r|recursive N|new-file a|text \
    i|ignore-case b|ignore-space-change w|ignore-all-space Z|ignore-trailing-space B|ignore-blank-lines \
    I|ignore-matching-lines= strip-trailing-cr x|exclude= L|label= p|show-c-function d|minimal color? normal #";

struct Differ {
    options: Options,
    /// `u`, `c` or `n`.
    style: char,
    context: usize,
    ignored: Vec<Pattern>,
    /// What goes before each pair of files in a directory.
    heading: String,
}

struct Side<'a> {
    name: &'a str,
    /// `None` if it is taken to be empty.
    status: Option<Status>,
}

pub async fn diff(tool: &mut Tool<'_>) -> Done {
    let options = tool.options(SPEC)?;
    options.refuse_color()?;
    let [mut old, mut new] = <[String; 2]>::try_from(options.operands.clone())
        .or_else(|_| usage("it takes two files"))?;
    let style = match options.choice(&["u", "U", "unified", "c", "C", "context"]) {
        "u" | "U" | "unified" => 'u',
        "" if !options.has("p") => 'n',
        _ => 'c',
    };
    let context = options
        .last_of(&["U", "C", "unified", "context", "#"])
        .filter(|(_, lines)| !lines.is_empty());
    let flags = tool
        .call
        .args
        .iter()
        .filter(|arg| !options.operands.contains(arg));
    let differ = Differ {
        context: if style == 'n' {
            0
        } else {
            context
                .map_or(Ok(3), |(_, lines)| number::<u32>(lines))?
                .min(1 << 28) as usize
        },
        ignored: options
            .values("I")
            .map(|it| Pattern::new(it, Syntax::Basic, false))
            .collect::<Done<_>>()?,
        heading: flags.fold("diff".to_owned(), |line, flag| {
            format!("{line} {}", quoted(flag))
        }),
        style,
        options,
    };
    match (
        files::is_directory(&tool.path(&old)),
        files::is_directory(&tool.path(&new)),
    ) {
        (true, false) if files::exists(&tool.path(&new)) => old = join(&old, base_name(&new)),
        (false, true) if files::exists(&tool.path(&old)) => new = join(&new, base_name(&old)),
        _ => {}
    }
    differ.compare(tool, &old, &new, true).await
}

impl Differ {
    async fn compare(&self, tool: &mut Tool<'_>, old: &str, new: &str, is_top: bool) -> Done {
        let look = |name| match name {
            "-" => Ok(Status {
                modified: format::now(),
                ..Status::bare(Kind::Pipe)
            }),
            _ => files::status(&tool.path(name), true),
        };
        let (old_status, new_status) = (look(old), look(new));
        let may_lack = self.options.has("N") && (old_status.is_ok() || new_status.is_ok());
        let side = |name, status: std::io::Result<Status>| match status {
            Err(_) if may_lack => Ok(Side { name, status: None }),
            status => status.about(name).map(|status| Side {
                name,
                status: Some(status),
            }),
        };
        let sides = [side(old, old_status)?, side(new, new_status)?];
        match sides
            .each_ref()
            .map(|side| side.status.map(|status| status.kind == Kind::Directory))
        {
            [Some(true), Some(false)] => differs(
                tool,
                format!("File {old} is a directory while file {new} is a regular file\n"),
            ),
            [Some(false), Some(true)] => differs(
                tool,
                format!("File {old} is a regular file while file {new} is a directory\n"),
            ),
            [Some(true), _] | [_, Some(true)] if is_top || self.options.has("r") => {
                self.directories(tool, sides).await?
            }
            [Some(true), _] | [_, Some(true)] => {
                tool.put(format!("Common subdirectories: {old} and {new}\n"))
            }
            _ => self.files(tool, sides, is_top).await?,
        }
        tool.spill().await
    }

    async fn directories(&self, tool: &mut Tool<'_>, [old, new]: [Side<'_>; 2]) -> Done {
        let names = |side: &Side| -> Done<BTreeSet<_>> {
            let entries = side
                .status
                .map_or(Ok(Vec::new()), |_| files::list(&tool.path(side.name)))
                .about(side.name)?;
            let is_wanted =
                |name: &String| !self.options.values("x").any(|pattern| fits(pattern, name));
            Ok(entries
                .into_iter()
                .map(|entry| entry.name)
                .filter(is_wanted)
                .collect())
        };
        let (old_names, new_names) = (names(&old)?, names(&new)?);
        for name in old_names.union(&new_names) {
            match (
                old_names.contains(name),
                new_names.contains(name),
                self.options.has("N"),
            ) {
                (true, false, false) => differs(tool, format!("Only in {}: {name}\n", old.name)),
                (false, true, false) => differs(tool, format!("Only in {}: {name}\n", new.name)),
                _ => {
                    let done = Box::pin(self.compare(
                        tool,
                        &join(old.name, name),
                        &join(new.name, name),
                        false,
                    ))
                    .await;
                    tool.go_on(done).await?;
                }
            }
        }
        Ok(())
    }

    async fn files(&self, tool: &mut Tool<'_>, sides: [Side<'_>; 2], is_top: bool) -> Done {
        let mut texts = [Vec::new(), Vec::new()];
        for (side, text) in sides
            .iter()
            .zip(&mut texts)
            .filter(|(side, _)| side.status.is_some())
        {
            *text = tool.read(side.name).await?;
            if self.options.has("strip-trailing-cr") {
                let lines = text.split_inclusive(|byte| *byte == b'\n');
                *text = lines
                    .flat_map(|line| {
                        line.strip_suffix(b"\r\n")
                            .map_or([line, b""], |it| [it, b"\n"])
                    })
                    .collect::<Vec<_>>()
                    .concat();
            }
        }
        let label = |index: usize| self.options.values("L").nth(index);
        let [old_name, new_name] = [0, 1].map(|index| label(index).unwrap_or(sides[index].name));
        let is_binary = !self.options.has("a")
            && texts
                .iter()
                .any(|text| text.iter().take(4096).any(|byte| *byte == 0));
        let [old, new] = texts
            .each_ref()
            .map(|text| Vec::from_iter(text.split_inclusive(|byte| *byte == b'\n')));
        let hunks = if is_binary || texts[0] == texts[1] {
            Vec::new()
        } else {
            self.hunks(&old, &new)
        };
        if hunks.is_empty() && (!is_binary || texts[0] == texts[1]) {
            if self.options.has("s") {
                tool.put(format!("Files {old_name} and {new_name} are identical\n"));
            }
            return Ok(());
        }
        if self.options.has("q") || is_binary {
            let files = if self.options.has("q") {
                "Files"
            } else {
                "Binary files"
            };
            differs(tool, format!("{files} {old_name} and {new_name} differ\n"));
            return Ok(());
        }
        differs(
            tool,
            if is_top {
                String::new()
            } else {
                format!("{} {old_name} {new_name}\n", self.heading)
            },
        );
        let marks = if self.style == 'u' {
            ["---", "+++"]
        } else {
            ["***", "---"]
        };
        for (index, side) in sides.iter().enumerate().filter(|_| self.style != 'n') {
            let time = format::time(
                side.status
                    .map(|status| status.modified)
                    .unwrap_or_default(),
                FULL_TIME,
            );
            tool.put(format!(
                "{} {}\n",
                marks[index],
                label(index).unwrap_or(&format!("{}\t{time}", side.name))
            ));
        }
        for hunk in hunks {
            self.print(tool, &hunk, &old, &new);
        }
        Ok(())
    }

    fn hunks(&self, old: &[&[u8]], new: &[&[u8]]) -> Vec<Vec<Change>> {
        let [all_space, space_changes, trailing_space, case] =
            ["w", "b", "Z", "i"].map(|flag| self.options.has(flag));
        let key = |line: &[u8]| {
            let mut key = if space_changes || trailing_space {
                line.trim_ascii_end()
            } else {
                line
            }
            .to_vec();
            key.retain(|byte| !all_space || !byte.is_ascii_whitespace());
            if space_changes {
                key.iter_mut()
                    .filter(|byte| byte.is_ascii_whitespace())
                    .for_each(|byte| *byte = b' ');
                key.dedup_by(|one, other| *one == b' ' && *other == b' ');
            }
            if case { key.to_ascii_lowercase() } else { key }
        };
        let is_ignored = |line: &&[u8]| {
            self.options.has("B") && without(&key(line), b'\n').is_empty()
                || self
                    .ignored
                    .iter()
                    .any(|pattern| pattern.is_match(without(line, b'\n')).unwrap_or(false))
        };
        let matters = |change: &Change| {
            !old[change.old.clone()]
                .iter()
                .chain(&new[change.new.clone()])
                .all(is_ignored)
        };
        let is_near = |one: &Change, next: &Change| {
            next.old.start - one.old.end
                < if matters(next) {
                    2 * self.context + 1
                } else {
                    self.context
                }
        };
        let changes = changes::changes(old, new, key);
        changes
            .chunk_by(is_near)
            .filter(|hunk| hunk.iter().any(matters))
            .map(<[Change]>::to_vec)
            .collect()
    }

    fn print(&self, tool: &mut Tool<'_>, hunk: &[Change], old: &[&[u8]], new: &[&[u8]]) {
        let (first, last) = (&hunk[0], &hunk[hunk.len() - 1]);
        let (before, after) = (
            first.old.start.min(self.context),
            (old.len() - last.old.end).min(self.context),
        );
        let (old_span, new_span) = (
            first.old.start - before..last.old.end + after,
            first.new.start - before..last.new.end + after,
        );
        let is_heading = |line: &&&[u8]| line[0].is_ascii_alphabetic() || b"_$".contains(&line[0]);
        let function = old[..old_span.start]
            .iter()
            .rfind(is_heading)
            .filter(|_| self.options.has("p"));
        let function = function.map_or(String::new(), |it| {
            format!(
                " {}",
                String::from_utf8_lossy(it[..it.len().min(40)].trim_ascii_end())
            )
        });
        match self.style {
            'n' => {
                let letter = if first.old.is_empty() {
                    'a'
                } else if first.new.is_empty() {
                    'd'
                } else {
                    'c'
                };
                tool.put(format!("{}{letter}{}\n", ends(&old_span), ends(&new_span)));
                put_lines(tool, "< ", &old[old_span]);
                tool.put(if letter == 'c' { "---\n" } else { "" });
                put_lines(tool, "> ", &new[new_span]);
            }
            'u' => {
                let counted = |span: &Range<usize>| match span.len() {
                    1 => span.end.to_string(),
                    lines => format!("{},{lines}", span.start + lines.min(1)),
                };
                tool.put(format!(
                    "@@ -{} +{} @@{function}\n",
                    counted(&old_span),
                    counted(&new_span)
                ));
                let mut at = old_span.start;
                for change in hunk {
                    put_lines(
                        tool,
                        " ",
                        &old[std::mem::replace(&mut at, change.old.end)..change.old.start],
                    );
                    put_lines(tool, "-", &old[change.old.clone()]);
                    put_lines(tool, "+", &new[change.new.clone()]);
                }
                put_lines(tool, " ", &old[at..old_span.end]);
            }
            _ => {
                tool.put(format!(
                    "***************{function}\n*** {} ****\n",
                    ends(&old_span)
                ));
                put_side(
                    tool,
                    "- ",
                    old,
                    old_span,
                    hunk.iter().map(|it| (&it.old, &it.new)).collect(),
                );
                tool.put(format!("--- {} ----\n", ends(&new_span)));
                put_side(
                    tool,
                    "+ ",
                    new,
                    new_span,
                    hunk.iter().map(|it| (&it.new, &it.old)).collect(),
                );
            }
        }
    }
}

fn differs(tool: &mut Tool<'_>, message: String) {
    tool.put(message);
    tool.status = tool.status.max(1);
}

fn ends(span: &Range<usize>) -> String {
    if span.len() > 1 {
        format!("{},{}", span.start + 1, span.end)
    } else {
        span.end.to_string()
    }
}

/// Half of a context diff's hunk. Each change has this side's lines, and then the other's.
fn put_side(
    tool: &mut Tool<'_>,
    mark: &str,
    lines: &[&[u8]],
    span: Range<usize>,
    changes: Vec<(&Range<usize>, &Range<usize>)>,
) {
    if changes.iter().any(|(own, _)| !own.is_empty()) {
        let mut at = span.start;
        for (own, other) in changes {
            put_lines(
                tool,
                "  ",
                &lines[std::mem::replace(&mut at, own.end)..own.start],
            );
            put_lines(
                tool,
                if other.is_empty() { mark } else { "! " },
                &lines[own.clone()],
            );
        }
        put_lines(tool, "  ", &lines[at..span.end]);
    }
}

fn put_lines(tool: &mut Tool<'_>, mark: &str, lines: &[&[u8]]) {
    for line in lines {
        tool.put(mark);
        tool.put(line);
        tool.put(if line.ends_with(b"\n") {
            ""
        } else {
            "\n\\ No newline at end of file\n"
        });
    }
}
