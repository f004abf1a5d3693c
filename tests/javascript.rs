//! The JavaScript guest as Node: real packages, as npm and pnpm lay them out, and what a session
//! tells it.

use crate::support::{
    WRITABLE, assert_has,
    guests::repository,
    interpreters::{run, sandbox_for},
};
use std::{
    fs,
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::LazyLock,
};
use wasmhost::{Commit, Language, Policy, Task};

/// Holds `npm` and `pnpm`: the project in `tests/packages`, as each has installed it.
static PROJECTS: LazyLock<PathBuf> = LazyLock::new(|| {
    let (source, top) = (
        repository().join("tests/packages"),
        Path::new(env!("CARGO_TARGET_TMPDIR")).join("packages"),
    );
    for manager in ["npm", "pnpm"] {
        fs::create_dir_all(top.join(manager)).unwrap();
        succeed(
            Command::new("cp")
                .arg("-R")
                .arg(source.join("."))
                .arg(top.join(manager)),
        );
    }
    let (lock, installed) = (
        fs::read(source.join("package-lock.json")).unwrap(),
        top.join("installed.json"),
    );
    if fs::read(&installed).ok().as_ref() != Some(&lock) {
        succeed(
            Command::new("npm")
                .args(["ci", "--ignore-scripts", "--no-audit"])
                .current_dir(top.join("npm")),
        );
        for args in [
            &["import"][..],
            &["install", "--frozen-lockfile", "--ignore-scripts"],
        ] {
            let mut pnpm = Command::new(top.join("npm/node_modules/.bin/pnpm"));
            pnpm.args(args)
                .env("npm_config_store_dir", top.join("store"))
                .env("CI", "true");
            succeed(pnpm.current_dir(top.join("pnpm")));
        }
        fs::write(installed, lock).unwrap();
    }
    top
});

#[track_caller]
fn succeed(command: &mut Command) -> String {
    let output = command.stdin(Stdio::null()).output().unwrap();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(output.status.success(), "{command:?}: {stdout}{stderr}");
    stdout
}

fn granting(project: &Path) -> String {
    format!(
        "limits.timeout = '15m'\n[[dir]]\npath = '{}'\nmount = '/srv/app'\n",
        project.display()
    )
}

#[test]
fn popular_packages_give_what_they_give_in_node_from_npm_and_from_pnpm() {
    let (sandbox, mut python) = (sandbox_for("js"), Command::new("python3"));
    let mut server = python
        .arg(repository().join("tests/scripts/server.py"))
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let url = BufReader::new(server.stdout.take().unwrap())
        .lines()
        .next()
        .unwrap()
        .unwrap();
    let runs = ["npm", "pnpm"].map(|manager| {
        let project = PROJECTS.join(manager);
        let node = sandbox.spawn(
            sandbox
                .tool("node")
                .arg("use.mjs")
                .env("BASE_URL", &url)
                .current_dir(&project),
        );
        let policy = format!(
            "env.BASE_URL = '{url}'\n{}[[http]]\nhost = '{url}'",
            granting(&project)
        );
        (
            node.finish(),
            sandbox
                .start(&project.join("use.mjs"), &policy, &[])
                .finish(),
        )
    });
    _ = (server.kill(), server.wait());
    for (node, ours) in runs {
        assert!(
            ours.exits(0)
                .prints(&node.exits(0).stdout)
                .denials()
                .is_empty()
        );
    }
}

#[test]
fn mocha_runs_a_suite_with_no_denial_and_fails_one_that_fails() {
    let sandbox = sandbox_for("js");
    for (manager, sum, status, says) in [
        ("npm", 2, 0, "3 passing"),
        ("pnpm", 2, 0, "3 passing"),
        ("npm", 3, 1, "1 failing"),
    ] {
        let project = PROJECTS.join(manager);
        let (mocha, policy) = (
            project.join("node_modules/mocha/bin/mocha.js"),
            granting(&project),
        );
        let run = sandbox.start(
            &mocha,
            &format!("env.SUM = '{sum}'\n{policy}"),
            &["--timeout=0".to_owned()],
        );
        let run = run.finish().exits(status);
        assert_has(&run.stdout, says);
        assert!(run.denials().is_empty(), "{run:#?}");
    }
}

