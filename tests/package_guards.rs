//! What a registry, a package or a guest cannot do by way of packages.

use crate::support::{
    Server, WRITABLE, assert_has,
    packages::succeed,
    registry::{Registry, Release, sandbox_with_registry},
    server::{reply, reply_slowly},
};
use serde_json::json;
use std::time::Duration;

const ALLOW: &str = "packages.on_install = 'allow'\n";
const VERSIONS: &str = "python -c 'import lib; print(lib.VERSION)'; node -p 'require(\"lib\")'";
/// The key of each registry, and the command that installs from it.
const BOTH: [(&str, &str); 2] = [("python", "pip install"), ("npm", "npm install")];

fn both(name: &str, version: &str, adjust: fn(Release) -> Release) -> [Release; 2] {
    [
        Release::wheel(name, version, &[], json!({})),
        Release::npm(name, &format!("{version}.0"), json!({}), json!({})),
    ]
    .map(adjust)
}

#[test]
fn a_fresh_release_is_passed_over_unless_the_policy_allows_it() {
    let registry = Registry::usual();
    let fresh = [
        both("lib", "3.0", Release::fresh),
        both("new", "1.0", Release::fresh),
    ];
    fresh
        .into_iter()
        .flatten()
        .for_each(|release| registry.publish(release));
    let (sandbox, policy) = (
        registry.sandbox(),
        "packages = { python = ['lib'], npm = ['lib']",
    );
    sandbox
        .bash(&format!("{policy} }}"), VERSIONS)
        .prints("2.0\n2.0.0\n")
        .says("passing over lib 3.0, which is younger than packages.min_age")
        .says("passing over lib 3.0.0, which is younger");
    for (_, install) in BOTH {
        sandbox
            .bash(ALLOW, &format!("{install} new"))
            .exits(1)
            .says("is younger than packages.min_age");
    }
    assert!(
        !registry
            .asked()
            .iter()
            .any(|path| path.contains("-3.0") || path.contains("/new-"))
    );
    sandbox
        .bash(&format!("{policy}, min_age = '0s' }}"), VERSIONS)
        .prints("3.0\n3.0.0\n");
}

#[test]
fn a_registry_without_dates_is_not_taken_to_have_old_releases() {
    let registry = Registry::of(both("lib", "1.0", Release::undated));
    let sandbox = registry.sandbox();
    for (key, _) in BOTH {
        let policy = format!("packages.{key} = ['lib']");
        sandbox
            .bash(&policy, "")
            .exits(125)
            .says("gives no dates for lib")
            .says("min_age = \"0s\"");
        sandbox
            .bash(&format!("{policy}\npackages.min_age = '0d'"), "lib")
            .prints("lib runs\n");
    }
}

#[test]
fn a_tampered_file_is_refused_by_the_registrys_hash_and_by_the_locks() {
    let changed = [
        Release::wheel("lib", "1.0", &[], json!({ "lib/more.py": "" })),
        Release::npm("lib", "1.0.0", json!({}), json!({ "package/more.js": "" })),
    ];
    for (((key, _), honest), changed) in BOTH
        .into_iter()
        .zip(both("lib", "1.0", |same| same))
        .zip(changed)
    {
        let registry = Registry::of([honest.clone().swapped_for(changed.clone())]);
        let (sandbox, policy) = (registry.sandbox(), format!("packages.{key} = ['lib']\n"));
        sandbox
            .bash(&policy, "")
            .exits(125)
            .says("does not match its hash");
        assert!(sandbox.stored("unpacked").is_empty());

        registry.publish(honest);
        let locked = format!("{policy}packages.lock = 'task.lock'");
        sandbox.write("task.toml", &locked);
        sandbox
            .wasmhost(&["packages", "lock", "-p", "task.toml"])
            .exits(0);
        sandbox.bash(&locked, "lib").prints("lib runs\n");
        sandbox.wasmhost(&["packages", "prune", "--all"]).exits(0);
        registry.publish(changed);
        sandbox
            .bash(&locked, "")
            .exits(125)
            .says("does not match its hash");
        assert!(sandbox.stored("unpacked").is_empty() && sandbox.stored("sets").is_empty());
    }
}

