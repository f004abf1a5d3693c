//! Searching many logs.

use crate::{
    bench::{Bench, output},
    measure::{compare, time},
};
use std::fs;
use wasmhost::{Policy, Task};

/// The logs are copies of one real session's, each with its own id and its own file's name.
pub fn search(bench: &Bench) {
    fs::create_dir(bench.path("work")).unwrap();
    fs::write(bench.path("work/file-N.txt"), "text").unwrap();
    let policy: Policy = format!("dir.path = {:?}", bench.path("work"))
        .parse()
        .unwrap();
    let model = bench.run(Task::new(&bench.load("probe"), &policy).args(["read", "file-N.txt"]));
    let (log, sessions) = (
        fs::read_to_string(&model.audit).unwrap(),
        bench.path("home/sessions"),
    );
    let mut made = 0;
    for count in [10_000, 100_000] {
        for number in made..count {
            let id = format!("{}{number:09}", &model.session[..11]);
            let copy = log
                .replace(&model.session, &id)
                .replace("file-N", &format!("file-{number}"));
            fs::create_dir(sessions.join(&id)).unwrap();
            fs::write(sessions.join(id).join("audit.jsonl"), copy).unwrap();
        }
        made = count;
        let search = |program: &str, before: &[&str]| {
            let mut command = bench.command(program);
            command
                .args(before)
                .args(["audit", "search", "--read", "file-777.txt"]);
            assert_eq!(output(&mut command).lines().count(), 3);
        };
        let wasmhost = env!("CARGO_BIN_EXE_wasmhost");
        let first = time(1, || search(wasmhost, &[]));
        let peak = "import resource, subprocess, sys; subprocess.run(sys.argv[1:]); \
                    open('peak', 'w').write(str(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss))";
        search("python3", &["-S", "-c", peak, wasmhost]);
        let peak = fs::read_to_string(bench.path("peak")).unwrap();
        println!(
            "  {count} sessions: the first search takes {first:.1?}, and a later one at most {peak} KiB"
        );
        let grep = || {
            output(
                bench
                    .command("grep")
                    .args(["-rlF", "--include=audit.jsonl", "file-777.txt"])
                    .arg(&sessions),
            )
        };
        compare(
            3,
            ("audit search, repeated", &mut || {
                time(1, || search(wasmhost, &[]))
            }),
            ("grep -r", &mut || time(1, || _ = grep())),
        );
    }
}
