//! `wasmhost check`.

use super::{args, console, exec::read_source};
use crate::{
    check::from_error,
    cli::status,
    host::Host,
    policy::Policy,
    program::{Language, Names, Outline, Source},
};
use std::io::Write;
use wasmhost_outside::machine::ulimits;
use wasmhost_policy::{Result, text};

pub(super) async fn run(args: args::Check) -> Result<u8> {
    let policy = args.parameters.load(args.policy.as_ref())?;
    let source = args
        .program
        .map(|program| read_source(&program, args.language))
        .transpose()?;
    let host = args::Wall::under(args.ceiling).host()?;
    // `check` builds no interpreter, but it warns if `exec` would have nowhere to build one.
    let is_built_first =
        |language: Language| host.services.runtimes.locate(language.into()).is_none();
    let needs_build = source
        .as_ref()
        .and_then(|source| source.language)
        .is_some_and(is_built_first);
    let outline = source
        .map(|source| outline(&host, &policy, source))
        .transpose()?;
    let mut check = host.services.check_here(outline, &policy);
    if !args.offline {
        host.services.ask_for_tools(&policy, &mut check).await;
    }
    if needs_build && let Err(error) = host.services.state.home.require_place_to_build() {
        check.warnings.insert(0, from_error(&error));
    }
    console::print(|out| match args.json {
        true => writeln!(
            out,
            "{}",
            text::inert_json(&serde_json::to_string_pretty(&check)?)
        ),
        false => writeln!(out, "{check}"),
    })?;
    let would_be_refused = check
        .warnings
        .iter()
        .any(|warning| warning.code == "refused");
    Ok(if would_be_refused {
        status::REFUSED
    } else if args.strict && !check.warnings.is_empty() {
        status::UNVERIFIED
    } else {
        0
    })
}

/// Compiles the program where it can, since only linking shows whether each import exists.
///
/// A script is not compiled, and needs no interpreter here. Nor is a program that the policy's pins
/// refuse, or any program where the process's limits leave no room. Both of those get a warning.
fn outline(host: &Host, policy: &Policy, source: Source) -> Result<Outline> {
    let may_run = policy
        .grants()
        .decide_program(&source.name, &source.sha256)
        .is_ok();
    match source.language {
        None if may_run && ulimits::require_room().is_ok() => {
            Ok(host.services.compile(source)?.outline())
        }
        language => Ok(Outline::new(
            &source.name,
            &source.sha256,
            language,
            Names::of(&source),
        )),
    }
}