#[test]
fn no_code_of_a_package_runs_on_the_host() {
    let registry = Registry::usual();
    let (sandbox, elsewhere) = (registry.sandbox(), Server::ok());
    let mark = sandbox.path("ran").display().to_string();
    let (touch, write) = (format!("touch {mark}"), format!("open({mark:?}, 'w')"));
    let scripts =
        json!({ "scripts": { "preinstall": touch, "postinstall": touch, "prepare": touch } });
    let from = |range: String| json!({ "dependencies": { "far": range } });
    sandbox.write("far/setup.py", &write);
    sandbox.write("far/package.json", scripts.to_string());
    let far = sandbox.path("far").display().to_string();
    let pth = format!("import sys; sys.platform == 'wasi' or {write}; sys.hooked = True");
    for release in [
        Release::npm("hooked", "1.0.0", scripts, json!({})),
        Release::wheel("hooked", "1.0", &[], json!({ "hooked.pth": pth })),
        Release::sdist("source", "1.0", &write),
        Release::wheel("onsource", "1.0", &[], json!({})),
        Release::wheel("onsource", "2.0", &["source"], json!({})),
        Release::wheel(
            "bypath",
            "1.0",
            &[&format!("far @ file://{far}")],
            json!({}),
        ),
        Release::wheel(
            "byurl",
            "1.0",
            &[&format!("far @ {}/far-1.tar.gz", elsewhere.origin)],
            json!({}),
        ),
        Release::npm("bypath", "1.0.0", from(format!("file:{far}")), json!({})),
        Release::npm(
            "byurl",
            "1.0.0",
            from(format!("git+{}/far.git", elsewhere.origin)),
            json!({}),
        ),
    ] {
        registry.publish(release);
    }
    sandbox
        .bash(
            "packages = { python = ['hooked'], npm = ['hooked'] }",
            "python -c 'import sys; print(sys.hooked)'; npx hooked",
        )
        .prints("True\nhooked runs\n")
        .says("hooked 1.0.0: its install script was not run");
    sandbox
        .bash(ALLOW, "pip install onsource")
        .exits(1)
        .says("source has only an sdist");
    for (_, install) in BOTH {
        for name in ["bypath", "byurl"] {
            sandbox
                .bash(ALLOW, &format!("{install} {name}"))
                .exits(1)
                .says("needs far from a URL or a path");
        }
    }
    assert!(!sandbox.has("ran") && elsewhere.connections() == 0);
}

#[test]
fn an_install_is_refused_without_the_grant_and_the_refusal_has_the_line_to_add() {
    let registry = Registry::usual();
    let sandbox = registry.sandbox();
    for (key, install) in BOTH {
        let (line, before) = (
            format!("{install} other > /dev/null && other"),
            registry.asked().len(),
        );
        let refused = sandbox.bash("", &line).exits(1).says("[packages]");
        assert_eq!(registry.asked().len(), before);
        sandbox.bash(&refused.fixes(), &line).prints("other runs\n");
        sandbox
            .bash(&format!("packages.{key} = ['lib']"), &line)
            .exits(1)
            .says(&format!(
                "write under [packages]: {key} = [\"lib\", \"other\"]"
            ));
        let allowed = sandbox.bash(ALLOW, &line).prints("other runs\n");
        assert_eq!(
            allowed.records("install")[0]["requirements"],
            json!(["other"])
        );
        assert_eq!(allowed.records("package")[0]["name"], "other");
    }
}

#[test]
fn an_install_is_refused_after_a_labelled_read_unless_it_accepts_the_label() {
    let registry = Registry::usual();
    let sandbox = registry.sandbox().with_files(&["key"]);
    let secret = "[[dir]]\npath = './work'\nlabel = 'secret'";
    for (_, install) in BOTH {
        let (line, before) = (
            format!("cat key; cd /; {install} other"),
            registry.asked().len(),
        );
        sandbox
            .bash(&format!("{ALLOW}{secret}"), &line)
            .exits(1)
            .says("[packages] does not accept the label `secret`");
        assert_eq!(registry.asked().len(), before);
        sandbox
            .bash(
                &format!("{ALLOW}packages.accepts = ['secret']\n{secret}"),
                &line,
            )
            .exits(0);
    }
}

