//! `stat` and `du`.

use super::{
    format::{self, FULL_TIME, OWNER, OWNER_ID},
    glob::fits,
    options::Options,
    pattern::next,
    tool::{About, Done, Stop, Tool, base_name, join},
};
use crate::sys::files::{self, Kind, Status};
use std::{collections::HashSet, io};

const WHOLE_STATUS: &str = "  File: %N\n  Size: %-10s\tBlocks: %-10b IO Block: %-6o %F\n Inode: %-11i Links: %h\n\
    Access: (%04a/%A)  Uid: (%5u/%8U)   Gid: (%5g/%8G)\nAccess: %x\nModify: %y\nChange: %z";

pub async fn stat(tool: &mut Tool<'_>) -> Done {
    let options = tool.options("c|format= printf= L|dereference")?;
    let (flag, wanted) = options
        .last_of(&["c", "printf"])
        .unwrap_or(("", WHOLE_STATUS));
    let follows = options.has("L");
    for name in options.required_operands()? {
        let path = tool.path(name);
        let status = match files::status(&path, follows).about(format!("cannot statx '{name}'")) {
            Ok(status) => status,
            Err(stop) => {
                tool.go_on(Err(stop)).await?;
                continue;
            }
        };
        let quote = if flag.is_empty() { "" } else { "'" };
        let field = |rest: &mut &str| {
            Some(match next(rest)? {
                'a' => format!("{:o}", files::mode(&path, follows)),
                'A' => format::permissions(status.kind, files::mode(&path, follows)),
                'b' => status.blocks().to_string(),
                'B' => "512".to_owned(),
                'F' => type_name(&status).to_owned(),
                'g' | 'u' => OWNER_ID.to_string(),
                'G' | 'U' => OWNER.to_owned(),
                'h' => status.links.to_string(),
                'i' => files::identity(&path, follows).unwrap_or(0).to_string(),
                'N' if status.kind == Kind::Link => {
                    format!(
                        "{quote}{name}{quote} -> {quote}{}{quote}",
                        files::read_link(&path).unwrap_or_default()
                    )
                }
                'N' => format!("{quote}{name}{quote}"),
                'n' => name.clone(),
                'o' => "4096".to_owned(),
                's' => status.size.to_string(),
                letter @ ('x' | 'y' | 'z' | 'X' | 'Y' | 'Z') => {
                    let times = [status.accessed, status.modified, status.changed];
                    let time = times["xyz".find(letter.to_ascii_lowercase())?];
                    format::time(
                        time,
                        if letter.is_lowercase() {
                            FULL_TIME
                        } else {
                            "%s"
                        },
                    )
                }
                _ => return None,
            })
        };
        tool.put(format::fill(wanted, flag == "printf", field).map_err(Stop::Error)?);
        tool.print(if flag == "printf" { "" } else { "\n" }).await?;
    }
    Ok(())
}

fn type_name(status: &Status) -> &'static str {
    match status.kind {
        Kind::File if status.size == 0 => "regular empty file",
        Kind::File => "regular file",
        Kind::Directory => "directory",
        Kind::Link => "symbolic link",
        Kind::Device => "character special file",
        Kind::Pipe => "fifo",
    }
}

pub async fn du(tool: &mut Tool<'_>) -> Done {
    let options =
        tool.options("a|all b|bytes c|total d|max-depth= h|human-readable k m s|summarize apparent-size exclude=")?;
    let depth = if options.has("s") {
        0
    } else {
        options.number("d")?.unwrap_or(i64::MAX)
    };
    let (mut usage, mut total) = (
        Usage {
            options: &options,
            seen: HashSet::new(),
        },
        0,
    );
    for name in options.operands_or(".") {
        match usage.measure(tool, &name, depth, true) {
            Ok(bytes) => total += bytes,
            Err(error) => tool.fail(format!("cannot access '{name}': {error}")).await,
        }
    }
    if options.has("c") {
        usage.show(tool, total, "total");
    }
    Ok(())
}

struct Usage<'a> {
    options: &'a Options,
    /// The files with several names, which count once.
    seen: HashSet<u64>,
}

impl Usage<'_> {
    fn measure(
        &mut self,
        tool: &mut Tool<'_>,
        name: &str,
        depth: i64,
        is_operand: bool,
    ) -> io::Result<u64> {
        let path = tool.path(name);
        let status = files::status(&path, false)?;
        let is_directory = status.kind == Kind::Directory;
        if self
            .options
            .values("exclude")
            .any(|pattern| fits(pattern, base_name(name)) || fits(pattern, name))
            || !is_directory
                && status.links > 1
                && !self.seen.insert(files::identity(&path, false)?)
        {
            return Ok(0);
        }
        let is_apparent = self.options.has("b") || self.options.has("apparent-size");
        let mut bytes = if is_apparent {
            status.size
        } else {
            status.blocks() * 512
        };
        for entry in if is_directory {
            files::list(&path)?
        } else {
            Vec::new()
        } {
            bytes += self.measure(tool, &join(name, &entry.name), depth - 1, false)?;
        }
        if depth >= 0 && (is_directory || is_operand || self.options.has("a")) {
            self.show(tool, bytes, name);
        }
        Ok(bytes)
    }

    fn show(&self, tool: &mut Tool<'_>, bytes: u64, name: &str) {
        let size = match self.options.choice(&["b", "h", "k", "m"]) {
            "b" => bytes.to_string(),
            "h" => format::human(bytes),
            "m" => bytes.div_ceil(1 << 20).to_string(),
            _ => bytes.div_ceil(1 << 10).to_string(),
        };
        tool.put(format!("{size}\t{name}\n"));
    }
}
