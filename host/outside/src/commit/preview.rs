//! What a running session has changed so far. It only lists its edits beside its log, and whoever
//! asks to see them does the work of a diff.

use super::{
    disk::Disk,
    held::has_a_secret,
    item::{Bytes, Item},
    judge::judge,
    patch::{self, MAX_DIFFED_BYTES},
    plan::{FORMAT, Plan, list_changes},
};
use crate::{audit::Recorder, home, home::Home, oversight::Labels, secrets::Secrets};
use cap_std::{ambient_authority, fs::Dir};
use serde::{Deserialize, Serialize};
use std::{fs, io, io::Read};
use wasmhost_policy::{Error, ErrorKind, FileRules, Result, is_within};
use wasmhost_protocol::{
    control::Control,
    entry::{Content, Edit},
    report::Change,
    seam::FileSetup,
};

const PREVIEW_FILE: &str = "so-far.json";

#[derive(Serialize, Deserialize)]
struct Stored {
    format: u64,
    items: Vec<Item>,
    withheld: Vec<Change>,
}

pub(super) struct Preview {
    pub(super) plan: Plan,
    pub(super) staged: Dir,
    /// Changes with a token's text in them, which only the session itself could blank.
    pub(super) withheld: Vec<Change>,
}

impl Preview {
    pub(super) fn changes(&self) -> Vec<Change> {
        self.plan
            .changes()
            .into_iter()
            .map(|(_, change)| change)
            .chain(self.withheld.clone())
            .collect()
    }
}

/// Replaces the list of edits that `changes show` reads for a running session. It blocks.
pub fn publish(
    edits: Vec<Edit>,
    files: &FileSetup,
    control: &Control,
    recorder: &Recorder,
) -> io::Result<()> {
    let Some(staged) = files.staging.as_deref() else {
        return Ok(());
    };
    let (disk, secrets) = (Disk::new()?, recorder.secrets());
    // A staged file may have gone since, which the next list will show.
    if judge(&edits, &files.rules, control, staged, None).is_err() {
        return Ok(());
    }
    let mut stored = Stored {
        format: FORMAT,
        items: Vec::new(),
        withheld: Vec::new(),
    };
    for item in edits.into_iter().map(|edit| Item::new(edit, &files.rules)) {
        if control.check().is_err() {
            return Ok(());
        }
        // A change that cannot be searched is withheld too.
        if !secrets.is_empty() && shows_a_secret(&item, &disk, staged, &secrets).unwrap_or(true) {
            for mut change in list_changes(&[item.edit], &files.rules) {
                secrets.scrub_text(&mut change.path);
                change.renamed_from = None;
                stored.withheld.push(change);
            }
        } else {
            stored.items.push(item);
        }
    }
    // The list is of no use after a crash, so it is not synced.
    let unsynced = home::create_beside(&recorder.dir().join(PREVIEW_FILE))?;
    fs::write(&unsynced, serde_json::to_vec(&stored)?)?;
    Ok(unsynced
        .persist(recorder.dir().join(PREVIEW_FILE))
        .map(drop)?)
}

/// The patch of the running `session`, in its guest's terms. The session takes the labels of each file
/// that the patch could show. It blocks.
pub fn diff_for_guest(
    home: &Home,
    session: &str,
    rules: &FileRules,
    labels: &Labels,
    allowance: u64,
) -> Result<Vec<u8>> {
    let mut patch = Vec::new();
    let Some(preview) = read(home, session)?.filter(|it| !it.changes().is_empty()) else {
        return Ok(patch);
    };
    let mut base = rules
        .grants()
        .first()
        .map_or("/", |(_, grant)| &grant.mount);
    for Item {
        edit, guest_path, ..
    } in &preview.plan.items
    {
        let source = edit.after.iter().flat_map(|entry| &entry.source);
        for path in source.map(|source| &source.path).chain([&edit.path]) {
            let shown = rules.labels_at(path).into_iter();
            shown.for_each(|label| labels.add(label, &format!("the diff of {guest_path}")));
        }
        base = if is_within(guest_path, base) {
            base
        } else {
            "/"
        };
    }
    let (
        Preview {
            plan,
            staged,
            withheld,
        },
        base,
    ) = (&preview, Some(base.to_owned()));
    let written = patch::write(&mut patch, plan, staged, withheld, base, allowance).map(|()| patch);
    written.map_err(|cause| Error::io(ErrorKind::Host, "make the diff of", session.as_ref(), cause))
}

/// Removes the list. One that stays does no harm, since only a running session's is read.
pub fn withdraw(recorder: &Recorder) {
    _ = fs::remove_file(recorder.dir().join(PREVIEW_FILE));
}

/// `None` if the running `session` has listed no edits.
pub(super) fn read(home: &Home, session: &str) -> Result<Option<Preview>> {
    let path = home.sessions.join(session).join(PREVIEW_FILE);
    let staged = Dir::open_ambient_dir(home.staging.join(session), ambient_authority());
    let (Ok(bytes), Ok(staged)) = (fs::read(&path), staged) else {
        return Ok(None);
    };
    let Stored {
        mut items,
        withheld,
        ..
    } = home::parse_stored(&path, &bytes, FORMAT)?;
    // The guest has gone on since it listed these, and may have deleted some staged files.
    items.retain(|item| !matches!(item.edit.content(), Some(Content::Staged(blob)) if !staged.exists(blob.to_string())));
    let plan = Disk::new().and_then(|disk| Plan::new(session, None, items, &disk, &staged));
    let plan = plan.map_err(|cause| {
        Error::io(ErrorKind::Host, "read", &path, cause)
            .with_help("the session is at work on its files: try again")
    })?;
    Ok(Some(Preview {
        plan,
        staged,
        withheld,
    }))
}

fn shows_a_secret(item: &Item, disk: &Disk, staged: &Dir, secrets: &Secrets) -> io::Result<bool> {
    let before = item
        .edit
        .before
        .map(|_| Bytes::real(disk, &item.edit.path))
        .transpose()?
        .flatten();
    let mut found = has_a_secret(&serde_json::to_vec(item)?[..], secrets)?;
    for bytes in before.into_iter().chain(item.after_bytes(disk, staged)?) {
        found = found || has_a_secret(bytes.into_reader().take(MAX_DIFFED_BYTES), secrets)?;
    }
    Ok(found)
}
