//! The `wasmhost` command.

fn main() {
    // Exits outright, because a thread may still be blocked on a terminal or a full pipe.
    std::process::exit(wasmhost::cli::main(std::env::args_os()).into());
}
