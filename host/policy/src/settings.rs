//! The small tables: `version`, `[program]`, `[changes]`, `[subtasks]` and `[audit]`.

use crate::{
    denial::Denial,
    error::Result,
    reader::{Field, Invalid, Parsed},
};
use serde::{Serialize, Serializer};

#[derive(Default, Serialize)]
pub struct SubtaskSettings {
    /// `None` where the policy has no such table, so that a fix can add one.
    #[serde(serialize_with = "none_as_zero")]
    pub(crate) max: Option<u64>,
}

impl SubtaskSettings {
    /// How many sub-tasks may be started, descendants included.
    pub fn max(&self) -> u64 {
        self.max.unwrap_or(0)
    }
}

fn none_as_zero<S: Serializer>(count: &Option<u64>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_u64(count.unwrap_or(0))
}

/// The version of the policy's format.
#[derive(Serialize)]
pub(crate) struct Version(u64);

impl Default for Version {
    fn default() -> Self {
        Self(1)
    }
}

#[derive(Default, Serialize)]
pub(crate) struct ProgramPins {
    /// In lower-case hex. `None` lets any program run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) sha256: Option<Vec<String>>,
}

impl ProgramPins {
    pub(crate) fn decide(&self, name: &str, sha256: &str) -> Result<(), Denial> {
        match &self.sha256 {
            Some(pins) if !pins.iter().any(|pin| pin == sha256) => Err(Denial::guarded(
                format!("run {name}"),
                format!(
                    "its digest is not pinned; if you trust it, add \"{sha256}\" to program.sha256"
                ),
            )),
            _ => Ok(()),
        }
    }
}

#[derive(Default, Serialize)]
pub struct ChangeSettings {
    pub commit: CommitMode,
}

/// When a session's staged changes reach the disk.
#[derive(Debug, Default, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum CommitMode {
    /// If the guest exits with 0, and nothing has stopped the session.
    #[default]
    OnSuccess,
    /// Also after a failure of the guest or a limit, but not if the session is cancelled or
    /// wasmhost itself fails.
    Always,
    /// They are held until a person applies them.
    Review,
    Never,
}

#[derive(Default, Clone, Copy, Serialize)]
pub struct AuditSettings {
    pub payloads: Payloads,
    /// All that the guest is given is kept beside the log.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub replay: bool,
}

/// How much the log keeps of the bytes that a guest reads and writes.
#[derive(Debug, Default, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Payloads {
    /// Their length, their SHA-256 and their first 64 bytes.
    #[default]
    Digest,
    Full,
}

pub(crate) fn read_version(field: Field) -> Parsed<Version> {
    match field.whole_number()? {
        1 => Ok(Version(1)),
        other => Err(field.mistake(
            format!("is {other}, but this wasmhost reads version 1"),
            "write version = 1, or upgrade wasmhost",
        )),
    }
}

pub(crate) fn read_program(field: Field) -> Parsed<ProgramPins> {
    let table = field.table(&["sha256"])?;
    let sha256 = table.optional("sha256", |pins| {
        pins.filled_list(|pin| pin.parse(|text| parse_digest(text, "sha256sum PROGRAM")))
    })?;
    Ok(ProgramPins { sha256 })
}

/// `source` says what prints the digest.
pub(crate) fn parse_digest(text: &str, source: &str) -> Result<String, Invalid> {
    let text = text.trim().to_ascii_lowercase();
    let digest = text.strip_prefix("sha256:").unwrap_or(&text);
    if digest.len() != 64 || !digest.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Err(Invalid::new(
            "is not a SHA-256 digest",
            format!("paste the 64 hex digits that `{source}` prints"),
        ));
    }
    Ok(digest.to_owned())
}

pub(crate) fn read_changes(field: Field) -> Parsed<ChangeSettings> {
    use CommitMode::{Always, Never, OnSuccess, Review};
    let modes = [
        ("on-success", OnSuccess),
        ("always", Always),
        ("review", Review),
        ("never", Never),
    ];
    let commit = field
        .table(&["commit"])?
        .or_default("commit", |mode| mode.choice(&modes))?;
    Ok(ChangeSettings { commit })
}

pub(crate) fn read_audit(field: Field) -> Parsed<AuditSettings> {
    let kinds = [("digest", Payloads::Digest), ("full", Payloads::Full)];
    let table = field.table(&["payloads", "replay"])?;
    Ok(AuditSettings {
        payloads: table.or_default("payloads", |kind| kind.choice(&kinds))?,
        replay: table.or_default("replay", |replay| replay.boolean())?,
    })
}

pub(crate) fn read_subtasks(field: Field) -> Parsed<SubtaskSettings> {
    Ok(SubtaskSettings {
        max: Some(
            field
                .table(&["max"])?
                .or_default("max", |max| max.whole_number())?,
        ),
    })
}
