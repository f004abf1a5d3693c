//! The system calls that a worker keeps. Every other one fails as if the kernel lacked it, so that
//! libraries fall back.

use libc::c_long;
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule,
};
use std::collections::BTreeMap;

#[rustfmt::skip]
const ALWAYS: &[c_long] = &[
    // Descriptors that it has. With no `sendmsg`, it cannot pass one on.
    libc::SYS_read, libc::SYS_write, libc::SYS_readv, libc::SYS_writev, libc::SYS_pread64, libc::SYS_pwrite64,
    libc::SYS_lseek, libc::SYS_close, libc::SYS_recvmsg, libc::SYS_recvfrom, libc::SYS_sendto,
    // Memory.
    libc::SYS_brk, libc::SYS_mmap, libc::SYS_munmap, libc::SYS_mremap, libc::SYS_mprotect, libc::SYS_madvise,
    libc::SYS_membarrier,
    // Waiting, time and randomness.
    libc::SYS_futex, libc::SYS_sched_yield, libc::SYS_ppoll, libc::SYS_clock_gettime, libc::SYS_clock_getres,
    libc::SYS_clock_nanosleep, libc::SYS_getrandom, libc::SYS_restart_syscall,
    // Its own traps, and its end.
    libc::SYS_rt_sigaction, libc::SYS_rt_sigprocmask, libc::SYS_rt_sigreturn, libc::SYS_sigaltstack,
    libc::SYS_getpid, libc::SYS_gettid, libc::SYS_exit, libc::SYS_exit_group,
];

/// For the staged files and the async runtime. Landlock, not this filter, limits which files.
#[rustfmt::skip]
const FOR_SESSIONS: &[c_long] = &[
    libc::SYS_fstat, libc::SYS_newfstatat, libc::SYS_statx, libc::SYS_getdents64, libc::SYS_readlinkat,
    libc::SYS_faccessat, libc::SYS_faccessat2, libc::SYS_ftruncate, libc::SYS_unlinkat, libc::SYS_renameat2,
    libc::SYS_epoll_ctl, libc::SYS_epoll_pwait,
    #[cfg(not(target_arch = "riscv64"))] RENAMEAT,
    #[cfg(target_arch = "x86_64")] libc::SYS_epoll_wait,
];

/// The number of `renameat`, which the `libc` crate leaves out for some targets that have it.
#[cfg(not(target_arch = "riscv64"))]
const RENAMEAT: c_long = if cfg!(target_arch = "x86_64") {
    264
} else {
    38
};

const FOR_THREADS: &[c_long] = &[
    libc::SYS_set_robust_list,
    libc::SYS_rseq,
    libc::SYS_sched_getaffinity,
];

/// Installs the filter on this thread and any that it starts. A compiler may have threads, and no
/// files at all.
pub(super) fn apply(is_compiler: bool) -> Result<(), seccompiler::Error> {
    let plain = ALWAYS.iter().chain(if is_compiler {
        FOR_THREADS
    } else {
        FOR_SESSIONS
    });
    let mut rules: BTreeMap<_, _> = plain.map(|call| (*call, Vec::new())).collect();
    if is_compiler {
        // Threads only, and no new process. `clone3` stays refused because a filter cannot read its
        // flags, and the C library then falls back to `clone`.
        rules.insert(
            libc::SYS_clone,
            vec![masked(0, libc::CLONE_THREAD, libc::CLONE_THREAD)?],
        );
    } else {
        // No `O_TRUNC`: an older Landlock would let a file that is only readable be emptied. And no
        // access mode 3, which asks for neither reading nor writing, so no Landlock looks at it.
        let modes = [libc::O_RDONLY, libc::O_WRONLY, libc::O_RDWR]
            .map(|mode| masked(2, libc::O_TRUNC | 3, mode));
        rules.insert(
            libc::SYS_openat,
            modes.into_iter().collect::<Result<_, _>>()?,
        );
        // Not `F_SETOWN` and its kin, which send signals, nor locks and leases.
        let commands = [
            libc::F_GETFD,
            libc::F_SETFD,
            libc::F_GETFL,
            libc::F_DUPFD_CLOEXEC,
        ];
        rules.insert(
            libc::SYS_fcntl,
            commands
                .into_iter()
                .map(|command| masked(1, -1, command))
                .collect::<Result<_, _>>()?,
        );
    }
    let refusal = SeccompAction::Errno(libc::ENOSYS as u32);
    let filter = SeccompFilter::new(
        rules,
        refusal,
        SeccompAction::Allow,
        std::env::consts::ARCH.try_into()?,
    )?;
    seccompiler::apply_filter(&BpfProgram::try_from(filter)?)
}

/// A rule that matches where the bits `mask` of the argument with that index equal `value`.
fn masked(argument: u8, mask: i32, value: i32) -> Result<SeccompRule, BackendError> {
    let comparison = SeccompCmpOp::MaskedEq((mask as u32).into());
    SeccompRule::new(vec![SeccompCondition::new(
        argument,
        SeccompCmpArgLen::Dword,
        comparison,
        (value as u32).into(),
    )?])
}
