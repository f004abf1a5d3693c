//! The `wasmhost` command.

fn main() {
    wasmhost::installed_as(std::env::current_exe().unwrap_or_else(|_| "/".into()));
    // Exits outright, because a thread may still be blocked on a terminal or a full pipe.
    std::process::exit(wasmhost::cli::main(std::env::args_os()).into());
}
