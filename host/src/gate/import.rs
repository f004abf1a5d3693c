//! Registering a function so that each call to it is checked against the deadline and logged.

use super::{
    Gate, Seat,
    cli::Exit,
    logged::{Arguments, Logged, Returned},
};
use crate::{control::Stopped, policy::Limit};
use futures::future::BoxFuture;
use wasmtime::{
    Result,
    component::{
        ComponentNamedList, Lift, Linker, LinkerInstance, Resource, ResourceTableError, ResourceType,
    },
};

/// The linker serves every 0.2.x from this one.
const WASI_VERSION: &str = "0.2.12";
/// A host call costs the guest one unit of fuel, so fuel alone would not make a loop of them yield.
const TIME_SLICE_NS: u64 = 2_000_000;

/// One interface of the linker.
///
/// A function is named by a signature such as `"[method]descriptor.read(self, length, offset)"`:
/// its name in the component model, then the names that its arguments get in the log.
pub(super) struct Interface<'a> {
    instance: LinkerInstance<'a, Seat>,
    name: &'static str,
}

/// The parts of a function's record that never change, already as JSON.
pub(super) struct Signature {
    /// `"call":"…","args":{`
    pub(super) opening: String,
    /// `"self":`, `,"length":`, …
    pub(super) keys: Vec<String>,
}

impl<'a> Interface<'a> {
    pub(super) fn wasi(linker: &'a mut Linker<Seat>, name: &'static str) -> Self {
        Self::versioned(linker, name, WASI_VERSION)
    }

    pub(super) fn versioned(linker: &'a mut Linker<Seat>, name: &'static str, version: &str) -> Self {
        Self { instance: once(linker.instance(&format!("{name}@{version}"))), name }
    }

    /// A function that takes a small, fixed time. It is the cheapest kind to call.
    pub(super) fn quick<P: Params, R: Returned>(
        &mut self,
        signature: &str,
        body: fn(&mut Gate, P) -> Result<R>,
    ) {
        let (name, signature) = self.parse(signature);
        once(self.instance.func_wrap(name, move |mut store, params: P| {
            let gate = &mut **store.data_mut();
            let now = gate.enter(&signature, &params)?;
            let result = body(gate, params);
            gate.leave(now, result)
        }));
    }

    /// A function that does real work, but never waits.
    pub(super) fn call<P: Params, R: Returned>(
        &mut self,
        signature: &str,
        body: fn(&mut Gate, P) -> Result<R>,
    ) {
        self.register_async(signature, Body::Now(body));
    }

    /// A function that may wait.
    pub(super) fn wait<P: Params, R: Returned>(&mut self, signature: &str, body: Waiting<P, R>) {
        self.register_async(signature, Body::Later(body));
    }

    /// As [`Self::wait`], for a function that reads or shares the budget of fuel.
    pub(super) fn metered<P: Params, R: Returned>(&mut self, signature: &str, body: Waiting<P, R>) {
        self.register_async(signature, Body::Metered(body));
    }

    /// Methods of a resource that no guest can obtain. Guests import them all the same.
    pub(super) fn unreachable(&mut self, resource: &str, methods: &[&str]) {
        for method in methods {
            self.unreachable_function(&format!("[method]{resource}.{method}"));
        }
    }

    pub(super) fn unreachable_function(&mut self, name: &str) {
        let (_, signature) = self.parse(name);
        once(self.instance.func_new(name, move |mut store, _, _, _| {
            let gate = &mut **store.data_mut();
            let now = gate.enter(&signature, &())?;
            gate.leave::<()>(now, Err(wasmtime::format_err!("the guest used a handle that it cannot have")))
        }));
    }

