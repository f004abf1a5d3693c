//! The JSON of the host call in progress. It is written by hand, because a guest may make millions.

use super::{
    import::Signature,
    logged::{Arguments, Logged},
};
use crate::{audit::Payload, policy::Payloads};
use serde::Serialize;
use std::sync::Arc;

/// With `payloads = "digest"`, longer strings are logged as payloads and longer lists are cut.
const MAX_STRING_BYTES: usize = 4096;
const MAX_LIST_ITEMS: usize = 128;

pub(super) struct Record {
    json: Vec<u8>,
    payloads: Payloads,
    /// About how much more the log may take, so that no one record runs far past `limits.audit`.
    room: u64,
    has_overflowed: bool,
    phase: Phase,
    /// The path or URL that this call is about.
    target: Option<Arc<str>>,
    /// The same for each handle, by its index in the table.
    targets: Vec<Option<Arc<str>>>,
}

#[derive(PartialEq)]
enum Phase {
    Closed,
    Arguments,
    Result,
}

impl Record {
    pub(super) fn new(payloads: Payloads, room: u64) -> Self {
        Self {
            json: Vec::with_capacity(512),
            payloads,
            room,
            has_overflowed: false,
            phase: Phase::Closed,
            target: None,
            targets: Vec::new(),
        }
    }

    pub(super) fn open(&mut self, signature: &Signature, arguments: &dyn Arguments) {
        self.json.clear();
        (self.phase, self.target) = (Phase::Arguments, None);
        self.raw(&signature.opening);
        arguments.log(&signature.keys, self);
        self.raw("},\"result\":");
    }

    pub(super) fn is_open(&self) -> bool {
        self.phase != Phase::Closed
    }

    /// Returns the record's members.
    pub(super) fn close(&mut self, result: &dyn Logged) -> &[u8] {
        self.phase = Phase::Result;
        result.log(self);
        if let Some(target) = self.target.take() {
            self.raw(",\"target\":");
            self.value(&*target);
        }
        self.phase = Phase::Closed;
        self.room = self.room.saturating_sub(self.json.len() as u64);
        &self.json
    }

    /// Something was to be logged in full, and the log had no room for it.
    pub(super) fn has_overflowed(&self) -> bool {
        self.has_overflowed
    }

    /// How to log something that takes `bytes` in full.
    fn payloads_for(&mut self, bytes: usize) -> Payloads {
        if self.payloads == Payloads::Full && (self.json.len() + bytes) as u64 > self.room {
            (self.payloads, self.has_overflowed) = (Payloads::Digest, true);
        }
        self.payloads
    }

    /// Names what the call is about. Without this it is about what its first handle is.
    pub(super) fn about(&mut self, target: impl Into<Arc<str>>) {
        self.target = Some(target.into());
    }

    /// Gives a handle that the call does not return the call's target, or one of its own.
    pub(super) fn label_handle(&mut self, index: u32, target: Option<Arc<str>>) {
        let index = index as usize;
        if self.targets.len() <= index {
            self.targets.resize(index + 1, None);
        }
        self.targets[index] = target;
    }

    /// A handle among the arguments lends the call its target; one in the result takes the call's.
    pub(super) fn handle(&mut self, index: u32) {
        if self.phase == Phase::Result {
            self.label_handle(index, self.target.clone());
        } else if self.target.is_none() {
            self.target = self.targets.get(index as usize).cloned().flatten();
        }
        self.number(index.into());
    }

    pub(super) fn raw(&mut self, json: &str) {
        self.json.extend_from_slice(json.as_bytes());
    }

    pub(super) fn number(&mut self, number: u64) {
        self.raw(itoa::Buffer::new().format(number));
    }

    pub(super) fn value(&mut self, value: &(impl Serialize + ?Sized)) {
        serde_json::to_writer(&mut self.json, value).expect("plain values always serialise into memory");
    }

    pub(super) fn string(&mut self, text: &str) {
        if text.len() > MAX_STRING_BYTES { self.bytes(text.as_bytes()) } else { self.value(text) }
    }

    pub(super) fn bytes(&mut self, bytes: &[u8]) {
        let payloads = self.payloads_for(bytes.len());
        self.value(&Payload::of(bytes, payloads));
    }

    pub(super) fn list<T: Logged>(&mut self, items: &[T]) {
        self.raw("[");
        for (index, item) in items.iter().enumerate() {
            self.raw(if index == 0 { "" } else { "," });
            // Results are the host's own, and bounded.
            if index >= MAX_LIST_ITEMS
                && self.phase == Phase::Arguments
                && self.payloads_for(0) == Payloads::Digest
            {
                self.object(&[("more", &((items.len() - index) as u64))]);
                break;
            }
            item.log(self);
        }
        self.raw("]");
    }

    pub(super) fn object(&mut self, members: &[(&str, &dyn Logged)]) {
        for (index, (key, value)) in members.iter().enumerate() {
            self.raw(if index == 0 { "{\"" } else { ",\"" });
            self.raw(key);
            self.raw("\":");
            value.log(self);
        }
        self.raw("}");
    }
}
