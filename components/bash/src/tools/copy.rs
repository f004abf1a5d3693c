//! `cp`, `mv` and `ln`.

use super::{
    options::Options,
    tool::{About, Done, Tool, base_name, join, parent, usage},
};
use crate::sys::files::{self, Kind, Status};
use bashkit::graft::Opening;
use std::{io::ErrorKind, path::Path};

#[derive(Clone, Copy)]
struct Copier<'a> {
    options: &'a Options,
    recurses: bool,
    /// Whether it follows a link that is an operand, and one below that.
    follows: (bool, bool),
    keeps_mode: bool,
    keeps_times: bool,
    is_verbose: bool,
}

pub async fn cp(tool: &mut Tool<'_>) -> Done {
    let options = tool.options(
        "a|archive b d f|force H l|link L|dereference n|no-clobber p preserve? parents P|no-dereference r|R|recursive \
         s|symbolic-link S|suffix= t|target-directory= T|no-target-directory u|update v|verbose",
    )?;
    let keeps = |what: &str| {
        let lists =
            |list: &str| list.is_empty() || list.split(',').any(|it| it == what || it == "all");
        options.has("a") || options.has("p") || options.values("preserve").any(lists)
    };
    let recurses = options.has("r") || options.has("a");
    let follows = match options.choice(&["a", "d", "H", "L", "P"]) {
        "L" => (true, true),
        "H" => (true, false),
        "" => (!recurses, false),
        _ => (false, false),
    };
    let (keeps_mode, keeps_times, is_verbose) =
        (keeps("mode"), keeps("timestamps"), options.has("v"));
    let copier = Copier {
        options: &options,
        recurses,
        follows,
        keeps_mode,
        keeps_times,
        is_verbose,
    };
    for (from, to) in pairs(tool, &options)? {
        let done = copier.operand(tool, &from, &to).await;
        tool.go_on(done).await?;
    }
    Ok(())
}

impl Copier<'_> {
    async fn operand(self, tool: &mut Tool<'_>, from: &str, to: &str) -> Done {
        let (source, target) = (tool.path(from), tool.path(to));
        let status =
            files::status(&source, self.follows.0).about(format!("cannot stat '{from}'"))?;
        if status.kind == Kind::Directory && !self.recurses {
            return usage(format!("-r not specified; omitting directory '{from}'"));
        }
        if status.kind != Kind::Link && files::is_same_file(&source, &target) {
            return usage(format!("'{from}' and '{to}' are the same file"));
        }
        if status.kind == Kind::Directory && is_within(&target, &source) {
            return usage(format!(
                "cannot copy a directory, '{from}', into itself, '{to}'"
            ));
        }
        if self.options.has("parents") {
            files::make_directories(parent(&target))
                .about(format!("cannot make directory '{}'", parent(to)))?;
        }
        self.copy(tool, from, to, status).await
    }

    async fn copy(self, tool: &mut Tool<'_>, from: &str, to: &str, status: Status) -> Done {
        let (source, target) = (tool.path(from), tool.path(to));
        let mut old = files::status(&target, status.kind != Kind::Link).ok();
        require_same_kind(from, to, &status, old.as_ref())?;
        if status.kind != Kind::Directory {
            if old.is_some_and(|old| is_kept(self.options, &status, &old)) {
                return Ok(());
            }
            old = old.filter(|_| !self.options.has("b"));
            back_up(self.options, &target)?;
        }
        if self.is_verbose && (status.kind != Kind::Directory || old.is_none()) {
            tool.print(format!("'{from}' -> '{to}'\n")).await?;
        }
        let linking = self.options.choice(&["l", "s"]);
        if status.kind == Kind::Directory {
            let entries = files::list(&source).about(format!("cannot access '{from}'"))?;
            if old.is_none() {
                files::make_directory(&target).about(format!("cannot create directory '{to}'"))?;
            }
            for entry in entries {
                let (from, to) = (join(from, &entry.name), join(to, &entry.name));
                let done = match files::status(&tool.path(&from), self.follows.1) {
                    Ok(status) => Box::pin(self.copy(tool, &from, &to, status)).await,
                    Err(error) => usage(format!("cannot stat '{from}': {error}")),
                };
                tool.go_on(done).await?;
            }
        } else if status.kind == Kind::Link || !linking.is_empty() {
            if old.is_some() && (linking.is_empty() || self.options.has("f")) {
                files::remove_file(&target).about(format!("cannot remove '{to}'"))?;
            }
            let linked = match linking {
                "l" => files::hard_link(&source, &target),
                "s" => files::symlink(from, &target),
                _ => files::read_link(&source).and_then(|text| files::symlink(&text, &target)),
            };
            return linked.about(format!("cannot create link '{to}'"));
        } else {
            let mut input = tool
                .open(&source)
                .about(format!("cannot open '{from}' for reading"))?;
            let output = files::open(&target, Opening::Truncate)
                .about(format!("cannot create regular file '{to}'"))?;
            while let Some(chunk) = input.chunk(tool).await? {
                output
                    .write(chunk)
                    .await
                    .about(format!("error writing '{to}'"))?;
            }
        }
        if old.is_none() || self.keeps_mode && old.is_some_and(|old| old.kind != Kind::Device) {
            let mode = files::mode(&source, true)
                & if self.keeps_mode {
                    0o777
                } else {
                    !files::umask()
                };
            files::set_mode(&target, mode).about(format!("preserving permissions for '{to}'"))?;
        }
        if self.keeps_times {
            files::set_times(&target, Some(status.accessed), Some(status.modified))
                .about(format!("preserving times for '{to}'"))?;
        }
        Ok(())
    }
}

