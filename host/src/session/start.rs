//! All that happens before a session has a log, and so all that can fail without a report.

use super::{
    Task,
    broker::Broker,
    family::{Family, Inheritance},
    mounts,
    run::{Context, Run},
    stdout::OutputQueue,
};
use crate::{
    Error, ErrorKind, Host, Policy, Program, Result,
    approval::Desk,
    audit::{self, Start, Trail},
    commit::{self, Staging},
    control::Control,
    home,
    host::State,
    labels::Labels,
    net::Client,
    oversight::Oversight,
    policy::{EnvValue, FileRules, Intent, join, parse_label},
    seam::{Call, FileSetup, Script, Setup, Stager},
    text,
    tokens::{Holder, PLACEHOLDER, Tokens},
    tools::{self, Toolbox},
};
use parking_lot::Mutex;
use std::{io, sync::Arc};

/// A trigger is repeated in every change's record.
const MAX_TRIGGER_BYTES: usize = 4096;

impl Run {
    /// A sub-task has an `inheritance`. The log is made last, so that a failure leaves nothing.
    pub(super) async fn start(host: &Host, task: Task, inheritance: Option<Inheritance>) -> Result<Self> {
        task.program.check_entry(task.call.as_ref())?;
        task.program.check_host(host.workers().is_some())?;
        check_texts(&task)?;
        tools::check_names(&task.tools)?;
        let given_labels = parse_labels(&task.labels)?;
        let Task {
            approver,
            token_providers,
            labels: _,
            program,
            policy,
            trigger,
            call,
            args,
            stdin,
            stdout,
            stderr,
            terminals,
            cancel,
            tools,
            mut kept,
            script_file,
        } = task;
        let (state, env) = (host.state().clone(), environment(&policy)?);
        let approver = approver.or_else(|| host.approver().cloned());
        let (link, inherited_files) = inheritance.map(|Inheritance { link, files }| (link, files)).unzip();
        let parent = link.as_ref().map(|link| &link.parent);
        let (mut files, recovered) = match inherited_files {
            Some(files) => (files, Vec::new()),
            None => {
                kept.protected.extend_from_slice(host.protected());
                let files = mounts::open(&policy, &state.home, &kept, approver.as_ref())?;
                let recovered = recover_directories(&state, &files.rules).await?;
                (files, recovered)
            }
        };
        let script = prepare_script(&program, &mut files, script_file);
        let id = audit::new_session_id()?;
        let is_alone =
            parent.is_none() && host.workers().is_none() && policy.grants().decide_subtask(0).is_err();
        let stager = is_alone.then(|| stage_later(&state, &id, &files.rules)).flatten();
        let [staging, _shelf] = match stager {
            Some(_) => [None, None],
            None => stage(&state, &id, &mut files, parent.map(|parent| &**parent))?,
        };
        let secrets = parent.map(|parent| parent.trail.secrets()).unwrap_or_default();
        let holder = Holder {
            state: state.clone(),
            policy: policy.clone(),
            session: id.clone(),
            trigger: trigger.clone(),
            providers: before_the_hosts(token_providers, host.token_providers()),
            parent: parent.map(|parent| parent.tokens.clone()),
        };
        let (tokens, standing) = Tokens::open(holder, &secrets)?;
        let tokens = Arc::new(tokens);
        let control =
            Arc::new(Control::under(policy.grants().limits, parent.map(|parent| parent.control.clone())));
        let start = Start {
            session: &id,
            parent: parent.map(|parent| &*parent.id),
            trigger: trigger.as_deref(),
            action: if parent.is_some() { "subtask" } else { "run" },
            program: Some(program.facts()),
            policy: Some(policy.json()),
        };
        let trail = Arc::new(Trail::start(&state.home, &start, secrets, control.clone())?);
        host.prune_if_due();
        recovered.iter().for_each(|recovery| trail.warn(recovery.to_string()));
        if script.is_some()
            && env.iter().any(|(name, zone)| name == "TZ" && !["", "UTC", "Etc/UTC"].contains(&zone.as_str()))
        {
            trail.warn(
                "a script's local time is UTC, whatever env.TZ says; it can use zoneinfo or Intl".to_owned(),
            );
        }
        if policy.grants().pins_programs() && can_write_beside(&program, &files.rules) {
            trail.warn("the script is pinned, but the guest can write what it imports from beside it; protect that directory".to_owned());
        }
        let labels = Arc::new(Labels::new(trail.clone(), parent.map(|parent| parent.labels.clone())));
        labels.add_given(&given_labels);
        let desk = Arc::new(Desk::new(
            (&id, program.name(), trigger.as_deref()),
            (approver, parent.map(|parent| &*parent.desk)),
            policy.clone(),
            control.clone(),
            trail.clone(),
            labels.clone(),
        ));
        let oversight = Oversight {
            policy: policy.clone(),
            control: control.clone(),
            trail: trail.clone(),
            labels: labels.clone(),
            desk: desk.clone(),
        };
        let payloads = policy.grants().audit.payloads;
        if let Some(Call::Named { name, input }) = &call {
            // If this fails, the session is stopped before its guest starts.
            _ = trail.record_json("input", Some(name), &input.to_string(), payloads);
        }

        let tools =
            parent.map_or_else(|| before_the_hosts(tools, host.tools()), |parent| parent.tools.clone());
        let toolbox = Toolbox::new(tools.clone(), oversight.clone());
        toolbox.warn_of_missing();
        let family = Arc::new(Family {
            host: host.clone(),
            id,
            trigger,
            program: program.clone(),
            policy: policy.clone(),
            files: files.clone(),
            tokens: tokens.clone(),
            tools,
            control: control.clone(),
            trail: trail.clone(),
            labels,
            desk,
            parent: parent.cloned(),
            subtasks: Default::default(),
        });
        let sinks = [stdout, stderr];
        let client = Client::new(host.network().clone(), tokens, oversight);
        let broker = Arc::new(Broker {
            control,
            trail,
            family,
            env: env.clone(),
            steps: program.takes_steps().then(Default::default),
            stdin: Mutex::new(stdin),
            output: OutputQueue::new(&sinks),
            client,
            toolbox,
        });
        let as_argument = script.iter().filter(|script| script.needs_file).map(|script| script.path.clone());
        let args = std::iter::once(program.name().to_owned()).chain(as_argument).chain(args).collect();
        files.stager = stager;
        let setup = Setup { call, script, args, env, terminals, payloads, files };
        Ok(Self {
            context: Context { state, staging, _shelf, isolation: Default::default(), link, broker },
            setup,
            standing,
            sinks,
            cancel,
        })
    }
}

