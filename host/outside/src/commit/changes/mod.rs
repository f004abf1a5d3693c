//! A session's changes: reading them, and applying or discarding those that are held.

mod some;

use super::{
    apply::{NotApplied, apply},
    disk::Disk,
    follow_up::{Acted, follow_up},
    held, item,
    item::Bytes,
    journal::Journal,
    patch,
    plan::Plan,
    preview,
    preview::Preview,
    recover, staging,
    staging::Staging,
};
use crate::{
    audit,
    audit::{AuditLog, PATCH_FILE, StateDir},
    home, machine,
};
use cap_std::fs::Dir;
use std::{
    fmt,
    fs::File,
    io,
    io::{BufWriter, Read, Seek},
    sync::Arc,
};
use tokio_util::sync::CancellationToken;
use wasmhost_policy::{Error, ErrorKind, Result, text};
use wasmhost_protocol::{
    digest,
    entry::Content,
    record::{Action, Record},
    report::{Change, Commit},
};

/// What one session did to its directories, from `Host::changes`.
///
/// ```no_run
/// # use wasmhost_outside as wasmhost;
/// # async fn review(changes: wasmhost::Changes) -> wasmhost_policy::Result<()> {
/// println!("{}", String::from_utf8_lossy(&changes.diff()?));
/// if changes.read("/work/Cargo.toml").is_ok() { changes.discard().await? } else { changes.apply().await? }
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[warn(missing_docs)]
pub struct Changes {
    state: Arc<StateDir>,
    session: String,
    list: Vec<Change>,
    stage: Stage,
    /// Whether applying overwrites what someone else has changed since.
    force: bool,
    /// The real paths to take, if not all.
    chosen: Option<Arc<std::collections::BTreeSet<String>>>,
}

#[derive(Clone)]
enum Stage {
    /// With `None`, the session has listed no edits yet.
    Running(Option<Arc<Preview>>),
    Held(Arc<Plan>),
    Over,
}

#[warn(missing_docs)]
impl Changes {
    /// The changes of the session that `query` names: an id, the start of one, or `last`.
    #[doc(hidden)]
    pub fn open(state: Arc<StateDir>, query: &str) -> Result<Self> {
        let mut session = audit::find_session(&state.home, query)?;
        // After `changes apply last`, the last log is the apply's own. Its parent made the changes.
        let start = AuditLog::of_session(&state.home, &session).start_record();
        if let Some(parent) = start
            .filter(|start| start.action != Action::Run)
            .and_then(|start| start.parent)
        {
            session = audit::find_session(&state.home, &parent)?;
        }
        let log = AuditLog::of_session(&state.home, &session);
        let stage = match held::read_plan(&state.home, &session)? {
            Some(plan) => Stage::Held(Arc::new(plan)),
            None if log.is_being_written() => {
                Stage::Running(preview::read(&state.home, &session)?.map(Arc::new))
            }
            None => Stage::Over,
        };
        let list = match &stage {
            Stage::Held(plan) => shown_changes(plan),
            Stage::Running(preview) => preview
                .iter()
                .flat_map(|preview| preview.changes())
                .collect(),
            Stage::Over => logged_changes(&log)?,
        };
        Ok(Self {
            state,
            session,
            list,
            stage,
            force: false,
            chosen: None,
        })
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
        matches!(self.stage, Stage::Held(_))
    }

    /// Whether the session was still running when this was made. These are then its changes so far.
    pub fn is_running(&self) -> bool {
        matches!(self.stage, Stage::Running(_))
    }

    /// Why they can never be applied, if there is such a reason.
    pub fn refusal(&self) -> Option<&str> {
        if let Stage::Held(plan) = &self.stage {
            plan.refusal.as_deref()
        } else {
            None
        }
    }

    /// A patch that `git apply` accepts. Its first line names the directory that its paths start
    /// at.
    ///
    /// Lines that start with `#` tell of what a patch cannot hold: empty directories, and files
    /// over 8 MiB. The guest wrote the rest, so escape it before it reaches a terminal.
    pub fn diff(&self) -> Result<Vec<u8>> {
        self.read_all(self.diff_reader()?)
    }

    /// The same patch, for one that is too large to keep in memory.
    pub fn diff_reader(&self) -> Result<Box<dyn Read>> {
        let home = &self.state.home;
        let [held, logged] =
            [&home.held, &home.sessions].map(|dir| dir.join(&self.session).join(PATCH_FILE));
        let opened = match &self.stage {
            _ if self.list.is_empty() => return Ok(Box::new(io::empty())),
            Stage::Running(Some(preview)) => {
                tempfile::tempfile_in(&home.sessions).and_then(|file| {
                    let mut out = BufWriter::new(file);
                    patch::write(
                        &mut out,
                        &preview.plan,
                        &preview.staged,
                        &preview.withheld,
                        None,
                        u64::MAX,
                    )?;
                    let mut file = out.into_inner()?;
                    file.rewind().map(|()| file)
                })
            }
            // Held changes keep a copy of the diff, which outlasts a log that has been deleted.
            _ => File::open(held).or_else(|_| File::open(&logged)),
        };
        let unreadable = |cause| Error::io(ErrorKind::Host, "read", &logged, cause);
        let mut whole = opened.map_err(unreadable)?;
        let Some(parts) = self.rest_of_diff() else {
            return Ok(Box::new(whole));
        };
        let mut cut = || {
            let mut rest = tempfile::tempfile_in(&home.sessions)?;
            for (offset, length) in &parts {
                whole.seek(io::SeekFrom::Start(*offset))?;
                io::copy(&mut Read::by_ref(&mut whole).take(*length), &mut rest)?;
            }
            rest.rewind().map(|()| rest)
        };
        Ok(Box::new(cut().map_err(unreadable)?))
    }

