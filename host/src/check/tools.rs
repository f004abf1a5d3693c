//! The tools that a policy's servers offer, for a person to read and to pin.

use super::Check;
use serde::Serialize;
use std::{collections::BTreeMap, fmt};
use wasmhost_policy::{
    Grants, Warning,
    text::{closest, visible},
};
use wasmhost_protocol::call::Function;

#[derive(Debug, Clone, Serialize)]
pub(super) struct Offered {
    #[serde(flatten)]
    tool: Function,
    sha256: String,
    state: State,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
enum State {
    NotGranted,
    Unpinned,
    Pinned,
    Changed,
}

impl Check {
    /// `failures` says why the tools of some server are missing.
    pub(crate) fn add_tools(&mut self, tools: BTreeMap<String, Function>, failures: &[String]) {
        let grants = self.policy.grants();
        let mut warnings = Vec::from_iter(
            failures
                .iter()
                .map(|why| Warning::new("unusable", why, "mend its [mcp] table, or the server")),
        );
        for grant in grants
            .tools
            .iter()
            .filter(|it| !tools.contains_key(&it.name))
        {
            let server = grants.server_of(&grant.name).map(|(_, server, _)| server);
            if let Some(server) = server.filter(|_| failures.is_empty()) {
                let likely = closest(&grant.name, tools.keys().map(String::as_str));
                warnings.push(Warning::never_applies(
                    format!("the server `{server}` has no tool {}", grant.name),
                    likely.map_or("remove its [[tool]] entry".to_owned(), |it| {
                        format!("did you mean `{it}`?")
                    }),
                ));
            }
        }
        self.tools = tools
            .into_values()
            .map(|tool| Offered::new(tool, grants))
            .collect();
        for changed in self.tools.iter().filter(|it| it.state == State::Changed) {
            warnings.push(Warning::new(
                "changed-tool",
                format!(
                    "the tool {} has changed since it was pinned, so each call is refused",
                    changed.tool.name
                ),
                "read its description and its schemas, and only then pin it again",
            ));
        }
        self.warnings.splice(..0, warnings);
    }
}

impl Offered {
    fn new(tool: Function, grants: &Grants) -> Self {
        let sha256 = tool.sha256();
        let state = match grants.tool(&tool.name).map(|grant| grant.sha256) {
            None => State::NotGranted,
            Some(None) => State::Unpinned,
            Some(Some(pin)) if pin == sha256 => State::Pinned,
            Some(Some(_)) => State::Changed,
        };
        Self {
            tool,
            sha256,
            state,
        }
    }
}

/// An entry to paste, under all that its digest covers. Nothing is cut, since that is what is pinned.
impl fmt::Display for Offered {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Function {
            name,
            description,
            input_schema,
            output_schema,
            ..
        } = &self.tool;
        let state = match self.state {
            State::NotGranted => "not granted",
            State::Unpinned => "granted, and not pinned",
            State::Pinned => return writeln!(f, "  # {name} is as it was pinned"),
            State::Changed => "CHANGED since it was pinned",
        };
        writeln!(f, "  # {name} is {state}")?;
        for line in description.lines() {
            writeln!(f, "  #   {}", visible(line))?;
        }
        for (what, schema) in [
            ("takes", Some(input_schema)),
            ("gives", output_schema.as_ref()),
        ] {
            schema
                .iter()
                .try_for_each(|it| writeln!(f, "  #   {what} {}", visible(&it.to_string())))?;
        }
        writeln!(
            f,
            "  [[tool]]\n  name = \"{name}\"\n  sha256 = \"{}\"",
            self.sha256
        )
    }
}
