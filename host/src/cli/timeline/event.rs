//! One record as one line of the timeline. All text is made inert here.

use crate::{
    policy::units::rounded_size,
    text::{inert, shorten},
};
use serde_json::Value;

#[derive(Default)]
pub(super) struct Event {
    pub(super) ns: u64,
    pub(super) verb: String,
    pub(super) subject: String,
    pub(super) bytes: Option<u64>,
    pub(super) detail: String,
    pub(super) repeats: u64,
    /// The kind of everyday event that this is, of which a long run is cut short.
    pub(super) routine: Option<Routine>,
    pub(super) is_alarming: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Routine {
    Call,
    Change,
}

impl Event {
    /// `None` for a call that only keeps the books, unless `show_all`.
    pub(super) fn of(record: &Value, show_all: bool) -> Option<Self> {
        let field = |key: &str| text_of(&record[key]);
        let event = match record["kind"].as_str()? {
            "call" if show_all => Self::new(
                "call",
                field("call"),
                format!(" {} -> {}  {}", field("args"), field("result"), field("target")),
            ),
            "call" => Self::of_call(record)?,
            "request" => {
                let token = record["token"]
                    .as_str()
                    .map(|name| format!("  with token {}", inert(name)))
                    .unwrap_or_default();
                let proxy = record["proxy"]
                    .as_str()
                    .map(|proxy| format!("  through {}, address unchecked", inert(proxy)))
                    .unwrap_or_default();
                Self::new("request", format!("{} {}", field("method"), field("url")), token + &proxy)
            }
            "response" => {
                let problem = if record["error"].is_string() {
                    format!("  {}", field("error"))
                } else if record["complete"] == false {
                    "  not read to its end".to_owned()
                } else {
                    String::new()
                };
                let subject = format!("{} {}", field("status"), field("url")).trim_start().to_owned();
                Self {
                    bytes: record["body"]["len"].as_u64(),
                    is_alarming: record["error"].is_string(),
                    ..Self::new("response", subject, problem)
                }
            }
            "denial" => Self {
                is_alarming: true,
                ..Self::new("DENIED", field("target"), format!(": {}", field("reason")))
            },
            "token_issued" => Self::new("token", field("name"), format!(" issued from {}", field("source"))),
            "token_revoked" if record["how"] == "failed" => Self {
                is_alarming: true,
                ..Self::new("token", field("name"), format!(" NOT revoked: {}", field("error")))
            },
            "token_revoked" => Self::new("token", field("name"), format!(" {}", field("how"))),
            "step" => {
                Self::new("step", format!("#{} {}", field("id"), json_of(&record["source"])), String::new())
            }
            "step_end" => Self {
                is_alarming: record["error"].is_string(),
                ..Self::new(
                    "step end",
                    format!("#{} {}{}", field("id"), json_of(&record["value"]), field("error")),
                    String::new(),
                )
            },
            "isolation" => {
                let names = |names: Vec<String>| {
                    if names.is_empty() { "nothing".to_owned() } else { names.join(", ") }
                };
                let missing = record["missing"]
                    .as_object()
                    .into_iter()
                    .flatten()
                    .map(|(name, _)| inert(name).into_owned());
                Self::new(
                    "confined",
                    names(record["in_force"].as_array().into_iter().flatten().map(text_of).collect()),
                    format!("; lacks {}", names(missing.collect())),
                )
            }
            "label" => Self::new("label", field("label"), format!(" set by {}", field("source"))),
            "question" => Self::new("question", field("summary"), format!(": {}", field("reason"))),
            "approval" => {
                let verb = if record["answer"] == "no" { "REFUSED" } else { "approved" };
                let how = if record["by"].is_string() {
                    format!("  {}, by {}", field("answer"), field("by"))
                } else {
                    format!(": {}", field("error"))
                };
                Self { is_alarming: record["answer"] == "no", ..Self::new(verb, field("summary"), how) }
            }
            "change" => Self {
                routine: Some(Routine::Change),
                ..Self::new(&field("change"), field("path"), String::new())
            },
            kind @ ("input" | "result") => {
                let shown = json_of(&record["json"]);
                Self::new(
                    kind,
                    format!("{} {shown}", field("function")).trim_start().to_owned(),
                    String::new(),
                )
            }
            "note" => Self::new(
                "note",
                format!("{}: {}", field("level"), field("message")),
                format!("  {}", field("data")),
            ),
            "tool_call" => Self::new(
                "tool",
                format!("#{} {} {}", field("id"), field("name"), json_of(&record["input"])),
                String::new(),
            ),
            "tool_result" => Self {
                is_alarming: record["error"].is_string(),
                ..Self::new(
                    "answer",
                    format!("#{} {}{}", field("id"), json_of(&record["output"]), field("error")),
                    String::new(),
                )
            },
            "subtask" => Self::new(
                "sub-task",
                field("session"),
                format!(" starts {}", text_of(&record["program"]["name"])),
            ),
            "subtask_end" => Self {
                is_alarming: record["exit_code"] != 0,
                ..Self::new(
                    "sub-task",
                    field("session"),
                    format!(" {} {}", field("outcome"), field("exit_code")),
                )
            },
            "end" => Self::of_end(record),
            other => Self::new(&inert(other), text_of(record), String::new()),
        };
        Some(Self { ns: record["ns"].as_u64().unwrap_or(0), repeats: u64::from(!show_all), ..event })
    }

