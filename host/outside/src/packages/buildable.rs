//! The Python packages that wasmhost has a recipe for, and which of them a lock takes.

use serde::Serialize;
use wasmhost_policy::{Registry, Requirement};

/// The extra by which a policy asks for native code that a package can do without.
const EXTRA: &str = "native";

#[derive(Clone, Debug, Serialize)]
pub struct Buildable {
    pub name: String,
    pub version: String,
    /// Of its source, as a `Pin` has one.
    pub hash: String,
    /// Changes with its recipe.
    pub fingerprint: String,
    /// If not, it is a missing part of the standard library, and pip never hears of it.
    pub is_in_registry: bool,
    /// It works without its native code. That is built only if asked for, or beside another's.
    pub is_optional: bool,
    /// Each a `name==version` that the interpreter has imported with it.
    pub built_with: Vec<String>,
}

impl Buildable {
    /// The same, for a question that has these `requirements`.
    pub(super) fn as_wanted_by(&self, requirements: &[String]) -> Self {
        let has_extra = |text: &String| {
            let extras = text.strip_prefix(&self.name)?.strip_prefix('[')?;
            let mut extras = extras.split_once(']')?.0.split(',');
            extras
                .find(|extra| extra.eq_ignore_ascii_case(EXTRA))
                .map(drop)
        };
        Self {
            is_optional: self.is_optional && requirements.iter().find_map(has_extra).is_none(),
            ..self.clone()
        }
    }

    /// Whether `requirement` is for this, and no registry has it.
    pub(super) fn answers(&self, requirement: &str) -> bool {
        !self.is_in_registry
            && Requirement::parse(Registry::Python, requirement)
                .is_ok_and(|wanted| wanted.name == self.name)
    }

    /// For one whose native code was left out.
    pub(super) fn advice(&self) -> String {
        let extra = if self.is_optional { "[native]" } else { "" };
        format!(
            "wasmhost builds the native code of {0} for a policy that has \
             python = [\"{0}{extra}\"] under [packages]",
            self.name
        )
    }
}
