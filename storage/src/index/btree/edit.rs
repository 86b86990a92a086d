//! The changes that can be made to a tree's page, and their encoding in the log. Normal operation
//! and redo both make them through `apply`.

use zerocopy::little_endian::{U16, U64};

use super::node::{BTreeMeta, NodeHeader};
use crate::buffer::{Edit, Prefetch};
use crate::codec::{Fields, Put};
use crate::index::TREE_EDIT;
use crate::page::{Lsn, Page, PageKind, slot_byte_range};

/// A change to one page. Each `items` field is in the form that `tuple::encode` produces.
#[derive(Debug)]
pub enum TreeEdit<'a> {
    /// Formats the page as the metapage, with these contents.
    WriteMeta(BTreeMeta),
    /// Formats the page as a node. `items` start with the high key.
    WriteNode { header: NodeHeader, items: &'a [u8] },
    /// Like `WriteNode`, but for a page that was deleted at the LSN `deleted`. On a standby, reads
    /// that began before that LSN then fail, since they may hold a link to the old node.
    ReuseNode { deleted: Lsn, header: NodeHeader, items: &'a [u8] },
    /// Replaces a node's header, and keeps its items.
    SetHeader(NodeHeader),
    /// Replaces `count` items, starting at `place`, with `items`.
    Splice { place: u16, count: u16, items: &'a [u8] },
}

impl<'a> TreeEdit<'a> {
    /// Decodes the bytes that follow the `TREE_EDIT` tag. Returns `None` if they are malformed.
    pub fn decode(bytes: &'a [u8]) -> Option<Self> {
        let mut fields = Fields(bytes);
        let edit = match fields.take::<u8>()? {
            0 => Self::WriteMeta(fields.take()?),
            1 => Self::WriteNode { header: fields.take()?, items: fields.take_rest()? },
            2 => Self::ReuseNode {
                deleted: Lsn(fields.take::<U64>()?.get()),
                header: fields.take()?,
                items: fields.take_rest()?,
            },
            3 => Self::SetHeader(fields.take()?),
            4 => Self::Splice {
                place: fields.take::<U16>()?.get(),
                count: fields.take::<U16>()?.get(),
                items: fields.take_rest()?,
            },
            _ => return None,
        };
        fields.finish(edit)
    }

    /// Prefetches the parts of `page` that `apply` is likely to use.
    #[inline]
    pub(crate) fn prefetch(&self, page: Prefetch<'_>) {
        if let Self::Splice { place, .. } = *self {
            let first_moved = slot_byte_range::<NodeHeader>(0..place.into()).end;
            page.fetch(first_moved..page.gap().start).fetch_edges_of_gap();
        }
    }
}

fn insert_items(page: &mut Page, mut place: usize, items: &[u8]) -> Option<()> {
    let mut fields = Fields(items);
    while !fields.0.is_empty() {
        page.insert(place, fields.take_u32()?, fields.take_sized()?)?;
        place += 1;
    }
    Some(())
}

impl Edit for TreeEdit<'_> {
    fn encode(&self, out: &mut Vec<u8>) {
        let out = out.put(&TREE_EDIT);
        match *self {
            Self::WriteMeta(meta) => out.put(&0u8).put(&meta),
            Self::WriteNode { header, items } => out.put(&1u8).put(&header).put(items),
            Self::ReuseNode { deleted, header, items } => {
                out.put(&2u8).put(&U64::new(deleted.0)).put(&header).put(items)
            }
            Self::SetHeader(header) => out.put(&3u8).put(&header),
            Self::Splice { place, count, items } => {
                out.put(&4u8).put(&[place, count].map(U16::new)).put(items)
            }
        };
    }

    fn formats(&self) -> bool {
        matches!(self, Self::WriteMeta(_) | Self::WriteNode { .. } | Self::ReuseNode { .. })
    }

    fn apply(&self, page: &mut Page) -> Option<()> {
        match *self {
            Self::WriteMeta(meta) => page.format_with(PageKind::TreeMeta, &meta),
            Self::WriteNode { header, items } | Self::ReuseNode { header, items, .. } => {
                page.format_with(PageKind::TreeNode, &header)?;
                insert_items(page, 0, items)
            }
            Self::SetHeader(header) => {
                page.is(PageKind::TreeNode).then(|| page.fixed_mut().map(|old| *old = header))?
            }
            Self::Splice { place, count, items } => {
                (0..count).try_for_each(|_| page.remove(&[place.into()]))?;
                insert_items(page, place.into(), items)
            }
        }
    }
}
