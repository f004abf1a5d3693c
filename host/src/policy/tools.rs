//! `[[tool]]`: which functions of the embedding program a guest may call.

use super::{
    Denial, Grants,
    reader::{Field, Invalid, Parsed},
};
use serde::Serialize;

#[derive(Debug, Clone, Serialize)]
pub(crate) struct ToolGrant {
    pub(crate) name: String,
}

impl Grants {
    /// `exists` says that the embedder has such a function, so that a grant would help.
    pub(crate) fn decide_tool(&self, name: &str, exists: bool) -> Result<(), Denial> {
        if self.tools.iter().all(|grant| grant.name != name) {
            let denial = Denial::guarded(format!("call the tool {name}"), "no [[tool]] entry grants it");
            return Err(if exists {
                denial.with_fix("tool", ToolGrant { name: name.to_owned() })
            } else {
                denial
            });
        }
        self.parent().map_or(Ok(()), |parent| parent.decide_tool(name, false))
    }
}

impl ToolGrant {
    pub(super) fn read(field: &Field) -> Parsed<Self> {
        if !field.value().is_table() {
            return Err(field.wrong_type("a table", "write [[tool]], then name = \"search\""));
        }
        let table = field.table(&["name"], &["ask", "label", "accepts"])?;
        Ok(Self { name: table.required("name", "\"search\"")?.parse(parse_tool_name)? })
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
