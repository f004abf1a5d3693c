//! `aws`, against moto with authentication on.

use super::{Provider, assert_unseen, endings};
use crate::{
    subtasks::probe,
    support::{
        Run, Sandbox, Server, WRITABLE, assert_has, guests::guest, interpreters::sandbox_for,
        packages::vendored, server::reply, steps,
    },
};
use serde_json::{Value, json};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

const ROLE: &str = "arn:aws:iam::123456789012:role/agent";
const BOTO3: &str = "boto3==1.45.11 botocore==1.45.11 s3transfer==0.19.5 jmespath==1.1.0 \
                     python-dateutil==4.0.0 urllib3==2.8.1";

/// With no source of keys. Any request of the host's that left loopback would go to `trap`.
fn aimed_at(sandbox: Sandbox, url: &str, trap: &Server) -> Sandbox {
    sandbox
        .with_env("AWS_EC2_METADATA_DISABLED", "true")
        .with_env("AWS_ENDPOINT_URL", url)
        .with_env("ALL_PROXY", &trap.origin)
}

fn with_keys(sandbox: Sandbox, id: &str, secret: &str) -> Sandbox {
    sandbox
        .with_env("AWS_ACCESS_KEY_ID", id)
        .with_env("AWS_SECRET_ACCESS_KEY", secret)
}

struct Account {
    moto: Provider,
    sandbox: Sandbox,
    _trap: Server,
}

impl Account {
    fn without_keys(sandbox: Sandbox, argument: &str) -> Self {
        let (moto, trap) = (
            Provider::start(&sandbox, "aws_server.py", argument),
            Server::ok(),
        );
        Self {
            sandbox: aimed_at(sandbox, &moto.url, &trap),
            moto,
            _trap: trap,
        }
    }

    fn new(sandbox: Sandbox) -> Self {
        let mut account = Self::without_keys(sandbox, "");
        let [id, secret] = account.keys();
        account.sandbox = with_keys(account.sandbox, &id, &secret);
        account
    }

    fn keys(&self) -> [String; 2] {
        ["id", "secret"].map(|key| self.moto.facts[key].as_str().unwrap().to_owned())
    }

    /// What STS was asked.
    fn assumed(&self) -> Vec<Value> {
        self.sandbox.read_json_lines("aws.jsonl")
    }

    fn list(&self, more: &str) -> Run {
        let url = &self.moto.url;
        self.sandbox
            .probe(&policy(url, more), &format!("http GET {url}/reports"))
    }
}

fn policy(url: &str, more: &str) -> String {
    format!(
        "token.aws.aws = {{ role = '{ROLE}', region = 'us-east-1' {more} }}
        [[http]]\nhost = '{url}'\ntoken = 'aws'\nranges = true\n"
    )
}

fn element<'a>(xml: &'a Value, name: &str) -> &'a str {
    let (_, rest) = xml
        .as_str()
        .unwrap()
        .split_once(&format!("<{name}>"))
        .unwrap();
    rest.split('<').next().unwrap()
}

fn document(asked: &Value) -> Value {
    serde_json::from_str(asked["Policy"].as_str().unwrap()).unwrap()
}

#[test]
fn unmodified_boto3_lists_uploads_and_downloads_with_placeholder_keys() {
    let account = Account::new(sandbox_for("py"));
    let url = &account.moto.url;
    let scope = json!({ "Statement": [{ "Effect": "Allow", "Action": "s3:*", "Resource": "*" }] });
    account
        .sandbox
        .write("scope.json", format!("\u{feff}{scope:#}\r\n"));
    let policy = format!(
        "env = {{ PYTHONPATH = '/vendor', AWS_ENDPOINT_URL = '{url}' }}
        limits = {{ fuel = 'unlimited', timeout = '20m' }}
        {}[[dir]]\npath = '{}'\nmount = '/vendor'",
        policy(url, ", policy = 'scope.json'"),
        vendored(BOTO3).display()
    );
    let source = "import boto3, os, pathlib
s3, large = boto3.client('s3'), os.urandom(17 << 20)
s3.put_object(Bucket='reports', Key='a b/\u{e9}+%.txt', Body=b'small')
pathlib.Path('/tmp/up').write_bytes(large)
s3.upload_file('/tmp/up', 'reports', 'large')
s3.download_file('reports', 'large', '/tmp/down')
print([it['Key'] for it in s3.list_objects_v2(Bucket='reports')['Contents']])
print(pathlib.Path('/tmp/down').read_bytes() == large, s3.head_object(Bucket='reports', Key='large')['ETag'][-3:-1])
print(boto3.client('iam').list_roles()['Roles'][0]['RoleName'], os.environ['AWS_SECRET_ACCESS_KEY'])";
    let run = account.sandbox.script("py", &policy, source).exits(0);
    let run = run.prints("['a b/\u{e9}+%.txt', 'large']\nTrue -3\nagent wasmhost-placeholder\n");

    let [asked] = &account.assumed()[..] else {
        panic!()
    };
    assert_eq!(
        [&asked["RoleSessionName"], &asked["DurationSeconds"]],
        [run.session(), "900"]
    );
    assert_eq!(document(asked), scope);
    for secret in ["SecretAccessKey", "SessionToken"].map(|name| element(&asked["answer"], name)) {
        assert_unseen(&run, secret);
    }
    assert_unseen(&run, &account.keys()[1]);
    let ended = &run.records("token_revoked")[0];
    assert_eq!(
        [&ended["how"], &ended["id"]],
        ["left to expire", element(&asked["answer"], "AccessKeyId")]
    );
    assert!(ended["expires"].is_string());
}

