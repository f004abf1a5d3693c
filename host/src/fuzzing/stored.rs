//! Logs and recordings.

use super::{BENCH, Bench, parts};
use crate::{cli, policy::Policy, session::Task};
use std::{fs, path::Path, sync::LazyLock};
use wasmhost_outside::audit::{self, AuditLog, Exported, Query, Recording, StateDir};

const FIXTURE: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/../tests/fixtures/recording-1/state"
);
/// Its host was killed, so that only a checkpoint's signature vouches for its recording.
const KILLED: &str = "1k3ykwqfaddqy7cman0k";

/// It has the fixture's key, and that session's log.
static STATE: LazyLock<StateDir> = LazyLock::new(|| {
    let dir = BENCH.dir.join("fixture");
    StateDir::open(Some(dir.clone())).unwrap();
    fs::create_dir(dir.join("sessions").join(KILLED)).unwrap();
    for name in ["keys/audit.json", &format!("sessions/{KILLED}/audit.jsonl")] {
        fs::write(
            dir.join(name),
            fs::read(Path::new(FIXTURE).join(name)).unwrap(),
        )
        .unwrap();
    }
    StateDir::open(Some(dir)).unwrap()
});

/// An altered log verifies only if it is unchanged.
pub(super) fn audit(bytes: &[u8]) {
    let Bench {
        dir,
        runtime,
        host,
        program,
    } = &*BENCH;
    static SEALED: std::sync::OnceLock<Vec<u8>> = std::sync::OnceLock::new();
    let sealed = SEALED.get_or_init(|| {
        fs::read(
            runtime
                .block_on(host.run(Task::new(program, &Policy::default())))
                .unwrap()
                .audit,
        )
        .unwrap()
    });
    let altered = altered(sealed, bytes);
    fs::write(dir.join("altered.jsonl"), &altered).unwrap();
    let log = AuditLog::open(dir.join("altered.jsonl")).unwrap();
    assert_eq!(log.verify(&host.audit_key()).is_ok(), altered == *sealed);
    log.records().unwrap().for_each(drop);
}

/// A recording can be resumed only if it is as it was, up to a checkpoint.
pub(super) fn recording(bytes: &[u8]) {
    let name = Path::new(KILLED).join("recording.bin");
    let real = fs::read(Path::new(FIXTURE).join("sessions").join(&name)).unwrap();
    let file = altered(&real, bytes);
    fs::write(STATE.home.sessions.join(&name), &file).unwrap();
    let log = AuditLog::of_session(&STATE.home, KILLED);
    let Ok(recording) = Recording::to_resume(log, &STATE.key.public()) else {
        return assert!(file != real);
    };
    for (track, number) in (0..4).flat_map(|track| (0..3).map(move |number| (track, number))) {
        let piece = recording.inherited_piece(track, number).unwrap();
        assert!(memchr::memmem::find(&real, &piece.unwrap_or_default()).is_some());
    }
}

/// `WHAT TO SEARCH FOR|LOG`. Each reader of logs takes it, and the index of searches takes it as its own.
pub(super) fn log(bytes: &[u8]) {
    const SESSION: &str = "1k3ykwqfaddqy7cman0m";
    let (home, [wanted, text]) = (&BENCH.host.services.state.home, parts(bytes));
    fs::write(home.sessions.join(format!("{SESSION}.jsonl")), text).unwrap();
    cli::fuzzing::log(&AuditLog::of_session(home, SESSION));
    audit::summarise(home, false, SESSION.to_owned());
    let exported = Exported::open(home, SESSION, &BENCH.host.audit_key()).unwrap();
    wasmhost_outside::fuzzing::otlp_records(&exported);

    fs::write(home.sessions.join(".index-1"), bytes).unwrap();
    let wanted = Some(format!("{}*", String::from_utf8_lossy(wanted)));
    let query = Query {
        host: wanted.clone(),
        read: wanted,
        ..Query::default()
    };
    audit::search(home, &query).unwrap();
}

/// `bytes` are `START|END|TEXT`. Both offsets count back from the end of `file`, and the text takes the
/// place of what is between them.
fn altered(file: &[u8], bytes: &[u8]) -> Vec<u8> {
    let [start, end, text] = parts(bytes);
    let from_the_end = |digits| {
        file.len()
            .saturating_sub(String::from_utf8_lossy(digits).parse().unwrap_or(0))
    };
    [
        &file[..from_the_end(start)],
        text,
        &file[from_the_end(end)..],
    ]
    .concat()
}
