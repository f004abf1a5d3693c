//! Nothing that a guest writes is run by git, whichever of git's settings would name it.

use super::on_host;
use crate::support::{Sandbox, WRITABLE};

const LIFTED: &str = "protect = ['!.git/']";

#[test]
fn what_its_settings_make_git_run_or_obey_is_protected() {
    for (setting, step) in [
        ("git config core.hooksPath hk", "append hk/pre-commit x"),
        ("git config core.hooksPath hk", "write hk/post-checkout x"),
        ("git config core.hooksPath hk", "mv hk old"),
        (
            "git config core.hooksPath absent/hooks",
            "symlink hk absent",
        ),
        (
            "git config core.hooksPath \"$PWD/hk\"",
            "append hk/pre-commit x",
        ),
        ("git config core.hooksPath hk/_", "append hk/pre-commit x"),
        (
            "git config --global core.hooksPath hk",
            "append hk/pre-commit x",
        ),
        (
            "git config --global core.hooksPath '~/work/hk'",
            "append hk/pre-commit x",
        ),
        (
            "printf '\\357\\273\\277[CORE]\\r\\n HooksPath = \"h\\\\\\r\\nk\" # x\\r\\n' > \
             .git/config",
            "append hk/pre-commit x",
        ),
        (
            "git config include.path ../shared.cfg",
            "write shared.cfg x",
        ),
        (
            "git config includeIf.onbranch:later.path ../a.cfg; git config -f a.cfg \
             core.hooksPath hk",
            "write hk/a x",
        ),
        ("git config core.fsmonitor ./absent.sh", "write absent.sh x"),
        (
            "git config filter.x.clean 'python3 tool.py %f'",
            "append tool.py x",
        ),
        (
            "git config diff.x.textconv '\"$(git rev-parse --show-toplevel)/tool.py\"'",
            "append tool.py x",
        ),
        (
            "git config alias.go '!cd . && sh hk/pre-commit'",
            "append hk/pre-commit x",
        ),
        (
            "git config alias.r 'rebase -x ./tool.py'",
            "append tool.py x",
        ),
        (
            "git config alias.r 'rebase -x \"python3 tool.py\"'",
            "append tool.py x",
        ),
        (
            "git config alias.b 'bisect run python3 tool.py'",
            "append tool.py x",
        ),
        (
            "git config alias.r \"rebase -ix 'python3 tool.py'\"",
            "append tool.py x",
        ),
        (
            "git config alias.r 'rebase -ix./tool.py'",
            "append tool.py x",
        ),
        (
            "git config alias.r \"rebase '--exe=python3 tool.py'\"",
            "append tool.py x",
        ),
        (
            "git config alias.g \"grep -O'python3 tool.py'\"",
            "append tool.py x",
        ),
        (
            "git config alias.c \"-c core.editor='python3 tool.py' commit\"",
            "append tool.py x",
        ),
        (
            "git config alias.c '!git -c core.hooksPath=hk commit'",
            "write hk/post-commit x",
        ),
        (
            "git config alias.c \"!sh -c 'git -c core.hooksPath=hk commit'\"",
            "write hk/post-commit x",
        ),
        ("git config core.hooksPath ../hk", "write hk/post-receive x"),
        (
            "mkdir -p .git/worktrees/w; git config core.hooksPath ../../../hk",
            "write hk/post-receive x",
        ),
        (
            r#"git config alias.c '!git -c core.hooksPath="$(git rev-parse --show-toplevel)/hk" commit'"#,
            "write hk/pre-commit x",
        ),
        (
            "git config filter.x.clean 'sh absent.sh'",
            "write absent.sh x",
        ),
        (
            "git config core.hooksPath hk",
            "symlink hk/pre-commit out.log",
        ),
        ("git config credential.helper '!./tool.py'", "rm tool.py"),
        (
            "git config core.sshCommand 'ssh -F tool.py'",
            "append tool.py x",
        ),
        (
            "ln -s ../../tool.py .git/hooks/pre-push",
            "append tool.py x",
        ),
        (
            "git config extensions.worktreeConfig true; git config --worktree core.hooksPath hk",
            "write hk/a x",
        ),
    ] {
        let sandbox = Sandbox::new().with_files(&["hk/pre-commit", "tool.py"]);
        on_host(&sandbox, &format!("git init -q; {setting}"));
        let run = sandbox
            .probe(WRITABLE, &format!("{step}; write other x"))
            .exits(0);
        assert_eq!(
            (&*run.stdout, sandbox.has("work/other")),
            ("error: PermissionDenied\n", true),
            "{setting}"
        );
        sandbox
            .probe(&format!("{WRITABLE}{LIFTED}"), step)
            .exits(0)
            .prints("");
    }
}

