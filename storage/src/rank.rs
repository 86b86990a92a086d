//! The global lock order, which prevents deadlock.
//!
//! Each lock has a *rank*: its number in this file. Locks of one rank can also have a *position*,
//! such as a bucket number, which `Label::at` gives them. `Label::then` adds a second position,
//! which breaks ties in the first. A thread may wait for a lock only if every lock that it holds
//! has a lower rank, or the same rank and a lower position. So locks of different kinds that share a
//! rank are never held together. Try-locks never wait, so they are exempt.
//!
//! The order is checked at each acquisition in a build with the `model` feature, whether or not a
//! model checker is running. No other build checks it, debug or release.
//!
//! A *latch* is the lock on a buffer frame's contents. A frame holds different pages over time, so
//! its latch has no fixed rank: whoever latches a page passes the label for that page's *role*.
//!
//! The comments here use the words of the layers that own the locks. See [`buffer`](crate::buffer)
//! for frames and partitions, [`hash`](crate::index::hash) for buckets, the metapage, pending
//! counts and settling, [`txn`](crate::txn) for vacuum, and [`recovery`](crate::recovery) for redo
//! and standbys.

use latchwork_facade::sync::Label;

use crate::page::PageId;

/// Names a latched page by its role and number, for a model checker's trace of a failure. `subject`
/// is the page's id, as `PageId::to_bits` packs it.
fn page(role: &str, subject: u64) -> String {
    format!("{role} page {}", PageId::from_bits(subject).number.0)
}

/// Names a latched page as `page` does, and its file too.
fn page_of_file(role: &str, subject: u64) -> String {
    format!("{role} {}", PageId::from_bits(subject))
}

/// Names a page whose role is not known.
pub fn any_page(subject: u64) -> String {
    PageId::from_bits(subject).to_string()
}

/// The ages of the held snapshots, and the report of the oldest.
pub const SNAPSHOT_WATCH: Label = Label::ranked("snapshot watch", 0);
/// A connection's state, locked for the length of one read. A write has the connection to itself.
pub const CONNECTION: Label = Label::ranked("connection", 1);
/// Held by a vacuum, a check, or a standby's replay.
pub const MAINTENANCE: Label = Label::ranked("maintenance", 2);
/// Held in shared mode while a hash index's pending entry count is logged outside a transaction.
pub const SETTLING: Label = Label::ranked("settling", 3);
/// The list of the heaps and indexes that the table layer has opened.
pub const OPEN_FILES: Label = Label::ranked("open indexes", 4);
pub const LATEST_CATALOG: Label = Label::ranked("latest catalog", 5);
pub const FILE_LEDGER: Label = Label::ranked("file ledger", 5);
pub const CHECKPOINT: Label = Label::ranked("checkpoint", 6);

/// Held from the check of a unique hash key until its insert.
pub const UNIQUE_KEY: Label = Label::ranked("unique key", 7);
/// A heap's unused ids. It is held while more are reserved in the metapage.
pub const GENERATED_IDS: Label = Label::ranked("generated ids", 7);
pub const TREE_VACUUM: Label = Label::ranked("tree vacuum", 8);
/// A B-tree node. Nodes are latched by level, a child before its parent, and from left to right
/// within a level.
pub const TREE_NODE: Label = Label::ranked("node", 9).latch().called(|id| page_of_file("tree", id));
pub const TREE_ROOT: Label =
    Label::ranked("root", 10).latch().called(|id| page_of_file("root", id));
pub const TREE_METAPAGE: Label = Label::ranked("tree metapage", 11).latch();
/// A B-tree page that the free-space map offers for reuse. The map is only a hint and the page may
/// be in use in any role, so this latch is only ever tried, never waited for.
pub const NEW_NODE: Label =
    Label::ranked("new node", 12).latch().called(|id| page_of_file("new", id));
pub const EXTENSION: Label = Label::ranked("extension", 13);
/// A B-tree page that nothing links to.
pub const SPARE_PAGE: Label =
    Label::ranked("spare page", 14).latch().called(|id| page_of_file("spare", id));

/// A hash bucket's primary page. Buckets are latched in order of number, so a split latches its old
/// bucket before its new one.
pub const BUCKET: Label = Label::ranked("bucket", 15).latch();
/// A hash overflow page. These are latched by bucket number, and in chain order within a bucket.
pub const OVERFLOW_PAGE: Label =
    Label::ranked("overflow page", 16).latch().called(|id| page("overflow", id));
