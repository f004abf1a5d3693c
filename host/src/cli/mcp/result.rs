//! A report as a call's result: text that a model can use, and the same as structured content.

use super::{Server, catalog::CLOSE, for_model};
use crate::{
    output::{Encoded, Output},
    report::Report,
    session::Step,
};
use rmcp::model::{CallToolResult, ContentBlock};
use serde_json::{Value, json};
use wasmhost_policy::{Denial, text};
use wasmhost_protocol::report::{Commit, Outcome};

/// How many denials, and how many changed paths, the text names.
const MAX_LISTED: usize = 10;
/// Models take only so many images in one request.
const MAX_OUTPUTS: usize = 20;
/// A model's API refuses a much larger one, and with it the rest of the conversation.
const MAX_IMAGE_MIB: usize = 3;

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
            ([&report.stdout, &report.stderr], &report.outputs),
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
            ([&step.stdout, &step.stderr], &step.outputs),
            step.text.clone(),
            notes,
            (&step.labels, step.succeeded()),
        )
    }

    fn compose(
        &self,
        mut facts: Value,
        (streams, outputs): ([&[u8]; 2], &[Output]),
        value: Option<String>,
        mut notes: Vec<String>,
        (labels, succeeded): (&[String], bool),
    ) -> CallToolResult {
        // The labels are kept before the client can see the result, and so put it
        // into another call.
        self.labels.lock().extend(labels.iter().cloned());
        let (outputs, left_out) = outputs.split_at(outputs.len().min(MAX_OUTPUTS));
        notes.extend((!outputs.is_empty()).then(|| match left_out.len() {
            0 => format!("displayed {}", text::count(outputs.len(), "output")),
            more => format!("displayed {MAX_OUTPUTS} outputs; {more} more are left out"),
        }));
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
        let tables = outputs.iter().filter(|each| !each.is_image()).count();
        let share = self.max_output / tables.max(1);
        // An image is only in the content, since as text it would fill a model's context.
        let (blocks, listed): (Vec<_>, Vec<_>) =
            outputs.iter().map(|each| show(each, share)).unzip();
        result.content.extend(blocks);
        facts["outputs"] = listed.into();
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

    pub(super) fn cut(&self, text: &str) -> String {
        cut_to(self.max_output, text)
    }
}

/// Cuts from the middle, because the end is where a traceback is.
fn cut_to(limit: usize, text: &str) -> String {
    if text.len() <= limit {
        return text.to_owned();
    }
    let (start, end) = (
        text.floor_char_boundary(limit / 2),
        text.ceil_char_boundary(text.len() - limit / 2),
    );
    format!(
        "{}\n[… {} bytes left out; print less, or in parts …]\n{}",
        &text[..start],
        end - start,
        &text[end..]
    )
}

/// As content, and as an item of the structured content. A table is cut to `limit`.
fn show(output: &Output, limit: usize) -> (ContentBlock, Value) {
    if output.is_image() && output.data.len() > MAX_IMAGE_MIB << 20 {
        let note = format!("[an image of over {MAX_IMAGE_MIB} MiB is left out; make it smaller]");
        return (ContentBlock::text(note), json!({ "mime": output.mime }));
    }
    let Encoded { mime, data } = output.clone().into();
    if output.is_image() {
        return (ContentBlock::image(data, &mime), json!({ "mime": mime }));
    }
    let data = cut_to(limit, &data);
    (
        ContentBlock::text(&data),
        json!({ "mime": mime, "data": data }),
    )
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
