//! Reading from a session's log what it used, and what it was refused.

use crate::policy::Policy;
use http::{HeaderMap, HeaderName};
use serde_json::{Value, json};
use std::{
    collections::BTreeMap,
    path::{Component, Path, PathBuf},
};
use wasmhost_outside::{audit, audit::AuditLog};
use wasmhost_policy::{Error, ErrorKind, Mark, RequestLine, Result, Used, join, relative, text};
use wasmhost_protocol::record::{Action, Call, Denial, End, PolicyJson, Record, Request, Start};

/// Calls that change a file, each by what follows the last `.` of its name in the log.
const WRITING_CALLS: [&str; 9] = [
    "wasmhost:files/modes#set-mode",
    "create-directory-at",
    "unlink-file-at",
    "remove-directory-at",
    "rename-at",
    "link-at",
    "symlink-at",
    "set-times-at",
    "set-times",
];

/// What one log says of a session, for `policy suggest`.
pub(in crate::cli) struct Usage {
    pub(super) start: Start,
    /// `None` if the log is unsealed.
    pub(super) end: Option<End>,
    pub(super) policy: Policy,
    /// The real path of each `[[dir]]`.
    pub(super) roots: Vec<String>,
    pub(super) used: Used,
    pub(super) refused: Vec<Denial>,
    /// The labels that the session held at the record that is being read.
    held: Vec<Mark>,
    /// For each request's id, its place in `used`.
    requests: BTreeMap<u64, usize>,
    /// The guest's path for each of its handles of a file or directory.
    descriptors: BTreeMap<u64, String>,
}

impl Usage {
    /// Reads `log` and the logs of its sub-tasks. It verifies none of them.
    pub(in crate::cli) fn read(log: &AuditLog) -> Result<Self> {
        let mut lines = log.lines()?;
        let not_a_run = |help: String| {
            Error::new(
                ErrorKind::Input,
                "that log is not of a run with a policy of its own",
            )
            .with_help(help)
        };
        let start = match lines.next().transpose()?.map(|line| line.record) {
            Some(Record::Start(start)) if start.action == Action::Run => start,
            Some(Record::Start(Start {
                parent: Some(parent),
                ..
            })) => {
                return Err(not_a_run(format!(
                    "give the session that it belongs to: {}",
                    text::inert(&parent)
                )));
            }
            _ => return Err(not_a_run("give a session of `wasmhost exec`".to_owned())),
        };
        let policy = Policy::from_value(&policy_of(&start))?;
        let roots = policy
            .grants()
            .dirs
            .iter()
            .map(|grant| real(&grant.path))
            .collect();
        let mut usage = Self {
            start,
            end: None,
            policy,
            roots,
            used: Used::default(),
            refused: Vec::new(),
            held: Vec::new(),
            requests: BTreeMap::new(),
            descriptors: BTreeMap::new(),
        };
        usage.used.programs.extend(
            usage
                .start
                .program
                .as_ref()
                .map(|program| program.sha256.clone()),
        );
        let mut was_refused = false;
        for line in lines {
            let record = line?.record;
            // A denial comes just before the call that it refuses, and that call is no
            // use of a grant.
            let is_refused_call = was_refused && matches!(record, Record::Call(_));
            was_refused = matches!(record, Record::Denial(_));
            if !is_refused_call {
                usage.add(log, record)?;
            }
        }
        Ok(usage)
    }

