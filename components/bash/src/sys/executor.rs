//! Runs futures over `wasi:io/poll`. It wakes only for something that it waits for.

use crate::bindings::host;
use bashkit::graft::{Pending, is_interrupted};
use futures_util::future::{Either, select};
use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    future::{Future, poll_fn},
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    task::{Context, Poll, Wake, Waker},
    time::Duration,
};
use wasip2::io::poll::{Pollable, poll};

/// While something is busy, the host is asked about the others' waits once in this many turns.
const TURNS_PER_POLL: u32 = 16;
/// A tool gives way once in this many reads and writes.
const CALLS_PER_TURN: u32 = 32;
/// The longest timer that is asked of the host.
const FOREVER: Duration = Duration::from_secs(365 * 24 * 3600);

thread_local! {
    static WAITS: RefCell<BTreeMap<u64, (Pollable, Waker)>> = const { RefCell::new(BTreeMap::new()) };
    static LAST_WAIT: Cell<u64> = const { Cell::new(0) };
    static NEW_TASKS: RefCell<Vec<Pending<'static, ()>>> = const { RefCell::new(Vec::new()) };
    static TASKS: RefCell<Vec<Pending<'static, ()>>> = const { RefCell::new(Vec::new()) };
    static LIVE_TASKS: Cell<usize> = const { Cell::new(0) };
    static CALLS: Cell<u32> = const { Cell::new(0) };
}

static IS_WOKEN: AtomicBool = AtomicBool::new(false);

struct Alarm;

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        IS_WOKEN.store(true, Ordering::Relaxed);
    }
}

/// Every turn polls `future` and all detached tasks.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    let (mut future, waker) = (pin!(future), Waker::from(Arc::new(Alarm)));
    let context = &mut Context::from_waker(&waker);
    let mut turn = 0u32;
    loop {
        let was_interrupted = is_interrupted();
        IS_WOKEN.store(false, Ordering::Relaxed);
        let outcome = future.as_mut().poll(context);
        poll_tasks(context);
        if let Poll::Ready(output) = outcome {
            return output;
        }
        turn = turn.wrapping_add(1);
        if !IS_WOKEN.load(Ordering::Relaxed) && is_interrupted() == was_interrupted {
            wait(None);
        } else if turn.is_multiple_of(TURNS_PER_POLL) && has_waits() {
            wait(Some(timer(Duration::ZERO)));
        }
    }
}

fn poll_tasks(context: &mut Context) {
    let mut tasks = TASKS.take();
    tasks.append(&mut NEW_TASKS.take());
    let before = tasks.len();
    tasks.retain_mut(|task| task.as_mut().poll(context).is_pending());
    if tasks.len() < before {
        LIVE_TASKS.set(LIVE_TASKS.get() + tasks.len() - before);
        context.waker().wake_by_ref();
    }
    TASKS.set(tasks);
}

fn wait(limit: Option<Pollable>) {
    let woken: Vec<_> = WAITS.with_borrow_mut(|waits| {
        // With nothing to wait for it is a deadlock, which an interrupt or the session's limit ends.
        let limit = limit.or_else(|| waits.is_empty().then(|| timer(FOREVER)));
        let all: Vec<_> = waits
            .values()
            .map(|(pollable, _)| pollable)
            .chain(&limit)
            .collect();
        let (ready, ids) = (poll(&all), Vec::from_iter(waits.keys().copied()));
        (ready.into_iter())
            .filter_map(|index| waits.remove(ids.get(index as usize)?))
            .collect()
    });
    for (_, waker) in woken {
        waker.wake();
    }
}

pub fn has_waits() -> bool {
    WAITS.with_borrow(|waits| !waits.is_empty())
}

pub fn detach(task: Pending<'static, ()>) {
    NEW_TASKS.with_borrow_mut(|tasks| tasks.push(task));
    LIVE_TASKS.set(LIVE_TASKS.get() + 1);
    IS_WOKEN.store(true, Ordering::Relaxed);
}

/// Ready once all have ended.
pub async fn detached_tasks() {
    poll_fn(|_| {
        if LIVE_TASKS.get() == 0 {
            Poll::Ready(())
        } else {
            Poll::Pending
        }
    })
    .await;
}

/// Dropping this drops `pollable`, which must go before the resource that it came from.
pub async fn ready(pollable: Pollable) {
    struct Place(u64);
    impl Drop for Place {
        fn drop(&mut self) {
            WAITS.with_borrow_mut(|waits| waits.remove(&self.0));
        }
    }
    let place = Place(LAST_WAIT.replace(LAST_WAIT.get() + 1));
    let mut pollable = Some(pollable);
    poll_fn(|context| {
        WAITS.with_borrow_mut(|waits| {
            let waiting = pollable.take().or_else(|| Some(waits.remove(&place.0)?.0));
            let Some(pollable) = waiting else {
                return Poll::Ready(());
            };
            waits.insert(place.0, (pollable, context.waker().clone()));
            Poll::Pending
        })
    })
    .await;
}

pub async fn sleep(duration: Duration) {
    ready(timer(duration)).await;
}

/// `None` if the time ran out. Without a `limit` it never does.
pub async fn within<T>(limit: Option<Duration>, future: impl Future<Output = T>) -> Option<T> {
    let Some(limit) = limit else {
        return Some(future.await);
    };
    match select(pin!(future), pin!(sleep(limit))).await {
        Either::Left((output, _)) => Some(output),
        Either::Right(_) => None,
    }
}

fn timer(duration: Duration) -> Pollable {
    host::timer(duration.min(FOREVER).as_nanos() as u64)
}

/// An interrupt brings a turn about, so this needs no waker.
pub async fn interruption() {
    poll_fn(|_| {
        if is_interrupted() {
            Poll::Ready(())
        } else {
            Poll::Pending
        }
    })
    .await;
}

pub async fn give_way() {
    let mut has_waited = false;
    poll_fn(|context| {
        if std::mem::replace(&mut has_waited, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

/// For each round of a loop that may never have to wait.
pub async fn pace() {
    if CALLS
        .replace(CALLS.get().wrapping_add(1))
        .is_multiple_of(CALLS_PER_TURN)
    {
        give_way().await;
    }
}
