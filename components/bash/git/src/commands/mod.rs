//! git's own options, and its commands.

mod add;
mod apply;
mod blame;
mod branch;
mod checkout;
mod commit;
mod diff;
mod fetch;
mod grep;
mod list;
mod log;
mod push;
mod reset;
mod rev_parse;
mod settings;
mod stash;
mod status;

use crate::{files, options::Options, repository::Start, system::Kind};
use anyhow::{Context, Result, ensure};

type Command = (
    &'static str,
    &'static [&'static str],
    fn(&Start, &Options) -> Result<()>,
);

const COMMANDS: &[Command] = &[
    ("add", add::ADD, add::add),
    ("apply", apply::OPTIONS, apply::run),
    ("blame", blame::OPTIONS, blame::run),
    ("branch", branch::OPTIONS, branch::run),
    ("checkout", checkout::CHECKOUT, checkout::checkout),
    ("clean", list::CLEAN, list::clean),
    ("clone", fetch::CLONE, fetch::clone),
    ("commit", commit::OPTIONS, commit::run),
    ("config", settings::CONFIG, settings::config),
    ("diff", diff::OPTIONS, diff::run),
    ("fetch", fetch::FETCH, fetch::fetch),
    ("grep", grep::OPTIONS, grep::run),
    ("init", settings::INIT, settings::init),
    ("log", log::OPTIONS, log::log),
    ("ls-files", list::LS_FILES, list::ls_files),
    ("mv", add::MV, add::mv),
    ("push", push::OPTIONS, push::run),
    ("remote", settings::REMOTE, settings::remote),
    ("reset", reset::RESET, reset::reset),
    ("restore", reset::RESTORE, reset::restore),
    ("rev-parse", rev_parse::OPTIONS, rev_parse::run),
    ("rm", add::RM, add::rm),
    ("show", log::OPTIONS, log::show),
    ("stash", stash::OPTIONS, stash::run),
    ("status", status::OPTIONS, status::run),
    ("switch", checkout::SWITCH, checkout::switch),
];

pub fn run(directory: &str, args: &[String]) -> Result<()> {
    let mut start = Start {
        directory: files::real("/", directory),
        settings: Default::default(),
    };
    let mut args = args.iter();
    while let Some(word) = args.next() {
        let mut value = || args.next().with_context(|| format!("{word} needs a value"));
        match word.as_str() {
            "-C" => {
                let typed = value()?;
                start.directory = files::real(&start.directory, typed);
                let is_there = files::kind(&start.directory) == Some(Kind::Directory);
                ensure!(
                    is_there,
                    "cannot change to '{typed}': No such file or directory"
                );
            }
            "-c" => {
                let setting = value()?;
                let (key, value) = setting.split_once('=').unwrap_or((setting, "true"));
                start.settings.add(key, value);
            }
            // There is no pager, and reading never takes a lock.
            "--no-pager" | "-P" | "--no-optional-locks" => {}
            "--version" | "-v" | "version" => {
                say!("git version 2.47.0 (wasmhost)");
                return Ok(());
            }
            "--help" | "-h" | "help" => break,
            word => {
                let Some((name, specs, run)) = COMMANDS.iter().find(|(name, ..)| *name == word)
                else {
                    fail!(
                        1,
                        "git: '{word}' is not in the sandbox's git.{}\nIt has: {}",
                        advice(word),
                        names()
                    );
                };
                return run(&start, &Options::parse(name, specs, args.as_slice())?);
            }
        }
    }
    say!(
        "usage: git [-C <path>] [-c <name>=<value>] <command> [<args>]\n\nThe sandbox's git has: {}",
        names()
    );
    Ok(())
}

fn names() -> String {
    Vec::from_iter(COMMANDS.iter().map(|(name, ..)| *name)).join(", ")
}

fn advice(command: &str) -> &'static str {
    match command {
        "pull" | "merge" | "rebase" => {
            " To catch up, use `git fetch` and `git reset --hard origin/BRANCH`, between `git stash` and \
             `git stash pop` if you have edits."
        }
        "cherry-pick" => " Use `git show COMMIT | git apply --index`, and commit.",
        "revert" => " Use `git show COMMIT | git apply --index -R`, and commit.",
        "cat-file" | "ls-tree" => " Use `git show COMMIT:PATH`.",
        "rev-list" => " Use `git log --format=%H`.",
        "merge-base" => {
            " `git diff A...B` and `git log A..B` start from it, and `git rev-parse A...B` prints it last."
        }
        _ => "",
    }
}
