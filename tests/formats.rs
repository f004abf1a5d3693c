//! What an earlier release stored keeps opening.

use crate::support::{Sandbox, Server, assert_has, guests::repository, tree::snapshot};
use std::{fs, os::unix::fs::MetadataExt, path::PathBuf};
use wasmhost::Policy;

const SESSION: &str = "1k3dymtdkh5vzz8g22ar";

fn fixture(name: &str) -> PathBuf {
    repository().join("tests/fixtures/format-1").join(name)
}

/// Copies a fixture file, with the directory that it was made in replaced by the sandbox's.
fn relocate(sandbox: &Sandbox, from: &str, to: &str) {
    let text = fs::read_to_string(fixture(from)).unwrap();
    sandbox.write(
        to,
        text.replace("/srv/project", sandbox.path("work").to_str().unwrap()),
    );
}

fn sandbox_with_the_fixtures_state() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.wasmhost(&["audit", "list"]).exits(0);
    for (from, to) in [("state", "state"), ("project", "work")] {
        for name in snapshot(&fixture(from))
            .into_keys()
            .filter(|name| fixture(from).join(name).is_file())
        {
            sandbox.write(
                &format!("{to}/{name}"),
                fs::read(fixture(from).join(name)).unwrap(),
            );
        }
    }
    let plan = format!("state/held/{SESSION}/plan.json");
    relocate(&sandbox, &plan, &plan);
    sandbox
}

#[test]
fn a_policy_keeps_every_key() {
    let in_force = serde_json::to_value(Policy::load(fixture("policy.toml")).unwrap()).unwrap();
    let written: serde_json::Value =
        toml::from_str(&fs::read_to_string(fixture("policy.toml")).unwrap()).unwrap();
    for table in ["program", "env", "dir", "changes", "audit"] {
        assert_eq!(in_force[table], written[table]);
    }
    assert_eq!(
        [
            &in_force["limits"]["timeout"],
            &in_force["limits"]["http_bytes"]
        ],
        ["90s", "unlimited"]
    );
    assert_eq!(
        [
            &in_force["http"][0]["host"],
            &in_force["token"]["a"]["basic"]
        ],
        ["https://*.example.com:8443", "me:{token}"]
    );
    assert_eq!(
        in_force["token"]["b"]["mint"],
        written["token"]["b"]["mint"]
    );
}

#[test]
fn a_log_verifies_and_reads_and_the_keys_still_sign() {
    let (sandbox, server) = (sandbox_with_the_fixtures_state(), Server::ok());
    sandbox.wasmhost(&["audit", "verify", SESSION]).exits(0);
    assert_has(
        sandbox.wasmhost(&["audit", "show", SESSION]).stdout,
        "DENIED    write /work/.git",
    );
    sandbox
        .wasmhost(&["audit", "key"])
        .prints(&fs::read_to_string(fixture("audit.pub")).unwrap());

    let policy = format!(
        "token.t.mint.audience = 'orders'\n{}token = 't'",
        server.rule()
    );
    sandbox
        .probe(&policy, &format!("http GET {}", server.origin))
        .prints("200 ok\n");
    assert_eq!(
        sandbox.read("state/keys/token.json"),
        fs::read_to_string(fixture("state/keys/token.json")).unwrap()
    );
    sandbox
        .wasmhost(&[
            "audit",
            "verify",
            "last",
            "--key",
            fixture("audit.pub").to_str().unwrap(),
        ])
        .exits(0);
}

#[test]
fn an_interrupted_commit_recovers_and_its_held_changes_apply() {
    let sandbox = sandbox_with_the_fixtures_state();
    relocate(
        &sandbox,
        "journal.json",
        &format!("state/journal/{SESSION}.json"),
    );
    fs::rename(
        sandbox.path("work/deleted.txt"),
        sandbox.path(&format!("work/.wasmhost-tmp-{SESSION}-1.old")),
    )
    .unwrap();
    assert_has(
        sandbox.wasmhost(&["changes", "recover"]).exits(0).stdout,
        "is undone",
    );
    assert_eq!(
        snapshot(&sandbox.path("work")),
        snapshot(&fixture("project"))
    );

    sandbox.wasmhost(&["changes", "apply", SESSION]).exits(0);
    let names: Vec<String> = snapshot(&sandbox.path("work")).into_keys().collect();
    assert_eq!(
        names,
        ["added.txt", "edited.txt", "link", "new", "new/moved.txt"]
    );
    assert_eq!(
        (
            sandbox.read("work/link").as_str(),
            sandbox.path("work/added.txt").metadata().unwrap().mtime()
        ),
        ("one\ntwo", 1000)
    );
}

#[test]
fn a_later_format_is_refused_and_left_alone() {
    let sandbox = sandbox_with_the_fixtures_state();
    let plan = format!("state/held/{SESSION}/plan.json");
    sandbox.write(
        &plan,
        sandbox
            .read(&plan)
            .replacen("\"format\":1", "\"format\":99", 1),
    );
    sandbox
        .wasmhost(&["changes", "apply", SESSION])
        .exits(125)
        .says("has format 99")
        .says("upgrade wasmhost");
    assert_eq!(sandbox.state("held"), [SESSION]);
}

#[test]
fn a_policy_keeps_its_flow_approval_and_token_keys() {
    let in_force =
        serde_json::to_value(Policy::load(fixture("policy-guards.toml")).unwrap()).unwrap();
    let written: serde_json::Map<_, _> =
        toml::from_str(&fs::read_to_string(fixture("policy-guards.toml")).unwrap()).unwrap();
    for (table, keys) in written {
        assert_eq!(in_force[&table], keys);
    }
}

