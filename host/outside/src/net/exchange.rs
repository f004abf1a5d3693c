//! The account of a session's exchanges: what they cost, and the `response` record of each.

use super::failure::Failure;
use crate::audit::{Author, Recorder};
use parking_lot::Mutex;
use std::{collections::BTreeMap, net::SocketAddr, sync::Arc};
use wasmhost_policy::{Limit, Payloads, units::rounded_size};
use wasmhost_protocol::{
    control::{Control, Stopped},
    record,
    record::{HeaderPairs, PayloadBuilder, Record},
    seam::HttpFailure,
};

/// Each open exchange holds a socket, and descriptors are shared with the whole embedding process.
const MAX_OPEN: usize = 256;

pub(super) struct Exchanges {
    pub(super) control: Arc<Control>,
    pub(super) recorder: Arc<Recorder>,
    payloads: Payloads,
    totals: Mutex<Totals>,
}

#[derive(Default)]
struct Totals {
    requests: u64,
    bytes: u64,
    open: BTreeMap<u64, Progress>,
}

/// A handle to one of the session's [`Exchanges`].
#[derive(Clone)]
pub(super) struct Exchange {
    pub(super) id: u64,
    exchanges: Arc<Exchanges>,
}

/// Closes the exchange as abandoned, unless something has closed it before.
pub(super) struct CloseOnDrop(pub(super) Exchange);

/// What is known of an exchange so far. It becomes a `response` record when that is over, however
/// it ends.
pub(super) struct Progress {
    author: Author,
    id: u64,
    url: String,
    pub(super) status: Option<u16>,
    pub(super) headers: Option<HeaderPairs>,
    pub(super) address: Option<SocketAddr>,
    /// Whether it went over a connection that an earlier request had opened.
    pub(super) reused: bool,
    /// Whether it was sent a second time, because that connection turned out to be closed.
    pub(super) repeated: bool,
    pub(super) request_body: PayloadBuilder,
    pub(super) body: PayloadBuilder,
    /// Whether the response arrived to its end.
    complete: bool,
    error: Option<String>,
    pub(super) is_uploading: bool,
}

impl From<Progress> for Record {
    fn from(progress: Progress) -> Self {
        let Progress {
            author: _,
            id,
            url,
            status,
            headers,
            address,
            reused,
            repeated,
            request_body,
            body,
            complete,
            error,
            is_uploading: _,
        } = progress;
        Self::Response(Box::new(record::Response {
            id,
            url,
            status,
            headers,
            address: address.map(|address| address.to_string()),
            reused,
            repeated,
            request_body: request_body.finish(),
            body: body.finish(),
            complete,
            error,
        }))
    }
}

impl Exchanges {
    pub(super) fn new(control: Arc<Control>, recorder: Arc<Recorder>, payloads: Payloads) -> Self {
        Self {
            control,
            recorder,
            payloads,
            totals: Mutex::default(),
        }
    }

    /// Counts a request against `limits.http_requests`, and starts its `response` record.
    pub(super) fn open(self: &Arc<Self>, url: String) -> Result<Exchange, HttpFailure> {
        let mut totals = self.totals.lock();
        if totals.open.len() >= MAX_OPEN {
            self.recorder.warn(format!(
                "the guest had {MAX_OPEN} HTTP exchanges open at once, and was refused more"
            ));
            return Err(HttpFailure::TooManyConnections);
        }
        let id = totals.requests + 1;
        self.control
            .spend(Limit::HttpRequests, id, |id| {
                format!("the guest tried to send request number {id}")
            })
            .map_err(|_| HttpFailure::Terminated)?;
        let body = PayloadBuilder::new(self.payloads, self.recorder.room());
        let record = Progress {
            author: Author::current(),
            id,
            url,
            status: None,
            headers: None,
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
        Ok(Exchange {
            id,
            exchanges: self.clone(),
        })
    }

    /// Counts `bytes` that are about to be passed on, in either direction.
    pub(super) fn charge(&self, bytes: usize) -> Result<(), Stopped> {
        let mut totals = self.totals.lock();
        totals.bytes += bytes as u64;
        self.control.spend(Limit::HttpBytes, totals.bytes, |total| {
            format!("the guest's HTTP traffic reached {}", rounded_size(total))
        })
    }

    /// Closes what the guest left open.
    pub(super) fn close_all(&self) {
        let mut totals = self.totals.lock();
        for record in std::mem::take(&mut totals.open).into_values() {
            _ = record
                .author
                .does(|| self.recorder.record_closing(record.into()));
        }
    }
}

impl Exchange {
    pub(super) fn charge(&self, bytes: usize) -> Result<(), Stopped> {
        self.exchanges.charge(bytes)
    }

    /// `None` if the exchange is closed.
    pub(super) fn note<T>(&self, update: impl FnOnce(&mut Progress) -> T) -> Option<T> {
        self.exchanges
            .totals
            .lock()
            .open
            .get_mut(&self.id)
            .map(update)
    }

    /// Adds `bytes` to one of the record's bodies. Nothing may pass once the record is written.
    pub(super) fn log_body(
        &self,
        body: fn(&mut Progress) -> &mut PayloadBuilder,
        bytes: &[u8],
    ) -> Result<(), Stopped> {
        let fits = self
            .note(|record| body(record).push(bytes))
            .ok_or(Stopped)?;
        if fits {
            Ok(())
        } else {
            Err(self
                .exchanges
                .control
                .exceed(Limit::Audit, "an HTTP body is too large to log in full"))
        }
    }

    /// Notes that the response is whole. The record is written once the upload has ended too.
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

    /// Closes the exchange with `failure` in its record. Returns the bare code, which is all that
    /// the guest is told.
    pub(super) fn fail(&self, failure: Failure) -> HttpFailure {
        if failure.needs_operator {
            self.exchanges.recorder.warn(failure.detail.clone());
        }
        self.close_if(|record| {
            record.error = Some(failure.detail);
            true
        });
        failure.code
    }

    fn close_if(&self, is_over: impl FnOnce(&mut Progress) -> bool) {
        // The record is written under the lock, so that the session cannot seal its log after the
        // exchange has left `open` and before it is recorded.
        let mut totals = self.exchanges.totals.lock();
        if totals.open.get_mut(&self.id).is_some_and(is_over)
            && let Some(progress) = totals.open.remove(&self.id)
        {
            _ = progress
                .author
                .does(|| self.exchanges.recorder.record(progress.into()));
        }
    }
}

impl Drop for CloseOnDrop {
    fn drop(&mut self) {
        // An exchange with a whole response is left for the end of its upload to close.
        self.0.close_if(|record| !record.complete);
    }
}
