//! The public face of a policy. This module reads the file and the working directory, because
//! `wasmhost_policy` does no I/O.

use serde::{Serialize, Serializer};
use std::{
    fmt,
    path::{Path, PathBuf},
    str::FromStr,
};
use wasmhost_outside::machine::files;
use wasmhost_policy::{Error, ErrorKind, Grants, Result, units, value_to_toml};

const MAX_POLICY_BYTES: u64 = 4 << 20;

/// Everything that a guest may do. Cheap to clone.
///
/// The [`Default`] policy is the empty file: clocks, randomness and the standard streams, under the
/// default limits, and no file, variable, URL or secret.
///
/// A policy is trusted input, like a Makefile: never build one from text that a guest wrote.
///
/// ```
/// let policy: wasmhost::Policy = r#"
///     [[http]]
///     host = "api.github.com"
///     methods = ["GET"]
/// "#.parse()?;
/// # Ok::<(), wasmhost::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct Policy {
    pub(crate) parsed: wasmhost_policy::Policy,
}

impl Policy {
    /// Reads a TOML file of at most 4 MiB. Relative paths in it start at its directory.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let name = path.display().to_string();
        let bytes = files::read_bounded(path, "policy", MAX_POLICY_BYTES, ErrorKind::Policy)?;
        let text = files::decode_text(&bytes).map_err(|line| {
            Error::new(
                ErrorKind::Policy,
                format!("{name}:{line} is not UTF-8 text"),
            )
            .with_help("a policy is a TOML file; save it with the UTF-8 encoding")
        })?;
        Ok(Self {
            parsed: wasmhost_policy::Policy::parse_file(&text, &name, absolute(path)?)?,
        })
    }

    /// Builds a policy from any value of the file's shape, such as `serde_json::json!({..})`.
    ///
    /// A null counts as an absent key. Relative paths start at the working directory.
    pub fn from_value(value: &impl Serialize) -> Result<Self> {
        value_to_toml(value)?.parse()
    }

    /// What it grants, in words for the model that writes the guest: put it in a tool's
    /// description. It has no path of the host, and nothing about what is hidden.
    pub fn describe(&self) -> String {
        self.parsed.describe()
    }

    pub(crate) fn grants(&self) -> &Grants {
        self.parsed.grants()
    }
}

/// Parses TOML. Relative paths start at the working directory.
impl FromStr for Policy {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if text.len() as u64 > MAX_POLICY_BYTES {
            return Err(units::too_large(
                "the text",
                "policy",
                MAX_POLICY_BYTES,
                ErrorKind::Policy,
            ));
        }
        // Some editors start a file with a byte order mark, which is no part of the TOML.
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        Ok(Self {
            parsed: wasmhost_policy::Policy::parse(text, "policy", &absolute(Path::new("."))?)?,
        })
    }
}

/// Writes the shape that [`Policy::from_value`] reads, with defaults filled in and paths absolute.
impl Serialize for Policy {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.parsed.serialize(serializer)
    }
}

impl fmt::Debug for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.parsed.fmt(f)
    }
}

fn absolute(path: &Path) -> Result<PathBuf> {
    std::path::absolute(path).map_err(|cause| Error::io(ErrorKind::Policy, "locate", path, cause))
}
