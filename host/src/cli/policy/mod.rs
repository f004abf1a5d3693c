//! `wasmhost policy`.

mod usage;

use super::{args::PolicyCommand, audit, console};
use crate::{
    AuditKey, Error, ErrorKind, Policy, Result, assets,
    home::Home,
    policy::units::rounded_size,
    session::open_mounts,
    text::{inert_json, shorten, visible},
    tokens::PLACEHOLDER,
};
use serde_json::Value;
use std::io::{self, Write};
use usage::Usage;

pub(super) fn run(command: PolicyCommand) -> Result<()> {
    match command {
        PolicyCommand::Schema => {
            console::print(|out| assets::under("policy").try_for_each(|(_, schema)| out.write_all(schema)))
        }
        PolicyCommand::Suggest { session, key } => {
            let log = audit::find_log(&session)?;
            // A policy can name commands to run, so none is made from a log that has been altered.
            match log.verify(&key.map_or_else(audit::own_key, AuditKey::load)?) {
                Err(error) if error.kind() == ErrorKind::Unsealed => {
                    console::say(format!("warning: {error}"))
                }
                verified => _ = verified?,
            }
            let usage = Usage::read(&log)?;
            let mut policy = usage.policy.grants().narrowed_to(&usage.used, &usage.roots, PLACEHOLDER);
            let home = Home::open(None)?;
            let rules = |policy: &Policy| {
                open_mounts(policy, &home, &Default::default(), None).map(|files| files.rules)
            };
            match rules(&usage.policy)
                .and_then(|original| Ok((original, rules(&Policy::from_value(&policy)?)?)))
            {
                Ok((original, narrowed)) => narrowed.restore_guards(&original, &mut policy),
                Err(error) => console::say(format!(
                    "warning: check by hand that it exposes no token's file or program, because: {error}"
                )),
            }
            let toml = toml::to_string(&policy)
                .map_err(|cause| Error::new(ErrorKind::Host, format!("cannot write the policy: {cause}")))?;
            console::print(|out| write_suggestion(out, &usage, &toml))
        }
    }
}

fn write_suggestion(
    out: &mut impl Write,
    Usage { start, end, refused, .. }: &Usage,
    toml: &str,
) -> io::Result<()> {
    let text = |value: &Value| visible(&shorten(value.as_str().unwrap_or_default(), 1024)).into_owned();
    writeln!(out, "# The narrowest policy for what session {} used.", text(&start["session"]))?;
    writeln!(
        out,
        "# It ran {}, sha256 {}.",
        text(&start["program"]["name"]),
        text(&start["program"]["sha256"])
    )?;
    if let Some(memory) = end["usage"]["memory_bytes"].as_u64() {
        let number = |key: &str| end["usage"][key].as_f64().unwrap_or(0.0).ceil();
        writeln!(
            out,
            "# Its limits are kept. It took {} ms, {} fuel and {} of memory.",
            number("wall_ms"),
            number("fuel"),
            rounded_size(memory)
        )?;
    }
    // TOML's strings have JSON's escapes.
    write!(out, "{}", inert_json(toml))?;
    if !refused.is_empty() {
        writeln!(
            out,
            "\n# ---- Not granted. The guest chose this text: uncomment only what you mean to allow."
        )?;
    }
    for denial in refused {
        writeln!(out, "\n## {}\n## {}", text(&denial["target"]), text(&denial["reason"]))?;
        denial["fix"]
            .as_str()
            .unwrap_or_default()
            .lines()
            .try_for_each(|line| writeln!(out, "# {}", visible(line)))?;
    }
    Ok(())
}
