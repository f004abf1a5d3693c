//! The seam as it travels over a worker's socket.
//!
//! `message` has all that can be said, and `frame` turns it into bytes. A worker is given its
//! `Provision`s, confines itself, answers `Ready`, and is told to `Start`. It then asks and tells
//! until it has `Finished`. The host treats all that a worker sends as hostile.

pub mod frame;
pub mod message;
