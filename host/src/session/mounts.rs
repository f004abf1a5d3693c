//! Opening a policy's directories, and finding the real paths that no grant may reach.

use crate::{
    Approver, Error, ErrorKind, Policy, Result,
    command::Command,
    entry::Identity,
    files,
    home::Home,
    nofollow,
    policy::{DirGrant, FileRules, Intent, Reserved, TEMP_PREFIX, TokenGrant, TokenSource, is_within, join},
    seam::FileSetup,
    tokens::revoking_programs,
};
use cap_std::{ambient_authority, fs::Dir};
use std::{
    fs, io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
};

/// Where a process's environment and memory can be read, tokens and all.
const PROC: &str = "/proc";
const MAX_LINKS_FOLLOWED: usize = 40;

/// What a host or a task keeps from its guests, beside what the policy names.
#[derive(Default, Clone)]
pub(crate) struct Kept {
    pub(crate) protected: Vec<PathBuf>,
    pub(crate) hidden: Vec<PathBuf>,
}

pub(crate) fn open(
    policy: &Policy,
    home: &Home,
    kept: &Kept,
    approver: Option<&Approver>,
) -> Result<FileSetup> {
    let grants = policy.grants();
    if grants.dirs.is_empty() {
        return Ok(FileSetup::default());
    }
    let mut reserved = Reserved::default();
    let mut real_grants = Vec::new();
    for grant in &grants.dirs {
        let real = fs::canonicalize(&grant.path).map_err(|cause| unopened(&grant.path, &cause))?;
        let real = real
            .into_os_string()
            .into_string()
            .map_err(|_| unopened(&grant.path, &io::Error::other("its real path is not UTF-8")))?;
        trace(&grant.path, &mut reserved.protected);
        real_grants.push((real, grant.clone()));
    }

    let mut hidden: Vec<PathBuf> = kept.hidden.iter().cloned().chain([PROC.into()]).collect();
    for home in Home::platform().iter().chain([home]) {
        // Someone may keep their work inside $WASMHOST_HOME, and then only our own parts of it are hidden.
        let holds_a_grant = |top: &Path| {
            fs::canonicalize(top)
                .is_ok_and(|top| real_grants.iter().any(|(root, _)| is_within(root, &top.to_string_lossy())))
        };
        hidden.extend(home.tops.iter().filter(|top| !holds_a_grant(top)).cloned());
        hidden.extend(home.parts().map(Path::to_owned));
    }
    hidden.extend(grants.tokens.values().filter_map(|token| match &token.source {
        TokenSource::File(path) => Some(path.clone()),
        _ => None,
    }));
    let identities = hidden
        .iter()
        .filter_map(|path| fs::metadata(path).ok())
        .map(|metadata| Identity(metadata.dev(), metadata.ino()))
        .collect();
    reserved.hidden = hidden.iter().map(|path| trace(path, &mut reserved.protected)).collect();

    let settings = ["SSL_CERT_FILE", "SSL_CERT_DIR"]
        .into_iter()
        .filter_map(std::env::var_os)
        .filter(|path| !path.is_empty())
        .map(PathBuf::from);
    let commands = grants
        .tokens
        .values()
        .flat_map(TokenGrant::commands)
        .map(|(words, directory)| Command { words, directory });
    let programs = commands
        .chain(approver.and_then(Approver::program))
        .flat_map(|command| command.trusted_files())
        .chain(std::env::current_exe());
    let can_write = grants.dirs.iter().any(DirGrant::is_writable);
    let programs = programs.chain(if can_write { revoking_programs(home)? } else { Vec::new() });
    for path in grants.file.iter().chain(&kept.protected).cloned().chain(programs).chain(settings) {
        let real = trace(&path, &mut reserved.protected);
        reserved.protected.push(real);
    }

    reserve_link_targets(&real_grants, &mut reserved);
    let rules = FileRules::new(real_grants, &reserved);
    let roots = open_roots(&rules)?;
    Ok(FileSetup { rules: Arc::new(rules), roots, hidden: identities, ..FileSetup::default() })
}

