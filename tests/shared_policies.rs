//! `extends`, parameters, exclusions and a ceiling.

use crate::support::{Run, Sandbox, Server, WRITABLE, assert_has};

fn check(sandbox: &Sandbox, policy: &str, flags: &[&str]) -> Run {
    sandbox.write("task.toml", policy);
    sandbox.wasmhost(&[&["check", "--policy", "task.toml"], flags].concat())
}

#[test]
fn a_base_comes_first_and_keeps_its_own_paths() {
    let sandbox = Sandbox::new();
    sandbox.write("org/data/a", "from the base");
    let root =
        "limits = { memory = '1MiB', timeout = '9s' }\n[[dir]]\npath = './data'\nhide = ['key']";
    sandbox.write(
        "org/root.toml",
        format!("\u{feff}{}", root.replace('\n', "\r\n")),
    );
    sandbox.write("org/base.toml", "extends = 'root.toml'\nenv.A = 'base'");
    let policy = format!(
        "extends = ['org/base.toml', 'org/../org/root.toml']\nlimits.memory = '64MiB'\n{WRITABLE}"
    );
    sandbox
        .probe(&policy, "read a; write /work/b x")
        .prints("from the base\n");
    assert_eq!(sandbox.read("work/b"), "x");

    let checked = check(&sandbox, &policy, &["--json"]).exits(0).result();
    let limits = &checked["policy"]["limits"];
    assert_eq!([&limits["memory"], &limits["timeout"]], ["64MiB", "9s"]);
    assert_eq!(
        checked["policy"]["dir"][0]["hide"],
        serde_json::json!(["key"])
    );
    let said = check(&sandbox, &policy, &[]).stdout;
    assert_has(
        &said,
        "org/root.toml:\n  - line 1: limits.timeout\n  - line 3: [[dir]] ./data\n",
    );
    assert_has(
        &said,
        "From task.toml:\n  - line 2: limits.memory\n  - line 4: [[dir]]",
    );
}

#[test]
fn a_cycle_a_missing_file_and_a_mistake_are_located() {
    let sandbox = Sandbox::new();
    sandbox.write("a.toml", "# A\nextends = ['link.toml']");
    sandbox.symlink("task.toml", "link.toml");
    sandbox.write("b.toml", "\n\nlimits.memroy = '1GiB'");
    for (policy, place, why) in [
        ("extends = ['a.toml']", "a.toml:2:12]", "makes a cycle"),
        (
            "\nextends = ['absent.toml']",
            "[task.toml:2:12]",
            "absent.toml",
        ),
        ("extends = [1]", "[task.toml:1:12]", "must be a string"),
        (
            "extends = ['b.toml']\nlimits.timeout = '1s'",
            "b.toml:3:8]",
            "did you mean `memory`?",
        ),
    ] {
        check(&sandbox, policy, &[])
            .exits(125)
            .says(place)
            .says(why);
    }
}

#[test]
fn a_file_that_is_no_policy_is_not_quoted() {
    let sandbox = Sandbox::new();
    for text in ["\ns3cret", "\ntoken = 's3cret'", "\nKEY_s3cret = 's3cret'"] {
        sandbox.write("key", text);
        let run = check(&sandbox, "extends = 'key'", &[])
            .exits(125)
            .says("is no policy, at line 2");
        assert!(!run.stderr.contains("s3cret"), "{}", run.stderr);
    }
}

#[test]
fn what_a_ceiling_guards_without_naming_it_stays_guarded() {
    let sandbox = Sandbox::new().with_files(&["config/dev.env", "v1/a"]);
    sandbox.symlink("config/dev.env", "work/.env");
    sandbox.symlink("v1", "work/current");
    let ceiling = format!(
        "packages.lock = 'work/lock'\n{WRITABLE}hide = ['.env']\n[[dir]]\npath = 'work/current'"
    );
    sandbox.write("ceiling.toml", ceiling);
    let policy = format!("{WRITABLE}hide = ['**/.env']\n[[dir]]\npath = 'work/v1'");
    for script in ["read config/dev.env", "write lock x", "rm current"] {
        sandbox
            .probe_with(&["--ceiling", "ceiling.toml"], &policy, script)
            .says("wasmhost: denied");
        assert!(
            sandbox
                .probe(&format!("changes.commit = 'never'\n{policy}"), script)
                .denials()
                .is_empty()
        );
    }
}

