//! The `wasmhost` command.

fn main() {
    let own_file = std::env::current_exe().and_then(std::fs::canonicalize);
    wasmhost::installed_as(own_file.unwrap_or_else(|_| "/".into()));
    // Exits outright, because a thread may still be blocked on a terminal or a full pipe.
    std::process::exit(wasmhost::cli::main(std::env::args_os()).into());
}
