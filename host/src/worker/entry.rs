//! Taking a process over before its `main`.
//!
//! That lets any program that embeds wasmhost be its own worker, with nothing to install.

#![allow(unsafe_code)]

use rustix::{process, process::Signal};
use std::{
    ffi::c_void,
    fs::File,
    io::{self, Write},
    os::{
        fd::{AsRawFd, FromRawFd},
        unix::{ffi::OsStrExt, net::UnixStream, process::CommandExt},
    },
    path::{Path, PathBuf},
    process::Command,
};
use wasmhost_inside::worker::exit;

/// Holds the role and the parent's pid, or `machine` for the first process of a virtual machine. It
/// is in no environment but a worker's own.
pub(super) const VARIABLE: &str = "WASMHOST_WORKER";

// SAFETY: the loader calls each function in this section once, before `main`. This one takes no
// arguments, does not unwind, and needs only the C library, which is set up by then.
#[unsafe(link_section = ".init_array")]
#[used]
static BEFORE_MAIN: extern "C" fn() = take_over;

/// Returns at once in any process but a worker. In a worker it never returns.
extern "C" fn take_over() {
    let Ok(orders) = std::env::var(VARIABLE) else {
        return;
    };
    let served = std::panic::catch_unwind(|| {
        let (role, parent) = orders.split_once(' ').ok_or(io::ErrorKind::InvalidInput)?;
        // SAFETY: it has no preconditions.
        if unsafe { libc::getauxval(libc::AT_SECURE) } != 0 {
            // Whoever starts a setuid program must not be able to hand it code to run.
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        let socket = detach(match parent {
            "machine" => wasmhost_inside::worker::start_worker().map(|()| "1")?,
            pid => pid,
        })?;
        match role {
            "session" => {
                let confined = wasmhost_inside::worker::Confined::receive(socket)?;
                #[cfg(test)]
                super::escaped::take_over(&confined.host, &confined.start.args, &confined.files);
                confined.run()
            }
            "compiler" => wasmhost_inside::worker::serve_compiler(socket),
            #[cfg(test)]
            super::escaped::ESCAPED => super::escaped::serve_unconfined(&socket),
            _ => Err(io::ErrorKind::InvalidInput.into()),
        }
    });
    // Only a wall's stderr leads anywhere.
    if let Ok(Err(cause)) = &served {
        _ = writeln!(io::stderr(), "{cause}");
    }
    // The embedder's `main` must never run in a worker. 70 is `EX_SOFTWARE`.
    exit(if matches!(served, Ok(Ok(()))) { 0 } else { 70 });
}

/// Under `ulimit -f`, a write past the limit kills the process, and a guest decides how much is
/// written. This makes it an error like a full disk's, unless the embedder has chosen otherwise.
pub(crate) fn survive_file_size_limit() {
    if process::getrlimit(process::Resource::Fsize)
        .current
        .is_none()
    {
        return;
    }
    // SAFETY: all zeroes is a valid `sigaction`, the first call only writes to it, and ignoring a
    // signal runs no code.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        if libc::sigaction(libc::SIGXFSZ, std::ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_DFL
        {
            libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
        }
    }
}

/// Has a wall's program die with the thread that starts it, as a worker does, start in the cgroup
/// of `members`, and inherit no descriptor but its three streams.
pub(super) fn tie(command: &mut Command, members: Option<File>) {
    let host = process::getpid();
    let most = process::getrlimit(process::Resource::Nofile)
        .current
        .unwrap_or(u64::MAX)
        .min(1 << 20);
    let tie = move || {
        process::set_parent_process_death_signal(Some(Signal::KILL))?;
        if process::getppid() != Some(host) {
            return Err(io::ErrorKind::NotFound.into());
        }
        // SAFETY: it only marks descriptors, in a process that is about to run another program.
        unsafe {
            // Linux has this from 5.11.
            if libc::syscall(
                libc::SYS_close_range,
                3,
                u32::MAX,
                libc::CLOSE_RANGE_CLOEXEC,
            ) != 0
            {
                (3..most as i32)
                    .for_each(|fd| _ = libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC));
            }
        }
        members
            .iter()
            .try_for_each(|mut members| members.write_all(b"0"))
    };
    // SAFETY: it only makes system calls, and takes no lock and no memory.
    unsafe { command.pre_exec(tie) };
}

/// Ties this process to its parent's life, and sheds all that it has inherited but the socket.
fn detach(parent: &str) -> io::Result<UnixStream> {
    process::set_parent_process_death_signal(Some(Signal::KILL))?;
    // The signal does not come for a parent that died before it was asked for.
    if process::Pid::as_raw(process::getppid()).to_string() != parent {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    // Stdout may be the library that was preloaded. Stderr is `/dev/null`, or a wall's.
    rustix::stdio::dup2_stdout(rustix::stdio::stderr())?;
    // SAFETY: no other thread exists and `main` never runs, so nothing owns these descriptors,
    // reads the environment or expects a signal. Descriptor 0 is the socket that the parent
    // made for this process.
    unsafe {
        // Linux has `close_range` only from 5.9. The list is collected before anything is closed,
        // because reading it takes a descriptor too.
        if libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) != 0 {
            let open = std::fs::read_dir("/proc/self/fd")?
                .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
            open.filter(|fd| *fd > 2)
                .collect::<Vec<i32>>()
                .into_iter()
                .for_each(|fd| _ = libc::close(fd));
        }
        libc::clearenv();
        // A signal for the whole service is the parent's to act on, and a full file is an error
        // like any other.
        for signal in [
            libc::SIGINT,
            libc::SIGTERM,
            libc::SIGHUP,
            libc::SIGPIPE,
            libc::SIGXFSZ,
        ] {
            libc::signal(signal, libc::SIG_IGN);
        }
        Ok(UnixStream::from_raw_fd(rustix::stdio::stdin().as_raw_fd()))
    }
}

/// Opens the shared library that this code is in, such as a Python module, which a worker then has
/// to preload. `None` if the code is in the executable.
pub(super) fn own_library() -> io::Result<Option<File>> {
    // SAFETY: it has no preconditions.
    let executable = object_of(unsafe { libc::getauxval(libc::AT_PHDR) } as *const c_void);
    let ours = object_of(std::ptr::from_ref(std::hint::black_box(&BEFORE_MAIN)).cast());
    let library = ours
        .zip(executable)
        .filter(|(ours, executable)| ours.0 != executable.0);
    library.map(|((_, path), _)| File::open(path)).transpose()
}

/// The dynamic loader, under the path that the executable names. `None` if it is static.
pub(super) fn own_loader() -> Option<PathBuf> {
    // SAFETY: it has no preconditions.
    Some(object_of(unsafe { libc::getauxval(libc::AT_BASE) } as *const c_void)?.1)
}

/// Where the loaded file that holds `address` starts, and its path.
fn object_of(address: *const c_void) -> Option<(usize, PathBuf)> {
    // SAFETY: all zeroes is a valid `Dl_info`, and `dladdr` only writes to it. The C string that it
    // gives lives as long as the file is loaded, and this code is running on each that it asks about.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(address, &mut info) != 0 && !info.dli_fname.is_null()).then(|| {
            let name = std::ffi::CStr::from_ptr(info.dli_fname).to_bytes();
            (
                info.dli_fbase as usize,
                Path::new(std::ffi::OsStr::from_bytes(name)).to_owned(),
            )
        })
    }
}
