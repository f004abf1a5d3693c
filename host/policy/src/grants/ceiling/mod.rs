//! Whether a policy grants more than a ceiling does.
//!
//! Unlike a sub-task's parent, a ceiling is not asked while a guest runs. So the policy has to keep the
//! ceiling's guards itself, and whatever cannot be shown to be narrower counts as wider.

mod dirs;
mod requests;
#[cfg(test)]
mod tests;

use super::{Grants, narrow::compare_limits};
use crate::{
    env::EnvValue,
    error::{Error, ErrorKind, Result},
    flow::Flow,
    narrowing::{Narrowed, Rejected, require},
    packages::OnInstall,
    settings::{CommitMode, Payloads},
    text::visible,
    tools::ToolGrant,
};
use serde_json::json;
use std::path::Path;

struct Comparison<'a> {
    policy: &'a Grants,
    ceiling: &'a Grants,
}

impl Grants {
    /// Fails if this policy grants more than `ceiling`. `real` gives a directory's real path.
    pub fn require_under(&self, ceiling: &Self, real: &dyn Fn(&Path) -> String) -> Result<()> {
        let comparison = Comparison {
            policy: self,
            ceiling,
        };
        comparison.run(real).map_err(|rejected| {
            let excess = match rejected {
                // Some comparisons are shared with sub-tasks, and speak of what is above as a parent.
                Rejected::Wider(asked, why) => {
                    format!("{asked}: {}", why.replace("its parent", "the ceiling"))
                }
                Rejected::Mistaken(mistake) => mistake.message,
            };
            let message = format!(
                "the policy grants more than its ceiling: {}",
                visible(&excess)
            );
            let file = ceiling.files.last().map(|file| file.display().to_string());
            Error::new(ErrorKind::Policy, message).with_help(format!(
                "narrow the policy, or have the owner of {} raise that",
                file.as_deref().unwrap_or("the ceiling")
            ))
        })
    }
}

