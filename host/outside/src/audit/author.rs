//! Which process a record comes from.
//!
//! A request or a tool call is logged from many places, some of them long after it was made. So its
//! process goes along with the work, and is not passed to each of them.

tokio::task_local! {
    static AUTHOR: Author;
}

/// One process of one session. The default is none.
#[derive(Clone, Copy, Default)]
pub struct Author {
    /// Tells the session's recorder from any other. A sub-task's work can write in its parent's
    /// log, where its own process numbers mean nothing.
    pub(super) recorder: usize,
    pub(super) process: u32,
}

impl Author {
    /// Whose work is being done now.
    pub fn current() -> Self {
        AUTHOR.try_get().unwrap_or_default()
    }

    /// Puts this process on what `work` records.
    pub fn does<T>(self, work: impl FnOnce() -> T) -> T {
        AUTHOR.sync_scope(self, work)
    }

    /// The same for work that waits.
    pub fn awaits<F: Future>(self, work: F) -> impl Future<Output = F::Output> {
        AUTHOR.scope(self, work)
    }
}
