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
    pub(super) fn new(payloads: Payloads) -> Self {
        Self {
            json: Vec::with_capacity(512),
            payloads,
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
        &self.json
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
        self.value(&Payload::of(bytes, self.payloads));
    }

    pub(super) fn list<T: Logged>(&mut self, items: &[T]) {
        // Each handle in a result has to pass through `handle`.
        let is_cut =
            items.len() > MAX_LIST_ITEMS && self.payloads == Payloads::Digest && self.phase != Phase::Result;
        if is_cut {
            self.raw("{\"len\":");
            self.number(items.len() as u64);
            self.raw(",\"first\":");
        }
        self.raw("[");
        for (index, item) in items.iter().take(if is_cut { MAX_LIST_ITEMS } else { usize::MAX }).enumerate() {
            self.raw(if index == 0 { "" } else { "," });
            item.log(self);
        }
        self.raw(if is_cut { "]}" } else { "]" });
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
