//! The host: one engine, one state directory and the operator's network settings.

mod builder;

use crate::{
    check::Check,
    policy::Policy,
    program::{Language, Program, Source},
    report::Report,
    session,
    session::{Services, Session, Task},
};
pub use builder::HostBuilder;
use std::{fmt, path::Path, sync::Arc, time::Duration};
use wasmhost_outside::{
    audit,
    audit::{AuditKey, AuditLog, SessionSummary},
    commit,
    commit::{Changes, Recovery},
    machine::blocking,
    tokens::{TokenProvider, TokenVerifier},
    tools::Tool,
    waiting,
};
use wasmhost_policy::{Error, ErrorKind, Registry, Result};
use wasmhost_protocol::{call::Function, seam::Call};

/// Loads programs and runs them. Make one for each process, and clone it freely.
///
/// Its futures need a tokio runtime with time and I/O enabled.
#[derive(Clone)]
pub struct Host {
    pub(crate) services: Arc<Services>,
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

    /// Compiles a WASI 0.2 component or a WASI 0.1 module of at most 256 MiB, or finds it in the
    /// cache.
    ///
    /// A file named `.py`, `.js`, `.mjs`, `.cjs`, `.ts` or `.sh` is a script, whose interpreter must
    /// be [installed](Self::install).
    pub async fn load(&self, path: impl AsRef<Path>) -> Result<Program> {
        let path = path.as_ref().to_owned();
        self.services
            .compile_in_background(blocking(move || Source::read(&path)).await?, ())
            .await
    }

    /// As [`Self::load`], from memory. The guest gets `name` as its first argument.
    pub async fn load_bytes(&self, name: &str, bytes: impl Into<Vec<u8>>) -> Result<Program> {
        let (name, bytes) = (name.to_owned(), bytes.into());
        self.services
            .compile_in_background(blocking(move || Source::new(&name, bytes)).await?, ())
            .await
    }

    /// Source text, such as a model wrote. Once the interpreter is loaded, this compiles nothing.
    pub async fn load_source(
        &self,
        language: Language,
        source: impl Into<String>,
    ) -> Result<Program> {
        self.services.load_source(language, source.into()).await
    }

    /// The program for a [`Session`] in `language`.
    pub async fn interpreter(&self, language: Language) -> Result<Program> {
        self.services.interpreter(language).await
    }

    /// Builds the interpreter for `language`, unless there is one.
    ///
    /// That takes a minute or a few, and downloads pinned packages with pip, npm or cargo. Its
    /// steps go to [`tracing`].
    pub async fn install(&self, language: Language) -> Result<()> {
        let services = self.services.clone();
        blocking(move || {
            services.install_with(language, &|step| {
                tracing::info!(%language, step, "installing");
                waiting::say(&format!("installing {language}: {step}"));
            })
        })
        .await
    }

    /// Fetches the packages that `policy` declares, and builds those that have native code.
    ///
    /// A session fetches what is missing, but never builds. The first build of numpy or its like takes
    /// many minutes. It goes on from where it was stopped, and its steps go to [`tracing`].
    pub async fn build_packages(&self, policy: &Policy) -> Result<()> {
        self.services.require_under_ceilings(&policy.parsed, &[])?;
        let Some(settings) = &policy.grants().packages else {
            return Ok(());
        };
        if !settings.declared(Registry::Python).is_empty() {
            self.install(Language::Python).await?;
        }
        let fetcher = session::building_fetcher(&self.services, session::tell_of_packages)?;
        fetcher.declared(settings).await.map(drop)
    }

    /// What [`Task::call`] can call in `program`: its tools if it has any, else its exported
    /// functions.
    ///
    /// Only the guest knows its tools, so to list them it runs once, in a session that has no
    /// grants.
    pub async fn functions(&self, program: &Program) -> Result<Vec<Function>> {
        let unlisted = |why: &dyn fmt::Display| {
            Error::new(
                ErrorKind::Program,
                format!("cannot list the functions of {}: {why}", program.name()),
            )
        };
        let surface = &program.code().map_err(|denial| unlisted(denial))?.surface;
        // A script's surface is its interpreter's, and says nothing about the script.
        if program.script().is_some() {
            return Ok(Vec::new());
        }
        if !surface.has_tools {
            return Ok(surface
                .exports
                .iter()
                .map(|export| export.describe())
                .collect());
        }
        let mut task = Task::new(program, &Policy::default()).trigger("list its tools");
        task.call = Some(Call::ListTools);
        let Report {
            result, message, ..
        } = self.run(task).await?;
        let listing = result.ok_or_else(|| unlisted(&message.as_deref().unwrap_or("it exited")))?;
        Function::from_listing(listing)
            .map_err(|cause| unlisted(&format!("a schema is not JSON: {cause}")))
    }