    /// Counts what `record` shows to have been used. No arm is a wildcard, because a new way out
    /// must count as a use, or a suggestion would drop its grant.
    fn add(&mut self, log: &AuditLog, record: Record) -> Result<()> {
        match record {
            Record::Call(call) => self.add_call(&call),
            Record::Change(change) => self.add_path(&change.path, false, true),
            Record::File {
                action,
                path,
                error: None,
                ..
            } if action != "diff" => self.add_path(&path, action == "list", action == "write"),
            // The call of a tool is what was used.
            Record::Request(request) if request.server.is_some() => {}
            Record::Request(request) if request.rule.is_none() => self.refuse(Denial {
                target: format!("{} {}", request.method, request.url),
                reason: "no rule covers it; a person allowed it".to_owned(),
                fix: request_line(&request)
                    .and_then(|line| self.policy.grants().explain_refusal(&line).fix),
            }),
            Record::Request(request) => {
                self.requests.insert(request.id, self.used.requests.len());
                self.used
                    .requests
                    .extend(request_line(&request).map(|line| (line, self.held.clone())));
            }
            Record::Response(response) => {
                // A label that was set while the request's body was being sent was accepted too.
                let index = self
                    .requests
                    .get(&response.id)
                    .filter(|_| response.request_body.len > 0);
                if let Some((_, held)) = index.and_then(|index| self.used.requests.get_mut(*index))
                {
                    held.clone_from(&self.held);
                }
            }
            Record::Label { label, source } => {
                self.used.labels.push(label.clone());
                self.held.push(Mark { label, source });
            }
            Record::Step { source, .. } => self.used.programs.extend([source.sha256]),
            Record::Process(process) => {
                if self
                    .policy
                    .grants()
                    .commands()
                    .iter()
                    .any(|command| command.name == process.command)
                {
                    self.used.programs.extend(process.sha256);
                }
                self.add_path(&process.directory, false, false);
            }
            Record::ToolCall { name, .. } => _ = self.used.tools.insert(name),
            Record::Install { .. } => self.used.has_installed = true,
            Record::Subtask { session, .. } => self.add_subtask(log, &session, true)?,
            Record::Denial(denial) => self.refuse(denial),
            Record::End(end) => self.end = Some(end),
            Record::Unknown { kind, .. } => self.refuse(Denial {
                target: format!("whatever the `{kind}` records tell of"),
                reason: "some of them cannot be read, so this policy may be too narrow".to_owned(),
                fix: None,
            }),
            Record::Start(_)
            | Record::File { .. }
            | Record::Origin { .. }
            | Record::Server { .. }
            | Record::Isolation(_)
            | Record::Input { .. }
            | Record::Result { .. }
            | Record::StepEnd { .. }
            | Record::ProcessEnd(_)
            | Record::Note { .. }
            | Record::ToolResult { .. }
            | Record::Package { .. }
            | Record::SubtaskEnd { .. }
            | Record::Question(_)
            | Record::Approval(_)
            | Record::TokenIssued(_)
            | Record::TokenRevoked(_) => {}
        }
        Ok(())
    }

    fn add_call(&mut self, record: &Call) {
        let (call, args) = (record.call.as_str(), &record.args);
        let function = call.rsplit('.').next().unwrap_or_default();
        let is_read_only_use =
            |function: &str| function.ends_with("-at") || function == "read-directory";
        self.note_descriptors(record);
        let file = match call {
            "wasmhost:files/modes#set-mode" => record.target.as_deref(),
            "wasmhost:guest/tasks#start" => args["request"]["program"]["path"].as_str(),
            "wasmhost:script/host#get-script" => record.result["path"]
                .as_str()
                .filter(|path| path.starts_with('/')),
            _ if call.starts_with("wasi:filesystem/")
                && (is_read_only_use(function) || function == "set-times") =>
            {
                record.target.as_deref()
            }
            _ => None,
        };
        let has_flag = |key: &str, names: &[&str]| {
            args[key]
                .as_array()
                .is_some_and(|set| set.iter().any(|flag| names.iter().any(|name| flag == name)))
        };
        let writes = WRITING_CALLS.contains(&function)
            || has_flag("flags", &["write"])
            || has_flag("open-flags", &["create", "truncate"]);
        if let Some(path) = file {
            self.add_path(
                path,
                function == "read-directory",
                writes && record.result["err"].is_null(),
            );
            // A rename or a link writes at its second path too.
            let dir = args["new-descriptor"]
                .as_u64()
                .and_then(|handle| self.descriptors.get(&handle));
            if let Some((dir, new)) = dir
                .zip(args["new-path"].as_str())
                .filter(|_| record.result["err"].is_null())
            {
                self.add_path(&join(dir, new), false, true);
            }
        }
    }

    fn note_descriptors(&mut self, record: &Call) {
        let entry =
            |handle: &Value, path: &Value| Some((handle.as_u64()?, path.as_str()?.to_owned()));
        match record.call.rsplit(['#', '.']).next() {
            Some("get-directories") => {
                let preopens = record.result.as_array().into_iter().flatten();
                self.descriptors
                    .extend(preopens.filter_map(|pair| entry(&pair[0], &pair[1])));
            }
            Some("open-at") => self
                .descriptors
                .extend(record.result["ok"].as_u64().zip(record.target.clone())),
            _ => {}
        }
    }

