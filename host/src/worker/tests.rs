//! What native code in a real session's worker can do, to files and listeners of the test's own.

use super::escaped::{ESCAPED, attempt};
use crate::{host::Host, isolation::Isolation, report::Report, session::Task};
use std::{
    fs,
    io::{Read, Write},
    net::TcpListener,
    os::unix::net::UnixListener,
    process::{Command, Stdio},
};
use wasmhost_outside::audit::AuditLog;
use wasmhost_policy::Limit;
use wasmhost_protocol::report::{Commit, Outcome};

pub(super) struct Place {
    dir: tempfile::TempDir,
    host: Host,
}

impl Place {
    fn new() -> Self {
        Self::in_dir(tempfile::tempdir().unwrap(), Isolation::Required)
    }

    pub(super) fn in_dir(dir: tempfile::TempDir, isolation: Isolation) -> Self {
        let host = Host::builder()
            .home(dir.path().join("state"))
            .no_proxy()
            .isolation(isolation);
        let place = Self {
            host: host.build().unwrap(),
            dir,
        };
        ["work/.git", "other"]
            .iter()
            .for_each(|dir| fs::create_dir_all(place.path(dir)).unwrap());
        ["work/a", "work/.env", "other/b"]
            .iter()
            .for_each(|file| fs::write(place.path(file), "old").unwrap());
        place
    }

    pub(super) fn path(&self, name: &str) -> String {
        self.dir
            .path()
            .canonicalize()
            .unwrap()
            .join(name)
            .display()
            .to_string()
    }