impl Comparison<'_> {
    fn run(&self, real: &dyn Fn(&Path) -> String) -> Narrowed<()> {
        let (ceiling, same) = (self.ceiling, "the ceiling has none that is the same");
        let Grants {
            version: _,
            program,
            limits,
            env,
            dirs: _,
            changes,
            http,
            tokens,
            tools,
            servers,
            commands,
            packages: _,
            approval,
            subtasks,
            audit,
            files: _,
            origins: _,
            parameters: _,
            parent: _,
        } = self.policy;
        compare_limits(limits, subtasks, ceiling)?;
        let is_pinned = |pin: &String| ceiling.decide_program("", pin).is_ok();
        require(
            !ceiling.pins_programs()
                || program
                    .sha256
                    .as_ref()
                    .is_some_and(|it| it.iter().all(is_pinned)),
            "[program]",
            "the ceiling allows only the programs that it pins",
        )?;
        for (name, value) in env {
            let is_copied = |theirs: &EnvValue| json!(theirs) == json!(value);
            require(
                matches!(value, EnvValue::Literal(_)) || ceiling.env.values().any(is_copied),
                format!("env.{name}"),
                "the ceiling does not copy that variable of the host",
            )?;
        }
        for (name, token) in tokens {
            let is_held = ceiling
                .tokens
                .get(name)
                .is_some_and(|it| token.is_within(it));
            let why = format!("{same}, with its source, its header and its `directory`");
            require(is_held, format!("token.{name}"), why)?;
        }
        for (name, server) in servers {
            let theirs = ceiling.servers.get(name).map(|it| json!(it.transport));
            let why = format!("{same}, with its variables and its `directory`");
            require(
                theirs == Some(json!(server.transport)),
                format!("mcp.{name}"),
                why,
            )?;
        }
        for command in commands {
            let is_held = ceiling
                .commands
                .iter()
                .any(|it| real(&it.path) == real(&command.path));
            require(is_held, format!("the command {}", command.name), same)?;
        }
        self.compare_dirs(real)?;
        http.iter().try_for_each(|rule| self.compare_rule(rule))?;
        tools.iter().try_for_each(|tool| self.compare_tool(tool))?;
        self.compare_packages(real)?;
        approval.require_within(&ceiling.approval)?;
        self.compare_askable()?;
        let modes = [
            CommitMode::Never,
            CommitMode::Review,
            CommitMode::OnSuccess,
            CommitMode::Always,
        ];
        let rank = |mode| modes.iter().position(|it| *it == mode);
        require(
            rank(changes.commit) <= rank(ceiling.changes.commit)
                || !self.policy.dirs.iter().any(|grant| grant.is_writable()),
            format!("changes.commit = {}", json!(changes.commit)),
            format!("the ceiling's is {}", json!(ceiling.changes.commit)),
        )?;
        require(
            audit.payloads == Payloads::Full || ceiling.audit.payloads != Payloads::Full,
            "audit.payloads",
            "the ceiling's is \"full\"",
        )?;
        require(
            audit.replay || !ceiling.audit.replay,
            "audit.replay",
            "the ceiling's is true",
        )
    }

    fn compare_tool(&self, tool: &ToolGrant) -> Narrowed<()> {
        let subject = format!("the tool {}", tool.name);
        let (ours, theirs) = (self.policy.tool(&tool.name), self.ceiling.tool(&tool.name));
        let (Some(ours), Some(theirs)) = (ours, theirs) else {
            return require(false, subject, "the ceiling has no such grant");
        };
        require(
            self.asks(ours.ask) || !theirs.ask,
            &subject,
            "the ceiling says ask = true",
        )?;
        require(
            theirs.sha256.is_none() || ours.sha256 == theirs.sha256,
            &subject,
            "the ceiling pins it, so give the same `sha256`",
        )?;
        require_labels(&subject, &theirs.flow, |label| {
            ours.flow.labels.contains(label)
        })?;
        self.require_closed(&subject, &ours.flow, |label| {
            theirs.flow.admits(label, false)
        })
    }

    fn compare_packages(&self, real: &dyn Fn(&Path) -> String) -> Narrowed<()> {
        let (Some(ours), theirs) = (&self.policy.packages, self.ceiling.packages.as_ref()) else {
            return Ok(());
        };
        // What a guest may install for itself, its policy may declare.
        let installs_freely = theirs.is_some_and(|it| it.on_install == OnInstall::Allow);
        if !installs_freely {
            ours.require_declared(theirs)?;
        }
        ours.require_terms_within(theirs)?;
        let their_lock = theirs.and_then(|it| it.lock.as_deref());
        require(
            ours.lock.as_deref().map(real) == their_lock.map(real),
            "packages.lock",
            "a lock file can name any package, so it has to be the ceiling's own",
        )?;
        self.require_closed("[packages]", &ours.flow, |label| {
            theirs.is_some_and(|it| it.flow.admits(label, false))
        })
    }

    fn asks(&self, is_marked: bool) -> bool {
        is_marked || self.policy.approval.asks_always()
    }

    /// Refuses a way out that is open to a label to which the ceiling's is closed. A label that only
    /// the policy sets is its own affair.
    fn require_closed(
        &self,
        outlet: &str,
        flow: &Flow,
        is_open: impl Fn(&str) -> bool,
    ) -> Narrowed<()> {
        let is_its_own = |label: &String| {
            !self.ceiling.knows_label(label)
                && self.policy.flows().any(|it| it.labels.contains(label))
        };
        let mut admitted = flow.labels.iter().chain(flow.accepted());
        admitted.try_for_each(|label| {
            require(
                is_open(label) || is_its_own(label),
                format!("{outlet}, open to the label {label}"),
                "the ceiling's does not accept it",
            )
        })
    }
}

fn require_labels(source: &str, theirs: &Flow, is_set: impl Fn(&String) -> bool) -> Narrowed<()> {
    theirs.labels.iter().try_for_each(|label| {
        require(
            is_set(label),
            source,
            format!("the ceiling says label = \"{label}\""),
        )
    })
}
