//! Black-box tests: real guests, through the command and the library, against servers on loopback.
//!
//! They are one binary because each binary has to link the whole runtime.

mod approval;
mod audit;
mod call;
mod changes;
mod check;
mod commit;
mod confused_deputy;
mod example_tools;
#[cfg(target_os = "linux")]
mod faults;
mod files;
mod flow;
mod formats;
mod gate;
mod guarded_files;
mod guest_api;
mod help;
mod host_tools;
mod http;
#[cfg(target_os = "linux")]
mod isolation;
mod library;
mod limits;
mod link_check;
mod mcp;
mod minted_tokens;
mod policy;
mod programs;
mod prompt;
mod revocation;
mod runtimes;
mod script_sandbox;
mod scripts;
#[cfg(target_os = "linux")]
mod soak;
mod steps;
mod streams;
mod subtask_files;
mod subtasks;
mod suggest;
mod support;
mod tls;
mod tokens;
mod tool_authors;
mod vault;
mod versus_stock;
