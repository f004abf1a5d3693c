//! Git's patch for a binary file: the whole new content, deflated, in base 85.

use aws_lc_rs::digest::{Context, SHA1_FOR_LEGACY_USE_ONLY};
use flate2::{Compression, write::ZlibEncoder};
use std::io::{self, Write};

const DIGITS: &[u8; 85] =
    b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
const BYTES_PER_LINE: usize = 52;

pub(super) fn write(out: &mut Vec<u8>, old: Option<&[u8]>, new: Option<&[u8]>) -> io::Result<()> {
    let content = new.unwrap_or_default();
    writeln!(
        out,
        "index {}..{}\nGIT binary patch\nliteral {}",
        object_id(old),
        object_id(new),
        content.len()
    )?;
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(content)?;
    for line in encoder.finish()?.chunks(BYTES_PER_LINE) {
        // The line's length, as a letter: A is 1 and z is 52.
        out.push(DIGITS[9 + line.len()]);
        for group in line.chunks(4) {
            let mut word = [0; 4];
            word[..group.len()].copy_from_slice(group);
            out.extend(
                (0..5).rev().map(|place| DIGITS[(u32::from_be_bytes(word) / 85u32.pow(place) % 85) as usize]),
            );
        }
        out.push(b'\n');
    }
    out.push(b'\n');
    Ok(())
}

/// Git applies a binary patch only to the object that it names.
fn object_id(content: Option<&[u8]>) -> String {
    let Some(content) = content else { return "0".repeat(40) };
    let mut id = Context::new(&SHA1_FOR_LEGACY_USE_ONLY);
    id.update(format!("blob {}\0", content.len()).as_bytes());
    id.update(content);
    hex::encode(id.finish())
}
