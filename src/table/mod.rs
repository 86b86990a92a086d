//! Tables: the catalog, rows and their index entries, the decision on each update, and vacuum.
//!
//! # Who does what
//!
//! | Type | One for each | Job |
//! |---|---|---|
//! | `Tables` | database | Shares the open heaps and indexes, and the newest catalog |
//! | `Executor` | connection | Begins, commits and rolls back, and makes each statement all or nothing |
//! | `ConnectionState` | connection | Locks tables, keeps them open, and lends them to statements |
//! | `RowReader` | statement | Fetches a table's rows and decodes them |
//! | `RowWriter` | statement | Encodes rows and stores them in the table's heaps |
//! | `Indexes` | statement | Gives the connection's handle on each of the table's indexes |
//! | `Footprint` | statement | Notes the keys that are read and written, for validation at commit |
//!
//! A statement is a function that takes the last four, as a `TableReader` or a `TableWriter`: see
//! `insert`, `update`, `delete` and `scan`.
//!
//! # Rules
//!
//! 1. A row goes into the heap first, and then into each index.
//! 2. An update is heap-only if no index would store anything different, and the page has room.
//! 3. A writer takes a shared lock on a table before its first change, and then writes by the table's
//!    latest definition. A change of definition waits for those locks, and keeps new ones out.
//! 4. An index is known only to snapshots that are newer than its build. So the build need cover
//!    only the latest version of each row, whatever the older ones in its chain hold.
//! 5. A file is named by a version of the catalog before it is created, and removed once no
//!    snapshot can see a version that names it.
//! 6. Vacuum prunes a heap, removes the index entries of the dead slots, and only then frees them.
//! 7. A statement that fails halfway aborts its transaction. One that has changed nothing, or has
//!    taken its change back, does not.

mod admit;
pub(crate) mod alter;
pub(crate) mod batch;
mod build;
mod catalog;
mod catalog_row;
pub(crate) mod check;
mod cleanup;
mod config;
mod definition;
pub(crate) mod delete;
mod describe;
mod entries;
mod executor;
mod field;
mod footprint;
mod indexes;
pub(crate) mod insert;
mod key_lookup;
mod lookup;
mod open;
mod query;
mod row;
mod row_writer;
mod scan;
mod schema;
mod state;
mod stats;
mod targets;
mod unique;
pub(crate) mod update;
mod vacuum;

use std::collections::BTreeMap;

use latchwork_facade::sync::{AtomicBool, AtomicUsize, Label, Mutex, RwLock, unmodelled::Arc};
use latchwork_storage::error::Result;
use latchwork_storage::page::FileId;
use latchwork_storage::rank;
use latchwork_storage::recovery::Engine;

pub use catalog::Catalog;
pub(crate) use catalog::{TableDef, not_found};
pub use config::TableConfig;
pub use definition::{Column, Index, IndexKind, Table};
pub use describe::describe_image;
pub use executor::Executor;
pub(crate) use executor::TxnMode;
pub(crate) use key_lookup::KeyLookup;
pub(crate) use lookup::Lookup;
use open::OpenFile;
pub use query::{Plan, Query};
pub use row::{RowReader, StoredRow};
pub(crate) use scan::RowScan;
pub use schema::Schema;
pub use state::TableReader;
pub use stats::{IndexStats, TableStats};
pub use update::Updated;
use vacuum::Schedule;

/// What all of a database's connections share.
pub struct Tables {
    pub engine: Arc<Engine>,
    pub(crate) config: TableConfig,
    /// The table whose one row is the schema.
    catalog_table: TableDef,
    /// The newest that anybody has loaded.
    latest_catalog: Mutex<Arc<Catalog>>,
    files: Mutex<BTreeMap<FileId, OpenFile>>,
    /// Held by a vacuum, a check or a standby's replay, which must not overlap.
    pub(crate) maintenance: Mutex<Schedule>,
    /// Shared while a hash index's pending count is logged. That happens outside any transaction, so no
    /// snapshot keeps the index's file from being removed meanwhile.
    settling: RwLock<()>,
    /// How many checks hold the maintenance lock, or are waiting for it. It orders nothing.
    inspections: AtomicUsize,
    may_have_unused_files: AtomicBool,
}

impl Tables {
    pub(crate) fn new(engine: Arc<Engine>, config: TableConfig) -> Self {
        Self {
            engine,
            config,
            catalog_table: TableDef::of_catalog(),
            latest_catalog: Mutex::new(Arc::default()).labelled(rank::LATEST_CATALOG),
            files: Mutex::new(BTreeMap::new()).labelled(rank::OPEN_INDEXES),
            maintenance: Mutex::new(Schedule::default()).labelled(rank::MAINTENANCE),
            settling: RwLock::new(()).labelled(rank::SETTLING),
            inspections: AtomicUsize::new(0).labelled(Label::new("inspection count")),
            may_have_unused_files: AtomicBool::new(true).labelled(Label::new("unused-files flag")),
        }
    }

    /// Turns a standby into a primary.
    pub(crate) fn promote(&self) -> Result<()> {
        self.engine.promote()?;
        // The heaps and indexes that readers opened keep state in memory, which replay did not update.
        self.files.lock().clear();
        self.engine.registry.promote();
        Ok(())
    }
}
