//! One record as one line of the timeline. All text is made inert here.

use serde::Deserialize;
use serde_json::{Value, json};
use wasmhost_policy::{
    text::{inert, shorten},
    units::rounded_size,
};
use wasmhost_protocol::{
    confinement::Protection,
    record::{
        Answer, Approval, Call, Denial, End, Line, Payload, Process, ProcessEnd, Question, Record,
        Request, Response, TokenEnd, TokenIssued, TokenRevoked,
    },
};

/// One line of the timeline, which may stand for several records.
#[derive(Default)]
pub(super) struct Event {
    /// Since the start of the session.
    pub(super) ns: u64,
    /// `None` for the session's own program.
    pub(super) process: Option<u32>,
    pub(super) verb: String,
    pub(super) subject: String,
    pub(super) bytes: Option<u64>,
    pub(super) detail: String,
    /// How many records it stands for. Zero with `--all`, where no event is joined to another.
    pub(super) repeats: u64,
    /// Set for an everyday event. A long run of one such kind is cut short.
    pub(super) routine: Option<Routine>,
    /// It is shown in red.
    pub(super) is_alarming: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Routine {
    Call,
    Change,
    Package,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Access {
    Look,
    Read,
    Change,
}

impl Event {
    /// `None` for a call that only keeps the books, unless `show_all`.
    pub(super) fn of(
        Line {
            ns,
            process,
            record,
            ..
        }: &Line,
        show_all: bool,
    ) -> Option<Self> {
        let plain = |verb, subject| Self::new(verb, subject, String::new());
        let event = match record {
            // It is the timeline's heading.
            Record::Start(_) => return None,
            Record::Call(Call {
                call,
                args,
                result,
                target,
            }) if show_all => Self::new(
                "call",
                shown(call),
                format!(
                    " {} -> {}  {}",
                    text_of(args),
                    text_of(result),
                    maybe(target)
                ),
            ),
            Record::Call(call) => Self::of_call(call)?,
            Record::Request(request) => Self::of_request(request),
            Record::Response(response) => Self::of_response(response),
            Record::Denial(Denial { target, reason, .. }) => {
                Self::new("DENIED", shown(target), format!(": {}", shown(reason))).alarming_if(true)
            }
            Record::TokenIssued(TokenIssued { name, source, .. }) => Self::new(
                "token",
                shown(name),
                format!(" issued from {}", shown(source)),
            ),
            Record::TokenRevoked(TokenRevoked {
                name,
                how: TokenEnd::Failed,
                error,
                ..
            }) => Self::new(
                "token",
                maybe(name),
                format!(" NOT revoked: {}", maybe(error)),
            )
            .alarming_if(true),
            Record::TokenRevoked(TokenRevoked { name, how, .. }) => {
                Self::new("token", maybe(name), format!(" {how}"))
            }
            Record::Process(Process {
                args, directory, ..
            }) => Self::new(
                "run",
                command_line(args),
                format!("  in {}", shown(directory)),
            ),
            Record::ProcessEnd(ProcessEnd {
                exit_code: Some(code),
                ..
            }) => plain("exit", code.to_string()).alarming_if(*code != 0),
            Record::ProcessEnd(ProcessEnd {
                signal, message, ..
            }) => Self::new(
                "killed",
                format!("by signal {}", maybe(signal)),
                format!("  {}", maybe(message)),
            )
            .alarming_if(true),
            Record::File {
                action,
                path,
                error,
                ..
            } => {
                let said = error.clone().unwrap_or_else(|| format!("{action} {path}"));
                plain("caller", shown(&said)).alarming_if(error.is_some())
            }
            Record::Origin { path } => Self {
                routine: Some(Routine::Call),
                ..plain("origin", shown(path))
            },
            Record::Server { name, command } => Self::new(
                "server",
                shown(name),
                format!(" runs {}", shown(&command.join(" "))),
            ),
            Record::Step { id, source, .. } => plain("step", format!("#{id} {}", preview(source))),
            Record::StepEnd {
                id,
                exit_code: Some(code),
                error: None,
                ..
            } => plain("step end", format!("#{id} exit {code}")).alarming_if(*code != 0),
            Record::StepEnd {
                id, value, error, ..
            } => Self::of_answer("step end", *id, value, error),
            Record::Isolation(confinement) => Self::new(
                "confined",
                names(confinement.in_force.iter()),
                format!("; lacks {}", names(confinement.missing.keys())),
            ),
            Record::Label { label, source } => {
                Self::new("label", shown(label), format!(" set by {}", shown(source)))
            }
            Record::Question(Question { topic, reason, .. }) => Self::new(
                "question",
                shown(&topic.summary),
                format!(": {}", shown(reason)),
            ),
            Record::Approval(approval) => Self::of_approval(approval),
            Record::Change(change) => Self {
                routine: Some(Routine::Change),
                ..Self::new(
                    &change.change.to_string(),
                    shown(&change.path),
                    String::new(),
                )
            },
            Record::Input { function, json } => {
                plain("input", format!("{} {}", maybe(function), preview(json)))
            }
            Record::Result { json, .. } => plain("result", preview(json)),
            Record::Note {
                level,
                message,
                data,
            } => Self::new(
                "note",
                format!("{}: {}", shown(level), shown(message)),
                format!("  {}", data.as_ref().map(text_of).unwrap_or_default()),
            ),
            Record::ToolCall { id, name, input } => {
                plain("tool", format!("#{id} {} {}", shown(name), preview(input)))
            }
            Record::ToolResult { id, output, error } => {
                Self::of_answer("answer", *id, output, error)
            }
            Record::Install {
                registry,
                requirements,
                ..
            } => plain(
                "install",
                shown(&format!("{registry} {}", requirements.join(", "))),
            ),
            Record::Package {
                registry,
                name,
                version,
                hash,
            } => Self {
                routine: Some(Routine::Package),
                ..Self::new(
                    "package",
                    shown(&format!("{registry} {name} {version}")),
                    format!("  {}", shown(&shorten(hash, 19))),
                )
            },
            Record::Subtask { session, program } => Self::new(
                "sub-task",
                shown(session),
                format!(" starts {}", shown(&program.name)),
            ),
            Record::SubtaskEnd {
                session,
                outcome,
                exit_code,
                ..
            } => Self::new(
                "sub-task",
                shown(session),
                format!(" {outcome} {}", maybe(exit_code)),
            )
            .alarming_if(*exit_code != Some(0)),
            Record::End(end) => Self::of_end(end),
            Record::Unknown { kind, line } => Self::new(&inert(kind), text_of(line), String::new()),
        };
        Some(Self {
            ns: *ns,
            process: *process,
            repeats: u64::from(!show_all),
            ..event
        })
    }

    /// Which events of a run it is counted with. Each kind is cut short by itself, so that a write is
    /// not lost among reads, nor a project's files among a library's.
    pub(super) fn kind(&self) -> (Access, String) {
        let access = match &*self.verb {
            "open" | "list" => Access::Look,
            "read" => Access::Read,
            _ => Access::Change,
        };
        let top = self
            .subject
            .split('/')
            .nth(1)
            .filter(|_| self.subject.matches('/').count() > 1);
        (access, top.unwrap_or_default().to_owned())
    }

    /// Adds `next` to this event if it is more of the same.
    pub(super) fn absorb(&mut self, next: &Self) -> bool {
        if next.repeats == 0 || self.process != next.process || self.subject != next.subject {
            return false;
        }
        let is_transfer = next.routine.is_some() && next.bytes.is_some();
        // An opening that worked becomes the read or write that follows it.
        let follows_opening = is_transfer
            && matches!(
                (&*self.verb, &*next.verb),
                ("open", "read") | ("open-w", "write")
            )
            && self.detail.is_empty();
        if follows_opening || (is_transfer && self.verb == next.verb) {
            self.verb.clone_from(&next.verb);
            self.bytes = Some(
                self.bytes
                    .unwrap_or(0)
                    .saturating_add(next.bytes.unwrap_or(0)),
            );
        } else if self.verb == next.verb && self.detail == next.detail {
            self.repeats += 1;
        } else {
            return false;
        }
        true
    }

    fn new(verb: &str, subject: String, detail: String) -> Self {
        Self {
            verb: verb.to_owned(),
            subject,
            detail,
            ..Self::default()
        }
    }

    fn alarming_if(self, is_alarming: bool) -> Self {
        Self {
            is_alarming,
            ..self
        }
    }

    fn of_request(
        Request {
            method,
            url,
            token,
            proxy,
            push,
            ..
        }: &Request,
    ) -> Self {
        let token = token
            .iter()
            .map(|name| format!("  with token {}", inert(name)));
        let proxy = proxy
            .iter()
            .map(|proxy| format!("  through {}, address unchecked", inert(proxy)));
        Self::new(
            "request",
            format!("{} {}", shown(method), shown(url)),
            (push.iter())
                .map(|it| format!("  moving {} to {:.12}", shown(&it.branch), inert(&it.new)))
                .chain(token)
                .chain(proxy)
                .collect(),
        )
    }

    fn of_response(
        Response {
            url,
            status,
            request_body,
            body,
            complete,
            error,
            ..
        }: &Response,
    ) -> Self {
        let problem = match error {
            Some(error) => format!("  {}", shown(error)),
            None if !complete => "  not read to its end".to_owned(),
            None => String::new(),
        };
        let sent = (request_body.len > 0).then(|| {
            format!(
                "  after sending {}: \"{}\"",
                rounded_size(request_body.len),
                preview(request_body)
            )
        });
        let subject = format!("{} {}", maybe(status), shown(url))
            .trim_start()
            .to_owned();
        Self {
            bytes: Some(body.len),
            ..Self::new("response", subject, problem + &sent.unwrap_or_default())
                .alarming_if(error.is_some())
        }
    }

    /// How a step or a tool's call ended.
    fn of_answer(verb: &str, id: u64, value: &Option<Payload>, error: &Option<String>) -> Self {
        let subject = format!(
            "#{id} {}{}",
            value.as_ref().map(preview).unwrap_or_default(),
            maybe(error)
        );
        Self::new(verb, subject, String::new()).alarming_if(error.is_some())
    }

    fn of_approval(
        Approval {
            topic,
            answer,
            by,
            user,
            error,
        }: &Approval,
    ) -> Self {
        let is_refused = *answer == Answer::No;
        let how = match by {
            Some(by) => {
                let user = user.as_ref().map(|user| format!(" as {}", shown(user)));
                format!(
                    "  {}, by {}{}",
                    text_of(&json!(answer)),
                    shown(by),
                    user.unwrap_or_default()
                )
            }
            None => format!(": {}", maybe(error)),
        };
        Self::new(
            if is_refused { "REFUSED" } else { "approved" },
            shown(&topic.summary),
            how,
        )
        .alarming_if(is_refused)
    }

    /// `None` for a call that is not worth a line. Arguments and results have the shapes of their
    /// WIT types, so their members are looked up by name.
    fn of_call(
        Call {
            call,
            args,
            result,
            target,
        }: &Call,
    ) -> Option<Self> {
        let target = maybe(target);
        let function = call.rsplit(['#', '.']).next()?;
        if result["trap"].is_string() || result["stopped"] == true {
            return Some(Self::new("ended in", shown(call), format!("  {target}")));
        }
        let transfer = |verb, payload: &Value| {
            let payload = Payload::deserialize(payload).ok()?;
            // An HTTP body is left out, because its request and response have lines of their own.
            // What passes between processes has not left the sandbox, or entered it.
            let is_shown = !target.contains("://") && !matches!(&*target, "pipe" | "null");
            let bytes = Some(payload.len).filter(|len| *len > 0 && is_shown)?;
            let text = payload.text().filter(|_| target.starts_with("std"));
            let preview = text
                .map(|text| format!("  \"{}\"", inert(&shorten(text, 60))))
                .unwrap_or_default();
            Some(Self {
                bytes: Some(bytes),
                routine: Some(Routine::Call),
                ..Self::new(verb, target.clone(), preview)
            })
        };
        let has_flag = |key: &str, flag: &str| {
            args[key]
                .as_array()
                .is_some_and(|flags| flags.iter().any(|set| set == flag))
        };
        let (verb, other) = match function {
            // A file's `read` returns its bytes with a flag for the end, and a stream's
            // returns them bare.
            "read" | "blocking-read" if result["ok"].is_array() => {
                return transfer("read", &result["ok"][0]);
            }
            "read" | "blocking-read" => return transfer("read", &result["ok"]),
            "write" | "blocking-write-and-flush" => {
                return transfer("write", args.get("contents").or(args.get("buffer"))?);
            }
            "open-at" if has_flag("open-flags", "directory") && result["err"].is_null() => {
                return None;
            }
            "open-at" => (
                if has_flag("flags", "write") {
                    "open-w"
                } else {
                    "open"
                },
                &Value::Null,
            ),
            "announce" => {
                let line = args["line"]
                    .as_str()
                    .map_or_else(|| "(a line of over 4KiB)".to_owned(), shown);
                return Some(Self::new("$", line, String::new()));
            }
            "read-directory" => ("list", &Value::Null),
            "create-directory-at" => ("mkdir", &Value::Null),
            "unlink-file-at" | "remove-directory-at" => ("remove", &Value::Null),
            "set-size" => ("resize", &args["size"]),
            "rename-at" => ("rename", &args["new-path"]),
            "link-at" => ("link", &args["new-path"]),
            "symlink-at" => ("symlink", &args["old-path"]),
            _ => return None,
        };
        let arrow = if other.is_null() {
            String::new()
        } else {
            format!(" -> {}", text_of(other))
        };
        let failure = if result["err"].is_null() {
            String::new()
        } else {
            format!("  failed: {}", text_of(&result["err"]))
        };
        Some(Self {
            routine: Some(Routine::Call),
            ..Self::new(verb, target, arrow + &failure)
        })
    }

    fn of_end(
        End {
            outcome,
            exit_code,
            message,
            usage,
            commit,
            ..
        }: &End,
    ) -> Self {
        let facts = [
            message
                .as_ref()
                .and_then(|message| message.lines().next())
                .map(|first| inert(first).into_owned()),
            commit.map(|commit| format!("changes {commit}")),
            usage.map(|usage| {
                format!(
                    "{} fuel, {} of memory, {} host calls",
                    usage.fuel,
                    rounded_size(usage.memory_bytes),
                    usage.host_calls
                )
            }),
        ];
        let detail: String = facts
            .into_iter()
            .flatten()
            .map(|fact| format!("; {fact}"))
            .collect();
        let subject = format!("{outcome} {}", maybe(exit_code))
            .trim_end()
            .to_owned();
        Self::new("end", subject, detail).alarming_if(*exit_code != Some(0))
    }
}

/// Quoted as a shell would need it, so that the words can be told apart.
fn command_line(args: &[String]) -> String {
    let is_plain = |arg: &str| {
        !arg.is_empty()
            && arg
                .chars()
                .all(|c| c.is_alphanumeric() || "_-+=:,./@%…".contains(c))
    };
    let quoted = args.iter().map(|arg| {
        if is_plain(arg) {
            arg.clone()
        } else {
            format!("'{}'", arg.replace('\'', "'\\''"))
        }
    });
    shown(&quoted.collect::<Vec<_>>().join(" "))
}

fn preview(payload: &Payload) -> String {
    shorten(&shown(payload.text().unwrap_or_default()), 200).into_owned()
}

fn names<'a>(protections: impl Iterator<Item = &'a Protection>) -> String {
    let names: Vec<_> = protections.map(Protection::to_string).collect();
    if names.is_empty() {
        "nothing".to_owned()
    } else {
        names.join(", ")
    }
}

/// Inert, and short enough for a line.
pub(super) fn shown(text: &str) -> String {
    inert(&shorten(text, 1024)).into_owned()
}

fn maybe(value: &Option<impl ToString>) -> String {
    value
        .as_ref()
        .map(|value| shown(&value.to_string()))
        .unwrap_or_default()
}

/// A value as inert text: a string bare, null as nothing, and anything else as JSON.
pub(super) fn text_of(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => shown(text),
        other => shown(&other.to_string()),
    }
}
