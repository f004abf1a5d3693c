//! A policy in plain words.

use super::{Grants, Policy};
use crate::{
    env::EnvValue,
    files::DirGrant,
    flow::Flow,
    limits::{Limit, Limits},
    packages::{OnInstall, PackageSettings, Registry},
    servers::Transport,
    settings::CommitMode,
    text,
    tokens::{TokenGrant, TokenSource},
    units::exact_duration,
};

const HOW_TO_CALL: &str = r#"
To call a tool, or to search for one and see what it takes:
- Python: `from wasmhost import tools, search_tools`, then `tools.NAME(key=value)` or `search_tools("words")`
- JavaScript: `import { tools, searchTools } from "wasmhost"`, then `await tools.NAME({ key: value })` or `searchTools("words")`
- The shell: `tools NAME '{"key": "value"}'` or `tools --search words`"#;

impl Policy {
    /// What the policy grants, for the model that writes the guest. It names no path of the host,
    /// and nothing that is hidden. `served` are the tools that need no grant.
    pub fn describe(&self, served: &[&str]) -> String {
        let grants = self.grants();
        let lines: String = grants
            .describe_to_author()
            .into_iter()
            .chain(served.iter().map(|name| format!("call the tool {name}")))
            .map(|line| format!("\n- {line}"))
            .collect();
        let may = if lines.is_empty() {
            "It has no files, network or variables.".to_owned()
        } else {
            format!("It may do only this:{lines}")
        };
        let notes = [
            grants
                .dirs
                .first()
                .map(|first| format!("The working directory is {}.", first.mount)),
            grants
                .describe_commit()
                .map(|terms| format!("Its {terms}.")),
            (!grants.tokens.is_empty()).then(|| {
                "Tokens are attached outside the sandbox, so send no credentials.".to_owned()
            }),
            grants
                .flows()
                .any(|flow| !flow.labels().is_empty())
                .then(|| {
                    "Once a label is set it stays, and closes each way out that does not have it."
                        .to_owned()
                }),
            grants
                .approval
                .asks_when_denied()
                .then(|| "For any other request, a person is asked.".to_owned()),
            Some(format!(
                "Limits: time {}, memory {}.",
                grants.limits.show(Limit::Timeout),
                grants.limits.show(Limit::Memory)
            )),
            (grants.limits.get(Limit::Step) != u64::MAX).then(|| {
                format!(
                    "A step is interrupted after {}.",
                    grants.limits.show(Limit::Step)
                )
            }),
        ];
        let has_tools = !(grants.tools.is_empty() && served.is_empty());
        format!(
            "{may}\n{}{}",
            notes.into_iter().flatten().collect::<Vec<_>>().join(" "),
            if has_tools { HOW_TO_CALL } else { "" }
        )
    }
}

impl Grants {
    /// One line for each thing that is granted. It names the host's paths and the hidden patterns,
    /// so it is for the operator only.
    pub fn describe_grants(&self) -> Vec<String> {
        self.describe_with(describe_dir)
    }

    fn describe_to_author(&self) -> Vec<String> {
        self.describe_with(|grant| {
            let protected = (!grant.protect.is_empty())
                .then(|| format!("but not change {}", grant.protect.lines().join(" ")));
            with_terms(
                format!("{} {}", verb_of(grant), grant.mount),
                protected,
                false,
                &grant.flow,
            )
        })
    }

    fn describe_with(&self, describe_dir: impl Fn(&DirGrant) -> String) -> Vec<String> {
        let Self {
            version: _,
            // The tables that are left out here grant nothing. `describe_terms` tells of them.
            program: _,
            limits: _,
            env,
            dirs,
            changes: _,
            http,
            tokens: _,
            tools,
            servers: _,
            commands,
            packages,
            approval: _,
            subtasks,
            audit: _,
            files: _,
            origins: _,
            parameters: _,
            parent: _,
        } = self;
        let dirs = dirs.iter().map(describe_dir);
        let requests = http.iter().map(|rule| {
            let token = rule
                .token
                .as_ref()
                .map(|name| format!("with token `{name}`"));
            let push = (rule.push.as_ref()).map(|list| {
                format!(
                    "only for git, which may push to {}",
                    crate::http::BranchPattern::list(list)
                )
            });
            let private = rule.private.then(|| "also at private addresses".to_owned());
            let ranges = rule.ranges.then(|| "also with ranges".to_owned());
            with_terms(
                format!("send {rule}"),
                token.into_iter().chain(push).chain(private).chain(ranges),
                rule.ask,
                &rule.flow,
            )
        });
        let tools = tools.iter().map(|tool| {
            with_terms(
                format!("call the tool {}", tool.name),
                [],
                tool.ask,
                &tool.flow,
            )
        });
        let variables = env.iter().map(|(name, value)| match value {
            EnvValue::Literal(_) => format!("read the variable {name}"),
            EnvValue::Inherited { from } => {
                format!("read the variable {name}, copied from the host's {from}")
            }
        });
        let subtasks = Some(subtasks.max()).filter(|max| *max > 0);
        let subtasks =
            subtasks.map(|max| format!("start up to {}", text::count(max as usize, "sub-task")));
        dirs.chain(requests)
            .chain(tools)
            .chain(
                commands
                    .iter()
                    .map(|command| format!("run the command {}", command.name)),
            )
            .chain(packages.iter().flat_map(describe_packages))
            .chain(variables)
            .chain(subtasks)
            .collect()
    }

