//! What `audit.replay` costs, against the same session without it.

use crate::{
    bench::{Bench, host, output},
    measure::race,
};
use std::fs;
use wasmhost::{Isolation, Language, Policy, Task};

const GRANT: &str = "changes.commit = 'never'\n[[dir]]\npath = './work'\naccess = 'write'\n";
const EDIT_AND_TEST: &str = "grep -rn 'a - b' . && python -m unittest
sed -i 's/a - b/a + b/' calc.py && python -m unittest";

pub fn one_line(bench: &Bench) {
    exec(bench, 20, "one.py", "print(1)");
}

pub fn edit_and_test(bench: &Bench) {
    let test = "import unittest, calc
class Test(unittest.TestCase):
    def test(self): self.assertEqual(calc.add(2, 2), 4)";
    write(bench, "work/calc.py", "def add(a, b): return a - b");
    write(bench, "work/test_calc.py", test);
    exec(bench, 3, "loop.sh", EDIT_AND_TEST);
}

/// The worst case: the guest does nothing but take in bytes.
pub fn reading(bench: &Bench) {
    write(bench, "work/large", &"0123456789abcdef".repeat(2 << 20));
    exec(bench, 2, "read.py", "open('large', 'rb').read()");
}

pub fn steps(bench: &Bench) {
    let host = host(&bench.path("home"), Isolation::Off);
    let python = bench.runtime.block_on(async {
        host.install(Language::Python).await.unwrap();
        host.interpreter(Language::Python).await.unwrap()
    });
    let side = |name: &str| {
        let (policy, host, python) = (Policy::load(bench.path(name)).unwrap(), &host, &python);
        move || {
            bench.runtime.block_on(async {
                let mut session = host.open(Task::new(python, &policy)).await.unwrap();
                for _ in 0..20 {
                    let source = "print(sum(range(10_000)), file=open('sums', 'a'))";
                    assert!(session.run(source).await.unwrap().succeeded());
                }
                assert!(session.close().await.succeeded());
            })
        }
    };
    write_policies(bench);
    race(
        5,
        &[
            ("recorded", &side("recorded.toml")),
            ("not recorded", &side("plain.toml")),
        ],
    );
}

fn exec(bench: &Bench, repeats: u32, name: &str, source: &str) {
    write(bench, name, source);
    write_policies(bench);
    // The interpreters are built on first use, which needs this process's variables.
    let mut install = bench.command(env!("CARGO_BIN_EXE_wasmhost"));
    install
        .envs(std::env::vars_os())
        .env("WASMHOST_HOME", bench.path("home"));
    output(install.args(["runtime", "install", "python", "bash"]));
    let side = |policy| {
        move || {
            drop(output(
                bench.exec(&bench.path(name)).args(["--policy", policy]),
            ))
        }
    };
    race(
        repeats,
        &[
            ("recorded", &side("recorded.toml")),
            ("not recorded", &side("plain.toml")),
        ],
    );
}

fn write_policies(bench: &Bench) {
    write(bench, "plain.toml", GRANT);
    write(
        bench,
        "recorded.toml",
        &format!("audit.replay = true\n{GRANT}"),
    );
}

fn write(bench: &Bench, name: &str, text: &str) {
    fs::create_dir_all(bench.path("work")).unwrap();
    fs::write(bench.path(name), text).unwrap();
}
