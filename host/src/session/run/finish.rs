//! From the end of the guest to the report: its changes and the seal. Every ending comes here.

use super::{Aftermath, outside::SessionOutside};
use crate::{
    report::Report,
    session::{live::LiveSession, steps::Steps},
};
use serde_json::json;
use std::sync::atomic::Ordering::Relaxed;
use wasmhost_outside::{
    audit::PATCH_FILE,
    commit::{BINARY_MARK, Concluded, Conclusion, NOT_SHOWN},
    machine,
    oversight::NewQuestion,
};
use wasmhost_policy::{Asking, Denial, Limit, text, units::rounded_size};
use wasmhost_protocol::{
    control::Stop,
    entry::Edit,
    record::{End, QuestionKind},
    report::{Change, Commit, Outcome, Usage},
    seam::{Ending, Finished},
};

/// How far a session got.
pub(crate) enum Ended {
    /// Its guest was not allowed to start.
    Refused(Denial),
    /// It was not refused. If it was stopped before its guest could start, there is no ending.
    Ran(Finished),
}

impl Aftermath {
    /// Settles the guest's changes, seals the log and makes the report. The caller must have closed
    /// the outside first, so that the log has the end of each token.
    pub(crate) async fn finish(mut self, ended: Ended) -> Report {
        let outside = self.outside.clone();
        let SessionOutside {
            control,
            recorder,
            live,
            ..
        } = &*outside;

        // The guest is gone, so a parent task can have its memory and its processes back.
        control.release(Limit::Memory);
        control.release(Limit::Processes);

        let (refusal, mut finished) = match ended {
            Ended::Refused(denial) => (Some(denial), Finished::default()),
            Ended::Ran(finished) => (None, finished),
        };
        finished
            .warning
            .take()
            .into_iter()
            .for_each(|warning| recorder.warn(warning));
        refusal
            .iter()
            .for_each(|denial| recorder.deny(denial.clone()));
        // Before the stop is read, since a result that is too large stops the session.
        finished.result = finished
            .result
            .take()
            .filter(|result| self.admit_result(result));
        // The same goes for a recording that cannot be written.
        self.recording_sha256 = outside.recording.as_ref().and_then(|it| it.finish());
        let stop_before = control.reason().cloned();
        let has_cut_a_write = outside.has_cut_a_write.load(Relaxed);
        let (edits, exited_zero) = (
            std::mem::take(&mut finished.edits),
            matches!(finished.ending, Some(Ending::Exited(0))) && !has_cut_a_write,
        );
        // The work of steps that went well is held for review, and not lost with a later one.
        let was_cut_short = match (&stop_before, &finished.ending) {
            (Some(Stop::Limit(Limit::Idle, _)), _) => true,
            (Some(Stop::Limit(..)), _) | (None, Some(Ending::Trapped(_))) => {
                outside.steps.as_ref().is_some_and(Steps::has_finished_one)
            }
            (None, Some(Ending::Exited(0))) => has_cut_a_write,
            _ => false,
        };
        let close =
            |aftermath: Self, concluded| aftermath.close(refusal, finished, stop_before, concluded);
        match &self.link {
            // With no edits there is no slow work to take to another thread.
            _ if edits.is_empty() => close(self, Concluded::default()),
            Some(link) => {
                let concluded = link.hand_over(live, edits, exited_zero).await;
                close(self, concluded)
            }
            None => {
                machine::blocking(move || {
                    let concluded = self.conclude(edits, exited_zero, was_cut_short);
                    close(self, concluded)
                })
                .await
            }
        }
    }

