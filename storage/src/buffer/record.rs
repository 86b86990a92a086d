//! The format of the log record that changes pages.
//!
//! The payload is the tag [`PAGES_RECORD`], and then one *block* for each page, in the order in
//! which redo is to latch them. A block's flags say which of its last three parts are present:
//!
//! ```text
//! | flags | file | page number | edit | image: front, back | digest |
//! ```
//!
//! The edit and each part of the image start with a 16-bit length.

use std::ops::Range;

use zerocopy::little_endian::U32;

use super::Edit;
use crate::codec::{Fields, Put};
use crate::page::{FileId, PageId, PageImage, PageNumber};

/// The first byte of the payload of a record that changes pages.
pub const PAGES_RECORD: u8 = 0;
/// The most pages that one record can name.
pub(super) const MAX_BLOCKS: usize = 5;
/// The bytes that an image takes beyond its contents: the lengths of its two parts.
pub(super) const IMAGE_OVERHEAD: usize = 2 * 2;

const HAS_EDIT: u8 = 1;
const FORMATS: u8 = 2;
const HAS_IMAGE: u8 = 4;
const HAS_DIGEST: u8 = 8;

/// One page's block of a record, borrowing its bytes.
#[derive(Clone, Copy)]
pub struct BlockRef<'a> {
    pub page: PageId,
    /// The encoded edit. It is `None` for a page that redo only latches, to keep readers away from
    /// the record's other pages.
    pub edit: Option<&'a [u8]>,
    /// Whether the edit formats the page, and so does not depend on what the page held.
    pub formats: bool,
    /// A full-page image, taken after the edit. Redo restores it instead of applying the edit,
    /// since the page on disk may be torn.
    pub image: Option<PageImage<'a>>,
    /// The page's digest after the edit, if consistency checking is on.
    pub digest: Option<u32>,
}

impl<'a> BlockRef<'a> {
    /// Returns the block for a page that is latched but not edited.
    #[inline]
    pub(super) fn held(page: PageId) -> Self {
        Self { page, edit: None, formats: false, image: None, digest: None }
    }

    /// Appends a block that has an edit and no image, and returns where in `out` the edit is. With
    /// `has_digest`, it leaves room after the edit for `fill_in_digest`.
    #[inline]
    pub(super) fn encode_edit(
        page: PageId,
        edit: &dyn Edit,
        has_digest: bool,
        out: &mut Vec<u8>,
    ) -> Range<usize> {
        BlockRef {
            edit: Some(&[]),
            formats: edit.formats(),
            digest: has_digest.then_some(0),
            ..Self::held(page)
        }
        .encode_start(out);
        let mut start = 0;
        out.put_sized(|out| {
            start = out.len();
            edit.encode(out);
        });
        let place = start..out.len();
        out.put(has_digest.then_some(U32::ZERO).as_slice());
        place
    }

    pub(super) fn fill_in_digest(after_edit: &mut [u8], digest: u32) {
        after_edit[..size_of::<U32>()].copy_from_slice(&digest.to_le_bytes());
    }

    #[inline]
    fn encode_start(&self, out: &mut Vec<u8>) {
        let flag = |is_set: bool, flag: u8| u8::from(is_set) * flag;
        let flags = flag(self.edit.is_some(), HAS_EDIT)
            | flag(self.formats, FORMATS)
            | flag(self.image.is_some(), HAS_IMAGE)
            | flag(self.digest.is_some(), HAS_DIGEST);
        out.put(&flags).put(&[self.page.file.0, self.page.number.0].map(U32::new));
    }

    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        self.encode_start(out);
        let image = self.image.iter().flat_map(|image| [image.front, image.back]);
        for bytes in self.edit.into_iter().chain(image) {
            out.put_sized(|out| out.extend_from_slice(bytes));
        }
        if let Some(digest) = self.digest {
            out.put(&U32::new(digest));
        }
    }

    /// Decodes the blocks that follow the tag. Returns `None` if one is malformed or there are too
    /// many.
    pub fn decode_all(mut fields: Fields<'a>) -> Option<Vec<Self>> {
        let mut blocks = Vec::new();
        while !fields.0.is_empty() && blocks.len() < MAX_BLOCKS {
            blocks.push(Self::decode(&mut fields)?);
        }
        fields.finish(blocks)
    }

    /// Decodes the next block.
    #[inline]
    pub(crate) fn decode(fields: &mut Fields<'a>) -> Option<Self> {
        let flags = fields.take::<u8>().filter(|&flags| flags < 2 * HAS_DIGEST)?;
        let has = |flag: u8| flags & flag != 0;
        let page = FileId(fields.take_u32()?).page(PageNumber(fields.take_u32()?));
        let mut block = Self { formats: has(FORMATS), ..Self::held(page) };
        if !has(HAS_EDIT) {
            return (flags == 0).then_some(block);
        }
        block.edit = Some(fields.take_sized()?);
        if has(HAS_IMAGE) {
            block.image =
                Some(PageImage { front: fields.take_sized()?, back: fields.take_sized()? });
        }
        if has(HAS_DIGEST) {
            block.digest = Some(fields.take_u32()?);
        }
        Some(block)
    }
}
