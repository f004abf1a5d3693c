//! Opening a policy's directories, and finding the real paths that no grant may reach.

use crate::{
    command::trusted_files_of,
    home::Home,
    machine::{
        files,
        git::UserSettings,
        package_managers,
        real_path::{trace, with_links},
    },
    oversight::Approver,
    tokens::{aws_paths, revoking_programs},
};
use cap_std::{ambient_authority, fs::Dir};
use std::{
    fs, io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
};
use wasmhost_policy::{
    Cloud, DirGrant, Error, ErrorKind, FileRules, Grants, Intent, Policy, Reserved, Result,
    is_within, join,
};
use wasmhost_protocol::{entry::Identity, nofollow, seam::FileSetup};

/// Where a process's environment and memory can be read, tokens and all.
const PROC: &str = "/proc";

/// What a host or a task keeps from its guests, beside what the policy names.
#[derive(Default, Clone)]
pub struct GuardedPaths {
    /// No guest may change these, even inside a writable grant.
    pub protected: Vec<PathBuf>,
    /// These do not exist for a guest.
    pub hidden: Vec<PathBuf>,
    /// What each of these would guard without naming it is guarded under any policy.
    pub ceilings: Vec<Policy>,
}

impl GuardedPaths {
    /// Adds the files that `grants` was read from, takes its secrets from, or has the host run.
    fn add_sources_of(&mut self, grants: &Grants) {
        let secrets = grants
            .tokens
            .values()
            .flat_map(|token| token.source.inputs().files);
        self.hidden.extend(secrets.flat_map(with_later_versions));
        if grants
            .tokens
            .values()
            .any(|token| matches!(token.cloud(), Some(Cloud::Aws(_))))
        {
            let (files, programs) = aws_paths();
            self.hidden
                .extend(files.iter().flat_map(|file| with_later_versions(file)));
            self.protected.extend(programs);
        }
        let programs = grants.host_programs().flat_map(|it| trusted_files_of(&it));
        let commands = grants.commands().iter().map(|command| command.path.clone());
        self.protected
            .extend(grants.files.iter().cloned().chain(programs).chain(commands));
    }
}

/// What to hide for the secret at `path`. Kubernetes puts each new version in a new directory, such as
/// `..2026_01_01`, and points `..data` there. So the whole of such a volume is hidden too.
fn with_later_versions(path: &Path) -> Vec<PathBuf> {
    let real = path.canonicalize().unwrap_or_default();
    let is_a_version = |dir: &&Path| {
        dir.file_name()
            .is_some_and(|name| name.as_encoded_bytes().starts_with(b".."))
            && dir.with_file_name("..data").is_symlink()
    };
    let volume = match real.as_os_str().is_empty() {
        // It may come with a later version.
        true => path.ancestors().find(|dir| dir.join("..data").is_symlink()),
        false => real.ancestors().find(is_a_version).and_then(Path::parent),
    };
    [path]
        .into_iter()
        .chain(volume)
        .map(Path::to_owned)
        .collect()
}

/// Opens the granted directories, with rules that also guard whatever would be authority in a later
/// run: wasmhost's state, tokens' files, the policy, the operator's programs and what git obeys.
pub fn open(
    grants: &Grants,
    home: &Home,
    guarded: &GuardedPaths,
    approver: Option<&Approver>,
) -> Result<FileSetup> {
    if grants.dirs.is_empty() {
        return Ok(FileSetup::default());
    }
    let mut reserved = Reserved::default();
    let mut real_grants = Vec::new();
    for grant in &grants.dirs {
        let real = fs::canonicalize(&grant.path).map_err(|cause| unopened(&grant.path, cause))?;
        let real = real
            .into_os_string()
            .into_string()
            .map_err(|_| unopened(&grant.path, io::Error::other("its real path is not UTF-8")))?;
        // Whoever replaced a link on the way would choose what the next run is granted.
        trace(&grant.path, &mut reserved.protected);
        real_grants.push((real, grant.clone()));
    }

    let ceilings = guarded.ceilings.iter().map(Policy::grants);
    let policies = ceilings.clone().chain([grants]);
    let mut with_sources = guarded.clone();
    policies
        .clone()
        .for_each(|it| with_sources.add_sources_of(it));
    let GuardedPaths {
        protected,
        mut hidden,
        ..
    } = with_sources;
    hidden.push(PROC.into());
    let holds_a_grant = |top: &Path| {
        fs::canonicalize(top).is_ok_and(|top| {
            real_grants
                .iter()
                .any(|(root, _)| is_within(root, &top.to_string_lossy()))
        })
    };
    let can_write = grants.dirs.iter().any(DirGrant::is_writable);
    let mut for_packages = Vec::new();
    // Once a machine uses packages, another policy's resolver could run what this guest writes.
    if policies.clone().any(|it| it.packages.is_some()) || (can_write && home.packages.exists()) {
        for_packages = package_managers::trusted_files(holds_a_grant);
    }
    for packages in policies.filter_map(|it| it.packages.as_ref()) {
        hidden.extend(package_managers::settings_files());
        for_packages.extend(packages.lock.clone());
    }
    // The default state directory holds keys too, even while another one is in use.
    for home in Home::platform().iter().chain([home]) {
        // Someone may keep their work inside $WASMHOST_HOME, and then only our own parts of it are
        // hidden.
        hidden.extend(home.tops.iter().filter(|top| !holds_a_grant(top)).cloned());
        hidden.extend(home.parts().map(Path::to_owned));
    }
    // By identity as well as by path, which finds a hidden entry under another name.
    let identities = hidden
        .iter()
        .filter_map(|path| fs::metadata(path).ok())
        .map(|metadata| Identity(metadata.dev(), metadata.ino()))
        .collect();
    reserved.hidden = hidden
        .iter()
        .map(|path| trace(path, &mut reserved.protected))
        .collect();

    let settings = ["SSL_CERT_FILE", "SSL_CERT_DIR"]
        .into_iter()
        .filter_map(std::env::var_os)
        .filter(|path| !path.is_empty())
        .map(PathBuf::from);
    let programs = (approver.and_then(Approver::program).into_iter())
        .flat_map(|command| command.trusted_files())
        .chain(std::env::current_exe());
    // A waiting revocation runs its program later, whichever policy it came from.
    let programs = programs.chain(if can_write {
        revoking_programs(home)?
    } else {
        Vec::new()
    });
    reserved.protected.extend(with_links(
        protected
            .into_iter()
            .chain(programs)
            .chain(for_packages)
            .chain(settings),
    ));

    reserve_link_targets(&real_grants, &mut reserved);
    let mut obeyed = obeyed_by_git(&real_grants);
    for ceiling in ceilings {
        let placed = ceiling
            .dirs
            .iter()
            .map(|grant| (trace(&grant.path, &mut reserved.protected), grant.clone()));
        let placed = Vec::from_iter(placed);
        reserve_link_targets(&placed, &mut reserved);
        if can_write {
            obeyed.extend(obeyed_by_git(&placed));
        }
    }
    let rules = FileRules::new(real_grants, &reserved).obeying(&obeyed);
    let roots = open_roots(&rules)?;
    Ok(FileSetup {
        rules: Arc::new(rules),
        roots,
        hidden: identities,
        ..FileSetup::default()
    })
}

