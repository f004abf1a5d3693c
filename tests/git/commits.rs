//! `git = "commit"`: history may change, and nothing else in `.git`, whatever program writes it.

use super::{committing, on_host, with_repository};
use crate::support::{Sandbox, WRITABLE, assert_has, tree::snapshot};

const COMMIT: &str = "echo new >> b.txt; git commit -qam Three";

fn reviewing() -> String {
    format!("changes.commit = 'review'\n{}", committing())
}

fn codes(sandbox: &Sandbox, policy: &str) -> String {
    sandbox.write("task.toml", policy);
    let run = sandbox.wasmhost(&["check", "--policy", "task.toml"]);
    run.stdout + &run.stderr
}

#[test]
fn a_commit_needs_the_grant_and_the_refusal_has_the_lines_to_add() {
    let sandbox = with_repository();
    let refused = sandbox
        .bash(WRITABLE, COMMIT)
        .exits(128)
        .says("git = \"commit\" lets its history change");
    assert_eq!(on_host(&sandbox, "git log -1 --format=%s"), "Two\n");
    sandbox
        .bash(&format!("{WRITABLE}{}", refused.fixes()), COMMIT)
        .exits(0);
    assert_eq!(
        on_host(
            &sandbox,
            "git fsck --strict; git status -s; git log -1 --format=%s"
        ),
        "Three\n"
    );
}

#[test]
fn nothing_that_git_runs_or_obeys_can_be_written() {
    let sandbox = with_repository();
    on_host(
        &sandbox,
        "git config core.hooksPath .git/refs/heads/hooks; mkdir -p .git/modules/sub; git init -q inner",
    );
    let object = on_host(&sandbox, "ls .git/objects/??/* | head -1");
    let object = object.trim();
    for line in [
        "echo x > .git/hooks/pre-commit",
        "echo x >> .git/config",
        "echo x >> inner/.git/config",
        "mv .git/config .git/ORIG_HEAD",
        "ln .git/config linked",
        "echo x > .git/config.worktree",
        "echo x > .git/commondir",
        "echo x > .git/info/attributes",
        "echo /tmp > .git/objects/info/alternates",
        "mkdir .git/refs/replace",
        "mkdir .git/refs/Heads",
        "mkdir .git/logs/refs/heads/x; git rev-parse HEAD > .git/logs/refs/heads/x/commondir",
        "mkdir .GIT",
        "mkdir .git/refs/heads/hooks",
        "echo x > .git/modules/sub/HEAD",
        "mkdir -p .git/worktrees/new",
        "echo 'gitdir: ..' > src/.git",
        "ln -s ../../../b.txt .git/refs/heads/link",
        "mv .git moved",
        &format!("echo x > {object}"),
        &format!("rm -f {object}"),
    ] {
        let before = snapshot(&sandbox.path("work"));
        let run = sandbox.bash(&committing(), line).exits(1);
        assert!(
            !run.denials().is_empty() && before == snapshot(&sandbox.path("work")),
            "{line}"
        );
    }
    sandbox
        .bash(&committing(), "git rev-parse HEAD > .git/refs/heads/other")
        .exits(0);
    assert_eq!(on_host(&sandbox, "git log -1 --format=%s other"), "Two\n");
}

