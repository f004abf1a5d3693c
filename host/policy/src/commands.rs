//! `[[command]]`: the operator's own programs, on the guest's PATH.

use crate::reader::{Field, Invalid, Parsed};
use serde::Serialize;
use std::path::PathBuf;

/// Each is loaded as a session starts, and takes a descriptor in its worker.
pub const MAX_COMMANDS: usize = 64;

/// Steps and `#!` lines count on these being wasmhost's interpreters.
const INTERPRETERS: [&str; 5] = ["bash", "sh", "python", "python3", "node"];

/// One `[[command]]` entry. It runs with the session's authority, so it grants none.
#[derive(Debug, Clone, Serialize)]
pub struct Command {
    pub name: String,
    /// A WASI command or a script, on the host.
    pub path: PathBuf,
}

pub(crate) fn read(field: &Field) -> Parsed<Vec<Command>> {
    if field.items().len() > MAX_COMMANDS {
        return Err(field.mistake(
            "is too long",
            format!("give at most {MAX_COMMANDS} commands"),
        ));
    }
    let mut names = Vec::new();
    field.list(|entry| {
        if !entry.value().is_table() {
            return Err(entry.wrong_type("a table", "write [[command]], then its name and path"));
        }
        let table = entry.table(&["name", "path"])?;
        let name_field = table.required("name", "\"ruff\"")?;
        let name = name_field.parse(parse_name)?;
        if names.contains(&name) {
            return Err(name_field.mistake(
                "is that of an earlier command",
                "give each a name of its own",
            ));
        }
        names.push(name.clone());
        let path = table.required("path", "\"./ruff.wasm\"")?.path()?;
        Ok(Command { name, path })
    })
}

fn parse_name(name: &str) -> Result<String, Invalid> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-.+".contains(c);
    if name.is_empty()
        || name.len() > 128
        || name.starts_with(['-', '.'])
        || !name.chars().all(is_plain)
    {
        return Err(Invalid::new(
            "is not the name of a command",
            "give the word that a shell would run, in letters, digits and _-.+",
        ));
    }
    if INTERPRETERS.contains(&name) {
        return Err(Invalid::new(
            "is that of an interpreter",
            "choose another, or replace the interpreter with `wasmhost runtime install --from`",
        ));
    }
    Ok(name.to_owned())
}