    /// Adds `next` to this event if it is more of the same.
    pub(super) fn absorb(&mut self, next: &Self) -> bool {
        if next.repeats == 0 || self.subject != next.subject {
            return false;
        }
        let is_transfer = next.routine.is_some() && next.bytes.is_some();
        let follows_opening = is_transfer
            && matches!((&*self.verb, &*next.verb), ("open", "read") | ("open-w", "write"))
            && self.detail.is_empty();
        if follows_opening || (is_transfer && self.verb == next.verb) {
            self.verb.clone_from(&next.verb);
            self.bytes = Some(self.bytes.unwrap_or(0).saturating_add(next.bytes.unwrap_or(0)));
        } else if self.verb == next.verb && self.detail == next.detail {
            self.repeats += 1;
        } else {
            return false;
        }
        true
    }

    fn new(verb: &str, subject: String, detail: String) -> Self {
        Self { verb: verb.to_owned(), subject, detail, ..Self::default() }
    }

    fn of_call(record: &Value) -> Option<Self> {
        let (args, result) = (&record["args"], &record["result"]);
        let target = text_of(&record["target"]);
        let function = record["call"].as_str()?.rsplit(['#', '.']).next()?;
        if result["trap"].is_string() || result["stopped"] == true {
            return Some(Self::new("ended in", text_of(&record["call"]), format!("  {target}")));
        }
        let transfer = |verb, payload: &Value| {
            let bytes = payload["len"].as_u64().filter(|len| *len > 0 && !target.contains("://"))?;
            let shown = payload["preview"]
                .as_str()
                .or(payload["text"].as_str())
                .filter(|_| target.starts_with("std"));
            let preview =
                shown.map(|text| format!("  \"{}\"", inert(&shorten(text, 60)))).unwrap_or_default();
            Some(Self {
                bytes: Some(bytes),
                routine: Some(Routine::Call),
                ..Self::new(verb, target.clone(), preview)
            })
        };
        let has_flag = |key: &str, flag: &str| {
            args[key].as_array().is_some_and(|flags| flags.iter().any(|set| set == flag))
        };
        let (verb, other) = match function {
            "read" | "blocking-read" if result["ok"].is_array() => return transfer("read", &result["ok"][0]),
            "read" | "blocking-read" => return transfer("read", &result["ok"]),
            "write" | "blocking-write-and-flush" => {
                return transfer("write", args.get("contents").or(args.get("buffer"))?);
            }
            "open-at" if has_flag("open-flags", "directory") && result["err"].is_null() => return None,
            "open-at" => (if has_flag("flags", "write") { "open-w" } else { "open" }, &Value::Null),
            "read-directory" => ("list", &Value::Null),
            "create-directory-at" => ("mkdir", &Value::Null),
            "unlink-file-at" | "remove-directory-at" => ("remove", &Value::Null),
            "set-size" => ("resize", &args["size"]),
            "rename-at" => ("rename", &args["new-path"]),
            "link-at" => ("link", &args["new-path"]),
            "symlink-at" => ("symlink", &args["old-path"]),
            _ => return None,
        };
        let arrow = if other.is_null() { String::new() } else { format!(" -> {}", text_of(other)) };
        let failure = if result["err"].is_null() {
            String::new()
        } else {
            format!("  failed: {}", text_of(&result["err"]))
        };
        Some(Self { routine: Some(Routine::Call), ..Self::new(verb, target, arrow + &failure) })
    }

    fn of_end(record: &Value) -> Self {
        let usage = &record["usage"];
        let memory = usage["memory_bytes"].as_u64().map(rounded_size);
        let facts = [
            record["message"]
                .as_str()
                .and_then(|message| message.lines().next())
                .map(|first| inert(first).into_owned()),
            record["commit"].as_str().map(|commit| format!("changes {}", inert(commit))),
            memory.map(|memory| {
                format!(
                    "{} fuel, {memory} of memory, {} host calls",
                    text_of(&usage["fuel"]),
                    text_of(&usage["host_calls"])
                )
            }),
        ];
        let detail: String = facts.into_iter().flatten().map(|fact| format!("; {fact}")).collect();
        let subject = format!("{} {}", text_of(&record["outcome"]), text_of(&record["exit_code"]))
            .trim_end()
            .to_owned();
        Self { is_alarming: record["exit_code"] != 0, ..Self::new("end", subject, detail) }
    }
}

fn json_of(payload: &Value) -> String {
    shorten(&text_of(payload.get("preview").unwrap_or(&payload["text"])), 200).into_owned()
}

/// A value as inert text: a string bare, null as nothing, and anything else as JSON.
pub(super) fn text_of(value: &Value) -> String {
    let text = match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    inert(&shorten(&text, 1024)).into_owned()
}
