//! All that happens before a session has a log, and so all that can fail without a report.

use super::{Aftermath, Run, outside::SessionOutside, packages, recording};
use crate::{
    program::Program,
    runtime::Runtime,
    session::{
        commands::Commands,
        live::{Inheritance, LiveSession},
        resume,
        services::Services,
        stdout::OutputQueue,
        task::Task,
    },
    worker,
};
use futures::FutureExt;
use parking_lot::Mutex;
use std::{io, sync::Arc};
use wasmhost_outside::{
    audit,
    audit::{Opening, Recorder, StateDir},
    commit,
    commit::Staging,
    home, machine, mounts,
    net::Client,
    oversight::{Approvals, Labels, Oversight},
    packages::Installs,
    tokens::{PLACEHOLDER, TokenOwner, Tokens},
    tools,
    tools::{Offer, Servers, Toolbox},
};
use wasmhost_policy::{
    Cloud, DirGrant, EnvValue, Error, ErrorKind, FileRules, Intent, Policy, Result, join,
    parse_label, text,
};
use wasmhost_protocol::{
    control::Control,
    record::Action,
    seam::{Call, FIRST_PROCESS, FileSetup, Script, Setup, Stager, Taping},
};

/// A trigger is repeated in every change's record, so a long one would swell the log.
const MAX_TRIGGER_BYTES: usize = 4096;

