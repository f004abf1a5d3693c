//! The host's end of a session's worker. The worker may be native code of the guest's by now, so
//! each message is bounded and judged.
//!
//! `attend` runs one guest. `serve` handles its messages in order, `asks` keeps those that take
//! time, and `demands` are the host's own requests to the worker. All go through `channel`.
//! `record` checks what the worker wants logged, `files` opens files for it, and `disk` holds them
//! for one behind a wall.

mod asks;
mod channel;
mod demands;
mod disk;
mod files;
mod record;
mod serve;

pub use channel::{Channel, Handing, code_bytes};
use std::{io, pin::pin, sync::Arc, time::Duration};
use wasmhost_policy::{Limit, Payloads};
use wasmhost_protocol::{
    control::Control,
    seam::{Call, Finished, Outside, Setup},
    wire::{
        frame::Inbox,
        message::{Start, ToWorker},
    },
};

/// How long a stopped worker has to say that it has finished.
const GRACE: Duration = Duration::from_millis(250);

/// The same for a worker that can change files, and may have a long list of edits to hand over.
const GRACE_WITH_EDITS: Duration = Duration::from_secs(5);

/// Serves one guest until it has finished, or has had its time to. An error means that the worker
/// died, broke the protocol or did not stop. Ending its process is left to the caller.
///
/// `shares_budget` says that other sessions spend the same limits, so the worker has to ask before
/// it spends.
pub async fn attend(
    channel: Arc<channel::Channel>,
    inbox: Inbox,
    setup: Setup,
    control: &Arc<Control>,
    outside: Arc<dyn Outside>,
    shares_budget: bool,
) -> io::Result<Finished> {
    let grace = if setup.files.rules.can_change_real_files() {
        GRACE_WITH_EDITS
    } else {
        GRACE
    };
    let server = serve::Server::new(
        channel.clone(),
        control.clone(),
        outside.clone(),
        setup.files.clone(),
    );
    channel.send(&ToWorker::Start(Box::new(start(
        setup,
        control,
        &*outside,
        shares_budget,
    ))));

    let served = {
        let mut serving = pin!(server.serve(inbox));
        tokio::select! {
            biased;
            served = &mut serving => served,
            () = control.stopped() => {
                control.reason().into_iter().for_each(|stop| channel.send(&ToWorker::Stop(stop.clone())));
                tokio::time::timeout(grace, serving).await.unwrap_or_else(|elapsed| Err(elapsed.into()))
            }
        }
    };
    channel.close();

    served
}

fn start(setup: Setup, control: &Control, outside: &dyn Outside, shares_budget: bool) -> Start {
    let Setup {
        call,
        script,
        args,
        env,
        terminals,
        payloads,
        taping,
        files,
    } = setup;
    let mut limits = [0; Limit::COUNT];
    Limit::all().for_each(|limit| limits[limit as usize] = control.limit(limit));
    Start {
        limits,
        shares_budget,
        elapsed_ns: control.elapsed_ns(),
        charged_ns: control.charged_ns(),
        room: serve::room(control),
        call: call.map(|call| {
            if let Call::Named { name, input } = call {
                Some((name, input.to_string()))
            } else {
                None
            }
        }),
        script,
        args,
        env,
        terminals,
        logs_in_full: payloads == Payloads::Full,
        taping,
        rules: files.rules.to_portable(),
        sends_absolute_paths: files.sends_absolute_paths,
        hidden: files.hidden,
        lent: files.lent,
        labels: outside.labels().to_vec(),
    }
}
