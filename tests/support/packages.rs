//! Pinned Python packages, installed on first use for the tests to grant.

use std::{
    fs::{self, File},
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    path::{Path, PathBuf},
    process::Command,
};

/// A directory with exactly `requirements`, installed as the manual says.
pub fn vendored(requirements: &str) -> PathBuf {
    prepared(requirements, |dir| {
        let for_the_guest = [
            "--python-version=3.14",
            "--platform=any",
            "--only-binary=:all:",
            "--no-compile",
            "--ignore-requires-python",
        ];
        succeed(
            pip("install")
                .args(for_the_guest)
                .arg("--target")
                .arg(dir)
                .args(requirements.split_whitespace()),
        );
    })
}

/// The source distribution of `requirement`, as a `.tar.gz`.
pub fn sdist(name: &str, version: &str) -> PathBuf {
    let requirement = format!("{name}=={version}");
    let download = |dir: &Path| {
        succeed(
            pip("download")
                .args(["--no-binary", name, &requirement, "--dest"])
                .arg(dir),
        )
    };
    prepared(&format!("sdist {requirement}"), download).join(format!("{name}-{version}.tar.gz"))
}

#[track_caller]
pub fn succeed(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(
        output.status.success(),
        "{command:?}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
}

fn pip(action: &str) -> Command {
    let mut pip = Command::new("python3");
    pip.args(["-m", "pip", action, "--quiet", "--no-deps"]);
    pip
}

fn prepared(key: &str, fill: impl FnOnce(&Path)) -> PathBuf {
    let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(key);
    let dir = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("packages-{hash:x}"));
    let lock = File::create(dir.with_extension("lock")).unwrap();
    lock.lock().unwrap();
    if !dir.exists() {
        let partial = dir.with_extension("partial");
        _ = fs::remove_dir_all(&partial);
        fill(&partial);
        fs::rename(partial, &dir).unwrap();
    }
    dir
}