    /// Says what `policy` grants, what `program` imports and exports, and what is risky.
    ///
    /// It runs no guest, but it searches the granted directories for credentials. If the policy has
    /// MCP servers, it asks them for their tools as [`Self::tools`] does.
    pub async fn check(&self, program: Option<&Program>, policy: &Policy) -> Check {
        let mut check = self
            .services
            .check(program.map(Program::outline), policy)
            .await;
        self.services.ask_for_tools(policy, &mut check).await;
        check
    }

    /// The tools that a guest could call under `policy`, for [`Policy::describe_with`]: the host's, those
    /// of its MCP servers, and those among `more`, which a task is to be given.
    ///
    /// The servers are started or reached, in a session that has tokens and a log but no guest. One that
    /// fails is an error. A tool that is not as it was pinned is left out.
    pub async fn tools(&self, policy: &Policy, more: &[Tool]) -> Result<Vec<Function>> {
        self.tools_with(policy, more, &[]).await
    }

    /// As [`Self::tools`], with the providers that a task is to be given.
    pub async fn tools_with(
        &self,
        policy: &Policy,
        more: &[Tool],
        providers: &[TokenProvider],
    ) -> Result<Vec<Function>> {
        let survey = self
            .services
            .survey(&policy.parsed, more, providers)
            .await?;
        match survey.failures.first() {
            Some(why) => {
                Err(Error::new(ErrorKind::Policy, why)
                    .with_help("mend its [mcp] table, or the server"))
            }
            None => Ok(survey.granted_by(&policy.parsed)),
        }
    }

    /// Runs `task` in a fresh store.
    ///
    /// An error means that no session started and nothing has changed. After that there is always a
    /// report.
    ///
    /// Dropping the future stops the guest and applies nothing, though a commit that has begun
    /// finishes. Its tokens are then revoked and its log sealed in the background, and
    /// [`Self::shutdown`] waits for that.
    pub async fn run(&self, task: Task) -> Result<Report> {
        session::run(&self.services, task).await
    }

    /// Starts a session that takes steps. The program of `task` comes from [`Self::interpreter`].
    ///
    /// The session runs on a task of its own, until it is closed, cancelled or dropped.
    pub async fn open(&self, task: Task) -> Result<Session> {
        Session::open(&self.services, task).await
    }

    /// Starts a session with the variables, staged files and labels that `session` had after its last
    /// whole step. That is an id, a unique prefix of one, or `last`. It must have been recorded, and
    /// its host may have been killed since. See [`Session::fork`].
    ///
    /// `task` is as for [`Self::open`], with the same policy, of which only the limits may differ.
    pub async fn resume(&self, session: &str, task: Task) -> Result<Session> {
        Session::resume(&self.services, session, task).await
    }

    /// Waits until every session has revoked its tokens and sealed its log, also those whose
    /// futures were dropped.
    pub async fn shutdown(&self) {
        self.services.tracker.close();
        self.services.tracker.wait().await;
        if let Some(workers) = &self.services.workers {
            workers.dismiss_spare().await;
        }
    }

    /// The newest `limit` sessions and all with held changes, oldest first.
    pub fn sessions(&self, limit: usize) -> Result<Vec<SessionSummary>> {
        audit::list_sessions(&self.services.state.home, limit)
    }

    /// The log of `session`: an id, a unique prefix of one, or `last`.
    pub fn audit_log(&self, session: &str) -> Result<AuditLog> {
        let home = &self.services.state.home;
        Ok(AuditLog::of_session(
            home,
            &audit::find_session(home, session)?,
        ))
    }

    /// The public key that verifies this host's logs.
    pub fn audit_key(&self) -> AuditKey {
        self.services.state.key.public()
    }

    /// What a service needs to check the tokens that this host mints.
    pub fn token_verifier(&self) -> TokenVerifier {
        TokenVerifier::of(&self.services.state.home)
    }

    /// Signs minted tokens with a new key from now on, and returns its id. Earlier keys verify for
    /// at most `keep` more: give the longest `ttl` in use, or zero if one has leaked.
    pub fn rotate_token_key(&self, keep: Duration) -> Result<String> {
        self.services.token_keys.rotate(keep)
    }

    /// Deletes the logs of sessions older than `age`, and returns how many. Those that are running,
    /// or whose changes are held, stay.
    pub async fn prune(&self, age: Duration) -> Result<usize> {
        let state = self.services.state.clone();
        let _wait = waiting::Wait::on("removing old logs");
        blocking(move || audit::prune(&state.home, age)).await
    }

    /// The file changes of `session`: an id, a unique prefix of one, or `last`.
    pub fn changes(&self, session: &str) -> Result<Changes> {
        Changes::open(self.services.state.clone(), session)
    }

    /// Finishes or undoes every commit whose process died, and deletes what dead sessions had
    /// staged.
    ///
    /// A session does the first for its own directories before it starts.
    pub async fn recover(&self) -> Result<Vec<Recovery>> {
        let state = self.services.state.clone();
        blocking(move || commit::recover_all(&state)).await
    }
}

impl fmt::Debug for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Host")
            .field("home", &self.services.state.home.tops[0])
            .finish_non_exhaustive()
    }
}
