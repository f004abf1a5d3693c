//! Tokens reach the server that they are for, and nothing else: not the guest, the log or the
//! report.

use crate::support::{
    Run, Sandbox, Server, WRITABLE, assert_has,
    server::{reply, reply_slowly},
};
use base64::prelude::*;
use bytes::Bytes;
use flate2::{
    Compression,
    read::{DeflateEncoder, GzEncoder, ZlibEncoder},
};
use serde_json::{Value, json};
use std::{io::Read, time::Duration};

const SECRET: &str = "s3cr3t-0123456789";
const BLANK: &str = "*****************";

fn sandbox() -> Sandbox {
    Sandbox::new().with_env("API_TOKEN", SECRET)
}

/// Logs payloads in full, so that a leak anywhere would show.
fn policy(server: &Server, token_keys: &str) -> String {
    format!(
        "audit.payloads = 'full'\n[token.api]\nenv = 'API_TOKEN'\n{token_keys}\n{}token = 'api'\n",
        server.rule()
    )
}

#[track_caller]
fn assert_never_shown(run: &Run, secret: &str) {
    let patch = std::fs::read_to_string(
        run.report["audit"]
            .as_str()
            .unwrap()
            .replace("audit.jsonl", "changes.diff"),
    )
    .unwrap_or_default();
    for text in [
        &run.stdout,
        &run.stderr,
        &run.report.to_string(),
        &run.log_text(),
        &patch,
    ] {
        assert!(!text.contains(secret), "{secret} is in:\n{text}");
    }
}

#[test]
fn a_token_replaces_the_guests_header_and_the_guest_holds_only_a_dummy() {
    let server = Server::ok();
    let script = format!(
        "env; http GET {} authorization:mine authorization:too",
        server.origin
    );
    let run = sandbox()
        .probe(&policy(&server, "placeholder = 'API_TOKEN'"), &script)
        .prints("API_TOKEN=wasmhost-placeholder\n200 ok\n");
    assert_eq!(
        server.headers("authorization"),
        [format!("Bearer {SECRET}")]
    );
    assert_never_shown(&run, SECRET);
    assert_eq!(
        (
            &run.records("token_issued")[0]["name"],
            &run.records("token_revoked")[0]["how"]
        ),
        (&json!("api"), &json!("dropped"))
    );
}

#[test]
fn a_token_from_a_file_goes_in_any_header() {
    let (sandbox, server) = (Sandbox::new(), Server::ok());
    sandbox.write("secret.txt", format!("\u{feff}{SECRET}\r\n"));
    let policy = policy(&server, "header = 'X-Vault-Token'\nformat = '{token}'")
        .replace("env = 'API_TOKEN'", "file = 'secret.txt'");
    assert_never_shown(
        &sandbox.probe(&policy, &format!("http GET {}", server.origin)),
        SECRET,
    );
    assert_eq!(
        (
            server.headers("x-vault-token"),
            server.headers("authorization")
        ),
        (vec![SECRET.to_owned()], vec![String::new()])
    );
}

#[test]
fn a_basic_password_arrives_and_neither_form_is_logged() {
    let server = Server::http(|request| {
        reply(
            200,
            &[],
            request.headers()["authorization"].as_bytes().to_vec(),
        )
    });
    let run = sandbox().probe(
        &policy(&server, "basic = 'ci:{token}'"),
        &format!("http GET {}", server.origin),
    );
    let encoded = BASE64_STANDARD.encode(format!("ci:{SECRET}"));
    assert_eq!(
        server.headers("authorization"),
        [format!("Basic {encoded}")]
    );
    assert_never_shown(&run, SECRET);
    assert_never_shown(&run, encoded.trim_end_matches('='));
}

#[test]
fn a_redirect_takes_no_token_along_and_is_judged_afresh() {
    let b = Server::ok();
    let location = b.url("/landing");
    let a = Server::http(move |_| reply(302, &[("location", &location)], ""));
    let (sandbox, script) = (sandbox(), format!("http GET {} follow", a.origin));
    sandbox
        .probe(&policy(&a, ""), &format!("http GET {}", a.origin))
        .prints("302 \n");
    sandbox
        .probe(&policy(&a, ""), &script)
        .prints("error: HttpRequestDenied\n");
    assert_eq!(b.connections(), 0);
    sandbox
        .probe(&(policy(&a, "") + &b.rule()), &script)
        .prints("200 ok\n");
    assert_eq!(b.headers("authorization"), [""]);
}