/// Of two with one name, the first counts.
fn before_the_hosts<T: Clone>(tasks: Vec<T>, hosts: &Arc<[T]>) -> Arc<[T]> {
    if tasks.is_empty() { hosts.clone() } else { tasks.into_iter().chain(hosts.iter().cloned()).collect() }
}

/// Gives a script its private `/tmp`, and finds where its guest sees it. `file` is its real path, if a parent task read it.
fn prepare_script(program: &Program, files: &mut FileSetup, file: Option<String>) -> Option<Script> {
    let (script, _) = program.script()?;
    let needs_file = !program.code().ok()?.surface.asks_for_script;
    let (rules, scratch) = Arc::unwrap_or_clone(std::mem::take(&mut files.rules)).with_scratch(needs_file);
    let real = file.or_else(|| Some(script.file.as_ref()?.to_str()?.to_owned()));
    let seen = real.filter(|real| {
        rules.root_of(real).is_some() && rules.decide_visible(None, real, false, Intent::Read).is_ok()
    });
    let path = match seen {
        _ if needs_file => join(&scratch, &program.name().replace('/', "-")),
        Some(real) => rules.guest_path(None, &real),
        None => program.name().to_owned(),
    };
    (files.rules, files.sends_absolute_paths) = (Arc::new(rules), !needs_file);
    Some(Script {
        path,
        source: script.source.clone(),
        dialect: script.dialect.to_owned(),
        needs_file,
        has_steps: script.has_steps,
    })
}

fn can_write_beside(program: &Program, rules: &FileRules) -> bool {
    let file = program.script().and_then(|(script, _)| script.file.as_ref());
    file.is_some_and(|file| {
        rules.decide_write(None, &file.with_file_name("module").to_string_lossy(), false).is_ok()
    })
}

