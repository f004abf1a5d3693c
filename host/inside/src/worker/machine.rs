//! The first process of a virtual machine. It makes the machine's one channel to the host look like
//! the socket that a worker expects.

#![allow(unsafe_code)]

use std::{
    ffi::CStr,
    fs::{self, File},
    io::{self, Read, Write},
    os::{fd::AsRawFd, unix::net::UnixStream},
    thread,
    time::Duration,
};

/// Where the kernel's drivers are, if they are not built in.
pub const MODULES: &str = "/modules";
/// `finit_module` is to decompress the file.
const COMPRESSED: libc::c_int = 4;

/// Returns in a new process, whose stdin is the socket. This one stays to carry its bytes.
pub fn start_worker() -> io::Result<()> {
    if std::process::id() != 1 {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    mount(c"proc", c"/proc")?;
    mount(c"devtmpfs", c"/dev")?;
    load_modules()?;
    let (port, (ours, theirs)) = (open_port()?, UnixStream::pair()?);
    // SAFETY: it has no other thread yet.
    match unsafe { libc::fork() } {
        -1 => return Err(io::Error::last_os_error()),
        0 => return Ok(rustix::stdio::dup2_stdin(theirs)?),
        _ => drop(theirs),
    }
    thread::scope(|scope| {
        scope.spawn(|| {
            // A port reads as ended until the host has said that it is connected.
            while carry(&port, &ours).is_ok() {
                thread::sleep(Duration::from_millis(1));
            }
        });
        _ = carry(&ours, &port);
        // The host ends the machine once it has read the last words of a worker that has finished.
        // Otherwise this exit does, and so tells the host.
        let ended = rustix::process::wait(rustix::process::WaitOptions::empty());
        if matches!(ended, Ok(Some((_, status))) if status.exit_status() == Some(0)) {
            thread::sleep(Duration::MAX);
        }
        super::exit(70)
    })
}

fn mount(kind: &CStr, target: &CStr) -> io::Result<()> {
    // SAFETY: each pointer is to a C string, and these filesystems take no data.
    match unsafe {
        libc::mount(
            kind.as_ptr(),
            target.as_ptr(),
            kind.as_ptr(),
            0,
            std::ptr::null(),
        )
    } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Kernels differ in which needs which, so those that fail are tried again after the rest.
fn load_modules() -> io::Result<()> {
    let mut left = Vec::from_iter(fs::read_dir(MODULES)?.flatten().map(|entry| entry.path()));
    for _ in 0..left.len() {
        left.retain(|path| {
            let flags = if path.extension() == Some("ko".as_ref()) {
                0
            } else {
                COMPRESSED
            };
            // SAFETY: the file is open, and the parameters are a C string.
            File::open(path).is_ok_and(|module| unsafe {
                libc::syscall(
                    libc::SYS_finit_module,
                    module.as_raw_fd(),
                    c"".as_ptr(),
                    flags,
                ) != 0
            })
        });
    }
    Ok(())
}

/// The port appears a moment after its driver, and opens a moment after that.
fn open_port() -> io::Result<File> {
    for _ in 0..5000 {
        let is_port =
            |entry: &fs::DirEntry| entry.file_name().as_encoded_bytes().starts_with(b"vport");
        if let Some(port) = fs::read_dir("/dev")?.flatten().find(is_port)
            && let Ok(port) = File::options().read(true).write(true).open(port.path())
        {
            return Ok(port);
        }
        thread::sleep(Duration::from_millis(2));
    }
    Err(io::Error::other(
        "its kernel has no driver for virtio-mmio or for virtio-console",
    ))
}

fn carry(mut from: impl Read, mut to: impl Write) -> io::Result<()> {
    let mut buffer = vec![0; 64 << 10];
    while let length @ 1.. = from.read(&mut buffer)? {
        to.write_all(&buffer[..length])?;
    }
    Ok(())
}
