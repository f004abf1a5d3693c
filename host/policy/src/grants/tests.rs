use super::{Policy, value_to_toml};
use crate::{
    Permit, Reserved,
    denial::Denial,
    files::{EntryKind, FileRules, Intent},
    http::{Reach, RequestLine},
    testing::seeded,
    units::{exact_duration, exact_size, parse_duration, parse_size},
};
use ::http::HeaderMap;
use proptest::{prelude::*, sample::select};
use std::time::Duration;

const EVERY_KEY: &str = r#"version = 1
[program]
sha256 = ["9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08"]
[limits]
fuel = 1_000_000
timeout = "1m30s"
memory = "64MiB"
[env]
LANG = "C.UTF-8"
TZ = { from = "TZ" }
[[dir]]
path = "./repo"
mount = "/work"
access = "write"
hide = [".env", "*.pem"]
protect = [".github/"]
label = ["source", "private"]
accepts = ["issues"]
[changes]
commit = "review"
[[http]]
host = "*.example.com:8443"
methods = ["GET", "POST"]
paths = ["/repos/*/issues/**"]
token = "a"
private = true
ask = true
label = "issues"
accepts = ["source"]
[token.a]
env = "A"
basic = "me:{token}"
placeholder = "DUMMY"
[token.b]
mint = { audience = "orders", scopes = ["orders:read"], ttl = "5m" }
header = "X-Token"
format = "{token}"
[token.c]
command = ["vault", "token", "create"]
revoke = ["./revoke.sh"]
directory = "./bin"
[token.d]
provider = "sso"
[token.e]
file = "./secret"
[[tool]]
name = "search"
ask = true
label = "web"
accepts = []
[[command]]
name = "ruff"
path = "./ruff.wasm"
[approval]
mode = "always"
start = true
on_denied = "ask"
timeout = "30s"
[subtasks]
max = 2
[audit]
payloads = "full"
"#;

fn rule(keys: &str) -> Policy {
    format!("[[http]]\n{keys}").parse().unwrap()
}

fn decide(policy: &Policy, method: &str, url: &str) -> Result<Permit, Denial> {
    let (scheme, rest) = url.split_once("://").unwrap();
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    policy.grants().decide_http(&RequestLine::parse(
        method,
        scheme,
        authority,
        path,
        &HeaderMap::new(),
    )?)
}

fn allows(policy: &Policy, url: &str) -> bool {
    decide(policy, "GET", url).is_ok()
}

fn path_covers(pattern: &str, path: &str) -> bool {
    allows(
        &rule(&format!("host = 'a.test'\npaths = ['{pattern}']")),
        &format!("https://a.test{path}"),
    )
}

fn file_rules(keys: &str) -> FileRules {
    let policy: Policy = format!("[[dir]]\npath = '/g'\naccess = 'write'\n{keys}")
        .parse()
        .unwrap();
    FileRules::new(
        vec![("/g".to_owned(), policy.grants().dirs[0].clone())],
        &Reserved::default(),
    )
}