/// A hash index's metapage. `index::metapage` uses it for page 0 of either kind of index, since it
/// latches the page before the kind is known.
pub const METAPAGE: Label = Label::ranked("metapage", 17).latch();
/// A hash index's bitmap page. Its position is its number among the bitmap pages.
pub const BITMAP_PAGE: Label =
    Label::ranked("bitmap page", 18).latch().called(|id| page("bitmap", id));
/// A page that nothing links to yet. Waiting for it is safe, because any other thread that holds it
/// waits for no page.
pub const NEW_PAGE: Label = Label::ranked("new page", 19).latch().called(|id| page("new", id));
pub const HEAP_METAPAGE: Label = Label::ranked("heap metapage", 20).latch();
pub const HEAP_PAGE: Label =
    Label::ranked("heap page", 21).latch().called(|id| page_of_file("heap", id));
/// A page that redo latches. Its position is its place in the log record, which lists its pages in
/// the order of the ranks above.
pub const REDONE_PAGE: Label = Label::ranked("redone page", 22).latch().called(any_page);
/// The label of a latch that is taken without a role: to write a frame back, to discard its
/// contents, or to read a page ahead.
///
/// A thread must hold no page when it waits for this, since the frame may hold a page of any role.
/// The rank does not enforce that.
pub const FRAME_CONTENT: Label =
    Label::ranked("frame content", 23).called(|n| format!("frame {n}'s contents"));

pub const FREE_SPACE: Label = Label::ranked("free space", 24);
/// What an index knows of its obsolete entries. No other lock is taken under it.
pub const INDEX_HINTS: Label = Label::ranked("index hints", 24);
/// The rows of a heap that every snapshot sees. No other lock is taken under it.
pub const LIVE_ROWS: Label = Label::ranked("live rows", 24);
pub const HEAP_SPACE: Label = Label::ranked("heap space", 25);
pub const TRANSACTIONS: Label = Label::ranked("transactions", 26);
/// One connection's permit to bypass `TRANSACTIONS`. No other lock is taken under it.
pub const FAST_PATH: Label = Label::ranked("fast path", 27);
pub const READERS: Label = Label::ranked("readers", 27);

/// One partition of the buffer mapping. Only the mapping's structure check holds more than one.
pub const PARTITION: Label = Label::ranked("partition", 28);
pub const FRAME_HEADER: Label =
    Label::ranked("frame header", 29).called(|n| format!("frame {n}'s header"));
/// The allocator of the buffer mapping's radix tree nodes.
pub const NODE_SUPPLY: Label = Label::ranked("node supply", 30);
pub const DATA_FILES: Label = Label::ranked("data files", 31);
/// A data file's length, and then the pages that it has no room for.
pub const FILE_LENGTH: Label = Label::ranked("file length", 32);

/// Held while the log's files are created, lengthened, renamed or removed.
pub const LOG_GROWTH: Label = Label::ranked("log growth", 33);
pub const LOG_SPACE: Label = Label::ranked("log space", 34);
pub const LOG_SYNC: Label = Label::ranked("log sync", 35);
pub const LOG_WRITE: Label = Label::ranked("log write", 36);
/// The lock of a log's tail that has one. The tail that ships has none.
pub const LOG_TAIL: Label = Label::ranked("log tail", 37);
pub const LOG_SEGMENTS: Label = Label::ranked("log segments", 38);
/// A data file's descriptor. Opening any file may close one, so this comes after the log's locks.
pub const DESCRIPTOR: Label = Label::ranked("descriptor", 39);
pub const OPEN_DESCRIPTORS: Label = Label::ranked("open descriptors", 40);
pub const UNSYNCED_PAGES: Label = Label::ranked("unsynced pages", 41);
pub const HALT_CAUSE: Label = Label::ranked("halt cause", 42);

/// The log that a standby has received and not yet replayed. Nothing is locked while it is held.
pub const BACKLOG: Label = Label::ranked("backlog", 100);
/// Holds a standby's new transactions back. Nothing is locked while it is held.
pub const READER_GATE: Label = Label::ranked("reader gate", 101);
