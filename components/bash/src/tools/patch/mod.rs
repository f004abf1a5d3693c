//! `patch`. It asks no questions, and takes the answers that GNU's takes without a terminal.

mod parse;

use super::{
    options::Options,
    tool::{About, Done, Tool, base_name, join, parent, usage},
};
use crate::sys::files;
use parse::{FilePatch, Hunk};

const SPEC: &str = "p|strip= i|input= o|output= d|directory= R|reverse N|forward f|force t|batch s|silent|quiet \
    dry-run F|fuzz= l|ignore-whitespace b|backup z|suffix= no-backup-if-mismatch r|reject-file= \
    E|remove-empty-files u|unified n|normal binary";
const MAX_FUZZ: usize = 2;

struct Patcher {
    options: Options,
    directory: String,
    strip: Option<usize>,
    most_fuzz: usize,
    /// Those that this run has backed up, or written the output to.
    touched: Vec<String>,
}

/// What became of one file's hunks.
#[derive(Default)]
struct Outcome {
    text: Vec<u8>,
    rejects: Vec<u8>,
    failures: usize,
    is_skipped: bool,
    is_inexact: bool,
    report: String,
}

pub async fn patch(tool: &mut Tool<'_>) -> Done {
    let options = tool.options(SPEC)?;
    let directory = tool.path(options.value("d").unwrap_or("."));
    let (strip, most_fuzz) = (
        options.number("p")?,
        options.number("F")?.unwrap_or(MAX_FUZZ),
    );
    let mut patcher = Patcher {
        directory,
        strip,
        most_fuzz,
        touched: Vec::new(),
        options,
    };
    let text = match patcher.options.value("i").or(patcher
        .options
        .operands
        .get(1)
        .map(String::as_str))
    {
        None | Some("-") => tool.read("-").await?,
        Some(name) => files::read(&patcher.path(name))
            .await
            .about(format!("**** Can't open patch file {name} "))?,
    };
    for mut patch in parse::parse(&text)? {
        if patcher.options.has("R") {
            patch.reverse();
        }
        patcher.file(tool, patch).await?;
    }
    Ok(())
}

impl Patcher {
    fn path(&self, name: &str) -> String {
        if name.starts_with('/') {
            name.to_owned()
        } else {
            join(&self.directory, name)
        }
    }

    /// A patch may not name a file outside the directory.
    fn stripped(&self, name: &str) -> Option<String> {
        let name = self.strip.map_or(Some(base_name(name)), |count| {
            name.splitn(count + 1, '/').nth(count)
        })?;
        (!name.is_empty() && !name.starts_with('/') && !name.split('/').any(|part| part == ".."))
            .then(|| name.to_owned())
    }

