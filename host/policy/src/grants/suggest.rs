//! The narrowest policy that covers what a session used. It never allows what the session's own
//! policy did not.

use super::{Grants, Policy, suggest_check::dropped_guard};
use crate::{
    approval::Asking,
    files::{
        DirGrant, FileRules, Intent, exactly, fold, fold_characters, is_within, join, relative,
    },
    flow::{Flow, Mark, add_missing},
    http::{HttpRule, Origin, OriginPattern, Reach, RequestLine},
    packages::{OnInstall, PackageSettings},
    tools::ToolGrant,
};
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};

/// What a session did with its grants.
#[derive(Default)]
pub struct Used {
    /// By real path.
    pub paths: BTreeMap<String, PathUse>,
    /// The mounts of the grants through which it reached those paths.
    pub mounts: BTreeSet<String>,
    /// Each with the labels that the session held by the time it was over.
    pub requests: Vec<(RequestLine, Vec<Mark>)>,
    pub tools: BTreeSet<String>,
    /// Whether the guest installed a package itself.
    pub has_installed: bool,
    /// The SHA-256 digests of the programs that ran.
    pub programs: BTreeSet<String>,
    /// How many sub-tasks it started.
    pub subtasks: u64,
    /// The policies of its sub-tasks. All that they ask for counts as used, since a sub-task is
    /// refused unless its parent has it.
    pub delegated: Vec<Policy>,
    /// The labels that it came to hold.
    pub labels: Vec<String>,
}

#[derive(Default, Clone, Copy)]
pub struct PathUse {
    /// All that is below it was listed, or handed to a sub-task.
    pub is_read_whole: bool,
    pub is_written: bool,
}

impl Grants {
    /// The suggestion, in the shape of a policy file. `roots` are the real paths of the `[[dir]]`
    /// grants, and `placeholder` is the dummy that a guest has in place of a token.
    ///
    /// The guest chose much of the result, so check it with `require_within`.
    pub fn narrowed_to(&self, used: &Used, roots: &[String], placeholder: &str) -> Value {
        let Self {
            version: _,
            // The program and the other grants are narrowed below. One that is forgotten there is
            // left out of the suggestion, which errs on the narrow side.
            program: _,
            limits,
            env,
            dirs: _,
            changes,
            http: _,
            tokens: _,
            tools: _,
            servers,
            commands,
            packages,
            approval,
            subtasks: _,
            audit,
            files: _,
            origins: _,
            parameters: _,
            parent: _,
        } = self;
        let (all, defaults) = (json!(self), json!(Self::default()));
        let mut policy = json!({ "version": 1 });
        let settings = [
            ("limits", json!(limits)),
            ("env", json!(env)),
            ("changes", json!(changes)),
            ("approval", json!(approval)),
            ("audit", json!(audit)),
        ];
        for (table, keys) in settings {
            let mut keys = keys.as_object().cloned().unwrap_or_default();
            keys.retain(|key, value| defaults[table][key] != *value);
            policy[table] = keys.into();
        }
        let rules = self.rules_for(used);
        let is_called = |tool: &&ToolGrant| {
            let is_delegated = used
                .delegated
                .iter()
                .flat_map(|policy| &policy.grants().tools)
                .any(|theirs| theirs.name == tool.name);
            is_delegated || used.tools.contains(&tool.name)
        };
        let tools = Vec::from_iter(self.tools.iter().filter(is_called));
        let is_needed = |server: &str| {
            let mut of_tools = tools.iter().filter_map(|tool| self.server_of(&tool.name));
            of_tools.any(|(_, name, _)| name == server)
        };
        let servers = BTreeMap::from_iter(servers.iter().filter(|(name, _)| is_needed(name)));
        let named = rules.iter().filter_map(|rule| rule.token.as_ref());
        let named = named.chain(servers.values().flat_map(|server| server.tokens()));
        let named = named.chain(
            used.delegated
                .iter()
                .flat_map(|policy| policy.grants().tokens.keys()),
        );
        let tokens: BTreeMap<_, _> = named
            .filter(|name| self.tokens.contains_key(*name))
            .map(|name| (name, &all["token"][name]))
            .collect();
        let ran: Vec<_> = used
            .programs
            .iter()
            .filter(|digest| self.decide_program("", digest).is_ok())
            .collect();
        // Pins are only ever cut down. An empty list would be a mistake, and none would allow any.
        policy["program"] = if self.pins_programs() && !ran.is_empty() {
            json!({ "sha256": ran })
        } else {
            all["program"].clone()
        };
        // A client may insist on a dropped token's placeholder, so it stays as a plain variable.
        let dropped = self
            .tokens
            .iter()
            .filter(|(name, _)| !tokens.contains_key(name));
        for variable in dropped.filter_map(|(_, token)| token.placeholder.as_ref()) {
            if tokens
                .keys()
                .all(|name| self.tokens[*name].placeholder.as_ref() != Some(variable))
            {
                policy["env"][variable] = placeholder.into();
            }
        }
        policy["dir"] = self.dirs_for(used, roots).into();
        (policy["http"], policy["token"]) = (json!(rules), json!(tokens));
        (policy["tool"], policy["mcp"]) = (json!(tools), json!(servers));
        // They grant nothing, and their files have to stay protected.
        policy["command"] = json!(commands);
        // The log does not show which of the declared packages were imported, so all stay.
        policy["packages"] = json!(packages.clone().map(|mut packages| {
            let mut delegated = used
                .delegated
                .iter()
                .flat_map(|policy| &policy.grants().packages);
            let is_delegated = |theirs: &PackageSettings| {
                theirs.may_install() || !theirs.flow.accepted().is_empty()
            };
            if !used.has_installed && !delegated.any(is_delegated) {
                (packages.on_install, packages.flow) = (OnInstall::Deny, Flow::default());
            }
            packages
        }));
        let delegated_max = used
            .delegated
            .iter()
            .map(|policy| policy.grants().subtasks.max());
        policy["subtasks"] = json!(
            delegated_max
                .chain([used.subtasks])
                .max()
                .filter(|max| *max > 0)
                .map(|max| json!({ "max": max }))
        );
        if let Some(tables) = policy.as_object_mut() {
            tables.retain(|_, table| {
                !(table.is_null() || *table == json!({}) || *table == json!([]))
            });
        }
        policy
    }

