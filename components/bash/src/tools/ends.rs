//! `head` and `tail`.

use super::{
    options::{Options, size},
    tool::{Done, Input, Tool, line_end, usage},
};
use crate::sys::{executor, streams};
use std::time::Duration;

const SPEC: &str = "n|lines= c|bytes= q|quiet|silent v|verbose z|zero-terminated #";
const TAIL_SPEC: &str = "n|lines= c|bytes= q|quiet|silent v|verbose z|zero-terminated # f|F|follow";
const FOLLOW_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Clone, Copy)]
struct Count {
    units: u64,
    /// What ends a unit, or `None` for bytes.
    end: Option<u8>,
    sign: Option<char>,
}

pub async fn head(tool: &mut Tool<'_>) -> Done {
    let options = tool.options(SPEC)?;
    let (mut is_first, count) = (true, Count::of(&options)?);
    for name in options.operands_or("-") {
        let Some(mut input) = start(tool, &options, &name, &mut is_first).await else {
            continue;
        };
        if count.sign == Some('-') {
            let all = input.rest(tool).await?;
            tool.print(&all[..count.start_of_last(&all)]).await?;
        } else {
            count.pass(tool, &mut input, true).await?;
            input.give_back();
        }
    }
    Ok(())
}

pub async fn tail(tool: &mut Tool<'_>) -> Done {
    let mut args = tool.call.args.to_vec();
    if let Some(first) = args
        .first_mut()
        .filter(|it| it.starts_with('+') && it.parse::<u64>().is_ok())
    {
        first.insert_str(0, "-n");
    }
    let options = Options::parse(TAIL_SPEC, &args)?;
    if options.has("f") && options.operands.len() > 1 {
        return usage("-f takes one file here. Start a job for each");
    }
    let (mut is_first, count) = (true, Count::of(&options)?);
    for name in options.operands_or("-") {
        let Some(mut input) = start(tool, &options, &name, &mut is_first).await else {
            continue;
        };
        let mut kept = Vec::new();
        if count.sign == Some('+') {
            Count {
                units: count.units.saturating_sub(1),
                ..count
            }
            .pass(tool, &mut input, false)
            .await?;
        }
        while let Some(chunk) = input.chunk(tool).await? {
            if count.sign == Some('+') {
                tool.print(chunk).await?;
            } else {
                kept.extend_from_slice(chunk);
                kept.drain(..count.start_of_last(&kept));
            }
        }
        tool.print(kept).await?;
        while options.has("f") && streams::of(&input.fd).file().is_some() {
            tool.flush().await?;
            match input.fd.read().await? {
                more if more.is_empty() => executor::sleep(FOLLOW_INTERVAL).await,
                more => tool.put(more),
            }
        }
    }
    Ok(())
}

async fn start(
    tool: &mut Tool<'_>,
    options: &Options,
    name: &str,
    is_first: &mut bool,
) -> Option<Input> {
    let input = match tool.open(name) {
        Ok(input) => input,
        Err(error) => {
            tool.fail(format!("cannot open '{name}' for reading: {error}"))
                .await;
            return None;
        }
    };
    if options
        .last_of(&["q", "v"])
        .map_or(options.operands.len() > 1, |(flag, _)| flag == "v")
    {
        let gap = if std::mem::take(is_first) { "" } else { "\n" };
        tool.put(format!(
            "{gap}==> {} <==\n",
            if name == "-" { "standard input" } else { name }
        ));
    }
    Some(input)
}

impl Count {
    fn of(options: &Options) -> Done<Self> {
        let (flag, text) = options.last_of(&["n", "c", "#"]).unwrap_or(("n", "10"));
        Ok(Self {
            units: size(text.strip_prefix(['+', '-']).unwrap_or(text))?,
            end: (flag != "c").then(|| line_end(options)),
            sign: text.chars().next(),
        })
    }

    /// Takes this many units from `input`.
    async fn pass(mut self, tool: &mut Tool<'_>, input: &mut Input, prints: bool) -> Done {
        while self.units > 0 && !input.is_at_end(tool).await? {
            let ahead = input.ahead();
            let (bytes, units) = match self.end {
                None => (
                    self.units.min(ahead.len() as u64) as usize,
                    self.units.min(ahead.len() as u64),
                ),
                Some(end) => memchr::memchr(end, ahead).map_or((ahead.len(), 0), |at| (at + 1, 1)),
            };
            self.units -= units;
            let taken = input.take(bytes);
            if prints {
                tool.print(taken).await?;
            }
        }
        Ok(())
    }

    fn start_of_last(self, bytes: &[u8]) -> usize {
        let units = usize::try_from(self.units).unwrap_or(usize::MAX);
        match self.end {
            Some(end) if units > 0 => {
                let ends = memchr::memrchr_iter(end, &bytes[..bytes.len().saturating_sub(1)]);
                ends.into_iter().nth(units - 1).map_or(0, |at| at + 1)
            }
            _ => bytes.len().saturating_sub(units),
        }
    }
}
