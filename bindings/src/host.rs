//! The host and its programs.

use crate::{
    callback::{ProviderParts, ToolParts},
    job::{Job, Output},
    policy::Policy,
    raise,
    session::Session,
    task::{Options, Source},
    to_json,
};
use pyo3::prelude::*;
use std::path::PathBuf;
use tokio_util::sync::CancellationToken;
use wasmhost::{AuditKey, AuditLog, Changes, HostBuilder, Result};

#[pyclass(frozen)]
pub(crate) struct Host {
    host: wasmhost::Host,
    /// Stops every session.
    closing: CancellationToken,
}

/// A compiled program or a script, ready for any number of sessions.
#[pyclass(frozen, module = "wasmhost")]
pub(crate) struct Program(pub(crate) wasmhost::Program);

#[pymethods]
impl Host {
    #[new]
    fn new(
        home: Option<PathBuf>,
        runtimes: Option<PathBuf>,
        proxy: Option<String>,
        roots: Vec<PathBuf>,
        isolation: Option<String>,
        require: Vec<String>,
        ceiling: Option<Bound<'_, Policy>>,
    ) -> PyResult<Self> {
        let mut builder = home
            .into_iter()
            .fold(wasmhost::Host::builder(), HostBuilder::home);
        builder = runtimes.into_iter().fold(builder, HostBuilder::runtimes);
        builder = roots
            .into_iter()
            .fold(builder, HostBuilder::root_certificates);
        if let Some(ceiling) = ceiling {
            builder = builder.ceiling(ceiling.get().0.clone());
        }
        if let Some(isolation) = isolation {
            builder = builder.isolation(isolation.parse().map_err(raise)?);
        }
        for protection in require {
            builder = builder.require(protection.parse().map_err(raise)?);
        }
        builder = proxy.into_iter().fold(builder, |builder, url| {
            if url.is_empty() {
                builder.no_proxy()
            } else {
                builder.proxy(url)
            }
        });
        Ok(Self {
            host: Python::attach(|py| py.detach(|| builder.build())).map_err(raise)?,
            closing: CancellationToken::new(),
        })
    }

    fn load(&self, source: Source<'_>) -> PyResult<Job> {
        let loader = source.loader()?;
        self.job(|host| async move { Ok(Output::Program(Program(loader.load(&host).await?))) })
    }

    fn run(&self, source: Source<'_>, options: Options<'_>) -> PyResult<Job> {
        let (loader, task, host, closing) = (
            source.loader()?,
            options.prepare()?,
            self.host.clone(),
            self.closing.clone(),
        );
        Job::start(|cancel| async move {
            let Some(program) = cancel.run_until_cancelled(loader.load(&host)).await else {
                return Ok(nothing());
            };
            let stop = async move { closing.run_until_cancelled(cancel.cancelled()).await };
            Ok(host.run(task(&program?).cancel_on(stop)).await?.into())
        })
    }

    fn open(
        &self,
        source: Source<'_>,
        options: Options<'_>,
        resume: Option<String>,
    ) -> PyResult<Job> {
        let (loader, task, closing) = (source.loader()?, options.prepare()?, self.closing.clone());
        self.job(|host| async move {
            let cancel = closing.child_token();
            let task = task(&loader.load(&host).await?).cancel_on(cancel.clone().cancelled_owned());
            let session = match resume {
                Some(origin) => host.resume(&origin, task).await?,
                None => host.open(task).await?,
            };
            Ok(Output::Session(Session::new(session, cancel)))
        })
    }

    fn functions(&self, source: Source<'_>) -> PyResult<Job> {
        let loader = source.loader()?;
        self.job(|host| async move {
            Ok(Output::Json(to_json(
                &host.functions(&loader.load(&host).await?).await?,
            )))
        })
    }

