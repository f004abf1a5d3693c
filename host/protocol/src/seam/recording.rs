//! A session's recording, as it crosses the seam.
//!
//! It has a track for each process, with all that the process was given, and `STATE_TRACK`. Only the
//! inside can read a track. The outside stores its pieces, and gives them back as they came.

use serde::{Deserialize, Serialize};

/// Has the staged files and the interpreters' handles, as they were at each checkpoint.
pub const STATE_TRACK: u32 = 0;

/// What a session does with a recording.
#[derive(Debug, Default, Clone, Serialize, Deserialize)]
pub enum Taping {
    #[default]
    Off,
    Record,
    /// Runs its one process on that process's track, and makes no host call.
    Replay,
    /// Starts these commands in place of its own program, as the processes from 2 on. Each runs on
    /// its track until that ends. From there on the session records.
    Resume(Vec<String>),
}

/// An interpreter that waits for its next step.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Waiting {
    pub process: u32,
    pub command: String,
    /// How many calls its track has.
    pub calls: u64,
}

/// How far a process has kept to its track.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Played {
    /// The calls that were as recorded.
    pub calls: u64,
    /// What it did in place of the next. `None` if it came to the track's end.
    pub instead: Option<String>,
}
