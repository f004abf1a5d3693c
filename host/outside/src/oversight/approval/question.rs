//! What a person is shown, and what they can answer.

use serde::Serialize;
use serde_json::{Map, Value};
use std::{fmt, path::PathBuf};
use wasmhost_policy::text::visible;
use wasmhost_protocol::record::QuestionKind;

/// Something that waits for a person's yes. It serialises as the JSON that `--approver` gets.
///
/// The guest chose much of its text. Its [`Display`](fmt::Display) is safe to print; escape the
/// fields yourself.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
#[warn(missing_docs)]
pub struct Question {
    /// What it is about.
    pub kind: QuestionKind,
    /// The id of the session that asks.
    pub session: String,
    /// The name of its program.
    pub program: String,
    /// What caused the session, in the caller's words.
    pub trigger: Option<String>,
    /// What would happen, such as `POST https://api.example.com/issues`.
    pub summary: String,
    /// Why a person is asked.
    pub reason: String,
    /// What `Answer::Session` would allow too. `None` where the question is asked only once.
    pub scope: Option<String>,
    /// The flow labels that the session holds.
    pub labels: Vec<String>,
    /// All of what would happen. [`QuestionKind`] lists the members.
    #[serde(flatten)]
    pub details: Map<String, Value>,
    /// Where it would wait for the review page.
    #[serde(skip)]
    pub(super) desk: PathBuf,
}

#[warn(missing_docs)]
impl Question {
    /// Our own account of it, line by line.
    pub(super) fn heading(&self) -> Vec<String> {
        let token = self.details.get("token").and_then(Value::as_str);
        let lines = [
            Some(format!("{} asks: {}", self.program, self.summary)),
            Some(format!("why:    {}", self.reason)),
            token.map(|name| format!("token:  `{name}` is attached")),
            (!self.labels.is_empty()).then(|| format!("labels: {}", self.labels.join(", "))),
        ];
        lines
            .into_iter()
            .flatten()
            .map(|line| visible(&line).into_owned())
            .collect()
    }

    /// Its headers and content, line by line.
    pub(super) fn content(&self) -> impl Iterator<Item = String> {
        let text = |key| {
            self.details
                .get(key)
                .and_then(Value::as_str)
                .filter(|text| !text.is_empty())
        };
        let headers = self
            .details
            .get("headers")
            .and_then(Value::as_array)
            .into_iter()
            .flatten();
        let headers = headers.map(|pair| {
            let part = |index: usize| pair[index].as_str().unwrap_or_default();
            format!("{}: {}", part(0), part(1))
        });
        let body = ["body", "input", "diff"]
            .into_iter()
            .find_map(text)
            .into_iter();
        let lines = body
            .flat_map(|body| body.strip_suffix('\n').unwrap_or(body).split('\n'))
            .map(str::to_owned);
        let gap = (self.kind == QuestionKind::Request && text("body").is_some()).then(String::new);
        let binary = text("body_base64")
            .map(|encoded| format!("(a body that is not text, in base64) {encoded}"));
        let pushed = self.details.get("push").and_then(Value::as_array);
        headers
            .chain(pushed.into_iter().flatten().flat_map(lines_of_push))
            .chain(gap)
            .chain(lines)
            .chain(binary)
            .map(|line| visible(&line).into_owned())
    }
}

fn lines_of_push(moved: &Value) -> Vec<String> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let (branch, new) = (text(&moved["branch"]), text(&moved["new"]));
    let mut lines = vec![match moved["old"].as_str() {
        Some(old) => format!("the branch {branch} moves from {old:.12} to {new:.12}"),
        None => format!("the branch {branch} is new, at {new:.12}"),
    }];
    let Some(commits) = moved["commits"].as_array() else {
        lines.push("  its commits CANNOT BE SHOWN: the pack is thin or damaged".to_owned());
        return lines;
    };
    let describe = |it: &Value| {
        format!(
            "  {:.12} {} ({})",
            text(&it["id"]),
            text(&it["subject"]),
            text(&it["author"])
        )
    };
    lines.extend(commits.iter().map(describe));
    lines.extend((moved["is_cut"] == true).then(|| "  and earlier commits, NOT SHOWN".to_owned()));
    let bases = moved["on"].as_array().into_iter().flatten();
    lines.extend(
        bases.map(|base| format!("  on {:.12}, which this push does not bring", text(base))),
    );
    lines
}

/// All of it, with every control and invisible character escaped.
impl fmt::Display for Question {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.heading().join("\n  "))?;
        self.content()
            .try_for_each(|line| write!(f, "\n  │ {line}"))
    }
}
