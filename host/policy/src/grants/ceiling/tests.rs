//! No policy that a ceiling accepts permits anything that the ceiling forbids.

use crate::{
    Mark, Policy,
    files::{EntryKind, Intent},
    grants::narrow_tests::{FILES, accepted, dirs, http_rule, parent, requests, rules_of},
    http::Reach,
};
use proptest::{
    option,
    prelude::*,
    sample::{Index, select, subsequence},
};
use serde_json::{Value, json};

fn is_under(policy: &Policy, ceiling: &Policy) -> bool {
    let real = |path: &std::path::Path| path.display().to_string();
    policy
        .grants()
        .require_under(ceiling.grants(), &real)
        .is_ok()
}

fn labelled(entry: impl Strategy<Value = Value>) -> impl Strategy<Value = Value> {
    let label = || option::weighted(0.25, select(&["x", "y"][..]));
    (entry, label(), label()).prop_map(|(mut entry, label, accepts)| {
        (entry["label"], entry["accepts"]) = (json!(label), json!(accepts));
        entry
    })
}

/// A ceiling's entries, and some of the same with a few keys from random ones.
fn family<S: Strategy<Value = Value>>(
    entry: fn() -> S,
    keys: &'static [&'static str],
) -> impl Strategy<Value = (Vec<Value>, Vec<Value>)> {
    let changed = (any::<Index>(), entry(), subsequence(keys, 0..3));
    let both = (
        prop::collection::vec(entry(), 1..4),
        prop::collection::vec(changed, 1..4),
    );
    both.prop_map(|(above, below)| {
        let below = below.into_iter().map(|(model, random, keys)| {
            let mut entry = model.get(&above).clone();
            keys.into_iter()
                .for_each(|key| entry[key] = random[key].clone());
            entry
        });
        (above.clone(), below.collect())
    })
}

/// Each label that the ceiling has a say in, by itself.
fn marks(ceiling: &Policy) -> Vec<[Mark; 1]> {
    let known = ["x", "y"]
        .into_iter()
        .filter(|it| ceiling.grants().knows_label(it));
    let mark = |label: &str| {
        [Mark {
            label: label.to_owned(),
            source: String::new(),
        }]
    };
    known.map(mark).collect()
}

#[test]
fn no_accepted_policy_sends_more_or_on_easier_terms() {
    let rule = || {
        let push = option::weighted(0.2, subsequence(&["a/*", "main"][..], 0..2));
        (labelled(http_rule()), prop::bool::weighted(0.2), push).prop_map(
            |(mut rule, ask, push)| {
                (rule["ask"], rule["push"]) = (json!(ask), json!(push));
                rule
            },
        )
    };
    let keys = &[
        "host", "methods", "paths", "token", "private", "ask", "push", "label", "accepts",
    ];
    let requests = requests();
    let count = accepted(600, family(rule, keys), |(above, below)| {
        let [ceiling, policy] = [above, below].map(|rules| parent(json!({ "http": rules })));
        if !is_under(&policy, &ceiling) {
            return Ok(false);
        }
        for request in &requests {
            let Ok(ours) = policy.grants().decide_http(request) else {
                continue;
            };
            let theirs = ceiling.grants().decide_http(request);
            let theirs = theirs.map_err(|denial| TestCaseError::fail(denial.to_string()))?;
            let (our_terms, their_terms) = (&ours.conditions, &theirs.conditions);
            let is_open =
                |policy: &Policy, held| policy.grants().decide_http_flow(request, held).is_ok();
            let marks = marks(&ceiling);
            let holds = [
                ours.token.is_none() || ours.token == theirs.token,
                ours.reach == Reach::Public || ours.reach == theirs.reach,
                our_terms.asking.is_some() || their_terms.asking.is_none(),
                their_terms
                    .labels
                    .iter()
                    .all(|it| our_terms.labels.contains(it)),
                marks
                    .iter()
                    .all(|held| is_open(&policy, held) <= is_open(&ceiling, held)),
                ours.branches.apply() >= theirs.branches.apply(),
            ];
            prop_assert_eq!(holds, [true; 6], "{}", request);
        }
        Ok(true)
    });
    assert!(count > 100, "{count}");
}

