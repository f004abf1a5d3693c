//! What a guest builds: requests, their options and their bodies.

use super::{
    credentials::{Discreet, LoggedAs, without_password},
    request_body::OutgoingBody,
};
use crate::gate::{
    Gate,
    import::Interface,
    logged::scheme_name,
    record::{Arguments, CallRecord},
};
use http_body_util::BodyExt;
use wasmhost_policy::text;
use wasmhost_protocol::seam;
use wasmtime::{Result, component::Resource};
use wasmtime_wasi_http::{
    FieldMap, RequestOptions, WasiBody,
    p2::{
        bindings::http::types::{
            ErrorCode, HostOutgoingRequest as Request, HostOutgoingResponse as Response,
            HostRequestOptions as Options, Method, Scheme,
        },
        types::{HostOutgoingRequest, HostOutgoingResponse},
    },
};

/// Bounds on a request's strings, which the host keeps for as long as the guest keeps the request.
const MAX_NAME_BYTES: usize = 1024;
const MAX_PATH_BYTES: usize = 32 << 10;

pub(super) fn link(types: &mut Interface) {
    link_request(types);
    link_options(types);
    link_body(types);
    link_response(types);
}

fn link_request(types: &mut Interface) {
    types.resource::<HostOutgoingRequest>("outgoing-request");
    types.quick("[constructor]outgoing-request(headers)", |g, (headers,)| {
        Request::new(&mut g.http(), headers)
    });
    types.quick("[method]outgoing-request.headers(self)", |g, (this,)| {
        Request::headers(&mut g.http(), this)
    });
    types.call("[method]outgoing-request.method(self)", |g, (this,)| {
        g.http().method(this)
    });
    types.call("[method]outgoing-request.scheme(self)", |g, (this,)| {
        g.http().scheme(this)
    });
    types.call("[method]outgoing-request.authority(self)", |g, (this,)| {
        let authority = g.http().authority(this)?;
        let logged = authority.as_deref().map(without_password);
        Ok(LoggedAs(authority, logged))
    });
    types.call(
        "[method]outgoing-request.path-with-query(self)",
        |g, (this,)| g.http().path_with_query(this),
    );
    types.call(
        "[method]outgoing-request.set-method(self, method)",
        |g, (this, method)| match method {
            Method::Other(name) if name.len() > MAX_NAME_BYTES => Ok(Err(())),
            method => g.http().set_method(this, method),
        },
    );
    types.call(
        "[method]outgoing-request.set-scheme(self, scheme)",
        |g, (this, scheme)| match scheme {
            Some(Scheme::Other(name)) if name.len() > MAX_NAME_BYTES => Ok(Err(())),
            scheme => g.http().set_scheme(this, scheme),
        },
    );
    types.call(
        "[method]outgoing-request.set-authority(self, authority)",
        |g, Discreet((this, authority)): Discreet<Authority>| match authority {
            Some(text) if text.len() > MAX_NAME_BYTES => Ok(Err(())),
            authority => g.http().set_authority(this, authority),
        },
    );
    types.call(
        "[method]outgoing-request.set-path-with-query(self, path-with-query)",
        |g, (this, path): (_, Option<String>)| match path {
            Some(text) if text.len() > MAX_PATH_BYTES => Ok(Err(())),
            path => g.http().set_path_with_query(this, path),
        },
    );
    types.call("[method]outgoing-request.body(self)", |g, (this,)| {
        g.about_request(&this)?;
        g.open_body(&this, |request| (&request.headers, &mut request.body))
    });
}

fn link_options(types: &mut Interface) {
    types.resource::<RequestOptions>("request-options");
    types.quick("[constructor]request-options", |g, ()| {
        Options::new(&mut g.http())
    });
    types.quick(
        "[method]request-options.connect-timeout(self)",
        |g, (this,)| g.http().connect_timeout(this),
    );
    types.quick(
        "[method]request-options.first-byte-timeout(self)",
        |g, (this,)| g.http().first_byte_timeout(this),
    );
    types.quick(
        "[method]request-options.between-bytes-timeout(self)",
        |g, (this,)| g.http().between_bytes_timeout(this),
    );
    types.quick(
        "[method]request-options.set-connect-timeout(self, duration)",
        |g, (this, nanos)| g.http().set_connect_timeout(this, nanos),
    );
    types.quick(
        "[method]request-options.set-first-byte-timeout(self, duration)",
        |g, (this, nanos)| g.http().set_first_byte_timeout(this, nanos),
    );
    types.quick(
        "[method]request-options.set-between-bytes-timeout(self, duration)",
        |g, (this, nanos)| g.http().set_between_bytes_timeout(this, nanos),
    );
}

