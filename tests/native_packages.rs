//! Packages whose native code wasmhost builds. Only kiwisolver, a small one in C++, is built here.
//! `scripts/test-native` has the rest.

use crate::support::{
    Sandbox, assert_has,
    interpreters::sandbox_for,
    registry::{Registry, Release},
};
use serde_json::json;
use std::{fs, process::Command, sync::OnceLock};
use wasmhost::{ErrorKind, Language, Policy, Task};

const DECLARED: &str = "packages = { python = ['kiwisolver'], lock = 'task.lock' }\n";
const SOLVE: &str = "import kiwisolver as k
x, solver = k.Variable('x'), k.Solver()
solver.addConstraint(x * 2 == 10)
solver.updateVariables()
print(x.name(), x.value(), k.strength.weak)";

/// It has `DECLARED` built and locked. This process's environment says how to reach the registries.
fn with_kiwisolver() -> Sandbox {
    static LOCK: OnceLock<String> = OnceLock::new();
    let [_, sandbox] = ["sh", "py"].map(sandbox_for);
    sandbox.write("task.toml", DECLARED);
    let build = || {
        for action in ["lock", "build"] {
            let mut command = Command::new(env!("CARGO_BIN_EXE_wasmhost"));
            command
                .args(["packages", action, "--policy"])
                .arg(sandbox.path("task.toml"))
                .env("WASMHOST_HOME", &sandbox.home);
            sandbox.spawn(&mut command).finish().exits(0);
        }
        sandbox.read("task.lock")
    };
    sandbox.write("task.lock", LOCK.get_or_init(build));
    sandbox
}

/// A machine that has the plain interpreters and the compiled code, but has built no package and
/// cannot.
fn without_a_compiler(registry: &Registry) -> Sandbox {
    let sandbox = registry.sandbox();
    let runtimes = sandbox.home.join("cache/runtimes");
    let shared = fs::read_link(&runtimes).unwrap();
    fs::remove_file(&runtimes).unwrap();
    fs::create_dir(&runtimes).unwrap();
    for entry in fs::read_dir(shared).unwrap().map(Result::unwrap) {
        if !entry.file_name().to_string_lossy().starts_with("native") {
            std::os::unix::fs::symlink(entry.path(), runtimes.join(entry.file_name())).unwrap();
        }
    }
    fs::create_dir(sandbox.path("bin")).unwrap();
    sandbox.write_program("bin/micromamba", "touch \"$HOME/was-run\"; exit 1");
    let path = std::env::var("PATH").unwrap();
    let path = format!("{}:{path}", sandbox.path("bin").display());
    sandbox.with_env("PATH", path)
}

/// Releases with the names of packages that have recipes.
fn namesakes() -> Registry {
    let native = |name: &str, version, needs: &[&str]| {
        let files = json!({
            format!("{name}/__init__.py"): "from . import _core",
            format!("{name}/_core.cpython-314-x86_64-linux-gnu.so"): "\u{7f}ELF",
        });
        Release::wheel(name, version, needs, files)
    };
    let pure = |name: &str, version, needs: &[&str]| {
        Release::wheel(name, version, needs, json!({ format!("{name}.py"): "" }))
    };
    Registry::of([
        native("numpy", "2.5.5", &[]),
        native("numpy", "9.0", &[]),
        native("pandas", "3.1.1", &["numpy", "python-dateutil"]),
        pure("python_dateutil", "4.0.0", &[]),
        pure("python_dateutil", "9.0", &[]),
        pure("pyyaml", "6.0.5", &[]),
        pure("charts", "1.0", &["pandas"]),
    ])
}

/// Each package of the lock that `requirements` give, with a star if it is to be built.
fn locked(sandbox: &Sandbox, requirements: &str) -> String {
    let policy = format!("packages = {{ python = [{requirements}], lock = 'task.lock' }}");
    sandbox.write("task.toml", policy);
    sandbox
        .wasmhost(&["packages", "lock", "--policy", "task.toml"])
        .exits(0);
    let lock: toml::Table = sandbox.read("task.lock").parse().unwrap();
    let describe = |pin: &toml::Value| {
        let [name, version] = ["name", "version"].map(|key| pin[key].as_str().unwrap());
        let star = if pin.get("built").is_some() { "*" } else { "" };
        format!("{name} {version}{star}")
    };
    Vec::from_iter(lock["package"].as_array().unwrap().iter().map(describe)).join(", ")
}

