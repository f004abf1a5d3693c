//! Which tools a session has, and which of them a name stands for.

use super::Toolbox;
use crate::tools::{Servers, Tool};
use serde_json::Value;
use std::{collections::BTreeMap, sync::Arc, time::Instant};
use wasmhost_policy::{Conditions, Grants};
use wasmhost_protocol::{
    call::{Definition, Function},
    seam::ToolFailure,
};

/// All that there is, whether or not the policy grants it.
#[derive(Clone)]
pub struct Offer {
    /// Of two with one name, the first counts.
    pub tools: Arc<[Tool]>,
    pub servers: Arc<Servers>,
    pub served: Arc<[Served]>,
}

/// A function of a component that runs inside the session. It adds no authority, so it needs no grant,
/// but the terms of one apply.
#[derive(Clone)]
pub struct Served {
    pub tool: Function,
    /// The component's name among the session's commands, and its own name for the function.
    pub command: String,
    pub function: String,
}

pub(super) enum Callee {
    Own(Tool),
    OfServer(Tool),
    Served(Served),
}

impl Toolbox {
    /// Adds a warning to the report for each tool that the policy grants and the host lacks.
    pub fn warn_of_missing(&self) {
        for grant in self
            .grants()
            .tools
            .iter()
            .filter(|it| self.find(&it.name).is_none())
        {
            self.oversight.recorder.warn(format!(
                "the policy grants the tool `{}`, and the program that embeds wasmhost has none \
                 of that name",
                grant.name
            ));
        }
    }

    /// The tools that the guest may call, sorted by name. One that is not as it was pinned is left out.
    pub async fn list(&self) -> Vec<Definition> {
        let (grants, held) = (self.grants(), self.oversight.labels.held());
        // Even to ask a server tells it something, so one that labels have closed is left alone.
        let open = grants
            .tools
            .iter()
            .filter(|it| grants.decide_tool(&it.name, true, &held).is_ok());
        let servers = open.filter_map(|grant| Some(grants.server_of(&grant.name)?.1));
        let servers = std::collections::BTreeSet::from_iter(servers).into_iter();
        let own = self
            .offer
            .tools
            .iter()
            .filter(|it| grants.server_of(&it.name).is_none());
        let mut all = Vec::from_iter(own.map(Tool::function));
        for listed in
            futures::future::join_all(servers.map(|it| self.offer.servers.list(it, None))).await
        {
            match listed {
                Ok(tools) => all.extend_from_slice(&tools),
                Err(error) => self.oversight.recorder.warn(error.to_string()),
            }
        }
        all.retain(|tool| grants.tool(&tool.name).is_some());
        all.extend(self.offer.served.iter().map(|served| served.tool.clone()));
        let by_name = BTreeMap::from_iter(all.iter().rev().map(|tool| (&tool.name, tool)));
        let listed = by_name
            .into_values()
            .filter(|tool| self.require_unchanged(tool).is_ok());
        let scrubbed = |mut tool: Definition| {
            let schemas = [&mut tool.input_schema]
                .into_iter()
                .chain(&mut tool.output_schema);
            schemas.for_each(|json| self.oversight.recorder.secrets().scrub_text(json));
            tool
        };
        listed.map(Definition::from).map(scrubbed).collect()
    }

    pub(super) fn judge(&self, name: &str) -> Result<(Callee, Conditions), ToolFailure> {
        let (callee, grants) = (self.find(name), self.grants());
        let conditions = match callee {
            Some(Callee::Served(_)) if grants.tool(name).is_none() => Ok(Conditions::default()),
            _ => grants.decide_tool(name, callee.is_some(), &self.oversight.labels.held()),
        };
        let conditions = conditions.map_err(|denial| self.deny(denial))?;
        let callee =
            callee.ok_or_else(|| ToolFailure::Failed(format!("the host has no tool `{name}`")))?;
        match &callee {
            Callee::Own(tool) if grants.pins_tool(name) => {
                self.require_unchanged(&tool.function())?
            }
            Callee::Served(served) => self.require_unchanged(&served.tool)?,
            Callee::Own(_) | Callee::OfServer(_) => {}
        }
        Ok((callee, conditions))
    }

    /// A server need not announce a change, so it is asked anew for each call of a pinned tool.
    pub(super) async fn require_as_pinned(
        &self,
        name: &str,
        since: Instant,
    ) -> Result<(), ToolFailure> {
        let grants = self.grants();
        let Some((_, server, own_name)) = grants.server_of(name).filter(|_| grants.pins_tool(name))
        else {
            return Ok(());
        };
        let listed = self.offer.servers.list(server, Some(since)).await;
        let listed = listed.map_err(|error| ToolFailure::Failed(error.to_string()))?;
        let mut namesakes = listed.iter().filter(|tool| tool.name == name).peekable();
        let absent = || {
            ToolFailure::Failed(format!(
                "the MCP server `{server}` has no tool `{own_name}`"
            ))
        };
        namesakes.peek().ok_or_else(absent)?;
        namesakes.try_for_each(|tool| self.require_unchanged(tool))
    }

    fn require_unchanged(&self, tool: &Function) -> Result<(), ToolFailure> {
        if !self.grants().pins_tool(&tool.name) {
            return Ok(());
        }
        let decided = self.grants().decide_tool_pin(&tool.name, &tool.sha256());
        decided.map_err(|denial| self.deny(denial))
    }

    fn find(&self, name: &str) -> Option<Callee> {
        let Offer {
            tools,
            servers,
            served,
        } = &self.offer;
        if let Some((_, server, own_name)) = self.grants().server_of(name) {
            let target = Arc::new((servers.clone(), server.to_owned(), own_name.to_owned()));
            return Some(Callee::OfServer(Tool::new(name, move |input: Value| {
                let target = target.clone();
                async move {
                    let called = target.0.call(&target.1, &target.2, input).await;
                    called.map_err(|error| error.to_string())?
                }
            })));
        }
        let own = tools.iter().find(|tool| tool.name == name).cloned();
        let served = || served.iter().find(|it| it.tool.name == name).cloned();
        own.map(Callee::Own)
            .or_else(|| served().map(Callee::Served))
    }

    fn grants(&self) -> &Grants {
        self.oversight.policy.grants()
    }
}
