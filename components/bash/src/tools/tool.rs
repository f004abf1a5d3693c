//! What a tool is given: its arguments, its input, and a buffered output.

use super::options::Options;
use crate::sys::{
    errors::{Code, plain},
    files, streams,
};
use bashkit::graft::{BROKEN_PIPE, Call, Fd, Opening};
use std::{fmt::Display, io};

/// Output waits until there is this much, or until the tool waits for input.
const BUFFER_BYTES: usize = 32 << 10;

/// Why a tool ends early.
pub enum Stop {
    Status(i32),
    /// With the tool's own status for trouble.
    Error(String),
    /// To `--help` or `--version`.
    Answer(String),
}

pub type Done<T = ()> = Result<T, Stop>;

pub fn usage<T>(message: impl Into<String>) -> Done<T> {
    Err(Stop::Error(message.into()))
}

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Self {
        Self::Error(error.to_string())
    }
}

pub trait About<T> {
    /// Says what the error was about.
    fn about(self, subject: impl Display) -> Done<T>;
}

impl<T> About<T> for io::Result<T> {
    fn about(self, subject: impl Display) -> Done<T> {
        self.or_else(|error| usage(format!("{subject}: {error}")))
    }
}

pub struct Tool<'a> {
    pub call: Call<'a>,
    pub status: i32,
    /// The status after an error.
    pub trouble: i32,
    /// What [`Self::spill`] will write.
    pub out: Vec<u8>,
    pub stdout: Option<Fd>,
}

impl<'a> Tool<'a> {
    pub fn new(call: Call<'a>, trouble: i32) -> Self {
        Self {
            call,
            status: 0,
            trouble,
            out: Vec::new(),
            stdout: call.fds().get(&1).cloned(),
        }
    }

    pub fn options(&self, spec: &'static str) -> Done<Options> {
        Options::parse(spec, self.call.args)
    }

    /// Makes `name` absolute. An empty one stays so, and names nothing.
    pub fn path(&self, name: &str) -> String {
        match name {
            "" => String::new(),
            _ => self
                .call
                .directory()
                .join(name)
                .to_string_lossy()
                .into_owned(),
        }
    }

    /// `-` is stdin.
    pub fn open(&self, name: &str) -> io::Result<Input> {
        let fd = match name {
            "-" => self
                .call
                .fds()
                .get(&0)
                .cloned()
                .ok_or_else(|| plain(Code::BadDescriptor))?,
            _ => files::open(&self.path(name), Opening::Read)?,
        };
        Ok(Input {
            fd,
            bytes: Vec::new(),
            start: 0,
            has_ended: false,
        })
    }

    /// As [`Self::open`], and reports a failure.
    pub async fn input(&mut self, name: &str) -> Option<Input> {
        let opened = match self.open(name) {
            Ok(mut input) => input.fill(self).await.map(|_| input),
            Err(error) => Err(error.into()),
        };
        match opened {
            Ok(input) => return Some(input),
            Err(Stop::Error(error)) => self.fail(format!("{name}: {error}")).await,
            Err(_) => self.status = BROKEN_PIPE,
        }
        None
    }

    pub async fn read(&mut self, name: &str) -> Done<Vec<u8>> {
        let all = async { self.open(name)?.rest(self).await };
        all.await.map_err(|stop| match stop {
            Stop::Error(error) => Stop::Error(format!("{name}: {error}")),
            other => other,
        })
    }

    pub fn put(&mut self, bytes: impl AsRef<[u8]>) {
        self.out.extend_from_slice(bytes.as_ref());
    }

    pub async fn print(&mut self, bytes: impl AsRef<[u8]>) -> Done {
        self.put(bytes);
        self.spill().await
    }

    /// Writes the output if there is much of it.
    pub async fn spill(&mut self) -> Done {
        if self.out.len() >= BUFFER_BYTES {
            Box::pin(self.flush()).await
        } else {
            Ok(())
        }
    }

    pub async fn flush(&mut self) -> Done {
        let written = match &self.stdout {
            _ if self.out.is_empty() => Ok(()),
            Some(stdout) => stdout.write(&self.out).await,
            None => Err(plain(Code::BadDescriptor)),
        };
        self.out.clear();
        match written {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
                Err(Stop::Status(BROKEN_PIPE))
            }
            written => written.about("write error"),
        }
    }

    /// Writes to stderr, after what has been printed so far.
    pub async fn say(&mut self, text: String) {
        if Box::pin(self.flush()).await.is_err() {
            self.status = self.trouble;
        }
        if let Some(stderr) = self.call.fds().get(&2) {
            let _ = stderr.write(text.as_bytes()).await;
        }
    }

    pub async fn warn(&mut self, message: impl Display) {
        let text = format!("{}: {message}\n", self.call.name);
        self.say(text).await;
    }

    /// Reports an error that the tool goes on after.
    pub async fn fail(&mut self, message: impl Display) {
        self.warn(message).await;
        self.status = self.trouble;
    }

    /// Reports the error of one operand's work. Any other stop ends the tool.
    pub async fn go_on(&mut self, done: Done) -> Done {
        match done {
            Err(Stop::Error(message)) => self.fail(message).await,
            other => return other,
        }
        Ok(())
    }

    /// Returns the status.
    pub async fn end(mut self, mut done: Done) -> i32 {
        if let Err(Stop::Answer(answer)) = &done {
            self.put(format!("{}: {answer}\n", self.call.name));
            done = Ok(());
        }
        let flushed = self.flush().await;
        for done in [done, flushed] {
            if let Err(Stop::Status(status)) = self.go_on(done).await {
                self.status = status;
            }
        }
        self.status
    }
}