    /// Decides the outcome, and makes the report. `stop_before` is what had stopped the session
    /// when its changes were about to be applied.
    fn close(
        self,
        refusal: Option<Denial>,
        finished: Finished,
        stop_before: Option<Stop>,
        concluded: Concluded,
    ) -> Report {
        let outside = &self.outside;
        let (control, recorder) = (&outside.control, &outside.recorder);
        control.release(Limit::Disk);
        // Once a commit has begun, a later stop must not read as if it had prevented that commit.
        let stop = if concluded.was_attempted {
            stop_before
        } else {
            control.reason().cloned()
        };

        let exit_code = match (&stop, &finished.ending) {
            (None, Some(Ending::Exited(code))) => Some(*code),
            (None, Some(Ending::ToolFailed(_))) => Some(1),
            _ => None,
        };
        let is_bad_call = stop.is_none()
            && concluded.problem.is_none()
            && matches!(finished.ending, Some(Ending::BadCall(_)));
        // A conflict is no failure of wasmhost's. It keeps the outcome, and adds to the message.
        let failure = concluded
            .problem
            .clone()
            .filter(|_| concluded.commit != Some(Commit::Conflict));
        // The order of the arms ranks the reasons: a failure of ours, a refusal, a stop, and only
        // then what the guest did.
        let (outcome, limit, mut message) = match (stop, failure, refusal, finished.ending) {
            (Some(Stop::Failed(why)), ..) | (_, Some(why), ..) => {
                (Outcome::Failed, None, Some(why))
            }
            (_, _, Some(denial), _) => (Outcome::Refused, None, Some(denial.to_string())),
            (Some(Stop::Limit(limit, what)), ..) => (Outcome::Limit, Some(limit), Some(what)),
            (Some(Stop::Cancelled), ..) => (
                Outcome::Cancelled,
                None,
                Some("the session was cancelled".to_owned()),
            ),
            (None, _, _, Some(Ending::Exited(_))) => (Outcome::Exited, None, None),
            (None, _, _, Some(Ending::ToolFailed(why))) => (Outcome::Exited, None, Some(why)),
            (None, _, _, Some(Ending::BadCall(why))) => (Outcome::Failed, None, Some(why)),
            (None, _, _, Some(Ending::Trapped(what))) => (Outcome::Trapped, None, Some(what)),
            (None, _, _, None) => (
                Outcome::Failed,
                None,
                Some("the guest ended without a result".to_owned()),
            ),
        };
        if let Some(conflict) = concluded
            .problem
            .filter(|_| concluded.commit == Some(Commit::Conflict))
        {
            message = Some(
                message.map_or_else(|| conflict.clone(), |first| format!("{first}\n{conflict}")),
            );
        }
        // The guest chose these paths and perhaps the message, so they could hold a token's text.
        let secrets = recorder.secrets();
        let mut changes = concluded.changes;
        let paths = changes
            .iter_mut()
            .flat_map(|change| std::iter::once(&mut change.path).chain(&mut change.renamed_from));
        paths
            .chain(&mut message)
            .for_each(|text| secrets.scrub_text(text));

        let ([stdout, stderr], (denials, warnings)) =
            (outside.output.take_captured(), recorder.take_findings());
        let mut usage = Usage::default();
        usage.fuel = control.spent(Limit::Fuel);
        usage.memory_bytes = finished.memory_bytes;
        usage.wall_ms = (control.elapsed_ns() / 1000) as f64 / 1000.0;
        usage.host_calls = recorder.calls();
        usage.output_bytes = control.spent(Limit::Output);
        usage.http_requests = control.spent(Limit::HttpRequests);
        usage.http_bytes = control.spent(Limit::HttpBytes);
        let report = Report {
            session: outside.live.id.clone(),
            outcome,
            exit_code,
            limit,
            message,
            usage,
            denials,
            changes,
            commit: concluded.commit,
            labels: outside.live.labels.names(),
            isolation: self.isolation.clone(),
            warnings,
            outputs: std::mem::take(&mut outside.displayed.lock()),
            audit: recorder.log_path(),
            is_bad_call,
            result: finished.result,
            stdout,
            stderr,
        };
        self.seal(report, concluded.diff_sha256)
    }

