//! `ls`. There is no terminal, so it gives one name to a line.

use super::{
    format::{self, OWNER, OWNER_ID},
    glob::fits,
    options::Options,
    sort::compare_versions,
    tool::{Done, Tool, join, usage},
};
use crate::sys::files::{self, Kind, Status};
use std::{cmp::Ordering, time::Duration};

const SPEC: &str = "1 a|all A|almost-all B|ignore-backups c d|directory F|classify g G|no-group h|human-readable \
    H i|inode I|ignore= k l L|dereference n|numeric-uid-gid o p r|reverse R|recursive s|size S t u U v X color? \
    full-time group-directories-first hide= sort= time-style=";
/// An older time is shown with its year.
const HALF_YEAR: Duration = Duration::from_secs(31_556_952 / 2);

struct Lister {
    options: Options,
    is_long: bool,
    order: &'static str,
    time_format: Option<String>,
    /// Otherwise an entry's name and type are enough, and those come with the listing.
    needs_status: bool,
}

struct Item {
    name: String,
    path: String,
    status: Status,
}

pub async fn ls(tool: &mut Tool<'_>) -> Done {
    let lister = Lister::new(tool.options(SPEC)?)?;
    let options = &lister.options;
    let follows = options.has("L") || options.has("H");
    let enters_links = follows || !(lister.is_long || options.has("d") || options.has("F"));
    let mut items = Vec::new();
    for name in options.operands_or(".") {
        let path = tool.path(&name);
        match files::status(&path, follows) {
            Ok(status)
                if status.kind == Kind::Link && enters_links && files::is_directory(&path) =>
            {
                items.push(Item {
                    status: files::status(&path, true)?,
                    name,
                    path,
                });
            }
            Ok(status) => items.push(Item { name, path, status }),
            Err(error) => tool.fail(format!("cannot access '{name}': {error}")).await,
        }
    }
    lister.sort(&mut items);
    let is_entered = |item: &Item| item.status.kind == Kind::Directory && !options.has("d");
    let lines = lister.lines(&items);
    let mut has_printed = false;
    for (_, line) in items
        .iter()
        .zip(lines)
        .filter(|(item, _)| !is_entered(item))
    {
        tool.print(line).await?;
        has_printed = true;
    }
    let mut waiting: Vec<_> = items.into_iter().filter(is_entered).rev().collect();
    while let Some(directory) = waiting.pop() {
        let items = match lister.entries(&directory.path) {
            Ok(items) => items,
            Err(error) => {
                tool.fail(format!(
                    "cannot open directory '{}': {error}",
                    directory.name
                ))
                .await;
                continue;
            }
        };
        if options.has("R") || options.operands.len() > 1 {
            let gap = if std::mem::replace(&mut has_printed, true) {
                "\n"
            } else {
                ""
            };
            tool.put(format!("{gap}{}:\n", directory.name));
        }
        if lister.is_long || options.has("s") {
            tool.put(format!(
                "total {}\n",
                lister.blocks(items.iter().map(|item| item.status.blocks()).sum())
            ));
        }
        tool.print(lister.lines(&items).concat()).await?;
        let below = items
            .into_iter()
            .rev()
            .filter(|item| options.has("R") && is_entered(item));
        let below = below.filter(|item| item.name != "." && item.name != "..");
        waiting.extend(below.map(|item| Item {
            name: join(&directory.name, &item.name),
            ..item
        }));
    }
    Ok(())
}

impl Lister {
    fn new(options: Options) -> Done<Self> {
        options.refuse_color()?;
        let is_long = options
            .last_of(&["l", "g", "n", "o", "full-time"])
            .is_some();
        let order = match options.last_of(&["S", "t", "U", "v", "X", "sort"]) {
            Some((_, "size")) => "S",
            Some((_, "time")) => "t",
            Some((_, "version")) => "v",
            Some((_, "extension")) => "X",
            Some((flag, "" | "none")) => flag,
            Some((_, other)) => return usage(format!("invalid argument '{other}' for '--sort'")),
            None if !is_long && options.last_of(&["c", "u"]).is_some() => "t",
            None => "",
        };
        let time_format = match options.last_of(&["time-style", "full-time"]) {
            None | Some((_, "locale")) => None,
            Some(("full-time", _) | (_, "full-iso")) => Some(format::FULL_TIME),
            Some((_, "long-iso")) => Some("%Y-%m-%d %H:%M"),
            Some((_, style)) if style.starts_with('+') => Some(&style[1..]),
            Some(_) => return usage("--time-style takes full-iso, long-iso or +FORMAT here"),
        };
        let needs_status =
            is_long || matches!(order, "S" | "t") || options.has("s") || options.has("L");
        Ok(Self {
            time_format: time_format.map(str::to_owned),
            is_long,
            order,
            needs_status,
            options,
        })
    }

