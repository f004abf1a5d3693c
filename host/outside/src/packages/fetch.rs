//! From requirements, or a lock, to a set in the store.

use super::{
    Progress,
    archive::{self, Refusal, Room},
    layout,
    lock::{Lock, Pin},
    resolver::{self, Request},
    store::{Set, Store, Workspace},
    unusable,
};
use crate::machine::{self, package_managers};
use aws_lc_rs::digest::{SHA256, SHA512, digest};
use cap_std::{ambient_authority, fs::Dir};
use futures::{StreamExt, TryStreamExt, future::BoxFuture};
use std::{collections::BTreeMap, fs, path::PathBuf, sync::Arc, time::Duration};
use wasmhost_policy::{Error, PackageSettings, Registry, Result, text};

/// What the packages of one policy may take. A guest's own count against `limits.disk`.
const MAX_DECLARED_BYTES: u64 = 8 << 30;
/// Each wheel that is being opened is in memory.
const MAX_AT_ONCE: usize = 8;

/// Requirements as text, for each registry that has any.
pub(super) type Wanted = BTreeMap<Registry, Vec<String>>;

/// Runs the guest's `pip` in a session that has no grants.
pub trait Sandbox: Send + Sync {
    /// Its stdout, or else its last words. An outer error is wasmhost's own.
    fn run_python(&self, job: PythonJob) -> BoxFuture<'_, Result<Result<Vec<u8>, String>>>;
}

pub struct PythonJob {
    /// A function of the interpreter's own, after its module. It reads `args`.
    pub function: &'static str,
    pub args: Vec<String>,
    pub stdin: Vec<u8>,
    pub max_output_bytes: u64,
    pub timeout: &'static str,
    /// A set for it to import from.
    pub packages: Option<Arc<Dir>>,
    /// A directory for its log, which is deleted afterwards.
    pub state: PathBuf,
}

#[derive(Clone)]
pub struct Fetcher {
    store: Store,
    sandbox: Arc<dyn Sandbox>,
    pub(super) progress: Progress,
    room: Room,
    /// Its sets are likely to be used again and again, unlike those that a guest installs.
    is_for_a_policy: bool,
}

impl Fetcher {
    pub fn new(store: Store, sandbox: Arc<dyn Sandbox>, progress: Progress) -> Self {
        Self {
            store,
            sandbox,
            progress,
            room: Room::new(MAX_DECLARED_BYTES),
            is_for_a_policy: true,
        }
    }

