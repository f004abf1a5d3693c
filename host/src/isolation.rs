//! Whether guests run in a confined process, and which of its protections are in force.

use std::{fmt, str::FromStr, time::Duration};
use wasmhost_outside::machine::variable;
use wasmhost_policy::{
    Denial, Error, ErrorKind, Invalid, Result, text,
    units::{parse_duration, parse_size},
};
use wasmhost_protocol::confinement::{Confinement, Protection};

/// Names a cgroup of version 2 that wasmhost may rearrange.
pub(crate) const CGROUP_VARIABLE: &str = "WASMHOST_CGROUP";
/// Lets a virtual machine be emulated in software, where there is no KVM.
pub(crate) const EMULATE_VARIABLE: &str = "WASMHOST_MICROVM_EMULATE";
const MODES: &str = "give off, auto, required, gvisor or microvm";

/// Where guests run. See [`HostBuilder::isolation`](crate::HostBuilder::isolation).
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Isolation {
    /// In this process, with the WebAssembly sandbox as the only wall.
    Off,
    /// Each in a worker process, with the protections that this system has.
    /// A missing one is a warning.
    Auto,
    /// As `Auto`, but a session is refused unless it has every [`Protection`] of a worker except the
    /// cgroup.
    Required,
    /// Each in a worker under gVisor's `runsc`, so that its system calls do not reach this kernel.
    Gvisor,
    /// Each in a worker in a fresh virtual machine, under QEMU with KVM.
    Microvm,
}

/// A kernel of the guest's own.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum WallKind {
    Gvisor,
    Microvm { is_emulated: bool },
}

/// The cause of each error that says that a wall cannot be had.
#[derive(Debug, thiserror::Error)]
#[error("no weaker wall takes its place")]
pub(crate) struct NoWall;

impl NoWall {
    pub(crate) fn caused(error: &Error) -> bool {
        std::error::Error::source(error).is_some_and(|cause| cause.is::<Self>())
    }
}

impl WallKind {
    pub(crate) fn of(mode: Isolation) -> Option<Self> {
        match mode {
            Isolation::Off | Isolation::Auto | Isolation::Required => None,
            Isolation::Gvisor => Some(Self::Gvisor),
            Isolation::Microvm => Some(Self::Microvm {
                is_emulated: std::env::var_os(EMULATE_VARIABLE).is_some_and(|it| it == "1"),
            }),
        }
    }

    pub(crate) fn lacking(self, what: &str, help: impl Into<String>) -> Error {
        let message = format!("refused to run without the {self} wall: {what}");
        (Error::new(ErrorKind::NotInstalled, message).with_help(help)).caused_by(NoWall)
    }

    /// For one that is installed, and did not start.
    pub(crate) fn help(self) -> &'static str {
        match self {
            Self::Gvisor => {
                "runsc needs user namespaces and ptrace, which Docker allows with --privileged, and room under each `ulimit`"
            }
            Self::Microvm { .. } => "run `wasmhost isolation prepare microvm` again",
        }
    }

    fn protection(self) -> Protection {
        match self {
            Self::Gvisor => Protection::Gvisor,
            Self::Microvm { .. } => Protection::Microvm,
        }
    }
}

impl fmt::Display for WallKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.protection().fmt(f)
    }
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
    pub(crate) wall: Option<WallKind>,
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
                    .map_err(|_| Invalid::new("is not a mode", MODES))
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
        let all = Protection::OF_A_WORKER
            .into_iter()
            .filter(|protection| mode == Isolation::Required && *protection != Protection::Cgroup);
        let wall = WallKind::of(mode);
        // Nothing of the host's is behind a wall, for Landlock to guard.
        let behind_a_wall = wall.into_iter().flat_map(|wall| {
            [
                wall.protection(),
                Protection::Seccomp,
                Protection::NoNewPrivs,
            ]
        });
        let time = variable("WASMHOST_COMPILE_TIME", parse_duration)?;
        let memory = variable("WASMHOST_COMPILE_MEMORY", parse_size)?;
        let (compile_time, compile_bytes) = self.compile_limits.unwrap_or((
            time.unwrap_or(Duration::from_secs(300)),
            memory.unwrap_or(4 << 30),
        ));
        Ok(Settings {
            is_on: mode != Isolation::Off,
            wall,
            is_for_one_session: self.is_for_one_session,
            required: all.chain(behind_a_wall).chain(self.required).collect(),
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
        let wanted = Protection::all().filter(|protection| {
            self.is_on && Protection::OF_A_WORKER.contains(protection)
                || self.required.contains(protection)
        });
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
            let missing = Protection::all().filter(|protection| {
                is_listed(protection) && !confinement.in_force.contains(protection)
            });
            let missing = Vec::from_iter(missing.map(|protection| {
                let why = confinement.missing.get(&protection);
                format!(
                    "{protection} ({})",
                    why.map_or("this kind of isolation has none", |why| why)
                )
            }));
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
            let is_expected = match has_worker {
                true => self.wall.is_none() && *protection != Protection::Cgroup,
                false => *protection == Protection::Process,
            };
            is_expected && confinement.missing.contains_key(protection)
        });
        if let Some(why) = confinement.missing.get(&Protection::Kvm) {
            return Ok(Some(format!("{why}; unset {EMULATE_VARIABLE}")));
        }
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
            "gvisor" => Ok(Self::Gvisor),
            "microvm" => Ok(Self::Microvm),
            _ => Err(Error::new(
                ErrorKind::Input,
                format!("`{}` is not a kind of isolation", text::inert(name)),
            )
            .with_help(MODES)),
        }
    }
}
