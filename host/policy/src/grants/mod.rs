//! A whole policy: how it is read, what it decides, and how it narrows.
//!
//! `compose` joins an operator's files and fills in their `parameters`, `parse` reads that into
//! `Grants`, and `ceiling` compares it with one. `narrow` reads a sub-task's policy against its
//! parent's. The three `verdict` modules decide while a guest runs. `describe`, `guest_view`
//! and `lint` explain a policy. After a run, `suggest` writes a narrower one, and `suggest_check`
//! checks that it allows nothing more.

mod ceiling;
mod compose;
mod describe;
mod guest_view;
mod http_verdict;
mod install_verdict;
mod lint;
mod narrow;
#[cfg(test)]
mod narrow_tests;
mod parameters;
mod parse;
mod suggest;
mod suggest_check;
#[cfg(test)]
mod tests;
mod tool_verdict;

use crate::{
    approval::{ApprovalSettings, Asking},
    commands::Command,
    denial::Denial,
    env::EnvValue,
    error::{Error, ErrorKind, Result},
    files::DirGrant,
    flow::Flow,
    http::HttpRule,
    limits::Limits,
    packages::PackageSettings,
    servers::{HostProgram, Server, Transport},
    settings::{AuditSettings, ChangeSettings, ProgramPins, SubtaskSettings, Version},
    tokens::TokenGrant,
    tools::ToolGrant,
};
pub use compose::{PolicyText, RuleOrigin, Surroundings};
pub use http_verdict::Permit;
pub use install_verdict::describe_install;
pub use lint::Warning;
pub use parse::value_to_toml;
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;
use std::{
    collections::BTreeMap,
    fmt,
    path::{Path, PathBuf},
    str::FromStr,
    sync::{Arc, OnceLock},
};
pub use suggest::Used;

/// A policy that has been parsed. Cheap to clone.
#[derive(Clone, Default)]
pub struct Policy {
    grants: Arc<Grants>,
    /// Every session's log starts with the policy as JSON, so that is made once and kept.
    json: Arc<OnceLock<Box<RawValue>>>,
}

impl Policy {
    /// Reads `top`, with all that it extends.
    pub fn compose(top: PolicyText, around: &Surroundings) -> Result<Self> {
        compose::compose(top, around).map(Self::new)
    }

    fn new(grants: Grants) -> Self {
        Self {
            grants: Arc::new(grants),
            json: Arc::default(),
        }
    }

    pub fn grants(&self) -> &Grants {
        &self.grants
    }

    /// The policy in force, with its defaults filled in.
    pub fn json(&self) -> &RawValue {
        self.json.get_or_init(|| {
            serde_json::value::to_raw_value(self)
                .expect("a parsed policy holds only UTF-8 and numbers")
        })
    }
}

/// For text that has no place of its own, so relative paths start at the root.
impl FromStr for Policy {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let top = PolicyText {
            name: "policy".to_owned(),
            text: text.to_owned(),
            base: "/".into(),
            file: None,
        };
        let around = Surroundings {
            parameters: &BTreeMap::new(),
            working_dir: Path::new("/"),
            read: &|_| Err(Error::new(ErrorKind::Policy, "no file can be read here")),
        };
        Self::compose(top, &around)
    }
}

/// Writes the shape of a policy file, with defaults filled in and paths absolute.
impl Serialize for Policy {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.grants.serialize(serializer)
    }
}

impl fmt::Debug for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Policy({})", self.json())
    }
}

/// The tables of a policy.
///
/// Code that has to consider every table takes this apart with no `..`. So a new table does not
/// compile until someone has decided how it narrows, flows, is linted, is described and is
/// suggested.
#[derive(Default, Serialize)]
pub struct Grants {
    version: Version,
    program: ProgramPins,
    pub limits: Limits,
    pub env: BTreeMap<String, EnvValue>,
    /// The first is the guest's working directory.
    #[serde(rename = "dir")]
    pub dirs: Vec<DirGrant>,
    pub changes: ChangeSettings,
    /// In the policy's order, which matters: the first that covers a request supplies its token.
    pub http: Vec<HttpRule>,
    #[serde(rename = "token")]
    pub tokens: BTreeMap<String, TokenGrant>,
    #[serde(rename = "tool")]
    pub tools: Vec<ToolGrant>,
    /// Empty for a sub-task. See `Grants::server_of`.
    #[serde(rename = "mcp", skip_serializing_if = "BTreeMap::is_empty")]
    pub servers: BTreeMap<String, Server>,
    /// Empty for a sub-task, which has its parent's. See `Grants::commands`.
    #[serde(rename = "command", skip_serializing_if = "Vec::is_empty")]
    commands: Vec<Command>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub packages: Option<PackageSettings>,
    pub approval: ApprovalSettings,
    pub subtasks: SubtaskSettings,
    pub audit: AuditSettings,
    /// The files that this was read from, which no guest may change.
    #[serde(skip)]
    pub files: Vec<PathBuf>,
    /// Empty unless it extends another.
    #[serde(skip)]
    pub origins: Vec<RuleOrigin>,
    #[serde(skip)]
    parameters: BTreeMap<String, String>,
    /// For a sub-task, the policy that must agree with each decision.
    #[serde(skip)]
    parent: Option<Policy>,
}