    /// From here on it fetches for a guest, within that guest's `room`.
    pub(super) fn charge_to(&mut self, room: &Room) {
        (self.room, self.is_for_a_policy) = (room.clone(), false);
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    /// What `settings` declare: by their lock file, or else as it was chosen within the last day.
    pub async fn declared(&self, settings: &PackageSettings) -> Result<Set> {
        match &settings.lock {
            Some(file) => self.locked(Lock::load(file)?.part_for(settings)?).await,
            None => {
                self.choose(wanted_by(settings), &[], settings.min_age, false)
                    .await
            }
        }
    }

    /// What `settings` declare, at the versions that the registries have now.
    pub async fn choose_afresh(&self, settings: &PackageSettings) -> Result<Set> {
        self.choose(wanted_by(settings), &[], settings.min_age, true)
            .await
    }

    /// No registry is asked if the store has all of `lock`.
    pub async fn locked(&self, lock: Lock) -> Result<Set> {
        let name = lock.id();
        if let Some(set) = self.store.open_set(&name) {
            return Ok(set);
        }
        let work = self.store.workspace(&name, &*self.progress.step).await?;
        for registry in Registry::ALL {
            let is_missing = |pin: &&Pin| pin.registry == registry && !self.store.has(pin);
            let request = Request {
                pins: lock.packages.iter().filter(is_missing).collect(),
                ..self.request(&work)
            };
            if !request.pins.is_empty() {
                resolver::run(registry, &request, &work, &self.progress).await?;
            }
        }
        self.build(lock, &work).await
    }

    pub(super) async fn choose(
        &self,
        wanted: Wanted,
        constraints: &[String],
        min_age: Duration,
        is_afresh: bool,
    ) -> Result<Set> {
        let registries = package_managers::fingerprint();
        let question = format!("{:?}", (&wanted, constraints, min_age, registries));
        let key = wasmhost_protocol::digest::sha256(question.as_bytes());
        let recall = || (!is_afresh).then(|| self.store.recall(&key)).flatten();
        if let Some(set) = recall() {
            return Ok(set);
        }
        let work = self.store.workspace(&key, &*self.progress.step).await?;
        // Whoever was waited for may have asked the same.
        if let Some(set) = recall() {
            return Ok(set);
        }
        let mut pins = Vec::new();
        for (registry, requirements) in &wanted {
            let request = Request {
                requirements,
                constraints,
                min_age_seconds: min_age.as_secs_f64(),
                ..self.request(&work)
            };
            pins.extend(resolver::run(*registry, &request, &work, &self.progress).await?);
        }
        let lock = Lock::new(wanted, pins)
            .map_err(|why| unusable(&format!("the registry's answer cannot be used: {why}")))?;
        let set = self.build(lock, &work).await?;
        self.store.remember(&key, &set).map(|()| set)
    }

    fn request(&self, work: &Workspace) -> Request<'static> {
        Request {
            requirements: &[],
            constraints: &[],
            pins: Vec::new(),
            min_age_seconds: 0.0,
            stored: self.store.unpacked(),
            downloads: work.path("downloads"),
            max_bytes: self.room.left(),
        }
    }

    /// Makes the set from the store and the downloads in `work`.
    async fn build(&self, lock: Lock, work: &Arc<Workspace>) -> Result<Set> {
        if let Some(set) = self.store.open_set(&lock.id()) {
            return Ok(set);
        }
        let missing = lock.packages.iter().filter(|pin| !self.store.has(pin));
        let missing = BTreeMap::from_iter(missing.map(|pin| (pin.key(), pin.clone())));
        let (total, cores) = (missing.len(), std::thread::available_parallelism());
        futures::stream::iter(missing.into_values().enumerate())
            .map(|(index, pin)| {
                (self.progress.step)(&format!("unpacking {pin} ({} of {total})", index + 1));
                self.add_package(pin, work.clone())
            })
            .buffer_unordered(cores.map_or(1, usize::from).min(MAX_AT_ONCE))
            .try_collect::<()>()
            .await?;

        let (unpacked, failed) = (self.store.unpacked(), |cause| self.store.failed(cause));
        let notes_on = |pin| layout::notes_on(pin, &unpacked);
        let notes = Vec::from_iter(lock.packages.iter().flat_map(notes_on));
        let has_lost_native_code = (lock.packages.iter())
            .any(|pin| pin.registry == Registry::Python && !notes_on(pin).is_empty());
        let (place, whole, room) = (work.clone(), lock.clone(), self.room.clone());
        let assembling = move || layout::assemble(&whole, &unpacked, &place.path("set"), &room);
        match machine::blocking(assembling).await {
            Ok(()) => {}
            Err(Refusal::Disk(cause)) => return Err(failed(cause)),
            Err(why) => return Err(unusable(&format!("cannot join the packages: {why}"))),
        }
        let has_python = lock.requested(Registry::Python).next().is_some();
        if has_lost_native_code || (has_python && self.is_for_a_policy) {
            self.try_imports(&lock, work).await?;
        }
        let (store, work) = (self.store.clone(), work.clone());
        machine::blocking(move || store.add_set(lock, notes, &work.path("set")))
            .await
            .map_err(failed)
    }

