//! Another repository: over smart HTTP, or in the sandbox's own files.

mod packets;

use crate::{
    files,
    history::missing_objects,
    repository::{Repository, Start},
    store::{self, HASH},
    system::system,
};
use anyhow::{Context, Result, anyhow, bail, ensure};
use gix_hash::ObjectId;
use packets::{FLUSH, line};
use std::collections::{BTreeMap, BTreeSet};

const MAX_REDIRECTS: usize = 5;
const AGENT: &str = "agent=git/wasmhost";

pub struct Remote {
    pub url: String,
    pub refs: BTreeMap<String, ObjectId>,
    /// What each annotated tag points at.
    pub peeled: BTreeMap<String, ObjectId>,
    /// The branch of its `HEAD`.
    pub head: Option<String>,
    shallow: BTreeSet<ObjectId>,
    capabilities: Vec<String>,
    local: Option<Repository>,
}

/// What a push asks of one ref. `None` is for one that is made, or deleted.
pub struct Update {
    pub name: String,
    pub old: Option<ObjectId>,
    pub new: Option<ObjectId>,
}

impl Remote {
    /// `service` is `upload-pack` or `receive-pack`.
    pub fn connect(start: &Start, url: &str, service: &str) -> Result<Self> {
        let mut remote = Self {
            url: url.to_owned(),
            refs: BTreeMap::new(),
            peeled: BTreeMap::new(),
            head: None,
            shallow: BTreeSet::new(),
            capabilities: Vec::new(),
            local: None,
        };
        match over_http(url) {
            Some(url) => remote.list(url, service)?,
            None if service == "upload-pack" => remote.open(start)?,
            None => bail!(
                "'{url}' is no remote that the sandbox's git can push to; it pushes over HTTP"
            ),
        }
        Ok(remote)
    }

    /// Adds the objects that `wanted` need to the repository. `known` are commits that it has.
    pub fn fetch(
        &self,
        into: &Repository,
        wanted: &BTreeSet<ObjectId>,
        known: &[ObjectId],
        depth: Option<usize>,
    ) -> Result<()> {
        let (mut shallow, had) = (into.store.shallow.clone(), &into.store.shallow);
        let pack = match &self.local {
            _ if wanted.is_empty() => return Ok(()),
            Some(local) => {
                if depth.is_some() {
                    warn!("warning: --depth is ignored in local clones");
                }
                let shared = Vec::from_iter(
                    known
                        .iter()
                        .copied()
                        .filter(|id| local.store.has(*id).unwrap_or(false)),
                );
                let objects = missing_objects(
                    &local.store,
                    &Vec::from_iter(wanted.iter().copied()),
                    &shared,
                )?;
                store::build_pack(&local.store, &objects)?
            }
            None => {
                let abilities =
                    self.abilities(&["side-band-64k", "ofs-delta", "no-progress", "include-tag"])?;
                let first = |place| {
                    if place == 0 {
                        format!(" {abilities}")
                    } else {
                        String::new()
                    }
                };
                let mut request = String::from_iter(
                    wanted
                        .iter()
                        .enumerate()
                        .map(|(place, id)| line(&format!("want {id}{}", first(place)))),
                );
                request.extend(had.iter().map(|id| line(&format!("shallow {id}"))));
                request.extend(depth.map(|depth| line(&format!("deepen {depth}"))));
                request.push_str(FLUSH);
                request.extend(
                    known
                        .iter()
                        .map(|id| line(&format!("have {id}")))
                        .chain([line("done")]),
                );
                let answer = self.post("upload-pack", request.as_bytes())?;
                let mut rest = &answer[..];
                for line in depth
                    .map(|_| packets::section(&mut rest))
                    .transpose()?
                    .unwrap_or_default()
                {
                    match line.split_once(' ') {
                        Some(("shallow", id)) => shallow.insert(id.parse()?),
                        Some(("unshallow", id)) => shallow.remove(&id.parse::<ObjectId>()?),
                        _ => bail!("expected shallow/unshallow, got {line}"),
                    };
                }
                let start = answer.len() - rest.len();
                packets::data_of(answer, start)?
            }
        };
        store::keep_pack(&into.common_dir, &pack).context("the fetched pack is damaged")?;
        let store = store::Store::open(&into.common_dir)?;
        shallow.extend(
            self.shallow
                .iter()
                .filter(|id| store.has(**id).unwrap_or(false)),
        );
        let path = format!("{}/shallow", into.common_dir);
        match shallow.is_empty() {
            _ if shallow == *had => Ok(()),
            true => files::remove(&path, |_| true),
            false => files::write(
                &path,
                String::from_iter(shallow.iter().map(|id| format!("{id}\n"))),
            ),
        }
    }

