//! Indexes whose entries another build of the program may have computed differently.
//!
//! Each index records the [`Versions`] that it was built with. It is *outdated* if its expressions
//! depend on one that has changed, or no longer parse. Opening for writing, and promotion, rebuild
//! it in a new file, as one ordinary change of definition. So a crash leaves the old index or the
//! new, and the new one reaches standbys through the log. If the rebuild fails, the index is
//! *abandoned*: it records versions that no build has. The next opening tries again.
//!
//! | | Current | Outdated | Abandoned |
//! |---|---|---|---|
//! | A query | May use it | Does not | Does not |
//! | A lookup by its name | Uses it | Scans the table | Scans the table |
//! | An insert or an update | Adds entries | Is refused | Skips it, but is refused if it is unique |
//! | Vacuum | Removes entries | Removes entries | Skips it |
//!
//! An index that is merely outdated is still current for the build that made it, which may open the
//! database next. That is why nothing may leave it behind until it is abandoned.

use latchwork_facade::mark;
use latchwork_facade::sync::unmodelled::Arc;
use latchwork_storage::error::{Details, Error, Result};
use latchwork_storage::heap::RowId;
use latchwork_storage::index::btree::{Direction, Span};
use latchwork_storage::page::FileId;

use super::Tables;
use super::alter::{invalidate_reads_of, lock_table, redefine, unused_file_numbers};
use super::build::build_index;
use super::catalog::{IndexDef, TableDef};
use super::definition::Index;
use super::executor::{Executor, TxnMode};
use super::scan::RowScan;
use super::schema::StoredTable;
use super::state::TableReader;
use crate::expr::Versions;
use crate::value::Type;

/// Whether an index's entries are those that this build would compute.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum IndexState {
    Current,
    Outdated,
    Abandoned,
}

impl IndexDef {
    /// Compiles an index that was built with `versions`. If those are not ours, an expression that
    /// does not parse is no error, and the index is left with no keys.
    pub(super) fn compile_stored(
        (file, index, versions): &(FileId, Index, Versions),
        columns: &[(String, Type)],
    ) -> Result<Self> {
        let mut def = match Self::compile(*file, index, columns) {
            Err(error) if *versions != Versions::CURRENT => Self {
                file: *file,
                index: index.clone(),
                keys: Vec::new(),
                predicate: None,
                included: Vec::new(),
                columns: Vec::new(),
                state: IndexState::Outdated,
                parse_error: Some(error.to_string()),
            },
            compiled => compiled?,
        };
        if *versions == Versions::NONE {
            def.state = IndexState::Abandoned;
        } else if !def.keys.iter().chain(&def.predicate).all(|it| it.is_same_under(*versions)) {
            def.state = IndexState::Outdated;
        }
        Ok(def)
    }

    #[inline]
    pub(super) fn is_current(&self) -> bool {
        self.state == IndexState::Current
    }

    #[inline]
    pub(super) fn require_parsed(&self) -> Result<()> {
        let Some(cause) = &self.parse_error else { return Ok(()) };
        let name = &self.index.name;
        let text = format!("index {name:?} must be dropped and defined anew: {cause}");
        Err(Error::InvalidExpression(Details::new(text).in_index(name)))
    }
}

impl TableDef {
    /// Fails if adding a version of a row would leave an outdated index behind, or escape a unique
    /// one.
    #[inline]
    pub(super) fn require_indexes_ready(&self) -> Result<()> {
        let blocks = |it: &&IndexDef| it.state == IndexState::Outdated || it.index.is_unique;
        let Some(index) = self.outdated.iter().find(blocks) else { return Ok(()) };
        let name = &index.index.name;
        let advice = match index.state {
            IndexState::Abandoned => "drop it and create it again, which names any obstacle",
            _ => "open the database again, with space to rebuild it",
        };
        let text = format!(
            "{:?} takes no inserts or updates, because its index {name:?} was built by another \
             version and could not be rebuilt: {advice}",
            self.name()
        );
        Err(Error::InvalidOption(Details::new(text).in_table(self.name()).in_index(name)))
    }

    /// Returns the indexes that must lose a dead row's entries before its slot is reused.
    pub(super) fn vacuumed_indexes(&self) -> impl Iterator<Item = &IndexDef> {
        self.all_indexes().filter(|index| index.state != IndexState::Abandoned)
    }
}

