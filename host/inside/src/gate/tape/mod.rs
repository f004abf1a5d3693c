//! One process's track of a recording: writing it, and playing it in place of the host.
//!
//! A process is a function of what its calls return, and of when it is interrupted. So a track needs
//! no other process, no file and no outside to be played. Of each call's arguments it has only a
//! digest, by which a process that goes another way is noticed.

#[cfg(feature = "fuzzing")]
pub(crate) mod fuzzing;
mod values;
mod wasi_values;

use super::{
    fuel::FuelMeter,
    process_handle::{ProcessEnding, ProcessHandle, SIGKILL},
};
use bytes::{Buf, Bytes};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::sync::Arc;
pub(super) use values::{Taped, taped};
use wasmhost_policy::text::shorten;
use wasmhost_protocol::{
    control::Stopped,
    seam::{Call, Ending, Notice, Outside, Played},
};

/// A piece goes to the outside once it is this long. No entry is split between two.
const PIECE_BYTES: usize = 64 << 10;
/// The one call in which a checkpoint finds an interpreter.
const NEXT_STEP: &[u8] = br#""call":"wasmhost:script/host#next-step""#;

pub(super) struct Tape {
    outside: Arc<dyn Outside>,
    process: Arc<ProcessHandle>,
    fuel: Arc<FuelMeter>,
    reel: Mutex<Reel>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mode {
    Recording,
    /// At the track's end, the process ends.
    Replaying,
    /// At the track's end, recording begins.
    CatchingUp,
    Over,
}

/// What becomes of a call.
pub(super) enum Cue<T> {
    /// It is to be made.
    Live,
    /// The same, and it is the first that is.
    CaughtUp,
    Answer(T),
    /// The process goes no further.
    End,
}

struct Reel {
    mode: Mode,
    calls: u64,
    written: Vec<u8>,
    unread: Bytes,
    /// `None` once there are no more.
    next_piece: Option<u64>,
}

/// A stored format: add cases only at the end.
#[derive(Serialize, Deserialize)]
enum Entry {
    /// The function that the process was started for, as JSON.
    Began(String),
    /// The result follows.
    Returned(Digest),
    /// A call that was too large to log has no digest.
    NeverReturned(Option<Digest>),
    /// After so many slices of fuel, or else during the next call.
    Interrupt {
        slice: Option<u64>,
        is_raised: bool,
    },
    Ended(Digest),
}

type Digest = [u8; 8];

impl Tape {
    pub(super) fn new(
        mode: Mode,
        outside: Arc<dyn Outside>,
        process: Arc<ProcessHandle>,
        fuel: Arc<FuelMeter>,
    ) -> Self {
        let reel = Reel {
            mode,
            calls: 0,
            written: Vec::new(),
            unread: Bytes::new(),
            next_piece: Some(0),
        };
        Self {
            outside,
            process,
            fuel,
            reel: Mutex::new(reel),
        }
    }

    /// Records the `call` that the process starts with, or gives the recorded one.
    pub(super) fn begin(&self, call: Option<Call>) -> Result<Option<Call>, Stopped> {
        let reel = &mut *self.reel.lock();
        if reel.mode == Mode::Recording {
            self.write(reel, &Entry::Began(json!(call).to_string()), &());
            return Ok(call);
        }
        match self.take_if(reel, |_| true) {
            Some(Entry::Began(call)) => serde_json::from_str(&call).map_err(|_| Stopped),
            None => Err(self.stop_playing(reel, None)),
            Some(_) => Err(self.stop_playing(reel, Some("its start cannot be read"))),
        }
    }

    /// `opening` is the call's name and its arguments, as its record has them.
    pub(super) fn play<T: Taped>(&self, opening: &[u8]) -> Cue<T> {
        let reel = &mut *self.reel.lock();
        let instead = match reel.mode {
            Mode::Recording => return Cue::Live,
            Mode::Over => return Cue::End,
            Mode::Replaying | Mode::CatchingUp => match self.take_if(reel, |_| true) {
                Some(Entry::Returned(recorded)) if recorded == digest(opening) => {
                    let mut rest = &reel.unread[..];
                    if let Some(result) = T::take(&mut rest) {
                        reel.unread.advance(reel.unread.len() - rest.len());
                        reel.calls += 1;
                        return Cue::Answer(result);
                    }
                    Some("its result cannot be read".to_owned())
                }
                Some(Entry::NeverReturned(recorded))
                    if recorded.is_none_or(|recorded| recorded == digest(opening)) =>
                {
                    reel.calls += 1;
                    None
                }
                None if reel.mode == Mode::CatchingUp && opening.starts_with(NEXT_STEP) => {
                    reel.mode = Mode::Recording;
                    return Cue::CaughtUp;
                }
                None => None,
                Some(_) => Some(format!("{{{}}}", String::from_utf8_lossy(opening))),
            },
        };
        self.stop_playing(reel, instead.as_deref());
        Cue::End
    }

    /// Makes the interrupt that came during this call, if one did. The guest has to pause to get it.
    pub(super) fn play_interrupt_of_call(&self) -> bool {
        self.play_interrupt(&mut self.reel.lock(), None)
    }

