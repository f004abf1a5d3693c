//! Black-box tests: real guests, through the command and the library, against servers on loopback.
//!
//! They are one binary because each binary has to link the whole runtime.

mod approval;
mod audit;
mod audit_schema;
mod call;
mod changes;
mod check;
mod cloud;
mod commit;
#[cfg(target_os = "linux")]
mod commit_conditions;
mod confused_deputy;
mod depth;
mod evidence;
mod example_tools;
#[cfg(target_os = "linux")]
mod faults;
mod files;
mod first_run;
mod flow;
mod formats;
mod gate;
mod git;
mod guarded_files;
mod guest_api;
mod guest_parsers;
mod help;
mod host_tools;
mod http;
mod installing;
#[cfg(target_os = "linux")]
mod isolation;
mod javascript;
mod library;
mod limits;
mod link_check;
mod links;
#[cfg(target_os = "linux")]
mod machine;
mod mcp;
mod minted_tokens;
mod modes;
#[cfg(target_os = "linux")]
mod native_packages;
mod node_processes;
mod other_servers;
mod outputs;
mod package_guards;
mod package_store;
mod policy;
mod process_guards;
mod processes;
mod programs;
mod prompt;
mod python_packages;
mod python_processes;
mod report_file;
mod review;
mod revocation;
mod runtimes;
mod script_sandbox;
mod scripts;
mod session_files;
#[cfg(target_os = "linux")]
mod shape;
mod shared_policies;
mod shell;
mod shell_lines;
mod shell_steps;
mod soak;
mod step_limits;
mod steps;
mod streams;
mod subtask_files;
mod subtasks;
mod suggest;
mod support;
#[cfg(target_os = "linux")]
mod test_scripts;
mod tls;
mod tokens;
mod tool_authors;
mod tutorial;
#[cfg(target_os = "linux")]
mod typed_shell;
mod ungranted;
mod vault;
mod versus_stock;
#[cfg(target_os = "linux")]
mod walls;
