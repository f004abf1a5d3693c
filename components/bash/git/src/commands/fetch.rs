//! `git fetch` and `git clone`.

use super::settings;
use crate::{
    config::Config,
    files,
    history::{Commit, Queue, is_ancestor, peel},
    options::Options,
    output::exit_if,
    refs::{HEADS, REMOTES, TAGS, branch_named, short_name},
    remote::Remote,
    repository::{Repository, Start},
    worktree::Worktree,
};
use anyhow::{Context, Result, bail, ensure};
use gix_hash::ObjectId;
use std::collections::{BTreeSet, HashSet};

pub const FETCH: &[&str] = &["q|quiet depth= unshallow t|tags n|no-tags p|prune f|force all"];
pub const CLONE: &[&str] =
    &["q|quiet depth= b|branch= single-branch no-single-branch no-tags n|no-checkout"];
/// How many commits the server is told that the repository has.
const MAX_KNOWN: usize = 256;
const ALL_HISTORY: usize = i32::MAX as usize;

/// One of the remote's refs, and where it goes.
struct Wish {
    theirs: String,
    id: ObjectId,
    ours: Option<String>,
    is_forced: bool,
}

pub fn fetch(start: &Start, options: &Options) -> Result<()> {
    let repository = start.repository()?;
    let name = chosen_remote(&repository, options)?;
    repository.require_writable()?;
    let url = repository.config.get(&format!("remote.{name}.url"));
    let remote = Remote::connect(start, url.unwrap_or(&name), "upload-pack")?;
    let mut rules = Vec::from_iter(
        repository
            .config
            .all(&format!("remote.{name}.fetch"))
            .map(str::to_owned),
    );
    rules.extend((rules.is_empty() && url.is_some()).then(|| rule_for(&name, "*")));
    let tracked = Vec::from_iter(rules.iter().flat_map(|rule| wishes_of(&remote, rule)));
    let mut wishes = Vec::new();
    for typed in options.operands.iter().skip(1) {
        let found = wishes_of(&remote, typed);
        ensure!(
            !found.is_empty(),
            "couldn't find remote ref {}",
            typed.split(':').next().unwrap_or(typed)
        );
        wishes.extend(found);
    }
    let is_asked = |it: &Wish| {
        options.operands.len() < 2 || wishes.iter().any(|wish| wish.theirs == it.theirs)
    };
    let tracked = Vec::from_iter(tracked.into_iter().filter(is_asked));
    wishes.extend(tracked);
    if wishes.is_empty() && url.is_none() {
        wishes = wishes_of(&remote, "HEAD");
    }
    wishes.extend(
        options
            .has("t")
            .then(|| wishes_of(&remote, "refs/tags/*:refs/tags/*"))
            .into_iter()
            .flatten(),
    );
    let depth = options
        .number("depth")?
        .or(options.has("unshallow").then_some(ALL_HISTORY));
    let repository = download(
        start,
        repository,
        &remote,
        &mut wishes,
        depth,
        !options.has("n"),
    )?;
    let mut lines = Vec::new();
    if options.has("p") && options.operands.len() < 2 {
        for ours in repository.refs(&format!("{REMOTES}{name}/"))?.into_keys() {
            if !ours.ends_with("/HEAD")
                && wishes.iter().all(|wish| wish.ours.as_ref() != Some(&ours))
            {
                repository.delete_ref(&ours)?;
                lines.push((
                    '-',
                    "[deleted]".to_owned(),
                    "(none)",
                    short_name(&ours).to_owned(),
                ));
            }
        }
    }
    for wish in &wishes {
        lines.extend(keep(&repository, wish, options.has("f"))?);
    }
    let fetched = wishes.iter().take(1).map(|wish| {
        format!(
            "{}\t\t'{}' of {}\n",
            wish.id,
            short_name(&wish.theirs),
            remote.url
        )
    });
    if wishes.first().is_some_and(|wish| wish.ours.is_none()) {
        files::write(
            &format!("{}/FETCH_HEAD", repository.git_dir),
            String::from_iter(fetched),
        )?;
    }
    let width = lines.iter().map(|line| line.2.len()).fold(10, usize::max);
    for (place, (sign, summary, theirs, ours)) in
        lines.iter().enumerate().filter(|_| !options.has("q"))
    {
        let title = if place == 0 {
            format!("From {}\n", remote.url.trim_end_matches(".git"))
        } else {
            String::new()
        };
        warn!("{title} {sign} {summary:17} {theirs:width$} -> {ours}");
    }
    exit_if(lines.iter().any(|line| line.0 == '!'))
}

