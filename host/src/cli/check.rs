//! `wasmhost check`.

use super::{args, console, exec::read_source, status};
use crate::{
    Check, Host, Policy, Result,
    program::{Names, Outline, Source},
    text,
};
use std::io::Write;

pub(super) fn run(args: args::Check) -> Result<u8> {
    let policy = args.policy.map(Policy::load).transpose()?.unwrap_or_default();
    let source = args.program.map(|program| read_source(&program, args.language)).transpose()?;
    let host = args::Wall::default().host()?;
    let outline = source.map(|source| outline(&host, &policy, source)).transpose()?;
    let check = Check::new(outline, &policy, &host.state().home);
    console::print(|out| match args.json {
        true => writeln!(out, "{}", text::inert_json(&serde_json::to_string_pretty(&check)?)),
        false => writeln!(out, "{check}"),
    })?;
    let would_be_refused = check.warnings.iter().any(|warning| warning.code == "refused");
    Ok(if would_be_refused {
        status::REFUSED
    } else if args.strict && !check.warnings.is_empty() {
        status::UNVERIFIED
    } else {
        0
    })
}

/// Only linking shows whether each import exists. A script needs no interpreter for this, and a program that is not
/// pinned never reaches the compiler.
fn outline(host: &Host, policy: &Policy, source: Source) -> Result<Outline> {
    match source.language {
        None if policy.grants().decide_program(&source.name, &source.sha256).is_ok() => {
            Ok(host.compile(source)?.outline())
        }
        language => Ok(Outline::new(&source.name, &source.sha256, language, Names::of(&source))),
    }
}
