//! `hide`, `protect` and the built-in protections, by every route.

use crate::support::{Sandbox, WRITABLE, tree::snapshot};

/// Each script must be refused under `guard`, change nothing, and work without it.
#[track_caller]
fn assert_guards(files: &[&str], guard: &str, error: &str, scripts: &[&str]) {
    let sandbox = Sandbox::new().with_files(files);
    sandbox.symlink(files[0], "work/link");
    let before = snapshot(&sandbox.path("work"));
    for script in scripts {
        let run = sandbox
            .probe(&format!("{WRITABLE}{guard}"), script)
            .exits(0)
            .prints(&format!("error: {error}\n"));
        assert!(
            run.denials().len() == 1 && run.denials()[0]["fix"].is_null(),
            "{script}: {run:?}"
        );
        assert_eq!(snapshot(&sandbox.path("work")), before, "{script}");
        let unguarded = sandbox.probe(
            &format!("changes.commit = 'never'\n{WRITABLE}protect = ['!.git']"),
            script,
        );
        assert!(
            !unguarded.stdout.contains("error"),
            "{script}: {unguarded:?}"
        );
    }
}

#[test]
fn what_is_hidden_does_not_exist_by_any_route() {
    let scripts = [
        "read .env",
        "stat .env",
        "read link",
        "read d/../.env",
        "read /work//./.env",
        "read d/a.pem",
        "ls keys",
        "read keys/k",
        "rm .env",
        "mv .env x",
        "ln .env x",
        "write .env x",
        "mv a .env",
        "write keys/new x",
    ];
    assert_guards(
        &[".env", "a", "d/a.pem", "keys/k"],
        "hide = ['.env', '*.pem', 'keys/']",
        "NotFound",
        &scripts,
    );
}

#[test]
fn a_listing_leaves_out_what_is_hidden() {
    let sandbox = Sandbox::new().with_files(&[".env", "a", "d/a.pem", "d/ok.pem"]);
    let run = sandbox
        .probe(
            &format!("{WRITABLE}hide = ['.env', '*.pem', '!ok.pem']"),
            "ls .; ls d",
        )
        .prints("a d\nok.pem\n");
    assert!(run.denials().is_empty());
}

#[test]
fn a_hidden_name_cannot_be_created_under_any_spelling() {
    let scripts = [
        "write new.pem x",
        "write NEW.PEM x",
        "write new.pem. x",
        "write new.pe\u{200c}m x",
        "symlink a new.pem",
        "ln a new.pem",
        "write Cafe\u{301} x",
        "write \u{212a}ey x",
    ];
    assert_guards(
        &["a"],
        "hide = ['*.pem', 'café', 'key']",
        "NotFound",
        &scripts,
    );
}

#[test]
fn other_spellings_of_a_hidden_file_are_hidden() {
    // On a filesystem that ignores case these are one file. Here they stand in for it.
    assert_guards(
        &[".ENV", "Keys/k"],
        "hide = ['.env', '/keys/k']",
        "NotFound",
        &["read .ENV", "read Keys/k"],
    );
}

#[test]
fn what_is_protected_can_be_read_and_not_changed_by_any_route() {
    let scripts = [
        "write LICENSE x",
        "append LICENSE x",
        "resize LICENSE 0",
        "touch LICENSE 5",
        "rm LICENSE",
        "write link x",
        "mv LICENSE x",
        "mv a LICENSE",
        "ln LICENSE x",
        "write license x",
        "write .github/new x",
        "rm .github/ci.yml",
        "mv .github x",
        "mv a .github/a",
        "mkdir d/.github",
        "symlink d d/.github",
    ];
    let guard = "protect = ['LICENSE', '.github/']";
    assert_guards(
        &["LICENSE", "a", "d/a", ".github/ci.yml"],
        guard,
        "PermissionDenied",
        &scripts,
    );
    Sandbox::new()
        .with_files(&["LICENSE"])
        .probe(&format!("{WRITABLE}{guard}"), "read LICENSE; write other x")
        .prints("LICENSE\n");
}

