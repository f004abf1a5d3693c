//! `mktemp`, `readlink`, `realpath` and `touch`.

use super::{
    copy::relative,
    format,
    tool::{About, Done, Stop, Tool, join, parent, usage},
};
use crate::sys::{
    errors::{Code, plain},
    files::{self, Kind},
    streams,
};
use bashkit::graft::{Launch, Opening, read_to_end};
use chrono::NaiveDateTime;
use std::{io, time::Duration};

/// As in Linux.
const MAX_LINKS_FOLLOWED: usize = 40;

pub async fn mktemp(tool: &mut Tool<'_>) -> Done {
    const LETTERS: &[u8] = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
    let options = tool.options("d|directory u|dry-run p= tmpdir? t suffix=")?;
    let template = options.operands_or("tmp.XXXXXXXXXX").remove(0);
    let end = template.rfind('X').map_or(0, |at| at + 1);
    let start = template[..end].trim_end_matches('X').len();
    if end - start < 3 {
        return usage(format!("too few X's in template '{template}'"));
    }
    let usual = tool
        .call
        .env()
        .get("TMPDIR")
        .filter(|it| !it.is_empty())
        .map_or("/tmp", String::as_str);
    let directory = match options.last_of(&["p", "tmpdir", "t"]) {
        Some((_, "")) => Some(usual),
        Some((_, directory)) => Some(directory),
        None => options.operands.is_empty().then_some(usual),
    };
    let name = loop {
        let random = wasip2::random::random::get_random_bytes((end - start) as u64);
        let random: String = random
            .iter()
            .map(|byte| char::from(LETTERS[usize::from(*byte) % LETTERS.len()]))
            .collect();
        let name = [
            &template[..start],
            &random,
            &template[end..],
            options.value("suffix").unwrap_or_default(),
        ]
        .concat();
        let name = directory.map_or(name.clone(), |directory| join(directory, &name));
        let path = tool.path(&name);
        let made = match (options.has("u"), options.has("d")) {
            (true, _) => Ok(()),
            (_, true) => files::make_directory(&path).and_then(|()| files::set_mode(&path, 0o700)),
            _ => files::open(&path, Opening::Fresh).and_then(|_| files::set_mode(&path, 0o600)),
        };
        match made {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            made => {
                break made
                    .map(|()| name)
                    .about(format!("failed to create from template '{template}'"))?;
            }
        }
    };
    tool.print(name + "\n").await
}

pub async fn readlink(tool: &mut Tool<'_>) -> Done {
    let options =
        tool.options("f|canonicalize e|canonicalize-existing m|canonicalize-missing n|no-newline")?;
    for name in options.required_operands()? {
        let text = match options.choice(&["f", "e", "m"]) {
            "" => files::read_link(&tool.path(name)),
            rule => resolved(&tool.path(name), rule, true),
        };
        match text {
            Ok(text) => {
                tool.print(text + if options.has("n") { "" } else { "\n" })
                    .await?
            }
            Err(_) => tool.status = 1,
        }
    }
    Ok(())
}

pub async fn realpath(tool: &mut Tool<'_>) -> Done {
    let options = tool.options(
        "e|canonicalize-existing m|canonicalize-missing s|strip|no-symlinks relative-to=",
    )?;
    let real = |tool: &Tool, name: &str| {
        resolved(
            &tool.path(name),
            options.choice(&["e", "m"]),
            !options.has("s"),
        )
        .about(name)
    };
    let base = options
        .value("relative-to")
        .map(|name| real(tool, name))
        .transpose()?;
    for name in options.required_operands()? {
        let done = real(tool, name).map(|path| {
            tool.put(
                base.as_ref()
                    .map_or(path.clone(), |base| relative(&path, base))
                    + "\n",
            )
        });
        tool.go_on(done).await?;
    }
    Ok(())
}

/// With the `rule` `e` all of it must be there, with `m` none, and otherwise all but the last name.
fn resolved(path: &str, rule: &str, follows: bool) -> io::Result<String> {
    let reversed = |path: &str| {
        Vec::from_iter(
            path.rsplit('/')
                .filter(|name| !matches!(*name, "" | "."))
                .map(str::to_owned),
        )
    };
    let (mut real, mut waiting, mut links) = ("/".to_owned(), reversed(path), 0);
    while let Some(name) = waiting.pop() {
        let next = if name == ".." {
            parent(&real).to_owned()
        } else {
            join(&real, &name)
        };
        match files::status(&next, false) {
            Ok(status) if status.kind == Kind::Link && follows => {
                let target = files::read_link(&next)?;
                links += 1;
                if links > MAX_LINKS_FOLLOWED {
                    return Err(plain(Code::Loop));
                }
                real.truncate(if target.starts_with('/') {
                    1
                } else {
                    real.len()
                });
                waiting.extend(reversed(&target));
            }
            Err(error) if rule == "e" || rule != "m" && !waiting.is_empty() => return Err(error),
            _ => real = next,
        }
    }
    if path.is_empty() {
        Err(plain(Code::NoEntry))
    } else {
        Ok(real)
    }
}

pub async fn touch(tool: &mut Tool<'_>) -> Done {
    let options = tool.options("a m c|no-create d|date= t= r|reference=")?;
    let (accessed, modified) = match options.last_of(&["d", "t", "r"]) {
        None => [format::now(); 2].into(),
        Some(("r", name)) => {
            let status = files::status(&tool.path(name), true)
                .about(format!("failed to get attributes of '{name}'"))?;
            (status.accessed, status.modified)
        }
        Some((flag, text)) => {
            let time = if flag == "t" {
                stamp(text)
            } else {
                date(tool, text).await
            };
            [time.ok_or(Stop::Error(format!("invalid date format '{text}'")))?; 2].into()
        }
    };
    let accessed = (options.has("a") || !options.has("m")).then_some(accessed);
    let modified = (options.has("m") || !options.has("a")).then_some(modified);
    for name in options.required_operands()? {
        let path = tool.path(name);
        let touch = || {
            if files::status(&path, true).is_err() {
                if options.has("c") {
                    return Ok(());
                }
                files::open(&path, Opening::Append)?;
            }
            files::set_times(&path, accessed, modified)
        };
        tool.go_on(touch().about(format!("cannot touch '{name}'")))
            .await?;
    }
    Ok(())
}

/// `[[CC]YY]MMDDhhmm[.ss]`
fn stamp(text: &str) -> Option<Duration> {
    let (digits, seconds) = text.split_once('.').unwrap_or((text, "00"));
    let year = format::time(format::now(), "%Y");
    let whole = format!(
        "{}{digits}{seconds}",
        year.get(..12usize.checked_sub(digits.len())?)?
    );
    let time = NaiveDateTime::parse_from_str(&whole, "%Y%m%d%H%M%S").ok()?;
    time.and_utc()
        .timestamp()
        .try_into()
        .ok()
        .map(Duration::from_secs)
}

/// `date` knows the many ways to write one.
async fn date(tool: &Tool<'_>, text: &str) -> Option<Duration> {
    let (words, output) = (
        ["/bin/date", "-d", text, "+%s %N"]
            .map(str::to_owned)
            .into(),
        streams::buffer(Vec::new()),
    );
    tool.call
        .launch(Launch {
            words,
            stdout: Some(output.clone()),
            ..Launch::default()
        })
        .await;
    let printed = String::from_utf8(read_to_end(&output).await.ok()?).ok()?;
    let (seconds, nanoseconds) = printed.trim().split_once(' ')?;
    Some(Duration::new(
        seconds.parse().ok()?,
        nanoseconds.parse().ok()?,
    ))
}
