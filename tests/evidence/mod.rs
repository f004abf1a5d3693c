//! Asking questions of many logs, handing them on, and replacing their key.

mod export;
mod keys;
mod search;
