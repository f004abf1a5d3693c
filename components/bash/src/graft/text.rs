//! Bytes that are not UTF-8, in bashkit's strings. Each is carried as one of Unicode's last 128 code points, which
//! are for private use, and becomes itself again when it is written.

use std::borrow::Cow;

const BASE: u32 = 0x10_FF00;

pub fn to_text(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(
            chunk
                .invalid()
                .iter()
                .filter_map(|byte| char::from_u32(BASE + u32::from(*byte))),
        );
    }
    text
}

pub fn to_bytes(text: &[u8]) -> Cow<'_, [u8]> {
    if !text.contains(&0xF4) {
        return text.into();
    }
    let (mut bytes, mut rest) = (Vec::with_capacity(text.len()), text);
    loop {
        let byte;
        (byte, rest) = match rest {
            [0xF4, 0x8F, high @ (0xBE | 0xBF), low, rest @ ..] => (high << 6 | low & 0x3F, rest),
            [byte, rest @ ..] => (*byte, rest),
            [] => return bytes.into(),
        };
        bytes.push(byte);
    }
}