#[test]
fn only_the_first_matching_rule_supplies_a_token() {
    let server = Server::ok();
    let policy = format!(
        "{}paths = ['/api/**']\n{}",
        policy(&server, ""),
        server.rule()
    );
    sandbox()
        .probe(
            &policy,
            &format!("http GET {0}/api/x; http GET {0}/other", server.origin),
        )
        .prints("200 ok\n200 ok\n");
    assert_eq!(
        server.headers("authorization"),
        [format!("Bearer {SECRET}"), String::new()]
    );
}

#[test]
fn an_echo_is_scrubbed_in_headers_across_chunks_and_under_compression() {
    let server = Server::http(|request| {
        let echo = format!("<{SECRET}>");
        let mut packed = Vec::new();
        match &request.uri().path()[1..] {
            "plain" => return reply(200, &[("x-echo", &echo)], echo.clone()),
            "chunks" => packed = echo.into_bytes(),
            "deflate" => {
                _ = ZlibEncoder::new(echo.as_bytes(), Compression::best()).read_to_end(&mut packed)
            }
            "bare" => {
                _ = DeflateEncoder::new(echo.as_bytes(), Compression::best())
                    .read_to_end(&mut packed)
            }
            _ => _ = GzEncoder::new(echo.as_bytes(), Compression::best()).read_to_end(&mut packed),
        }
        let coding = request.uri().path()[1..]
            .replace("chunks", "identity")
            .replace("bare", "deflate");
        reply_slowly(
            &[("content-encoding", &coding)],
            futures::stream::iter(packed.into_iter().map(|byte| Bytes::from(vec![byte]))),
            Duration::from_millis(1),
        )
    });
    let get = |path: &str| {
        sandbox().probe(
            &policy(&server, ""),
            &format!("http GET {} headers accept-encoding:br", server.url(path)),
        )
    };
    for path in ["/plain", "/chunks", "/gzip", "/deflate", "/bare"] {
        let run = get(path);
        assert!(
            run.stdout.ends_with(&format!("200 <{BLANK}>\n"))
                && !run.stdout.contains("encoding: gzip"),
            "{run:?}"
        );
        assert_never_shown(&run, SECRET);
    }
    get("/br")
        .prints("error: HttpResponseContentCoding(None)\n")
        .says("cannot be checked for tokens");
    assert!(
        server
            .headers("accept-encoding")
            .iter()
            .all(|asked| asked == "identity")
    );
}

#[test]
fn a_compression_bomb_meets_the_byte_limit() {
    let mut bomb = Vec::new();
    GzEncoder::new(std::io::repeat(0).take(8 << 20), Compression::best())
        .read_to_end(&mut bomb)
        .unwrap();
    let server = Server::http(move |_| reply(200, &[("content-encoding", "gzip")], bomb.clone()));
    let policy = format!(
        "limits.http_bytes = '1MiB'\n{}",
        policy(&server, "").replace("'full'", "'digest'")
    );
    assert_eq!(
        sandbox()
            .probe(&policy, &format!("http GET {} size", server.origin))
            .exits(124)
            .report["limit"],
        "http_bytes"
    );
}

#[test]
fn a_copy_of_the_secret_that_the_guest_finds_stays_out_of_the_log_and_report() {
    let (sandbox, server) = (sandbox(), Server::ok());
    let script = format!("write {SECRET} {SECRET}; read ../{SECRET}");
    let run = sandbox
        .probe(&(policy(&server, "") + WRITABLE), &script)
        .exits(0);
    assert_never_shown(&run, SECRET);
    assert_has(run.log_text(), BLANK);
}

#[test]
fn a_token_that_cannot_be_a_header_is_an_error_that_does_not_quote_it() {
    for value in ["", "first-line\nsecond-line"] {
        let run = Sandbox::new()
            .with_env("API_TOKEN", value)
            .probe(&policy(&Server::ok(), ""), "")
            .exits(125)
            .says("token `api` is empty, or is not one line");
        assert!(!run.stderr.contains("first-line"));
    }
}

