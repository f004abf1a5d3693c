//! `[[tool]]`: which functions of the embedding program, or of an MCP server, a guest may call.

use crate::{
    approval::Asking,
    flow::Flow,
    reader::{Field, Invalid, Parsed},
    settings::parse_digest,
};
use serde::Serialize;
use std::{collections::BTreeMap, ops::Not};

/// One `[[tool]]` entry. Several may name the same tool, and their terms then add up.
#[derive(Debug, Default, Clone, Serialize)]
pub struct ToolGrant {
    pub name: String,
    /// Of its description and its schemas.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sha256: Option<String>,
    #[serde(skip_serializing_if = "Not::not")]
    pub(crate) ask: bool,
    #[serde(flatten)]
    pub(crate) flow: Flow,
}

/// What comes with a request or a tool call that the policy allows.
#[derive(Debug, Default)]
pub struct Conditions {
    /// Why a person has to agree first, if one has to.
    pub asking: Option<Asking>,
    /// The labels that the session holds once the guest has the answer.
    pub labels: Vec<String>,
}

impl ToolGrant {
    pub(crate) fn read_all(list: &Field) -> Parsed<Vec<Self>> {
        let mut pins = BTreeMap::new();
        list.list(|field| {
            let tool = Self::read(&field)?;
            match &tool.sha256 {
                Some(pin) if pins.entry(tool.name.clone()).or_insert(pin.clone()) != pin => {
                    Err(field.mistake(
                        "has another `sha256` than an earlier entry of its name",
                        "keep one of the two",
                    ))
                }
                _ => Ok(tool),
            }
        })
    }

    fn read(field: &Field) -> Parsed<Self> {
        if !field.value().is_table() {
            return Err(field.wrong_type("a table", "write [[tool]], then name = \"search\""));
        }
        let table = field.table(&["name", "sha256", "ask", "label", "accepts"])?;
        Ok(Self {
            name: table
                .required("name", "\"search\"")?
                .parse(parse_tool_name)?,
            sha256: table.optional("sha256", |pin| {
                pin.parse(|text| parse_digest(text, "wasmhost check"))
            })?,
            ask: table.or_default("ask", |flag| flag.boolean())?,
            flow: Flow::read(&table)?,
        })
    }
}

/// Checks a tool's name. It has no wildcards: each tool is granted by its full name.
pub fn parse_tool_name(name: &str) -> Result<String, Invalid> {
    let is_plain = |c: char| c.is_alphanumeric() || "_-./:".contains(c);
    if name.is_empty() || name.len() > 128 || !name.chars().all(is_plain) {
        return Err(Invalid::new(
            "is not the name of a tool",
            "name each tool in full, in at most 128 letters, digits and _-./:",
        ));
    }
    Ok(name.to_owned())
}
