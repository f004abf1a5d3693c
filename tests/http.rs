//! HTTP rules and transfers, against real servers.

use crate::support::{Sandbox, Server, assert_has, interpreters, server::reply};
use serde_json::json;

const DENIED: &str = "error: HttpRequestDenied\n";

#[test]
fn nothing_is_reachable_without_a_rule() {
    let (sandbox, server) = (Sandbox::new(), Server::ok());
    let script = format!("http GET {}", server.url("/a?b=c"));
    let run = sandbox
        .probe("", &script)
        .exits(0)
        .prints(DENIED)
        .says("to allow it, add to the policy");
    let fix = format!(
        "[[http]]\nhost = \"{}\"\nmethods = [\"GET\"]\n",
        server.origin
    );
    assert_eq!(
        run.denials(),
        [
            json!({ "target": format!("GET {}", server.url("/a?b=c")), "reason": "no [[http]] rule covers it", "fix": fix, "count": 1 })
        ]
    );
    assert_eq!(server.connections(), 0);
    sandbox.probe(&fix, &script).prints("200 ok\n");
}

#[test]
fn granting_one_port_grants_no_other() {
    let (a, b) = (Server::ok(), Server::ok());
    let run = Sandbox::new()
        .probe(
            &a.rule(),
            &format!("http GET {}; http GET {}", a.origin, b.origin),
        )
        .prints(&format!("200 ok\n{DENIED}"));
    assert_has(
        run.denials()[0]["reason"].as_str().unwrap(),
        &format!("does not cover port {}", b.port),
    );
    assert_eq!(b.connections(), 0);
}

#[test]
fn a_servers_refusal_is_no_denial_and_a_swallowed_denial_is_still_reported() {
    let (a, b) = (Server::http(|_| reply(403, &[], "no")), Server::ok());
    let run = Sandbox::new()
        .probe(
            &a.rule(),
            &format!(
                "http GET {0}; http GET {1} forget; http GET {1} forget",
                a.origin, b.origin
            ),
        )
        .exits(0)
        .prints("403 no\n");
    assert_eq!(run.denials().len(), 1);
    assert_eq!(run.denials()[0]["count"], 2);
    assert_has(run.fixes(), &b.origin);
}

#[test]
fn methods_and_paths_are_judged_and_an_allowed_path_travels_unchanged() {
    let (sandbox, server) = (Sandbox::new(), Server::ok());
    let policy = format!(
        "{}methods = ['GET']\npaths = ['/repos/acme/**']",
        server.rule()
    );
    let send = |method: &str, path: &str| {
        sandbox.probe(&policy, &format!("http {method} {}", server.url(path)))
    };
    for (method, path) in [
        ("POST", "/repos/acme/x"),
        ("GET", "/repos/other"),
        ("GET", "/repos/acme/../other"),
        ("GET", "/repos/acme/%2e%2E/other"),
        ("GET", "/repos/acme/..%2Fother"),
        ("GET", "/repos/acme/x X-HTTP-Method-Override:DELETE"),
        ("GET", "/repos/acme/x X-Original-URL:/admin"),
        ("GET", "/repos/acme/x x_http_method_override:DELETE"),
        ("GET", "/repos/acme/x?%5Fmethod=DELETE"),
    ] {
        send(method, path).prints(DENIED);
    }
    assert_eq!(server.connections(), 0);
    send("GET", "/repos/acme/a%2Fb//c%41?q=../x").prints("200 ok\n");
    assert_eq!(server.requests()[0].uri(), "/repos/acme/a%2Fb//c%41?q=../x");
}

#[test]
fn odd_requests_are_refused_under_a_rule_that_allows_any_path() {
    let (sandbox, server) = (Sandbox::new(), Server::ok());
    let (origin, port) = (&server.origin, server.port);
    for request in [
        format!("CONNECT {origin}"),
        format!("TRACE {origin}"),
        format!("GET http://user:hunter2@localhost:{port}"),
        format!("GET ftp://localhost:{port}"),
        format!("GET https://localhost:{port}"),
    ] {
        assert!(
            !sandbox
                .probe(&server.rule(), &format!("http {request}"))
                .prints(DENIED)
                .stderr
                .contains("hunter2")
        );
    }
    assert_eq!(server.connections(), 0);
    sandbox
        .probe(
            &server.rule(),
            &format!("http PURGE http://LOCALHOST.:{port}"),
        )
        .prints("200 ok\n");
    assert_eq!(server.headers("host"), [format!("localhost:{port}")]);
}

