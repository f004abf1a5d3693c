//! Shared by the property tests of every crate, each of which includes this file.

use proptest::test_runner::{Config, RngSeed};

/// The same `cases` on every run. `PROPTEST_CASES` asks for more.
pub(crate) fn seeded(cases: u32) -> Config {
    let cases = std::env::var("PROPTEST_CASES").map_or(cases, |more| more.parse().unwrap());
    Config {
        cases,
        rng_seed: RngSeed::Fixed(0x5eed),
        failure_persistence: None,
        ..Config::default()
    }
}
