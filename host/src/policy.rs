//! The public face of a policy. This module reads the file and the working directory, because
//! `wasmhost_policy` does no I/O.

use serde::{Serialize, Serializer};
use std::{
    collections::BTreeMap,
    fmt,
    path::{Path, PathBuf},
    str::FromStr,
};
use wasmhost_outside::machine::{files, real_path};
use wasmhost_policy::{
    Error, ErrorKind, Grants, PolicyText, Result, Surroundings, units, value_to_toml,
};

const MAX_POLICY_BYTES: u64 = 4 << 20;
const NO_PARAMETERS: [(&str, &str); 0] = [];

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
        Self::load_with(path, NO_PARAMETERS)
    }

    /// As [`Self::load`], with a value for each of its `[parameters]` that needs one. A relative path
    /// among those starts at the working directory.
    pub fn load_with(
        path: impl AsRef<Path>,
        parameters: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Result<Self> {
        Self::compose(read(path.as_ref())?, parameters)
    }

    /// Parses TOML, with `parameters` as for [`Self::load_with`]. Relative paths start at the working
    /// directory.
    pub fn parse_with(
        text: &str,
        parameters: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Result<Self> {
        if text.len() as u64 > MAX_POLICY_BYTES {
            return Err(units::too_large(
                "the text",
                "policy",
                MAX_POLICY_BYTES,
                ErrorKind::Policy,
            ));
        }
        let top = PolicyText {
            name: "policy".to_owned(),
            // Some editors start a file with a byte order mark, which is no part of the TOML.
            text: text.strip_prefix('\u{feff}').unwrap_or(text).to_owned(),
            base: absolute(Path::new("."))?,
            file: None,
        };
        Self::compose(top, parameters)
    }

    /// Builds a policy from any value of the file's shape, such as `serde_json::json!({..})`.
    ///
    /// A null counts as an absent key. Relative paths start at the working directory.
    pub fn from_value(value: &impl Serialize) -> Result<Self> {
        Self::from_value_with(value, NO_PARAMETERS)
    }

    /// As [`Self::from_value`], with `parameters` as for [`Self::load_with`].
    pub fn from_value_with(
        value: &impl Serialize,
        parameters: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Result<Self> {
        Self::parse_with(&value_to_toml(value)?, parameters)
    }

    /// What it grants, in words for the model that writes the guest: put it in a tool's
    /// description. It has no path of the host, and nothing about what is hidden.
    pub fn describe(&self) -> String {
        self.parsed.describe(&[])
    }

    pub(crate) fn grants(&self) -> &Grants {
        self.parsed.grants()
    }

    pub(crate) fn load_ceiling(path: impl AsRef<Path>) -> Result<Self> {
        let failed = |error| {
            Error::new(
                ErrorKind::Policy,
                format!("the ceiling cannot be used: {error}"),
            )
        };
        Self::load(path).map_err(failed)
    }

    fn compose(
        top: PolicyText,
        parameters: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Result<Self> {
        let parameters = parameters
            .into_iter()
            .map(|(name, value)| (name.into(), value.into()));
        let parameters = BTreeMap::from_iter(parameters);
        // A policy without parameters needs no working directory, which may have been deleted.
        let working_dir = (!parameters.is_empty())
            .then(|| absolute(Path::new(".")))
            .transpose()?;
        let around = Surroundings {
            parameters: &parameters,
            working_dir: &working_dir.unwrap_or_default(),
            read: &read,
        };
        wasmhost_policy::Policy::compose(top, &around).map(|parsed| Self { parsed })
    }
}

/// Parses TOML. Relative paths start at the working directory.
impl FromStr for Policy {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse_with(text, NO_PARAMETERS)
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

fn read(path: &Path) -> Result<PolicyText> {
    let name = path.display().to_string();
    let bytes = files::read_bounded(path, "policy", MAX_POLICY_BYTES, ErrorKind::Policy)?;
    let text = files::decode_text(&bytes).map_err(|line| {
        Error::new(
            ErrorKind::Policy,
            format!("{name}:{line} is not UTF-8 text"),
        )
        .with_help("a policy is a TOML file; save it with the UTF-8 encoding")
    })?;
    let file = absolute(path)?;
    Ok(PolicyText {
        name,
        text,
        base: file.parent().unwrap_or(&file).to_owned(),
        file: Some((
            file.clone(),
            real_path::trace(&file, &mut Vec::new()).into(),
        )),
    })
}

fn absolute(path: &Path) -> Result<PathBuf> {
    std::path::absolute(path).map_err(|cause| Error::io(ErrorKind::Policy, "locate", path, cause))
}
