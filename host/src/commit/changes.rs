//! A session's changes after it has ended: reading them, and applying or discarding those that are held.

use super::{
    apply::{NotApplied, apply},
    disk::Disk,
    journal::Journal,
    plan::{Bytes, Plan},
    recover,
    staging::{self, Staging},
};
use crate::{
    AuditLog, Change, Commit, Error, ErrorKind, Outcome, Result,
    audit::{self, PATCH_FILE, Start, Trail},
    control::{Control, Stopped},
    entry::Content,
    host::State,
    text,
};
use cap_std::{ambient_authority, fs::Dir};
use serde::Deserialize;
use serde_json::json;
use std::{fmt, fs, io, sync::Arc};

/// What one session did to its directories, from [`Host::changes`](crate::Host::changes).
///
/// ```no_run
/// # async fn review(host: wasmhost::Host, report: wasmhost::Report) -> wasmhost::Result<()> {
/// let changes = host.changes(&report.session)?;
/// println!("{}", String::from_utf8_lossy(&changes.diff()?));
/// if changes.read("/work/Cargo.toml").is_ok() { changes.discard().await? } else { changes.apply().await? }
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Changes {
    state: Arc<State>,
    session: String,
    list: Vec<Change>,
    /// `None` unless they are held.
    plan: Option<Arc<Plan>>,
    force: bool,
}

impl Changes {
    pub(crate) fn open(state: Arc<State>, query: &str) -> Result<Self> {
        let mut session = audit::find_session(&state.home, query)?;
        // After `changes apply last`, the last log is that of the applying.
        let start = AuditLog::of_session(&state.home, &session).start_record().unwrap_or_default();
        if let Some(parent) = start["parent"].as_str().filter(|_| start["action"] != "run") {
            session = audit::find_session(&state.home, parent)?;
        }
        let plan = staging::read_plan(&state.home, &session)?;
        let list = match &plan {
            Some(plan) => plan.changes().into_iter().map(|(_, change)| change).collect(),
            None => logged_changes(&AuditLog::of_session(&state.home, &session))?,
        };
        Ok(Self { state, session, list, plan: plan.map(Arc::new), force: false })
    }

    /// The id of the session that made them.
    pub fn session(&self) -> &str {
        &self.session
    }

    /// Each changed path, as in the session's report.
    pub fn list(&self) -> &[Change] {
        &self.list
    }

    /// Whether they were waiting to be applied or discarded when this was made.
    pub fn is_held(&self) -> bool {
        self.plan.is_some()
    }

    /// A patch that `git apply` accepts. Its first line names the directory that its paths start at.
    ///
    /// Lines that start with `#` tell of what a patch cannot hold: empty directories, and files over 8 MiB.
    /// The guest wrote the rest, so escape it before it reaches a terminal.
    pub fn diff(&self) -> Result<Vec<u8>> {
        let home = &self.state.home;
        let [held, logged] = [&home.held, &home.sessions].map(|dir| dir.join(&self.session).join(PATCH_FILE));
        if self.list.is_empty() {
            return Ok(Vec::new());
        }
        fs::read(held)
            .or_else(|_| fs::read(&logged))
            .map_err(|cause| Error::io(ErrorKind::Host, "read", &logged, &cause))
    }

    /// The bytes that a held file would have, or a link's target, without applying anything.
    /// `path` is the guest's, as in [`Change::path`].
    pub fn read(&self, path: &str) -> Result<Vec<u8>> {
        let plan = self.plan.as_ref().ok_or_else(|| self.not_held())?;
        let absent = || {
            Error::new(
                ErrorKind::Input,
                format!("session {} holds no file at {}", self.session, text::inert(path)),
            )
            .with_help("give the path of an added or modified file, as the guest saw it")
        };
        let item = plan.items.iter().find(|item| item.guest_path == path).ok_or_else(absent)?;
        let read = || item.after_bytes(&Disk::new()?, &self.staged()?)?.map(Bytes::read).transpose();
        let bytes = read()
            .map_err(|cause| Error::io(ErrorKind::Host, "read", path.as_ref(), &cause))?
            .ok_or_else(absent)?;
        if item.after_sha256 != Some(crate::digest::sha256(&bytes)) {
            return Err(Error::new(
                ErrorKind::Conflict,
                format!("{} is no longer what the session left", text::inert(path)),
            ));
        }
        Ok(bytes)
    }

    /// Makes [`Self::apply`] overwrite files that someone has changed since. Their edits are lost.
    pub fn dangerous_overwrite(self) -> Self {
        Self { force: true, ..self }
    }

    /// Applies all of the held changes, or none, and writes a log of its own.
    ///
    /// Fails with [`ErrorKind::Conflict`] if a target has changed. After any error the changes are still held.
    pub async fn apply(self) -> Result<()> {
        crate::blocking(move || self.with_held("apply", Self::apply_plan)).await
    }

    /// Deletes the held changes, and writes a log of its own. Their diff stays in the session's log.
    pub async fn discard(self) -> Result<()> {
        crate::blocking(move || {
            self.with_held("discard", |changes, _| {
                match staging::remove_held(&changes.state.home, &changes.session) {
                    Ok(()) => (Commit::Discarded, Ok(Vec::new())),
                    Err(cause) => {
                        (Commit::Held, Err(crate::home::unusable(&changes.state.home.held, &cause)))
                    }
                }
            })
        })
        .await
    }

