//! What one session leaves behind: its log, and the denials and warnings for its report.

use super::{FORMAT, LOG_FILE, PayloadBuilder, SigningKey, writer::LogWriter};
use crate::{
    Denial, Result,
    control::{Control, Stop, Stopped},
    error::describe_io,
    home::{self, Home},
    policy::{Limit, Payloads, Told, units::rounded_size},
    seam::Refusal,
    secrets::Secrets,
};
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::value::RawValue;
use std::{
    fs::File,
    io,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    sync::Arc,
};

/// The report keeps this many distinct denials, and as many warnings. The log has them all.
const MAX_REPORTED: usize = 100;
const MAX_WHOLE_JSON_BYTES: usize = 4096;

pub(crate) struct Trail {
    dir: PathBuf,
    control: Arc<Control>,
    state: Mutex<State>,
}

struct State {
    log: LogWriter,
    is_sealed: bool,
    calls: u64,
    denials: Vec<Denial>,
    denials_left_out: u64,
    last_refusal: Option<Refusal>,
    warnings: Vec<String>,
}

/// The `start` record.
#[derive(Serialize)]
pub(crate) struct Start<'a> {
    pub(crate) session: &'a str,
    pub(crate) parent: Option<&'a str>,
    pub(crate) trigger: Option<&'a str>,
    /// `run`, `subtask`, or what was done later to the changes of `parent`.
    pub(crate) action: &'a str,
    pub(crate) program: Option<serde_json::Value>,
    pub(crate) policy: Option<&'a RawValue>,
}

