//! The outside's own verdict on the edits that the inside hands over. It takes none of them on
//! trust.

use cap_std::fs::Dir;
use std::collections::BTreeSet;
use wasmhost_policy::{
    Denial, EntryKind, FileRules, Limit, MAX_PATH_BYTES, could_be_real, fits, split,
};
use wasmhost_protocol::{
    control::Control,
    entry::{Content, Edit, PERMISSION_BITS, Source},
    nofollow,
};

type RealKind<'a> = &'a dyn Fn(&str) -> Option<EntryKind>;

/// Checks that `edits` are well formed, allowed by `rules`, and within `limits.disk` and
/// `limits.files`. It looks for no conflicts, and for nothing that only the whole tree shows.
///
/// `real_kind` says what is at a real path now. Give it where the edits are bound for the disk.
pub fn judge(
    edits: &[Edit],
    rules: &FileRules,
    control: &Control,
    staged: &Dir,
    real_kind: Option<RealKind>,
) -> Result<(), Denial> {
    let refuse = |why: &str| Denial::guarded("commit the session's changes", why);
    // Later steps search the edits by path, and need a directory to come before what is in it.
    if !edits.is_sorted_by(|a, b| a.path < b.path) {
        return Err(refuse("they name a path twice, or out of order"));
    }
    let (mut created, mut blobs, mut sources) = (0, BTreeSet::new(), BTreeSet::new());
    let mut gone = BTreeSet::new();
    for edit in edits {
        judge_edit(edit, rules, real_kind)?;
        if edit.after.is_some() && gone.contains(split(&edit.path).0) {
            return Err(refuse(
                "they keep something in a directory that they remove",
            ));
        }
        gone.extend((edit.after_kind() != Some(EntryKind::Dir)).then_some(&*edit.path));
        let Some(entry) = &edit.after else { continue };
        // Moving a real entry creates nothing, but only the first use of each source is a move.
        let is_real = |source: &Source| real_kind.is_none_or(|kind| kind(&source.path).is_some());
        created += u64::from(
            !entry
                .source
                .as_ref()
                .is_some_and(|source| is_real(source) && sources.insert(&source.path)),
        );
        if let Content::Staged(blob) = entry.content {
            blobs.insert(blob);
        }
    }
    let size = |blob: &usize| {
        nofollow::stat(staged, &blob.to_string())
            .ok()?
            .filter(|metadata| metadata.is_file())
            .map(|metadata| metadata.len())
    };
    let bytes = blobs
        .iter()
        .try_fold(0u64, |total, blob| total.checked_add(size(blob)?))
        .ok_or_else(|| refuse("a staged file is missing"))?;
    if bytes > control.limit(Limit::Disk) || created > control.limit(Limit::Files) {
        return Err(refuse("they are past limits.disk or limits.files"));
    }
    Ok(())
}

