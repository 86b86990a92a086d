//! Either kind of index, behind one interface. Keys and rows are numbers.

use latchwork::{Damage, Database, Result};
use latchwork_lab::driver::{HashClient, HashDriver, Key, TreeClient, TreeDriver};
use latchwork_storage::index::btree::{BuildOptions, Direction};
use latchwork_storage::index::hash::HashShape;

pub(crate) const INDEX: u32 = 1;

#[derive(Clone, Debug)]
pub enum Kind {
    Hash(HashShape),
    Tree { items_per_node: u16 },
}

impl Kind {
    pub(crate) fn create(&self, database: &Database) -> Result<()> {
        let engine = database.engine();
        match *self {
            Self::Hash(ref shape) => HashDriver::create(engine, INDEX, shape, 1).map(drop),
            Self::Tree { items_per_node } => {
                let options =
                    BuildOptions { items_per_node, seed: Some(0), ..BuildOptions::default() };
                TreeDriver::create(engine, INDEX, &options, []).map(drop)
            }
        }
    }

    pub(crate) fn open(&self, database: &Database) -> Result<Index> {
        match self {
            Self::Hash(_) => HashDriver::open(database.engine(), INDEX).map(Index::Hash),
            Self::Tree { .. } => TreeDriver::open(database.engine(), INDEX).map(Index::Tree),
        }
    }
}

pub(crate) enum Index {
    Hash(HashDriver),
    Tree(TreeDriver),
}

impl Index {
    pub(crate) fn connect(&self) -> Connection {
        match self {
            Self::Hash(index) => Connection::Hash(Box::new(index.connect())),
            Self::Tree(tree) => {
                let connection = Box::new(tree.connect());
                connection.reseed(0);
                Connection::Tree(connection)
            }
        }
    }

    /// `pending` is the sum of the connections' pending counts, if that is known.
    pub(crate) fn check(&self, pending: Option<i64>) -> Result<Vec<Damage>> {
        match self {
            Self::Hash(index) => index.check_with_pending(pending),
            Self::Tree(tree) => Ok(tree.check()?.1),
        }
    }

    pub(crate) fn stats(&self) -> Result<String> {
        match self {
            Self::Hash(index) => Ok(format!("{:?}", index.stats()?)),
            Self::Tree(tree) => Ok(format!("{:?}", tree.check()?.0)),
        }
    }
}

pub(crate) enum Connection {
    Hash(Box<HashClient>),
    Tree(Box<TreeClient>),
}

/// Two columns, in the order of the numbers, and of several lengths.
fn tree_key(key: u32) -> Key {
    Key::new().integer((key / 8).into()).bytes("k".repeat(key as usize % 8 * 5))
}

/// Mostly the same within a key, so that most rows can share an item and some cannot.
fn payload(row: u64) -> &'static [u8] {
    if row.is_multiple_of(7) { b"seventh" } else { b"" }
}

impl Connection {
    pub(crate) fn insert(&mut self, key: u32, row: u64) -> Result<()> {
        match self {
            Self::Hash(connection) => connection.insert(&key.to_le_bytes(), row),
            // Every other insert takes the path of a unique one, with nothing in conflict.
            Self::Tree(connection) if row.is_multiple_of(2) => connection
                .insert_unique(&tree_key(key), row, payload(row), |_| false)
                .map(|is_new| assert!(is_new)),
            Self::Tree(connection) => {
                connection.insert(&tree_key(key), row, payload(row)).map(|is_new| assert!(is_new))
            }
        }
    }

    pub(crate) fn delete(&mut self, key: u32, row: u64) -> Result<bool> {
        match self {
            Self::Hash(connection) => connection.delete(&key.to_le_bytes(), row),
            Self::Tree(connection) => connection.delete(&tree_key(key), row),
        }
    }

    pub(crate) fn vacuum(&mut self, is_dead: impl FnMut(u64) -> bool) -> Result<()> {
        match self {
            Self::Hash(connection) => connection.vacuum(is_dead),
            Self::Tree(connection) => connection.vacuum(is_dead),
        }
    }

    pub(crate) fn pending(&self) -> i64 {
        if let Self::Hash(connection) = self { connection.pending_count() } else { 0 }
    }

    /// The key and row of each entry that has one of `keys`, which ascend.
    pub(crate) fn entries(&mut self, keys: impl Iterator<Item = u32>) -> Result<Vec<(u32, u64)>> {
        let mut found = Vec::new();
        let mut looked_up = Vec::new();
        for key in keys {
            let rows = match self {
                Self::Hash(connection) => connection.lookup(&key.to_le_bytes())?,
                Self::Tree(connection) => {
                    let entries = connection.lookup(&tree_key(key))?;
                    assert!(entries.iter().all(|entry| entry.payload == payload(entry.row)));
                    looked_up.extend_from_slice(&entries);
                    entries.iter().map(|entry| entry.row).collect()
                }
            };
            found.extend(rows.into_iter().map(|row| (key, row)));
        }
        if let Self::Tree(connection) = self {
            assert!(looked_up.is_sorted());
            assert_eq!(connection.scan(.., Direction::Forward)?, looked_up);
            looked_up.reverse();
            assert_eq!(connection.scan(.., Direction::Backward)?, looked_up);
        }
        Ok(found)
    }
}
