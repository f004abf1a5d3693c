//! What native code can do behind each wall. `scripts/test-walls` runs these.

use super::{Purpose, Wall, prepare_wall};
use crate::{
    isolation::{Isolation, WallKind},
    worker::{escaped::ESCAPED, launch::Launcher, tests::Place},
};
use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    os::unix::net::UnixListener,
};
use wasmhost_outside::home::Home;
use wasmhost_protocol::report::Outcome;

#[tokio::test]
#[ignore = "slow: scripts/test-walls runs it"]
async fn an_escaped_guest_finds_nothing_under_gvisor() {
    escape_behind(Isolation::Gvisor).await;
}

#[tokio::test]
#[ignore = "slow: scripts/test-walls runs it"]
async fn an_escaped_guest_finds_nothing_in_a_microvm() {
    escape_behind(Isolation::Microvm).await;
}

async fn escape_behind(isolation: Isolation) {
    let (dir, kind) = (
        tempfile::tempdir().unwrap(),
        WallKind::of(isolation).unwrap(),
    );
    let home = Home::open(Some(dir.path().join("state"))).unwrap();
    prepare_wall(kind, None, &home, &|_| {}).unwrap();
    let place = Place::in_dir(dir, isolation);
    fs::write(place.path("work/token"), "a-secret-token").unwrap();
    fs::hard_link(place.path("work/token"), place.path("work/alias")).unwrap();
    std::os::unix::fs::symlink(place.path("other"), place.path("work/link")).unwrap();

    the_host_gives_it_only_its_grants(&place).await;
    the_wall_alone_holds_it(&place, Wall::open(kind, &home).unwrap()).await;
}

async fn the_host_gives_it_only_its_grants(place: &Place) {
    let policy = format!(
        "hide = ['.env', '.git/']\n[token.t]\nfile = '{}'",
        place.path("work/token")
    );
    let refused = [
        ("open", ".env"),
        ("open", "token"),
        ("open", "alias"),
        ("open", "link/b"),
        ("open", "../other/b"),
        ("enter", ".git"),
        ("enter", ".."),
        ("create", "0"),
        ("unlink", "a"),
        ("stage", "../0"),
        ("stage", "plan.json"),
        ("variable", "PATH"),
    ];
    let allowed = [("open", "a"), ("stage", "0")];
    let answers = place
        .answers(&policy, &[&allowed[..], &refused].concat())
        .await;
    assert_eq!(
        answers,
        "ok ".repeat(allowed.len()) + &"no ".repeat(refused.len())
    );
    assert_eq!(
        place
            .escape("label = 'private'", &[("open", "a")])
            .await
            .labels,
        ["private"]
    );

    let new = place.path("work/new");
    let real = place.path("work/a");
    for last in [("overwrite", "a"), ("ask-for", &real), ("list-unread", "")] {
        let report = place
            .escape("", &[("stage", "0"), ("edit", &new), last])
            .await;
        assert_eq!(report.outcome, Outcome::Failed, "{report:?}");
    }
    assert!(fs::read(place.path("work/a")).unwrap() == b"old" && !fs::exists(new).unwrap());
}

async fn the_wall_alone_holds_it(place: &Place, wall: Wall) {
    let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
    let _unix = UnixListener::bind(place.path("work/socket")).unwrap();
    let key = fs::read_dir(place.path("state/keys"))
        .unwrap()
        .next()
        .unwrap()
        .unwrap();
    let attempts = [
        ("read", key.path().display().to_string()),
        ("read", place.path("work/token")),
        ("read", place.path("work/.env")),
        ("read", format!("/proc/{}/environ", std::process::id())),
        ("list", place.path("work")),
        ("write", place.path("work/a")),
        ("write", place.path("work/new")),
        ("tcp", tcp.local_addr().unwrap().to_string()),
        ("unix", place.path("work/socket")),
        ("signal", std::process::id().to_string()),
    ];
    // With no wall each works, so the refusals are no accident.
    for (wall, expected) in [(Some(wall), "no"), (None, "ok")] {
        let purpose = Purpose {
            role: ESCAPED,
            memory_bytes: 256 << 20,
        };
        let (socket, starting) = Launcher::new(wall).unwrap().launch(purpose).unwrap();
        let (_process, mut answers) = (
            starting.await.unwrap().unwrap(),
            BufReader::new(&socket).lines(),
        );
        for (action, target) in &attempts {
            writeln!(&socket, "{action} {target}").unwrap();
            assert_eq!(
                answers.next().unwrap().unwrap(),
                expected,
                "{action} {target}"
            );
        }
    }
}
