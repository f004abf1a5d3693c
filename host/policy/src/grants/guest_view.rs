//! A policy as its guest may know it: no path of the host, no source of a token, and nothing that
//! is hidden.

use super::Grants;
use serde_json::{Map, Value, json};

impl Grants {
    /// The policy in the shape of a sub-task's, so that a guest can cut it down and pass it on.
    /// `variables` are those that the guest has, with their values.
    pub fn guest_view(&self, variables: &[(String, String)]) -> Value {
        let Self {
            version: _,
            program: _,
            limits,
            env,
            dirs,
            changes: _,
            http,
            tokens,
            tools,
            // How the host reaches a tool is no concern of the guest's.
            servers: _,
            // A sub-task has them without asking.
            commands: _,
            packages,
            approval: _,
            subtasks,
            audit: _,
            files: _,
            origins: _,
            parameters: _,
            parent: _,
        } = self;
        // Leaves out the tokens' placeholders, which a sub-task's `[env]` would clash with.
        let variables = variables.iter().filter(|(name, _)| env.contains_key(name));
        let dirs = dirs.iter().map(|grant| {
            let mut entry = json!(grant.flow);
            (entry["path"], entry["access"], entry["protect"]) = (
                json!(grant.mount),
                json!(grant.access),
                json!(grant.protect),
            );
            if grant.commits {
                entry["git"] = json!("commit");
            }
            entry
        });
        let tokens = tokens
            .iter()
            .map(|(name, grant)| (name.clone(), grant.guest_view()));
        let mut view = json!({
            "limits": limits,
            "env": variables.map(|(name, value)| (name.clone(), json!(value))).collect::<Map<_, _>>(),
            "dir": dirs.collect::<Vec<_>>(),
            "http": http,
            "token": tokens.collect::<Map<_, _>>(),
            "tool": tools,
            "subtasks": { "max": subtasks.max() },
        });
        if let Some(mut packages) = packages.clone() {
            packages.lock = None;
            view["packages"] = json!(packages);
        }
        view
    }
}
