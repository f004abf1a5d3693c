//! What is risky or pointless in a policy, as far as its text shows.

use super::Grants;
use crate::{
    files::DirGrant,
    flow::Flow,
    http::HttpRule,
    packages::OnInstall,
    servers::Server,
    settings::CommitMode,
    text::{closest, inert},
    tokens::Cloud,
};
use serde::Serialize;
use std::{fmt, path::Path};

/// Something in a policy that its author should look at.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
#[warn(missing_docs)]
pub struct Warning {
    /// Its kind, for scripts, such as `open-way-out`. The manual lists them.
    pub code: &'static str,
    /// What is wrong.
    pub message: String,
    /// What to do about it.
    pub help: String,
}

#[warn(missing_docs)]
impl Warning {
    #[doc(hidden)]
    pub fn new(code: &'static str, message: impl Into<String>, help: impl Into<String>) -> Self {
        Self {
            code,
            message: message.into(),
            help: help.into(),
        }
    }

    #[doc(hidden)]
    pub fn mints_credentials(token: &str, rule: &HttpRule, issuer: &str) -> Self {
        Self::new(
            "mints-credentials",
            format!(
                "with token `{token}`, the rule for {rule} reaches {issuer}, where the guest could \
                 get a credential of its own"
            ),
            "narrow the rule's host, methods or paths until it does not",
        )
    }

    /// A warning about a part of the policy that has no effect.
    #[doc(hidden)]
    pub fn never_applies(message: impl Into<String>, help: impl Into<String>) -> Self {
        Self::new("never-applies", message, help)
    }
}

/// Safe to print to a terminal.
impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "warning[{}]: {}\n  help: {}",
            self.code,
            inert(&self.message),
            inert(&self.help)
        )
    }
}

impl Grants {
    /// The warnings that need no look at the disk or the program. None of them stops a run.
    pub fn lint(&self) -> Vec<Warning> {
        let mut warnings = Vec::new();
        self.lint_ways_out(&mut warnings);
        self.lint_tokens(&mut warnings);
        self.lint_rules(&mut warnings);
        self.lint_labels(&mut warnings);
        self.lint_dirs(&mut warnings);
        self.lint_servers(&mut warnings);
        warnings
    }

    /// Warns where data could leave with no label to stop it, and no person asked.
    fn lint_ways_out(&self, warnings: &mut Vec<Warning>) {
        let Self {
            version: _,
            program: _,
            limits: _,
            env: _,
            dirs,
            changes: _,
            http,
            tokens: _,
            tools,
            // Its tools are the ways out.
            servers: _,
            // A command has no way out that the session lacks.
            commands: _,
            packages,
            approval,
            // A sub-task has no way out that its parent lacks.
            subtasks: _,
            audit: _,
            files: _,
            origins: _,
            parameters: _,
            parent: _,
        } = self;
        if approval.asks_always() {
            return;
        }
        let is_watched =
            |rule: &HttpRule| http.iter().any(|other| other.ask && rule.is_within(other));
        let rules = || http.iter().filter(|rule| !is_watched(rule));
        let tools = tools
            .iter()
            .filter(|tool| !tool.ask)
            .map(|tool| format!("the tool {}", tool.name));
        let registries = packages
            .iter()
            .filter(|packages| packages.on_install == OnInstall::Allow)
            .map(|_| "the package registries".to_owned());
        let mut outlets: Vec<String> = rules()
            .map(|rule| rule.host.to_string())
            .chain(tools)
            .chain(registries)
            .collect();
        outlets.sort_unstable();
        outlets.dedup();
        let is_labelled = |path: &Path| {
            dirs.iter()
                .any(|outer| !outer.flow.labels.is_empty() && path.starts_with(&outer.path))
        };
        let unlabelled = dirs
            .iter()
            .filter(|grant| !is_labelled(&grant.path))
            .map(|grant| grant.mount.clone());
        // Each with its own host, if it has one: sending data back where it came from is no leak.
        let mut sources: Vec<(String, Option<String>)> =
            unlabelled.map(|mount| (mount, None)).collect();
        let signed_in = http
            .iter()
            .filter(|rule| rule.token.is_some() && rule.flow.labels.is_empty());
        sources.extend(signed_in.map(|rule| {
            (
                format!("{}, with its token,", rule.host),
                Some(rule.host.to_string()),
            )
        }));
        sources.dedup();
        for (source, own_host) in sources {
            let others: Vec<&str> = outlets
                .iter()
                .filter(|outlet| Some(*outlet) != own_host.as_ref())
                .map(|outlet| &**outlet)
                .collect();
            if !others.is_empty() {
                warnings.push(Warning::new(
                    "open-way-out",
                    format!(
                        "whatever it reads from {source} can be sent to {}",
                        others.join(", ")
                    ),
                    "give that source a `label`, and `accepts` to each way out that may have its \
                     data; or add ask = true",
                ));
            }
        }
        for rule in rules().filter(|rule| rule.host.is_wildcard()) {
            // A rule admits its own label, which matters only if another source sets that label
            // too.
            let is_set_elsewhere = |label: &&String| {
                self.flows()
                    .any(|flow| !std::ptr::eq(flow, &rule.flow) && flow.labels.contains(label))
            };
            let admitted: Vec<&str> = rule
                .flow
                .accepted()
                .iter()
                .chain(rule.flow.labels.iter().filter(is_set_elsewhere))
                .map(|label| &**label)
                .collect();
            if admitted.is_empty() {
                continue;
            }
            warnings.push(Warning::new(
                "open-way-out",
                format!(
                    "data labelled {} can be sent to any host under {}",
                    admitted.join(" or "),
                    rule.host
                ),
                "name the hosts that may have it",
            ));
        }
    }