#[test]
fn a_wrong_key_fails_and_so_does_a_request_that_is_not_signed() {
    let mut account = Account::new(Sandbox::new());
    assert_has(account.list("").exits(0).stdout, "<Name>reports</Name>");
    let ([id, _], url) = (account.keys(), account.moto.url.clone());
    let forged = format!(
        "AWS4-HMAC-SHA256 Credential={id}/20260101/us-east-1/s3/aws4_request,SignedHeaders=host;x-amz-date,Signature=0"
    );
    let script = format!("http GET {url}/reports");
    let args = [
        steps(&script),
        vec![
            format!("authorization:{forged}"),
            "x-amz-date:20260101T000000Z".to_owned(),
        ],
    ]
    .concat();
    let unsigned = account
        .sandbox
        .start(&guest("probe"), &format!("[[http]]\nhost = '{url}'"), &args)
        .finish();
    assert_has(unsigned.stdout, "SignatureDoesNotMatch");

    account.sandbox = with_keys(account.sandbox, &id, "not-the-operators-secret");
    let run = account
        .list("")
        .exits(125)
        .prints("")
        .says("SignatureDoesNotMatch");
    assert_unseen(&run, "not-the-operators-secret");
}

#[test]
fn the_operators_keys_come_from_a_profile_or_a_process_which_no_guest_reaches() {
    let account = Account::without_keys(Sandbox::new(), "");
    let (sandbox, [id, secret]) = (&account.sandbox, account.keys());
    account.list("").exits(125).says("set AWS_PROFILE");

    sandbox.write(
        ".aws/credentials",
        format!("[default]\naws_access_key_id = {id}\naws_secret_access_key = {secret}"),
    );
    assert_has(account.list("").exits(0).stdout, "<Name>reports</Name>");

    std::fs::remove_file(sandbox.path(".aws/credentials")).unwrap();
    let keys = json!({ "Version": 1, "AccessKeyId": id, "SecretAccessKey": secret });
    sandbox.write("keys.json", keys.to_string());
    sandbox.write_program("work/login", "cat keys.json");
    sandbox.write(
        "work/config",
        format!(
            "[default]\ncredential_process = {}",
            sandbox.path("work/login").display()
        ),
    );
    let sandbox = account.sandbox.with_env("AWS_CONFIG_FILE", "work/config");
    let script = "read config; write login x";
    let run = sandbox.probe(&(policy(&account.moto.url, "") + WRITABLE), script);
    assert!(
        run.denials().len() == 2 && !run.stdout.contains("credential_process"),
        "{run:#?}"
    );
    assert_has(
        sandbox.probe(WRITABLE, script).exits(0).stdout,
        "credential_process",
    );
}

#[test]
fn a_web_identity_assumes_the_role_itself() {
    let mut account = Account::without_keys(Sandbox::new(), "open");
    account
        .sandbox
        .write("work/identity", "a.service-account.token\n");
    account.sandbox = (account
        .sandbox
        .with_env("AWS_WEB_IDENTITY_TOKEN_FILE", "work/identity"))
    .with_env("AWS_ROLE_ARN", ROLE);
    let policy = policy(&account.moto.url, ", actions = ['s3:Get*']") + WRITABLE;
    let run = account.sandbox.probe(&policy, "read identity");

    let asked = &account.assumed()[0];
    assert_eq!(
        [
            &asked["Action"],
            &asked["WebIdentityToken"],
            &asked["RoleSessionName"]
        ],
        [
            "AssumeRoleWithWebIdentity",
            "a.service-account.token",
            run.session()
        ]
    );
    assert_eq!(
        document(asked)["Statement"][1]["NotAction"],
        json!(["s3:Get*"])
    );
    assert_unseen(&run, "a.service-account.token");
}

#[test]
fn a_comment_in_a_profile_hides_no_less_and_no_key_comes_without_tls() {
    let (sandbox, proxy) = (Sandbox::new().with_files(&["identity"]), Server::ok());
    let line = format!(
        "web_identity_token_file = {} # from CI",
        sandbox.path("work/identity").display()
    );
    sandbox.write(".aws/config", format!("[profile other]\n{line}"));
    let sts = hasty_sts(0);
    let sandbox = with_keys(
        aimed_at(sandbox, &sts.origin, &proxy),
        "AKIA",
        "the-operators-secret",
    );
    assert_eq!(
        sandbox
            .probe(&(policy(&sts.origin, "") + WRITABLE), "read identity")
            .denials()
            .len(),
        1
    );

    let sandbox = sandbox.with_env("AWS_ENDPOINT_URL", "http://sts.test");
    sandbox
        .probe(&policy(&sts.origin, ""), "")
        .exits(125)
        .says("without TLS");
    assert_eq!(proxy.connections(), 0);
}