#[test]
fn execa_and_cross_spawn_give_what_they_give_in_node() {
    let source = "(async () => {
        const { execa, execaSync } = await import(`${process.cwd()}/node_modules/execa/index.js`);
        const { sync } = require(`${process.cwd()}/node_modules/cross-spawn`);
        const cat = ['-e', 'process.stdin.pipe(process.stdout)'], spin = ['-e', 'for (;;);'];
        const lenient = execa({ reject: false });
        console.log([
            (await execa('node', ['-p', '6 * 7']).pipe('node', cat)).stdout,
            execaSync('node', cat, { input: 'é' }).stdout,
            (await lenient('node', ['-e', 'process.exit(3)'])).shortMessage,
            (await lenient('node', spin, { timeout: 50 })).shortMessage,
            (await lenient('node', spin, { cancelSignal: AbortSignal.timeout(50) })).isCanceled,
            (await lenient('no-such-program')).shortMessage,
            sync('node', ['-p', '1'], { encoding: 'utf8' }).stdout,
        ]);
        for await (const line of execa('node', cat, { input: 'a\\nb' })) console.log(line);
    })()";
    let (sandbox, project) = (sandbox_for("js"), PROJECTS.join("npm"));
    let node = succeed(
        sandbox
            .tool("node")
            .args(["-e", source])
            .current_dir(&project),
    );
    assert_has(&node, "'42'");
    sandbox
        .script("js", &granting(&project), source)
        .exits(0)
        .prints(&node);
}

#[test]
fn packages_are_found_in_another_grant_by_node_path_or_from_above() {
    let sandbox = sandbox_for("js");
    sandbox.write("vendor/seven/index.js", "module.exports = 7;");
    let run = |env: &str, mount: &str| {
        let policy = format!("{env}\n{WRITABLE}[[dir]]\npath = './vendor'\nmount = '{mount}'");
        sandbox.script("js", &policy, "console.log(require('seven'))")
    };
    run("", "/vendor")
        .exits(1)
        .says("Cannot find module 'seven'");
    run("env.NODE_PATH = '/absent:/vendor'", "/vendor").prints("7\n");
    run("", "/node_modules").prints("7\n");
}

#[test]
fn only_typescript_may_leave_out_the_ending_of_an_import() {
    let sandbox = sandbox_for("js");
    sandbox.write("work/one.ts", "export default 1 as number;");
    sandbox.write("work/two/index.js", "export default 2;");
    let run = |name: &str, source: &str| {
        sandbox.write(name, source);
        sandbox.start(&sandbox.path(name), WRITABLE, &[]).finish()
    };
    run(
        "work/a.ts",
        "import a from './one.js'; import b from './one'; import c from './two'; console.log(a + \
         b + c);",
    )
    .prints("4\n");
    run("work/a.mjs", "import './two';")
        .exits(1)
        .says("did you mean to import \"./two/index.js\"?");
}

#[test]
fn what_cannot_exist_is_imported_and_fails_where_it_is_used() {
    for (module, name, advice) in [
        ("http2", "connect", "no sockets; use fetch"),
        ("cluster", "fork", "use child_process"),
        ("dns/promises", "resolve4", "no sockets"),
        ("fs", "statfsSync", "lacks this part of Node"),
    ] {
        let source =
            format!("import {{ {name} }} from 'node:{module}'; console.log('imported'); {name}();");
        run("js", "", &source)
            .exits(1)
            .prints("imported\n")
            .says(advice);
    }
}

#[test]
fn local_time_is_in_the_zone_of_the_policy() {
    let source = "const start = new Date(0); console.log(start.getHours(), \
                  start.toLocaleTimeString('en-GB'))";
    run("js", "", source).prints("0 00:00:00\n");
    run("js", "env.TZ = 'Asia/Tokyo'", source).prints("9 09:00:00\n");
    run("js", "env.TZ = 'Asia/Tokio'", source).says("Asia/Tokio");
}

#[test]
fn the_home_is_the_guests_own_unless_the_policy_names_one() {
    let source = "const os = require('os'); console.log(os.homedir(), os.userInfo().homedir)";
    run("js", "", source).prints("/home/guest /home/guest\n");
    run("js", "env.HOME = '/work'", source).prints("/work /work\n");
}

#[tokio::test]
async fn an_exit_code_that_a_step_sets_is_the_sessions_until_it_is_set_back() {
    let sandbox = sandbox_for("js");
    sandbox.write("task.toml", WRITABLE);
    let (host, policy) = (
        sandbox.host(),
        Policy::load(sandbox.path("task.toml")).unwrap(),
    );
    let javascript = host.interpreter(Language::JavaScript).await.unwrap();
    for (last, code, commit) in [
        ("1", 3, Commit::Discarded),
        ("process.exitCode = 0", 0, Commit::Applied),
    ] {
        let mut session = host.open(Task::new(&javascript, &policy)).await.unwrap();
        let step = session
            .run("require('fs').writeFileSync('a', ''); process.exitCode = 3")
            .await
            .unwrap();
        assert_has(step.error.unwrap(), "process.exitCode is 3");
        assert!(session.run(last).await.unwrap().succeeded());
        let report = session.close().await;
        assert_eq!(
            (report.exit_code, report.commit),
            (Some(code), Some(commit))
        );
    }
}
