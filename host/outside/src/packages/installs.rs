//! One session's own installs: judged, asked about, logged, and then fetched.

use super::{archive::Room, fetch::Fetcher, lock::Lock, store::Set};
use crate::{
    audit::{Author, Recorder},
    oversight::{NewQuestion, Oversight},
};
use futures::future::BoxFuture;
use serde_json::json;
use std::sync::Arc;
use tokio::sync::{Mutex, mpsc};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use wasmhost_policy::{
    Asking, Denial, Error, ErrorKind, Limit, MAX_REQUIREMENTS, Registry, Requirement,
    describe_install, text::shorten,
};
use wasmhost_protocol::{
    control::Stopped,
    record::{QuestionKind, Record},
    seam::{Delivery, InstallFailure, InstallRequest},
};

/// In a session and its sub-tasks. Each runs a resolver on the host, and keeps a descriptor.
const MAX_INSTALLS: usize = 100;
/// Lines that the guest has not read are dropped past this many.
const MAX_UNREAD_LINES: usize = 256;

pub struct Installs {
    oversight: Oversight,
    /// `None` without a `[packages]` table.
    fetcher: Option<Fetcher>,
    /// Shared with the sub-tasks, and held for the length of an install.
    turn: Arc<Mutex<Turn>>,
    lines: Mutex<mpsc::Receiver<String>>,
    closed: CancellationToken,
    room: Room,
}

#[derive(Default)]
struct Turn {
    started: usize,
    /// Kept so that nothing prunes them.
    delivered: Vec<Set>,
}

/// A request that the policy allows.
struct Allowed {
    registry: Registry,
    wanted: Vec<Requirement>,
    constraints: Vec<String>,
    asking: Option<Asking>,
}

impl Installs {
    /// A sub-task shares the count of installs, and the room for them, with its `parent`.
    pub fn new(
        oversight: Oversight,
        mut fetcher: Option<Fetcher>,
        parent: Option<&Self>,
    ) -> Arc<Self> {
        let (sender, lines) = mpsc::channel(MAX_UNREAD_LINES);
        let own_room = || Room::new(oversight.control.limit(Limit::Disk));
        let room = parent.map_or_else(own_room, |parent| parent.room.clone());
        if let Some(fetcher) = &mut fetcher {
            fetcher.progress.step = Arc::new(move |line| _ = sender.try_send(line.to_owned()));
            fetcher.charge_to(&room);
        }
        Arc::new(Self {
            turn: parent.map_or_else(Arc::default, |parent| parent.turn.clone()),
            lines: Mutex::new(lines),
            closed: CancellationToken::new(),
            room,
            oversight,
            fetcher,
        })
    }

    /// Has what `fetcher` adds to the store count against this session's `limits.disk`.
    pub fn share_room(&self, fetcher: &mut Fetcher) {
        fetcher.charge_to(&self.room);
    }

    /// Logs each package that a guest is about to be given.
    pub fn record(lock: &Lock, recorder: &Recorder) -> Result<(), Stopped> {
        lock.packages.iter().try_for_each(|pin| {
            recorder.record(Record::Package {
                registry: pin.registry.to_string(),
                name: pin.name.clone(),
                version: pin.version.clone(),
                hash: pin.hash.clone(),
            })
        })
    }