    /// A resource whose drop only removes it from the table.
    pub(super) fn resource<T: Send + 'static>(&mut self, name: &str) {
        self.resource_with::<T>(name, |gate, handle| Ok(gate.table.delete(handle).map(drop)?));
    }

    pub(super) fn resource_with<T: 'static>(
        &mut self,
        name: &str,
        drop: fn(&mut Gate, Resource<T>) -> Result<()>,
    ) {
        let (_, signature) = self.parse(&format!("{name}.drop(self)"));
        once(self.instance.resource(name, ResourceType::host::<T>(), move |mut store, rep| {
            let gate = &mut **store.data_mut();
            let params = (Resource::new_own(rep),);
            let now = gate.enter(&signature, &params)?;
            let result = drop(gate, params.0);
            gate.leave(now, result)
        }));
    }

    fn register_async<P: Params, R: Returned>(&mut self, signature: &str, body: Body<P, R>) {
        let (name, signature) = self.parse(signature);
        once(self.instance.func_wrap_async(name, move |mut store, params: P| {
            let entered = store.data_mut().enter(&signature, &params);
            Box::new(async move {
                let (entered, is_metered) = (entered?, matches!(body, Body::Metered(_)));
                if is_metered {
                    store.data().fuel.clone().settle(&mut store)?;
                }
                let gate = &mut **store.data_mut();
                gate.fuel.set_in_host_call(true);
                if entered.saturating_sub(gate.yielded_at) > TIME_SLICE_NS {
                    tokio::task::yield_now().await;
                    gate.yielded_at = gate.control.elapsed_ns();
                }
                let result = match body {
                    Body::Now(body) => body(gate, params),
                    Body::Later(body) | Body::Metered(body) => body(gate, params).await,
                };
                gate.fuel.set_in_host_call(false);
                let lowered = gate.leave(gate.control.elapsed_ns(), result)?;
                if is_metered {
                    store.data().fuel.clone().settle(&mut store)?;
                }
                Ok(lowered)
            })
        }));
    }

    fn parse<'s>(&self, signature: &'s str) -> (&'s str, Signature) {
        let (name, params) = signature.trim_end_matches(')').split_once('(').unwrap_or((signature, ""));
        let suffix = if name.starts_with("[constructor]") { ".new" } else { "" };
        let plain = name.rsplit(']').next().unwrap_or(name);
        let key = |(index, param)| format!("{}\"{param}\":", if index == 0 { "" } else { "," });
        let opening = format!("\"call\":\"{}#{plain}{suffix}\",\"args\":{{", self.name);
        (name, Signature { opening, keys: params.split(", ").enumerate().map(key).collect() })
    }
}

impl Gate {
    /// Opens the call's record. If the session is over, [`Self::close_interrupted_call`] completes it.
    fn enter(&mut self, signature: &Signature, params: &dyn Arguments) -> Result<u64, Stopped> {
        self.record.open(signature, params);
        self.require_room()?;
        self.control.check()
    }

    fn require_room(&self) -> Result<(), Stopped> {
        if self.record.has_overflowed() {
            return Err(self.control.exceed(Limit::Audit, "a host call is too large to log in full"));
        }
        Ok(())
    }

    fn leave<R: Returned>(&mut self, now: u64, result: Result<R>) -> Result<R::Lowered> {
        match result {
            Ok(value) => {
                self.log_result(now, &value)?;
                Ok(value.lowered())
            }
            Err(error) => Err(self.log_failure(now, error)),
        }
    }

    /// Logs the call that the guest was in when the session stopped, if any.
    pub(super) fn close_interrupted_call(&mut self) {
        if self.record.is_open() {
            self.log_failure(self.control.elapsed_ns(), Stopped.into());
        }
    }

    fn log_result(&mut self, now: u64, result: &dyn Logged) -> Result<(), Stopped> {
        self.outside.record_call(now, self.record.close(result))?;
        self.require_room()
    }

    fn log_failure(&mut self, now: u64, error: wasmtime::Error) -> wasmtime::Error {
        if matches!(error.downcast_ref(), Some(ResourceTableError::Full)) {
            self.too_many_handles();
        }
        let result = match error.downcast_ref::<Exit>() {
            Some(Exit(code)) => serde_json::json!({ "exit": code }),
            None if self.control.reason().is_some() => serde_json::json!({ "stopped": true }),
            None => serde_json::json!({ "trap": crate::text::shorten(&error.to_string(), 512) }),
        };
        // The session is ending either way, and a log that failed has given its own reason.
        _ = self.log_result(now, &result);
        error
    }

    pub(super) fn too_many_handles(&self) -> Stopped {
        self.control.exceed(Limit::Handles, "the guest holds too many files, streams and other handles")
    }
}

pub(super) trait Params: ComponentNamedList + Lift + Arguments + Send + 'static {}

impl<T: ComponentNamedList + Lift + Arguments + Send + 'static> Params for T {}

type Waiting<P, R> = for<'g> fn(&'g mut Gate, P) -> BoxFuture<'g, Result<R>>;

enum Body<P, R> {
    Now(fn(&mut Gate, P) -> Result<R>),
    Later(Waiting<P, R>),
    Metered(Waiting<P, R>),
}

impl<P, R> Clone for Body<P, R> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<P, R> Copy for Body<P, R> {}

fn once<T>(defined: Result<T>) -> T {
    defined.expect("the gate defines each name once")
}