    /// Counts `guest_path` as used, with each directory on the way. `is_whole` is for a directory
    /// that was listed or handed to a sub-task, in which nothing can then be hidden.
    fn add_path(&mut self, guest_path: &str, is_whole: bool, is_written: bool) {
        let dirs = &self.policy.grants().dirs;
        let path = match dirs.first() {
            Some(first) if !guest_path.starts_with('/') => join(&first.mount, guest_path),
            _ => guest_path.to_owned(),
        };
        let holding = dirs
            .iter()
            .zip(&self.roots)
            .filter_map(|(grant, root)| Some((grant, root, relative(&path, &grant.mount)?)));
        // Where mounts nest, the innermost one holds the path.
        let Some((grant, root, inside)) = holding.min_by_key(|(.., inside)| inside.len()) else {
            return;
        };

        self.used.mounts.insert(grant.mount.clone());
        // Each step, as written and as its links lead, since either could be hidden.
        let mut place = PathBuf::from(root);
        let mut steps = Path::new(inside).components().peekable();
        loop {
            let is_last = steps.peek().is_none();
            for path in [place.display().to_string(), real(&place)] {
                let how = self.used.paths.entry(path).or_default();
                (how.is_read_whole, how.is_written) = (
                    how.is_read_whole || (is_last && is_whole),
                    how.is_written || (is_last && is_written),
                );
            }
            match steps.next() {
                Some(Component::ParentDir) => _ = place.pop(),
                Some(Component::Normal(name)) => place = Path::new(&real(&place)).join(name),
                Some(_) => {}
                None => return,
            }
        }
    }

    /// Adds what the sub-task `session` ran and was refused. Only the policy of a direct child
    /// counts as used, since those of its descendants lie within it.
    fn add_subtask(&mut self, parents: &AuditLog, session: &str, is_child: bool) -> Result<()> {
        // The id becomes part of a path, so it must be nothing but an id.
        let log = audit::is_session_id(session)
            .then(|| parents.of_neighbour(session))
            .filter(|log| log.path().exists())
            .ok_or_else(|| {
                Error::new(
                    ErrorKind::Input,
                    format!(
                        "the log of its sub-task {} is missing",
                        text::inert(session)
                    ),
                )
                .with_help("keep the directories of a session and its sub-tasks side by side")
            })?;
        self.used.subtasks += 1;
        for line in log.lines()? {
            match line?.record {
                Record::Start(start) => {
                    if is_child {
                        self.add_delegated(policy_of(&start))?;
                    }
                    self.used
                        .programs
                        .extend(start.program.map(|program| program.sha256));
                }
                // Ids sort by time, so an altered log cannot lead round in a circle.
                Record::Subtask { session: child, .. } if *child > *session => {
                    self.add_subtask(&log, &child, false)?
                }
                Record::Denial(Denial { target, reason, .. }) => {
                    self.refuse(Denial {
                        target,
                        reason: format!("{reason} (in a sub-task)"),
                        fix: None,
                    });
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn add_delegated(&mut self, mut policy: Value) -> Result<()> {
        // Only the tokens' names matter here. The log gives their source as `inherited`, which no
        // policy file can say, so it is replaced by one that parses.
        for token in policy["token"]
            .as_object_mut()
            .into_iter()
            .flat_map(|tokens| tokens.values_mut())
        {
            *token = json!({ "provider": "parent" });
        }
        let policy = Policy::from_value(&policy)?;
        for grant in &policy.grants().dirs {
            self.add_path(&grant.path.to_string_lossy(), true, grant.is_writable());
        }
        self.used.delegated.push(policy.parsed);
        Ok(())
    }

    fn refuse(&mut self, denial: Denial) {
        const MAX_SHOWN: usize = 100;
        if self.refused.len() < MAX_SHOWN
            && self
                .refused
                .iter()
                .all(|known| known.target != denial.target)
        {
            self.refused.push(denial);
        }
    }
}

fn policy_of(start: &Start) -> Value {
    start
        .policy
        .as_ref()
        .map(PolicyJson::to_value)
        .unwrap_or_default()
}

fn request_line(request: &Request) -> Option<RequestLine> {
    let (scheme, rest) = request.url.split_once("://")?;
    let (authority, path) = rest.split_at(rest.find('/')?);
    let header = |(name, value): &(String, String)| {
        Some((HeaderName::try_from(name).ok()?, value.try_into().ok()?))
    };
    let headers: HeaderMap = request.headers.iter().filter_map(header).collect();
    RequestLine::parse(&request.method, scheme, authority, path, &headers).ok()
}

/// Where `path` leads today, or itself if it is gone.
fn real(path: &Path) -> String {
    path.canonicalize()
        .as_deref()
        .unwrap_or(path)
        .display()
        .to_string()
}