#[test]
fn no_accepted_policy_shows_or_changes_more() {
    let dir = || {
        labelled(dirs(&["/r/w", "/r/w/a", "/r/w/a/b", "/r/o"]).prop_map(|mut all| all.remove(0)))
    };
    let keys = &["path", "access", "hide", "protect", "label", "accepts"];
    let count = accepted(1000, family(dir, keys), |(above, below)| {
        let [ceiling, policy] = [above, below].map(|dirs| parent(json!({ "dir": dirs })));
        if !is_under(&policy, &ceiling) {
            return Ok(false);
        }
        let (ours, theirs) = (rules_of(&policy), rules_of(&ceiling));
        for path in FILES
            .into_iter()
            .filter(|path| ours.root_of(path).is_some())
        {
            let [ours, theirs] = [&ours, &theirs].map(|rules| {
                let sees = rules.root_of(path).is_some()
                    && rules
                        .decide_visible(None, path, false, Intent::Read)
                        .is_ok();
                let changes = sees && rules.decide_change(None, path, EntryKind::File).is_ok();
                let marks = marks(&ceiling).into_iter();
                let leaks =
                    marks.map(|held| changes && rules.decide_flow(None, path, &held).is_ok());
                let unmarked =
                    ["x", "y"].map(|label| sees && !rules.labels_at(path).contains(&label));
                Vec::from_iter([sees, changes].into_iter().chain(leaks).chain(unmarked))
            });
            prop_assert!(
                ours.iter().zip(&theirs).all(|(a, b)| a <= b),
                "{path} {ours:?} {theirs:?}"
            );
        }
        Ok(true)
    });
    assert!(count > 150, "{count}");
}

#[test]
fn each_other_table_is_refused_when_wider_and_accepted_when_not() {
    let pin = "a".repeat(64);
    let (pinned, pinned_tool) = (
        format!("program.sha256 = '{pin}'"),
        format!("tool = {{ name = 't', sha256 = '{pin}' }}"),
    );
    let dir = "dir = { path = '/w', access = 'write' }\n";
    let (reviewed, committing) = (
        format!("{dir}changes.commit = 'review'"),
        dir.replace(" }", ", git = 'commit' }"),
    );
    let pushing = "[[http]]\nhost = 'g.test'\npush = ['a/*']\n";
    for (ceiling, wider) in [
        ("limits.memory = '1MiB'", ""),
        ("", "subtasks.max = 1"),
        (&pinned, ""),
        ("env.A = { from = 'A' }", "env.A = { from = 'B' }"),
        ("token.t.env = 'A'", "token.t.env = 'B'"),
        (
            "token.t = { env = 'A', refuse_headers = ['x'] }",
            "token.t.env = 'A'",
        ),
        (
            "token.t.command = ['a']",
            "token.t = { command = ['a'], directory = '/other' }",
        ),
        (
            "token.t.mint = { audience = 'a', scopes = ['r'] }",
            "token.t.mint = { audience = 'a', scopes = ['w'] }",
        ),
        (
            "mcp.s.command = ['a']",
            "mcp.s = { command = ['a'], env.LD_PRELOAD = 'b' }",
        ),
        (
            "mcp.s.url = 'https://a.test'",
            "mcp.s = { url = 'https://a.test', private = true }",
        ),
        (
            "command = { name = 'a', path = '/a' }",
            "command = { name = 'a', path = '/b' }",
        ),
        ("tool.name = 't'", "tool.name = 'u'"),
        ("tool = { name = 't', ask = true }", "tool.name = 't'"),
        ("tool = { name = 't', label = 'x' }", "tool.name = 't'"),
        (
            "tool = [{ name = 't', label = 'x' }, { name = 'u' }]",
            "tool = { name = 'u', label = 'x' }",
        ),
        (&pinned_tool, "tool.name = 't'"),
        ("packages.python = ['a']", "packages.python = ['b']"),
        (
            "packages.python = ['a']",
            "packages = { python = ['a'], lock = '/l' }",
        ),
        (
            "packages.on_install = 'ask'",
            "packages.on_install = 'allow'",
        ),
        ("approval.mode = 'always'", ""),
        ("approval.start = true", ""),
        ("", "approval.on_denied = 'ask'"),
        (&reviewed, dir),
        (dir, &committing),
        ("audit.payloads = 'full'", ""),
        ("audit.replay = true", ""),
        (pushing, "http.host = 'g.test'"),
        (pushing, &pushing.replace("a/*", "*")),
        (
            &format!("{pushing}[[http]]\nhost = 'g.test'"),
            "http.host = 'g.test'",
        ),
    ] {
        let [above, below] = [ceiling, wider].map(|text| text.parse::<Policy>().unwrap());
        assert!(is_under(&above, &above), "{ceiling}");
        assert!(!is_under(&below, &above), "{wider} under {ceiling}");
    }
}
