//! Processes and pipes, through `wasmhost:guest/processes`.

use super::bindings::wasmhost::guest0_2_0::processes::{self, Input, Output, Written};
use crate::{
    Error, Result,
    process::{Command, Status, Stdio},
};
use std::{collections::VecDeque, io, path::Path};

const PIPE_BYTES: usize = 64 << 10;

/// The end of a pipe that gives bytes.
#[derive(Debug)]
pub struct Reader {
    end: processes::Reader,
    unread: VecDeque<u8>,
}

/// The end of a pipe that takes bytes. Its reader sees the end once every writer is dropped.
#[derive(Debug)]
pub struct Writer(processes::Writer);

pub(crate) struct Child(processes::Process);

/// A pipe, which holds 64 KiB before its writer has to wait.
pub fn pipe() -> (Reader, Writer) {
    let (end, writer) = processes::pipe();
    (
        Reader {
            end,
            unread: VecDeque::new(),
        },
        Writer(writer),
    )
}

/// Reads from both as they fill, so that the writer of one never waits for the other.
pub(crate) fn read_both(readers: [Reader; 2]) -> [Vec<u8>; 2] {
    let (mut all, mut open) = (<[Vec<u8>; 2]>::default(), vec![0, 1]);
    while !open.is_empty() {
        let ready = Vec::from_iter(open.iter().map(|at| readers[*at].end.subscribe()));
        wasip2::io::poll::poll(&Vec::from_iter(&ready));
        open.retain(|at| {
            readers[*at]
                .end
                .read()
                .map(|bytes| all[*at].extend(bytes))
                .is_some()
        });
    }
    all
}

impl io::Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.unread.is_empty() {
            match self.end.read() {
                Some(bytes) if bytes.is_empty() => self.end.subscribe().block(),
                Some(bytes) => self.unread = bytes.into(),
                None => break,
            }
        }
        self.unread.read(buffer)
    }
}

impl io::Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let bytes = &bytes[..bytes.len().min(PIPE_BYTES)];
        loop {
            match self.0.write(bytes) {
                Written::All => return Ok(bytes.len()),
                Written::Full => self.0.subscribe().block(),
                Written::Closed => return Err(io::ErrorKind::BrokenPipe.into()),
            }
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Child {
    pub(crate) fn spawn(command: Command) -> Result<Self> {
        let Command {
            args,
            env,
            directory,
            stdin,
            stdout,
            stderr,
        } = command;
        // Rust takes itself to be in `/`, while its relative paths start where the host says.
        let here = wasip2::cli::environment::initial_cwd().unwrap_or_else(|| "/".to_owned());
        let directory = directory.map_or(here.clone(), |directory| {
            Path::new(&here).join(directory).display().to_string()
        });
        let input = match &stdin {
            Stdio::Inherit => Input::Stdin,
            Stdio::Null => Input::Null,
            Stdio::Pipe(reader) => Input::Pipe(&reader.end),
        };
        let (stdout, stderr) = (
            output(&stdout, Output::Stdout),
            output(&stderr, Output::Stderr),
        );
        // What this program has printed comes before what the process prints.
        io::Write::flush(&mut io::stdout())?;
        processes::spawn(
            &args,
            &Vec::from_iter(env),
            &directory,
            &input,
            &stdout,
            &stderr,
        )
        .map(Self)
        .map_err(|failure| Error::Failed(failure.message))
    }

    pub(crate) fn id(&self) -> u32 {
        self.0.id()
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.0.subscribe().ready()
    }

    pub(crate) fn wait(&self) -> Status {
        match self.0.wait() {
            processes::Status::Exited(code) => Status::Exited(code),
            processes::Status::Killed(signal) => Status::Killed(signal),
        }
    }

    pub(crate) fn kill(&self, signal: u8) {
        self.0.kill(signal);
    }
}

fn output<'a>(stream: &'a Stdio<Writer>, own: Output<'a>) -> Output<'a> {
    match stream {
        Stdio::Inherit => own,
        Stdio::Null => Output::Null,
        Stdio::Pipe(writer) => Output::Pipe(&writer.0),
    }
}