#[test]
fn each_mistake_names_its_line_and_a_repair() {
    for (text, line, repair) in [
        ("version = 2", 1, "upgrade"),
        ("\n[limit]", 2, "did you mean `limits`?"),
        ("[limits]\ntimeout = 30", 2, "\"30s\""),
        ("[limits]\ntimeout = '1,000ms'", 2, "such as"),
        ("[limits]\ntimeout = '0s'", 2, "such as"),
        ("[limits]\nmemory = '1,5GB'", 2, "such as"),
        ("[limits]\nfiles = -1", 2, "0 or more"),
        ("[limits]\nmemory = “1GiB”", 2, "curly quotes"),
        ("[[dir]]\nmount = '/a'", 1, "add path"),
        (
            "[[dir]]\npath = 'a'\naccess = 'wirte'",
            3,
            "did you mean `write`?",
        ),
        ("[[dir]]\npath = 'a'\nhide = ['[a']", 3, "backslash"),
        ("[[dir]]\npath = 'a'\nhide = ['../x']", 3, "starts inside"),
        (
            "[[dir]]\npath = 'a'\n[[dir]]\npath = 'b'\nmount = '/a'",
            5,
            "of its own",
        ),
        ("[[http]]\nhost = '*.com'", 2, "one owner"),
        ("[[http]]\nhost = '*.co.uk'", 2, "one owner"),
        ("[[http]]\nhost = '*'", 2, "name each host"),
        ("[[http]]\nhost = 'a.test/v1'", 2, "paths = [\"/v1/**\"]"),
        (
            "[[http]]\nhost = 'a.test'\nmethods = []",
            3,
            "remove the key",
        ),
        (
            "[[http]]\nhost = 'a.test'\nmethods = ['GET, POST']",
            3,
            "each on its own",
        ),
        ("[[http]]\nhost = 'a.test'\npaths = ['v1']", 3, "\"/v1\""),
        (
            "[[http]]\nhost = 'a.test'\ntoken = 'gihtub'\n[token.github]\nenv = 'A'",
            3,
            "did you mean `github`?",
        ),
        (
            "[[http]]\nhost = 'http://a.test'\ntoken = 'a'\n[token.a]\nenv = 'A'",
            3,
            "only over https",
        ),
        ("[token.a]\nenv = 'A'\nfile = 'b'", 1, "one of"),
        ("[token.a]\nenv = 'A'\nformat = 'Bearer'", 3, "{token}"),
        (
            "[env]\nB = { from = 'A' }\n[token.a]\nenv = 'A'",
            2,
            "placeholder",
        ),
        ("[program]\nsha256 = ['abc']", 2, "sha256sum"),
        ("[[command]]\nname = 'a'", 1, "add path"),
        (
            "[[command]]\nname = 'bin/a'\npath = 'a'",
            2,
            "the word that a shell would run",
        ),
        (
            "[[command]]\nname = 'python'\npath = 'a'",
            2,
            "runtime install",
        ),
        (
            "[[command]]\nname = 'a'\npath = 'a'\n[[command]]\nname = 'a'\npath = 'b'",
            5,
            "of its own",
        ),
    ] {
        let error = text.parse::<Policy>().unwrap_err();
        assert!(
            error.to_string().contains(&format!("[policy:{line}:"))
                && error.help().unwrap().contains(repair),
            "{text}\n{error}"
        );
    }
}

#[test]
fn the_policy_in_force_reads_back_as_itself() {
    for policy in [EVERY_KEY.parse().unwrap(), Policy::default()] {
        assert_eq!(
            value_to_toml(&policy)
                .unwrap()
                .parse::<Policy>()
                .unwrap()
                .json()
                .get(),
            policy.json().get()
        );
    }
}

#[test]
fn a_bare_name_is_https_on_its_usual_port() {
    let policy = rule("host = 'api.example'");
    assert!(
        allows(&policy, "https://api.example/") && allows(&policy, "https://API.example.:443/")
    );
    assert!(
        !allows(&policy, "http://api.example/") && !allows(&policy, "https://api.example:8443/")
    );
    assert!(allows(
        &rule("host = 'https://api.example:*'"),
        "https://api.example:8443/"
    ));
}

#[test]
fn an_address_is_one_host_however_it_is_spelt() {
    let policy = rule("host = 'http://127.0.0.1'");
    for host in ["127.0.0.1", "0x7f.1", "2130706433", "127.1"] {
        assert_eq!(
            decide(&policy, "GET", &format!("http://{host}/"))
                .unwrap()
                .reach,
            Reach::Named([127, 0, 0, 1].into())
        );
    }
    assert!(
        !allows(&policy, "http://localhost/") && !allows(&policy, "http://[::ffff:127.0.0.1]/")
    );
}

