//! The policy: parsed once into types, then consulted by pure functions.
//!
//! Apart from [`Policy::load`] reading its file, nothing here does I/O or knows of wasmtime.

mod address;
mod approval;
mod denial;
mod describe;
mod dirs;
mod env;
mod file_flow;
mod file_rules;
mod flow;
mod guest_view;
mod http;
mod http_verdict;
mod limits;
mod lint;
mod names;
mod narrow;
#[cfg(test)]
mod narrow_tests;
mod origin;
mod parse;
#[cfg(target_os = "linux")]
mod portable;
mod reader;
mod request;
#[cfg(feature = "cli")]
pub(crate) mod suggest;
#[cfg(test)]
mod tests;
mod tokens;
mod tools;
pub(crate) mod units;
mod url_path;

pub use denial::Denial;
pub use limits::Limit;
pub use lint::Warning;

pub(crate) use address::{ApprovedAddr, Reach};
pub(crate) use approval::{ApprovalSettings, Asking};
pub(crate) use denial::Told;
pub(crate) use dirs::{DirGrant, Intent};
pub(crate) use env::EnvValue;
pub(crate) use file_rules::{
    FileRules, Reserved, SCRATCH_ROOT, TEMP_PREFIX, is_within, join, relative, split,
};
pub(crate) use flow::{Flow, Mark, parse_label};
pub(crate) use http_verdict::Permit;
pub(crate) use limits::Limits;
pub(crate) use names::{fold, fold_characters};
pub(crate) use narrow::NotStarted;
pub(crate) use origin::{Origin, Scheme};
#[cfg(target_os = "linux")]
pub(crate) use portable::PortableRules;
pub(crate) use request::{RequestLine, as_cgi_reads_it};
pub(crate) use tokens::{Mint, TokenGrant, TokenSource};
pub(crate) use tools::{Conditions, ToolGrant, parse_tool_name};

use self::http::HttpRule;
use crate::{Error, ErrorKind, Result, files};
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;
use std::{
    collections::BTreeMap,
    fmt,
    path::{Path, PathBuf},
    str::FromStr,
    sync::{Arc, OnceLock},
};

const MAX_POLICY_BYTES: u64 = 4 << 20;

/// Everything that a guest may do. Cheap to clone.
///
/// The [`Default`] policy is the empty file: clocks, randomness and the standard streams, under the
/// default limits, and no file, variable, URL or secret.
///
/// A policy is trusted input, like a Makefile: never build one from text that a guest wrote.
///
/// ```
/// let policy: wasmhost::Policy = r#"
///     [[http]]
///     host = "api.github.com"
///     methods = ["GET"]
/// "#.parse()?;
/// # Ok::<(), wasmhost::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct Policy {
    grants: Arc<Grants>,
    /// Every session's log starts with this, so it is written out once.
    json: Arc<OnceLock<Box<RawValue>>>,
}

impl Policy {
    /// Reads a TOML file of at most 4 MiB. Relative paths in it start at its directory.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let name = path.display().to_string();
        let bytes = files::read_bounded(path, "policy", MAX_POLICY_BYTES, ErrorKind::Policy)?;
        let text = files::decode_text(&bytes).map_err(|line| {
            Error::new(ErrorKind::Policy, format!("{name}:{line} is not UTF-8 text"))
                .with_help("a policy is a TOML file; save it with the UTF-8 encoding")
        })?;
        let file = absolute(path)?;
        let base = file.parent().unwrap_or(&file);
        let grants = parse::parse(&text, &name, base)?;
        Ok(Self::new(Grants { file: Some(file), ..grants }))
    }

    /// Builds a policy from any value of the file's shape, such as `serde_json::json!({..})`.
    ///
    /// A null counts as an absent key. Relative paths start at the working directory.
    pub fn from_value(value: &impl Serialize) -> Result<Self> {
        parse::value_to_toml(value)?.parse()
    }

    fn new(grants: Grants) -> Self {
        Self { grants: Arc::new(grants), json: Arc::default() }
    }

    pub(crate) fn grants(&self) -> &Grants {
        &self.grants
    }

    /// The policy in force, with its defaults filled in.
    pub(crate) fn json(&self) -> &RawValue {
        self.json.get_or_init(|| {
            serde_json::value::to_raw_value(self).expect("a parsed policy holds only UTF-8 and numbers")
        })
    }
}

