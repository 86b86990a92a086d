//! What a connection keeps from one statement to the next, and what it lends to each.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use latchwork_facade::mark;
use latchwork_facade::sync::unmodelled::Arc;
use latchwork_storage::buffer::Session;
use latchwork_storage::error::{Conflict, Error, Result};
use latchwork_storage::heap::HeapWriter;
use latchwork_storage::txn::{CatalogVersion, TableId, TableLock, Txn, TxnOutcome};

use super::Tables;
use super::batch::Batch;
use super::catalog::{Catalog, TableDef};
use super::catalog_rows;
use super::footprint::Footprint;
use super::indexes::{IndexHandle, IndexHandles, Indexes};
use super::row::{OpenHeaps, RowReader};
use super::row_writer::RowWriter;
use super::schema::Heaps;
use super::undo::UndoLog;

/// What a statement needs to read one table. Its index handles and its footprint serve for writing
/// too, so index entries are added and removed through it. A `TableWriter` adds only the means to
/// change the heaps.
pub struct TableReader<'a> {
    pub rows: RowReader<'a>,
    pub(super) indexes: Indexes<'a>,
    pub(super) footprint: Footprint<'a>,
}

/// What a statement needs to change one table.
pub(crate) struct TableWriter<'a> {
    pub reader: TableReader<'a>,
    pub(super) row_writer: RowWriter<'a>,
}

/// One connection's handles on a table's files.
struct OpenTable {
    heaps: OpenHeaps,
    row_heap_writer: HeapWriter,
    large_value_heap_writer: HeapWriter,
    indexes: IndexHandles,
    /// Whether it is in the connection's `written` list.
    is_written: bool,
}

/// A connection's transaction, the tables that it has open, and its buffer-pool session for their
/// heaps. Each index handle has a session of its own.
pub(crate) struct ConnectionState {
    pub(super) tables: Arc<Tables>,
    pub(super) session: Session,
    pub txn: Txn,
    open: BTreeMap<Heaps, OpenTable>,
    /// The open tables that the transaction has borrowed for writing.
    written: Vec<Heaps>,
    /// The tables that the transaction has locked for writing, in order.
    pub(super) locked_tables: Vec<TableId>,
    /// The latest catalog, if it was found to be newer than the snapshot's when the transaction
    /// locked a table. Writes then follow its definitions (rule 3 in `table`).
    newer_catalog: Option<Arc<Catalog>>,
    /// Whether the statement in progress has made a change that it has not undone.
    pub(super) has_changed_rows: bool,
    pub(super) undo: UndoLog,
    /// How often an index's expressions have been evaluated for a row that was written.
    pub(super) evaluations: u64,
    /// The page visits of the index handles that have been closed.
    closed_page_visits: u64,
    /// The buffers of `insert_all`. They are empty between statements, and kept to reuse their
    /// memory.
    pub(super) batch: Batch,
}

impl ConnectionState {
    pub(super) fn new(tables: Arc<Tables>) -> Self {
        let engine = &tables.engine;
        let limits = engine.config.transaction_limits();
        Self {
            session: Session::new(Arc::clone(&engine.pool)),
            txn: Txn::new(Arc::clone(&engine.registry), Arc::clone(&engine.pool), limits),
            tables,
            open: BTreeMap::new(),
            written: Vec::new(),
            locked_tables: Vec::new(),
            newer_catalog: None,
            has_changed_rows: false,
            undo: UndoLog::default(),
            evaluations: 0,
            closed_page_visits: 0,
            batch: Batch::default(),
        }
    }

    /// Lends the table for reading, which takes no table lock. The handles are those that a writer
    /// gets, less the `RowWriter`.
    #[inline]
    pub(crate) fn reader<'a>(&'a mut self, table: &'a TableDef) -> Result<TableReader<'a>> {
        self.lend(false, |_| Ok(table)).map(|writer| writer.reader)
    }

    /// Locks the table for writing, and lends it with its latest definition (rule 3 in `table`).
    ///
    /// Fails with `Conflict::TableChanged` if, since the snapshot, the table has been dropped or
    /// compacted, has lost an index or a column, or has had a column renamed.
    #[inline]
    pub(super) fn lock_for_write<'a>(&'a mut self, table: &'a TableDef) -> Result<TableWriter<'a>> {
        let id = table.stored.id;
        self.txn.subject.set(Some(id));
        if let Err(place) = self.locked_tables.binary_search(&id) {
            let version = self.lock_table(TableLock::Write(id))?;
            if version != self.txn.snapshot.catalog {
                self.load_newer_catalog()?;
            }
            self.locked_tables.insert(place, id);
        }
        self.lend(true, |newer_catalog| {
            let Some(catalog) = newer_catalog else { return Ok(table) };
            let extended =
                catalog.by_id(id).map(Arc::as_ref).filter(|latest| latest.extends(table));
            extended.ok_or(Error::Conflict(Conflict::TableChanged))
        })
    }

    /// Whether a serializable transaction last wrote to a table by a newer definition than the one in
    /// `snapshot`, its own catalog.
    pub(super) fn is_ahead_of(&self, snapshot: &Catalog) -> bool {
        let (Some(newer), Some(id)) = (&self.newer_catalog, self.txn.subject.get()) else {
            return false;
        };
        let [before, after] = [snapshot, newer].map(|it| it.by_id(id).map(|table| &table.stored));
        self.txn.is_serializable && before != after
    }

    /// Lends the table for writing without locking it. The transaction must already be keeping
    /// other writers out, as a change of definition does.
    #[inline]
    pub(super) fn writer<'a>(&'a mut self, table: &'a TableDef) -> Result<TableWriter<'a>> {
        self.lend(true, |_| Ok(table))
    }