    /// The grants that were used, and those that guard them, each narrowed.
    fn dirs_for(&self, used: &Used, roots: &[String]) -> Vec<Value> {
        let grants = || self.dirs.iter().zip(roots);
        // The first grant is the working directory.
        let is_used = |(index, grant): (usize, &DirGrant)| {
            used.mounts.iter().any(|mount| {
                *mount == grant.mount || (index == 0 && is_within(mount, &grant.mount))
            })
        };
        let mut is_kept: Vec<bool> = self.dirs.iter().enumerate().map(is_used).collect();
        // A grant that is brought back may itself overlap another that was dropped.
        while let Some(index) = dropped_guard(roots, &is_kept) {
            is_kept[index] = true;
        }
        let kept: Vec<_> = grants()
            .zip(is_kept)
            .filter_map(|(entry, is_kept)| is_kept.then_some(entry))
            .collect();
        let kept_roots: Vec<&str> = kept.iter().map(|(_, root)| root.as_str()).collect();
        kept.iter()
            .map(|(grant, root)| narrow_dir(grant, root, &kept_roots, used))
            .collect()
    }

    /// An exact rule for each request, where there can be one. The hosts of the other requests, and
    /// those given to sub-tasks, keep their original rules.
    fn rules_for(&self, used: &Used) -> Vec<HttpRule> {
        let mut exact: Vec<(Origin, HttpRule)> = Vec::new();
        let delegated = used
            .delegated
            .iter()
            .flat_map(|policy| &policy.grants().http);
        let mut hosts: Vec<OriginPattern> = delegated.map(|rule| rule.host.clone()).collect();
        for (line, held) in &used.requests {
            let Some(rule) = self.exact_rule(line, held) else {
                hosts.push(OriginPattern::exactly(&line.origin));
                continue;
            };
            let is_alike = |(origin, known): &&mut (Origin, HttpRule)| {
                (
                    origin,
                    &known.methods,
                    &known.token,
                    known.private,
                    known.ask,
                    &known.flow,
                ) == (
                    &line.origin,
                    &rule.methods,
                    &rule.token,
                    rule.private,
                    rule.ask,
                    &rule.flow,
                )
            };
            match exact.iter_mut().find(is_alike) {
                Some((_, known)) if known.judge(line).is_ok() => {}
                Some((
                    _,
                    HttpRule {
                        paths: Some(paths), ..
                    },
                )) => paths.extend(rule.paths.into_iter().flatten()),
                _ => exact.push((line.origin.clone(), rule)),
            }
        }
        // Each rule near one of `hosts` stays, in its order, because any of them may ask, label or
        // supply the token. A kept rule adds its own host, so this repeats until no more are found.
        let is_near = |rule: &HttpRule, hosts: &[OriginPattern]| {
            hosts.iter().any(|host| rule.host.overlaps(host))
        };
        let mut kept: Vec<HttpRule> = Vec::new();
        loop {
            while kept.len()
                < self
                    .http
                    .iter()
                    .filter(|rule| is_near(rule, &hosts))
                    .count()
            {
                kept = self
                    .http
                    .iter()
                    .filter(|rule| is_near(rule, &hosts))
                    .cloned()
                    .collect();
                hosts.extend(kept.iter().map(|rule| rule.host.clone()));
            }
            let exact = exact
                .iter()
                .map(|(_, rule)| rule)
                .filter(|rule| !is_near(rule, &hosts));
            let rules: Vec<HttpRule> = exact.chain(&kept).cloned().collect();
            // Only a rule that names a token brings its `refuse_headers` to a host, so such a rule
            // stays too.
            match self.refusal_lost_by(&rules, &self.tokens) {
                Some((guard, _)) if !is_near(guard, &hosts) => hosts.push(guard.host.clone()),
                _ => return rules,
            }
        }
    }

