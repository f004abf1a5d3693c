//! The protections that stand around a worker, as it reports them.

use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, fmt, str::FromStr};
use wasmhost_policy::{Error, ErrorKind, Result, text};

/// One part of the wall around a guest that has escaped the WebAssembly sandbox.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[warn(missing_docs)]
pub enum Protection {
    /// A process of its own, with no variable, secret or key, which dies with this one.
    Process,
    /// It can read only its grants, and write only its staging directory.
    Landlock,
    /// It has no sockets, cannot run programs, and cannot trace or signal other processes.
    Seccomp,
    /// It cannot gain privileges.
    NoNewPrivs,
    /// Its memory, descriptors and file sizes are capped.
    Rlimits,
    /// All memory that the kernel spends on it is capped too.
    Cgroup,
    /// Its system calls go to gVisor's kernel, and it has no directory of the host.
    Gvisor,
    /// It is in a virtual machine of its own, which has no disk and no network.
    Microvm,
    /// The processor keeps that machine apart, and not an emulator.
    Kvm,
}

/// What stood around a session's guest.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
#[warn(missing_docs)]
pub struct Confinement {
    /// What was really in force. Empty if the guest ran in this process, or never started.
    pub in_force: Vec<Protection>,
    /// What was wanted and is not there, and why.
    pub missing: BTreeMap<Protection, String>,
}

#[warn(missing_docs)]
impl Protection {
    #[doc(hidden)]
    pub const OF_A_WORKER: [Self; 6] = [
        Self::Process,
        Self::Landlock,
        Self::Seccomp,
        Self::NoNewPrivs,
        Self::Rlimits,
        Self::Cgroup,
    ];

    #[doc(hidden)]
    pub fn all() -> impl Iterator<Item = Self> {
        Self::OF_A_WORKER
            .into_iter()
            .chain([Self::Gvisor, Self::Microvm, Self::Kvm])
    }
}

/// As the report names it.
impl fmt::Display for Protection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl FromStr for Protection {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let wanted = name.trim().to_ascii_lowercase().replace('-', "_");
        Self::all()
            .find(|protection| protection.to_string() == wanted)
            .ok_or_else(|| {
                Error::new(
                    ErrorKind::Input,
                    format!("`{}` is not a protection", text::inert(name)),
                )
                .with_help(format!(
                    "give one of {}",
                    Vec::from_iter(Self::all().map(|protection| protection.to_string())).join(", ")
                ))
            })
    }
}
