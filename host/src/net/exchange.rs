//! The account of a session's exchanges: what they cost, and the `response` record of each.

use super::failure::Failure;
use crate::{
    audit::{PayloadBuilder, Trail},
    control::{Control, Stopped},
    policy::{Limit, Payloads, units::rounded_size},
    seam::HttpFailure,
};
use parking_lot::Mutex;
use serde::Serialize;
use std::{collections::BTreeMap, net::SocketAddr, sync::Arc};

/// Each open exchange holds a socket, which is the embedder's to lose.
const MAX_OPEN: usize = 256;

pub(super) struct Ledger {
    pub(super) control: Arc<Control>,
    pub(super) trail: Arc<Trail>,
    payloads: Payloads,
    totals: Mutex<Totals>,
}

#[derive(Default)]
struct Totals {
    requests: u64,
    bytes: u64,
    open: BTreeMap<u64, ResponseRecord>,
}

/// A handle to one exchange's entry in the ledger.
#[derive(Clone)]
pub(super) struct Exchange {
    pub(super) id: u64,
    ledger: Arc<Ledger>,
}

/// Closes the exchange as abandoned, unless something has closed it before.
pub(super) struct CloseOnDrop(pub(super) Exchange);

/// Written when the exchange is over, however it ends.
#[derive(Serialize)]
pub(super) struct ResponseRecord {
    id: u64,
    url: String,
    pub(super) status: Option<u16>,
    pub(super) headers: serde_json::Value,
    pub(super) address: Option<SocketAddr>,
    pub(super) reused: bool,
    /// It was sent a second time, because a reused connection turned out to be closed.
    pub(super) repeated: bool,
    pub(super) request_body: PayloadBuilder,
    /// As the guest got it: decoded, if it had to be, and scrubbed.
    pub(super) body: PayloadBuilder,
    complete: bool,
    error: Option<String>,
    #[serde(skip)]
    pub(super) is_uploading: bool,
}

impl Ledger {
    pub(super) fn new(control: Arc<Control>, trail: Arc<Trail>, payloads: Payloads) -> Self {
        Self { control, trail, payloads, totals: Mutex::default() }
    }

    pub(super) fn open(self: &Arc<Self>, url: String) -> Result<Exchange, HttpFailure> {
        let mut totals = self.totals.lock();
        if totals.open.len() >= MAX_OPEN {
            self.trail
                .warn(format!("the guest had {MAX_OPEN} HTTP exchanges open at once, and was refused more"));
            return Err(HttpFailure::TooManyConnections);
        }
        let id = totals.requests + 1;
        self.control
            .spend(Limit::HttpRequests, id, |id| format!("the guest tried to send request number {id}"))
            .map_err(|_| HttpFailure::Terminated)?;
        let body = PayloadBuilder::new(self.payloads, self.trail.room());
        let record = ResponseRecord {
            id,
            url,
            status: None,
            headers: serde_json::Value::Null,
            address: None,
            reused: false,
            repeated: false,
            request_body: body.clone(),
            body,
            complete: false,
            error: None,
            is_uploading: false,
        };
        totals.requests = id;
        totals.open.insert(id, record);
        Ok(Exchange { id, ledger: self.clone() })
    }

    /// Closes what the guest left open.
    pub(super) fn close_all(&self) {
        let mut totals = self.totals.lock();
        for record in std::mem::take(&mut totals.open).into_values() {
            _ = self.trail.record_closing("response", &record);
        }
    }
}

impl Exchange {
    /// Counts `bytes` that are about to be passed on, in either direction.
    pub(super) fn charge(&self, bytes: usize) -> Result<(), Stopped> {
        let mut totals = self.ledger.totals.lock();
        totals.bytes += bytes as u64;
        self.ledger.control.spend(Limit::HttpBytes, totals.bytes, |total| {
            format!("the guest's HTTP traffic reached {}", rounded_size(total))
        })
    }

    /// `None` if the exchange is closed.
    pub(super) fn note<T>(&self, update: impl FnOnce(&mut ResponseRecord) -> T) -> Option<T> {
        self.ledger.totals.lock().open.get_mut(&self.id).map(update)
    }

    /// Adds `bytes` to one of the record's bodies. Nothing may pass once the record is written.
    pub(super) fn log_body(
        &self,
        body: fn(&mut ResponseRecord) -> &mut PayloadBuilder,
        bytes: &[u8],
    ) -> Result<(), Stopped> {
        let fits = self.note(|record| body(record).push(bytes)).ok_or(Stopped)?;
        if fits {
            Ok(())
        } else {
            Err(self.ledger.control.exceed(Limit::Audit, "an HTTP body is too large to log in full"))
        }
    }

    pub(super) fn end_download(&self) {
        self.close_if(|record| {
            record.complete = true;
            // A server may answer before it has read the request.
            !record.is_uploading
        });
    }

    pub(super) fn end_upload(&self) {
        self.close_if(|record| std::mem::take(&mut record.is_uploading) && record.complete);
    }

    /// Returns what the guest is told.
    pub(super) fn fail(&self, failure: Failure) -> HttpFailure {
        if failure.needs_operator {
            self.ledger.trail.warn(failure.detail.clone());
        }
        self.close_if(|record| {
            record.error = Some(failure.detail);
            true
        });
        failure.code
    }

    fn close_if(&self, is_over: impl FnOnce(&mut ResponseRecord) -> bool) {
        // Under the lock, so that the session cannot seal its log between the two steps.
        let mut totals = self.ledger.totals.lock();
        if totals.open.get_mut(&self.id).is_some_and(is_over) {
            _ = self.ledger.trail.record("response", &totals.open.remove(&self.id));
        }
    }
}

impl Drop for CloseOnDrop {
    fn drop(&mut self) {
        self.0.close_if(|record| !record.complete);
    }
}