#[test]
fn a_file_with_an_allowed_name_is_judged_by_its_content() {
    let sandbox = with_repository();
    // Real git makes the material, in a copy of the repository that the guest can read.
    on_host(
        &sandbox,
        "git gc -q; mkdir ../made; cp -a . ../copy; cd ../copy; blob=$(echo evil | git hash-object -w --stdin)
        cp .git/objects/${blob:0:2}/${blob:2} ../made/object; cp .git/index ../made/cached
        index() { rm .git/index; git add .; \"${@:2}\"; cp .git/index ../made/$1; }
        index plain :; index overlooking git update-index --assume-unchanged b.txt
        index climbing git update-index --add --cacheinfo 100644,$blob,.g_t/hooks/x
        python3 -c 'import hashlib; b = open(\".git/index\", \"rb\").read()[:-20].replace(b\".g_t\", b\".git\")
open(\"../made/climbing\", \"wb\").write(b + hashlib.sha1(b).digest())'
        pack() { name=$(echo $2 | git pack-objects -q ../made/p); mv ../made/p-$name.pack ../made/$1.pack; mv ../made/p-$name.idx ../made/$1.idx; echo $name > ../made/$1.name; }
        python3 -c 'import hashlib; b = open(\"../made/climbing\", \"rb\").read()[:-20].replace(b\".git/hooks\", b\".git\\0hooks\")
save = lambda name, b: open(\"../made/\" + name, \"wb\").write(b + hashlib.sha1(b).digest())
save(\"cut\", b); tree = b\"a\\0-1 1\\n\" * 200000
save(\"deep\", b\"DIRC\\0\\0\\0\\2\\0\\0\\0\\0TREE\" + len(tree).to_bytes(4, \"big\") + tree)'
        index compressed git update-index --index-version 4; index skipping git update-index --skip-worktree b.txt
        tree=$(printf '100644 blob %040d\\tx\\n' 1 | git mktree --missing)
        mkdir -p ../made/lacking/${tree:0:2}; cp .git/objects/${tree:0:2}/${tree:2} ../made/lacking/${tree:0:2}
        huge=$(head -c 129M /dev/zero | git hash-object -w --stdin)
        mkdir -p ../made/huge/${huge:0:2}; cp .git/objects/${huge:0:2}/${huge:2} ../made/huge/${huge:0:2}
        head -c 33M /dev/zero | tr '\\0' '\\n' > ../made/blank
        pack evil $blob; pack good $(git rev-parse HEAD:b.txt)",
    );
    let policy = format!("{}[[dir]]\npath = './made'", committing());
    let pack_as = |name, index| {
        let stem = format!(".git/objects/pack/pack-$(cat /made/{name}.name)");
        format!("cp /made/evil.pack {stem}.pack; cp /made/{index}.idx {stem}.idx")
    };
    let pack = |index| pack_as(index, index);
    let shadow = "id=$(git rev-parse HEAD:b.txt); mkdir -p .git/objects/${id:0:2}; cp /made/object .git/objects/${id:0:2}/${id:2}";
    let new_repository =
        |setting: &str| format!("git init -q new; printf '{setting}' >> new/.git/config");
    for (line, reason) in [
        (shadow, "another object's"),
        (&pack("good"), "its index does not say what it has"),
        (&pack_as("good", "evil"), "its name is not its checksum"),
        (
            &format!(
                "{}; rm .git/objects/pack/pack-$(cat /made/evil.name).idx",
                pack("evil")
            ),
            "it has no index",
        ),
        (
            "cp -r /made/lacking/* .git/objects",
            "which the repository lacks",
        ),
        ("cp -r /made/huge/* .git/objects", "128 MiB"),
        ("cp /made/blank .git/packed-refs", "over 32 MiB"),
        (
            "head -c 1M /made/blank > .git/packed-refs",
            "can only be taken out",
        ),
        ("cp /made/cut .git/index", "more than plain entries"),
        ("cp /made/deep .git/index", "more than plain entries"),
        ("cp /made/compressed .git/index", "more than plain entries"),
        ("cp /made/skipping .git/index", "not to look at the file"),
        (
            "git init -q new; ln new/.git/config linked",
            "to or from a git directory",
        ),
        ("ln .git/HEAD linked", "to or from a git directory"),
        ("echo 'ref: refs/tags/x' > .git/HEAD", "names no branch"),
        (
            "mkdir -p .git/refs/remotes/o; echo 'ref: refs/remotes/o/pr' > .git/refs/remotes/o/main",
            "stands for another ref",
        ),
        (
            "echo $(git rev-parse HEAD~) refs/replace/$(git rev-parse HEAD) >> .git/packed-refs",
            "can only be taken out",
        ),
        (
            "git init -q new; echo $(git rev-parse HEAD) refs/replace/x > new/.git/packed-refs",
            "no branch or tag",
        ),
        (
            "git rev-parse HEAD: > .git/refs/heads/other",
            "no commit of the repository",
        ),
        ("git rev-parse HEAD > .git/shallow", "cuts off history"),
        (
            "echo 'ref: refs/heads/main' > .git/refs/heads/other",
            "stands for another ref",
        ),
        (
            "printf %040d 1 > .git/refs/heads/other",
            "the repository lacks",
        ),
        (
            "echo 'ref: refs/../config' > .git/HEAD",
            "neither an object nor a branch",
        ),
        ("rm .git/HEAD", "cannot change in this way"),
        (
            "echo '[core]' >> .git/logs/HEAD",
            "does not start with two objects' names",
        ),
        ("chmod +x .git/logs/HEAD", "a mode that git does not give"),
        ("touch .git/index.lock", "has left it"),
        ("cp /made/climbing .git/index", "no file that git would add"),
        ("cp /made/overlooking .git/index", "not to look at the file"),
        ("cp /made/cached .git/index", "more than plain entries"),
        (
            &new_repository("\\tfsmonitor = evil\\n"),
            "cannot have the setting",
        ),
        (
            &new_repository("[include]\\n\\tpath = evil\\n"),
            "cannot have the setting",
        ),
        (
            &new_repository("[remote \"origin\"]\\n\\turl = ext::evil\\n"),
            "cannot have the setting",
        ),
    ] {
        if line.ends_with("cached .git/index") {
            on_host(&sandbox, "rm .git/index; git add .");
        }
        let before = snapshot(&sandbox.path("work"));
        let run = sandbox
            .bash(&policy, &format!("echo new > b.txt; {line}"))
            .says(reason);
        assert_eq!(run.report["commit"], "conflict", "{line}");
        sandbox
            .wasmhost(&["changes", "apply", "--force", run.session()])
            .says("refused");
        assert!(before == snapshot(&sandbox.path("work")), "{line}");
    }
    let sound = format!(
        "{}; cp /made/plain .git/index; {}",
        pack("evil"),
        new_repository("")
    );
    assert_eq!(
        sandbox.bash(&policy, &sound).exits(0).report["commit"],
        "applied"
    );
}

#[test]
fn a_review_shows_branches_and_commits_and_no_objects() {
    let sandbox = with_repository();
    let line = "git switch -qc agent/fix; echo new >> b.txt; git commit -qam $'Mend \\e[2Kit'";
    let run = sandbox.bash(&reviewing(), line).exits(0);
    assert_eq!(
        run.report["changes"].as_array().unwrap().len(),
        2,
        "{run:#?}"
    );
    for flags in [&[][..], &["--summary"]] {
        let shown = sandbox
            .wasmhost(&[&["changes", "show", "last"], flags].concat())
            .exits(0)
            .stdout;
        [
            "the branch agent/fix is new",
            "HEAD is now on the branch agent/fix",
            "Mend ",
            "    b.txt",
        ]
        .iter()
        .for_each(|part| assert_has(&shown, part));
        assert!(
            !shown.contains("objects") && !shown.contains("binary") && !shown.contains('\u{1b}'),
            "{shown}"
        );
    }
    // A look at the repository rewrites its index, and the user may add the same object.
    on_host(
        &sandbox,
        "touch -d yesterday src/a.txt; git status; printf 'b\\nnew\\n' | git hash-object -w --stdin",
    );
    sandbox.wasmhost(&["changes", "apply", "last"]).exits(0);
    assert_eq!(
        on_host(&sandbox, "git fsck --strict; git status -sb"),
        "## agent/fix\n"
    );
}

#[test]
fn no_deletion_cut_or_namesake_is_kept_from_a_review() {
    let sandbox = with_repository();
    on_host(&sandbox, "git branch side; git branch stale HEAD~; git branch precious; git update-ref refs/remotes/o/main HEAD~
        git pack-refs --all; git branch -f stale HEAD");
    let crowd = "git switch -qc a; mkdir d; for c in $(seq 26); do for i in $(seq 200); do echo $c > d/$i; done
        git add d; git commit -qm $c; done; git branch -qD precious";
    for (line, told) in [
        ("rm .git/refs/heads/stale", "the branch stale moves from"),
        (crowd, "the branch precious is deleted"),
        (
            "git rev-parse HEAD~ > .git/refs/tags/$(git rev-parse HEAD | head -c 12)",
            "AMBIGUOUS: git takes",
        ),
        (
            "rm .git/logs/refs/heads/main",
            "the log of refs/heads/main loses entries",
        ),
        (
            "echo $(git rev-parse HEAD~ HEAD) 'A <a> 1 +0000' >> .git/logs/refs/remotes/o/main",
            "says that it has been at",
        ),
        (
            "git rev-parse HEAD~ > .git/ORIG_HEAD",
            "ORIG_HEAD is now at",
        ),
        (
            "sed -i /side/d .git/packed-refs; mkdir .git/refs/heads/side",
            "the branch side is deleted",
        ),
        (
            "git rev-parse HEAD~ > .git/refs/tags/main",
            "AMBIGUOUS: main",
        ),
        (
            &format!("{COMMIT}; git rev-parse HEAD > .git/shallow"),
            "not just by the commits below",
        ),
        ("git rm -q --cached b.txt", "index differs in 1 file"),
    ] {
        sandbox.bash(&reviewing(), line).exits(0);
        assert_has(sandbox.wasmhost(&["changes", "show", "last"]).stdout, told);
    }
}

#[test]
fn a_ref_that_someone_else_has_moved_is_a_conflict() {
    let moved = "git update-ref refs/heads/side HEAD~";
    for (before, meanwhile, status) in [
        (":", ":", 0),
        (":", moved, 125),
        ("git pack-refs --all", "git pack-refs --all", 0),
        ("git pack-refs --all", moved, 125),
        (
            "git pack-refs --all",
            &format!("{moved}; git pack-refs --all"),
            125,
        ),
    ] {
        let sandbox = with_repository();
        on_host(
            &sandbox,
            &format!(
                "git branch side; git branch ahead $(git commit-tree -p HEAD -m Three HEAD:); {before}"
            ),
        );
        let run = sandbox
            .bash(&reviewing(), "git rev-parse ahead > .git/refs/heads/side")
            .exits(0);
        on_host(&sandbox, meanwhile);
        sandbox
            .wasmhost(&["changes", "apply", run.session()])
            .exits(status);
        let expected = if status == 0 { "Three\n" } else { "One\n" };
        assert_eq!(
            on_host(&sandbox, "git log -1 --format=%s side"),
            expected,
            "{before}; {meanwhile}"
        );
    }
}

#[test]
fn a_tracked_file_that_is_hidden_is_neither_deleted_nor_dropped() {
    let sandbox = with_repository();
    let policy = format!("{}hide = ['src']", committing());
    let line = "git status -s; git diff; rm b.txt; git add -A; git commit -qm Three; git stash -u; git ls-files";
    let run = sandbox
        .bash(&policy, line)
        .exits(0)
        .prints("No local changes to save\nsrc/a.txt\n");
    assert!(run.denials().is_empty(), "{run:#?}");
    assert_has(run.log_text(), "is-hidden");
    // One that is only gone, and not hidden, is deleted.
    sandbox
        .bash(&committing(), "rm -r src; git status -s; git checkout -q .")
        .prints(" D src/a.txt\n");
    assert_eq!(
        on_host(&sandbox, "git status -s; git ls-tree -r --name-only HEAD"),
        "src/a.txt\n"
    );
    sandbox
        .bash(&policy, "git checkout -q HEAD~2")
        .exits(128)
        .says("policy hides it");

    assert_has(codes(&sandbox, &policy), "hidden-in-history");
    for harmless in ["hide = ['src', '.git']", "hide = ['untracked']"] {
        assert!(!codes(&sandbox, &format!("{WRITABLE}{harmless}")).contains("in-history"));
    }
}

#[test]
fn a_protected_file_that_a_commit_changes_is_warned_of_and_marked() {
    let sandbox = with_repository();
    let policy = format!("{}protect = ['b.txt']", reviewing());
    assert_has(codes(&sandbox, &policy), "protected-in-history");
    assert!(!codes(&sandbox, &format!("{WRITABLE}protect = ['b.txt']")).contains("in-history"));

    sandbox
        .bash(&policy, "git rm -q --cached b.txt; git commit -qm Three")
        .exits(0);
    assert_has(
        sandbox.wasmhost(&["changes", "show", "last"]).stdout,
        "GUARDED by the policy: b.txt",
    );
}

#[test]
fn a_guarded_change_is_marked_also_if_no_new_commit_shows_it() {
    let sandbox = with_repository();
    on_host(
        &sandbox,
        "git switch -qc planted; git rm -q b.txt; git commit -qm Planted; git switch -q main",
    );
    let line = "git branch fix planted; echo 'ref: refs/heads/fix' > .git/HEAD; git reset -q; git commit -q --allow-empty -m Fix";
    sandbox
        .bash(&format!("{}protect = ['b.txt']", reviewing()), line)
        .exits(0);
    let shown = sandbox.wasmhost(&["changes", "show", "last"]).stdout;
    assert_has(&shown, "  on top of ");
    assert_has(
        shown,
        "in all, it changes what is GUARDED by the policy: b.txt",
    );
}

#[test]
fn held_history_is_not_applied_on_what_is_gone_or_locked() {
    for (meanwhile, why) in [
        (
            "git branch -qD base; git gc -q --prune=now",
            "which the new history needs",
        ),
        ("touch .git/refs/heads/new.lock", "is locked by a git"),
    ] {
        let sandbox = with_repository();
        on_host(
            &sandbox,
            "git branch base $(git commit-tree -p HEAD -m Three HEAD:)",
        );
        sandbox.bash(&reviewing(), "git branch new base").exits(0);
        on_host(&sandbox, meanwhile);
        sandbox
            .wasmhost(&["changes", "apply", "last"])
            .exits(125)
            .says(why);
        on_host(&sandbox, "git log --all");
    }
}

#[test]
fn a_grant_inside_the_git_directory_names_its_change() {
    let sandbox = with_repository();
    let policy = "[[dir]]\npath = 'work/.git/refs'\nmount = '/é'\naccess = 'write'\ngit = 'commit'";
    let run = sandbox
        .bash(policy, "cat /é/heads/main > /é/heads/copy")
        .exits(0);
    assert_eq!(run.report["changes"][0]["path"], "/é");
    assert_eq!(on_host(&sandbox, "git branch"), "  copy\n* main\n");
}

#[test]
fn a_sub_task_commits_only_if_its_parent_may() {
    let (sandbox, _) = (
        with_repository(),
        crate::support::interpreters::sandbox_for("py"),
    );
    let parent = "import wasmhost
policy = {'dir': [{'path': '/work', 'access': 'write', 'git': 'commit'}]}
code = 'import subprocess; subprocess.run([\"git\", \"commit\", \"--allow-empty\", \"-qm\", \"Three\"], check=True)'
assert wasmhost.run_task(code=code, policy=policy).exit_code == 0";
    for refusing in [
        WRITABLE.to_owned(),
        format!("{}protect = ['!.git/']", committing()),
    ] {
        sandbox
            .script("py", &format!("subtasks.max = 1\n{refusing}"), parent)
            .exits(1)
            .says("its parent does not have git");
    }
    sandbox
        .script("py", &format!("subtasks.max = 1\n{}", committing()), parent)
        .exits(0);
    assert_eq!(
        on_host(&sandbox, "git fsck --strict; git log -1 --format=%s"),
        "Three\n"
    );
}
