//! The index kinds. Each owns its pages, its edits and its structure check.

pub mod btree;
pub mod hash;

use crate::buffer::{Latched, PageRead, Session};
use crate::damage::Rule;
use crate::error::{Details, Error, Result};
use crate::page::{FileId, PageNumber};
use crate::rank;

/// The first byte of an edit says which kind of page it belongs to.
pub const HASH_EDIT: u8 = 1;
pub const TREE_EDIT: u8 = 2;

/// Page 0 of an index of either kind. `None` if there is no file, or only what a creation leaves
/// that was interrupted before its first record: at most two unwritten pages.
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

pub fn require_fillfactor(percent: u8) -> Result<()> {
    if (10..=100).contains(&percent) {
        return Ok(());
    }
    Err(Error::InvalidOption(
        Details::new(format!("fillfactor {percent} is not from 10 to 100")).of_option("fillfactor"),
    ))
}
