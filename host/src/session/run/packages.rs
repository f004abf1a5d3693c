//! Getting a session its packages, and running the sessions that prepare them.

use super::Run;
use crate::{
    Language,
    policy::Policy,
    program::Program,
    runtime,
    session::{
        live::LiveSession,
        services::Services,
        task::{Chore, Task},
    },
};
use futures::future::BoxFuture;
use serde_json::json;
use std::{path::PathBuf, sync::Arc};
use tokio_util::sync::CancellationToken;
use wasmhost_outside::{
    audit::StateDir,
    machine::blocking,
    packages::{Buildable, Fetcher, Progress, PythonJob, Sandbox, Set, Store},
    waiting,
};
use wasmhost_policy::{Error, ErrorKind, PackageSettings, Result};
use wasmhost_protocol::seam::FileSetup;

pub(crate) fn tell_of_packages(step: &str) {
    tracing::info!(step, "packages");
    waiting::say(step);
}

/// Tells `step` of each step, and `failure` of why a resolver failed.
pub(crate) fn fetcher(
    services: &Arc<Services>,
    step: fn(&str),
    failure: fn(&str),
) -> Result<Fetcher> {
    let progress = Progress {
        step: Arc::new(step),
        for_the_operator: Arc::new(failure),
    };
    let sandbox = Arc::new(PythonSandbox(services.clone()));
    Ok(Fetcher::new(
        Store::open(&services.state.home)?,
        sandbox,
        progress,
    ))
}

/// As `fetcher`, but it builds the native code that is missing. No session may have one of these.
pub(crate) fn building_fetcher(services: &Arc<Services>, progress: fn(&str)) -> Result<Fetcher> {
    let own = services.clone();
    let build = move |names: &[String]| own.runtimes.build_native(names, &own.compiler, &progress);
    Ok(fetcher(services, progress, progress)?.building_with(Arc::new(build)))
}

/// The Python that has the native code of the packages `linked`, unless there are none.
pub(super) async fn python_with(
    services: &Arc<Services>,
    linked: &[String],
) -> Result<Option<Program>> {
    if linked.is_empty() {
        return Ok(None);
    }
    if let Some(python) = services.runtimes.loaded_with(linked) {
        return Ok(Some(python));
    }
    let (services, linked) = (services.clone(), linked.to_vec());
    blocking(move || {
        services
            .runtimes
            .load_with(&linked, &services.compiler)
            .map(Some)
    })
    .await
}

/// The set that `settings` declare. A sub-task's is a part of its parent's, so no registry hears of
/// what a guest has written in a policy.
pub(super) async fn declared(
    fetcher: &Fetcher,
    settings: &PackageSettings,
    parent: Option<&LiveSession>,
) -> Result<Set> {
    match parent.and_then(|parent| parent.packages.as_ref()) {
        Some(parents) => fetcher.locked(parents.lock.part_for(settings)?).await,
        None => fetcher.declared(settings).await,
    }
}

/// Gives the guest the private directories behind which `files.packages` lies.
pub(super) fn mount(files: &mut FileSetup) -> Result<()> {
    let rules = Arc::unwrap_or_clone(std::mem::take(&mut files.rules));
    files.rules = Arc::new(rules.with_packages().map_err(|mount| {
        let message = format!("a [[dir]] is mounted at {mount}, where [packages] go");
        Error::new(ErrorKind::Input, message).with_help("give that grant another `mount`")
    })?);
    Ok(())
}

struct PythonSandbox(Arc<Services>);

impl Sandbox for PythonSandbox {
    fn buildable(&self) -> &[Buildable] {
        runtime::buildable()
    }

    fn wheel_of(&self, name: &str) -> Result<PathBuf> {
        self.0.runtimes.wheel_of(name)
    }

    fn run_python(&self, job: PythonJob) -> BoxFuture<'_, Result<Result<Vec<u8>, String>>> {
        Box::pin(async move {
            let Self(services) = self;
            let source = format!("import pkgutil\npkgutil.resolve_name({:?})()", job.function);
            let program = services.load_source(Language::Python, source).await?;
            let program = program.on_python(python_with(services, &job.linked).await?.as_ref());
            let output = format!("{}B", job.max_output_bytes);
            let limits = json!({ "timeout": job.timeout, "memory": "2GiB", "output": output });
            let cancel = CancellationToken::new();
            let _cancel_on_drop = cancel.clone().drop_guard();
            let mut task = Task::new(&program, &Policy::from_value(&json!({ "limits": limits }))?)
                .args(job.args)
                .stdin(job.stdin)
                .cancel_on(cancel.cancelled_owned());
            task.chore = Some(Chore {
                state: Arc::new(StateDir::open(Some(job.state))?),
                packages: job.packages,
            });
            let session = Run::start(services, task, None).await?;
            let report = services.tracker.spawn(Box::pin(session.run())).await;
            let report = report.map_err(|cause| Error::new(ErrorKind::Host, cause.to_string()))?;
            if report.outcome == crate::Outcome::Failed {
                return Err(Error::new(
                    ErrorKind::Host,
                    report.message.unwrap_or_default(),
                ));
            }
            let said = String::from_utf8_lossy(&report.stderr);
            Ok(match (report.succeeded(), report.limit) {
                (true, _) => Ok(report.stdout),
                (_, Some(limit)) => Err(format!(
                    "it is too large: opening it passed the bound on {limit}"
                )),
                _ => Err((said.lines().last())
                    .unwrap_or("it cannot be opened")
                    .to_owned()),
            })
        })
    }
}