    async fn add_package(&self, pin: Pin, work: Arc<Workspace>) -> Result<()> {
        let (path, expected) = (work.path("downloads").join(pin.key()), pin.hash.clone());
        let (bytes, is_right) = machine::blocking(move || {
            let bytes = fs::read(path)?;
            let (name, algorithm) = match pin.registry {
                Registry::Python => ("sha256", &SHA256),
                Registry::Npm => ("sha512", &SHA512),
            };
            let found = format!("{name}:{}", hex::encode(digest(algorithm, &bytes)));
            Ok((bytes, found == expected))
        })
        .await
        .map_err(|cause| self.store.failed(cause))?;
        if !is_right {
            let why = "its archive does not match its hash, so it has been changed or damaged";
            return Err(cannot_use(&pin, why)
                .with_help("find out why; to take the registry's word for it, lock again"));
        }
        let tar = match &pin.file {
            Some(wheel) if pin.registry == Registry::Python => {
                let job = PythonJob {
                    stdin: bytes,
                    ..job("_pip.storing.unpack", vec![wheel.clone()], &work)
                };
                let opened = self.sandbox.run_python(job).await?;
                opened.map_err(|why| cannot_use(&pin, &why))?
            }
            _ => bytes,
        };
        let (store, room) = (self.store.clone(), self.room.clone());
        machine::blocking(move || {
            let made = work.path(&pin.key());
            let unpacked = match pin.registry {
                Registry::Python => archive::unpack(&tar[..], &made, &room),
                Registry::Npm => {
                    let tar = flate2::read::MultiGzDecoder::new(&tar[..]);
                    archive::unpack(tar, &made.join(layout::FILES), &room)
                        .and_then(|()| layout::finish_npm_package(&made).map_err(Refusal::Disk))
                }
            };
            match unpacked.and_then(|()| store.add_package(&pin, &made).map_err(Refusal::Disk)) {
                Ok(()) => Ok(()),
                Err(Refusal::Disk(cause)) => Err(store.failed(cause)),
                Err(why) => Err(cannot_use(&pin, &why.to_string())),
            }
        })
        .await
    }

    /// Nothing in a wheel says whether its native code is optional, so this tries without. It also
    /// keeps the regular expressions that the packages compile, for later sessions to start with.
    async fn try_imports(&self, lock: &Lock, work: &Workspace) -> Result<()> {
        (self.progress.step)("trying to import the packages");
        let failed = |cause| self.store.failed(cause);
        let set = Dir::open_ambient_dir(work.path("set"), ambient_authority()).map_err(failed)?;
        let (set, names) = (Arc::new(set), lock.requested(Registry::Python));
        let job = PythonJob {
            packages: Some(set.clone()),
            max_output_bytes: 16 << 20,
            timeout: "2m",
            ..job(
                "_sandbox.installed.try_imports",
                names.map(|each| each.name).collect(),
                work,
            )
        };
        // A package that fails for another reason will say so itself, when it is imported.
        let answer = self.sandbox.run_python(job).await?.unwrap_or_default();
        let mut parts = answer.splitn(2, |byte| *byte == b'\n');
        match (parts.next().unwrap_or_default(), parts.next()) {
            ([], Some(patterns)) if self.is_for_a_policy => {
                layout::add_patterns(&set, patterns).map_err(failed)
            }
            ([], _) => Ok(()),
            (why, _) => Err(unusable(&text::shorten(&String::from_utf8_lossy(why), 400))
                .with_help("use a package that is pure Python, or a release of this one that is")),
        }
    }
}

fn job(function: &'static str, args: Vec<String>, work: &Workspace) -> PythonJob {
    PythonJob {
        function,
        args,
        stdin: Vec::new(),
        max_output_bytes: archive::MAX_BYTES,
        timeout: "15m",
        packages: None,
        state: work.path("state"),
    }
}

fn wanted_by(settings: &PackageSettings) -> Wanted {
    let texts = |registry| {
        settings
            .declared(registry)
            .iter()
            .map(|each| each.text.clone())
    };
    let all = Registry::ALL.map(|registry| (registry, Vec::from_iter(texts(registry))));
    all.into_iter()
        .filter(|(_, texts)| !texts.is_empty())
        .collect()
}

fn cannot_use(pin: &Pin, why: &str) -> Error {
    unusable(&format!("cannot install {pin}: {why}"))
}
