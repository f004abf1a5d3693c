//! A scratch directory with its own state, and the command run in it as a user would.

use super::guests::guest;
use serde_json::Value;
use std::{
    ffi::OsStr,
    fs,
    io::{BufRead, BufReader, Read, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    process::{Child, ChildStdout, Command, Stdio},
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
};
use tempfile::TempDir;
use wasmhost::Host;

/// Grants the sandbox's `work` directory at `/work`. More keys can follow it.
pub const WRITABLE: &str = "[[dir]]\npath = './work'\naccess = 'write'\n";
/// For the top of a policy.
pub const RECORDED: &str = "audit.replay = true\n";

pub struct Sandbox {
    dir: Arc<TempDir>,
    root: PathBuf,
    pub home: PathBuf,
    env: Vec<(String, String)>,
    reports: AtomicU32,
}

/// A command that has ended.
#[derive(Debug)]
pub struct Run {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    /// Null if no session started.
    pub report: Value,
    /// Keeps the log readable.
    _dir: Arc<TempDir>,
}

/// A command that is running, with all three streams piped.
pub struct Started {
    pub child: Child,
    stdout: BufReader<ChildStdout>,
    report: Option<PathBuf>,
    dir: Arc<TempDir>,
}

/// The probe's arguments for `"write a.txt hi; read a.txt"`.
pub fn steps(script: &str) -> Vec<String> {
    script
        .replace(';', " ; ")
        .split(' ')
        .filter(|word| !word.is_empty())
        .map(str::to_owned)
        .collect()
}

impl Sandbox {
    /// Shares compiled code with the other tests, and nothing else.
    pub fn new() -> Self {
        let sandbox = Self::with_cold_cache();
        sandbox.share_cache();
        sandbox
    }

    pub fn with_cold_cache() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let root = dir.path().canonicalize().unwrap();
        fs::create_dir(root.join("work")).unwrap();
        Self {
            dir: dir.into(),
            home: root.join("state"),
            root,
            env: Vec::new(),
            reports: AtomicU32::new(0),
        }
    }

    pub fn with_home(mut self, home: PathBuf) -> Self {
        self.home = home;
        self.share_cache();
        self
    }

    pub fn with_env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.env
            .push((name.to_owned(), value.as_ref().to_str().unwrap().to_owned()));
        self
    }

    /// For a test with no `PATH`, or with a `ulimit` so low that no wall can start.
    pub fn behind_no_wall(self) -> Self {
        match std::env::var("WASMHOST_ISOLATION").as_deref() {
            Ok("gvisor" | "microvm") => self.with_env("WASMHOST_ISOLATION", "required"),
            _ => self,
        }
    }

    /// Files under `work`, each holding its own name.
    pub fn with_files(self, names: &[&str]) -> Self {
        names
            .iter()
            .for_each(|name| self.write(&format!("work/{name}"), name));
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn read_json_lines(&self, name: &str) -> Vec<Value> {
        let parse = |line| serde_json::from_str(line).unwrap();
        self.read(name).lines().map(parse).collect()
    }

    pub fn symlink(&self, target: impl AsRef<Path>, name: &str) {
        std::os::unix::fs::symlink(target, self.path(name)).unwrap();
    }

    pub fn has(&self, name: &str) -> bool {
        self.path(name).symlink_metadata().is_ok()
    }

    /// The names in a part of the state directory.
    pub fn state(&self, part: &str) -> Vec<String> {
        let entries = fs::read_dir(self.home.join(part)).into_iter().flatten();
        entries
            .map(|entry| entry.unwrap().file_name().into_string().unwrap())
            .collect()
    }

    pub fn host(&self) -> Host {
        Host::builder().home(&self.home).no_proxy().build().unwrap()
    }

    /// `program`, with nothing of this process's environment.
    pub fn tool(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(&self.root)
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap());
        for name in [
            "WASMHOST_ISOLATION",
            "WASMHOST_MICROVM_EMULATE",
            "WASMHOST_COMPILE_TIME",
        ] {
            command.envs(std::env::var_os(name).map(|value| (name, value)));
        }
        command
            .env("HOME", &self.root)
            // What is slow here depends on the machine's load.
            .env("WASMHOST_QUIET", "1")
            .env("WASMHOST_HOME", &self.home)
            .envs(self.env.iter().cloned());
        command
    }

    pub fn command(&self) -> Command {
        self.tool(env!("CARGO_BIN_EXE_wasmhost"))
    }

    pub fn wasmhost(&self, args: &[&str]) -> Run {
        self.spawn(self.command().args(args)).finish()
    }

    /// Replays a recorded session, which has to come out the same.
    #[track_caller]
    pub fn replay(&self, run: &Run) -> Run {
        let replay = self.wasmhost(&["replay", run.session()]);
        replay.exits(0).prints(&run.stdout)
    }

    /// Runs the probe under `policy`, which is saved as `task.toml`.
    pub fn probe(&self, policy: &str, script: &str) -> Run {
        self.start_probe(policy, script).finish()
    }

    /// The same, with more flags for `exec`.
    pub fn probe_with(&self, flags: &[&str], policy: &str, script: &str) -> Run {
        let steps = steps(script);
        let args: Vec<&str> = flags
            .iter()
            .copied()
            .chain(["--"])
            .chain(steps.iter().map(String::as_str))
            .collect();
        self.exec(&guest("probe"), policy, &args).finish()
    }

    /// An executable shell script.
    pub fn write_program(&self, name: &str, lines: &str) {
        // By another process: a file that this one has open while another test forks cannot be run.
        let write = self
            .tool("sh")
            .args([
                "-c",
                "printf '#!/bin/sh\n%s\n' \"$1\" > \"$0\" && chmod +x \"$0\"",
                name,
                lines,
            ])
            .status();
        assert!(write.unwrap().success());
    }

    /// Calls a tool of `program` under `policy`.
    pub fn call(&self, program: &Path, policy: &str, name: &str, input: Value) -> Run {
        self.exec(
            program,
            policy,
            &["--call", name, "--input", &input.to_string()],
        )
        .finish()
    }

    /// Runs the steps of `sdk-probe`.
    pub fn sdk(&self, policy: &str, steps: Value) -> Run {
        self.call(
            &guest("sdk_probe"),
            policy,
            "steps",
            serde_json::json!({ "steps": steps }),
        )
    }

    pub fn start_probe(&self, policy: &str, script: &str) -> Started {
        self.start(&guest("probe"), policy, &steps(script))
    }

    pub fn start(&self, program: &Path, policy: &str, args: &[String]) -> Started {
        self.exec(
            program,
            policy,
            &std::iter::once("--")
                .chain(args.iter().map(String::as_str))
                .collect::<Vec<_>>(),
        )
    }

    pub fn exec(&self, program: &Path, policy: &str, args: &[&str]) -> Started {
        if fs::read(self.path("task.toml")).ok().as_deref() != Some(policy.as_bytes()) {
            self.write("task.toml", policy);
        }
        let report = self.path(&format!(
            "report-{}.json",
            self.reports.fetch_add(1, Ordering::Relaxed)
        ));
        let mut command = self.command();
        command
            .arg("exec")
            .arg(program)
            .args(["--policy", "task.toml", "--trigger", "test", "--report"])
            .arg(&report)
            .args(args);
        Started {
            report: Some(report),
            ..self.spawn(&mut command)
        }
    }

    pub fn spawn(&self, command: &mut Command) -> Started {
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        Started {
            stdout: BufReader::new(child.stdout.take().unwrap()),
            child,
            report: None,
            dir: self.dir.clone(),
        }
    }

    fn share_cache(&self) {
        let shared = Path::new(env!("CARGO_TARGET_TMPDIR")).join("compiled");
        [&shared, &self.home].iter().for_each(|dir| {
            fs::DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(dir)
                .unwrap()
        });
        std::os::unix::fs::symlink(shared, self.home.join("cache")).unwrap();
    }
}

