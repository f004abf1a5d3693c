//! Asking questions of many logs, handing them on, replacing their key, and running sessions again.

mod export;
mod forks;
mod keys;
mod replay;
mod search;