impl Grants {
    /// Refuses a program that this policy, or one above it, does not pin. A policy with no pins
    /// allows any. `name` is only for the denial.
    pub fn decide_program(&self, name: &str, sha256: &str) -> Result<(), Denial> {
        self.program.decide(name, sha256)?;
        self.parent()
            .map_or(Ok(()), |parent| parent.decide_program(name, sha256))
    }

    /// The operator's `[[command]]`s, which every sub-task has too.
    pub fn commands(&self) -> &[Command] {
        self.parent().map_or(&self.commands, Self::commands)
    }

    /// Each program that the host runs for this policy.
    pub fn host_programs(&self) -> impl Iterator<Item = HostProgram<'_>> {
        let of_tokens = self.tokens.iter().flat_map(|(name, token)| {
            let commands = token.commands();
            commands.map(move |(words, dir)| HostProgram {
                owner: format!("token `{name}`"),
                words,
                directory: dir,
                env: None,
            })
        });
        let of_servers = self
            .servers
            .iter()
            .filter_map(|(name, server)| match &server.transport {
                Transport::Stdio {
                    command,
                    directory,
                    env,
                } => Some(HostProgram {
                    owner: format!("the server `{name}`"),
                    words: command,
                    directory,
                    env: Some(env),
                }),
                Transport::Http { .. } => None,
            });
        of_tokens.chain(of_servers)
    }

    pub fn pins_programs(&self) -> bool {
        self.program.sha256.is_some()
    }

    /// Decides whether one more sub-task may start. `started` counts those so far, descendants
    /// included.
    pub fn decide_subtask(&self, started: u64) -> Result<(), Denial> {
        let refuse = |reason: &str| Denial::guarded("start a sub-task", reason);
        match self.subtasks.max {
            Some(max) if started < max => Ok(()),
            Some(max) => Err(refuse(&format!(
                "subtasks.max is {max}, and that many have been started"
            ))),
            None => Err(refuse("the policy has no [subtasks] table")
                .with_table_fix("subtasks", SubtaskSettings { max: Some(1) })),
        }
    }

    fn parent(&self) -> Option<&Self> {
        self.parent.as_ref().map(Policy::grants)
    }

    /// Whether and why a person is asked, given the entries that apply and say `ask = true`.
    pub(crate) fn asking(&self, marked: Vec<String>) -> Option<Asking> {
        if marked.is_empty() {
            self.approval.asks_always().then_some(Asking::Always)
        } else {
            Some(Asking::Marked(marked))
        }
    }

    /// This policy, and then those of its ancestors, nearest first.
    pub(crate) fn lineage(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |grants| grants.parent())
    }

    /// The labels of each grant that data can come from, or go to.
    pub(crate) fn flows(&self) -> impl Iterator<Item = &Flow> {
        let Self {
            version: _,
            program: _,
            limits: _,
            env: _,
            dirs,
            changes: _,
            http,
            tokens: _,
            tools,
            servers: _,
            commands: _,
            packages,
            approval: _,
            subtasks: _,
            audit: _,
            files: _,
            origins: _,
            parameters: _,
            parent: _,
        } = self;
        let dirs = dirs.iter().map(|grant| &grant.flow);
        dirs.chain(http.iter().map(|rule| &rule.flow))
            .chain(tools.iter().map(|grant| &grant.flow))
            .chain(packages.iter().map(|packages| &packages.flow))
    }

    /// The heading of each table that grants something, with a prefix of the imports that a guest
    /// needs in order to use it.
    pub fn needed_imports(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let Self {
            version: _,
            program: _,
            limits: _,
            env: _,
            dirs,
            changes: _,
            http,
            tokens: _,
            tools,
            servers: _,
            commands: _,
            packages,
            approval: _,
            subtasks,
            audit: _,
            files: _,
            origins: _,
            parameters: _,
            parent: _,
        } = self;
        [
            (!dirs.is_empty()).then_some(("[[dir]]", "wasi:filesystem/")),
            (!http.is_empty()).then_some(("[[http]]", "wasi:http/")),
            (!tools.is_empty()).then_some(("[[tool]]", "wasmhost:guest/tools")),
            packages
                .as_ref()
                .map(|_| ("[packages]", "wasmhost:guest/processes")),
            (subtasks.max() > 0).then_some(("[subtasks]", "wasmhost:guest/tasks")),
        ]
        .into_iter()
        .flatten()
    }

    /// Whether this policy or one above it names `label`.
    pub(crate) fn knows_label(&self, label: &str) -> bool {
        self.flows().any(|flow| flow.admits(label, false))
            || self
                .parent()
                .is_some_and(|parent| parent.knows_label(label))
    }
}