#[test]
fn the_hooks_of_a_ceilings_repository_stay_protected() {
    let sandbox = Sandbox::new().with_files(&["pre-commit"]);
    let script = "git init -q repo && git -C repo config core.hooksPath \"$PWD/work\"";
    assert!(
        sandbox
            .tool("sh")
            .args(["-c", script])
            .status()
            .unwrap()
            .success()
    );
    sandbox.write(
        "ceiling.toml",
        format!("{WRITABLE}[[dir]]\npath = 'repo'\naccess = 'write'"),
    );
    let write = |flags| {
        sandbox
            .probe_with(flags, WRITABLE, "write pre-commit x")
            .denials()
            .len()
    };
    assert_eq!([write(&["--ceiling", "ceiling.toml"]), write(&[])], [1, 0]);
}

#[test]
fn a_ceiling_cannot_be_got_round_by_a_second_grant_or_by_a_person() {
    let sandbox = Sandbox::new();
    let (asks, rule) = (
        "approval.on_denied = 'ask'\n",
        "[[http]]\nhost = 'a.test'\npaths = ['/**', '!/keys/**']\n",
    );
    sandbox.write("ceiling.toml", format!("{asks}{rule}{WRITABLE}"));
    let flags = ["--ceiling", "ceiling.toml"];
    check(&sandbox, &format!("{asks}{rule}{WRITABLE}"), &flags).exits(0);
    assert_has(
        check(&sandbox, asks, &flags).exits(126).stdout,
        "a person could get round",
    );
    let twice = format!(
        "{WRITABLE}protect = ['!.git/']\n[[dir]]\npath = 'work'\nmount = '/b'\ngit = 'commit'"
    );
    assert_has(
        check(&sandbox, &twice, &flags).exits(126).stdout,
        "git = \"commit\"",
    );
}

#[test]
fn each_file_of_a_policy_and_of_its_ceiling_is_protected() {
    let sandbox = Sandbox::new();
    let grant = "[[dir]]\npath = '.'\nmount = '/work'\naccess = 'write'";
    sandbox.write("work/base.toml", "extends = 'root.toml'");
    sandbox.write("work/root.toml", grant);
    sandbox.write(
        "work/ceiling.toml",
        format!("token.t.file = 'key'\n{grant}"),
    );
    sandbox.write("work/key", "the ceiling's secret");
    let run = |script| {
        sandbox.probe_with(
            &["--ceiling", "work/ceiling.toml"],
            "extends = 'work/base.toml'",
            script,
        )
    };
    for script in [
        "write base.toml x",
        "write root.toml x",
        "write ceiling.toml x",
        "read key",
    ] {
        run(script).says("denied");
    }
    run("write other.toml x");
    assert!(sandbox.has("work/other.toml"));
}

#[test]
fn a_parameter_is_filled_in_where_it_is_declared_and_nowhere_else() {
    let sandbox = Sandbox::new().with_files(&["a"]);
    sandbox.write("org/data/b", "b");
    let base = "[parameters]\nworkspace = { default = './data' }\nnote = {}
[env]\nNOTE = '<${note}> ${HOME}'\n[[dir]]\npath = '${workspace}'\nmount = '/work'";
    sandbox.write("org/base.toml", base);
    let (policy, note) = (
        "extends = 'org/base.toml'",
        "note='\n[[http]]\nhost = \"${workspace}\"",
    );
    let in_force = check(&sandbox, policy, &["--json", "--set", note])
        .exits(0)
        .result();
    assert_eq!(
        in_force["policy"]["env"]["NOTE"],
        format!("<{}> ${{HOME}}", &note[5..])
    );
    assert_eq!(in_force["policy"]["http"], serde_json::json!([]));

    // A default starts at its own file, and a given path where the caller is.
    sandbox
        .probe_with(&["--set", "note="], policy, "read b")
        .prints("b\n");
    sandbox
        .probe_with(
            &["--set", "note=", "--set", "workspace=work"],
            policy,
            "read a",
        )
        .prints("a\n");
    check(&sandbox, policy, &[])
        .exits(125)
        .says("base.toml:3:8]")
        .says("--set note=VALUE");
    check(&sandbox, policy, &["--set", "noet=a"])
        .exits(125)
        .says("did you mean `note`?");
}

