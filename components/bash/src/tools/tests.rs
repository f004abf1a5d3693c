//! The tests on files of `test` and `[[ ]]`.

use crate::sys::files::{self, Kind};

/// `None` if `operator` is about something else. The permissions are the owner's, and say nothing of the policy.
pub fn holds(operator: &str, paths: &[String]) -> Option<bool> {
    let status = |index: usize| files::status(&paths[index], true).ok();
    let is = |kind| status(0).is_some_and(|status| status.kind == kind);
    let permits = |bit| !paths[0].is_empty() && files::mode(&paths[0], true) & bit != 0;
    let modified = |index| status(index).map(|status| status.modified);
    Some(match (operator, paths) {
        ("-e" | "-a" | "-O" | "-G", [_]) => status(0).is_some(),
        ("-f", [_]) => is(Kind::File),
        ("-d", [_]) => is(Kind::Directory),
        ("-c", [_]) => is(Kind::Device),
        ("-p", [_]) => is(Kind::Pipe),
        ("-L" | "-h", [path]) => {
            files::status(path, false).is_ok_and(|status| status.kind == Kind::Link)
        }
        ("-s", [_]) => status(0).is_some_and(|status| status.size > 0),
        ("-N", [_]) => status(0).is_some_and(|status| status.modified > status.accessed),
        ("-r", [_]) => permits(0o400),
        ("-w", [_]) => permits(0o200),
        ("-x", [_]) => permits(0o111),
        ("-b" | "-S" | "-g" | "-k" | "-u", [_]) => false,
        ("-nt", [_, _]) => modified(0) > modified(1),
        ("-ot", [_, _]) => modified(0) < modified(1),
        ("-ef", [one, other]) => files::is_same_file(one, other),
        _ => return None,
    })
}