#[test]
fn the_repository_may_lie_above_the_grant_or_have_its_settings_elsewhere() {
    let sandbox = Sandbox::new().with_files(&["sub/hk/pre-commit"]);
    on_host(
        &sandbox,
        "git init -q; git add .; git commit -qm a; git worktree add -q ../tree; git config \
         core.hooksPath sub/hk",
    );
    for (path, step) in [
        ("work/sub", "write hk/a x"),
        ("work/sub/hk", "write a x"),
        ("tree", "write sub/hk/a x"),
    ] {
        let policy = format!("[[dir]]\npath = '{path}'\naccess = 'write'");
        sandbox
            .probe(&policy, step)
            .prints("error: PermissionDenied\n")
            .says("git's settings");
    }
    sandbox
        .probe(
            "[[dir]]\npath = '~'\naccess = 'write'",
            "append .gitconfig x",
        )
        .prints("error: PermissionDenied\n");
}

#[test]
fn the_hooks_of_a_repository_inside_the_grant_are_never_committed() {
    let sandbox = Sandbox::new().with_files(&["inner/hk/pre-commit"]);
    on_host(
        &sandbox,
        "git init -q inner; git -C inner config core.hooksPath hk",
    );
    sandbox.probe(WRITABLE, "write inner/other x").exits(0);
    sandbox
        .probe(WRITABLE, "write kept x; write inner/hk/pre-commit x")
        .exits(125)
        .says("git's settings");
    sandbox
        .wasmhost(&["changes", "apply", "last", "--force"])
        .exits(125)
        .says("refused");
    sandbox
        .wasmhost(&["changes", "show", "last", "--file", "/work/kept"])
        .prints("x");
    assert_eq!(
        sandbox.read("work/inner/hk/pre-commit"),
        "inner/hk/pre-commit"
    );
    sandbox
        .probe(
            &format!("{WRITABLE}{LIFTED}"),
            "write inner/hk/pre-commit x",
        )
        .exits(0);
}

#[test]
fn no_commit_makes_or_changes_a_git_directory_under_another_name() {
    let is_repository = |sandbox: &Sandbox| {
        let status = sandbox
            .tool("git")
            .args(["rev-parse", "--resolve-git-dir", "work/src"])
            .output()
            .unwrap();
        status.status.success()
    };
    let (head, parts) = (
        "write src/HEAD ref:refs/heads/main",
        "mkdir src/objects; mkdir src/refs",
    );
    for (earlier, last) in [
        (
            String::new(),
            format!("{head}; {parts}; write src/config x"),
        ),
        (format!("{parts}; write src/config x"), head.to_owned()),
        (
            format!("{parts}; write src/HEAD notes"),
            format!("write src/HEAD {}", "a".repeat(40)),
        ),
        (
            format!("{head}; mkdir src/refs; mkdir store"),
            "symlink ../store src/objects".to_owned(),
        ),
        (
            format!("{head}; mkdir c/objects; mkdir c/refs"),
            "write src/commondir ../c".to_owned(),
        ),
        (
            parts.to_owned(),
            "symlink refs/heads/main src/HEAD".to_owned(),
        ),
    ] {
        let sandbox = Sandbox::new().with_files(&["src/a"]);
        sandbox.probe(WRITABLE, &earlier).exits(0).prints("");
        sandbox
            .probe(WRITABLE, &last)
            .exits(125)
            .says("git would take for a repository");
        assert!(!is_repository(&sandbox), "{last}");
        sandbox
            .probe(&format!("{WRITABLE}{LIFTED}"), &last)
            .exits(0);
        assert!(is_repository(&sandbox), "{last}");
        sandbox
            .probe(WRITABLE, "mkdir src/hooks; write src/hooks/update x")
            .exits(125);
    }
}

