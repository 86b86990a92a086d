//! Adding a key that no other row may have. Those who add one key take turns, at its first leaf or
//! at a lock for its hash code, and look at the heap for each entry that is there already.
//!
//! A row that keeps its key has no rivals. It still takes its turn, or one who was looking could miss
//! the new entry and then find the old one deleted.

use latchwork_facade::sync::unmodelled::Arc;
use latchwork_facade::{mark, seeded_bug};

use super::catalog::IndexDef;
use super::definition::IndexKind;
use super::open::{IndexIo, TableIo};
use super::row::StoredRow;
use crate::error::{Awaited, Conflict, Error, Result};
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
            let Some((holder, rival)) = rival else { return Ok(()) };
            // That a key is free needs no validation, since the new entry keeps it so. That it is
            // taken is a read like any other.
            if !seeded_bug!("txn/duplicate-not-a-read") {
                self.note_key_read(index, entry.0);
                self.note_row_read(holder);
            }
            match rival {
                Rival::Live(_) => return Err(index.duplicate(row)),
                Rival::Changed(_) => return Err(Error::Conflict(Conflict::RowChanged)),
                Rival::Undecided(xid) => {
                    mark!("unique key is undecided");
                    self.txn.wait_for(xid, Awaited::UniqueKey)?;
                }
            }
        }
    }

    /// Adds the entry, or returns what stands in its way, with the root of that row.
    fn try_tree(
        &mut self,
        index: &IndexDef,
        entry: (&[u8], &[u8]),
        root: RowId,
        is_unchanged: bool,
    ) -> Result<Option<(RowId, Rival)>> {
        let session = self.session;
        let txn = self.txn;
        let mut rivals = Vec::new();
        let mut outcome = Ok(());
        let mut last_asked = root;
        let mut conflicts = |heap: &Heap, other| {
            last_asked = other;
            if !is_unchanged {
                outcome = heap.rivals(session, txn, other, &mut rivals);
            }
            outcome.is_err() || !rivals.is_empty()
        };
        self.add_entry(index, entry, root, is_unchanged, Some(&mut conflicts))?;
        outcome.map(|()| rivals.into_iter().next().map(|rival| (last_asked, rival)))
    }

    /// As `try_tree`. The index knows only codes, so each rival's key is worked out again.
    fn try_hash(
        &mut self,
        index: &IndexDef,
        key: &[u8],
        root: RowId,
        is_unchanged: bool,
    ) -> Result<Option<(RowId, Rival)>> {
        let IndexIo::Hash(connection, shared) = self.open.indexes.get(self.tables, index)? else {
            unreachable!("it is a hash index");
        };
        let shared = Arc::clone(shared);
        let mut others = Vec::new();
        let code = shared.index.code_of(key);
        let key_lock = &shared.key_locks[code.0 as usize % shared.key_locks.len()];
        let skips_turn = is_unchanged && seeded_bug!("txn/unchanged-key-skips-its-turn");
        let _turn = if skips_turn { None } else { Some(key_lock.lock()) };
        if !is_unchanged {
            connection.lookup(code, &mut |row| others.push(RowId(row.0)))?;
        }
        let heap = &self.open.rows.heap;
        let mut rivals = Vec::new();
        for other in others {
            let mut found = Vec::new();
            heap.rivals(self.session, self.txn, other, &mut found)?;
            rivals.extend(found.into_iter().map(|rival| (other, rival)));
        }
        for (other, rival) in rivals {
            let (Rival::Live(version) | Rival::Changed(version)) = rival else {
                return Ok(Some((other, rival)));
            };
            let place = Place { root: version, version };
            let mut row =
                heap.read_version(self.session, self.txn, version, |it| StoredRow::new(place, it))?;
            self.decode(&mut row, &index.columns)?;
            if index.entries(&row.values)?.unique_key(index) == Some(key) {
                return Ok(Some((other, rival)));
            }
            mark!("another key has the same code");
        }
        self.add_entry(index, (key, &[]), root, false, None).map(|()| None)
    }
}
