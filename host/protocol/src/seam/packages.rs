//! A guest's install, as it crosses the seam.

use super::list::List;
use serde::{Deserialize, Serialize};
use wasmhost_policy::Registry;

/// The guest chose all of it, and nothing has been checked.
#[derive(Serialize, Deserialize)]
pub struct InstallRequest {
    pub registry: Registry,
    pub requirements: List<String>,
    /// The versions to keep to, for those of these packages that turn out to be needed.
    pub constraints: List<String>,
}

/// Packages that are ready in the store.
#[derive(Clone, Serialize, Deserialize)]
pub struct Delivery {
    /// The name of their directory in `FileSetup::package_sets`.
    pub set: String,
    /// What was left out of them.
    pub notes: Vec<String>,
}

/// The text names no path of the host, and no registry.
#[derive(Clone, Serialize, Deserialize)]
pub enum InstallFailure {
    Denied(String),
    Failed(String),
}