#[test]
fn a_minted_token_is_signed_and_is_for_one_session_alone() {
    let (sandbox, server) = (Sandbox::new(), Server::ok());
    let policy = policy(&server, "").replace(
        "env = 'API_TOKEN'",
        "mint = { audience = 'orders', scopes = ['orders:read', 'stock:read'], ttl = '2m' }",
    );
    let mut ids = Vec::new();
    for index in 0..2 {
        let run = sandbox
            .probe(&policy, &format!("http GET {}", server.origin))
            .prints("200 ok\n");
        let jwt = server.headers("authorization")[index]
            .strip_prefix("Bearer ")
            .unwrap()
            .to_owned();
        assert_never_shown(&run, &jwt);

        let (signed, signature) = jwt.rsplit_once('.').unwrap();
        let key: Value = serde_json::from_str(&sandbox.read("state/keys/token.json")).unwrap();
        assert_signed_by(
            &BASE64_STANDARD
                .decode(key["pkcs8"].as_str().unwrap())
                .unwrap(),
            signed,
            signature,
        );
        let claims: Value = serde_json::from_slice(
            &BASE64_URL_SAFE_NO_PAD
                .decode(signed.split_once('.').unwrap().1)
                .unwrap(),
        )
        .unwrap();
        assert_eq!(
            [
                &claims["iss"],
                &claims["aud"],
                &claims["sub"],
                &claims["scope"]
            ],
            [
                "wasmhost",
                "orders",
                run.session(),
                "orders:read stock:read"
            ]
        );
        assert_eq!(
            claims["exp"].as_i64().unwrap() - claims["iat"].as_i64().unwrap(),
            120
        );
        assert_eq!(run.records("token_issued")[0]["id"], claims["jti"]);
        ids.push(claims["jti"].clone());
    }
    assert_ne!(ids[0], ids[1]);
}

fn assert_signed_by(pkcs8: &[u8], signed: &str, signature: &str) {
    use aws_lc_rs::signature::{
        ECDSA_P256_SHA256_FIXED, ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, KeyPair,
        UnparsedPublicKey,
    };
    let pair = EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_FIXED_SIGNING, pkcs8).unwrap();
    UnparsedPublicKey::new(&ECDSA_P256_SHA256_FIXED, pair.public_key())
        .verify(
            signed.as_bytes(),
            &BASE64_URL_SAFE_NO_PAD.decode(signature).unwrap(),
        )
        .unwrap();
}

#[test]
fn a_range_for_a_host_that_gets_a_token_is_refused_until_the_fix_is_pasted() {
    let ranges = [
        ("range", "bytes=0-9"),
        ("range", "items=25-49"),
        ("x-amz-copy-source-range", "bytes=0-9"),
        ("x_ms_range", "0-9"),
    ];
    for (name, value) in ranges {
        let server = Server::ok();
        // Another path's token is enough, because the server may have kept it.
        let policy = format!("{}paths = ['/api']\n{}", policy(&server, ""), server.rule());
        let script = format!("http GET {}/other {name}:{value}", server.origin);
        let run = sandbox()
            .probe(&policy, &script)
            .prints("error: HttpRequestDenied\n")
            .says("ranges = true");
        assert_eq!(server.connections(), 0);
        sandbox()
            .probe(&(policy + &run.fixes()), &script)
            .prints("200 ok\n");
        sandbox().probe(&server.rule(), &script).prints("200 ok\n");
        assert_eq!(server.headers(name), [value; 2]);
    }
    let server = Server::ok();
    let script = format!(
        "http PUT {} content-range:bytes=0-0/9 if-range:a before=1",
        server.origin
    );
    sandbox()
        .probe(&policy(&server, ""), &script)
        .prints("200 ok\n");
    assert_eq!(
        [server.headers("content-range"), server.headers("if-range")],
        [["bytes=0-0/9"], ["a"]]
    );
}