    /// Gives the reason for each ref that the server refused.
    pub fn push(&self, from: &Repository, updates: &[&Update]) -> Result<BTreeMap<String, String>> {
        let (store, tips) = (
            &from.store,
            Vec::from_iter(updates.iter().filter_map(|update| update.new)),
        );
        let theirs = self
            .refs
            .iter()
            .map(|(name, id)| *self.peeled.get(name).unwrap_or(id));
        let is_commit = |id: &ObjectId| store.read(*id).is_ok_and(|object| object.kind.is_commit());
        let objects = missing_objects(store, &tips, &Vec::from_iter(theirs.filter(is_commit)))?;
        let mut request = String::from_iter(
            store
                .shallow
                .iter()
                .map(|id| line(&format!("shallow {id}"))),
        );
        let mut abilities = Some(format!(
            "\0{}",
            self.abilities(&["side-band-64k", "report-status"])?
        ));
        for Update { name, old, new } in updates {
            let [old, new] = [old, new].map(|id| id.unwrap_or(HASH.null()));
            request += &line(&format!(
                "{old} {new} {name}{}",
                abilities.take().unwrap_or_default()
            ));
        }
        let pack = if tips.is_empty() {
            Vec::new()
        } else {
            store::build_pack(store, &objects)?
        };
        let answer = self.post(
            "receive-pack",
            &[request.as_bytes(), FLUSH.as_bytes(), &pack].concat(),
        )?;
        let report = packets::section(&mut &packets::data_of(answer, 0)?[..])?;
        let refused = updates
            .iter()
            .filter(|update| !report.contains(&format!("ok {}", update.name)))
            .map(|update| {
                let reason = report
                    .iter()
                    .find_map(|line| line.strip_prefix(&format!("ng {} ", update.name)));
                (
                    update.name.clone(),
                    reason
                        .unwrap_or("the server did not report on it")
                        .to_owned(),
                )
            });
        Ok(refused.collect())
    }

    fn open(&mut self, start: &Start) -> Result<()> {
        let path = files::absolute(&start.directory, self.url.trim_start_matches("file://"));
        let place = Start {
            directory: path.trim_end_matches("/.git").to_owned(),
            settings: Default::default(),
        };
        let local = match files::exists(&files::join(&place.directory, ".git")) {
            true => place.repository()?,
            false if files::exists(&format!("{path}/HEAD")) => place.open(&path, path.clone())?,
            false => bail!("repository '{}' does not exist", self.url),
        };
        (self.url, self.refs, self.head) = (path, local.refs("refs/")?, local.branch()?);
        self.refs
            .extend(local.head()?.map(|id| ("HEAD".to_owned(), id)));
        self.shallow.clone_from(&local.store.shallow);
        self.local = Some(local);
        Ok(())
    }

