//! Undoing a response's compression, so that a secret in it can be found.

use super::failure::Failure;
use bytes::{Buf, Bytes};
use flate2::write::{DeflateDecoder, MultiGzDecoder, ZlibDecoder};
use http::{HeaderMap, header};
use std::{io, io::Write};
use wasmhost_protocol::seam::HttpFailure;

/// Deflate expands a thousandfold at most, so this bounds what one step puts out.
const STEP_BYTES: usize = 1024;

/// Labels that leave the bytes as they are, including those that servers send by mistake.
const NO_CODING: [&str; 8] = [
    "", "identity", "chunked", "none", "utf-8", "utf8", "binary", "8bit",
];

pub(super) enum Decoder {
    Gzip(Box<MultiGzDecoder<Vec<u8>>>),
    /// `deflate` should mean zlib, but servers also send a bare stream. Its first two bytes tell,
    /// and gather here.
    Deflate(Vec<u8>),
    Zlib(Box<ZlibDecoder<Vec<u8>>>),
    Bare(Box<DeflateDecoder<Vec<u8>>>),
}

impl Decoder {
    /// The decoder that these headers call for, if any. They then describe the decoded body.
    pub(super) fn take_from(headers: &mut HeaderMap) -> Result<Option<Self>, Failure> {
        let values = [header::CONTENT_ENCODING, header::TRANSFER_ENCODING]
            .into_iter()
            .flat_map(|name| headers.get_all(name));
        let listed = values
            .map(|value| String::from_utf8_lossy(value.as_bytes()).to_ascii_lowercase())
            .collect::<Vec<_>>()
            .join(",");
        let codings: Vec<&str> = listed
            .split(',')
            .map(str::trim)
            .filter(|coding| !NO_CODING.contains(coding))
            .collect();
        let decoder = match codings[..] {
            [] => return Ok(None),
            ["gzip" | "x-gzip"] => Self::Gzip(Box::new(MultiGzDecoder::new(Vec::new()))),
            ["deflate"] => Self::Deflate(Vec::new()),
            _ => {
                let detail = "a response was withheld: it came in an encoding that was not asked \
                              for, so it cannot be checked for tokens";
                return Err(Failure::new(HttpFailure::ContentCoding, detail).for_operator());
            }
        };
        headers.remove(header::CONTENT_ENCODING);
        headers.remove(header::CONTENT_LENGTH);
        Ok(Some(decoder))
    }

    /// Decodes a little from the front of `input`.
    pub(super) fn step(&mut self, input: &mut Bytes) -> Result<Bytes, Failure> {
        let piece = input.copy_to_bytes(input.len().min(STEP_BYTES));
        let writer: &mut dyn Write = match self {
            Self::Gzip(decoder) => decoder,
            Self::Zlib(decoder) => decoder,
            Self::Bare(decoder) => decoder,
            Self::Deflate(start) => {
                start.extend_from_slice(&piece);
                let [method, flags, ..] = start[..] else {
                    return Ok(Bytes::new());
                };
                // Those first bytes go back, for the chosen decoder to read.
                *input = [start, &input[..]].concat().into();
                // A zlib header names deflate, and is a multiple of 31 (RFC 1950, section 2.2).
                let is_zlib =
                    method & 0x8f == 8 && u16::from_be_bytes([method, flags]).is_multiple_of(31);
                *self = if is_zlib {
                    Self::Zlib(Box::new(ZlibDecoder::new(Vec::new())))
                } else {
                    Self::Bare(Box::new(DeflateDecoder::new(Vec::new())))
                };
                return Ok(Bytes::new());
            }
        };
        let written = writer.write_all(&piece).and_then(|()| writer.flush());
        self.output(written)
    }

    pub(super) fn finish(mut self) -> Result<Bytes, Failure> {
        let finished = match &mut self {
            Self::Gzip(decoder) => decoder.try_finish(),
            Self::Zlib(decoder) => decoder.try_finish(),
            Self::Bare(decoder) => decoder.try_finish(),
            Self::Deflate(_) => Err(io::ErrorKind::UnexpectedEof.into()),
        };
        self.output(finished)
    }

    fn output(&mut self, result: io::Result<()>) -> Result<Bytes, Failure> {
        result.map_err(|cause| {
            Failure::new(
                HttpFailure::ContentCoding,
                format!("the response cannot be decompressed: {cause}"),
            )
        })?;
        let output = match self {
            Self::Gzip(decoder) => decoder.get_mut(),
            Self::Zlib(decoder) => decoder.get_mut(),
            Self::Bare(decoder) => decoder.get_mut(),
            Self::Deflate(_) => return Ok(Bytes::new()),
        };
        Ok(std::mem::take(output).into())
    }
}
