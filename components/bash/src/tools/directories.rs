//! `mkdir`, `rmdir` and `rm`.

use super::{
    chmod,
    options::Options,
    tool::{About, Done, Tool, base_name, join, parent, usage},
};
use crate::sys::files::{self, Kind};
use std::io::ErrorKind;

pub async fn mkdir(tool: &mut Tool<'_>) -> Done {
    let options = tool.options("p|parents m|mode= v|verbose")?;
    let mode = options
        .value("m")
        .map(|mode| chmod::apply(mode, 0o777, true, files::umask()))
        .transpose()?;
    for name in options.required_operands()? {
        let path = tool.path(name);
        let mut make = || {
            let made = match options.has("p") && !name.is_empty() {
                true => files::make_directories(&path)?,
                false => files::make_directory(&path).map(|()| vec![path.clone()])?,
            };
            for made in made.iter().filter(|_| options.has("v")) {
                let shown = made.get(path.len() - name.len()..).unwrap_or(made);
                tool.put(format!("mkdir: created directory '{shown}'\n"));
            }
            mode.filter(|_| !made.is_empty())
                .map_or(Ok(()), |mode| files::set_mode(&path, mode))
        };
        let done = make().about(format!("cannot create directory ‘{name}’"));
        tool.go_on(done).await?;
    }
    Ok(())
}

pub async fn rmdir(tool: &mut Tool<'_>) -> Done {
    let options = tool.options("p|parents v|verbose ignore-fail-on-non-empty")?;
    for operand in options.required_operands()? {
        let mut name = operand.as_str();
        loop {
            if options.has("v") {
                tool.put(format!("rmdir: removing directory, '{name}'\n"));
            }
            match files::remove_directory(&tool.path(name)) {
                Ok(()) if options.has("p") && !matches!(parent(name), "." | "/") => {
                    name = parent(name)
                }
                Err(error)
                    if error.kind() != ErrorKind::DirectoryNotEmpty
                        || !options.has("ignore-fail-on-non-empty") =>
                {
                    break tool
                        .fail(format!("failed to remove '{name}': {error}"))
                        .await;
                }
                _ => break,
            }
        }
    }
    Ok(())
}

pub async fn rm(tool: &mut Tool<'_>) -> Done {
    let options = tool.options("f|force r|R|recursive d|dir v|verbose preserve-root")?;
    if !options.has("f") {
        options.required_operands()?;
    }
    for name in &options.operands {
        let done = match files::status(&tool.path(name), false) {
            Err(error)
                if options.has("f")
                    && matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                Ok(())
            }
            Err(error) => usage(format!("cannot remove '{name}': {error}")),
            Ok(status)
                if status.kind == Kind::Directory && !options.has("r") && !options.has("d") =>
            {
                usage(format!("cannot remove '{name}': Is a directory"))
            }
            _ if base_name(name) == "/" => usage("it is dangerous to operate recursively on '/'"),
            _ if matches!(base_name(name), "." | "..") => usage(format!(
                "refusing to remove '.' or '..' directory: skipping '{name}'"
            )),
            Ok(status) => remove(tool, &options, name, status.kind).await.map(drop),
        };
        tool.go_on(done).await?;
    }
    Ok(())
}

/// Returns whether it is gone. What stays is reported, and the directories above it are not.
async fn remove(tool: &mut Tool<'_>, options: &Options, name: &str, kind: Kind) -> Done<bool> {
    let (path, is_directory) = (tool.path(name), kind == Kind::Directory);
    let mut is_empty = true;
    if is_directory && options.has("r") {
        for entry in files::list(&path).about(format!("cannot remove '{name}'"))? {
            is_empty &=
                Box::pin(remove(tool, options, &join(name, &entry.name), entry.kind)).await?;
        }
    }
    match is_empty.then(|| {
        if is_directory {
            files::remove_directory(&path)
        } else {
            files::remove_file(&path)
        }
    }) {
        Some(Ok(())) if options.has("v") => {
            tool.print(format!(
                "removed {}'{name}'\n",
                if is_directory { "directory " } else { "" }
            ))
            .await?;
        }
        Some(Ok(())) => {}
        Some(Err(error)) => {
            tool.fail(format!("cannot remove '{name}': {error}")).await;
            return Ok(false);
        }
        None => return Ok(false),
    }
    Ok(true)
}
