//! The way to an identity provider.

use bytes::Bytes;
use futures::future::BoxFuture;
use http::{Request, Response};
use wasmhost_policy::Endpoint;

/// Sends a request of the host's own, which carries no session's token and is in no log.
pub trait Courier: Send + Sync {
    /// `url` takes the place of the request's own. No redirect is followed.
    fn deliver<'a>(
        &'a self,
        url: &'a Endpoint,
        request: Request<Bytes>,
    ) -> BoxFuture<'a, Result<Response<Bytes>, String>>;
}
