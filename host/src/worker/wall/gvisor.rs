//! Starting a worker under gVisor's `runsc`, without root. Its container has this program's own
//! files, read-only, and no network.

use super::{
    Lack, Purpose,
    executable::{self, Executable},
    find,
};
use crate::worker::entry;
use serde_json::json;
use std::{
    fs, io,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};
use tempfile::TempDir;

pub(super) const PROGRAM: &str = "runsc";
/// A bundle that is older than this has done its job, and its host may have been killed.
const BUNDLE_LIFE: Duration = Duration::from_secs(24 * 3600);

pub(in crate::worker) struct Gvisor {
    runsc: PathBuf,
    executable: Executable,
    bundles: PathBuf,
}

impl Gvisor {
    pub(super) fn open(prepared: &Path, bundles: PathBuf) -> Result<Self, Lack> {
        let (runsc, _) = find(PROGRAM, prepared).ok_or_else(|| Lack {
            what: "there is no runsc on PATH".to_owned(),
            help: "install gVisor, such as with `apt-get install runsc`, or run `wasmhost isolation prepare gvisor`".to_owned(),
        })?;
        for bundle in fs::read_dir(&bundles)?.flatten() {
            let made = bundle.metadata().and_then(|it| it.modified());
            if made.is_ok_and(|made| made.elapsed().is_ok_and(|age| age > BUNDLE_LIFE)) {
                _ = fs::remove_dir_all(bundle.path());
            }
        }
        Ok(Self {
            runsc,
            executable: Executable::own()?,
            bundles,
        })
    }

    pub(super) fn command(&self, purpose: Purpose) -> io::Result<(Command, TempDir)> {
        // Its name is the container's, which has to be the only one on the machine.
        let bundle = (tempfile::Builder::new().prefix("wasmhost-").rand_bytes(16))
            .tempdir_in(&self.bundles)?;
        let mut mounts = vec![json!({ "destination": "/proc", "type": "proc", "source": "proc" })];
        for part in &self.executable.parts {
            let (inside, path) = (&part.inside, part.path()?);
            mounts.push(json!({ "destination": inside, "type": "bind", "source": path, "options": ["bind", "ro"] }));
        }
        let mut variables = self.executable.variables.clone();
        variables.push(format!("{}={} 0", entry::VARIABLE, purpose.role));
        let namespaces = ["pid", "network", "ipc", "uts", "mount"].map(|it| json!({ "type": it }));
        // A file of code comes with an owner that means nothing in there.
        let kept = ["CAP_DAC_READ_SEARCH"];
        let process = json!({
            "args": [executable::PROGRAM],
            "env": variables,
            "cwd": "/",
            "user": { "uid": 0, "gid": 0 },
            "capabilities": { "bounding": kept, "effective": kept, "permitted": kept },
        });
        let config = json!({
            "ociVersion": "1.0.0",
            "root": { "path": "root", "readonly": true },
            "mounts": mounts,
            "process": process,
            "linux": { "namespaces": namespaces },
        });
        fs::create_dir(bundle.path().join("root"))?;
        fs::write(bundle.path().join("config.json"), config.to_string())?;
        let mut command = Command::new(&self.runsc);
        command
            .env_clear()
            .args(["--rootless", "--network=none", "--ignore-cgroups", "--root"])
            .arg(bundle.path().join("state"))
            .args(["run", "--bundle"])
            .arg(bundle.path())
            .args(bundle.path().file_name())
            .stdout(std::process::Stdio::null());
        Ok((command, bundle))
    }
}
