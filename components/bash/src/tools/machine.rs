//! `uname` and `nproc`, which describe the sandbox and not the machine under it.

use super::tool::{Done, Tool};

const FACTS: [(&str, &str); 5] = [
    ("s", "wasi"),
    ("n", "wasmhost"),
    ("r", "0.2"),
    ("m", "wasm32"),
    ("o", "WASI"),
];

pub async fn uname(tool: &mut Tool<'_>) -> Done {
    let options = tool
        .options("a|all s|kernel-name n|nodename r|kernel-release m|machine o|operating-system")?;
    let is_wanted = |flag: &str| {
        options.has("a") || options.has(flag) || options.given.is_empty() && flag == "s"
    };
    let words: Vec<_> = FACTS
        .iter()
        .filter(|(flag, _)| is_wanted(flag))
        .map(|(_, fact)| *fact)
        .collect();
    tool.print(words.join(" ") + "\n").await
}

/// A guest has one thread.
pub async fn nproc(tool: &mut Tool<'_>) -> Done {
    tool.options("all")?;
    tool.print("1\n").await
}
