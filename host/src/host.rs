//! The host: one engine, one state directory and the operator's network settings.

use crate::{
    Approver, AuditKey, AuditLog, Changes, Check, Error, ErrorKind, Function, Language, Policy, Program,
    Recovery, Report, Result, Session, SessionSummary, Task, TokenProvider, TokenVerifier, Tool,
    audit::{self, Retention, SigningKey},
    blocking, commit,
    home::Home,
    isolation,
    net::{Network, Proxies, Tls},
    program::{Compiler, Source},
    runtime::Runtimes,
    seam::Call,
    session,
    tokens::{self, Keys, Retries},
    tools,
    worker::{Spare, Workers},
};
use std::{
    fmt,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};
use tokio_util::task::TaskTracker;

/// Loads programs and runs them. Make one for each process, and clone it freely.
///
/// Its futures need a tokio runtime with time and I/O enabled.
#[derive(Clone)]
pub struct Host(Arc<Shared>);

struct Shared {
    state: Arc<State>,
    compiler: Compiler,
    isolation: isolation::Settings,
    workers: Option<Arc<Workers>>,
    runtimes: Runtimes,
    network: Arc<Network>,
    protected: Vec<PathBuf>,
    tools: Arc<[Tool]>,
    approver: Option<Approver>,
    token_providers: Arc<[TokenProvider]>,
    retention: Option<Retention>,
    sessions: TaskTracker,
}

/// The state directory, and the keys in it.
pub(crate) struct State {
    pub(crate) home: Home,
    pub(crate) key: SigningKey,
    pub(crate) token_keys: Keys,
    pub(crate) retries: Retries,
}

/// Settings for a [`Host`]. With none, it behaves as the command does: state and cache in
/// `$WASMHOST_HOME` or the platform's directories, the proxy from `HTTPS_PROXY` and `NO_PROXY`, and
/// the system's root certificates with those in `SSL_CERT_FILE`.
#[derive(Default)]
#[must_use]
pub struct HostBuilder {
    home: Option<PathBuf>,
    runtimes: Option<PathBuf>,
    proxy: Option<Option<String>>,
    tools: Vec<Tool>,
    approver: Option<Approver>,
    token_providers: Vec<TokenProvider>,
    root_files: Vec<PathBuf>,
    retention: Option<Duration>,
    pub(crate) isolation: isolation::Choices,
    pub(crate) spare: Option<Arc<Spare>>,
}

impl HostBuilder {
    /// Keeps logs, keys, held changes and compiled code under `dir`.
    pub fn home(mut self, dir: impl Into<PathBuf>) -> Self {
        self.home = Some(dir.into());
        self
    }

    /// Uses `python.wasm` and `javascript.wasm` in `dir`, where they exist, as the interpreters. The default is
    /// `$WASMHOST_RUNTIMES`.
    pub fn runtimes(mut self, dir: impl Into<PathBuf>) -> Self {
        self.runtimes = Some(dir.into());
        self
    }

    /// Sends requests through the HTTP proxy at `url`, whatever the environment says.
    pub fn proxy(mut self, url: impl Into<String>) -> Self {
        self.proxy = Some(Some(url.into()));
        self
    }

    /// Connects directly, whatever the environment says.
    pub fn no_proxy(mut self) -> Self {
        self.proxy = Some(None);
        self
    }

    /// Also trusts the certificate authorities in this PEM file.
    pub fn root_certificates(mut self, pem_file: impl Into<PathBuf>) -> Self {
        self.root_files.push(pem_file.into());
        self
    }

    /// Offers `tool` to every session whose policy grants it.
    pub fn tool(mut self, tool: Tool) -> Self {
        self.tools.push(tool);
        self
    }

    /// Puts every session's questions to `approver`. Without one, whatever needs approval is refused.
    pub fn approver(mut self, approver: Approver) -> Self {
        self.approver = Some(approver);
        self
    }

