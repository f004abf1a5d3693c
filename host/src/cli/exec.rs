//! `wasmhost exec`.

use super::{args::Exec, console, signals::Signals, status};
use crate::{
    Approver, Commit, Error, ErrorKind, Language, Outcome, Policy, Program, Report, Result, Task, files,
    program::Source, text, worker::Spare,
};
use std::{
    ffi::OsString,
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

const MAX_INPUT_BYTES: u64 = 64 << 20;
/// The report has them all.
const MAX_DENIALS_SHOWN: usize = 10;
/// After a limit or a signal, a pipe that nobody reads must not keep the process alive.
const READER_GRACE: Duration = Duration::from_millis(250);

/// A worker takes as long to start as this process has, so it begins before the arguments are parsed. A wrong guess
/// only costs time.
pub(super) fn start_worker_ahead(args: &[OsString]) -> Option<Arc<Spare>> {
    let mut choices = args.iter().cloned().chain(std::env::var_os("WASMHOST_ISOLATION"));
    let is_likely = args.get(1)? == "exec" && !choices.any(|word| word == "off" || word == "--isolation=off");
    is_likely.then(Spare::new)?.ok().inspect(Spare::fill).map(Arc::new)
}

pub(super) async fn run(args: Exec, spare: Option<Arc<Spare>>) -> Result<u8> {
    let policy = args.policy.as_ref().map(Policy::load).transpose()?.unwrap_or_default();
    let call = args
        .call
        .map(|name| read_input(args.input.as_deref().unwrap_or("{}")).map(|input| (name, input)))
        .transpose()?;
    let source = read_source(&args.program, args.language)?;
    let mut builder = args.wall.builder();
    (builder.isolation.is_for_one_session, builder.spare) = (true, spare);
    let host = builder.build()?;
    // A program that is not pinned never reaches the compiler.
    let program = match policy.grants().decide_program(&source.name, &source.sha256) {
        Ok(()) => super::runtime::compile(&host, source)?,
        Err(denial) => Program::new(source.name, source.sha256, Err(denial), Default::default()),
    };
    if args.list {
        let json = serde_json::json!(host.functions(&program).await?);
        return console::print(|out| writeln!(out, "{}", text::inert_json(&format!("{json:#}")))).map(|()| 0);
    }
    host.workers().inspect(|workers| workers.expect(&program));
    let report_file = args.report.as_deref().map(ReportFile::open).transpose()?;

    let signals = Signals::watch(policy.grants().tokens.values().any(|token| token.revoke.is_some()))?;
    let mut task =
        Task::new(&program, &policy).args(args.args).inherit_stdio().cancel_on(signals.clone().arrival());
    task = task.labels(args.label).approver(args.approver.map_or_else(Approver::terminal, Approver::command));
    task.kept.protected.extend(args.report);
    if let Some(trigger) = args.trigger {
        task = task.trigger(trigger);
    }
    if let Some((name, input)) = call {
        task = task.call(name, input).stdout_to_stderr();
    }
    let report = host.run(task).await?;
    host.shutdown().await;
    // The process is about to end, and taking the engine apart would cost it a millisecond.
    std::mem::forget((host, program));

    let status = exit_status(&report, signals.exit_status());
    let (messages, is_stopped) =
        (messages(&report), matches!(report.outcome, Outcome::Limit | Outcome::Cancelled));
    // A regular file never waits for a reader, so it is written whatever happens next.
    let (to_file, to_stream): (Vec<_>, Vec<_>) = report_file.into_iter().partition(ReportFile::is_regular);
    let written = to_file.into_iter().try_for_each(|file| file.write(&report));
    if messages.is_empty() && to_stream.is_empty() && report.result.is_none() {
        return written.map(|()| status);
    }
    let telling = crate::blocking(move || {
        messages.iter().for_each(console::say);
        if let Some(result) = &report.result {
            console::print(|out| writeln!(out, "{}", text::inert_json(&result.to_string())))?;
        }
        to_stream.into_iter().try_for_each(|stream| stream.write(&report))
    });
    let giving_up = async {
        if !is_stopped {
            signals.arrival().await;
        }
        tokio::time::sleep(READER_GRACE).await;
    };
    tokio::select! {
        told = telling => written.and(told).map(|()| status),
        () = giving_up => written.map(|()| status),
    }
}

pub(super) fn read_source(program: &Path, language: Option<Language>) -> Result<Source> {
    let is_stdin = program == Path::new("-");
    let mut source = if is_stdin {
        let bytes = files::read_stdin("program", crate::seam::MAX_PROGRAM_BYTES)?;
        Source::new(
            &language.map_or("main".to_owned(), |language| format!("main.{}", language.extension())),
            bytes,
        )?
    } else {
        Source::read(program)?
    };
    source.language = language.or(source.language);
    if is_stdin && source.language.is_none() && !source.is_wasm() {
        return Err(Error::new(ErrorKind::Input, "source on stdin does not say what language it is in")
            .with_help("add --language python, javascript or typescript"));
    }
    Ok(source)
}

fn read_input(argument: &str) -> Result<serde_json::Value> {
    let bytes = match argument.strip_prefix('@') {
        Some(file) => {
            Some(files::read_bounded(file.as_ref(), "JSON input", MAX_INPUT_BYTES, ErrorKind::Input)?)
        }
        None => (argument == "-").then(|| files::read_stdin("JSON input", MAX_INPUT_BYTES)).transpose()?,
    };
    let text = bytes.map_or(Ok(argument.to_owned()), |bytes| files::decode_text(&bytes));
    let parsed = text
        .map_err(|line| format!("line {line} is not UTF-8"))
        .and_then(|text| serde_json::from_str(&text).map_err(|cause| cause.to_string()));
    parsed.map_err(|cause| {
        Error::new(ErrorKind::Input, format!("--input is not JSON: {cause}"))
            .with_help("write an object in single quotes, such as --input '{\"name\": \"value\"}'")
    })
}

fn exit_status(report: &Report, signal_status: u8) -> u8 {
    match report.outcome {
        Outcome::Failed => status::FAILED,
        _ if report.commit == Some(Commit::Conflict) => status::FAILED,
        // A code such as 256 must not read as success.
        Outcome::Exited => report.exit_code.map_or(1, |code| if code == 0 { 0 } else { (code as u8).max(1) }),
        Outcome::Limit => status::LIMIT,
        Outcome::Refused => status::REFUSED,
        Outcome::Trapped => status::TRAPPED,
        Outcome::Cancelled => signal_status,
    }
}

/// What the user can act on. A session that went well has nothing to say.
fn messages(report: &Report) -> Vec<String> {
    let session = &report.session;
    let shown = report
        .denials
        .iter()
        .take(MAX_DENIALS_SHOWN)
        .filter(|denial| report.message != Some(denial.to_string()));
    let mut messages: Vec<String> = shown.map(|denial| format!("denied {denial}")).collect();
    if report.denials.len() > MAX_DENIALS_SHOWN {
        messages.push(format!("for the other denials: wasmhost audit show {session}"));
    }
    messages.extend(report.warnings.iter().map(|warning| format!("warning: {}", text::inert(warning))));
    messages.extend(report.message.iter().map(|message| match (report.outcome, report.limit) {
        (_, Some(limit)) => {
            format!("stopped: {message}\n  to allow more, raise `{limit}` under [limits] in the policy")
        }
        (Outcome::Trapped | Outcome::Refused, _) => format!("{}: {message}", report.outcome),
        _ => message.clone(),
    }));
    let changes = text::count(report.changes.len(), "change");
    match report.commit {
        Some(Commit::Held | Commit::Conflict) => messages.push(format!(
            "{changes} held, not applied\n  to read:    wasmhost changes show {session}\n  to apply:   wasmhost changes apply {session}\n  to discard: wasmhost changes discard {session}"
        )),
        Some(Commit::Discarded) if !report.changes.is_empty() => {
            messages.push(format!("{changes} discarded, not applied\n  to read: wasmhost changes show {session}"));
        }
        _ => {}
    }
    messages
}

/// Opened before the session, so that a bad path is an error while nothing has happened yet.
struct ReportFile {
    file: File,
    path: PathBuf,
    /// It is ours and still empty, so it goes again if no session starts.
    is_placeholder: bool,
}

impl ReportFile {
    fn open(path: &Path) -> Result<Self> {
        let is_placeholder = fs::symlink_metadata(path).is_err();
        let file = File::options()
            .append(true)
            .create(true)
            .open(path)
            .map_err(|cause| Self::failed(path, &cause))?;
        Ok(Self { file, path: path.to_owned(), is_placeholder })
    }

    fn is_regular(&self) -> bool {
        self.file.metadata().is_ok_and(|metadata| metadata.is_file())
    }

    fn write(mut self, report: &Report) -> Result<()> {
        self.is_placeholder = false;
        let mut write = || {
            // What the guest wrote to `/dev/stdout` has to stay.
            if self.is_regular()
                && !["/dev/stdout", "/dev/stderr", "/dev/fd"]
                    .iter()
                    .any(|stream| self.path.starts_with(stream))
            {
                self.file.set_len(0)?;
            }
            self.file.write_all((text::inert_json(&serde_json::to_string_pretty(report)?) + "\n").as_bytes())
        };
        write().map_err(|cause| Self::failed(&self.path, &cause))
    }

    fn failed(path: &Path, cause: &io::Error) -> Error {
        Error::io(ErrorKind::Input, "write the report to", path, cause)
            .with_help("give --report a file in a directory that you can write")
    }
}

impl Drop for ReportFile {
    fn drop(&mut self) {
        if self.is_placeholder {
            _ = fs::remove_file(&self.path);
        }
    }
}
