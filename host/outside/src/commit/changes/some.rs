//! Applying only some of the held changes, or committing them to a branch.

use super::{Changes, Stage, not_applied, shown_changes, verify_blobs};
use crate::{
    audit::{AuditLog, StateDir, is_session_id},
    commit::{
        apply::NotApplied, branch::Branch, check::check, disk::Disk, follow_up::follow_up,
        git_dirs, held, plan::Plan, staging,
    },
    home, machine,
};
use std::{fs::File, sync::Arc};
use tokio_util::sync::CancellationToken;
use wasmhost_policy::{Error, ErrorKind, Result, text};
use wasmhost_protocol::{digest, record::Action, report::Commit};

#[warn(missing_docs)]
impl Changes {
    /// The changes of each session that has some held, the oldest first.
    #[doc(hidden)]
    pub fn all_held(state: &Arc<StateDir>) -> Result<Vec<Self>> {
        let mut sessions = home::names_in(&state.home.held)?;
        sessions.retain(|name| is_session_id(name));
        sessions.sort_unstable();
        let opened = sessions
            .iter()
            .map(|session| Self::open(state.clone(), session));
        opened
            .filter(|changes| !changes.as_ref().is_ok_and(|it| !it.is_held()))
            .collect()
    }

    /// What caused the session whose changes are held, in its caller's words.
    pub fn trigger(&self) -> Option<&str> {
        self.held_plan().ok()?.trigger.as_deref()
    }

    /// What the held changes do to git's branches, with each new commit: lines that are safe to print.
    pub fn history(&self) -> Vec<String> {
        let histories = self
            .held_plan()
            .into_iter()
            .flat_map(|plan| plan.histories.values());
        histories.flat_map(|history| history.lines()).collect()
    }

    /// Makes [`Self::apply`] and [`Self::commit_to_branch`] take only the changes at or under `paths`,
    /// and leave the rest held. [`Self::list`] then has what they take: with both ends of a rename, the
    /// whole of a `.git`, and every link if there is one.
    ///
    /// A path is the guest's, the host's, or as the diff has it. One that holds no change is an error.
    pub fn only(self, paths: &[String]) -> Result<Self> {
        let plan = self.held_plan()?;
        let chosen = plan.choose(paths)?;
        let list = shown_changes(&plan.among(&chosen));
        Ok(Self {
            list,
            chosen: Some(Arc::new(chosen)),
            ..self
        })
    }

    /// Commits the held changes to the new `branch`, on the commit that is checked out, and gives the
    /// commit's id. The working tree, the index and `HEAD` stay as they are.
    ///
    /// What git ignores stays held, and so does anything outside the working tree.
    pub async fn commit_to_branch(self, branch: &str, message: Option<&str>) -> Result<String> {
        let (name, message) = (branch.to_owned(), message.map(str::to_owned));
        machine::blocking(move || {
            let cancel = CancellationToken::new();
            let _lock = self.lock(&cancel)?;
            self.recover(false, &cancel)?;
            let whole = self.current_plan()?;
            let offered = self.chosen.as_ref().map(|chosen| whole.among(chosen));
            let offered = offered.as_ref().unwrap_or(whole);
            let branch = Branch::new(&name, offered)?;
            let chosen = branch
                .choose(
                    offered,
                    whole,
                    &held::open_files(&self.state.home, &self.session)?.dir,
                )
                .map_err(|cause| not_applied(cause.into(), &self.session).1)?;
            let part = whole.among(&chosen);
            if part.items.is_empty() {
                let message = format!(
                    "session {} holds nothing that git would commit",
                    self.session
                );
                return Err(
                    Error::new(ErrorKind::Input, message).with_help("apply it without --branch")
                );
            }
            // The rest keeps the directories that it lies in.
            let others = whole
                .items
                .iter()
                .filter(|item| !chosen.contains(&item.edit.path));
            let rest = whole.among(&whole.with_needs(others.collect()));
            let mut id = String::new();
            follow_up(
                &self.state,
                &self.session,
                Action::Apply,
                Some(&part),
                || match self.commit_part(&branch, [&part, &rest], message.as_deref()) {
                    Ok(commit) => {
                        id = commit;
                        let note = format!(
                            "committed as {id} to the branch {name}, and not to the \
                                 working tree"
                        );
                        (Commit::Applied, Ok(vec![note]))
                    }
                    Err(why) => {
                        let (commit, error) = not_applied(why, &self.session);
                        (commit, Err(error))
                    }
                },
            )?;
            Ok(id)
        })
        .await
    }

