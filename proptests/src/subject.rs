//! Either kind of index, behind one interface. Keys and rows are numbers.

use latchwork::internals::{self, HashShape, TreeShape};
use latchwork::{
    BTree, BTreeConnection, BTreeOptions, Damage, Direction, HashConnection, HashIndex,
};
use latchwork::{Key, Result, Standby, Store};

pub(crate) const INDEX: u32 = 1;

#[derive(Clone, Debug)]
pub enum Kind {
    Hash(HashShape),
    Tree(TreeShape),
}

impl Kind {
    pub(crate) fn create(&self, store: &Store) -> Result<()> {
        match self {
            Self::Hash(shape) => internals::create_hash_index(store, INDEX, shape).map(drop),
            Self::Tree(shape) => {
                store.create_btree(INDEX, &shape.install(BTreeOptions::default()), []).map(drop)
            }
        }
    }

    pub(crate) fn open(&self, store: &Store) -> Result<Index> {
        match self {
            Self::Hash(_) => store.hash_index(INDEX).map(Index::Hash),
            Self::Tree(_) => store.btree(INDEX).map(Index::Tree),
        }
    }

    pub(crate) fn open_on(&self, standby: &Standby) -> Result<Index> {
        match self {
            Self::Hash(_) => standby.hash_index(INDEX).map(Index::Hash),
            Self::Tree(_) => standby.btree(INDEX).map(Index::Tree),
        }
    }
}

pub(crate) enum Index {
    Hash(HashIndex),
    Tree(BTree),
}

impl Index {
    pub(crate) fn connect(&self) -> Connection {
        match self {
            Self::Hash(index) => Connection::Hash(Box::new(index.connect())),
            Self::Tree(tree) => {
                let connection = Box::new(tree.connect());
                internals::reseed(&connection, 0);
                Connection::Tree(connection)
            }
        }
    }

    /// `pending` is the sum of the connections' pending counts, if that is known.
    pub(crate) fn check(&self, pending: Option<i64>) -> Result<Vec<Damage>> {
        match self {
            Self::Hash(index) => internals::check_index(index, pending),
            Self::Tree(tree) => Ok(internals::check_btree(tree)?.1),
        }
    }

    pub(crate) fn stats(&self) -> Result<String> {
        match self {
            Self::Hash(index) => Ok(format!("{:?}", index.stats()?)),
            Self::Tree(tree) => Ok(format!("{:?}", internals::check_btree(tree)?.0)),
        }
    }
}

pub(crate) enum Connection {
    Hash(Box<HashConnection>),
    Tree(Box<BTreeConnection>),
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
        if let Self::Hash(connection) = self { internals::pending_count(connection) } else { 0 }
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
            assert_eq!(
                connection.scan(.., Direction::Forward).collect::<Result<Vec<_>>>()?,
                looked_up
            );
            looked_up.reverse();
            assert_eq!(
                connection.scan(.., Direction::Backward).collect::<Result<Vec<_>>>()?,
                looked_up
            );
        }
        Ok(found)
    }
}
