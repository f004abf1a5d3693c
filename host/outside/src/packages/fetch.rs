//! From requirements, or a lock, to a set in the store.

use super::{
    Progress,
    archive::{self, Refusal, Room},
    buildable::Buildable,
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

/// The sandbox's Python.
pub trait Sandbox: Send + Sync {
    /// Runs it in a session that has no grants. Gives its stdout, or else its last words. An outer
    /// error is wasmhost's own.
    fn run_python(&self, job: PythonJob) -> BoxFuture<'_, Result<Result<Vec<u8>, String>>>;
    fn buildable(&self) -> &[Buildable];
    /// The wheel that the recipe of this name has built. This builds nothing.
    fn wheel_of(&self, name: &str) -> Result<PathBuf>;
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
    /// The packages whose native code its interpreter has.
    pub linked: Vec<String>,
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
    /// The native packages of the running interpreter that it fetches for, if any is running.
    linked: Option<Vec<String>>,
    build_native: Option<BuildNative>,
}

/// Builds the packages of these names, and their interpreter. It blocks.
pub type BuildNative = Arc<dyn Fn(&[String]) -> Result<()> + Send + Sync>;

impl Fetcher {
    pub fn new(store: Store, sandbox: Arc<dyn Sandbox>, progress: Progress) -> Self {
        Self {
            store,
            sandbox,
            progress,
            room: Room::new(MAX_DECLARED_BYTES),
            is_for_a_policy: true,
            linked: None,
            build_native: None,
        }
    }

    /// Lets it build what is missing. Only the operator's own command or call may.
    pub fn building_with(self, build: BuildNative) -> Self {
        Self {
            build_native: Some(build),
            ..self
        }
    }

    /// From here on it fetches for an interpreter that has the native code of these packages alone.
    pub fn keep_to(&mut self, linked: &[String]) {
        self.linked = Some(linked.to_vec());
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
        let set = match &settings.lock {
            Some(file) => self.locked(Lock::load(file)?.part_for(settings)?).await?,
            None => {
                self.choose(wanted_by(settings), &[], settings.min_age, false)
                    .await?
            }
        };
        // A set outlasts its interpreter, which each version of wasmhost links anew.
        self.build_native_code(&set.lock).await.map(|()| set)
    }

    /// The versions that the registries have now, and what is left out of them. Their set is made too,
    /// to see that it works, unless native code would have to be built for that.
    pub async fn lock_afresh(&self, settings: &PackageSettings) -> Result<(Lock, Vec<String>)> {
        let wanted = wanted_by(settings);
        let key = self.question(&wanted, &[], settings.min_age);
        let work = self.store.workspace(&key, &*self.progress.step).await?;
        let lock = self.resolve(wanted, &[], settings.min_age, &work).await?;
        if !lock.built().is_empty() {
            return Ok((lock, Vec::new()));
        }
        let set = self.build(lock, &work).await?;
        Ok((set.lock, set.notes))
    }

    /// What `settings` declare, at the versions that the registries have now.
    pub async fn choose_afresh(&self, settings: &PackageSettings) -> Result<Set> {
        let set = self.choose(wanted_by(settings), &[], settings.min_age, true);
        let set = set.await?;
        self.build_native_code(&set.lock).await.map(|()| set)
    }

    /// No registry is asked if the store has all of `lock`.
    pub async fn locked(&self, lock: Lock) -> Result<Set> {
        let lock = lock.with_recipes(self.sandbox.buildable())?;
        let name = lock.id();
        if let Some(set) = self.store.open_set(&name) {
            return Ok(set);
        }
        let work = self.store.workspace(&name, &*self.progress.step).await?;
        for registry in Registry::ALL {
            let is_missing =
                |pin: &&Pin| pin.registry == registry && !pin.built && !self.store.has(pin);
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
        let key = self.question(&wanted, constraints, min_age);
        let recall = || (!is_afresh).then(|| self.store.recall(&key)).flatten();
        if let Some(set) = recall() {
            return Ok(set);
        }
        let work = self.store.workspace(&key, &*self.progress.step).await?;
        // Whoever was waited for may have asked the same.
        if let Some(set) = recall() {
            return Ok(set);
        }
        let lock = self.resolve(wanted, constraints, min_age, &work).await?;
        let set = self.build(lock, &work).await?;
        self.store.remember(&key, &set).map(|()| set)
    }

    /// Names all that decides a resolver's answer, but the day.
    fn question(&self, wanted: &Wanted, constraints: &[String], min_age: Duration) -> String {
        let recipes = Vec::from_iter(self.recipes().map(|recipe| &recipe.fingerprint));
        let registries = package_managers::fingerprint();
        let question = (wanted, constraints, min_age, registries, recipes);
        wasmhost_protocol::digest::sha256(format!("{question:?}").as_bytes())
    }

    /// Those whose packages it can give.
    fn recipes(&self) -> impl Iterator<Item = &Buildable> {
        let is_linked = |name| {
            self.linked
                .as_ref()
                .is_none_or(|linked| linked.contains(name))
        };
        (self.sandbox.buildable().iter()).filter(move |recipe| is_linked(&recipe.name))
    }

    async fn resolve(
        &self,
        wanted: Wanted,
        constraints: &[String],
        min_age: Duration,
        work: &Workspace,
    ) -> Result<Lock> {
        let mut pins = Vec::new();
        for (&registry, texts) in &wanted {
            let recipes = self.recipes().filter(|_| registry == Registry::Python);
            let mut buildable = Vec::from_iter(recipes.map(|recipe| recipe.as_wanted_by(texts)));
            let mut requirements = texts.clone();
            for recipe in &buildable {
                if requirements
                    .extract_if(.., |text| recipe.answers(text))
                    .count()
                    > 0
                {
                    pins.push(Pin::built_by(recipe));
                }
            }
            buildable.retain(|recipe| recipe.is_in_registry);
            let ask = async |constraints: &[String]| {
                let request = Request {
                    requirements: &requirements,
                    constraints,
                    buildable: &buildable,
                    min_age_seconds: min_age.as_secs_f64(),
                    ..self.request(work)
                };
                resolver::run(registry, &request, work, &self.progress).await
            };
            if requirements.is_empty() {
                continue;
            }
            let mut chosen = ask(constraints).await?;
            // These bind only a set that turns out to have their package.
            let bound = buildable.iter().flat_map(|each| unmet(each, &chosen));
            let more = Vec::from_iter(constraints.iter().chain(bound).cloned());
            if more.len() > constraints.len() {
                chosen = ask(&more).await?;
            }
            pins.extend(chosen);
        }
        Lock::new(wanted, pins)
            .map_err(|why| unusable(&format!("the registry's answer cannot be used: {why}")))?
            .with_recipes(self.sandbox.buildable())
    }

    async fn build_native_code(&self, lock: &Lock) -> Result<()> {
        let names = lock.built();
        match self.build_native.clone().filter(|_| !names.is_empty()) {
            Some(build) => machine::blocking(move || build(&names)).await,
            None => Ok(()),
        }
    }

    /// How to get the native code that `lock` is without, where there is a way.
    fn advice_on(&self, lock: &Lock) -> Vec<String> {
        let is_stripped = |recipe: &&Buildable| {
            let pins = lock.packages.iter().filter(|pin| !pin.built);
            let mut pins = pins.filter(|pin| pin.registry == Registry::Python);
            recipe.is_in_registry && pins.any(|pin| pin.name == recipe.name)
        };
        let stripped = self.sandbox.buildable().iter().filter(is_stripped);
        stripped.map(Buildable::advice).collect()
    }

    fn request(&self, work: &Workspace) -> Request<'static> {
        Request {
            requirements: &[],
            constraints: &[],
            buildable: &[],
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
        self.build_native_code(&lock).await?;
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
        let notes = lock.packages.iter().flat_map(notes_on);
        let notes = Vec::from_iter(notes.chain(self.advice_on(&lock)));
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
        let (path, wheel) = match pin.built {
            true => (
                self.sandbox.wheel_of(&pin.name)?,
                Some(format!(
                    "{}-{}-py3-none-wasi.whl",
                    pin.name.replace('-', "_"),
                    pin.version
                )),
            ),
            false => (work.path("downloads").join(pin.key()), pin.file.clone()),
        };
        let expected = pin.hash.clone();
        let (bytes, is_right) = machine::blocking(move || {
            let bytes = fs::read(path)?;
            let (name, algorithm) = match pin.registry {
                Registry::Python => ("sha256", &SHA256),
                Registry::Npm => ("sha512", &SHA512),
            };
            let found = format!("{name}:{}", hex::encode(digest(algorithm, &bytes)));
            // The hash of a built one is that of its source, which the build has checked.
            Ok((bytes, pin.built || found == expected))
        })
        .await
        .map_err(|cause| self.store.failed(cause))?;
        if !is_right {
            let why = "its archive does not match its hash, so it has been changed or damaged";
            return Err(cannot_use(&pin, why)
                .with_help("find out why; to take the registry's word for it, lock again"));
        }
        let tar = match wheel {
            Some(wheel) if pin.registry == Registry::Python => {
                let job = PythonJob {
                    stdin: bytes,
                    ..job("_pip.storing.unpack", vec![wheel], &work)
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
            linked: self.linked.clone().unwrap_or_else(|| lock.built()),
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
            (why, _) => {
                let otherwise =
                    "use a package that is pure Python, or a release of this one that is";
                let help = [self.advice_on(lock), vec![otherwise.to_owned()]].concat();
                Err(unusable(&text::shorten(&String::from_utf8_lossy(why), 400))
                    .with_help(help.join("; or ")))
            }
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
        linked: Vec::new(),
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

/// What `recipe` was built with, and `chosen` has another version of.
fn unmet<'a>(recipe: &'a Buildable, chosen: &'a [Pin]) -> impl Iterator<Item = &'a String> {
    let is_used = chosen
        .iter()
        .any(|pin| pin.built && pin.name == recipe.name);
    let is_met =
        |text: &str| (chosen.iter()).any(|pin| format!("{}=={}", pin.name, pin.version) == text);
    (recipe.built_with.iter()).filter(move |text| is_used && !is_met(text))
}
