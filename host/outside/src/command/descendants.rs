//! Ending a program that is given up on, and all that it has started.
//!
//! A process group would do less: a program in one of its own cannot ask on the terminal, and
//! `setsid` leaves it.

use rustix::process::{Pid, Signal, getpid, kill_process};
use std::{collections::HashSet, fs, path::Path};

/// A variable that the program's descendants inherit. It shows whose they are once their parent has
/// gone.
pub(super) const MARK: &str = "WASMHOST_COMMAND_ID";
/// Bounds the search, which only a process that we may not stop could keep going for ever.
const MAX_SEARCHES: usize = 32;

/// Kills a program and its descendants when dropped, unless they are spared. `root` must not have
/// been waited for by then, or its number could be another process's.
pub(crate) struct Descendants {
    root: Option<Pid>,
    mark: String,
}

impl Descendants {
    /// `id` is the value of [`MARK`] that `root` was started with.
    pub(super) fn of(root: Option<u32>, id: &str) -> Self {
        Self {
            root: root.and_then(|root| Pid::from_raw(root.try_into().ok()?)),
            mark: format!("{MARK}={id}"),
        }
    }

    /// A program that ends by itself may leave an agent running on purpose.
    pub(super) fn spare(mut self) {
        self.root = None;
    }

    fn includes(&self, process: Pid, known: &HashSet<Pid>) -> bool {
        let read =
            |file| fs::read(format!("/proc/{}/{file}", process.as_raw_pid())).unwrap_or_default();
        // The process's name, in parentheses, is followed by its state and its parent. The name may
        // itself hold a `)`, so the last one counts.
        let stat = read("stat");
        let after_name =
            String::from_utf8_lossy(stat.rsplit(|byte| *byte == b')').next().unwrap_or_default());
        after_name
            .split_whitespace()
            .nth(1)
            .and_then(parse_pid)
            .is_some_and(|parent| known.contains(&parent))
            || read("environ")
                .split(|byte| *byte == 0)
                .any(|variable| variable == self.mark.as_bytes())
    }
}

impl Drop for Descendants {
    fn drop(&mut self) {
        let Some(root) = self.root else { return };
        // Each process is stopped before any is killed, so that it starts no more and its children
        // keep their parent. A signal that fails found it gone, or not ours to signal.
        let mut known = HashSet::from([root]);
        _ = kill_process(root, Signal::STOP);
        let searches = if lists_our_processes("/proc".as_ref()) {
            MAX_SEARCHES
        } else {
            0
        };
        for _ in 0..searches {
            let before = known.len();
            let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
            for process in entries.filter_map(|entry| parse_pid(entry.file_name().to_str()?)) {
                if !known.contains(&process) && self.includes(process, &known) {
                    _ = kill_process(process, Signal::STOP);
                    known.insert(process);
                }
            }
            if known.len() == before {
                break;
            }
        }
        known
            .into_iter()
            .for_each(|process| _ = kill_process(process, Signal::KILL));
    }
}

/// In the `/proc` of another PID namespace, the same numbers are other processes.
fn lists_our_processes(proc: &Path) -> bool {
    fs::read_link(proc.join("self"))
        .is_ok_and(|own| own.to_str().and_then(parse_pid) == Some(getpid()))
}

fn parse_pid(text: &str) -> Option<Pid> {
    Pid::from_raw(text.parse().ok()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_proc_that_knows_this_process_by_its_own_number_is_searched() {
        let is_searched = |own: Option<u32>| {
            let proc = tempfile::tempdir().unwrap();
            if let Some(own) = own {
                std::os::unix::fs::symlink(own.to_string(), proc.path().join("self")).unwrap();
            }
            lists_our_processes(proc.path())
        };
        assert!(is_searched(Some(std::process::id())));
        assert!(!is_searched(Some(std::process::id() + 1)) && !is_searched(None));
    }
}
