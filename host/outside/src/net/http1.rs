//! The settings of every HTTP connection, to a server or to a proxy.

use hyper::client::conn::http1::Builder;

const MAX_HEADERS: usize = 512;

/// Also the most that a response's headers may take.
const READ_BUFFER_BYTES: usize = 128 << 10;

/// How answers are read, a proxy's too. RFC 9112 has a client unfold a header, and a relay drop a
/// space before its colon.
pub(super) fn http1() -> Builder {
    let mut builder = Builder::new();
    builder
        .max_buf_size(READ_BUFFER_BYTES)
        .max_headers(MAX_HEADERS)
        .allow_obsolete_multiline_headers_in_responses(true)
        .allow_spaces_after_header_name_in_responses(true);
    builder
}