    /// The bytes that a file would have, or a link's target, without applying anything. The changes
    /// must be held, or the session running. `path` is the guest's, as in [`Change::path`].
    pub fn read(&self, path: &str) -> Result<Vec<u8>> {
        self.read_all(self.reader(path)?)
    }

    /// The same bytes, for a file that is too large to keep in memory.
    pub fn reader(&self, path: &str) -> Result<Box<dyn Read>> {
        let held;
        let (plan, staged) = match &self.stage {
            Stage::Held(plan) => {
                held = held::open_files(&self.state.home, &self.session)?;
                (&**plan, &held.dir)
            }
            Stage::Running(Some(preview)) => (&preview.plan, &preview.staged),
            Stage::Running(None) | Stage::Over => return Err(self.not_held()),
        };
        let absent = || {
            Error::new(
                ErrorKind::Input,
                format!(
                    "session {} holds no file at {}",
                    self.session,
                    text::inert(path)
                ),
            )
            .with_help("give the path of an added or modified file, as the guest saw it")
        };
        let item = plan
            .items
            .iter()
            .find(|item| item.guest_path == path)
            .ok_or_else(absent)?;
        let unreadable = |cause| Error::io(ErrorKind::Host, "read", path.as_ref(), cause);
        let open = || {
            Disk::new()
                .and_then(|disk| item.after_bytes(&disk, staged))
                .map_err(unreadable)?
                .ok_or_else(absent)
        };
        // A moved file is read from the real directory, and a running session may still be writing.
        if item.after_sha256 != Some(open()?.sha256().map_err(unreadable)?) {
            return Err(Error::new(
                ErrorKind::Conflict,
                format!("{} is no longer what the session left", text::inert(path)),
            ));
        }
        open().map(Bytes::into_reader)
    }

    /// Makes [`Self::apply`] overwrite files that someone has changed since. Their edits are lost.
    pub fn dangerous_overwrite(self) -> Self {
        Self {
            force: true,
            ..self
        }
    }

    /// Applies all of the held changes, or none, and writes a log of its own.
    ///
    /// Fails with [`ErrorKind::Conflict`] if a target has changed. After any error the changes are
    /// still held.
    pub async fn apply(self) -> Result<()> {
        self.apply_unless(CancellationToken::new()).await
    }

    /// As `apply`. Once `cancel` is cancelled, the commit either finishes or applies nothing.
    #[doc(hidden)]
    pub async fn apply_unless(self, cancel: CancellationToken) -> Result<()> {
        machine::blocking(move || {
            let _lock = self.lock(&cancel)?;
            let was_finished = self.recover(false, &cancel)? == Some(Commit::Applied);
            if was_finished && !self.state.home.held.join(&self.session).exists() {
                return Ok(());
            }
            let whole = self.current_plan()?;
            let chosen = self.chosen.as_deref();
            let rest = chosen.map(|chosen| whole.part(|item| !chosen.contains(&item.edit.path)));
            held::set_rest(&self.state.home, &self.session, rest.as_ref())?;
            let part = chosen.map(|chosen| whole.among(chosen));
            let plan = part.as_ref().unwrap_or(whole);
            let notes = follow_up(
                &self.state,
                &self.session,
                Action::Apply,
                Some(plan),
                || self.apply_plan(plan, &cancel),
            )?;
            notes.iter().for_each(|note| tracing::warn!(note));
            Ok(())
        })
        .await
    }

    /// Deletes the held changes, and writes a log of its own. Their diff stays in the session's
    /// log.
    pub async fn discard(self) -> Result<()> {
        machine::blocking(move || {
            let (home, cancel) = (&self.state.home, CancellationToken::new());
            let _lock = self.lock(&cancel)?;
            self.recover(true, &cancel)?;
            let plan = self.held_plan()?;
            // The files go before the log is written, because a full disk has no room for a log
            // until then.
            staging::remove_held(home, &self.session)
                .map_err(|cause| home::unusable(&home.held, cause))?;
            follow_up(
                &self.state,
                &self.session,
                Action::Discard,
                Some(plan),
                || (Commit::Discarded, Ok(Vec::new())),
            )
            .map(drop)
            .map_err(|error| {
                let cause = error.to_string();
                let cause = cause.lines().next().unwrap_or_default();
                Error::new(
                    ErrorKind::Host,
                    format!("the changes are discarded, but that is not logged: {cause}"),
                )
                .with_help("if the disk is full, `wasmhost audit prune` makes more room")
            })
        })
        .await
    }

