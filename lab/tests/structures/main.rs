//! One index at a time on real files, with no table on top: its sizes, its fills and its limits.
#![allow(clippy::disallowed_methods, clippy::disallowed_types, reason = "not kernel code")]

mod allocation;
mod btree;
mod hash;
mod keys;
mod mapping;
mod reference_loads;
mod split_triggers;

use std::ops::Deref;
use std::sync::Arc;

use latchwork_facade::disk::Directory;
use latchwork_lab::driver::HashDriver;
use latchwork_storage::config::{Config, Durability};
use latchwork_storage::index::hash::HashShape;
use latchwork_storage::recovery::{Engine, Role};
use tempfile::TempDir;

/// The id of the index's file.
const INDEX: u32 = 1;

fn full_size() -> Config {
    Config { durability: Durability::Buffered, ..Config::default() }
}

fn small() -> Config {
    Config {
        page_size: 1024,
        pool_bytes: 64 << 10,
        segment_bytes: 32 << 10,
        consistency_checking: true,
        ..full_size()
    }
}

/// An engine that closes when this is dropped, so it must outlive its drivers and their clients.
struct OpenEngine(Arc<Engine>);

fn open(directory: &TempDir, config: &Config) -> OpenEngine {
    let disk = Arc::new(Directory::at(directory));
    OpenEngine(Arc::new(Engine::open(disk, config, Role::Primary).unwrap()))
}

impl Deref for OpenEngine {
    type Target = Arc<Engine>;

    fn deref(&self) -> &Arc<Engine> {
        &self.0
    }
}

impl Drop for OpenEngine {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.0.close().unwrap();
        }
    }
}

/// It has a random seed, as a table's index does.
fn new_hash_index(engine: &Arc<Engine>) -> HashDriver {
    HashDriver::create(engine, INDEX, &HashShape::new(75, fastrand::u64(..)), 1).unwrap()
}

fn index_bytes(directory: &TempDir) -> u64 {
    std::fs::metadata(directory.path().join(format!("data-{INDEX}"))).unwrap().len()
}