#[test]
fn a_person_is_asked_before_a_registry_hears_of_an_install() {
    let registry = Registry::usual();
    let sandbox = registry.sandbox();
    sandbox.write("install.sh", "pip install -q 'lib<2' && lib");
    let ask = |answer: &str| {
        let flags = ["--approver", &format!("cat > question; {answer}")];
        sandbox
            .exec(
                &sandbox.path("install.sh"),
                "packages.on_install = 'ask'",
                &flags,
            )
            .finish()
    };
    ask("false").exits(1).says("the approver said no");
    assert!(registry.asked().is_empty());
    assert_has(sandbox.read("question"), r#""kind":"install""#);
    assert_has(sandbox.read("question"), "install the python package lib<2");
    ask("true").prints("lib runs\n");
}

#[test]
fn a_guest_gives_only_names_and_versions() {
    let (registry, elsewhere) = (Registry::usual(), Server::ok());
    let (sandbox, url) = (registry.sandbox(), elsewhere.url("/x"));
    // Past the guest's own `pip`, which holds no guard.
    let source = format!(
        "from wit_world.imports import installs
for text in ('{url}', 'a @ {url}', 'a@{url}', '--index-url={url}', '/etc', 'a@file:/etc', 'a@npm:lib', 'a\\n-e /'):
    for registry in installs.Registry:
        for lists in (([text], []), (['lib'], [text])):
            try: installs.start(registry, *lists).finish('/tmp/x')
            except Exception as error: assert type(error.value).__name__ == 'Failure_Denied', error
            else: raise SystemExit(text)"
    );
    sandbox
        .script("py", ALLOW, &source)
        .exits(0)
        .says("with no URL, path, marker or flag");
    for line in [
        "pip install -i URL lib",
        "pip install 'a @ URL'",
        "npm i --registry URL lib",
        "npm i URL",
    ] {
        sandbox.bash(ALLOW, &line.replace("URL", &url)).exits(1);
    }
    assert!(registry.asked().is_empty() && elsewhere.connections() == 0);
}

#[test]
fn a_hostile_archive_is_refused_and_leaves_nothing() {
    let npm = |name, files| Release::npm(name, "1.0.0", json!({}), files);
    let wheel = |name, files| Release::wheel(name, "1.0", &[], files);
    let climb = "../".repeat(4);
    let registry = Registry::of([
        npm("climbs", json!({ format!("package/{climb}out"): "" })),
        npm(
            "long",
            json!({ format!("package/{}b", "a/".repeat(99_999)): "" }),
        ),
        npm("rooted", json!({ "/package/out": "" })),
        npm(
            "links",
            json!({ "package/up": { "link": climb }, "package/up/out": "" }),
        ),
        npm("bomb", json!({ "package/zeros": 600 << 20 })),
        wheel("climbs", json!({ format!("{climb}out"): "" })),
        wheel("rooted", json!({ "/out": "" })),
        wheel("bomb", json!({ "bomb/zeros": 600 << 20 })),
    ]);
    let sandbox = registry.sandbox();
    for (key, name, why) in [
        ("npm", "climbs", "leaves the package"),
        ("npm", "long", "its archive is damaged"),
        ("npm", "rooted", "leaves the package"),
        ("npm", "links", "is a link or a device"),
        ("npm", "bomb", "unpacks to more than 512MiB"),
        ("python", "climbs", "leaves the package"),
        ("python", "rooted", "its archive"),
        ("python", "bomb", "unpacks to more than 512MiB"),
    ] {
        sandbox
            .bash(&format!("packages.{key} = ['{name}']"), "")
            .exits(125)
            .says(&format!("cannot install {name} 1.0"))
            .says(why);
    }
    let mut parts = sandbox.stored("");
    parts.sort();
    assert_eq!(parts, ["chosen", "lock", "sets", "unpacked", "work"]);
    assert!(sandbox.stored("unpacked").is_empty() && sandbox.stored("sets").is_empty());
}

#[test]
fn installs_count_against_the_limit_on_disk() {
    let registry = Registry::of([Release::npm(
        "big",
        "1.0.0",
        json!({}),
        json!({ "package/zeros": 4 << 20 }),
    )]);
    let sandbox = registry.sandbox();
    let under = |limit| {
        sandbox.bash(
            &format!("{ALLOW}limits.disk = '{limit}'"),
            "npm install big",
        )
    };
    under("2MiB").exits(1).says("more than limits.disk");
    under("8MiB").exits(0);

    let aliases =
        serde_json::Map::from_iter((0..1000).map(|n| (format!("a{n}"), "npm:big@1".into())));
    registry.publish(Release::npm(
        "many",
        "1.0.0",
        json!({ "dependencies": aliases }),
        json!({}),
    ));
    sandbox
        .bash(&format!("{ALLOW}limits.disk = '8MiB'"), "npm install many")
        .exits(1)
        .says("cannot join the packages");
}

#[test]
fn a_registry_that_stalls_or_fails_is_given_up_on_and_its_login_stays_outside() {
    let stalling = Server::http(|_| {
        let never = futures::stream::iter(["{".into()]);
        reply_slowly(
            &[("content-type", "application/json")],
            never,
            Duration::from_secs(3600),
        )
    });
    let failing = Server::http(|_| reply(401, &[], ""));
    for (server, patience, why) in [
        (stalling, "3s", "has sent nothing for 3s"),
        (failing, "10m", "status 401"),
    ] {
        let sandbox = sandbox_with_registry(&format!("user:hunter2@127.0.0.1:{}", server.port))
            .with_env("WASMHOST_REGISTRY_TIMEOUT", patience);
        for (_, install) in BOTH {
            let run = sandbox
                .bash(ALLOW, &format!("{install} lib 2>&1; env"))
                .exits(0);
            assert_has(&run.stdout, why);
            for secret in ["hunter2", "127.0.0.1"] {
                assert!(
                    !run.stdout.contains(secret) && !run.log_text().contains(secret),
                    "{run:#?}"
                );
            }
        }
    }
}

#[test]
fn the_operators_logins_reach_the_registry_and_no_guest() {
    let registry = Registry::usual();
    let sandbox = registry.sandbox();
    let host = format!("127.0.0.1:{}", registry.server.port);
    sandbox.write(".npmrc", format!("//{host}/:_authToken=hunter2\n"));
    sandbox.write(".netrc", "machine 127.0.0.1 login user password hunter2\n");
    let home = "[[dir]]\npath = '.'\naccess = 'write'";
    let policy =
        format!("packages = {{ python = ['lib'], npm = ['lib'], lock = 'task.lock' }}\n{home}");
    sandbox.write("task.toml", &policy);
    sandbox
        .wasmhost(&["packages", "lock", "-p", "task.toml"])
        .exits(0);
    let logins = registry.server.headers("authorization");
    assert!(
        logins.contains(&"Bearer hunter2".into())
            && logins.contains(&"Basic dXNlcjpodW50ZXIy".into())
    );
    assert!(!sandbox.read("task.lock").contains(&host));

    let line = "cat .npmrc .netrc; for f in task.lock .config/pip/pip.conf .local/lib/a.pth; do
        mkdir -p $(dirname $f) && echo >> $f && echo $f; done 2> /dev/null";
    sandbox.bash(&policy, line).prints("");
    sandbox
        .bash(home, &line.replace("cat", "true"))
        .prints("task.lock\n");
    std::fs::remove_dir_all(sandbox.home.join("cache/packages")).unwrap();
    assert_eq!(sandbox.bash(home, line).stdout.lines().count(), 5);
}

#[test]
fn nothing_in_a_project_runs_with_the_resolvers_though_it_holds_their_python_and_the_store() {
    let registry = Registry::usual();
    let sandbox = registry.sandbox();
    // Its pip is the machine's, and the project is installed in it as editable.
    let setting = "python3 -m venv --without-pip work/.venv; site=$(echo work/.venv/lib/*/site-packages)
        ln -s $(python3 -c 'import pip; print(*pip.__path__)') $site; echo $PWD/work > $site/project.pth
        mkdir -p node_modules/.bin";
    succeed(sandbox.tool("sh").args(["-ec", setting]));
    let mark = sandbox.path("ran").display().to_string();
    sandbox.write("work/sitecustomize.py", format!("open({mark:?}, 'w')"));
    sandbox.write_program("node_modules/.bin/env", &format!("touch {mark}"));
    sandbox.write(
        ".node_modules/bluebird.js",
        format!("require('fs').writeFileSync({mark:?}, '')"),
    );
    sandbox.write("package.json", r#"{"workspaces": ["**"]}"#);
    let bin = sandbox.path("work/.venv/bin");
    let path = format!("{}:{}", bin.display(), std::env::var("PATH").unwrap());
    let (sandbox, line) = (sandbox.with_env("PATH", path), "mkdir -p .venv/lib/new");
    sandbox
        .bash(&format!("changes.commit = 'never'\n{WRITABLE}"), line)
        .exits(0);
    sandbox
        .bash(
            &format!("packages = {{ python = ['lib'], npm = ['lib'] }}\n{WRITABLE}"),
            line,
        )
        .exits(1)
        .says("wasmhost relies on it");
    assert!(!sandbox.has("ran"));
    succeed(sandbox.tool("python3").args(["-c", ""]));
    assert!(sandbox.has("ran"));
}

#[test]
fn a_resolver_runs_no_program_that_a_guest_has_planted_on_the_operators_path() {
    let registry = Registry::usual();
    let sandbox = registry.sandbox();
    let (path, mark) = (std::env::var("PATH").unwrap(), sandbox.path("ran"));
    // As a version manager's shim does, it runs other programs by their names.
    let asked = sandbox
        .tool("python3")
        .args(["-c", "import sys; print(sys.executable)"])
        .output();
    let real = String::from_utf8(asked.unwrap().stdout).unwrap();
    std::fs::create_dir_all(sandbox.path("manager/bin")).unwrap();
    sandbox.write_program(
        "manager/bin/python3",
        &format!("uname >/dev/null; exec {} \"$@\"", real.trim()),
    );
    sandbox.write("work/bin/kept", "");
    let [open, shims] = ["work/bin", "manager/bin"].map(|dir| sandbox.path(dir));
    let sandbox = sandbox.with_env(
        "PATH",
        format!("{}:{}:{path}", open.display(), shims.display()),
    );
    let policy = format!("packages.on_install = 'allow'\n{WRITABLE}");
    let plant = format!(
        "printf '#!/bin/sh\\ntouch {}' >bin/uname; chmod +x bin/uname",
        mark.display()
    );
    sandbox.bash(&policy, &plant).exits(0);

    sandbox.bash(&policy, "pip install lib").exits(0);
    assert!(!mark.exists());
    succeed(sandbox.tool("python3").args(["-c", ""]));
    assert!(mark.exists());
}

#[test]
fn an_install_that_waited_for_its_turn_is_closed_by_a_label_from_meanwhile() {
    let registry = Registry::usual();
    let sandbox = registry.sandbox().with_files(&["key"]);
    let source = "from wit_world.imports import installs
first, second = (installs.start(installs.Registry.NPM, [name], []) for name in ('lib', 'other'))
open('key').read()
second.finish('/tmp/second')";
    sandbox
        .script(
            "py",
            &format!("{ALLOW}[[dir]]\npath = './work'\nlabel = 'secret'"),
            source,
        )
        .exits(1)
        .says("package other: [packages] does not accept the label");
    assert!(!registry.asked().iter().any(|path| path.contains("other")));
}

#[test]
fn a_subtask_can_have_fewer_packages_and_never_more() {
    let registry = Registry::usual();
    let sandbox = registry.sandbox();
    let policy = "subtasks.max = 9\nlimits.timeout = '20m'\npackages.python = ['app>=1', 'other']";
    sandbox.write("task.toml", policy);
    sandbox
        .wasmhost(&["packages", "fetch", "-p", "task.toml"])
        .exits(0);
    let asked = registry.asked().len();
    let source = "import wasmhost
code = 'from importlib.util import find_spec; print(*filter(find_spec, [\"app\", \"lib\", \"other\"]))'
for packages in (
    None, {'python': ['app']}, wasmhost.grants()['packages'],
    {'python': ['absent']}, {'python': ['app>=0']}, {'npm': ['app']},
    {'on_install': 'ask'}, {'min_age': '1h'}, {'lock': 'task.lock'}, {'accepts': ['secret']},
):
    try: print(wasmhost.run_task(code=code, policy={'packages': packages}).stdout, end='')
    except PermissionError: print('denied')";
    sandbox.script("py", policy, source).prints(&format!(
        "\napp lib\napp lib other\n{}",
        "denied\n".repeat(7)
    ));
    assert_eq!(registry.asked().len(), asked);
}
