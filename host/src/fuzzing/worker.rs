//! A worker's messages.

use super::{BENCH, Bench};
use crate::session::{Task, replay};
use std::fs;
use wasmhost_outside::audit::AuditLog;

/// Whatever a worker says, its session ends with a log that verifies, and changes nothing but its
/// grant. `/GRANT`, with enough `_` after it, stands for the grant's real path. The policy allows
/// no request.
pub(super) fn worker(bytes: &[u8]) {
    let Bench {
        dir,
        runtime,
        host,
        program,
    } = &*BENCH;
    let (top, work) = (dir.join("top"), dir.join("top/work"));
    _ = fs::remove_dir_all(&top);
    fs::create_dir_all(work.join(".git")).unwrap();
    fs::write(work.join(".env"), "old").unwrap();
    let real = work.to_str().unwrap();
    // The placeholder is as long as the real path, so that the lengths in the frames stay right.
    let (mut said, placeholder) = (bytes.to_vec(), format!("{:_<1$}", "/GRANT", real.len()));
    for start in memchr::memmem::find_iter(bytes, &placeholder) {
        said[start..start + real.len()].copy_from_slice(real.as_bytes());
    }
    let policy = format!(
        "limits.timeout = '5s'\n[[dir]]\npath = '{real}'\naccess = 'write'\nhide = \
         ['.env']\n[subtasks]\nmax = 2"
    );
    let report = runtime.block_on(replay(
        &host.services,
        Task::new(program, &policy.parse().unwrap()),
        &said,
    ));

    let log = AuditLog::open(&report.audit).unwrap();
    let records: Vec<_> = log.records().unwrap().map(Result::unwrap).collect();
    assert_eq!(log.verify(&host.audit_key()).unwrap(), records.len() as u64);
    assert_eq!(
        [&top, &work.join(".git")].map(|dir| fs::read_dir(dir).unwrap().count()),
        [1, 0]
    );
    assert_eq!(fs::read(work.join(".env")).unwrap(), b"old");
    // A long run of the fuzzer must not fill the disk with held changes and logs.
    _ = host
        .changes(&report.session)
        .map(|changes| runtime.block_on(changes.discard()));
    fs::remove_dir_all(report.audit.parent().unwrap()).unwrap();
}
