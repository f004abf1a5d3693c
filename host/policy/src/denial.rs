//! What a refusal tells the person who reads it.

use crate::text::{inert, shorten};
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, fmt};

/// The guest chooses much of a target and a reason, and both are kept for the report.
const MAX_TEXT_BYTES: usize = 2048;

/// Something that a guest tried and the policy refused.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
#[warn(missing_docs)]
pub struct Denial {
    /// What was tried, such as `GET https://example.org/` or `write /work/a.txt`. The guest chose
    /// this text.
    pub target: String,
    /// Why it was refused.
    pub reason: String,
    /// TOML that would allow it, if added to the end of the policy. `None` where the policy guards
    /// it on purpose, or where no policy can allow it.
    pub fix: Option<String>,
    /// How often it was tried.
    pub count: u64,
    #[serde(skip)]
    #[doc(hidden)]
    pub told: Told,
}

/// What the guest may learn of a denial.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Told {
    /// The guest gets the reason as it is.
    #[default]
    Reason,
    /// The guest gets a general reason, since the real one would tell it of the operator's network.
    NotTheAddress,
    /// For the guest, the target does not exist.
    Nothing,
}

#[warn(missing_docs)]
impl Denial {
    /// A refusal that no added grant should lift.
    #[doc(hidden)]
    pub fn guarded(target: impl AsRef<str>, reason: impl AsRef<str>) -> Self {
        Self {
            target: shorten(target.as_ref(), MAX_TEXT_BYTES).into_owned(),
            reason: shorten(reason.as_ref(), MAX_TEXT_BYTES).into_owned(),
            fix: None,
            count: 1,
            told: Told::Reason,
        }
    }

    /// Sets how much of this denial the guest may learn.
    #[doc(hidden)]
    pub fn telling(self, told: Told) -> Self {
        Self { told, ..self }
    }

    /// The denial as the guest learnt of it, and so fit to show to a model. `None` for something
    /// hidden, which to the guest does not exist. A denial that is read back from JSON has lost
    /// what the guest was told, and is returned whole.
    pub fn for_guest(&self) -> Option<Self> {
        // The fix for a refused address would reveal that the address is a private one.
        let fix = self.fix.clone().filter(|_| self.told == Told::Reason);
        Some(Self {
            reason: self.guest_reason()?.to_owned(),
            fix,
            ..self.clone()
        })
    }

    /// The reason that the guest is given. `None` if it must not learn of the denial at all.
    #[doc(hidden)]
    pub fn guest_reason(&self) -> Option<&str> {
        match self.told {
            Told::Reason => Some(&self.reason),
            Told::NotTheAddress => Some("the name resolves to an address that is not public"),
            Told::Nothing => None,
        }
    }

    /// Adds the `[[table]]` entry that would allow it. A serialiser writes it, because the guest
    /// chose the values.
    pub(crate) fn with_fix(self, table: &str, entry: impl Serialize) -> Self {
        self.with_table_fix(table, [entry])
    }

    /// As `with_fix`, for a `[table]` that the policy lacks.
    pub(crate) fn with_table_fix(mut self, table: &str, keys: impl Serialize) -> Self {
        self.fix = toml::to_string(&BTreeMap::from([(table, keys)])).ok();
        self
    }
}

/// The target, reason and fix on lines of their own, safe to print to a terminal.
impl fmt::Display for Denial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", inert(&self.target), inert(&self.reason))?;
        if self.count > 1 {
            write!(f, " ({} times)", self.count)?;
        }
        if let Some(fix) = &self.fix {
            write!(f, "\n  to allow it, add to the policy:")?;
            fix.lines()
                .try_for_each(|line| write!(f, "\n    {}", inert(line)))?;
        }
        Ok(())
    }
}
