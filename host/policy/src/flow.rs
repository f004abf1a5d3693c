//! `label` and `accepts`: what a session has learnt, and which ways out stay open after that.

use crate::{
    denial::Denial,
    narrowing::{Narrowed, require},
    reader::{Field, Invalid, Parsed, Table},
};
use serde::{Serialize, Serializer};

const MAX_LABEL_BYTES: usize = 64;

/// The two keys that a directory, an HTTP rule and a tool all have.
#[derive(Debug, Default, Clone, PartialEq, Serialize)]
pub(crate) struct Flow {
    /// What the session is marked with once the guest learns anything from this grant.
    #[serde(
        rename = "label",
        skip_serializing_if = "Vec::is_empty",
        serialize_with = "one_or_many"
    )]
    pub(crate) labels: Vec<String>,
    /// The other labels with which this grant stays open as a way out. `None` accepts nothing in an
    /// operator's policy. In a sub-task's, it leaves the decision to the parent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) accepts: Option<Vec<String>>,
}

/// A label that a session holds.
#[derive(Debug, Clone, PartialEq, Serialize, serde::Deserialize)]
pub struct Mark {
    pub label: String,
    /// What set it, such as `read /secrets/key`.
    pub source: String,
}

impl Flow {
    pub(crate) fn read(table: &Table) -> Parsed<Self> {
        let names = |field: Field| field.list(|name| name.parse(parse_label));
        Ok(Self {
            labels: table.or_default("label", names)?,
            accepts: table.optional("accepts", names)?,
        })
    }

    pub(crate) fn labels(&self) -> &[String] {
        &self.labels
    }

    pub(crate) fn accepted(&self) -> &[String] {
        self.accepts.as_deref().unwrap_or_default()
    }

    /// Merges in the keys of another entry for the same directory or tool.
    pub(crate) fn add(&mut self, other: Self) {
        add_missing(&mut self.labels, &other.labels);
        if let Some(accepted) = other.accepts {
            add_missing(self.accepts.get_or_insert_default(), &accepted);
        }
    }

    /// Whether this way out stays open to a session that holds `label`. A grant admits its own
    /// labels, or reading from it would close it.
    ///
    /// With `has_parent`, a yes is not final: the caller has to ask the parent's grant too.
    pub(crate) fn admits(&self, label: &str, has_parent: bool) -> bool {
        (has_parent && self.accepts.is_none())
            || self
                .labels
                .iter()
                .chain(self.accepted())
                .any(|name| name == label)
    }

    /// The first of `held` that closes this way out.
    pub(crate) fn closed_by<'a>(&self, held: &'a [Mark], has_parent: bool) -> Option<&'a Mark> {
        held.iter()
            .find(|mark| !self.admits(&mark.label, has_parent))
    }

    /// Refuses a sub-task's `outlet` that accepts a label which its parent's does not.
    pub(crate) fn require_within(
        &self,
        outlet: &str,
        parent_admits: impl Fn(&Mark) -> bool,
    ) -> Narrowed<()> {
        self.accepted().iter().try_for_each(|label| {
            require(
                parent_admits(&Mark {
                    label: label.clone(),
                    source: String::new(),
                }),
                format!("{outlet}, accepting the label {label}"),
                "its parent's does not accept it",
            )
        })
    }
}

#[warn(missing_docs)]
impl Denial {
    /// The denial of `target`, because `outlet` is closed to a session that holds the mark.
    pub(crate) fn flow(
        target: impl AsRef<str>,
        outlet: &str,
        Mark { label, source }: &Mark,
    ) -> Self {
        Self::guarded(
            target,
            format!(
                "{outlet} does not accept the label `{label}`, which the session holds from: \
                 {source}"
            ),
        )
    }
}

/// Checks a label's name, and returns it in the one spelling in which labels are compared.
pub fn parse_label(text: &str) -> Result<String, Invalid> {
    let (text, is_plain) = (text.trim(), |c: char| {
        c.is_alphanumeric() || "_-.:/".contains(c)
    });
    if text.is_empty() || text.len() > MAX_LABEL_BYTES || !text.chars().all(is_plain) {
        return Err(Invalid::new(
            "is not the name of a label",
            "name each label in full, such as \"secret\", in at most 64 letters, digits and _-.:/",
        ));
    }
    // Otherwise `Secret` would be a second label, which nothing accepts.
    Ok(text.to_lowercase())
}

pub(crate) fn add_missing(names: &mut Vec<String>, more: &[String]) {
    for name in more {
        if !names.contains(name) {
            names.push(name.clone());
        }
    }
}

fn one_or_many<S: Serializer>(names: &[String], serializer: S) -> Result<S::Ok, S::Error> {
    match names {
        [only] => only.serialize(serializer),
        _ => names.serialize(serializer),
    }
}