pub fn clone(start: &Start, options: &Options) -> Result<()> {
    let operands = options.all_operands();
    let (url, typed) = match &operands[..] {
        [url] => (
            url,
            url.trim_end_matches('/')
                .trim_end_matches(".git")
                .trim_end_matches('/')
                .rsplit(['/', ':'])
                .next()
                .unwrap_or(url),
        ),
        [url, typed] => (url, typed.as_str()),
        _ => fail!(129, "usage: git clone [<options>] [--] <repo> [<dir>]"),
    };
    let (top, depth) = (
        files::absolute(&start.directory, typed),
        options.number("depth")?,
    );
    ensure!(
        files::list(&top).is_empty(),
        "destination path '{typed}' already exists and is not an empty directory."
    );
    if !options.has("q") {
        warn!("Cloning into '{typed}'...");
    }
    let remote = Remote::connect(start, url, "upload-pack")?;
    let chosen = match options.value("b") {
        Some(name) => [HEADS, TAGS]
            .map(|kind| format!("{kind}{name}"))
            .into_iter()
            .find(|it| remote.refs.contains_key(it))
            .with_context(|| format!("Remote branch {name} not found in upstream origin"))?,
        None => remote.head.clone().unwrap_or_else(|| "HEAD".to_owned()),
    };
    let branch = chosen.strip_prefix(HEADS);
    let is_single = options
        .last_of("single-branch no-single-branch")
        .map_or(depth.is_some(), |key| key == "single-branch");
    let (rule, mut config) = (
        rule_for("origin", branch.filter(|_| is_single).unwrap_or("*")),
        Config::default(),
    );
    config.add("remote.origin.url", &remote.url);
    config.add("remote.origin.fetch", &rule);
    if let Some(branch) = branch {
        config.add(&format!("branch.{branch}.remote"), "origin");
        config.add(&format!("branch.{branch}.merge"), &chosen);
    }
    settings::create(
        &files::join(&top, ".git"),
        &branch_named(branch.unwrap_or("master"))?,
        config,
    )?;
    let start = Start {
        directory: top,
        settings: start.settings.clone(),
    };
    let mut wishes = if is_single && branch.is_none() {
        Vec::new()
    } else {
        wishes_of(&remote, &rule)
    };
    wishes.extend(wishes_of(&remote, &chosen));
    let repository = download(
        &start,
        start.repository()?,
        &remote,
        &mut wishes,
        depth,
        !options.has("no-tags"),
    )?;
    // One file for all, since a repository can have thousands of tags.
    let refs = BTreeSet::from_iter(
        wishes
            .iter()
            .filter_map(|wish| Some((wish.ours.as_ref()?, wish.id))),
    );
    files::write(
        &format!("{}/packed-refs", repository.git_dir),
        String::from_iter(refs.iter().map(|(name, id)| format!("{id} {name}\n"))),
    )?;
    let Some(id) = remote.refs.get(&chosen) else {
        fail!(0, "warning: You appear to have cloned an empty repository.");
    };
    let (id, why) = (
        peel(&repository.store, *id, gix_object::Kind::Commit)?,
        format!("clone: from {}", remote.url),
    );
    repository.write_ref(if branch.is_some() { &chosen } else { "HEAD" }, id, &why)?;
    let usual = remote
        .head
        .as_ref()
        .map(|head| format!("{REMOTES}origin/{}", short_name(head)));
    if let Some(usual) = usual.filter(|usual| refs.iter().any(|(name, _)| *name == usual)) {
        repository.write_symbolic(&format!("{REMOTES}origin/HEAD"), &usual, &why)?;
    }
    let mut worktree = Worktree::open(&repository)?;
    if !options.has("n") {
        let (hidden, files): (Vec<_>, _) = repository
            .files_of(Some(id))?
            .into_iter()
            .partition(|(path, _)| worktree.is_hidden(path));
        worktree.check_out(
            &files
                .into_iter()
                .map(|(path, item)| (path, Some(item)))
                .collect(),
        )?;
        hidden
            .into_iter()
            .for_each(|(path, item)| worktree.index.set(&path, Some(item), None));
    }
    worktree.save()
}

/// That of the current branch.
pub fn chosen_remote(repository: &Repository, options: &Options) -> Result<String> {
    if let Some(named) = options.operands.first() {
        return Ok(named.clone());
    }
    let key = format!(
        "branch.{}.remote",
        short_name(&repository.branch()?.unwrap_or_default())
    );
    let name = repository
        .config
        .get(&key)
        .filter(|name| *name != ".")
        .unwrap_or("origin");
    ensure!(
        repository
            .config
            .get(&format!("remote.{name}.url"))
            .is_some(),
        "No configured remote; add one with `git remote add origin <url>`"
    );
    Ok(name.to_owned())
}

fn rule_for(remote: &str, branch: &str) -> String {
    format!("+{HEADS}{branch}:{REMOTES}{remote}/{branch}")
}