#[test]
fn no_fix_is_written_for_a_metadata_address() {
    assert_eq!(
        decide(&Policy::default(), "GET", "http://169.254.169.254/")
            .unwrap_err()
            .fix,
        None
    );
    assert!(
        decide(&Policy::default(), "GET", "http://10.0.0.1/")
            .unwrap_err()
            .fix
            .is_some()
    );
}

#[test]
fn a_path_must_stay_in_its_pattern_however_a_server_reads_it() {
    for (pattern, path) in [
        ("/a/**", "/a"),
        ("/a/**", "/a/b%2Fc/d"),
        ("/a/*/c", "/a/b/c"),
        ("/a/*.json", "/a/b.json?x"),
        ("/a%2Fb/*", "/a%2fb/c"),
        ("/", ""),
        ("/a/**", "/a/v1..2"),
        ("/a/**", "/a/caf%C1n"),
    ] {
        assert!(path_covers(pattern, path), "{pattern} {path}");
    }
    for path in [
        "/a/../b",
        "/a/%2e%2e/b",
        "/a/.%252e/b",
        "/a/..;/b",
        "/a/x\\..\\..\\b",
        "/a/%c0%ae%c0%ae/b",
        "/a/%u002e%u002e/b",
        "/a/．．/b",
        "/a/..%00/b",
        "/a/.%09./b",
        "/ab",
        "/A/b",
    ] {
        assert!(!path_covers("/a/**", path), "{path}");
    }
    for (pattern, path) in [
        ("/a/*/c", "/a/b%2Fx/c"),
        ("/a/*/c", "/a//c"),
        ("/a/*/c", "/a/./c"),
        ("/*.json", "/secret;.json"),
        ("/*.json", "/secret%3F.json"),
    ] {
        assert!(!path_covers(pattern, path), "{pattern} {path}");
    }
}

/// The plain, slow definition of a path pattern over simple names.
fn reference_match(pattern: &[&str], path: &[&str]) -> bool {
    match (pattern, path) {
        ([], path) => path.is_empty(),
        (["**", rest @ ..], path) => {
            (0..=path.len()).any(|skipped| reference_match(rest, &path[skipped..]))
        }
        ([step, rest @ ..], [name, below @ ..]) => {
            let fits = step.split_once('*').map_or(step == name, |(start, end)| {
                name.strip_prefix(start)
                    .is_some_and(|tail| tail.ends_with(end))
            });
            fits && reference_match(rest, below)
        }
        _ => false,
    }
}

