//! The index kinds. Each owns its pages, its edits and its structure check.

pub(crate) mod btree;
pub(crate) mod hash;

use crate::buffer::{Edit, Latched, PageRead, Session};
use crate::damage::Rule;
use crate::error::{Error, Result};
use crate::page::{FileId, Lsn, Page, PageNumber};
use crate::rank;

/// The first byte of an edit says which kind of index it belongs to.
const HASH_EDIT: u8 = 1;
const TREE_EDIT: u8 = 2;

#[derive(Debug)]
pub(crate) enum AnyEdit<'a> {
    Hash(hash::HashEdit<'a>),
    Tree(btree::TreeEdit<'a>),
}

pub(crate) fn decode_edit(bytes: &[u8]) -> Option<AnyEdit<'_>> {
    match bytes.split_first()? {
        (&HASH_EDIT, rest) => hash::HashEdit::decode(rest).map(AnyEdit::Hash),
        (&TREE_EDIT, rest) => btree::TreeEdit::decode(rest).map(AnyEdit::Tree),
        _ => None,
    }
}

/// Redo's way in. `None` if the bytes are no edit, or the edit does not fit the page.
pub(crate) fn apply_edit(bytes: &[u8], page: &mut Page) -> Option<()> {
    match decode_edit(bytes)? {
        AnyEdit::Hash(edit) => edit.apply(page),
        AnyEdit::Tree(edit) => edit.apply(page),
    }
}

/// If the edit reuses a deleted page, when that was deleted.
pub(crate) fn reuse_horizon(bytes: &[u8]) -> Option<Lsn> {
    let AnyEdit::Tree(btree::TreeEdit::ReuseNode { deleted, .. }) = decode_edit(bytes)? else {
        return None;
    };
    Some(deleted)
}

/// Page 0 of an index of either kind. `None` if there is no file, or only what a creation leaves
/// that was interrupted before its first record: at most two unwritten pages.
pub(crate) fn metapage(session: &Session, file: FileId) -> Result<Option<PageRead<'_>>> {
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

fn require_fillfactor(percent: u8) -> Result<()> {
    if (10..=100).contains(&percent) {
        return Ok(());
    }
    Err(Error::InvalidOption(format!("fillfactor {percent} is not from 10 to 100")))
}
