//! `git rev-parse`.

use crate::{
    files,
    history::revision::{Range, ambiguous},
    options::Options,
    output::exit_if,
    refs::short_name,
    repository::Start,
};
use anyhow::{Result, bail};
use gix_hash::ObjectId;

pub const OPTIONS: &[&str] = &[
    "verify q|quiet short? abbrev-ref? symbolic-full-name show-toplevel show-prefix \
    show-cdup git-dir absolute-git-dir git-common-dir is-inside-work-tree is-bare-repository is-shallow-repository",
];

pub fn run(start: &Start, options: &Options) -> Result<()> {
    let repository = start.repository()?;
    let up = "../".repeat(repository.prefix().matches('/').count());
    let is_usual = |git_dir: &str| git_dir == files::join(&repository.top, ".git");
    for key in options.keys() {
        match key {
            "show-toplevel" => say!("{}", repository.top),
            "show-prefix" => say!("{}", repository.prefix()),
            "show-cdup" => say!("{up}"),
            "git-dir" if up.is_empty() && is_usual(&repository.git_dir) => say!(".git"),
            "git-dir" | "absolute-git-dir" => say!("{}", repository.git_dir),
            "git-common-dir" if is_usual(&repository.common_dir) => say!("{up}.git"),
            "git-common-dir" => say!("{}", repository.common_dir),
            "is-inside-work-tree" => say!("true"),
            "is-bare-repository" => say!("false"),
            "is-shallow-repository" => say!("{}", !repository.store.shallow.is_empty()),
            _ => {}
        }
    }
    let length = options.number("short")?;
    let hex = |id: ObjectId| match length {
        Some(length) => id.to_hex_with_len(length.clamp(4, 40)).to_string(),
        None if options.has("short") => repository.store.short(id),
        None => id.to_string(),
    };
    for typed in &options.operands {
        match repository.range(typed)? {
            Some(Range::One(_)) if options.last_of("abbrev-ref symbolic-full-name").is_some() => {
                if let Some(name) = repository.ref_named(typed)? {
                    let name = repository.target_of(&name)?.unwrap_or(name);
                    say!(
                        "{}",
                        if options.has("abbrev-ref") {
                            short_name(&name)
                        } else {
                            &name
                        }
                    );
                }
            }
            Some(Range::One(id)) => say!("{}", hex(id)),
            _ if options.has("verify") && options.has("q") => return exit_if(true),
            _ if options.has("verify") || options.has("short") => bail!("Needed a single revision"),
            Some(Range::Not(id)) => say!("^{}", hex(id)),
            Some(Range::Between(old, new)) => say!("{}\n^{}", hex(new), hex(old)),
            Some(Range::Apart(old, new, base)) => {
                say!("{}\n{}", hex(new), hex(old));
                base.into_iter().for_each(|base| say!("^{}", hex(base)));
            }
            None => {
                say!("{typed}");
                if !files::exists(&files::absolute(&repository.directory, typed)) {
                    bail!(ambiguous(typed));
                }
            }
        }
    }
    Ok(())
}
