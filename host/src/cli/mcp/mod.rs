//! `wasmhost mcp`: the library's sessions as tools. The operator sets the policy, and no call
//! changes it.
//!
//! `stdio` and `web` are the transports, and both check what arrives with `message`. `handler`
//! lists the tools of `catalog`, and has `calls` start each call, as a fresh session or as a step
//! of one in `open_sessions`. A session's questions follow a `route` to `elicit`, which asks the
//! client. `result` words the answer, from only what `for_model` lets a model see. `files` has the
//! tools for a session's files. Over HTTP, `callers` and `jwt` say who is calling, and each caller has
//! a `Server` of its own.

mod arguments;
mod callers;
mod calls;
mod catalog;
mod elicit;
mod file_tools;
mod files;
mod for_model;
mod handler;
mod jwt;
pub(super) mod message;
mod metrics;
mod open_sessions;
mod origins;
mod result;
mod route;
mod stdio;
mod web;

use super::{args::Mcp, console, packages, signals::Signals};
use crate::{host::Host, policy::Policy, program::Source, session::parse_labels};
use futures::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use parking_lot::Mutex;
use std::{collections::BTreeSet, ops::Deref, sync::Arc};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use wasmhost_outside::{machine, mounts, mounts::GuardedPaths, oversight::Approver};
use wasmhost_policy::{Error, ErrorKind, Result};
use wasmhost_protocol::call::Function;

/// What all callers share. No call changes any of it, but the metrics.
struct Common {
    host: Host,
    policy: Policy,
    guarded: GuardedPaths,
    /// The `--approver` command or the review page, which is asked in place of the client's user.
    approver: Option<Approver>,
    offers_scripts: bool,
    /// The components' tools, once they are compiled. The handshake does not wait.
    components: Shared<BoxFuture<'static, Arc<Vec<catalog::Entry>>>>,
    /// The tools that a script can call, once the policy's MCP servers have been asked.
    script_tools: Shared<BoxFuture<'static, Arc<[Function]>>>,
    /// Ready once the policy's packages have been fetched, or that has failed. After a failure, each
    /// call tries again.
    packages: Shared<BoxFuture<'static, ()>>,
    /// What each caller starts with.
    first_labels: Vec<String>,
    /// For a caller that has no quota of its own: calls at once, and open sessions.
    quota: (u16, u16),
    /// The most bytes of each stream or value that a result has.
    max_output: usize,
    metrics: metrics::Metrics,
    /// Cancelled when the server stops. Each call's own cancellation is a child of it.
    stopping: CancellationToken,
}

/// The server as one caller has it. Nothing here is within another caller's reach.
struct Server {
    common: Arc<Common>,
    caller: Option<String>,
    /// Every label that a result has carried. Connecting again sheds none.
    labels: Mutex<BTreeSet<String>>,
    max_calls: usize,
    /// A permit for each call that may run at once.
    places: Arc<Semaphore>,
    sessions: open_sessions::OpenSessions,
    parked: elicit::Parked,
}

impl Server {
    fn new(common: &Arc<Common>, identity: callers::Identity) -> Arc<Self> {
        let max_calls = identity.max_calls.map_or(common.quota.0, Into::into).into();
        Arc::new(Self {
            common: common.clone(),
            caller: identity.name,
            labels: Mutex::new(common.first_labels.iter().cloned().collect()),
            max_calls,
            places: Arc::new(Semaphore::new(max_calls)),
            sessions: open_sessions::OpenSessions::new(
                identity.max_sessions.unwrap_or(common.quota.1).into(),
            ),
            parked: Default::default(),
        })
    }

    /// How many calls are running, and how many sessions are open.
    fn load(&self) -> (usize, usize) {
        (
            self.max_calls - self.places.available_permits(),
            self.sessions.count(),
        )
    }
}

impl Deref for Server {
    type Target = Common;

    fn deref(&self) -> &Common {
        &self.common
    }
}

