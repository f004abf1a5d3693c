//! One process in one fresh store, from instantiation to the end.

use super::{
    Gate, StoreData, crash,
    fuel::{FUEL_PER_SLICE, FuelMeter},
    group::{ProcessGroup, ProcessSetup},
    http::HttpState,
    invoke::Runnable,
    memory::MemoryMeter,
    process_handle::{ProcessEnding, ProcessHandle, SIGKILL},
    record::CallRecord,
    tape::{Mode, Tape},
};
use futures::FutureExt;
use std::{
    future::poll_fn,
    panic::AssertUnwindSafe,
    pin::pin,
    sync::{Arc, atomic::Ordering::Relaxed},
};
use wasmhost_policy::{Limit, text::shorten};
use wasmhost_protocol::{
    control::{Control, Stop},
    seam::{Ending, FIRST_PROCESS, Notice, ProcessEvent, Taping},
};
use wasmtime::{Store, component::ResourceTable};

/// What one host call may copy out of the guest.
const MAX_CALL_BYTES: usize = 64 << 20;

/// What is left of a process that has ended, with all that it had open closed.
pub struct EndedStore {
    pub(super) id: u32,
    /// Its memory takes a while to wipe. Fields drop in order, so its place in the pool is given
    /// back only once that is done.
    _store: Store<StoreData>,
    code: Runnable,
}

impl EndedStore {
    pub fn is_in_the_pool(&self) -> bool {
        self.code.place.is_some()
    }
}

/// Makes its call, or runs the command, until that ends or the process is killed.
pub(super) async fn run(
    group: Arc<ProcessGroup>,
    process: Arc<ProcessHandle>,
    mut setup: ProcessSetup,
) -> EndedStore {
    let call = setup.call.take();
    let (mut store, code) = new_store(&group, &process, setup);
    let (control, fuel) = (&group.control, store.data().fuel.clone());
    let tape = store.data().tape.clone();
    let running = async {
        store.fuel_async_yield_interval(Some(FUEL_PER_SLICE))?;
        fuel.settle(&mut store)?;
        let call = match &tape {
            Some(tape) => tape.begin(call)?,
            None => call,
        };
        let mut guest = pin!(process.interrupt.deliver_to(
            fuel.watch(code.linked.invoke(&mut store, call)),
            |is_raised| tape.iter().for_each(|it| it.record_interrupt(is_raised)),
        ));
        poll_fn(|cx| {
            tape.iter().for_each(|tape| tape.before_running());
            guest.as_mut().poll(cx)
        })
        .await
    };
    let ended = tokio::select! {
        // A store that was interrupted must not run again.
        biased;
        signal = process.killed.wait() => Err(*signal),
        ended = without_panic(control, running) => ended.ok_or(SIGKILL),
    };
    let (ending, result) = match ended {
        Ok(Ok((ending, result))) => (ProcessEnding::Ended(ending), result),
        Ok(Err(error)) => {
            let ending = crash::explain(store.data(), &error)
                .filter(|_| control.reason().is_none() || process.id == FIRST_PROCESS);
            (ending.unwrap_or(ProcessEnding::Killed(SIGKILL)), None)
        }
        Err(signal) => (ProcessEnding::Killed(signal), None),
    };
    // Makes the report's fuel exact. If that overdraws the budget, `control` has the reason.
    _ = fuel.settle(&mut store);
    let gate = store.data_mut();
    gate.close_interrupted_call();
    tape.inspect(|tape| tape.end(&ending, result.as_ref()));
    group.handles.fetch_sub(gate.counted_handles, Relaxed);
    if process.id != FIRST_PROCESS {
        report_end(gate, &ending);
    }
    let fs = gate.fs.clone();
    let gate = store.data_mut().0.take();
    match ending {
        ProcessEnding::Ended(Ending::Trapped(_)) | ProcessEnding::Killed(_) => fs.cut_short(gate),
        ProcessEnding::Ended(_) => drop(gate),
    }
    group.remove(process.id);
    *process.result.lock() = result;
    _ = process.ending.set(ending);
    EndedStore {
        id: process.id,
        _store: store,
        code,
    }
}

/// A panic in `work` fails this session alone, and its log and report are still made.
pub(super) async fn without_panic<T>(
    control: &Control,
    work: impl Future<Output = T>,
) -> Option<T> {
    let outcome = AssertUnwindSafe(work).catch_unwind().await;
    outcome
        .map_err(|_| {
            control.stop(Stop::Failed(
                "wasmhost panicked; please report this as a bug".to_owned(),
            ))
        })
        .ok()
}

fn new_store(
    group: &Arc<ProcessGroup>,
    process: &Arc<ProcessHandle>,
    setup: ProcessSetup,
) -> (Store<StoreData>, Runnable) {
    let ProcessSetup {
        code,
        args,
        env,
        script,
        fs,
        streams,
        steps,
        held,
        call: _,
        carried,
    } = setup;
    let ProcessGroup {
        control, outside, ..
    } = &**group;
    let handles = usize::try_from(control.limit(Limit::Handles)).unwrap_or(usize::MAX);
    let mut table = ResourceTable::new();
    table.set_max_capacity(handles);
    let fuel = Arc::new(FuelMeter::new(control.clone(), group.fuel.clone()));
    let mode = match group.taping {
        Taping::Off => None,
        Taping::Replay => Some(Mode::Replaying),
        Taping::Record | Taping::Resume(_) if carried.is_some() => Some(Mode::CatchingUp),
        Taping::Record | Taping::Resume(_) => Some(Mode::Recording),
    };
    let tape = mode.map(|mode| Tape::new(mode, outside.clone(), process.clone(), fuel.clone()));
    let gate = Gate {
        open_streams: (tape.is_some() && steps.is_some()).then(Default::default),
        tape: tape.map(Arc::new),
        carried,
        control: control.clone(),
        outside: outside.clone(),
        group: group.clone(),
        process: process.clone(),
        record: CallRecord::new(group.payloads, control.limit(Limit::Audit)),
        yielded_at: control.elapsed_ns(),
        entered_at: 0,
        table,
        counted_handles: 0,
        memory: MemoryMeter::new(control.clone(), group.memory.clone()),
        fuel,
        args,
        env,
        _held: held,
        script,
        steps,
        is_preview1: code.linked.is_preview1,
        streams,
        clocks: Default::default(),
        fs,
        http: HttpState::new(outside.clone(), group.unsent.clone()),
    };
    let mut store = Store::new(code.linked.engine(), StoreData(Some(gate)));
    store.limiter(|gate| &mut gate.memory);
    store.set_max_component_handles(handles);
    store.set_hostcall_fuel(MAX_CALL_BYTES);
    (store, code)
}

fn report_end(gate: &Gate, ending: &ProcessEnding) {
    let crash = match ending {
        ProcessEnding::Ended(Ending::Trapped(why)) => Some(why.clone()),
        _ => None,
    };
    // Its parent gets only a number, which would not tell anybody what to mend.
    if let Some(why) = &crash {
        let name = shorten(gate.args.first().map_or("", String::as_str), 255);
        _ = gate
            .streams
            .stderr
            .write(format!("wasmhost: {name} crashed: {why}\n").as_bytes());
    }
    let ended = ProcessEvent::Ended {
        status: ending.status(),
        crash,
    };
    _ = gate.outside.tell(Notice::Process(gate.process.id, ended));
}