#[test]
fn a_url_too_long_to_sign_goes_unsigned_and_a_session_gives_a_suggestion() {
    let (sts, s3) = (hasty_sts(0), Server::ok());
    let sandbox = with_keys(
        aimed_at(Sandbox::new(), &sts.origin, &s3),
        "AKIA",
        "the-operators-secret",
    );
    let [long, short] =
        [23_000, 16_000].map(|length| s3.url(&format!("/a?q={}", "!".repeat(length))));
    sandbox
        .probe(
            &policy(&s3.origin, ""),
            &format!("http GET {long}; http GET {short}"),
        )
        .exits(0);
    assert_eq!(
        Vec::from_iter(s3.headers("authorization").iter().map(String::is_empty)),
        [true, false]
    );

    let suggested = sandbox
        .wasmhost(&["policy", "suggest", "last"])
        .exits(0)
        .stdout;
    assert_has(&suggested, ROLE);
    sandbox.probe(&suggested, "").exits(0);
}

#[test]
fn a_subtask_gets_keys_of_its_own_under_each_bound_above_it() {
    let account = Account::new(Sandbox::new());
    let url = &account.moto.url;
    account
        .sandbox
        .write("bin/probe.wasm", std::fs::read(guest("probe")).unwrap());
    let rule = format!("[[http]]\nhost = '{url}'\ntoken = 'aws'");
    let child = |table: &str| json!({ "run": probe(&format!("{table}\n{rule}"), &format!("http GET {url}/reports")) });
    let parent = format!(
        "subtasks.max = 9\n{}[[dir]]\npath = './bin'",
        policy(url, ", actions = ['s3:*']")
    );
    let children = [
        child(""),
        child("token.aws.aws.resources = ['arn:aws:s3:::reports']"),
        child("token.aws.aws.role = 'arn:aws:iam::123456789012:role/admin'"),
        child("token.aws.aws.ttl = '1h'"),
    ];
    let run = account.sandbox.sdk(&parent, json!(children));

    assert_eq!(
        run.stdout.matches("<Name>reports</Name>").count(),
        2,
        "{run:#?}"
    );
    assert_eq!(run.denials().len(), 2);
    let [_, narrowed] = &account.assumed()[..] else {
        panic!()
    };
    assert_ne!(narrowed["RoleSessionName"], run.session());
    assert_eq!(
        document(narrowed)["Statement"],
        json!([
            { "Effect": "Allow", "Action": "*", "Resource": "*" },
            { "Effect": "Deny", "NotAction": ["s3:*"], "Resource": "*" },
            { "Effect": "Deny", "Action": "*", "NotResource": ["arn:aws:s3:::reports"] },
        ])
    );
}

/// An STS that throttles `busy` times, and then gives keys that have expired.
fn hasty_sts(busy: usize) -> Server {
    let asked = AtomicUsize::new(0);
    Server::http(move |_| match asked.fetch_add(1, SeqCst) {
        number if number < busy => reply(
            400,
            &[],
            "<ErrorResponse><Error><Code>Throttling</Code><Message>Rate exceeded</Message></Error></ErrorResponse>",
        ),
        number => reply(
            200,
            &[],
            format!(
                "<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>ASIA{number}</AccessKeyId>\
            <SecretAccessKey>secret-key-{number}</SecretAccessKey><SessionToken>session-token-{number}</SessionToken>\
            <Expiration>2020-01-01T00:00:00Z</Expiration></Credentials></AssumeRoleResult></AssumeRoleResponse>"
            ),
        ),
    })
}

#[test]
fn keys_are_renewed_and_their_echo_is_blanked_and_a_throttle_is_waited_out_or_named() {
    let s3 = Server::http(|request| {
        let token = request.headers()["x-amz-security-token"].to_str().unwrap();
        let bytes = Vec::from_iter(token.bytes().map(|byte| format!("{byte:02x}")));
        reply(403, &[], format!("{token} {}", bytes.join(" ")))
    });
    let run = |sts: Server| {
        let sandbox = with_keys(
            aimed_at(Sandbox::new(), &sts.origin, &s3),
            "AKIA",
            "the-operators-secret",
        );
        sandbox.probe(
            &policy(&s3.origin, ""),
            &format!("sleep 1100; http GET {}", s3.url("/")),
        )
    };
    let renewed = run(hasty_sts(1)).exits(0);
    assert_eq!(renewed.stdout.trim().replace('*', ""), "403  ");
    assert_eq!(s3.headers("x-amz-security-token"), ["session-token-2"]);
    assert_eq!(endings(&renewed), ["left to expire"; 2]);
    run(hasty_sts(usize::MAX))
        .exits(125)
        .says("STS answered Throttling: Rate exceeded");
}
