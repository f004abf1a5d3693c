//! The outside of wasmhost: the network, tokens, tools, packages, approval, the log and the commit.
//!
//! It trusts nothing from the inside, and judges each request and each staged change for itself.
//! This crate is a part of `wasmhost`, and only what that re-exports is a stable API.

// What `wasmhost` re-exports turns this back on.
#![allow(missing_docs)]

pub mod audit;
pub mod command;
pub mod commit;
mod git;
pub mod home;
pub mod machine;
pub mod mounts;
pub mod net;
pub mod otlp;
pub mod oversight;
pub mod packages;
mod secrets;
pub mod tokens;
pub mod tools;
pub mod waiting;
#[cfg(target_os = "linux")]
pub mod worker;

#[cfg(feature = "fuzzing")]
pub mod fuzzing {
    pub use crate::{
        commit::fuzzing::*, git::fuzzing::*, machine::git::fuzzing::*, net::fuzzing::*,
        otlp::fuzzing::*, packages::fuzzing::*, secrets::fuzzing::*, tokens::fuzzing::*,
    };
}

pub use audit::{AuditKey, AuditLog, SessionSummary};
pub use commit::{Changes, Recovery};
pub use oversight::{Approver, Question};
pub use tokens::{Claims, TokenProvider, TokenRequest, TokenVerifier};
pub use tools::Tool;

#[cfg(test)]
#[path = "../../../tests/support/seeded.rs"]
mod testing;
