//! `wasmhost runtime`.

use super::{args, console};
use crate::{
    Error, ErrorKind, Host, Language, Program, Result, program::Source, runtime::Runtime, text::inert,
};

pub(super) fn run(command: args::Runtime) -> Result<()> {
    let host = args::Wall::default().host()?;
    let (runtimes, compiler) = host.runtimes();
    match command {
        args::Runtime::List => console::print(|out| {
            [Runtime::Python, Runtime::JavaScript].into_iter().try_for_each(|runtime| {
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
        args::Runtime::Install { language, from: Some(_) } if language.len() > 1 => {
            Err(Error::new(ErrorKind::Input, "one file cannot be the interpreter of two languages")
                .with_help("install each on its own"))
        }
        args::Runtime::Install { language, from } => language.into_iter().try_for_each(|language| {
            runtimes.supply(language.into(), from.as_deref(), compiler)?;
            install(&host, language)?;
            console::say(format_args!("{language} is ready"));
            Ok(())
        }),
    }
}

pub(super) fn install(host: &Host, language: Language) -> Result<()> {
    host.install_with(language, &|step| {
        console::say(format_args!("installing {}: {step}", Runtime::from(language).name()))
    })
}

/// Installs a script's interpreter on first use. It blocks.
pub(super) fn compile(host: &Host, source: Source) -> Result<Program> {
    if let Some(language) =
        source.language.filter(|language| host.runtimes().0.locate((*language).into()).is_none())
    {
        install(host, language)?;
    }
    host.compile(source)
}
