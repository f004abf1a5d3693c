//! Where native code keeps the exception that is on its way to a handler.

use wasm_encoder::MemArg;

/// The runtime library defines it.
pub(super) const THROWN: &str = "__wasm_thrown";
/// Its first word is zero unless something has been thrown.
pub(super) const TAG: MemArg = MemArg {
    offset: 0,
    align: 2,
    memory_index: 0,
};
