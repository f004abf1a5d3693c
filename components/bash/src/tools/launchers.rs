//! The tools that run or find another command, and `sleep`.

use super::tool::{Done, Stop, Tool, join, usage};
use crate::sys::{
    executor,
    files::{self, Kind},
    process::{self, Limit},
};
use bashkit::graft::Launch;
use std::time::Duration;

const TIMED_OUT: i32 = 124;
const SIGNALS: [(&str, u8); 9] = [
    ("HUP", 1),
    ("INT", 2),
    ("QUIT", 3),
    ("ABRT", 6),
    ("KILL", 9),
    ("USR1", 10),
    ("USR2", 12),
    ("ALRM", 14),
    ("TERM", 15),
];

pub async fn env(tool: &mut Tool<'_>) -> Done {
    let options = tool.options("+ i|ignore-environment u|unset= C|chdir= 0|null")?;
    let mut words = options.operands.iter().peekable();
    let mut env = tool.call.env().clone();
    if words.next_if(|word| *word == "-").is_some() || options.has("i") {
        env.clear();
    }
    env.retain(|name, _| !options.values("u").any(|unset| unset == name));
    while let Some((name, value)) = words.peek().copied().and_then(|word| word.split_once('=')) {
        env.insert(name.to_owned(), value.to_owned());
        words.next();
    }
    if words.peek().is_none() {
        let end = if options.has("0") { '\0' } else { '\n' };
        let mut lines: Vec<_> = env
            .iter()
            .map(|(name, value)| format!("{name}={value}{end}"))
            .collect();
        lines.sort();
        return tool.print(lines.concat()).await;
    }
    let directory = options.value("C").map(|name| tool.path(name));
    if let Some(path) = directory.as_ref().filter(|path| !files::is_directory(path)) {
        return usage(format!("cannot change directory to '{path}'"));
    }
    let (words, directory) = (words.cloned().collect(), directory.map(Into::into));
    Err(Stop::Status(
        tool.call
            .launch(Launch {
                words,
                env: Some(env),
                directory,
                ..Launch::default()
            })
            .await,
    ))
}

/// `nice`, `nohup` and `stdbuf`. There are no priorities and no hang-ups, and these tools flush before they wait.
pub async fn unchanged(tool: &mut Tool<'_>) -> Done {
    let options = tool.options(match tool.call.name {
        "nice" => "+ n|adjustment= #",
        "stdbuf" => "+ i|input= o|output= e|error=",
        _ => "+",
    })?;
    let words = options.required_operands()?.to_vec();
    Err(Stop::Status(
        tool.call
            .launch(Launch {
                words,
                ..Launch::default()
            })
            .await,
    ))
}

pub async fn pytest(tool: &mut Tool<'_>) -> Done {
    let words = ["python", "-m", "pytest"]
        .map(str::to_owned)
        .into_iter()
        .chain(tool.call.args.iter().cloned());
    Err(Stop::Status(
        process::run(tool.call, &words.collect::<Vec<_>>(), None).await,
    ))
}

/// Even a tool of the shell's runs as a process here, since only that can be stopped in any loop.
pub async fn timeout(tool: &mut Tool<'_>) -> Done {
    let options = tool.options("+ s|signal= k|kill-after= preserve-status foreground")?;
    let [time, words @ ..] = options.required_operands()? else {
        return Ok(());
    };
    if words.is_empty() {
        return usage("missing command");
    }
    let name = options.value("s").unwrap_or("TERM").to_uppercase();
    let known = SIGNALS.iter().find(|(known, number)| {
        *known == name.trim_start_matches("SIG") || number.to_string() == name
    });
    let signal = known
        .ok_or(Stop::Error(format!("{name}: invalid signal")))?
        .1;
    let status = if signal == 9 || options.has("preserve-status") {
        128 + i32::from(signal)
    } else {
        TIMED_OUT
    };
    let limit = Some(duration(time)?)
        .filter(|time| !time.is_zero())
        .map(|time| Limit {
            time,
            signal,
            status,
        });
    Err(Stop::Status(process::run(tool.call, words, limit).await))
}

pub async fn sleep(tool: &mut Tool<'_>) -> Done {
    let mut total = Duration::ZERO;
    for time in tool.options("")?.required_operands()? {
        total = total.saturating_add(duration(time)?);
    }
    executor::sleep(total).await;
    Ok(())
}

pub fn duration(text: &str) -> Done<Duration> {
    let units = [('s', 1.0), ('m', 60.0), ('h', 3600.0), ('d', 86400.0)];
    let with_unit = units
        .iter()
        .find_map(|(letter, seconds)| Some((text.strip_suffix(*letter)?, *seconds)));
    let (number, seconds) = with_unit.unwrap_or((text, 1.0));
    match number.parse::<f64>() {
        Ok(number) if number >= 0.0 => {
            Ok(Duration::try_from_secs_f64(number * seconds).unwrap_or(Duration::MAX))
        }
        _ => usage(format!("invalid time interval '{text}'")),
    }
}

pub async fn which(tool: &mut Tool<'_>) -> Done {
    let options = tool.options("a")?;
    let directories = tool.call.env().get("PATH").map_or("", String::as_str);
    tool.status = options.operands.is_empty().into();
    for name in &options.operands {
        let candidates: Vec<_> = match name.contains('/') {
            true => vec![name.clone()],
            false => directories
                .split(':')
                .map(|it| join(if it.is_empty() { "." } else { it }, name))
                .collect(),
        };
        let runs = |path: String| {
            files::status(&path, true).is_ok_and(|it| it.kind == Kind::File)
                && files::mode(&path, true) & 0o111 != 0
        };
        let found = candidates.into_iter().filter(|name| runs(tool.path(name)));
        let found: String = found
            .take(if options.has("a") { usize::MAX } else { 1 })
            .map(|name| name + "\n")
            .collect();
        tool.status |= i32::from(found.is_empty());
        tool.print(found).await?;
    }
    Ok(())
}
