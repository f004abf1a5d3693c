//! A figure or a table that a guest has displayed.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};
use wasmhost_policy::text::shorten;

/// Each type with its file's extension, and the bytes that it starts with. None can hold a script, as
/// HTML and SVG can.
const TYPES: [(&str, &str, &[u8]); 3] = [
    ("image/png", "png", b"\x89PNG\r\n\x1a\n"),
    ("image/jpeg", "jpg", b"\xff\xd8\xff"),
    ("text/csv", "csv", b""),
];

/// A figure or a table that a guest has displayed. In JSON, an image's `data` is base64.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "Encoded", try_from = "Encoded")]
#[non_exhaustive]
pub struct Output {
    /// `image/png`, `image/jpeg`, or `text/csv` for a table.
    pub mime: String,
    /// The guest chose it. Text is UTF-8, and an image is only known to start as its type does.
    pub data: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Encoded {
    pub(crate) mime: String,
    pub(crate) data: String,
}

impl Output {
    /// The error is for the guest.
    pub(crate) fn new(mime: String, data: Vec<u8>) -> Result<Self, String> {
        let Some((.., start)) = TYPES.iter().find(|(known, ..)| *known == mime) else {
            let known = TYPES.map(|(mime, ..)| mime).join(", ");
            return Err(format!("{:?} is not one of {known}", shorten(&mime, 64)));
        };
        let output = Self { mime, data };
        if output.data.starts_with(start)
            && (output.is_image() || str::from_utf8(&output.data).is_ok())
        {
            return Ok(output);
        }
        Err(format!("the data is not {}", output.mime))
    }

    /// Whether it is an image, and not text.
    pub fn is_image(&self) -> bool {
        self.mime.starts_with("image/")
    }

    #[cfg(feature = "cli")]
    pub(crate) fn extension(&self) -> &'static str {
        let known = TYPES.iter().find(|(mime, ..)| *mime == self.mime);
        known.map_or("bin", |(_, extension, _)| extension)
    }
}

impl From<Output> for Encoded {
    fn from(output: Output) -> Self {
        Self {
            data: match output.is_image() {
                true => BASE64_STANDARD.encode(&output.data),
                false => String::from_utf8_lossy(&output.data).into_owned(),
            },
            mime: output.mime,
        }
    }
}

impl TryFrom<Encoded> for Output {
    type Error = base64::DecodeError;

    fn try_from(Encoded { mime, data }: Encoded) -> Result<Self, Self::Error> {
        let mut output = Self {
            mime,
            data: data.into_bytes(),
        };
        if output.is_image() {
            output.data = BASE64_STANDARD.decode(&output.data)?;
        }
        Ok(output)
    }
}

impl std::fmt::Debug for Output {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Output({}, {} bytes)", self.mime, self.data.len())
    }
}