    /// Waits for a table lock, and returns the latest version of the catalog once it is granted.
    pub(super) fn lock_table(&mut self, lock: TableLock) -> Result<CatalogVersion> {
        // An overdue checkpoint is best run or waited for here, before the first lock, while nobody
        // can be waiting for this transaction. One that falls due later is run or waited for with
        // the locks held, in `RowWriter::begin_change`. A standby skips the wait, since it refuses
        // the lock anyway.
        if !self.txn.has_id() && !self.txn.snapshot.is_on_standby {
            self.tables.engine.before_write()?;
        }
        self.txn.lock_table(lock)
    }

    /// Loads the latest catalog into `newer_catalog`, reading it with a temporary, newer snapshot.
    #[cold]
    fn load_newer_catalog(&mut self) -> Result<()> {
        mark!("definitions changed under a writer");
        let own_snapshot = self.txn.swap_in_latest_snapshot();
        let catalog = catalog_rows::load(self);
        self.txn.snapshot = own_snapshot;
        self.newer_catalog = Some(catalog?);
        Ok(())
    }

    /// Lends out a table's handles, opening them on first use. `choose` is given `newer_catalog`,
    /// and returns the definition to use.
    #[inline]
    fn lend<'a>(
        &'a mut self,
        is_for_write: bool,
        choose: impl FnOnce(Option<&'a Catalog>) -> Result<&'a TableDef>,
    ) -> Result<TableWriter<'a>> {
        let Self { tables, session, txn, undo, .. } = self;
        let def = choose(self.newer_catalog.as_deref())?;
        let open = match self.open.entry(def.stored.heaps) {
            Entry::Occupied(open) => open.into_mut(),
            Entry::Vacant(new) => new.insert(OpenTable::new(tables, session, txn, def)?),
        };
        if is_for_write && !std::mem::replace(&mut open.is_written, true) {
            self.written.push(def.stored.heaps);
        }
        let reader = TableReader {
            rows: RowReader { def, session, txn, heaps: &open.heaps, undo },
            indexes: Indexes {
                tables,
                handles: &mut open.indexes,
                evaluations: &mut self.evaluations,
            },
            footprint: Footprint { txn, table: def.stored.id },
        };
        let row_writer = RowWriter {
            engine: &tables.engine,
            session,
            txn,
            undo,
            drained: &open.heaps.drained,
            rows: &mut open.row_heap_writer,
            large_values: &mut open.large_value_heap_writer,
            has_changed: &mut self.has_changed_rows,
        };
        Ok(TableWriter { reader, row_writer })
    }

    /// Undoes the changes to rows since the innermost savepoint, and ends it.
    pub(super) fn undo_savepoint(&mut self) -> Result<()> {
        let mut changes = self.undo.pop();
        for heaps in &self.written {
            let table = self.open.get_mut(heaps).expect("tables are closed before any write");
            let restored = changes.get(&table.heaps.rows.file).and_then(|it| it.first_deleted());
            restored.into_iter().for_each(|version| table.heaps.drained.note_visible(version));
            for heap in [&mut table.row_heap_writer, &mut table.large_value_heap_writer] {
                if let Some(changes) = changes.remove(&heap.heap.file) {
                    changes.undo(heap, (&self.tables.engine, &self.session, &mut self.txn))?;
                }
            }
        }
        Ok(())
    }

    /// Tells each heap how many dead versions the transaction that is ending has left in it. Vacuum
    /// is scheduled by these counts.
    #[inline]
    pub(super) fn count_garbage(&mut self, outcome: TxnOutcome) {
        while let Some(heaps) = self.written.pop() {
            let table = self.open.get_mut(&heaps).expect("tables are closed before any write");
            table.is_written = false;
            table.row_heap_writer.end_transaction(outcome);
            table.large_value_heap_writer.end_transaction(outcome);
        }
    }

    #[inline]
    pub(super) fn forget_transaction(&mut self) {
        self.newer_catalog = None;
        self.has_changed_rows = false;
        self.locked_tables.clear();
        self.undo.clear();
    }

    /// Drops the cached column names of the open tables, since their definitions are changing.
    pub(super) fn forget_column_names(&mut self) {
        self.open.values_mut().for_each(|table| _ = table.heaps.column_names.take());
    }

    /// Drops the connection's handles on all tables and indexes. It is called between transactions,
    /// or before one has used any table.
    pub(super) fn close_tables(&mut self) {
        for index in std::mem::take(&mut self.open).into_values().flat_map(|table| table.indexes) {
            self.closed_page_visits += index.1.page_visits();
            self.tables.close_index(index.1);
        }
    }

    pub(super) fn page_visits(&self) -> u64 {
        let indexes = self.open.values().flat_map(|table| table.indexes.values());
        let of_indexes: u64 = indexes.map(IndexHandle::page_visits).sum();
        self.session.page_visits() + self.closed_page_visits + of_indexes
    }
}

impl OpenTable {
    #[cold]
    fn new(tables: &Tables, session: &Session, txn: &Txn, table: &TableDef) -> Result<Self> {
        let opened = tables.open_heaps(session, table.stored.heaps);
        let [rows, large_values] = txn.unless_cleaned_up(table.stored.id, opened)?;
        Ok(Self {
            row_heap_writer: HeapWriter::new(Arc::clone(&rows)),
            large_value_heap_writer: HeapWriter::new(Arc::clone(&large_values)),
            heaps: OpenHeaps::new(rows, large_values),
            indexes: IndexHandles::new(),
            is_written: false,
        })
    }
}