    fn lint_tokens(&self, warnings: &mut Vec<Warning>) {
        for (name, token) in &self.tokens {
            let rules = || {
                self.http
                    .iter()
                    .filter(|rule| rule.token.as_ref() == Some(name))
            };
            for rule in rules().filter(|rule| rule.host.is_wildcard()) {
                warnings.push(Warning::new(
                    "wildcard-token",
                    format!(
                        "token `{name}` goes to any host under {}, and the guest chooses which",
                        rule.host
                    ),
                    "name the hosts that need it",
                ));
            }
            let is_judged = |rule: &HttpRule| {
                self.http
                    .iter()
                    .any(|other| other.push.is_some() && rule.host.is_within(&other.host))
            };
            let is_open = |rule: &&HttpRule| match &rule.push {
                Some(branches) => branches
                    .iter()
                    .any(|branch| branch.text().bytes().all(|it| it == b'*')),
                None => rule.seems_to_allow_a_push(token.is_basic()) && !is_judged(rule),
            };
            let can_push = !matches!(token.cloud(), Some(Cloud::GithubApp(app)) if !app.can_push());
            for rule in rules().filter(is_open).filter(|_| can_push) {
                warnings.push(Warning::new(
                    "any-branch",
                    format!("with token `{name}`, the rule for {rule} allows a git push to any branch"),
                    "name the branches, as in push = [\"agent/*\"], or write push = [] to allow only fetching",
                ));
            }
            let mut for_servers = self.servers.values().flat_map(Server::tokens);
            if rules().next().is_none() && !for_servers.any(|it| it == name) {
                warnings.push(Warning::never_applies(
                    format!("no [[http]] rule sends token `{name}`"),
                    format!("add token = \"{name}\" to a rule, or remove its table"),
                ));
            }
            let to_revoke = match token.cloud() {
                Some(Cloud::Oauth(oauth)) if oauth.revoke_url.is_none() => {
                    Some("add `revoke_url` to `oauth`")
                }
                _ => (!token.source.inputs().commands.is_empty())
                    .then_some("add a `revoke` command, which gets it on stdin"),
            };
            if let Some(help) = to_revoke.filter(|_| token.revoke.is_none()) {
                let message = format!("token `{name}` stays good after its session");
                warnings.push(Warning::new("not-revoked", message, help));
            }
            for rule in rules() {
                let issuer = token
                    .cloud()
                    .and_then(|cloud| cloud.issuer_reached_by(rule));
                warnings
                    .extend(issuer.map(|issuer| Warning::mints_credentials(name, rule, &issuer)));
            }
            if matches!(token.cloud(), Some(Cloud::Aws(aws)) if aws.has_the_whole_role()) {
                warnings.push(Warning::new(
                    "whole-role",
                    format!("token `{name}` can do all that its role can"),
                    "give `aws` a `policy`, or `actions` and `resources`",
                ));
            }
        }
    }

