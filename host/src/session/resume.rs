//! Judging whether a session can go on from another's last checkpoint.

use super::services::Services;
use crate::{program::Program, runtime::Runtime};
use serde_json::{Value, json};
use std::{collections::BTreeMap, sync::Arc};
use wasmhost_outside::{
    audit::{AuditLog, Recorder, Recording, find_session},
    machine::blocking,
    oversight::Labels,
};
use wasmhost_policy::{Error, ErrorKind, FileRules, Mark, Policy, Result, text};
use wasmhost_protocol::{digest, record::Record, report::Commit};

/// What a fork or a resume starts from.
pub(crate) struct Origin {
    pub(super) recording: Arc<Recording>,
    /// The very programs that took its steps, whatever this host has now.
    pub(super) interpreters: Vec<(Runtime, Program)>,
    labels: Vec<Mark>,
    /// It was given a step after its last checkpoint.
    has_lost_a_step: bool,
}

impl Origin {
    /// `session` is an id, the start of one, or `last`.
    pub(crate) async fn load(services: &Arc<Services>, session: &str) -> Result<Self> {
        let (services, session) = (services.clone(), session.to_owned());
        blocking(move || Self::load_here(&services, &session)).await
    }

    pub(super) fn id(&self) -> &str {
        &self.recording.terms.session
    }

    /// Its files and variables were judged under its own `conditions`.
    pub(super) fn require(&self, conditions: &BTreeMap<String, String>) -> Result<()> {
        let theirs = &self.recording.terms.conditions;
        let mut names = theirs.keys().chain(conditions.keys());
        match names.find(|name| theirs.get(*name) != conditions.get(*name)) {
            Some(name) => Err(refusal(
                self.id(),
                &format!("{name} is not as it was"),
                "resume it under the same policy, of which only [limits] may differ; lock its packages",
            )),
            None => Ok(()),
        }
    }

    /// Gives the new session's outside what this one's knew.
    pub(super) fn pass_on(&self, labels: &Labels, recorder: &Recorder) {
        (self.labels.iter()).for_each(|mark| labels.add(&mark.label, &mark.source));
        recorder.count_refusals_from(self.recording.checkpoint.refusals);
        if self.has_lost_a_step {
            recorder.warn(format!(
                "the last step of session {} did not finish, and is left out; its log shows what it had done",
                self.id()
            ));
        }
    }

    fn load_here(services: &Services, session: &str) -> Result<Self> {
        let state = &services.state;
        let id = find_session(&state.home, session)?;
        let recording =
            Recording::to_resume(AuditLog::of_session(&state.home, &id), &state.key.public())?;
        if (recording.end.iter()).any(|end| end.commit == Some(Commit::Applied)) {
            return Err(refusal(
                &id,
                "its changes are applied already",
                "open a new session",
            ));
        }
        if recording.terms.had_a_worker && services.workers.is_none() {
            return Err(refusal(
                &id,
                "it ran in a worker, and this host has none",
                "resume it with isolation `auto` or `required`",
            ));
        }
        let mut interpreters: Vec<(Runtime, Program)> = Vec::new();
        for waiting in &recording.checkpoint.interpreters {
            let runtime = Runtime::ALL
                .into_iter()
                .find(|it| it.command() == waiting.command);
            let (runtime, process) = runtime
                .filter(|runtime| interpreters.iter().all(|(other, _)| other != runtime))
                .zip(recording.processes.get(&waiting.process))
                .filter(|(_, process)| process.command == waiting.command)
                .ok_or_else(|| recording.altered("it names an interpreter that it never ran"))?;
            let loaded = services.runtimes.loaded(runtime);
            let program = match loaded.filter(|it| it.sha256() == process.program) {
                Some(program) => program,
                None => services
                    .compiler
                    .load_recorded(&recording, &process.program, true)?,
            };
            interpreters.push((runtime, program));
        }
        // The caller may have seen output of a later step, so that step's labels hold too.
        let (mut labels, mut steps) = (recording.checkpoint.labels.clone(), 0);
        for line in recording.log.lines_with_calls(&[])? {
            match line?.record {
                Record::Label { label, source } => labels.push(Mark { label, source }),
                Record::Step { id, .. } => steps = id,
                _ => {}
            }
        }
        Ok(Self {
            has_lost_a_step: steps > recording.checkpoint.steps,
            recording: Arc::new(recording),
            interpreters,
            labels,
        })
    }
}

/// The digest of each thing that a resume needs unchanged, by its name in a message.
pub(super) fn conditions(
    policy: &Policy,
    rules: &FileRules,
    packages: Option<&str>,
) -> BTreeMap<String, String> {
    let tables: BTreeMap<String, Value> =
        serde_json::from_str(policy.json().get()).unwrap_or_default();
    let tables = tables.into_iter().filter(|(name, _)| name != "limits");
    let roots = Vec::from_iter(rules.grants().iter().map(|(root, _)| root));
    tables
        .map(|(name, table)| (format!("the policy's `{name}`"), table))
        .chain([
            (
                "where the granted directories really are".to_owned(),
                json!(roots),
            ),
            ("the versions of its packages".to_owned(), json!(packages)),
        ])
        .map(|(name, value)| (name, digest::sha256(value.to_string().as_bytes())))
        .collect()
}

fn refusal(session: &str, why: &str, help: &str) -> Error {
    let message = format!("session {session} cannot go on: {}", text::inert(why));
    Error::new(ErrorKind::Input, message).with_help(help)
}
