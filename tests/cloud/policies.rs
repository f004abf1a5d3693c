//! How these tokens are written, checked and kept under a ceiling.

use crate::support::{Run, Sandbox};

const AWS: &str =
    "aws = { role = 'arn:aws:iam::1:role/a', actions = ['s3:GetObject', 's3:ListBucket'] }";
const OAUTH: &str = "oauth = { url = 'https://login.test/token', subject_token_file = 'f', scopes = ['a', 'b'], revoke_url = 'https://login.test/revoke' }";
const GITHUB: &str = "github_app = { id = 1, key_file = 'f', repositories = ['a/b', 'a/c'], permissions = { contents = 'write' } }";

fn check(sandbox: &Sandbox, token: &str, rule: &str, flags: &[&str]) -> Run {
    sandbox.write("f", "");
    sandbox.write(
        "task.toml",
        format!("[token.t]\n{token}\n[[http]]\ntoken = 't'\n{rule}"),
    );
    sandbox.wasmhost(&[&["check", "--offline", "--policy", "task.toml"], flags].concat())
}

#[test]
fn check_warns_of_a_rule_through_which_a_guest_could_mint_a_credential() {
    let sandbox = Sandbox::new().with_env("AWS_ENDPOINT_URL", "https://minio.test");
    for (token, wide, narrow) in [
        (
            AWS,
            "host = 'sts.amazonaws.com'",
            "host = 's3.amazonaws.com'",
        ),
        (
            AWS,
            "host = 'iam.amazonaws.com'\nmethods = ['GET']",
            "host = 'iamb.s3.amazonaws.com'",
        ),
        (
            AWS,
            "host = '*.eu-west-1.amazonaws.com'",
            "host = '*.s3.eu-west-1.amazonaws.com'",
        ),
        (
            AWS,
            "host = '*.amazonaws.com'",
            "host = '*.s3.amazonaws.com'",
        ),
        (
            AWS,
            "host = 'minio.test'",
            "host = 'minio.test'\npaths = ['/reports/**']",
        ),
        (
            OAUTH,
            "host = 'login.test'",
            "host = 'login.test'\npaths = ['/api/**']",
        ),
        (
            GITHUB,
            "host = 'api.github.com'\npaths = ['/repos/a/c/**']",
            "host = 'api.github.com'\npaths = ['/repos/a/c/pulls']",
        ),
    ] {
        let warns = |rule| {
            let run = check(&sandbox, token, rule, &["--json"]).exits(0);
            run.stdout.contains("mints-credentials")
        };
        assert!(warns(wide) && !warns(narrow), "{wide}");
    }
    for (token, code) in [
        ("aws.role = 'arn:aws:iam::1:role/a'", "whole-role"),
        (
            "oauth = { url = 'https://login.test/token', subject_token_file = 'f' }",
            "not-revoked",
        ),
    ] {
        assert!(
            check(&sandbox, token, "host = 'api.test'", &["--json"])
                .stdout
                .contains(code)
        );
    }
    for token in [AWS, OAUTH, GITHUB] {
        check(&sandbox, token, "host = 'api.test'", &["--strict"]).exits(0);
    }
}

#[test]
fn a_mistake_names_its_cause() {
    let sandbox = Sandbox::new();
    for (token, why) in [
        (AWS.replace(":role/a", ""), "is not a role's ARN"),
        (AWS.replace(" }", ", ttl = '5m' }"), "from \"15m\""),
        (format!("{AWS}\nheader = 'X-Key'"), "does not go with `aws`"),
        (
            format!("{AWS}\n[env]\nA.from = 'AWS_SESSION_TOKEN'"),
            "would hand token `t` to the guest",
        ),
        (format!("{AWS}\n{OAUTH}"), "exactly one source"),
        (
            OAUTH.replace("https://login.test/token", "http://login.test/token"),
            "start it with https://",
        ),
        (
            OAUTH.replace("subject_token_file = 'f'", "client_id = 'c'"),
            "nothing to prove",
        ),
        (GITHUB.replace("a/c", "b/c"), "more than one owner"),
        (GITHUB.replace("a/c", "a/.."), "is not a repository"),
        (GITHUB.replace("contents = 'write'", ""), "is empty"),
    ] {
        check(&sandbox, &token, "host = 'api.test'", &[])
            .exits(125)
            .says(why);
    }
}

#[test]
fn a_ceiling_allows_a_narrower_token_and_no_wider_one() {
    let sandbox = Sandbox::new();
    for (wide, left_out) in [
        (AWS, ", 's3:ListBucket'"),
        (OAUTH, ", 'b'"),
        (GITHUB, ", 'a/c'"),
    ] {
        let narrow = &*wide.replace(left_out, "");
        let passes = |ceiling, token| {
            check(&sandbox, ceiling, "host = 'api.test'", &[]);
            sandbox.write("ceiling.toml", sandbox.read("task.toml"));
            check(
                &sandbox,
                token,
                "host = 'api.test'",
                &["--ceiling", "ceiling.toml"],
            )
            .status
                == Some(0)
        };
        assert!(passes(wide, narrow) && !passes(narrow, wide), "{wide}");
    }
}