/// Parses TOML. Relative paths start at the working directory.
impl FromStr for Policy {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if text.len() as u64 > MAX_POLICY_BYTES {
            return Err(files::too_large("the text", "policy", MAX_POLICY_BYTES, ErrorKind::Policy));
        }
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        parse::parse(text, "policy", &absolute(Path::new("."))?).map(Self::new)
    }
}

/// Writes the shape that [`Policy::from_value`] reads, with defaults filled in and paths absolute.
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

fn absolute(path: &Path) -> Result<PathBuf> {
    std::path::absolute(path).map_err(|cause| Error::io(ErrorKind::Policy, "locate", path, &cause))
}

/// The tables of a policy.
#[derive(Default, Serialize)]
pub(crate) struct Grants {
    version: Version,
    program: ProgramPins,
    pub(crate) limits: Limits,
    pub(crate) env: BTreeMap<String, EnvValue>,
    #[serde(rename = "dir")]
    pub(crate) dirs: Vec<DirGrant>,
    pub(crate) changes: ChangeSettings,
    pub(crate) http: Vec<HttpRule>,
    #[serde(rename = "token")]
    pub(crate) tokens: BTreeMap<String, TokenGrant>,
    #[serde(rename = "tool")]
    pub(crate) tools: Vec<ToolGrant>,
    pub(crate) approval: ApprovalSettings,
    pub(crate) subtasks: SubtaskSettings,
    pub(crate) audit: AuditSettings,
    /// The file that this was read from, which no guest may change.
    #[serde(skip)]
    pub(crate) file: Option<PathBuf>,
    /// For a sub-task, the policy that must agree with each decision.
    #[serde(skip)]
    parent: Option<Policy>,
}

impl Grants {
    pub(crate) fn decide_program(&self, name: &str, sha256: &str) -> Result<(), Denial> {
        self.program.decide(name, sha256)?;
        self.parent().map_or(Ok(()), |parent| parent.decide_program(name, sha256))
    }

    pub(crate) fn pins_programs(&self) -> bool {
        self.program.sha256.is_some()
    }

    /// Decides on one more sub-task, when `started` have been, descendants included.
    pub(crate) fn decide_subtask(&self, started: u64) -> Result<(), Denial> {
        let refuse = |reason: &str| Denial::guarded("start a sub-task", reason);
        match self.subtasks.max {
            Some(max) if started < max => Ok(()),
            Some(max) => Err(refuse(&format!("subtasks.max is {max}, and that many have been started"))),
            None => Err(refuse("the policy has no [subtasks] table")
                .with_table_fix("subtasks", SubtaskSettings { max: Some(1) })),
        }
    }

    fn parent(&self) -> Option<&Self> {
        self.parent.as_ref().map(Policy::grants)
    }
}

#[derive(Default, Serialize)]
pub(crate) struct SubtaskSettings {
    /// `None` where the policy has no such table, so that a fix can add one.
    #[serde(serialize_with = "none_as_zero")]
    max: Option<u64>,
}

impl SubtaskSettings {
    pub(crate) fn max(&self) -> u64 {
        self.max.unwrap_or(0)
    }
}

fn none_as_zero<S: Serializer>(count: &Option<u64>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_u64(count.unwrap_or(0))
}

#[derive(Serialize)]
struct Version(u64);

impl Default for Version {
    fn default() -> Self {
        Self(1)
    }
}

#[derive(Default, Serialize)]
pub(crate) struct ProgramPins {
    #[serde(skip_serializing_if = "Option::is_none")]
    sha256: Option<Vec<String>>,
}

impl ProgramPins {
    fn decide(&self, name: &str, sha256: &str) -> Result<(), Denial> {
        match &self.sha256 {
            Some(pins) if !pins.iter().any(|pin| pin == sha256) => Err(Denial::guarded(
                format!("run {name}"),
                format!("its digest is not pinned; if you trust it, add \"{sha256}\" to program.sha256"),
            )),
            _ => Ok(()),
        }
    }
}

#[derive(Default, Serialize)]
pub(crate) struct ChangeSettings {
    pub(crate) commit: CommitMode,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum CommitMode {
    #[default]
    OnSuccess,
    Always,
    Review,
    Never,
}

#[derive(Default, Clone, Copy, Serialize)]
pub(crate) struct AuditSettings {
    pub(crate) payloads: Payloads,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Payloads {
    #[default]
    Digest,
    Full,
}