    /// Lets policies name `provider` as the source of a token.
    pub fn token_provider(mut self, provider: TokenProvider) -> Self {
        self.token_providers.insert(0, provider);
        self
    }

    /// Has the host [prune](Host::prune) sessions older than `age` by itself, at most hourly. The default is
    /// `$WASMHOST_RETAIN`, or else to keep every log.
    pub fn retention(mut self, age: Duration) -> Self {
        self.retention = Some(age);
        self
    }

    /// Creates the state directory and the signing key if they are missing.
    pub fn build(self) -> Result<Host> {
        tools::check_names(&self.tools)?;
        let isolation = self.isolation.resolve()?;
        let workers = Workers::start(&isolation, self.spare)?.map(Arc::new);
        let proxies =
            self.proxy.map_or_else(|| Ok(Proxies::from_env()), |url| Proxies::explicit(url.as_deref()))?;
        let network = Arc::new(Network::new(proxies, Tls::new(&self.root_files)?));
        let state = Arc::new(State::open(self.home)?);
        let compiler = Compiler::new(state.home.code.clone(), workers.clone())?;
        if let Err(cause) = commit::sweep(&state.home).and_then(|_| tokens::sweep_leases(&state.home)) {
            tracing::warn!(%cause, "cannot remove what a dead session has left");
        }
        let runtimes = Runtimes::new(self.runtimes, &state.home);
        let protected = self.root_files.into_iter().chain(runtimes.trusted_paths()).collect();
        Ok(Host(Arc::new(Shared {
            runtimes,
            state,
            compiler,
            network,
            isolation,
            workers,
            protected,
            tools: self.tools.into(),
            approver: self.approver,
            token_providers: self.token_providers.into(),
            retention: Retention::new(self.retention)?,
            sessions: TaskTracker::new(),
        })))
    }
}

impl State {
    pub(crate) fn open(dir: Option<PathBuf>) -> Result<Self> {
        let home = Home::open(dir)?;
        Ok(Self {
            key: SigningKey::load_or_create(&home)?,
            token_keys: Keys::new(&home.keys),
            retries: Retries::default(),
            home,
        })
    }
}

impl Host {
    /// A host with the defaults of [`HostBuilder`].
    pub fn new() -> Result<Self> {
        Self::builder().build()
    }

    /// A host with other settings.
    pub fn builder() -> HostBuilder {
        HostBuilder::default()
    }

    /// Compiles a WASI 0.2 component or a WASI 0.1 module of at most 256 MiB, or finds it in the cache.
    ///
    /// A file named `.py`, `.js`, `.mjs`, `.cjs` or `.ts` is a script, whose interpreter must be [installed](Self::install).
    pub async fn load(&self, path: impl AsRef<Path>) -> Result<Program> {
        let path = path.as_ref().to_owned();
        self.compile_in_background(blocking(move || Source::read(&path)).await?, ()).await
    }

    /// As [`Self::load`], from memory. The guest gets `name` as its first argument.
    pub async fn load_bytes(&self, name: &str, bytes: impl Into<Vec<u8>>) -> Result<Program> {
        let (name, bytes) = (name.to_owned(), bytes.into());
        self.compile_in_background(blocking(move || Source::new(&name, bytes)).await?, ()).await
    }

    /// Source text, such as a model wrote. Once the interpreter is loaded, this compiles nothing.
    pub async fn load_source(&self, language: Language, source: impl Into<String>) -> Result<Program> {
        let source = Source::new(&format!("main.{}", language.extension()), source.into().into_bytes())?;
        match self.0.runtimes.loaded(language.into()) {
            Some(interpreter) => Program::interpreted(source, language, interpreter),
            None => {
                let host = self.clone();
                blocking(move || host.compile(source)).await
            }
        }
    }

    /// The program for a [`Session`] in `language`.
    pub async fn interpreter(&self, language: Language) -> Result<Program> {
        self.load_source(language, "").await?.for_steps()
    }

