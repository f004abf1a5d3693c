//! No policy that is accepted for a sub-task permits anything that its parent's forbids.

use super::{Policy, value_to_toml};
use crate::{
    Reserved,
    files::{EntryKind, FileRules, Intent},
    http::{Reach, RequestLine},
    limits::Limit,
    narrowing::NotStarted,
    testing::seeded,
    tokens::TokenSource,
};
use ::http::HeaderMap;
use proptest::{
    option,
    prelude::*,
    sample::{select, subsequence},
};
use serde_json::{Value, json};
use std::sync::Arc;

const HOSTS: [&str; 7] = [
    "a.example.com",
    "b.a.example.com",
    "*.example.com",
    "*.a.example.com",
    "example.com",
    "https://a.example.com:*",
    "a.example.com:8443",
];
const PATTERNS: [&str; 13] = [
    "!/a/b", "!/a/**", "!/**/b", "/**", "/a/**", "/a/*", "/a/b", "/*/b", "/a/b*", "/**/b",
    "/a/*/**", "/a*b", "/",
];
const PATHS: [&str; 13] = [
    "/a/B",
    "/a/git-receive-pack",
    "/",
    "/a",
    "/a/",
    "/a/b",
    "/a/bc",
    "/a/c",
    "/c/b",
    "/a/c/b",
    "/ab",
    "/a%2Fb",
    "/a/b;x",
];
const METHODS: [&str; 3] = ["GET", "POST", "TRACE"];
pub(super) const FILES: [&str; 9] = [
    "/r/w/f",
    "/r/w/a/f",
    "/r/w/a/b/f",
    "/r/w/b/f",
    "/r/w/a/.git/f",
    "/r/w/a/k.pem",
    "/r/w/a/b",
    "/r/o/f",
    "/r/f",
];

pub(super) fn http_rule() -> impl Strategy<Value = Value> {
    let some_of = |items: &'static [&'static str]| option::weighted(0.7, subsequence(items, 1..3));
    (select(&HOSTS[..]), some_of(&METHODS), some_of(&PATTERNS), option::weighted(0.3, select(&["s", "m"][..])), prop::bool::weighted(0.2)).prop_map(
        |(host, methods, paths, token, private)| json!({ "host": host, "methods": methods, "paths": paths, "token": token, "private": private }),
    )
}

/// A parent, and a child of which each key is either its parent's or a random one, so that many are
/// accepted.
fn http_family() -> impl Strategy<Value = (Vec<Value>, Vec<Value>)> {
    let child_rule = (
        any::<prop::sample::Index>(),
        http_rule(),
        subsequence(&["host", "methods", "paths", "token", "private"][..], 0..3),
    );
    (
        prop::collection::vec(http_rule(), 1..4),
        prop::collection::vec(child_rule, 1..3),
    )
        .prop_map(|(parent, child)| {
            let child = child.into_iter().map(|(model, random, keys)| {
                let mut rule = model.get(&parent).clone();
                keys.into_iter()
                    .for_each(|key| rule[key] = random[key].clone());
                rule
            });
            (parent.clone(), child.collect())
        })
}

pub(super) fn dirs(paths: &'static [&'static str]) -> impl Strategy<Value = Vec<Value>> {
    let patterns = || {
        subsequence(
            &["*.pem", "b/", "/a/f", "f", "!f", "!*.pem", "!.git/", "*"][..],
            0..3,
        )
    };
    let dir = (
        select(&["read", "write", "write"][..]),
        patterns(),
        patterns(),
    );
    (subsequence(paths, 1..3), prop::collection::vec(dir, 2)).prop_map(|(paths, keys)| {
        let entry = |(path, (access, hide, protect))| json!({ "path": path, "access": access, "hide": hide, "protect": protect });
        paths.into_iter().zip(keys).map(entry).collect()
    })
}

pub(super) fn parent(mut tables: Value) -> Policy {
    tables["token"] =
        json!({ "s": { "env": "S" }, "m": { "mint": { "audience": "x", "scopes": ["r", "w"] } } });
    value_to_toml(&tables).unwrap().parse::<Policy>().unwrap()
}

pub(super) fn rules_of(policy: &Policy) -> Arc<FileRules> {
    let grants = policy
        .grants()
        .dirs
        .iter()
        .map(|dir| (dir.path.display().to_string(), dir.clone()));
    Arc::new(FileRules::new(grants.collect(), &Reserved::default()))
}

pub(super) fn requests() -> Vec<RequestLine> {
    let origins = [
        "example.com",
        "a.example.com",
        "b.example.com",
        "b.a.example.com",
        "c.b.a.example.com",
        "a.example.com:8443",
        "a.example.com:1",
    ];
    (origins.iter().flat_map(|origin| {
        METHODS
            .iter()
            .flat_map(move |method| PATHS.map(|path| (origin, method, path)))
    }))
    .map(|(origin, method, path)| {
        RequestLine::parse(method, "https", origin, path, &HeaderMap::new()).unwrap()
    })
    .collect()
}

