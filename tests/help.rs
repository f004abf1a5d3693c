//! `--help`, and completions.

use crate::support::{Sandbox, assert_has};

#[test]
fn every_command_has_examples_whose_flags_exist() {
    let sandbox = Sandbox::new();
    let top = sandbox.wasmhost(&["--help"]).exits(0).stdout;
    let listed = top
        .lines()
        .skip_while(|line| *line != "Commands:")
        .skip(1)
        .map_while(|line| line.split_whitespace().next());
    for command in listed.filter(|command| *command != "help") {
        let help = sandbox.wasmhost(&[command, "--help"]).exits(0).stdout;
        let examples: Vec<_> = help
            .lines()
            .filter_map(|line| line.strip_prefix("  wasmhost "))
            .collect();
        assert!(!examples.is_empty(), "{command}");
        for example in examples {
            let words = shlex::split(example).unwrap();
            let before_the_shells = words
                .iter()
                .map(String::as_str)
                .take_while(|word| !["--", "<", ">"].contains(word));
            sandbox
                .wasmhost(&before_the_shells.chain(["--help"]).collect::<Vec<_>>())
                .exits(0);
        }
    }
}

#[test]
fn bash_completes_a_flag() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "completions",
        sandbox.wasmhost(&["completions", "bash"]).exits(0).stdout,
    );
    let script = "source completions; COMP_WORDS=(wasmhost exec --iso); COMP_CWORD=2; _wasmhost \
                  wasmhost --iso exec; echo $COMPREPLY";
    assert_has(
        sandbox
            .spawn(sandbox.tool("bash").args(["-c", script]))
            .finish()
            .stdout,
        "--isolation",
    );
}
