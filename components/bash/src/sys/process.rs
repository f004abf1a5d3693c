//! Runs a child process on the shell's descriptors.

use super::{
    executor::{ready, within},
    files,
    streams::{self, CHUNK_BYTES, Device, Kind},
};
use crate::bindings::processes::{
    self, Cause, Input, Output, Process, Reader, Status, Writer, Written,
};
use bashkit::graft::{Call, Fd};
use futures_util::future::{Either, join3, select};
use std::{io, pin::pin, sync::Arc, time::Duration};

const SIGTERM: u8 = 15;

/// When to kill a child, and the status that it then has.
pub struct Limit {
    pub time: Duration,
    pub signal: u8,
    pub status: i32,
}

/// Returns its status. Dropping this kills it.
pub async fn run(call: Call<'_>, words: &[String], limit: Option<Limit>) -> i32 {
    let [stdin, stdout, stderr] = [0, 1, 2].map(|number| call.fds().get(&number));
    let feed = stdin.filter(|fd| own_input(fd).is_none()).map(Feed::new);
    // One pipe for both keeps their order.
    let are_joined = stdout
        .zip(stderr)
        .is_some_and(|(one, other)| Arc::ptr_eq(one, other));
    let piped = |fd: Option<&Fd>| {
        fd.filter(|fd| own_output(fd).is_none())
            .map(|_| processes::pipe())
    };
    let (out_pipe, err_pipe) = (piped(stdout), piped(stderr.filter(|_| !are_joined)));

    let mut env: Vec<_> = call
        .env()
        .iter()
        .map(|(name, value)| (name.clone(), value.clone()))
        .collect();
    env.sort_unstable();
    files::announce();
    let spawned = processes::spawn(
        words,
        &env,
        &call.directory().to_string_lossy(),
        &match &feed {
            Some(feed) => Input::Pipe(&feed.reader),
            None => stdin.and_then(own_input).unwrap_or(Input::Null),
        },
        &output(stdout, out_pipe.as_ref()),
        &output(
            stderr,
            if are_joined { &out_pipe } else { &err_pipe }.as_ref(),
        ),
    );
    let [out_reader, err_reader] = [out_pipe, err_pipe].map(|pipe| pipe.map(|(reader, _)| reader));
    let child = match spawned {
        Ok(process) => Child {
            process,
            has_ended: false,
        },
        Err(failure) => {
            if let Some(stderr) = stderr {
                let named = if failure.message.contains(&words[0]) {
                    ""
                } else {
                    &format!("{}: ", words[0])
                };
                let message = format!("{}{named}{}\n", call.prefix(), failure.message);
                let _ = stderr.write(message.as_bytes()).await;
            }
            return if matches!(failure.cause, Cause::NotFound | Cause::Unavailable) {
                127
            } else {
                126
            };
        }
    };
    let ended = async {
        let mut feed = feed;
        let feeding = async {
            if let Some(feed) = &mut feed {
                feed.pump().await;
            }
            std::future::pending::<i32>().await
        };
        let (waiting, feeding) = (pin!(child.wait(limit)), pin!(feeding));
        let (Either::Left((status, _)) | Either::Right((status, _))) =
            select(waiting, feeding).await;
        status
    };
    let (status, out, err) =
        join3(ended, drain(out_reader, stdout), drain(err_reader, stderr)).await;
    match (out.and(err), stderr) {
        // The child may have ended without noticing.
        (Err(error), Some(stderr)) if error.kind() != io::ErrorKind::BrokenPipe => {
            let _ = stderr
                .write(format!("{}: write error: {error}\n", words[0]).as_bytes())
                .await;
            status.max(1)
        }
        _ => status,
    }
}

struct Child {
    process: Process,
    has_ended: bool,
}

impl Child {
    async fn wait(mut self, limit: Option<Limit>) -> i32 {
        let time = limit.as_ref().map(|limit| limit.time);
        let has_ended = within(time, ready(self.process.subscribe()))
            .await
            .is_some();
        self.has_ended = true;
        if let (false, Some(limit)) = (has_ended, limit) {
            self.process.kill(limit.signal);
            self.process.wait();
            return limit.status;
        }
        match self.process.wait() {
            Status::Exited(status) => status.into(),
            Status::Killed(signal) => 128 + i32::from(signal),
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if !self.has_ended {
            self.process.kill(SIGTERM);
        }
    }
}

/// Carries the shell's input to a child. What the child has not read goes back when this is dropped.
struct Feed {
    source: Fd,
    reader: Reader,
    writer: Option<Writer>,
    unsent: Vec<u8>,
}

impl Feed {
    fn new(source: &Fd) -> Self {
        let (reader, writer) = processes::pipe();
        Self {
            source: Arc::clone(source),
            reader,
            writer: Some(writer),
            unsent: Vec::new(),
        }
    }

    async fn pump(&mut self) {
        while let Some(writer) = &self.writer {
            if self.unsent.is_empty() {
                self.unsent = self.source.read().await.unwrap_or_default();
            }
            let part = self.unsent.len().min(CHUNK_BYTES);
            match (part > 0).then(|| writer.write(&self.unsent[..part])) {
                Some(Written::All) => drop(self.unsent.drain(..part)),
                Some(Written::Full) => ready(writer.subscribe()).await,
                Some(Written::Closed) | None => self.writer = None,
            }
        }
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        let mut left = Vec::new();
        while let Some(bytes) = self.reader.read().filter(|bytes| !bytes.is_empty()) {
            left.extend(bytes);
        }
        left.append(&mut self.unsent);
        self.source.unread(left);
    }
}

/// If `target` fails, the pipe closes, and the child's next write kills it.
async fn drain(reader: Option<Reader>, target: Option<&Fd>) -> io::Result<()> {
    let (Some(reader), Some(target)) = (reader, target) else {
        return Ok(());
    };
    loop {
        ready(reader.subscribe()).await;
        let Some(bytes) = reader.read() else {
            return Ok(());
        };
        target.write(&bytes).await?;
    }
}

/// What a child can be given without a pipe.
fn own_input(fd: &Fd) -> Option<Input<'static>> {
    match streams::of(fd).kind {
        _ if streams::of(fd).has_unread() => None,
        Kind::Stdin(_) => Some(Input::Stdin),
        Kind::Device(Device::Null) => Some(Input::Null),
        _ => None,
    }
}

fn own_output(fd: &Fd) -> Option<Output<'static>> {
    match streams::of(fd).kind {
        Kind::Stdout(_) => Some(Output::Stdout),
        Kind::Stderr(_) => Some(Output::Stderr),
        Kind::Device(Device::Null) => Some(Output::Null),
        _ => None,
    }
}

fn output<'a>(fd: Option<&Fd>, pipe: Option<&'a (Reader, Writer)>) -> Output<'a> {
    match pipe {
        Some((_, writer)) => Output::Pipe(writer),
        None => fd.and_then(own_output).unwrap_or(Output::Null),
    }
}