#[test]
fn a_suggestion_keeps_ranges_and_a_sub_task_cannot_add_them() {
    let (sandbox, server) = (sandbox(), Server::ok());
    let script = format!("http GET {}/file range:bytes=0-9", server.origin);
    sandbox
        .probe(&(policy(&server, "") + "ranges = true"), &script)
        .prints("200 ok\n");
    let suggested = sandbox
        .wasmhost(&["policy", "suggest", "last"])
        .exits(0)
        .stdout;
    sandbox.probe(&suggested, &script).prints("200 ok\n");

    let source = format!(
        "import wasmhost\nwasmhost.run_task(code='', policy={{'http': [{{'host': '{}', 'ranges': \
         True}}]}})",
        server.origin
    );
    let sandbox = crate::support::interpreters::sandbox_for("py").with_env("API_TOKEN", SECRET);
    let parent = format!("subtasks.max = 1\n{}", policy(&server, ""));
    sandbox
        .script("py", &parent, &source)
        .exits(1)
        .says("does not say ranges = true");
    sandbox
        .script("py", &(parent + "ranges = true"), &source)
        .exits(0);
}

#[test]
fn a_header_that_a_token_refuses_never_reaches_its_host() {
    let (server, other) = (Server::ok(), Server::ok());
    let other_origin = other.origin.replace("localhost", "127.0.0.1");
    let policy = format!(
        "{}[[http]]\nhost = '{other_origin}'",
        policy(&server, "refuse_headers = ['X-Wrap']")
    );
    let script = format!(
        "http GET {0} x-wrap:1; http GET {0} X_WRAP:1; http GET {0} x-wrapper:1; http GET \
         {other_origin} x-wrap:1",
        server.origin
    );
    sandbox()
        .probe(&policy, &script)
        .prints("error: HttpRequestDenied\nerror: HttpRequestDenied\n200 ok\n200 ok\n")
        .says("token.api.refuse_headers lists its header `x-wrap`");
    let script = format!(
        "http GET {0} X.Wrap:1; http GET {0} X.Ms.Range:1; http GET {0} X.Other:1",
        server.origin
    );
    sandbox()
        .probe(&policy, &script)
        .prints("error: HttpRequestDenied\nerror: HttpRequestDenied\n200 ok\n");
}

#[test]
fn an_echo_is_scrubbed_however_each_character_is_escaped() {
    const SPELLINGS: [&str; 7] = [
        "s3cr3t/0123%2B456789%3D",
        "s3cr3t%2f0123%2b456789%3d",
        "s3cr3t%252F0123%252B456789%253D",
        "s3cr3t/0123 456789=",
        r"s3cr3t\/0123\u002B456789\u003d",
        "s3cr3t&#x2F;0123&#43;456789&equals;",
        r"%73&#51;\u0063r3t%5C%2F0123\u0026#43;456789&amp;#61;",
    ];
    let server = Server::http(|request| {
        let echo = SPELLINGS[request.uri().path()[1..].parse::<usize>().unwrap()];
        let bytes = format!("<{echo}>")
            .into_bytes()
            .into_iter()
            .map(|byte| Bytes::from(vec![byte]));
        reply_slowly(
            &[("x-echo", echo)],
            futures::stream::iter(bytes),
            Duration::from_millis(1),
        )
    });
    let sandbox = Sandbox::new().with_env("API_TOKEN", "s3cr3t/0123+456789=");
    for (index, echo) in SPELLINGS.iter().enumerate() {
        let run = sandbox.probe(
            &policy(&server, ""),
            &format!("http GET {}/{index} headers", server.origin),
        );
        let blank = "*".repeat(echo.len());
        assert_has(&run.stdout, &format!("x-echo: {blank}\n"));
        assert_has(&run.stdout, &format!("200 <{blank}>\n"));
        assert_never_shown(&run, "456789&");
    }
}

#[test]
fn a_mislabelled_response_is_still_delivered() {
    for (bytes, shown) in [
        (
            &b"HTTP/1.1 200 OK\r\ncontent-encoding: gzip\r\ntransfer-encoding: chunked\r\n\r\n0\r\n\r\n"[..],
            "200 \n",
        ),
        (b"HTTP/1.1 200 OK\r\ncontent-encoding: UTF-8\r\ncontent-length: 2\r\n\r\nok", "200 ok\n"),
    ] {
        let server = Server::verbatim(bytes, false);
        sandbox().probe(&policy(&server, ""), &format!("http GET {}", server.origin)).prints(shown);
    }
}

#[test]
fn a_very_short_token_does_not_garble_the_log() {
    let sandbox = Sandbox::new().with_env("API_TOKEN", "1");
    sandbox.probe(&policy(&Server::ok(), ""), "").exits(0);
    sandbox.wasmhost(&["audit", "verify", "last"]).exits(0);
}
