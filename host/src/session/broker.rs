//! The outside of one session, as the inside sees it.

use super::{stdin::Source, stdout::OutputQueue};
use crate::{
    Denial,
    audit::Trail,
    control::{Control, Stop, Stopped},
    error::describe_io,
    net::Client,
    policy::{Limit, units::rounded_size},
    seam::{HttpFailure, Output, Outside, Request, Response},
};
use bytes::Bytes;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use std::{
    sync::Arc,
    task::{Context, Poll},
};

pub(super) struct Broker {
    pub(super) control: Arc<Control>,
    pub(super) trail: Arc<Trail>,
    pub(super) stdin: Mutex<Source>,
    pub(super) output: OutputQueue,
    pub(super) client: Arc<Client>,
}

impl Outside for Broker {
    fn record_call(&self, ns: u64, fields: &[u8]) -> Result<(), Stopped> {
        self.trail.record_call(ns, fields)
    }

    fn record_denial(&self, denial: Denial) {
        self.trail.deny(denial);
    }

    fn poll_input(&self, cx: &mut Context<'_>) -> Poll<Option<Bytes>> {
        self.stdin.lock().poll_read(cx).map(|read| {
            // The guest would take a failed read for the end, and go on with half its input.
            let read = read.map_err(|cause| {
                self.control.stop(Stop::Failed(format!("cannot read stdin: {}", describe_io(&cause))))
            });
            read.ok().filter(|bytes| !bytes.is_empty())
        })
    }

    fn poll_output(&self, stream: Output, cx: &mut Context<'_>) -> Poll<bool> {
        self.output.poll_room(stream, cx)
    }

    fn write_output(&self, stream: Output, bytes: &[u8]) -> Result<(), Stopped> {
        let total = self.output.push(stream, bytes, self.control.limit(Limit::Output));
        self.control
            .admit(Limit::Output, total, || format!("the guest's output reached {}", rounded_size(total)))
    }

    fn send(&self, request: Request) -> BoxFuture<'static, Result<Response, HttpFailure>> {
        self.client.send(request)
    }
}
