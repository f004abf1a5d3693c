//! Joins bashkit to the host and to the tools.

use crate::{
    bindings::processes,
    sys::{adapter::Adapter, executor, files, process, stand_ins, streams},
    tools,
};
use bashkit::{
    async_trait,
    graft::{Call, Descriptors, Fd, Opening, Outcome, PROGRAM_DIRECTORIES, Pending, Shell, System},
};
use std::{
    io,
    sync::{Arc, OnceLock},
    time::Duration,
};

const DEFAULT_VARIABLES: [(&str, &str); 3] = [
    ("PATH", "/usr/local/bin:/usr/bin:/bin"),
    ("HOME", "/home/guest"),
    ("USER", "guest"),
];

/// As in bash, these come before any program of the same name.
const BUILTINS: [&str; 10] = [
    "[", "bash", "echo", "false", "kill", "printf", "pwd", "sh", "test", "true",
];

static HOSTS_COMMANDS: OnceLock<Vec<String>> = OnceLock::new();

pub fn shell(given: Vec<(String, String)>, directory: &str, fds: Descriptors) -> Shell {
    let defaults = DEFAULT_VARIABLES.map(|(name, value)| (name.to_owned(), value.to_owned()));
    let mut programs: Vec<_> = processes::commands();
    // One of ours is listed a second time if a `[[command]]` takes its place.
    for ours in stand_ins::own_programs().filter(|name| *name != crate::git::NAME) {
        if let Some(at) = programs.iter().position(|name| name == ours) {
            programs.swap_remove(at);
        }
    }
    HOSTS_COMMANDS.get_or_init(|| programs.clone());
    programs.retain(|name| !BUILTINS.contains(&name.as_str()));
    programs.extend(tools::names().map(str::to_owned));
    let shell = Shell::new(
        &Host,
        Arc::new(Adapter),
        tools::is_stock,
        programs.into_iter(),
        defaults.into_iter().chain(given).collect(),
        directory,
        fds,
    );
    stand_ins::set_programs(shell.programs().map(str::to_owned).collect());
    shell
}

struct Host;

#[async_trait]
impl System for Host {
    fn open(&self, path: &str, opening: Opening) -> io::Result<Fd> {
        files::open(path, opening)
    }

    fn pipe(&self) -> (Fd, Fd) {
        streams::pipe()
    }

    fn buffer(&self, bytes: Vec<u8>) -> Fd {
        streams::buffer(bytes)
    }

    fn detach(&self, task: Pending<'static, ()>) {
        executor::detach(task);
    }

    async fn sleep(&self, duration: Duration) {
        executor::sleep(duration).await;
    }

    async fn give_way(&self) {
        executor::give_way().await;
    }

    async fn interruption(&self) {
        executor::interruption().await;
    }

    async fn run(&self, call: Call<'_>) -> Outcome {
        let is_hosts = HOSTS_COMMANDS
            .get()
            .is_some_and(|names| names.iter().any(|name| name == call.name));
        if !is_hosts && let Some(outcome) = tools::run(call).await {
            return outcome;
        }
        let words = [call.name.to_owned()]
            .into_iter()
            .chain(call.args.iter().cloned());
        let mut words: Vec<_> = words.collect();
        // The shell has looked along the PATH, unless a full path was typed, which the PATH must not undo.
        if stand_ins::is_program(&format!("{}/{}", PROGRAM_DIRECTORIES[1], call.name))
            && call
                .env()
                .get("PATH")
                .is_some_and(|path| path != DEFAULT_VARIABLES[0].1)
        {
            words[0] = format!("{}/{}", PROGRAM_DIRECTORIES[1], call.name);
        }
        Outcome::Status(process::run(call, &words, None).await)
    }

    async fn spawn(&self, call: Call<'_>) -> i32 {
        let words = [call.name.to_owned()]
            .into_iter()
            .chain(call.args.iter().cloned());
        process::run(call, &words.collect::<Vec<_>>(), None).await
    }

    fn test_files(&self, operator: &str, paths: &[String]) -> Option<bool> {
        tools::tests::holds(operator, paths)
    }

    fn hint(&self, name: &str) -> Option<&'static str> {
        tools::missing::hint(name)
    }
}