    /// Builds the interpreter for `language`, unless there is one.
    ///
    /// That takes about a minute, and downloads pinned packages with pip or npm. Its steps go to [`tracing`].
    pub async fn install(&self, language: Language) -> Result<()> {
        let host = self.clone();
        blocking(move || host.install_with(language, &|step| tracing::info!(%language, step, "installing")))
            .await
    }

    /// What [`Task::call`] can call in `program`: its tools if it has any, else its exported functions.
    ///
    /// Only the guest knows its tools, so to list them it runs once, in a session that has no grants.
    pub async fn functions(&self, program: &Program) -> Result<Vec<Function>> {
        let unlisted = |why: &dyn fmt::Display| {
            Error::new(ErrorKind::Program, format!("cannot list the functions of {}: {why}", program.name()))
        };
        let surface = &program.code().map_err(|denial| unlisted(denial))?.surface;
        if program.script().is_some() {
            return Ok(Vec::new());
        }
        if !surface.has_tools {
            return Ok(surface.exports.iter().map(|export| export.describe()).collect());
        }
        let mut task = Task::new(program, &Policy::default()).trigger("list its tools");
        task.call = Some(Call::ListTools);
        let Report { result, message, .. } = self.run(task).await?;
        let listing = result.ok_or_else(|| unlisted(&message.as_deref().unwrap_or("it exited")))?;
        Function::from_listing(listing).map_err(|cause| unlisted(&format!("a schema is not JSON: {cause}")))
    }

    /// Says what `policy` grants, what `program` imports and exports, and what is risky. It runs nothing and fetches
    /// no token, but it looks through the granted directories for credentials.
    pub async fn check(&self, program: Option<&Program>, policy: &Policy) -> Check {
        let (host, program, policy) = (self.clone(), program.map(Program::outline), policy.clone());
        blocking(move || Check::new(program, &policy, &host.0.state.home)).await
    }

    /// Runs `task` in a fresh store.
    ///
    /// An error means that no session started and nothing has changed. After that there is always a report.
    ///
    /// Dropping the future stops the guest and applies nothing, though a commit that has begun finishes.
    /// Its tokens are then revoked and its log sealed in the background, and [`Self::shutdown`] waits for that.
    pub async fn run(&self, task: Task) -> Result<Report> {
        session::run(self, task).await
    }

    /// Starts a session that takes steps. The program of `task` comes from [`Self::interpreter`].
    ///
    /// The session runs on a task of its own, until it is closed, cancelled or dropped.
    pub async fn open(&self, task: Task) -> Result<Session> {
        Session::open(self, task).await
    }

    /// Waits until every session has revoked its tokens and sealed its log, also those whose futures were dropped.
    pub async fn shutdown(&self) {
        self.0.sessions.close();
        self.0.sessions.wait().await;
        if let Some(workers) = self.workers() {
            workers.dismiss_spare().await;
        }
    }

    /// The newest `limit` sessions and all with held changes, oldest first.
    pub fn sessions(&self, limit: usize) -> Result<Vec<SessionSummary>> {
        audit::list_sessions(&self.0.state.home, limit)
    }

    /// The log of `session`: an id, a unique prefix of one, or `last`.
    pub fn audit_log(&self, session: &str) -> Result<AuditLog> {
        let home = &self.0.state.home;
        Ok(AuditLog::of_session(home, &audit::find_session(home, session)?))
    }

    /// The public key that verifies this host's logs.
    pub fn audit_key(&self) -> AuditKey {
        self.0.state.key.public()
    }

    /// What a service needs to check the tokens that this host mints.
    pub fn token_verifier(&self) -> TokenVerifier {
        TokenVerifier::of(&self.0.state.home)
    }

    /// Signs minted tokens with a new key from now on, and returns its id. Earlier keys verify for at most `keep`
    /// more: give the longest `ttl` in use, or zero if one has leaked.
    pub fn rotate_token_key(&self, keep: Duration) -> Result<String> {
        self.0.state.token_keys.rotate(keep)
    }

