//! For fuzzing: a real session, whose worker is a recording.

use super::{Task, finish::Ended, run::Run};
use crate::{Host, Report, control::Stop, worker};

pub(crate) async fn replay(host: &Host, task: Task, said: &[u8]) -> Report {
    let Run { context, setup, .. } = Run::start(host, task, None).await.expect("the task is valid");
    let broker = context.broker.clone();
    setup.files.staging.iter().for_each(|staging| staging.write("0", "staged").expect("there is room"));
    let served = worker::replay(said, setup, broker.control.clone(), broker.clone()).await;
    let finished =
        served.map_err(|cause| broker.control.stop(Stop::Failed(cause.to_string()))).unwrap_or_default();
    broker.family.subtasks.end().await;
    broker.close().await;
    context.finish(Ended::Ran(finished)).await
}