impl Run {
    /// Checks the task, opens its directories and starts its log.
    /// Only a sub-task has an `inheritance`.
    ///
    /// Making the log is the last thing that can fail, so an error leaves nothing behind.
    pub(crate) async fn start(
        services: &Arc<Services>,
        task: Task,
        inheritance: Option<Inheritance>,
    ) -> Result<Self> {
        task.program.check_entry(task.call.as_ref())?;
        task.program.check_host(services.workers.is_some())?;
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
            traceparent,
            caller,
            offered,
            call,
            args,
            stdin,
            stdout,
            stderr,
            terminals,
            cancel,
            tools,
            mut guarded,
            script_file,
            is_one_step,
            chore,
            origin,
        } = task;
        let state = chore.as_ref().map_or(&services.state, |chore| &chore.state);
        let (state, env) = (state.clone(), environment(&policy)?);
        let approver = approver.or_else(|| services.approver.clone());
        let (link, inherited_files) = inheritance
            .map(|Inheritance { link, files }| (link, files))
            .unzip();
        let parent = link.as_ref().map(|link| &link.parent);
        let (mut files, recovered) = match inherited_files {
            Some(files) => (files, Vec::new()),
            None => {
                guarded.protected.extend_from_slice(&services.protected);
                if policy.grants().dirs.iter().any(DirGrant::is_writable) {
                    (guarded.protected).extend(worker::trusted_paths(&services.state.home));
                }
                guarded.ceilings =
                    Vec::from_iter(services.ceilings.iter().map(|it| it.parsed.clone()));
                let files =
                    mounts::open(policy.grants(), &state.home, &guarded, approver.as_ref())?;
                // The policies of these two are wasmhost's own.
                if chore.is_none() && !matches!(call, Some(Call::ListTools)) {
                    services.require_under_ceilings(&policy, files.rules.grants())?;
                }
                let recovered = recover_directories(&state, &files.rules).await?;
                (files, recovered)
            }
        };
        let script = prepare_script(&program, &mut files, script_file);
        if script.is_none() && program.needs_commands() {
            // What it starts may be a script, which expects a `/tmp`.
            files.rules = Arc::new(Arc::unwrap_or_clone(files.rules).with_scratch(false).0);
        }
        let mut commands = if program.needs_commands() {
            Commands::load(services, &policy).await?
        } else {
            Commands::default()
        };
        let served = commands.serve(if program.needs_commands() {
            &offered
        } else {
            &[]
        });
        let caller = parent.map_or(caller, |parent| parent.caller.clone());
        let (mut cancel, mut fetcher, mut declared) = (cancel, None, None);
        let mut linked = Vec::new();
        if let Some(settings) = &policy.grants().packages {
            // An agent may read stderr. A resolver's words can hold a login, and a guest names a
            // sub-task's packages.
            let trace: fn(&str) = |step| tracing::info!(step, "packages");
            let tell = parent.map_or(packages::tell_of_packages as fn(&str), |_| trace);
            let fetcher = fetcher.insert(packages::fetcher(services, tell, trace)?);
            if let Some(parent) = parent {
                parent.installs.share_room(fetcher);
                fetcher.keep_to(&parent.linked);
            }
            let fetching = packages::declared(fetcher, settings, parent.map(|parent| &**parent));
            let signal = cancel
                .unwrap_or_else(|| std::future::pending().boxed())
                .shared();
            // A session that is cancelled meanwhile goes on to its report, and runs no guest.
            declared = tokio::select! {
                biased;
                set = Box::pin(fetching) => Some(set?),
                () = signal.clone() => None,
            };
            cancel = Some(signal.boxed());
            // A guest starts no build, so a sub-task has its parent's Python.
            linked = match (parent, &declared) {
                (Some(parent), _) => parent.linked.clone(),
                (None, set) => set.iter().flat_map(|set| set.lock.built()).collect(),
            };
            fetcher.keep_to(&linked);
            if settings.may_install() {
                files.package_sets = Some(fetcher.store().open_sets()?);
            }
        }
        let python = packages::python_with(services, &linked).await?;
        let (mut program, given_program) = (program.on_python(python.as_ref()), program);
        for (runtime, interpreter) in origin.iter().flat_map(|origin| &origin.interpreters) {
            if program
                .script()
                .is_some_and(|(script, _)| *runtime == script.language.into())
            {
                program = program.on(interpreter);
            }
            commands.use_interpreter(*runtime, interpreter.clone());
        }
        (python.into_iter()).for_each(|python| commands.use_interpreter(Runtime::Python, python));
        let is_chore = chore.is_some();
        files.packages = (declared.as_ref().map(|set| set.dir.clone()))
            .or(chore.and_then(|chore| chore.packages))
            .filter(|_| script.is_some() || program.needs_commands());
        if files.packages.is_some() {
            packages::mount(&mut files)?;
        }
        let conditions =
            match policy.grants().audit.replay && program.takes_steps() || origin.is_some() {
                true => {
                    resume::conditions(&policy, &files.rules, declared.as_ref().map(|it| &*it.name))
                }
                false => Default::default(),
            };
        (origin.iter()).try_for_each(|origin| origin.require(&conditions))?;
        let id = audit::new_session_id()?;
        // A worker is handed its staging directory before it is confined, and a parent and its
        // sub-tasks pass files through theirs. Only a session with neither can put off making one.
        let is_alone = parent.is_none()
            && services.workers.is_none()
            && policy.grants().decide_subtask(0).is_err();
        let stager = is_alone
            .then(|| stage_later(&state, &id, &files.rules))
            .flatten();
        let [staging, _lent_dir] = match stager {
            Some(_) => [None, None],
            None => stage(&state, &id, &mut files, parent.map(|parent| &**parent))?,
        };
        // One list of secrets serves a whole family, so each log is scrubbed of all their tokens.
        let secrets = parent
            .map(|parent| parent.recorder.secrets())
            .unwrap_or_default();
        let owner = TokenOwner {
            state: state.clone(),
            keys: services.token_keys.clone(),
            policy: policy.clone(),
            session: id.clone(),
            trigger: trigger.clone(),
            providers: before_the_hosts(token_providers, &services.token_providers),
            network: services.network.clone(),
            parent: parent.map(|parent| parent.tokens.clone()),
        };
        let (tokens, existing) = Tokens::open(owner, &secrets)?;
        let tokens = Arc::new(tokens);
        let control = Arc::new(Control::under(
            policy.grants().limits,
            parent.map(|parent| parent.control.clone()),
        ));
        let traceparent = traceparent
            .as_deref()
            .map(str::trim)
            .filter(|it| !it.is_empty());
        let is_malformed = traceparent.is_some_and(|it| !audit::is_traceparent(it));
        let opening = Opening {
            traceparent: traceparent.filter(|_| !is_malformed),
            session: &id,
            parent: parent.map(|parent| &*parent.id),
            trigger: trigger.as_deref(),
            caller: caller.as_deref(),
            origin: origin.as_ref().map(|origin| origin.id()),
            action: if parent.is_some() {
                Action::Subtask
            } else {
                Action::Run
            },
            program: Some(program.facts()),
            policy: Some(policy.json()),
            has_only_a_log: !(files.rules.can_change_real_files()
                || policy.grants().audit.replay
                || program.takes_steps()),
        };
        let recorder = Arc::new(Recorder::start(
            &state.home,
            opening,
            secrets,
            control.clone(),
        )?);
        services.prune_if_due();
        if is_malformed {
            recorder.warn(
                "the traceparent is ignored, since it is not as W3C Trace Context has it"
                    .to_owned(),
            );
        }
        recovered
            .iter()
            .for_each(|recovery| recorder.warn(recovery.to_string()));
        if policy.grants().pins_programs() && can_write_beside(&program, &files.rules) {
            recorder.warn(
                "the script is pinned, but the guest can write what it imports from beside it; \
                 protect that directory"
                    .to_owned(),
            );
        }
        let labels = Arc::new(Labels::new(
            recorder.clone(),
            parent.map(|parent| parent.labels.clone()),
        ));
        origin
            .iter()
            .for_each(|origin| origin.pass_on(&labels, &recorder));
        labels.add_given(&given_labels);
        let approvals = Arc::new(Approvals::new(
            (&id, program.name(), trigger.as_deref()),
            (approver, parent.map(|parent| &*parent.approvals)),
            policy.clone(),
            control.clone(),
            recorder.clone(),
            labels.clone(),
        ));
        let oversight = Oversight {
            policy: policy.clone(),
            control: control.clone(),
            recorder: recorder.clone(),
            labels: labels.clone(),
            approvals: approvals.clone(),
        };
        let payloads = policy.grants().audit.payloads;
        if let Some(Call::Named { name, input }) = &call {
            // If this fails, the session is stopped before its guest starts.
            _ = recorder.record_input(name, &input.to_string(), payloads);
        }