/// Where a name that the policy guards is a link, such as `.env` to `config/dev.env`, guards its target too.
fn reserve_link_targets(grants: &[(String, DirGrant)], reserved: &mut Reserved) {
    for (root, grant) in grants {
        let mut links = Vec::new();
        let mut elsewhere = |name: &str, place: &Path| {
            let real = trace(place, &mut links);
            (real != join(root, name) && !grants.iter().any(|(root, _)| is_within(root, &real)))
                .then_some(real)
        };
        let place = |name: &str| Path::new(root).join(name);
        reserved.hidden.extend(grant.named_hidden().filter_map(|name| elsewhere(name, &place(name))));
        for name in grant.named_protected() {
            reserved.protected.extend(elsewhere(name, &place(name)));
            let git_dir = Some(place(name)).filter(|_| name == ".git").and_then(|file| read_git_file(&file));
            reserved.protected.extend(git_dir.and_then(|dir| elsewhere(name, &place(&dir))));
        }
        reserved.protected.extend(links);
    }
}

/// The directory that a `.git` file points to, as a worktree's does.
fn read_git_file(path: &Path) -> Option<String> {
    fs::metadata(path).ok().filter(|metadata| metadata.is_file() && metadata.len() < 8192)?;
    Some(fs::read_to_string(path).ok()?.strip_prefix("gitdir:")?.trim().to_owned())
}

fn open_roots(rules: &FileRules) -> Result<Vec<(String, Arc<Dir>)>> {
    let top =
        Dir::open_ambient_dir("/", ambient_authority()).map_err(|cause| unopened("/".as_ref(), &cause))?;
    let outermost = rules.outermost_roots();
    let mut roots: Vec<(String, Arc<Dir>)> = Vec::new();
    for (root, grant) in rules.grants() {
        let dir = nofollow::descend(&top, root).map_err(|cause| unopened(&grant.path, &cause))?;
        if let Err(denial) = rules.decide_visible(None, root, true, Intent::Read) {
            let message =
                format!("the directory {} cannot be granted: {}", grant.path.display(), denial.reason);
            return Err(Error::new(ErrorKind::Policy, message)
                .with_help("grant another directory, or stop hiding this one"));
        }
        if outermost.contains(&root.as_str()) && roots.iter().all(|(known, _)| known != root) {
            roots.push((root.clone(), Arc::new(dir)));
        }
    }
    Ok(roots)
}

fn unopened(path: &Path, cause: &io::Error) -> Error {
    let help = match cause.kind() {
        io::ErrorKind::NotADirectory => {
            "a [[dir]] grants a directory; for one file, grant its directory with hide = [\"*\", \"!NAME\"]"
        }
        _ => "create it, or correct `path`; a relative one starts at the policy file",
    };
    files::with_likely_name(
        Error::io(ErrorKind::Policy, "open the granted directory", path, cause).with_help(help),
        path,
        cause,
    )
}

/// The real path of `path`, which need not exist. Each link on the way is added to `links`, because
/// whoever replaces one decides what the path means next time.
fn trace(path: &Path, links: &mut Vec<String>) -> String {
    let steps =
        |path: &Path| path.components().rev().map(|step| PathBuf::from(step.as_os_str())).collect::<Vec<_>>();
    let mut pending = steps(&std::path::absolute(path).unwrap_or_else(|_| path.to_owned()));
    let (mut real, mut followed) = (PathBuf::new(), 0);
    while let Some(step) = pending.pop() {
        if step == Path::new("..") {
            // Protecting a name inside the directory keeps a link from taking its place.
            links.push(join(&real.to_string_lossy(), TEMP_PREFIX));
            real.pop();
        } else if step != Path::new(".") {
            real.push(step);
            if let Some(target) = fs::read_link(&real).ok().filter(|_| followed < MAX_LINKS_FOLLOWED) {
                links.push(real.to_string_lossy().into_owned());
                followed += 1;
                real.pop();
                pending.extend(steps(&target));
            }
        }
    }
    real.to_string_lossy().into_owned()
}
