//! Registering a function so that each call to it is checked against the deadline and logged, and
//! recorded or answered from a recording.

use super::{
    Gate, StoreData,
    exit::Exit,
    logged::Returned,
    record::{Arguments, Logged, Signature},
    tape::{Cue, Taped},
};
use futures::future::BoxFuture;
use std::sync::atomic::Ordering::Relaxed;
use wasmhost_policy::{Limit, text};
use wasmhost_protocol::{
    control::{Stop, Stopped},
    seam::Notice,
};
use wasmtime::{
    Result,
    component::{
        ComponentNamedList, Lift, Linker, LinkerInstance, Resource, ResourceTableError,
        ResourceType, WasmList,
    },
};

/// The linker serves an import of any 0.2.x from this one version.
const WASI_VERSION: &str = "0.2.12";
/// How long a guest may keep making host calls before other tasks get a turn. A host call costs it
/// one unit of fuel, so fuel alone would not make a loop of them yield.
pub(super) const TIME_SLICE_NS: u64 = 2_000_000;

/// One interface of the linker.
///
/// A function is named by a signature such as `"[method]descriptor.read(self, length, offset)"`:
/// its name in the component model, then the names that its arguments get in the log.
pub(super) struct Interface<'a> {
    instance: LinkerInstance<'a, StoreData>,
    name: &'static str,
}

impl<'a> Interface<'a> {
    pub(super) fn wasi(linker: &'a mut Linker<StoreData>, name: &'static str) -> Self {
        Self::versioned(linker, name, WASI_VERSION)
    }

    pub(super) fn versioned(
        linker: &'a mut Linker<StoreData>,
        name: &'static str,
        version: &str,
    ) -> Self {
        Self {
            instance: once(linker.instance(&format!("{name}@{version}"))),
            name,
        }
    }

    /// A function that takes a small, fixed time. It is the cheapest kind to call: it never yields,
    /// and its record has the time at which it was entered.
    pub(super) fn quick<P: Params, R: Returned>(
        &mut self,
        signature: &str,
        body: fn(&mut Gate, P) -> Result<R>,
    ) {
        let (name, signature) = self.parse(signature);
        once(
            self.instance
                .func_wrap(name, move |mut store, params: P::Lifted| {
                    let params = P::from_lifted(params);
                    let gate = &mut **store.data_mut();
                    let now = gate.enter(&signature, &params)?;
                    if let Some(recorded) = gate.play()? {
                        return Ok(recorded);
                    }
                    let result = body(gate, params);
                    gate.leave(now, result)
                }),
        );
    }

    /// A function that does real work, but never waits. The guest yields before it if its time
    /// slice is over.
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

    /// As `wait`, for a function that reads or shares the budget of fuel. The fuel is settled
    /// before it, so that the budget is exact, and after it, since others may have spent some.
    pub(super) fn metered<P: Params, R: Returned>(&mut self, signature: &str, body: Waiting<P, R>) {
        self.register_async(signature, Body::Metered(body));
    }

    /// As `quick`, for a function that takes a list of bytes and a number, and needs the list where it
    /// lies in the guest's memory. The log has its length.
    pub(super) fn in_place(&mut self, signature: &str, body: fn(&Gate, &[u8], u8) -> Result<()>) {
        let (name, signature) = self.parse(signature);
        once(self.instance.func_wrap(
            name,
            move |mut store, (list, number): (WasmList<u8>, u8)| {
                let now = store
                    .data_mut()
                    .enter(&signature, &(list.len() as u64, number))?;
                // It says where the guest keeps something, which a recording cannot.
                let recorded = store.data_mut().play::<()>()?;
                let result = body(store.data(), list.as_le_slice(&store), number);
                if recorded.is_some() {
                    return result;
                }
                store.data_mut().leave(now, result)
            },
        ));
    }

    /// Methods of a resource that no guest can obtain. Guests import them all the same.
    pub(super) fn unreachable(&mut self, resource: &str, methods: &[&str]) {
        for method in methods {
            self.unreachable_function(&format!("[method]{resource}.{method}"));
        }
    }

