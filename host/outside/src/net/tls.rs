//! TLS, trusting the system's roots and the operator's own.

use super::{dial::Io, failure::Failure, verifier::Verifier};
use crate::{machine, machine::files};
use rustls::{
    CertificateError, ClientConfig,
    client::Resumption,
    pki_types::{CertificateDer, ServerName, pem::PemObject},
};
use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
};
use tokio::sync::OnceCell;
use wasmhost_policy::{Error, ErrorKind, Origin, Result};
use wasmhost_protocol::seam::HttpFailure;

/// `SSL_CERT_FILE` replaces only the default file, and these stay trusted, as they do with OpenSSL.
const SYSTEM_CERT_DIRS: [&str; 2] = ["/etc/ssl/certs", "/etc/pki/tls/certs"];

/// The roots that a host trusts, for servers and for proxies.
pub struct Tls {
    extra_roots: Vec<CertificateDer<'static>>,
    /// Reading the system's roots takes milliseconds, so it waits for the first HTTPS request.
    config: OnceCell<Arc<ClientConfig>>,
}

impl Tls {
    /// `root_files` are PEM files of further authorities to trust.
    pub fn new(root_files: &[PathBuf]) -> Result<Self> {
        let extra_roots = root_files
            .iter()
            .map(|path| read_roots(path))
            .collect::<Result<Vec<_>>>()?
            .concat();
        Ok(Self {
            extra_roots,
            config: OnceCell::new(),
        })
    }

    pub(super) async fn connect(
        &self,
        io: Box<dyn Io>,
        origin: &Origin,
    ) -> Result<Box<dyn Io>, Failure> {
        let config = self.config.get_or_try_init(|| {
            let extra_roots = self.extra_roots.clone();
            machine::blocking(move || configure(extra_roots))
        });
        let config = config
            .await
            .map_err(|cause| Failure::new(HttpFailure::Tls, cause.to_string()).for_operator())?;
        let name = match origin.address() {
            Some(address) => ServerName::from(address),
            None => ServerName::try_from(origin.host.to_string())
                .map_err(|cause| Failure::new(HttpFailure::Tls, cause.to_string()))?,
        };
        match tokio_rustls::TlsConnector::from(config.clone())
            .connect(name, io)
            .await
        {
            Ok(stream) => Ok(Box::new(stream)),
            Err(cause) => Err(explain(origin, &cause).for_operator()),
        }
    }
}

fn read_roots(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let pem = files::read_bounded(path, "certificate file", 16 << 20, ErrorKind::Host)?;
    let roots: Option<Vec<_>> = CertificateDer::pem_slice_iter(&pem)
        .collect::<Result<_, _>>()
        .ok();
    roots.filter(|roots| !roots.is_empty()).ok_or_else(|| {
        Error::new(
            ErrorKind::Host,
            format!("{} holds no certificate", path.display()),
        )
        .with_help("give a PEM file, which starts with -----BEGIN CERTIFICATE-----")
    })
}

fn configure(mut roots: Vec<CertificateDer<'static>>) -> Result<Arc<ClientConfig>> {
    if let Some(file) = std::env::var_os("SSL_CERT_FILE").filter(|file| !file.is_empty()) {
        roots.extend(read_roots(file.as_ref())?);
        for dir in SYSTEM_CERT_DIRS
            .iter()
            .filter(|_| std::env::var_os("SSL_CERT_DIR").is_none())
        {
            roots
                .extend(rustls_native_certs::load_certs_from_paths(None, Some(dir.as_ref())).certs);
        }
    }
    roots.extend(rustls_native_certs::load_native_certs().certs);

    let failed = |cause: &dyn std::fmt::Display| {
        Error::new(ErrorKind::Host, format!("cannot set up TLS: {cause}"))
            .with_help("install the system's CA certificates, or set SSL_CERT_FILE")
    };
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let verifier = Verifier::new(roots, provider.clone()).map_err(|cause| failed(&cause))?;
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(|cause| failed(&cause))?;
    // `dangerous` is only how rustls takes another verifier. Ours still checks every certificate.
    let mut config = builder
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_no_client_auth();
    // A resumed handshake would tie one session to another.
    config.resumption = Resumption::disabled();
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(Arc::new(config))
}

fn explain(origin: &Origin, cause: &io::Error) -> Failure {
    match cause.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(CertificateError::Other(why))) => Failure::new(
            HttpFailure::Certificate,
            format!("the certificate of {origin} is refused: {why}"),
        ),
        Some(rustls::Error::InvalidCertificate(why)) => Failure::new(
            HttpFailure::Certificate,
            format!("the certificate of {origin} is refused: {why}"),
        ),
        _ => Failure::new(
            HttpFailure::Tls,
            format!("the TLS handshake with {origin} failed: {cause}"),
        ),
    }
}
