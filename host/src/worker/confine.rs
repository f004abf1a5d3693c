//! A worker locking itself in, before it has loaded or parsed anything of a guest's.

use super::seccomp;
use crate::{Confinement, Protection, error::describe_io};
use landlock::{
    ABI, Access, AccessFs, AccessNet, BitFlags, PathBeneath, Ruleset, RulesetAttr, RulesetCreatedAttr,
    RulesetError, RulesetStatus, Scope, make_bitflags,
};
use rustix::{
    process::{Resource, Rlimit, getrlimit, setrlimit},
    thread::CapabilitySet,
};
use std::{
    io,
    os::fd::{BorrowedFd, OwnedFd},
};

/// The newest whose rights have been looked at.
const LANDLOCK: ABI = ABI::V6;
/// The filesystem keeps some 64 open, beside its roots.
const SPARE_DESCRIPTORS: u64 = 256;

/// All that a worker is left with.
#[derive(Default)]
pub(super) struct Cell<'a> {
    pub(super) code: Option<BorrowedFd<'a>>,
    pub(super) listable: Vec<BorrowedFd<'a>>,
    pub(super) readable: Vec<BorrowedFd<'a>>,
    pub(super) staging: Option<BorrowedFd<'a>>,
    pub(super) memory_bytes: u64,
    pub(super) file_bytes: u64,
    pub(super) has_threads: bool,
}

/// `cgroup` is the door of one, or why there is none. It fails where the system has Landlock and that goes wrong.
pub(super) fn confine(cell: &Cell, cgroup: Result<OwnedFd, String>) -> io::Result<Confinement> {
    let described = |result: io::Result<()>| result.map_err(|cause| describe_io(&cause));
    let join = |door: OwnedFd| described(rustix::io::write(door, b"0").map(drop).map_err(Into::into));
    // In this order: each of the last two takes away what those before it need.
    let steps = [
        (Protection::Process, Ok(())),
        (Protection::Cgroup, cgroup.and_then(join)),
        (Protection::Rlimits, described(limit_resources(cell))),
        (Protection::NoNewPrivs, described(rustix::thread::set_no_new_privs(true).map_err(Into::into))),
        (Protection::Landlock, limit_files(cell).map_err(io::Error::other)?),
        (Protection::Seccomp, seccomp::apply(cell.has_threads).map_err(|cause| cause.to_string())),
    ];
    let mut confinement = Confinement::default();
    for (protection, result) in steps {
        match result {
            Ok(()) => confinement.in_force.push(protection),
            Err(why) => _ = confinement.missing.insert(protection, why),
        }
    }
    confinement.in_force.sort_unstable();
    Ok(confinement)
}

fn limit_resources(cell: &Cell) -> io::Result<()> {
    let descriptors = SPARE_DESCRIPTORS + 2 * (cell.listable.len() + cell.readable.len()) as u64;
    // `Data` counts memory that can be written, and not the address space that is reserved around it.
    let limits = [
        (Resource::Core, 0),
        (Resource::Data, cell.memory_bytes),
        (Resource::Fsize, cell.file_bytes),
        (Resource::Nofile, descriptors),
    ];
    for (resource, amount) in limits.into_iter().filter(|(_, amount)| *amount < 1 << 62) {
        let amount = Some(getrlimit(resource).current.map_or(amount, |inherited| inherited.min(amount)));
        setrlimit(resource, Rlimit { current: amount, maximum: amount })?;
    }
    // A worker of root's keeps only what it takes to read other users' files in its grants.
    let none = CapabilitySet::empty();
    let held = rustix::thread::capabilities(None)?.effective;
    let kept = [CapabilitySet::DAC_READ_SEARCH, CapabilitySet::DAC_OVERRIDE]
        .into_iter()
        .find(|wanted| held.contains(*wanted))
        .unwrap_or(none);
    Ok(rustix::thread::set_capabilities(
        None,
        rustix::thread::CapabilitySets { effective: kept, permitted: kept, inheritable: none },
    )?)
}

fn limit_files(cell: &Cell) -> Result<Result<(), String>, RulesetError> {
    // No links, directories or devices: staging holds plain files, and the outside relies on nothing else.
    let staging =
        make_bitflags!(AccessFs::{ReadDir | ReadFile | WriteFile | Truncate | MakeReg | RemoveFile});
    // A sealed file in memory has no path, so it needs no rule and can have none.
    let code = cell.code.filter(|fd| {
        !rustix::fs::fcntl_get_seals(fd).is_ok_and(|seals| seals.contains(rustix::fs::SealFlags::WRITE))
    });
    let rules = (code.iter().map(|fd| (fd, BitFlags::from(AccessFs::ReadFile))))
        .chain(cell.listable.iter().map(|fd| (fd, AccessFs::ReadDir.into())))
        .chain(cell.readable.iter().map(|fd| (fd, AccessFs::ReadDir | AccessFs::ReadFile)))
        .chain(cell.staging.iter().map(|fd| (fd, staging)));
    let status = Ruleset::default()
        .handle_access(AccessFs::from_all(LANDLOCK))?
        .handle_access(AccessNet::from_all(LANDLOCK))?
        .scope(Scope::from_all(LANDLOCK))?
        .create()?
        .add_rules(rules.map(|(fd, access)| Ok::<_, RulesetError>(PathBeneath::new(fd, access))))?
        .restrict_self()?;
    // What an older Landlock lacks (truncating, sockets, signals, ioctls), the seccomp filter refuses.
    Ok(if status.ruleset == RulesetStatus::NotEnforced {
        Err("this kernel lacks it, or has it turned off".to_owned())
    } else {
        Ok(())
    })
}
