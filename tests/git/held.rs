//! `changes list`, `changes apply --only` and `--branch`.

use super::{on_host, with_repository};
use crate::support::{Run, Sandbox, WRITABLE, assert_has, tree::snapshot};

const EDITS: &str = "mv b.txt moved.txt; echo 32 >> src/a.txt; mkdir -p new/deep; echo x > new/deep/x; echo y > new/y; \
                     chmod +x new/y; echo z > new/z.log";

fn holding(line: &str) -> (Sandbox, String) {
    let sandbox = with_repository();
    let run = sandbox
        .bash(&format!("changes.commit = 'review'\n{WRITABLE}"), line)
        .exits(0);
    (sandbox, run.session().to_owned())
}

fn changes(sandbox: &Sandbox, line: &str) -> Run {
    sandbox.wasmhost(&Vec::from_iter(
        ["changes"].into_iter().chain(line.split(' ')),
    ))
}

#[test]
fn the_list_has_what_waits_and_nothing_else() {
    let (sandbox, session) = holding("echo x > b.txt");
    changes(&sandbox, "list")
        .exits(0)
        .prints(&format!("{session}  1 change  for: test\n  /work/b.txt\n"));
    assert_eq!(
        changes(&sandbox, "list --json").result()[0]["changes"][0]["path"],
        "/work/b.txt"
    );
    changes(&sandbox, "discard last").exits(0);
    changes(&sandbox, "list")
        .exits(0)
        .prints("")
        .says("no changes are held");
}

#[test]
fn only_takes_some_and_holds_the_rest() {
    let (sandbox, _) = holding(EDITS);
    let status = || on_host(&sandbox, "git status -s -uall");
    changes(&sandbox, "apply last --only absent")
        .exits(125)
        .says("holds no change at absent");
    changes(
        &sandbox,
        "apply last --only new/deep --only /work/moved.txt",
    )
    .exits(0)
    .prints("applied 3 changes\n")
    .says("still held: 3");
    assert_eq!(status(), " D b.txt\n?? moved.txt\n?? new/deep/x\n");
    let rest = changes(&sandbox, "show last").exits(0).stdout;
    assert!(
        rest.contains("+32")
            && rest.contains("new/y")
            && !rest.contains("moved")
            && !rest.contains("deep"),
        "{rest}"
    );

    // A conflict in one part holds up no other, and loses nothing.
    sandbox.write("work/src/a.txt", "mine\n");
    changes(&sandbox, "apply last --only work/src")
        .exits(125)
        .says("conflict");
    changes(&sandbox, "apply last --only new/y").exits(0);
    changes(&sandbox, "apply last --force")
        .exits(0)
        .prints("applied 2 changes\n");
    assert!(sandbox.read("work/src/a.txt").ends_with("32\n") && sandbox.has("work/new/z.log"));
    assert!(sandbox.state("held").is_empty());
}

#[test]
fn branch_commits_them_and_leaves_the_checkout_alone() {
    let (sandbox, session) = holding(EDITS);
    on_host(
        &sandbox,
        "echo '*.log' > .git/info/exclude; echo mine > mine; git add mine; git gc -q",
    );
    sandbox.write_program("work/.git/hooks/reference-transaction", "touch ../was-run");
    let checkout = || {
        snapshot(&sandbox.path("work"))
            .into_iter()
            .filter(|(name, _)| !name.contains(".git/") || name.ends_with("index"))
    };
    let before = Vec::from_iter(checkout());
    changes(&sandbox, "apply last --branch main")
        .exits(125)
        .says("exists already");
    changes(&sandbox, "apply last --branch a..b")
        .exits(125)
        .says("cannot be a branch's name");
    changes(&sandbox, "apply last --branch agent/fix --message Mend")
        .exits(0)
        .says("still held: 1 change");

    assert!(before == Vec::from_iter(checkout()) && !sandbox.has("was-run"));
    let log = on_host(
        &sandbox,
        &format!("sha256sum $WASMHOST_HOME/sessions/{session}/*.jsonl | head -c 64"),
    );
    assert_eq!(
        on_host(
            &sandbox,
            "git fsck --strict; git show --format='%s%n%(trailers)' --summary agent/fix; git show agent/fix:src/a.txt | tail -1"
        ),
        format!(
            "Mend\nWasmhost-Session: {session}\nWasmhost-Trigger: test\nWasmhost-Log-SHA256: {log}\n\n\n \
             rename b.txt => moved.txt (100%)\n create mode 100644 new/deep/x\n create mode 100755 new/y\n32\n"
        )
    );
    changes(&sandbox, "apply last").exits(0);
    assert_eq!(sandbox.read("work/new/z.log"), "z\n");
}

#[test]
fn branch_undoes_no_later_commit_and_stores_no_filtered_file() {
    let (sandbox, _) = holding("echo x > b.txt; echo plain > a.key");
    on_host(
        &sandbox,
        "echo '*.key filter=crypt' > .gitattributes; echo later > b.txt; git commit -qam Later",
    );
    changes(&sandbox, "apply last --branch new --only a.key")
        .exits(125)
        .says("has a filter");
    changes(&sandbox, "apply last --branch new --only b.txt")
        .exits(125)
        .says("conflict");
    assert_eq!(on_host(&sandbox, "git branch"), "* main\n");
    changes(&sandbox, "apply last --branch new --only b.txt --force").exits(0);
    assert_has(on_host(&sandbox, "git show new"), "-later\n+x\n");
}
