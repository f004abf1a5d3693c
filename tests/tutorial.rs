//! The tutorial, followed as a reader would.

use crate::support::{guests::repository, interpreters::sandbox_for};
use std::{env, fs, path::Path};

/// In the page, `…` stands for any text. On a line of its own it stands for any lines, or none.
fn matches(shown: &str, printed: &str) -> bool {
    let shown = shown.replace("\n…\n", "\n…").replace("\n…\n", "\n…");
    let mut parts = shown.split('…');
    let Some(mut rest) = printed.strip_prefix(parts.next().unwrap()) else {
        return false;
    };
    let Some(last) = parts.next_back() else {
        return rest.is_empty();
    };
    for part in parts {
        let Some((_, after)) = rest.split_once(part) else {
            return false;
        };
        rest = after;
    }
    rest.ends_with(last)
}

#[test]
fn each_command_prints_what_the_tutorial_shows() {
    let sandbox = sandbox_for("py");
    let installed = Path::new(env!("CARGO_BIN_EXE_wasmhost")).parent().unwrap();
    let path = format!("{}:{}", installed.display(), env::var("PATH").unwrap());
    let page = fs::read_to_string(repository().join("docs/tutorial.md")).unwrap();

    let pieces: Vec<&str> = page.split("```").collect();
    for [prose, block] in pieces.as_chunks().0 {
        let (language, text) = block.split_once('\n').unwrap();
        if let Some((_, name)) = prose.split_once("Save this as `") {
            sandbox.write(&format!("work/{}", name.split('`').next().unwrap()), text);
        } else if language == "console" {
            for exchange in format!("\n{}", text.trim_end()).split("\n$ ").skip(1) {
                let exchange = format!("{exchange}\n");
                let (line, shown) = exchange.split_at(exchange.find('\n').unwrap());
                let mut shell = sandbox.tool("sh");
                shell
                    .env("PATH", &path)
                    .args(["-c", &format!("cd work; exec 2>&1; {line}")]);
                let printed = format!("\n{}", sandbox.spawn(&mut shell).finish().stdout);
                assert!(matches(shown, &printed), "$ {line}{printed}");
            }
        } else {
            // It is too slow to run here. `scripts/test-install` does.
            assert_eq!(text, "cargo install --locked --path host\n");
        }
    }
    assert_eq!(sandbox.read("work/project/notes.txt"), "Read the manual.\n");
}
