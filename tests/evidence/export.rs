//! `audit export`, as JSON lines and to a collector.

use crate::support::{
    Sandbox, Server,
    guests::{python_tool, repository},
    server::reply,
};
use rustix::process::Signal;
use serde_json::{Value, json};
use std::{
    collections::BTreeSet,
    fs,
    sync::{
        Arc,
        atomic::{AtomicU16, Ordering::SeqCst},
    },
};

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
const SPAN: &str = "00f067aa0ba902b7";

fn lines(sandbox: &Sandbox, flags: &[&str]) -> Vec<Value> {
    let printed = sandbox
        .wasmhost(&[&["audit", "export"], flags].concat())
        .exits(0)
        .stdout;
    Vec::from_iter(
        printed
            .lines()
            .map(|line| serde_json::from_str(line).unwrap()),
    )
}

/// It answers with the status that it is set to.
fn collector(status: u16) -> (Server, Arc<AtomicU16>) {
    let status = Arc::new(AtomicU16::new(status));
    let shared = status.clone();
    (
        Server::http(move |_| reply(shared.load(SeqCst), &[], "{}")),
        status,
    )
}

fn send_to(collector: &Server) -> [&str; 6] {
    [
        "audit",
        "export",
        "--format",
        "otlp",
        "--endpoint",
        &collector.origin,
    ]
}

/// The log records and the spans, as the official definitions read them.
fn decoded(sandbox: &Sandbox, collector: &Server) -> [Vec<Value>; 2] {
    let requests = collector
        .requests()
        .into_iter()
        .map(|it| json!([it.uri().path(), str::from_utf8(it.body()).unwrap()]));
    let mut python = python_tool("python");
    python.arg(repository().join("tests/clients/decode_otlp.py"));
    let run = sandbox
        .spawn(&mut python)
        .feed(Value::from_iter(requests).to_string())
        .finish();
    serde_json::from_value(run.exits(0).result()).unwrap()
}

#[test]
fn each_line_has_its_session_its_time_and_the_state_of_its_seal() {
    let sandbox = Sandbox::new();
    let [sound, altered] =
        [(); 2].map(|()| sandbox.probe("", "print \u{202e}hi; read /etc/passwd"));
    fs::write(
        altered.report["audit"].as_str().unwrap(),
        altered.log_text().replace("hi", "ho"),
    )
    .unwrap();
    let (all, own) = (lines(&sandbox, &[]), sound.records(""));
    for (line, record) in all.iter().zip(&own) {
        assert_eq!(
            [&line["session"], &line["seal"], &line["trigger"]],
            [sound.session(), "verified", "test"]
        );
        assert!(
            record
                .as_object()
                .unwrap()
                .iter()
                .all(|(name, value)| line[name] == *value),
            "{line}"
        );
    }
    assert!(all[..own.len()].is_sorted_by_key(|line| line["time"].as_str().unwrap().to_owned()));
    assert!(all[own.len() - 1]["time"] != all[0]["time"] && all[own.len()]["seal"] == "failed");
    assert!(
        !sandbox
            .wasmhost(&["audit", "export"])
            .stdout
            .contains('\u{202e}')
    );
    let few = lines(&sandbox, &[sound.session(), "--no-calls"]);
    assert_eq!(few.len(), own.len() - sound.records("call").len());

    assert_eq!(lines(&sandbox, &["--cursor", "siem"]), all);
    let running = sandbox
        .start_probe("", "print ready\n; wait")
        .expect("ready\n");
    assert!(lines(&sandbox, &["--cursor", "siem"]).is_empty());
    let later = running.finish();
    assert_eq!(
        lines(&sandbox, &["--cursor", "siem"]).len(),
        later.records("").len()
    );
}

#[test]
fn the_official_definitions_decode_it_and_a_callers_trace_carries_through() {
    let sandbox = Sandbox::new()
        .with_env("TRACEPARENT", format!("00-{TRACE}-{SPAN}-01"))
        .with_env(
            "OTEL_EXPORTER_OTLP_HEADERS",
            "Authorization=Basic%20abc, x-team = a",
        );
    let ((collector, _), server) = (collector(200), Server::ok());
    let run = sandbox.probe(
        &server.rule(),
        &format!("http GET {}; read /etc/passwd", server.origin),
    );
    let parent = sandbox.sdk("subtasks.max = 1", json!([{ "run": { "steps": [] } }]));
    sandbox
        .wasmhost(&send_to(&collector))
        .exits(0)
        .says("sent 3 sessions");
    assert_eq!(collector.headers("authorization"), ["Basic abc"; 2]);

    let [logs, spans] = decoded(&sandbox, &collector);
    assert_eq!(logs.len(), lines(&sandbox, &[]).len());
    assert!(logs.iter().chain(&spans).all(|it| it["trace"] == TRACE));
    let denial = logs
        .iter()
        .find(|it| it["event"] == "wasmhost.denial")
        .unwrap();
    assert!(
        denial["severity"] == "WARN" && denial["attributes"]["wasmhost.session"] == run.session()
    );
    let span = |name: &str, session: &str| {
        let is_it =
            |it: &&Value| it["name"] == name && it["attributes"]["wasmhost.session"] == session;
        spans.iter().find(is_it).unwrap()
    };
    let (session, request) = (
        span("wasmhost run", run.session()),
        span("GET", run.session()),
    );
    assert!(
        session["parent"] == SPAN
            && request["parent"] == session["span"]
            && denial["span"] == session["span"]
    );
    assert_eq!(request["attributes"]["http.response.status_code"], 200);
    let times = [
        &session["start"],
        &request["start"],
        &request["end"],
        &session["end"],
    ];
    assert!(times.map(|it| it.as_u64().unwrap()).is_sorted());
    let subtask = span(
        "wasmhost subtask",
        parent.records("subtask")[0]["session"].as_str().unwrap(),
    );
    assert_eq!(
        subtask["parent"],
        span("wasmhost run", parent.session())["span"]
    );

    for malformed in [
        format!("00-{}-{SPAN}-01", "0".repeat(32)),
        format!("00-{TRACE}-{SPAN}-01-x"),
        "x".to_owned(),
    ] {
        let run = Sandbox::new()
            .with_env("TRACEPARENT", malformed)
            .probe("", "print hi");
        assert!(
            run.exits(0).says("traceparent is ignored").records("start")[0]["traceparent"]
                .is_null()
        );
    }
}

