//! From the end of the guest to the report: its changes and the seal. Every ending comes here.

use super::{broker::Broker, family::Family, run::Context};
use crate::{
    Change, Commit, Denial, Outcome, QuestionKind, Report, Usage,
    approval::Matter,
    audit::PATCH_FILE,
    commit::{Concluded, Conclusion, NOT_SHOWN},
    control::Stop,
    entry::Edit,
    policy::{Asking, Limit, units::rounded_size},
    seam::{Ending, Finished},
};
use serde_json::json;

pub(super) enum Ended {
    Refused(Denial),
    Ran(Finished),
}

impl Context {
    pub(super) async fn finish(mut self, ended: Ended) -> Report {
        let broker = self.broker.clone();
        let Broker { control, trail, family, .. } = &*broker;

        control.release(Limit::Memory);

        let (refusal, mut finished) = match ended {
            Ended::Refused(denial) => (Some(denial), Finished::default()),
            Ended::Ran(finished) => (None, finished),
        };
        finished.warning.take().into_iter().for_each(|warning| trail.warn(warning));
        refusal.iter().for_each(|denial| trail.deny(denial.clone()));
        finished.result = finished.result.take().filter(|result| self.admit_result(result));
        let stop_before = control.reason().cloned();
        let (edits, exited_zero) =
            (std::mem::take(&mut finished.edits), matches!(finished.ending, Some(Ending::Exited(0))));
        let close = |context: Self, concluded| context.close(refusal, finished, stop_before, concluded);
        match &self.link {
            _ if edits.is_empty() => close(self, Concluded::default()),
            Some(link) => {
                let concluded = link.hand_over(family, edits, exited_zero).await;
                close(self, concluded)
            }
            None => {
                crate::blocking(move || {
                    let concluded = self.conclude(edits, exited_zero);
                    close(self, concluded)
                })
                .await
            }
        }
    }

    /// `stop_before` is what had stopped the session when its changes were about to be applied.
    fn close(
        self,
        refusal: Option<Denial>,
        finished: Finished,
        stop_before: Option<Stop>,
        concluded: Concluded,
    ) -> Report {
        let broker = &self.broker;
        let (control, trail) = (&broker.control, &broker.trail);
        control.release(Limit::Disk);
        let stop = if concluded.was_attempted { stop_before } else { control.reason().cloned() };

        let exit_code = match (&stop, &finished.ending) {
            (None, Some(Ending::Exited(code))) => Some(*code),
            (None, Some(Ending::ToolFailed(_))) => Some(1),
            _ => None,
        };
        let is_bad_call = stop.is_none()
            && concluded.problem.is_none()
            && matches!(finished.ending, Some(Ending::BadCall(_)));
        let failure = concluded.problem.clone().filter(|_| concluded.commit != Some(Commit::Conflict));
        let (outcome, limit, mut message) = match (stop, failure, refusal, finished.ending) {
            (Some(Stop::Failed(why)), ..) | (_, Some(why), ..) => (Outcome::Failed, None, Some(why)),
            (_, _, Some(denial), _) => (Outcome::Refused, None, Some(denial.to_string())),
            (Some(Stop::Limit(limit, what)), ..) => (Outcome::Limit, Some(limit), Some(what)),
            (Some(Stop::Cancelled), ..) => {
                (Outcome::Cancelled, None, Some("the session was cancelled".to_owned()))
            }
            (None, _, _, Some(Ending::Exited(_))) => (Outcome::Exited, None, None),
            (None, _, _, Some(Ending::ToolFailed(why))) => (Outcome::Exited, None, Some(why)),
            (None, _, _, Some(Ending::BadCall(why))) => (Outcome::Failed, None, Some(why)),
            (None, _, _, Some(Ending::Trapped(what))) => (Outcome::Trapped, None, Some(what)),
            (None, _, _, None) => {
                (Outcome::Failed, None, Some("the guest ended without a result".to_owned()))
            }
        };
        if let Some(conflict) = concluded.problem.filter(|_| concluded.commit == Some(Commit::Conflict)) {
            message = Some(message.map_or_else(|| conflict.clone(), |first| format!("{first}\n{conflict}")));
        }
        let secrets = trail.secrets();
        let mut changes = concluded.changes;
        let paths = changes
            .iter_mut()
            .flat_map(|change| std::iter::once(&mut change.path).chain(&mut change.renamed_from));
        paths.chain(&mut message).for_each(|text| secrets.scrub_text(text));

        let ([stdout, stderr], (denials, warnings)) = (broker.output.take_captured(), trail.take_findings());
        let usage = Usage {
            fuel: control.spent(Limit::Fuel),
            memory_bytes: finished.memory_bytes,
            wall_ms: (control.elapsed_ns() / 1000) as f64 / 1000.0,
            host_calls: trail.calls(),
            output_bytes: control.spent(Limit::Output),
            http_requests: control.spent(Limit::HttpRequests),
            http_bytes: control.spent(Limit::HttpBytes),
        };
        let report = Report {
            session: broker.family.id.clone(),
            outcome,
            exit_code,
            limit,
            message,
            usage,
            denials,
            changes,
            commit: concluded.commit,
            labels: broker.family.labels.names(),
            isolation: self.isolation.clone(),
            warnings,
            audit: trail.log_path(),
            is_bad_call,
            result: finished.result,
            stdout,
            stderr,
        };
        self.seal(report, concluded.diff_sha256)
    }