    /// A result is output too, so it is logged and counts against that limit.
    fn admit_result(&self, result: &serde_json::Value) -> bool {
        let SessionOutside {
            control,
            recorder,
            output,
            ..
        } = &*self.outside;
        let json = result.to_string();
        let total = output.total_bytes() + json.len() as u64;
        let admitted = control.spend(Limit::Output, total, |total| {
            format!(
                "the guest's output and result came to {}",
                rounded_size(total)
            )
        });
        admitted
            .and(recorder.record_result(&json, self.outside.live.policy.grants().audit.payloads))
            .is_ok()
    }

    /// Applies, holds or discards the edits of a session that has no parent. It blocks.
    fn conclude(&mut self, edits: Vec<Edit>, exited_zero: bool, was_cut_short: bool) -> Concluded {
        let Some(staging) = self.staging.take() else {
            return Concluded::default();
        };
        let live = &self.outside.live;
        let conclusion = Conclusion {
            state: &self.state,
            session: &live.id,
            trigger: live.trigger.as_deref(),
            files: &live.files,
            control: &self.outside.control,
            recorder: &self.outside.recorder,
            mode: self.outside.live.policy.grants().changes.commit,
            exited_zero,
            was_cut_short,
            approve: &|changes| self.approve_commit(changes),
        };
        tracing::info_span!("commit").in_scope(|| conclusion.conclude(edits, staging))
    }

    /// Whether the changes may be applied. It blocks while a person is asked.
    fn approve_commit(&self, changes: &[Change]) -> bool {
        let LiveSession {
            policy,
            approvals,
            recorder,
            ..
        } = &*self.outside.live;
        if !policy.grants().approval.asks_always() {
            return true;
        }
        let asked = std::fs::read(recorder.dir().join(PATCH_FILE))
            .ok()
            .map(|diff| {
                let (changes, has) = (changes.to_vec(), |mark: &str| {
                    memchr::memmem::find(&diff, mark.as_bytes()).is_some()
                });
                // The summary must say so if the diff does not show all that a yes would apply.
                let caveat = match (has(NOT_SHOWN), has(BINARY_MARK)) {
                    (true, _) => ", of which some are TOO LARGE TO SHOW here",
                    (false, true) => ", of which some are BINARY DATA that cannot be read here",
                    (false, false) => "",
                };
                let asked = NewQuestion {
                    kind: QuestionKind::Commit,
                    summary: format!("apply {}{caveat}", text::count(changes.len(), "change")),
                    reason: Asking::Always.reason(),
                    scope: None,
                    content_bytes: diff.len(),
                    details: Box::new(
                        move || json!({ "changes": changes, "diff": text::lossless(&diff) }),
                    ),
                };
                tokio::runtime::Handle::current().block_on(approvals.ask(asked))
            });
        // Nobody can approve what they cannot see.
        let verdict = asked.unwrap_or_else(|| {
            Err(Denial::guarded(
                "apply the changes",
                "their diff cannot be read",
            ))
        });
        verdict.map_err(|denial| recorder.deny(denial)).is_ok()
    }

    /// Writes the log's last record and signs it. If that fails, so does the session.
    fn seal(&self, mut report: Report, diff_sha256: Option<String>) -> Report {
        let end = End {
            exit_code: report.exit_code,
            limit: report.limit,
            message: report
                .message
                .as_deref()
                .map(|message| text::shorten(message, 8192).into_owned()),
            usage: Some(report.usage),
            denials: report.denials.len() as u64,
            changes: report.changes.len() as u64,
            commit: report.commit,
            labels: report.labels.clone(),
            diff_sha256,
            recording_sha256: self.recording_sha256.clone(),
            ..End::new(report.session.clone(), report.outcome)
        };
        // An earlier failure keeps its own message, since the first reason is the one reported.
        if let Err(why) = self.outside.recorder.seal(end, &self.state.key)
            && report.outcome != Outcome::Failed
        {
            (report.outcome, report.limit, report.message) =
                (Outcome::Failed, None, Some(why.to_string()));
        }
        tracing::Span::current().record("outcome", tracing::field::display(report.outcome));
        tracing::info!(outcome = %report.outcome, fuel = report.usage.fuel, host_calls = report.usage.host_calls, "session ended");
        report
    }
}
