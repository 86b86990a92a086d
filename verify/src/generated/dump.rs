//! Reads a whole database, and checks each index against a scan of its table.

use latchwork::{Index, IndexKind, Query, Transaction, Value};

use super::model::{Dump, Row};
use super::operations::{BY_ID, IndexShape};
use super::statements::{Attempt, require, schemas};
use super::world::{WorldLayout, index_named, key_text};

impl WorldLayout {
    /// Returns every table with its rows, found by a scan. Each index must find the same rows.
    pub(super) fn dump(&self, transaction: &Transaction<'_>) -> Attempt<Dump> {
        let mut dump = Vec::new();
        for schema in schemas(transaction)? {
            let rows = self.sorted(transaction.query(&Query::new(&schema.name))?)?;
            for index in transaction.indexes(&schema.name)? {
                self.compare(transaction, &schema.name, &index, &rows)?;
            }
            dump.push((schema, rows));
        }
        Ok(dump)
    }

    /// Requires that a search of `index` for the key of `row` finds that row. It skips a row whose
    /// key is null, or that a partial index leaves out.
    pub(super) fn look_up(
        &self,
        transaction: &Transaction<'_>,
        table: &str,
        index: &Index,
        row: Row,
    ) -> Attempt<()> {
        let name = index.name.as_str();
        let rows = match row.key.map(key_text) {
            _ if name == BY_ID => transaction.prefix(name, row.id)?,
            None => return Ok(()),
            Some(_) if index.predicate.is_some() && row.value != 0 => return Ok(()),
            Some(key) if index.kind == IndexKind::Inverted => {
                transaction.query(&Query::new(table).filter("ARRAY[key] @> $1").bind(vec![key]))?
            }
            Some(key) if *index == index_named(name, IndexShape::Expression) => {
                transaction.prefix(name, key.to_uppercase())?
            }
            Some(key) => transaction.prefix(name, key)?,
        };
        let found = self.sorted(rows)?;
        require(found.contains(&row), "index-matches-table", || {
            format!("index {name:?} finds {found:?}, and not {row:?}")
        })
    }

    /// Requires that `index` finds exactly those of `rows` that it should hold. A B-tree is read
    /// whole. The other kinds cannot be, so they are searched for each key in `rows`.
    fn compare(
        &self,
        transaction: &Transaction<'_>,
        table: &str,
        index: &Index,
        rows: &[Row],
    ) -> Attempt<()> {
        let name = index.name.as_str();
        let is_indexed = |row: &&Row| index.predicate.is_none() || row.value == 0;
        let mut expected = Vec::from_iter(rows.iter().filter(is_indexed).copied());
        let mut keys = Vec::from_iter(rows.iter().filter_map(|row| match name {
            BY_ID => Some(row.id),
            _ => row.key,
        }));
        keys.sort_unstable();
        keys.dedup();
        let mut found = Vec::new();
        match index.kind {
            IndexKind::BTree => found = self.sorted(transaction.prefix(name, ())?)?,
            IndexKind::Hash => {
                for key in keys {
                    let key: Value = if name == BY_ID { key.into() } else { key_text(key).into() };
                    found.extend(self.sorted(transaction.prefix(name, key)?)?);
                }
            }
            _ => {
                let texts = Vec::from_iter(keys.into_iter().map(key_text));
                let query = Query::new(table).filter("ARRAY[key] && $1").bind(texts);
                let uses_index = rows.is_empty() || transaction.explain(&query)?.index().is_some();
                require(uses_index, "index-matches-table", || format!("{name:?} is not used"))?;
                found = self.sorted(transaction.query(&query)?)?;
            }
        }
        if index.kind != IndexKind::BTree && name != BY_ID {
            expected.retain(|row| row.key.is_some());
        }
        found.sort();
        require(found == expected, "index-matches-table", || {
            format!("index {name:?} finds {found:?}, and a scan finds {expected:?}")
        })
    }
}