pub struct Input {
    pub fd: Fd,
    bytes: Vec<u8>,
    start: usize,
    has_ended: bool,
}

impl Input {
    /// What has been read and not yet taken.
    pub fn ahead(&self) -> &[u8] {
        &self.bytes[self.start..]
    }

    pub fn take(&mut self, count: usize) -> &[u8] {
        self.start += count;
        &self.bytes[self.start - count..self.start]
    }

    /// Reads more. Returns whether there was any.
    pub async fn fill(&mut self, tool: &mut Tool<'_>) -> Done<bool> {
        if self.has_ended {
            return Ok(false);
        }
        if streams::of(&self.fd).file().is_none() {
            tool.flush().await?;
        }
        let chunk = self.fd.read().await?;
        self.has_ended = chunk.is_empty() || files::is_last_chunk(&self.fd, &chunk);
        let has_more = !chunk.is_empty();
        self.bytes.drain(..std::mem::take(&mut self.start));
        if self.bytes.is_empty() {
            self.bytes = chunk;
        } else {
            self.bytes.extend(chunk);
        }
        Ok(has_more)
    }

    pub async fn is_at_end(&mut self, tool: &mut Tool<'_>) -> Done<bool> {
        Ok(self.ahead().is_empty() && !self.fill(tool).await?)
    }

    pub async fn chunk(&mut self, tool: &mut Tool<'_>) -> Done<Option<&[u8]>> {
        Ok((!self.is_at_end(tool).await?).then(|| self.take(self.ahead().len())))
    }

    /// With its `end`, unless it is the last and has none.
    pub async fn line(&mut self, tool: &mut Tool<'_>, end: u8) -> Done<Option<&[u8]>> {
        self.until(tool, |bytes| memchr::memchr(end, bytes)).await
    }

    /// As many whole lines as are at hand.
    pub async fn lines(&mut self, tool: &mut Tool<'_>, end: u8) -> Done<Option<&[u8]>> {
        self.until(tool, |bytes| memchr::memrchr(end, bytes)).await
    }

    async fn until(
        &mut self,
        tool: &mut Tool<'_>,
        find: impl Fn(&[u8]) -> Option<usize>,
    ) -> Done<Option<&[u8]>> {
        let mut searched = 0;
        loop {
            if let Some(at) = find(&self.ahead()[searched..]) {
                return Ok(Some(self.take(searched + at + 1)));
            }
            searched = self.ahead().len();
            if !Box::pin(self.fill(tool)).await? {
                return Ok((searched > 0).then(|| self.take(searched)));
            }
        }
    }

    pub async fn rest(&mut self, tool: &mut Tool<'_>) -> Done<Vec<u8>> {
        while self.fill(tool).await? {}
        self.bytes.drain(..std::mem::take(&mut self.start));
        Ok(std::mem::take(&mut self.bytes))
    }

    /// Leaves the rest of a file for the next command, as a seek would.
    pub fn give_back(self) {
        if streams::of(&self.fd).file().is_some() {
            self.fd.unread(self.ahead().to_vec());
        }
    }
}

pub fn without(line: &[u8], end: u8) -> &[u8] {
    line.strip_suffix(&[end]).unwrap_or(line)
}

/// What ends a line, given `-z` or not.
pub fn line_end(options: &Options) -> u8 {
    if options.has("z") { 0 } else { b'\n' }
}

pub fn join(directory: &str, name: &str) -> String {
    format!(
        "{directory}{}{name}",
        if directory.ends_with('/') { "" } else { "/" }
    )
}

pub fn base_name(path: &str) -> &str {
    match path.trim_end_matches('/') {
        "" => &path[..path.len().min(1)],
        trimmed => trimmed.rsplit('/').next().unwrap_or(trimmed),
    }
}

pub fn parent(path: &str) -> &str {
    match path.trim_end_matches('/').rsplit_once('/') {
        Some(("", _)) => "/",
        Some((parent, _)) => parent,
        None if path.starts_with('/') => "/",
        None => ".",
    }
}
