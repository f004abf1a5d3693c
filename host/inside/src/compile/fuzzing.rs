//! Checks for the fuzzer.

use super::{Binary, Format, adapt, identify, nesting};

/// All that looks at a program before the libraries do. A valid module stays valid when it is adapted.
pub fn program(bytes: &[u8]) {
    let binary = Binary { name: "a", bytes };
    let Ok(format) = identify::identify(&binary) else {
        return;
    };
    if identify::check_structure(&binary).is_ok()
        && nesting::stack_bytes(&binary).is_ok()
        && format == Format::Module
        && let Ok(adapted) = adapt::redirect_exit(bytes)
        && wasmparser::validate(bytes).is_ok()
    {
        assert!(wasmparser::validate(&adapted).is_ok());
    }
}
