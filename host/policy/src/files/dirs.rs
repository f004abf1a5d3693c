//! `[[dir]]`: the directories that a guest can see, as the policy writes them.

use super::names::Patterns;
use crate::{
    flow::Flow,
    reader::{Field, Invalid, Parsed},
};
use serde::Serialize;
use std::path::{Component, Path, PathBuf};

/// Git runs hooks and reads its configuration from here, with the user's authority.
pub(crate) const GIT: &str = ".git";
/// Where `.` is mounted.
pub(crate) const DEFAULT_MOUNT: &str = "/work";

/// One granted directory, with every `[[dir]]` entry for its mount merged in.
#[derive(Debug, Clone, Serialize)]
pub struct DirGrant {
    /// Absolute, but with its links unresolved. In a sub-task's policy, it is a path as the
    /// parent's guest sees it.
    pub path: PathBuf,
    /// Where the guest sees the directory.
    pub mount: String,
    pub(crate) access: Intent,
    #[serde(skip_serializing_if = "Patterns::is_empty")]
    pub(crate) hide: Patterns,
    #[serde(skip_serializing_if = "Patterns::is_empty")]
    pub(crate) protect: Patterns,
    /// `git = "commit"`.
    #[serde(
        rename = "git",
        skip_serializing_if = "std::ops::Not::not",
        serialize_with = "as_commit"
    )]
    pub(crate) commits: bool,
    #[serde(flatten)]
    pub(crate) flow: Flow,
    /// The directories on the way to what `hide` and `protect` name. A link in place of one of
    /// these would put the guest's files under a guarded name.
    #[serde(skip)]
    pub(crate) guarded_parents: Patterns,
    /// Each `.git` that `protect` does not lift.
    #[serde(skip)]
    pub(crate) git: Patterns,
}

/// What a guest wants of a path, or may have. `Write` compares as the greater.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Intent {
    #[default]
    Read,
    Write,
}

impl Intent {
    /// What a denial names as its target.
    pub fn on(self, guest_path: &str) -> String {
        format!(
            "{} {guest_path}",
            if self == Self::Read { "read" } else { "write" }
        )
    }
}

impl DirGrant {
    pub fn is_writable(&self) -> bool {
        self.access == Intent::Write
    }

    /// The hidden paths that the policy names outright, relative to the grant.
    pub fn named_hidden(&self) -> impl Iterator<Item = &str> {
        self.hide.literal_paths()
    }

    /// The protected paths that the policy names outright, `.git` among them.
    pub fn named_protected(&self) -> impl Iterator<Item = &str> {
        self.protect.literal_paths().chain(self.git.literal_paths())
    }

    /// The entry that makes this grant writable when added after it.
    pub(crate) fn made_writable(&self) -> Self {
        Self::plain(self.path.clone(), self.mount.clone(), Intent::Write)
    }

    /// A grant with no patterns and no labels. It does not even protect `.git`, which `read` adds.
    pub(crate) fn plain(path: PathBuf, mount: String, access: Intent) -> Self {
        Self {
            path,
            mount,
            access,
            hide: Patterns::default(),
            protect: Patterns::default(),
            commits: false,
            flow: Flow::default(),
            guarded_parents: Patterns::default(),
            git: Patterns::default(),
        }
    }
}

/// Chooses a mount from a path as it is written, and as it is resolved.
type DefaultMount = fn(&str, &Path) -> String;

pub(crate) fn read(field: &Field, default_mount: DefaultMount) -> Parsed<Vec<DirGrant>> {
    let mut grants: Vec<DirGrant> = Vec::new();
    field.list(|entry| read_into(&mut grants, &entry, default_mount))?;
    Ok(grants)
}

fn read_into(grants: &mut Vec<DirGrant>, entry: &Field, default_mount: DefaultMount) -> Parsed<()> {
    if !entry.value().is_table() {
        return Err(entry.wrong_type("a table", "write [[dir]], then path = \"./data\""));
    }
    let table = entry.table(&[
        "path", "mount", "access", "hide", "protect", "git", "label", "accepts",
    ])?;
    let written = table.required("path", "\"./data\"")?;
    let path = written.path()?;
    let mount = match table.get("mount") {
        Some(mount) => mount.parse(parse_mount)?,
        None => default_mount(written.string()?, &path),
    };
    let access = table.or_default("access", |word| {
        word.choice(&[("read", Intent::Read), ("write", Intent::Write)])
    })?;

    // The same directory at the same mount adds to the earlier entry, so that a pasted fix works.
    let index = grants
        .iter()
        .position(|grant| grant.mount == mount)
        .unwrap_or(grants.len());
    if index == grants.len() {
        grants.push(DirGrant::plain(path, mount, access));
    } else if grants[index].path != path {
        let problem = format!("is a second directory at {mount}");
        return Err(table
            .get("mount")
            .unwrap_or(written)
            .mistake(problem, "give each [[dir]] a `mount` of its own"));
    }
    let grant = &mut grants[index];
    grant.access = grant.access.max(access);
    grant.commits |= table.or_default("git", |word| {
        word.choice(&[("read", false), ("commit", true)])
    })?;
    grant.flow.add(Flow::read(&table)?);
    let unusable = |cause| {
        entry.mistake(
            format!("has patterns that cannot be combined: {cause}"),
            "use fewer, simpler patterns, with no / inside [] or {}",
        )
    };
    for (key, patterns) in [("hide", &mut grant.hide), ("protect", &mut grant.protect)] {
        let lines = [
            patterns.lines(),
            &table.or_default(key, |list| Patterns::read_lines(&list))?,
        ]
        .concat();
        *patterns = Patterns::new(lines).map_err(unusable)?;
    }
    // Only a line that names `.git` lifts it, so that `!src/**` does not by accident.
    let lifts = grant.protect.lines().iter().filter(|line| {
        line.strip_prefix('!').is_some_and(|path| {
            path.trim_end().trim_end_matches('/').rsplit('/').next() == Some(GIT)
        })
    });
    grant.git = Patterns::new(
        std::iter::once(GIT.to_owned())
            .chain(lifts.cloned())
            .collect(),
    )
    .map_err(unusable)?;
    let parents = grant
        .hide
        .parents()
        .chain(grant.protect.parents())
        .collect();
    grant.guarded_parents = Patterns::new(parents).map_err(unusable)?;
    Ok(())
}

fn as_commit<S: serde::Serializer>(_: &bool, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str("commit")
}

fn parse_mount(text: &str) -> Result<String, Invalid> {
    let names: Vec<&str> = text
        .split('/')
        .filter(|name| !matches!(*name, "" | "."))
        .collect();
    if text.is_empty() || names.contains(&"..") || text.contains(char::is_control) {
        return Err(Invalid::new(
            "is not a place in the guest's filesystem",
            "write an absolute path such as \"/work\"",
        ));
    }
    Ok(format!("/{}", names.join("/")))
}

/// `./data` is mounted at `/data`, `/srv/data` at `/srv/data`, and `.` at `/work`.
pub(crate) fn default_mount(written: &str) -> String {
    let names = Path::new(written)
        .components()
        .filter_map(|component| match component {
            Component::Normal(name) if name != "~" => name.to_str(),
            _ => None,
        });
    match names.collect::<Vec<_>>().join("/") {
        none if none.is_empty() && !written.starts_with('/') => DEFAULT_MOUNT.to_owned(),
        names => format!("/{names}"),
    }
}
