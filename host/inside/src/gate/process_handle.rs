//! One process as the others know it: how to end it, and how it ended.

use super::interrupt::Interrupt;
use std::sync::Arc;
use tokio::sync::SetOnce;
use wasmhost_protocol::seam::{Ending, Status};

pub(super) const SIGABRT: u8 = 6;
pub(super) const SIGKILL: u8 = 9;
pub(super) const SIGPIPE: u8 = 13;

pub(super) struct ProcessHandle {
    pub(super) id: u32,
    /// 0 if no process started it.
    pub(super) parent: u32,
    /// The step that started it or its ancestor. `None` if no process started it.
    pub(super) step: Option<u64>,
    pub(super) interrupt: Interrupt,
    /// What a called function has returned.
    pub(super) result: parking_lot::Mutex<Option<serde_json::Value>>,
    /// The signal that is to end it. It runs no more of its code once this is set.
    pub(super) killed: SetOnce<u8>,
    /// Set once all that it had open is closed.
    pub(super) ending: SetOnce<ProcessEnding>,
}

#[derive(Clone)]
pub(super) enum ProcessEnding {
    Ended(Ending),
    Killed(u8),
}

impl ProcessHandle {
    pub(super) fn new(id: u32, parent: u32, step: Option<u64>) -> Arc<Self> {
        Arc::new(Self {
            id,
            parent,
            step,
            interrupt: Default::default(),
            result: Default::default(),
            killed: SetOnce::new(),
            ending: SetOnce::new(),
        })
    }

    /// A process of the session that this one was forked from. Its number is no process's here.
    pub(super) fn gone(ending: ProcessEnding) -> Arc<Self> {
        let process = Self::new(i32::MAX as u32, 0, None);
        _ = process.ending.set(ending);
        process
    }
}

impl ProcessEnding {
    pub(super) fn status(&self) -> Status {
        match self {
            // Only the low bits, as on any Unix.
            Self::Ended(Ending::Exited(code)) => Status::Exited(*code as u8),
            Self::Ended(Ending::ToolFailed(_) | Ending::BadCall(_)) => Status::Exited(1),
            Self::Ended(Ending::Trapped(_)) => Status::Killed(SIGABRT),
            Self::Killed(signal) => Status::Killed(*signal),
        }
    }
}
