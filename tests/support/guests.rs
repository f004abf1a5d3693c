//! The guests in `components/`, built on first use.

use std::{
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// The WASI 0.2 component `name`.
pub fn guest(name: &str) -> PathBuf {
    static BUILT: LazyLock<PathBuf> = LazyLock::new(|| build("wasm32-wasip2", &["--workspace"]));
    BUILT.join(name).with_extension("wasm")
}

/// `probe`, as a WASI 0.1 module.
pub fn probe_module() -> PathBuf {
    static BUILT: LazyLock<PathBuf> =
        LazyLock::new(|| build("wasm32-wasip1", &["--package", "probe", "--bin", "probe"]));
    BUILT.join("probe.wasm")
}

fn build(target: &str, selection: &[&str]) -> PathBuf {
    let target_dir = Path::new(env!("CARGO_TARGET_TMPDIR")).join("guests");
    let output = Command::new(env!("CARGO"))
        .args(["build", "--release", "--locked", "--target", target])
        .args(selection)
        .arg("--target-dir")
        .arg(&target_dir)
        .current_dir(repository().join("components"))
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "cannot build the guests (try `rustup target add {target}`):\n{}",
        String::from_utf8_lossy(&output.stderr)
    );
    target_dir.join(target).join("release")
}

/// A program from `scripts/requirements.txt`, which are installed on first use.
pub fn python_tool(name: &str) -> Command {
    static BIN: LazyLock<PathBuf> = LazyLock::new(|| {
        let dir = Path::new(env!("CARGO_TARGET_TMPDIR")).join("python-tools");
        assert!(
            Command::new(repository().join("scripts/python-tools"))
                .arg(&dir)
                .status()
                .unwrap()
                .success()
        );
        dir.join("bin")
    });
    Command::new(BIN.join(name))
}

/// The packages of `scripts/node-tools`, which are installed on first use.
pub fn node_modules() -> &'static Path {
    static MODULES: LazyLock<PathBuf> = LazyLock::new(|| {
        let dir = Path::new(env!("CARGO_TARGET_TMPDIR")).join("node-tools");
        let mut install = Command::new(repository().join("scripts/node-tools/install"));
        assert!(install.arg(&dir).status().unwrap().success());
        dir.join("node_modules")
    });
    &MODULES
}