        let client = Client::new(services.network.clone(), tokens.clone(), oversight.clone());
        let offer = match parent {
            Some(parent) => Offer {
                served,
                ..parent.offer.clone()
            },
            None => Offer {
                tools: before_the_hosts(tools, &services.tools),
                servers: Servers::new(oversight.clone(), client.clone(), tokens.clone()),
                served,
            },
        };
        let toolbox = Toolbox::new(offer.clone(), oversight.clone());
        toolbox.warn_of_missing();
        // If this fails, the session is stopped before its guest starts.
        _ = (declared.iter()).try_for_each(|set| Installs::record(&set.lock, &recorder));
        let installs = Installs::new(
            oversight.clone(),
            fetcher,
            parent.map(|parent| &*parent.installs),
        );
        let live = Arc::new(LiveSession {
            services: services.clone(),
            id,
            trigger,
            program: program.clone(),
            given_program,
            linked,
            policy: policy.clone(),
            files: files.clone(),
            tokens,
            offer,
            caller,
            packages: declared,
            installs,
            is_chore,
            control: control.clone(),
            recorder: recorder.clone(),
            labels,
            approvals,
            parent: parent.cloned(),
            subtasks: Default::default(),
        });
        let sinks = [stdout, stderr];
        let outside = Arc::new(SessionOutside {
            control,
            recorder,
            recording: recording::start(&live, conditions),
            origin: origin.map(|origin| origin.recording),
            live,
            env: env.clone(),
            has_preview: Default::default(),
            commands: Arc::new(commands),
            running: FIRST_PROCESS.into(),
            has_cut_a_write: false.into(),
            steps: program.takes_steps().then(Default::default),
            stdin: Mutex::new(stdin),
            output: OutputQueue::new(&sinks),
            displayed: Default::default(),
            client,
            toolbox,
        });
        // An interpreter that is a plain command is given the script's path, as a shell would.
        let as_argument = script
            .iter()
            .filter(|script| script.needs_file)
            .map(|script| script.path.clone());
        let args = std::iter::once(program.name().to_owned())
            .chain(as_argument)
            .chain(args)
            .collect();
        // Only the guest's copy has it, since dropping the stager is what deletes its directory.
        files.stager = stager;
        let taping = match (&outside.origin, &outside.recording) {
            (Some(origin), _) => {
                let interpreters = origin.checkpoint.interpreters.iter();
                Taping::Resume(interpreters.map(|it| it.command.clone()).collect())
            }
            (None, Some(_)) => Taping::Record,
            (None, None) => Taping::Off,
        };
        let setup = Setup {
            taping,
            call,
            script,
            args,
            env,
            terminals,
            payloads,
            files,
        };
        Ok(Self {
            aftermath: Aftermath {
                state,
                staging,
                _lent_dir,
                isolation: Default::default(),
                recording_sha256: None,
                link,
                outside,
            },
            setup,
            existing,
            sinks,
            cancel,
            is_one_step,
        })
    }
}

