//! All that a search can ask of one log.

use crate::{
    audit::{AuditLog, sessions::start_of_parent},
    home::Home,
};
use serde::{Deserialize, Serialize};
use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Component, Path, PathBuf},
};
use wasmhost_policy::{Result, join, relative, text::shorten};
use wasmhost_protocol::record::{Action, Call, PolicyJson, Record, Start};

const MAX_DENIALS: usize = 100;
/// A link or a rename counts, since the file can then be read under another name.
const READING_CALLS: [&str; 7] = [
    "descriptor.read",
    "descriptor.read-via-stream",
    "descriptor.read-directory",
    "descriptor.link-at",
    "descriptor.rename-at",
    "host#get-script",
    "tasks#start",
];

/// Each path is the guest's, and leads to the host's.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Facts {
    pub(super) program: String,
    pub(super) trigger: String,
    pub(super) caller: String,
    pub(super) read: BTreeMap<String, String>,
    pub(super) wrote: BTreeMap<String, String>,
    pub(super) hosts: BTreeSet<String>,
    pub(super) denied: BTreeSet<String>,
    /// The log has its end, so these will not change.
    #[serde(skip)]
    pub(super) is_final: bool,
}

/// For a session and each above it, its mounts with the paths that they stand for.
#[derive(Default)]
struct Mounts(Vec<Vec<(String, String)>>);

impl Facts {
    pub(super) fn of(home: &Home, session: &str) -> Result<Self> {
        let (mut facts, mut mounts, mut changes_count) = (Self::default(), Mounts::default(), true);
        for line in AuditLog::of_session(home, session).lines_with_calls(&READING_CALLS)? {
            let note = |paths: &mut BTreeMap<String, String>, path: &str| {
                let path = mounts.absolute(path);
                paths
                    .entry(path)
                    .or_insert_with_key(|path| mounts.real(path));
            };
            match line?.record {
                Record::Start(start) => {
                    (mounts, changes_count) =
                        (Mounts::of(home, &start), start.action != Action::Discard);
                    facts.program = start.program.map(|it| it.name).unwrap_or_default();
                    facts.trigger = start.trigger.unwrap_or_default();
                    facts.caller = start.caller.or(start.user).unwrap_or_default();
                }
                Record::Call(call) => path_read_by(&call)
                    .into_iter()
                    .for_each(|it| note(&mut facts.read, &it)),
                Record::File {
                    action,
                    path,
                    error: None,
                    ..
                } if ["read", "list"].contains(&&*action) => note(&mut facts.read, &path),
                Record::Origin { path } => note(&mut facts.read, &path),
                Record::Change(change) if changes_count => {
                    let real = change
                        .real_path
                        .unwrap_or_else(|| mounts.real(&change.path));
                    facts.wrote.insert(change.path, real);
                }
                Record::Request(request) => facts.hosts.extend(authority_of(&request.url)),
                Record::Denial(denial) if facts.denied.len() < MAX_DENIALS => {
                    facts
                        .denied
                        .insert(shorten(&denial.target, 200).into_owned());
                }
                Record::End(_) => facts.is_final = true,
                _ => {}
            }
        }
        Ok(facts)
    }
}

fn path_read_by(
    Call {
        call,
        args,
        result,
        target,
    }: &Call,
) -> Option<String> {
    if !result["err"].is_null() {
        None
    } else if call.ends_with("#get-script") {
        // A script that is given as text has a name, but no file.
        result["path"]
            .as_str()
            .filter(|it| it.starts_with('/'))
            .map(str::to_owned)
    } else if call.ends_with("tasks#start") {
        args["request"]["program"]["path"]
            .as_str()
            .map(str::to_owned)
    } else {
        target.clone()
    }
}

/// Always with its port.
fn authority_of(url: &str) -> Option<String> {
    // Without the path, which may be one that the parser refuses.
    let (scheme, rest) = url.split_once("://")?;
    let authority = rest.split(['/', '?']).next()?.to_lowercase();
    let has_port = authority.contains(':') && !authority.ends_with(']');
    Some(match (has_port, scheme) {
        (true, _) => authority,
        (false, "https") => authority + ":443",
        (false, _) => authority + ":80",
    })
}

impl Mounts {
    fn of(home: &Home, start: &Start) -> Self {
        let policy = start
            .policy
            .as_ref()
            .map(PolicyJson::to_value)
            .unwrap_or_default();
        let dirs = policy["dir"].as_array().into_iter().flatten();
        let own = dirs.filter_map(|dir| {
            Some((
                dir["mount"].as_str()?.to_owned(),
                dir["path"].as_str()?.to_owned(),
            ))
        });
        // A sub-task's paths are its parent's guest's.
        let above = (start.action == Action::Subtask)
            .then(|| start_of_parent(home, start))
            .flatten();
        let mut mounts = above
            .map(|above| Self::of(home, &above))
            .unwrap_or_default();
        mounts.0.insert(0, own.collect());
        mounts
    }

    fn absolute(&self, path: &str) -> String {
        let first = self.0.iter().flatten().next();
        plain(&Path::new(first.map_or("/", |(mount, _)| mount)).join(path))
    }

    /// Empty for a path that only the guest has.
    fn real(&self, path: &str) -> String {
        let outer = self.0.iter().try_fold(path.to_owned(), |path, mounts| {
            let holding = mounts
                .iter()
                .filter_map(|(mount, outer)| Some((relative(&path, mount)?, outer)));
            let (inside, outer) = holding.min_by_key(|(inside, _)| inside.len())?;
            Some(plain(join(outer, inside).as_ref()))
        });
        outer.unwrap_or_default()
    }
}

/// `path` with no `.` or `..` in it, and no slash at its end.
pub(super) fn plain(path: &Path) -> String {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => _ = plain.pop(),
            part => plain.push(part),
        }
    }
    plain.to_string_lossy().into_owned()
}
