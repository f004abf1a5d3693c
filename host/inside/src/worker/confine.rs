//! A worker locking itself in, before it has loaded or parsed anything of a guest's.

use super::seccomp;
use landlock::{
    ABI, Access, AccessFs, AccessNet, BitFlags, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreatedAttr, RulesetError, RulesetStatus, Scope, make_bitflags,
};
use rustix::{
    process::{Resource, Rlimit, getrlimit, setrlimit},
    thread::CapabilitySet,
};
use std::{
    io,
    os::fd::{BorrowedFd, OwnedFd},
};
use wasmhost_policy::describe_io;
use wasmhost_protocol::confinement::{Confinement, Protection};

/// The newest version of Landlock whose rights have been looked at. An older kernel enforces the
/// part that it knows.
const LANDLOCK: ABI = ABI::V6;
/// Descriptors beside those of the grants. The staged filesystem keeps some 64 open.
const SPARE_DESCRIPTORS: u64 = 256;

/// All that a worker is left with.
#[derive(Default)]
pub(super) struct Allowance<'a> {
    /// Files of compiled code, or directories of them, which it may read.
    pub(super) code: Vec<BorrowedFd<'a>>,
    /// Directories that it may list, but whose files the host has to open for it.
    pub(super) listable: Vec<BorrowedFd<'a>>,
    pub(super) readable: Vec<BorrowedFd<'a>>,
    /// The only directory that it may write in.
    pub(super) staging: Option<BorrowedFd<'a>>,
    pub(super) memory_bytes: u64,
    pub(super) address_bytes: Option<u64>,
    /// The size of the largest file that it may write.
    pub(super) file_bytes: u64,
    /// Set for the compiler, which gets threads in place of the system calls for files.
    pub(super) is_compiler: bool,
}

/// Applies each protection that the system has, for good, and returns which hold and why the rest
/// do not. Whether those are enough is for the host to decide.
///
/// `cgroup` is the file by which to join a cgroup, or why there is none. The only error is that the
/// system has Landlock and applying it went wrong.
pub(super) fn confine(
    allowance: &Allowance,
    cgroup: io::Result<OwnedFd>,
) -> io::Result<Confinement> {
    // To a cgroup, process 0 is the one that writes.
    let join = |members: OwnedFd| {
        rustix::io::write(members, b"0")
            .map(drop)
            .map_err(Into::into)
    };
    // In this order: each of the last two takes away what those before it need.
    let steps = [
        (Protection::Process, Ok(())),
        (Protection::Cgroup, cgroup.and_then(join)),
        (Protection::Rlimits, limit_resources(allowance)),
        (
            Protection::NoNewPrivs,
            rustix::thread::set_no_new_privs(true).map_err(Into::into),
        ),
        (
            Protection::Landlock,
            limit_files(allowance).map_err(io::Error::other)?,
        ),
        (
            Protection::Seccomp,
            seccomp::apply(allowance.is_compiler).map_err(io::Error::other),
        ),
    ];
    let mut confinement = Confinement::default();
    for (protection, result) in steps {
        match result {
            Ok(()) => confinement.in_force.push(protection),
            Err(why) => _ = confinement.missing.insert(protection, describe_io(&why)),
        }
    }
    confinement.in_force.sort_unstable();
    Ok(confinement)
}

fn limit_resources(allowance: &Allowance) -> io::Result<()> {
    let descriptors = SPARE_DESCRIPTORS
        + 2 * (allowance.listable.len() + allowance.readable.len() + allowance.code.len()) as u64;
    // `Data` counts memory that can be written, and not the address space that is reserved around a
    // guest's memories.
    let limits = [
        (Resource::As, allowance.address_bytes.unwrap_or(u64::MAX)),
        (Resource::Core, 0),
        (Resource::Data, allowance.memory_bytes),
        (Resource::Fsize, allowance.file_bytes),
        (Resource::Nofile, descriptors),
    ];
    // An amount this large stands for no limit. The others can only lower what was inherited, and
    // set the maximum too, so that the worker cannot raise them again.
    for (resource, amount) in limits.into_iter().filter(|(_, amount)| *amount < 1 << 62) {
        let amount = Some(
            getrlimit(resource)
                .current
                .map_or(amount, |inherited| inherited.min(amount)),
        );
        setrlimit(
            resource,
            Rlimit {
                current: amount,
                maximum: amount,
            },
        )?;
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
        rustix::thread::CapabilitySets {
            effective: kept,
            permitted: kept,
            inheritable: none,
        },
    )?)
}

/// The inner error is that the kernel has no Landlock, which is only reported. The outer one ends
/// the worker.
fn limit_files(allowance: &Allowance) -> Result<io::Result<()>, RulesetError> {
    // No links, directories or devices: staging holds plain files, and the outside relies on
    // nothing else.
    let staging = make_bitflags!(AccessFs::{ReadDir | ReadFile | WriteFile | Truncate | MakeReg | RemoveFile});
    // A sealed file in memory has no path, so it needs no rule and can have none.
    let code = allowance.code.iter().filter(|fd| {
        !rustix::fs::fcntl_get_seals(fd)
            .is_ok_and(|seals| seals.contains(rustix::fs::SealFlags::WRITE))
    });
    let rules = (code.map(|fd| (fd, BitFlags::from(AccessFs::ReadFile))))
        .chain(
            allowance
                .listable
                .iter()
                .map(|fd| (fd, AccessFs::ReadDir.into())),
        )
        .chain(
            allowance
                .readable
                .iter()
                .map(|fd| (fd, AccessFs::ReadDir | AccessFs::ReadFile)),
        )
        .chain(allowance.staging.iter().map(|fd| (fd, staging)));
    let status = Ruleset::default()
        .handle_access(AccessFs::from_all(LANDLOCK))?
        .handle_access(AccessNet::from_all(LANDLOCK))?
        .scope(Scope::from_all(LANDLOCK))?
        .create()?
        .add_rules(rules.map(|(fd, access)| Ok::<_, RulesetError>(PathBeneath::new(fd, access))))?
        .restrict_self()?;
    // What an older Landlock lacks (truncating, sockets, signals, ioctls), the seccomp filter
    // refuses.
    Ok(if status.ruleset == RulesetStatus::NotEnforced {
        Err(io::Error::other(
            "this kernel lacks it, or has it turned off",
        ))
    } else {
        Ok(())
    })
}
