//! The host, and its jobs.

use crate::{
    failure::{Failure, Result},
    job::{self, unless_cancelled},
    output::Output,
    queue::{Queue, Scope},
    session::Session,
    task::Options,
    values,
};
use napi::{CallContext, bindgen_prelude::External};
use serde::Deserialize;
use serde_json::json;
use std::{path::PathBuf, sync::Arc};
use tokio::task::block_in_place;
use tokio_util::sync::CancellationToken;
use wasmhost::{AuditLog, Changes, ErrorKind, HostBuilder, Policy, Program, Task};

#[derive(Clone)]
pub(crate) struct Host {
    host: wasmhost::Host,
    /// Stops every session.
    closing: CancellationToken,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Settings {
    home: Option<PathBuf>,
    runtimes: Option<PathBuf>,
    proxy: Option<String>,
    root_certificates: Vec<PathBuf>,
    isolation: Option<String>,
    require: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Request {
    Load(Source),
    Run(Options),
    /// With the session to go on from.
    Open(Options, Option<String>),
    Tools(Options),
    Functions,
    Check,
    BuildPackages,
    Diff(Chosen),
    Apply(Chosen),
    CommitToBranch(Chosen, String, Option<String>),
    Discard(Chosen),
    /// Waits for the sessions that are ending.
    Drain,
    Close,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Source {
    /// A language, and its source.
    Text(String, String),
    Interpreter(String),
    /// The name of the job's bytes.
    Bytes(String),
    File(PathBuf),
}

#[derive(Deserialize)]
struct Chosen {
    session: String,
    only: Option<Vec<String>>,
}

/// What JSON cannot hold.
struct Operands {
    policy: Policy,
    program: Option<Program>,
    bytes: Vec<u8>,
}

pub(crate) fn build(cx: &CallContext) -> Result<External<Host>> {
    let settings: Settings = values::json(cx, 0)?;
    let mut builder = HostBuilder::default();
    if let Some(home) = settings.home {
        builder = builder.home(home);
    }
    if let Some(runtimes) = settings.runtimes {
        builder = builder.runtimes(runtimes);
    }
    builder = match settings.proxy.as_deref() {
        None => builder,
        Some("") => builder.no_proxy(),
        Some(url) => builder.proxy(url),
    };
    for file in settings.root_certificates {
        builder = builder.root_certificates(file);
    }
    if let Some(isolation) = settings.isolation {
        builder = builder.isolation(isolation.parse()?);
    }
    for protection in settings.require {
        builder = builder.require(protection.parse()?);
    }
    if let Some(ceiling) = cx.get::<Option<External<Policy>>>(1)? {
        builder = builder.ceiling(Policy::clone(&ceiling));
    }
    Ok(External::new(Host {
        host: builder.build()?,
        closing: CancellationToken::new(),
    }))
}

pub(crate) fn audit_key(cx: &CallContext) -> Result<String> {
    Ok(values::handle::<Host>(cx, 0)?.host.audit_key().to_string())
}

pub(crate) fn verify_token(cx: &CallContext) -> Result<String> {
    let verifier = values::handle::<Host>(cx, 0)?.host.token_verifier();
    let (jwt, audience): (String, String) = values::json(cx, 1)?;
    Ok(json!(verifier.verify(&jwt, &audience)?).to_string())
}

pub(crate) fn verify_log(cx: &CallContext, queue: &Arc<Queue>) -> Result<i64> {
    let (path, key): (PathBuf, String) = values::json(cx, 0)?;
    job::start(queue, |_| async move {
        let records = block_in_place(|| AuditLog::open(path)?.verify(&key.parse()?));
        Ok(Output::of(records?))
    })
}

pub(crate) fn start(cx: &CallContext, queue: &Arc<Queue>) -> Result<i64> {
    let (host, request) = (values::handle::<Host>(cx, 0)?, values::json(cx, 1)?);
    let policy = cx.get::<Option<External<Policy>>>(2)?;
    let program = cx.get::<Option<External<Program>>>(3)?;
    let operands = Operands {
        policy: policy.as_deref().cloned().unwrap_or_default(),
        program: program.as_deref().cloned(),
        bytes: values::bytes(cx, 4)?,
    };
    // Before the call returns, so that no session that is started after it can run.
    if matches!(request, Request::Close) {
        host.closing.cancel();
    }
    job::start(queue, |scope| host.work(request, operands, scope))
}

impl Host {
    async fn work(self, request: Request, given: Operands, scope: Arc<Scope>) -> Result<Output> {
        let (Self { host, closing }, policy) = (self, &given.policy);
        let missing = || Failure::new(ErrorKind::Input, "no program was given");
        let program = given.program.as_ref().ok_or_else(missing);
        Ok(match request {
            Request::Load(source) => {
                let program = unless_cancelled(&scope, source.load(&host, given.bytes)).await??;
                Output::of(json!({ "name": program.name(), "sha256": program.sha256() }))
                    .with_handle(program)
            }
            Request::Run(options) => {
                let task = Task::new(program?, policy).stdin(given.bytes);
                host.run(options.apply(task, &scope, closing)).await?.into()
            }
            Request::Open(options, origin) => {
                let task = options.apply(Task::new(program?, policy), &scope, closing);
                let session = match origin {
                    Some(origin) => host.resume(&origin, task).await?,
                    None => host.open(task).await?,
                };
                Output::of(session.id()).with_handle(Session::new(session))
            }
            Request::Tools(options) => {
                let tools = Vec::from_iter(options.tools.into_iter().map(|it| it.build(&scope)));
                let providers = options.token_providers.into_iter();
                let providers = Vec::from_iter(providers.map(|it| it.build(&scope)));
                let listing = host.tools_with(policy, &tools, &providers);
                let tools = unless_cancelled(&scope, listing).await??;
                Output::of(json!({ "tools": tools, "description": policy.describe_with(&tools) }))
            }
            Request::Functions => Output::of(host.functions(program?).await?),
            Request::Check => {
                let check = host.check(program.ok(), policy).await;
                Output::of((&check, check.to_string()))
            }
            Request::BuildPackages => {
                Output::of(unless_cancelled(&scope, host.build_packages(policy)).await??)
            }
            Request::Diff(chosen) => {
                Output::default().with_bytes(block_in_place(|| chosen.open(&host)?.diff())?)
            }
            Request::Apply(chosen) => Output::of(chosen.open(&host)?.apply().await?),
            Request::CommitToBranch(chosen, branch, message) => {
                let changes = chosen.open(&host)?;
                Output::of(
                    changes
                        .commit_to_branch(&branch, message.as_deref())
                        .await?,
                )
            }
            Request::Discard(chosen) => Output::of(chosen.open(&host)?.discard().await?),
            Request::Drain | Request::Close => {
                host.shutdown().await;
                Output::default()
            }
        })
    }
}

impl Source {
    async fn load(self, host: &wasmhost::Host, bytes: Vec<u8>) -> wasmhost::Result<Program> {
        match self {
            Self::Text(language, source) => host.load_source(language.parse()?, source).await,
            Self::Interpreter(language) => host.interpreter(language.parse()?).await,
            Self::Bytes(name) => host.load_bytes(&name, bytes).await,
            Self::File(path) => host.load(path).await,
        }
    }
}

impl Chosen {
    fn open(self, host: &wasmhost::Host) -> wasmhost::Result<Changes> {
        let changes = host.changes(&self.session)?;
        match self.only {
            Some(paths) => changes.only(&paths),
            None => Ok(changes),
        }
    }
}