    /// Links under any type, since it never looks at its arguments. A call is logged, and traps.
    pub(super) fn unreachable_function(&mut self, name: &str) {
        let (_, signature) = self.parse(name);
        once(self.instance.func_new(name, move |mut store, _, _, _| {
            let gate = &mut **store.data_mut();
            let now = gate.enter(&signature, &())?;
            gate.play::<()>()?;
            gate.leave::<()>(
                now,
                Err(wasmtime::format_err!(
                    "the guest used a handle that it cannot have"
                )),
            )
        }));
    }

    /// A resource whose drop only removes it from the table.
    pub(super) fn resource<T: Send + 'static>(&mut self, name: &str) {
        self.resource_with::<T>(name, |gate, handle| {
            Ok(gate.table.delete(handle).map(drop)?)
        });
    }

    /// A resource with a `drop` of its own. Each drop is logged as the call `NAME.drop`.
    pub(super) fn resource_with<T: 'static>(
        &mut self,
        name: &str,
        drop: fn(&mut Gate, Resource<T>) -> Result<()>,
    ) {
        let (_, signature) = self.parse(&format!("{name}.drop(self)"));
        once(
            self.instance
                .resource(name, ResourceType::host::<T>(), move |mut store, rep| {
                    let gate = &mut **store.data_mut();
                    let params = (Resource::new_own(rep),);
                    let now = gate.enter(&signature, &params)?;
                    if let Some(recorded) = gate.play()? {
                        return Ok(recorded);
                    }
                    let result = drop(gate, params.0);
                    gate.leave(now, result)
                }),
        );
    }

    fn register_async<P: Params, R: Returned>(&mut self, signature: &str, body: Body<P, R>) {
        let (name, signature) = self.parse(signature);
        once(
            self.instance
                .func_wrap_async(name, move |mut store, params: P::Lifted| {
                    let params = P::from_lifted(params);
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
                            gate.group.note_running(gate.process.id);
                        }
                        while (gate.tape.as_ref()).is_some_and(|it| it.play_interrupt_of_call()) {
                            tokio::task::yield_now().await;
                        }
                        let lowered = match gate.play()? {
                            Some(recorded) => recorded,
                            None => {
                                let result = match body {
                                    Body::Now(body) => body(gate, params),
                                    Body::Later(body) | Body::Metered(body) => {
                                        body(gate, params).await
                                    }
                                };
                                gate.leave(gate.control.elapsed_ns(), result)?
                            }
                        };
                        gate.fuel.set_in_host_call(false);
                        if is_metered {
                            store.data().fuel.clone().settle(&mut store)?;
                        }
                        Ok(lowered)
                    })
                }),
        );
    }

    /// Splits off the function's name, and writes the fixed parts of its record once, so that no
    /// call has to.
    fn parse<'s>(&self, signature: &'s str) -> (&'s str, Signature) {
        let (name, params) = signature
            .trim_end_matches(')')
            .split_once('(')
            .unwrap_or((signature, ""));
        let suffix = if name.starts_with("[constructor]") {
            ".new"
        } else {
            ""
        };
        let plain = name.rsplit(']').next().unwrap_or(name);
        let key = |(index, param)| format!("{}\"{param}\":", if index == 0 { "" } else { "," });
        let opening = format!("\"call\":\"{}#{plain}{suffix}\",\"args\":{{", self.name);
        (
            name,
            Signature {
                opening,
                keys: params.split(", ").enumerate().map(key).collect(),
            },
        )
    }
}

impl Gate {
    /// Opens the call's record, and returns the nanoseconds since the start. If the session is
    /// over, the record stays open for `close_interrupted_call` to complete.
    fn enter(&mut self, signature: &Signature, params: &dyn Arguments) -> Result<u64, Stopped> {
        self.group.note_running(self.process.id);
        self.record.open(signature, params);
        self.require_room()?;
        self.entered_at = self.control.check()?;
        Ok(self.entered_at)
    }

    /// The recorded result of the call that has just been entered. `None` if it is to be made.
    fn play<T: Taped>(&mut self) -> Result<Option<T>, Stopped> {
        let Some(tape) = &self.tape else {
            return Ok(None);
        };
        match tape.play(self.record.opening()) {
            Cue::Live => Ok(None),
            Cue::CaughtUp => {
                // The step that it last took may have been interrupted.
                self.process.interrupt.set(false);
                let handles = self.carried.take().unwrap_or_default();
                let restored = self.restore_handles(&handles);
                restored
                    .map(|()| None)
                    .map_err(|why| self.control.stop(Stop::Failed(why.to_string())))
            }
            Cue::Answer(recorded) => {
                self.record.abandon();
                Ok(Some(recorded))
            }
            Cue::End => {
                self.record.abandon();
                Err(Stopped)
            }
        }
    }

