//! Reading from a session's log what it used, and what it was refused.

use crate::{
    AuditLog, Error, ErrorKind, Policy, Result,
    policy::{Mark, RequestLine, join, relative, suggest::Used},
};
use http::{HeaderMap, HeaderName};
use serde_json::{Value, json};
use std::{
    collections::BTreeMap,
    path::{Component, Path, PathBuf},
};

const WRITING_CALLS: [&str; 8] = [
    "create-directory-at",
    "unlink-file-at",
    "remove-directory-at",
    "rename-at",
    "link-at",
    "symlink-at",
    "set-times-at",
    "set-times",
];

pub(super) struct Usage {
    pub(super) start: Value,
    pub(super) end: Value,
    pub(super) policy: Policy,
    /// The real path of each `[[dir]]`.
    pub(super) roots: Vec<String>,
    pub(super) used: Used,
    /// Each a `denial` record, or like one.
    pub(super) refused: Vec<Value>,
    held: Vec<Mark>,
    /// For each request's id, its place in `used`.
    requests: BTreeMap<u64, usize>,
}

impl Usage {
    pub(super) fn read(log: &AuditLog) -> Result<Self> {
        let mut records = log.records()?;
        let start = records.next().transpose()?.unwrap_or_default();
        if start["action"] != "run" {
            let help = match start["parent"].as_str() {
                Some(parent) => {
                    format!("give the session that it belongs to: {}", crate::text::inert(parent))
                }
                None => "give a session of `wasmhost exec`".to_owned(),
            };
            return Err(Error::new(ErrorKind::Input, "that log is not of a run with a policy of its own")
                .with_help(help));
        }
        let policy = Policy::from_value(&start["policy"])?;
        let roots = policy.grants().dirs.iter().map(|grant| real(&grant.path)).collect();
        let mut usage = Self {
            start,
            end: Value::Null,
            policy,
            roots,
            used: Used::default(),
            refused: Vec::new(),
            held: Vec::new(),
            requests: BTreeMap::new(),
        };
        usage.used.programs.extend(usage.start["program"]["sha256"].as_str().map(str::to_owned));
        let mut was_refused = false;
        for record in records {
            let record = record?;
            // A denial comes just before the call that it refuses.
            if record["kind"] != "call" || !was_refused {
                usage.add(log, &record)?;
            }
            was_refused = record["kind"] == "denial";
        }
        Ok(usage)
    }

    fn add(&mut self, log: &AuditLog, record: &Value) -> Result<()> {
        let text = |key: &str| record[key].as_str().unwrap_or_default().to_owned();
        match &*text("kind") {
            "call" => self.add_call(record),
            "change" => self.add_path(&text("path"), false, true),
            "request" if record["rule"].is_null() => self.refuse(json!({
                "target": format!("{} {}", text("method"), text("url")),
                "reason": "no rule covers it; a person allowed it",
                "fix": request_line(record).and_then(|line| self.policy.grants().explain_refusal(&line).fix),
            })),
            "request" => {
                self.requests.insert(record["id"].as_u64().unwrap_or(0), self.used.requests.len());
                self.used.requests.extend(request_line(record).map(|line| (line, self.held.clone())));
            }
            // A label that came while its body was being sent was accepted too.
            "response" if record["request_body"]["len"] != 0 => {
                let index = record["id"].as_u64().and_then(|id| self.requests.get(&id));
                if let Some((_, held)) = index.and_then(|index| self.used.requests.get_mut(*index)) {
                    held.clone_from(&self.held);
                }
            }
            "label" => {
                self.held.push(Mark { label: text("label"), source: text("source") });
                self.used.labels.push(text("label"));
            }
            "step" => self.used.programs.extend(record["source"]["sha256"].as_str().map(str::to_owned)),
            "tool_call" => _ = self.used.tools.insert(text("name")),
            "subtask" => self.add_subtask(log, &text("session"), true)?,
            "denial" => self.refuse(record.clone()),
            "end" => self.end = record.clone(),
            _ => {}
        }
        Ok(())
    }

