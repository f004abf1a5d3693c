//! The address check, with a stub for the resolver and the sockets. Nothing here touches a network.

use super::{
    Network,
    client::Client,
    dial::{Dialer, Io},
    proxy::Proxies,
    tls::Tls,
};
use crate::{
    audit::{AuditLog, Recorder, StateDir},
    oversight::{Approvals, Approver, Labels, Oversight},
    tokens::{Credential, Outgoing, TokenOwner, Tokens},
};
use futures::future::BoxFuture;
use parking_lot::Mutex;
use std::{io, net::SocketAddr, sync::Arc};
use wasmhost_policy::{ApprovedAddr, Denial, Policy};
use wasmhost_protocol::{
    control::Control,
    record::Record,
    seam::{Body, HttpFailure, Request},
};

/// Answers each lookup with the next list of `answers`, and refuses every connection.
#[derive(Default)]
struct Stub {
    answers: Mutex<Vec<&'static [&'static str]>>,
    steps: Arc<Mutex<Vec<String>>>,
}

impl Dialer for Stub {
    fn resolve(&self, name: String, port: u16) -> BoxFuture<'static, io::Result<Vec<SocketAddr>>> {
        self.steps.lock().push(format!("resolve {name}"));
        let addresses = self
            .answers
            .lock()
            .remove(0)
            .iter()
            .map(|address| SocketAddr::new(address.parse().unwrap(), port))
            .collect();
        Box::pin(async { Ok(addresses) })
    }

    fn connect(&self, address: ApprovedAddr) -> BoxFuture<'static, io::Result<Box<dyn Io>>> {
        self.steps
            .lock()
            .push(format!("connect {}", address.get().ip()));
        Box::pin(async { Err(io::ErrorKind::ConnectionRefused.into()) })
    }
}

/// A client that dials through `stub`, and its state directory.
fn client(policy: &str, stub: Stub) -> (Arc<Client>, tempfile::TempDir) {
    let network = Network {
        dialer: Box::new(stub),
        proxies: Proxies::explicit(None).unwrap(),
        tls: Tls::new(&[]).unwrap(),
    };
    let (dir, policy) = (
        tempfile::tempdir().unwrap(),
        policy.parse::<Policy>().unwrap(),
    );
    let state = Arc::new(StateDir::open(Some(dir.path().into())).unwrap());
    let control = Arc::new(Control::new(policy.grants().limits));
    let recorder = Recorder::for_test(&state.home, control.clone());
    let labels = Arc::new(Labels::new(recorder.clone(), None));
    let says_yes = Some(Approver::new(|_| async { true }));
    let approvals = Arc::new(Approvals::new(
        ("test", "test", None),
        (says_yes, None),
        policy.clone(),
        control.clone(),
        recorder.clone(),
        labels.clone(),
    ));
    let owner = TokenOwner {
        keys: Arc::new(crate::tokens::Keys::new(&state.home.keys)),
        state,
        policy: policy.clone(),
        session: "test".into(),
        trigger: None,
        providers: Arc::default(),
        network: Arc::new(Network::from_env().unwrap()),
        parent: None,
    };
    let tokens = Arc::new(Tokens::open(owner, &Default::default()).unwrap().0);
    let oversight = Oversight {
        policy,
        control,
        recorder: recorder.clone(),
        labels,
        approvals,
    };
    (Client::new(network.into(), tokens, oversight), dir)
}

fn get(host: &str) -> Request {
    Request {
        method: "GET".into(),
        scheme: "https".into(),
        authority: host.into(),
        path_and_query: "/".into(),
        headers: Default::default(),
        body: Body::default(),
        timeouts: Default::default(),
    }
}

/// What the stub was asked to do for one GET to `host`, and the denial if there was one.
async fn attempt(
    policy: &str,
    host: &str,
    answers: &[&'static [&'static str]],
) -> (Vec<String>, Option<Denial>) {
    let stub = Stub {
        answers: Mutex::new(answers.to_vec()),
        ..Stub::default()
    };
    let steps = stub.steps.clone();
    let (client, _dir) = client(policy, stub);
    let failure = client.send(get(host)).await.unwrap_err();
    let denial = client.oversight.recorder.take_findings().0.pop();
    assert_eq!(
        failure,
        if denial.is_some() {
            HttpFailure::Denied
        } else {
            HttpFailure::Refused
        }
    );
    (steps.lock().clone(), denial)
}

const RULE: &str = "[[http]]\nhost = 'api.test'\n";

#[tokio::test]
async fn a_denied_name_is_never_resolved() {
    let (steps, denial) = attempt(RULE, "secret-data.evil.test", &[]).await;
    assert!(steps.is_empty() && denial.is_some());
}

