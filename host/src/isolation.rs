//! Whether guests run in a confined process, and which of its protections are in force.

use std::{str::FromStr, time::Duration};
use wasmhost_outside::machine::variable;
use wasmhost_policy::{
    Denial, Error, ErrorKind, Invalid, Result, text,
    units::{parse_duration, parse_size},
};
use wasmhost_protocol::confinement::{Confinement, Protection};

/// Names a cgroup of version 2 that wasmhost may rearrange.
pub(crate) const CGROUP_VARIABLE: &str = "WASMHOST_CGROUP";

/// Where guests run. See [`HostBuilder::isolation`](crate::HostBuilder::isolation).
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Isolation {
    /// In this process, with the WebAssembly sandbox as the only wall.
    Off,
    /// Each in a worker process, with the protections that this system has.
    /// A missing one is a warning.
    Auto,
    /// As `Auto`, but a session is refused unless it has every [`Protection`] except the cgroup.
    Required,
}

/// What a builder has been told. The environment fills in the rest.
#[derive(Default)]
pub(crate) struct Choices {
    pub(crate) mode: Option<Isolation>,
    /// The mode to use if neither the builder nor `$WASMHOST_ISOLATION` names one.
    pub(crate) fallback: Option<Isolation>,
    pub(crate) is_for_one_session: bool,
    pub(crate) required: Vec<Protection>,
    pub(crate) compile_limits: Option<(Duration, u64)>,
}

/// The choices, with the environment's values and the defaults filled in.
#[cfg_attr(
    not(target_os = "linux"),
    expect(dead_code, reason = "only workers have limits on compiling")
)]
#[derive(Clone)]
pub(crate) struct Settings {
    /// Workers are wanted. On a system other than Linux there are none all the same.
    pub(crate) is_on: bool,
    /// The host will run only one session, so no worker is kept ready for another.
    pub(crate) is_for_one_session: bool,
    /// A session that would lack one of these is refused.
    pub(crate) required: Vec<Protection>,
    pub(crate) compile_time: Duration,
    pub(crate) compile_bytes: u64,
}

impl Choices {
    /// Fails if a variable that it reads has a value that makes no sense.
    pub(crate) fn resolve(self) -> Result<Settings> {
        let from_env = || {
            variable("WASMHOST_ISOLATION", |text| {
                text.parse()
                    .map_err(|_| Invalid::new("is not a mode", "give off, auto or required"))
            })
        };
        // Every protection needs a worker, so to require one turns isolation on.
        let implied = if self.required.is_empty() {
            Isolation::Off
        } else {
            Isolation::Auto
        };
        let mode = self
            .mode
            .map_or_else(from_env, |mode| Ok(Some(mode)))?
            .or(self.fallback)
            .unwrap_or(implied);
        // Most shells have no cgroup to give, so that one has to be required by name.
        let all = Protection::ALL
            .into_iter()
            .filter(|protection| mode == Isolation::Required && *protection != Protection::Cgroup);
        let time = variable("WASMHOST_COMPILE_TIME", parse_duration)?;
        let memory = variable("WASMHOST_COMPILE_MEMORY", parse_size)?;
        let (compile_time, compile_bytes) = self.compile_limits.unwrap_or((
            time.unwrap_or(Duration::from_secs(300)),
            memory.unwrap_or(4 << 30),
        ));
        Ok(Settings {
            is_on: mode != Isolation::Off,
            is_for_one_session: self.is_for_one_session,
            required: all.chain(self.required).collect(),
            compile_time,
            compile_bytes,
        })
    }
}

/// The cgroup that the operator has named for workers, if any.
pub(crate) fn given_cgroup() -> Option<std::ffi::OsString> {
    std::env::var_os(CGROUP_VARIABLE).filter(|path| !path.is_empty())
}

impl Settings {
    /// What to report for a guest that runs in this process: each protection that was wanted is
    /// missing. Empty if none was wanted.
    pub(crate) fn without_a_worker(&self) -> Confinement {
        let why = if self.is_on {
            "only Linux has it"
        } else {
            "isolation is off"
        };
        let wanted = Protection::ALL
            .into_iter()
            .filter(|protection| self.is_on || self.required.contains(protection));
        let mut confinement = Confinement::default();
        confinement
            .missing
            .extend(wanted.map(|protection| (protection, why.to_owned())));
        confinement
    }

    /// Refuses a confinement that lacks a required protection. Otherwise it returns a warning if
    /// something is missing that most systems have, or that the operator has set up.
    pub(crate) fn judge(&self, confinement: &Confinement) -> Result<Option<String>, Denial> {
        let list = |is_listed: &dyn Fn(&Protection) -> bool| {
            let missing = confinement
                .missing
                .iter()
                .filter(|(protection, _)| is_listed(protection));
            let missing: Vec<_> = missing
                .map(|(protection, why)| format!("{protection} ({why})"))
                .collect();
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
            if has_worker {
                *protection != Protection::Cgroup
            } else {
                *protection == Protection::Process
            }
        });
        let warning = lacking.map(|lacking| {
            format!(
                "the guest ran without {lacking}; set WASMHOST_ISOLATION to `required` to refuse \
                 that, or to `off`"
            )
        });
        Ok(warning.or_else(|| {
            let why = confinement
                .missing
                .get(&Protection::Cgroup)
                .filter(|_| given_cgroup().is_some())?;
            Some(format!(
                "the guest ran without cgroup ({why}); correct {CGROUP_VARIABLE}, or unset it"
            ))
        }))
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
