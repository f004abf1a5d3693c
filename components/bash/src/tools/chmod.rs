//! `chmod`, and modes as it reads them.

use super::tool::{About, Done, Stop, Tool, join, usage};
use super::{format::permissions, options::Options};
use crate::sys::files::{self, Kind};

pub async fn chmod(tool: &mut Tool<'_>) -> Done {
    // `-x` is a mode.
    let is_mode = |arg: &String| {
        arg.strip_prefix('-')
            .is_some_and(|rest| rest.starts_with(['r', 'w', 'x', 'X']))
    };
    let (mut modes, args): (Vec<_>, Vec<_>) = tool.call.args.iter().cloned().partition(is_mode);
    let mut options = Options::parse(
        "R|recursive v|verbose c|changes f|silent|quiet reference=",
        &args,
    )?;
    if let Some(name) = options.value("reference") {
        files::status(&tool.path(name), true)
            .about(format!("failed to get attributes of '{name}'"))?;
        modes.push(format!("{:o}", files::mode(&tool.path(name), true)));
    } else if modes.is_empty() && !options.operands.is_empty() {
        modes.push(options.operands.remove(0));
    }
    let wanted = modes.join(",");
    let mut waiting: Vec<_> = options.required_operands()?.iter().rev().cloned().collect();
    apply(&wanted, 0, false, 0)?;
    while let Some(name) = waiting.pop() {
        let path = tool.path(&name);
        let mut change = || {
            let kind = files::status(&path, true)
                .about(format!("cannot access '{name}'"))?
                .kind;
            let old = files::mode(&path, true);
            let new = apply(&wanted, old, kind == Kind::Directory, files::umask())?;
            files::set_mode(&path, new).about(format!("changing permissions of '{name}'"))?;
            let shown = |mode| format!("{mode:04o} ({})", &permissions(kind, mode)[1..]);
            match options.choice(&["c", "v"]) {
                "c" | "v" if new != old => {
                    tool.put(format!(
                        "mode of '{name}' changed from {} to {}\n",
                        shown(old),
                        shown(new)
                    ));
                }
                "v" => tool.put(format!("mode of '{name}' retained as {}\n", shown(old))),
                _ => {}
            }
            if kind == Kind::Directory && options.has("R") {
                let entries =
                    files::list(&path).about(format!("cannot read directory '{name}'"))?;
                let entries = entries
                    .iter()
                    .rev()
                    .filter(|entry| entry.kind != Kind::Link);
                waiting.extend(entries.map(|entry| join(&name, &entry.name)));
            }
            Ok(())
        };
        match change() {
            Err(Stop::Error(_)) if options.has("f") => tool.status = 1,
            done => tool.go_on(done).await?,
        }
    }
    Ok(())
}

/// What `wanted`, such as `644` or `u+x,go-w`, makes of `mode`.
pub fn apply(wanted: &str, mut mode: u32, is_directory: bool, umask: u32) -> Done<u32> {
    const ONLY_NINE: &str =
        "only the nine permission bits exist here, without setuid, setgid or sticky";
    let invalid = || Stop::Error(format!("invalid mode: '{wanted}'"));
    if wanted.starts_with(|c: char| c.is_ascii_digit()) {
        let mode = u32::from_str_radix(wanted, 8).map_err(|_| invalid())?;
        return if mode > 0o777 {
            usage(ONLY_NINE)
        } else {
            Ok(mode)
        };
    }
    for clause in wanted.split(',') {
        let (who, mut rest) = clause.split_at(clause.find(['+', '-', '=']).ok_or_else(invalid)?);
        let mut whose = 0;
        for letter in who.chars() {
            whose |= [0o700, 0o070, 0o007, 0o777]["ugoa".find(letter).ok_or_else(invalid)?];
        }
        while let Some(operator) = rest.chars().next() {
            let (letters, mut bits);
            (letters, rest) =
                rest[1..].split_at(rest[1..].find(['+', '-', '=']).unwrap_or(rest.len() - 1));
            bits = 0;
            for letter in letters.chars() {
                bits |= match letter {
                    'r' => 4,
                    'w' => 2,
                    'x' => 1,
                    'X' => u32::from(is_directory || mode & 0o111 != 0),
                    'u' => mode >> 6 & 7,
                    'g' => mode >> 3 & 7,
                    'o' => mode & 7,
                    's' | 't' if operator == '-' => 0,
                    's' | 't' => return usage(ONLY_NINE),
                    _ => return Err(invalid()),
                };
            }
            let bits = (bits * 0o111) & if whose == 0 { !umask } else { whose };
            mode = match operator {
                '+' => mode | bits,
                '-' => mode & !bits,
                _ if whose == 0 => bits,
                _ => mode & !whose | bits,
            };
        }
    }
    Ok(mode)
}