    /// Judges the request at once, and starts it without waiting to be polled. Dropping the future
    /// cancels it.
    pub fn start(
        self: &Arc<Self>,
        request: InstallRequest,
    ) -> BoxFuture<'static, Result<Delivery, InstallFailure>> {
        let (installs, allowed) = (self.clone(), self.judge(request));
        let work = async move {
            let installing = installs
                .closed
                .run_until_cancelled(installs.install(allowed?));
            installing.await.unwrap_or_else(|| Err(ended()))
        };
        let task = AbortOnDropHandle::new(tokio::spawn(Author::current().awaits(work)));
        Box::pin(async { task.await.unwrap_or_else(|_| Err(ended())) })
    }

    /// Waits for the next line about an install.
    pub async fn next_line(&self) -> String {
        match self.lines.lock().await.recv().await {
            Some(line) => line,
            None => std::future::pending().await,
        }
    }

    /// Stops the installs that the guest left running.
    pub fn close(&self) {
        self.closed.cancel();
    }

    fn judge(&self, request: InstallRequest) -> Result<Allowed, InstallFailure> {
        let registry = request.registry;
        let parse = |texts: &[String]| {
            if texts.len() > MAX_REQUIREMENTS {
                let why = format!("at most {MAX_REQUIREMENTS} packages can be named at once");
                return Err(InstallFailure::Failed(why));
            }
            let parse = |text: &String| {
                Requirement::parse(registry, text).map_err(|invalid| {
                    let target = format!("install {:?}", shorten(text, 256));
                    self.deny(Denial::guarded(target, invalid.to_string()))
                })
            };
            texts.iter().map(parse).collect::<Result<Vec<_>, _>>()
        };
        let (wanted, constraints) = (
            parse(&request.requirements.0)?,
            parse(&request.constraints.0)?,
        );
        if wanted.is_empty() {
            return Err(InstallFailure::Failed("no package is named".to_owned()));
        }
        let asking = self.decide(registry, &wanted)?;
        Ok(Allowed {
            registry,
            wanted,
            constraints: constraints.into_iter().map(|each| each.text).collect(),
            asking,
        })
    }

    fn decide(
        &self,
        registry: Registry,
        wanted: &[Requirement],
    ) -> Result<Option<Asking>, InstallFailure> {
        let Oversight { policy, labels, .. } = &self.oversight;
        let decision = policy
            .grants()
            .decide_install(registry, wanted, &labels.held());
        decision.map_err(|denial| self.deny(denial))
    }

    async fn install(&self, allowed: Allowed) -> Result<Delivery, InstallFailure> {
        let Allowed {
            registry,
            wanted,
            constraints,
            asking,
        } = allowed;
        let Oversight {
            policy,
            recorder,
            approvals,
            ..
        } = &self.oversight;
        let settings = policy.grants().packages.as_ref();
        let (fetcher, settings) = self.fetcher.as_ref().zip(settings).ok_or_else(ended)?;
        let summary = describe_install(registry, &wanted);
        let requirements = Vec::from_iter(wanted.iter().map(|each| each.text.clone()));
        let mut turn = self.turn.lock().await;
        if turn.started >= MAX_INSTALLS {
            let reason = format!("a session can install at most {MAX_INSTALLS} times");
            return Err(self.deny(Denial::guarded(summary, reason)));
        }
        if let Some(asking) = asking {
            // The summary is cut if it is long, so the body has every word that the guest chose.
            let kept = constraints.iter().map(|text| format!("keeping to {text}"));
            let body = Vec::from_iter(requirements.iter().cloned().chain(kept)).join("\n");
            let details = json!({
                "registry": registry,
                "requirements": requirements,
                "constraints": constraints,
                "body": body,
            });
            let asked = NewQuestion {
                kind: QuestionKind::Install,
                summary,
                reason: asking.reason(),
                scope: Some(format!("each install of {registry} packages")),
                content_bytes: body.len(),
                details: Box::new(|| details),
            };
            approvals
                .ask(asked)
                .await
                .map_err(|denial| self.deny(denial))?;
        }
        // Again, or a guest could queue installs, read a secret, and spell it by those that it drops.
        self.decide(registry, &wanted)?;
        turn.started += 1;
        let announced = recorder.announce(Record::Install {
            registry: registry.to_string(),
            requirements: requirements.clone(),
            constraints: constraints.clone(),
        });
        announced.map_err(|_| ended())?;
        let wanted = [(registry, requirements)].into();
        let set = fetcher.choose(wanted, &constraints, settings.min_age, false);
        let set = set.await.map_err(|error| self.for_guest(error))?;
        Self::record(&set.lock, recorder).map_err(|_| ended())?;
        let delivery = Delivery {
            set: set.name.clone(),
            notes: set.notes.clone(),
        };
        turn.delivered.push(set);
        Ok(delivery)
    }

    fn deny(&self, denial: Denial) -> InstallFailure {
        let fix = denial.fix.iter();
        let fix =
            String::from_iter(fix.map(|fix| format!("; to allow it, add:\n{}", fix.trim_end())));
        let told = format!("{}: {}{fix}", denial.target, denial.reason);
        self.oversight.recorder.deny(denial);
        InstallFailure::Denied(told)
    }

    /// Any other kind of error can name paths of the host, so it goes to the operator as a warning.
    fn for_guest(&self, error: Error) -> InstallFailure {
        if matches!(error.kind(), ErrorKind::Package | ErrorKind::NotInstalled) {
            return InstallFailure::Failed(error.to_string());
        }
        (self.oversight.recorder).warn(format!("an install failed: {error}"));
        InstallFailure::Failed(
            "wasmhost could not store the packages; the report says why".to_owned(),
        )
    }
}

fn ended() -> InstallFailure {
    InstallFailure::Failed("the session has ended".to_owned())
}
