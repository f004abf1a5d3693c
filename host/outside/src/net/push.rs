//! The body of a git push: the refs that it moves, and the commits that it brings.
//!
//! Only what every server reads alike is let through: plain commands, and then a pack.

use crate::git::{Objects, Outline, Patience};
use bytes::Bytes;
use http::HeaderMap;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;
use wasmhost_policy::{Branches, as_cgi_reads_it};
use wasmhost_protocol::record::BranchMove;

const MAX_REFS: usize = 100;
const LENGTH_BYTES: usize = 4;
/// None of them makes a server do more than move the refs. An option, as for a merge request, could.
const CAPABILITIES: &str = "report-status report-status-v2 side-band side-band-64k ofs-delta quiet atomic \
                            delete-refs agent object-format session-id";

#[derive(Clone, Default)]
pub(super) struct Push {
    pub(super) moves: Vec<BranchMove>,
    pack: Bytes,
}

impl Push {
    /// The error is the reason for a denial.
    pub(super) fn judge(
        headers: &HeaderMap,
        body: &Bytes,
        branches: &Branches,
    ) -> Result<Self, String> {
        if headers
            .keys()
            .any(|name| as_cgi_reads_it(name).ends_with("content-encoding"))
        {
            return Err("a push cannot have a Content-Encoding; git itself sends none".to_owned());
        }
        let (mut rest, mut moves) = (&body[..], Vec::new());
        while let Some(line) = take_line(&mut rest).ok_or_else(unreadable)? {
            let (command, capabilities) = line.split_once('\0').unwrap_or((line, ""));
            let is_known = |word: &&str| {
                CAPABILITIES
                    .split(' ')
                    .any(|it| word.split('=').next() == Some(it))
            };
            if capabilities.contains(char::is_control) {
                return Err(unreadable());
            } else if let Some(other) = capabilities
                .split(' ')
                .find(|word| !word.is_empty() && !is_known(word))
            {
                return Err(format!("a push cannot ask for `{other:.40}`"));
            }
            match Vec::from_iter(command.splitn(4, ' '))[..] {
                ["shallow", id] if is_id(id) && moves.is_empty() => {}
                [_, _, _] if moves.len() == MAX_REFS => {
                    return Err(format!("a push can move {MAX_REFS} refs at most"));
                }
                [old, new, name] if is_id(old) && is_id(new) && old.len() == new.len() => {
                    let is_none = |id: &str| id.bytes().all(|digit| digit == b'0');
                    moves.push(BranchMove {
                        branch: branches.decide(name, is_none(new))?.to_owned(),
                        old: (!is_none(old)).then(|| old.to_owned()),
                        new: new.to_owned(),
                    });
                }
                _ => return Err(unreadable()),
            }
        }
        // git tries its login with no command at all before a large push.
        let is_whole = if moves.is_empty() {
            rest.is_empty()
        } else {
            rest.starts_with(b"PACK")
        };
        is_whole
            .then(|| Self {
                moves,
                pack: body.slice_ref(rest),
            })
            .ok_or_else(unreadable)
    }

    /// For a question. It blocks.
    pub(super) fn describe(&self, cancel: &CancellationToken) -> Value {
        let objects = Objects::over(None, &Patience::new(cancel))
            .and_then(|mut objects| objects.add_pack(self.pack.clone()).map(|_| objects));
        let describe = |moved: &BranchMove| {
            let outline = objects.as_ref().ok().zip(moved.new.parse().ok());
            let outline = outline
                .and_then(|(objects, tip)| Outline::of(objects, tip, &Default::default()).ok());
            let mut entry = json!(moved);
            entry["commits"] = json!(outline.as_ref().map(|outline| &outline.commits));
            entry["is_cut"] = json!(outline.as_ref().is_some_and(|outline| outline.is_cut));
            entry["on"] = Vec::from_iter(
                outline
                    .iter()
                    .flat_map(|it| &it.bases)
                    .map(ToString::to_string),
            )
            .into();
            entry
        };
        self.moves.iter().map(describe).collect()
    }
}

/// The inner `None` is a flush.
fn take_line<'a>(rest: &mut &'a [u8]) -> Option<Option<&'a str>> {
    let mut length = [0; 2];
    hex::decode_to_slice(rest.split_off(..LENGTH_BYTES)?, &mut length).ok()?;
    match usize::from(u16::from_be_bytes(length)) {
        0 => Some(None),
        length => {
            let line = str::from_utf8(rest.split_off(..length.checked_sub(LENGTH_BYTES)?)?).ok()?;
            Some(Some(line.strip_suffix('\n').unwrap_or(line)))
        }
    }
}

fn is_id(text: &str) -> bool {
    [40, 64].contains(&text.len()) && text.bytes().all(|digit| digit.is_ascii_hexdigit())
}

fn unreadable() -> String {
    "its body is not a plain git push, so its branches cannot be judged; a signed push is not either".to_owned()
}
