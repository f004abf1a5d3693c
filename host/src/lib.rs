//! Run untrusted WebAssembly with only what one policy grants, and a signed log of every host call.
//!
//! ```no_run
//! use wasmhost::{Host, Policy, Task};
//!
//! # async fn example() -> wasmhost::Result<()> {
//! let host = Host::new()?; // one for each process
//! let program = host.load("tool.wasm").await?; // compiled once
//! let policy = Policy::load("task.toml")?;
//! let report = host.run(Task::new(&program, &policy).args(["a"]).trigger("schedule:nightly")).await?;
//!
//! println!("{}: {}", report.outcome, String::from_utf8_lossy(&report.stdout));
//! for denial in &report.denials {
//!     println!("{denial}");
//! }
//! # Ok(()) }
//! ```
//!
//! Each session gets a fresh store. Its guest has clocks, randomness and its standard streams, and
//! no file, variable, URL or secret that the [`Policy`] does not grant. Its file changes are
//! applied all together or not at all ([`Changes`]), and its [`AuditLog`] shows what it did.
//!
//! # Tracing
//!
//! Work is reported to [`tracing`] in the spans `load`, `session`, and within that `request`,
//! `tool` and `commit`. Each denial, each ending and each wait of over a second is an event at
//! level `INFO`. None of them carries a secret.

mod assets;
mod check;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod describe;
#[cfg(all(any(test, fuzzing), feature = "cli", target_os = "linux"))]
#[doc(hidden)]
pub mod fuzzing;
mod host;
mod installation;
mod isolation;
mod output;
mod policy;
mod program;
mod report;
mod runtime;
mod session;
#[cfg_attr(not(target_os = "linux"), path = "worker/unsupported.rs")]
mod worker;

pub use check::Check;
pub use host::{Host, HostBuilder};
#[doc(hidden)]
pub use installation::{installed_as, packaged_as};
pub use isolation::Isolation;
pub use output::Output;
pub use policy::Policy;
pub use program::{Language, Program};
pub use report::Report;
pub use session::{DirEntry, Interrupter, Session, Step, Task};
pub use wasmhost_outside::{
    audit::{AuditKey, AuditLog, SessionSummary},
    commit::{Changes, Recovery},
    oversight::{Approver, Question},
    tokens::{Claims, TokenProvider, TokenRequest, TokenVerifier},
    tools::Tool,
};
pub use wasmhost_policy::{Denial, Error, ErrorKind, Limit, Result, RuleOrigin, Warning};
pub use wasmhost_protocol::{
    call::Function,
    confinement::{Confinement, Protection},
    record::{Answer, QuestionKind},
    report::{Change, ChangeKind, Commit, EntryType, Outcome, Usage},
};

#[cfg(not(unix))]
compile_error!("wasmhost runs on Linux and macOS; on Windows, build it inside WSL");
