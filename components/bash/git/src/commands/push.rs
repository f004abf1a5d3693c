//! `git push`. Which refs may move is for the host to say.

use super::{branch, fetch::chosen_remote};
use crate::{
    history::is_ancestor,
    options::Options,
    refs::{HEADS, REMOTES, TAGS, short_name},
    remote::{Remote, Update},
    repository::{Repository, Start},
};
use anyhow::{Context, Result};

pub const OPTIONS: &[&str] =
    &["u|set-upstream f|force force-with-lease d|delete tags n|dry-run q|quiet no-verify"];

struct Push {
    /// As it was typed.
    source: String,
    update: Update,
    is_forward: bool,
    /// Why it is not even sent.
    rejection: Option<&'static str>,
}

pub fn run(start: &Start, options: &Options) -> Result<()> {
    let repository = start.repository()?;
    let name = chosen_remote(&repository, options)?;
    let url = ["pushurl", "url"]
        .iter()
        .find_map(|key| repository.config.get(&format!("remote.{name}.{key}")));
    let mut rules = Vec::from_iter(options.operands.iter().skip(1).cloned());
    if options.has("tags") {
        rules.extend(repository.refs(TAGS)?.into_keys());
    } else if rules.is_empty() {
        rules.push(
            short_name(
                &repository
                    .branch()?
                    .context("You are not currently on a branch.")?,
            )
            .to_owned(),
        );
    }
    let remote = Remote::connect(start, url.unwrap_or(&name), "receive-pack")?;
    let tracking = |theirs: &str| {
        Some(format!("{REMOTES}{name}/{}", theirs.strip_prefix(HEADS)?)).filter(|_| url.is_some())
    };
    let pushes = rules
        .iter()
        .map(|rule| Push::of(&repository, &remote, rule, &tracking, options));
    let pushes = pushes.collect::<Result<Vec<_>>>()?;
    let due = Vec::from_iter(
        pushes
            .iter()
            .filter(|push| push.update.old != push.update.new),
    );
    let sent = Vec::from_iter(
        due.iter()
            .filter(|push| push.rejection.is_none())
            .map(|push| &push.update),
    );
    let refused = if sent.is_empty() || options.has("n") {
        Default::default()
    } else {
        remote.push(&repository, &sent)?
    };
    let has_failed =
        |push: &Push| push.rejection.is_some() || refused.contains_key(&push.update.name);
    if !options.has("q") || pushes.iter().any(has_failed) {
        warn!(
            "{}",
            if due.is_empty() {
                "Everything up-to-date".to_owned()
            } else {
                format!("To {}", remote.url)
            }
        );
        due.iter()
            .for_each(|push| push.tell(&repository, refused.get(&push.update.name)));
    }
    for push in pushes
        .iter()
        .filter(|push| !has_failed(push) && !options.has("n"))
    {
        let Some(tracking) = tracking(&push.update.name) else {
            continue;
        };
        let noted = match push.update.new {
            id if id == repository.read_ref(&tracking)? => Ok(()),
            Some(id) => repository.write_ref(&tracking, id, "update by push"),
            None => repository.delete_ref(&tracking),
        };
        noted.unwrap_or_else(|cause| warn!("warning: the push is done, but {cause}"));
        if let Some(branch) = local_name(&repository, &push.source)?
            .filter(|it| options.has("u") && it.starts_with(HEADS))
        {
            branch::track(&repository, &branch, &tracking, options)?;
        }
    }
    if pushes.iter().any(has_failed) {
        fail!(1, "error: failed to push some refs to '{}'", remote.url);
    }
    Ok(())
}

impl Push {
    fn of(
        repository: &Repository,
        remote: &Remote,
        rule: &str,
        tracking: &dyn Fn(&str) -> Option<String>,
        options: &Options,
    ) -> Result<Self> {
        let bare = rule.trim_start_matches('+');
        let (source, target) = if options.has("d") {
            ("", bare)
        } else {
            bare.split_once(':').unwrap_or((bare, ""))
        };
        let (new, ours) = (
            repository.revision(source)?,
            local_name(repository, source)?,
        );
        if new.is_none() && !source.is_empty() {
            fail!(
                1,
                "error: src refspec {source} does not match any\nerror: failed to push some refs to '{}'",
                remote.url
            );
        }
        let is_tag = ours.as_ref().is_some_and(|it| it.starts_with(TAGS))
            || remote.refs.contains_key(&format!("{TAGS}{target}"));
        let name = match target {
            "" => ours.with_context(|| {
                format!("name the branch to push to, as in {source}:refs/heads/NAME")
            })?,
            _ if target.starts_with("refs/") => target.to_owned(),
            _ => format!("{}{target}", if is_tag { TAGS } else { HEADS }),
        };
        let (old, store) = (remote.refs.get(&name).copied(), &repository.store);
        let is_known = old.map_or(Ok(true), |old| store.has(old))?;
        let is_forward = match (old, new) {
            (Some(old), Some(new)) => {
                old == new || (is_known && !is_tag && is_ancestor(store, old, new)?)
            }
            _ => true,
        };
        let rejection = match options.last_of("f force-with-lease") {
            _ if rule.starts_with('+') => None,
            Some("f") => None,
            Some(_) => {
                let expected = tracking(&name)
                    .map(|name| repository.read_ref(&name))
                    .transpose()?
                    .flatten();
                (expected != old).then_some("stale info")
            }
            None if is_forward => None,
            None => Some(if is_tag {
                "already exists"
            } else if is_known {
                "non-fast-forward"
            } else {
                "fetch first"
            }),
        };
        Ok(Self {
            source: source.to_owned(),
            update: Update { name, old, new },
            is_forward,
            rejection,
        })
    }

    fn tell(&self, repository: &Repository, refusal: Option<&String>) {
        let (Update { name, old, new }, short) = (&self.update, |id| repository.store.short(id));
        let (sign, summary, note) = match (*old, *new) {
            _ if self.rejection.is_some() => ('!', "[rejected]".to_owned(), self.rejection),
            _ if refusal.is_some() => (
                '!',
                "[remote rejected]".to_owned(),
                refusal.map(String::as_str),
            ),
            (_, None) => ('-', "[deleted]".to_owned(), None),
            (None, _) => (
                '*',
                format!(
                    "[new {}]",
                    if name.starts_with(TAGS) {
                        "tag"
                    } else {
                        "branch"
                    }
                ),
                None,
            ),
            (Some(old), Some(new)) if self.is_forward => {
                (' ', format!("{}..{}", short(old), short(new)), None)
            }
            (Some(old), Some(new)) => (
                '+',
                format!("{}...{}", short(old), short(new)),
                Some("forced update"),
            ),
        };
        let from = if new.is_some() {
            format!("{} -> ", short_name(&self.source))
        } else {
            String::new()
        };
        warn!(
            " {sign} {summary:17} {from}{}{}",
            short_name(name),
            note.map(|it| format!(" ({it})")).unwrap_or_default()
        );
    }
}

fn local_name(repository: &Repository, source: &str) -> Result<Option<String>> {
    match repository.ref_named(source)? {
        Some(name) if name == "HEAD" => repository.branch(),
        name => Ok(name),
    }
}