    fn list(&mut self, url: String, service: &str) -> Result<()> {
        let query = format!("/info/refs?service=git-{service}");
        self.url = url;
        let mut response = self.send(&query, None)?;
        for _ in 0..MAX_REDIRECTS {
            let Some(moved) = response
                .location
                .as_ref()
                .and_then(|it| it.strip_suffix(&query))
            else {
                break;
            };
            let origin = Vec::from_iter(self.url.split('/').take(3)).join("/");
            self.url = if moved.starts_with('/') {
                origin + moved
            } else {
                moved.to_owned()
            };
            warn!("warning: redirecting to {}/", self.url);
            response = self.send(&query, None)?;
        }
        let answer = self.body_of(response)?;
        let mut rest = &answer[..];
        packets::section(&mut rest)?;
        for line in packets::section(&mut rest)? {
            let (line, capabilities) = line.split_once('\0').unwrap_or((&line, ""));
            self.capabilities
                .extend(capabilities.split_whitespace().map(str::to_owned));
            let unreadable =
                || anyhow!("the sandbox's git cannot read what the server lists: {line}");
            match line.split_once(' ').ok_or_else(unreadable)? {
                ("version", _) | (_, "capabilities^{}") => {}
                ("shallow", id) => drop(self.shallow.insert(id.parse().map_err(|_| unreadable())?)),
                (id, name) => {
                    let (list, name) = name
                        .strip_suffix("^{}")
                        .map_or((&mut self.refs, name), |name| (&mut self.peeled, name));
                    if gix_validate::reference::name(name.into()).is_ok() {
                        list.insert(name.to_owned(), id.parse().map_err(|_| unreadable())?);
                    }
                }
            }
        }
        let head = self
            .capabilities
            .iter()
            .find_map(|it| it.strip_prefix("symref=HEAD:"));
        self.head = head.map(str::to_owned);
        Ok(())
    }

    /// Those of `wanted` that the server has. It must have the first.
    fn abilities(&self, wanted: &[&str]) -> Result<String> {
        let has = |name: &&str| self.capabilities.iter().any(|it| it == name);
        ensure!(
            has(&wanted[0]),
            "the server lacks {}, which the sandbox's git needs",
            wanted[0]
        );
        Ok(Vec::from_iter(wanted.iter().copied().filter(has).chain([AGENT])).join(" "))
    }

    fn post(&self, service: &str, body: &[u8]) -> Result<Vec<u8>> {
        let kind = format!("application/x-git-{service}-request");
        self.body_of(self.send(&format!("/git-{service}"), Some((&kind, body)))?)
    }

    fn send(&self, path: &str, body: Option<(&str, &[u8])>) -> Result<crate::Response> {
        let sent = system().send(&format!("{}{path}", self.url), body);
        sent.with_context(|| format!("unable to access '{}/'", self.url))
    }

    fn body_of(&self, response: crate::Response) -> Result<Vec<u8>> {
        match response.status {
            200 => Ok(response.body),
            404 => bail!("repository '{}/' not found", self.url),
            401 => bail!(
                "Authentication failed for '{}/'; the policy's [[http]] rule needs a `token` that has `basic`",
                self.url
            ),
            status => bail!(
                "unable to access '{}/': The requested URL returned error: {status}",
                self.url
            ),
        }
    }
}

/// The sandbox has no ssh, and forges serve the same paths over HTTPS. A login is the host's to add.
fn over_http(url: &str) -> Option<String> {
    let (scheme, (authority, path)) = match url.split_once("://") {
        Some((scheme @ ("http" | "https"), rest)) => {
            (scheme, rest.split_once('/').unwrap_or((rest, "")))
        }
        Some(("ssh" | "git", rest)) => (
            "https",
            rest.split_once('/')
                .map(|(host, path)| (host.split(':').next().unwrap_or(host), path))?,
        ),
        Some(_) => return None,
        None => (
            "https",
            url.split_once(':')
                .filter(|(host, _)| !host.contains('/'))?,
        ),
    };
    Some(
        format!(
            "{scheme}://{}/{}",
            authority.rsplit('@').next()?,
            path.trim_matches('/')
        )
        .trim_end_matches('/')
        .to_owned(),
    )
}
