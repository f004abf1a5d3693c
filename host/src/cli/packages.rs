//! `wasmhost packages`.

use super::{args, console, runtime};
use crate::{Host, Language, policy::Policy, session};
use std::{io::Write, path::PathBuf, sync::Arc};
use wasmhost_outside::{
    home::Home,
    packages::{Fetcher, Lock, Store},
};
use wasmhost_policy::{Error, ErrorKind, PackageSettings, Registry, Result, text};

pub(super) async fn run(command: args::Packages) -> Result<()> {
    match command {
        args::Packages::Lock {
            policy,
            parameters,
            wall,
        } => {
            let (host, settings) = prepare(&policy, &parameters, &wall)?;
            let file = settings.lock.as_ref().ok_or_else(|| {
                Error::new(ErrorKind::Policy, "the policy names no lock file")
                    .with_help("add lock = \"task.lock\" under [packages]")
            })?;
            let fetcher = fetcher(&host, &settings)?;
            let (lock, notes) = fetcher.lock_afresh(&settings).await?;
            lock.save(file)?;
            tell(&lock, &notes, &format!("locked in {}", file.display()));
        }
        args::Packages::Fetch {
            policy,
            parameters,
            wall,
        } => {
            let (host, settings) = prepare(&policy, &parameters, &wall)?;
            let fetcher = fetcher(&host, &settings)?;
            let set = match settings.lock {
                Some(_) => fetcher.declared(&settings).await,
                None => fetcher.choose_afresh(&settings).await,
            };
            set.map(|set| tell(&set.lock, &set.notes, "ready"))?;
        }
        args::Packages::Build {
            policy,
            out,
            from,
            parameters,
            wall,
        } => {
            let (host, settings) = prepare(&policy, &parameters, &wall)?;
            build(&host, &settings, out, from).await?
        }
        args::Packages::List { json } => list(json)?,
        args::Packages::Prune { older_than, all } => {
            let age = if all { Default::default() } else { older_than };
            let deleted = Store::open(&Home::open(None)?)?.prune(age)?;
            console::say(format_args!("deleted {}", text::count(deleted, "package")));
        }
    }
    Ok(())
}

async fn build(
    host: &Host,
    settings: &PackageSettings,
    out: Option<PathBuf>,
    from: Option<PathBuf>,
) -> Result<()> {
    let mut fetcher = fetcher(host, settings)?;
    if let Some(dir) = from {
        let services = host.services.clone();
        fetcher = fetcher.building_with(Arc::new(move |names| {
            let (runtimes, compiler) = (&services.runtimes, &services.compiler);
            runtimes.import_native(names, &dir, compiler)?;
            runtimes.build_native(names, compiler, &|step| say(step))
        }));
    }
    let set = fetcher.declared(settings).await?;
    tell(&set.lock, &set.notes, "ready");
    if let Some(dir) = out {
        let files = (host.services.runtimes).export_native(&set.lock.built(), &dir)?;
        let files = text::count(files, "file");
        console::say(format_args!("{files} written to {}", dir.display()));
    }
    Ok(())
}

/// Gets what `policy` declares before a session needs it, so that the user sees the work. They are
/// told what was left out only if there was any work.
pub(super) async fn fetch_ahead(host: &Host, policy: &Policy) -> Result<()> {
    if let Some(settings) = &policy.grants().packages {
        let set = fetcher(host, settings)?.declared(settings).await?;
        set.notes.iter().filter(|_| set.is_new).for_each(say);
    }
    Ok(())
}

/// Installs the interpreters that the packages need, too. It blocks.
fn fetcher(host: &Host, settings: &PackageSettings) -> Result<Fetcher> {
    for (registry, language) in [
        (Registry::Python, Language::Python),
        (Registry::Npm, Language::JavaScript),
    ] {
        if !settings.declared(registry).is_empty() {
            runtime::install_for(host, language, "")?;
        }
    }
    session::building_fetcher(&host.services, |step| say(step))
}

fn prepare(
    file: &PathBuf,
    parameters: &args::Parameters,
    wall: &args::Wall,
) -> Result<(Host, PackageSettings)> {
    let policy = parameters.load(Some(file))?;
    let settings = policy.grants().packages.clone().ok_or_else(|| {
        let message = format!("{} has no [packages] table", file.display());
        Error::new(ErrorKind::Policy, message)
            .with_help("add one, with python = [\"NAME\"] or npm = [\"NAME\"]")
    })?;
    let host = wall.host()?;
    host.services.require_under_ceilings(&policy.parsed, &[])?;
    Ok((host, settings))
}

fn say(line: impl std::fmt::Display) {
    console::say(format_args!("packages: {line}"));
}

fn tell(lock: &Lock, notes: &[String], outcome: &str) {
    notes.iter().for_each(say);
    console::say(format_args!(
        "{} {outcome}",
        text::count(lock.packages.len(), "package")
    ));
}

fn list(as_json: bool) -> Result<()> {
    let stored = Store::open(&Home::open(None)?)?.list()?;
    console::print(|out| {
        if as_json {
            let json = serde_json::json!(stored);
            return writeln!(out, "{}", text::inert_json(&format!("{json:#}")));
        }
        let width = |text: fn(&_) -> &String| stored.iter().map(|each| text(each).len()).max();
        let names = width(|each| &each.name).unwrap_or(0);
        let versions = width(|each| &each.version).unwrap_or(0);
        stored.iter().try_for_each(|each| {
            let (day, hash) = (&each.last_used[..10], &each.hash[..19]);
            writeln!(
                out,
                "{:<6}  {:<names$}  {:<versions$}  {hash}  used {day}",
                each.registry, each.name, each.version
            )
        })
    })
}
