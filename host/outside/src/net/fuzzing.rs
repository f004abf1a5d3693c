//! Checks for the fuzzer.

use super::{no_proxy::exempts, push::Push};
use bytes::Bytes;
use wasmhost_policy::{Branches, Origin, Scheme, is_branch_name};

/// A push that is let through moves only branches, and deletes none.
pub fn push(body: &[u8]) {
    let body = Bytes::copy_from_slice(body);
    let Ok(push) = Push::judge(&Default::default(), &body, &Branches::default()) else {
        return;
    };
    for moved in &push.moves {
        let command = format!(" {} refs/heads/{}", moved.new, moved.branch);
        assert!(memchr::memmem::find(&body, command.as_bytes()).is_some());
        assert!(is_branch_name(&moved.branch) && !moved.new.trim_matches('0').is_empty());
    }
    let described = push.describe(&Default::default());
    assert_eq!(described.as_array().map(Vec::len), Some(push.moves.len()));
}

/// No list that is put before a host's own name takes its exemption away.
pub fn no_proxy(list: &str) {
    for authority in ["a.test:8443", "[fd00::1]:80"] {
        let origin = Origin::parse(Scheme::Https, authority).unwrap();
        assert!(exempts(&format!("{list},{authority}"), &origin));
    }
}