pub async fn mv(tool: &mut Tool<'_>) -> Done {
    let options =
        tool.options("b f|force n|no-clobber S|suffix= t|target-directory= T|no-target-directory u|update v|verbose")?;
    for (from, to) in pairs(tool, &options)? {
        let done = move_one(tool, &options, &from, &to).await;
        tool.go_on(done).await?;
    }
    Ok(())
}

async fn move_one(tool: &mut Tool<'_>, options: &Options, from: &str, to: &str) -> Done {
    let (source, target) = (tool.path(from), tool.path(to));
    let status = files::status(&source, false).about(format!("cannot stat '{from}'"))?;
    let old = files::status(&target, false).ok();
    if let Some(old) = &old {
        if is_kept(options, &status, old) {
            return Ok(());
        }
        if files::identity(&source, true).ok() == Some(files::identity(&target, false)?) {
            return usage(format!("'{from}' and '{to}' are the same file"));
        }
        require_same_kind(from, to, &status, Some(old))?;
        back_up(options, &target)?;
    }
    match files::rename(&source, &target) {
        // Each grant is like a disk of its own.
        Err(error) if error.kind() == ErrorKind::CrossesDevices => {
            if let Some(old) = old.filter(|_| !options.has("b")) {
                let remove = if old.kind == Kind::Directory {
                    files::remove_directory
                } else {
                    files::remove_file
                };
                remove(&target).about(format!("cannot overwrite '{to}'"))?;
            }
            let (options, before) = (&Options::default(), std::mem::take(&mut tool.status));
            let (keeps_mode, keeps_times, follows) = (true, true, (false, false));
            let copier = Copier {
                options,
                recurses: true,
                follows,
                keeps_mode,
                keeps_times,
                is_verbose: false,
            };
            copier.copy(tool, from, to, status).await?;
            if tool.status == 0 {
                tool.status = before;
                files::remove_tree(&source, status.kind)
                    .about(format!("cannot remove '{from}'"))?;
            }
        }
        Err(_) if status.kind == Kind::Directory && is_within(&target, &source) => {
            return usage(format!(
                "cannot move '{from}' to a subdirectory of itself, '{to}'"
            ));
        }
        renamed => renamed.about(format!("cannot move '{from}' to '{to}'"))?,
    }
    tool.print(if options.has("v") {
        format!("renamed '{from}' -> '{to}'\n")
    } else {
        String::new()
    })
    .await
}