    /// A rule for `line` alone, with all the conditions that it was sent on. `None` if no rule can
    /// be that exact.
    fn exact_rule(&self, line: &RequestLine, held: &[Mark]) -> Option<HttpRule> {
        // The log's one request does not say all that `push` guards.
        if self
            .http
            .iter()
            .any(|rule| rule.guards_pushes_to(&line.origin))
        {
            return None;
        }
        let permit = self.decide_http(line).ok()?;
        let rule = Some(HttpRule::allowing(line, true)).filter(|rule| {
            rule.paths.is_some() && line.methods.len() == 1 && line.range_header().is_none()
        })?;
        let mut flow = Flow::default();
        add_missing(&mut flow.labels, &permit.conditions.labels);
        let covering = self.http.iter().filter(|rule| rule.judge(line).is_ok());
        // One rule has to admit all the labels, so those of several rules must not be pooled.
        let admitted = |rule: &HttpRule| {
            held.iter()
                .map(|mark| mark.label.clone())
                .filter(|label| rule.flow.admits(label, false))
                .collect::<Vec<_>>()
        };
        let mut accepted = covering
            .map(admitted)
            .max_by_key(Vec::len)
            .unwrap_or_default();
        accepted.retain(|label| !flow.labels.contains(label));
        flow.accepts = Some(accepted).filter(|accepted| !accepted.is_empty());
        Some(HttpRule {
            token: permit.token,
            private: permit.reach == Reach::Private,
            ask: matches!(permit.conditions.asking, Some(Asking::Marked(_))),
            flow,
            ..rule
        })
    }
}

