//! A host's settings.

use super::Host;
use crate::{
    isolation,
    isolation::Isolation,
    policy::Policy,
    program::Compiler,
    runtime::Runtimes,
    session::Services,
    worker,
    worker::{Spare, Workers},
};
use std::{fmt, path::PathBuf, sync::Arc, time::Duration};
use tokio_util::task::TaskTracker;
use wasmhost_outside::{
    audit::{Retention, StateDir},
    commit, home,
    net::{Network, Proxies, Tls},
    oversight::Approver,
    tokens,
    tokens::{Keys, Retries, TokenProvider},
    tools,
    tools::Tool,
};
use wasmhost_policy::Result;
use wasmhost_protocol::confinement::Protection;

/// Settings for a [`Host`]. With none, it behaves as the command does: state and cache in
/// `$WASMHOST_HOME` or the platform's directories, the proxy from `HTTPS_PROXY` and `NO_PROXY`, and
/// the system's root certificates with those in `SSL_CERT_FILE`.
#[derive(Default)]
#[must_use]
pub struct HostBuilder {
    home: Option<PathBuf>,
    runtimes: Option<PathBuf>,
    /// `None` leaves it to the environment, and `Some(None)` connects directly.
    proxy: Option<Option<String>>,
    ceilings: Vec<Policy>,
    tools: Vec<Tool>,
    approver: Option<Approver>,
    token_providers: Vec<TokenProvider>,
    root_files: Vec<PathBuf>,
    retention: Option<Duration>,
    pub(crate) isolation: isolation::Choices,
    /// A worker that the command has started ahead of the host.
    pub(crate) spare: Option<Arc<Spare>>,
}

impl HostBuilder {
    /// Keeps logs, keys, held changes and compiled code under `dir`.
    pub fn home(mut self, dir: impl Into<PathBuf>) -> Self {
        self.home = Some(dir.into());
        self
    }

    /// Uses `python.wasm` and `javascript.wasm` in `dir`, where they exist, as the interpreters.
    /// The default is `$WASMHOST_RUNTIMES`.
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

    /// Refuses every policy that grants more than `ceiling`. The file that `$WASMHOST_CEILING` names is
    /// a ceiling too, whatever is given here.
    pub fn ceiling(mut self, ceiling: Policy) -> Self {
        self.ceilings.push(ceiling);
        self
    }

    /// Offers `tool` to every session whose policy grants it.
    pub fn tool(mut self, tool: Tool) -> Self {
        self.tools.push(tool);
        self
    }

    /// Puts every session's questions to `approver`. Without one, whatever needs approval is
    /// refused.
    pub fn approver(mut self, approver: Approver) -> Self {
        self.approver = Some(approver);
        self
    }

    /// Lets policies name `provider` as the source of a token.
    pub fn token_provider(mut self, provider: TokenProvider) -> Self {
        // The first provider of a name is the one used, so a later call overrides an earlier one.
        self.token_providers.insert(0, provider);
        self
    }

    /// Has the host [prune](Host::prune) sessions older than `age` by itself, at most hourly. The
    /// default is `$WASMHOST_RETAIN`, or else to keep every log.
    pub fn retention(mut self, age: Duration) -> Self {
        self.retention = Some(age);
        self
    }

    /// Runs each guest, and the compiler, in a confined process. The default is
    /// `$WASMHOST_ISOLATION`, or else off.
    ///
    /// A worker is this very executable, which wasmhost takes over before its `main`: there is
    /// nothing to install, and nothing for `main` to do. Only Linux has workers.
    ///
    /// For [`Isolation::Gvisor`] and [`Isolation::Microvm`], [`Self::build`] fails if the wall is not
    /// installed. `wasmhost isolation prepare` gets it.
    pub fn isolation(mut self, isolation: Isolation) -> Self {
        self.isolation.mode = Some(isolation);
        self
    }

    /// Refuses every session that would lack `protection`.
    pub fn require(mut self, protection: Protection) -> Self {
        self.isolation.required.push(protection);
        self
    }

    /// Caps the compiling of one program, where there is [isolation](Self::isolation).
    ///
    /// The defaults are `$WASMHOST_COMPILE_TIME` and `$WASMHOST_COMPILE_MEMORY`, or else five
    /// minutes and 4 GiB.
    pub fn compile_limits(mut self, time: Duration, memory_bytes: u64) -> Self {
        self.isolation.compile_limits = Some((time, memory_bytes));
        self
    }

    /// Creates the state directory and the signing key if they are missing.
    pub fn build(mut self) -> Result<Host> {
        worker::survive_file_size_limit();
        tools::check_names(&self.tools)?;
        let ceiling = std::env::var_os("WASMHOST_CEILING").filter(|path| !path.is_empty());
        self.ceilings
            .extend(ceiling.map(Policy::load_ceiling).transpose()?);
        let isolation = self.isolation.resolve()?;
        let proxies = self.proxy.map_or_else(
            || Ok(Proxies::from_env()),
            |url| Proxies::explicit(url.as_deref()),
        )?;
        let network = Arc::new(Network::new(proxies, Tls::new(&self.root_files)?));
        let state = Arc::new(StateDir::open(self.home)?);
        let workers = Workers::start(&isolation, &state.home, self.spare)?.map(Arc::new);
        let compiler = Compiler::new(&state.home, workers.clone(), isolation.wall)?;
        home::sweep_temporaries(&state.home.journal);
        if let Err(cause) = commit::sweep(&state.home).and_then(|_| tokens::sweep(&state.home)) {
            tracing::warn!(%cause, "cannot remove what a dead session has left");
        }
        let runtimes = Runtimes::new(self.runtimes, &state.home);
        // A guest that could change these would choose what later sessions trust or run.
        let protected = self
            .root_files
            .into_iter()
            .chain(runtimes.trusted_paths())
            .collect();
        Ok(Host {
            services: Arc::new(Services {
                token_keys: Arc::new(Keys::new(&state.home.keys)),
                retries: Retries::default(),
                runtimes,
                state,
                compiler,
                network,
                isolation,
                workers,
                protected,
                ceilings: self.ceilings,
                tools: self.tools.into(),
                approver: self.approver,
                token_providers: self.token_providers.into(),
                retention: Retention::new(self.retention)?,
                tracker: TaskTracker::new(),
            }),
        })
    }
}

// Not derived, because the proxy's URL may hold a password.
impl fmt::Debug for HostBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HostBuilder")
            .field("home", &self.home)
            .field("root_files", &self.root_files)
            .finish_non_exhaustive()
    }
}