    fn describe_commit(&self) -> Option<&'static str> {
        self.dirs
            .iter()
            .any(DirGrant::is_writable)
            .then_some(match self.changes.commit {
                CommitMode::OnSuccess => "file changes are applied if it exits with 0",
                CommitMode::Always => "file changes are applied even if it fails",
                CommitMode::Review => "file changes are held for review",
                CommitMode::Never => "file changes are discarded",
            })
    }

    /// One line for each term on which the grants are given: tokens, the commit, approval, pins and
    /// limits. It names the tokens' sources, so it is for the operator only.
    pub fn describe_terms(&self) -> Vec<String> {
        let mut lines: Vec<String> = self
            .tokens
            .iter()
            .map(|(name, token)| describe_token(name, token))
            .collect();
        lines.extend(
            self.servers
                .iter()
                .map(|(name, server)| match &server.transport {
                    Transport::Stdio { command, .. } => format!(
                        "the server `{name}` is `{}`, which runs with your own authority",
                        command.join(" ")
                    ),
                    Transport::Http { url, .. } => format!("the server `{name}` is at {url}"),
                }),
        );
        let parameters = self.parameters.iter();
        lines
            .extend(parameters.map(|(name, value)| format!("the parameter {name} is \"{value}\"")));
        lines.extend(self.describe_commit().map(str::to_owned));
        lines.extend(self.packages.iter().flat_map(|packages| {
            let lock = packages.lock.iter();
            lock.map(|lock| format!("the packages' versions are those in {}", lock.display()))
                .chain([format!(
                    "no release younger than {} is chosen",
                    exact_duration(packages.min_age)
                )])
        }));
        let approval = [
            (self.approval.start, "before it starts"),
            (
                self.approval.asks_always(),
                "before each request, tool call and commit",
            ),
            (
                self.approval.asks_when_denied(),
                "about requests that no rule covers",
            ),
        ];
        lines.extend(
            approval
                .iter()
                .filter(|(applies, _)| *applies)
                .map(|(_, when)| format!("a person is asked {when}")),
        );
        if let Some(pins) = &self.program.sha256 {
            lines.push(format!(
                "only {} may run",
                text::count(pins.len(), "pinned program")
            ));
        }
        let is_shown = |limit: &Limit| {
            matches!(limit, Limit::Timeout | Limit::Memory)
                || self.limits.get(*limit) != Limits::default().get(*limit)
        };
        let limits: Vec<_> = Limit::all()
            .filter(is_shown)
            .map(|limit| format!("{limit} {}", self.limits.show(limit)))
            .collect();
        lines.push(format!("limits: {}, and the defaults", limits.join(", ")));
        lines
    }
}

fn verb_of(grant: &DirGrant) -> &'static str {
    if grant.is_writable() && grant.commits {
        "read, write and commit to"
    } else if grant.is_writable() {
        "read and write"
    } else {
        "read"
    }
}

fn describe_dir(grant: &DirGrant) -> String {
    let verb = verb_of(grant);
    let guards = [
        ("hiding", grant.hide.lines()),
        ("protecting", grant.protect.lines()),
    ];
    let guards = guards.into_iter().filter(|(_, lines)| !lines.is_empty());
    let guards = guards.map(|(verb, lines)| format!("{verb} {}", lines.join(" ")));
    with_terms(
        format!("{verb} {} as {}", grant.path.display(), grant.mount),
        guards,
        false,
        &grant.flow,
    )
}

fn describe_packages(packages: &PackageSettings) -> impl Iterator<Item = String> {
    let declared = Registry::ALL.into_iter().filter_map(|registry| {
        let texts = Vec::from_iter(packages.declared(registry).iter().map(|each| &*each.text));
        (!texts.is_empty()).then(|| format!("use the {registry} packages {}", texts.join(", ")))
    });
    declared.chain(packages.may_install().then(|| {
        with_terms(
            "install packages with pip and npm, for the session".to_owned(),
            [],
            packages.on_install == OnInstall::Ask,
            &packages.flow,
        )
    }))
}

fn with_terms(
    grant: String,
    terms: impl IntoIterator<Item = String>,
    ask: bool,
    flow: &Flow,
) -> String {
    let listed = |verb: &str, names: &[String]| {
        (!names.is_empty()).then(|| format!("{verb} {}", names.join(" and ")))
    };
    let last = [
        ask.then(|| "if a person agrees".to_owned()),
        listed("which sets the label", flow.labels()),
        listed("even with the label", flow.accepted()),
    ];
    std::iter::once(grant)
        .chain(terms)
        .chain(last.into_iter().flatten())
        .collect::<Vec<_>>()
        .join(", ")
}

fn describe_token(name: &str, token: &TokenGrant) -> String {
    let source = match &token.source {
        TokenSource::Env(variable) => format!("comes from the variable {variable}"),
        TokenSource::File(path) => format!("comes from {}", path.display()),
        TokenSource::Command(words) => format!("comes from running `{}`", words.join(" ")),
        TokenSource::Provider(provider) => format!("comes from the provider `{provider}`"),
        TokenSource::Inherited(_) => "is its parent's".to_owned(),
        TokenSource::Cloud(cloud) => cloud.describe(),
        TokenSource::Mint(mint) => format!(
            "is minted for {} with the scopes [{}], lasts {} at a time, and dies with the session",
            mint.audience,
            mint.scopes.join(" "),
            exact_duration(mint.ttl)
        ),
    };
    let revoke = token
        .revoke
        .as_ref()
        .map(|words| format!(", and is revoked by `{}`", words.join(" ")));
    format!("token `{name}` {source}{}", revoke.unwrap_or_default())
}
