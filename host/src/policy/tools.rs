//! `[[tool]]`: which functions of the embedding program a guest may call.

use super::{
    Asking, Denial, Flow, Grants, Mark,
    reader::{Field, Invalid, Parsed},
};
use serde::Serialize;
use std::ops::Not;

#[derive(Debug, Default, Clone, Serialize)]
pub(crate) struct ToolGrant {
    pub(crate) name: String,
    #[serde(skip_serializing_if = "Not::not")]
    pub(super) ask: bool,
    #[serde(flatten)]
    pub(super) flow: Flow,
}

/// What comes with a request or a tool call that the policy allows.
#[derive(Debug, Default)]
pub(crate) struct Conditions {
    pub(crate) asking: Option<Asking>,
    /// What its answer marks the session with.
    pub(crate) labels: Vec<String>,
}

impl Grants {
    /// `exists` says that the embedder has such a function, so that a grant would help.
    pub(crate) fn decide_tool(&self, name: &str, exists: bool, held: &[Mark]) -> Result<Conditions, Denial> {
        let target = || format!("call the tool {name}");
        let (mut is_marked, mut labels) = (false, Vec::new());
        for grants in self.lineage() {
            let entries: Vec<&ToolGrant> = grants.tools.iter().filter(|grant| grant.name == name).collect();
            if entries.is_empty() {
                let denial = Denial::guarded(target(), "no [[tool]] entry grants it");
                let fix = ToolGrant { name: name.to_owned(), ..ToolGrant::default() };
                return Err(if exists { denial.with_fix("tool", fix) } else { denial });
            }
            let mut flow = Flow::default();
            entries.iter().for_each(|entry| flow.add(entry.flow.clone()));
            if let Some(mark) = flow.closed_by(held, grants.parent().is_some()) {
                return Err(Denial::flow(target(), "its [[tool]] entry", mark));
            }
            is_marked |= entries.iter().any(|entry| entry.ask);
            labels.extend(flow.labels);
        }
        let marked = Vec::from_iter(is_marked.then(|| format!("the tool {name}")));
        Ok(Conditions { asking: self.asking(marked), labels })
    }
}

impl ToolGrant {
    pub(super) fn read(field: &Field) -> Parsed<Self> {
        if !field.value().is_table() {
            return Err(field.wrong_type("a table", "write [[tool]], then name = \"search\""));
        }
        let table = field.table(&["name", "ask", "label", "accepts"])?;
        Ok(Self {
            name: table.required("name", "\"search\"")?.parse(parse_tool_name)?,
            ask: table.or_default("ask", |flag| flag.boolean())?,
            flow: Flow::read(&table)?,
        })
    }
}

pub(crate) fn parse_tool_name(name: &str) -> Result<String, Invalid> {
    let is_plain = |c: char| c.is_alphanumeric() || "_-./:".contains(c);
    if name.is_empty() || name.len() > 128 || !name.chars().all(is_plain) {
        return Err(Invalid::new(
            "is not the name of a tool",
            "name each tool in full, in at most 128 letters, digits and _-./:",
        ));
    }
    Ok(name.to_owned())
}
