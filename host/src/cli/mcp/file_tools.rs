//! The tools for a session's files, as a model is told of them.

use super::arguments::object;
use rmcp::model::Tool;
use serde_json::json;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum FileTool {
    Read,
    Write,
    List,
    Diff,
}

impl FileTool {
    pub(super) const ALL: [Self; 4] = [Self::Read, Self::Write, Self::List, Self::Diff];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Read => "read_file",
            Self::Write => "write_file",
            Self::List => "list_files",
            Self::Diff => "diff",
        }
    }

    pub(super) fn describe(self) -> Tool {
        let string = |description: &str| json!({ "type": "string", "description": description });
        let mut arguments = json!({ "session": string("The id of an open session, or \"new\".") });
        if self != Self::Diff {
            arguments["path"] = string("As the session's code would name it.");
        }
        if self == Self::Write {
            arguments["text"] = string("What the file is to hold.");
            arguments["base64"] = string("The same for bytes that are not text.");
        }
        let (description, required): (_, &[_]) = match self {
            Self::Read => (
                "Returns a file of a session, as a resource. An image is shown.",
                &["session", "path"],
            ),
            Self::Write => (
                "Writes a file in a session, and makes its directories.",
                &["session", "path"],
            ),
            Self::List => (
                "Lists a directory of a session, by default its working directory.",
                &["session"],
            ),
            Self::Diff => (
                "Shows a session's file changes so far, as a patch.",
                &["session"],
            ),
        };
        Tool::new(
            self.name(),
            description,
            object(arguments, required)
                .as_object()
                .cloned()
                .unwrap_or_default(),
        )
    }
}
