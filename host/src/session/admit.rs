//! What stands between a session's log and its guest: the pin, its confinement, a person's yes, and its tokens.

use super::family::Family;
use crate::{
    Confinement, Denial, QuestionKind, approval::Matter, control::Stop, program::Code, tokens::Standing,
};
use serde_json::json;

impl Family {
    pub(super) fn admit_program(&self) -> Result<&Code, Denial> {
        // Each step is judged as it comes.
        if !self.program.takes_steps() {
            self.policy.grants().decide_program(self.program.name(), self.program.sha256())?;
        }
        self.program.code().map_err(Denial::clone)
    }

    /// Puts on record what is in force, and refuses too little.
    pub(super) fn admit_confinement(&self, confinement: &Confinement) -> Result<(), Denial> {
        if *confinement != Confinement::default() {
            _ = self.trail.record("isolation", confinement);
        }
        let warning = self.host.isolation().judge(confinement)?;
        warning.into_iter().for_each(|warning| self.trail.warn(warning));
        Ok(())
    }

    /// False if the session was stopped meanwhile. A session that is refused has cost no token.
    pub(super) async fn admit(&self, standing: Standing) -> Result<bool, Denial> {
        let grants = self.policy.grants();

        if grants.approval.start {
            let approved = self.ask_to_start().await;
            if self.control.is_cancelled() {
                return Ok(false);
            }
            approved?;
        }
        if !grants.tokens.is_empty() {
            // An identity provider has a time limit of its own. A sub-task asks none, and must not stop its parent.
            let _paused = self.parent.is_none().then(|| self.control.pause());
            if let Err(error) = self.tokens.issue(standing, &self.trail, &self.control).await {
                self.control.stop(Stop::Failed(error.to_string()));
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Tries again the revocations that earlier sessions have left, and reports each.
    pub(super) async fn retry_revocations(&self) {
        if self.parent.is_some() {
            return;
        }
        let state = self.host.state();
        let tries = state.retries.run(&state.home, self.tokens.providers(), false).await;
        for retried in tries.map_err(|error| self.trail.warn(error.to_string())).unwrap_or_default() {
            let (session, name) = retried.token.clone().unzip();
            let (how, advice) = match retried.error {
                Some(_) => ("failed", ". Once it is dead, `wasmhost token revoke --give-up` forgets it"),
                None => ("revoked", ""),
            };
            self.trail.warn(format!("{retried}{advice}"));
            let fields = json!({ "name": name, "session": session, "how": how, "error": retried.error });
            _ = self.trail.record_closing("token_revoked", &fields);
        }
    }

    async fn ask_to_start(&self) -> Result<(), Denial> {
        let _paused = self.control.pause();
        let check = self.host.check(Some(&self.program), &self.policy).await;
        let matter = Matter {
            kind: QuestionKind::Start,
            summary: format!("run {}", self.program.name()),
            reason: "the policy says approval.start = true".to_owned(),
            scope: None,
            content_bytes: 0,
            details: Box::new(move || json!({ "body": check.to_string(), "check": check })),
        };
        self.desk.ask(matter).await
    }
}