    fn entries(&self, directory: &str) -> std::io::Result<Vec<Item>> {
        let (options, all) = (&self.options, self.options.choice(&["a", "A"]));
        let dots = [".", ".."].into_iter().filter(|_| all == "a");
        let dots = dots.map(|name| files::Entry {
            name: name.to_owned(),
            kind: Kind::Directory,
        });
        let is_left_out = |name: &str| {
            all.is_empty()
                && (name.starts_with('.') || options.values("hide").any(|it| fits(it, name)))
                || options.values("I").any(|it| fits(it, name))
                || options.has("B") && name.ends_with('~')
        };
        let entries = dots
            .chain(files::list(directory)?)
            .filter(|entry| !is_left_out(&entry.name));
        let mut items = Vec::from_iter(entries.map(|files::Entry { name, kind }| {
            let path = join(directory, &name);
            let status = self
                .needs_status
                .then(|| files::status(&path, options.has("L")).ok());
            Item {
                status: status.flatten().unwrap_or(Status::bare(kind)),
                name,
                path,
            }
        }));
        self.sort(&mut items);
        Ok(items)
    }

    fn sort(&self, items: &mut [Item]) {
        let extension = |item: &Item| item.name.rfind('.').map(|at| item.name[at..].to_owned());
        items.sort_by(|one, other| {
            let order = match self.order {
                "S" => other.status.size.cmp(&one.status.size),
                "t" => self.time(other).cmp(&self.time(one)),
                "v" => compare_versions(one.name.as_bytes(), other.name.as_bytes()),
                "X" => extension(one).cmp(&extension(other)),
                _ => Ordering::Equal,
            };
            let order = order.then_with(|| one.name.cmp(&other.name));
            if self.options.has("r") {
                order.reverse()
            } else {
                order
            }
        });
        if self.options.has("group-directories-first") {
            let leads_to_one =
                |item: &Item| item.status.kind == Kind::Link && files::is_directory(&item.path);
            items.sort_by_cached_key(|item| {
                item.status.kind != Kind::Directory && !leads_to_one(item)
            });
        }
    }

    fn time(&self, item: &Item) -> Duration {
        match self.options.choice(&["c", "u"]) {
            "c" => item.status.changed,
            "u" => item.status.accessed,
            _ => item.status.modified,
        }
    }

    fn blocks(&self, blocks: u64) -> String {
        if self.options.has("h") {
            format::human(blocks * 512)
        } else {
            blocks.div_ceil(2).to_string()
        }
    }

    fn lines(&self, items: &[Item]) -> Vec<String> {
        let now = self.is_long.then(format::now).unwrap_or_default();
        let rows: Vec<_> = items.iter().map(|item| self.columns(item, now)).collect();
        let width = |column: usize| rows.iter().map(|row| row[column].len()).max().unwrap_or(0);
        let widths: Vec<_> = (0..rows.first().map_or(0, Vec::len)).map(width).collect();
        let line = |(item, row): (&Item, &Vec<String>)| {
            let mut line: String = row
                .iter()
                .zip(&widths)
                .map(|(cell, &width)| format!("{cell:>width$} "))
                .collect();
            line.push_str(&item.name);
            if self.is_long && item.status.kind == Kind::Link {
                line.push_str(&format!(
                    " -> {}",
                    files::read_link(&item.path).unwrap_or("?".into())
                ));
                if let Some(Ok(target)) = self
                    .options
                    .has("F")
                    .then(|| files::status(&item.path, true))
                {
                    line.push_str(self.mark(&item.path, target.kind));
                }
            } else {
                line.push_str(self.mark(&item.path, item.status.kind));
            }
            line + "\n"
        };
        items.iter().zip(&rows).map(line).collect()
    }

    /// All that comes before the name.
    fn columns(&self, item: &Item, now: Duration) -> Vec<String> {
        let (options, status, mut row) = (&self.options, &item.status, Vec::new());
        let follows = status.kind != Kind::Link;
        row.extend(options.has("i").then(|| {
            files::identity(&item.path, follows)
                .unwrap_or(0)
                .to_string()
        }));
        row.extend(options.has("s").then(|| self.blocks(status.blocks())));
        if self.is_long {
            row.push(format::permissions(
                status.kind,
                files::mode(&item.path, follows),
            ));
            row.push(status.links.to_string());
            let owner = if options.has("n") {
                OWNER_ID.to_string()
            } else {
                OWNER.to_owned()
            };
            row.extend((!options.has("g")).then(|| owner.clone()));
            row.extend((!options.has("o") && !options.has("G")).then_some(owner));
            row.push(if options.has("h") {
                format::human(status.size)
            } else {
                status.size.to_string()
            });
            let is_recent = now
                .checked_sub(self.time(item))
                .is_some_and(|age| age < HALF_YEAR);
            let usual = if is_recent {
                "%b %e %H:%M"
            } else {
                "%b %e  %Y"
            };
            row.push(format::time(
                self.time(item),
                self.time_format.as_deref().unwrap_or(usual),
            ));
        }
        row
    }

    fn mark(&self, path: &str, kind: Kind) -> &'static str {
        match (self.options.choice(&["F", "p"]), kind) {
            ("F" | "p", Kind::Directory) => "/",
            ("F", Kind::Link) => "@",
            ("F", Kind::Pipe) => "|",
            ("F", Kind::File) if files::mode(path, true) & 0o111 != 0 => "*",
            _ => "",
        }
    }
}
