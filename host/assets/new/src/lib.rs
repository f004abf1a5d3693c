//! Tools for wasmhost.

use schemars::JsonSchema;
use serde::Serialize;
use wasmhost_guest::{Result, tool};

wasmhost_guest::export!(count_words);

#[derive(Debug, PartialEq, Serialize, JsonSchema)]
struct Counts {
    lines: usize,
    words: usize,
}

/// Counts the lines and words of a text file.
#[tool]
fn count_words(
    /// The file, relative to the working directory.
    path: &str,
) -> Result<Counts> {
    Ok(count(&std::fs::read_to_string(path)?))
}

fn count(text: &str) -> Counts {
    Counts {
        lines: text.lines().count(),
        words: text.split_whitespace().count(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_lines_and_words() {
        assert_eq!(count("one two\nthree\n"), Counts { lines: 2, words: 3 });
    }

    #[test]
    fn a_missing_file_is_an_error() {
        assert!(count_words("no such file").is_err());
    }
}