/// The task's own tools or providers, and then the host's. Of two with one name, the first counts.
fn before_the_hosts<T: Clone>(tasks: Vec<T>, hosts: &Arc<[T]>) -> Arc<[T]> {
    if tasks.is_empty() {
        hosts.clone()
    } else {
        tasks.into_iter().chain(hosts.iter().cloned()).collect()
    }
}

/// Gives a script its private `/tmp`, and finds where its guest sees it. `file` is its real path,
/// if a parent task read it.
fn prepare_script(
    program: &Program,
    files: &mut FileSetup,
    file: Option<String>,
) -> Option<Script> {
    let (script, _) = program.script()?;
    let needs_file = !program.code().ok()?.surface.asks_for_script;
    let (rules, scratch) =
        Arc::unwrap_or_clone(std::mem::take(&mut files.rules)).with_scratch(needs_file);
    let real = file.or_else(|| Some(script.file.as_ref()?.to_str()?.to_owned()));
    // A script is told its path only if the guest may read it there. Otherwise it has just a name.
    let seen = real.filter(|real| {
        rules.root_of(real).is_some()
            && rules
                .decide_visible(None, real, false, Intent::Read)
                .is_ok()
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
        command: Runtime::from(script.language).command().to_owned(),
        needs_file,
        has_steps: script.has_steps,
    })
}

/// Whether the guest could put a module beside its script. A pin covers only the script's own file,
/// and not what that imports. The name `module` stands for any file there.
fn can_write_beside(program: &Program, rules: &FileRules) -> bool {
    let file = program
        .script()
        .and_then(|(script, _)| script.file.as_ref());
    file.is_some_and(|file| {
        rules
            .decide_write(
                None,
                &file.with_file_name("module").to_string_lossy(),
                false,
            )
            .is_ok()
    })
}

/// Makes the staging directory and the directory of lent files, where there can be anything to put
/// in them.
fn stage(
    state: &StateDir,
    id: &str,
    files: &mut FileSetup,
    parent: Option<&LiveSession>,
) -> Result<[Option<Staging>; 2]> {
    let unusable = |cause| home::unusable(&state.home.staging, cause);
    let is_needed = !files.lent.is_empty()
        || files
            .rules
            .grants()
            .iter()
            .any(|(_, grant)| grant.is_writable());
    let staging = is_needed
        .then(|| Staging::create(&state.home, id))
        .transpose()?;
    let lent_dir = (!files.lent.is_empty())
        .then(|| Staging::create(&state.home, &format!("{id}-lent")))
        .transpose()?;
    let open = |made: &Option<Staging>| {
        made.as_ref()
            .map(|made| made.open_dir().map(Arc::new))
            .transpose()
            .map_err(unusable)
    };
    (files.staging, files.lent_dir) = (open(&staging)?, open(&lent_dir)?);
    if let Some((parent, lent_dir)) = parent.zip(files.lent_dir.as_ref()) {
        parent
            .share_staged(&files.lent, lent_dir)
            .map_err(unusable)?;
    }
    Ok([staging, lent_dir])
}

