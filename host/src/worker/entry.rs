//! Taking a process over before its `main`.
//!
//! That lets any program that embeds wasmhost be its own worker, with nothing to install.

#![allow(unsafe_code)]

use rustix::{process, process::Signal};
use std::{
    ffi::c_void,
    fs::File,
    io,
    os::{
        fd::{AsRawFd, FromRawFd},
        unix::{ffi::OsStrExt, net::UnixStream},
    },
    path::Path,
};
use wasmhost_inside::worker::exit;

/// Holds the role and the parent's pid. It is in no environment but a worker's own.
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
        let socket = detach(parent)?;
        match role {
            "session" => {
                let confined = wasmhost_inside::worker::Confined::receive(socket)?;
                #[cfg(test)]
                super::escaped::take_over(&confined.host, &confined.start.args, &confined.files);
                confined.run()
            }
            "compiler" => wasmhost_inside::worker::serve_compiler(socket),

            _ => Err(io::ErrorKind::InvalidInput.into()),
        }
    });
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

/// Ties this process to its parent's life, and sheds all that it has inherited but the socket.
fn detach(parent: &str) -> io::Result<UnixStream> {
    process::set_parent_process_death_signal(Some(Signal::KILL))?;
    // The signal does not come for a parent that died before it was asked for.
    let is_orphan = process::getppid().is_none_or(|pid| pid.as_raw_pid().to_string() != parent);
    // SAFETY: it has no preconditions.
    let is_privileged = unsafe { libc::getauxval(libc::AT_SECURE) } != 0;
    // Whoever starts a setuid program must not be able to hand it code to run.
    if is_orphan || is_privileged {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    // Stdout may be the library that was preloaded. Stderr is `/dev/null`.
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
    let object_of = |address: *const c_void| {
        // SAFETY: all zeroes is a valid `Dl_info`, and `dladdr` only writes to it.
        unsafe {
            let mut info: libc::Dl_info = std::mem::zeroed();
            (libc::dladdr(address, &mut info) != 0 && !info.dli_fname.is_null()).then_some(info)
        }
    };
    // SAFETY: it has no preconditions.
    let executable = object_of(unsafe { libc::getauxval(libc::AT_PHDR) } as *const c_void);
    let ours = object_of(std::ptr::from_ref(std::hint::black_box(&BEFORE_MAIN)).cast());
    let Some((ours, _)) = ours
        .zip(executable)
        .filter(|(ours, executable)| ours.dli_fbase != executable.dli_fbase)
    else {
        return Ok(None);
    };
    // SAFETY: `dladdr` gave a C string that lives as long as the library, which this code is in.
    let name = unsafe { std::ffi::CStr::from_ptr(ours.dli_fname) };
    File::open(Path::new(std::ffi::OsStr::from_bytes(name.to_bytes()))).map(Some)
}