/// Returns the rows that a current `index` would hold within `spans`, in its order, by scanning the
/// table.
pub(super) fn find_by_scan(
    table: &mut TableReader<'_>,
    index: &IndexDef,
    spans: &[Span],
) -> Result<Vec<RowId>> {
    mark!("table scanned for an outdated index");
    table.footprint.note_table_read();
    let is_wanted = |key: &[u8]| {
        spans.iter().map(Span::keys).any(|(from, to)| from <= key && to.is_none_or(|to| key < to))
    };
    let mut found = Vec::new();
    let mut scan = RowScan::everything(table.rows)?;
    while let Some(mut row) = scan.next(table, Direction::Forward)? {
        table.rows.decode(&mut row, &index.columns)?;
        let entries = index.entries(&row.values)?;
        let wanted = entries.iter().filter(|(key, _)| is_wanted(key));
        found.extend(wanted.map(|(key, _)| (key.to_vec(), row.place.root)));
    }
    found.sort_unstable_by(|left, right| (&left.0, left.1.0).cmp(&(&right.0, right.1.0)));
    Ok(found.into_iter().map(|(_, root)| root).collect())
}

impl Tables {
    /// Rebuilds or abandons each index that is not current. It reports no error, since the database
    /// must open regardless, and each state that an error can leave is safe.
    pub(crate) fn rebuild_outdated(self: &Arc<Self>) {
        let mut executor = Executor::new(Arc::clone(self));
        if executor.begin(TxnMode::Snapshot, None).is_err() {
            return;
        }
        let catalog = Arc::clone(&executor.catalog);
        drop(executor);
        for index in catalog.tables().flat_map(|table| &table.outdated) {
            let name = &index.index.name;
            if index.parse_error.is_none() && self.rebuild_index(name).is_ok() {
                mark!("outdated index rebuilt");
            } else if index.state == IndexState::Outdated {
                mark!("outdated index abandoned");
                let _ = self.record_versions(name, Versions::NONE);
            }
            // This frees the old file or the unfinished one, whose space the next index may need.
            let _ = self.remove_unused_files();
        }
    }

    /// Builds an index anew in another file. Its expressions must parse.
    pub fn rebuild_index(self: &Arc<Self>, index: &str) -> Result<()> {
        self.alter(|executor| rebuild(executor, index))
    }

    /// Records that an index was built with `versions`. With it, a test can stand in for another
    /// build.
    pub fn record_versions(self: &Arc<Self>, index: &str, versions: Versions) -> Result<()> {
        self.alter(|executor| {
            let (mut stored, place) = lock_index(executor, index)?;
            stored.indexes[place].2 = versions;
            redefine(executor, stored).map(drop)
        })
    }

    /// Runs a change of definition on a connection of its own, retrying after conflicts.
    fn alter(self: &Arc<Self>, change: impl Fn(&mut Executor) -> Result<()>) -> Result<()> {
        let mut executor = Executor::new(Arc::clone(self));
        loop {
            let begun = executor.begin(TxnMode::Altering, None);
            let outcome =
                begun.and_then(|()| executor.statement(&change)).and_then(|()| executor.commit());
            if !executor.has_conflicted() {
                return outcome;
            }
        }
    }
}

/// Locks an index's table, and returns its definition and the index's position in that.
fn lock_index(executor: &mut Executor, name: &str) -> Result<(StoredTable, usize)> {
    let stored = lock_table(executor, |it| Ok(it.any_index(name)?.0))?.stored.clone();
    let place = stored.indexes.iter().position(|index| index.1.name == name);
    Ok((stored, place.expect("the catalog is locked")))
}

fn rebuild(executor: &mut Executor, name: &str) -> Result<()> {
    let (mut stored, place) = lock_index(executor, name)?;
    let file = unused_file_numbers(executor, 1)?;
    stored.indexes[place].0 = file;
    stored.indexes[place].2 = Versions::CURRENT;
    invalidate_reads_of(executor, stored.id);
    let table = redefine(executor, stored)?;
    let index = table.indexes.iter().find(|index| index.file == file).expect("it is current");
    build_index(&mut executor.state().writer(&table)?, index)
}