    fn add_call(&mut self, record: &Value) {
        let (call, args) = (record["call"].as_str().unwrap_or_default(), &record["args"]);
        let function = call.rsplit('.').next().unwrap_or_default();
        let is_read_only_use = |function: &str| function.ends_with("-at") || function == "read-directory";
        let file = match call {
            "wasmhost:guest/tasks#start" => args["request"]["program"]["path"].as_str(),
            "wasmhost:script/host#get-script" => {
                record["result"]["path"].as_str().filter(|path| path.starts_with('/'))
            }
            _ if call.starts_with("wasi:filesystem/")
                && (is_read_only_use(function) || function == "set-times") =>
            {
                record["target"].as_str()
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
            self.add_path(path, function == "read-directory", writes && record["result"]["err"].is_null());
            // The log does not say which directory a new name is in, unless it is the same one.
            if let Some(new) = args["new-path"]
                .as_str()
                .filter(|_| function != "symlink-at" && record["result"]["err"].is_null())
            {
                let same = args["old-path"]
                    .as_str()
                    .and_then(|old| path.strip_suffix(old))
                    .filter(|_| args["self"] == args["new-descriptor"]);
                let existing = self
                    .policy
                    .grants()
                    .dirs
                    .iter()
                    .filter(|grant| grant.path.join(new).exists())
                    .map(|grant| grant.mount.clone());
                for dir in same.map_or_else(|| existing.collect(), |dir| vec![dir.to_owned()]) {
                    self.add_path(&join(&dir, new), false, true);
                }
            }
        }
    }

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
        let Some((grant, root, inside)) = holding.min_by_key(|(.., inside)| inside.len()) else { return };

        self.used.mounts.insert(grant.mount.clone());
        // Each step, as written and as its links lead, since either could be hidden.
        let mut place = PathBuf::from(root);
        let mut steps = Path::new(inside).components().peekable();
        loop {
            let is_last = steps.peek().is_none();
            for path in [place.display().to_string(), real(&place)] {
                let how = self.used.paths.entry(path).or_default();
                (how.is_read_whole, how.is_written) =
                    (how.is_read_whole || (is_last && is_whole), how.is_written || (is_last && is_written));
            }
            match steps.next() {
                Some(Component::ParentDir) => _ = place.pop(),
                Some(Component::Normal(name)) => place = Path::new(&real(&place)).join(name),
                Some(_) => {}
                None => return,
            }
        }
    }

    fn add_subtask(&mut self, parents: &AuditLog, session: &str, is_child: bool) -> Result<()> {
        let dir = parents.path().parent().filter(|_| crate::audit::is_session_id(session));
        let log = dir.and_then(|dir| AuditLog::open(dir.with_file_name(session)).ok()).ok_or_else(|| {
            Error::new(
                ErrorKind::Input,
                format!("the log of its sub-task {} is missing", crate::text::inert(session)),
            )
            .with_help("keep the directories of a session and its sub-tasks side by side")
        })?;
        self.used.subtasks += 1;
        for record in log.records()? {
            let record = record?;
            match record["kind"].as_str() {
                Some("start") => {
                    self.used.programs.extend(record["program"]["sha256"].as_str().map(str::to_owned));
                    if is_child {
                        self.add_delegated(record["policy"].clone())?;
                    }
                }
                Some("subtask") if record["session"].as_str() > Some(session) => {
                    self.add_subtask(&log, record["session"].as_str().unwrap_or_default(), false)?;
                }
                Some("denial") => self.refuse(json!({ "target": record["target"], "reason": format!("{} (in a sub-task)", record["reason"].as_str().unwrap_or_default()) })),
                _ => {}
            }
        }
        Ok(())
    }

    fn add_delegated(&mut self, mut policy: Value) -> Result<()> {
        // Only their names matter here, and no file could say `inherited`.
        for token in policy["token"].as_object_mut().into_iter().flat_map(|tokens| tokens.values_mut()) {
            *token = json!({ "provider": "parent" });
        }
        let policy = Policy::from_value(&policy)?;
        for grant in &policy.grants().dirs {
            self.add_path(&grant.path.to_string_lossy(), true, grant.is_writable());
        }
        self.used.delegated.push(policy);
        Ok(())
    }

    fn refuse(&mut self, denial: Value) {
        const MAX_SHOWN: usize = 100;
        if self.refused.len() < MAX_SHOWN
            && self.refused.iter().all(|known| known["target"] != denial["target"])
        {
            self.refused.push(denial);
        }
    }
}

fn request_line(record: &Value) -> Option<RequestLine> {
    let (scheme, rest) = record["url"].as_str()?.split_once("://")?;
    let (authority, path) = rest.split_at(rest.find('/')?);
    let header = |pair: &Value| {
        Some((HeaderName::try_from(pair[0].as_str()?).ok()?, pair[1].as_str()?.try_into().ok()?))
    };
    let headers: HeaderMap = record["headers"].as_array()?.iter().filter_map(header).collect();
    RequestLine::parse(record["method"].as_str()?, scheme, authority, path, &headers).ok()
}

/// Where `path` leads today, or itself if it is gone.
fn real(path: &Path) -> String {
    path.canonicalize().as_deref().unwrap_or(path).display().to_string()
}
