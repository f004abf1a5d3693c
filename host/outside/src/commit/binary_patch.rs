//! Git's patch for a binary file: the whole new content and then the old, deflated, in base 85.

use aws_lc_rs::digest::{Algorithm, Context, SHA1_FOR_LEGACY_USE_ONLY, SHA256};
use flate2::{Compression, write::ZlibEncoder};
use std::{io, io::Write};

const DIGITS: &[u8; 85] =
    b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
/// Git's own line length: the most that one letter, `A` to `Z` and then `a` to `z`, can count.
const BYTES_PER_LINE: usize = 52;

/// Names of files that are only data: nothing runs one, unless other code says to.
const DATA_EXTENSIONS: &str = "7z a avi avif bin bmp br bz2 class dat db dll docx dylib eot exe feather flac gif gz h5 ico \
     jar jpeg jpg mo mov mp3 mp4 npy npz o odt ogg otf parquet pdf pickle pkl png pptx pyc so \
     sqlite sqlite3 tar tgz tif tiff ttf wasm wav webm webp whl woff woff2 xls xlsx xz zip zst";

/// Whether a reviewer loses nothing if `bytes` are not shown. A NUL alone does not tell, since most
/// languages allow any byte in a comment.
pub(super) fn is_only_data(path: &str, bytes: &[u8]) -> bool {
    let is_text = || str::from_utf8(bytes).is_ok_and(|text| text.contains(char::is_alphanumeric));
    bytes.contains(&0) && is_named_as_data(path) && !bytes.starts_with(b"#!") && !is_text()
}

pub(super) fn is_named_as_data(path: &str) -> bool {
    let extension = path
        .rsplit_once('.')
        .map(|(_, extension)| extension.to_lowercase())
        .unwrap_or_default();
    DATA_EXTENSIONS.split(' ').any(|data| data == extension)
}

/// Writes both sides, so that `git apply -R` works too. `uses_sha256` must be as in the repository
/// that the patch is for.
pub(super) fn write(
    out: &mut Vec<u8>,
    old: Option<&[u8]>,
    new: Option<&[u8]>,
    uses_sha256: bool,
) -> io::Result<()> {
    let algorithm = if uses_sha256 {
        &SHA256
    } else {
        &SHA1_FOR_LEGACY_USE_ONLY
    };
    writeln!(
        out,
        "index {}..{}\nGIT binary patch",
        object_id(old, algorithm),
        object_id(new, algorithm)
    )?;
    [new, old]
        .into_iter()
        .try_for_each(|content| write_literal(out, content.unwrap_or_default()))
}

fn write_literal(out: &mut Vec<u8>, content: &[u8]) -> io::Result<()> {
    writeln!(out, "literal {}", content.len())?;
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(content)?;
    for line in encoder.finish()?.chunks(BYTES_PER_LINE) {
        // The line's length, as a letter: A is 1 and z is 52.
        out.push(DIGITS[9 + line.len()]);
        for group in line.chunks(4) {
            let mut word = [0; 4];
            word[..group.len()].copy_from_slice(group);
            out.extend(
                (0..5).rev().map(|place| {
                    DIGITS[(u32::from_be_bytes(word) / 85u32.pow(place) % 85) as usize]
                }),
            );
        }
        out.push(b'\n');
    }
    out.push(b'\n');
    Ok(())
}

/// Git applies a binary patch only to the object that it names.
fn object_id(content: Option<&[u8]>, algorithm: &'static Algorithm) -> String {
    let Some(content) = content else {
        return "00".repeat(algorithm.output_len());
    };
    let mut id = Context::new(algorithm);
    id.update(format!("blob {}\0", content.len()).as_bytes());
    id.update(content);
    hex::encode(id.finish())
}
