//! What a fresh, logged session costs.

use crate::{bench::Bench, guests::guest, measure::race, stock::Stock};
use wasmhost::{Policy, Task};

pub fn fresh(bench: &Bench) {
    let (hello, policy, stock) = (bench.load("hello"), Policy::default(), Stock::load(&guest("hello")));
    race(
        1000,
        &[
            ("a session, with its signed log", &|| {
                assert_eq!(bench.run(Task::new(&hello, &policy)).stdout, b"hello\n")
            }),
            ("a bare wasmtime store, fuel on", &|| assert_eq!(stock.run(|_| {}), "hello\n")),
        ],
    );
}