#[test]
fn no_message_has_the_path_of_the_collector() {
    let (sandbox, (collector, status)) = (Sandbox::new(), collector(503));
    sandbox.probe("", "print hi");
    let url = collector.url("/s3cret");
    let send = || sandbox.wasmhost(&["audit", "export", "--format", "otlp", "--endpoint", &url]);
    let refused = send().exits(125).says("trying again");
    status.store(200, SeqCst);
    for run in [refused, send().exits(0)] {
        assert!(!run.says(&collector.origin).stderr.contains("s3cret"));
    }
    assert_eq!(collector.requests()[0].uri().path(), "/s3cret/v1/logs");
}

#[test]
fn nothing_is_lost_while_the_collector_is_down() {
    let (sandbox, (collector, status)) = (Sandbox::new(), collector(503));
    let sessions_since = |first: usize| {
        let requests = collector.requests().split_off(first);
        let bodies =
            String::from_iter(requests.iter().map(|it| String::from_utf8_lossy(it.body())));
        BTreeSet::from_iter(
            sandbox
                .state("sessions")
                .into_iter()
                .map(|name| name.replace(".jsonl", ""))
                .filter(|id| bodies.contains(id)),
        )
    };
    let await_requests = |count| {
        while collector.requests().len() < count {
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
    };
    let first = sandbox.probe("", "print hi").session().to_owned();
    sandbox
        .wasmhost(&send_to(&collector))
        .exits(125)
        .says("503");
    sandbox
        .wasmhost(&["audit", "prune", "--all"])
        .prints("removed the logs of 0 sessions\n");

    let following = sandbox.spawn(sandbox.command().args(send_to(&collector)).arg("--follow"));
    await_requests(4);
    sandbox
        .wasmhost(&send_to(&collector))
        .exits(125)
        .says("another export");
    status.store(200, SeqCst);
    let refused = collector.requests().len();
    await_requests(refused + 2);
    let second = sandbox.probe("", "print hi").session().to_owned();
    while !sessions_since(refused).contains(&second) {
        await_requests(collector.requests().len() + 1);
    }
    following
        .signal(Signal::KILL)
        .wait_untended()
        .says("trying again");
    assert_eq!(
        sessions_since(refused),
        BTreeSet::from([first.clone(), second])
    );

    let sent = collector.requests().len();
    sandbox.wasmhost(&send_to(&collector)).exits(0);
    assert!(!sessions_since(sent).contains(&first));
    sandbox
        .wasmhost(&["audit", "prune", "--all"])
        .prints("removed the logs of 2 sessions\n");
}

#[test]
fn a_request_that_is_throttled_is_sent_again_by_itself() {
    let (sandbox, count) = (Sandbox::new(), AtomicU16::new(0));
    let collector = Server::http(move |_| {
        reply(
            [200, 429][usize::from(count.fetch_add(1, SeqCst) % 2)],
            &[],
            "{}",
        )
    });
    sandbox.probe("", "print hi");
    sandbox.wasmhost(&send_to(&collector)).exits(0);
    let paths = Vec::from_iter(
        collector
            .requests()
            .iter()
            .map(|it| it.uri().path().to_owned()),
    );
    assert_eq!(paths, ["/v1/logs", "/v1/traces", "/v1/traces"]);
}

#[test]
fn a_log_that_cannot_be_read_for_now_stays_to_be_exported() {
    let sandbox = Sandbox::new();
    let run = sandbox.probe("", "print hi");
    let (log, text) = (run.report["audit"].as_str().unwrap(), run.log_text());
    let old = sandbox.home.join("sessions").join("0".repeat(20));
    fs::create_dir_all(old.join("audit.jsonl")).unwrap();
    sandbox
        .wasmhost(&["audit", "export", "--cursor", "a"])
        .exits(125)
        .says("audit.jsonl");
    fs::remove_dir(old.join("audit.jsonl")).unwrap();
    let all = lines(&sandbox, &["--cursor", "a"]);
    assert!(
        all[0]["kind"] == "unreadable" && all.len() == 1 + text.lines().count(),
        "{log}"
    );
}
