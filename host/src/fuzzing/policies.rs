//! Policies, and the requests that they judge.

use super::parts;
use crate::policy::Policy;
use std::{collections::BTreeMap, path::Path, sync::LazyLock};
use wasmhost_policy::{PolicyText, RequestLine, Surroundings, units};

const ABOVE: &str = r#"
    subtasks.max = 2
    token.t.mint = { audience = "a", scopes = ["s", "u"] }
    dir = [{ path = "/w", mount = "/w", access = "write", hide = [".env"] }]
    http = [{ host = "*.a.test", methods = ["GET", "POST"], paths = ["/a/*/**", "!/a/b/**"], token = "t" }]
"#;

/// A policy that parses means the same once it is written out, and so does a size or a duration.
pub(super) fn policy(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    if let Ok(size) = units::parse_size(&text) {
        assert_eq!(units::parse_size(&units::exact_size(size)).ok(), Some(size));
    }
    if let Ok(duration) = units::parse_duration(&text) {
        assert_eq!(
            units::parse_duration(&units::exact_duration(duration)).ok(),
            Some(duration)
        );
    }
    if let Ok(policy) = text.parse::<Policy>() {
        assert!(!policy.describe().is_empty());
        assert_eq!(
            Policy::from_value(&policy).unwrap().parsed.json().get(),
            policy.parsed.json().get()
        );
    }
}

/// `METHOD|SCHEME|AUTHORITY|PATH|AUTHORIZATION`. What a rule allows is within it as the `url` crate reads it, and
/// a denial's fix allows the request. Nothing is sent.
pub(super) fn request(bytes: &[u8]) {
    const RULE: &str = "[[http]]\nhost = '*.example.test'\nmethods = ['GET']\npaths = ['/a/**']\n";
    static POLICY: LazyLock<Policy> = LazyLock::new(|| RULE.parse().unwrap());
    let [line @ .., authorization] = parts::<5>(bytes);
    let [method, scheme, authority, path] = line.map(String::from_utf8_lossy);
    // The gate has parsed both in this way before any rule is looked at.
    let (Ok(_), Ok(_)) = (
        authority.parse::<http::uri::Authority>(),
        path.parse::<http::uri::PathAndQuery>(),
    ) else {
        return;
    };
    let Ok(line) = RequestLine::parse(&method, &scheme, &authority, &path, &Default::default())
    else {
        return;
    };
    wasmhost_outside::fuzzing::signed(&line, authorization);
    match POLICY.grants().decide_http(&line) {
        Ok(_) => {
            let url = url::Url::parse(&line.url()).unwrap();
            let is_within = url.path() == "/a" || url.path().starts_with("/a/");
            assert!(
                is_within
                    && url.host_str().unwrap().ends_with(".example.test")
                    && url.port().is_none(),
                "{url}"
            );
            assert!(
                url.scheme() == "https"
                    && ["GET", "HEAD"].contains(&&*method.trim().to_ascii_uppercase()),
                "{method}"
            );
        }
        Err(denial) => denial.fix.into_iter().for_each(|fix| {
            assert!(
                fix.parse::<Policy>()
                    .unwrap()
                    .grants()
                    .decide_http(&line)
                    .is_ok(),
                "{fix}"
            );
        }),
    }
}

/// `POLICY|WHAT IT EXTENDS|THE PARAMETER p`. As a sub-task's, or under a ceiling, it allows no request
/// that the one above it refuses.
pub(super) fn layers(bytes: &[u8]) {
    static PARENT: LazyLock<wasmhost_policy::Policy> = LazyLock::new(|| ABOVE.parse().unwrap());
    let [top, base, value] = parts(bytes).map(String::from_utf8_lossy);
    let text_of = |text: &str, path: &Path| PolicyText {
        name: "policy".to_owned(),
        text: text.to_owned(),
        base: "/".into(),
        file: Some((path.to_owned(), path.to_owned())),
    };
    let given = (!value.is_empty()).then(|| ("p".to_owned(), value.into_owned()));
    let around = Surroundings {
        parameters: &BTreeMap::from_iter(given),
        working_dir: Path::new("/"),
        read: &|path| Ok(text_of(&base, path)),
    };
    let composed = wasmhost_policy::Policy::compose(text_of(&top, "/top".as_ref()), &around);
    let real = |path: &Path| path.display().to_string();
    let under =
        (composed.ok()).filter(|it| it.grants().require_under(PARENT.grants(), &real).is_ok());
    for policy in under.into_iter().chain(PARENT.narrow(&top).ok()) {
        for (method, authority, path) in [
            ("PUT", "x.a.test", "/a/c/d"),
            ("GET", "a.test", "/a/c/d"),
            ("GET", "x.a.test:8443", "/a/c/d"),
            ("GET", "x.a.test", "/a/b/d"),
            ("GET", "x.a.test", "/c/d"),
        ] {
            let line = RequestLine::parse(method, "https", authority, path, &Default::default());
            assert!(policy.grants().decide_http(&line.unwrap()).is_err());
        }
    }
}
