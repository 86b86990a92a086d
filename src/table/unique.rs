//! Adding an entry to a unique index.
//!
//! Writers of one key exclude each other: in a B-tree by latching the first leaf that could hold
//! the key, and in a hash index by a lock chosen by the key's code. An existing entry does not
//! prove that the key is taken, since its row may be deleted or aborted. So the writer looks up
//! each such entry's row in the heap, and adds its own entry only if none of them holds the key.
//!
//! An update that keeps its key has nothing to look up, but still takes the latch or the lock.
//! Otherwise this could happen:
//!
//! 1. An inserter of the same key lists the entries, and finds only the old version's.
//! 2. The updater adds the new version's entry, and commits.
//! 3. The inserter finds the old version deleted, and concludes that the key is free.

use latchwork_facade::mark;
use latchwork_storage::error::{Awaited, Conflict, Error, Result};
use latchwork_storage::heap::{KeyHolder, RowId};
use latchwork_storage::index::btree::Uniqueness;

use super::catalog::IndexDef;
use super::cleanup::{DeadRun, Stretch};
use super::definition::IndexKind;
use super::indexes::IndexHandle;
use super::insert::{self, Cause, NewEntry};
use super::row::RowReader;
use super::state::TableReader;
use crate::expr::Expr;
use crate::value::{Value, excerpt};

/// The root of another row that has the key or may come to have it, and that row's status.
type Rival = (RowId, KeyHolder);

impl IndexDef {
    /// Makes the duplicate-key error for `row`, with its key shown as SQL literals.
    pub(super) fn duplicate(&self, row: &[Value]) -> Error {
        let shown = |key: &Expr| key.evaluate(row).map(|value| value.to_string());
        let key = self.keys.iter().filter_map(|key| shown(key).ok()).collect::<Vec<_>>().join(", ");
        Error::duplicate_key(self.index.name.clone(), excerpt(&key))
    }
}

/// Adds the entry if its key is free. If that depends on how a running transaction ends, it waits
/// for that transaction and tries again.
///
/// Fails with `DuplicateKey` if a visible row has the key, and with a conflict if the row that has
/// it was created or deleted since the snapshot.
pub(super) fn add_unique_entry(
    table: &mut TableReader<'_>,
    entry: NewEntry<'_>,
    row: &[Value],
) -> Result<()> {
    loop {
        let mut passed = DeadRun::default();
        let rival = match entry.index.index.kind {
            IndexKind::Hash => try_hash(table, entry, &mut passed)?,
            _ => try_tree(table, entry, &mut passed)?,
        };
        if passed.is_due(table) {
            passed.clean(table, entry.index, Stretch::Key(entry.key), entry.cause == Cause::Insert);
        }
        let Some((root, holder)) = rival else { return Ok(()) };
        // Finding the key free needs no validation at commit, since the new entry keeps others from
        // taking it. Finding it taken is a read like any other, and goes into the read set.
        table.footprint.note_key_read(entry.index, entry.key);
        table.footprint.note_row_read(root);
        match holder {
            KeyHolder::Live(_) => return Err(entry.index.duplicate(row)),
            KeyHolder::Changed(_) => return Err(Error::Conflict(Conflict::RowChanged)),
            KeyHolder::Undecided(xid) => {
                mark!("unique key is undecided");
                table.rows.txn.wait_for(xid, Awaited::UniqueKey)?;
            }
        }
    }
}

/// Adds the entry to a B-tree and returns `None`, or returns the row that stands in its way. The
/// rows that turn out not to hold the key are added to `passed`.
fn try_tree(
    table: &mut TableReader<'_>,
    entry: NewEntry<'_>,
    passed: &mut DeadRun,
) -> Result<Option<Rival>> {
    if entry.is_unchanged {
        return insert::add_entry(table, entry, Some(Uniqueness::Held)).map(|()| None);
    }
    let RowReader { heaps, session, txn, .. } = table.rows;
    let mut holders = Vec::new();
    let mut outcome = Ok(());
    let mut last_asked = entry.root;
    let mut conflicts = |other| {
        last_asked = RowId(other);
        outcome = heaps.rows.key_holders(session, txn, last_asked, &mut holders);
        if holders.is_empty() {
            passed.pass(last_asked, 1);
        }
        outcome.is_err() || !holders.is_empty()
    };
    let check = Uniqueness::Check { conflicts: &mut conflicts, viewpoint: txn.viewpoint() };
    insert::add_entry(table, entry, Some(check))?;
    outcome.map(|()| holders.into_iter().next().map(|holder| (last_asked, holder)))
}

/// Like `try_tree`, for a hash index. That stores only codes, so the key of each row with the same
/// code is recomputed from the row.
fn try_hash(
    table: &mut TableReader<'_>,
    entry: NewEntry<'_>,
    passed: &mut DeadRun,
) -> Result<Option<Rival>> {
    let NewEntry { index, key, .. } = entry;
    let rows = table.rows;
    let IndexHandle::Hash(hash, file) = table.indexes.get(index)? else {
        unreachable!("it is a hash index");
    };
    let code = file.index.code_of(key);
    let _key_lock = file.key_locks[code.0 as usize % file.key_locks.len()].lock();
    let mut same_code = Vec::new();
    if !entry.is_unchanged {
        hash.lookup_some(code, rows.txn.viewpoint(), usize::MAX, &mut |root| same_code.push(root))?;
    }
    let mut rivals = Vec::new();
    for root in same_code {
        let mut holders = Vec::new();
        rows.heaps.rows.key_holders(rows.session, rows.txn, root, &mut holders)?;
        if holders.is_empty() {
            passed.pass(root, 1);
        }
        rivals.extend(holders.into_iter().map(|holder| (root, holder)));
    }
    for (root, holder) in rivals {
        let (KeyHolder::Live(version) | KeyHolder::Changed(version)) = holder else {
            return Ok(Some((root, holder)));
        };
        let mut row = rows.read_version(version)?;
        rows.decode(&mut row, &index.columns)?;
        if index.entries(&row.values)?.unique_key(index) == Some(key) {
            return Ok(Some((root, holder)));
        }
        mark!("another key has the same code");
    }
    hash.insert(code, entry.root).map(|()| None)
}
