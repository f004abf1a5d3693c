//! The lines of git's protocol, each of which starts with its length.

use anyhow::{Context, Result, bail};
use bstr::ByteSlice;

pub const FLUSH: &str = "0000";
const LENGTH_BYTES: usize = 4;

pub fn line(text: &str) -> String {
    format!("{:04x}{text}\n", text.len() + LENGTH_BYTES + 1)
}

/// `None` is a flush, or the end.
pub fn take<'a>(rest: &mut &'a [u8]) -> Result<Option<&'a [u8]>> {
    let Some(length) = rest.split_off(..LENGTH_BYTES) else {
        return Ok(None);
    };
    let length = usize::from_str_radix(&length.to_str_lossy(), 16).ok();
    let Some(length) = length
        .context("the server does not speak git's smart protocol")?
        .checked_sub(LENGTH_BYTES)
    else {
        return Ok(None);
    };
    let packet = rest
        .split_off(..length)
        .context("the remote end hung up unexpectedly")?;
    if let Some(message) = packet.strip_prefix(b"ERR ") {
        bail!("remote error: {}", message.trim_ascii_end().as_bstr());
    }
    Ok(Some(packet))
}

/// The lines up to the next flush.
pub fn section(rest: &mut &[u8]) -> Result<Vec<String>> {
    let mut lines = Vec::new();
    while let Some(packet) = take(rest)? {
        lines.push(packet.to_str_lossy().trim_end_matches('\n').to_owned());
    }
    Ok(lines)
}

/// Shows the server's messages, and keeps only the data. It works in place, since a pack can be large.
pub fn data_of(mut answer: Vec<u8>, mut next: usize) -> Result<Vec<u8>> {
    let (mut kept, mut messages) = (0, Vec::new());
    while let Some(packet) = take(&mut &answer[next..])? {
        let end = next + LENGTH_BYTES + packet.len();
        match packet.split_first() {
            Some((1, data)) => {
                let start = end - data.len();
                answer.copy_within(start..end, kept);
                kept += end - start;
            }
            Some((2, message)) => messages.extend_from_slice(message),
            Some((3, message)) => bail!("remote: {}", message.trim_ascii_end().as_bstr()),
            // An acknowledgement.
            _ => {}
        }
        next = end;
    }
    messages
        .lines()
        .for_each(|line| warn!("remote: {}", line.as_bstr()));
    answer.truncate(kept);
    Ok(answer)
}