    /// Warns of a rule that an earlier one shadows.
    fn lint_rules(&self, warnings: &mut Vec<Warning>) {
        for (index, rule) in self.http.iter().enumerate() {
            let Some(earlier) = self.http[..index]
                .iter()
                .find(|earlier| rule.is_within(earlier))
            else {
                continue;
            };
            // These keys count in any rule that covers a request, while only the first gives the
            // token.
            let adds_terms = rule.ask
                || rule.private
                || rule.ranges
                || rule.push != earlier.push
                || rule.flow != Flow::default();
            if rule.token != earlier.token && (rule.token.is_some() || !adds_terms) {
                warnings.push(Warning::never_applies(
                    format!(
                        "the rule for {rule} never decides the token, because the earlier one for \
                         {earlier} covers all of it"
                    ),
                    "put the narrower rule first",
                ));
            } else if !adds_terms {
                warnings.push(Warning::never_applies(
                    format!(
                        "the rule for {rule} narrows nothing, because the one for {earlier} \
                         allows all of it"
                    ),
                    "remove one of the two",
                ));
            }
        }
    }

    fn lint_servers(&self, warnings: &mut Vec<Warning>) {
        for server in self.servers.keys() {
            let is_its = |name: &&str| self.server_of(name).is_some_and(|it| it.1 == server);
            let tools = self.tools.iter().map(|tool| &*tool.name).filter(is_its);
            let unpinned = Vec::from_iter(tools.clone().filter(|name| !self.pins_tool(name)));
            if tools.count() == 0 {
                warnings.push(Warning::never_applies(
                    format!("no [[tool]] entry grants a tool of the server `{server}`"),
                    format!("add one with name = \"{server}.NAME\", or remove its table"),
                ));
            } else if !unpinned.is_empty() {
                warnings.push(Warning::new(
                    "unpinned-tool",
                    format!(
                        "the server `{server}` can change what it tells a model of {}",
                        unpinned.join(", ")
                    ),
                    "read the description of each, and give its [[tool]] entry that `sha256`",
                ));
            }
        }
    }

    fn lint_labels(&self, warnings: &mut Vec<Warning>) {
        let set = || self.flows().flat_map(Flow::labels).map(String::as_str);
        let mut unset: Vec<&String> = self
            .flows()
            .flat_map(Flow::accepted)
            .filter(|name| set().all(|label| label != *name))
            .collect();
        unset.sort_unstable();
        unset.dedup();
        for name in unset {
            let likely = closest(name, set()).map(|likely| format!("did you mean `{likely}`?"));
            warnings.push(Warning::never_applies(
                format!("the label `{name}` is accepted, but nothing in this policy sets it"),
                likely.unwrap_or_else(|| {
                    format!("that is right only if a caller passes --label {name}")
                }),
            ));
        }
    }

    fn lint_dirs(&self, warnings: &mut Vec<Warning>) {
        // `protect` holds through every grant, so it does guard a writable one inside this one.
        let overlaps_a_writable = |grant: &DirGrant| {
            self.dirs
                .iter()
                .any(|other| other.is_writable() && other.path.starts_with(&grant.path))
        };
        for grant in self.dirs.iter().filter(|grant| !grant.is_writable()) {
            let keys = [
                ("git", grant.commits),
                ("accepts", !grant.flow.accepted().is_empty()),
                (
                    "protect",
                    !grant.protect.is_empty() && !overlaps_a_writable(grant),
                ),
            ];
            warnings.extend(keys.iter().filter(|(_, is_idle)| *is_idle).map(|(key, _)| {
                Warning::never_applies(
                    format!(
                        "`{key}` does nothing for {}, which is read-only",
                        grant.mount
                    ),
                    "remove it, or add access = \"write\"",
                )
            }));
        }
        if self.changes.commit != CommitMode::default()
            && !self.dirs.iter().any(DirGrant::is_writable)
        {
            warnings.push(Warning::never_applies(
                "changes.commit does nothing, because no directory is writable",
                "remove it, or add access = \"write\" to a [[dir]]",
            ));
        }
    }
}