#[tokio::test]
async fn a_name_is_resolved_once_and_the_checked_address_is_the_one_dialled() {
    let (steps, _) = attempt(RULE, "api.test", &[&["93.184.216.34"], &["10.0.0.1"]]).await;
    assert_eq!(steps, ["resolve api.test", "connect 93.184.216.34"]);
}

#[tokio::test]
async fn of_a_mixed_answer_only_the_public_addresses_are_dialled() {
    let (steps, _) = attempt(
        RULE,
        "api.test",
        &[&["127.0.0.1", "93.184.216.34", "fd00::1"]],
    )
    .await;
    assert_eq!(steps, ["resolve api.test", "connect 93.184.216.34"]);
}

#[tokio::test]
async fn a_private_address_is_refused_until_the_fix_is_pasted() {
    let (steps, denial) = attempt(RULE, "api.test", &[&["10.0.0.1"]]).await;
    assert_eq!(steps, ["resolve api.test"]);
    let fixed = format!("{RULE}{}", denial.unwrap().fix.unwrap());
    assert_eq!(
        attempt(&fixed, "api.test", &[&["10.0.0.1"]]).await.0,
        ["resolve api.test", "connect 10.0.0.1"]
    );
}

#[tokio::test]
async fn private_true_never_covers_link_local() {
    let (steps, denial) = attempt(
        &format!("{RULE}private = true"),
        "api.test",
        &[&["169.254.169.254"]],
    )
    .await;
    assert_eq!((steps.len(), denial.unwrap().fix), (1, None));
}

#[tokio::test]
async fn a_rule_that_names_an_address_or_localhost_needs_no_resolver() {
    assert_eq!(
        attempt("[[http]]\nhost = '10.0.0.1'", "10.0.0.1", &[])
            .await
            .0,
        ["connect 10.0.0.1"]
    );
    assert_eq!(
        attempt("[[http]]\nhost = 'localhost'", "localhost", &[])
            .await
            .0,
        ["connect 127.0.0.1", "connect ::1"]
    );
}

#[tokio::test]
async fn a_persons_yes_does_not_override_the_address_check() {
    let policy = "approval.on_denied = 'ask'";
    assert_eq!(
        attempt(policy, "api.test", &[&["93.184.216.34"]]).await.0,
        ["resolve api.test", "connect 93.184.216.34"]
    );
    assert_eq!(
        attempt(policy, "api.test", &[&["10.0.0.1"]]).await.0,
        ["resolve api.test"]
    );
    for host in ["10.0.0.1", "169.254.169.254", "127.0.0.1", "localhost"] {
        assert!(attempt(policy, host, &[]).await.0.is_empty(), "{host}");
    }
}

/// Its "signature" is all that it saw.
struct Signer {
    signs_body: bool,
}

impl Credential for Signer {
    fn signs_body(&self, _: &http::HeaderMap) -> bool {
        self.signs_body
    }

    fn attach(
        &self,
        Outgoing {
            line,
            headers,
            body,
        }: Outgoing<'_>,
    ) {
        let names: Vec<_> = headers.keys().map(http::HeaderName::as_str).collect();
        let seen = format!("{line} {names:?} {:?}", body.map(String::from_utf8_lossy));
        headers.insert("x-seen", seen.try_into().unwrap());
    }
}

#[tokio::test]
async fn a_credential_sees_the_whole_request_and_its_body_only_if_it_signs_that() {
    let seen = async |signs_body| {
        let policy = "token.t.command = ['unused']\n[[http]]\nhost = '10.0.0.1'\ntoken = 't'";
        let (client, _dir) = client(policy, Stub::default());
        client.tokens.hold("t", Arc::new(Signer { signs_body }));
        let pieces = ["one, ", "two"].map(|piece| Ok(http_body::Frame::data(piece.into())));
        let mut request = Request {
            method: "PUT".into(),
            path_and_query: "/a?b".into(),
            ..get("10.0.0.1")
        };
        request.body = Body::new(http_body_util::StreamBody::new(futures::stream::iter(
            pieces,
        )));
        request.headers.insert("x-own", "1".try_into().unwrap());
        assert_eq!(
            client.send(request).await.unwrap_err(),
            HttpFailure::Refused
        );

        let lines = AuditLog::open(client.oversight.recorder.log_path())
            .unwrap()
            .lines()
            .unwrap();
        let mut sent = lines.filter_map(|line| match line.unwrap().record {
            Record::Request(request) => request
                .headers
                .into_iter()
                .find(|(name, _)| name == "x-seen"),
            _ => None,
        });
        sent.next().unwrap().1
    };
    let head = r#"PUT https://10.0.0.1/a?b ["host", "x-own"]"#;
    assert_eq!(seen(true).await, format!(r#"{head} Some("one, two")"#));
    assert_eq!(seen(false).await, format!("{head} None"));
}
