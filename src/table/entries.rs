//! What an index stores for a row, and storing it.

use latchwork_facade::seeded_bug;

use super::catalog::IndexDef;
use super::cleanup::Judge;
use super::definition::IndexKind;
use super::field::{Field, image_of};
use super::open::{IndexIo, TableIo};
use crate::codec::ShortBytes;
use crate::error::{Error, Result};
use crate::heap::{Heap, RowId};
use crate::index::btree::Advice;
use crate::index::hash;
use crate::value::Value;

type Conflicts<'a> = &'a mut dyn FnMut(&Heap, RowId) -> bool;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Entries {
    None,
    /// `payload` is the image of the included columns.
    Key {
        key: ShortBytes,
        payload: Vec<u8>,
        has_null: bool,
    },
    /// Sorted, and not empty.
    Elements(Vec<ShortBytes>),
}

impl Entries {
    /// Each key with its payload.
    pub(super) fn iter(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        let (keys, payload) = match self {
            Self::None => (&[][..], &[][..]),
            Self::Key { key, payload, .. } => (std::slice::from_ref(key), &payload[..]),
            Self::Elements(keys) => (&keys[..], &[][..]),
        };
        keys.iter().map(move |key| (&key[..], payload))
    }

    /// The key that no other row may have.
    pub(super) fn unique_key(&self, index: &IndexDef) -> Option<&[u8]> {
        match self {
            Self::Key { key, has_null: false, .. } if index.index.is_unique => Some(key),
            _ => None,
        }
    }
}

impl IndexDef {
    /// `row` needs the values of the index's `columns`.
    #[inline]
    pub(super) fn entries(&self, row: &[Value]) -> Result<Entries> {
        if !self.predicate.as_ref().map_or(Ok(true), |predicate| predicate.is_true(row))? {
            return Ok(Entries::None);
        }
        if self.index.kind == IndexKind::Inverted {
            let elements = self.keys[0].evaluate(row)?.elements();
            return Ok(if elements.is_empty() {
                Entries::None
            } else {
                Entries::Elements(elements.into_iter().map(ShortBytes::from).collect())
            });
        }
        let mut key = ShortBytes::new();
        let mut has_null = false;
        for expression in &self.keys {
            let mut push = |value: &Value| {
                has_null |= value.is_null();
                value.push_key(&mut key);
            };
            match expression.as_column() {
                Some(column) => push(&row[column]),
                None => push(&*expression.evaluate(row)?),
            }
        }
        if has_null && self.index.kind == IndexKind::Hash {
            return Ok(Entries::None);
        }
        let included = || Vec::from_iter(self.included.iter().map(|&it| Field::of(&row[it])));
        let payload =
            if self.included.is_empty() { Vec::new() } else { image_of(&included()).into_vec() };
        Ok(Entries::Key { key, payload, has_null })
    }

    pub(super) fn too_large(&self, error: Error) -> Error {
        match error {
            Error::LimitReached(limit) => {
                Error::LimitReached(format!("index {:?}: {limit}", self.index.name))
            }
            other => other,
        }
    }
}

impl TableIo<'_> {
    /// Also refuses what the index has no room for, before anything is written.
    #[inline]
    pub(super) fn entries_for(&mut self, index: &IndexDef, row: &[Value]) -> Result<Entries> {
        self.effort.evaluations += 1;
        let entries = index.entries(row)?;
        let open = self.open.indexes.get(self.tables, index)?;
        if let IndexIo::Tree(tree) = open {
            let fits = entries.iter().try_for_each(|(key, payload)| tree.require_fit(key, payload));
            fits.map_err(|error| index.too_large(error))?;
        }
        // The index's page comes into the cache while the heap's is written.
        match (open, entries.iter().next()) {
            (_, None) => {}
            (IndexIo::Tree(tree), Some((key, _))) => tree.expect_insert(key),
            (IndexIo::Hash(connection, shared), Some((key, _))) => {
                connection.expect(shared.index.code_of(key))
            }
        }
        Ok(entries)
    }

    /// Whether the index would store the same for both, and has nothing new to check.
    pub(super) fn are_same(
        &mut self,
        index: &IndexDef,
        old: &Entries,
        new: &Entries,
    ) -> Result<bool> {
        Ok(match (self.open.indexes.get(self.tables, index)?, old, new) {
            (
                IndexIo::Hash(_, shared),
                Entries::Key { key: old, .. },
                Entries::Key { key: new, .. },
            ) if !index.index.is_unique || seeded_bug!("heap/unique-hash-compares-codes") => {
                shared.index.code_of(old) == shared.index.code_of(new)
            }
            (_, Entries::Key { key: old, .. }, Entries::Key { key: new, .. })
                if seeded_bug!("heap/included-column-ignored") =>
            {
                old == new
            }
            _ => old == new,
        })
    }

    /// `is_unchanged` says that an older version of the row has the same entries.
    #[inline]
    pub(super) fn add_entries(
        &mut self,
        index: &IndexDef,
        entries: &Entries,
        (root, row): (RowId, &[Value]),
        is_unchanged: bool,
    ) -> Result<()> {
        let is_unique = entries.unique_key(index).is_some();
        for (key, payload) in entries.iter() {
            if is_unique {
                self.add_unique(index, (key, payload), (root, row), is_unchanged)?;
            } else {
                self.add_entry(index, (key, payload), root, is_unchanged, None)?;
            }
        }
        Ok(())
    }

    /// A tree calls `conflicts` with the rows of the same key, and adds nothing if it says so.
    #[inline]
    pub(super) fn add_entry(
        &mut self,
        index: &IndexDef,
        (key, payload): (&[u8], &[u8]),
        root: RowId,
        is_unchanged: bool,
        conflicts: Option<Conflicts<'_>>,
    ) -> Result<()> {
        let heap = &*self.open.rows.heap;
        let table = self.def.stored.id;
        let judge = Judge { heap, session: self.session, txn: self.txn, table, counts_own: false };
        match self.open.indexes.get(self.tables, index)? {
            IndexIo::Hash(connection, shared) => {
                connection.insert(shared.index.code_of(key), hash::RowId(root.0))
            }
            IndexIo::Tree(tree) => {
                let mut conflicts =
                    conflicts.map(|conflicts| move |row| conflicts(heap, RowId(row)));
                let mut dead_among = |rows: &[u64]| judge.dead_among(rows);
                let advice = Advice {
                    conflicts: conflicts.as_mut().map(|it| it as _),
                    dead_among: is_unchanged.then_some(&mut dead_among as _),
                };
                tree.insert(key, root.0, payload, advice).map(drop)
            }
        }
    }
}
