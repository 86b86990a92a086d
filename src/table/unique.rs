//! Adding a key that no other row may have. Those who add one key take turns, at its first leaf or
//! at a lock for its hash code, and look at the heap for each entry that is there already.
//!
//! A row that keeps its key has no rivals. It still takes its turn, or one who was looking could miss
//! the new entry and then find the old one deleted.

use latchwork_facade::mark;
use latchwork_facade::sync::unmodelled::Arc;

use super::catalog::IndexDef;
use super::definition::IndexKind;
use super::open::{IndexIo, TableIo};
use super::row::StoredRow;
use crate::error::{Conflict, Error, Result};
use crate::heap::{Heap, Place, Rival, RowId};
use crate::value::{Value, excerpt};

impl IndexDef {
    pub(super) fn duplicate(&self, row: &[Value]) -> Error {
        let shown = |key: &crate::expr::Expr| key.evaluate(row).map(|value| value.to_string());
        let key = self.keys.iter().filter_map(|key| shown(key).ok()).collect::<Vec<_>>().join(", ");
        Error::DuplicateKey { index: self.index.name.clone(), key: excerpt(&key) }
    }
}

impl TableIo<'_> {
    pub(super) fn add_unique(
        &mut self,
        index: &IndexDef,
        entry: (&[u8], &[u8]),
        (root, row): (RowId, &[Value]),
        is_unchanged: bool,
    ) -> Result<()> {
        loop {
            let rival = match index.index.kind {
                IndexKind::Hash => self.try_hash(index, entry.0, root, is_unchanged)?,
                _ => self.try_tree(index, entry, root, is_unchanged)?,
            };
            match rival {
                None => return Ok(()),
                Some(Rival::Live(_)) => return Err(index.duplicate(row)),
                Some(Rival::Changed(_)) => return Err(Error::Conflict(Conflict::RowChanged)),
                Some(Rival::Undecided(xid)) => {
                    mark!("unique key is undecided");
                    self.txn.wait_for(xid)?;
                }
            }
        }
    }

    /// Adds the entry, or returns what stands in its way.
    fn try_tree(
        &mut self,
        index: &IndexDef,
        entry: (&[u8], &[u8]),
        root: RowId,
        is_unchanged: bool,
    ) -> Result<Option<Rival>> {
        let (session, txn, mut rivals, mut outcome) = (self.session, self.txn, Vec::new(), Ok(()));
        let mut conflicts = |heap: &Heap, other| {
            if !is_unchanged {
                outcome = heap.rivals(session, txn, other, &mut rivals);
            }
            outcome.is_err() || !rivals.is_empty()
        };
        self.add_entry(index, entry, root, is_unchanged, Some(&mut conflicts))?;
        outcome.map(|()| rivals.into_iter().next())
    }

    /// As `try_tree`. The index knows only codes, so each rival's key is worked out again.
    fn try_hash(
        &mut self,
        index: &IndexDef,
        key: &[u8],
        root: RowId,
        is_unchanged: bool,
    ) -> Result<Option<Rival>> {
        let IndexIo::Hash(connection, shared) = self.open.indexes.get(self.tables, index)? else {
            unreachable!("it is a hash index");
        };
        let (shared, mut others) = (Arc::clone(shared), Vec::new());
        let code = shared.index.code_of(key);
        let _turn = shared.key_locks[code.0 as usize % shared.key_locks.len()].lock();
        if !is_unchanged {
            connection.lookup(code, &mut |row| others.push(RowId(row.0)))?;
        }
        let (heap, mut rivals) = (&self.open.rows.heap, Vec::new());
        for other in others {
            heap.rivals(self.session, self.txn, other, &mut rivals)?;
        }
        for rival in rivals {
            let (Rival::Live(version) | Rival::Changed(version)) = rival else {
                return Ok(Some(rival));
            };
            let place = Place { root: version, version };
            let mut row =
                heap.read_version(self.session, self.txn, version, |it| StoredRow::new(place, it))?;
            self.decode(&mut row, &index.columns)?;
            if index.entries(&row.values)?.unique_key(index) == Some(key) {
                return Ok(Some(rival));
            }
            mark!("another key has the same code");
        }
        self.add_entry(index, (key, &[]), root, false, None).map(|()| None)
    }
}
