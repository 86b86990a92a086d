//! The one locking order. A lock is waited for only while every lock held is earlier in this list,
//! or has the same rank and a lower position. Try-locks are exempt.
//!
//! A frame holds different pages over time, so its latch takes its rank from the page's role.

use latchwork_facade::sync::Label;

pub(crate) const OPEN_INDEXES: Label = Label::ranked("open indexes", 1);
pub(crate) const CHECKPOINT: Label = Label::ranked("checkpoint", 2);

pub(crate) const TREE_VACUUM: Label = Label::ranked("tree vacuum", 3);
/// By level, so a child comes before its parent, and then from left to right.
pub(crate) const TREE_NODE: Label = Label::ranked("node", 4);
pub(crate) const TREE_ROOT: Label = Label::ranked("root", 5);
pub(crate) const TREE_METAPAGE: Label = Label::ranked("tree metapage", 6);
/// A page from the free-space map. It may be anything, so it is only ever tried.
pub(crate) const NEW_NODE: Label = Label::ranked("new node", 7);
pub(crate) const EXTENSION: Label = Label::ranked("extension", 8);
/// A tree's page that nothing links to.
pub(crate) const SPARE_PAGE: Label = Label::ranked("spare page", 9);

/// By bucket number, so a split's old bucket comes before its new one.
pub(crate) const BUCKET: Label = Label::ranked("bucket", 10);
/// By bucket number, and then in chain order.
pub(crate) const OVERFLOW_PAGE: Label = Label::ranked("overflow page", 11);
pub(crate) const METAPAGE: Label = Label::ranked("metapage", 12);
/// By its number among the bitmap pages.
pub(crate) const BITMAP_PAGE: Label = Label::ranked("bitmap page", 13);
/// A page that nothing links to yet. Whoever else may hold it waits for no page.
pub(crate) const NEW_PAGE: Label = Label::ranked("new page", 14);
/// By its place in the record, which lists pages in the order above.
pub(crate) const REDONE_PAGE: Label = Label::ranked("redone page", 15);
/// Whatever a frame holds, to write it back or discard it. Waited for only with no other page held.
pub(crate) const FRAME_CONTENT: Label = Label::ranked("frame content", 16);

pub(crate) const FREE_SPACE: Label = Label::ranked("free space", 17);
pub(crate) const READERS: Label = Label::ranked("readers", 18);

/// The lock of a part of the mapping. Only its check holds more than one.
pub(crate) const PARTITION: Label = Label::ranked("partition", 20);
pub(crate) const FRAME_HEADER: Label = Label::ranked("frame header", 21);
pub(crate) const NODE_SUPPLY: Label = Label::ranked("node supply", 22);
pub(crate) const DATA_FILES: Label = Label::ranked("data files", 30);
pub(crate) const FILE_LENGTH: Label = Label::ranked("file length", 31);

pub(crate) const LOG_SPACE: Label = Label::ranked("log space", 40);
pub(crate) const LOG_SYNC: Label = Label::ranked("log sync", 41);
pub(crate) const LOG_WRITE: Label = Label::ranked("log write", 42);
pub(crate) const LOG_TAIL: Label = Label::ranked("log tail", 43);
pub(crate) const LOG_SEGMENTS: Label = Label::ranked("log segments", 44);
pub(crate) const HALT_CAUSE: Label = Label::ranked("halt cause", 50);