fn judge_edit(edit: &Edit, rules: &FileRules, real_kind: Option<RealKind>) -> Result<(), Denial> {
    let malformed = || {
        Denial::guarded(
            format!("write {}", rules.guest_path(None, &edit.path)),
            "the staged change is malformed",
        )
    };
    let permit = |path: &str, kind: EntryKind| {
        if !could_be_real(path) || kind == EntryKind::Special {
            return Err(malformed());
        }
        rules.decide_change(None, path, kind)
    };
    // Patterns tell files from directories, so the kind that the inside claims is not enough.
    let permit_real = |path: &str, claimed: EntryKind| {
        permit(path, claimed)?;
        let Some(actual) = real_kind.and_then(|kind| kind(path)) else {
            return Ok(());
        };
        rules.decide_altering(None, path, claimed)?;
        match [claimed, EntryKind::Special].contains(&actual) {
            true => Ok(()),
            false => permit(path, actual),
        }
    };
    let stays_dir =
        edit.before_kind() == Some(EntryKind::Dir) && edit.after_kind() == Some(EntryKind::Dir);
    // Removing or replacing this path would take a granted directory with it.
    if rules.holds_a_root(&edit.path) && !stays_dir {
        return Err(malformed());
    }
    if let Some(kind) = edit.before_kind() {
        permit_real(&edit.path, kind)?;
    }
    let Some(entry) = &edit.after else {
        return edit.before.map(drop).ok_or_else(malformed);
    };
    permit(&edit.path, entry.content.kind())?;
    // A source must be changeable too, or a move or a link would bring a guarded file within reach.
    match &entry.source {
        Some(source) if source.stamp.kind == entry.content.kind() => {
            permit_real(&source.path, source.stamp.kind)?
        }
        None if entry.content != Content::Unchanged => {}
        _ => return Err(malformed()),
    }
    match &entry.content {
        _ if edit.before.is_none() && !fits(&edit.path) => Err(malformed()),
        _ if entry.mode.is_some_and(|mode| mode > PERMISSION_BITS) => Err(malformed()),
        // Setting the times or mode of a moved file would reach the original through the link.
        Content::Unchanged if !entry.times.is_unset() || entry.mode.is_some() => Err(malformed()),
        Content::Link(target)
            if target.is_empty() || target.len() > MAX_PATH_BYTES || target.contains('\0') =>
        {
            Err(malformed())
        }
        Content::Link(target) => rules.decide_link(None, &edit.path, target),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use wasmhost_policy::{Policy, Reserved};
    use wasmhost_protocol::entry::{Entry, Source, Stamp, Times};

    fn verdict(path: &str, content: Content, source: Option<&str>) -> Result<(), Denial> {
        let policy: Policy = r#"dir = [{ path = "/g", access = "write", hide = [".env", "keys/"], protect = ["LICENSE"] }, { path = "/r" }]
                                limits.disk = "8B""#
            .parse()
            .unwrap();
        let grants = policy
            .grants()
            .dirs
            .iter()
            .map(|dir| (dir.path.display().to_string(), dir.clone()))
            .collect();
        let staging = tempfile::tempdir().unwrap();
        std::fs::write(staging.path().join("1"), "small").unwrap();
        std::fs::write(staging.path().join("2"), "far too large").unwrap();
        std::os::unix::fs::symlink("1", staging.path().join("3")).unwrap();
        let staged = Dir::open_ambient_dir(staging.path(), cap_std::ambient_authority()).unwrap();
        let stamp = Stamp::of(&staged.metadata("1").unwrap());
        let source = source.map(|path| Source {
            path: path.to_owned(),
            stamp,
        });
        let edit = Edit {
            path: path.to_owned(),
            before: None,
            after: Some(Entry {
                content,
                source,
                times: Times::default(),
                mode: None,
            }),
        };
        judge(
            &[edit],
            &FileRules::new(grants, &Reserved::default()),
            &Control::new(policy.grants().limits),
            &staged,
            None,
        )
    }

    #[test]
    fn an_edit_must_lie_where_the_policy_lets_the_guest_write() {
        assert!(verdict("/g/a", Content::Staged(1), None).is_ok());
        for path in [
            "/elsewhere",
            "/r/a",
            "/g/../r/a",
            "/g//a",
            "/g",
            "/g/.env",
            "/g/keys/a",
            "/g/LICENSE",
            "/g/x/.git/config",
            "g/a",
        ] {
            assert!(verdict(path, Content::Staged(1), None).is_err(), "{path}");
        }
    }

    #[test]
    fn a_moved_file_must_come_from_where_the_guest_may_write() {
        assert!(verdict("/g/a", Content::Unchanged, Some("/g/b")).is_ok());
        for source in [
            Some("/etc/passwd"),
            Some("/r/b"),
            Some("/g/.env"),
            Some("/g/LICENSE"),
            None,
        ] {
            assert!(
                verdict("/g/a", Content::Unchanged, source).is_err(),
                "{source:?}"
            );
        }
    }

    #[test]
    fn staged_bytes_must_be_a_plain_file_within_the_limit() {
        for blob in [2, 3, 4] {
            assert!(
                verdict("/g/a", Content::Staged(blob), None).is_err(),
                "{blob}"
            );
        }
    }

    #[test]
    fn a_link_must_stay_in_its_grant() {
        assert!(verdict("/g/d/a", Content::Link("../b".into()), None).is_ok());
        for target in ["../../b", "/g/b", "x/../b"] {
            assert!(
                verdict("/g/d/a", Content::Link(target.into()), None).is_err(),
                "{target}"
            );
        }
    }
}