impl Started {
    /// Waits until the guest has printed `text`.
    #[track_caller]
    pub fn expect(mut self, text: &str) -> Self {
        let mut printed = vec![0; text.len()];
        self.stdout.read_exact(&mut printed).unwrap();
        assert_eq!(String::from_utf8_lossy(&printed), text);
        self
    }

    pub fn skip_line(mut self) -> Self {
        self.stdout.read_line(&mut String::new()).unwrap();
        self
    }

    pub fn signal(self, signal: rustix::process::Signal) -> Self {
        rustix::process::kill_process(rustix::process::Pid::from_child(&self.child), signal)
            .unwrap();
        self
    }

    pub fn feed(mut self, input: impl Into<Vec<u8>>) -> Self {
        let (mut stdin, input) = (self.child.stdin.take().unwrap(), input.into());
        std::thread::spawn(move || stdin.write_all(&input));
        self
    }

    /// Waits with stdin open and stdout unread, so the process has to end by itself.
    pub fn wait_untended(mut self) -> Run {
        let _open = self.child.stdin.take();
        self.child.wait().unwrap();
        self.finish()
    }

    pub fn finish(mut self) -> Run {
        let stdout = std::thread::spawn(move || std::io::read_to_string(self.stdout).unwrap());
        drop(self.child.stdin.take());
        let output = self.child.wait_with_output().unwrap();
        let report = self
            .report
            .and_then(|path| serde_json::from_slice(&fs::read(path).ok()?).ok())
            .unwrap_or_default();
        Run {
            status: output.status.code(),
            stdout: stdout.join().unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
            report,
            _dir: self.dir,
        }
    }
}

impl Run {
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "{self:#?}");
        self
    }

    #[track_caller]
    pub fn prints(self, stdout: &str) -> Self {
        assert_eq!(self.stdout, stdout, "{self:#?}");
        self
    }

    #[track_caller]
    pub fn says(self, part: &str) -> Self {
        super::assert_has(&self.stderr, part);
        self
    }

    /// What a call returned.
    #[track_caller]
    pub fn result(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("{self:#?}"))
    }

    pub fn session(&self) -> &str {
        self.report["session"].as_str().unwrap()
    }

    pub fn denials(&self) -> &[Value] {
        self.report["denials"].as_array().unwrap()
    }

    /// The fixes of all denials, ready to add to a policy.
    pub fn fixes(&self) -> String {
        self.denials()
            .iter()
            .map(|denial| format!("\n{}", denial["fix"].as_str().unwrap()))
            .collect()
    }

    pub fn log_text(&self) -> String {
        fs::read_to_string(self.report["audit"].as_str().unwrap()).unwrap()
    }

    /// The log's records of one kind, or of all if `kind` is empty.
    pub fn records(&self, kind: &str) -> Vec<Value> {
        let text = self.log_text();
        text.lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap())
            .filter(|record| kind.is_empty() || record["kind"] == kind)
            .collect()
    }
}
