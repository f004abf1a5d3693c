//! A kernel of the guest's own around a worker: gVisor's, or a virtual machine's.
//!
//! A wall is a program that runs this executable with nothing but its socket. No directory of the
//! host is behind it, so the worker asks the host for each file. `gvisor` and `qemu` say how to start
//! one, `executable` what it takes to run this program there, and `prepare` fetches what they need.

mod executable;
mod gvisor;
mod initramfs;
#[cfg(feature = "cli")]
mod prepare;
mod qemu;
#[cfg(test)]
#[cfg(feature = "cli")]
mod tests;

use crate::isolation::WallKind;
#[cfg(feature = "cli")]
pub(crate) use prepare::prepare as prepare_wall;
use std::{
    io,
    path::{Path, PathBuf},
    process::Command,
};
use tempfile::TempDir;
use wasmhost_outside::{command, home::Home, worker::Handing};
use wasmhost_policy::Result;
use wasmhost_protocol::confinement::{Confinement, Protection};

/// What a wall may take, on top of its worker's memory.
pub(super) const OWN_BYTES: u64 = 512 << 20;

pub(super) enum Wall {
    Gvisor(gvisor::Gvisor),
    Microvm(qemu::Qemu),
}

/// What one wall is started for.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Purpose {
    /// `session` or `compiler`.
    pub(super) role: &'static str,
    pub(super) memory_bytes: u64,
}

impl Purpose {
    pub(super) fn session(memory_bytes: u64) -> Self {
        Self {
            role: "session",
            memory_bytes,
        }
    }
}

impl Wall {
    /// Fails, and says what to install, if it cannot be had.
    pub(super) fn open(kind: WallKind, home: &Home) -> Result<Self> {
        let dir = prepared_dir(home);
        let opened = match kind {
            WallKind::Gvisor => gvisor::Gvisor::open(&dir, home.containers()?).map(Self::Gvisor),
            WallKind::Microvm { is_emulated } => {
                qemu::Qemu::open(&dir, is_emulated).map(Self::Microvm)
            }
        };
        opened.map_err(|Lack { what, help }| kind.lacking(&what, help))
    }

    /// The command that starts one, whose stdin is to be the socket. The directory has to be kept
    /// until that has ended.
    pub(super) fn command(&self, purpose: Purpose) -> io::Result<(Command, Option<TempDir>)> {
        match self {
            Self::Gvisor(gvisor) => gvisor.command(purpose).map(|(it, dir)| (it, Some(dir))),
            Self::Microvm(qemu) => Ok((qemu.command(purpose)?, None)),
        }
    }

    pub(super) fn handing(&self) -> Handing {
        match self {
            Self::Gvisor(_) => Handing::OnlyCode,
            Self::Microvm(_) => Handing::None,
        }
    }

    /// Whether its memory is fixed when it starts.
    pub(super) fn is_sized(&self) -> bool {
        matches!(self, Self::Microvm(_))
    }

    /// Adds what the worker cannot know to what it has said of itself. `cgroup` says why the wall is
    /// in none.
    pub(super) fn account_for(&self, confinement: &mut Confinement, cgroup: Result<(), String>) {
        let mut note = |protection, held: Result<(), String>| {
            confinement.in_force.retain(|it| *it != protection);
            confinement.missing.remove(&protection);
            match held {
                Ok(()) => confinement.in_force.push(protection),
                Err(why) => _ = confinement.missing.insert(protection, why),
            }
        };
        note(Protection::Cgroup, cgroup);
        match self {
            Self::Gvisor(_) => {
                note(Protection::Gvisor, Ok(()));
                note(
                    Protection::Rlimits,
                    Err("gVisor does not cap memory by them".to_owned()),
                );
            }
            Self::Microvm(qemu) => {
                note(Protection::Microvm, Ok(()));
                let emulated =
                    "the machine is emulated in software, which is for tests and no wall";
                note(
                    Protection::Kvm,
                    if qemu.is_emulated {
                        Err(emulated.to_owned())
                    } else {
                        Ok(())
                    },
                );
            }
        }
        confinement.in_force.sort_unstable();
    }
}

/// Each place where the program of a wall could be found, once this machine uses walls. No guest may
/// change those, whatever stands around it.
pub(crate) fn trusted_paths(home: &Home) -> Vec<PathBuf> {
    let programs = (prepared_dir(home).exists() || home.has_had_containers())
        .then_some([gvisor::PROGRAM, qemu::PROGRAM]);
    programs.into_iter().flatten().flat_map(places_of).collect()
}

/// Why a wall cannot be had, and how to get it.
struct Lack {
    what: String,
    help: String,
}

impl From<io::Error> for Lack {
    fn from(cause: io::Error) -> Self {
        Self {
            what: wasmhost_policy::describe_io(&cause),
            help: "it needs /proc, and room under `ulimit -n` and `ulimit -f`".to_owned(),
        }
    }
}

/// Where `prepare` puts things.
fn prepared_dir(home: &Home) -> PathBuf {
    home.built.join("walls")
}

/// The system's `program`, or else the one that `prepare` has unpacked, with the root of that copy.
fn find(program: &str, prepared: &Path) -> Option<(PathBuf, Option<PathBuf>)> {
    let installed = places_of(program).into_iter().find(|place| place.is_file());
    let root = prepared.join(program);
    let unpacked = Some(root.join("usr/bin").join(program)).filter(|path| path.is_file());
    (installed.map(|path| (path, None))).or(unpacked.map(|path| (path, Some(root))))
}

fn places_of(program: &str) -> Vec<PathBuf> {
    let (words, directory) = (&[program.to_owned()], Path::new("/"));
    command::Command { words, directory }.program_places()
}
