//! The operator's machine: the files and variables that they name, the settings of git, pip
//! and npm, and its limits.

pub mod files;
pub mod git;
pub mod package_managers;
pub mod real_path;
pub mod ulimits;

use wasmhost_policy::{Error, ErrorKind, Invalid, Result};

/// Runs `work` off the executor, in the caller's span. It finishes even if the future is dropped.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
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

/// The account that this process runs as, for a log. Under `sudo`, it tells of the one before too.
pub fn user() -> String {
    let id = uzers::get_effective_uid();
    let name = uzers::get_effective_username().unwrap_or_else(|| "unnamed".into());
    let before = std::env::var("SUDO_USER").map(|it| format!(", through sudo from {it}"));
    format!("{} ({id}){}", name.display(), before.unwrap_or_default())
}

/// The environment variable `name`, parsed. An empty one counts as not set.
pub fn variable<T>(
    name: &str,
    parse: impl FnOnce(&str) -> Result<T, Invalid>,
) -> Result<Option<T>> {
    let value = std::env::var_os(name).filter(|value| !value.is_empty());
    let parsed = value
        .map(|value| parse(&value.to_string_lossy()))
        .transpose();
    parsed.map_err(|invalid| {
        Error::new(
            ErrorKind::Input,
            format!("the value of {name} is not valid"),
        )
        .with_help(&invalid.help)
        .caused_by(invalid)
    })
}
