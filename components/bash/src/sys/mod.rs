//! Everything that calls the host. Each call is logged, so these make few.

pub mod adapter;
pub mod errors;
pub mod executor;
pub mod files;
pub mod http;
pub mod process;
pub mod stand_ins;
pub mod streams;
