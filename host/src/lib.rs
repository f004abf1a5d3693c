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
//! Each session gets a fresh store. Its guest has clocks, randomness and its standard streams, and no
//! file, variable, URL or secret that the [`Policy`] does not grant. Its file changes are applied all
//! together or not at all ([`Changes`]), and its [`AuditLog`] shows what it did.
//!
//! # Tracing
//!
//! Work is reported to [`tracing`] in the spans `load`, `session`, and within that `request`, `tool` and `commit`.
//! Each denial and each ending is an event at level `INFO`. None of them carries a secret.

#[cfg(not(unix))]
compile_error!("wasmhost runs on Linux and macOS; on Windows, build it inside WSL");

mod approval;
mod assets;
mod audit;
mod budget;
mod call;
mod check;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod command;
mod commit;
mod control;
mod digest;
mod entry;
mod error;
mod files;
mod fs;
#[cfg(all(any(test, fuzzing), target_os = "linux"))]
#[doc(hidden)]
pub mod fuzzing;
mod gate;
mod home;
mod host;
mod isolation;
mod keyfile;
mod labels;
mod net;
mod nofollow;
mod oversight;
mod pause;
mod policy;
mod program;
mod report;
mod runtime;
mod seam;
mod secrets;
mod session;
#[cfg(test)]
mod testing;
mod text;
mod tokens;
mod tools;
#[cfg_attr(not(target_os = "linux"), path = "worker/unsupported.rs")]
mod worker;

pub use approval::{Answer, Approver, Question, QuestionKind};
pub use audit::{AuditKey, AuditLog, SessionSummary};
pub use call::Function;
pub use check::Check;
pub use commit::{Changes, Recovery};
pub use error::{Error, ErrorKind, Result};
pub use host::{Host, HostBuilder};
pub use isolation::{Confinement, Isolation, Protection};
pub use policy::{Denial, Limit, Policy, Warning};
pub use program::{Language, Program};
pub use report::{Change, ChangeKind, Commit, EntryType, Outcome, Report, Usage};
pub use session::{Session, Step, Task};
pub use tokens::{Claims, TokenProvider, TokenRequest, TokenVerifier};
pub use tools::Tool;

/// Runs `work` off the executor, in the caller's span. It finishes even if the future is dropped.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let span = tracing::Span::current();
    match tokio::task::spawn_blocking(move || span.in_scope(work))
        .await
        .map_err(tokio::task::JoinError::try_into_panic)
    {
        Ok(value) => value,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and is about to drop this future.
        Err(Err(_)) => std::future::pending().await,
    }
}
