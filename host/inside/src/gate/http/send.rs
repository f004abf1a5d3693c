//! Handing a request across the seam, and naming its failures in WASI's terms.

use http_body_util::BodyExt;
use std::sync::Arc;
use wasmhost_protocol::seam::{HttpFailure, Outside, Request, Timeouts};
use wasmtime_wasi_http::{
    Error, RequestOptions, WasiBody, WasiHttpHooks, p2::bindings::http::types::ErrorCode,
};

/// Takes the place of wasmtime's own sender, which would connect to anything.
pub(super) struct Sender(pub(super) Arc<dyn Outside>);

type Work<T> = Box<dyn Future<Output = Result<T, Error>> + Send>;

impl WasiHttpHooks for Sender {
    /// Any scheme goes to the policy, so that its refusal is on record.
    fn is_supported_scheme(&mut self, _: &http::uri::Scheme) -> bool {
        true
    }

    /// The outside writes the `Host` header, from the host that it judged.
    fn set_host_header(&mut self) -> bool {
        false
    }

    fn send_request(
        &mut self,
        request: http::Request<WasiBody>,
        options: Option<RequestOptions>,
        _: Work<()>,
    ) -> Work<(http::Response<WasiBody>, Work<()>)> {
        let (head, body) = request.into_parts();
        let options = options.unwrap_or_default();
        // Outside the future, so that a denial is on record even if the guest never waits.
        let response = self.0.send(Request {
            method: head.method.to_string(),
            scheme: head.uri.scheme_str().unwrap_or_default().to_owned(),
            authority: head
                .uri
                .authority()
                .map(ToString::to_string)
                .unwrap_or_default(),
            path_and_query: head
                .uri
                .path_and_query()
                .map(ToString::to_string)
                .unwrap_or_default(),
            headers: head.headers,
            body: body.map_err(|_| HttpFailure::Protocol).boxed_unsync(),
            timeouts: Timeouts {
                connect: options.connect_timeout,
                first_byte: options.first_byte_timeout,
                between_bytes: options.between_bytes_timeout,
            },
        });
        Box::new(async move {
            let response = response
                .await
                .map_err(to_wasi)?
                .map(|body| body.map_err(to_wasi).boxed_unsync());
            // wasmtime wants a future that drives the connection, but the outside does that.
            Ok((response, Box::new(async { Ok(()) }) as Work<()>))
        })
    }
}

fn to_wasi(failure: HttpFailure) -> Error {
    match failure {
        HttpFailure::Denied => Error::HttpRequestDenied,
        HttpFailure::Dns => Error::DnsError {
            rcode: None,
            info_code: None,
        },
        HttpFailure::Refused => Error::ConnectionRefused,
        HttpFailure::Unreachable => Error::DestinationUnavailable,
        HttpFailure::TooManyConnections => Error::ConnectionLimitReached,
        HttpFailure::ConnectTimeout => Error::ConnectionTimeout,
        HttpFailure::ReadTimeout => Error::ConnectionReadTimeout,
        HttpFailure::Certificate => Error::TlsCertificateError,
        HttpFailure::Tls => Error::TlsProtocolError,
        HttpFailure::Terminated => Error::ConnectionTerminated,
        HttpFailure::Incomplete => Error::HttpResponseIncomplete,
        HttpFailure::ContentCoding => Error::HttpResponseContentCoding(None),
        HttpFailure::Protocol => Error::HttpProtocolError,
    }
}

/// The code for a failure that came in the middle of a body.
pub(super) fn body_error_code(error: &Error) -> ErrorCode {
    match error {
        Error::ConnectionReadTimeout => ErrorCode::ConnectionReadTimeout,
        Error::ConnectionTerminated => ErrorCode::ConnectionTerminated,
        Error::HttpResponseIncomplete => ErrorCode::HttpResponseIncomplete,
        Error::HttpResponseContentCoding(coding) => {
            ErrorCode::HttpResponseContentCoding(coding.clone())
        }
        _ => ErrorCode::HttpProtocolError,
    }
}
