//! TLS with a private authority, directly and through a proxy.

use crate::support::{Sandbox, Server, assert_has, guests::guest, server::Authority, steps};
use wasmhost::{Host, Task};

fn trusting(authority: &Authority) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("ca.pem", &authority.pem);
    let file = sandbox.path("ca.pem");
    sandbox.with_env("SSL_CERT_FILE", file)
}

#[test]
fn an_unknown_issuer_is_named_and_works_once_it_is_trusted() {
    let authority = Authority::new("Example Private CA", &["localhost"]);
    let server = Server::https(&authority);
    let script = format!("http GET {}", server.origin);
    let run = trusting(&Authority::new("Another CA", &[]))
        .probe(&server.rule(), &script)
        .prints("error: TlsCertificateError\n");
    assert_has(
        run.says("CN=Example Private CA")
            .says("SSL_CERT_FILE")
            .report["warnings"][0]
            .as_str()
            .unwrap(),
        "Example Private CA",
    );
    assert!(server.requests().is_empty());
    trusting(&authority)
        .probe(&server.rule(), &script)
        .prints("200 ok\n");
}

#[test]
fn a_trusted_certificate_for_another_name_is_refused() {
    let authority = Authority::new("CA", &["other.test"]);
    let server = Server::https(&authority);
    trusting(&authority)
        .probe(&server.rule(), &format!("http GET {}", server.origin))
        .prints("error: TlsCertificateError\n")
        .says("not valid for name");
}

#[test]
fn a_proxy_carries_what_is_allowed_and_never_sees_the_rest() {
    let authority = Authority::new("CA", &["localhost"]);
    let (allowed, other) = (Server::https(&authority), Server::https(&authority));
    let proxy = Server::proxy_to(&allowed);
    let sandbox = trusting(&authority).with_env(
        "HTTPS_PROXY",
        format!("http://me:hunter2@localhost:{}", proxy.port),
    );
    let script = format!(
        "http GET {0}; http GET {1}; http GET {0}",
        allowed.origin, other.origin
    );
    let run = sandbox
        .probe(&allowed.rule(), &script)
        .prints("200 ok\nerror: HttpRequestDenied\n200 ok\n");

    assert_eq!(proxy.connections(), 1);
    let head = String::from_utf8(proxy.requests()[0].body().to_vec()).unwrap();
    assert!(
        head.starts_with(&format!("CONNECT localhost:{} ", allowed.port)),
        "{head}"
    );
    assert_has(head, "Proxy-Authorization: Basic bWU6aHVudGVyMg==");
    assert_eq!(allowed.headers("proxy-authorization"), ["", ""]);
    assert_eq!(run.records("request")[0]["address_check"], "unchecked");
    assert!(!run.log_text().contains("hunter2"));

    let direct = sandbox
        .with_env("NO_PROXY", "localhost")
        .probe(&allowed.rule(), &format!("http GET {}", allowed.origin))
        .prints("200 ok\n");
    assert_eq!(
        (
            proxy.connections(),
            &direct.records("request")[0]["address_check"]
        ),
        (1, &"checked".into())
    );
}

#[test]
fn a_proxy_that_refuses_is_reported() {
    let (server, proxy) = (
        Server::https(&Authority::new("CA", &["localhost"])),
        Server::verbatim(b"HTTP/1.1 407 No\r\n\r\n", true),
    );
    let sandbox = Sandbox::new().with_env("https_proxy", &proxy.origin);
    sandbox
        .probe(&server.rule(), &format!("http GET {}", server.origin))
        .prints("error: DestinationUnavailable\n")
        .says("answered 407");
    assert_eq!(server.connections(), 0);
}

#[test]
fn plain_http_to_loopback_never_goes_through_a_proxy() {
    let (server, proxy) = (Server::ok(), Server::ok());
    Sandbox::new()
        .with_env("HTTP_PROXY", &proxy.origin)
        .probe(&server.rule(), &format!("http GET {}", server.origin))
        .prints("200 ok\n");
    assert_eq!((server.connections(), proxy.connections()), (1, 0));
}

#[tokio::test]
async fn an_embedder_sets_the_authority_and_the_proxy_in_code() {
    let authority = Authority::new("CA", &["localhost"]);
    let (sandbox, server) = (trusting(&authority), Server::https(&authority));
    let proxy = Server::proxy_to(&server);
    let host = Host::builder()
        .home(&sandbox.home)
        .root_certificates(sandbox.path("ca.pem"))
        .proxy(&proxy.origin)
        .build()
        .unwrap();
    let task = Task::new(
        &host.load(guest("probe")).await.unwrap(),
        &server.rule().parse().unwrap(),
    );
    assert_eq!(
        host.run(task.args(steps(&format!("http GET {}", server.origin))))
            .await
            .unwrap()
            .stdout,
        b"200 ok\n"
    );
    assert_eq!(proxy.connections(), 1);
}