    /// Deletes the logs of sessions older than `age`, and returns how many. Those that are running, or
    /// whose changes are held, stay.
    pub async fn prune(&self, age: Duration) -> Result<usize> {
        let state = self.0.state.clone();
        blocking(move || audit::prune(&state.home, age)).await
    }

    /// The file changes of `session`: an id, a unique prefix of one, or `last`.
    pub fn changes(&self, session: &str) -> Result<Changes> {
        Changes::open(self.0.state.clone(), session)
    }

    /// Finishes or undoes every commit whose process died, and deletes what dead sessions had staged.
    ///
    /// A session does the first for its own directories before it starts.
    pub async fn recover(&self) -> Result<Vec<Recovery>> {
        let state = self.0.state.clone();
        blocking(move || commit::recover_all(&state)).await
    }

    /// Dropping the future stops a compiler that runs in a process of its own. `held` lives as long as that runs.
    pub(crate) async fn compile_in_background(
        &self,
        source: Source,
        held: impl Send + 'static,
    ) -> Result<Program> {
        struct AbandonOnDrop(Arc<AtomicBool>);
        impl Drop for AbandonOnDrop {
            fn drop(&mut self) {
                self.0.store(true, Relaxed);
            }
        }
        let (host, _abandon) = (self.clone(), AbandonOnDrop(source.is_abandoned.clone()));
        blocking(move || {
            let _held = held;
            host.compile(source)
        })
        .await
    }

    /// Blocks while it compiles.
    pub(crate) fn compile(&self, source: Source) -> Result<Program> {
        match source.language {
            Some(language) => Program::interpreted(
                source,
                language,
                self.0.runtimes.load(language.into(), &self.0.compiler)?,
            ),
            None => self.0.compiler.load(source),
        }
    }

    /// Blocks while it builds.
    pub(crate) fn install_with(&self, language: Language, progress: &dyn Fn(&str)) -> Result<()> {
        self.0.runtimes.install(language.into(), &self.0.compiler, progress)
    }

    #[cfg(feature = "cli")]
    pub(crate) fn runtimes(&self) -> (&Runtimes, &Compiler) {
        (&self.0.runtimes, &self.0.compiler)
    }

    pub(crate) fn state(&self) -> &Arc<State> {
        &self.0.state
    }

    pub(crate) fn network(&self) -> &Arc<Network> {
        &self.0.network
    }

    /// Files that this host trusts, so that no guest may change them.
    pub(crate) fn protected(&self) -> &[PathBuf] {
        &self.0.protected
    }

    pub(crate) fn tools(&self) -> &Arc<[Tool]> {
        &self.0.tools
    }

    pub(crate) fn approver(&self) -> Option<&Approver> {
        self.0.approver.as_ref()
    }

    pub(crate) fn token_providers(&self) -> &Arc<[TokenProvider]> {
        &self.0.token_providers
    }

    /// `None` where guests run in this process.
    pub(crate) fn workers(&self) -> Option<&Arc<Workers>> {
        self.0.workers.as_ref()
    }

    pub(crate) fn isolation(&self) -> &isolation::Settings {
        &self.0.isolation
    }

    pub(crate) fn prune_if_due(&self) {
        self.0.retention.iter().for_each(|retention| retention.prune_if_due(&self.0.state, &self.0.sessions));
    }

    pub(crate) fn tracker(&self) -> &TaskTracker {
        &self.0.sessions
    }
}

impl fmt::Debug for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Host").field("home", &self.0.state.home.tops[0]).finish_non_exhaustive()
    }
}

// The proxy's URL may hold a password.
impl fmt::Debug for HostBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HostBuilder")
            .field("home", &self.home)
            .field("root_files", &self.root_files)
            .finish_non_exhaustive()
    }
}
