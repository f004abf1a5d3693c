//! A scratch directory with a host, and the peers.

use crate::guests::{guest, repository};
use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::{LazyLock, Mutex},
};
use tempfile::TempDir;
use tokio::runtime::Runtime;
use wasmhost::{Host, Isolation, Program, Report, Task};

/// Installed on first use.
pub static PEERS: LazyLock<PathBuf> = LazyLock::new(|| {
    let dir = Path::new(env!("CARGO_TARGET_TMPDIR")).join("peers");
    output(Command::new(repository().join("scripts/peers")).arg(&dir));
    dir
});

pub struct Bench {
    host: Host,
    pub runtime: Runtime,
    dir: TempDir,
}

impl Bench {
    /// The state directory is on the build directory's disk, since `/tmp` may be memory. Its cache
    /// is shared with the tests, so that each interpreter is built once.
    pub fn new() -> Self {
        let dir = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let (home, cache) = (
            dir.path().join("home"),
            dir.path().with_file_name("compiled"),
        );
        fs::create_dir_all(&cache)
            .and_then(|()| fs::create_dir(&home))
            .unwrap();
        std::os::unix::fs::symlink(cache, home.join("cache")).unwrap();
        Self {
            host: host(&home, Isolation::Off),
            runtime: Runtime::new().unwrap(),
            dir,
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn load(&self, name: &str) -> Program {
        self.runtime.block_on(self.host.load(guest(name))).unwrap()
    }

    pub fn run(&self, task: Task) -> Report {
        let report = self.runtime.block_on(self.host.run(task)).unwrap();
        assert!(report.succeeded(), "{report:?}");
        report
    }

    pub fn apply(&self, report: &Report) {
        self.runtime
            .block_on(self.host.changes(&report.session).unwrap().apply())
            .unwrap();
    }

    /// `program`, here, with no variable but those that keep its state here too.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(located(program.as_ref()));
        command
            .current_dir(self.dir.path())
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap());
        command
            .env("HOME", self.dir.path())
            .env("WASMHOST_HOME", self.path("home"));
        command
    }

    /// Building an interpreter needs this process's variables.
    pub fn install(&self, language: &str) {
        let mut command = Command::new(env!("CARGO_BIN_EXE_wasmhost"));
        command.args(["runtime", "install", language]);
        output(command.env("WASMHOST_HOME", self.path("home")));
    }

    /// `wasmhost exec`, confined.
    pub fn exec(&self, program: &Path) -> Command {
        self.exec_with("required", program)
    }

    pub fn exec_with(&self, isolation: &str, program: &Path) -> Command {
        let mut command = self.command(env!("CARGO_BIN_EXE_wasmhost"));
        command
            .args(["exec", "--isolation", isolation])
            .arg(program);
        command
    }
}

/// Given a bare name, `Command` would fork, and this process's memory would slow the peer. Each is
/// looked for once, so that no timed run pays for the search.
fn located(program: &Path) -> PathBuf {
    static FOUND: LazyLock<Mutex<HashMap<PathBuf, PathBuf>>> = LazyLock::new(Mutex::default);
    let search = || {
        std::env::split_paths(&std::env::var_os("PATH").unwrap())
            .map(|dir| dir.join(program))
            .find(|path| path.is_file())
            .unwrap_or_else(|| panic!("install {}, and put it on PATH", program.display()))
    };
    let mut found = FOUND.lock().unwrap();
    (found.entry(program.to_owned()).or_insert_with(search)).clone()
}

pub fn host(home: &Path, isolation: Isolation) -> Host {
    Host::builder()
        .home(home)
        .no_proxy()
        .isolation(isolation)
        .build()
        .unwrap()
}

/// Its stdout, trimmed. It has to succeed.
pub fn output(command: &mut Command) -> String {
    let output = command
        .output()
        .unwrap_or_else(|cause| panic!("cannot run {command:?}: {cause}"));
    assert!(
        output.status.success(),
        "{command:?}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}
