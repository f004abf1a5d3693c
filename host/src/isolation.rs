//! Whether guests run in a confined process, and which of its protections are in force.

use crate::{
    Denial, Error, ErrorKind, HostBuilder, Result,
    policy::units::{parse_duration, parse_size},
    text,
};
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, fmt, str::FromStr, time::Duration};

/// Where guests run. See [`HostBuilder::isolation`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Isolation {
    /// In this process, with the WebAssembly sandbox as the only wall.
    Off,
    /// Each in a worker process, with the protections that this system has. A missing one is a warning.
    Auto,
    /// As `Auto`, but a session is refused unless it has every [`Protection`] other than the cgroup.
    Required,
}

/// One part of the wall around a guest that has escaped the WebAssembly sandbox.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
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
}

/// What stood around a session's guest.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Confinement {
    /// What was really in force. Empty if the guest ran in this process, or never started.
    pub in_force: Vec<Protection>,
    /// What was wanted and is not there, and why.
    pub missing: BTreeMap<Protection, String>,
}

/// What a builder has been told. The environment fills in the rest.
#[derive(Default)]
pub(crate) struct Choices {
    mode: Option<Isolation>,
    /// For where neither says.
    pub(crate) fallback: Option<Isolation>,
    pub(crate) is_for_one_session: bool,
    required: Vec<Protection>,
    compile_limits: Option<(Duration, u64)>,
}

#[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only workers have limits on compiling"))]
#[derive(Clone)]
pub(crate) struct Settings {
    pub(crate) is_on: bool,
    /// No worker is kept ready for a next one.
    pub(crate) is_for_one_session: bool,
    pub(crate) required: Vec<Protection>,
    pub(crate) compile_time: Duration,
    pub(crate) compile_bytes: u64,
}

impl HostBuilder {
    /// Runs each guest, and the compiler, in a confined process. The default is `$WASMHOST_ISOLATION`, or else off.
    ///
    /// A worker is this very executable, which wasmhost takes over before its `main`: there is nothing to install,
    /// and nothing for `main` to do. Only Linux has workers.
    pub fn isolation(mut self, isolation: Isolation) -> Self {
        self.isolation.mode = Some(isolation);
        self
    }

    /// Refuses every session that would lack `protection`.
    pub fn require(mut self, protection: Protection) -> Self {
        self.isolation.required.push(protection);
        self
    }

    /// Caps the compiling of one program, where there is [isolation](Self::isolation). The defaults are
    /// `$WASMHOST_COMPILE_TIME` and `$WASMHOST_COMPILE_MEMORY`, or else five minutes and 4 GiB.
    pub fn compile_limits(mut self, time: Duration, memory_bytes: u64) -> Self {
        self.isolation.compile_limits = Some((time, memory_bytes));
        self
    }
}

impl Choices {
    pub(crate) fn resolve(self) -> Result<Settings> {
        let from_env = || {
            variable("WASMHOST_ISOLATION", |text| {
                text.parse().map_err(|_| "give off, auto or required".to_owned())
            })
        };
        let implied = if self.required.is_empty() { Isolation::Off } else { Isolation::Auto };
        let mode =
            self.mode.map_or_else(from_env, |mode| Ok(Some(mode)))?.or(self.fallback).unwrap_or(implied);
        let all = Protection::ALL
            .into_iter()
            .filter(|protection| mode == Isolation::Required && *protection != Protection::Cgroup);
        let time =
            variable("WASMHOST_COMPILE_TIME", |text| parse_duration(text).map_err(|invalid| invalid.help))?;
        let memory =
            variable("WASMHOST_COMPILE_MEMORY", |text| parse_size(text).map_err(|invalid| invalid.help))?;
        let (compile_time, compile_bytes) = self
            .compile_limits
            .unwrap_or((time.unwrap_or(Duration::from_secs(300)), memory.unwrap_or(4 << 30)));
        Ok(Settings {
            is_on: mode != Isolation::Off,
            is_for_one_session: self.is_for_one_session,
            required: all.chain(self.required).collect(),
            compile_time,
            compile_bytes,
        })
    }
}

pub(crate) fn variable<T>(name: &str, parse: impl FnOnce(&str) -> Result<T, String>) -> Result<Option<T>> {
    let value = std::env::var_os(name).filter(|value| !value.is_empty());
    let parsed = value.map(|value| parse(&value.to_string_lossy())).transpose();
    parsed.map_err(|help| {
        Error::new(ErrorKind::Input, format!("the value of {name} is not valid")).with_help(help)
    })
}

impl Settings {
    /// For a guest that runs in this process.
    pub(crate) fn without_a_worker(&self) -> Confinement {
        let why = if self.is_on { "only Linux has it" } else { "isolation is off" };
        let wanted =
            Protection::ALL.into_iter().filter(|protection| self.is_on || self.required.contains(protection));
        Confinement {
            in_force: Vec::new(),
            missing: wanted.map(|protection| (protection, why.to_owned())).collect(),
        }
    }

    /// Returns a warning, if something is missing that most systems have.
    pub(crate) fn judge(&self, confinement: &Confinement) -> Result<Option<String>, Denial> {
        let list = |is_listed: &dyn Fn(&Protection) -> bool| {
            let missing = confinement.missing.iter().filter(|(protection, _)| is_listed(protection));
            let missing: Vec<_> = missing.map(|(protection, why)| format!("{protection} ({why})")).collect();
            (!missing.is_empty()).then(|| missing.join(", "))
        };
        if let Some(lacking) = list(&|protection| self.required.contains(protection)) {
            return Err(Denial::guarded(
                "run the program",
                format!("it lacks a protection that is required: {lacking}"),
            ));
        }
        // With no worker, naming the rest would say nothing more.
        let has_worker = confinement.in_force.contains(&Protection::Process);
        let lacking = list(&|protection| {
            if has_worker { *protection != Protection::Cgroup } else { *protection == Protection::Process }
        });
        Ok(lacking.map(|lacking| format!("the guest ran without {lacking}; set WASMHOST_ISOLATION to `required` to refuse that, or to `off`")))
    }
}

impl Protection {
    const ALL: [Self; 6] =
        [Self::Process, Self::Landlock, Self::Seccomp, Self::NoNewPrivs, Self::Rlimits, Self::Cgroup];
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
        Self::ALL.into_iter().find(|protection| protection.to_string() == wanted).ok_or_else(|| {
            Error::new(ErrorKind::Input, format!("`{}` is not a protection", text::inert(name))).with_help(
                format!("give one of {}", Self::ALL.map(|protection| protection.to_string()).join(", ")),
            )
        })
    }
}

impl FromStr for Isolation {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match &*name.trim().to_ascii_lowercase() {
            "off" => Ok(Self::Off),
            "auto" => Ok(Self::Auto),
            "required" => Ok(Self::Required),
            _ => Err(Error::new(
                ErrorKind::Input,
                format!("`{}` is not a kind of isolation", text::inert(name)),
            )
            .with_help("give off, auto or required")),
        }
    }
}
