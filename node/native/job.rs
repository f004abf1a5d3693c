//! Work on the runtime's threads, whose end is an event.

use crate::{
    failure::{Failure, Result},
    output::Output,
    queue::{Queue, Scope},
};
use std::{
    io,
    sync::{Arc, LazyLock},
};
use tokio::runtime::Runtime;
use wasmhost::ErrorKind;

static RUNTIME: LazyLock<io::Result<Runtime>> = LazyLock::new(Runtime::new);

/// Returns the id of its scope.
pub(crate) fn start<F>(queue: &Arc<Queue>, work: impl FnOnce(Arc<Scope>) -> F) -> Result<i64>
where
    F: Future<Output = Result<Output>> + Send + 'static,
{
    let runtime = RUNTIME
        .as_ref()
        .map_err(|cause| Failure::new(ErrorKind::Host, format!("cannot start threads: {cause}")))?;
    let scope = queue.scope();
    let (id, working) = (scope.id, runtime.spawn(work(scope.clone())));
    runtime.spawn(async move {
        let panicked = "wasmhost panicked; please report this as a bug";
        let outcome = working.await;
        match outcome.unwrap_or_else(|_| Err(Failure::new(ErrorKind::Host, panicked))) {
            Ok(output) => scope.post("done", output),
            Err(failure) => scope.post("failed", Output::of(failure)),
        }
    });
    Ok(id)
}

/// For work that can simply be dropped.
pub(crate) async fn unless_cancelled<T>(scope: &Scope, work: impl Future<Output = T>) -> Result<T> {
    let outcome = scope.cancel.run_until_cancelled(work).await;
    outcome.ok_or_else(|| Failure::new(ErrorKind::Ended, "it was cancelled"))
}
