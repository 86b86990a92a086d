//! What the properties share: a seeded runner, and a primary and a standby checked against a model.

mod armed;
mod on_disk;
mod pair;
mod steps;
mod stored_page;
mod subject;
pub mod tables;

use proptest::test_runner::{Config, RngSeed, TestRunner};

pub use armed::{arm, reseed};
pub use on_disk::{backup, log_end, open_database, open_sender, open_standby};
pub use pair::{Pair, Redone};
pub use steps::{CONNECTIONS, Setting, Step, hash_kind, tree_kind};
pub use stored_page::StoredPage;
pub use subject::Kind;

/// The same cases on every run, unless `PROPTEST_RNG_SEED` or `PROPTEST_CASES` ask for others.
pub fn seeded_runner(cases: u32) -> TestRunner {
    let mut config =
        Config { failure_persistence: None, max_shrink_iters: 4000, ..Config::default() };
    if std::env::var_os("PROPTEST_CASES").is_none() {
        config.cases = cases;
    }
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(1);
    }
    TestRunner::new(config)
}
