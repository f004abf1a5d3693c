//! What a host gives each of its sessions.

use crate::{
    check::Check,
    isolation::Settings,
    policy::Policy,
    program::{Compiler, Language, Outline, Program, Source},
    runtime::Runtimes,
    worker::Workers,
};
use std::{
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};
use tokio_util::task::TaskTracker;
use wasmhost_outside::{
    audit::{Retention, StateDir},
    machine::{blocking, real_path},
    net::Network,
    oversight::Approver,
    tokens::{Keys, Retries, TokenProvider},
    tools::Tool,
};
use wasmhost_policy::{DirGrant, Result};

/// All that the sessions of one host share.
pub(crate) struct Services {
    pub(crate) state: Arc<StateDir>,
    pub(crate) token_keys: Arc<Keys>,
    /// Tries again the revocations that earlier sessions could not make.
    pub(crate) retries: Retries,
    pub(crate) compiler: Compiler,
    pub(crate) isolation: Settings,
    /// `None` where guests run in this process.
    pub(crate) workers: Option<Arc<Workers>>,
    pub(crate) runtimes: Runtimes,
    pub(crate) network: Arc<Network>,
    /// Files that this host trusts, so that no guest may change them.
    pub(crate) protected: Vec<PathBuf>,
    /// No policy may grant more than any of these.
    pub(crate) ceilings: Vec<Policy>,
    pub(crate) tools: Arc<[Tool]>,
    pub(crate) approver: Option<Approver>,
    pub(crate) token_providers: Arc<[TokenProvider]>,
    /// `None` keeps every log.
    pub(crate) retention: Option<Retention>,
    /// Every session, and what each leaves running, so that a shutdown can wait for them.
    pub(crate) tracker: TaskTracker,
}

impl Services {
    /// Compiles on a blocking thread. Dropping the future stops a compiler that runs in a
    /// process of its own, but not one in this process. `held` is dropped only once the
    /// compiling has ended.
    pub(crate) async fn compile_in_background(
        self: &Arc<Self>,
        source: Source,
        held: impl Send + 'static,
    ) -> Result<Program> {
        struct AbandonOnDrop(Arc<AtomicBool>);
        impl Drop for AbandonOnDrop {
            fn drop(&mut self) {
                self.0.store(true, Relaxed);
            }
        }
        let (services, _abandon) = (self.clone(), AbandonOnDrop(source.is_abandoned.clone()));
        blocking(move || {
            let _held = held;
            services.compile(source)
        })
        .await
    }

    /// Compiles a program, or pairs a script with its interpreter. It blocks.
    pub(crate) fn compile(&self, source: Source) -> Result<Program> {
        match source.language {
            Some(language) => Program::interpreted(
                source,
                language,
                self.runtimes.load(language.into(), &self.compiler)?,
            ),
            None => self.compiler.load(source),
        }
    }

    /// As `Host::load_source`.
    pub(crate) async fn load_source(
        self: &Arc<Self>,
        language: Language,
        source: String,
    ) -> Result<Program> {
        let source = Source::new(
            &format!("main.{}", language.extension()),
            source.into_bytes(),
        )?;
        // With the interpreter loaded nothing blocks, so no other thread is needed.
        match self.runtimes.loaded(language.into()) {
            Some(interpreter) => Program::interpreted(source, language, interpreter),
            None => {
                let services = self.clone();
                blocking(move || services.compile(source)).await
            }
        }
    }

    /// As `Host::interpreter`.
    pub(crate) async fn interpreter(self: &Arc<Self>, language: Language) -> Result<Program> {
        self.load_source(language, String::new()).await?.for_steps()
    }

    /// Builds the interpreter unless there is one, and tells `progress` of each step. It blocks.
    pub(crate) fn install_with(&self, language: Language, progress: &dyn Fn(&str)) -> Result<()> {
        self.runtimes
            .install(language.into(), &self.compiler, progress)
    }

    /// `opened` has the real paths of the grants that are open already, which no link can change now.
    pub(crate) fn require_under_ceilings(
        &self,
        policy: &wasmhost_policy::Policy,
        opened: &[(String, DirGrant)],
    ) -> Result<()> {
        let real = |path: &Path| match opened.iter().find(|(_, grant)| grant.path == path) {
            Some((root, _)) => root.clone(),
            None => real_path::trace(path, &mut Vec::new()),
        };
        let mut ceilings = self.ceilings.iter();
        ceilings.try_for_each(|ceiling| policy.grants().require_under(ceiling.grants(), &real))
    }

    pub(crate) fn prune_if_due(&self) {
        self.retention
            .iter()
            .for_each(|retention| retention.prune_if_due(&self.state, &self.tracker));
    }

    /// As `Host::check`, without asking any server. It runs on a blocking thread, since it searches the granted directories.
    pub(crate) async fn check(
        self: &Arc<Self>,
        program: Option<Outline>,
        policy: &Policy,
    ) -> Check {
        let (services, policy) = (self.clone(), policy.clone());
        blocking(move || services.check_here(program, &policy)).await
    }

    /// The same on this thread, for a process that may be unable to start another.
    pub(crate) fn check_here(&self, program: Option<Outline>, policy: &Policy) -> Check {
        let excess = self.require_under_ceilings(&policy.parsed, &[]).err();
        Check::new(program, policy, &self.state.home, excess)
    }

    /// It starts no server of a policy that would be refused.
    pub(crate) async fn ask_for_tools(self: &Arc<Self>, policy: &Policy, check: &mut Check) {
        if !check.is_refused() {
            match self.survey(&policy.parsed, &[], &[]).await {
                Ok(survey) => check.add_tools(survey.tools, &survey.failures),
                Err(error) => check.add_failure(&error),
            }
        }
    }
}
