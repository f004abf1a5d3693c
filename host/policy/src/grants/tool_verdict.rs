//! Whether a guest may call a tool, and on what conditions.

use super::Grants;
use crate::{
    denial::Denial,
    flow::Mark,
    servers::Server,
    tools::{Conditions, ToolGrant},
};

impl Grants {
    /// All the entries for the tool `name`, as one.
    pub fn tool(&self, name: &str) -> Option<ToolGrant> {
        let entries = self.tools.iter().filter(|grant| grant.name == name);
        entries.cloned().reduce(|mut all, next| {
            all.ask |= next.ask;
            all.sha256 = all.sha256.or(next.sha256);
            all.flow.add(next.flow);
            all
        })
    }

    /// The server that has the tool `name`, with its own name and its name for the tool.
    pub fn server_of<'a>(&self, name: &'a str) -> Option<(&Server, &'a str, &'a str)> {
        let (server, tool) = name.split_once('.')?;
        Some((self.lineage().last()?.servers.get(server)?, server, tool))
    }

    pub fn pins_tool(&self, name: &str) -> bool {
        self.pins_of(name).next().is_some()
    }

    /// Refuses the tool `name` if this policy, or one above it, pins it to another digest. The guest
    /// is not told the new one, and there is no fix: a person has to read what has changed.
    pub fn decide_tool_pin(&self, name: &str, sha256: &str) -> Result<(), Denial> {
        match self.pins_of(name).all(|pin| pin == sha256) {
            true => Ok(()),
            false => Err(Denial::guarded(
                format!("call the tool {name}"),
                "its description or its schemas have changed since it was pinned; `wasmhost check` \
                 shows them",
            )),
        }
    }

    fn pins_of(&self, name: &str) -> impl Iterator<Item = String> {
        self.lineage()
            .filter_map(move |grants| grants.tool(name)?.sha256)
    }

    /// Decides whether a session that holds `held` may call the tool `name`. Every policy above it
    /// has to agree, and the `ask` and labels of all of them apply.
    ///
    /// `exists` says that the embedder has such a function. If not, a grant would not help, and the
    /// denial has no fix.
    pub fn decide_tool(
        &self,
        name: &str,
        exists: bool,
        held: &[Mark],
    ) -> Result<Conditions, Denial> {
        let target = || format!("call the tool {name}");
        let (mut is_marked, mut labels) = (false, Vec::new());
        for grants in self.lineage() {
            let Some(ToolGrant { ask, flow, .. }) = grants.tool(name) else {
                let denial = Denial::guarded(target(), "no [[tool]] entry grants it");
                let fix = ToolGrant {
                    name: name.to_owned(),
                    ..ToolGrant::default()
                };
                return Err(if exists {
                    denial.with_fix("tool", fix)
                } else {
                    denial
                });
            };
            if let Some(mark) = flow.closed_by(held, grants.parent().is_some()) {
                return Err(Denial::flow(target(), "its [[tool]] entry", mark));
            }
            is_marked |= ask;
            labels.extend(flow.labels);
        }
        let marked = Vec::from_iter(is_marked.then(|| format!("the tool {name}")));
        Ok(Conditions {
            asking: self.asking(marked),
            labels,
        })
    }
}
