//! The policy of wasmhost: parsed once into types, then consulted by pure functions.
//!
//! Nothing here does I/O or knows of wasmtime, so a decision can be tested, and repeated, by
//! itself. This crate is a part of `wasmhost`, and only what that re-exports is a stable API.
//!
//! Each table of a policy has a module that reads it through `reader`. `grants` puts the tables
//! together, and decides on requests, tools and sub-tasks. Files are decided by `FileRules`, which
//! needs the real paths that only the caller can look up.

// What `wasmhost` re-exports turns this back on.
#![allow(missing_docs)]

mod approval;
mod commands;
mod denial;
mod env;
mod error;
mod files;
mod flow;
mod grants;
mod http;
mod limits;
mod narrowing;
mod packages;
mod reader;
mod servers;
mod settings;
pub mod text;
mod tokens;
mod tools;
pub mod units;

pub use self::http::{
    ApprovedAddr, Branches, CONNECTION_HEADERS, Endpoint, Origin, Reach, RequestLine, Scheme,
    as_cgi_reads_it, is_credential,
};
pub use approval::Asking;
pub use commands::{Command, MAX_COMMANDS};
pub use denial::{Denial, Told};
pub use env::EnvValue;
pub use error::{Error, ErrorKind, Result, describe_io};
pub use files::{
    Attempt, DirGrant, EntryKind, FileRules, GitEntry, GitPart, Intent, MAX_NAME_BYTES,
    MAX_PATH_BYTES, OfferedNames, PACKAGE_MOUNTS, PortableRules, Reserved, SCRATCH_ROOT,
    TEMP_PREFIX, could_be_real, fits, fold, fold_characters, is_branch_name, is_history_ref,
    is_scratch, is_within, join, looks_absolute, relative, split,
};
pub use flow::{Mark, parse_label};
pub use grants::{
    Grants, Permit, Policy, PolicyText, RuleOrigin, Surroundings, Used, Warning, describe_install,
    value_to_toml,
};
pub use limits::{Limit, Limits};
pub use narrowing::NotStarted;
pub use packages::{MAX_REQUIREMENTS, PackageSettings, Registry, Requirement};
pub use reader::Invalid;
pub use servers::{HostProgram, Server, ServerVariable, Transport};
pub use settings::{CommitMode, Payloads};
pub use tokens::{Aws, Cloud, GithubApp, Mint, Oauth, TokenGrant, TokenSource, parse_scope_part};
pub use tools::{Conditions, parse_tool_name};

#[cfg(test)]
#[path = "../../../tests/support/seeded.rs"]
mod testing;