/// Where a name that the policy guards is a link, such as `.env` to `config/dev.env`, guards its
/// target too.
fn reserve_link_targets(grants: &[(String, DirGrant)], reserved: &mut Reserved) {
    for (root, grant) in grants {
        let mut links = Vec::new();
        let mut elsewhere = |name: &str, place: &Path| {
            let real = trace(place, &mut links);
            (real != join(root, name) && !grants.iter().any(|(root, _)| is_within(root, &real)))
                .then_some(real)
        };
        let place = |name: &str| Path::new(root).join(name);
        reserved.hidden.extend(
            grant
                .named_hidden()
                .filter_map(|name| elsewhere(name, &place(name))),
        );
        reserved.protected.extend(
            grant
                .named_protected()
                .filter_map(|name| elsewhere(name, &place(name))),
        );
        reserved.protected.extend(links);
    }
}

/// What git obeys by the user's settings, and by those of each repository that holds a writable
/// grant.
fn obeyed_by_git(grants: &[(String, DirGrant)]) -> Vec<String> {
    let mut writable = grants
        .iter()
        .filter(|(_, grant)| grant.is_writable())
        .peekable();
    if writable.peek().is_none() {
        return Vec::new();
    }
    let settings = UserSettings::read();
    let repositories = writable.flat_map(|(root, _)| settings.repositories_around(root.as_ref()));
    with_links(
        repositories
            .flat_map(|repository| repository.obeyed())
            .chain(settings.obeyed()),
    )
}

/// Checks every grant, but returns only the outermost, through which the others are reached.
fn open_roots(rules: &FileRules) -> Result<Vec<(String, Arc<Dir>)>> {
    let top = Dir::open_ambient_dir("/", ambient_authority())
        .map_err(|cause| unopened("/".as_ref(), cause))?;
    let outermost = rules.outermost_roots();
    let mut roots: Vec<(String, Arc<Dir>)> = Vec::new();
    for (root, grant) in rules.grants() {
        let dir = nofollow::descend(&top, root).map_err(|cause| unopened(&grant.path, cause))?;
        if let Err(denial) = rules.decide_visible(None, root, true, Intent::Read) {
            let message = format!(
                "the directory {} cannot be granted: {}",
                grant.path.display(),
                denial.reason
            );
            return Err(Error::new(ErrorKind::Policy, message)
                .with_help("grant another directory, or stop hiding this one"));
        }
        if outermost.contains(&root.as_str()) && roots.iter().all(|(known, _)| known != root) {
            roots.push((root.clone(), Arc::new(dir)));
        }
    }
    Ok(roots)
}

fn unopened(path: &Path, cause: io::Error) -> Error {
    let help = match cause.kind() {
        io::ErrorKind::NotADirectory => {
            "a [[dir]] grants a directory; for one file, grant its directory with hide = [\"*\", \
             \"!NAME\"]"
        }
        _ => "create it, or correct `path`; a relative one starts at the policy file",
    };
    files::with_likely_name(
        Error::io(ErrorKind::Policy, "open the granted directory", path, cause).with_help(help),
        path,
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_that_has_yet_to_come_hides_its_volume_and_no_other_directory() {
        let dir = tempfile::tempdir().unwrap();
        let (volume, secret) = (dir.path(), dir.path().join("token"));
        assert_eq!(with_later_versions(&secret), [&*secret]);
        std::os::unix::fs::symlink("..1", volume.join("..data")).unwrap();
        assert_eq!(with_later_versions(&secret), [&*secret, volume]);
    }
}
