//! `wasmhost:guest/tasks`: sub-tasks.

use super::pending::Pending;
use crate::{
    fs::{FsError, Loan},
    gate::{
        Gate,
        guest_types::{Outcome, Program, Request, StartError},
        import::Interface,
    },
};
use std::sync::Arc;
use wasmhost_policy::text;
use wasmhost_protocol::{
    control::Stopped,
    seam::{List, MAX_PROGRAM_BYTES, TaskOutcome, TaskProgram, TaskRequest},
};
use wasmtime::{Result, component::Resource};

/// What the host is taken to spend on one argument or one item of JSON, beside its text.
const BYTES_PER_ITEM: usize = 128;

pub(in crate::gate) type Task = Pending<TaskOutcome>;

pub(super) fn link(tasks: &mut Interface) {
    tasks.resource::<Task>("task");
    tasks.metered("start(request)", |g, (request,)| {
        Box::pin(start(g, request))
    });
    tasks.quick(
        "[method]task.subscribe(self)",
        |g, (this,): (Resource<Task>,)| wasmtime_wasi::p2::subscribe(&mut g.table, this),
    );
    tasks.metered(
        "[method]task.wait(self)",
        |g, (this,): (Resource<Task>,)| {
            Box::pin(async move { Ok(Outcome::from(g.table.get_mut(&this)?.outcome().await)) })
        },
    );
}

async fn start(g: &mut Gate, request: Request) -> Result<Result<Resource<Task>, StartError>> {
    let Request {
        program,
        policy,
        args,
        stdin,
        call,
    } = request;
    // Parsed, each item of JSON takes far more than its text.
    let input_bytes = call.as_ref().map_or(0, |call| {
        call.input.len() + BYTES_PER_ITEM * call.input.matches([',', '[', '{']).count()
    });
    let mut held = g.hold(
        input_bytes
            + stdin.len()
            + args
                .iter()
                .map(|arg| arg.len() + BYTES_PER_ITEM)
                .sum::<usize>(),
    )?;
    let program = match program {
        Program::Same => TaskProgram::Same,
        Program::Inline(source) => TaskProgram::Bytes {
            name: source.name,
            bytes: source.contents.into(),
        },
        Program::Path(path) => match g.fs.read_whole(&g.fs.absolute(&path), MAX_PROGRAM_BYTES) {
            Ok(bytes) => TaskProgram::Bytes {
                name: g.fs.absolute(&path),
                bytes: bytes.into(),
            },
            Err(FsError::Code(code)) => {
                let path = text::shorten(&path, 512);
                return Ok(Err(StartError::Invalid(format!(
                    "cannot read the program {path}: {}",
                    code.name()
                ))));
            }
            Err(FsError::Stopped) => return Err(Stopped.into()),
        },
    };
    if let TaskProgram::Bytes { bytes, .. } = &program {
        held.add(bytes.len())?;
    }
    let request = TaskRequest {
        program,
        policy,
        args: List(args),
        stdin: stdin.into(),
        call: call.map(|call| (call.name, call.input)),
    };
    match g
        .outside
        .start_task(request, Arc::new(Loan::new(&g.fs)))
        .await
    {
        Ok(running) => Ok(Ok(g.table.push(Task::Running(Box::pin(async move {
            // The request stays counted until the guest has the outcome, or drops the handle.
            let _held = held;
            running.await
        })))?)),
        Err(failure) => Ok(Err(failure.into())),
    }
}
