//! Tables: the catalog, rows and their index entries, the statements that change them, and vacuum.
//!
//! This layer joins the heaps, indexes and transactions of `latchwork-storage` into tables with
//! typed columns. A table is stored as two heaps, one for its rows and one for values too large to
//! fit in a row, plus a file for each index.
//!
//! # Words
//!
//! - A row's *image* is its encoded bytes (see `field`). It has nothing to do with the log's
//!   full-page images.
//! - A *version* is one state of a row. An update deletes one version and creates another.
//! - A *heap-only* update chains the new version to the old one within a page, and writes to no
//!   index.
//! - The *root* is the row id at which such a chain starts. Index entries point to roots.
//! - An *entry* is what an index stores for a row: a key, a root and perhaps a payload. A hash
//!   index stores only the key's hash *code*.
//! - The *catalog* holds the definitions of all tables and indexes. It is stored as rows, so it has
//!   versions too, and each snapshot sees one of them.
//! - The *horizon* is the transaction id before which every snapshot agrees on what has committed.
//!   A version deleted by a commit before the horizon is *dead*.
//! - A *place* is a position in a list, such as that of a column in its table.
//!
//! # Who does what
//!
//! | Type | One for each | Job |
//! |---|---|---|
//! | `Tables` | database | Shares the open heaps and indexes, and the newest catalog |
//! | `Executor` | connection | Begins, commits and rolls back; makes statements all or nothing |
//! | `ConnectionState` | connection | Locks tables, keeps them open, and lends them to statements |
//! | `RowReader` | statement | Fetches a table's rows and decodes them |
//! | `RowWriter` | statement | Encodes rows and stores them in the table's heaps |
//! | `Indexes` | statement | Gives the connection's handle on each of the table's indexes |
//! | `Footprint` | statement | Records the keys read and written, for validation at commit |
//!
//! A statement is a function that works on the last four, bundled as a `TableReader` or a
//! `TableWriter`: see `insert`, `update`, `delete`, `claim` and `query_scan`.
//!
//! # Rules
//!
//! 1. A row goes into the heap first, and then into each index. So an entry never points to a row
//!    that does not exist yet.
//! 2. An update is heap-only if no index would store anything different, and the page has room.
//! 3. A writer takes a shared lock on a table, `TableLock::Write`, before its first change, and
//!    then writes according to the table's latest definition, even if its snapshot sees an older
//!    one. A change of definition waits for those locks, and keeps new ones out. So no writer can
//!    miss a new index.
//! 4. An index is known only to snapshots that are newer than its build. So the build need cover
//!    only the latest version of each row, whatever the older ones in its chain hold.
//! 5. A file is named by a version of the catalog before it is created, and removed once no
//!    snapshot can see a version that names it. So vacuum can safely remove any file that is not
//!    named.
//! 6. Vacuum prunes a heap, removes the index entries of the dead slots, and only then frees the
//!    slots. Otherwise an old entry could lead to a new row that has reused the slot.
//! 7. A statement that fails halfway aborts its transaction, or if it was refused a value, the
//!    innermost savepoint. One that has changed nothing, or has undone its change, does not, unless a
//!    serializable transaction was refused a value while writing by a newer definition (rule 3).
//!
//! # Example
//!
//! Take a table `people (id, email)` with an index on `lower(email)`, and commit after each step.
//!
//! ```text
//! statement                 heap page                    index
//! insert (1, 'Ann@x')       slot 0                       'ann@x' -> slot 0
//! set email = 'ANN@x'       slot 0 -> slot 1             unchanged: the update is heap-only
//! set email = 'bo@x'        slot 1 deleted; slot 2 new   'ann@x' -> slot 0, 'bo@x' -> slot 2
//! vacuum                    slots 0 and 1 freed          'bo@x' -> slot 2
//! ```
//!
//! # Lock order
//!
//! This layer's locks are taken in this order: the connection's state, `maintenance`, `settling`,
//! `files`, either `recent_catalogs` or `file_ledger`, and a hash index's key lock. All come before
//! any page latch.
//! `latchwork_storage::rank` has the whole order.
//!
//! # What a crash can leave
//!
//! Recovery aborts the transactions that were running, and undoes nothing. They can leave row
//! versions with only some of their index entries, which no snapshot sees, and files that no
//! committed catalog names. Vacuum removes both. The catalog's own heaps can be left blank if the
//! crash interrupts the first change of definition, and the next change creates them again.

