//! `wasmhost:guest/tools`: calls to the embedder's functions.

use super::{pending::Pending, served::Caller};
use crate::gate::{
    guest_types::{CallError, Definition},
    held::Held,
    import::Interface,
};
use tokio_util::task::AbortOnDropHandle;
use wasmhost_policy::text;
use wasmhost_protocol::seam::{ToolAnswer, ToolFailure};
use wasmtime::component::Resource;

/// The input and the result count against `limits.memory` until the guest drops the handle.
pub(in crate::gate) type Call = Pending<(Result<String, ToolFailure>, Option<Held>)>;

pub(super) fn link(tools: &mut Interface) {
    tools.resource::<Call>("call");
    tools.wait("list-tools", |g, ()| {
        Box::pin(async {
            Ok(g.outside
                .list_tools()
                .await
                .into_iter()
                .map(Definition::from)
                .collect::<Vec<_>>())
        })
    });
    tools.call(
        "start(name, input)",
        |g, (name, input): (String, String)| {
            g.record.about(&*text::shorten(&name, 128));
            let mut held = g.hold(input.len())?;
            let calling = g.outside.call_tool(name, input);
            let caller = Caller::of(g);
            // A result counts from when it arrives, whether or not the guest asks for it. Past the limit the
            // session ends, and the guest never gets it.
            let arriving = AbortOnDropHandle::new(tokio::spawn(async move {
                let answer = calling.await;
                if let Ok(ToolAnswer::Json(text))
                | Err(ToolFailure::Denied(text) | ToolFailure::Failed(text)) = &answer
                {
                    _ = held.add(text.len());
                }
                (answer, held)
            }));
            let call = Call::Running(Box::pin(async move {
                let Ok((answer, mut held)) = arriving.await else {
                    return (
                        Err(ToolFailure::Failed("the call was lost".to_owned())),
                        None,
                    );
                };
                let result = match answer {
                    Ok(ToolAnswer::Json(json)) => Ok(json),
                    Ok(ToolAnswer::Served(served)) => {
                        (caller.run(served).await).inspect(|json| _ = held.add(json.len()))
                    }
                    Err(failure) => Err(failure),
                };
                (result, Some(held))
            }));
            Ok(g.table.push(call)?)
        },
    );
    tools.quick(
        "[method]call.subscribe(self)",
        |g, (this,): (Resource<Call>,)| wasmtime_wasi::p2::subscribe(&mut g.table, this),
    );
    tools.wait(
        "[method]call.wait(self)",
        |g, (this,): (Resource<Call>,)| {
            Box::pin(async move {
                let result = g.table.get_mut(&this)?.outcome().await.0.clone();
                // Counting the result may have stopped the session.
                g.control.check()?;
                Ok(result.map_err(CallError::from))
            })
        },
    );
}
