//! Policies as users write them, and get them wrong.

use crate::support::{Sandbox, Server, WRITABLE, guests};
use wasmhost::Policy;

#[test]
fn a_misspelt_key_runs_nothing_and_shows_the_line_and_the_repair() {
    let sandbox = Sandbox::new();
    let run = sandbox
        .probe(&format!("{WRITABLE}hied = [\".env\"]\n"), "print ran")
        .exits(125)
        .prints("");
    let expected = "error: unknown key `hied`\n  ╭─[task.toml:4:1]\n4 │ hied = [\".env\"]\n  · \
                    ────\n  help: did you mean `hide`?\n";
    assert_eq!(run.stderr, expected);
    assert!(sandbox.state("sessions").is_empty());
    assert!(!sandbox.has("report-0.json"));
}

#[test]
fn a_misspelt_file_name_is_named_with_its_likely_spelling() {
    let sandbox = Sandbox::new();
    sandbox.write("task.toml", "");
    let hello = guests::guest("hello");
    let run = sandbox.wasmhost(&["exec", hello.to_str().unwrap(), "--policy", "taks.toml"]);
    run.exits(125)
        .prints("")
        .says("cannot read the policy taks.toml")
        .says("did you mean task.toml?");
}

#[test]
fn a_policy_means_the_same_however_it_was_saved_or_spelt() {
    let sandbox = Sandbox::new();
    let in_force = |bytes: &[u8]| {
        sandbox.write("task.toml", bytes);
        serde_json::to_value(Policy::load(sandbox.path("task.toml")).unwrap()).unwrap()
    };
    let clean = "[limits]\nmemory = \"512MiB\"\ntimeout = \"90s\"\n[[http]]\nhost = \
                 \"api.example.com\"\nmethods = [\"GET\"]\n";
    let expected = in_force(clean.as_bytes());
    assert_eq!(
        in_force(format!("\u{feff}{}", clean.replace('\n', "\r\n")).as_bytes()),
        expected
    );
    assert_eq!(
        in_force(
            &format!("\u{feff}{clean}")
                .encode_utf16()
                .flat_map(u16::to_le_bytes)
                .collect::<Vec<_>>()
        ),
        expected
    );
    for (from, to) in [
        ("\n", "\r"),
        ("512MiB", "512 MB"),
        ("512MiB", "512mib"),
        ("90s", "1m30s"),
        ("GET", "get"),
        ("api.example.com", "API.Example.com/"),
        ("api.example.com", "https://api.example.com.:443"),
    ] {
        assert_eq!(
            in_force(clean.replace(from, to).as_bytes()),
            expected,
            "{to}"
        );
    }
}

#[test]
fn a_size_without_a_unit_asks_for_one() {
    Sandbox::new()
        .probe("[limits]\nmemory = 512", "")
        .exits(125)
        .says("`limits.memory` needs a unit")
        .says("\"512MiB\"");
}

#[test]
fn a_missing_directory_or_variable_runs_nothing() {
    let sandbox = Sandbox::new();
    sandbox
        .probe("[[dir]]\npath = './wrok'", "print ran")
        .exits(125)
        .prints("")
        .says("cannot open the granted directory")
        .says("did you mean");
    sandbox
        .probe("[[dir]]\npath = './task.toml'", "print ran")
        .exits(125)
        .prints("")
        .says("grants a directory");
    sandbox
        .probe("[token.a]\nenv = 'ABSENT'", "print ran")
        .exits(125)
        .prints("")
        .says("ABSENT, which is not set");
    sandbox
        .probe("[env]\nA = { from = 'ABSENT' }", "print ran")
        .exits(125)
        .prints("")
        .says("ABSENT, which is not set");
    assert!(sandbox.state("sessions").is_empty() && sandbox.state("staging").is_empty());
}

#[test]
fn an_oversized_policy_is_refused_unread() {
    let sandbox = Sandbox::new();
    let hello = guests::guest("hello");
    sandbox
        .wasmhost(&["exec", hello.to_str().unwrap(), "--policy", "/dev/zero"])
        .exits(125)
        .says("larger than a policy may be (4MiB)");
}

#[test]
fn a_guest_sees_only_the_variables_that_are_granted() {
    let sandbox = Sandbox::new()
        .with_env("GRANTED", "yes")
        .with_env("OTHER", "no");
    sandbox.probe("", "env").prints("");
    sandbox
        .probe(
            "[env]\nLANG = 'C.UTF-8'\nCOPY = { from = 'GRANTED' }",
            "env",
        )
        .prints("COPY=yes\nLANG=C.UTF-8\n");
}

#[test]
fn relative_paths_start_at_the_policy_file_and_a_tilde_is_home() {
    let sandbox = Sandbox::new().with_files(&["a"]);
    sandbox.write(
        "elsewhere/task.toml",
        "[[dir]]\npath = '../work'\nmount = '/one'\n[[dir]]\npath = '~/work'\nmount = '/two'",
    );
    let probe = guests::guest("probe");
    let args = [
        "exec",
        probe.to_str().unwrap(),
        "--policy",
        "elsewhere/task.toml",
        "--",
        "read",
        "/one/a",
        ";",
        "read",
        "/two/a",
    ];
    sandbox.wasmhost(&args).exits(0).prints("a\na\n");
}

#[test]
fn the_fixes_of_a_run_allow_it_when_pasted() {
    let (sandbox, server) = (Sandbox::new().with_files(&["a"]), Server::ok());
    let script = format!(
        "read work/a; write /work/b new; http PUT {}",
        server.url("/x")
    );
    let read_only = "[[dir]]\npath = './work'\nhide = ['*.pem']\n";
    let refused = sandbox
        .probe(read_only, &script)
        .prints("a\nerror: PermissionDenied\nerror: HttpRequestDenied\n");
    let fixed = format!("{read_only}{}", refused.fixes());
    assert!(
        sandbox
            .probe(&fixed, &script)
            .prints("a\n200 ok\n")
            .denials()
            .is_empty()
    );
    assert_eq!(sandbox.read("work/b"), "new");
    sandbox
        .probe(&fixed, "write key.pem x")
        .prints("error: NotFound\n");
}

#[test]
fn every_shipped_policy_loads() {
    let files = std::fs::read_dir(guests::repository().join("policies"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let policies = files.filter(|path| path.extension().unwrap() == "toml");
    let loaded: Vec<Policy> = policies.map(|path| Policy::load(path).unwrap()).collect();
    assert!(!loaded.is_empty());
}
