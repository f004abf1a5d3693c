//! What the processes of one session share, and the count of those that are alive.

use super::{
    held::Held,
    invoke::Runnable,
    memory::MemoryTotals,
    process_handle::{ProcessHandle, SIGKILL},
    stdio::Streams,
    step_channel::StepChannel,
};
use crate::fs::Filesystem;
use parking_lot::Mutex;
use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::{
        Arc,
        atomic::{AtomicU32, AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
};
use tokio::sync::{OnceCell, mpsc};
use wasmhost_policy::{Limit, Payloads};
use wasmhost_protocol::{
    control::{Control, Stopped},
    seam::{Call, FIRST_PROCESS, Launch, List, Notice, Outside, ProcessEvent, Script, Taping},
};

/// Where the code of a session's commands comes from.
pub trait Library: Send + Sync {
    /// The code for one process. The outside has already made it ready.
    fn code(&self, launch: &Launch) -> wasmtime::Result<Runnable>;
}

pub(super) struct ProcessGroup {
    pub(super) control: Arc<Control>,
    pub(super) outside: Arc<dyn Outside>,
    pub(super) payloads: Payloads,
    pub(super) taping: Taping,
    /// How far the guest's monotonic clock is ahead of the session's.
    clock_lead_ns: AtomicU64,
    pub(super) fuel: Arc<AtomicU64>,
    pub(super) memory: Arc<MemoryTotals>,
    pub(super) handles: AtomicUsize,
    /// The bytes of request bodies that wait in the host.
    pub(super) unsent: Arc<AtomicU64>,
    library: Arc<dyn Library>,
    commands: OnceCell<Vec<String>>,
    launches: Mutex<HashMap<String, Launch>>,
    /// The process that the outside takes the next call to be from.
    running: AtomicU32,
    table: Mutex<ProcessTable>,
    to_run: mpsc::UnboundedSender<(Arc<ProcessHandle>, ProcessSetup)>,
}

#[derive(Default)]
struct ProcessTable {
    last_id: u32,
    step: u64,
    /// Each with its nearest ancestor that is alive, so that killing one finds its orphans too.
    alive: BTreeMap<u32, (Arc<ProcessHandle>, u32)>,
}

/// All that a process starts with.
pub(super) struct ProcessSetup {
    pub(super) code: Runnable,
    pub(super) args: Vec<String>,
    pub(super) env: Vec<(String, String)>,
    pub(super) script: Option<Script>,
    pub(super) fs: Filesystem,
    pub(super) streams: Streams,
    /// `None` unless it takes the session's steps.
    pub(super) steps: Option<Arc<StepChannel>>,
    /// Counts its arguments and variables, if a guest chose them.
    pub(super) held: Option<Held>,
    /// `None` runs the command.
    pub(super) call: Option<Call>,
    /// For an interpreter that has a track to catch up with, the handles that it had at its end.
    pub(super) carried: Option<String>,
}

impl ProcessGroup {
    /// Whoever has the receiver must run each process that arrives there.
    pub(super) fn new(
        control: Arc<Control>,
        outside: Arc<dyn Outside>,
        library: Arc<dyn Library>,
        payloads: Payloads,
        taping: Taping,
    ) -> (
        Arc<Self>,
        mpsc::UnboundedReceiver<(Arc<ProcessHandle>, ProcessSetup)>,
    ) {
        let (to_run, receiver) = mpsc::unbounded_channel();
        let group = Self {
            control,
            outside,
            payloads,
            taping,
            clock_lead_ns: 0.into(),
            fuel: Arc::default(),
            memory: Arc::default(),
            handles: 0.into(),
            unsent: Arc::default(),
            library,
            commands: OnceCell::new(),
            launches: Mutex::default(),
            running: FIRST_PROCESS.into(),
            table: Mutex::default(),
            to_run,
        };
        (Arc::new(group), receiver)
    }

    /// Counts the session's own program, which no limit on processes refuses.
    pub(super) fn first(&self) -> Arc<ProcessHandle> {
        self.table.lock().add(None)
    }

    /// Counts and logs a process of `command`. It runs once its parent pauses.
    pub(super) fn start(
        &self,
        parent: Option<&ProcessHandle>,
        command: &str,
        setup: ProcessSetup,
    ) -> Result<Arc<ProcessHandle>, Stopped> {
        let mut table = self.table.lock();
        self.count(table.alive.len() + 1)?;
        let process = table.add(parent);
        drop(table);
        let started = ProcessEvent::Started {
            parent: process.parent,
            command: command.to_owned(),
            args: List(setup.args.clone()),
            directory: setup
                .fs
                .working_directory()
                .unwrap_or_else(|| "/".to_owned()),
        };
        self.outside.tell(Notice::Process(process.id, started))?;
        self.to_run
            .send((process.clone(), setup))
            .map_err(|_| Stopped)?;
        Ok(process)
    }

    /// Takes a process off the count. Its children pass to its own parent.
    pub(super) fn remove(&self, id: u32) {
        let mut table = self.table.lock();
        if let Some((_, heir)) = table.alive.remove(&id) {
            table
                .alive
                .range_mut(id..)
                .filter(|(_, (_, above))| *above == id)
                .for_each(|(_, (_, above))| *above = heir);
            self.recount(&table);
        }
    }

    /// Kills the process `id`, and all that descend from it.
    pub(super) fn kill(&self, id: u32, signal: u8) {
        let mut doomed = BTreeSet::from([id]);
        // A process has a higher number than its ancestors, so one pass in order finds them all.
        self.kill_each(signal, |process, above| {
            process.id == id || (doomed.contains(&above) && doomed.insert(process.id))
        });
    }

    pub(super) fn kill_all(&self) {
        self.kill_each(SIGKILL, |process, _| {
            if process.parent != 0 && self.control.reason().is_none() {
                _ = self
                    .outside
                    .tell(Notice::Process(process.id, ProcessEvent::LeftRunning));
            }
            true
        });
    }

    /// From here on, what an interpreter starts belongs to a new step.
    pub(super) fn begin_step(&self) {
        self.table.lock().step += 1;
    }

    /// Kills what the present step has started, and spares what earlier ones have left running.
    pub(super) fn kill_step(&self, signal: u8) {
        let step = self.table.lock().step;
        self.kill_each(signal, |process, _| process.step == Some(step));
    }

    /// The guest's monotonic clock, when the session's has just read `elapsed_ns`.
    pub(super) fn clock_ns(&self, elapsed_ns: u64) -> u64 {
        self.control
            .charged_ns_at(elapsed_ns)
            .saturating_add(self.clock_lead_ns.load(Relaxed))
    }

    /// So that the clock of a resumed guest does not go back.
    pub(super) fn put_clock_forward(&self, nanoseconds: u64) {
        self.clock_lead_ns.store(nanoseconds, Relaxed);
    }

    /// Has the outside put what comes next down to the process `id`.
    pub(super) fn note_running(&self, id: u32) {
        if self.running.load(Relaxed) != id {
            self.running.store(id, Relaxed);
            _ = self.outside.tell(Notice::Running(id));
        }
    }

    pub(super) async fn commands(&self) -> &[String] {
        self.commands
            .get_or_init(|| self.outside.list_commands())
            .await
    }

    /// The code of one of `commands`, and its script if that is an interpreter. An error is for the
    /// guest to read.
    pub(super) async fn load(&self, command: &str) -> Result<(Runnable, Option<Script>), String> {
        let known = self.launches.lock().get(command).cloned();
        let launch = match known {
            Some(launch) => launch,
            None => {
                let launch = self.outside.prepare_command(command.to_owned()).await?;
                self.launches
                    .lock()
                    .insert(command.to_owned(), launch.clone());
                launch
            }
        };
        // The cause could name a path of the host.
        let code = self
            .library
            .code(&launch)
            .map_err(|_| format!("wasmhost could not load the code of {command}"))?;
        Ok((code, launch.script))
    }

    fn kill_each(&self, signal: u8, mut is_doomed: impl FnMut(&ProcessHandle, u32) -> bool) {
        let mut table = self.table.lock();
        // They leave the count at once, so that their places are free for whoever killed them.
        table.alive.retain(|_, (process, above)| {
            !(is_doomed(process, *above) && process.killed.set(signal).is_ok())
        });
        self.recount(&table);
    }

    /// A session that never started a process has nothing to count.
    fn recount(&self, table: &ProcessTable) {
        if table.last_id > FIRST_PROCESS {
            _ = self.count(table.alive.len());
        }
    }

    fn count(&self, alive: usize) -> Result<(), Stopped> {
        self.control.spend(Limit::Processes, alive as u64, |alive| {
            format!("the guest tried to have {alive} processes at once")
        })
    }
}

impl ProcessTable {
    fn add(&mut self, parent: Option<&ProcessHandle>) -> Arc<ProcessHandle> {
        self.last_id += 1;
        let process = ProcessHandle::new(
            self.last_id,
            parent.map_or(0, |parent| parent.id),
            parent.map(|parent| parent.step.unwrap_or(self.step)),
        );
        self.alive
            .insert(process.id, (process.clone(), process.parent));
        process
    }
}
