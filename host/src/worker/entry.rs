//! Taking a process over before its `main`, so that any program that embeds wasmhost can be its own worker.

#![allow(unsafe_code)]

use rustix::process::{self, Signal};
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

/// Holds the role and the parent's pid. It is in no environment but a worker's own.
pub(super) const VARIABLE: &str = "WASMHOST_WORKER";

// SAFETY: the loader calls each function in this section once, before `main`. This one takes no arguments, does
// not unwind, and needs only the C library, which is set up by then.
#[unsafe(link_section = ".init_array")]
#[used]
static BEFORE_MAIN: extern "C" fn() = take_over;

extern "C" fn take_over() {
    let Ok(orders) = std::env::var(VARIABLE) else { return };
    let served = std::panic::catch_unwind(|| {
        let (role, parent) = orders.split_once(' ').ok_or(io::ErrorKind::InvalidInput)?;
        let socket = detach(parent)?;
        // Its own constructor may not have run yet.
        aws_lc_rs::init();
        match role {
            "session" => super::inside::serve(socket),
            "compiler" => super::compiler::serve(socket),

            _ => Err(io::ErrorKind::InvalidInput.into()),
        }
    });
    exit(if matches!(served, Ok(Ok(()))) { 0 } else { 70 });
}

/// Runs no destructor of the program that this process would have been.
pub(super) fn exit(status: i32) -> ! {
    // SAFETY: it has no preconditions.
    unsafe { libc::_exit(status) }
}

/// Ties this process to its parent's life, and sheds all that it has inherited but the socket.
fn detach(parent: &str) -> io::Result<UnixStream> {
    process::set_parent_process_death_signal(Some(Signal::KILL))?;
    let is_orphan = process::getppid().is_none_or(|pid| pid.as_raw_pid().to_string() != parent);
    // SAFETY: it has no preconditions.
    let is_privileged = unsafe { libc::getauxval(libc::AT_SECURE) } != 0;
    // Whoever starts a setuid program must not be able to hand it code to run.
    if is_orphan || is_privileged {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    rustix::stdio::dup2_stdout(rustix::stdio::stderr())?;
    // SAFETY: no other thread exists and `main` never runs, so nothing owns these descriptors, reads the
    // environment or expects a signal. Descriptor 0 is the socket that the parent made for this process.
    unsafe {
        if libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) != 0 {
            let open = std::fs::read_dir("/proc/self/fd")?
                .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
            open.filter(|fd| *fd > 2).collect::<Vec<i32>>().into_iter().for_each(|fd| _ = libc::close(fd));
        }
        libc::clearenv();
        // A signal for the whole service is the parent's to act on, and a full file is an error like any other.
        for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGPIPE, libc::SIGXFSZ] {
            libc::signal(signal, libc::SIG_IGN);
        }
        Ok(UnixStream::from_raw_fd(rustix::stdio::stdin().as_raw_fd()))
    }
}

/// The shared library that this code is in, such as a Python module. `None` if it is in the executable.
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
    let Some((ours, _)) =
        ours.zip(executable).filter(|(ours, executable)| ours.dli_fbase != executable.dli_fbase)
    else {
        return Ok(None);
    };
    // SAFETY: `dladdr` gave a C string that lives as long as the library, which this code is in.
    let name = unsafe { std::ffi::CStr::from_ptr(ours.dli_fname) };
    File::open(Path::new(std::ffi::OsStr::from_bytes(name.to_bytes()))).map(Some)
}
