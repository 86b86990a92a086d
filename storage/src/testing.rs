//! What the unit tests share.

use latchwork_facade::disk::Directory;
use latchwork_facade::sync::unmodelled::Arc;

use crate::config::{Config, Durability};
use crate::recovery::{Engine, Role};

/// Opens a primary in `directory`, whose commits do not wait for the log.
pub(crate) fn open_engine(directory: &tempfile::TempDir, config: Config) -> Engine {
    let config = Config { durability: Durability::Buffered, ..config };
    Engine::open(Arc::new(Directory::at(directory)), &config, Role::Primary).unwrap()
}
