//! Whether a guest may call a tool, and on what conditions.

use super::Grants;
use crate::{
    denial::Denial,
    flow::{Flow, Mark},
    tools::{Conditions, ToolGrant},
};

impl Grants {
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
            let entries: Vec<&ToolGrant> = grants
                .tools
                .iter()
                .filter(|grant| grant.name == name)
                .collect();
            if entries.is_empty() {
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
            }
            let mut flow = Flow::default();
            entries
                .iter()
                .for_each(|entry| flow.add(entry.flow.clone()));
            if let Some(mark) = flow.closed_by(held, grants.parent().is_some()) {
                return Err(Denial::flow(target(), "its [[tool]] entry", mark));
            }
            is_marked |= entries.iter().any(|entry| entry.ask);
            labels.extend(flow.labels);
        }
        let marked = Vec::from_iter(is_marked.then(|| format!("the tool {name}")));
        Ok(Conditions {
            asking: self.asking(marked),
            labels,
        })
    }
}
