//! `wasmhost mcp`: the library's sessions as tools. The operator sets the policy, and no call
//! changes it.
//!
//! `stdio` and `web` are the transports, and both check what arrives with `message`. `handler`
//! lists the tools of `catalog`, and has `calls` start each call, as a fresh session or as a step
//! of one in `open_sessions`. A session's questions follow a `route` to `elicit`, which asks the
//! client. `result` words the answer, from only what `for_model` lets a model see.

mod calls;
mod catalog;
mod elicit;
mod for_model;
mod handler;
mod message;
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
use std::{collections::BTreeSet, sync::Arc};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use wasmhost_outside::{machine, mounts, mounts::GuardedPaths, oversight::Approver};
use wasmhost_policy::{Error, ErrorKind, Result};

/// What all clients and calls share.
struct Server {
    host: Host,
    policy: Policy,
    guarded: GuardedPaths,
    /// The `--approver` command, which is asked in place of the client's user.
    approver: Option<Approver>,
    offers_scripts: bool,
    /// The components' tools, once they are compiled. Neither the handshake nor a script waits.
    components: Shared<BoxFuture<'static, Arc<Vec<catalog::Entry>>>>,
    /// Ready once the policy's packages have been fetched, or that has failed. After a failure, each
    /// call tries again.
    packages: Shared<BoxFuture<'static, ()>>,
    /// Every label that a result has carried. Callers share one secret, so they count as one
    /// client, and connecting again sheds no label.
    labels: Mutex<BTreeSet<String>>,
    max_calls: usize,
    /// A permit for each call that may run at once.
    places: Arc<Semaphore>,
    /// The most bytes of each stream or value that a result has.
    max_output: usize,
    sessions: open_sessions::OpenSessions,
    parked: elicit::Parked,
    /// Cancelled when the server stops. Each call's own cancellation is a child of it.
    stopping: CancellationToken,
}

pub(super) async fn run(args: Mcp) -> Result<u8> {
    let policy = args
        .policy
        .as_ref()
        .map(Policy::load)
        .transpose()?
        .unwrap_or_default();
    let sources = args
        .components
        .iter()
        .map(|path| Source::read(path))
        .collect::<Result<Vec<_>>>()?;
    // Compiling happens in the background, but a file that is no program at all fails at once.
    sources.iter().try_for_each(Source::identify)?;
    let host = args.wall.host()?;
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
    let server = Arc::new(Server {
        packages: fetching.map(drop).boxed().shared(),
        // No guest may replace a component that the server offers, or read the server's secret.
        guarded: GuardedPaths {
            protected: args.components.clone(),
            hidden: args.secret_file.iter().cloned().collect(),
        },
        approver: args.approver.clone().map(Approver::command),
        offers_scripts: !args.no_scripts,
        components: loading
            .map(|entries| Arc::new(entries.unwrap_or_default()))
            .boxed()
            .shared(),
        labels: Mutex::new(parse_labels(&args.label)?.into_iter().collect()),
        max_calls: args.max_calls.into(),
        places: Arc::new(Semaphore::new(args.max_calls.into())),
        max_output: args.max_output,
        sessions: open_sessions::OpenSessions::new(args.max_sessions.into()),
        parked: Default::default(),
        stopping: CancellationToken::new(),
        host,
        policy,
    });
    let serving = match args.http {
        Some(address) => web::serve(server.clone(), address, &args).left_future(),
        None => stdio::serve(server.clone()).right_future(),
    };
    let served = tokio::select! {
        served = serving => served,
        // `stopping` is cancelled before the calls are dropped. Otherwise that would count as their
        // clients cancelling them, and open sessions would lose their changes.
        () = signals.clone().arrival().map(|()| server.stopping.cancel()) => Ok(()),
    };
    server.stopping.cancel();
    server.sessions.abandon_all().await;
    server.host.shutdown().await;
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
