//! Telling a model what it has: each tool's signature, and how to find one among many.

use crate::{policy::Policy, runtime::Runtime};
use serde_json::Value;
use std::cmp::Reverse;
use wasmhost_policy::text;
use wasmhost_protocol::call::Function;

/// With more than this, the tools are only named, and the model searches for what it needs.
const MAX_SIGNATURES_BYTES: usize = 6000;
const MAX_DEPTH: usize = 4;
/// How many parts of one tool's schemas are written, since references can make a small one endless.
const MAX_PARTS: usize = 400;

impl Policy {
    /// As [`Self::describe`], with the shell's commands and a signature for each of `tools`. Those
    /// come from [`Host::tools`](crate::Host::tools).
    pub fn describe_with(&self, tools: &[Function]) -> String {
        format!("{}\n{}", self.describe_tools(tools), commands())
    }

    pub(crate) fn describe_tools(&self, tools: &[Function]) -> String {
        let is_granted = |tool: &&Function| self.grants().tool(&tool.name).is_some();
        let more = Vec::from_iter(
            tools
                .iter()
                .filter(|tool| !is_granted(tool))
                .map(|tool| &*tool.name),
        );
        let described = self.parsed.describe(&more);
        match String::from_iter(tools.iter().map(entry_of)) {
            all if all.is_empty() || all.len() > MAX_SIGNATURES_BYTES => described,
            all => format!("{described}\nThe tools:\n{}", all.trim_end()),
        }
    }
}

pub(crate) fn commands() -> String {
    let commands = Runtime::ALL.into_iter().flat_map(Runtime::commands);
    format!(
        "The shell has these commands: {}.",
        Vec::from_iter(commands).join(" ")
    )
}

/// Those that have any word of `query` in their name or description, the best first.
#[cfg_attr(not(feature = "cli"), allow(dead_code))]
pub(crate) fn search<'a>(tools: &'a [Function], query: &str) -> Vec<&'a Function> {
    let query = query.to_lowercase();
    let score = |tool: &Function| {
        let (name, description) = (tool.name.to_lowercase(), tool.description.to_lowercase());
        let of_word =
            |word| 2 * usize::from(name.contains(word)) + usize::from(description.contains(word));
        query.split_whitespace().map(of_word).sum::<usize>()
    };
    let mut found = Vec::from_iter(
        tools
            .iter()
            .filter(|it| query.trim().is_empty() || score(it) > 0),
    );
    found.sort_by_cached_key(|tool| Reverse(score(tool)));
    found
}

/// Its signature, then its description and those of its parameters, indented so that none of a server's
/// text can pass for another tool or a grant.
pub(crate) fn entry_of(tool: &Function) -> String {
    let parameters = tool.input_schema["properties"]
        .as_object()
        .into_iter()
        .flatten();
    let notes = parameters
        .filter_map(|(name, schema)| Some(format!("{name}: {}", schema["description"].as_str()?)));
    let notes = Vec::from_iter(std::iter::once(tool.description.clone()).chain(notes)).join("\n");
    let lines = text::shorten(&notes, 2000).into_owned();
    let lines = lines.lines().filter(|line| !line.trim().is_empty());
    let lines = lines.map(|line| format!("    {}\n", text::visible(line.trim())));
    format!(
        "{}\n{}",
        text::visible(&signature(tool)),
        String::from_iter(lines)
    )
}

/// In TypeScript's notation, which models read well in any language.
fn signature(tool: &Function) -> String {
    let is_word = |name: &str| !name.starts_with(char::is_numeric) && is_plain(name);
    let path = match tool.name.split('.').all(is_word) {
        true => format!("tools.{}", tool.name),
        false => format!("tools[{:?}]", tool.name),
    };
    let written = |root| {
        Types {
            root,
            room: MAX_PARTS,
        }
        .of(root, 0)
    };
    let result = tool
        .output_schema
        .as_ref()
        .map(|schema| format!(" -> {}", written(schema)));
    format!(
        "{path}({}){}",
        written(&tool.input_schema),
        result.unwrap_or_default()
    )
}

struct Types<'a> {
    root: &'a Value,
    room: usize,
}

impl<'a> Types<'a> {
    fn of(&mut self, schema: &'a Value, depth: usize) -> String {
        self.room = self.room.saturating_sub(1);
        if depth > 2 * MAX_DEPTH || self.room == 0 {
            return "any".to_owned();
        }
        let pointer = schema["$ref"].as_str().and_then(|it| it.strip_prefix('#'));
        let choices = ["anyOf", "oneOf"]
            .iter()
            .find_map(|key| schema[key].as_array());
        let only = schema["allOf"].as_array().and_then(|all| all.first());
        if let Some(target) = pointer.and_then(|it| self.root.pointer(it)).or(only) {
            return self.of(target, depth + 1);
        }
        let choices: Vec<String> = match (choices, &schema["enum"], &schema["type"]) {
            _ if schema.get("const").is_some() => vec![literal(&schema["const"])],
            (Some(choices), ..) => choices
                .iter()
                .take(self.room)
                .map(|it| self.of(it, depth + 1))
                .collect(),
            (_, Value::Array(values), _) => values.iter().take(50).map(literal).collect(),
            (.., Value::Array(names)) => names
                .iter()
                .take(7)
                .map(|it| self.named(it, schema, depth))
                .collect(),
            (.., name) => vec![self.named(name, schema, depth)],
        };
        choices.join(" | ")
    }

    fn named(&mut self, name: &Value, schema: &'a Value, depth: usize) -> String {
        match (name.as_str(), schema["properties"].as_object()) {
            (Some("object") | None, Some(members)) => {
                let required = schema["required"].as_array();
                let members = members.iter().take(self.room).map(|(name, member)| {
                    let is_required = required.is_some_and(|all| all.iter().any(|it| it == name));
                    let default = member.get("default").filter(|it| !it.is_null());
                    format!(
                        "{}{}: {}{}",
                        if is_plain(name) {
                            name.clone()
                        } else {
                            literal(&name.as_str().into())
                        },
                        if is_required { "" } else { "?" },
                        self.of(member, depth + 2),
                        default
                            .map(|it| format!(" = {}", literal(it)))
                            .unwrap_or_default()
                    )
                });
                format!("{{{}}}", Vec::from_iter(members).join(", "))
            }
            (Some("array"), _) => match self.of(&schema["items"], depth + 1) {
                item if item.contains(" | ") && !item.ends_with('}') => format!("({item})[]"),
                item => format!("{item}[]"),
            },
            (Some(name @ ("object" | "string" | "integer" | "number" | "boolean" | "null")), _) => {
                name.to_owned()
            }
            _ => "any".to_owned(),
        }
    }
}

fn literal(value: &Value) -> String {
    text::shorten(&value.to_string(), 80).into_owned()
}

fn is_plain(name: &str) -> bool {
    (1..=128).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}
