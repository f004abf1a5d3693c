//! Signing a request that has been judged, in place of whatever the guest signed it with.

use crate::{
    secrets::Secrets,
    tokens::credential::{Credential, Outgoing},
};
use aws_credential_types::Credentials;
use aws_sigv4::{
    http_request::{
        PayloadChecksumKind, PercentEncodingMode, SignableBody, SignableRequest, SigningSettings,
        UriPathNormalizationMode, sign,
    },
    sign::v4::SigningParams,
};
use aws_smithy_runtime_api::client::identity::Identity;
use http::{HeaderMap, HeaderName, HeaderValue, header};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use std::time::SystemTime;
use wasmhost_policy::{is_credential, parse_scope_part};

const BODY_DIGEST: &str = "x-amz-content-sha256";
/// Of a session token. A longer secret would hold back more of each response.
const BLANKED_IN_HEX: usize = 48;

/// The library panics on a URL that passes 64KiB once it has escaped it.
const MAX_URL_BYTES: usize = 16 << 10;
const ESCAPED_BY_S3: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~')
    .remove(b'/')
    .remove(b'%');

pub(super) struct Signer {
    keys: Identity,
    /// These two are for a request that names none.
    region: String,
    service: String,
}

impl Signer {
    pub(super) fn new(
        keys: Credentials,
        region: String,
        service: String,
        secrets: &Secrets,
    ) -> Self {
        let token = keys.session_token().unwrap_or_default();
        // S3 also lists the bytes of a request whose signature it cannot match.
        let end = &token.as_bytes()[token.len().saturating_sub(BLANKED_IN_HEX)..];
        let in_hex = Vec::from_iter(end.iter().map(|byte| format!("{byte:02x}"))).join(" ");
        for secret in [keys.secret_access_key(), token, &in_hex] {
            secrets.add(secret, secret);
        }
        Self {
            keys: keys.into(),
            region,
            service,
        }
    }

    /// The headers to add.
    fn sign(&self, request: &Outgoing<'_>, (region, service): (&str, &str)) -> Option<HeaderMap> {
        let (mut settings, mut url) = (SigningSettings::default(), request.line.url());
        if url.len() > MAX_URL_BYTES {
            return None;
        }
        if service == "s3" || service.starts_with("s3-") || service == "s3express" {
            // S3 checks a signature against the path in its strict spelling, however that was sent.
            let sent = &request.line.path_and_query;
            let (path, query) = sent.split_at(sent.find('?').unwrap_or(sent.len()));
            url = format!(
                "{}{}{query}",
                request.line.origin,
                utf8_percent_encode(path, ESCAPED_BY_S3)
            );
            settings.percent_encoding_mode = PercentEncodingMode::Single;
            settings.uri_path_normalization_mode = UriPathNormalizationMode::Disabled;
            settings.payload_checksum_kind = PayloadChecksumKind::XAmzSha256;
        }
        let body = match request.headers.get(BODY_DIGEST) {
            Some(digest) => SignableBody::Precomputed(digest.to_str().ok()?.to_owned()),
            None => SignableBody::Bytes(request.body?),
        };
        let signed = request.headers.iter().filter(|(name, _)| is_signed(name));
        let signed = signed
            .map(|(name, value)| Some((name.as_str(), str::from_utf8(value.as_bytes()).ok()?)));
        let signed: Vec<_> = signed.collect::<Option<_>>()?;
        let signable = SignableRequest::new(&request.line.method, url, signed.into_iter(), body);
        let terms = SigningParams::builder()
            .identity(&self.keys)
            .region(region)
            .name(service);
        let terms = terms
            .time(SystemTime::now())
            .settings(settings)
            .build()
            .ok()?;
        let (instructions, _) = sign(signable.ok()?, &terms.into()).ok()?.into_parts();
        let added = instructions.headers().map(|(name, value)| {
            let mut value = HeaderValue::from_str(value).ok()?;
            value.set_sensitive(is_credential(name));
            Some((HeaderName::try_from(name).ok()?, value))
        });
        added.collect()
    }
}

impl Credential for Signer {
    /// A client that gives the body's digest leaves the server to check it, so the body can stream.
    fn signs_body(&self, headers: &HeaderMap) -> bool {
        !headers.contains_key(BODY_DIGEST)
    }

    /// A request that cannot be signed goes unsigned, for its server to refuse.
    fn attach(&self, request: Outgoing<'_>) {
        let scope = request
            .headers
            .remove(header::AUTHORIZATION)
            .and_then(|guests| scope_of(&guests));
        for name in ["x-amz-date", "x-amz-security-token", "x-amz-region-set"] {
            request.headers.remove(name);
        }
        let scope = scope
            .as_ref()
            .map_or((&*self.region, &*self.service), |(region, service)| {
                (region, service)
            });
        let added = self.sign(&request, scope);
        request.headers.extend(added.unwrap_or_default());
    }
}

/// The region and the service in `… Credential=KEY/DATE/REGION/SERVICE/aws4_request, …`. Whichever
/// the guest names, the signature is only for the host that was judged.
fn scope_of(authorization: &HeaderValue) -> Option<(String, String)> {
    let (scope, _) = authorization.to_str().ok()?.split_once("/aws4_request")?;
    let mut parts = scope.rsplit('/').map(|part| parse_scope_part(part).ok());
    let service = parts.next()??;
    Some((parts.next()??, service))
}

/// A proxy may change the others.
fn is_signed(name: &HeaderName) -> bool {
    let name = name.as_str();
    ["host", "range"].contains(&name) || name.starts_with("content-") || name.starts_with("x-amz")
}
