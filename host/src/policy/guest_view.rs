//! A policy as its guest may know it: no path of the host, no source of a token, and nothing that is hidden.

use super::{Grants, TokenSource};
use serde_json::{Map, Value, json};

impl Grants {
    /// In the shape that a sub-task's policy has. `env` holds the variables that the guest has.
    pub(crate) fn guest_view(&self, env: &[(String, String)]) -> Value {
        let env = env.iter().filter(|(name, _)| self.env.contains_key(name));
        let dirs = self.dirs.iter().map(|grant| {
            let mut entry = json!(grant.flow);
            (entry["path"], entry["access"], entry["protect"]) =
                (json!(grant.mount), json!(grant.access), json!(grant.protect));
            entry
        });
        let tokens = self.tokens.iter().map(|(name, grant)| match &grant.source {
            TokenSource::Mint(mint) => {
                (name.clone(), json!({ "mint": { "audience": mint.audience, "scopes": mint.scopes } }))
            }
            _ => (name.clone(), json!({})),
        });
        json!({
            "limits": self.limits,
            "env": env.map(|(name, value)| (name.clone(), json!(value))).collect::<Map<_, _>>(),
            "dir": dirs.collect::<Vec<_>>(),
            "http": self.http,
            "token": tokens.collect::<Map<_, _>>(),
            "tool": self.tools,
            "subtasks": { "max": self.subtasks.max() },
        })
    }
}