/// Hides the entries at the top of the grant that were not touched, and protects those that were
/// not written.
fn narrow_dir(grant: &DirGrant, root: &str, kept_roots: &[&str], used: &Used) -> Value {
    let inside = || {
        used.paths
            .iter()
            .filter_map(|(path, how)| Some((relative(path, root)?, *how)))
    };
    let above = || {
        used.paths
            .iter()
            .filter(|(path, _)| is_within(root, path))
            .map(|(_, how)| *how)
    };
    let top = |path: &str| {
        path.split('/')
            .next()
            .filter(|name| !name.is_empty())
            .map(str::to_owned)
    };
    // `hide` holds through every grant, so the way to an inner grant has to stay visible.
    let inner_roots = kept_roots.iter().filter_map(|inner| relative(inner, root));
    let touched: BTreeSet<String> = inside()
        .map(|(path, _)| path)
        .chain(inner_roots)
        .filter_map(top)
        .collect();
    let written: BTreeSet<String> = inside()
        .filter(|(_, how)| how.is_written)
        .filter_map(|(path, _)| top(path))
        .collect();
    let is_written_whole = above().any(|how| how.is_written && how.is_read_whole);

    let mut entry = json!({ "path": grant.path, "mount": grant.mount });
    let is_writable =
        grant.is_writable() && (is_written_whole || inside().any(|(_, how)| how.is_written));
    if is_writable {
        entry["access"] = json!(Intent::Write);
    }
    let is_read_whole = above().any(|how| how.is_read_whole);
    let hide = all_but((!is_read_whole).then_some(&touched), grant.hide.lines());
    let protects_more = is_writable && !is_written_whole && (is_read_whole || written != touched);
    let protect = all_but(protects_more.then_some(&written), grant.protect.lines());
    let accepts = grant
        .flow
        .accepted()
        .iter()
        .filter(|label| is_writable && (is_written_whole || used.labels.contains(label)));
    let lists = [
        ("hide", hide),
        ("protect", protect),
        ("label", grant.flow.labels.clone()),
        ("accepts", accepts.cloned().collect()),
    ];
    for (key, list) in lists.into_iter().filter(|(_, list)| !list.is_empty()) {
        entry[key] = list.into();
    }
    entry
}

/// Patterns for every entry at the top but `spared`. The policy's own come last, so that they still
/// win.
fn all_but(spared: Option<&BTreeSet<String>>, own: &[String]) -> Vec<String> {
    let Some(spared) = spared else {
        return own.to_vec();
    };
    // A name is also matched without its final dots and spaces.
    let trimmed = spared
        .iter()
        .filter(|name| fold(name) != fold_characters(name))
        .map(|name| fold(name).into_owned());
    let exceptions = spared
        .iter()
        .cloned()
        .chain(trimmed)
        .map(|name| format!("!{}", pattern_for(&name)));
    std::iter::once("/*".to_owned())
        .chain(exceptions)
        .chain(own.iter().cloned())
        .collect()
}

/// The guest chose the name. Where no pattern spells it, a wildcard takes the place of each odd
/// character.
fn pattern_for(path: &str) -> String {
    let parts = path.split(|c: char| exactly(c.encode_utf8(&mut [0; 4])).is_none());
    join(
        "/",
        &parts
            .filter_map(|part| Some(exactly(part)?[1..].to_owned()))
            .collect::<Vec<_>>()
            .join("?"),
    )
}

impl FileRules {
    /// Adds to the `[[dir]]` entries of `policy`, whose rules these are, what `original` guarded
    /// through a token or a grant that is gone. Otherwise dropping a token would expose its file.
    pub fn restore_guards(&self, original: &Self, policy: &mut Value) {
        // Git's settings are read only in repositories that can be written, and may name a file in
        // another grant.
        let obeyed = original.protected_for_git();
        for (key, before, now) in [
            ("hide", &original.hidden, &self.hidden),
            ("protect", &original.protected, &self.protected),
            ("protect", &obeyed, &self.obeyed),
        ] {
            for (index, (root, grant)) in self.grants().iter().enumerate() {
                let (root, entry) = (fold(root), &mut policy["dir"][index]);
                let lost = before
                    .iter()
                    .filter(|path| !now.contains(path) && (key == "hide" || grant.is_writable()));
                for inside in lost
                    .filter_map(|path| relative(path, &root))
                    .filter(|inside| !inside.is_empty())
                {
                    let mut lines = entry[key].as_array().cloned().unwrap_or_default();
                    lines.push(pattern_for(inside).into());
                    entry[key] = lines.into();
                }
            }
        }
    }
}