#[test]
fn moving_a_parent_neither_sheds_a_guard_nor_moves_into_one() {
    let files = [
        "config/prod/db.key",
        "docs/api/LOCKED",
        "mine/hooks/run",
        "spare/a",
    ];
    let guard = "hide = ['/config/prod/*.key']\nprotect = ['/docs/api/LOCKED', '/ci/hooks/']";
    assert_guards(
        &files,
        guard,
        "PermissionDenied",
        &[
            "mv config x",
            "mv config/prod x",
            "mv docs x",
            "mv mine ci",
            "symlink mine ci",
        ],
    );
    let sandbox = Sandbox::new().with_files(&files);
    sandbox
        .probe(&format!("{WRITABLE}{guard}"), "rmtree config; mv spare ci")
        .exits(0);
    assert!(sandbox.has("work/config/prod/db.key") && sandbox.has("work/ci/a"));
}

#[test]
fn guards_hold_through_overlapping_grants() {
    let sandbox =
        Sandbox::new().with_files(&["sub/.env", "sub/LICENSE", "sub/inner", "vendor/lib"]);
    let policy = format!(
        "{WRITABLE}hide = ['.env']\nprotect = ['/sub/LICENSE']
         [[dir]]\npath = 'work/sub'\nmount = '/sub'\naccess = 'write'\nhide = ['/inner']
         [[dir]]\npath = 'work'\nmount = '/again'\naccess = 'write'
         [[dir]]\npath = 'work/vendor'\nmount = '/vendor'"
    );
    sandbox
        .probe(
            &policy,
            "read /sub/.env; read /again/sub/.env; read /work/sub/inner",
        )
        .prints(&"error: NotFound\n".repeat(3));
    sandbox
        .probe(
            &policy,
            "write /sub/LICENSE x; write /again/sub/LICENSE x; write /work/vendor/lib x; mv \
             /work/sub /work/moved",
        )
        .prints(&"error: PermissionDenied\n".repeat(4));
    sandbox
        .probe(
            &policy,
            "write /sub/new one; append /again/sub/new two; read /work/sub/new",
        )
        .exits(0)
        .prints("onetwo\n");
    assert_eq!(sandbox.read("work/sub/new"), "onetwo");
}

#[test]
fn any_git_directory_is_protected_unless_the_policy_lifts_that() {
    let scripts = [
        "write .git/config x",
        "write sub/.git/config x",
        "mkdir d/.git",
        "write d/.git gitdir",
        "mkdir d/.GIT",
        "mv sub x",
        "rm .git/config",
        "symlink . d/.git",
    ];
    assert_guards(
        &[".git/config", "sub/.git/config", "d/a"],
        "",
        "PermissionDenied",
        &scripts,
    );
    let sandbox = Sandbox::new().with_files(&[".git/hooks/a"]);
    sandbox
        .probe(
            "[[dir]]\npath = 'work/.git/hooks'\nmount = '/hooks'\naccess = 'write'",
            "write a x",
        )
        .prints("error: PermissionDenied\n");
    sandbox
        .probe(
            &format!("{WRITABLE}protect = ['!.git/']"),
            "write .git/hooks/a new",
        )
        .exits(0)
        .prints("");
    assert_eq!(sandbox.read("work/.git/hooks/a"), "new");
}

#[test]
fn state_and_token_files_are_hidden_and_the_policy_is_protected_whatever_is_granted() {
    let sandbox = Sandbox::new();
    sandbox.write("secrets/token", "s3cr3t-value");
    sandbox.symlink("secrets", "current");
    std::fs::hard_link(sandbox.path("secrets/token"), sandbox.path("alias")).unwrap();
    let policy = "[[dir]]\npath = '.'\naccess = 'write'\n[token.api]\nfile = 'current/token'";
    for step in [
        "ls state",
        "read state/keys/audit.json",
        "read secrets/token",
        "read current/token",
        "read alias",
        "write secrets/token x",
        "mkdir .wasmhost-tmp-x",
    ] {
        sandbox.probe(policy, step).prints("error: NotFound\n");
    }
    for step in [
        "write task.toml x",
        "rm task.toml",
        "write x x; mv x task.toml; rm x",
        "ln task.toml x",
        "mv secrets x",
        "rm current",
    ] {
        sandbox
            .probe(policy, step)
            .prints("error: PermissionDenied\n");
    }
    sandbox
        .probe(policy, "write secrets/other x; show task.toml")
        .exits(0)
        .prints(policy);
    sandbox
        .probe("[[dir]]\npath = 'state/keys'", "")
        .exits(125)
        .says("cannot be granted");
}

