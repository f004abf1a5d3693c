//! What a fresh, logged session costs.

use crate::{
    bench::{Bench, host},
    guests::guest,
    measure::race,
    stock::Stock,
};
use wasmhost::{Host, Isolation, Policy, Task};

pub fn fresh(bench: &Bench) {
    let in_memory = tempfile::tempdir_in("/dev/shm").unwrap();
    // Code cannot be mapped from a filesystem that is mounted `noexec`, as this one often is.
    std::os::unix::fs::symlink(bench.path("home/cache"), in_memory.path().join("cache")).unwrap();
    against_a_bare_store(
        bench,
        "a session, with its signed log",
        &host(&bench.path("home"), Isolation::Off),
    );
    against_a_bare_store(
        bench,
        "the same, with its log on tmpfs",
        &host(in_memory.path(), Isolation::Off),
    );
}

fn against_a_bare_store(bench: &Bench, name: &str, host: &Host) {
    let (policy, stock) = (Policy::default(), Stock::load(&guest("hello")));
    let hello = bench.runtime.block_on(host.load(guest("hello"))).unwrap();
    let ours = || {
        let report = bench
            .runtime
            .block_on(host.run(Task::new(&hello, &policy)))
            .unwrap();
        assert!(report.succeeded() && report.stdout == b"hello\n");
    };
    race(
        1000,
        &[
            (name, &ours),
            ("a bare wasmtime store, fuel on", &|| {
                assert_eq!(stock.run(|_| {}), "hello\n")
            }),
        ],
    );
}
