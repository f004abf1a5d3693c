//! `wasmhost:guest/tools`: calls to the embedder's functions.

use super::{
    pending::Pending,
    types::{CallError, Definition},
};
use crate::{
    control::{Control, Stopped},
    gate::import::Interface,
    policy::{Limit, units::rounded_size},
    seam::ToolFailure,
};
use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};
use wasmtime::component::Resource;

type Call = Pending<(Result<String, ToolFailure>, Held)>;

/// A call's input and result live in the host, where the limiter of guest memory does not see them.
struct Held {
    bytes: u64,
    total: Arc<AtomicU64>,
    control: Arc<Control>,
}

pub(super) fn link(tools: &mut Interface) {
    tools.resource::<Call>("call");
    tools.wait("list-tools", |g, ()| {
        Box::pin(async {
            Ok(g.outside.list_tools().await.into_iter().map(Definition::from).collect::<Vec<_>>())
        })
    });
    tools.call("start(name, input)", |g, (name, input): (String, String)| {
        g.record.about(&*crate::text::shorten(&name, 128));
        let mut held = Held { bytes: 0, total: g.held_for_tools.clone(), control: g.control.clone() };
        held.add(input.len())?;
        let calling = g.outside.call_tool(name, input);
        let call = Call::Running(Box::pin(async move {
            let result = calling.await;
            // Past the limit the session ends, and the guest never gets the result.
            _ = held.add(result.as_ref().map_or(0, String::len));
            (result, held)
        }));
        Ok(g.table.push(call)?)
    });
    tools.quick("[method]call.subscribe(self)", |g, (this,): (Resource<Call>,)| {
        wasmtime_wasi::p2::subscribe(&mut g.table, this)
    });
    tools.wait("[method]call.wait(self)", |g, (this,): (Resource<Call>,)| {
        Box::pin(async move {
            let result = g.table.get_mut(&this)?.outcome().await.0.clone();
            g.control.check()?;
            Ok(result.map_err(CallError::from))
        })
    });
}

impl Held {
    fn add(&mut self, bytes: usize) -> Result<(), Stopped> {
        self.bytes += bytes as u64;
        let total = self.total.fetch_add(bytes as u64, Relaxed) + bytes as u64;
        self.control.admit(Limit::Memory, total, || {
            format!("the guest's open tool calls take {}", rounded_size(total))
        })
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.total.fetch_sub(self.bytes, Relaxed);
    }
}