fn link_body(types: &mut Interface) {
    types.resource::<OutgoingBody>("outgoing-body");
    types.quick(
        "[method]outgoing-body.write(self)",
        |g, (this,): (Resource<OutgoingBody>,)| match g.table.get_mut(&this)?.take_stream() {
            // As a child, so that the body cannot be finished while its stream is still open.
            Some(stream) => Ok(Ok(g.table.push_child(stream, &this)?)),
            None => Ok(Err(())),
        },
    );
    types.call(
        "[static]outgoing-body.finish(this, trailers)",
        |g, (this, trailers): (Resource<OutgoingBody>, Option<Resource<FieldMap>>)| {
            let trailers = trailers
                .map(|trailers| g.table.delete(trailers))
                .transpose()?;
            let body = g.table.delete(this)?;
            // No rule has judged the trailers, and without them the request would mean something
            // else.
            if trailers.is_some_and(|trailers| !trailers.is_empty()) {
                return Ok(Err(ErrorCode::InternalError(Some(
                    "trailers cannot be sent; use headers".to_owned(),
                ))));
            }
            Ok(body.finish())
        },
    );
}

/// A guest can build a response, though it has nowhere to send one.
fn link_response(types: &mut Interface) {
    types.resource::<HostOutgoingResponse>("outgoing-response");
    types.quick(
        "[constructor]outgoing-response(headers)",
        |g, (headers,)| Response::new(&mut g.http(), headers),
    );
    types.quick("[method]outgoing-response.headers(self)", |g, (this,)| {
        Response::headers(&mut g.http(), this)
    });
    types.quick(
        "[method]outgoing-response.status-code(self)",
        |g, (this,)| g.http().status_code(this),
    );
    types.quick(
        "[method]outgoing-response.set-status-code(self, status-code)",
        |g, (this, status)| g.http().set_status_code(this, status),
    );
    types.call(
        "[method]outgoing-response.body(self)",
        |g, (this,): (Resource<HostOutgoingResponse>,)| {
            g.open_body(&this, |response| (&response.headers, &mut response.body))
        },
    );
}

impl Gate {
    /// Makes the URL of `request`, as far as it is set, the target of this call.
    pub(super) fn about_request(&mut self, request: &Resource<HostOutgoingRequest>) -> Result<()> {
        let request = self.table.get(request)?;
        // What stands before an `@` may be a password, and stays out of the log.
        let host = request
            .authority
            .as_deref()
            .and_then(|authority| authority.rsplit('@').next());
        let path = text::shorten(request.path_with_query.as_deref().unwrap_or("/"), 2048);
        if let Some(host) = host {
            self.record.about(format!(
                "{}://{host}{path}",
                scheme_name(request.scheme.as_ref())
            ));
        }
        Ok(())
    }

    /// Gives `message` a body for the guest to write. The inner error is for a message that already
    /// has one, or whose `content-length` is not valid.
    fn open_body<T: 'static>(
        &mut self,
        message: &Resource<T>,
        parts: Parts<T>,
    ) -> Result<Result<Resource<OutgoingBody>, ()>> {
        let (headers, slot) = parts(self.table.get_mut(message)?);
        let (Ok(declared), None) = (seam::content_length(headers), &slot) else {
            return Ok(Err(()));
        };
        let (body, reader) =
            OutgoingBody::new(declared, self.http.unsent.clone(), self.control.clone());
        *slot = Some(reader.boxed_unsync());
        Ok(Ok(self.table.push(body)?))
    }
}

pub(crate) type Authority = (Resource<HostOutgoingRequest>, Option<String>);

impl Arguments for Discreet<Authority> {
    fn log(&self, keys: &[String], record: &mut CallRecord) {
        let (this, authority) = &self.0;
        (this, authority.as_deref().map(without_password)).log(keys, record);
    }
}

/// Picks the headers and the place for the body out of a request or a response.
type Parts<T> = fn(&mut T) -> (&FieldMap, &mut Option<WasiBody>);
