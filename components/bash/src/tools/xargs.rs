//! `xargs`. Its commands run in forks of the shell.

use super::{
    format::escape,
    options::number,
    tool::{About, Done, Input, Stop, Tool, usage, without},
};
use crate::sys::streams;
use bashkit::graft::{Launch, Pending, quoted};
use futures_util::future::select_all;

const SPEC: &str = "+ 0|null a|arg-file= d|delimiter= I= i|replace? L|max-lines= n|max-args= P|max-procs= \
    r|no-run-if-empty s|max-chars= t|verbose";
/// As GNU's.
pub const MAX_COMMAND_BYTES: usize = 128 << 10;
const MAX_PARALLEL: usize = 32;
const SOME_FAILED: i32 = 123;
const STOPPED: i32 = 124;

struct Runner {
    running: Vec<Pending<'static, i32>>,
    most: usize,
    is_verbose: bool,
    keeps_stdin: bool,
    has_run: bool,
}

pub async fn xargs(tool: &mut Tool<'_>) -> Done {
    let options = tool.options(SPEC)?;
    let delimiter = match options.last_of(&["0", "d"]) {
        None => None,
        Some(("0", _)) => Some(0),
        Some((_, text)) if text.len() == 1 => Some(text.as_bytes()[0]),
        Some((_, text)) if text.starts_with('\\') => Some(escape(&mut &text[1..]) as u8),
        Some((_, text)) => return usage(format!("invalid input delimiter specification {text}")),
    };
    let mark = options
        .last_of(&["I", "i"])
        .map(|(_, mark)| if mark.is_empty() { "{}" } else { mark });
    let (unit, most) = options
        .last_of(&["L", "n"])
        .map_or(Ok(("n", usize::MAX)), |(it, most)| {
            number(most).map(|most| (it, most))
        })?;
    let command = options.operands_or("echo");
    let length = |words: &[String]| words.iter().map(|word| word.len() + 1).sum::<usize>();
    let room = options
        .number("s")?
        .unwrap_or(MAX_COMMAND_BYTES)
        .saturating_sub(length(&command));
    let mut runner = Runner {
        running: Vec::new(),
        most: options.number("P")?.map_or(1, |most: usize| {
            if most == 0 {
                MAX_PARALLEL
            } else {
                most.min(MAX_PARALLEL)
            }
        }),
        is_verbose: options.has("t"),
        keeps_stdin: options.has("a"),
        has_run: false,
    };
    let name = options.value("a").unwrap_or("-");
    let mut input = tool.open(name).about(name)?;
    let (mut batch, mut count, mut used) = (Vec::new(), 0, 0);
    while let Some(words) = record(tool, &mut input, delimiter, mark.is_none()).await? {
        for group in words.chunks(if unit == "L" { words.len().max(1) } else { 1 }) {
            if let Some(mark) = mark {
                runner
                    .start(
                        tool,
                        command
                            .iter()
                            .map(|word| word.replace(mark, &group[0]))
                            .collect(),
                    )
                    .await?;
                continue;
            }
            if count > 0 && used + length(group) > room {
                runner.start(tool, [&command[..], &batch].concat()).await?;
                (batch, count, used) = (Vec::new(), 0, 0);
            }
            batch.extend_from_slice(group);
            (count, used) = (count + 1, used + length(group));
            if count >= most {
                runner.start(tool, [&command[..], &batch].concat()).await?;
                (batch, count, used) = (Vec::new(), 0, 0);
            }
        }
    }
    if count > 0 || !(runner.has_run || options.has("r") || mark.is_some()) {
        runner.start(tool, [command, batch].concat()).await?;
    }
    runner.wait(tool, 0).await
}

/// The words of the next line, or the next item.
async fn record(
    tool: &mut Tool<'_>,
    input: &mut Input,
    delimiter: Option<u8>,
    splits: bool,
) -> Done<Option<Vec<String>>> {
    let end = delimiter.unwrap_or(b'\n');
    let Some(line) = input.line(tool, end).await? else {
        return Ok(None);
    };
    let line = String::from_utf8_lossy(without(line, end));
    if delimiter.is_some() {
        return Ok(Some(vec![line.into_owned()]));
    }
    let (mut words, mut word, mut chars) = (Vec::new(), None::<String>, line.chars());
    while let Some(c) = chars.next() {
        match c {
            ' ' | '\t' if splits || word.is_none() => words.extend(word.take()),
            '\\' => word
                .get_or_insert_default()
                .push(chars.next().unwrap_or('\n')),
            '"' | '\'' => {
                let Some((inside, after)) = chars.as_str().split_once(c) else {
                    let kind = if c == '"' { "double" } else { "single" };
                    return usage(format!(
                        "unmatched {kind} quote; quotes are special to xargs unless you use -0 or -d"
                    ));
                };
                word.get_or_insert_default().push_str(inside);
                chars = after.chars();
            }
            _ => word.get_or_insert_default().push(c),
        }
    }
    words.extend(word);
    Ok(Some(words))
}

impl Runner {
    async fn start(&mut self, tool: &mut Tool<'_>, words: Vec<String>) -> Done {
        if self.is_verbose {
            tool.say(Vec::from_iter(words.iter().map(|word| quoted(word))).join(" ") + "\n")
                .await;
        }
        let stdin = (!self.keeps_stdin).then(streams::null);
        self.running.push(tool.call.launch(Launch {
            words,
            stdin,
            ..Launch::default()
        }));
        self.has_run = true;
        self.wait(tool, self.most - 1).await
    }

    async fn wait(&mut self, tool: &mut Tool<'_>, left: usize) -> Done {
        while self.running.len() > left {
            let status;
            (status, _, self.running) = select_all(std::mem::take(&mut self.running)).await;
            match status {
                0 => {}
                126 | 127 => return Err(Stop::Status(status)),
                bashkit::graft::BROKEN_PIPE => return Err(Stop::Status(STOPPED + 1)),
                255 => {
                    tool.warn("a command exited with status 255; aborting")
                        .await;
                    return Err(Stop::Status(STOPPED));
                }
                _ => tool.status = SOME_FAILED,
            }
        }
        Ok(())
    }
}
