//! The limits that this process has inherited, as `ulimit` sets them, where they are too low.

use parking_lot::RwLock;
use rustix::process::{Resource, getrlimit};
use std::{
    fs,
    path::{Path, PathBuf},
    thread,
    time::Duration,
};
use wasmhost_policy::{
    Error, ErrorKind, Limit, Limits, Result, Warning,
    units::{exact_duration, rounded_size},
};

/// A guest's memory reserves 4 GiB, so that the processor checks its bounds. The rest is for code,
/// stacks and heaps.
const ADDRESS_BYTES: u64 = 5 << 30;
/// The command and each worker run on their first thread, where a guest's nested JSON takes stack.
const STACK_BYTES: u64 = 1 << 20;
/// What the process needs beside a guest's memory.
const OWN_DATA_BYTES: u64 = 128 << 20;
const DESCRIPTORS: u64 = 128;
/// A worker, and the threads that start it, reap it, read stdin, hear signals and commit. Compiling
/// adds one a core.
const THREADS: usize = 8;
/// A limit on threads counts other processes' too, so only starting some shows what is left. From
/// here up, that is not worth the time of every run.
const AMPLE_THREADS: u64 = 1024;

/// Fails where no guest could run, since running into one of these limits would abort the process.
pub fn require_room() -> Result<()> {
    refuse(obstacles(has_low_thread_limit()).into_iter().next())
}

/// Fails if the stack is too small. Call it first: with so little stack, the command would not get
/// as far as `require_room`.
pub fn require_stack() -> Result<()> {
    refuse(lack_of_stack())
}

fn refuse(obstacle: Option<Warning>) -> Result<()> {
    match obstacle {
        Some(Warning { message, help, .. }) => {
            Err(Error::new(ErrorKind::Host, message).with_help(help))
        }
        None => Ok(()),
    }
}

/// Warns of each inherited limit that keeps any guest from running, or that a guest could run into
/// before it reaches one of `limits`.
pub fn warnings(limits: &Limits) -> Vec<Warning> {
    let tight = |flag: &str, allowed: String, limit: Limit| {
        Warning::new(
            "low-ulimit",
            format!(
                "`ulimit {flag}` allows {allowed}, too little for limits.{limit} of {}",
                limits.show(limit)
            ),
            format!("raise `ulimit {flag}`, or lower `{limit}` under [limits] in the policy"),
        )
    };
    let data = below(
        Resource::Data,
        limits.get(Limit::Memory).saturating_add(OWN_DATA_BYTES),
    )
    .map(|bytes| {
        tight(
            "-d",
            format!("{} of memory", rounded_size(bytes)),
            Limit::Memory,
        )
    });
    let time = below(
        Resource::Cpu,
        Duration::from_nanos(limits.get(Limit::Timeout)).as_secs(),
    )
    .map(|seconds| exact_duration(Duration::from_secs(seconds)))
    .map(|time| tight("-t", format!("{time} of processor time"), Limit::Timeout));
    let size = below(
        Resource::Fsize,
        limits.get(Limit::Disk).max(limits.get(Limit::Audit)),
    )
    .map(|bytes| {
        let allowed = format!("`ulimit -f` allows files of {}", rounded_size(bytes));
        let message =
            format!("{allowed}, and compiled code, the log or a guest's file may be larger");
        Warning::new("low-ulimit", message, "raise `ulimit -f`")
    });
    let descriptors = below(Resource::Nofile, DESCRIPTORS).map(|count| {
        let message =
            format!("`ulimit -n` allows {count} open files, and a session may need {DESCRIPTORS}");
        Warning::new("low-ulimit", message, "raise `ulimit -n`")
    });
    obstacles(true)
        .into_iter()
        .chain([data, time, size, descriptors].into_iter().flatten())
        .collect()
}

fn obstacles(tries_threads: bool) -> Vec<Warning> {
    let mut found = Vec::from_iter(lack_of_stack());
    found.extend(lack_of(Resource::As, "-v", "address space", ADDRESS_BYTES));
    found.extend(lack_of(Resource::Data, "-d", "memory", OWN_DATA_BYTES));
    if tries_threads && found.is_empty() {
        found.extend(lack_of_threads());
    }
    found
}

fn lack_of_stack() -> Option<Warning> {
    lack_of(Resource::Stack, "-s", "stack", STACK_BYTES)
}

fn lack_of(resource: Resource, flag: &str, what: &str, needed: u64) -> Option<Warning> {
    let allowed = rounded_size(below(resource, needed)?);
    Some(Warning::new(
        "unusable",
        format!(
            "`ulimit {flag}` allows {allowed} of {what}, and wasmhost needs {}",
            rounded_size(needed)
        ),
        // `ulimit` takes these sizes in KiB.
        format!(
            "raise it, as with `ulimit {flag} {}`; the policy's [limits] cap what a guest uses",
            needed >> 10
        ),
    ))
}

fn has_low_thread_limit() -> bool {
    let listing = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let mut cgroups = listing.lines().filter_map(|line| {
        // Cgroup v2 names no controller. In v1, `pids` has a hierarchy of its own.
        let (controller, path) = line.split_once(':')?.1.split_once(':')?;
        matches!(controller, "" | "pids")
            .then(|| PathBuf::from(format!("/sys/fs/cgroup/{controller}{path}")))
    });
    let limit_of = |dir: &Path| {
        fs::read_to_string(dir.join("pids.max"))
            .ok()?
            .trim()
            .parse::<u64>()
            .ok()
    };
    below(Resource::Nproc, AMPLE_THREADS).is_some()
        || cgroups.any(|own| {
            own.ancestors()
                .filter_map(limit_of)
                .any(|limit| limit < AMPLE_THREADS)
        })
}

fn lack_of_threads() -> Option<Warning> {
    let needed = THREADS + thread::available_parallelism().map_or(1, usize::from);
    // Each thread waits at the gate, so that all of them are alive at once.
    let gate = RwLock::new(());
    let started = thread::scope(|scope| {
        let closed = gate.write();
        let start = |_| {
            thread::Builder::new()
                .stack_size(64 << 10)
                .spawn_scoped(scope, || drop(gate.read()))
                .ok()
        };
        let threads: Vec<_> = (0..needed).map_while(start).collect();
        drop(closed);
        threads
            .into_iter()
            .filter_map(|thread| thread.join().ok())
            .count()
    });
    (started < needed).then(|| {
        Warning::new(
            "unusable",
            format!("the system allows {started} more threads, and running a guest takes {needed}"),
            "raise `ulimit -u`, systemd's TasksMax, or the container's limit on processes",
        )
    })
}

fn below(resource: Resource, needed: u64) -> Option<u64> {
    getrlimit(resource)
        .current
        .filter(|allowed| *allowed < needed)
}
