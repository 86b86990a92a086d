//! The one locking order. A lock is waited for only while every lock held is earlier in this list,
//! or has the same rank and a lower position. Try-locks are exempt.
//!
//! A frame holds different pages over time, so its latch takes its rank from the page's role.

use latchwork_facade::sync::Label;

use crate::page::PageId;

/// A latch's subject is its page. This and `page_of_file` name it in a counterexample.
fn page(role: &str, subject: u64) -> String {
    format!("{role} page {}", PageId::from_bits(subject).number.0)
}

fn page_of_file(role: &str, subject: u64) -> String {
    format!("{role} {}", PageId::from_bits(subject))
}

/// For a page whose role is not known.
pub fn any_page(subject: u64) -> String {
    PageId::from_bits(subject).to_string()
}

/// Held for one read. Writes have the connection to themselves.
pub const CONNECTION: Label = Label::ranked("connection", 1);
/// Held by a vacuum, a check, or a standby's replay.
pub const MAINTENANCE: Label = Label::ranked("maintenance", 2);
/// Shared by those who log a pending count outside a transaction.
pub const SETTLING: Label = Label::ranked("settling", 3);
pub const OPEN_INDEXES: Label = Label::ranked("open indexes", 4);
pub const LATEST_CATALOG: Label = Label::ranked("latest catalog", 5);
pub const CHECKPOINT: Label = Label::ranked("checkpoint", 6);

/// Held from the check of a unique hash key until its insert.
pub const UNIQUE_KEY: Label = Label::ranked("unique key", 7);
pub const TREE_VACUUM: Label = Label::ranked("tree vacuum", 8);
/// By level, so a child comes before its parent, and then from left to right.
pub const TREE_NODE: Label = Label::ranked("node", 9).latch().called(|id| page_of_file("tree", id));
pub const TREE_ROOT: Label =
    Label::ranked("root", 10).latch().called(|id| page_of_file("root", id));
pub const TREE_METAPAGE: Label = Label::ranked("tree metapage", 11).latch();
/// A page from the free-space map. It may be anything, so it is only ever tried.
pub const NEW_NODE: Label =
    Label::ranked("new node", 12).latch().called(|id| page_of_file("new", id));
pub const EXTENSION: Label = Label::ranked("extension", 13);
/// A tree's page that nothing links to.
pub const SPARE_PAGE: Label =
    Label::ranked("spare page", 14).latch().called(|id| page_of_file("spare", id));

/// By bucket number, so a split's old bucket comes before its new one.
pub const BUCKET: Label = Label::ranked("bucket", 15).latch();
/// By bucket number, and then in chain order.
pub const OVERFLOW_PAGE: Label =
    Label::ranked("overflow page", 16).latch().called(|id| page("overflow", id));
pub const METAPAGE: Label = Label::ranked("metapage", 17).latch();
/// By its number among the bitmap pages.
pub const BITMAP_PAGE: Label =
    Label::ranked("bitmap page", 18).latch().called(|id| page("bitmap", id));
/// A page that nothing links to yet. Whoever else may hold it waits for no page.
pub const NEW_PAGE: Label = Label::ranked("new page", 19).latch().called(|id| page("new", id));
pub const HEAP_METAPAGE: Label = Label::ranked("heap metapage", 20).latch();
pub const HEAP_PAGE: Label =
    Label::ranked("heap page", 21).latch().called(|id| page_of_file("heap", id));
/// By its place in the record, which lists pages in the order above.
pub const REDONE_PAGE: Label = Label::ranked("redone page", 22).latch().called(any_page);
/// Whatever a frame holds, to write it back or discard it. Waited for only with no other page held.
pub const FRAME_CONTENT: Label =
    Label::ranked("frame content", 23).called(|n| format!("frame {n}'s contents"));

pub const FREE_SPACE: Label = Label::ranked("free space", 24);
pub const HEAP_SPACE: Label = Label::ranked("heap space", 25);
pub const TRANSACTIONS: Label = Label::ranked("transactions", 26);
pub const READERS: Label = Label::ranked("readers", 27);

/// The lock of a part of the mapping. Only its check holds more than one.
pub const PARTITION: Label = Label::ranked("partition", 28);
pub const FRAME_HEADER: Label =
    Label::ranked("frame header", 29).called(|n| format!("frame {n}'s header"));
pub const NODE_SUPPLY: Label = Label::ranked("node supply", 30);
pub const DATA_FILES: Label = Label::ranked("data files", 31);
pub const FILE_LENGTH: Label = Label::ranked("file length", 32);

/// Held while the log's files are created, lengthened, renamed or removed.
pub const LOG_GROWTH: Label = Label::ranked("log growth", 33);
pub const LOG_SPACE: Label = Label::ranked("log space", 34);
pub const LOG_SYNC: Label = Label::ranked("log sync", 35);
pub const LOG_WRITE: Label = Label::ranked("log write", 36);
pub const LOG_TAIL: Label = Label::ranked("log tail", 37);
pub const LOG_SEGMENTS: Label = Label::ranked("log segments", 38);
pub const HALT_CAUSE: Label = Label::ranked("halt cause", 39);