mod admit;
pub(crate) mod alter;
pub(crate) mod alter_column;
pub(crate) mod batch;
mod build;
mod catalog;
mod catalog_rows;
pub(crate) mod check;
mod choice;
pub(crate) mod claim;
mod cleanup;
mod config;
mod definition;
pub(crate) mod delete;
mod describe;
mod drained;
mod entries;
mod executor;
mod field;
mod file_ledger;
mod footprint;
mod hash_search;
mod heap_order;
mod index_only;
mod indexes;
pub(crate) mod insert;
mod inverted;
mod key_lookup;
mod lookup;
mod oldest_snapshot;
mod open;
mod outdated;
mod persistent_map;
mod plan;
mod query;
mod query_scan;
mod recent_catalogs;
mod row;
mod row_writer;
pub(crate) mod salvage;
mod savepoint;
mod scan;
mod scan_input;
mod schema;
mod side_scan;
mod sort;
mod state;
mod stats;
#[cfg(feature = "serde")]
mod structs;
mod targets;
mod undo;
mod unique;
pub(crate) mod update;
mod vacuum;

use std::collections::BTreeMap;

use latchwork_facade::sync::{AtomicUsize, Label, Mutex, RwLock, unmodelled::Arc};
use latchwork_storage::error::Result;
use latchwork_storage::page::FileId;
use latchwork_storage::rank;
use latchwork_storage::recovery::Engine;

pub use catalog::Catalog;
pub(crate) use catalog::{TableDef, not_found};
pub use config::TableConfig;
pub use definition::{Column, ColumnDefault, Index, IndexKind, Table};
pub use describe::describe_image;
pub use executor::Executor;
pub(crate) use executor::TxnMode;
use file_ledger::FileLedger;
pub(crate) use heap_order::Demand;
pub(crate) use key_lookup::KeyLookup;
pub(crate) use lookup::Lookup;
pub use oldest_snapshot::SnapshotStats;
use oldest_snapshot::SnapshotWatch;
use open::OpenFile;
pub use plan::Plan;
pub use query::Query;
pub(crate) use query_scan::QueryScan;
use recent_catalogs::RecentCatalogs;
pub use row::{RowReader, StoredRow};
pub(crate) use savepoint::SavepointDepth;
pub(crate) use scan::RowScan;
pub use schema::Schema;
pub use state::TableReader;
pub use stats::{IndexStats, TableStats};
pub use update::Updated;
use vacuum::VacuumSchedule;

/// The state of the table layer that all of a database's connections share.
pub struct Tables {
    pub engine: Arc<Engine>,
    pub(crate) config: TableConfig,
    /// The table whose rows are the definitions.
    catalog_table: TableDef,
    recent_catalogs: Mutex<RecentCatalogs>,
    file_ledger: Mutex<FileLedger>,
    /// The heaps and indexes that have been opened.
    files: Mutex<BTreeMap<FileId, OpenFile>>,
    /// Held by a vacuum, a check or a standby's replay, so that no two of them overlap.
    pub(crate) maintenance: Mutex<VacuumSchedule>,
    /// Keeps a hash index's file from being removed while a connection *settles* its handle, that
    /// is, logs the change in the entry count that it has not yet added to the metapage. Settling
    /// happens outside any transaction, so no snapshot protects the file. It takes this lock
    /// shared, and vacuum takes it exclusively to drop files from `files`.
    settling: RwLock<()>,
    /// How many checks hold the maintenance lock or are waiting for it. It is only a hint, and
    /// orders no other memory access.
    active_checks: AtomicUsize,
    snapshot_watch: Mutex<SnapshotWatch>,
}

impl Tables {
    pub(crate) fn new(engine: Arc<Engine>, config: TableConfig) -> Self {
        let ledger = FileLedger::starting_at(engine.registry.next());
        Self {
            engine,
            config,
            catalog_table: TableDef::of_catalog(),
            recent_catalogs: Mutex::new(RecentCatalogs::default()).labelled(rank::LATEST_CATALOG),
            file_ledger: Mutex::new(ledger).labelled(rank::FILE_LEDGER),
            files: Mutex::new(BTreeMap::new()).labelled(rank::OPEN_FILES),
            maintenance: Mutex::new(VacuumSchedule::default()).labelled(rank::MAINTENANCE),
            settling: RwLock::new(()).labelled(rank::SETTLING),
            active_checks: AtomicUsize::new(0).labelled(Label::new("inspection count")),
            snapshot_watch: Mutex::new(SnapshotWatch::default()).labelled(rank::SNAPSHOT_WATCH),
        }
    }

    /// Turns a standby into a primary.
    pub(crate) fn promote(self: &Arc<Self>) -> Result<()> {
        self.engine.promote()?;
        // The heaps and indexes that readers opened keep state in memory, which replay did not
        // update. Forget them, so that writers open them afresh.
        self.files.lock().clear();
        let ledger = FileLedger::starting_at(self.engine.registry.next());
        *self.file_ledger.lock() = ledger;
        self.engine.registry.promote();
        self.rebuild_outdated();
        Ok(())
    }
}