#[test]
fn an_extension_in_cpp_computes_and_its_exceptions_become_pythons() {
    let caught = "
for _ in range(100_000):
    try: solver.addConstraint(x == 1)
    except k.UnsatisfiableConstraint: pass
try: solver.removeEditVariable(x)
except k.UnknownEditVariable as error: print(error.edit_variable.name(), k._cext.__file__)";
    let sandbox = with_kiwisolver();
    let policy = format!("limits.timeout = '20m'\n{DECLARED}");
    let run = (sandbox.script("py", &policy, &format!("{SOLVE}{caught}")))
        .exits(0)
        .prints(
            "x 5.0 1.0\nx /usr/local/lib/python3.14/site-packages/kiwisolver/\
             _cext.cpython-314-wasm32-wasi.so\n",
        );
    assert!(run.denials().is_empty(), "{run:#?}");
    assert_has(
        sandbox.read("task.lock"),
        run.records("package")[0]["hash"].as_str().unwrap(),
    );

    let plain = sandbox
        .script("py", "", SOLVE)
        .exits(1)
        .says("No module named");
    let interpreter = |run: &crate::support::Run| {
        run.records("start")[0]["program"]["interpreter_sha256"].to_string()
    };
    assert_ne!(interpreter(&run), interpreter(&plain));
}

#[test]
fn a_process_and_a_sub_task_have_it_only_as_their_policies_say() {
    let sandbox = with_kiwisolver();
    sandbox
        .bash(DECLARED, &format!("pip freeze; python -c \"{SOLVE}\""))
        .exits(0)
        .prints("kiwisolver==1.5.1\nx 5.0 1.0\n");
    let parent = format!(
        "import wasmhost
for policy in [{{'packages': {{'python': ['kiwisolver']}}}}, {{}}]:
    print(repr(wasmhost.run_task(code={SOLVE:?}, policy=policy).stdout))"
    );
    sandbox
        .script("py", &format!("{DECLARED}subtasks.max = 2"), &parent)
        .exits(0)
        .prints("'x 5.0 1.0\\n'\n''\n");
}

#[tokio::test]
async fn a_machine_with_no_compiler_installs_what_another_has_built() {
    let (builder, registry) = (with_kiwisolver(), namesakes());
    let build = ["packages", "build", "--policy", "task.toml"];
    builder
        .wasmhost(&[&build[..], &["--out", "built"]].concat())
        .exits(0)
        .says("4 files written to built");
    let sandbox = without_a_compiler(&registry);
    sandbox.write("task.toml", DECLARED);
    sandbox.write("task.lock", builder.read("task.lock"));

    let (host, policy) = (
        sandbox.host(),
        Policy::load(sandbox.path("task.toml")).unwrap(),
    );
    let program = host.load_source(Language::Python, SOLVE).await.unwrap();
    let error = host.run(Task::new(&program, &policy)).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NotInstalled);
    assert_has(error.to_string(), "wasmhost packages build");
    sandbox
        .wasmhost(&build)
        .exits(125)
        .says("needs `micromamba`")
        .says("--from");

    let from = |dir: &str| sandbox.wasmhost(&[&build[..], &["--from", dir]].concat());
    from("work").exits(125).says("work lacks runtime-");
    for entry in fs::read_dir(builder.path("built"))
        .unwrap()
        .map(Result::unwrap)
    {
        let (name, bytes) = (entry.file_name(), fs::read(entry.path()).unwrap());
        let mut flipped = bytes.clone();
        flipped[bytes.len() / 2] ^= 1;
        let is_interpreter = name.to_string_lossy().ends_with(".wasm");
        for (dir, bytes) in [
            ("cut", &bytes[..bytes.len() / 2]),
            ("flipped", &flipped),
            ("other", if is_interpreter { &flipped } else { &bytes }),
            ("wide", &bytes),
        ] {
            sandbox.write(&format!("{dir}/{}", name.display()), bytes);
        }
    }
    let widen = "import glob, zipfile