    fn with_held(&self, action: &str, act: fn(&Self, &Plan) -> Acted) -> Result<()> {
        let home = &self.state.home;
        let _lock = Staging::lock_held(home, &self.session)?;
        let recovered = Journal::read(home, &self.session)?
            .map(|journal| recover::recover(&self.state, &journal, action == "discard"))
            .transpose()?
            .flatten();
        if action == "apply" && recovered.is_some_and(|recovery| recovery.commit == Commit::Applied) {
            return Ok(());
        }
        let plan = self
            .plan
            .as_deref()
            .filter(|_| home.held.join(&self.session).exists())
            .ok_or_else(|| self.not_held())?;
        let notes = follow_up(&self.state, &self.session, action, Some(plan), || act(self, plan))?;
        notes.iter().for_each(|note| tracing::warn!(note));
        Ok(())
    }

    fn apply_plan(&self, plan: &Plan) -> Acted {
        let applied = || {
            let staged = self.staged()?;
            verify_blobs(plan, &staged)?;
            apply(&self.state, plan, &staged, &Disk::new()?, self.force)
        };
        let session = &self.session;
        match applied() {
            Ok(notes) => (Commit::Applied, Ok(notes)),
            Err(why @ NotApplied::Conflict(_)) => {
                let help = format!(
                    "nothing was applied, and the changes are still held: undo the other edit and try again, merge `wasmhost changes show {session}` by hand, or overwrite with `wasmhost changes apply --force {session}`"
                );
                (Commit::Conflict, Err(Error::new(ErrorKind::Conflict, why.to_string()).with_help(help)))
            }
            Err(why) => (
                Commit::Held,
                Err(Error::new(ErrorKind::Host, why.to_string())
                    .with_help("the changes are still held: mend that and try again")),
            ),
        }
    }

    fn staged(&self) -> io::Result<Dir> {
        Dir::open_ambient_dir(self.state.home.held.join(&self.session), ambient_authority())
    }

    fn not_held(&self) -> Error {
        let why =
            if self.list.is_empty() { "it changed nothing" } else { "they have been applied or discarded" };
        Error::new(ErrorKind::Input, format!("session {} has no held changes: {why}", self.session))
            .with_help("`wasmhost audit list` marks the sessions that have; [changes] commit = \"review\" holds them")
    }
}

impl fmt::Debug for Changes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Changes")
            .field("session", &self.session)
            .field("held", &self.is_held())
            .field("list", &self.list)
            .finish()
    }
}

/// Where the changes now stand, and either notes or an error.
type Acted = (Commit, Result<Vec<String>>);

/// Runs `act` on the changes of `parent`, under a log of its own. That log is on the disk before `act` starts.
pub(super) fn follow_up(
    state: &State,
    parent: &str,
    action: &str,
    plan: Option<&Plan>,
    act: impl FnOnce() -> Acted,
) -> Result<Vec<String>> {
    let session = audit::new_session_id()?;
    let start = Start {
        session: &session,
        parent: Some(parent),
        trigger: plan.and_then(|plan| plan.trigger.as_deref()),
        action,
        program: None,
        policy: None,
    };
    let control = Arc::new(Control::new(Default::default()));
    let trail = Trail::start(&state.home, &start, Default::default(), control.clone())?;
    let changes = plan.map(Plan::changes).unwrap_or_default();
    let announce = || {
        for (item, change) in &changes {
            let fields = json!({
                "path": change.path, "change": change.kind, "type": change.entry_type, "real_path": item.edit.path,
                "before": item.before_sha256, "after": item.after_sha256, "session": parent,
            });
            trail.record_closing("change", &fields)?;
        }
        trail.sync()
    };
    announce().map_err(|Stopped| {
        Error::new(ErrorKind::Host, format!("cannot write the audit log {}", trail.log_path().display()))
    })?;

    let (commit, result) = act();
    let outcome = if result.is_ok() { Outcome::Exited } else { Outcome::Failed };
    let message = result.as_ref().map_or_else(ToString::to_string, |notes| notes.join("; "));
    let facts = json!({
        "session": session, "outcome": outcome, "exit_code": result.is_ok().then_some(0),
        "message": Some(text::shorten(&message, 4096)).filter(|message| !message.is_empty()), "changes": changes.len(), "commit": commit,
    });
    let sealed = trail.seal(&facts, &state.key);
    let notes = result?;
    sealed.map_err(|why| Error::new(ErrorKind::Host, format!("the changes are now {commit}, but {why}")))?;
    Ok(notes)
}

fn logged_changes(log: &AuditLog) -> Result<Vec<Change>> {
    let mut changes = Vec::new();
    for record in log.records()? {
        let mut record = record?;
        if record["kind"] == "change" {
            record["kind"] = record["change"].take();
            changes.extend(Change::deserialize(record));
        }
    }
    Ok(changes)
}

/// What is applied must be what was shown.
fn verify_blobs(plan: &Plan, staged: &Dir) -> Result<(), NotApplied> {
    let mut verified = std::collections::HashSet::new();
    for item in &plan.items {
        if let Some(Content::Staged(blob)) = item.edit.content()
            && verified.insert(blob)
            && Some(crate::digest::sha256_of(super::plan::open_blob(staged, *blob)?.0)?) != item.after_sha256
        {
            return Err(NotApplied::Failed(format!("the held copy of {} is damaged", item.guest_path)));
        }
    }
    Ok(())
}
