//! The state directory, opened for writing logs.

use super::key::SigningKey;
use crate::home::Home;
use std::path::PathBuf;
use wasmhost_policy::Result;

/// The state directory, and the key that seals the logs in it.
pub struct StateDir {
    pub home: Home,
    pub key: SigningKey,
}

impl StateDir {
    /// Creates what is missing. `None` is the directory that the environment names.
    pub fn open(dir: Option<PathBuf>) -> Result<Self> {
        let home = Home::open(dir)?;
        Ok(Self {
            key: SigningKey::load_or_create(&home)?,
            home,
        })
    }
}