#[test]
fn the_report_file_cannot_be_redirected() {
    let run = Sandbox::new()
        .probe("[[dir]]\npath = '.'\naccess = 'write'", "rm report-0.json")
        .prints("error: PermissionDenied\n");
    assert_eq!(run.report["outcome"], "exited");
}

#[cfg(target_os = "linux")]
#[test]
fn granting_the_root_does_not_grant_the_hosts_environment() {
    let sandbox = Sandbox::new().with_files(&["a"]);
    let script = format!(
        "read /proc/self/environ; read {}",
        sandbox.path("work/a").display()
    );
    sandbox
        .probe("[[dir]]\npath = '/'", &script)
        .prints("error: NotFound\na\n");
}

#[test]
fn only_naming_git_lifts_its_protection() {
    let sandbox = Sandbox::new().with_files(&["src/.git/config"]);
    let policy = format!("{WRITABLE}protect = ['/*', '!/src/', '!src/**', '!*/', '!*.git']");
    sandbox
        .probe(&policy, "write src/.git/config x; write src/a x")
        .prints("error: PermissionDenied\n");
    assert!(sandbox.has("work/src/a"));
}

#[test]
fn where_a_guarded_name_is_a_link_its_target_is_guarded_too() {
    let sandbox = Sandbox::new().with_files(&[
        "config/dev.env",
        "config/other",
        "ci/job.yml",
        "bare/config",
    ]);
    sandbox.symlink("config/dev.env", "work/.env");
    sandbox.symlink("ci", "work/.github");
    sandbox.write("work/.git", "gitdir: ./bare\n");
    let script =
        "read config/dev.env; write ci/job.yml x; write bare/config x; write config/other x";
    sandbox
        .probe(
            &format!("{WRITABLE}hide = ['.env']\nprotect = ['.github/']"),
            script,
        )
        .prints("error: NotFound\nerror: PermissionDenied\nerror: PermissionDenied\n");
    sandbox
        .probe(&format!("{WRITABLE}protect = ['!.git']"), script)
        .prints("config/dev.env\n");
}

#[cfg(target_os = "linux")]
#[test]
fn a_guest_cannot_plant_a_state_directory_for_a_later_run() {
    // The sandbox is the home directory, and has no `.cache` yet.
    let (sandbox, policy) = (Sandbox::new(), "[[dir]]\npath = '~'\naccess = 'write'");
    sandbox
        .probe(
            policy,
            "mkdir mine/wasmhost/code; symlink mine .cache; mv mine .cache; symlink mine other",
        )
        .prints(&"error: PermissionDenied\n".repeat(2));
    assert!(!sandbox.has(".cache") && sandbox.has("other"));
}

#[test]
fn no_new_link_may_point_at_what_is_hidden_or_at_git() {
    assert_guards(
        &[".env", "d/a"],
        "hide = ['.env']",
        "PermissionDenied",
        &[
            "symlink .env index.html",
            "symlink ../.env d/x",
            "symlink .git/config out.log",
        ],
    );
}

#[test]
fn a_guest_cannot_change_where_the_policys_own_paths_lead() {
    let sandbox = Sandbox::new().with_files(&["data/a"]);
    std::fs::create_dir(sandbox.path("work/sub")).unwrap();
    let script = "rmdir sub; symlink . sub; mkdir sub";
    sandbox
        .probe(
            &format!("{WRITABLE}[[dir]]\npath = 'work/sub/../data'\nmount = '/data'"),
            script,
        )
        .prints("error: PermissionDenied\n");
    sandbox.probe(WRITABLE, script).prints("");
    assert!(sandbox.path("work/sub").is_symlink());
}
