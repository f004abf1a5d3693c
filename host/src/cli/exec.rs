//! `wasmhost exec`.

use super::{args::Exec, console, running};
use crate::{
    program::{Language, Source},
    worker::Spare,
};
use std::{io::Write, path::Path, sync::Arc};
use wasmhost_outside::machine::files;
use wasmhost_policy::{Error, ErrorKind, Result, text};
use wasmhost_protocol::seam;

const MAX_INPUT_BYTES: u64 = 64 << 20;

pub(super) async fn run(args: Exec, spare: Option<Arc<Spare>>) -> Result<u8> {
    running::under_policy(args.session, spare, async |running| {
        let call = args
            .call
            .map(|name| {
                read_input(args.input.as_deref().unwrap_or("{}")).map(|input| (name, input))
            })
            .transpose()?;
        let source = read_source(&args.program, args.language)?;
        let (host, program) = running.load(source)?;
        if args.list {
            let json = serde_json::json!(host.functions(&program).await?);
            return console::print(|out| {
                writeln!(out, "{}", text::inert_json(&format!("{json:#}")))
            })
            .map(|()| 0);
        }
        running
            .once(host, program, |task| match call {
                // Stdout is kept for the result, so that it can be parsed.
                Some((name, input)) => task.args(args.args).call(name, input).stdout_to_stderr(),
                None => task.args(args.args),
            })
            .await
    })
    .await
}

/// Reads the program from a file, or from stdin for `-`. A given `language` overrides the guess.
pub(super) fn read_source(program: &Path, language: Option<Language>) -> Result<Source> {
    let is_stdin = program == Path::new("-");
    let mut source = if is_stdin {
        let bytes = files::read_stdin("program", seam::MAX_PROGRAM_BYTES)?;
        Source::new(
            &language.map_or("main".to_owned(), |language| {
                format!("main.{}", language.extension())
            }),
            bytes,
        )?
    } else {
        Source::read(program)?
    };
    source.language = language.or(source.language);
    if is_stdin && source.language.is_none() && !source.is_wasm() {
        return Err(Error::new(
            ErrorKind::Input,
            "source on stdin does not say what language it is in",
        )
        .with_help("add --language python, javascript, typescript or bash"));
    }
    Ok(source)
}

/// `argument` is the JSON itself, `@FILE`, or `-` for stdin.
fn read_input(argument: &str) -> Result<serde_json::Value> {
    let bytes = match argument.strip_prefix('@') {
        Some(file) => Some(files::read_bounded(
            file.as_ref(),
            "JSON input",
            MAX_INPUT_BYTES,
            ErrorKind::Input,
        )?),
        None => (argument == "-")
            .then(|| files::read_stdin("JSON input", MAX_INPUT_BYTES))
            .transpose()?,
    };
    let text = bytes.map_or(Ok(argument.to_owned()), |bytes| files::decode_text(&bytes));
    let parsed = text
        .map_err(|line| format!("line {line} is not UTF-8"))
        .and_then(|text| serde_json::from_str(&text).map_err(|cause| cause.to_string()));
    parsed.map_err(|cause| {
        Error::new(ErrorKind::Input, format!("--input is not JSON: {cause}"))
            .caused_by(cause)
            .with_help("write an object in single quotes, such as --input '{\"name\": \"value\"}'")
    })
}