with zipfile.ZipFile(glob.glob('wide/*.zip')[0], 'a') as archive: archive.writestr('a/../../b', '')";
    let mut python = Command::new("python3");
    python.args(["-c", widen]).current_dir(sandbox.path(""));
    assert!(python.status().unwrap().success());
    for dir in ["cut", "flipped", "other", "wide"] {
        from(dir).exits(125).says("is damaged");
    }
    from(builder.path("built").to_str().unwrap()).exits(0);

    let report = host.run(Task::new(&program, &policy)).await.unwrap();
    assert_eq!(report.stdout, b"x 5.0 1.0\n");
    assert!(registry.asked().is_empty());
}

#[test]
fn a_guest_never_starts_a_build_and_is_told_what_would() {
    let registry = namesakes();
    let sandbox = without_a_compiler(&registry);
    sandbox
        .bash("packages.on_install = 'allow'", "pip install numpy")
        .exits(1)
        .says("numpy 9.0 needs native code")
        .says("python = [\"numpy\"] under [packages]");
    assert!(!sandbox.has("was-run"));

    sandbox.bash("packages.python = ['numpy']", "").exits(125);
    assert!(sandbox.has("was-run"));
}

#[test]
fn a_build_runs_no_program_that_a_guest_could_have_planted() {
    let registry = namesakes();
    let sandbox = without_a_compiler(&registry);
    let [open, bin] = ["open", "bin"].map(|dir| sandbox.path(dir).display().to_string());
    let path = format!("{open}:{bin}:{}", std::env::var("PATH").unwrap());
    let sandbox = sandbox.with_env("PATH", path);
    let run_others = "[ $1 = --version ] && exit; touch \"$HOME/was-run\"; planted";
    sandbox.write_program("bin/micromamba", run_others);
    fs::create_dir(&open).unwrap();
    sandbox.write_program("open/planted", "touch \"$HOME/planted\"");
    sandbox.bash("packages.python = ['numpy']", "").exits(125);
    assert!(sandbox.has("was-run") && !sandbox.has("planted"));

    let policy =
        |dir| format!("packages.on_install = 'allow'\n[[dir]]\npath = './{dir}'\naccess = 'write'");
    let plant = "for name in micromamba cargo rustc cc other; do echo x >$name && echo $name; done";
    sandbox.bash(&policy("open"), plant).prints("other\n");
    sandbox.bash(&policy("bin"), plant).prints("");

    // Nor where a grant lies inside what a build obeys.
    sandbox.write(".cargo/registry/kept", "");
    let plant = "for name in config.toml registry/new; do echo x >$name && echo $name; done";

    sandbox.bash(&policy(".cargo"), plant).prints("");
}

#[test]
fn a_lock_has_the_versions_that_there_are_recipes_for_and_needs_no_compiler() {
    let registry = namesakes();
    let sandbox = without_a_compiler(&registry);
    for (requirements, lock) in [
        ("'numpy'", "numpy 2.5.5*"),
        (
            "'charts'",
            "charts 1.0, numpy 2.5.5*, pandas 3.1.1*, python-dateutil 4.0.0",
        ),
        ("'python-dateutil'", "python-dateutil 9.0"),
        ("'pyyaml'", "pyyaml 6.0.5"),
        ("'PyYAML[native]'", "pyyaml 6.0.5*"),
        ("'pyyaml', 'numpy'", "numpy 2.5.5*, pyyaml 6.0.5*"),
        ("'lzma'", "lzma 5.8.5*"),
    ] {
        assert_eq!(locked(&sandbox, requirements), lock);
    }
    assert!(!sandbox.has("was-run") && !registry.asked().concat().contains("lzma"));

    sandbox
        .bash("packages.python = ['numpy>3']", "")
        .exits(125)
        .says("wasmhost has a recipe only for 2.5.5");
    locked(&sandbox, "'numpy'");
    sandbox.write(
        "task.lock",
        sandbox.read("task.lock").replace("2.5.5", "2.4.0"),
    );
    sandbox
        .wasmhost(&["packages", "fetch", "--policy", "task.toml"])
        .exits(125)
        .says("numpy 2.4.0, which this wasmhost cannot build");
}
