//! What runs in a worker: a `session` or the `compiler`. Each locks itself in with `confine` and
//! `seccomp` before it reads anything of a guest. In a virtual `machine`, a first process starts it.
//!
//! A worker exits with 70 (`EX_SOFTWARE`) when it cannot go on, as when the host has gone or has
//! sent a message that does not fit.

mod compiler;
mod confine;
mod machine;
mod seccomp;
mod session;

pub use compiler::serve as serve_compiler;
pub use machine::{MODULES, start_worker};
pub use session::{Confined, HostSocket};

/// Ends the process at once. A worker is the embedder's executable, whose exit handlers and
/// destructors must not run here.
#[allow(unsafe_code)]
pub fn exit(status: i32) -> ! {
    // SAFETY: it has no preconditions.
    unsafe { libc::_exit(status) }
}
