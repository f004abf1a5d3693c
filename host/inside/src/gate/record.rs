//! The JSON of the host call in progress. It is written by hand, because a guest may make millions.

use serde::Serialize;
use std::sync::Arc;
use wasmhost_policy::Payloads;
use wasmhost_protocol::record::Payload;

/// A longer string is logged as a payload.
const MAX_STRING_BYTES: usize = 4096;
/// With `payloads = "digest"`, a longer list among the arguments is cut.
const MAX_LIST_ITEMS: usize = 128;

/// One buffer serves all of a session's calls, since a guest makes only one at a time.
pub(super) struct CallRecord {
    json: Vec<u8>,
    /// How much of `json` is the call's name and its arguments.
    opening_bytes: usize,
    payloads: Payloads,
    /// About how much more the log may take, so that no one record runs far past `limits.audit`.
    room: u64,
    has_overflowed: bool,
    phase: Phase,
    /// The path or URL that this call is about.
    target: Option<Arc<str>>,
    /// What the handle in its result is about, where that is not its own target.
    leads_to: Option<Arc<str>>,
    /// The same for each handle, by its index in the table.
    targets: Vec<Option<Arc<str>>>,
}

#[derive(PartialEq)]
enum Phase {
    Closed,
    Arguments,
    Result,
}

impl CallRecord {
    pub(super) fn new(payloads: Payloads, room: u64) -> Self {
        Self {
            json: Vec::with_capacity(512),
            opening_bytes: 0,
            payloads,
            room,
            has_overflowed: false,
            phase: Phase::Closed,
            target: None,
            leads_to: None,
            targets: Vec::new(),
        }
    }

    /// Starts a record. The arguments are written at once, because the call consumes them.
    pub(super) fn open(&mut self, signature: &Signature, arguments: &dyn Arguments) {
        self.json.clear();
        (self.phase, self.target, self.leads_to) = (Phase::Arguments, None, None);
        self.raw(&signature.opening);
        arguments.log(&signature.keys, self);
        self.opening_bytes = self.json.len() + 1;
        self.raw("},\"result\":");
    }

    /// The name and the arguments of the latest call.
    pub(super) fn opening(&self) -> &[u8] {
        &self.json[..self.opening_bytes]
    }

    /// For a call that a recording answers, and that so never reaches the host.
    pub(super) fn abandon(&mut self) {
        self.phase = Phase::Closed;
    }

    pub(super) fn target_of(&self, index: u32) -> Option<&str> {
        self.targets.get(index as usize)?.as_deref()
    }

    /// The most handles that the guest has held at once. A freed index is used again first.
    pub(super) fn most_handles(&self) -> usize {
        self.targets.len()
    }

    /// Whether a call has begun and has no result yet.
    pub(super) fn is_open(&self) -> bool {
        self.phase != Phase::Closed
    }

    /// Adds the result, and returns the record's members without the braces around them.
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

    /// How to log something that takes `bytes` in full. If that does not fit, it falls back to a
    /// digest, so that the call is still on record when the gate stops the session for it.
    fn payloads_for(&mut self, bytes: usize) -> Payloads {
        if self.payloads == Payloads::Full && (self.json.len() + bytes) as u64 > self.room {
            (self.payloads, self.has_overflowed) = (Payloads::Digest, true);
        }
        self.payloads
    }

    /// Names what the call is about. Without this, the call takes the target of the first handle
    /// among its arguments that has one.
    pub(super) fn about(&mut self, target: impl Into<Arc<str>>) {
        self.target = Some(target.into());
    }

    pub(super) fn leads_to(&mut self, target: impl Into<Arc<str>>) {
        self.leads_to = Some(target.into());
    }

    /// Sets the target that later calls on this handle are about. `None` clears what an earlier
    /// handle with the same index left.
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
            self.label_handle(
                index,
                self.leads_to.as_ref().or(self.target.as_ref()).cloned(),
            );
        } else if self.target.is_none() {
            self.target = self.targets.get(index as usize).cloned().flatten();
        }
        self.number(index.into());
    }

    /// Appends `json` unescaped, so it must never be text that the guest chose.
    pub(super) fn raw(&mut self, json: &str) {
        self.json.extend_from_slice(json.as_bytes());
    }

    pub(super) fn number(&mut self, number: u64) {
        self.raw(itoa::Buffer::new().format(number));
    }

    /// Escapes `value`, but does not bound it. Text of the guest's goes through `string`.
    pub(super) fn value(&mut self, value: &(impl Serialize + ?Sized)) {
        serde_json::to_writer(&mut self.json, value)
            .expect("plain values always serialise into memory");
    }

    pub(super) fn string(&mut self, text: &str) {
        if text.len() > MAX_STRING_BYTES {
            self.bytes(text.as_bytes())
        } else {
            self.value(text)
        }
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

    /// There must be at least one member, and the keys are not escaped.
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

/// The parts of a function's record that never change, already as JSON.
pub(super) struct Signature {
    /// `"call":"…","args":{`
    pub(super) opening: String,
    /// `"self":`, `,"length":`, …
    pub(super) keys: Vec<String>,
}

/// A value that can be written into a call's record, as exactly one JSON value.
pub(super) trait Logged {
    fn log(&self, record: &mut CallRecord);

    /// Lets `list<u8>` be a payload where every other list is an array.
    fn log_list(items: &[Self], record: &mut CallRecord)
    where
        Self: Sized,
    {
        record.list(items);
    }
}

/// A function's parameters.
pub(super) trait Arguments {
    fn log(&self, keys: &[String], record: &mut CallRecord);
}
