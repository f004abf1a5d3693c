//! `git config`, `git remote` and `git init`.

use crate::{
    config::{self, Config},
    files,
    options::Options,
    output::exit_if,
    refs::branch_named,
    repository::Start,
};
use anyhow::{Result, ensure};
use std::collections::BTreeSet;

pub const CONFIG: &[&str] = &["global local get get-all l|list unset add"];
pub const REMOTE: &[&str] = &["v|verbose"];
pub const INIT: &[&str] = &["q|quiet b|initial-branch="];

pub fn config(start: &Start, options: &Options) -> Result<()> {
    let is_global = options.has("global");
    let read = || {
        if is_global || !start.is_in_repository() {
            start.config()
        } else {
            Ok(start.repository()?.config)
        }
    };
    let write = |key: &str, value: Option<&str>| match is_global {
        true => Config::change(&config::global_path(), key, value),
        false => start.repository()?.set(key, value),
    };
    let mut words = Vec::from_iter(options.operands.iter().map(String::as_str));
    let verb = words
        .first()
        .copied()
        .filter(|word| ["get", "set", "unset", "list"].contains(word));
    words.drain(..usize::from(verb.is_some()));
    match (verb.or(options.last_of("l unset get-all")), &words[..]) {
        (Some("l" | "list"), []) => read()?
            .0
            .iter()
            .for_each(|(key, value)| say!("{key}={value}")),
        (Some("unset"), [key]) => {
            write(key, None)?;
            ensure!(
                read()?.get(key).is_none() || is_global,
                "{key} is set in a file that the sandbox's git does not change"
            );
        }
        (verb, [key]) => {
            let config = read()?;
            let values = if verb == Some("get-all") {
                config.all(key).collect()
            } else {
                Vec::from_iter(config.get(key))
            };
            values.iter().for_each(|value| say!("{value}"));
            return exit_if(values.is_empty());
        }
        (None | Some("set"), [key, value]) => write(key, Some(value))?,
        _ => fail!(
            129,
            "usage: git config [--global] <name> [<value>] | --unset <name> | --list"
        ),
    }
    Ok(())
}

pub fn remote(start: &Start, options: &Options) -> Result<()> {
    let repository = start.repository()?;
    let url = |name: &str| repository.config.get(&format!("remote.{name}.url"));
    match Vec::from_iter(options.operands.iter().map(String::as_str))[..] {
        [] => {
            let keys = repository.config.0.iter().map(|(key, _)| key);
            for name in BTreeSet::from_iter(
                keys.filter_map(|key| key.strip_prefix("remote.")?.strip_suffix(".url")),
            ) {
                let url = url(name).unwrap_or_default();
                if options.has("v") {
                    say!("{name}\t{url} (fetch)\n{name}\t{url} (push)")
                } else {
                    say!("{name}")
                }
            }
        }
        ["get-url", name] | ["set-url", name, _] if url(name).is_none() => {
            fail!(2, "error: No such remote '{name}'")
        }
        ["add", name, _] if url(name).is_some() => fail!(3, "error: remote {name} already exists."),
        ["get-url", name] => say!("{}", url(name).unwrap_or_default()),
        ["add" | "set-url", name, url] => {
            repository.set(&format!("remote.{name}.url"), Some(url))?
        }
        _ => fail!(
            129,
            "error: the sandbox's `git remote` has -v, add, get-url and set-url"
        ),
    }
    Ok(())
}

pub fn init(start: &Start, options: &Options) -> Result<()> {
    let top = files::absolute(
        &start.directory,
        options.operands.first().map_or("", |typed| typed),
    );
    let (git_dir, config) = (files::join(&top, ".git"), start.config()?);
    let existed = files::exists(&git_dir);
    if !existed {
        let branch = options
            .value("b")
            .or(config.get("init.defaultbranch"))
            .unwrap_or("master");
        create(&git_dir, &branch_named(branch)?, Config::default())?;
    }
    if !options.has("q") {
        say!(
            "{} Git repository in {git_dir}/",
            if existed {
                "Reinitialized existing"
            } else {
                "Initialized empty"
            }
        );
    }
    Ok(())
}

pub fn create(git_dir: &str, branch: &str, settings: Config) -> Result<()> {
    for directory in ["objects/pack", "refs/heads", "refs/tags"] {
        files::make_directories(&format!("{git_dir}/{directory}"))?;
    }
    let mut config = Config::default();
    for (key, value) in [
        ("repositoryformatversion", "0"),
        ("filemode", "true"),
        ("bare", "false"),
        ("logallrefupdates", "true"),
    ] {
        config.add(&format!("core.{key}"), value);
    }
    config.0.extend(settings.0);
    config.write(&format!("{git_dir}/config"))?;
    files::write(&format!("{git_dir}/HEAD"), format!("ref: {branch}\n"))
}