    /// The plan, if nobody has taken a part of it since `self` was made. The caller has the lock.
    pub(super) fn current_plan(&self) -> Result<&Plan> {
        let (plan, now) = (
            self.held_plan()?,
            held::read_plan(&self.state.home, &self.session)?,
        );
        if now.is_some_and(|now| now.items.len() != plan.items.len()) {
            let message = format!(
                "some changes of session {} have been applied meanwhile",
                self.session
            );
            return Err(Error::new(ErrorKind::Conflict, message)
                .with_help("look at the rest, and try again"));
        }
        Ok(plan)
    }

    /// The parts of the session's patch that are about what is still held, unless that is all of it.
    pub(super) fn rest_of_diff(&self) -> Option<Vec<(u64, u64)>> {
        let Stage::Held(plan) = &self.stage else {
            return None;
        };
        let log = AuditLog::of_session(&self.state.home, &self.session);
        let held =
            std::collections::HashSet::<_>::from_iter(self.list.iter().map(|change| &change.path));
        let (mut parts, mut header) = (Vec::new(), None);
        for line in plan.is_part.then(|| log.lines_with_calls(&[]).ok())?? {
            if let wasmhost_protocol::record::Record::Change(change) = line.ok()?.record {
                let place = change.diff_at?;
                header.get_or_insert((0, place.offset));
                parts.extend(
                    held.contains(&change.path)
                        .then_some((place.offset, place.len)),
                );
            }
        }
        Some(header.into_iter().chain(parts).collect())
    }

    fn commit_part(
        &self,
        branch: &Branch,
        [part, rest]: [&Plan; 2],
        message: Option<&str>,
    ) -> Result<String, NotApplied> {
        if let Some(why) = &part.refusal {
            return Err(NotApplied::Refused(why.clone()));
        }
        let (home, disk) = (&self.state.home, Disk::new()?);
        let staged = held::open_files(home, &self.session)?;
        verify_blobs(part, &staged.dir)?;
        if let Some(why) = git_dirs::find(part, &disk, &staged.dir)? {
            return Err(NotApplied::Refused(why));
        }
        // The commit would otherwise undo what has been done to those files since.
        let conflicts = check(part, &disk, self.force)?.conflicts;
        if !conflicts.is_empty() {
            return Err(NotApplied::Conflict(conflicts));
        }
        let id = branch.commit(part, &self.message(part, message), &disk, &staged.dir)?;
        held::set_rest(home, &self.session, Some(rest))?;
        staging::release_held(home, &self.session)?;
        Ok(id.to_string())
    }

    fn message(&self, plan: &Plan, given: Option<&str>) -> String {
        let usual = format!("Apply the changes of wasmhost session {}", self.session);
        let log = File::open(AuditLog::of_session(&self.state.home, &self.session).path());
        let trailers = [
            ("Session", Some(self.session.clone())),
            (
                "Trigger",
                plan.trigger
                    .as_deref()
                    .map(|trigger| text::visible(trigger).into_owned()),
            ),
            ("Log-SHA256", log.and_then(digest::sha256_of).ok()),
        ];
        let trailers = trailers
            .into_iter()
            .filter_map(|(name, value)| Some(format!("Wasmhost-{name}: {}\n", value?)));
        format!(
            "{}\n\n{}",
            given
                .map(str::trim)
                .filter(|it| !it.is_empty())
                .unwrap_or(&usual),
            String::from_iter(trailers)
        )
    }
}