    async fn file(&mut self, tool: &mut Tool<'_>, mut patch: FilePatch) -> Done {
        let [old, new] = patch
            .names
            .each_ref()
            .map(|name| self.stripped(name.as_ref()?));
        let creates = patch.names[0].is_none()
            || matches!(&patch.hunks[..], [only] if only.starts[0] == 0 && only.side(b'+').is_empty());
        let present = [&old, &new]
            .into_iter()
            .flatten()
            .filter(|name| files::exists(&self.path(name)));
        let present = present
            .min_by_key(|name| (name.matches('/').count(), base_name(name).len(), name.len()));
        let Some(source) = self
            .options
            .operands
            .first()
            .or(present)
            .or(new.as_ref().filter(|_| creates))
            .cloned()
        else {
            let (count, name) = (
                patch.hunks.len(),
                patch
                    .names
                    .iter()
                    .flatten()
                    .next()
                    .map_or("", String::as_str),
            );
            tool.put(format!("can't find file to patch: {name}\nPerhaps you used the wrong -p or --strip option?\n"));
            tool.status = 1;
            return tool
                .print(format!(
                    "No file to patch.  Skipping patch.\n{count} out of {count} {} ignored\n",
                    hunks(count)
                ))
                .await;
        };
        let moved = patch
            .moved
            .filter(|_| new.as_ref().is_some_and(|new| *new != source));
        let output = self.options.value("o").map(str::to_owned);
        let target = output
            .clone()
            .or(new.clone().filter(|_| moved.is_some()))
            .unwrap_or(source.clone());
        let before = match files::read(&self.path(&source)).await {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => None,
            read => Some(read.about(format!("**** Can't read {source} "))?),
        };
        let is_dry = self.options.has("dry-run");
        let mut report = format!(
            "{} file {target}",
            if is_dry { "checking" } else { "patching" }
        );
        match (moved, &output) {
            (_, Some(_)) => report += &format!(" (read from {source})"),
            (Some(how), _) => {
                report += &format!(
                    " ({} from {source})",
                    if how == "copy" { "copied" } else { "renamed" }
                )
            }
            _ => {}
        }
        let outcome = self.apply(&mut patch, before.as_deref().unwrap_or_default());
        if !self.options.has("s") && target != "-" {
            tool.put(report + "\n" + &outcome.report);
        }
        if !is_dry && !outcome.is_skipped {
            let (from, to) = (self.path(&source), self.path(&target));
            let is_first = !self.touched.contains(&target);
            self.touched.push(target.clone());
            let keeps_original = outcome.is_inexact && !self.options.has("no-backup-if-mismatch")
                || self.options.has("b");
            if keeps_original && is_first && output.is_none() {
                let backup = to.clone() + self.options.value("z").unwrap_or(".orig");
                files::write(&backup, before.as_deref().unwrap_or_default())
                    .await
                    .about(&backup)?;
                before.as_ref().map_or(Ok(()), |_| {
                    files::set_mode(&backup, files::mode(&from, true))
                })?;
            }
            if target == "-" {
                tool.put(&outcome.text);
            } else if outcome.text.is_empty()
                && output.is_none()
                && (patch.names[1].is_none() || self.options.has("E"))
            {
                files::remove_file(&to).about(format!("**** Can't remove file {target} "))?;
                remove_empty_parents(self, &target);
            } else {
                let earlier = if output.is_some() && !is_first {
                    files::read(&to).await?
                } else {
                    Vec::new()
                };
                files::make_directories(parent(&to)).about(&target)?;
                files::write(&to, &[earlier, outcome.text].concat())
                    .await
                    .about(format!("**** Can't write {target} "))?;
                let mode = patch.modes[1].or_else(|| moved.map(|_| files::mode(&from, true)));
                mode.map_or(Ok(()), |mode| files::set_mode(&to, mode & 0o777))
                    .about(&target)?;
                if moved == Some("rename") && output.is_none() {
                    files::remove_file(&from).about(&source)?;
                    remove_empty_parents(self, &source);
                }
            }
        }
        if outcome.failures > 0 {
            let (count, fate) = (
                patch.hunks.len(),
                if outcome.is_skipped {
                    "ignored"
                } else {
                    "FAILED"
                },
            );
            tool.put(format!(
                "{} out of {count} {} {fate}",
                outcome.failures,
                hunks(count)
            ));
            let name = self
                .options
                .value("r")
                .map_or(format!("{target}.rej"), str::to_owned);
            if !is_dry && name != "-" {
                let [old, new] = [old, new].map(|name| name.unwrap_or("/dev/null".to_owned()));
                let rejects = [
                    format!("--- {old}\n+++ {new}\n").into_bytes(),
                    outcome.rejects,
                ]
                .concat();
                files::write(&self.path(&name), &rejects)
                    .await
                    .about(&name)?;
                tool.put(format!(" -- saving rejects to file {name}"));
            }
            tool.put("\n");
            tool.status = 1;
        }
        if before.is_none() && !creates {
            return usage(format!("**** {source}: No such file or directory"));
        }
        tool.spill().await
    }

