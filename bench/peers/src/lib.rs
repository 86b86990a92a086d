//! The job on other embedded engines, each set up to be as fast as it can at the given durability.

mod fjall;
mod key_value;
mod lmdb;
mod redb;
mod sqlite;

use latchwork_bench_job::engine::Contender;

pub const ALL: &[Contender] =
    &[sqlite::CONTENDER, redb::CONTENDER, lmdb::CONTENDER, fjall::CONTENDER];
