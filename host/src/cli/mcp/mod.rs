//! `wasmhost mcp`: the library's sessions as tools. The operator sets the policy, and no call changes it.

mod calls;
mod catalog;
mod elicit;
mod handler;
mod open_sessions;
mod result;
mod transport;

use super::{args::Mcp, signals::Signals};
use crate::{
    Approver, Host, Policy, Result,
    program::Source,
    session::{Kept, open_mounts, parse_labels},
};
use futures::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use parking_lot::Mutex;
use std::{collections::BTreeSet, sync::Arc};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

struct Server {
    host: Host,
    policy: Policy,
    kept: Kept,
    /// In place of the client's user.
    approver: Option<Approver>,
    offers_scripts: bool,
    /// Ready once they are compiled, which neither the handshake nor a script waits for.
    components: Shared<BoxFuture<'static, Arc<Vec<catalog::Entry>>>>,
    /// All that results have carried. Callers share one secret, so they count as one client, and connecting
    /// again sheds nothing.
    labels: Mutex<BTreeSet<String>>,
    max_calls: usize,
    places: Arc<Semaphore>,
    max_output: usize,
    sessions: open_sessions::OpenSessions,
    parked: elicit::Parked,
    stopping: CancellationToken,
}

pub(super) async fn run(args: Mcp) -> Result<u8> {
    let policy = args.policy.as_ref().map(Policy::load).transpose()?.unwrap_or_default();
    let sources = args.components.iter().map(|path| Source::read(path)).collect::<Result<Vec<_>>>()?;
    sources.iter().try_for_each(Source::identify)?;
    let host = args.wall.host()?;
    // A missing directory is the operator's to mend, and they see this and not a call's result.
    open_mounts(&policy, &host.state().home, &Kept::default(), None)?;

    let signals = Signals::watch(true)?;
    let loading = tokio::spawn(catalog::load(host.clone(), policy.clone(), sources));
    let server = Arc::new(Server {
        kept: Kept { protected: args.components.clone(), hidden: args.secret_file.iter().cloned().collect() },
        approver: args.approver.clone().map(Approver::command),
        offers_scripts: !args.no_scripts,
        components: loading.map(|entries| Arc::new(entries.unwrap_or_default())).boxed().shared(),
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
    let served = tokio::select! {
        served = transport::serve(server.clone(), &args) => served,
        // Before the calls are dropped, which would count as their clients cancelling them.
        () = signals.clone().arrival().map(|()| server.stopping.cancel()) => Ok(()),
    };
    server.stopping.cancel();
    server.sessions.abandon_all().await;
    server.host.shutdown().await;
    served.map(|()| signals.exit_status())
}

fn random_id() -> Result<String> {
    let mut bytes = [0; 24];
    getrandom::fill(&mut bytes).map_err(|cause| {
        crate::Error::new(crate::ErrorKind::Host, format!("the system gives no randomness: {cause}"))
    })?;
    Ok(hex::encode(bytes))
}
