//! What a fresh, logged session costs.

use crate::{
    guests::guest,
    measure::{Bench, compare, time},
    stock::Stock,
};
use wasmhost::{Policy, Task};

pub fn fresh(bench: &Bench) {
    let (hello, policy, stock) = (bench.load("hello"), Policy::default(), Stock::load(&guest("hello")));
    compare(
        15,
        ("a session, with its signed log", &mut || {
            time(500, || assert_eq!(bench.run(Task::new(&hello, &policy)).stdout, b"hello\n"))
        }),
        ("a bare wasmtime store, fuel on", &mut || time(500, || assert_eq!(stock.run(|_| {}), "hello\n"))),
    );
}
