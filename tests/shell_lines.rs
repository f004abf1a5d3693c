//! The shell and its tools against this machine's bash and GNU tools, on the lines in `conformance/lines`.

use crate::support::{WRITABLE, interpreters::sandbox_for};
use std::{path::Path, process::Command};

/// `driver.sh` prints each line's output, status and changes to files.
fn agrees_with_bash(name: &str) {
    let (sandbox, lines) = (
        sandbox_for("sh"),
        Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/conformance/lines"),
    );
    for side in ["real", "work"] {
        sandbox.write(
            &format!("{side}/lines"),
            std::fs::read(lines.join(name)).unwrap(),
        );
    }
    let real = Command::new("bash")
        .args([&lines.join("driver.sh"), Path::new("lines")])
        .current_dir(sandbox.path("real"))
        .output()
        .unwrap();
    let policy = format!("limits.timeout = '10m'\nchanges.commit = 'never'\n{WRITABLE}");
    let ours = sandbox
        .start(&lines.join("driver.sh"), &policy, &["lines".to_owned()])
        .finish();

    let expected = String::from_utf8(real.stdout).unwrap();
    let [expected, got] = [&expected, &ours.stdout].map(|all| Vec::from_iter(all.split("\n=== ")));
    let differences: String = (expected.iter().zip(&got))
        .filter(|(expected, got)| expected != got)
        .map(|(expected, got)| format!("\nbash: {expected}ours: {got}"))
        .collect();
    assert!(differences.is_empty(), "{differences}");
    assert!(
        got.len() == expected.len() && got.len() > 10,
        "{}",
        ours.stderr
    );
}

#[test]
fn the_language_is_bashs() {
    agrees_with_bash("language.txt");
}

#[test]
fn sed_is_gnus() {
    agrees_with_bash("sed.txt");
}

#[test]
fn grep_is_gnus() {
    agrees_with_bash("grep.txt");
}

#[test]
fn the_file_tools_are_gnus() {
    agrees_with_bash("files.txt");
}

#[test]
fn the_text_tools_are_gnus() {
    agrees_with_bash("text.txt");
}
