//! What one session leaves behind: its log, and the denials and warnings for its report.

use super::{
    FORMAT, LOG_FILE, LOG_SUFFIX,
    author::Author,
    key::SigningKey,
    writer::{Json, LogWriter},
};
use crate::{home, home::Home, machine, secrets::Secrets};
use parking_lot::Mutex;
use serde_json::value::RawValue;
use std::{
    fs::File,
    io,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    sync::Arc,
};
use wasmhost_policy::{
    Denial, Error, ErrorKind, Limit, Payloads, Result, Told, units::rounded_size,
};
use wasmhost_protocol::{
    control::{Control, Stop, Stopped},
    record,
    record::{Action, End, Payload, PayloadBuilder, PolicyJson, Record, Start},
    seam::Refusal,
};

/// The report keeps this many distinct denials, and as many warnings. The log has them all.
const MAX_REPORTED: usize = 100;
/// JSON up to this size is logged whole, even where the policy asks only for digests.
const MAX_WHOLE_JSON_BYTES: usize = 4096;

/// The one way into a session's log. A write that fails stops the session.
pub struct Recorder {
    dir: PathBuf,
    log_path: PathBuf,
    control: Arc<Control>,
    state: Mutex<Recorded>,
}

struct Recorded {
    log: LogWriter,
    is_sealed: bool,
    calls: u64,
    /// What the recording takes.
    bytes_beside: u64,
    denials: Vec<Denial>,
    /// How many refusals found no room in `denials`.
    denials_left_out: u64,
    last_refusal: Option<Refusal>,
    /// How many denials the guest has been told of.
    refusals: u64,
    warnings: Vec<String>,
}

/// What a `start` record says, but for the time and the versions.
pub struct Opening<'a> {
    pub session: &'a str,
    /// The session that started this sub-task, or whose changes this one acts on.
    pub parent: Option<&'a str>,
    pub trigger: Option<&'a str>,
    pub caller: Option<&'a str>,
    pub traceparent: Option<&'a str>,
    /// The session that it is a fork of, or resumes.
    pub origin: Option<&'a str>,
    pub action: Action,
    /// `None`, as is `policy`, where no guest runs, such as for applying held changes.
    pub program: Option<record::Program>,
    pub policy: Option<&'a RawValue>,
    /// It can have no diff, recording or preview, and so gets no directory.
    pub has_only_a_log: bool,
}

impl Recorder {
    /// Creates the session's directory and log. The log stays locked while it is open.
    pub fn start(
        home: &Home,
        opening: Opening,
        secrets: Secrets,
        control: Arc<Control>,
    ) -> Result<Self> {
        let start = Start {
            format: FORMAT,
            time: format!("{:.6}", jiff::Timestamp::now()),
            wasmhost: env!("CARGO_PKG_VERSION").to_owned(),
            session: opening.session.to_owned(),
            parent: opening.parent.map(str::to_owned),
            trigger: opening.trigger.map(str::to_owned),
            caller: opening.caller.map(str::to_owned),
            user: opening.policy.is_none().then(machine::user),
            traceparent: opening.traceparent.map(str::to_owned),
            origin: opening.origin.map(str::to_owned),
            action: opening.action,
            program: opening.program,
            policy: opening.policy.map(|json| PolicyJson(json.to_owned())),
        };
        let dir = home.sessions.join(opening.session);
        let log_path = match opening.has_only_a_log {
            true => home.sessions.join([opening.session, LOG_SUFFIX].concat()),
            false => dir.join(LOG_FILE),
        };
        let create = || {
            if !opening.has_only_a_log {
                home::create_private_dir(&dir)?;
            }
            let file = File::options()
                .write(true)
                .create_new(true)
                .mode(0o600)
                .open(&log_path)?;
            // The lock only lets others tell a live session from a dead one, so it may fail.
            _ = file.try_lock();
            let mut log = LogWriter::new(file);
            log.secrets = secrets;
            log.append(0, &Json::of(&Record::Start(start)))?;
            Ok(log)
        };
        let log = create().map_err(|cause| home::unusable(&home.sessions, cause))?;
        let state = Recorded {
            log,
            is_sealed: false,
            calls: 0,
            bytes_beside: 0,
            denials: Vec::new(),
            denials_left_out: 0,
            last_refusal: None,
            refusals: 0,
            warnings: Vec::new(),
        };
        Ok(Self {
            dir,
            log_path,
            control,
            state: Mutex::new(state),
        })
    }

