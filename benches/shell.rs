//! What one line costs in an open session of the shell, against spawning the real program.

use crate::{
    bench::{Bench, host, output},
    measure::{compare, time},
};
use std::{process::Command, time::Duration};
use wasmhost::{Isolation, Language, Task};

const ROUNDS: usize = 15;

pub fn echo(bench: &Bench) {
    line(bench, "echo hi", 50, &["bash", "-c", "echo hi"]);
}

pub fn python(bench: &Bench) {
    // Asked for its own path, because a version manager's shim would be timed too. `-S` spares it
    // the machine's `.pth` files.
    let peer = output(Command::new("python3").args(["-c", "import sys; print(sys.executable)"]));
    line(bench, "python -c pass", 20, &[&peer, "-S", "-c", "pass"]);
}

pub fn grep(bench: &Bench) {
    write_project(bench);
    line(
        bench,
        "grep -rn needle src",
        1,
        &["grep", "-rn", "needle", "src"],
    );
}

/// In a packed repository, with 20 of the files edited.
pub fn git(bench: &Bench, command: &str) {
    write_project(bench);
    // git reads each file that is as new as its index, so the index is written a second later.
    let setup = "git init -q; sleep 1; git add .; git -c user.name=A -c user.email=a@example.org commit -qm One
        git gc -q; for file in src/1[0-9]/*[05]0.py src/2[0-9]/*[05]0.py; do echo edited >> $file; done";
    output(
        bench
            .command("sh")
            .args(["-ec", setup])
            .current_dir(bench.path("work")),
    );
    line(bench, &format!("git {command}"), 3, &["git", command]);
}

/// 5,000 files of 200 lines, and one match in every fiftieth.
fn write_project(bench: &Bench) {
    for number in 0..5000 {
        let dir = bench.path(&format!("work/src/{}", number / 50));
        let lines =
            (0..200).map(|line| format!("    total_{line} = compute(items[{number}], {line})\n"));
        let last = (number % 50 == 0).then(|| "def needle():\n".to_owned());
        std::fs::create_dir_all(&dir).unwrap();
        std::fs::write(
            dir.join(format!("{number}.py")),
            String::from_iter(lines.chain(last)),
        )
        .unwrap();
    }
}

fn line(bench: &Bench, line: &str, repeats: u32, peer: &[&str]) {
    let work = bench.path("work");
    std::fs::create_dir_all(&work).unwrap();
    let theirs = || output(bench.command(peer[0]).args(&peer[1..]).current_dir(&work));
    let expected = theirs().lines().count();
    // With `hide`, as most policies have, a worker has to ask the host for each file.
    for (name, isolation, keys) in [
        ("in this process", Isolation::Off, "hide = ['.env']"),
        ("in a worker", Isolation::Required, ""),
        (
            "in a worker, with `hide`",
            Isolation::Required,
            "hide = ['.env']",
        ),
    ] {
        let host = host(&bench.path("home"), isolation);
        let policy = format!(
            "limits.timeout = '1h'\nlimits.audit = 'unlimited'\n[[dir]]\npath = {work:?}\naccess = 'write'\n{keys}"
        );
        let mut session = bench.runtime.block_on(async {
            host.install(Language::Python).await.unwrap();
            host.install(Language::Bash).await.unwrap();
            let shell = host.interpreter(Language::Bash).await.unwrap();
            host.open(Task::new(&shell, &policy.parse().unwrap()))
                .await
                .unwrap()
        });
        let mut ours = || {
            let step = bench.runtime.block_on(session.run(line)).unwrap();
            assert!(step.succeeded(), "{step:?}");
            String::from_utf8(step.stdout).unwrap()
        };
        let timed = |work: &mut dyn FnMut() -> String| -> Duration {
            time(repeats, || {
                assert_eq!(work().trim().lines().count(), expected)
            })
        };
        let peer_name = peer[0].rsplit('/').next().unwrap_or(peer[0]);
        compare(
            ROUNDS,
            (name, &mut || timed(&mut ours)),
            (peer_name, &mut || timed(&mut &theirs)),
        );
        assert!(bench.runtime.block_on(session.close()).succeeded());
    }
}