    fn apply(&self, patch: &mut FilePatch, before: &[u8]) -> Outcome {
        let lines: Vec<_> = before.split_inclusive(|byte| *byte == b'\n').collect();
        let mut outcome = Outcome::default();
        if !self.options.has("f") && self.is_reversed(patch, &lines) {
            outcome.report = match self.options.has("R") {
                true => "Unreversed patch detected!  ".into(),
                false => "Reversed (or previously applied) patch detected!  ".into(),
            };
            if self.options.has("t") && !self.options.has("N") {
                outcome.report += "Assuming -R.\n";
                outcome.is_inexact = true;
                patch.reverse();
            } else {
                outcome.report += if self.options.has("N") {
                    ""
                } else {
                    "Assume -R? [n] \nApply anyway? [n] \n"
                };
                outcome.report += "Skipping patch.\n";
                outcome.rejects = patch.hunks.iter().flat_map(|hunk| hunk.text(0)).collect();
                return Outcome {
                    failures: patch.hunks.len(),
                    is_skipped: true,
                    ..outcome
                };
            }
        }
        // How many lines have been passed, how far the last hunk was from its place, and how many have been gained.
        let (mut copied, mut offset, mut growth) = (0, 0, 0);
        for (number, hunk) in (1..).zip(&patch.hunks) {
            let found = (0..=self.most_fuzz.min(hunk.lines.len()))
                .find_map(|fuzz| Some((self.locate(hunk, &lines, copied, offset, fuzz)?, fuzz)));
            let Some((mut at, fuzz)) = found else {
                outcome.report += &format!(
                    "Hunk #{number} FAILED at {}.\n",
                    (hunk.starts[0] + 1).saturating_add_signed(growth)
                );
                outcome.rejects.extend(hunk.text(growth));
                (outcome.failures, outcome.is_inexact) = (outcome.failures + 1, true);
                continue;
            };
            offset = at as isize - hunk.starts[0] as isize;
            if fuzz > 0 || offset != 0 {
                outcome.is_inexact = true;
                outcome.report += &format!(
                    "Hunk #{number} succeeded at {}",
                    (at + 1).saturating_add_signed(growth)
                );
                outcome.report += &if fuzz > 0 {
                    format!(" with fuzz {fuzz}")
                } else {
                    String::new()
                };
                outcome.report += &match offset {
                    0 => ".\n".to_owned(),
                    1 => " (offset 1 line).\n".to_owned(),
                    _ => format!(" (offset {offset} lines).\n"),
                };
            }
            for (mark, text) in &hunk.lines {
                if *mark != b' ' {
                    outcome.text.extend(
                        lines
                            .get(copied..at.min(lines.len()))
                            .unwrap_or_default()
                            .concat(),
                    );
                    copied = copied.max(at + usize::from(*mark == b'-'));
                }
                if *mark == b'+' {
                    outcome.text.extend(
                        outcome
                            .text
                            .last()
                            .is_some_and(|last| *last != b'\n')
                            .then_some(b'\n'),
                    );
                    outcome.text.extend(text);
                }
                at += usize::from(*mark != b'+');
                growth += isize::from(*mark == b'+') - isize::from(*mark == b'-');
            }
        }
        outcome
            .text
            .extend(lines.get(copied..).unwrap_or_default().concat());
        outcome
    }

    /// Whether its first hunk fits better backwards.
    fn is_reversed(&self, patch: &FilePatch, lines: &[&[u8]]) -> bool {
        let Some(first) = patch.hunks.first() else {
            return false;
        };
        let fuzz = |hunk: &Hunk| {
            (0..=self.most_fuzz.min(hunk.lines.len()))
                .find(|fuzz| self.locate(hunk, lines, 0, 0, *fuzz).is_some())
        };
        patch.names[0].is_none() && !lines.is_empty()
            || fuzz(first).unwrap_or(usize::MAX) > fuzz(&first.reversed()).unwrap_or(usize::MAX)
    }

    /// The nearest place where `hunk` fits, but for `fuzz` lines at each end of its context. One that has less context
    /// at one end than at the other must be at that end of the file.
    fn locate(
        &self,
        hunk: &Hunk,
        lines: &[&[u8]],
        copied: usize,
        offset: isize,
        fuzz: usize,
    ) -> Option<usize> {
        let (old, expected) = (
            hunk.side(b'+'),
            hunk.starts[0].saturating_add_signed(offset),
        );
        if old.is_empty() {
            return Some(expected.min(lines.len()));
        }
        let is_context = |line: &&(u8, Vec<u8>)| line.0 == b' ';
        let (head, tail) = (
            hunk.lines.iter().take_while(is_context).count(),
            hunk.lines.iter().rev().take_while(is_context).count(),
        );
        let checked = head.max(tail).checked_sub(fuzz)?;
        let compared = head.saturating_sub(checked)..old.len() - tail.saturating_sub(checked);
        let words = |line: &[u8]| {
            Vec::from_iter(
                line.split(u8::is_ascii_whitespace)
                    .filter(|it| !it.is_empty())
                    .map(<[u8]>::to_vec),
            )
        };
        let is_loose = self.options.has("l");
        let is_same =
            |line: &[u8], wanted: &[u8]| line == wanted || is_loose && words(line) == words(wanted);
        let fits = |at: &usize| {
            at + head >= copied
                && (head >= checked || hunk.starts[0] > 0 || *at == 0)
                && (tail >= checked || at + old.len() == lines.len())
                && compared.clone().all(|index| {
                    lines
                        .get(at + index)
                        .is_some_and(|line| is_same(line, old[index]))
                })
        };
        let expected = expected.min(lines.len());
        (0..=lines.len())
            .flat_map(|distance| [Some(expected + distance), expected.checked_sub(distance)])
            .flatten()
            .find(fits)
    }
}

fn hunks(count: usize) -> &'static str {
    if count == 1 { "hunk" } else { "hunks" }
}

fn remove_empty_parents(patcher: &Patcher, mut name: &str) {
    while !matches!(parent(name), "." | "/")
        && files::remove_directory(&patcher.path(parent(name))).is_ok()
    {
        name = parent(name);
    }
}
