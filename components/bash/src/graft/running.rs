//! The command on whose behalf the code runs at this moment. The stages of a pipeline take turns.

use super::Descriptors;
use std::{
    cell::RefCell,
    future::{Future, poll_fn},
    pin::pin,
    sync::{Arc, Mutex, atomic::AtomicBool},
};

/// How much of a command line goes into the log.
const MAX_LINE_BYTES: usize = 1024;

#[derive(Default)]
pub struct Running {
    /// Expanded and quoted.
    pub line: String,
    pub fds: Descriptors,
    pub umask: u32,
    /// It is not one of the shell's builtins.
    pub is_program: bool,
    /// It looks at more than the name and type of a directory's entries.
    pub wants_sizes: AtomicBool,
    /// It is one of bashkit's tools that take their input as strings. See [`to_text`](super::to_text).
    pub is_textual: AtomicBool,
    /// Why changes to files failed, in case the command says nothing.
    pub failed_changes: Mutex<Vec<String>>,
}

thread_local!(static CURRENT: RefCell<Option<Arc<Running>>> = const { RefCell::new(None) });

pub fn running() -> Option<Arc<Running>> {
    CURRENT.with_borrow(Clone::clone)
}

/// `word`, as it would be typed.
pub fn quoted(word: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "_-+=./:,@%^".contains(c);
    if word == "[" || word == "]" || (!word.is_empty() && word.chars().all(is_plain)) {
        word.to_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

pub(super) fn command_line(name: &str, args: &[String]) -> String {
    let mut line = quoted(name);
    for arg in args {
        line.push(' ');
        line.push_str(&quoted(&arg[..arg.floor_char_boundary(MAX_LINE_BYTES)]));
        if line.len() > MAX_LINE_BYTES {
            line.truncate(line.floor_char_boundary(MAX_LINE_BYTES));
            line.push('…');
            break;
        }
    }
    line
}

pub(super) async fn within<T>(running: Arc<Running>, future: impl Future<Output = T>) -> T {
    let mut future = pin!(future);
    poll_fn(|context| {
        let outer = CURRENT.replace(Some(Arc::clone(&running)));
        let poll = future.as_mut().poll(context);
        CURRENT.set(outer);
        poll
    })
    .await
}
