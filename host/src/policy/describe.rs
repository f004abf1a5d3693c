//! A policy in plain words.

use super::{
    CommitMode, DirGrant, EnvValue, Flow, Grants, Limit, Limits, Policy, TokenGrant, TokenSource,
    units::exact_duration,
};

impl Policy {
    /// What it grants, in words for the model that writes the guest: put it in a tool's description. It has no path of
    /// the host, and nothing about what is hidden.
    pub fn describe(&self) -> String {
        let grants = self.grants();
        let lines: String = grants.describe_to_author().iter().map(|line| format!("\n- {line}")).collect();
        let may = if lines.is_empty() {
            "It has no files, network or variables.".to_owned()
        } else {
            format!("It may do only this:{lines}")
        };
        let notes = [
            grants.dirs.first().map(|first| format!("The working directory is {}.", first.mount)),
            grants.describe_commit().map(|terms| format!("Its {terms}.")),
            (!grants.tokens.is_empty())
                .then(|| "Tokens are attached outside the sandbox, so send no credentials.".to_owned()),
            grants.flows().any(|flow| !flow.labels().is_empty()).then(|| {
                "Once a label is set it stays, and closes each way out that does not have it.".to_owned()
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
        ];
        format!("{may}\n{}", notes.into_iter().flatten().collect::<Vec<_>>().join(" "))
    }
}

impl Grants {
    /// One line for each thing that is granted.
    pub(crate) fn describe_grants(&self) -> Vec<String> {
        self.describe_with(describe_dir)
    }

    fn describe_to_author(&self) -> Vec<String> {
        self.describe_with(|grant| {
            let protected = (!grant.protect.is_empty())
                .then(|| format!("but not change {}", grant.protect.lines().join(" ")));
            with_terms(format!("{} {}", verb_of(grant), grant.mount), protected, false, &grant.flow)
        })
    }

    fn describe_with(&self, describe_dir: impl Fn(&DirGrant) -> String) -> Vec<String> {
        let dirs = self.dirs.iter().map(describe_dir);
        let requests = self.http.iter().map(|rule| {
            let token = rule.token.as_ref().map(|name| format!("with token `{name}`"));
            let private = rule.private.then(|| "also at private addresses".to_owned());
            with_terms(format!("send {rule}"), token.into_iter().chain(private), rule.ask, &rule.flow)
        });
        let tools = self
            .tools
            .iter()
            .map(|tool| with_terms(format!("call the tool {}", tool.name), [], tool.ask, &tool.flow));
        let variables = self.env.iter().map(|(name, value)| match value {
            EnvValue::Literal(_) => format!("read the variable {name}"),
            EnvValue::Inherited { from } => {
                format!("read the variable {name}, copied from the host's {from}")
            }
        });
        let subtasks = Some(self.subtasks.max()).filter(|max| *max > 0);
        let subtasks =
            subtasks.map(|max| format!("start up to {}", crate::text::count(max as usize, "sub-task")));
        dirs.chain(requests).chain(tools).chain(variables).chain(subtasks).collect()
    }

    fn describe_commit(&self) -> Option<&'static str> {
        self.dirs.iter().any(DirGrant::is_writable).then_some(match self.changes.commit {
            CommitMode::OnSuccess => "file changes are applied if it exits with 0",
            CommitMode::Always => "file changes are applied even if it fails",
            CommitMode::Review => "file changes are held for review",
            CommitMode::Never => "file changes are discarded",
        })
    }

    /// One line for each thing that wasmhost does about them.
    pub(crate) fn describe_terms(&self) -> Vec<String> {
        let mut lines: Vec<String> =
            self.tokens.iter().map(|(name, token)| describe_token(name, token)).collect();
        lines.extend(self.describe_commit().map(str::to_owned));
        let approval = [
            (self.approval.start, "before it starts"),
            (self.approval.asks_always(), "before each request, tool call and commit"),
            (self.approval.asks_when_denied(), "about requests that no rule covers"),
        ];
        lines.extend(
            approval
                .iter()
                .filter(|(applies, _)| *applies)
                .map(|(_, when)| format!("a person is asked {when}")),
        );
        if let Some(pins) = &self.program.sha256 {
            lines.push(format!("only {} may run", crate::text::count(pins.len(), "pinned program")));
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
    if grant.is_writable() { "read and write" } else { "read" }
}

fn describe_dir(grant: &DirGrant) -> String {
    let verb = verb_of(grant);
    let guards = [("hiding", grant.hide.lines()), ("protecting", grant.protect.lines())];
    let guards = guards.into_iter().filter(|(_, lines)| !lines.is_empty());
    let guards = guards.map(|(verb, lines)| format!("{verb} {}", lines.join(" ")));
    with_terms(format!("{verb} {} as {}", grant.path.display(), grant.mount), guards, false, &grant.flow)
}

fn with_terms(grant: String, terms: impl IntoIterator<Item = String>, ask: bool, flow: &Flow) -> String {
    let listed =
        |verb: &str, names: &[String]| (!names.is_empty()).then(|| format!("{verb} {}", names.join(" and ")));
    let last = [
        ask.then(|| "if a person agrees".to_owned()),
        listed("which sets the label", flow.labels()),
        listed("even with the label", flow.accepted()),
    ];
    std::iter::once(grant).chain(terms).chain(last.into_iter().flatten()).collect::<Vec<_>>().join(", ")
}

fn describe_token(name: &str, token: &TokenGrant) -> String {
    let source = match &token.source {
        TokenSource::Env(variable) => format!("comes from the variable {variable}"),
        TokenSource::File(path) => format!("comes from {}", path.display()),
        TokenSource::Command(words) => format!("comes from running `{}`", words.join(" ")),
        TokenSource::Provider(provider) => format!("comes from the provider `{provider}`"),
        TokenSource::Inherited(_) => "is its parent's".to_owned(),
        TokenSource::Mint(mint) => format!(
            "is minted for {} with the scopes [{}], lasts {} at a time, and dies with the session",
            mint.audience,
            mint.scopes.join(" "),
            exact_duration(mint.ttl)
        ),
    };
    let revoke = token.revoke.as_ref().map(|words| format!(", and is revoked by `{}`", words.join(" ")));
    format!("token `{name}` {source}{}", revoke.unwrap_or_default())
}
