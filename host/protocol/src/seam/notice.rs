//! What the inside tells the outside without waiting for an answer.

use super::{
    guest_api::Note,
    list::List,
    process::ProcessEvent,
    recording::{Played, Waiting},
};
use serde::{Deserialize, Serialize, Serializer};
use wasmhost_policy::Denial;

/// One thing that has happened inside. A worker sends these as they are, and many to a write, so
/// they are cheap enough for every host call.
#[derive(Serialize, Deserialize)]
pub enum Notice<'a> {
    /// One host call, for the log. `fields` are the members of its JSON record, from `"call"` on.
    Call {
        /// Nanoseconds since the session's start.
        ns: u64,
        #[serde(serialize_with = "as_bytes")]
        fields: &'a [u8],
    },
    /// The gate has refused something, such as a write outside the grants.
    Denial(#[serde(with = "with_told")] Denial),
    /// The session now holds `label`, because it has read what `source` names.
    Label { label: &'a str, source: &'a str },
    /// The guest has printed these bytes.
    Output(Output, #[serde(serialize_with = "as_bytes")] &'a [u8]),
    /// A message from the guest, for the log.
    Note(Note),
    /// All that follows comes from the process of this number, until another is named.
    Running(u32),
    /// The process of this number has started or ended.
    Process(u32, ProcessEvent),
    /// What is being opened has this path on the disk, in the guest's terms, which its call does not show.
    Origin(&'a str),
    /// The next piece of this track of the recording.
    Recorded(u32, #[serde(serialize_with = "as_bytes")] &'a [u8]),
    /// The session could go on from what is recorded so far, with these interpreters.
    Checkpoint(List<Waiting>),
    /// A process has stopped playing its track.
    Played(Played),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Output {
    Stdout,
    Stderr,
}

/// Without this, serde writes a slice one byte at a time.
pub(crate) fn as_bytes<S: Serializer>(bytes: &&[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(bytes)
}

/// A denial's own serialisation is the report's, which leaves out what the guest was told.
mod with_told {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};
    use wasmhost_policy::{Denial, Told};

    const MAX_FIX_BYTES: usize = 16 << 10;

    pub(super) fn serialize<S: Serializer>(
        denial: &Denial,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        (&denial.target, &denial.reason, &denial.fix, denial.told).serialize(serializer)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<Denial, D::Error> {
        let (target, reason, fix, told) =
            <(&str, &str, Option<&str>, Told)>::deserialize(deserializer)?;
        // A worker may have sent any text, and `guarded` cuts it to size.
        let mut denial = Denial::guarded(target, reason).telling(told);
        // Half a fix could mean something else, so a long one is dropped and not cut.
        denial.fix = fix
            .filter(|fix| fix.len() <= MAX_FIX_BYTES)
            .map(str::to_owned);
        Ok(denial)
    }
}
