//! HTTP servers, a certificate authority and a proxy, all on loopback.

use bytes::Bytes;
use futures::{Stream, StreamExt};
use http::{Request, Response};
use http_body::Frame;
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use std::{
    convert::Infallible,
    sync::{
        Arc, LazyLock,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    runtime::Runtime,
    task::JoinHandle,
};
use tokio_rustls::TlsAcceptor;

pub type Reply = Response<UnsyncBoxBody<Bytes, Infallible>>;
type Handler = Arc<dyn Fn(&Request<Bytes>) -> Reply + Send + Sync>;
type Seen = Arc<Mutex<Vec<Request<Bytes>>>>;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

pub struct Server {
    pub port: u16,
    /// Such as `http://localhost:1234`: both a URL and the `host` of a rule.
    pub origin: String,
    requests: Seen,
    connections: Arc<AtomicUsize>,
    accepting: JoinHandle<()>,
}

pub struct Authority {
    pub pem: String,
    acceptor: TlsAcceptor,
}

pub fn reply(status: u16, headers: &[(&str, &str)], body: impl Into<Bytes>) -> Reply {
    with_head(status, headers, Full::new(body.into()).boxed_unsync())
}

/// Sends each chunk on its own, with `pause` before it.
pub fn reply_slowly(
    headers: &[(&str, &str)],
    chunks: impl Stream<Item = Bytes> + Send + 'static,
    pause: Duration,
) -> Reply {
    let frames = chunks.then(move |chunk| async move {
        tokio::time::sleep(pause).await;
        Ok(Frame::data(chunk))
    });
    with_head(200, headers, StreamBody::new(frames).boxed_unsync())
}

fn with_head(
    status: u16,
    headers: &[(&str, &str)],
    body: UnsyncBoxBody<Bytes, Infallible>,
) -> Reply {
    headers
        .iter()
        .fold(Response::builder().status(status), |head, (name, value)| {
            head.header(*name, *value)
        })
        .body(body)
        .unwrap()
}

impl Server {
    /// Answers every request with 200 and `ok`.
    pub fn ok() -> Self {
        Self::http(|_| reply(200, &[], "ok"))
    }

    pub fn http(handler: impl Fn(&Request<Bytes>) -> Reply + Send + Sync + 'static) -> Self {
        let handler: Handler = Arc::new(handler);
        Self::raw("http", move |stream, seen| {
            serve(stream, handler.clone(), seen)
        })
    }

    /// As [`Self::ok`], over TLS.
    pub fn https(authority: &Authority) -> Self {
        let acceptor = authority.acceptor.clone();
        Self::raw("https", move |stream, seen| {
            let accepting = acceptor.accept(stream);
            async move {
                if let Ok(stream) = accepting.await {
                    serve(stream, Arc::new(|_| reply(200, &[], "ok")), seen).await;
                }
            }
        })
    }

    /// Tunnels every CONNECT to `upstream`, whatever it asks for, so it never dials anything else.
    pub fn proxy_to(upstream: &Server) -> Self {
        let port = upstream.port;
        Self::raw("http", move |mut stream, seen| async move {
            let head = read_head(&mut stream).await;
            seen.lock().push(Request::new(head.into()));
            stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
            _ = tokio::io::copy_bidirectional(
                &mut stream,
                &mut TcpStream::connect(("127.0.0.1", port)).await.unwrap(),
            )
            .await;
        })
    }

    /// Answers the first request on a connection with exactly `bytes`. At the next, or at once if
    /// `hang_up`, it closes the connection.
    pub fn verbatim(bytes: &'static [u8], hang_up: bool) -> Self {
        Self::raw("http", move |mut stream, _| async move {
            read_head(&mut stream).await;
            stream.write_all(bytes).await.unwrap();
            if !hang_up {
                read_head(&mut tokio::io::BufReader::new(stream)).await;
            }
        })
    }

    /// Answers with exactly `bytes`, then keeps the connection open and reads no more of it.
    pub fn answering_once(bytes: &'static [u8]) -> Self {
        Self::raw("http", move |mut stream, _| async move {
            read_head(&mut stream).await;
            stream.write_all(bytes).await.unwrap();
            std::future::pending().await
        })
    }

    /// Answers with `start`, and then with `repeated` for as long as the other end takes it.
    pub fn endless(start: &'static [u8], repeated: &[u8]) -> Self {
        let many = Bytes::from(repeated.repeat(100));
        Self::raw("http", move |mut stream, _| {
            let many = many.clone();
            async move {
                read_head(&mut stream).await;
                stream.write_all(start).await.unwrap();
                while stream.write_all(&many).await.is_ok() {}
            }
        })
    }

    /// Answers with exactly `bytes`, and then resets the connection.
    #[cfg(target_os = "linux")]
    pub fn resetting(bytes: &'static [u8]) -> Self {
        Self::raw("http", move |mut stream, _| async move {
            read_head(&mut stream).await;
            stream.write_all(bytes).await.unwrap();
            stream.set_zero_linger().unwrap();
        })
    }

    pub fn url(&self, path: &str) -> String {
        format!("{}{path}", self.origin)
    }

    /// A rule for this server. More keys can follow it.
    pub fn rule(&self) -> String {
        format!("[[http]]\nhost = '{}'\n", self.origin)
    }

    pub fn requests(&self) -> Vec<Request<Bytes>> {
        self.requests.lock().clone()
    }

    /// The values of header `name` in each request so far, joined by commas.
    pub fn headers(&self, name: &str) -> Vec<String> {
        let joined = |request: &Request<Bytes>| {
            request
                .headers()
                .get_all(name)
                .iter()
                .map(|value| value.to_str().unwrap())
                .collect::<Vec<_>>()
                .join(",")
        };
        self.requests().iter().map(joined).collect()
    }

    pub fn connections(&self) -> usize {
        self.connections.load(Ordering::SeqCst)
    }

    fn raw<F: Future<Output = ()> + Send + 'static>(
        scheme: &str,
        serve: impl Fn(TcpStream, Seen) -> F + Send + 'static,
    ) -> Self {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let (port, requests, connections) = (
            listener.local_addr().unwrap().port(),
            Seen::default(),
            Arc::new(AtomicUsize::new(0)),
        );
        let (seen, count) = (requests.clone(), connections.clone());
        let accepting = RUNTIME.spawn(async move {
            let listener = TcpListener::from_std(listener).unwrap();
            while let Ok((stream, _)) = listener.accept().await {
                count.fetch_add(1, Ordering::SeqCst);
                stream.set_nodelay(true).unwrap();
                tokio::spawn(serve(stream, seen.clone()));
            }
        });
        Self {
            port,
            origin: format!("{scheme}://localhost:{port}"),
            requests,
            connections,
            accepting,
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.accepting.abort();
    }
}

impl Authority {
    /// An authority called `name`, and its certificate for `hosts`.
    pub fn new(name: &str, hosts: &[&str]) -> Self {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, name);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        let key = KeyPair::generate().unwrap();
        let hosts: Vec<String> = hosts.iter().map(ToString::to_string).collect();
        let leaf = CertificateParams::new(hosts)
            .unwrap()
            .signed_by(&key, &issuer)
            .unwrap();
        Self::serving(issuer.pem(), leaf.der().clone(), key.into())
    }

    /// What a plain `openssl req -x509` makes with these further arguments: a certificate that is
    /// its own authority.
    pub fn self_signed(arguments: &[&str]) -> Self {
        let made = std::process::Command::new("openssl")
            .args([
                "req",
                "-x509",
                "-newkey",
                "rsa:2048",
                "-nodes",
                "-keyout",
                "/dev/stdout",
            ])
            .args(arguments)
            .output()
            .expect("this test needs the openssl command");
        assert!(
            made.status.success(),
            "{}",
            String::from_utf8_lossy(&made.stderr)
        );
        let pem = String::from_utf8(made.stdout).unwrap();
        Self::serving(
            pem[pem.find("-----BEGIN CERTIFICATE").unwrap()..].to_owned(),
            CertificateDer::from_pem_slice(pem.as_bytes()).unwrap(),
            PrivateKeyDer::from_pem_slice(pem.as_bytes()).unwrap(),
        )
    }

    /// The same for `localhost`, but long expired.
    pub fn self_signed_and_expired() -> Self {
        let (mut params, key) = (
            CertificateParams::new(["localhost".to_owned()]).unwrap(),
            KeyPair::generate().unwrap(),
        );
        (params.is_ca, params.not_after) = (
            IsCa::Ca(BasicConstraints::Unconstrained),
            rcgen::date_time_ymd(2001, 1, 1),
        );
        let certificate = params.self_signed(&key).unwrap();
        Self::serving(certificate.pem(), certificate.der().clone(), key.into())
    }

    fn serving(pem: String, leaf: CertificateDer<'static>, key: PrivateKeyDer<'static>) -> Self {
        let builder = rustls::ServerConfig::builder_with_provider(
            rustls::crypto::aws_lc_rs::default_provider().into(),
        );
        let config = builder
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![leaf], key)
            .unwrap();
        Self {
            pem,
            acceptor: Arc::new(config).into(),
        }
    }
}

async fn serve(stream: impl AsyncRead + AsyncWrite + Unpin, handler: Handler, seen: Seen) {
    let service = hyper::service::service_fn(|request: Request<hyper::body::Incoming>| async {
        let (head, body) = request.into_parts();
        let request = Request::from_parts(head, body.collect().await?.to_bytes());
        let reply = handler(&request);
        seen.lock().push(request);
        Ok::<_, hyper::Error>(reply)
    });
    _ = hyper::server::conn::http1::Builder::new()
        .serve_connection(TokioIo::new(stream), service)
        .await;
}

async fn read_head(stream: &mut (impl AsyncRead + Unpin)) -> Vec<u8> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        let Ok(byte) = stream.read_u8().await else {
            break;
        };
        head.push(byte);
    }
    head
}
