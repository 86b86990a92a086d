//! The two kinds of index: a B-link tree and a linear hash index.
//!
//! Each kind has its own page layouts, its own *edits* (the page changes that the log records and
//! redo replays) and its own structure check. This file holds the little that they share.

pub mod btree;
pub mod hash;
mod hints;

use crate::buffer::{Latched, PageRead, Session};
use crate::damage::Rule;
use crate::error::{Details, Error, Result};
use crate::page::{FileId, PageNumber};
use crate::rank;
pub use hints::{Garbage, GarbageAmong};

/// The first byte of a logged edit to a hash index's page. Redo picks the decoder by this byte.
pub const HASH_EDIT: u8 = 1;
/// The first byte of a logged edit to a B-tree's page.
pub const TREE_EDIT: u8 = 2;

/// Latches page 0 of an index of either kind, in shared mode.
///
/// Returns `None` if the file does not exist, or has at most two pages, none of them ever written.
/// That is what remains if creating the index was interrupted before its first log record.
pub fn metapage(session: &Session, file: FileId) -> Result<Option<PageRead<'_>>> {
    let Some(pages) = session.pool.files.page_count(file)? else { return Ok(None) };
    let read = |number| PageRead::latch(session, file.page(PageNumber(number)), rank::METAPAGE);
    let is_unwritten = |page: &Result<_>| matches!(page, Err(Error::Damaged(damage)) if damage.rule == Rule::PageExists);
    let page = read(0);
    if is_unwritten(&page) && pages <= 2 && is_unwritten(&read(1)) {
        Ok(None)
    } else {
        page.map(Some)
    }
}

/// Returns an error unless `percent` is a valid fillfactor, from 10 to 100.
pub fn require_fillfactor(percent: u8) -> Result<()> {
    if (10..=100).contains(&percent) {
        return Ok(());
    }
    Err(Error::InvalidOption(
        Details::new(format!("fillfactor {percent} is not from 10 to 100")).of_option("fillfactor"),
    ))
}
