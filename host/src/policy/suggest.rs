//! The narrowest policy that covers what a session used. It never allows what the session's own did not.

use super::{
    DirGrant, FileRules, Flow, Grants, Intent, Mark, Origin, RequestLine, ToolGrant, flow::add_missing, fold,
    fold_characters, http::HttpRule, is_within, join, origin::OriginPattern, relative,
};
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};

/// What a session did with its grants.
#[derive(Default)]
pub(crate) struct Used {
    /// By real path.
    pub(crate) paths: BTreeMap<String, PathUse>,
    pub(crate) mounts: BTreeSet<String>,
    /// Each with the labels that the session held by the time it was over.
    pub(crate) requests: Vec<(RequestLine, Vec<Mark>)>,
    pub(crate) tools: BTreeSet<String>,
    pub(crate) programs: BTreeSet<String>,
    pub(crate) subtasks: u64,
    /// The policies of its sub-tasks, which are refused unless their parent has all that they ask for.
    pub(crate) delegated: Vec<crate::Policy>,
    pub(crate) labels: Vec<String>,
}

#[derive(Default, Clone, Copy)]
pub(crate) struct PathUse {
    /// All that is below it was listed, or handed to a sub-task.
    pub(crate) is_read_whole: bool,
    pub(crate) is_written: bool,
}

impl Grants {
    /// In the shape of a policy file. `roots` are the real paths of the `[[dir]]` grants.
    pub(crate) fn narrowed_to(&self, used: &Used, roots: &[String], placeholder: &str) -> Value {
        let (all, defaults) = (json!(self), json!(Self::default()));
        let mut policy = json!({ "version": 1 });
        for table in ["limits", "env", "changes", "approval", "audit"] {
            let mut keys = all[table].as_object().cloned().unwrap_or_default();
            keys.retain(|key, value| defaults[table][key] != *value);
            policy[table] = keys.into();
        }
        let rules = self.rules_for(used);
        let named = rules.iter().filter_map(|rule| rule.token.as_ref());
        let named = named.chain(used.delegated.iter().flat_map(|policy| policy.grants().tokens.keys()));
        let tokens: BTreeMap<_, _> = named
            .filter(|name| self.tokens.contains_key(*name))
            .map(|name| (name, &all["token"][name]))
            .collect();
        let is_called = |tool: &&ToolGrant| {
            let is_delegated = used
                .delegated
                .iter()
                .flat_map(|policy| &policy.grants().tools)
                .any(|theirs| theirs.name == tool.name);
            is_delegated || used.tools.contains(&tool.name)
        };
        let ran: Vec<_> =
            used.programs.iter().filter(|digest| self.decide_program("", digest).is_ok()).collect();
        policy["program"] = if self.pins_programs() && !ran.is_empty() {
            json!({ "sha256": ran })
        } else {
            all["program"].clone()
        };
        let dropped = self.tokens.iter().filter(|(name, _)| !tokens.contains_key(name));
        for variable in dropped.filter_map(|(_, token)| token.placeholder.as_ref()) {
            if tokens.keys().all(|name| self.tokens[*name].placeholder.as_ref() != Some(variable)) {
                policy["env"][variable] = placeholder.into();
            }
        }
        policy["dir"] = self.dirs_for(used, roots).into();
        (policy["http"], policy["token"]) = (json!(rules), json!(tokens));
        policy["tool"] = json!(self.tools.iter().filter(is_called).collect::<Vec<_>>());
        let delegated_max = used.delegated.iter().map(|policy| policy.grants().subtasks.max());
        policy["subtasks"] = json!(
            delegated_max
                .chain([used.subtasks])
                .max()
                .filter(|max| *max > 0)
                .map(|max| json!({ "max": max }))
        );
        if let Some(tables) = policy.as_object_mut() {
            tables.retain(|_, table| !(table.is_null() || *table == json!({}) || *table == json!([])));
        }
        policy
    }

    fn dirs_for(&self, used: &Used, roots: &[String]) -> Vec<Value> {
        let grants = || self.dirs.iter().zip(roots);
        let entered = || grants().filter(|(grant, _)| used.mounts.contains(&grant.mount));
        // An unused grant still guards what it overlaps, and the first is the working directory.
        let is_needed = |(index, (grant, root)): &(usize, (&DirGrant, &String))| {
            entered().any(|(other, other_root)| {
                is_within(root, other_root)
                    || is_within(other_root, root)
                    || (*index == 0 && is_within(&other.mount, &grant.mount))
            })
        };
        let kept: Vec<_> = grants().enumerate().filter(is_needed).map(|(_, entry)| entry).collect();
        let kept_roots: Vec<&str> = kept.iter().map(|(_, root)| root.as_str()).collect();
        kept.iter().map(|(grant, root)| narrow_dir(grant, root, &kept_roots, used)).collect()
    }

