//! Blanking secrets in a stream, also where they span two chunks.

use super::{BLANK, Secrets, form::MAX_SPELLING_BYTES, longest};
use bytes::Bytes;

pub(crate) struct StreamScrubber {
    secrets: Secrets,
    /// What has arrived and is not passed on yet, because a secret may start in it.
    held: Vec<u8>,
    /// How much of `held` belongs to a secret that began before it.
    blank_prefix: usize,
    /// `held` is searched again at this length, so that tiny chunks do not each cost a search of
    /// all of it.
    due: usize,
}

impl StreamScrubber {
    pub(crate) fn new(secrets: Secrets) -> Self {
        Self {
            secrets,
            held: Vec::new(),
            blank_prefix: 0,
            due: 0,
        }
    }

    /// Returns what can be passed on. That may be nothing yet.
    ///
    /// What is held back depends on the longest secret's length and on nothing else of it. If only
    /// what looks like a secret's start were held, a guest that can make a server echo could guess
    /// one byte by byte. No secret has a line break, so a stream of events or lines is never
    /// delayed.
    pub(crate) fn push(&mut self, chunk: Bytes) -> Bytes {
        let Some(longest) = longest(&self.secrets.0.read()) else {
            return chunk;
        };
        self.held.extend_from_slice(&chunk);
        let last_line = match memchr::memrchr(b'\n', &chunk) {
            Some(at) => self.held.len() - chunk.len() + at + 1,
            None if self.held.len() < self.due => return Bytes::new(),
            None => 0,
        };
        self.release(last_line.max(self.held.len().saturating_sub(longest * MAX_SPELLING_BYTES)))
    }

    /// Returns what was still held back, at the end of the stream.
    pub(crate) fn finish(&mut self) -> Bytes {
        self.release(self.held.len())
    }

    fn release(&mut self, length: usize) -> Bytes {
        // All that is held is searched, since a secret may start in what is released and end later.
        let mut found = self.secrets.find(&self.held);
        found.push(0..self.blank_prefix);
        let rest = self.held.split_off(length);
        let mut released = std::mem::replace(&mut self.held, rest);
        (self.blank_prefix, self.due) = (0, self.held.len() + self.held.len() / 4);
        for range in found.into_iter().filter(|range| range.start <= length) {
            released[range.start..range.end.min(length)].fill(BLANK);
            self.blank_prefix = self.blank_prefix.max(range.end.saturating_sub(length));
        }
        released.into()
    }
}
