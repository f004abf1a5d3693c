//! What crosses between the inside of wasmhost and its outside, and the records of the log.
//!
//! Both sides depend on this crate, and neither on the other. It holds no secret and knows nothing
//! of wasmtime. This crate is a part of `wasmhost`, and only what that re-exports is a stable API.
//!
//! `seam` is the interface between the two sides, and `wire` is its form on a worker's socket.
//! `control` is the clock and the limits that both obey. `entry` describes files as plain data,
//! `nofollow` is how both open real ones, and `disk` is what the inside can do with those.

// What `wasmhost` re-exports turns this back on.
#![allow(missing_docs)]

pub mod call;
pub mod confinement;
pub mod control;
pub mod digest;
pub mod disk;
pub mod entry;
pub mod nofollow;
pub mod record;
pub mod report;
pub mod seam;
#[cfg(target_os = "linux")]
pub mod wire;
