//! What a policy comes to on this machine: what is missing, and what a grant exposes. No secret is
//! read.

use super::{git_history, git_hooks};
use crate::{installation, policy::Policy};
use rustix::fs::{Access, AtFlags, CWD, accessat};
use std::{
    collections::VecDeque,
    fs,
    path::{Path, PathBuf},
};
use wasmhost_outside::{
    command, command::Command, home, home::Home, machine::ulimits, mounts, packages::Lock,
};
use wasmhost_policy::{
    Cloud, Endpoint, EnvValue, Error, FileRules, Grants, Result, Warning, join, text::count,
};

/// How many names are looked at in each grant. The search takes the shallowest first.
const MAX_ENTRIES: usize = 200_000;
/// How many paths one warning names.
const MAX_NAMED: usize = 8;
/// Other people's packages, whose test certificates would drown the rest.
const NOT_SEARCHED: [&str; 5] = [
    "node_modules",
    "site-packages",
    ".git",
    "__pycache__",
    ".cargo",
];
const CREDENTIAL_NAMES: [&str; 21] = [
    ".env",
    ".envrc",
    ".ssh",
    ".aws",
    ".azure",
    ".gnupg",
    ".kube",
    ".docker",
    ".netrc",
    ".npmrc",
    ".pypirc",
    ".pgpass",
    ".git-credentials",
    ".vault-token",
    "credentials",
    "credentials.json",
    "credentials.toml",
    "id_rsa",
    "id_dsa",
    "id_ecdsa",
    "id_ed25519",
];
const CREDENTIAL_ENDINGS: [&str; 8] = [
    ".pem", ".key", ".p12", ".pfx", ".jks", ".kdbx", ".tfstate", ".env",
];
/// A file such as `.env.example` holds no real secret.
const SAMPLE_ENDINGS: [&str; 4] = [".example", ".sample", ".template", ".dist"];

/// Warns of what would stop a session on this machine, and of what its grants expose. It blocks.
pub(super) fn inspect(policy: &Policy, home: &Home) -> Vec<Warning> {
    let mut warnings = [
        ulimits::warnings(&policy.grants().limits),
        missing_sources(policy.grants()),
    ]
    .concat();
    if let Some(packages) = &policy.grants().packages {
        let locked = |file: &PathBuf| Lock::load(file)?.part_for(packages);
        let failure = packages.lock.as_ref().and_then(|file| locked(file).err());
        warnings.extend(failure.as_ref().map(from_error));
    }
    warnings.extend(require_writable(home).as_ref().err().map(from_error));
    match mounts::open(policy.grants(), home, &Default::default(), None) {
        Ok(files) => {
            warnings.extend(
                (0..files.rules.grants().len())
                    .flat_map(|route| exposed_credentials(&files.rules, route)),
            );
            warnings.extend(commands_in_grants(policy.grants(), &files.rules));
            warnings.extend(environment_in_grant(&files.rules));
            warnings.extend(git_hooks::writable_files_of_hooks(&files.rules));
            warnings.extend(git_history::guarded_files_in_history(&files.rules));
        }
        Err(error) => warnings.push(from_error(&error)),
    }
    warnings
}

/// The warning for an error that a session would fail to start with.
pub(crate) fn from_error(error: &Error) -> Warning {
    unusable(
        error.to_string().lines().next().unwrap_or_default(),
        error.help().unwrap_or_default(),
    )
}

/// Checks the directories that a session has to write. The cache is not one: it can do without.
fn require_writable(home: &Home) -> Result<()> {
    [&home.sessions, &home.staging, &home.journal]
        .into_iter()
        .try_for_each(|dir| {
            accessat(CWD, dir, Access::WRITE_OK, AtFlags::EACCESS)
                .map_err(|errno| home::unusable(dir, errno.into()))
        })
}

fn unusable(message: impl Into<String>, help: impl Into<String>) -> Warning {
    Warning::new("unusable", message, help)
}

/// Warns of each variable, file or program that the policy relies on, and that is not there.
fn missing_sources(grants: &Grants) -> Vec<Warning> {
    let unset = |what: String, variable: &str| {
        std::env::var_os(variable).is_none().then(|| {
            unusable(
                format!("{what} comes from the variable {variable}, which is not set"),
                format!("export {variable} before you run wasmhost"),
            )
        })
    };
    let mut warnings = Vec::new();
    for (name, value) in &grants.env {
        if let EnvValue::Inherited { from } = value {
            warnings.extend(unset(format!("env.{name}"), from));
        }
    }
    for (name, token) in &grants.tokens {
        let inputs = token.source.inputs();
        warnings.extend(
            inputs
                .variables
                .iter()
                .filter_map(|variable| unset(format!("token `{name}`"), variable)),
        );
        for path in inputs.files.iter().filter(|path| !path.exists()) {
            warnings.push(unusable(
                format!(
                    "token `{name}` comes from {}, which does not exist",
                    path.display()
                ),
                "correct its path",
            ));
        }
        // A server such as MinIO is its own STS.
        let sts = ["AWS_ENDPOINT_URL_STS", "AWS_ENDPOINT_URL"]
            .into_iter()
            .find_map(|it| std::env::var(it).ok());
        if let (Some(Cloud::Aws(_)), Some(Ok(sts))) =
            (token.cloud(), sts.as_deref().map(Endpoint::parse))
        {
            let rules = grants
                .http
                .iter()
                .filter(|rule| rule.sends_in_a_post(name, &sts));
            warnings
                .extend(rules.map(|rule| Warning::mints_credentials(name, rule, "its own STS")));
        }
        for (words, directory) in token.commands() {
            if !(Command { words, directory })
                .program_places()
                .iter()
                .any(|place| place.is_file())
            {
                warnings.push(unusable(
                    format!(
                        "token `{name}` needs the program {}, which cannot be found",
                        words[0]
                    ),
                    "install it, or give its path; a relative one starts at the policy file",
                ));
            }
        }
    }
    warnings
}

