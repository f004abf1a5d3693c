//! Installing and supplying interpreters.

use crate::support::{
    Sandbox, assert_has, guests::guest, interpreters::sandbox_for, packages::succeed,
};
use std::{
    fs::File,
    io::{BufRead, BufReader},
    process::Command,
};
use wasmhost::{ErrorKind, Language};

fn file_of(sandbox: &Sandbox, runtime: &str) -> String {
    let listed = sandbox.wasmhost(&["runtime", "list"]).stdout;
    let line = listed
        .lines()
        .find(|line| line.starts_with(runtime))
        .unwrap();
    line.split_whitespace().last().unwrap().to_owned()
}

#[tokio::test]
async fn the_library_installs_only_when_asked_and_the_command_on_first_use() {
    let sandbox = Sandbox::with_cold_cache()
        .with_env("PATH", "/absent")
        .behind_no_wall();
    let error = sandbox
        .host()
        .load_source(Language::Python, "1")
        .await
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NotInstalled);
    assert_has(error.to_string(), "wasmhost runtime install python");
    sandbox.wasmhost(&["runtime", "list"]).prints(
        "python      not installed\njavascript  not installed\nbash        not installed\n",
    );

    sandbox
        .script("py", "", "1")
        .exits(125)
        .says("it needs Python 3.9 or later")
        .says("--from FILE");
    sandbox
        .script("ts", "", "1")
        .exits(125)
        .says("it needs Node.js 20 or later");
    sandbox
        .script("sh", "", "true")
        .exits(125)
        .says("it needs Rust");
    assert!(
        sandbox
            .state("cache/runtimes")
            .iter()
            .all(|name| name.ends_with(".lock"))
    );
}

#[test]
fn an_install_waits_for_another_and_then_uses_what_that_left() {
    let built = file_of(&sandbox_for("js"), "javascript");
    let name = built.rsplit('/').next().unwrap();
    let sandbox = Sandbox::with_cold_cache()
        .with_env("PATH", "/absent")
        .behind_no_wall();
    sandbox.wasmhost(&["runtime", "list"]);
    let lock = File::create(sandbox.home.join("cache/runtimes/javascript.lock")).unwrap();
    lock.lock().unwrap();

    let mut second = sandbox.spawn(sandbox.command().args(["runtime", "install", "javascript"]));
    let mut said = BufReader::new(second.child.stderr.take().unwrap()).lines();
    assert_has(said.next().unwrap().unwrap(), "waiting for another process");
    std::fs::copy(
        Sandbox::new().home.join("cache/runtimes").join(name),
        sandbox.home.join("cache/runtimes").join(name),
    )
    .unwrap();
    drop(lock);
    assert_has(said.next().unwrap().unwrap(), "javascript is ready");
    second.finish().exits(0);
}

#[test]
fn a_prebuilt_interpreter_needs_no_package_manager() {
    let source = sandbox_for("js");
    let file = &file_of(&source, "javascript");
    let offline = Sandbox::with_cold_cache()
        .with_env("PATH", "/absent")
        .behind_no_wall();
    offline
        .wasmhost(&["runtime", "install", "javascript", "--from", file])
        .exits(0);
    offline
        .script("js", "", "console.log(6 * 7)")
        .prints("42\n");
    assert_has(
        offline.wasmhost(&["runtime", "list"]).stdout,
        "javascript  supplied",
    );

    offline.write("text", "hello");
    offline
        .wasmhost(&["runtime", "install", "javascript", "--from", "text"])
        .exits(125);
    offline
        .script("js", "", "console.log(6 * 7)")
        .prints("42\n");
}

/// Keeps this process's own settings, which are how the package managers reach their registries.
fn install(sandbox: &Sandbox, language: &str) -> Command {
    let mut install = Command::new(env!("CARGO_BIN_EXE_wasmhost"));
    install
        .args(["runtime", "install", language])
        .env("WASMHOST_HOME", &sandbox.home)
        .env_remove("WASMHOST_RUNTIMES");
    install
}

