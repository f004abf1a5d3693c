//! The guest's `pip`, `venv`, `npm` and `npx`, as an agent types them.

use crate::support::{
    Sandbox, Server, WRITABLE, assert_has,
    interpreters::sandbox_for,
    packages::{sdist, succeed},
    registry::Registry,
    tree::snapshot,
};
use serde_json::json;

const ALLOW: &str = "packages.on_install = 'allow'\n";

#[test]
fn pip_installs_lists_upgrades_and_uninstalls_for_one_session() {
    let registry = Registry::usual();
    let sandbox = registry.sandbox();
    sandbox.write(
        "work/requirements.txt",
        "\u{feff}# pinned\r\n-r more.txt\r\nabsent; os_name == 'nt'\r\n",
    );
    sandbox.write("work/more.txt", "Lib == 1.0  # old\n");
    let policy = format!("{ALLOW}{WRITABLE}");
    let line = "set -e; pip install -q -U pip -r requirements.txt; python -m pip install app | tail -1
        pip freeze; pip install app; pip3 install -q --upgrade lib; pip list | grep lib\\ ; pip check
        pip show app | grep Requires; pip uninstall -y lib; ! pip check; ! python -c 'import lib' 2> /dev/null";
    let run = sandbox.bash(&policy, line).exits(0).prints(
        "Successfully installed app-1.0\napp==1.0\nlib==1.0\nRequirement already satisfied: app\nlib                2.0\n\
         No broken requirements found.\nRequires: lib\nSuccessfully uninstalled lib-2.0\n\
         app 1.0 requires lib, which is not satisfied.\n",
    );
    assert!(
        run.denials().is_empty() && run.report["changes"] == json!([]),
        "{run:#?}"
    );
    sandbox.bash(&policy, "pip freeze").exits(0).prints("");
    sandbox
        .bash(&policy, "pip install absent")
        .exits(1)
        .says("the registry has no release of absent");
    sandbox
        .bash(&policy, "pip install --target x lib")
        .exits(2)
        .says("does not take: --target");
}

#[test]
fn a_project_installs_in_an_environment_that_is_never_committed() {
    let registry = Registry::usual();
    let sandbox = registry.sandbox();
    sandbox.write(
        "work/src/mine.py",
        "import lib\ndef main(): print('mine', lib.VERSION)",
    );
    sandbox.write(
        "work/pyproject.toml",
        "[project]\nname = 'mine'\nversion = '1'\ndependencies = ['lib']\nscripts.mine = 'mine:main'
        optional-dependencies = { test = ['other'], dev = ['mine[test]'] }",
    );
    let before = snapshot(&sandbox.path("work"));
    let line = "set -e; python -m venv .venv; .venv/bin/pip install -q -e '.[dev]'; .venv/bin/mine
        . .venv/bin/activate; which python; python -c 'import mine; print(mine.__file__)'; deactivate; which pip";
    for grant in [WRITABLE, "[[dir]]\npath = './work'"] {
        sandbox
            .bash(
                &format!("packages.python = ['lib', 'other']\n{grant}"),
                line,
            )
            .exits(0)
            .prints("mine 2.0\n/work/.venv/bin/python\n/work/src/mine.py\n/usr/local/bin/pip\n")
            .says("is only put on the path");
    }
    assert_eq!(snapshot(&sandbox.path("work")), before);
    sandbox
        .bash(&format!("packages.python = ['lib']\n{WRITABLE}"), line)
        .exits(1)
        .says("python = [\"lib\", \"other\"]");
}

#[test]
fn npm_installs_a_projects_packages_for_one_session_and_runs_its_scripts() {
    let registry = Registry::usual();
    let sandbox = registry.sandbox();
    let scripts = json!({ "pretest": "node -p 'require(\"lib\")'", "test": "./node_modules/.bin/app", "bad": "exit 3" });
    let manifest = json!({ "scripts": scripts, "devDependencies": { "app": "^1", "lib": "*" } });
    sandbox.write("work/package.json", manifest.to_string());
    sandbox.write(
        "work/package-lock.json",
        r#"{"packages": {"node_modules/lib": {"version": "1.0.0"}}}"#,
    );
    let line = "npm ci -s && npm test -s -- 'a b' && npx other --flag && npm i -s other && npm ls && npm run -s bad";
    let run = sandbox
        .bash(
            &format!("{ALLOW}changes.commit = 'always'\n{WRITABLE}"),
            line,
        )
        .exits(3);
    assert!(run.denials().is_empty(), "{run:#?}");
    run.prints("1.0.0\napp runs a b\nother runs --flag\n/work\n├── app@1.0.0\n├── lib@1.0.0\n└── other@1.0.0\n");
    assert_has(sandbox.read("work/package.json"), "\"other\": \"^1.0.0\"");
    assert!(!sandbox.has("work/node_modules"));

    let line = "npm install -s && npm test -s";
    sandbox
        .bash(
            &format!("packages.npm = ['app', 'other']\n{WRITABLE}"),
            line,
        )
        .prints("2.0.0\napp runs\n");
    sandbox.write(
        "work/node_modules/lib/package.json",
        r#"{"version": "9.0.0"}"#,
    );
    sandbox.write("work/node_modules/lib/index.js", "module.exports = 'own'");
    let run = sandbox
        .bash(&format!("{ALLOW}{WRITABLE}"), line)
        .prints("own\napp runs\n");
    assert_eq!(run.report["changes"], json!([]));
}