pub(super) async fn run(args: Mcp) -> Result<u8> {
    let policy = args.parameters.load(args.policy.as_ref())?;
    let sources = args
        .components
        .iter()
        .map(|path| Source::read(path))
        .collect::<Result<Vec<_>>>()?;
    // Compiling happens in the background, but a file that is no program at all fails at once.
    sources.iter().try_for_each(Source::identify)?;
    let host = args.wall.host()?;
    host.services.require_under_ceilings(&policy.parsed, &[])?;
    // A missing directory is the operator's to mend. They see an error at the start, but would not
    // see one in a call's result.
    mounts::open(
        policy.grants(),
        &host.services.state.home,
        &GuardedPaths::default(),
        None,
    )?;

    let signals = Signals::watch(true)?;
    let loading = tokio::spawn(catalog::load(host.clone(), policy.clone(), sources));
    let fetching = tokio::spawn(fetch_packages(host.clone(), policy.clone()));
    let components = loading
        .map(|entries| Arc::new(entries.unwrap_or_default()))
        .boxed()
        .shared();
    let listing = (!args.no_scripts).then(|| {
        tokio::spawn(catalog::tools_for_scripts(
            host.clone(),
            policy.clone(),
            components.clone(),
        ))
    });
    let listing = async { listing?.await.ok() }.map(Option::unwrap_or_default);
    // No guest may replace a component that the server offers, or choose who may call.
    let keys = args
        .jwks
        .iter()
        .filter(|keys| !keys.contains("://"))
        .map(Into::into);
    let common = Arc::new(Common {
        packages: fetching.map(drop).boxed().shared(),
        guarded: GuardedPaths {
            protected: args.components.iter().cloned().chain(keys).collect(),
            hidden: args
                .secret_file
                .iter()
                .chain(&args.callers)
                .cloned()
                .collect(),
            ..GuardedPaths::default()
        },
        approver: (args.approver.clone().map(Approver::command))
            .or_else(|| args.ask_page.then(Approver::review_page)),
        offers_scripts: !args.no_scripts,
        components,
        script_tools: listing.boxed().shared(),
        first_labels: parse_labels(&args.label)?,
        quota: (args.max_calls, args.max_sessions),
        max_output: args.max_output,
        metrics: metrics::Metrics::new(),
        stopping: CancellationToken::new(),
        host,
        policy,
    });
    let (only, tenants) = (
        Server::new(&common, Default::default()),
        web::Tenants::default(),
    );
    let serving = match args.http {
        Some(address) => web::serve(common.clone(), tenants.clone(), address, &args).left_future(),
        None => stdio::serve(only.clone()).right_future(),
    };
    let served = tokio::select! {
        served = serving => served,
        // `stopping` is cancelled before the calls are dropped. Otherwise that would count as their
        // clients cancelling them, and open sessions would lose their changes.
        () = signals.clone().arrival().map(|()| common.stopping.cancel()) => Ok(()),
    };
    common.stopping.cancel();
    for server in tenants.servers().into_iter().chain([only]) {
        server.sessions.abandon_all().await;
    }
    common.host.shutdown().await;
    served.map(|()| signals.exit_status())
}

/// On a thread of its own, because it may have to build an interpreter.
async fn fetch_packages(host: Host, policy: Policy) {
    let runtime = tokio::runtime::Handle::current();
    machine::blocking(move || runtime.block_on(packages::fetch_ahead(&host, &policy)))
        .await
        .unwrap_or_else(|error| console::error(&error));
}

/// Random enough to serve as a secret.
fn random_id() -> Result<String> {
    let mut bytes = [0; 24];
    getrandom::fill(&mut bytes).map_err(|cause| {
        Error::new(
            ErrorKind::Host,
            format!("the system gives no randomness: {cause}"),
        )
        .caused_by(cause)
    })?;
    Ok(hex::encode(bytes))
}