    fn lock(&self, cancel: &CancellationToken) -> Result<Option<Staging>> {
        Staging::lock_held(&self.state.home, &self.session, cancel)
            .map_err(|cause| not_applied(cause.into(), &self.session).1)
    }

    /// Settles an earlier commit of these changes that was interrupted.
    fn recover(&self, gives_up: bool, cancel: &CancellationToken) -> Result<Option<Commit>> {
        let Some(journal) = Journal::read(&self.state.home, &self.session)? else {
            return Ok(None);
        };
        match recover::recover(&self.state, &journal, gives_up, cancel)? {
            // Someone has to look at a mixed tree first, unless they overwrite or discard.
            Some(recovery) if recovery.is_mixed && !self.force && !gives_up => {
                Err(Error::new(ErrorKind::Conflict, recovery.to_string()))
            }
            recovery => Ok(recovery.map(|recovery| recovery.commit)),
        }
    }

    fn held_plan(&self) -> Result<&Plan> {
        match &self.stage {
            // Another process may have applied or discarded them since `self` was made.
            Stage::Held(plan) if self.state.home.held.join(&self.session).exists() => Ok(plan),
            _ => Err(self.not_held()),
        }
    }

    fn apply_plan(&self, plan: &Plan, cancel: &CancellationToken) -> Acted {
        let applied = || {
            let staged = held::open_files(&self.state.home, &self.session)?;
            verify_blobs(plan, &staged.dir)?;
            apply(
                &self.state,
                plan,
                &staged.dir,
                &Disk::new()?,
                self.force,
                cancel,
            )
        };
        match applied().map_err(|why| not_applied(why, &self.session)) {
            Ok(notes) => (Commit::Applied, Ok(notes)),
            Err((commit, error)) => (commit, Err(error)),
        }
    }

    fn read_all(&self, mut reader: impl Read) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let read = reader.read_to_end(&mut bytes).map(|_| bytes);
        read.map_err(|cause| {
            Error::io(
                ErrorKind::Host,
                "read the changes of session",
                self.session.as_ref(),
                cause,
            )
        })
    }

    fn not_held(&self) -> Error {
        let why = match &self.stage {
            Stage::Running(_) => "it is still running",
            _ if self.list.is_empty() => "it changed nothing",
            _ => "they have been applied or discarded",
        };
        Error::new(
            ErrorKind::Input,
            format!("session {} has no held changes: {why}", self.session),
        )
        .with_help(
            "`wasmhost audit list` marks the sessions that have; [changes] commit = \"review\" \
             holds them",
        )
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

fn not_applied(why: NotApplied, session: &str) -> (Commit, Error) {
    let (commit, kind, help) = match why {
        NotApplied::Conflict(_) => (
            Commit::Conflict,
            ErrorKind::Conflict,
            format!(
                "nothing was applied, and the changes are still held: undo the other edit and try \
                 again, merge `wasmhost changes show {session}` by hand, or overwrite with \
                 `wasmhost changes apply --force {session}`"
            ),
        ),
        NotApplied::Refused(_) => (
            Commit::Conflict,
            ErrorKind::Conflict,
            format!(
                "take what is safe from `wasmhost changes show {session}` by hand, then `wasmhost \
                 changes discard {session}`"
            ),
        ),
        NotApplied::Interrupted => (
            Commit::Held,
            ErrorKind::Host,
            "the changes are still held".to_owned(),
        ),
        NotApplied::Failed(_) => (
            Commit::Held,
            ErrorKind::Host,
            "the changes are still held: mend that and try again".to_owned(),
        ),
    };
    (commit, Error::new(kind, why.to_string()).with_help(help))
}

fn shown_changes(plan: &Plan) -> Vec<Change> {
    let secrets = plan.secrets();
    let mut changes: Vec<Change> = plan
        .changes()
        .into_iter()
        .map(|(_, change)| change)
        .collect();
    let paths = changes
        .iter_mut()
        .flat_map(|change| std::iter::once(&mut change.path).chain(&mut change.renamed_from));
    paths.for_each(|path| secrets.scrub_text(path));
    changes
}

fn logged_changes(log: &AuditLog) -> Result<Vec<Change>> {
    let mut changes = Vec::new();
    for line in log.lines_with_calls(&[])? {
        if let Record::Change(change) = line?.record {
            changes.push(change.into_reported());
        }
    }
    Ok(changes)
}

/// Checks each held file against its digest, because what is applied must be what was shown.
fn verify_blobs(plan: &Plan, staged: &Dir) -> Result<(), NotApplied> {
    let mut verified = std::collections::HashSet::new();
    for item in &plan.items {
        if let Some(Content::Staged(blob)) = item.edit.content()
            && verified.insert(blob)
            && Some(digest::sha256_of(item::open_blob(staged, *blob)?.0)?) != item.after_sha256
        {
            return Err(NotApplied::Failed(format!(
                "the held copy of {} is damaged",
                item.guest_path
            )));
        }
    }
    Ok(())
}
