//! `wasmhost new`.

use super::console;
use crate::assets;
use std::{fs, io, path::Path};
use wasmhost_policy::{Error, ErrorKind, Result, text::inert};

/// Names that a project cannot have: its own dependencies, crates that Rust has already, and
/// directories that cargo makes.
const TAKEN: [&str; 10] = [
    "wasmhost_guest",
    "wasmhost_guest_macros",
    "serde",
    "schemars",
    "std",
    "core",
    "alloc",
    "test",
    "deps",
    "build",
];

pub(super) fn run(dir: &Path) -> Result<()> {
    let name = check_name(dir)?;
    let is_free = match fs::read_dir(dir) {
        Ok(mut entries) => entries.next().is_none(),
        Err(cause) => cause.kind() == io::ErrorKind::NotFound,
    };
    if !is_free {
        return Err(Error::new(
            ErrorKind::Input,
            format!("{} exists, and is not an empty directory", dir.display()),
        )
        .with_help("choose another name"));
    }
    let fill = |text: &str| {
        text.replace("{{name}}", name)
            .replace("{{file}}", &name.replace('-', "_"))
    };
    let project = assets::under("new").map(|(path, bytes)| {
        (
            dir.join(path),
            fill(&String::from_utf8_lossy(bytes)).into_bytes(),
        )
    });
    let sdk = assets::under("guest-sdk")
        .map(|(path, bytes)| (dir.join("wasmhost-guest").join(path), bytes.to_vec()));
    for (path, bytes) in project.chain(sdk) {
        assets::write(&path, bytes)
            .map_err(|cause| Error::io(ErrorKind::Input, "write", &path, cause))?;
    }
    console::say(fill(&format!(
        "created {0}. To build it and call its tool:\n  cd {0}\n  rustup target add \
         wasm32-wasip2\n  cargo build --release --target wasm32-wasip2\n  {CALL}",
        dir.display()
    )));
    Ok(())
}

const CALL: &str = "wasmhost exec target/wasm32-wasip2/release/{{file}}.wasm --policy task.toml \
                    --call count_words --input '{\"path\": \"README.md\"}'";

fn check_name(dir: &Path) -> Result<&str> {
    let name = dir
        .file_name()
        .and_then(|name| name.to_str())
        .unwrap_or_default();
    let wrong = |problem: &str, help| {
        Error::new(
            ErrorKind::Input,
            format!("`{}` {problem}", inert(&dir.to_string_lossy())),
        )
        .with_help(help)
    };
    if !name.starts_with(|c: char| c.is_ascii_alphabetic())
        || !name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
    {
        return Err(wrong(
            "cannot name a Rust package",
            "start with a letter, and use letters, digits, - and _, as in `my-tool`",
        ));
    }
    if TAKEN.contains(&&*name.replace('-', "_")) {
        return Err(wrong(
            "is a name that the project needs for something else",
            "add to it, as in `my-tool`",
        ));
    }
    Ok(name)
}