    fn require_room(&self) -> Result<(), Stopped> {
        if self.record.has_overflowed() {
            return Err(self
                .control
                .exceed(Limit::Audit, "a host call is too large to log in full"));
        }
        Ok(())
    }

    /// Logs how the call went. The guest gets its result only if the log took the record.
    fn leave<R: Returned>(&mut self, now: u64, result: Result<R>) -> Result<R::Lowered> {
        match result {
            Ok(value) => {
                (self.log_result(now, &value))
                    .and_then(|()| self.count_handles())
                    .inspect_err(|_| self.record_last_call())?;
                let lowered = value.lowered();
                if let Some(tape) = &self.tape {
                    tape.record_result(self.record.opening(), &lowered);
                }
                Ok(lowered)
            }
            Err(error) => Err(self.log_failure(now, error)),
        }
    }

    /// Logs the call that the guest was in when it was killed, if any.
    pub(super) fn close_interrupted_call(&mut self) {
        if self.record.is_open() {
            self.log_failure(self.control.elapsed_ns(), Stopped.into());
        }
    }

    fn log_result(&mut self, now: u64, result: &dyn Logged) -> Result<(), Stopped> {
        // Others may have run while this call waited.
        self.group.note_running(self.process.id);
        self.outside.tell(Notice::Call {
            ns: now,
            fields: self.record.close(result),
        })?;
        self.require_room()
    }

    fn log_failure(&mut self, now: u64, error: wasmtime::Error) -> wasmtime::Error {
        // A full table is `limits.handles`, and must be reported as that and not as a trap.
        if matches!(error.downcast_ref(), Some(ResourceTableError::Full)) {
            self.too_many_handles();
        }
        let result = match error.downcast_ref::<Exit>() {
            Some(Exit(code)) => serde_json::json!({ "exit": code }),
            None if self.control.reason().is_some() || self.process.killed.initialized() => {
                serde_json::json!({ "stopped": true })
            }
            None => serde_json::json!({ "trap": text::shorten(&error.to_string(), 512) }),
        };
        // The session is ending either way, and a log that failed has given its own reason.
        _ = self.log_result(now, &result);
        self.record_last_call();
        error
    }

    fn record_last_call(&self) {
        if let Some(tape) = &self.tape {
            tape.record_last_call((!self.record.has_overflowed()).then(|| self.record.opening()));
        }
    }

    /// Each table bounds itself. This bounds those of all the processes together.
    fn count_handles(&mut self) -> Result<(), Stopped> {
        let more = self.record.most_handles() - self.counted_handles;
        self.counted_handles += more;
        if more > 0
            && (self.group.handles.fetch_add(more, Relaxed) + more) as u64
                > self.control.limit(Limit::Handles)
        {
            return Err(self.too_many_handles());
        }
        Ok(())
    }

    /// Stops the session for passing `limits.handles`.
    pub(super) fn too_many_handles(&self) -> Stopped {
        self.control.exceed(
            Limit::Handles,
            "the guest holds too many files, streams and other handles",
        )
    }
}

/// A function's parameters: a tuple, or a wrapper around one that is logged in its own way.
pub(super) trait Params: Arguments + Send + 'static {
    type Lifted: ComponentNamedList + Lift + Send + 'static;

    fn from_lifted(lifted: Self::Lifted) -> Self;
}

impl<T: ComponentNamedList + Lift + Arguments + Send + 'static> Params for T {
    type Lifted = Self;

    fn from_lifted(lifted: Self) -> Self {
        lifted
    }
}

type Waiting<P, R> = for<'g> fn(&'g mut Gate, P) -> BoxFuture<'g, Result<R>>;

enum Body<P, R> {
    Now(fn(&mut Gate, P) -> Result<R>),
    Later(Waiting<P, R>),
    Metered(Waiting<P, R>),
}

// Written by hand, because deriving would require `P` and `R` to be `Copy` too.
impl<P, R> Clone for Body<P, R> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<P, R> Copy for Body<P, R> {}

fn once<T>(defined: Result<T>) -> T {
    defined.expect("the gate defines each name once")
}