#[test]
fn a_parameters_value_widens_nothing_around_it() {
    let sandbox = Sandbox::new().with_files(&["../.work/a"]);
    for (rule, wider) in [
        (
            "http = { host = '${x}.example.org' }",
            &["*", "evil.test/", "evil.test#", ""][..],
        ),
        (
            "http = { host = 'a.test', paths = ['/repos/${x}/**'] }",
            &["*", "**", "..", "", "%2e"],
        ),
        ("http = { host = 'a.test', push = ['${x}'] }", &["*"]),
        (
            "http = { host = 'a.test', push = ['${x}*'] }",
            &[" ", "refs/heads/"],
        ),
        (
            "http = { host = 'a.test', paths = ['/${x}/**'] }",
            &[" ", "a "],
        ),
        ("dir = { path = './.${x}' }", &["./other"]),
        ("mcp.s.command = ['./${x}']", &["../../bin/echo"]),
        ("mcp.s.command = ['tools${x}']", &["/../../bin/echo"]),
        ("packages.python = ['acme-${x}==1.0']", &["x>=0,!=2,"]),
        ("dir = { path = './${x}' }", &["..", "work/../..", "", "."]),
        ("dir = { path = '.', hide = ['*', '${x}'] }", &["!key"]),
        (
            "mcp.s.url = 'https://${x}.example.org'",
            &["evil.test/", "evil.test?"],
        ),
    ] {
        let policy = format!("parameters.x = {{}}\n{rule}");
        check(&sandbox, &policy, &["--offline", "--set", "x=work"]).exits(0);
        for value in wider {
            let refused = check(
                &sandbox,
                &policy,
                &["--offline", "--set", &format!("x={value}")],
            );
            refused
                .exits(125)
                .says("the parameter `x` cannot be")
                .says("[task.toml:2:");
        }
    }
}

#[test]
fn an_excluded_path_is_refused_however_it_is_spelt() {
    let (sandbox, server) = (Sandbox::new(), Server::ok());
    for paths in ["'/a/**', '!/a/keys/**'", "'!/a/keys/**'"] {
        let policy = format!(
            "approval.on_denied = 'ask'\n{}paths = [{paths}]",
            server.rule()
        );
        let get = |path| {
            sandbox.probe_with(
                &["--approver", "true"],
                &policy,
                &format!("http GET {}", server.url(path)),
            )
        };
        get("/a/keyring").prints("200 ok\n");
        for path in [
            "/a/keys",
            "/a/keys/1",
            "/a/KEYS/1",
            "/a/%6beys",
            "/a/keys%2F1",
            "/a//keys;x/1",
        ] {
            let refused = get(path).says("which it excludes");
            assert!(refused.denials()[0]["fix"].is_null());
        }
    }
    assert_eq!(server.requests().len(), 2);
}

#[test]
fn a_ceiling_refuses_a_wider_policy_before_anything_runs() {
    let sandbox = Sandbox::new().with_files(&["sub/a", "../other/a"]);
    sandbox.write("ceiling.toml", format!("{WRITABLE}hide = ['.env']"));
    sandbox.symlink("../other", "work/link");
    sandbox.write_program("issue", "touch was-run; echo secret");
    let grant = |path: &str| format!("[[dir]]\npath = '{path}'\nhide = ['*.pem', '.env']\n");
    let flags = ["--ceiling", "ceiling.toml"];
    sandbox
        .probe_with(&flags, &grant("work/sub"), "read a")
        .prints("sub/a\n");
    for (policy, why) in [
        (grant("other"), "no [[dir]] of the ceiling holds it"),
        (grant("work/link"), "no [[dir]] of the ceiling holds it"),
        (WRITABLE.to_owned(), "the ceiling's `hide` has \".env\""),
        (
            "limits.timeout = '2m'".to_owned(),
            "limits.timeout of 2m: the ceiling's is 60s",
        ),
        ("token.t.command = ['./issue']".to_owned(), "token.t"),
        ("mcp.s.command = ['./issue']".to_owned(), "mcp.s"),
    ] {
        sandbox
            .probe_with(&flags, &policy, "print ran")
            .exits(125)
            .prints("")
            .says(why);
        assert_has(check(&sandbox, &policy, &flags).exits(126).stdout, why);
        sandbox
            .wasmhost(&["mcp", "-p", "task.toml", flags[0], flags[1]])
            .exits(125)
            .says(why);
    }
    assert!(!sandbox.has("was-run"));

    // A flag cannot lift the ceiling that the environment sets.
    sandbox.write("lax.toml", grant("other"));
    sandbox
        .probe_with(&["--ceiling", "lax.toml"], &grant("other"), "read a")
        .prints("../other/a\n");
    let sandbox = sandbox.with_env("WASMHOST_CEILING", "ceiling.toml");
    sandbox
        .probe_with(&["--ceiling", "lax.toml"], &grant("other"), "read a")
        .exits(125)
        .says("its ceiling");
    let sandbox = sandbox.with_env("WASMHOST_CEILING", "absent.toml");
    sandbox
        .probe("", "print ran")
        .exits(125)
        .says("the ceiling cannot be used");
}
