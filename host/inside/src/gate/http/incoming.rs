//! What comes back: responses, their bodies and their trailers.

use super::send::body_error_code;
use crate::gate::import::Interface;
use wasmtime::component::Resource;
use wasmtime_wasi_http::p2::{
    bindings::http::types::{
        ErrorCode, HostFutureIncomingResponse as FutureResponse,
        HostFutureTrailers as FutureTrailers, HostIncomingBody as Body,
        HostIncomingResponse as Response,
    },
    body::{HostFutureTrailers, HostIncomingBody},
    types::{HostFutureIncomingResponse, HostIncomingResponse},
};

// Only a server's guest is given these.
enum IncomingRequest {}
enum ResponseOutparam {}

pub(super) fn link(types: &mut Interface) {
    types.resource::<HostFutureIncomingResponse>("future-incoming-response");
    types.quick(
        "[method]future-incoming-response.subscribe(self)",
        |g, (this,)| FutureResponse::subscribe(&mut g.http(), this),
    );
    types.wait(
        "[method]future-incoming-response.get(self)",
        |g, (this,)| {
            Box::pin(async move {
                // wasmtime notices the answer only in `poll`. Without this, a guest that just calls
                // `get` in a loop would never see it.
                futures::future::poll_immediate(wasmtime_wasi::p2::Pollable::ready(
                    g.table.get_mut::<HostFutureIncomingResponse>(&this)?,
                ))
                .await;
                FutureResponse::get(&mut g.http(), this)
            })
        },
    );

    types.resource::<HostIncomingResponse>("incoming-response");
    types.quick("[method]incoming-response.status(self)", |g, (this,)| {
        g.http().status(this)
    });
    types.quick("[method]incoming-response.headers(self)", |g, (this,)| {
        g.http().headers(this)
    });
    types.quick("[method]incoming-response.consume(self)", |g, (this,)| {
        g.http().consume(this)
    });

    types.resource::<HostIncomingBody>("incoming-body");
    types.quick("[method]incoming-body.stream(self)", |g, (this,)| {
        g.http().stream(this)
    });
    types.quick("[static]incoming-body.finish(this)", |g, (this,)| {
        g.http().finish(this)
    });

    types.resource::<HostFutureTrailers>("future-trailers");
    types.quick("[method]future-trailers.subscribe(self)", |g, (this,)| {
        FutureTrailers::subscribe(&mut g.http(), this)
    });
    types.call("[method]future-trailers.get(self)", |g, (this,)| {
        FutureTrailers::get(&mut g.http(), this)
    });

    types.quick(
        "http-error-code(err)",
        |g, (error,): (Resource<wasmtime::Error>,)| {
            let error = g.table.get(&error)?;
            Ok(error
                .downcast_ref::<ErrorCode>()
                .cloned()
                .or_else(|| error.downcast_ref().map(body_error_code)))
        },
    );

    types.resource::<IncomingRequest>("incoming-request");
    types.unreachable(
        "incoming-request",
        &[
            "method",
            "path-with-query",
            "scheme",
            "authority",
            "headers",
            "consume",
        ],
    );
    types.resource::<ResponseOutparam>("response-outparam");
    types.unreachable_function("[static]response-outparam.set");
}