impl Trail {
    /// Creates the session's directory and log. The log stays locked while it is open.
    pub(crate) fn start(home: &Home, start: &Start, secrets: Secrets, control: Arc<Control>) -> Result<Self> {
        #[derive(Serialize)]
        struct Stamped<'a> {
            format: u64,
            time: String,
            wasmhost: &'static str,
            #[serde(flatten)]
            start: &'a Start<'a>,
        }
        let dir = home.sessions.join(start.session);
        let create = || {
            home::create_private_dir(&dir)?;
            let file = File::options().write(true).create_new(true).mode(0o600).open(dir.join(LOG_FILE))?;
            // Only so that others can tell a live session from a dead one.
            _ = file.try_lock();
            let mut log = LogWriter::new(file);
            log.secrets = secrets;
            let time = format!("{:.6}", jiff::Timestamp::now());
            log.append(
                0,
                "start",
                &members(&Stamped { format: FORMAT, time, wasmhost: env!("CARGO_PKG_VERSION"), start }),
            )?;
            Ok(log)
        };
        let log = create().map_err(|cause| home::unusable(&home.sessions, &cause))?;
        let state = State {
            log,
            is_sealed: false,
            calls: 0,
            denials: Vec::new(),
            denials_left_out: 0,
            last_refusal: None,
            warnings: Vec::new(),
        };
        Ok(Self { dir, control, state: Mutex::new(state) })
    }

    pub(crate) fn dir(&self) -> &Path {
        &self.dir
    }

    pub(crate) fn log_path(&self) -> PathBuf {
        self.dir.join(LOG_FILE)
    }

    pub(crate) fn record_call(&self, ns: u64, members: &[u8]) -> Result<(), Stopped> {
        let mut state = self.state.lock();
        state.log.append(ns, "call", members).map_err(|cause| self.failed(&cause))?;
        state.calls += 1;
        self.admit(&state.log)
    }

    pub(crate) fn record(&self, kind: &str, fields: &impl Serialize) -> Result<(), Stopped> {
        self.record_closing(kind, fields)?;
        self.admit(&self.state.lock().log)
    }

    /// Records what a function was called with, or what it returned.
    pub(crate) fn record_json(
        &self,
        kind: &str,
        function: Option<&str>,
        json: &str,
        payloads: Payloads,
    ) -> Result<(), Stopped> {
        let json = self.payload(json, payloads, &format!("the call's {kind}"));
        self.record(kind, &serde_json::json!({ "function": function, "json": json }))?;
        self.control.reason().map_or(Ok(()), |_| Err(Stopped))
    }

    /// JSON as the log shows it: whole, if it is short. Ends the session if `what` has to be whole and cannot.
    pub(crate) fn payload(&self, json: &str, payloads: Payloads, what: &str) -> PayloadBuilder {
        let is_short = json.len() <= MAX_WHOLE_JSON_BYTES;
        let mut payload = PayloadBuilder::new(if is_short { Payloads::Full } else { payloads }, self.room());
        if !payload.push(json.as_bytes()) {
            self.control.exceed(Limit::Audit, &format!("{what} is too large to log in full"));
        }
        payload
    }

    /// Records something that is about to happen outside, and returns once the system has the record.
    pub(crate) fn announce(&self, kind: &str, fields: &impl Serialize) -> Result<(), Stopped> {
        self.record(kind, fields)?;
        self.flush()?;
        self.control.check().map(drop)
    }

    /// For the records that close a session, which are written even past `limits.audit`.
    pub(crate) fn record_closing(&self, kind: &str, fields: &impl Serialize) -> Result<(), Stopped> {
        let (members, mut state) = (members(fields), self.state.lock());
        // A task that is being aborted on another thread may still get here.
        if state.is_sealed {
            return Err(Stopped);
        }
        state.log.append(self.control.elapsed_ns(), kind, &members).map_err(|cause| self.failed(&cause))
    }

    pub(crate) fn deny(&self, mut denial: Denial) {
        let secrets = self.secrets();
        [&mut denial.target, &mut denial.reason]
            .into_iter()
            .chain(&mut denial.fix)
            .for_each(|text| secrets.scrub_text(text));
        tracing::info!(denied = denial.target, reason = denial.reason, "denial");
        // If this fails, the session is stopped; the refusal holds either way.
        _ = self.record(
            "denial",
            &serde_json::json!({ "target": denial.target, "reason": denial.reason, "fix": denial.fix }),
        );
        if let Some(reason) = denial.guest_reason() {
            let last = &mut self.state.lock().last_refusal;
            let serial = last.as_ref().map_or(0, |last| last.serial) + 1;
            *last = Some(Refusal { target: denial.target.clone(), reason: reason.to_owned(), serial });
        }
        self.report_denial(denial);
    }

    /// The latest denial that the guest may know of.
    pub(crate) fn last_refusal(&self) -> Option<Refusal> {
        self.state.lock().last_refusal.clone()
    }

    /// Adds a denial to the report only, as for one that is in a sub-task's log.
    pub(crate) fn report_denial(&self, denial: Denial) {
        let mut state = self.state.lock();
        match state
            .denials
            .iter()
            .position(|known| known.target == denial.target && known.reason == denial.reason)
        {
            Some(index) => state.denials[index].count += denial.count,
            // Counted apart, or a parent task could tell from the number that it sees.
            None if state
                .denials
                .iter()
                .filter(|known| (known.told == Told::Nothing) == (denial.told == Told::Nothing))
                .count()
                < MAX_REPORTED =>
            {
                state.denials.push(denial)
            }
            None => state.denials_left_out += denial.count,
        }
    }

    /// Notes something that the operator can mend, but that did not end the session.
    pub(crate) fn warn(&self, mut warning: String) {
        let mut state = self.state.lock();
        state.log.secrets.scrub_text(&mut warning);
        if state.warnings.len() < MAX_REPORTED && !state.warnings.contains(&warning) {
            state.warnings.push(warning);
        }
    }

    pub(crate) fn secrets(&self) -> Secrets {
        self.state.lock().log.secrets.clone()
    }

    pub(crate) fn flush(&self) -> Result<(), Stopped> {
        self.state.lock().log.flush().map_err(|cause| self.failed(&cause))
    }

    pub(crate) fn sync(&self) -> Result<(), Stopped> {
        self.state.lock().log.sync().map_err(|cause| self.failed(&cause))
    }

    pub(crate) fn has_buffered(&self) -> bool {
        self.state.lock().log.has_buffered()
    }

    /// How much more the log may take.
    pub(crate) fn room(&self) -> u64 {
        self.control.remaining(Limit::Audit)
    }

    pub(crate) fn calls(&self) -> u64 {
        self.state.lock().calls
    }

    /// The report's denials so far.
    pub(crate) fn denials(&self) -> Vec<Denial> {
        self.state.lock().denials.clone()
    }

    /// The denials and the warnings.
    pub(crate) fn take_findings(&self) -> (Vec<Denial>, Vec<String>) {
        let state = &mut *self.state.lock();
        if state.denials_left_out > 0 {
            state.warnings.push(format!("{} more denials are only in the audit log", state.denials_left_out));
        }
        (std::mem::take(&mut state.denials), std::mem::take(&mut state.warnings))
    }

    /// The error is a message for the report.
    pub(crate) fn seal(&self, facts: &impl Serialize, key: &SigningKey) -> Result<(), String> {
        let mut state = self.state.lock();
        state.is_sealed = true;
        state
            .log
            .seal(self.control.elapsed_ns(), &members(facts), key)
            .map_err(|cause| self.describe_failure(&cause))
    }

    fn admit(&self, log: &LogWriter) -> Result<(), Stopped> {
        self.control.spend(Limit::Audit, log.len(), |total| {
            format!("the audit log has reached {}", rounded_size(total))
        })
    }

    fn failed(&self, cause: &io::Error) -> Stopped {
        self.control.stop(Stop::Failed(self.describe_failure(cause)))
    }

    fn describe_failure(&self, cause: &io::Error) -> String {
        format!("cannot write the audit log {}: {}", self.log_path().display(), describe_io(cause))
    }
}

/// The inside of the JSON object for `fields`.
fn members(fields: &impl Serialize) -> Vec<u8> {
    let mut json =
        serde_json::to_vec(fields).expect("records hold only text, numbers and maps with text keys");
    json.pop();
    json.remove(0);
    json
}
