//! The record of a commit in progress, from which anyone can finish or undo it.

use super::disk::Disk;
use crate::{home, home::Home};
use serde::{Deserialize, Serialize};
use std::{collections::BTreeSet, fs, io, path::PathBuf};
use wasmhost_policy::{Result, TEMP_PREFIX, is_within, join, split};
use wasmhost_protocol::entry::Times;

const FORMAT: u64 = 1;

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Journal {
    format: u64,
    pub(super) session: String,
    /// The granted directories that the commit changes. Whoever settles it must lock these.
    pub(super) roots: BTreeSet<String>,
    pub(super) phase: Phase,
    pub(super) swaps: Vec<Swap>,
    /// Directories that stay, and the times that they get once the commit is done.
    pub(super) touches: Vec<(String, Times)>,
    /// The same for modes.
    #[serde(default)]
    pub(super) modes: Vec<(String, u32)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Phase {
    /// Only temporary names have been touched. To undo, delete them.
    Building,
    /// Every new entry is complete and synced, and some may be in place. To undo, swap them back.
    Swapping,
    /// The commit has happened. Only the old entries are left to delete.
    Done,
}

/// One entry to put in, take out or replace. Each side is a fingerprint, if there is such a side.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Swap {
    pub(super) path: String,
    pub(super) old: Option<String>,
    /// Empty until the entry is built.
    pub(super) new: Option<String>,
}

impl Journal {
    pub(super) fn new(
        session: &str,
        roots: BTreeSet<String>,
        swaps: Vec<Swap>,
        touches: Vec<(String, Times)>,
        modes: Vec<(String, u32)>,
    ) -> Self {
        Self {
            format: FORMAT,
            session: session.to_owned(),
            roots,
            phase: Phase::Building,
            swaps,
            touches,
            modes,
        }
    }

    /// `None` if `session` has no commit in progress.
    pub(super) fn read(home: &Home, session: &str) -> Result<Option<Self>> {
        match home::read_stored(&path(home, session), FORMAT) {
            Err(_) if !path(home, session).exists() => Ok(None),
            journal => journal.map(Some),
        }
    }

    pub(super) fn read_all(home: &Home) -> Result<Vec<Self>> {
        let names = home::names_in(&home.journal)?;
        names
            .iter()
            .filter_map(|name| Self::read(home, name.strip_suffix(".json")?).transpose())
            .collect()
    }

    /// Whether one of this commit's directories is in one of `roots`, or the other way round.
    pub(super) fn overlaps(&self, roots: &BTreeSet<String>) -> bool {
        self.roots.iter().any(|ours| {
            roots
                .iter()
                .any(|theirs| is_within(ours, theirs) || is_within(theirs, ours))
        })
    }

    /// Enters `phase`, on the disk.
    pub(super) fn advance(&mut self, home: &Home, disk: &Disk, phase: Phase) -> io::Result<()> {
        self.phase = phase;
        disk.step()?;
        home::write_atomically(&path(home, &self.session), &serde_json::to_vec(self)?)?;
        disk.step()?;
        home::sync_dir(&home.journal)
    }

    pub(super) fn remove(&self, home: &Home, disk: &Disk) -> io::Result<()> {
        disk.step()?;
        fs::remove_file(path(home, &self.session))
    }

    /// Where swap `index` keeps its new entry and its old one. Both lie beside the target, so that
    /// renaming never crosses a filesystem.
    pub(super) fn temporaries(&self, index: usize) -> [String; 2] {
        ["new", "old"].map(|side| {
            join(
                split(&self.swaps[index].path).0,
                &format!("{TEMP_PREFIX}{}-{index}.{side}", self.session),
            )
        })
    }

    /// The directories whose entries the swaps change, and which therefore need syncing.
    pub(super) fn parents(&self) -> impl Iterator<Item = &str> {
        self.swaps.iter().map(|swap| split(&swap.path).0)
    }
}

fn path(home: &Home, session: &str) -> PathBuf {
    home.journal.join(format!("{session}.json"))
}
