//! Declared packages: their lock file, and the store that sessions share.

use crate::support::{
    WRITABLE, assert_has,
    guests::repository,
    registry::{Registry, Release},
    tree::snapshot,
};
use serde_json::json;

const DECLARED: &str = "packages.python = ['app']\npackages.npm = ['app']\n";
const LOCKED: &str = "packages = { python = ['app'], npm = ['app'], lock = 'task.lock' }";
const VERSIONS: &str = "python -c 'import lib; print(lib.VERSION)'; node -p 'require(\"lib\")'";
const SITE: &str = "/usr/local/lib/python3.14/site-packages";

#[test]
fn declared_packages_are_there_at_the_start_in_every_language_and_on_record() {
    let registry = Registry::usual();
    let sandbox = registry.sandbox();
    let run = sandbox
        .script("py", DECLARED, "import app, lib; print(lib.VERSION)")
        .prints("2.0\n");
    let run = run.says("unpacking app 1.0 (");
    let records = run.records("package");
    let named = Vec::from_iter(records.iter().map(|record| {
        json!([
            record["registry"],
            record["name"],
            record["version"],
            record["hash"].as_str().unwrap()[..7]
        ])
    }));
    assert_eq!(
        json!(named),
        json!([
            ["python", "app", "1.0", "sha256:"],
            ["python", "lib", "2.0", "sha256:"],
            ["npm", "app", "1.0.0", "sha512:"],
            ["npm", "lib", "2.0.0", "sha512:"]
        ])
    );
    assert_eq!(sandbox.state("sessions").len(), 1);
    assert_has(
        sandbox.wasmhost(&["audit", "show", "last"]).stdout,
        "python lib 2.0",
    );
    let checked = sandbox
        .wasmhost(&["check", "-p", "task.toml"])
        .exits(0)
        .stdout;
    assert_has(&checked, "use the python packages app");
    assert_has(
        sandbox.wasmhost(&["policy", "suggest", "last"]).stdout,
        "npm = [\"app\"]",
    );

    let asked = registry.asked().len();
    let warm = sandbox.script("mjs", DECLARED, "import lib from 'lib'; console.log(lib)");
    assert_eq!(warm.prints("2.0.0\n").stderr, "");
    sandbox
        .bash(DECLARED, "app; npx app")
        .prints("app runs\napp runs\n");
    sandbox
        .script("py", DECLARED, "import subprocess; subprocess.run('app')")
        .prints("app runs\n");
    assert_eq!(registry.asked().len(), asked);
    sandbox
        .script("py", "", "import app")
        .exits(1)
        .says("can be declared under [packages]");
}

#[test]
fn a_session_changes_packages_and_their_bytecode_for_itself_alone() {
    let registry = Registry::usual();
    let (sandbox, policy) = (registry.sandbox(), format!("{DECLARED}{WRITABLE}"));
    let never_compiles = "import sys; sys.addaudithook(lambda event, _: event == 'compile' and sys.exit(9)); import lib";
    sandbox.script("py", &policy, never_compiles).exits(0);
    let before = snapshot(&sandbox.home.join("cache/packages"));
    let line = format!(
        "sed -i s/2.0/6.0/ {SITE}/lib/__init__.py; echo 'module.exports = 6' > /node_modules/lib/index.js; {VERSIONS}
        echo junk > {SITE}/app/__pycache__/__init__.cpython-314.pyc; rm -r /node_modules/app; mv {SITE}/lib moved"
    );
    sandbox.bash(&policy, &line).exits(0).prints("6.0\n6\n");
    assert_has(sandbox.read("work/moved/__init__.py"), "6.0");
    assert_eq!(snapshot(&sandbox.home.join("cache/packages")), before);
    sandbox.bash(&policy, VERSIONS).prints("2.0\n2.0.0\n");
}

#[test]
fn a_lock_gives_the_same_bytes_on_another_machine_and_then_works_offline() {
    let registry = Registry::usual();
    let (first, second) = (registry.sandbox(), registry.sandbox());
    first
        .bash(LOCKED, "")
        .exits(125)
        .says("run `wasmhost packages lock");
    first
        .wasmhost(&["packages", "lock", "-p", "task.toml"])
        .exits(0)
        .says("4 packages locked");
    registry.publish(Release::wheel("lib", "3.0", &[], json!({})));
    registry.publish(Release::npm("lib", "3.0.0", json!({}), json!({})));

    second.write(
        "task.lock",
        format!("\u{feff}{}", first.read("task.lock").replace('\n', "\r\n")),
    );
    second.write("task.toml", LOCKED);
    second
        .wasmhost(&["packages", "fetch", "-p", "task.toml"])
        .exits(0);
    let asked = registry.asked().len();
    second.bash(LOCKED, VERSIONS).prints("2.0\n2.0.0\n");
    second
        .bash(
            &LOCKED.replace("npm = ['app'],", ""),
            "lib; ls /node_modules",
        )
        .prints("lib runs\n");
    assert_eq!(registry.asked().len(), asked);
    assert_eq!(first.stored("unpacked").len(), 4);
    assert!(
        first
            .stored("unpacked")
            .iter()
            .all(|key| second.stored("unpacked").contains(key))
    );

    second
        .bash(&LOCKED.replace("npm = ['app'", "npm = ['app', 'other'"), "")
        .exits(125)
        .says("out of date: it lacks \"other\"");
    assert_has(
        second.wasmhost(&["check", "-p", "task.toml"]).stdout,
        "out of date",
    );
    for (from, to, why) in [
        ("format = 1", "format = 2", "upgrade wasmhost"),
        ("name = \"lib\"", "name = \"../lib\"", "is not valid"),
        ("version = \"2.0\"", "version = \"--pre\"", "is not valid"),
        ("[[package]]", "<<<<<<<", "is not a lock file"),
    ] {
        second.write("task.lock", first.read("task.lock").replace(from, to));
        second.bash(LOCKED, "").exits(125).says(why);
    }
}