#[test]
fn python_holds_the_same_modules_whatever_is_installed_or_set_on_the_machine() {
    let sandbox = Sandbox::with_cold_cache();
    let (venv, path) = (sandbox.path("venv"), std::env::var("PATH").unwrap());
    succeed(Command::new("python3").args(["-m", "venv"]).arg(&venv));
    succeed(Command::new(venv.join("bin/pip")).args([
        "install",
        "pygments==2.21.1",
        "click==8.5.1",
    ]));
    sandbox.write(
        "extra/argparse.py",
        "raise SystemExit('PYTHONPATH was used')",
    );
    sandbox.write("extra.txt", "six");
    succeed(
        install(&sandbox, "python")
            .env("PATH", format!("{}/bin:{path}", venv.display()))
            .env("VIRTUAL_ENV", &venv)
            .envs(
                ["PYTHONPATH", "PIP_TARGET", "PIP_PREFIX"]
                    .map(|name| (name, sandbox.path("extra"))),
            )
            .env("PIP_REQUIREMENT", sandbox.path("extra.txt"))
            .envs(["PIP_USER", "PIP_DRY_RUN", "PIP_QUIET"].map(|name| (name, "1"))),
    );
    let listing = "import sys, _sandbox.bundle
print(*sorted(sys.modules), *sorted(_sandbox.bundle._names), sep='\\n')";
    let held = sandbox.script("py", "", listing).exits(0).stdout;
    assert!(
        held.contains("\nrequests\n")
            && !held
                .lines()
                .any(|name| ["pygments", "click"].contains(&name))
    );
    assert!(held == sandbox_for("py").script("py", "", listing).stdout);
}

#[test]
fn javascript_is_built_from_its_lock_file_whatever_is_set_on_the_machine() {
    let sandbox = Sandbox::with_cold_cache();
    sandbox.write("preload.cjs", "throw new Error('NODE_OPTIONS was used')");
    sandbox.write("other.js", "throw new Error('a tsconfig.json was used')");
    sandbox.write(
        "tsconfig.json",
        r#"{ "compilerOptions": { "paths": { "acorn": ["./other.js"] } } }"#,
    );
    sandbox.write_program("esbuild", "exit 1");
    succeed(
        install(&sandbox, "javascript")
            .env(
                "NODE_OPTIONS",
                format!("--require {}", sandbox.path("preload.cjs").display()),
            )
            .env("ESBUILD_BINARY_PATH", sandbox.path("esbuild"))
            .envs([
                ("npm_config_global", "true"),
                ("npm_config_dry_run", "true"),
                ("npm_config_os", "win32"),
            ]),
    );
    sandbox
        .script("js", "", "console.log(6 * 7)")
        .prints("42\n");
}

/// `probe` stands in for someone's interpreter: given only a path, it prints that file.
#[test]
fn any_wasi_command_can_be_an_interpreter_and_no_guest_can_replace_it() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "work/own/python.wasm",
        std::fs::read(guest("probe")).unwrap(),
    );
    sandbox.write("mine.py", "the source");
    let own = sandbox.path("work/own");
    let sandbox = sandbox.with_env("WASMHOST_RUNTIMES", own);
    let run = sandbox
        .start(
            &sandbox.path("mine.py"),
            crate::support::WRITABLE,
            &crate::support::steps("; write own/python.wasm x"),
        )
        .finish();
    assert_eq!(
        (&*run.stdout, &run.denials()[0]["target"]),
        (
            "the source\nerror: PermissionDenied\n",
            &"write /work/own/python.wasm".into()
        )
    );
}

#[test]
fn an_interpreter_that_is_a_link_is_protected_where_it_leads() {
    let sandbox = Sandbox::new();
    sandbox.write("work/built.wasm", std::fs::read(guest("probe")).unwrap());
    sandbox.write("own/mine.py", "the source");
    sandbox.symlink("../work/built.wasm", "own/python.wasm");
    let own = sandbox.path("own");
    let sandbox = sandbox.with_env("WASMHOST_RUNTIMES", own);
    let steps = crate::support::steps("; write built.wasm x; write other.wasm x");
    let run = sandbox
        .start(
            &sandbox.path("own/mine.py"),
            crate::support::WRITABLE,
            &steps,
        )
        .finish();
    assert!(
        run.prints("the source\nerror: PermissionDenied\n")
            .denials()
            .len()
            == 1
            && sandbox.has("work/other.wasm")
    );
}

#[test]
fn the_file_that_a_plain_interpreter_reads_never_lands_in_a_grant() {
    let sandbox = Sandbox::new();
    sandbox.write("own/python.wasm", std::fs::read(guest("probe")).unwrap());
    sandbox.write("mine.py", "the source");
    let own = sandbox.path("own");
    let (sandbox, policy) = (
        sandbox.with_env("WASMHOST_RUNTIMES", own),
        format!("{}mount = '/tmp'", crate::support::WRITABLE),
    );
    let run = sandbox
        .start(&sandbox.path("mine.py"), &policy, &[])
        .finish();
    assert!(run.exits(0).prints("the source\n").report["commit"].is_null());
}
