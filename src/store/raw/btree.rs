use std::ops::Bound::{Excluded, Included, Unbounded};
use std::ops::RangeBounds;

use latchwork_facade::sync::unmodelled::Arc;

use super::handle::Handle;
use super::{FileClaim, Shared};
use crate::damage::Damage;
use crate::error::Result;
use crate::index::btree::{
    Advice, BTreeStats, Connection, Direction, Entry, Key, Span, Tree, Vacuum,
};
use crate::page::FileId;

/// An ordered set of entries, each a key and a row number, with a payload.
pub struct BTree(Arc<Handle<Tree>>);

impl BTree {
    pub(super) fn open(
        shared: &Arc<Shared>,
        file: FileId,
        claim: Option<FileClaim>,
    ) -> Result<Self> {
        Handle::open(shared, "B-tree", (file, claim), |engine| {
            Tree::open(&engine.pool, &engine.horizon, file)
        })
        .map(Self)
    }

    /// Each thread that uses the tree needs a connection of its own.
    pub fn connect(&self) -> BTreeConnection {
        BTreeConnection {
            connection: Connection::new(Arc::clone(&self.0.index)),
            handle: Arc::clone(&self.0),
        }
    }

    /// Reads the whole tree, and returns its size and all the damage found. No connection may be
    /// open, and a standby must not be receiving.
    pub fn check(&mut self) -> Result<(BTreeStats, Vec<Damage>)> {
        self.0.require_no_connection()?;
        self.0.unless_removed(self.connect().connection.check())
    }

    #[cfg(feature = "internals")]
    pub(crate) fn tree_mut(&mut self) -> Option<&mut Tree> {
        Arc::get_mut(&mut Arc::get_mut(&mut self.0)?.index)
    }
}

/// One thread's way into a [`BTree`]. Each write commits by itself, and others may see it just
/// before it is durable.
pub struct BTreeConnection {
    pub(crate) connection: Connection,
    handle: Arc<Handle<Tree>>,
}

impl BTreeConnection {
    fn write<T>(&self, write: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        let engine = self.handle.engine_for_write()?;
        let outcome = write(&self.connection)?;
        engine.commit(self.connection.session.last_record()).map(|()| outcome)
    }

    /// False, with nothing changed, if there is an entry with this key and row already.
    ///
    /// The key and payload together may take a little under a quarter of a page: 2,012 bytes at 8 KiB.
    pub fn insert(&mut self, key: &Key, row: u64, payload: &[u8]) -> Result<bool> {
        self.write(|connection| connection.insert(&key.0, row, payload, Advice::default()))
    }

    /// As [`insert`](Self::insert), but also false if `conflicts` is true for the row of any entry
    /// with this key. Two such calls for one key never miss each other.
    ///
    /// `conflicts` runs while a leaf is latched, so it must not use this tree.
    pub fn insert_unique(
        &mut self,
        key: &Key,
        row: u64,
        payload: &[u8],
        mut conflicts: impl FnMut(u64) -> bool,
    ) -> Result<bool> {
        self.write(|connection| {
            connection.insert(
                &key.0,
                row,
                payload,
                Advice { conflicts: Some(&mut conflicts), dead_among: None },
            )
        })
    }

    /// False if there is no such entry.
    pub fn delete(&mut self, key: &Key, row: u64) -> Result<bool> {
        self.write(|connection| connection.delete(&key.0, row))
    }

    /// The entries with this key, by row. If they span several leaves, this is a scan of them.
    pub fn lookup(&mut self, key: &Key) -> Result<Vec<Entry>> {
        self.read_all(key..=key)
    }

    /// As a forward [`scan`](Self::scan), but it follows the links from leaf to leaf, as a query on
    /// an inverted index does. Until it ends, pages deleted meanwhile are not reused.
    pub fn read_all(&mut self, range: impl RangeBounds<Key>) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        let read = self.connection.read_all(span_of(range), &mut |item, row| {
            entries.push(Entry::new(Key(item.key().into_vec()), row, item.payload));
        });
        self.handle.unless_removed(read).map(|()| entries)
    }

    /// Runs `work` while this connection is announced as a reader.
    pub fn while_reading<T>(&self, work: impl FnOnce() -> T) -> T {
        let _reading = self.connection.reader.begin();
        work()
    }

    /// Returns, in order and once, every entry that is in the range throughout the scan, and none
    /// that is absent throughout. It searches for each leaf afresh, as a table's range does.
    pub fn scan(&mut self, range: impl RangeBounds<Key>, direction: Direction) -> Scan<'_> {
        Scan { connection: self, direction, span: Some(span_of(range)), ready: Vec::new() }
    }

    /// Removes the entries whose row `is_dead`, and deletes empty pages so that they can be reused.
    /// Others may write meanwhile. After an error, part of it may be done.
    ///
    /// `is_dead` runs while a leaf is latched, so it must not use this database.
    pub fn vacuum(&mut self, mut is_dead: impl FnMut(u64) -> bool) -> Result<()> {
        let mut vacuum = Vacuum::default();
        let session = &self.connection.session;
        let engine = self.handle.engine_for_write()?;
        let mut logged = session.last_record();
        while vacuum.step(&self.connection, &mut is_dead)? {
            // Only a step that has logged something can have made a checkpoint due.
            if std::mem::replace(&mut logged, session.last_record()) != logged {
                engine.before_write()?;
            }
        }
        engine.commit(session.last_record())
    }
}

fn span_of(range: impl RangeBounds<Key>) -> Span {
    let just_after = |key: &Key| [&key.0[..], &[0]].concat();
    let from = match range.start_bound() {
        Included(key) => key.0.clone(),
        Excluded(key) => just_after(key),
        Unbounded => Vec::new(),
    };
    let to = match range.end_bound() {
        Included(key) => Some(just_after(key)),
        Excluded(key) => Some(key.0.clone()),
        Unbounded => None,
    };
    Span::new(&from, to.as_deref())
}

/// See [`BTreeConnection::scan`]. It ends after an error.
pub struct Scan<'a> {
    connection: &'a BTreeConnection,
    direction: Direction,
    /// `None` once the tree has no more.
    span: Option<Span>,
    /// The rest of the last leaf. The next to return is last.
    ready: Vec<Entry>,
}

impl Iterator for Scan<'_> {
    type Item = Result<Entry>;

    fn next(&mut self) -> Option<Self::Item> {
        let BTreeConnection { connection, handle } = self.connection;
        while self.ready.is_empty() {
            let mut span = self.span.take()?;
            let mut entries = Vec::new();
            let has_more = connection.read_leaf(&mut span, self.direction, &mut |item, row| {
                entries.push(Entry::new(Key(item.key().into_vec()), row, item.payload));
            });
            match handle.unless_removed(has_more) {
                Ok(has_more) => self.span = has_more.then_some(span),
                Err(error) => return Some(Err(error)),
            }
            if self.direction == Direction::Forward {
                entries.reverse();
            }
            self.ready = entries;
        }
        self.ready.pop().map(Ok)
    }
}