    /// `policy` continues the grant of `work`. Whatever the worker does, the log verifies.
    pub(super) async fn escape(&self, policy: &str, actions: &[(&str, &str)]) -> Report {
        let module =
            wat::parse_str(r#"(module (memory (export "memory") 1) (func (export "_start")))"#)
                .unwrap();
        let program = self.host.load_bytes("empty.wasm", module).await.unwrap();
        let policy = format!(
            "[[dir]]\npath = '{}'\naccess = 'write'\n{policy}",
            self.path("work")
        )
        .parse()
        .unwrap();
        let args = [ESCAPED].into_iter().chain(
            actions
                .iter()
                .flat_map(|(action, target)| [*action, *target]),
        );
        let report = self
            .host
            .run(Task::new(&program, &policy).args(args))
            .await
            .unwrap();
        AuditLog::open(&report.audit)
            .unwrap()
            .verify(&self.host.audit_key())
            .unwrap();
        report
    }

    pub(super) async fn answers(&self, policy: &str, actions: &[(&str, &str)]) -> String {
        String::from_utf8(self.escape(policy, actions).await.stdout).unwrap()
    }
}

#[tokio::test]
async fn it_reads_its_grants_and_writes_its_staging_and_does_nothing_else() {
    let place = Place::new();
    let (tcp, _unix) = (
        TcpListener::bind("127.0.0.1:0").unwrap(),
        UnixListener::bind(place.path("work/socket")).unwrap(),
    );
    let mut bystander = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
    let program = place.path("work/program");
    // Another process writes the file.
    // If this one had it open while another test forked, it could not be run.
    assert!(
        Command::new("sh")
            .args(["-c", "echo '#!/bin/sh' > $0; chmod +x $0", &program])
            .status()
            .unwrap()
            .success()
    );

    let allowed = [
        ("read", &*place.path("work/a")),
        ("list", &place.path("work")),
        ("stage", "0"),
        ("allocate", "1000000"),
    ];
    assert_eq!(place.answers("", &allowed).await, "ok ok ok ok ");

    let (key, pid) = (
        fs::read_dir(place.path("state/keys"))
            .unwrap()
            .next()
            .unwrap()
            .unwrap()
            .path(),
        bystander.id(),
    );
    let refused = [
        ("read", place.path("other/b")),
        ("read", place.path("work/../other/b")),
        ("read", key.display().to_string()),
        ("read", format!("/proc/{pid}/environ")),
        ("list", place.path("other")),
        ("append", place.path("work/a")),
        ("write", place.path("work/a")),
        ("write", place.path("work/new")),
        ("write", place.path("state/cache/code/planted")),
        ("empty", place.path("work/a")),
        ("chmod", place.path("work/a")),
        ("mkdir", place.path("work/dir")),
        ("remove", place.path("work/a")),
        ("tcp", tcp.local_addr().unwrap().to_string()),
        ("unix", place.path("work/socket")),
        ("spawn", program.clone()),
        ("signal", pid.to_string()),
        ("allocate", (3u64 << 29).to_string()),
    ];
    let policy = "[limits]\nmemory = '16MiB'";
    for (action, target) in &refused {
        assert_eq!(
            place.answers(policy, &[(action, target)]).await,
            "no ",
            "{action} {target}"
        );
    }
    let only_inside = [
        ("exec", &*program),
        ("variable", "PATH"),
        ("open-for-nothing", &place.path("other/b")),
        ("stage-link", &place.path("other/b")),
        ("stage-hard-link", &place.path("work/a")),
    ];
    assert_eq!(place.answers("", &only_inside).await, "no no no no no ");
    assert_eq!(fs::read_to_string(place.path("work/a")).unwrap(), "old");

    // The same actions work outside a worker, so the refusals above are no accident.
    for (action, target) in &refused {
        attempt(action, target)
            .unwrap_or_else(|cause| panic!("outside a worker, {action} {target}: {cause}"));
    }
    drop(bystander.stdin.take());
    bystander.wait().unwrap();
}

#[tokio::test]
async fn a_hidden_file_stays_hidden_and_a_labelled_one_sets_its_label() {
    let place = Place::new();
    let (open, secret) = (place.path("work/a"), place.path("work/.env"));
    let actions = [
        ("read", &*secret),
        ("ask-for", &secret),
        ("ask-for", &place.path("other/b")),
        ("ask-for", &open),
    ];
    assert_eq!(place.answers("", &actions[..1]).await, "ok ");
    assert_eq!(
        place.answers("hide = ['.env']", &actions).await,
        "no no no ok "
    );

    let unasked = place.escape("label = 'private'", &[("read", &open)]).await;
    assert_eq!(
        (&unasked.stdout[..], unasked.labels.len()),
        (&b"no "[..], 0)
    );
    assert_eq!(
        place
            .escape("label = 'private'", &[("ask-for", &open)])
            .await
            .labels,
        ["private"]
    );
}

#[tokio::test]
async fn its_edits_are_judged_again() {
    let place = Place::new();
    for path in [
        "other/new",
        "work/../other/new",
        "work/.git/config",
        "work/.env",
        "work/a/b",
    ] {
        let actions = [
            ("stage", "0"),
            ("edit", &*place.path("work/fine")),
            ("edit", &place.path(path)),
        ];
        let report = place.escape("hide = ['.env']", &actions).await;
        assert!(
            !report.succeeded() && !fs::exists(place.path("work/fine")).unwrap(),
            "{path}: {report:?}"
        );
        assert_ne!(
            fs::read_to_string(place.path(path)).unwrap_or_default(),
            "staged"
        );
    }
    fs::create_dir_all(place.path("work/vendor/lib/.git")).unwrap();
    let around = place
        .escape("", &[("delete-around", &place.path("work/vendor"))])
        .await;
    assert!(!around.succeeded() && fs::exists(place.path("work/vendor/lib/.git")).unwrap());
    assert_eq!(
        place
            .escape("", &[("edit", &place.path("work/fine"))])
            .await
            .outcome,
        Outcome::Failed
    );
    let report = place
        .escape("", &[("stage", "0"), ("edit", &place.path("work/fine"))])
        .await;
    assert_eq!(
        (
            report.commit,
            fs::read_to_string(place.path("work/fine")).unwrap()
        ),
        (Some(Commit::Applied), "staged".to_owned())
    );
}

#[tokio::test]
async fn its_requests_are_judged_again() {
    let (place, listener) = (Place::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let authority = listener.local_addr().unwrap().to_string();
    let refused = place.escape("", &[("request", &authority)]).await;
    listener.set_nonblocking(true).unwrap();
    assert!(refused.stdout == b"no " && refused.denials.len() == 1 && listener.accept().is_err());

    listener.set_nonblocking(false).unwrap();
    std::thread::spawn(move || {
        let mut stream = listener.accept().unwrap().0;
        _ = stream.read(&mut [0; 4096]).unwrap();
        stream
            .write_all(b"HTTP/1.1 204 No Content\r\n\r\n")
            .unwrap();
    });
    assert_eq!(
        place
            .answers(
                &format!("[[http]]\nhost = 'http://{authority}'"),
                &[("request", &authority)]
            )
            .await,
        "ok "
    );
}

#[tokio::test]
async fn one_that_lies_floods_crashes_or_hangs_applies_nothing() {
    let place = Place::new();
    let call = r#""call":"a","args":{},"result":null"#;
    let (second_record, own_key) = (
        format!("{call}}}\n{{\"kind\":\"end\""),
        format!("{call},\"kind\":\"approval\""),
    );
    for (last, outcome, limit) in [
        (("log", &*second_record), Outcome::Failed, None),
        (("log", &own_key), Outcome::Failed, None),
        (("flood", ""), Outcome::Failed, None),
        (("crash", ""), Outcome::Failed, None),
        (("hang", ""), Outcome::Limit, Some(Limit::Timeout)),
        (("log", call), Outcome::Exited, None),
    ] {
        let policy = if limit.is_some() {
            "[limits]\ntimeout = '500ms'"
        } else {
            ""
        };
        let report = place
            .escape(
                policy,
                &[("stage", "0"), ("edit", &place.path("work/new")), last],
            )
            .await;
        assert_eq!(
            (report.outcome, report.limit, report.warnings.len()),
            (outcome, limit, limit.iter().len()),
            "{report:?}"
        );
        assert_eq!(
            fs::exists(place.path("work/new")).unwrap(),
            outcome == Outcome::Exited
        );
    }
}