/// Makes the staging directory and the shelf, where there can be anything to put in them.
fn stage(
    state: &State,
    id: &str,
    files: &mut FileSetup,
    parent: Option<&Family>,
) -> Result<[Option<Staging>; 2]> {
    let unusable = |cause| home::unusable(&state.home.staging, &cause);
    let is_needed =
        !files.lent.is_empty() || files.rules.grants().iter().any(|(_, grant)| grant.is_writable());
    let staging = is_needed.then(|| Staging::create(&state.home, id)).transpose()?;
    let shelf =
        (!files.lent.is_empty()).then(|| Staging::create(&state.home, &format!("{id}-lent"))).transpose()?;
    let open = |made: &Option<Staging>| {
        made.as_ref().map(|made| made.open_dir().map(Arc::new)).transpose().map_err(unusable)
    };
    (files.staging, files.shelf) = (open(&staging)?, open(&shelf)?);
    if let Some((parent, shelf)) = parent.zip(files.shelf.as_ref()) {
        parent.share_staged(&files.lent, shelf).map_err(unusable)?;
    }
    Ok([staging, shelf])
}

/// For a guest that can write only to its `/tmp`. Most never do, and nothing there outlasts it.
fn stage_later(state: &Arc<State>, id: &str, rules: &FileRules) -> Option<Stager> {
    if rules.can_change_real_files() || !rules.grants().iter().any(|(_, grant)| grant.is_writable()) {
        return None;
    }
    let (state, id, kept) = (state.clone(), id.to_owned(), Mutex::new(None));
    Some(Arc::new(move || {
        let made = Staging::create(&state.home, &id).map_err(|error| io::Error::other(error.to_string()))?;
        kept.lock().insert(made).open_dir()
    }))
}

/// No guest may see a directory that a dead process left half committed.
async fn recover_directories(state: &Arc<State>, rules: &FileRules) -> Result<Vec<commit::Recovery>> {
    if rules.grants().is_empty() || home::names_in(&state.home.journal)?.is_empty() {
        return Ok(Vec::new());
    }
    let (state, roots) = (state.clone(), rules.outermost_roots().into_iter().map(str::to_owned).collect());
    crate::blocking(move || commit::recover_overlapping(&state, &roots)).await
}

pub(crate) fn parse_labels(labels: &[String]) -> Result<Vec<String>> {
    let parse = |label: &String| {
        parse_label(label).map_err(|invalid| {
            Error::new(ErrorKind::Input, format!("`{}` {}", text::inert(label), invalid.problem))
                .with_help(invalid.help)
        })
    };
    labels.iter().map(parse).collect()
}

fn check_texts(task: &Task) -> Result<()> {
    if task.args.iter().any(|arg| arg.contains('\0')) {
        return Err(Error::new(
            ErrorKind::Input,
            "an argument holds a NUL character, where the guest would see it end",
        )
        .with_help("pass such data on stdin"));
    }
    if task.trigger.as_ref().is_some_and(|trigger| trigger.len() > MAX_TRIGGER_BYTES) {
        return Err(Error::new(ErrorKind::Input, "the trigger is longer than 4KiB")
            .with_help("give a short name, or an id to look up"));
    }
    Ok(())
}

fn environment(policy: &Policy) -> Result<Vec<(String, String)>> {
    let grants = policy.grants();
    let value = |name: &str, value: &EnvValue| match value {
        EnvValue::Literal(text) => Ok(text.clone()),
        EnvValue::Inherited { from } => std::env::var(from).map_err(|_| {
            Error::new(
                ErrorKind::Policy,
                format!("env.{name} comes from the variable {from}, which is not set, or is not text"),
            )
            .with_help(format!("export {from} before you run wasmhost"))
        }),
    };
    let granted = grants.env.iter().map(|(name, source)| Ok((name.clone(), value(name, source)?)));
    let placeholders = grants
        .tokens
        .values()
        .filter_map(|token| Some(Ok((token.placeholder.clone()?, PLACEHOLDER.to_owned()))));
    granted.chain(placeholders).collect()
}
