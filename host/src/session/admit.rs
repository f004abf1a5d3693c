//! What stands between a session's log and its guest: the pin, a person's yes, and its tokens.

use super::family::Family;
use crate::{Denial, QuestionKind, approval::Matter, control::Stop, gate::Linked, tokens::Standing};
use serde_json::json;

impl Family {
    /// `None` if the session was stopped meanwhile. A session that is refused has cost no token.
    pub(super) async fn admit(&self, standing: Standing) -> Result<Option<&Linked>, Denial> {
        let (grants, program) = (self.policy.grants(), &self.program);
        // Each step is judged as it comes.
        if !program.takes_steps() {
            grants.decide_program(program.name(), program.sha256())?;
        }
        let linked = program.linked().map_err(Denial::clone)?;
        if grants.approval.start {
            let approved = self.ask_to_start().await;
            if self.control.is_cancelled() {
                return Ok(None);
            }
            approved?;
        }
        if !grants.tokens.is_empty() {
            // An identity provider has a time limit of its own. A sub-task asks none, and must not stop its parent.
            let _paused = self.parent.is_none().then(|| self.control.pause());
            if let Err(error) = self.tokens.issue(standing, &self.trail, &self.control).await {
                self.control.stop(Stop::Failed(error.to_string()));
                return Ok(None);
            }
        }
        Ok(Some(linked))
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
