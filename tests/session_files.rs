//! A session's files, as its caller reads, writes and lists them.

use crate::support::{Sandbox, assert_has, interpreters::sandbox_for, records, tree::git_apply};
use std::{error::Error as _, io};
use wasmhost::{EntryType, ErrorKind, Language, Limit, Policy, Session, Task};

const WORK: &str = "[[dir]]\npath = 'work'\naccess = 'write'\n";

async fn open(sandbox: &Sandbox, policy: &str) -> Session {
    sandbox.write("task.toml", policy);
    let (host, policy) = (
        sandbox.host(),
        Policy::load(sandbox.path("task.toml")).unwrap(),
    );
    let python = host.interpreter(Language::Python).await.unwrap();
    host.open(Task::new(&python, &policy)).await.unwrap()
}

#[track_caller]
fn fails<T>(result: wasmhost::Result<T>, kind: io::ErrorKind) -> String {
    let error = result.err().unwrap();
    let cause = error
        .source()
        .and_then(|cause| cause.downcast_ref::<io::Error>());
    assert_eq!(
        (error.kind(), cause.map(io::Error::kind)),
        (ErrorKind::File, Some(kind)),
        "{error}"
    );
    error.to_string()
}

#[tokio::test]
async fn the_caller_and_the_guest_share_staged_files() {
    let sandbox = sandbox_for("py");
    sandbox.write("work/old.txt", "one\n");
    let mut session = open(&sandbox, WORK).await;
    assert_eq!(session.diff().await.unwrap(), b"");
    let large = Vec::from_iter((0..9 << 20).map(|number: u32| (number % 251) as u8));
    session
        .write_file("/tmp/large", large.clone())
        .await
        .unwrap();
    assert!(session.read_file("/tmp/large").await.unwrap() == large);
    session
        .write_file("new/deep/a.txt", "a longer text\n")
        .await
        .unwrap();
    session.write_file("new/deep/a.txt", "two\n").await.unwrap();
    let step = session
        .run("open('old.txt', 'a').write(open('new/deep/a.txt').read())")
        .await;
    assert!(step.unwrap().succeeded());
    assert_eq!(
        session.read_file("/work/old.txt").await.unwrap(),
        b"one\ntwo\n"
    );
    let listed = session
        .list(".")
        .await
        .unwrap()
        .into_iter()
        .map(|it| (it.name, it.entry_type));
    let expected = [
        ("new".to_owned(), EntryType::Directory),
        ("old.txt".to_owned(), EntryType::File),
    ];
    assert_eq!(Vec::from_iter(listed), expected);
    assert!(
        session
            .list("/")
            .await
            .unwrap()
            .iter()
            .any(|entry| entry.name == "work")
    );

    let patch = session.diff().await.unwrap();
    assert_has(String::from_utf8_lossy(&patch), "relative to /work\n");
    sandbox.write("copy/old.txt", "one\n");
    git_apply(&sandbox.path("copy"), &patch);
    assert!(sandbox.read("copy/old.txt") == "one\ntwo\n" && !sandbox.has("work/new"));
    let report = session.close().await;
    assert_eq!(sandbox.read("work/new/deep/a.txt"), "two\n");
    let logged = records(&report, "file");
    assert!(
        logged
            .iter()
            .any(|it| it["action"] == "read" && it["bytes"]["len"] == 8)
    );
}

#[tokio::test]
async fn the_guests_own_rules_and_limits_hold() {
    let sandbox = sandbox_for("py").with_files(&[".env", "ci/a", "a", "../outside"]);
    sandbox.symlink("../outside", "work/link");
    let mut session = open(
        &sandbox,
        &format!("limits.disk = '1MiB'\n{WORK}hide = ['.env']\nprotect = ['ci/']"),
    )
    .await;
    let hidden = fails(session.read_file(".env").await, io::ErrorKind::NotFound);
    assert_eq!(
        hidden,
        fails(session.read_file("absent").await, io::ErrorKind::NotFound).replace("absent", ".env")
    );
    assert!(
        session
            .list(".")
            .await
            .unwrap()
            .iter()
            .all(|entry| entry.name != ".env")
    );
    for path in ["ci/a", "ci/new/b", ".git/hooks/x"] {
        assert_has(
            fails(
                session.write_file(path, "x").await,
                io::ErrorKind::PermissionDenied,
            ),
            "denied by",
        );
    }
    let outside = sandbox.path("outside");
    for path in ["link", "../outside", outside.to_str().unwrap()] {
        assert_eq!(
            session.read_file(path).await.unwrap_err().kind(),
            ErrorKind::File
        );
    }
    fails(session.read_file("ci").await, io::ErrorKind::IsADirectory);
    fails(session.list("a").await, io::ErrorKind::NotADirectory);
    fails(
        session.write_file("a/b", "").await,
        io::ErrorKind::NotADirectory,
    );
    session.read_file("ci/a").await.unwrap();

    let ended = session
        .write_file("large", vec![0; 2 << 20])
        .await
        .unwrap_err();
    assert_eq!(
        (ended.kind(), session.report().unwrap().limit),
        (ErrorKind::Ended, Some(Limit::Disk))
    );
    assert_eq!(session.diff().await.unwrap_err().kind(), ErrorKind::Ended);
}

#[tokio::test]
async fn reading_listing_and_a_diff_set_labels() {
    let sandbox = sandbox_for("py").with_files(&["../secrets/key"]);
    let policy = format!("{WORK}[[dir]]\npath = 'secrets'\naccess = 'write'\nlabel = 'secret'");
    let mut session = open(&sandbox, &policy).await;
    session.write_file("before", "").await.unwrap();
    session.read_file("/secrets/key").await.unwrap();
    let refused = fails(
        session.write_file("after", "x").await,
        io::ErrorKind::PermissionDenied,
    );
    assert_has(refused, "does not accept the label `secret`");

    let mut session = open(&sandbox, &policy).await;
    session.list("/secrets").await.unwrap();
    assert_eq!(session.labels(), ["secret"]);

    let mut session = open(&sandbox, &policy).await;
    session
        .write_file("/secrets/key", "overwritten")
        .await
        .unwrap();
    assert_has(
        String::from_utf8(session.diff().await.unwrap()).unwrap(),
        "--- a/secrets/key",
    );
    assert_eq!(session.labels(), ["secret"]);
}

#[tokio::test]
async fn a_diff_is_logged_and_stays_within_the_limits() {
    let sandbox = sandbox_for("py");
    let mut session = open(&sandbox, &format!("limits.audit = '1MiB'\n{WORK}")).await;
    for name in ["a", "b", "c", "d"] {
        session
            .write_file(name, "line\n".repeat(100_000))
            .await
            .unwrap();
    }
    let patch = String::from_utf8(session.diff().await.unwrap()).unwrap();
    assert!(patch.len() < 2 << 20 && patch.contains("NOT SHOWN"));
    assert_eq!(records(&session.close().await, "file")[4]["action"], "diff");
}
