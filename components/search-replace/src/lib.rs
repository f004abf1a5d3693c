//! Search and replace over a repository. It skips what git ignores, and files that are not text.

mod files;

use regex::{NoExpand, Regex, RegexBuilder};
use schemars::JsonSchema;
use serde::Serialize;
use wasmhost_guest::{Result, json, log, tool};

wasmhost_guest::export!(search, replace);

const MAX_SHOWN_CHARS: usize = 300;

#[derive(Serialize, JsonSchema)]
struct Found {
    matches: Vec<Match>,
    /// There are more matches than `limit`.
    truncated: bool,
}

#[derive(Serialize, JsonSchema)]
struct Match {
    path: String,
    line: usize,
    text: String,
}

#[derive(Serialize, JsonSchema)]
struct Replaced {
    path: String,
    replacements: usize,
}

/// Finds the lines that match a pattern, in the files under the working directory.
#[tool]
fn search(
    /// Plain text, unless `regex` is true.
    pattern: &str,
    #[serde(default)] regex: bool,
    /// Only files that match this gitignore pattern, such as `*.rs`.
    glob: Option<String>,
    /// The most lines to return. The default is 200.
    limit: Option<usize>,
) -> Result<Found> {
    let (pattern, limit) = (compile(pattern, regex)?, limit.unwrap_or(200));
    let mut matches = Vec::new();
    for path in files::list(glob.as_deref())? {
        for (index, line) in files::read_text(&path)?
            .iter()
            .flat_map(|text| text.lines().enumerate())
            .filter(|(_, line)| pattern.is_match(line))
        {
            if matches.len() == limit {
                return Ok(Found {
                    matches,
                    truncated: true,
                });
            }
            matches.push(Match {
                path: path.clone(),
                line: index + 1,
                text: line.chars().take(MAX_SHOWN_CHARS).collect(),
            });
        }
    }
    Ok(Found {
        matches,
        truncated: false,
    })
}

/// Replaces every match of a pattern, in the files under the working directory. If one of them
/// cannot be written the call fails, and wasmhost then applies none of the changes.
#[tool]
fn replace(
    /// Plain text, unless `regex` is true.
    pattern: &str,
    /// With `regex`, `${1}` stands for the first group.
    replacement: &str,
    #[serde(default)] regex: bool,
    /// Only files that match this gitignore pattern, such as `*.rs`.
    glob: Option<String>,
) -> Result<Vec<Replaced>> {
    let pattern = compile(pattern, regex)?;
    let mut replaced = Vec::new();
    for path in files::list(glob.as_deref())? {
        let Some(text) = files::read_text(&path)? else {
            continue;
        };
        let edited = if regex {
            pattern.replace_all(&text, replacement)
        } else {
            pattern.replace_all(&text, NoExpand(replacement))
        };
        if edited != text {
            std::fs::write(&path, edited.as_bytes())?;
            replaced.push(Replaced {
                path,
                replacements: pattern.find_iter(&text).count(),
            });
        }
    }
    log::note(
        log::Level::Info,
        "replaced",
        json!({ "files": replaced.len() }),
    );
    Ok(replaced)
}

fn compile(pattern: &str, is_regex: bool) -> Result<Regex> {
    if pattern.is_empty() {
        return Err("the pattern is empty, and would match everywhere".into());
    }
    let pattern = if is_regex {
        pattern.to_owned()
    } else {
        regex::escape(pattern)
    };
    Ok(RegexBuilder::new(&pattern)
        .multi_line(true)
        .crlf(true)
        .build()
        .map_err(|cause| cause.to_string())?)
}
