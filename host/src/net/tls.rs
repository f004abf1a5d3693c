//! TLS, trusting the system's roots and the operator's own.

use super::{dial::Io, failure::Failure};
use crate::{Error, ErrorKind, Result, policy::Origin, seam::HttpFailure, text};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, OtherError, RootCertStore, SignatureScheme,
    client::{
        Resumption, WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    },
    pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject},
};
use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
};
use tokio::sync::OnceCell;
use x509_cert::{Certificate, der::Decode};

/// `SSL_CERT_FILE` replaces only the default file, and these stay trusted, as they do with OpenSSL.
const SYSTEM_CERT_DIRS: [&str; 2] = ["/etc/ssl/certs", "/etc/pki/tls/certs"];

pub(crate) struct Tls {
    extra_roots: Vec<CertificateDer<'static>>,
    /// Reading the system's roots takes milliseconds, so it waits for the first HTTPS request.
    config: OnceCell<Arc<ClientConfig>>,
}

impl Tls {
    /// `root_files` are PEM files of further authorities to trust.
    pub(crate) fn new(root_files: &[PathBuf]) -> Result<Self> {
        let extra_roots =
            root_files.iter().map(|path| read_roots(path)).collect::<Result<Vec<_>>>()?.concat();
        Ok(Self { extra_roots, config: OnceCell::new() })
    }

    pub(super) async fn connect(&self, io: Box<dyn Io>, origin: &Origin) -> Result<Box<dyn Io>, Failure> {
        let config = self.config.get_or_try_init(|| {
            let extra_roots = self.extra_roots.clone();
            crate::blocking(move || configure(extra_roots))
        });
        let config =
            config.await.map_err(|cause| Failure::new(HttpFailure::Tls, cause.to_string()).for_operator())?;
        let name = match origin.address() {
            Some(address) => ServerName::from(address),
            None => ServerName::try_from(origin.host.to_string())
                .map_err(|cause| Failure::new(HttpFailure::Tls, cause.to_string()))?,
        };
        match tokio_rustls::TlsConnector::from(config.clone()).connect(name, io).await {
            Ok(stream) => Ok(Box::new(stream)),
            Err(cause) => Err(explain(origin, &cause).for_operator()),
        }
    }
}

fn read_roots(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let pem = crate::files::read_bounded(path, "certificate file", 16 << 20, ErrorKind::Host)?;
    let roots: Option<Vec<_>> = CertificateDer::pem_slice_iter(&pem).collect::<Result<_, _>>().ok();
    roots.filter(|roots| !roots.is_empty()).ok_or_else(|| {
        Error::new(ErrorKind::Host, format!("{} holds no certificate", path.display()))
            .with_help("give a PEM file, which starts with -----BEGIN CERTIFICATE-----")
    })
}

fn configure(extra_roots: Vec<CertificateDer<'static>>) -> Result<Arc<ClientConfig>> {
    let mut roots = RootCertStore::empty();
    if let Some(file) = std::env::var_os("SSL_CERT_FILE").filter(|file| !file.is_empty()) {
        roots.add_parsable_certificates(read_roots(file.as_ref())?);
        for dir in SYSTEM_CERT_DIRS.iter().filter(|_| std::env::var_os("SSL_CERT_DIR").is_none()) {
            roots.add_parsable_certificates(
                rustls_native_certs::load_certs_from_paths(None, Some(dir.as_ref())).certs,
            );
        }
    }
    roots.add_parsable_certificates(
        rustls_native_certs::load_native_certs().certs.into_iter().chain(extra_roots),
    );

    let failed = |cause: &dyn std::fmt::Display| {
        Error::new(ErrorKind::Host, format!("cannot set up TLS: {cause}"))
            .with_help("install the system's CA certificates, or set SSL_CERT_FILE")
    };
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone())
        .build()
        .map_err(|cause| failed(&cause))?;
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(|cause| failed(&cause))?;
    let mut config = builder
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(NamingIssuers(verifier)))
        .with_no_client_auth();
    // A resumed handshake would tie one session to another.
    config.resumption = Resumption::disabled();
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(Arc::new(config))
}

fn explain(origin: &Origin, cause: &io::Error) -> Failure {
    match cause.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(CertificateError::Other(why))) => {
            Failure::new(HttpFailure::Certificate, format!("the certificate of {origin} is refused: {why}"))
        }
        Some(rustls::Error::InvalidCertificate(why)) => {
            Failure::new(HttpFailure::Certificate, format!("the certificate of {origin} is refused: {why}"))
        }
        _ => Failure::new(HttpFailure::Tls, format!("the TLS handshake with {origin} failed: {cause}")),
    }
}

/// Decides exactly as rustls does. It only rewords "unknown issuer" to say who the issuer is.
#[derive(Debug)]
struct NamingIssuers(Arc<WebPkiServerVerifier>);

impl ServerCertVerifier for NamingIssuers {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        self.0.verify_server_cert(leaf, chain, name, ocsp, now).map_err(|error| match (&error, Certificate::from_der(chain.last().unwrap_or(leaf))) {
            (rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer), Ok(top)) => {
                let issuer = top.tbs_certificate().issuer().to_string();
                let why = format!("its issuer \"{}\" is not trusted; to trust it, set SSL_CERT_FILE to that authority's certificate", text::shorten(&issuer, 256));
                CertificateError::Other(OtherError(Arc::new(io::Error::other(why)))).into()
            }
            _ => error,
        })
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.0.verify_tls12_signature(message, cert, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.0.verify_tls13_signature(message, cert, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_verify_schemes()
    }
}
