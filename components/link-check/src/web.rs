//! Asking a server whether a page exists.

use crate::Verdict;
use wasip2::http::{
    outgoing_handler,
    types::{ErrorCode, Fields, Method, OutgoingRequest, Scheme},
};

/// A redirect counts as working: following it would need a grant for wherever it leads.
pub fn check(url: &str) -> Verdict {
    match status_of(url) {
        // 405 is a server that has the page, and does not answer HEAD.
        Ok(..400 | 405) => Verdict::Works,
        Ok(status) => Verdict::Broken(format!("status {status}")),
        Err(ErrorCode::HttpRequestDenied) => Verdict::Skipped("the policy does not allow it"),
        Err(error) => Verdict::Broken(error.to_string()),
    }
}

fn status_of(url: &str) -> Result<u16, ErrorCode> {
    let (scheme, rest) = url
        .split('#')
        .next()
        .and_then(|url| url.split_once("://"))
        .ok_or(ErrorCode::HttpRequestUriInvalid)?;
    let (authority, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    let request = OutgoingRequest::new(Fields::new());
    request
        .set_method(&Method::Head)
        .and(request.set_scheme(Some(if scheme == "http" {
            &Scheme::Http
        } else {
            &Scheme::Https
        })))
        .and(request.set_authority(Some(authority)))
        .and(request.set_path_with_query(Some(if path.is_empty() { "/" } else { path })))
        .map_err(|()| ErrorCode::HttpRequestUriInvalid)?;
    let response = outgoing_handler::handle(request, None)?;
    response.subscribe().block();
    Ok(response
        .get()
        .and_then(Result::ok)
        .ok_or(ErrorCode::HttpResponseIncomplete)??
        .status())
}