/// Puts off making the staging directory until the first write. `None` unless the guest can write
/// only to its private directories. Most such guests never do, and nothing there outlasts them.
fn stage_later(state: &Arc<StateDir>, id: &str, rules: &FileRules) -> Option<Stager> {
    if rules.can_change_real_files() || !rules.grants().iter().any(|(_, grant)| grant.is_writable())
    {
        return None;
    }
    // `kept` ties the directory to the closure's life, since dropping a `Staging` deletes it.
    let (state, id, kept) = (state.clone(), id.to_owned(), Mutex::new(None));
    Some(Arc::new(move || {
        let made = Staging::create(&state.home, &id)
            .map_err(|error| io::Error::other(error.to_string()))?;
        kept.lock().insert(made).open_dir()
    }))
}

/// Finishes or undoes the interrupted commits that touch these grants. No guest may see a directory
/// that a dead process left half committed.
async fn recover_directories(
    state: &Arc<StateDir>,
    rules: &FileRules,
) -> Result<Vec<commit::Recovery>> {
    // The journal is almost always empty, and then this costs no thread.
    if rules.grants().is_empty() || home::names_in(&state.home.journal)?.is_empty() {
        return Ok(Vec::new());
    }
    let (state, roots) = (
        state.clone(),
        rules
            .outermost_roots()
            .into_iter()
            .map(str::to_owned)
            .collect(),
    );
    machine::blocking(move || commit::recover_overlapping(&state, &roots, &Default::default()))
        .await
}

/// Checks the labels that an embedder or the operator has given.
pub(crate) fn parse_labels(labels: &[String]) -> Result<Vec<String>> {
    let parse = |label: &String| {
        parse_label(label).map_err(|invalid| {
            Error::new(
                ErrorKind::Input,
                format!("`{}` {}", text::inert(label), invalid.problem),
            )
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
    if task
        .trigger
        .as_ref()
        .is_some_and(|trigger| trigger.len() > MAX_TRIGGER_BYTES)
    {
        return Err(
            Error::new(ErrorKind::Input, "the trigger is longer than 4KiB")
                .with_help("give a short name, or an id to look up"),
        );
    }
    Ok(())
}

/// The guest's variables: those that the policy grants, and a placeholder for each token that asks
/// for one. A placeholder is fixed text, and never the secret.
fn environment(policy: &Policy) -> Result<Vec<(String, String)>> {
    let grants = policy.grants();
    let value = |name: &str, value: &EnvValue| match value {
        EnvValue::Literal(text) => Ok(text.clone()),
        EnvValue::Inherited { from } => std::env::var(from).map_err(|_| {
            Error::new(
                ErrorKind::Policy,
                format!(
                    "env.{name} comes from the variable {from}, which is not set, or is not text"
                ),
            )
            .with_help(format!("export {from} before you run wasmhost"))
        }),
    };
    let granted = grants
        .env
        .iter()
        .map(|(name, source)| Ok((name.clone(), value(name, source)?)));
    let placeholders = grants
        .tokens
        .values()
        .filter_map(|token| Some(Ok((token.placeholder.clone()?, PLACEHOLDER.to_owned()))));
    let mut variables: Vec<(String, String)> =
        granted.chain(placeholders).collect::<Result<_>>()?;
    // AWS's libraries send nothing without keys and a region.
    for token in grants.tokens.values() {
        let Some(Cloud::Aws(aws)) = token.cloud() else {
            continue;
        };
        let keys = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"].map(|name| (name, PLACEHOLDER));
        let regions = (aws.region.iter())
            .flat_map(|region| ["AWS_REGION", "AWS_DEFAULT_REGION"].map(|name| (name, &**region)));
        for (name, value) in keys.into_iter().chain(regions) {
            if variables.iter().all(|(taken, _)| taken != name) {
                variables.push((name.to_owned(), value.to_owned()));
            }
        }
    }
    Ok(variables)
}
