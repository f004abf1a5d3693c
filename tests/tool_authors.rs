//! `wasmhost new`, and the manual's page for tool authors, followed step by step.

use crate::support::{
    Sandbox, assert_has,
    guests::{guest, repository},
};
use std::{fs, path::Path};

/// Runs a line of shell in `dir`, and returns all that it printed.
///
/// cargo stays offline, and shares the guests' build so that it has little to compile.
fn shell(sandbox: &Sandbox, dir: &str, line: &str) -> (Option<i32>, String) {
    let shared = guest("probe").ancestors().nth(3).unwrap().to_owned();
    if sandbox.has(&format!("{dir}/Cargo.toml")) && !sandbox.has(&format!("{dir}/target")) {
        sandbox.symlink(shared, &format!("{dir}/target"));
        sandbox.write(
            &format!("{dir}/Cargo.lock"),
            fs::read(repository().join("components/Cargo.lock")).unwrap(),
        );
    }
    let path = format!(
        "{}:{}",
        Path::new(env!("CARGO_BIN_EXE_wasmhost"))
            .parent()
            .unwrap()
            .display(),
        std::env::var("PATH").unwrap()
    );
    let mut command = std::process::Command::new("sh");
    command
        .args(["-c", &format!("exec 2>&1; {line}")])
        .current_dir(sandbox.path(dir));
    command
        .env("PATH", path)
        .env("WASMHOST_HOME", &sandbox.home)
        .env("CARGO_NET_OFFLINE", "true")
        .env("CARGO_TARGET_DIR", "target");
    let run = sandbox.spawn(&mut command).finish();
    (run.status, run.stdout)
}

#[test]
fn a_new_project_builds_passes_its_tests_and_answers_as_it_says() {
    let sandbox = Sandbox::new();
    let advice = sandbox.wasmhost(&["new", "work/my-tool"]).exits(0).stderr;
    let commands = advice
        .lines()
        .map(str::trim)
        .filter(|line| line.starts_with("cargo") || line.starts_with("wasmhost exec"));
    let printed: Vec<_> = commands
        .chain(["cargo test"])
        .map(|line| shell(&sandbox, "work/my-tool", line))
        .collect();
    assert!(
        printed
            .iter()
            .all(|(status, text)| *status == Some(0) && !text.contains("warning")),
        "{printed:#?}"
    );
    let readme = sandbox.read("work/my-tool/README.md");
    assert_eq!(
        printed[1].1,
        format!(
            "{{\"lines\":{},\"words\":{}}}\n",
            readme.lines().count(),
            readme.split_whitespace().count()
        )
    );
    assert_has(&printed[2].1, "2 passed");
}

#[test]
fn new_overwrites_nothing_and_explains_a_bad_name() {
    let sandbox = Sandbox::new().with_files(&["Cargo.toml"]);
    sandbox
        .wasmhost(&["new", "work"])
        .exits(125)
        .says("is not an empty directory");
    sandbox
        .wasmhost(&["new", "work/Cargo.toml"])
        .exits(125)
        .says("cannot name a Rust package");
    sandbox
        .wasmhost(&["new", "serde"])
        .exits(125)
        .says("add to it");
    assert!(sandbox.read("work/Cargo.toml") == "Cargo.toml" && !sandbox.has("serde"));
}

/// A block whose first line is a comment with a file's name is written to that file. In a `console`
/// block, each command is run, and must print the lines below it; `…` stands for anything.
#[test]
fn every_example_on_the_page_for_authors_works() {
    let (sandbox, page) = (
        Sandbox::new(),
        fs::read_to_string(repository().join("docs/writing-tools.md")).unwrap(),
    );
    let (mut dir, mut commands) = (".".to_owned(), 0);
    for block in page.split("```").skip(1).step_by(2) {
        let (language, text) = block.split_once('\n').unwrap();
        if language != "console" {
            let name = text
                .lines()
                .next()
                .unwrap()
                .trim_start_matches(['/', '#', ' ']);
            assert!(
                Path::new(name).extension().is_some() && !name.contains(' '),
                "this block names no file: {block}"
            );
            sandbox.write(&format!("{dir}/{name}"), text);
            continue;
        }
        for step in format!("\n{}", text.replace("\\\n", ""))
            .split("\n$ ")
            .skip(1)
        {
            let (line, expected) = step.split_once('\n').unwrap_or((step, ""));
            if let Some(into) = line.strip_prefix("cd ") {
                dir = into.to_owned();
                continue;
            }
            let (status, printed) = shell(&sandbox, &dir, line);
            assert!(
                status == Some(0) || expected.contains("wasmhost: "),
                "{line}\n{printed}"
            );
            expected
                .split(['\n', '…'])
                .for_each(|part| assert_has(&printed, part.trim()));
            commands += 1;
        }
    }
    assert!(commands > 8, "{commands}");
}
