//! Saying why a guest's code ended with an error.

use super::{
    Gate,
    exit::{BrokenPipe, Exit},
    memory::refusal_by_the_system,
    process_handle::{ProcessEnding, SIGPIPE},
};
use std::fmt::Write;
use wasmhost_policy::{Limit, text::shorten};
use wasmhost_protocol::seam::Ending;
use wasmtime::{Trap, WasmBacktrace};

/// The frames on top of every Rust or C abort, which say nothing of its cause.
const PANIC_MACHINERY: [&str; 6] = [
    "abort",
    "__rustc::",
    "core::panicking::",
    "std::panicking::",
    "std::process::abort",
    "std::sys::",
];

/// The ending that `error` stands for. `None` if it is a limit's or the system's, in which case
/// the session's control holds the reason.
pub(super) fn explain(gate: &Gate, error: &wasmtime::Error) -> Option<ProcessEnding> {
    if error.is::<BrokenPipe>() {
        return Some(ProcessEnding::Killed(SIGPIPE));
    }
    if let Some(Exit(code)) = error.downcast_ref() {
        return Some(ProcessEnding::Ended(Ending::Exited(*code)));
    }
    if let Some(stop) = refusal_by_the_system(error) {
        gate.control.stop(stop);
        return None;
    }
    // wasmtime has no public types for its limits on handles, copying and headers, so those are
    // known by their messages.
    let cause = error.root_cause().to_string();
    let what = match error.downcast_ref() {
        Some(Trap::OutOfFuel) => {
            gate.control
                .exceed(Limit::Fuel, "the guest ran out of fuel");
            return None;
        }
        _ if cause.contains("handle limit exceeded") => {
            gate.too_many_handles();
            return None;
        }
        Some(Trap::UnreachableCodeReached) => "the guest aborted (it reached `unreachable`)",
        Some(Trap::StackOverflow) => {
            "the guest overflowed its stack, most likely by recursing without end"
        }
        _ if cause.contains("fuel allocated for hostcalls") => {
            "the guest passed the host more than 64 MiB at once; pass it in pieces"
        }
        _ if cause.contains("total size of fields exceeds") => {
            "the guest put more than 32 KiB in one set of HTTP headers; send large data in the \
                 body"
        }
        _ => cause.trim_start_matches("wasm trap: "),
    };
    let mut message = shorten(what, 512).into_owned();
    let frames = error
        .downcast_ref::<WasmBacktrace>()
        .map_or(&[][..], WasmBacktrace::frames);
    // The guest chose these names, so each is cut before it is demangled, and again after.
    let names = frames.iter().filter_map(|frame| {
        Some(format!(
            "{:#}",
            rustc_demangle::demangle(&shorten(frame.func_name()?, 1024))
        ))
    });
    for name in names
        .skip_while(|name| {
            PANIC_MACHINERY
                .iter()
                .any(|prefix| name.starts_with(prefix))
        })
        .take(8)
    {
        _ = write!(message, "\n  in {}", shorten(&name, 160));
    }
    Some(ProcessEnding::Ended(Ending::Trapped(message)))
}