#[test]
fn a_link_for_the_session_opens_nothing_that_the_policy_closes() {
    let registry = Registry::usual();
    let sandbox = registry.sandbox().with_files(&[".env", "kept"]);
    let source = format!(
        "import os
from wit_world.imports import installs
for path, target, mode in (('a', '/work/.env', 'r'), ('b', '/work/kept', 'w'), ('c', {:?}, 'r'), ('d', '/work/kept', 'r')):
    installs.shortcut(f'/work/{{path}}', target)
    try: print(open(path, mode).read())
    except OSError as error: print(type(error).__name__)
for path in ('/work/kept', '/work/.env', '/etc/passwd'):
    try: installs.shortcut(path, '/tmp')
    except Exception as error: print(error.value)
os.mkdir('new'); installs.shortcut('/work/new/link', '/tmp'); os.rename('new', 'moved')",
        sandbox.path("task.toml")
    );
    sandbox
        .script("py", &format!("{WRITABLE}hide = ['.env']\nprotect = ['kept']"), &source)
        .prints("FileNotFoundError\nPermissionError\nFileNotFoundError\nkept\nexist\nno-entry\nno-entry\n");
    assert_eq!(
        Vec::from_iter(snapshot(&sandbox.path("work")).into_keys()),
        [".env", "kept", "moved"]
    );
}

/// With this machine's own settings for its registries, and the store that all tests share.
fn with_real_registries() -> Sandbox {
    let [_, _, sandbox] = ["py", "js", "sh"].map(sandbox_for);
    let others = std::env::vars().filter(|(name, _)| !name.starts_with("WASMHOST_"));
    others.fold(sandbox, |sandbox, (name, value)| {
        sandbox.with_env(&name, value)
    })
}

#[test]
fn a_real_project_is_built_and_tested_as_its_readme_says() {
    let sandbox = with_real_registries();
    let mut tar = sandbox.tool("tar");
    // Root's tar would give the files to the archive's owner, which no other user's does.
    tar.arg("--no-same-owner");
    succeed(
        tar.args(["-x", "--strip-components=1", "-C", "work", "-f"])
            .arg(sdist("toolz", "1.2.0")),
    );
    let policy = format!("{ALLOW}packages.min_age = '0s'\n{WRITABLE}");
    let run = sandbox
        .bash(&policy, "pip install -q -e . pytest==9.2.0 && pytest -q")
        .exits(0);
    assert!(run.denials().is_empty(), "{run:#?}");
    assert_has(run.stdout, "193 passed");
}

#[test]
fn a_declared_copy_of_a_bundled_package_is_the_one_used_and_reaches_the_host() {
    let (sandbox, server) = (with_real_registries(), Server::ok());
    let policy = format!(
        "packages.python = ['requests==2.31.0', 'urllib3==2.2.1']\n{}",
        server.rule()
    );
    let source = format!(
        "import importlib.metadata, requests, urllib3
print(requests.__version__, importlib.metadata.version('urllib3'), requests.get('{}').text)",
        server.url("/")
    );
    let sandbox = sandbox
        .with_env("NO_PROXY", "localhost")
        .with_env("no_proxy", "localhost");
    sandbox
        .script("py", &policy, &source)
        .prints("2.31.0 2.2.1 ok\n");
}

#[test]
fn real_commands_find_their_own_files_and_none_of_the_sandboxs() {
    let sandbox = with_real_registries();
    sandbox.write(
        "work/a.py",
        "import json; print(json.dumps(open('a.js').read()))",
    );
    sandbox.write("work/a.js", "a( 1 )");
    let policy = format!(
        "packages = {{ python = ['coverage==7.18.0'], npm = ['prettier@3.6.2', 'mocha@10.8.2'] }}\n{WRITABLE}"
    );
    sandbox
        .bash(
            &policy,
            "prettier a.js && coverage run a.py && coverage report --format=total",
        )
        .prints("a(1);\n\"a( 1 )\"\n100\n");
    sandbox.write("work/test/a.js", "it('runs', () => {})");
    assert_has(sandbox.bash(&policy, "mocha").exits(0).stdout, "1 passing");
}
