//! Asking a policy's MCP servers what they offer, in a session that has a log and tokens but no guest.

use super::services::Services;
use std::{collections::BTreeMap, sync::Arc};
use wasmhost_outside::{
    audit,
    audit::{Opening, Recorder},
    net::Client,
    oversight::{Approvals, Labels, Oversight},
    tokens::{TokenOwner, TokenProvider, Tokens},
    tools::{Servers, Tool},
};
use wasmhost_policy::{Error, ErrorKind, Policy, Result};
use wasmhost_protocol::{
    call::Function,
    control::Control,
    record::{Action, End},
    report::Outcome,
};

const TRIGGER: &str = "list the tools of its MCP servers";

/// Every tool that there is, granted or not.
#[derive(Default)]
pub(crate) struct Survey {
    pub(crate) tools: BTreeMap<String, Function>,
    /// Why the tools of some server are missing.
    pub(crate) failures: Vec<String>,
}

impl Services {
    /// `tools` and `providers` are a task's own. It runs on a task of its own, so that tokens are
    /// revoked even if the future is dropped.
    pub(crate) async fn survey(
        self: &Arc<Self>,
        policy: &Policy,
        tools: &[Tool],
        providers: &[TokenProvider],
    ) -> Result<Survey> {
        self.require_under_ceilings(policy, &[])?;
        let own = self.tools.iter().chain(tools).map(Tool::function);
        let own = own.filter(|tool| policy.grants().server_of(&tool.name).is_none());
        let mut survey = Survey {
            tools: own.map(|tool| (tool.name.clone(), tool)).collect(),
            failures: Vec::new(),
        };
        if policy.grants().servers.is_empty() {
            return Ok(survey);
        }
        let providers = providers
            .iter()
            .chain(&*self.token_providers)
            .cloned()
            .collect();
        let (services, policy) = (self.clone(), policy.clone());
        let asking = self.tracker.spawn(async move {
            services
                .ask_servers(policy, providers, &mut survey)
                .await
                .map(|()| survey)
        });
        asking
            .await
            .map_err(|cause| Error::new(ErrorKind::Host, cause.to_string()))?
    }

    async fn ask_servers(
        &self,
        policy: Policy,
        providers: Arc<[TokenProvider]>,
        survey: &mut Survey,
    ) -> Result<()> {
        let (id, secrets) = (audit::new_session_id()?, Default::default());
        let owner = TokenOwner {
            state: self.state.clone(),
            keys: self.token_keys.clone(),
            policy: policy.clone(),
            session: id.clone(),
            trigger: Some(TRIGGER.to_owned()),
            providers,
            network: self.network.clone(),
            parent: None,
        };
        let (tokens, existing) = Tokens::open(owner, &secrets)?;
        let (tokens, control) = (
            Arc::new(tokens),
            Arc::new(Control::new(policy.grants().limits)),
        );
        // Each server has a time limit of its own.
        let _paused = control.pause();
        let opening = Opening {
            session: &id,
            parent: None,
            trigger: Some(TRIGGER),
            caller: None,
            traceparent: None,
            origin: None,
            action: Action::Survey,
            program: None,
            policy: Some(policy.json()),
            has_only_a_log: true,
        };
        let recorder = Arc::new(Recorder::start(
            &self.state.home,
            opening,
            secrets,
            control.clone(),
        )?);
        let labels = Arc::new(Labels::new(recorder.clone(), None));
        let approvals = Approvals::new(
            (&id, "", None),
            (None, None),
            policy.clone(),
            control.clone(),
            recorder.clone(),
            labels.clone(),
        );
        let oversight = Oversight {
            policy: policy.clone(),
            control: control.clone(),
            recorder: recorder.clone(),
            labels,
            approvals: Arc::new(approvals),
        };
        let client = Client::new(self.network.clone(), tokens.clone(), oversight.clone());
        let servers = Servers::new(oversight, client.clone(), tokens.clone());
        let issued = tokens.issue(existing, &recorder, &control).await;
        let names = policy.grants().servers.keys().filter(|_| issued.is_ok());
        for listed in futures::future::join_all(names.map(|name| servers.list(name, None))).await {
            match listed {
                // Of two with one name, the first counts, as it does for a guest.
                Ok(tools) => (survey.tools)
                    .extend(tools.iter().rev().map(|it| (it.name.clone(), it.clone()))),
                Err(error) => survey.failures.push(error.to_string()),
            }
        }
        servers.close().await;
        client.close();
        tokens.end(&recorder).await;
        let warnings = recorder.take_findings().1;
        // A warning says the same as a failure, and more.
        let is_told = |failure: &String| warnings.iter().any(|it| it.starts_with(failure));
        survey.failures.retain(|failure| !is_told(failure));
        survey.failures.extend(warnings);
        let is_whole = issued.is_ok() && survey.failures.is_empty();
        let end = End {
            exit_code: is_whole.then_some(0),
            ..End::new(
                id,
                if is_whole {
                    Outcome::Exited
                } else {
                    Outcome::Failed
                },
            )
        };
        issued.and(recorder.seal(end, &self.state.key))
    }
}

impl Survey {
    /// Those that `policy` grants, and that are as it pins them.
    pub(crate) fn granted_by(self, policy: &Policy) -> Vec<Function> {
        let grants = policy.grants();
        let is_granted = |tool: &Function| {
            grants.tool(&tool.name).is_some()
                && grants.decide_tool_pin(&tool.name, &tool.sha256()).is_ok()
        };
        self.tools.into_values().filter(is_granted).collect()
    }
}
