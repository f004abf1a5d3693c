//! `wasmhost shell`: one line, a script on stdin, or a line at a time from a terminal.

use super::{
    args::Shell,
    console, exec,
    outputs::Saver,
    packages,
    running::{self, Running},
    runtime,
    signals::Signals,
};
use crate::{Host, Language, Session, program::Source, worker::Spare};
use rustyline::{DefaultEditor, error::ReadlineError};
use std::{io::IsTerminal, pin::pin, sync::Arc};
use tokio::signal::unix::{SignalKind, signal};
use wasmhost_outside::machine;
use wasmhost_policy::{Error, ErrorKind, Result, text};

/// The shell reads these steps as typed ones: it shows its directory, and can ask for more.
const DIALECT: &str = "interactive";
/// Its error for a step that stops in the middle of a command.
const INCOMPLETE: &str = "incomplete";

pub(super) async fn run(
    Shell {
        line,
        resume,
        session,
        args,
    }: Shell,
    spare: Option<Arc<Spare>>,
) -> Result<u8> {
    running::under_policy(session, spare, async |running| {
        let source = match line {
            Some(line) => Source {
                language: Some(Language::Bash),
                ..Source::new("bash", line.into_bytes())?
            },
            None if std::io::stdin().is_terminal() => return interact(running, args, resume).await,
            None if resume.is_some() => {
                return Err(Error::new(ErrorKind::Input, "--resume needs a terminal")
                    .with_help("from a program, call `resume` on a host"));
            }
            None => exec::read_source("-".as_ref(), Some(Language::Bash))?,
        };
        let (host, program) = running.load(source)?;
        running.once(host, program, |task| task.args(args)).await
    })
    .await
}

async fn interact(running: Running<'_>, args: Vec<String>, resume: Option<String>) -> Result<u8> {
    let host = running.host()?;
    runtime::install_for(&host, Language::Bash, "")?;
    packages::fetch_ahead(&host, running.policy).await?;
    let program = host.interpreter(Language::Bash).await?;
    let mut directory = running
        .policy
        .grants()
        .dirs
        .first()
        .map_or("/", |grant| &grant.mount)
        .to_owned();
    let (task, mut ending) = running.task(&program, Signals::watch_but_interrupt)?;
    // The terminal is the prompt's. A line that could read it would take what is typed ahead.
    let task = task.args(args).stdin([]);
    let mut session = match resume {
        Some(origin) => {
            let mut session = host.resume(&origin, task).await?;
            // An empty line has the shell's directory for its value.
            let step = session
                .run_as(Language::Bash, DIALECT, String::new())
                .await?;
            directory = step.text.unwrap_or(directory);
            session
        }
        None => host.open(task).await?,
    };

    let stdin = rustix::stdio::stdin();
    let settings = rustix::termios::tcgetattr(stdin);
    let conversed = tokio::select! {
        conversed = converse(&host, &mut session, directory, &mut ending.saver) => conversed,
        () = ending.signals.clone().arrival() => Ok(()),
    };
    // A signal can come while the prompt has the terminal in raw mode.
    _ = settings.and_then(|settings| {
        rustix::termios::tcsetattr(stdin, rustix::termios::OptionalActions::Now, &settings)
    });
    // A terminal that has failed says nothing about whether the work was finished.
    let report = match conversed {
        Ok(()) if ending.signals.exit_status() == 0 => session.close().await,
        _ => session.cancel().await,
    };
    host.shutdown().await;
    let status = ending.tell(report, true).await?;
    conversed.map(|()| status)
}

/// Returns once the person or a step has ended the session.
async fn converse(
    host: &Host,
    session: &mut Session,
    mut directory: String,
    saver: &mut Saver,
) -> Result<()> {
    let unusable = |cause: &dyn std::fmt::Display| {
        Error::new(ErrorKind::Host, format!("cannot use the terminal: {cause}"))
            .with_help("give the commands with -c, or on stdin")
    };
    let mut editor = DefaultEditor::new().map_err(|cause| unusable(&cause))?;
    let (mut typed, id) = (String::new(), session.id().to_owned());
    loop {
        let prompt = if typed.is_empty() {
            format!(
                "wasmhost:{}$ ",
                text::inert(&text::shorten(&directory, 200))
            )
        } else {
            "> ".to_owned()
        };
        let line;
        (editor, line) = machine::blocking(move || {
            let line = editor.readline(&prompt);
            (editor, line)
        })
        .await;
        match line {
            // Bare, it would give the last line's status, and a failing one would discard all the work.
            Ok(line) if typed.is_empty() && line.trim() == "exit" => return Ok(()),
            Ok(line) => typed = typed + &line + "\n",
            Err(ReadlineError::Eof) if typed.is_empty() => return Ok(()),
            Err(ReadlineError::Eof | ReadlineError::Interrupted) => typed.clear(),
            Err(cause) => return Err(unusable(&cause)),
        }
        if typed.trim().is_empty() {
            typed.clear();
            continue;
        }
        runtime::install_for(host, Language::Bash, &typed)?;

        let (interrupter, mut interrupts) = (
            session.interrupter(),
            signal(SignalKind::interrupt()).map_err(|cause| unusable(&cause))?,
        );
        let mut running = pin!(session.run_as(Language::Bash, DIALECT, typed.clone()));
        let step = loop {
            tokio::select! {
                step = &mut running => break step,
                _ = interrupts.recv() => interrupter.interrupt(),
            }
        };
        let step = match step {
            Err(error) if error.kind() == ErrorKind::Ended => return Ok(()),
            step => step?,
        };
        step.denials
            .iter()
            .for_each(|denial| console::say(format_args!("denied {denial}")));
        // The report has the outputs of a step that ends the session.
        if step.report.is_some() {
            return Ok(());
        }
        match saver.save(&step.outputs, &host.services.state.home.sessions, &id) {
            Ok(told) => told.iter().for_each(console::say),
            Err(error) => console::error(&error),
        }
        match step.error.as_deref() {
            Some(INCOMPLETE) => continue,
            Some(error) => console::say(error),
            None => {}
        }
        directory = step.text.unwrap_or(directory);
        _ = editor.add_history_entry(std::mem::take(&mut typed).trim_end());
    }
}
