//! One exchange over `wasi:http`.

use crate::{
    Error, Result, grants,
    http::{Request, Response},
};
use std::io::{self, Read};
use wasip2::{
    http::{
        outgoing_handler,
        types::{
            ErrorCode, Fields, IncomingBody, Method, OutgoingBody, OutgoingRequest, Scheme,
            http_error_code,
        },
    },
    io::streams::{InputStream, OutputStream, StreamError},
};

const CHUNK_BYTES: usize = 64 << 10;

/// The stream has to be dropped before the body, and fields are dropped in order.
struct Download {
    stream: InputStream,
    _body: IncomingBody,
}

pub(crate) fn send(mut request: Request) -> Result<Response> {
    let target = format!("{} {}", request.method, request.url);
    let failed = |code: ErrorCode| match code {
        ErrorCode::HttpRequestDenied => grants::new_denial().map_or_else(
            || Error::denied(&target, "no rule covers it"),
            Error::Denied,
        ),
        code => Error::Failed(format!("{target} failed: {}", describe(&code))),
    };
    let outgoing = build(&request)
        .map_err(|problem| Error::Failed(format!("cannot send {target}: {problem}")))?;
    let body = request
        .body
        .take()
        .map(|reader| (reader, outgoing.body().expect("a new request has a body")));
    // First, or a body that is larger than the host's buffer would wait for ever.
    let pending = outgoing_handler::handle(outgoing, None).map_err(failed)?;
    if let Some((reader, body)) = body {
        upload(reader, body)?;
    }
    pending.subscribe().block();
    let response = pending
        .get()
        .and_then(Result::ok)
        .expect("the response is ready")
        .map_err(failed)?;

    let headers = response
        .headers()
        .entries()
        .into_iter()
        .map(|(name, value)| (name, String::from_utf8_lossy(&value).into_owned()))
        .collect();
    let body = response.consume().expect("a new response has a body");
    let download = Download {
        stream: body.stream().expect("a new body has a stream"),
        _body: body,
    };
    Ok(Response {
        status: response.status(),
        headers,
        body: Box::new(io::BufReader::with_capacity(CHUNK_BYTES, download)),
    })
}

fn build(request: &Request) -> Result<OutgoingRequest, String> {
    let url: http::Uri = request
        .url
        .parse()
        .map_err(|cause| format!("the URL has an {cause}"))?;
    let scheme = match url.scheme_str() {
        Some("https") => Scheme::Https,
        Some("http") => Scheme::Http,
        _ => return Err("the URL must start with https:// or http://".to_owned()),
    };
    let fields = Fields::new();
    // Some APIs refuse a request that has none.
    let agent = (!request.has_header("user-agent"))
        .then(|| ("user-agent".to_owned(), "wasmhost-guest".to_owned()));
    for (name, value) in request.headers.iter().chain(&agent) {
        fields
            .append(name, value.as_bytes())
            .map_err(|_| format!("the header `{name}` is not valid, or is the host's to set"))?;
    }
    let outgoing = OutgoingRequest::new(fields);
    let path = format!(
        "{}{}{}",
        url.path(),
        if url.query().is_some() { "?" } else { "" },
        url.query().unwrap_or_default()
    );
    outgoing
        .set_method(&Method::Other(request.method.clone()))
        .and(outgoing.set_scheme(Some(&scheme)))
        .and(outgoing.set_authority(url.authority().map(|authority| authority.as_str())))
        .and(outgoing.set_path_with_query(Some(&path)))
        .map_err(|()| "the method or the URL is not valid".to_owned())?;
    Ok(outgoing)
}

/// Fails only if `reader` does. If the host stops taking the body, the response says why.
fn upload(mut reader: Box<dyn Read>, body: OutgoingBody) -> io::Result<()> {
    let (stream, mut chunk) = (
        body.write().expect("a new body has a stream"),
        vec![0; CHUNK_BYTES],
    );
    loop {
        match reader.read(&mut chunk)? {
            0 => break,
            length if write_all(&stream, &chunk[..length]).is_err() => return Ok(()),
            _ => {}
        }
    }
    drop(stream);
    _ = OutgoingBody::finish(body, None);
    Ok(())
}

/// `blocking-write-and-flush` takes only 4 KiB at a time, and each call is a record in the log.
fn write_all(stream: &OutputStream, mut bytes: &[u8]) -> Result<(), StreamError> {
    while !bytes.is_empty() {
        match (stream.check_write()? as usize).min(bytes.len()) {
            0 => stream.subscribe().block(),
            room => stream.write(bytes.split_off(..room).unwrap_or_default())?,
        }
    }
    Ok(())
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while !buffer.is_empty() {
            match self.stream.blocking_read(buffer.len() as u64) {
                Ok(chunk) if chunk.is_empty() => {}
                Ok(chunk) => return chunk.as_slice().read(buffer),
                Err(StreamError::Closed) => break,
                Err(StreamError::LastOperationFailed(error)) => {
                    let why = http_error_code(&error)
                        .map_or_else(|| error.to_debug_string(), |code| describe(&code));
                    return Err(io::Error::other(format!("the response broke off: {why}")));
                }
            }
        }
        Ok(0)
    }
}

fn describe(code: &ErrorCode) -> String {
    let words = match code {
        ErrorCode::DnsError(_) => "the name does not resolve",
        ErrorCode::ConnectionRefused => "the connection was refused",
        ErrorCode::ConnectionTimeout | ErrorCode::ConnectionReadTimeout => {
            "the server took too long"
        }
        ErrorCode::TlsCertificateError => "the server's certificate is not trusted",
        ErrorCode::ConnectionTerminated | ErrorCode::HttpResponseIncomplete => {
            "the connection closed early"
        }
        other => return format!("{other:?}").replace("ErrorCode::", ""),
    };
    words.to_owned()
}
