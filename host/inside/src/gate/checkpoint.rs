//! The state that a recorded session has between two steps, beside its interpreters' memory.

use super::group::ProcessGroup;
use crate::fs::{Filesystem, FsError, SavedFiles};
use serde::{Deserialize, Serialize};
use wasmhost_protocol::{
    control::{Stop, Stopped},
    seam::{List, Notice, STATE_TRACK, Waiting},
};

/// One piece of the state's track. A stored format: add cases only at the end.
#[derive(Serialize, Deserialize)]
enum Piece {
    Files(SavedFiles),
    /// Ends each checkpoint.
    Session {
        /// What the guest's monotonic clock reads.
        clock_ns: u64,
        /// For each interpreter, as `Gate::save_handles` gives them.
        handles: Vec<String>,
    },
}

/// `interpreters` are all that there are, with the handles of each.
pub(super) fn save(group: &ProcessGroup, fs: &Filesystem, interpreters: Vec<(Waiting, String)>) {
    let put = |piece: Piece| {
        let piece = postcard::to_stdvec(&piece).expect("plain values always serialise into memory");
        _ = group.outside.tell(Notice::Recorded(STATE_TRACK, &piece));
    };
    if let Err(error) = fs.save(|saved| put(Piece::Files(saved))) {
        failed(group, "record", error);
        return;
    }
    let (waiting, handles) = interpreters.into_iter().unzip();
    put(Piece::Session {
        clock_ns: group.clock_ns(group.control.elapsed_ns()),
        handles,
    });
    _ = group.outside.tell(Notice::Checkpoint(List(waiting)));
}

/// Brings the files and the clock to the last checkpoint, and returns its interpreters' handles.
pub(super) async fn restore(group: &ProcessGroup, fs: &Filesystem) -> Result<Vec<String>, Stopped> {
    let (mut last, mut number) = (Default::default(), 0);
    while let Some(piece) = group.outside.recorded(STATE_TRACK, number)? {
        let restored = match postcard::from_bytes(&piece) {
            Ok(Piece::Files(saved)) => fs.restore(saved),
            Ok(Piece::Session { clock_ns, handles }) => {
                last = (clock_ns, handles);
                Ok(())
            }
            Err(cause) => Err(std::io::Error::other(cause).into()),
        };
        restored.map_err(|error| failed(group, "restore", error))?;
        number += 1;
        tokio::task::yield_now().await;
    }
    (fs.finish_restoring()).map_err(|error| failed(group, "restore", error))?;
    group.put_clock_forward(last.0);
    Ok(last.1)
}

fn failed(group: &ProcessGroup, verb: &str, error: FsError) -> Stopped {
    match error {
        FsError::Code(code) => group.control.stop(Stop::Failed(format!(
            "cannot {verb} the session's files: {}",
            code.name()
        ))),
        FsError::Stopped => Stopped,
    }
}