#[test]
fn connections_are_reused_within_a_session_and_never_between_two() {
    let (sandbox, server) = (Sandbox::new(), Server::ok());
    let script = format!(
        "http GET {0}; http POST {0} after=5000; http HEAD {0}; http POST {0} before=5;",
        server.origin
    )
    .repeat(3);
    for sessions in 1..=2 {
        sandbox
            .probe(&server.rule(), &script)
            .prints(&"200 ok\n200 ok\n200 \n200 ok\n".repeat(3));
        assert_eq!(server.connections(), sessions);
    }
}

#[test]
fn a_connection_that_the_server_drops_is_retried_only_where_that_is_safe() {
    let (sandbox, server) = (
        Sandbox::new(),
        Server::verbatim(b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok", false),
    );
    sandbox
        .probe(
            &server.rule(),
            &format!("http GET {0}; http GET {0}", server.origin),
        )
        .prints("200 ok\n200 ok\n");
    sandbox
        .probe(
            &server.rule(),
            &format!("http GET {0}; http POST {0}", server.origin),
        )
        .prints("200 ok\nerror: ConnectionTerminated\n");
}

#[test]
fn every_byte_of_a_body_arrives_whenever_it_is_written() {
    let (sandbox, server) = (Sandbox::new(), Server::ok());
    for length in [4097, (2 << 20) + 1, 12 << 20] {
        let expected: Vec<u8> = (0..length).map(|index| (index % 251) as u8).collect();
        for how in [
            format!("POST {{}} before={length}"),
            format!("POST {{}} after={length}"),
            format!("PUT {{}} after={length} content-length:{length}"),
            format!("GET {{}} before={length}"),
        ] {
            sandbox
                .probe(
                    &server.rule(),
                    &format!("http {}", how.replace("{}", &server.origin)),
                )
                .prints("200 ok\n");
            assert!(
                server.requests().last().unwrap().body() == &expected,
                "{how}"
            );
        }
    }
}

#[test]
fn a_request_without_a_body_is_not_chunked() {
    let server = Server::ok();
    Sandbox::new()
        .probe(
            &server.rule(),
            &format!("http GET {0} after=0; http POST {0}", server.origin),
        )
        .prints("200 ok\n200 ok\n");
    assert_eq!(
        (
            server.headers("transfer-encoding"),
            server.headers("content-length")
        ),
        (vec![String::new(); 2], vec![String::new(), "0".to_owned()])
    );
}

#[test]
fn a_broken_answer_is_an_error_and_never_a_short_body() {
    let sandbox = Sandbox::new();
    for (bytes, error) in [
        (
            &b"HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\nhalf"[..],
            "HttpResponseIncomplete",
        ),
        (b"garbage\r\n\r\n", "HttpProtocolError"),
        (b"", "ConnectionTerminated"),
    ] {
        let server = Server::verbatim(bytes, true);
        let run = sandbox
            .probe(&server.rule(), &format!("http GET {}", server.origin))
            .prints(&format!("error: {error}\n"));
        assert!(run.records("response")[0]["error"].is_string() && run.denials().is_empty());
    }
}

#[test]
fn an_exchange_is_logged_as_it_crossed_the_wire() {
    let server = Server::http(|_| reply(201, &[("set-cookie", "id=1")], "made"));
    let run = Sandbox::new()
        .probe(
            &server.rule(),
            &format!("http POST {} before=3 x-a:b", server.url("/p")),
        )
        .prints("201 made\n");
    let (request, response) = (&run.records("request")[0], &run.records("response")[0]);
    assert_eq!(
        (&request["method"], &request["url"], &request["headers"][1]),
        (
            &json!("POST"),
            &json!(server.url("/p")),
            &json!(["x-a", "b"])
        )
    );
    assert_eq!(
        (
            &response["status"],
            &response["body"]["preview"],
            &response["request_body"]["len"]
        ),
        (&json!(201), &json!("made"), &json!(3))
    );
    assert_eq!(
        (&response["address"], &response["headers"][0]),
        (
            &json!(format!("127.0.0.1:{}", server.port)),
            &json!(["set-cookie", "[removed]"])
        )
    );
}

#[test]
fn the_request_is_in_the_log_file_before_the_server_sees_it() {
    let sandbox = Sandbox::new();
    let host = sandbox.host();
    let server = Server::http(move |_| {
        reply(
            200,
            &[],
            host.audit_log("last")
                .unwrap()
                .records()
                .unwrap()
                .any(|record| record.unwrap()["kind"] == "request")
                .to_string(),
        )
    });
    sandbox
        .probe(
            &server.rule(),
            &format!("sleep 10; http GET {}", server.origin),
        )
        .prints("200 true\n");
}

#[test]
fn what_is_sent_after_an_early_answer_is_logged_and_does_not_block_the_next_request() {
    let answer = b"HTTP/1.1 413 Too Large\r\ncontent-length: 0\r\n\r\n";
    let (sandbox, reading, deaf) = (
        Sandbox::new(),
        Server::verbatim(answer, false),
        Server::answering_once(answer),
    );
    let run = sandbox
        .probe(
            &reading.rule(),
            &format!("http POST {} after=3000000", reading.origin),
        )
        .prints("413 \n");
    assert!(
        run.records("response")[0]["request_body"]["len"]
            .as_u64()
            .unwrap()
            > 2_000_000
    );
    sandbox
        .probe(
            &deaf.rule(),
            &format!("http POST {0} before=30000000; http GET {0}", deaf.origin),
        )
        .exits(0)
        .prints("413 \n413 \n");
}

#[test]
fn bytes_that_no_response_shows_count_against_http_bytes() {
    let padded_chunk = format!("1{}\r\nx\r\n", " ".repeat(4000));
    for (start, repeated) in [
        (&b""[..], &b"HTTP/1.1 100 Continue\r\n\r\n"[..]),
        (b"", b"HTTP/1.1 103 Early Hints\r\nlink: </a>\r\n\r\n"),
        (
            b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n",
            padded_chunk.as_bytes(),
        ),
        (
            b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n",
            b"0",
        ),
    ] {
        let server = Server::endless(start, repeated);
        let policy = format!("limits.http_bytes = '1MiB'\n{}", server.rule());
        let run = Sandbox::new()
            .probe(&policy, &format!("http GET {}", server.origin))
            .exits(124);
        assert_eq!(run.report["limit"], "http_bytes");
        assert!(run.report["usage"]["http_bytes"].as_u64().unwrap() < 2 << 20);
    }
}

#[test]
fn an_interim_answer_and_a_folded_header_are_read_as_rfc_9112_says() {
    let answer =
        b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nx-a: b,\r\n\tc\r\ncontent-length : 2\r\n\r\nok";
    let server = Server::verbatim(answer, false);
    Sandbox::new()
        .probe(
            &server.rule(),
            &format!("http GET {} headers", server.origin),
        )
        .prints("x-a: b, c\ncontent-length: 2\n200 ok\n");
}

#[test]
fn a_request_is_sent_as_it_was_written_or_not_at_all() {
    let (sandbox, server) = (Sandbox::new(), Server::ok());
    let send = |options: &str| {
        sandbox.probe(
            &server.rule(),
            &format!("http DELETE {} {options}", server.origin),
        )
    };
    send("trailer:x-checksum")
        .prints(DENIED)
        .says("trailers cannot be sent");
    send("content_length:5")
        .prints(DENIED)
        .says("a header with `_` in its name");
    send("content.length:5")
        .prints(DENIED)
        .says("or other punctuation");
    send("expect:y100-continue")
        .prints(DENIED)
        .says("the only Expect");
    send("expect:100-continue expect:y")
        .prints(DENIED)
        .says("the only Expect");
    assert_has(send("trailer").stdout, "trailers cannot be sent");
    assert_eq!(server.connections(), 0);
    send("content-length:0 expect:100-continue").prints("200 ok\n");
    assert_eq!(server.headers("content-length"), ["0"]);
    assert!(!server.requests()[0].headers().contains_key("expect"));
}

#[test]
fn a_script_cannot_set_what_would_have_to_be_changed() {
    let server = Server::ok();
    let source = format!(
        "import http.client
for headers in [{{'Host': 'other.test'}}, {{'Upgrade': 'websocket'}}, {{'Transfer-Encoding': \
         'gzip'}}, {{'Content-Length': '2'}},
                {{'Host': 'LOCALHOST:{0}', 'Connection': 'close'}}]:
    try:
        connection = http.client.HTTPConnection('localhost', {0})
        connection.request('POST', '/', b'four', headers)
        print(connection.getresponse().status)
    except OSError as error:
        print(error)",
        server.port
    );
    let run = interpreters::run("py", &server.rule(), &source).exits(0);
    let expected = [
        "Host header",
        "cannot be upgraded",
        "Transfer-Encoding",
        "Content-Length is not",
        "200",
    ];
    assert_eq!(
        (run.stdout.lines().count(), server.requests().len()),
        (expected.len(), 1),
        "{run:?}"
    );
    run.stdout
        .lines()
        .zip(expected)
        .for_each(|(line, part)| assert_has(line, part));
}

#[test]
fn a_guests_own_credentials_are_sent_and_are_in_no_record() {
    let server = Server::http(|_| reply(200, &[("set-cookie", "id=hunter2")], "ok"));
    let policy = format!("audit.payloads = 'full'\n{}", server.rule());
    let names = [
        "Authorization",
        "Cookie",
        "X-Api-Key",
        "X-Vault-Token",
        "PRIVATE-TOKEN",
        "x-goog-api-key",
    ];
    let with_password = server.origin.replace("//", "//me:hunter2@");
    let options = names.map(|name| format!("{name}:hunter2")).join(" ");
    let component = Sandbox::new().probe(
        &policy,
        &format!(
            "http GET {} {options} x-note:kept headers; http GET {with_password}",
            server.origin
        ),
    );
    let source = format!(
        "import http.client
connection = http.client.HTTPConnection('localhost', {})
connection.request('GET', '/', headers=dict.fromkeys({names:?}, 'hunter2') | {{'x-note': 'kept'}})
connection.getresponse().read()
try: connection.request('GET', {with_password:?}, headers={{'Host': 'localhost'}})
except OSError: pass",
        server.port
    );
    for run in [component, interpreters::run("py", &policy, &source)] {
        let run = run.exits(0);
        let mut calls = run.records("call");
        // The others hand the guest its arguments or its source, which hold the same text.
        calls.retain(|call| {
            ["wasi:http/", "#send"]
                .iter()
                .any(|part| call["call"].as_str().unwrap().contains(part))
        });
        let logged = json!([
            calls,
            run.records("request"),
            run.records("response"),
            run.records("denial")
        ])
        .to_string();
        assert!(
            !logged.contains("hunter2") && run.denials().len() == 1,
            "{logged}"
        );
        assert_has(json!(calls).to_string(), "kept");
    }
    names
        .iter()
        .for_each(|name| assert_eq!(server.headers(name), ["hunter2"; 2]));
}

#[test]
fn fetch_reads_deflate_with_and_without_its_header_and_drops_the_length_with_the_body() {
    use flate2::read::{DeflateEncoder, ZlibEncoder};
    use std::io::Read;
    let server = Server::http(|request| {
        let mut packed = Vec::new();
        match request.uri().path() {
            "/moved" => return reply(303, &[("location", "/zlib")], ""),
            "/zlib" => ZlibEncoder::new(&b"text"[..], Default::default())
                .read_to_end(&mut packed)
                .unwrap(),
            _ => DeflateEncoder::new(&b"text"[..], Default::default())
                .read_to_end(&mut packed)
                .unwrap(),
        };
        reply(200, &[("content-encoding", "deflate")], packed)
    });
    let source = format!(
        "for (const path of ['/moved', '/bare']) {{
           const response = await fetch('{}' + path, {{ method: 'POST', body: 'a', headers: {{ \
         'content-length': '1' }} }});
           console.log(await response.text());
         }}",
        server.origin
    );
    interpreters::run("js", &server.rule(), &source).prints("text\ntext\n");
}
