//! A report as a call's result: text that a model can use, and the same as structured content.

use super::{Server, catalog::CLOSE, for_model};
use crate::{report::Report, session::Step};
use rmcp::model::{CallToolResult, ContentBlock};
use serde_json::{Value, json};
use wasmhost_policy::{Denial, text};
use wasmhost_protocol::report::{Commit, Outcome};

/// How many denials, and how many changed paths, the text names.
const MAX_LISTED: usize = 10;

/// The result of a call that has no report, most often because no session started.
pub(super) fn refusal(why: impl Into<String>) -> CallToolResult {
    CallToolResult::error(vec![ContentBlock::text(why)])
}

impl Server {
    /// The result of a session that has ended.
    pub(super) fn answer(&self, report: &Report) -> CallToolResult {
        let mut facts = for_model::report(report);
        facts["result"] = self.if_small(report.result.as_ref());
        let value = report.result.as_ref().filter(|value| !value.is_null());
        let value = value.map(|value| {
            value
                .as_str()
                .map_or_else(|| value.to_string(), str::to_owned)
        });
        let notes = [denied(&report.denials), ending(report)].concat();
        self.compose(
            facts,
            [&report.stdout, &report.stderr],
            value,
            notes,
            (&report.labels, report.succeeded()),
        )
    }

    /// The result of one step, which has the report too if the step ended its session.
    pub(super) fn answer_step(&self, session: &str, step: &Step) -> CallToolResult {
        let (mut facts, last) = match &step.report {
            Some(report) => (
                for_model::report(report),
                [ending(report), vec![format!("session {session} has ended")]].concat(),
            ),
            None => (
                json!({ "session": session, "outcome": null, "exit_code": step.exit_code, "interrupted": step.is_interrupted, "labels": step.labels }),
                vec![format!("session {session} is open; {CLOSE} ends it")],
            ),
        };
        (facts["denials"], facts["result"], facts["error"]) = (
            for_model::denials(&step.denials),
            self.if_small(step.value.as_ref()),
            json!(step.error.as_deref().map(|error| self.cut(error))),
        );
        // A traceback on stderr has the error already.
        let unprinted = step
            .error
            .clone()
            .filter(|_| step.stderr.is_empty() || step.is_interrupted)
            .map(|error| self.cut(&error));
        let status = step
            .exit_code
            .filter(|code| *code != 0)
            .map(|code| format!("exit code {code}"));
        let notes = [
            Vec::from_iter(unprinted.into_iter().chain(status)),
            denied(&step.denials),
            last,
        ]
        .concat();
        self.compose(
            facts,
            [&step.stdout, &step.stderr],
            step.text.clone(),
            notes,
            (&step.labels, step.succeeded()),
        )
    }

    fn compose(
        &self,
        mut facts: Value,
        streams: [&[u8]; 2],
        value: Option<String>,
        mut notes: Vec<String>,
        (labels, succeeded): (&[String], bool),
    ) -> CallToolResult {
        // The labels are kept before the client can see the result, and so put it
        // into another call.
        self.labels.lock().extend(labels.iter().cloned());
        notes.extend((!labels.is_empty()).then(|| format!("labels: {}", labels.join(", "))));
        let [stdout, stderr] = streams.map(|bytes| self.cut(&String::from_utf8_lossy(bytes)));
        let value = value.map(|value| self.cut(&value));
        // Some clients give the model nothing but the structured content.
        facts["text"] = json!(value);
        let parts = [
            stdout.clone(),
            value.unwrap_or_default(),
            if stderr.is_empty() {
                String::new()
            } else {
                format!("[stderr]\n{stderr}")
            },
        ];
        let parts = parts
            .into_iter()
            .filter(|part| !part.is_empty())
            .chain(notes.iter().map(|note| format!("[{note}]")));
        let text = parts.fold(String::new(), |text, part| {
            if text.is_empty() || text.ends_with('\n') {
                text + &part
            } else {
                text + "\n" + &part
            }
        });
        (facts["stdout"], facts["stderr"]) = (stdout.into(), stderr.into());

        let mut result = CallToolResult::success(vec![ContentBlock::text(if text.is_empty() {
            "[it succeeded, and printed nothing]".to_owned()
        } else {
            text
        })]);
        (result.structured_content, result.is_error) = (Some(facts), Some(!succeeded));
        result
    }

    /// The value, or null if it is too long.
    /// JSON cannot be cut, but the text has its start and end.
    fn if_small(&self, value: Option<&Value>) -> Value {
        value
            .filter(|value| value.to_string().len() <= self.max_output)
            .cloned()
            .unwrap_or_default()
    }

    /// Cuts from the middle, because the end is where a traceback is.
    fn cut(&self, text: &str) -> String {
        if text.len() <= self.max_output {
            return text.to_owned();
        }
        let (start, end) = (
            text.floor_char_boundary(self.max_output / 2),
            text.ceil_char_boundary(text.len() - self.max_output / 2),
        );
        format!(
            "{}\n[… {} bytes left out; print less, or in parts …]\n{}",
            &text[..start],
            end - start,
            &text[end..]
        )
    }
}

fn denied(denials: &[Denial]) -> Vec<String> {
    let told = denials.iter().filter_map(|denial| {
        Some(format!(
            "denied by the policy: {}: {}",
            text::shorten(&denial.target, 200),
            text::shorten(denial.guest_reason()?, 400)
        ))
    });
    told.take(MAX_LISTED).collect()
}

fn ending(report: &Report) -> Vec<String> {
    let message = for_model::message(report).map(|message| text::shorten(message, 2000));
    let how = match (report.outcome, report.exit_code, message) {
        (Outcome::Exited, _, Some(message)) => Some(format!("failed: {message}")),
        (Outcome::Exited, code, None) => code
            .filter(|code| *code != 0)
            .map(|code| format!("exit code {code}")),
        (outcome, _, message) => Some(format!("{outcome}: {}", message.unwrap_or_default())),
    };
    let changes = report.commit.map(|commit| {
        let fate = match commit {
            Commit::Applied => "applied",
            Commit::Discarded => "discarded",
            _ => "held for a person to review, and not applied",
        };
        let paths: Vec<_> = report
            .changes
            .iter()
            .take(MAX_LISTED)
            .map(|change| format!("{} {}", change.kind, text::shorten(&change.path, 200)))
            .collect();
        let more = if report.changes.len() > MAX_LISTED {
            ", …"
        } else {
            ""
        };
        format!(
            "{} {fate}: {}{more}",
            text::count(report.changes.len(), "file change"),
            paths.join(", ")
        )
    });
    how.into_iter().chain(changes).collect()
}
