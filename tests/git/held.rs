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

#[test]
fn branch_finds_a_filter_however_it_is_set() {
    let (sandbox, _) = holding(
        "echo x | tee a.key 'a b' c.pem src/d plain; echo 'd filter=crypt' > src/.gitattributes",
    );
    on_host(
        &sandbox,
        "printf '[attr]inner filter=crypt\\n[attr]secret inner\\n*.key secret\\n\"a b\" filter=crypt\\n' > .gitattributes
        echo '*.pem filter=crypt' > ../mine; git config --global core.attributesFile '~/mine'",
    );
    let commit = |path| {
        sandbox.wasmhost(&[
            "changes", "apply", "last", "--branch", "new", "--only", path,
        ])
    };
    for path in ["a.key", "a b", "c.pem", "src/d"] {
        commit(path).exits(125).says("has a filter");
    }
    commit("plain").exits(0);
}

#[test]
fn branch_takes_only_the_sessions_own_work_and_stands_on_the_real_head() {
    let sandbox = with_repository();
    on_host(
        &sandbox,
        "git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),sub; git commit -qm Three; mkdir sub
        git branch agent; git pack-refs --all; git symbolic-ref refs/heads/old refs/heads/main
        git symbolic-ref HEAD refs/heads/old; echo private | tee notes other >> b.txt",
    );
    let line = "touch b.txt; echo more >> notes; mv other moved; echo x > sub/x; echo x > new";
    sandbox
        .bash(&format!("changes.commit = 'review'\n{WRITABLE}"), line)
        .exits(0);
    changes(&sandbox, "apply last --branch agent/fix")
        .exits(125)
        .says("cannot be beside refs/heads/agent");
    changes(&sandbox, "apply last --branch fix")
        .exits(0)
        .says("still held: 5");
    assert_eq!(
        on_host(
            &sandbox,
            "git diff --name-status main fix; git rev-list --count fix"
        ),
        "A\tnew\n4\n"
    );
    changes(&sandbox, "apply last --branch again")
        .exits(125)
        .says("nothing that git would commit");
}
