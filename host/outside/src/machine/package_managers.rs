//! The files of the operator's pip and npm, which no guest may read or change, and of the tools that
//! build native packages.

use std::{
    env,
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
};
use wasmhost_protocol::digest::Sha256;

const PROGRAMS: [&str; 3] = ["python3", "node", "npm"];
/// Those that the others run, and those of a build.
const OTHER_PROGRAMS: [&str; 5] = ["keyring", "micromamba", "cargo", "rustc", "cc"];
const SYSTEM_DIRS: &str =
    "/bin /sbin /usr/bin /usr/sbin /usr/local/bin /nix/store /run/current-system";
/// What decides the code that those run: in the home directory, and wherever a variable says.
const BUILD_FILES: &str =
    ".condarc .mambarc .conda .mamba .config/conda .config/mamba .cargo .rustup .pydistutils.cfg";
const BUILD_VARIABLES: [&str; 4] = ["CONDARC", "MAMBARC", "CARGO_HOME", "RUSTUP_HOME"];
/// Each names certificates to trust, or directories of wheels.
const TRUSTED_BY_VARIABLE: [&str; 6] = [
    "PIP_CERT",
    "PIP_FIND_LINKS",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "npm_config_cafile",
];

/// Each file that could choose a registry, or hold a login for one. Most do not exist.
pub(crate) fn settings_files() -> Vec<PathBuf> {
    let at_home = [
        ".netrc",
        "_netrc",
        ".npmrc",
        ".pip/pip.conf",
        ".config/pip/pip.conf",
        "Library/Application Support/pip/pip.conf",
    ];
    let home = env::home_dir().unwrap_or_else(|| "/".into());
    let named = env::vars_os().flat_map(|(name, value)| {
        match &*name.to_string_lossy().to_ascii_uppercase() {
            // A device holds nothing, and pip is often pointed at `/dev/null`.
            _ if value.is_empty() || Path::new(&value).starts_with("/dev") => Vec::new(),
            "NETRC"
            | "PIP_CONFIG_FILE"
            | "PIP_CLIENT_CERT"
            | "NPM_CONFIG_USERCONFIG"
            | "NPM_CONFIG_GLOBALCONFIG" => vec![value.into()],
            "XDG_CONFIG_HOME" | "XDG_CONFIG_DIRS" => env::split_paths(&value)
                .map(|dir| dir.join("pip/pip.conf"))
                .collect(),
            _ => Vec::new(),
        }
    });
    let installed = prefixes()
        .into_iter()
        .flat_map(|prefix| ["pip.conf", "etc/npmrc"].map(|name| prefix.join(name)));
    ["/etc/pip.conf", "/etc/xdg/pip/pip.conf", "/etc/npmrc"]
        .into_iter()
        .map(PathBuf::from)
        .chain(at_home.map(|name| home.join(name)))
        .chain(named)
        .chain(installed)
        .collect()
}

/// What decides the code that a resolver runs on the host: each place where its programs could be
/// found, what those load, and their settings. `holds_a_grant` says that a directory cannot be protected whole.
pub(crate) fn trusted_files(holds_a_grant: impl Fn(&Path) -> bool) -> Vec<PathBuf> {
    let user_packages = env::var_os("PYTHONUSERBASE")
        .map(PathBuf::from)
        .into_iter()
        .chain(env::home_dir().map(|home| home.join(".local")))
        .map(|base| base.join("lib"));
    let named = TRUSTED_BY_VARIABLE.into_iter().flat_map(env::var);
    let named = named.flat_map(|value| {
        let words = value.split_whitespace();
        Vec::from_iter(words.map(|word| PathBuf::from(word.trim_start_matches("file://"))))
    });
    let installations = prefixes().into_iter().flat_map(|prefix| {
        if holds_a_grant(&prefix) {
            Vec::from(["lib", "lib64", "pyvenv.cfg"].map(|name| prefix.join(name)))
        } else {
            vec![prefix]
        }
    });
    let at_home = env::home_dir().into_iter();
    let for_builds =
        at_home.flat_map(|home| BUILD_FILES.split(' ').map(move |name| home.join(name)));
    let elsewhere = BUILD_VARIABLES
        .into_iter()
        .flat_map(env::var_os)
        .map(PathBuf::from);
    let configured = env::var_os("XDG_CONFIG_HOME").into_iter();
    let configured =
        configured.flat_map(|dir| ["conda", "mamba"].map(|name| Path::new(&dir).join(name)));
    let for_builds = for_builds.chain(elsewhere).chain(configured);
    PROGRAMS
        .into_iter()
        .chain(OTHER_PROGRAMS)
        .flat_map(places_of)
        .chain(searched_dirs())
        .chain(for_builds.filter(|path| path.is_absolute()))
        .chain(installations)
        .chain(user_packages)
        .chain(settings_files())
        .chain(named.filter(|path| path.is_absolute()))
        .collect()
}

/// Changes whenever the choice of registries may have.
pub(crate) fn fingerprint() -> String {
    let mut variables = Vec::from_iter(env::vars_os().filter(|(name, _)| {
        let name = name.to_string_lossy().to_ascii_uppercase();
        name.starts_with("PIP_") || name.starts_with("NPM_CONFIG_")
    }));
    variables.sort_unstable();
    let files = settings_files().into_iter().filter(|file| file.is_file());
    let contents = Vec::from_iter(files.flat_map(fs::read));
    let mut digest = Sha256::default();
    std::hash::Hash::hash(&(variables, contents), &mut digest);
    digest.hex()
}

/// Those of the operator's options for Node that choose certificates, a proxy or addresses. Others
/// can load code.
pub fn node_options() -> String {
    let is_kept = |option: &&str| {
        ["--use-", "--tls-", "--dns-result-order="]
            .iter()
            .any(|start| option.starts_with(start))
    };
    let options = env::var("NODE_OPTIONS").unwrap_or_default();
    Vec::from_iter(options.split_whitespace().filter(is_kept)).join(" ")
}

/// The `PATH` for a resolver or a build. They run all sorts of programs, and the operator's may have a
/// directory that a guest can write to.
pub fn search_path() -> OsString {
    let path = env::join_paths(searched_dirs()).expect("they were split from one");
    // An empty one would stand for the working directory.
    if path.is_empty() {
        "/dev/null".into()
    } else {
        path
    }
}

/// The system's directories on `PATH`, and those that have one of the programs. Each is protected whole.
fn searched_dirs() -> Vec<PathBuf> {
    let is_needed = |dir: &PathBuf| {
        let mut programs = PROGRAMS.into_iter().chain(OTHER_PROGRAMS);
        SYSTEM_DIRS.split(' ').any(|system| dir.starts_with(system))
            || dir.is_absolute() && programs.any(|name| dir.join(name).is_file())
    };
    let path = env::var_os("PATH").unwrap_or_default();
    env::split_paths(&path).filter(is_needed).collect()
}

fn find(program: &str) -> Option<PathBuf> {
    places_of(program).into_iter().find(|place| place.is_file())
}

fn places_of(program: &str) -> Vec<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    env::split_paths(&path)
        .map(|dir| dir.join(program))
        .collect()
}

/// The directory above the `bin` of each program that would run, as it is named and as it really
/// is. A virtual environment's are two.
fn prefixes() -> Vec<PathBuf> {
    PROGRAMS
        .into_iter()
        .filter_map(find)
        .flat_map(|found| fs::canonicalize(&found).into_iter().chain([found]))
        .filter_map(|program| Some(program.parent()?.parent()?.to_owned()))
        .collect()
}