/// How many of `cases` were accepted. Too few would make the property hollow.
pub(super) fn accepted<S: Strategy>(
    cases: u32,
    strategy: S,
    test: impl Fn(S::Value) -> Result<bool, TestCaseError>,
) -> u32 {
    let count = std::cell::Cell::new(0);
    let outcome = proptest::test_runner::TestRunner::new(seeded(cases)).run(&strategy, |value| {
        test(value).map(|accepted| count.set(count.get() + u32::from(accepted)))
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
    count.get()
}

#[test]
fn no_accepted_rule_covers_a_request_that_the_parent_refuses() {
    let requests = requests();
    let count = accepted(600, http_family(), |(above, below)| {
        let parent = parent(json!({ "http": above }));
        let Ok(child) = parent.narrow(&json!({ "http": below }).to_string()) else {
            return Ok(false);
        };
        // The child's own rules first: the check at the start has to hold without the one at each
        // request.
        for request in requests
            .iter()
            .filter(|request| child.grants().decide_by_own_rules(request).is_ok())
        {
            let theirs = parent
                .grants()
                .decide_http(request)
                .map_err(|denial| TestCaseError::fail(denial.to_string()))?;
            let ours = child.grants().decide_http(request).unwrap();
            prop_assert!(
                ours.token.is_none() || ours.token == theirs.token,
                "{request}"
            );
            prop_assert!(
                ours.reach == Reach::Public || ours.reach == theirs.reach,
                "{request}"
            );
            let range =
                HeaderMap::from_iter([(::http::header::RANGE, "bytes=0-9".try_into().unwrap())]);
            let RequestLine {
                method,
                origin,
                path_and_query,
                ..
            } = request;
            let ranged =
                RequestLine::parse(method, "https", &origin.authority(), path_and_query, &range)
                    .unwrap();
            let sends = |policy: &Policy| policy.grants().decide_http(&ranged).is_ok();
            prop_assert!(!sends(&child) || sends(&parent), "{request}");
        }
        Ok(true)
    });
    assert!(count > 150, "{count}");
}

#[test]
fn no_accepted_directory_shows_or_changes_what_the_parent_may_not() {
    let family = (
        dirs(&["/r/w", "/r/w/a", "/r/o"]),
        dirs(&["/r/w", "/r/w/a", "/r/w/a/b", "/r/w/a/.git", "/r"]),
        dirs(&["/r/w/a", "/r/w/a/b"]),
    );
    let count = accepted(1000, family, |(top, middle, bottom)| {
        let mut policy = parent(json!({ "dir": top }));
        let mut lineage = vec![rules_of(&policy)];
        for asked in [middle, bottom] {
            policy = policy.narrow(&json!({ "dir": asked }).to_string()).unwrap();
            let Ok(rules) = lineage[lineage.len() - 1].narrow(&policy.grants().dirs) else {
                break;
            };
            for (above, file, kind) in lineage.iter().flat_map(|above| {
                FILES.iter().flat_map(move |file| {
                    [EntryKind::File, EntryKind::Dir, EntryKind::Link]
                        .map(|kind| (above, file, kind))
                })
            }) {
                let sees = |rules: &FileRules| {
                    rules.root_of(file).is_some()
                        && rules
                            .decide_visible(None, file, kind == EntryKind::Dir, Intent::Read)
                            .is_ok()
                };
                prop_assert!(sees(&rules) <= sees(above), "read {file}");
                for route in (0..rules.grants().len()).map(Some).chain([None]) {
                    prop_assert!(
                        rules.decide_change(route, file, kind).is_ok()
                            <= above.decide_change(None, file, kind).is_ok(),
                        "write {file}"
                    );
                    prop_assert!(
                        rules.decide_link(route, file, "../k.pem").is_ok()
                            <= above.decide_link(None, file, "../k.pem").is_ok(),
                        "link {file}"
                    );
                }
            }
            lineage.push(Arc::new(rules));
        }
        Ok(lineage.len() > 1)
    });
    assert!(count > 150, "{count}");
}

#[test]
fn no_accepted_limit_tool_scope_or_pin_is_beyond_the_parents() {
    let tables = || {
        let names = |all: &'static [&'static str], least| subsequence(all, least..=all.len());
        let fuel = option::of(select(vec![json!(5), json!(9), json!("unlimited")]));
        (fuel, option::of(select(&["1s", "2m"][..])), names(&["a", "b"], 0), names(&["r", "w"], 0), option::of(names(&["1", "2"], 1)), 0..3u64).prop_map(
            |(fuel, timeout, tools, scopes, pins, max)| json!({
                "limits": { "fuel": fuel, "timeout": timeout },
                "tool": tools.iter().map(|name| json!({ "name": name })).collect::<Vec<_>>(),
                "token": { "m": { "mint": { "audience": "x", "scopes": scopes } } },
                "program": { "sha256": pins.map(|pins| pins.iter().map(|digit| digit.repeat(64)).collect::<Vec<_>>()) },
                "subtasks": { "max": max },
            }),
        )
    };
    let count = accepted(1500, (tables(), tables()), |(above, below)| {
        let parent = value_to_toml(&above).unwrap().parse::<Policy>().unwrap();
        let Ok(child) = parent.narrow(&below.to_string()) else {
            return Ok(false);
        };
        let (ours, theirs) = (child.grants(), parent.grants());
        prop_assert!(Limit::all().all(|limit| ours.limits.get(limit) <= theirs.limits.get(limit)));
        prop_assert!(ours.subtasks.max() <= theirs.subtasks.max());
        for name in ["a", "b", "c"] {
            prop_assert!(
                ours.decide_tool(name, true, &[]).is_ok()
                    <= theirs.decide_tool(name, true, &[]).is_ok()
            );
        }
        for digest in ["1", "2", "3"].map(|digit| digit.repeat(64)) {
            prop_assert!(
                ours.decide_program("", &digest).is_ok()
                    <= theirs.decide_program("", &digest).is_ok()
            );
        }
        let [TokenSource::Mint(ours), TokenSource::Mint(theirs)] =
            [ours, theirs].map(|grants| &grants.tokens["m"].source)
        else {
            unreachable!()
        };
        prop_assert!(
            ours.scopes
                .iter()
                .all(|scope| theirs.scopes.contains(scope))
        );
        Ok(true)
    });
    assert!(count > 50, "{count}");
}

#[test]
fn a_sessions_own_policy_is_always_accepted_for_a_subtask() {
    accepted(
        200,
        (http_family(), dirs(&["/r/w", "/r/o"])),
        |((http, _), dirs)| {
            let parent = parent(
                json!({ "http": http, "dir": dirs, "tool": [{ "name": "a" }], "subtasks": { "max": 2 } }),
            );
            let child = parent
                .narrow(&parent.grants().guest_view(&[]).to_string())
                .unwrap();
            prop_assert!(rules_of(&parent).narrow(&child.grants().dirs).is_ok());
            prop_assert_eq!(
                child.grants().guest_view(&[]),
                parent.grants().guest_view(&[])
            );
            Ok(true)
        },
    );
}

#[test]
fn a_subtask_pushes_to_no_more_branches_than_its_parent() {
    let parent = parent(json!({ "http": [{ "host": "a.example", "push": ["agent/*"] }] }));
    for (keys, is_accepted) in [
        ("push = ['agent/*']", true),
        ("push = ['agent/fix']", true),
        ("push = []", true),
        ("push = ['main']", false),
        ("push = ['agent*']", false),
        ("push = ['agent/fix', '*']", false),
    ] {
        let child = parent.narrow(&format!("[[http]]\nhost = 'a.example'\n{keys}"));
        assert_eq!(child.is_ok(), is_accepted, "{keys}");
    }
}

#[test]
fn the_hosts_own_terms_are_denials_and_slips_are_only_mistakes() {
    let parent = parent(json!({}));
    for wider in [
        "dir = [{ path = '~/.ssh' }]",
        "dir = [{ path = '/work/../etc' }]",
        "env.A = { from = 'HOME' }",
        "token.s.env = 'OTHER'",
        "token.s.file = '/etc/passwd'",
        "token.s.command = ['sh']",
        "token.s.header = 'X-Echoed'",
        "token.s.mint = { audience = 'x' }",
        "token.new = {}",
        "command = [{ name = 'a', path = '/etc/passwd' }]",
        "limits.processes = 65",
        "token.m.mint = { audience = 'y' }",
        "token.m.mint = { ttl = '1h' }",
        "http = [{ host = 'a.example', token = 'absent' }]",
        "audit.payloads = 'full'",
        "audit.replay = true",
        "limits.memory = 'unlimited'",
    ] {
        assert!(
            matches!(parent.narrow(wider), Err(NotStarted::Denied(_))),
            "{wider}"
        );
    }
    let many = format!("dir = [{{ path = '/a', hide = [{}] }}]", "'a',".repeat(300));
    let deep = format!("dir = {{ path = '/a', hide = ['{}'] }}", "a/".repeat(17));
    let long_key = json!({ "env": { "k".repeat(129): "v" } }).to_string();
    for slip in [
        "hied = 1",
        "{",
        "limits.memory = 5",
        "changes.commit = 'review'",
        &many,
        &deep,
        &long_key,
        &"#".repeat(70_000),
    ] {
        assert!(
            matches!(parent.narrow(slip), Err(NotStarted::Invalid(_))),
            "{slip}"
        );
    }
    assert!(
        parent
            .narrow("env.A = 'b'\ntoken.s = {}\ntoken.m.mint = { scopes = ['r'], ttl = '1m' }")
            .is_ok()
    );
}
