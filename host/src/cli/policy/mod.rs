//! `wasmhost policy`.

pub(super) mod usage;

use super::{args::PolicyCommand, audit, console};
use crate::{assets, policy::Policy};
use std::{io, io::Write};
use usage::Usage;
use wasmhost_outside::{audit::AuditKey, home::Home, mounts, tokens::PLACEHOLDER, waiting::Wait};
use wasmhost_policy::{
    Error, ErrorKind, Result,
    text::{inert_json, shorten, visible},
    units::rounded_size,
};

pub(super) fn run(command: PolicyCommand) -> Result<()> {
    match command {
        PolicyCommand::Schema => console::print(|out| {
            assets::under("policy").try_for_each(|(_, schema)| out.write_all(schema))
        }),
        PolicyCommand::Suggest { session, key } => {
            let log = audit::find_log(&session)?;
            // A policy can name commands to run, so none is made from a log that has been altered.
            match log.verify(&key.map_or_else(audit::own_key, AuditKey::load)?) {
                Err(error) if error.kind() == ErrorKind::Unsealed => {
                    console::say(format!("warning: {error}"))
                }
                verified => _ = verified?,
            }
            let wait = Wait::on("reading the log");
            let usage = Usage::read(&log)?;
            drop(wait);
            let mut policy =
                usage
                    .policy
                    .grants()
                    .narrowed_to(&usage.used, &usage.roots, PLACEHOLDER);
            // A token's file or program is guarded only while the policy names that token. So for
            // each token that the suggestion drops, it has to hide or protect those itself.
            let home = Home::open(None)?;
            let rules = |policy: &Policy| {
                mounts::open(policy.grants(), &home, &Default::default(), None)
                    .map(|files| files.rules)
            };
            match rules(&usage.policy)
                .and_then(|original| Ok((original, rules(&Policy::from_value(&policy)?)?)))
            {
                Ok((original, narrowed)) => narrowed.restore_guards(&original, &mut policy),
                Err(error) => console::say(format!(
                    "warning: check by hand that it exposes no token's file or program, because: \
                     {error}"
                )),
            }
            // The last check, whatever the narrowing did: nothing wider than the
            // original is printed.
            Policy::from_value(&policy)?
                .grants()
                .require_within(usage.policy.grants(), &usage.roots)?;
            let toml = toml::to_string(&policy).map_err(|cause| {
                Error::new(ErrorKind::Host, format!("cannot write the policy: {cause}"))
                    .caused_by(cause)
            })?;
            console::print(|out| write_suggestion(out, &usage, &toml))
        }
    }
}

fn write_suggestion(
    out: &mut impl Write,
    Usage {
        start,
        end,
        refused,
        ..
    }: &Usage,
    toml: &str,
) -> io::Result<()> {
    // A line break in a guest's text would end the comment, and what followed would be policy.
    let text = |text: &str| visible(&shorten(text, 1024)).into_owned();
    writeln!(
        out,
        "# The narrowest policy for what session {} used.",
        text(&start.session)
    )?;
    if let Some(program) = &start.program {
        writeln!(
            out,
            "# It ran {}, sha256 {}.",
            text(&program.name),
            text(&program.sha256)
        )?;
    }
    if let Some(usage) = end.as_ref().and_then(|end| end.usage) {
        writeln!(
            out,
            "# Its limits are kept. It took {} ms, {} fuel and {} of memory.",
            usage.wall_ms.ceil(),
            usage.fuel,
            rounded_size(usage.memory_bytes)
        )?;
    }
    // TOML's strings have JSON's escapes, so the same escaping makes them safe to print.
    write!(out, "{}", inert_json(toml))?;
    if !refused.is_empty() {
        writeln!(
            out,
            "\n# ---- Not granted. The guest chose this text: uncomment only what you mean to \
             allow."
        )?;
    }
    for denial in refused {
        writeln!(
            out,
            "\n## {}\n## {}",
            text(&denial.target),
            text(&denial.reason)
        )?;
        denial
            .fix
            .as_deref()
            .unwrap_or_default()
            .lines()
            .try_for_each(|line| writeln!(out, "# {}", visible(line)))?;
    }
    Ok(())
}
