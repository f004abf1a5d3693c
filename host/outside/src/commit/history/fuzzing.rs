//! Checks for the fuzzer.

use super::{formats, formats::Target, index::Index};
use crate::git::fuzzing::with_checksum;

const HARMLESS_KEYS: &str = "repositoryformatversion bare filemode logallrefupdates symlinks ignorecase url fetch remote merge";

/// The input is read as each file of a git directory. Settings that pass are harmless as gitoxide reads
/// them too, and an index that passes leads nowhere else.
pub fn git_files(bytes: &[u8]) {
    _ = (formats::line_starts(bytes), formats::log_entries(bytes));
    if let Ok(Target::Ref(name)) = formats::target(bytes) {
        assert!(name.starts_with("refs/") && !name.contains(".."));
    }
    _ = formats::packed_refs(bytes);
    assert!(formats::judge_packed_refs(Some(bytes), bytes).is_ok());
    if formats::judge_packed_refs(None, bytes).is_ok() {
        let mut lines = bytes.split(|byte| *byte == b'\n');
        assert!(lines.all(|line| !matches!(line, [b'#' | b'^', ..])));
    }
    if formats::judge_config(bytes).is_ok() {
        let events = gix_config::parse::Events::from_bytes(bytes, None).unwrap();
        let file = gix_config::File::from_parse_events_no_includes(
            events,
            gix_config::file::Metadata::api(),
        );
        for (key, _) in file.sections().flat_map(|section| section.body()) {
            assert!(HARMLESS_KEYS.split(' ').any(|it| key == it), "{key}");
        }
    }
    let staged = Index::empty().judge_next(&with_checksum(bytes.to_vec()), |_, _| false);
    for path in staged.unwrap_or_default() {
        let is_odd = |name: &str| ["", ".", "..", ".git"].contains(&&*name.to_lowercase());
        assert!(!path.split('/').any(is_odd), "{path}");
    }
}