fn names(choices: &'static [&'static str]) -> impl Strategy<Value = Vec<&'static str>> {
    prop::collection::vec(select(choices), 1..5)
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn a_wildcard_covers_exactly_the_names_below_its_domain(labels in names(&["a", "example", "aexample", "test", "EXAMPLE"]), dot in "[.]?") {
        let host = labels.join(".");
        let is_below = host.to_lowercase().ends_with(".example.test");
        prop_assert_eq!(allows(&rule("host = '*.example.test'"), &format!("https://{host}{dot}/")), is_below);
        prop_assert_eq!(allows(&rule("host = 'example.test'"), &format!("https://{host}{dot}/")), host.eq_ignore_ascii_case("example.test"));
    }

    #[test]
    fn whatever_authority_is_allowed_is_sent_to_the_granted_origin(authority in r"(a\.test|evil\.test|[@:.#?\\%\[\] ]|443|%2e){1,6}") {
        if let Ok(line) = RequestLine::parse("GET", "https", &authority, "/", &HeaderMap::new()) && rule("host = 'a.test'").grants().decide_http(&line).is_ok() {
            prop_assert_eq!(line.url(), "https://a.test/");
        }
    }

    #[test]
    fn paths_match_as_the_plain_definition_says(pattern in names(&["a", "ab", "*", "**", "a*", "*b"]), path in names(&["a", "ab", "b"])) {
        prop_assert_eq!(path_covers(&format!("/{}", pattern.join("/")), &format!("/{}", path.join("/"))), reference_match(&pattern, &path));
    }

    #[test]
    fn an_allowed_path_stays_in_its_rule_when_another_parser_normalises_it(tail in r"(\.|%2e|%2E|/|%2f|%5c|\\|x|%25|2e){0,9}") {
        if path_covers("/a/**", &format!("/a/{tail}")) {
            let decoded = percent_encoding::percent_decode_str(&tail).decode_utf8_lossy();
            for spelling in [&tail, &*decoded] {
                let normalised = url::Url::parse(&format!("https://a.test/a/{spelling}")).unwrap();
                prop_assert!(normalised.path().starts_with("/a/"), "{}", normalised);
            }
        }
    }

    #[test]
    fn a_fix_allows_its_request_and_nothing_on_another_host(
        method in "GET|put|TRACE|X-1",
        origin in r"https?://(a\.test|b\.a\.test|\[::1\]|10\.0\.0\.1)(:81)?",
        path in r#"(/[a*"'\\%;é\]\n]{0,4}){0,3}"#,
    ) {
        let (base, url) = ("[[http]]\nhost = 'a.test'\npaths = ['/x']\n", format!("{origin}{path}"));
        if let Some(fix) = decide(&base.parse().unwrap(), &method, &url).unwrap_err().fix {
            let fixed: Policy = format!("{base}{fix}").parse().unwrap();
            prop_assert!(decide(&fixed, &method, &url).is_ok(), "{}", fix);
            prop_assert!(fixed.grants().http.len() == 2 && !allows(&fixed, "https://c.test/"));
        }
    }

    #[test]
    fn a_glob_guards_a_path_and_all_below_it_in_any_case(
        pattern in names(&["a", "b.pem", "*.pem", "**", "*"]),
        path in names(&["a", "b.pem", "c"]),
        is_anchored: bool,
    ) {
        prop_assume!(pattern.last() != Some(&"**"));
        let written = format!("{}{}", if is_anchored { "/" } else { "" }, pattern.join("/"));
        let from_top = [if is_anchored || pattern.len() > 1 { &[][..] } else { &["**"] }, &pattern].concat();
        let expected = (1..=path.len()).any(|depth| reference_match(&from_top, &path[..depth]));
        let (hiding, protecting) = (file_rules(&format!("hide = ['{written}']")), file_rules(&format!("protect = ['{written}']")));
        for spelt in [path.join("/"), path.join("/").to_uppercase()] {
            let real = format!("/g/{spelt}");
            prop_assert_eq!(hiding.decide_visible(None, &real, false, Intent::Read).is_err(), expected);
            prop_assert_eq!(protecting.decide_change(None, &real, EntryKind::File).is_err(), expected);
            prop_assert!(protecting.decide_visible(None, &real, false, Intent::Read).is_ok());
        }
    }

    #[test]
    fn a_damaged_policy_is_an_error_with_a_line_or_else_means_what_it_logs(at in 0..EVERY_KEY.len(), cut in 0..12usize, junk in r#"[\[\]"'=.*{}/:\\\n\r\x00 a1é-]{0,3}"#) {
        let text = format!("{}{junk}{}", &EVERY_KEY[..at], &EVERY_KEY[(at + cut).min(EVERY_KEY.len())..]);
        match text.parse::<Policy>() {
            Ok(policy) => {
                let again = value_to_toml(&policy).unwrap().parse::<Policy>().unwrap();
                prop_assert_eq!(again.json().get(), policy.json().get());
            }
            Err(error) => prop_assert!(error.to_string().contains("╭─[policy:") && error.help().is_some(), "{}", error),
        }
    }

    #[test]
    fn sizes_and_durations_read_back_exactly(mantissa in 1..100_000u64, shift in 0..42u32) {
        let amount = mantissa << shift;
        prop_assert_eq!(parse_size(&exact_size(amount)).unwrap(), amount);
        prop_assert_eq!(parse_duration(&exact_duration(Duration::from_nanos(amount))).unwrap(), Duration::from_nanos(amount));
    }
}