/// What the refspec `rule` asks for.
fn wishes_of(remote: &Remote, rule: &str) -> Vec<Wish> {
    let bare = rule.trim_start_matches('+');
    let (from, to) = bare.split_once(':').unwrap_or((bare, ""));
    let wish = |theirs: &str, id: ObjectId, ours: &str| {
        let kind = if ours.starts_with("refs/") {
            ""
        } else if theirs.starts_with(TAGS) {
            TAGS
        } else {
            HEADS
        };
        let ours = (!ours.is_empty()).then(|| format!("{kind}{ours}"));
        Wish {
            theirs: theirs.to_owned(),
            id,
            ours,
            is_forced: rule.starts_with('+'),
        }
    };
    if let Some((start, end)) = from.split_once('*') {
        let matching = remote.refs.iter().filter_map(|(name, id)| {
            Some((name, id, name.strip_prefix(start)?.strip_suffix(end)?))
        });
        return matching
            .map(|(name, id, part)| wish(name, *id, &to.replace('*', part)))
            .collect();
    }
    let mut names = ["", "refs/", TAGS, HEADS]
        .into_iter()
        .map(|start| format!("{start}{from}"));
    let named = names.find_map(|name| Some(wish(&name, *remote.refs.get(&name)?, to)));
    Vec::from_iter(named.or(from.parse().ok().map(|id| wish(from, id, to))))
}

/// Adds the tags that came along to `wishes`, and gives the repository with its new objects.
fn download(
    start: &Start,
    repository: Repository,
    remote: &Remote,
    wishes: &mut Vec<Wish>,
    depth: Option<usize>,
    with_tags: bool,
) -> Result<Repository> {
    ensure!(depth != Some(0), "depth 0 is not a positive number");
    let mut wanted = BTreeSet::new();
    for wish in wishes.iter() {
        wanted.extend((depth.is_some() || !repository.store.has(wish.id)?).then_some(wish.id));
    }
    remote.fetch(&repository, &wanted, &recent_commits(&repository)?, depth)?;
    let (repository, tags) = (start.repository()?, repository.refs(TAGS)?);
    for tag in wishes_of(remote, "refs/tags/*:refs/tags/*")
        .into_iter()
        .filter(|_| with_tags)
    {
        let is_known =
            tags.contains_key(&tag.theirs) || wishes.iter().any(|wish| wish.ours == tag.ours);
        if !is_known && repository.store.has(tag.id)? {
            wishes.push(tag);
        }
    }
    Ok(repository)
}

/// The tips of the remotes' branches, which the server most likely has, and then the newest of the rest.
fn recent_commits(repository: &Repository) -> Result<Vec<ObjectId>> {
    let mut known = Vec::from_iter(repository.refs(REMOTES)?.into_values());
    let (mut queue, mut seen) = (Queue::default(), HashSet::new());
    let mut next = [
        known.clone(),
        repository
            .refs(HEADS)?
            .into_values()
            .chain(repository.head()?)
            .collect(),
    ]
    .concat();
    for _ in 0..MAX_KNOWN {
        for id in next.into_iter().filter(|id| seen.insert(*id)) {
            queue.push(Commit::read(&repository.store, id)?);
        }
        let Some(commit) = queue.pop() else { break };
        known.push(commit.id);
        next = commit.parents;
    }
    Ok(known)
}

/// Moves our ref, and gives the columns of the line that tells of it.
fn keep<'a>(
    repository: &Repository,
    wish: &'a Wish,
    is_forced: bool,
) -> Result<Option<(char, String, &'a str, String)>> {
    let (store, theirs) = (
        &repository.store,
        if wish.theirs.starts_with("refs/pull/") {
            &wish.theirs
        } else {
            short_name(&wish.theirs)
        },
    );
    let kind = if wish.theirs.starts_with(TAGS) {
        "tag"
    } else {
        "branch"
    };
    let Some(ours) = &wish.ours else {
        return Ok(Some((
            '*',
            kind.to_owned(),
            theirs,
            "FETCH_HEAD".to_owned(),
        )));
    };
    gix_validate::reference::name(ours.as_str().into())
        .with_context(|| format!("invalid refspec '{ours}'"))?;
    if repository
        .branches_elsewhere()?
        .into_iter()
        .chain(repository.branch()?)
        .any(|used| used == *ours)
    {
        bail!("refusing to fetch into branch '{ours}', which is checked out");
    }
    let span = |old, dots| format!("{}{dots}{}", store.short(old), store.short(wish.id));
    let (sign, summary, note) = match repository.read_ref(ours)? {
        None => ('*', format!("[new {kind}]"), ""),
        Some(old) if old == wish.id => return Ok(None),
        Some(old) if kind == "branch" && is_ancestor(store, old, wish.id)? => {
            (' ', span(old, ".."), "")
        }
        Some(old) if wish.is_forced || is_forced => ('+', span(old, "..."), "  (forced update)"),
        Some(_) => ('!', "[rejected]".to_owned(), "  (non-fast-forward)"),
    };
    if sign != '!' {
        repository.write_ref(ours, wish.id, "fetch")?;
    }
    Ok(Some((
        sign,
        summary,
        theirs,
        format!("{}{note}", short_name(ours)),
    )))
}
