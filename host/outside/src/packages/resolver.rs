//! Running the operator's pip or npm, under a driver that keeps it to archives from its registry.
//!
//! The drivers are in `resolvers/`. Each reads a `Request`, and prints one `Said` to a line.

use super::{Progress, buildable::Buildable, lock::Pin, shown, store::Workspace, unusable};
use crate::machine;
use serde::{Deserialize, Serialize};
use std::{fs, path::PathBuf, process::Stdio, time::Duration};
use tokio::io::{AsyncBufReadExt, BufReader};
use wasmhost_policy::{
    Error, ErrorKind, Registry, Result, describe_io,
    units::{exact_duration, parse_duration},
};

const SOURCES: [(&str, &str); 3] = [
    ("resolve.py", include_str!("../../resolvers/resolve.py")),
    (
        "registry_settings.py",
        include_str!("../../resolvers/registry_settings.py"),
    ),
    ("resolve.cjs", include_str!("../../resolvers/resolve.cjs")),
];
const SILENCE_VARIABLE: &str = "WASMHOST_REGISTRY_TIMEOUT";
/// How long a resolver may get nothing from its registry.
const DEFAULT_SILENCE: Duration = Duration::from_secs(120);
/// How much of what a failed resolver printed the operator is shown, from its end.
const LINES_SHOWN: usize = 10;

#[derive(Serialize)]
pub(super) struct Request<'a> {
    /// What to choose versions for.
    pub(super) requirements: &'a [String],
    pub(super) constraints: &'a [String],
    /// These can be had only at their own versions, and are not downloaded.
    pub(super) buildable: &'a [Buildable],
    /// In place of those, exactly what to download.
    pub(super) pins: Vec<&'a Pin>,
    pub(super) min_age_seconds: f64,
    /// An archive that has a directory here is not downloaded.
    pub(super) stored: PathBuf,
    /// Where the others go, each under its `Pin::key`.
    pub(super) downloads: PathBuf,
    pub(super) max_bytes: u64,
}

/// The driver words all of it, and leaves out the registry's address.
#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Said {
    /// Empty to say only that bytes are still arriving.
    Progress(String),
    Packages(Vec<Pin>),
    Refused {
        message: String,
        help: String,
    },
}

/// Dropping the future kills the resolver. What it printed can name the registry, so that goes to
/// the operator alone.
pub(super) async fn run(
    registry: Registry,
    request: &Request<'_>,
    work: &Workspace,
    progress: &Progress,
) -> Result<Vec<Pin>> {
    let silence = machine::variable(SILENCE_VARIABLE, parse_duration)?.unwrap_or(DEFAULT_SILENCE);
    let (manager, words, driver): (_, &[_], _) = match registry {
        Registry::Python => ("pip", &["python3", "-E", "-S", "-B"], "resolve.py"),
        Registry::Npm => ("npm", &["node"], "resolve.cjs"),
    };
    let dir = work.path(manager);
    let prepare = || {
        fs::create_dir_all(&request.downloads)?;
        fs::create_dir_all(&dir)?;
        for (name, source) in SOURCES {
            fs::write(dir.join(name), source)?;
        }
        fs::write(dir.join("request.json"), serde_json::to_vec(request)?)?;
        fs::File::create(dir.join("stderr"))
    };
    let stderr = prepare().map_err(|cause| Error::io(ErrorKind::Host, "write to", &dir, cause))?;
    let mut child = tokio::process::Command::new(words[0])
        .args(&words[1..])
        .arg(dir.join(driver))
        // A version manager obeys files in the directories above, and one could be a guest's grant.
        .current_dir("/")
        .env("PATH", machine::package_managers::search_path())
        .env("TMPDIR", &dir)
        .env_remove("NODE_PATH")
        .env("NODE_OPTIONS", machine::package_managers::node_options())
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(stderr)
        .kill_on_drop(true)
        .spawn()
        .map_err(|cause| {
            unusable(&format!("cannot run {}: {}", words[0], describe_io(&cause))).with_help(
                format!("install it with {manager}, on the machine that runs wasmhost"),
            )
        })?;
    let mut lines = BufReader::new(child.stdout.take().expect("it is piped")).lines();
    let failure = loop {
        let line = match tokio::time::timeout(silence, lines.next_line()).await {
            Ok(Ok(Some(line))) => line,
            Ok(_) => {
                break unusable(&format!("{manager} failed"))
                    .with_help("the operator can see why with `wasmhost packages fetch`");
            }
            Err(_) => {
                let waited = exact_duration(silence);
                break unusable(&format!(
                    "the {registry} registry has sent nothing for {waited}"
                ))
                .with_help(format!(
                    "try again, or have the operator raise {SILENCE_VARIABLE}"
                ));
            }
        };
        match serde_json::from_str(&line) {
            Ok(Said::Packages(pins)) => return Ok(pins),
            Ok(Said::Refused { message, help }) => break unusable(&message).with_help(help),
            Ok(Said::Progress(line)) if !line.is_empty() => (progress.step)(&shown(&line)),
            Ok(Said::Progress(_)) | Err(_) => {}
        }
    };
    let printed = fs::read(dir.join("stderr")).unwrap_or_default();
    let printed = String::from_utf8_lossy(&printed);
    let printed = Vec::from_iter(printed.lines());
    for line in &printed[printed.len().saturating_sub(LINES_SHOWN)..] {
        (progress.for_the_operator)(&format!("{manager}: {}", shown(line)));
    }
    Err(failure)
}
