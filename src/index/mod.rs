//! The index kinds. Each owns its pages, its edits and its structure check.

pub(crate) mod hash;

use crate::page::Page;

/// The first byte of an edit says which kind of index it belongs to.
const HASH_EDIT: u8 = 1;

/// Redo's way in. `None` if the bytes are no edit, or the edit does not fit the page.
pub(crate) fn apply_edit(bytes: &[u8], page: &mut Page) -> Option<()> {
    use crate::buffer::Edit;
    decode_edit(bytes)?.apply(page)
}

pub(crate) fn decode_edit(bytes: &[u8]) -> Option<hash::HashEdit<'_>> {
    match bytes.split_first()? {
        (&HASH_EDIT, rest) => hash::HashEdit::decode(rest),
        _ => None,
    }
}
