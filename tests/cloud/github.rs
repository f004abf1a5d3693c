//! `github_app`, against a stand-in for GitHub's API.

use super::{assert_unseen, endings};
use crate::{
    subtasks::{family_sandbox, probe},
    support::{Sandbox, Server, assert_has, forge::GithubApp},
};
use serde_json::json;

const REACH: &str = "repositories = ['Acme/widgets', 'acme/docs'], permissions = { contents = 'write', issues = 'read' }";

#[test]
fn a_token_is_for_the_named_repositories_and_permissions_and_is_revoked_at_the_end() {
    let (sandbox, api) = (Sandbox::new(), Server::ok());
    let app = GithubApp::new(&sandbox, "an-installation-token");
    let policy = format!(
        "{}{}token = 'github'",
        app.token("github", REACH),
        api.rule()
    );
    let run = sandbox
        .probe(
            &policy,
            &format!("http GET {}", api.url("/repos/acme/widgets")),
        )
        .exits(0);

    assert_eq!(
        api.headers("authorization"),
        ["Bearer an-installation-token"]
    );
    assert_eq!(
        app.asked(),
        [
            json!({ "repositories": ["widgets", "docs"], "permissions": { "contents": "write", "issues": "read" } })
        ]
    );
    assert_eq!((app.revoked(), endings(&run)), (1, vec![json!("revoked")]));
    assert_unseen(&run, "an-installation-token");
}

#[test]
fn a_wrong_key_and_a_missing_installation_are_named() {
    let (sandbox, other) = (Sandbox::new(), Sandbox::new());
    let app = GithubApp::new(&sandbox, "an-installation-token");
    let policy = app.token("github", REACH);
    sandbox
        .probe(&policy.replace("cme/", "ardvark/"), "")
        .exits(125)
        .says("is not installed on aardvark/widgets");

    GithubApp::new(&other, "");
    sandbox.write("app.pem", other.read("app.pem").replace('\n', "\r\n"));
    sandbox
        .probe(&policy, "")
        .exits(125)
        .says("401 Unauthorized");
    sandbox.write("app.pem", "a secret that is no key");
    sandbox
        .probe(&policy, "")
        .exits(125)
        .says("app.pem is not a private RSA key");
    assert!(app.asked().is_empty());
}

#[test]
fn a_subtask_narrows_repositories_and_permissions_and_cannot_widen_them() {
    let (sandbox, family) = family_sandbox("");
    let app = GithubApp::new(&sandbox, "an-installation-token");
    let child = |keys: &str| json!({ "run": probe(&format!("token.github.github_app = {{ {keys} }}"), "") });
    let steps = json!([
        child("repositories = ['acme/docs'], permissions = { contents = 'read' }"),
        child("repositories = ['acme/secrets']"),
        child("permissions = { issues = 'write' }"),
        child("permissions = { administration = 'read' }"),
        child("api_url = 'https://elsewhere.test'"),
        child("repositories = []"),
        child("permissions = {}"),
    ]);
    let run = sandbox.sdk(&(app.token("github", REACH) + &family), steps);

    assert_eq!(
        (run.result()[0]["outcome"].as_str(), run.denials().len()),
        (Some("exited"), 4),
        "{run:#?}"
    );
    assert_eq!(
        app.asked()[1..],
        [json!({ "repositories": ["docs"], "permissions": { "contents": "read" } })]
    );
    assert_eq!(app.revoked(), 2);
    assert_has(&run.stdout, "is empty");
    assert!(!run.stdout.contains("app.pem"));
}
