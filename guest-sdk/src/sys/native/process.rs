//! Processes in a native build. Each ends as it starts, with the output that the test has given.

use super::{HOST, unanswered};
use crate::{
    Result,
    process::{Command, Status, Stdio},
};
use std::{
    cell::RefCell,
    collections::VecDeque,
    io::{self, Write},
    rc::Rc,
};

/// The end of a pipe that gives bytes.
#[derive(Debug)]
pub struct Reader(Rc<RefCell<VecDeque<u8>>>);

/// The end of a pipe that takes bytes. Its reader sees the end once every writer is dropped.
#[derive(Debug)]
pub struct Writer(Rc<RefCell<VecDeque<u8>>>);

pub(crate) struct Child(Status);

/// A pipe, which in WebAssembly holds 64 KiB before its writer has to wait.
pub fn pipe() -> (Reader, Writer) {
    let bytes = Rc::default();
    (Reader(Rc::clone(&bytes)), Writer(bytes))
}

pub(crate) fn read_both(readers: [Reader; 2]) -> [Vec<u8>; 2] {
    readers.map(|reader| reader.0.take().into())
}

impl io::Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.borrow_mut().read(buffer)
    }
}

impl Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.borrow_mut().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Child {
    pub(crate) fn spawn(command: Command) -> Result<Self> {
        let answer = HOST.with_borrow(|host| host.commands.clone());
        let output = answer
            .ok_or_else(|| unanswered(format!("run {}", command.args.join(" ")), "on_command"))?(
            &command,
        )?;
        for (stream, bytes) in [
            (command.stdout, output.stdout),
            (command.stderr, output.stderr),
        ] {
            if let Stdio::Pipe(mut writer) = stream {
                writer.write_all(&bytes)?;
            }
        }
        Ok(Self(output.status))
    }

    pub(crate) fn id(&self) -> u32 {
        2
    }

    pub(crate) fn has_ended(&self) -> bool {
        true
    }

    pub(crate) fn wait(&self) -> Status {
        self.0
    }

    pub(crate) fn kill(&self, _signal: u8) {}
}
