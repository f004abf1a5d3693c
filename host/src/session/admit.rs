//! What stands between the start of a session's log and the start of its guest: the program's pin,
//! the confinement, a person's yes, and the issuing of tokens.

use super::live::LiveSession;
use crate::program::Code;
use serde_json::json;
use wasmhost_outside::{oversight::NewQuestion, tokens::ExistingSecrets};
use wasmhost_policy::Denial;
use wasmhost_protocol::{
    confinement::Confinement,
    control::Stop,
    record::{QuestionKind, Record, TokenEnd, TokenRevoked},
};

impl LiveSession {
    /// The code to run, unless the policy pins other programs or the program was
    /// refused on loading.
    pub(super) fn admit_program(&self) -> Result<&Code, Denial> {
        // A session of steps has no source yet. Each step is judged as it comes.
        if !self.program.takes_steps() {
            self.policy
                .grants()
                .decide_program(self.program.name(), self.program.sha256())?;
        }
        self.program.code().map_err(Denial::clone)
    }

    /// Logs which protections are in force, and refuses the session if a required one is not.
    pub(super) fn admit_confinement(&self, confinement: &Confinement) -> Result<(), Denial> {
        // With isolation off there is nothing to record.
        if *confinement != Confinement::default() {
            _ = self.recorder.record(Record::Isolation(confinement.clone()));
        }
        let judged = self.services.isolation.judge(confinement);
        // A parent's guest reads a refusal, and the cause can name paths of the host.
        let warning = judged.map_err(|denial| match self.parent {
            Some(_) => Denial::guarded(denial.target, "it lacks a protection that is required"),
            None => denial,
        })?;
        warning
            .into_iter()
            .for_each(|warning| self.recorder.warn(warning));
        Ok(())
    }

    /// Asks a person if the policy says to, and then issues the tokens. In that order, a session
    /// that is refused costs no token.
    ///
    /// False if the session was cancelled meanwhile, or was stopped because a token failed.
    pub(super) async fn admit(&self, existing: ExistingSecrets) -> Result<bool, Denial> {
        let grants = self.policy.grants();

        if grants.approval.start {
            let approved = self.ask_to_start().await;
            // A question that was cut short by a cancellation is not a refusal.
            if self.control.is_cancelled() {
                return Ok(false);
            }
            approved?;
        }
        if !grants.tokens.is_empty() {
            // The clock is paused, because an identity provider has a time limit of its own. A
            // sub-task's pause would stop its parent's clock too.
            let _paused = self.parent.is_none().then(|| self.control.pause());
            if let Err(error) = self
                .tokens
                .issue(existing, &self.recorder, &self.control)
                .await
            {
                self.control.stop(Stop::Failed(error.to_string()));
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Tries again the revocations that earlier sessions have left, and reports each.
    pub(super) async fn retry_revocations(&self) {
        // The session at the top of the family does this for all of them.
        if self.parent.is_some() || self.is_chore {
            return;
        }
        let state = &self.services.state;
        let tries = self
            .services
            .retries
            .run(
                &state.home,
                self.tokens.providers(),
                &*self.services.network,
                false,
            )
            .await;
        for retried in tries
            .map_err(|error| self.recorder.warn(error.to_string()))
            .unwrap_or_default()
        {
            let (session, name) = retried.token.clone().unzip();
            let (how, advice) = match retried.error {
                Some(_) => (
                    TokenEnd::Failed,
                    ". If its login has expired, try `wasmhost token revoke --current-env`. Once \
                     it is dead, `wasmhost token revoke --give-up` forgets it",
                ),
                None => (TokenEnd::Revoked, ""),
            };
            self.recorder.warn(format!("{retried}{advice}"));
            let record = TokenRevoked {
                name,
                session,
                id: None,
                expires: None,
                how,
                error: retried.error,
            };
            _ = self.recorder.record_closing(Record::TokenRevoked(record));
        }
    }

    async fn ask_to_start(&self) -> Result<(), Denial> {
        // Neither the search of the grants nor the person's thinking counts against the timeout.
        let _paused = self.control.pause();
        let check = self
            .services
            .check(
                Some(self.program.outline()),
                &crate::policy::Policy {
                    parsed: self.policy.clone(),
                },
            )
            .await;
        let asked = NewQuestion {
            kind: QuestionKind::Start,
            summary: format!("run {}", self.program.name()),
            reason: "the policy says approval.start = true".to_owned(),
            scope: None,
            content_bytes: 0,
            details: Box::new(move || json!({ "body": check.to_string(), "check": check })),
        };
        self.approvals.ask(asked).await
    }
}