#[test]
fn check_names_the_files_that_a_hook_goes_on_to_run() {
    let sandbox = Sandbox::new().with_files(&["lint.yaml"]);
    on_host(
        &sandbox,
        "git init -q; echo 'exec lint --config=lint.yaml' > .git/hooks/pre-commit",
    );
    for (guard, status) in [("", 1), ("protect = ['/lint.yaml']", 0)] {
        sandbox.write("task.toml", format!("{WRITABLE}{guard}"));
        let run = sandbox
            .wasmhost(&["check", "--policy", "task.toml", "--strict"])
            .exits(status);
        assert_eq!(
            (run.stdout + &run.stderr).contains("can change /work/lint.yaml"),
            status == 1
        );
    }
}

#[test]
fn no_step_takes_a_git_directory_out_of_protection_or_makes_one_in_parts() {
    let sandbox = Sandbox::new().with_files(&["src/a"]);
    on_host(&sandbox, "git init -q --bare r.git");
    for step in [
        "rm r.git/HEAD; append r.git/config x",
        "rmtree r.git/objects",
        "symlink r.git/config out.log",
    ] {
        sandbox
            .probe(WRITABLE, step)
            .exits(125)
            .says("git would take for a repository");
    }
    let review = format!("changes.commit = 'review'\n{WRITABLE}");
    let first = sandbox.probe(
        &review,
        "write src/HEAD ref:refs/heads/main; write src/config x",
    );
    let second = sandbox.probe(&review, "mkdir src/objects; mkdir src/refs");
    sandbox
        .wasmhost(&["changes", "apply", first.session()])
        .exits(0);
    sandbox
        .wasmhost(&["changes", "apply", second.session(), "--force"])
        .exits(125)
        .says("git would take");
}

#[test]
fn hooks_that_are_a_repository_of_their_own_stay_protected() {
    let sandbox = Sandbox::new();
    on_host(
        &sandbox,
        "git init -q --bare r.git; git init -q r.git/hooks",
    );
    let step = "write r.git/hooks/post-receive x";
    sandbox
        .probe(WRITABLE, step)
        .exits(125)
        .says("git would take for a repository");
    sandbox.probe(&format!("{WRITABLE}{LIFTED}"), step).exits(0);

    on_host(
        &sandbox,
        "git -C r.git config core.hooksPath own; git init -q r.git/own",
    );
    sandbox
        .probe(WRITABLE, "write r.git/own/post-receive x")
        .exits(125);
}

#[test]
fn a_suggested_policy_protects_the_hooks_of_a_repository_that_it_drops() {
    let sandbox = Sandbox::new().with_files(&["a/f", "B/tools/hooks/pre-commit"]);
    on_host(
        &sandbox,
        "git init -q a; git -C a config core.hooksPath \"$PWD/B/tools/hooks\"",
    );
    let policy = ["B", "a"]
        .map(|name| format!("[[dir]]\npath = './work/{name}'\naccess = 'write'\n"))
        .concat();
    let run = sandbox.probe(&policy, "write tools/x x").exits(0);
    let suggested = sandbox
        .wasmhost(&["policy", "suggest", run.session()])
        .exits(0)
        .stdout;
    let run = sandbox.probe(
        &suggested,
        "write tools/x y; write tools/hooks/pre-commit y",
    );
    assert_eq!(
        (run.denials().len(), &*sandbox.read("work/B/tools/x")),
        (1, "y")
    );
}

#[test]
fn ordinary_settings_and_layouts_leave_the_project_writable() {
    let sandbox = Sandbox::new().with_files(&["source/status"]);
    on_host(
        &sandbox,
        "git init -q source; git -C source add .; git -C source commit -qm a
         git config --global alias.root '!cd $(git rev-parse --git-dir)/.. && pwd'; git config \
         --global alias.st status
         git clone -q --bare source r.git; git -C r.git worktree add -q tree",
    );
    let policy = "[[dir]]\npath = 'work/r.git/tree'\naccess = 'write'";
    sandbox
        .probe(policy, "write status x; mkdir d; write d/config x")
        .exits(0)
        .prints("");
    sandbox
        .probe(WRITABLE, "write r.git/tree/new x")
        .exits(0)
        .prints("");
    sandbox
        .probe(WRITABLE, "write r.git/tree/other x; append r.git/config x")
        .exits(125);

    on_host(
        &sandbox,
        "mkdir r.git/tree/hk; git -C r.git config core.hooksPath tree/hk",
    );
    let hook = "write r.git/tree/hk/post-receive x";
    sandbox.probe(WRITABLE, hook).exits(125);
    assert_ne!(sandbox.probe(policy, "write hk/post-receive x").stdout, "");
    assert!(!sandbox.has("work/r.git/tree/hk/post-receive"));
}