#[test]
fn the_first_format_of_a_lock_keeps_opening() {
    let registry = Registry::usual();
    let (sandbox, file) = (
        registry.sandbox(),
        repository().join("tests/fixtures/lock-1/task.lock"),
    );
    sandbox.write(
        "task.toml",
        format!("packages = {{ python = ['jinja2'], npm = ['debug@4'], lock = {file:?} }}"),
    );
    assert_has(
        sandbox
            .wasmhost(&["check", "--strict", "-p", "task.toml"])
            .exits(0)
            .stdout,
        "No warnings",
    );
    sandbox
        .wasmhost(&["packages", "fetch", "-p", "task.toml"])
        .exits(125)
        .says("no longer has the locked file of jinja2");
}

#[test]
fn native_code_is_left_out_and_a_package_that_needs_it_is_named() {
    let wheel = |name: &str, needs, source: &str| {
        let native = format!("{name}/_c.cpython-314-x86_64-linux-gnu.so");
        Release::wheel(
            name,
            "1.0",
            needs,
            json!({ native: "\u{7f}ELF", format!("{name}/__init__.py"): source }),
        )
    };
    let registry = Registry::of([
        wheel(
            "quick",
            &[],
            "try: from . import _c\nexcept ImportError: print('plain')",
        ),
        wheel("core", &[], "from . import _c"),
        Release::wheel("top", "1.0", &[], json!({})),
        Release::wheel(
            "top",
            "2.0",
            &["core"],
            json!({ "top/__init__.py": "import core" }),
        ),
        Release::npm(
            "addon",
            "1.0.0",
            json!({}),
            json!({ "package/binding.gyp": "{}" }),
        ),
    ]);
    let sandbox = registry.sandbox();
    sandbox
        .script("py", "packages.python = ['quick']", "import quick")
        .prints("plain\n");
    sandbox
        .script("py", "packages.python = ['top']", "")
        .exits(125)
        .says("top 2.0 needs native code: core._c is native code of core 1.0");
    sandbox
        .bash("packages.npm = ['addon']", "")
        .says("addon 1.0.0: it has native code");
}

#[test]
fn installs_at_once_share_the_store_and_a_prune_spares_what_is_in_use() {
    let registry = Registry::usual();
    let sandbox = registry.sandbox();
    sandbox.write("wait.sh", "lib; read; lib");
    let start = |name: &str, policy: &str| {
        sandbox.write(name, format!("limits.timeout = '20m'\n{policy}"));
        sandbox.spawn(sandbox.command().args(["exec", "wait.sh", "-p", name]))
    };
    let started = [
        start("a", DECLARED),
        start("b", DECLARED),
        start("c", "packages.python = ['lib']"),
    ];
    let [a, b, c] = started.map(|started| started.expect("lib runs\n"));
    [a, b]
        .into_iter()
        .for_each(|each| _ = each.finish().prints("lib runs\n"));
    assert_eq!(
        sandbox
            .wasmhost(&["packages", "list"])
            .stdout
            .lines()
            .count(),
        4
    );
    sandbox
        .wasmhost(&["packages", "prune"])
        .says("deleted 0 packages");
    sandbox
        .wasmhost(&["packages", "prune", "--all"])
        .says("deleted 3 packages");
    c.finish().prints("lib runs\n");
    assert_eq!(
        sandbox.wasmhost(&["packages", "list", "--json"]).result()[0]["name"],
        "lib"
    );
    sandbox
        .wasmhost(&["packages", "prune", "--all"])
        .says("deleted 1 package");
    assert!(
        ["unpacked", "sets", "work", "chosen"]
            .iter()
            .all(|part| sandbox.stored(part).is_empty())
    );
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_is_named_and_leaves_no_half_of_a_package() {
    let registry = Registry::of([Release::npm(
        "big",
        "1.0.0",
        json!({}),
        json!({ "package/zeros": 8 << 20 }),
    )]);
    let sandbox = registry.sandbox();
    sandbox.write("task.toml", "packages.npm = ['big']");
    let script = r#"store=state/cache/packages; mkdir $store; mount -t tmpfs -o size=4m,mode=700 none $store
        "$0" packages fetch -p task.toml; echo $?; find $store -type f -size +0
        mount -o remount,size=32m $store; "$0" packages fetch -p task.toml; echo $?"#;
    let mut command = sandbox.tool("unshare");
    command.args([
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        script,
        env!("CARGO_BIN_EXE_wasmhost"),
    ]);
    sandbox
        .spawn(&mut command)
        .finish()
        .prints("125\n0\n")
        .says("No space left on device");
}

#[test]
fn the_patterns_of_declared_packages_are_compiled_once_and_match_as_ever() {
    let source =
        "import re; WORD = re.compile(r'(\\d)(?P<word>é+)', re.I); RAW = re.compile(b'a|b')";
    let files = json!({ "words/__init__.py": source });
    let registry = Registry::of([Release::wheel("words", "1.0", &[], files)]);
    let script = "import re
parse, re._parser.parse = re._parser.parse, None
import words
re._parser.parse = parse
print(words.WORD, words.WORD.search('a1Éé').groupdict(), words.WORD.match('1é').lastgroup, words.RAW.findall(b'cab'))
print(re.compile(words.WORD.pattern).match('1É'))";
    registry
        .sandbox()
        .script("py", "packages.python = ['words']", script)
        .prints("re.compile('(\\\\d)(?P<word>é+)', re.IGNORECASE) {'word': 'Éé'} word [b'a', b'b']\nNone\n");
}
