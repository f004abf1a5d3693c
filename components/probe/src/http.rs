//! The step `http METHOD URL [OPTION…]`. It prints the status and body, or `error: CODE`.
//!
//! Options: `NAME:VALUE` adds a header; `before=N` and `after=N` write a body of N bytes before or
//! after `handle`; `headers` prints the response's headers; `size` prints the body's length in its
//! place; `late=PATH` reads that file after `handle`, and sends it; `text=TEXT` sends that;
//! `follow` follows a redirect; `forget` drops the request without waiting; `trailer` ends the body
//! with one.

use crate::number;
use std::io::Write;
use wasip2::{
    http::{
        outgoing_handler,
        types::{
            ErrorCode, Fields, IncomingResponse, Method, OutgoingBody, OutgoingRequest, Scheme,
            http_error_code,
        },
    },
    io::streams::StreamError,
};

pub fn send(method: &str, url: &str, options: &[&str]) {
    if let Err(code) = exchange(method, url, options) {
        println!(
            "error: {}",
            format!("{code:?}").trim_start_matches("ErrorCode::")
        );
    }
}

fn exchange(method: &str, url: &str, options: &[&str]) -> Result<(), ErrorCode> {
    let value = |key: &str| options.iter().find_map(|option| option.strip_prefix(key));
    let request = build(method, url, options);
    let mut body = Some(request.body().unwrap());
    if options.contains(&"trailer") {
        let trailers = Fields::from_list(&[("x-checksum".to_owned(), b"0".to_vec())]).unwrap();
        OutgoingBody::finish(body.take().unwrap(), Some(trailers))?;
    } else if value("after=").is_none() && value("late=").is_none() {
        write_body(
            body.take().unwrap(),
            &value("text=").map_or_else(|| numbered(value("before=").unwrap_or("0")), Vec::from),
        );
    }
    let pending = outgoing_handler::handle(request, None)?;
    if let Some(body) = body {
        write_body(
            body,
            &value("late=").map_or_else(
                || numbered(value("after=").unwrap()),
                |path| std::fs::read(path).unwrap(),
            ),
        );
    }
    if options.contains(&"forget") {
        return Ok(());
    }
    pending.subscribe().block();
    let response = pending.get().unwrap().unwrap()?;
    if let (true, Some(location)) = (
        options.contains(&"follow"),
        response.headers().get("location").first(),
    ) {
        return exchange(method, &String::from_utf8_lossy(location), &[]);
    }
    for (name, value) in response
        .headers()
        .entries()
        .iter()
        .filter(|_| options.contains(&"headers"))
    {
        println!("{name}: {}", String::from_utf8_lossy(value));
    }
    let body = read_body(&response)?;
    let shown = if options.contains(&"size") {
        body.len().to_string().into()
    } else {
        String::from_utf8_lossy(&body)
    };
    println!("{} {shown}", response.status());
    Ok(())
}

fn build(method: &str, url: &str, options: &[&str]) -> OutgoingRequest {
    let headers = Fields::new();
    for (name, value) in options.iter().filter_map(|option| option.split_once(':')) {
        headers.append(name, value.as_bytes()).unwrap();
    }
    let (scheme, rest) = url.split_once("://").unwrap();
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let request = OutgoingRequest::new(headers);
    request
        .set_method(&Method::Other(method.to_owned()))
        .unwrap();
    request
        .set_scheme(Some(&Scheme::Other(scheme.to_owned())))
        .unwrap();
    request.set_authority(Some(authority)).unwrap();
    request
        .set_path_with_query(Some(path).filter(|path| !path.is_empty()))
        .unwrap();
    request
}

/// Byte `n` of a body is `n % 251`, so a server can check that each one arrived in its place.
fn numbered(length: &str) -> Vec<u8> {
    (0..number(length))
        .map(|index| (index % 251) as u8)
        .collect()
}

fn write_body(body: OutgoingBody, bytes: &[u8]) {
    // If this fails, the response says why.
    if body.write().unwrap().write_all(bytes).is_ok() {
        _ = OutgoingBody::finish(body, None);
    }
}

fn read_body(response: &IncomingResponse) -> Result<Vec<u8>, ErrorCode> {
    let body = response.consume().unwrap();
    let (stream, mut bytes) = (body.stream().unwrap(), Vec::new());
    loop {
        match stream.blocking_read(1 << 16) {
            Ok(chunk) => bytes.extend(chunk),
            Err(StreamError::Closed) => return Ok(bytes),
            Err(StreamError::LastOperationFailed(error)) => {
                return Err(http_error_code(&error).unwrap());
            }
        }
    }
}
