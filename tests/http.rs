//! HTTP rules and transfers, against real servers.

use crate::support::{Sandbox, Server, assert_has, server::reply};
use serde_json::json;

const DENIED: &str = "error: HttpRequestDenied\n";

#[test]
fn nothing_is_reachable_without_a_rule() {
    let (sandbox, server) = (Sandbox::new(), Server::ok());
    let script = format!("http GET {}", server.url("/a?b=c"));
    let run = sandbox.probe("", &script).exits(0).prints(DENIED).says("to allow it, add to the policy");
    let fix = format!("[[http]]\nhost = \"{}\"\nmethods = [\"GET\"]\n", server.origin);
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
        .probe(&a.rule(), &format!("http GET {}; http GET {}", a.origin, b.origin))
        .prints(&format!("200 ok\n{DENIED}"));
    assert_has(run.denials()[0]["reason"].as_str().unwrap(), &format!("does not cover port {}", b.port));
    assert_eq!(b.connections(), 0);
}

#[test]
fn a_servers_refusal_is_no_denial_and_a_swallowed_denial_is_still_reported() {
    let (a, b) = (Server::http(|_| reply(403, &[], "no")), Server::ok());
    let run = Sandbox::new()
        .probe(
            &a.rule(),
            &format!("http GET {0}; http GET {1} forget; http GET {1} forget", a.origin, b.origin),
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
    let policy = format!("{}methods = ['GET']\npaths = ['/repos/acme/**']", server.rule());
    let send =
        |method: &str, path: &str| sandbox.probe(&policy, &format!("http {method} {}", server.url(path)));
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
    sandbox.probe(&server.rule(), &format!("http PURGE http://LOCALHOST.:{port}")).prints("200 ok\n");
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
        sandbox.probe(&server.rule(), &script).prints(&"200 ok\n200 ok\n200 \n200 ok\n".repeat(3));
        assert_eq!(server.connections(), sessions);
    }
}

#[test]
fn a_connection_that_the_server_drops_is_retried_only_where_that_is_safe() {
    let (sandbox, server) =
        (Sandbox::new(), Server::verbatim(b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok", false));
    sandbox
        .probe(&server.rule(), &format!("http GET {0}; http GET {0}", server.origin))
        .prints("200 ok\n200 ok\n");
    sandbox
        .probe(&server.rule(), &format!("http GET {0}; http POST {0}", server.origin))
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
                .probe(&server.rule(), &format!("http {}", how.replace("{}", &server.origin)))
                .prints("200 ok\n");
            assert!(server.requests().last().unwrap().body() == &expected, "{how}");
        }
    }
}

#[test]
fn a_request_without_a_body_is_not_chunked() {
    let server = Server::ok();
    Sandbox::new()
        .probe(&server.rule(), &format!("http GET {0} after=0; http POST {0}", server.origin))
        .prints("200 ok\n200 ok\n");
    assert_eq!(
        (server.headers("transfer-encoding"), server.headers("content-length")),
        (vec![String::new(); 2], vec![String::new(), "0".to_owned()])
    );
}

#[test]
fn a_broken_answer_is_an_error_and_never_a_short_body() {
    let sandbox = Sandbox::new();
    for (bytes, error) in [
        (&b"HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\nhalf"[..], "HttpResponseIncomplete"),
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
        .probe(&server.rule(), &format!("http POST {} before=3 x-a:b", server.url("/p")))
        .prints("201 made\n");
    let (request, response) = (&run.records("request")[0], &run.records("response")[0]);
    assert_eq!(
        (&request["method"], &request["url"], &request["headers"][1]),
        (&json!("POST"), &json!(server.url("/p")), &json!(["x-a", "b"]))
    );
    assert_eq!(
        (&response["status"], &response["body"]["preview"], &response["request_body"]["len"]),
        (&json!(201), &json!("made"), &json!(3))
    );
    assert_eq!(
        (&response["address"], &response["headers"][0]),
        (&json!(format!("127.0.0.1:{}", server.port)), &json!(["set-cookie", "[removed]"]))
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
    sandbox.probe(&server.rule(), &format!("sleep 10; http GET {}", server.origin)).prints("200 true\n");
}

#[test]
fn what_is_sent_after_an_early_answer_is_logged_and_does_not_block_the_next_request() {
    let answer = b"HTTP/1.1 413 Too Large\r\ncontent-length: 0\r\n\r\n";
    let (sandbox, reading, deaf) =
        (Sandbox::new(), Server::verbatim(answer, false), Server::answering_once(answer));
    let run = sandbox
        .probe(&reading.rule(), &format!("http POST {} after=3000000", reading.origin))
        .prints("413 \n");
    assert!(run.records("response")[0]["request_body"]["len"].as_u64().unwrap() > 2_000_000);
    sandbox
        .probe(&deaf.rule(), &format!("http POST {0} before=30000000; http GET {0}", deaf.origin))
        .exits(0)
        .prints("413 \n413 \n");
}