pub async fn ln(tool: &mut Tool<'_>) -> Done {
    let mut options = tool.options(
        "s|symbolic f|force n|no-dereference r|relative t|target-directory= T|no-target-directory v|verbose",
    )?;
    if options.operands.len() == 1 && !options.has("t") {
        options.operands.push(".".to_owned());
    }
    let is_link = |name: &String| {
        files::status(&tool.path(name), false).is_ok_and(|it| it.kind == Kind::Link)
    };
    if options.has("n") && options.operands.last().is_some_and(is_link) {
        options.given.push(("T", String::new()));
    }
    let is_symbolic = options.has("s");
    for (from, to) in pairs(tool, &options)? {
        let (source, target) = (tool.path(&from), tool.path(&to));
        let mut link = || {
            if !is_symbolic {
                files::status(&source, false).about(format!("failed to access '{from}'"))?;
            }
            if options.has("f") && files::exists(&target) {
                if Path::new(&source) == Path::new(&target) {
                    return usage(format!("'{from}' and '{to}' are the same file"));
                }
                files::remove_file(&target).about(format!("cannot remove '{to}'"))?;
            }
            let text = if options.has("r") {
                relative(&source, parent(&target))
            } else {
                from.clone()
            };
            match is_symbolic {
                true => files::symlink(&text, &target)
                    .about(format!("failed to create symbolic link '{to}'"))?,
                false => files::hard_link(&source, &target)
                    .about(format!("failed to create hard link '{to}'"))?,
            }
            if options.has("v") {
                tool.put(format!(
                    "'{to}' {} '{text}'\n",
                    if is_symbolic { "->" } else { "=>" }
                ));
            }
            Ok(())
        };
        let done = link();
        tool.go_on(done).await?;
    }
    Ok(())
}

/// Each source, with the name that it is to have.
fn pairs(tool: &Tool<'_>, options: &Options) -> Done<Vec<(String, String)>> {
    let (target, sources) = match (options.value("t"), options.operands.split_last()) {
        (_, None) => return usage("missing file operand"),
        (Some(target), _) => (target, &options.operands[..]),
        (None, Some((only, []))) => {
            return usage(format!("missing destination file operand after '{only}'"));
        }
        (None, Some((last, others))) => (last.as_str(), others),
    };
    if !options.has("T") && files::is_directory(&tool.path(target)) {
        let name = |source| {
            if options.has("parents") {
                str::trim_start_matches(source, '/')
            } else {
                base_name(source)
            }
        };
        return Ok(sources
            .iter()
            .map(|source| (source.clone(), join(target, name(source))))
            .collect());
    }
    match sources {
        [source] if !options.has("t") && !options.has("parents") => {
            Ok(vec![(source.clone(), target.to_owned())])
        }
        _ => usage(format!("target '{target}' is not a directory")),
    }
}

fn is_kept(options: &Options, new: &Status, old: &Status) -> bool {
    options.has("n") || options.has("u") && new.modified <= old.modified
}

fn require_same_kind(from: &str, to: &str, new: &Status, old: Option<&Status>) -> Done {
    match (
        new.kind == Kind::Directory,
        old.map(|old| old.kind == Kind::Directory),
    ) {
        (true, Some(false)) => usage(format!(
            "cannot overwrite non-directory '{to}' with directory '{from}'"
        )),
        (false, Some(true)) => usage(format!(
            "cannot overwrite directory '{to}' with non-directory"
        )),
        _ => Ok(()),
    }
}

fn back_up(options: &Options, path: &str) -> Done {
    if options.has("b") && files::exists(path) {
        files::rename(
            path,
            &format!("{path}{}", options.value("S").unwrap_or("~")),
        )
        .about("cannot back up")?;
    }
    Ok(())
}

fn is_within(path: &str, directory: &str) -> bool {
    names(path).starts_with(&names(directory))
}

pub fn relative(path: &str, directory: &str) -> String {
    let (path, directory) = (names(path), names(directory));
    let shared = path
        .iter()
        .zip(&directory)
        .take_while(|(one, other)| one == other)
        .count();
    let steps = [&vec![".."; directory.len() - shared][..], &path[shared..]].concat();
    if steps.is_empty() {
        ".".to_owned()
    } else {
        steps.join("/")
    }
}

/// Those of an absolute path, by its text alone.
fn names(path: &str) -> Vec<&str> {
    let mut names = Vec::new();
    for name in path.split('/') {
        match name {
            "" | "." => {}
            ".." => drop(names.pop()),
            _ => names.push(name),
        }
    }
    names
}
