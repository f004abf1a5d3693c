//! For fuzzing: a real session, whose worker is a recording.

use super::{
    run::{Ended, Run},
    task::Task,
};
use crate::{report::Report, session::services::Services, worker};
use std::sync::Arc;
use wasmhost_protocol::control::Stop;

/// Runs `task` to its report as if its worker had sent the bytes `said`, and then died.
pub(crate) async fn replay(services: &Arc<Services>, task: Task, said: &[u8]) -> Report {
    let Run {
        aftermath, setup, ..
    } = Run::start(services, task, None)
        .await
        .expect("the task is valid");
    let outside = aftermath.outside.clone();
    // One staged file, so that an edit in the recording has something to refer to.
    setup
        .files
        .staging
        .iter()
        .for_each(|staging| staging.write("0", "staged").expect("there is room"));
    let served = worker::replay(said, setup, outside.control.clone(), outside.clone()).await;
    let finished = served
        .map_err(|cause| outside.control.stop(Stop::Failed(cause.to_string())))
        .unwrap_or_default();
    outside.live.subtasks.end().await;
    outside.close().await;
    aftermath.finish(Ended::Ran(finished)).await
}