/// Goes by names alone. `route` is the index of the grant to search.
fn exposed_credentials(rules: &FileRules, route: usize) -> Vec<Warning> {
    let (root, grant) = &rules.grants()[route];
    // In a grant such as `~/.ssh` everything is suspect, and hiding some names would not help.
    let is_a_store = root
        .split('/')
        .any(|name| name.starts_with('.') && is_credential(name));
    let (mut found, mut seen) = (Vec::from_iter(is_a_store.then(|| grant.mount.clone())), 0);
    let mut pending = VecDeque::from_iter((!is_a_store).then(|| root.clone()));
    while let Some(dir) = pending.pop_front().filter(|_| seen < MAX_ENTRIES) {
        for entry in fs::read_dir(&dir).into_iter().flatten().flatten() {
            seen += 1;
            let (Ok(name), Ok(kind)) = (entry.file_name().into_string(), entry.file_type()) else {
                continue;
            };
            let path = join(&dir, &name);
            // An inner grant is looked through in its own turn.
            if rules.hides_entry(&path, kind.is_dir()) || rules.root_of(&path) != Some(root) {
                continue;
            }
            // A directory counts only with a dot, as `.aws` has.
            // One named `credentials` is searched.
            if is_credential(&name) && (name.starts_with('.') || !kind.is_dir()) {
                found.push(rules.guest_path(Some(route), &path));
            } else if kind.is_dir() && !NOT_SEARCHED.contains(&&*name) {
                pending.push_back(path);
            }
        }
    }
    found.sort_unstable();
    let more = found
        .len()
        .checked_sub(MAX_NAMED)
        .filter(|more| *more > 0)
        .map(|more| format!(" and {more} more"));
    found.truncate(MAX_NAMED);
    let mut names: Vec<&str> = found
        .iter()
        .filter_map(|path| path.rsplit('/').next())
        .collect();
    names.sort_unstable();
    names.dedup();
    let visible = (!found.is_empty()).then(|| {
        let help = if is_a_store {
            "grant another directory".to_owned()
        } else {
            format!(
                "add hide = {} to the [[dir]] for {}",
                serde_json::json!(names),
                grant.mount
            )
        };
        Warning::new(
            "credentials",
            format!(
                "the guest can read what looks like credentials: {}{}",
                found.join(", "),
                more.unwrap_or_default()
            ),
            help,
        )
    });
    let unfinished = (seen >= MAX_ENTRIES).then(|| {
        Warning::new(
            "credentials",
            format!(
                "{} was searched for credentials only as far as its first {}",
                grant.mount,
                count(seen, "name")
            ),
            "grant a smaller directory",
        )
    });
    visible.into_iter().chain(unfinished).collect()
}

fn is_credential(name: &str) -> bool {
    let name = name.to_lowercase();
    let ends_in = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
    CREDENTIAL_NAMES.contains(&&*name)
        || ends_in(&CREDENTIAL_ENDINGS)
        || (name.starts_with(".env.") && !ends_in(&SAMPLE_ENDINGS))
}

/// Warns of a token's or a server's command that runs in or from a writable directory. The program itself is
/// protected, but there is no telling what it loads from beside it.
fn commands_in_grants(grants: &Grants, rules: &FileRules) -> Vec<Warning> {
    let exposed = grants.host_programs().filter_map(|program| {
        let files = command::trusted_files_of(&program).into_iter();
        let beside = files
            .filter(|file| file.is_file())
            .filter_map(|file| Some(file.parent()?.to_owned()));
        Some((
            program.owner,
            beside
                .chain([program.directory.to_owned()])
                .find(|dir| is_writable(rules, dir))?,
        ))
    });
    let mut exposed = Vec::from_iter(exposed);
    exposed.dedup_by(|a, b| a.0 == b.0);
    let warn = |(owner, dir): (String, PathBuf)| {
        Warning::new(
            "command-in-grant",
            format!(
                "the guest can write in {}, where a command of {owner} may look for code or settings",
                dir.components().as_path().display()
            ),
            "keep the policy and its programs outside the writable grants, or set its `directory`",
        )
    };
    exposed.into_iter().map(warn).collect()
}

/// The same for wasmhost's own Python or Node package.
fn environment_in_grant(rules: &FileRules) -> Option<Warning> {
    let dir = installation::environment().filter(|dir| is_writable(rules, dir))?;
    Some(Warning::new(
        "command-in-grant",
        format!(
            "the guest can write in {}, where code is loaded from when wasmhost starts",
            dir.display()
        ),
        "install wasmhost outside the writable grants, or list its .venv or node_modules under `protect`",
    ))
}

fn is_writable(rules: &FileRules, dir: &Path) -> bool {
    let real = fs::canonicalize(dir)
        .ok()
        .and_then(|real| real.into_os_string().into_string().ok());
    real.is_some_and(|real| {
        rules
            .decide_write(None, &join(&real, "module"), false)
            .is_ok()
    })
}