    /// A result is output too, so it is logged and counts against that limit.
    fn admit_result(&self, result: &serde_json::Value) -> bool {
        let Broker { control, trail, output, .. } = &*self.broker;
        let json = result.to_string();
        let total = output.total_bytes() + json.len() as u64;
        let admitted = control.spend(Limit::Output, total, |total| {
            format!("the guest's output and result came to {}", rounded_size(total))
        });
        admitted
            .and(trail.record_json("result", None, &json, self.broker.family.policy.grants().audit.payloads))
            .is_ok()
    }

    fn conclude(&mut self, edits: Vec<Edit>, exited_zero: bool) -> Concluded {
        let Some(staging) = self.staging.take() else { return Concluded::default() };
        let family = &self.broker.family;
        let conclusion = Conclusion {
            state: &self.state,
            session: &family.id,
            trigger: family.trigger.as_deref(),
            rules: &family.files.rules,
            control: &self.broker.control,
            trail: &self.broker.trail,
            mode: self.broker.family.policy.grants().changes.commit,
            exited_zero,
            approve: &|changes| self.approve_commit(changes),
        };
        tracing::info_span!("commit").in_scope(|| conclusion.conclude(edits, staging))
    }

    /// Blocks while a person is asked.
    fn approve_commit(&self, changes: &[Change]) -> bool {
        let Family { policy, desk, trail, .. } = &*self.broker.family;
        if !policy.grants().approval.asks_always() {
            return true;
        }
        let asked = std::fs::read(trail.dir().join(PATCH_FILE)).ok().map(|diff| {
            let (changes, is_partial) =
                (changes.to_vec(), memchr::memmem::find(&diff, NOT_SHOWN.as_bytes()).is_some());
            let caveat = if is_partial { ", of which some are TOO LARGE TO SHOW here" } else { "" };
            let matter = Matter {
                kind: QuestionKind::Commit,
                summary: format!("apply {}{caveat}", crate::text::count(changes.len(), "change")),
                reason: Asking::Always.reason(),
                scope: None,
                content_bytes: diff.len(),
                details: Box::new(
                    move || json!({ "changes": changes, "diff": crate::text::lossless(&diff) }),
                ),
            };
            tokio::runtime::Handle::current().block_on(desk.ask(matter))
        });
        let verdict =
            asked.unwrap_or_else(|| Err(Denial::guarded("apply the changes", "their diff cannot be read")));
        verdict.map_err(|denial| trail.deny(denial)).is_ok()
    }

    fn seal(&self, mut report: Report, diff_sha256: Option<String>) -> Report {
        let facts = json!({
            "session": report.session,
            "outcome": report.outcome,
            "exit_code": report.exit_code,
            "limit": report.limit,
            "message": report.message.as_deref().map(|message| crate::text::shorten(message, 8192)),
            "usage": report.usage,
            "denials": report.denials.len(),
            "changes": report.changes.len(),
            "commit": report.commit,
            "labels": report.labels,
            "diff_sha256": diff_sha256,
        });
        if let Err(why) = self.broker.trail.seal(&facts, &self.state.key)
            && report.outcome != Outcome::Failed
        {
            (report.outcome, report.limit, report.message) = (Outcome::Failed, None, Some(why));
        }
        tracing::Span::current().record("outcome", tracing::field::display(report.outcome));
        tracing::info!(outcome = %report.outcome, fuel = report.usage.fuel, host_calls = report.usage.host_calls, "session ended");
        report
    }
}