    fn check(&self, source: Option<Source<'_>>, policy: &Policy) -> PyResult<Job> {
        let (loader, policy) = (source.map(Source::loader).transpose()?, policy.0.clone());
        self.job(|host| async move {
            let program = match loader {
                Some(loader) => Some(loader.load(&host).await?),
                None => None,
            };
            let check = host.check(program.as_ref(), &policy).await;
            Ok(Output::Json(to_json(&(&check, check.to_string()))))
        })
    }

    fn describe(
        &self,
        policy: &Policy,
        tools: Vec<ToolParts>,
        providers: Vec<ProviderParts>,
    ) -> PyResult<Job> {
        let policy = policy.0.clone();
        let tools = tools.into_iter().map(ToolParts::build);
        let tools = tools.collect::<PyResult<Vec<_>>>()?;
        let providers = Vec::from_iter(providers.into_iter().map(ProviderParts::build));
        self.job(|host| async move {
            let tools = host.tools_with(&policy, &tools, &providers).await?;
            Ok(Output::Json(to_json(&policy.describe_with(&tools))))
        })
    }

    fn build_packages(&self, policy: &Policy) -> PyResult<Job> {
        let policy = policy.0.clone();
        self.job(|host| async move { host.build_packages(&policy).await.map(|()| nothing()) })
    }

    fn diff(&self, session: String) -> PyResult<Job> {
        self.job(|host| async move { Ok(Output::Bytes(host.changes(&session)?.diff()?)) })
    }

    fn apply(&self, session: String, only: Option<Vec<String>>) -> PyResult<Job> {
        self.job(|host| async move {
            let applied = chosen(&host, &session, only)?.apply().await;
            applied.map(|()| nothing())
        })
    }

    fn commit_to_branch(
        &self,
        session: String,
        branch: String,
        message: Option<String>,
        only: Option<Vec<String>>,
    ) -> PyResult<Job> {
        self.job(|host| async move {
            let changes = chosen(&host, &session, only)?;
            let id = changes
                .commit_to_branch(&branch, message.as_deref())
                .await?;
            Ok(Output::Bytes(id.into_bytes()))
        })
    }

    fn discard(&self, session: String) -> PyResult<Job> {
        self.job(|host| async move { host.changes(&session)?.discard().await.map(|()| nothing()) })
    }

    fn verify_token(&self, jwt: &str, audience: &str) -> PyResult<String> {
        Ok(to_json(
            &self
                .host
                .token_verifier()
                .verify(jwt, audience)
                .map_err(raise)?,
        ))
    }

    fn audit_key(&self) -> String {
        self.host.audit_key().to_string()
    }

    #[staticmethod]
    fn verify_log(py: Python<'_>, path: PathBuf, key: &str) -> PyResult<u64> {
        py.detach(|| AuditLog::open(path)?.verify(&key.parse::<AuditKey>()?))
            .map_err(raise)
    }

    fn close(&self) -> PyResult<Job> {
        self.closing.cancel();
        self.job(|host| async move {
            host.shutdown().await;
            Ok(nothing())
        })
    }
}

impl Host {
    /// For work that can simply be dropped.
    fn job<F: Future<Output = Result<Output>> + Send + 'static>(
        &self,
        work: impl FnOnce(wasmhost::Host) -> F,
    ) -> PyResult<Job> {
        let working = work(self.host.clone());
        Job::start(|cancel| async move {
            cancel
                .run_until_cancelled(working)
                .await
                .unwrap_or_else(|| Ok(nothing()))
        })
    }
}

#[pymethods]
impl Program {
    #[getter]
    fn name(&self) -> &str {
        self.0.name()
    }

    #[getter]
    fn sha256(&self) -> &str {
        self.0.sha256()
    }

    fn __repr__(&self) -> String {
        format!("{:?}", self.0)
    }
}

fn chosen(host: &wasmhost::Host, session: &str, only: Option<Vec<String>>) -> Result<Changes> {
    let changes = host.changes(session)?;
    match only {
        Some(paths) => changes.only(&paths),
        None => Ok(changes),
    }
}

fn nothing() -> Output {
    Output::Bytes(Vec::new())
}
