//! `wasmhost runtime`.

use super::{args, console};
use crate::{
    host::Host,
    program::{Language, Program, Source},
    runtime::Runtime,
};
use wasmhost_policy::{Error, ErrorKind, Result, text::inert};

pub(super) fn run(command: args::Runtime) -> Result<()> {
    let host = args::Wall::default().host()?;
    let (runtimes, compiler) = (&host.services.runtimes, &host.services.compiler);
    match command {
        args::Runtime::List => console::print(|out| {
            Runtime::ALL.into_iter().try_for_each(|runtime| {
                let state = match runtimes.locate(runtime) {
                    Some((path, is_supplied)) => format!(
                        "{:<10} {}",
                        if is_supplied { "supplied" } else { "installed" },
                        inert(&path.to_string_lossy())
                    ),
                    None => "not installed".to_owned(),
                };
                out.line("", format_args!("{:<11} {state}", runtime.name()))
            })
        }),
        args::Runtime::Install {
            language,
            from: Some(_),
        } if language.len() > 1 => Err(Error::new(
            ErrorKind::Input,
            "one file cannot be the interpreter of two languages",
        )
        .with_help("install each on its own")),
        args::Runtime::Install { language, from } => {
            language.into_iter().try_for_each(|language| {
                runtimes.supply(language.into(), from.as_deref(), compiler)?;
                install(&host, language)?;
                console::say(format_args!("{language} is ready"));
                Ok(())
            })
        }
        args::Runtime::Bundle { dir } => [Language::Python, Language::JavaScript, Language::Bash]
            .into_iter()
            .try_for_each(|language| {
                install(&host, language)?;
                runtimes.bundle(language.into(), &dir, compiler)
            }),
    }
}

/// Installs the interpreter unless there is one, and says each step on stderr. It blocks.
fn install(host: &Host, language: Language) -> Result<()> {
    host.services.install_with(language, &|step| {
        console::say(format_args!(
            "installing {}: {step}",
            Runtime::from(language).name()
        ))
    })
}

/// Installs a script's interpreter on first use. It blocks.
pub(super) fn compile(host: &Host, source: Source) -> Result<Program> {
    if let Some(language) = source.language {
        install_for(host, language, &String::from_utf8_lossy(&source.bytes))?;
    }
    host.services.compile(source)
}

/// Installs what `source` needs and the machine lacks. It blocks.
///
/// A guest cannot start a build. So for a shell, this also tries each interpreter that its lines
/// seem to name.
pub(super) fn install_for(host: &Host, language: Language, source: &str) -> Result<()> {
    let is_missing = |language: Language| {
        host.services.runtimes.loaded(language.into()).is_none()
            && host.services.runtimes.locate(language.into()).is_none()
    };
    if is_missing(language) {
        install(host, language)?;
    }
    for other in [Language::Python, Language::JavaScript] {
        let is_named = || {
            source
                .split(|c: char| !c.is_ascii_alphanumeric())
                .any(|word| {
                    let named = word.parse::<Language>().map(Runtime::from);
                    named.is_ok_and(|named| named == other.into())
                        || Runtime::from(other).commands().contains(&word)
                })
        };
        if language == Language::Bash
            && is_missing(other)
            && is_named()
            && let Err(error) = install(host, other)
        {
            console::say(format_args!("warning: {error}"));
        }
    }
    Ok(())
}