    /// The session's own directory, which holds the log and its diff, unless it has only a log.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    pub fn log_path(&self) -> PathBuf {
        self.log_path.clone()
    }

    /// This session's `process`, to do work for.
    pub fn author(&self, process: u32) -> Author {
        Author {
            recorder: std::ptr::from_ref(self).addr(),
            process,
        }
    }

    /// Records a host call. `members` goes in unparsed, so the caller vouches that it is the JSON
    /// members of one call.
    pub fn record_call(&self, ns: u64, process: u32, members: &[u8]) -> Result<(), Stopped> {
        let mut state = self.state.lock();
        state
            .log
            .append(ns, &Json::of_call(members).by(process))
            .map_err(|cause| self.failed(cause))?;
        state.calls += 1;
        self.admit(&state)
    }

    /// Appends `record`, which may wait in a buffer. The record that takes the log past
    /// `limits.audit` is still written, and then stops the session.
    pub fn record(&self, record: Record) -> Result<(), Stopped> {
        self.record_closing(record)?;
        self.admit(&self.state.lock())
    }

    /// Records what a function is called with.
    pub fn record_input(
        &self,
        function: &str,
        json: &str,
        payloads: Payloads,
    ) -> Result<(), Stopped> {
        let json = self.payload(json, payloads, "the call's input");
        self.record(Record::Input {
            function: Some(function.to_owned()),
            json,
        })
    }

    /// Records what the function returned. Fails if the session is stopped, since the result then
    /// does not count.
    pub fn record_result(&self, json: &str, payloads: Payloads) -> Result<(), Stopped> {
        let json = self.payload(json, payloads, "the call's result");
        self.record(Record::Result {
            function: None,
            json,
        })?;
        self.control.reason().map_or(Ok(()), |_| Err(Stopped))
    }

    /// JSON as the log shows it: whole, if it is short. Ends the session if `what` has to be whole
    /// and cannot.
    pub fn payload(&self, json: &str, payloads: Payloads, what: &str) -> Payload<'static> {
        let is_short = json.len() <= MAX_WHOLE_JSON_BYTES;
        self.payload_of_bytes(
            json.as_bytes(),
            if is_short { Payloads::Full } else { payloads },
            what,
        )
    }

    /// The same for bytes, of which the log keeps only what `payloads` says.
    pub fn payload_of_bytes(
        &self,
        bytes: &[u8],
        payloads: Payloads,
        what: &str,
    ) -> Payload<'static> {
        let mut payload = PayloadBuilder::new(payloads, self.room());
        if !payload.push(bytes) {
            self.control
                .exceed(Limit::Audit, &format!("{what} is too large to log in full"));
        }
        payload.finish()
    }

    /// Records something that is about to happen outside, and hands the record to the operating
    /// system. If this fails, the session is stopped or out of time, and the caller must not act.
    pub fn announce(&self, record: Record) -> Result<(), Stopped> {
        self.record(record)?;
        self.flush()?;
        self.control.check().map(drop)
    }

    /// For the records that close a session, which are written even past `limits.audit`.
    pub fn record_closing(&self, record: Record) -> Result<(), Stopped> {
        let author =
            Some(Author::current()).filter(|author| author.recorder == self.author(0).recorder);
        let json = Json::of(&record).by(author.unwrap_or_default().process);
        let mut state = self.state.lock();
        // A task that is being aborted on another thread may still get here.
        if state.is_sealed {
            return Err(Stopped);
        }
        state
            .log
            .append(self.control.elapsed_ns(), &json)
            .map_err(|cause| self.failed(cause))
    }

    /// Logs a refusal and adds it to the report, with any secret in its text blanked.
    pub fn deny(&self, mut denial: Denial) {
        let secrets = self.secrets();
        [&mut denial.target, &mut denial.reason]
            .into_iter()
            .chain(&mut denial.fix)
            .for_each(|text| secrets.scrub_text(text));
        tracing::info!(denied = denial.target, reason = denial.reason, "denial");
        // If this fails, the session is stopped; the refusal holds either way.
        _ = self.record(Record::Denial(record::Denial {
            target: denial.target.clone(),
            reason: denial.reason.clone(),
            fix: denial.fix.clone(),
        }));
        if let Some(reason) = denial.guest_reason() {
            let state = &mut *self.state.lock();
            state.refusals += 1;
            state.last_refusal = Some(Refusal {
                target: denial.target.clone(),
                reason: reason.to_owned(),
                serial: state.refusals,
            });
        }
        self.report_denial(denial);
    }

    /// The latest denial that the guest may know of.
    pub fn last_refusal(&self) -> Option<Refusal> {
        self.state.lock().last_refusal.clone()
    }

    pub fn refusals(&self) -> u64 {
        self.state.lock().refusals
    }

    /// For a guest that remembers this many denials of another session's.
    pub fn count_refusals_from(&self, refusals: u64) {
        self.state.lock().refusals = refusals;
    }

    /// Counts what is kept beside the log against `limits.audit`.
    pub(super) fn count_beside(&self, bytes: usize) -> Result<(), Stopped> {
        let state = &mut *self.state.lock();
        state.bytes_beside += bytes as u64;
        self.admit(state)
    }

    /// Adds a denial to the report only, as for one that is in a sub-task's log.
    pub fn report_denial(&self, denial: Denial) {
        let mut state = self.state.lock();
        match state
            .denials
            .iter()
            .position(|known| known.target == denial.target && known.reason == denial.reason)
        {
            Some(index) => state.denials[index].count += denial.count,
            // Denials that are kept from the guest have a cap of their own. With one cap for both
            // kinds, a parent task could infer them from how many of the others it is shown.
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
    pub fn warn(&self, mut warning: String) {
        let mut state = self.state.lock();
        state.log.secrets.scrub_text(&mut warning);
        if state.warnings.len() < MAX_REPORTED && !state.warnings.contains(&warning) {
            state.warnings.push(warning);
        }
    }

    /// The session's own list, not a copy: the log blanks whatever is added to it.
    pub fn secrets(&self) -> Secrets {
        self.state.lock().log.secrets.clone()
    }

    /// Hands buffered records to the operating system, where they outlast a kill of this process.
    pub fn flush(&self) -> Result<(), Stopped> {
        self.state
            .lock()
            .log
            .flush()
            .map_err(|cause| self.failed(cause))
    }

    /// As `flush`, and waits for the disk, so that the records outlast a power cut too.
    pub(crate) fn sync(&self) -> Result<(), Stopped> {
        self.state
            .lock()
            .log
            .sync()
            .map_err(|cause| self.failed(cause))
    }

    pub fn has_buffered(&self) -> bool {
        self.state.lock().log.has_buffered()
    }

    /// How much more the log may take.
    pub(crate) fn room(&self) -> u64 {
        self.control.remaining(Limit::Audit)
    }

    pub fn calls(&self) -> u64 {
        self.state.lock().calls
    }

    /// The report's denials so far.
    pub fn denials(&self) -> Vec<Denial> {
        self.state.lock().denials.clone()
    }

    /// Takes the denials and the warnings out, for the report. Call it once, at the end.
    pub fn take_findings(&self) -> (Vec<Denial>, Vec<String>) {
        let state = &mut *self.state.lock();
        if state.denials_left_out > 0 {
            state.warnings.push(format!(
                "{} more denials are only in the audit log",
                state.denials_left_out
            ));
        }
        (
            std::mem::take(&mut state.denials),
            std::mem::take(&mut state.warnings),
        )
    }

    /// Writes the last record and signs the log. Nothing more can be recorded afterwards.
    pub fn seal(&self, end: End, key: &SigningKey) -> Result<()> {
        let mut state = self.state.lock();
        state.is_sealed = true;
        let sealed = state.log.seal(self.control.elapsed_ns(), end, key);
        sealed.map_err(|cause| self.unwritable(cause))
    }

    fn admit(&self, state: &Recorded) -> Result<(), Stopped> {
        let what = match state.bytes_beside {
            0 => "the audit log has",
            _ => "the audit log and the recording have",
        };
        self.control.spend(
            Limit::Audit,
            state.log.len() + state.bytes_beside,
            |total| format!("{what} reached {}", rounded_size(total)),
        )
    }

    fn failed(&self, cause: io::Error) -> Stopped {
        self.control
            .stop(Stop::Failed(self.unwritable(cause).to_string()))
    }

    fn unwritable(&self, cause: io::Error) -> Error {
        Error::io(
            ErrorKind::Host,
            "write the audit log",
            &self.log_path(),
            cause,
        )
    }
}

#[cfg(test)]
impl Recorder {
    /// For a session named `test`, which has no program.
    pub(crate) fn for_test(home: &Home, control: Arc<Control>) -> Arc<Self> {
        let opening = Opening {
            session: "test",
            parent: None,
            trigger: None,
            caller: None,
            traceparent: None,
            origin: None,
            action: Action::Run,
            program: None,
            policy: None,
            has_only_a_log: false,
        };
        Arc::new(Self::start(home, opening, Default::default(), control).unwrap())
    }
}
