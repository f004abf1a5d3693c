//! The prompt on the controlling terminal.

use super::question::Question;
use rustix::{
    fd::OwnedFd,
    fs::{Mode, OFlags},
    io::Errno,
    termios,
    termios::QueueSelector,
};
use std::{io, time::Duration};
use wasmhost_policy::{
    Error, ErrorKind, Result,
    text::{shorten, visible},
};
use wasmhost_protocol::record::Answer;

/// Held by a prompt, and for each read and write of a guest's streams where those are a terminal.
/// So no guest can print over a question, or take its answer.
pub static TERMINAL: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());

/// More than this would push the question off the screen, so it takes a key to see.
const ROWS_SHOWN: usize = 30;
/// How often the terminal is tried. There is no waiting on it, since macOS cannot poll `/dev/tty`.
const LOOK_EVERY: Duration = Duration::from_millis(10);
const NO_TERMINAL: &str =
    "there is no terminal to ask on; run it from one, or give --approver COMMAND";

struct Tty(OwnedFd);

pub(super) async fn ask(question: Question) -> Result<Answer> {
    let tty = Tty::open().ok_or_else(|| Error::new(ErrorKind::Host, NO_TERMINAL))?;
    let _alone = TERMINAL.lock().await;
    let _closing = EndLine(&tty);
    converse(&tty, &question)
        .await
        .map_err(|cause| Error::io(ErrorKind::Host, "use", "the terminal".as_ref(), cause))
}

async fn converse(tty: &Tty, question: &Question) -> io::Result<Answer> {
    let width = termios::tcgetwinsize(&tty.0).map_or(0, |size| size.ws_col.into());
    // A terminal may report no width at all.
    let width = if width < 20 { 80 } else { width };
    let rows = || {
        let heading = question
            .heading()
            .into_iter()
            .flat_map(|line| wrap(line, width, "  "));
        heading.chain(
            question
                .content()
                .flat_map(|line| wrap(line, width, "  │ ")),
        )
    };
    let mut is_cut = rows().nth(ROWS_SHOWN).is_some();
    // The reset undoes any colour that the guest left on.
    tty.write(&format!(
        "\x1b[0m\nwasmhost: a decision is needed\n{}",
        rows().take(ROWS_SHOWN).collect::<String>()
    ))
    .await?;
    loop {
        let lines = [
            is_cut.then(|| "the rest is NOT SHOWN: v shows everything".to_owned()),
            question.scope.as_ref().map(|scope| {
                format!(
                    "s allows, for the rest of the session: {}",
                    visible(&shorten(scope, 300))
                )
            }),
        ];
        let session = if question.scope.is_some() {
            ", s = session"
        } else {
            ""
        };
        let notes = lines
            .into_iter()
            .flatten()
            .flat_map(|line| wrap(line, width, "  "))
            .collect::<String>();
        // What was typed before the question appeared is no answer to it.
        termios::tcflush(&tty.0, QueueSelector::IFlush)?;
        tty.write(&format!("{notes}Allow it? [y = yes{session}, N = no] "))
            .await?;
        match &*tty.read_line().await?.trim().to_lowercase() {
            "y" | "yes" => return Ok(Answer::Once),
            "s" | "session" if question.scope.is_some() => return Ok(Answer::Session),
            "" | "n" | "no" => return Ok(Answer::No),
            "v" => {
                for row in rows() {
                    tty.write(&row).await?;
                }
                is_cut = false;
            }
            _ => {}
        }
    }
}

/// Breaks `line` before the terminal would. Every row then starts with our margin, so the guest's
/// text cannot pass for ours.
fn wrap(line: String, width: usize, margin: &'static str) -> impl Iterator<Item = String> {
    let (mut start, mut margin) = (Some(0), margin);
    std::iter::from_fn(move || {
        let (rest, mut used) = (&line[start?..], margin.chars().count());
        let end = rest.find(|c: char| {
            // Any other character may be two columns wide, and breaking too early does no harm.
            used += if c.is_ascii() { 1 } else { 2 };
            used > width
        });
        let row = format!("{margin}{}\n", &rest[..end.unwrap_or(rest.len())]);
        (start, margin) = (start.zip(end).map(|(start, end)| start + end), "  ┆ ");
        Some(row)
    })
}

impl Tty {
    /// `None` also in a background job, which a read would suspend.
    fn open() -> Option<Self> {
        let flags = OFlags::RDWR | OFlags::NONBLOCK | OFlags::CLOEXEC | OFlags::NOCTTY;
        let tty = rustix::fs::open("/dev/tty", flags, Mode::empty()).ok()?;
        (termios::tcgetpgrp(&tty).ok()? == rustix::process::getpgrp()).then_some(Self(tty))
    }

    async fn write(&self, text: &str) -> io::Result<()> {
        let mut bytes = text.as_bytes();
        while !bytes.is_empty() {
            match rustix::io::write(&self.0, bytes) {
                Err(Errno::AGAIN | Errno::INTR) => tokio::time::sleep(LOOK_EVERY).await,
                written => bytes = &bytes[written?..],
            }
        }
        Ok(())
    }

    /// The end of input is an empty line, and so a no.
    async fn read_line(&self) -> io::Result<String> {
        let (mut line, mut byte) = (Vec::new(), [0]);
        loop {
            match rustix::io::read(&self.0, &mut byte) {
                Err(Errno::AGAIN | Errno::INTR) => tokio::time::sleep(LOOK_EVERY).await,
                Err(cause) => return Err(cause.into()),
                Ok(0) => return Ok(String::new()),
                Ok(_) if matches!(byte[0], b'\n' | b'\r') => {
                    return Ok(String::from_utf8_lossy(&line).into_owned());
                }
                Ok(_) => line.push(byte[0]),
            }
        }
    }
}

/// Ends the line however the question ends. A timeout would leave the cursor behind the prompt.
struct EndLine<'a>(&'a Tty);

impl Drop for EndLine<'_> {
    fn drop(&mut self) {
        _ = rustix::io::write(&self.0.0, b"\n");
    }
}