    fn rules_for(&self, used: &Used) -> Vec<HttpRule> {
        let mut exact: Vec<(Origin, HttpRule)> = Vec::new();
        let delegated = used.delegated.iter().flat_map(|policy| &policy.grants().http);
        let mut hosts: Vec<OriginPattern> = delegated.map(|rule| rule.host.clone()).collect();
        for (line, held) in &used.requests {
            let Some(rule) = self.exact_rule(line, held) else {
                hosts.push(OriginPattern::exactly(&line.origin));
                continue;
            };
            let is_alike = |(origin, known): &&mut (Origin, HttpRule)| {
                (origin, &known.methods, &known.token, known.private, known.ask, &known.flow)
                    == (&line.origin, &rule.methods, &rule.token, rule.private, rule.ask, &rule.flow)
            };
            match exact.iter_mut().find(is_alike) {
                Some((_, known)) if known.judge(line).is_ok() => {}
                Some((_, HttpRule { paths: Some(paths), .. })) => {
                    paths.extend(rule.paths.into_iter().flatten())
                }
                _ => exact.push((line.origin.clone(), rule)),
            }
        }
        // Each rule near such a host stays, in its order, because any of them may ask, label or supply the token.
        let is_near =
            |rule: &HttpRule, hosts: &[OriginPattern]| hosts.iter().any(|host| rule.host.overlaps(host));
        let mut kept: Vec<HttpRule> = Vec::new();
        while kept.len() < self.http.iter().filter(|rule| is_near(rule, &hosts)).count() {
            kept = self.http.iter().filter(|rule| is_near(rule, &hosts)).cloned().collect();
            hosts.extend(kept.iter().map(|rule| rule.host.clone()));
        }
        let exact = exact.into_iter().map(|(_, rule)| rule).filter(|rule| !is_near(rule, &hosts));
        exact.chain(kept).collect()
    }

    /// A rule for `line` alone, with all the conditions that it was sent on. `None` if no rule can be that exact.
    fn exact_rule(&self, line: &RequestLine, held: &[Mark]) -> Option<HttpRule> {
        let permit = self.decide_http(line).ok()?;
        let rule = Some(HttpRule::allowing(line, true))
            .filter(|rule| rule.paths.is_some() && line.methods.len() == 1)?;
        let mut flow = Flow::default();
        add_missing(&mut flow.labels, &permit.conditions.labels);
        let covering = self.http.iter().filter(|rule| rule.judge(line).is_ok());
        let admitted = |rule: &HttpRule| {
            held.iter()
                .map(|mark| mark.label.clone())
                .filter(|label| rule.flow.admits(label, false))
                .collect::<Vec<_>>()
        };
        let mut accepted = covering.map(admitted).max_by_key(Vec::len).unwrap_or_default();
        accepted.retain(|label| !flow.labels.contains(label));
        flow.accepts = Some(accepted).filter(|accepted| !accepted.is_empty());
        Some(HttpRule {
            token: permit.token,
            private: permit.reach == super::Reach::Private,
            ask: matches!(permit.conditions.asking, Some(super::Asking::Marked(_))),
            flow,
            ..rule
        })
    }
}

/// Hides the entries at the top of the grant that were not touched, and protects those that were not written.
fn narrow_dir(grant: &DirGrant, root: &str, kept_roots: &[&str], used: &Used) -> Value {
    let inside = || used.paths.iter().filter_map(|(path, how)| Some((relative(path, root)?, *how)));
    let above = || used.paths.iter().filter(|(path, _)| is_within(root, path)).map(|(_, how)| *how);
    let top = |path: &str| path.split('/').next().filter(|name| !name.is_empty()).map(str::to_owned);
    let inner_roots = kept_roots.iter().filter_map(|inner| relative(inner, root));
    let touched: BTreeSet<String> =
        inside().map(|(path, _)| path).chain(inner_roots).filter_map(top).collect();
    let written: BTreeSet<String> =
        inside().filter(|(_, how)| how.is_written).filter_map(|(path, _)| top(path)).collect();
    let is_written_whole = above().any(|how| how.is_written && how.is_read_whole);

    let mut entry = json!({ "path": grant.path, "mount": grant.mount });
    let is_writable = grant.is_writable() && (is_written_whole || inside().any(|(_, how)| how.is_written));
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

/// Patterns for every entry at the top but `spared`. The policy's own come last, so that they still win.
fn all_but(spared: Option<&BTreeSet<String>>, own: &[String]) -> Vec<String> {
    let Some(spared) = spared else { return own.to_vec() };
    // A name is also matched without its final dots and spaces.
    let trimmed =
        spared.iter().filter(|name| fold(name) != fold_characters(name)).map(|name| fold(name).into_owned());
    let exceptions = spared.iter().cloned().chain(trimmed).map(|name| format!("!{}", pattern_for(&name)));
    std::iter::once("/*".to_owned()).chain(exceptions).chain(own.iter().cloned()).collect()
}

/// The guest chose the name, and the line has to stay a pattern that matches just that.
fn pattern_for(path: &str) -> String {
    let escape = |c: char| match c {
        _ if c.is_control() || c.is_whitespace() && c != ' ' => "?".to_owned(),
        ' ' => "[ ]".to_owned(),
        _ if "*?[]{}\\".contains(c) => format!("\\{c}"),
        _ => c.to_string(),
    };
    join("/", &path.chars().map(escape).collect::<String>())
}

impl FileRules {
    /// Adds to the `[[dir]]` entries of `policy`, whose rules these are, what `original` guarded through a token or a
    /// grant that is gone.
    pub(crate) fn restore_guards(&self, original: &Self, policy: &mut Value) {
        for (key, before, now) in
            [("hide", &original.hidden, &self.hidden), ("protect", &original.protected, &self.protected)]
        {
            for (index, (root, grant)) in self.grants().iter().enumerate() {
                let (root, entry) = (fold(root), &mut policy["dir"][index]);
                let lost = before
                    .iter()
                    .filter(|path| !now.contains(path) && (key == "hide" || grant.is_writable()));
                for inside in
                    lost.filter_map(|path| relative(path, &root)).filter(|inside| !inside.is_empty())
                {
                    let mut lines = entry[key].as_array().cloned().unwrap_or_default();
                    lines.push(pattern_for(inside).into());
                    entry[key] = lines.into();
                }
            }
        }
    }
}