    /// To be called whenever the guest is about to run.
    pub(super) fn before_running(&self) {
        let reel = &mut *self.reel.lock();
        let Some(slice) = self.fuel.slice() else {
            return;
        };
        self.play_interrupt(reel, Some(slice));
        // It was killed while it computed, which it might do for ever.
        if reel.mode == Mode::Replaying && !self.has_more(reel) {
            self.stop_playing(reel, None);
            _ = self.process.killed.set(SIGKILL);
        }
    }

    pub(super) fn record_interrupt(&self, is_raised: bool) {
        let slice = self.fuel.slice();
        self.write(
            &mut self.reel.lock(),
            &Entry::Interrupt { slice, is_raised },
            &(),
        );
    }

    pub(super) fn record_result(&self, opening: &[u8], result: &impl Taped) {
        let reel = &mut *self.reel.lock();
        self.write(reel, &Entry::Returned(digest(opening)), result);
        reel.calls += 1;
    }

    /// For a call that ends its process, or in which that is killed.
    pub(super) fn record_last_call(&self, opening: Option<&[u8]>) {
        let reel = &mut *self.reel.lock();
        if reel.mode == Mode::Recording {
            self.write(reel, &Entry::NeverReturned(opening.map(digest)), &());
            self.flush(reel);
            reel.mode = Mode::Over;
        }
    }

    /// Hands all that is recorded to the outside, and returns the number of calls.
    pub(super) fn rest(&self) -> u64 {
        let reel = &mut *self.reel.lock();
        self.flush(reel);
        reel.calls
    }

    /// Records how the process has ended, or compares that.
    pub(super) fn end(&self, ending: &ProcessEnding, result: Option<&Value>) {
        let ending = match ending {
            // The words of a trap are wasmhost's, and may change.
            ProcessEnding::Ended(Ending::Trapped(_)) => Some(json!("Trapped")),
            ProcessEnding::Ended(ending) => Some(json!(ending)),
            ProcessEnding::Killed(_) => None,
        };
        let found = (ending.as_ref()).map(|it| digest(json!([it, result]).to_string().as_bytes()));
        let reel = &mut *self.reel.lock();
        match reel.mode {
            Mode::Recording => {
                found.inspect(|found| self.write(reel, &Entry::Ended(*found), &()));
                self.flush(reel);
            }
            Mode::Replaying | Mode::CatchingUp => {
                let is_same = match self.take_if(reel, |_| true) {
                    Some(Entry::Ended(recorded)) => Some(recorded) == found,
                    next => next.is_none(),
                };
                let instead = format!("it ended: {}", ending.unwrap_or_else(|| "Killed".into()));
                self.stop_playing(reel, (!is_same).then_some(&instead));
            }
            Mode::Over => {}
        }
    }

    fn play_interrupt(&self, reel: &mut Reel, now: Option<u64>) -> bool {
        let is_due =
            |entry: &Entry| matches!(entry, Entry::Interrupt { slice, .. } if *slice == now);
        let Some(Entry::Interrupt { is_raised, .. }) = self.take_if(reel, is_due) else {
            return false;
        };
        self.process.interrupt.set(is_raised);
        true
    }

    fn stop_playing(&self, reel: &mut Reel, instead: Option<&str>) -> Stopped {
        if std::mem::replace(&mut reel.mode, Mode::Over) != Mode::Over {
            _ = self.outside.tell(Notice::Played(Played {
                calls: reel.calls,
                instead: instead.map(|instead| shorten(instead, 4096).into_owned()),
            }));
        }
        Stopped
    }

    fn has_more(&self, reel: &mut Reel) -> bool {
        while reel.unread.is_empty()
            && let Some(number) = reel.next_piece.take()
        {
            match self.outside.recorded(self.process.id, number) {
                Ok(Some(piece)) => (reel.unread, reel.next_piece) = (piece, Some(number + 1)),
                Ok(None) => {}
                Err(Stopped) => reel.mode = Mode::Over,
            }
        }
        !reel.unread.is_empty()
    }

    fn take_if(&self, reel: &mut Reel, is_wanted: impl Fn(&Entry) -> bool) -> Option<Entry> {
        if !matches!(reel.mode, Mode::Replaying | Mode::CatchingUp) || !self.has_more(reel) {
            return None;
        }
        let Ok((entry, rest)) = postcard::take_from_bytes(&reel.unread) else {
            self.stop_playing(reel, Some("its entry cannot be read"));
            return None;
        };
        let length = reel.unread.len() - rest.len();
        is_wanted(&entry).then(|| {
            reel.unread.advance(length);
            entry
        })
    }

    fn write(&self, reel: &mut Reel, entry: &Entry, then: &impl Taped) {
        if reel.mode == Mode::Recording {
            values::put_plain(entry, &mut reel.written);
            then.put(&mut reel.written);
            if reel.written.len() >= PIECE_BYTES {
                self.flush(reel);
            }
        }
    }

    fn flush(&self, reel: &mut Reel) {
        if !reel.written.is_empty() {
            // If this fails, the session is stopped.
            _ = (self.outside).tell(Notice::Recorded(self.process.id, &reel.written));
            reel.written.clear();
            reel.written.shrink_to(4 * PIECE_BYTES);
        }
    }
}

fn digest(bytes: &[u8]) -> Digest {
    xxhash_rust::xxh3::xxh3_64(bytes).to_le_bytes()
}
