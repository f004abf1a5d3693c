//! Which certificates a server may show: one that rustls finds a chain for, or the very one that
//! the operator trusts.

use rustls::{
    CertificateError, DigitallySignedStruct, OtherError, RootCertStore, SignatureScheme,
    client::{
        VerifierBuilderError, WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    },
    crypto::CryptoProvider,
    pki_types::{CertificateDer, ServerName, UnixTime},
};
use std::{io, sync::Arc};
use wasmhost_policy::text::shorten;
use x509_cert::{
    Certificate, TbsCertificate,
    der::{Decode, oid::db::rfc5280::ID_KP_SERVER_AUTH},
    ext::pkix::{BasicConstraints, ExtendedKeyUsage, SubjectAltName},
};

#[derive(Debug)]
pub(super) struct Verifier {
    chains: Arc<WebPkiServerVerifier>,
    trusted: Vec<CertificateDer<'static>>,
}

impl Verifier {
    pub(super) fn new(
        trusted: Vec<CertificateDer<'static>>,
        provider: Arc<CryptoProvider>,
    ) -> Result<Self, VerifierBuilderError> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(trusted.iter().map(|root| CertificateDer::from(&**root)));
        Ok(Self {
            chains: WebPkiServerVerifier::builder_with_provider(roots.into(), provider).build()?,
            trusted,
        })
    }
}

/// A certificate that is trusted as it stands needs no chain, and may be marked as an authority's,
/// as that of `openssl req -x509` is. All else is still checked, and the handshake proves that the
/// server has its key.
fn verify_trusted(
    leaf: &CertificateDer,
    name: &ServerName,
    now: UnixTime,
) -> Result<(), rustls::Error> {
    let certificate = Certificate::from_der(leaf).map_err(|_| CertificateError::BadEncoding)?;
    let fields = certificate.tbs_certificate();
    let validity = fields.validity();
    let [from, until] =
        [validity.not_before, validity.not_after].map(|time| time.to_unix_duration().as_secs());
    if !(from..=until).contains(&now.as_secs()) {
        return Err(refusal(format!(
            "it is valid only from {} to {}",
            validity.not_before, validity.not_after
        )));
    }
    let purposes = fields
        .get_extension::<ExtendedKeyUsage>()
        .map_err(|_| CertificateError::BadEncoding)?;
    if purposes.is_some_and(|(_, purposes)| !purposes.0.contains(&ID_KP_SERVER_AUTH)) {
        return Err(refusal("its extendedKeyUsage lacks serverAuth".to_owned()));
    }
    if has_only_the_common_name(fields, &name.to_str()) {
        return Ok(());
    }
    rustls::client::verify_server_name(&leaf.try_into()?, name)
}

/// As with curl, the subject counts only where there is no `subjectAltName`.
fn has_only_the_common_name(fields: &TbsCertificate, host: &str) -> bool {
    let (Ok(None), Ok(Some(common))) = (
        fields.get_extension::<SubjectAltName>(),
        fields.subject().common_name(),
    ) else {
        return false;
    };
    let common = common.value().to_ascii_lowercase();
    let parent = host
        .split_once('.')
        .filter(|_| host.parse::<std::net::IpAddr>().is_err());
    // A wildcard stands for one label, and never for all of a top-level domain.
    common == host
        || parent.is_some_and(|(_, parent)| parent.contains('.') && common == format!("*.{parent}"))
}

/// Rewords a refusal to say what to do, where that is in the operator's hands.
fn explain(error: rustls::Error, leaf: &CertificateDer, chain: &[CertificateDer]) -> rustls::Error {
    let (Ok(own), Ok(top)) = (
        Certificate::from_der(leaf),
        Certificate::from_der(chain.last().unwrap_or(leaf)),
    ) else {
        return error;
    };
    let constraints = own.tbs_certificate().get_extension::<BasicConstraints>();
    match error {
        rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer) => refusal(format!(
            "its issuer \"{}\" is not trusted; to trust it, set SSL_CERT_FILE to that authority's \
             certificate",
            shorten(&top.tbs_certificate().issuer().to_string(), 256)
        )),
        _ if matches!(
            constraints,
            Ok(Some((_, BasicConstraints { ca: true, .. })))
        ) =>
        {
            refusal(
                "it is an authority's own, as a self-signed one is; to trust it, set \
                 SSL_CERT_FILE to that very certificate"
                    .to_owned(),
            )
        }
        _ => error,
    }
}

fn refusal(why: String) -> rustls::Error {
    CertificateError::Other(OtherError(Arc::new(io::Error::other(why)))).into()
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        match self.chains.verify_server_cert(leaf, chain, name, ocsp, now) {
            Err(_) if self.trusted.iter().any(|trusted| **trusted == **leaf) => {
                verify_trusted(leaf, name, now).map(|()| ServerCertVerified::assertion())
            }
            verdict => verdict.map_err(|error| explain(error, leaf, chain)),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.chains.verify_tls12_signature(message, cert, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.chains.verify_tls13_signature(message, cert, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.chains.supported_verify_schemes()
    }
}