#[test]
fn a_pending_revocation_is_carried_out_and_a_retired_key_is_still_served() {
    let sandbox = sandbox_with_the_fixtures_state();
    for name in snapshot(&fixture("tokens"))
        .into_keys()
        .filter(|name| name.ends_with(".json"))
    {
        relocate(
            &sandbox,
            &format!("tokens/{name}"),
            &format!("state/{name}"),
        );
    }
    sandbox.write("work/up", "");
    sandbox.wasmhost(&["token", "revoke"]).exits(0);
    assert_eq!(sandbox.read("work/revoked"), "fixture-secret");
    assert_eq!(
        sandbox.wasmhost(&["token", "jwks"]).result()["keys"]
            .as_array()
            .unwrap()
            .len(),
        2
    );
}

#[test]
fn revocations_of_format_3_are_sent_to_their_servers() {
    let (sandbox, server) = (sandbox_with("format-3/tokens"), Server::ok());
    for name in sandbox.state("revocations") {
        let name = format!("state/revocations/{name}");
        sandbox.write(
            &name,
            sandbox
                .read(&name)
                .replace("http://127.0.0.1:7670", &server.origin),
        );
    }
    sandbox.wasmhost(&["token", "revoke"]).exits(0);
    let mut logins = server.headers("authorization");
    logins.sort();
    assert_eq!(
        logins,
        [
            "Basic Zml4dHVyZTpmaXh0dXJlLXNlY3JldA==",
            "Bearer fixture-installation-token"
        ]
    );
    assert!(
        server
            .requests()
            .iter()
            .any(|it| it.body().starts_with(b"token=fixture-access-token&"))
    );
}

fn sandbox_with(name: &str) -> Sandbox {
    let fixture = repository().join("tests/fixtures").join(name);
    let sandbox = Sandbox::new();
    sandbox.wasmhost(&["audit", "list"]).exits(0);
    for name in snapshot(&fixture)
        .into_keys()
        .filter(|name| fixture.join(name).is_file())
    {
        let (bytes, work) = (fs::read(fixture.join(&name)).unwrap(), sandbox.path("work"));
        let relocated =
            str::from_utf8(&bytes).map(|text| text.replace("/srv/project", work.to_str().unwrap()));
        sandbox.write(
            &name.replace("project/", "work/"),
            relocated.map_or_else(|_| bytes.clone(), String::into_bytes),
        );
    }
    sandbox
}

#[test]
fn a_retired_key_still_verifies_and_an_export_goes_on_where_it_was() {
    let sandbox = sandbox_with("format-2/rotated");
    for name in ["audit.jsonl", "changes.diff"] {
        let name = format!("state/sessions/{SESSION}/{name}");
        sandbox.write(&name, fs::read(fixture(&name)).unwrap());
    }
    sandbox.wasmhost(&["audit", "verify", SESSION]).exits(0);
    let export = |cursor| {
        sandbox
            .wasmhost(&["audit", "export", "--cursor", cursor])
            .exits(0)
            .stdout
    };
    assert!(export("siem").is_empty() && export("other").contains(SESSION));
}

#[tokio::test]
async fn a_recording_replays_and_a_checkpoint_resumes() {
    let fixture = repository().join("tests/fixtures/recording-1");
    let sandbox = crate::support::interpreters::sandbox_for("py");
    sandbox.wasmhost(&["audit", "list"]).exits(0);
    for name in snapshot(&fixture)
        .into_keys()
        .filter(|name| fixture.join(name).is_file())
    {
        sandbox.write(&name, fs::read(fixture.join(&name)).unwrap());
    }
    let host = sandbox.host();
    let [ran, killed] = &host.sessions(2).unwrap()[..] else {
        panic!("the fixture has two sessions");
    };
    let program = wat::parse_file(fixture.join("lottery.wat")).unwrap();
    let digest = host.load_bytes("lottery", &program[..]).await.unwrap();
    sandbox.write(
        &format!("state/sessions/{}/{}.wasm", ran.session, digest.sha256()),
        program,
    );
    sandbox
        .wasmhost(&["replay", &ran.session])
        .exits(0)
        .says("2 calls by 1 process");

    let python = host.interpreter(wasmhost::Language::Python).await.unwrap();
    let task = wasmhost::Task::new(&python, &"audit.replay = true".parse().unwrap());
    let mut session = host.resume(&killed.session, task).await.unwrap();
    let step = session.run("open('/tmp/notes/link').read()").await.unwrap();
    assert_eq!(
        (step.value, step.labels),
        (Some("kept".into()), vec!["private".into()])
    );
}

#[test]
fn held_history_of_format_2_applies_after_a_part_was_taken() {
    let sandbox = sandbox_with("format-2/history");
    let shown = sandbox.wasmhost(&["changes", "show", "--summary", "last"]);
    assert_has(&shown.stdout, "the branch main is new");
    assert!(!shown.stdout.contains("taken.txt"), "{shown:#?}");
    sandbox.wasmhost(&["changes", "apply", "last"]).exits(0);
    let looking = "git fsck --strict; git status -s; git show -s --format=%s; cat kept.txt";
    assert_eq!(
        crate::git::on_host(&sandbox, looking),
        "?? taken.txt\nOne\nkept\n"
    );
}

#[test]
fn held_changes_of_format_2_keep_their_modes_and_encrypted_files() {
    let sandbox = sandbox_with("format-2/held");
    sandbox.wasmhost(&["changes", "apply", "last"]).exits(0);
    assert_eq!(
        sandbox.read("work/settings"),
        "key = fixture-secret\nmore\n"
    );
    assert_eq!(
        sandbox.path("work/run.sh").metadata().unwrap().mode() & 0o777,
        0o755
    );
}