#[test]
fn a_proxy_setting_that_cannot_be_read_is_never_gone_round() {
    let server = Server::https(&Authority::new("CA", &["localhost"]));
    let sandbox =
        Sandbox::new().with_env("HTTPS_PROXY", format!("htp://localhost:{}", server.port));
    sandbox
        .probe(&server.rule(), &format!("http GET {}", server.origin))
        .prints("error: DestinationUnavailable\n")
        .says("check HTTPS_PROXY");
    assert_eq!(server.connections(), 0);
}

#[test]
fn a_self_signed_certificate_is_trusted_as_curl_would_once_that_very_one_is_named() {
    let get = |sandbox: Sandbox, authority: &Authority| {
        let server = Server::https(authority);
        sandbox.probe(&server.rule(), &format!("http GET {}", server.origin))
    };
    let plain = ["-subj", "/CN=localhost"];
    for arguments in [
        &plain[..],
        &[
            "-subj",
            "/CN=dev",
            "-addext",
            "subjectAltName=DNS:localhost",
        ],
    ] {
        let own = Authority::self_signed(arguments);
        get(trusting(&own), &own).prints("200 ok\n");
        get(trusting(&Authority::self_signed(arguments)), &own)
            .prints("error: TlsCertificateError\n")
            .says("set SSL_CERT_FILE to that very certificate");
    }
    let plain_with =
        |extension| Authority::self_signed(&[plain[0], plain[1], "-addext", extension]);
    for (own, why) in [
        (
            Authority::self_signed(&["-subj", "/CN=other.test"]),
            "not valid for name",
        ),
        (
            plain_with("subjectAltName=DNS:other.test"),
            "not valid for name",
        ),
        (
            plain_with("extendedKeyUsage=clientAuth"),
            "lacks serverAuth",
        ),
        (Authority::self_signed_and_expired(), "to 2001-01-01"),
    ] {
        get(trusting(&own), &own)
            .prints("error: TlsCertificateError\n")
            .says(why);
    }
}

#[test]
fn no_proxy_takes_a_star_for_an_address_and_a_host_with_its_port() {
    let authority = Authority::new("CA", &["localhost", "127.0.0.1"]);
    let server = Server::https(&authority);
    let (proxy, port) = (Server::proxy_to(&server), server.port);
    for (list, host, check) in [
        ("*".to_owned(), "127.0.0.1", "checked"),
        (format!("a.test, localhost:{port}"), "localhost", "checked"),
        (format!("127.0.0.1:{port}"), "127.0.0.1", "checked"),
        (
            format!("localhost:{}", proxy.port),
            "localhost",
            "unchecked",
        ),
    ] {
        let sandbox = trusting(&authority)
            .with_env("HTTPS_PROXY", &proxy.origin)
            .with_env("NO_PROXY", &list);
        let origin = format!("https://{host}:{port}");
        let run = sandbox.probe(
            &format!("[[http]]\nhost = '{origin}'"),
            &format!("http GET {origin}"),
        );
        assert_eq!(
            run.prints("200 ok\n").records("request")[0]["address_check"],
            check,
            "{list}"
        );
    }
    assert_eq!(proxy.connections(), 1);
}

#[test]
fn both_spellings_of_no_proxy_count() {
    let authority = Authority::new("CA", &["localhost"]);
    let server = Server::https(&authority);
    let proxy = Server::proxy_to(&server);
    for (upper, lower, check) in [
        ("localhost", "a.test", "checked"),
        ("a.test", "localhost", "checked"),
        ("a.test", "b.test", "unchecked"),
    ] {
        let sandbox = trusting(&authority)
            .with_env("HTTPS_PROXY", &proxy.origin)
            .with_env("NO_PROXY", upper)
            .with_env("no_proxy", lower);
        let run = sandbox.probe(&server.rule(), &format!("http GET {}", server.origin));
        assert_eq!(
            run.prints("200 ok\n").records("request")[0]["address_check"],
            check,
            "{upper} {lower}"
        );
    }
}

#[test]
fn what_a_proxy_says_counts_against_http_bytes() {
    let server = Server::https(&Authority::new("CA", &["localhost"]));
    let proxy = Server::endless(b"", b"HTTP/1.1 100 Continue\r\n\r\n");
    let run = Sandbox::new().with_env("HTTPS_PROXY", &proxy.origin).probe(
        &format!("limits.http_bytes = '64KiB'\n{}", server.rule()),
        &format!("http GET {}", server.origin),
    );
    assert_eq!(run.exits(124).report["limit"], "http_bytes");
}
