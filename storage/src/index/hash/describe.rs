//! Human-readable descriptions of a hash index's pages and edits, for inspecting files and the log.

use super::chain::{SplitState, parts};
use super::{HashEdit, HashMeta};
use crate::heap::describe_row;
use crate::page::{Page, PageDescription, PageKind};

fn split(state: &SplitState) -> String {
    let SplitState { depth, partner, .. } = state;
    match state.split_mark {
        0 => format!("depth {depth}, not splitting"),
        1 => format!("depth {depth}, draining into page {partner}"),
        2 => format!("depth {depth}, filling from page {partner}"),
        split_mark => format!("depth {depth}, unknown role {split_mark}"),
    }
}

/// Adds the page's fields and entries to `out`. Returns `None` if it cannot be read as a hash
/// index's page.
pub fn describe_page(page: &Page, out: &mut PageDescription) -> Option<()> {
    if page.is(PageKind::HashMeta) {
        let meta: &HashMeta = page.fixed()?;
        out.field("kind", "hash metapage")
            .field("ntuples", meta.ntuples)
            .field("counted at", meta.counted_at)
            .field("ffactor", meta.ffactor)
            .field("buckets", meta.buckets)
            .field("entries per page", meta.entries_per_page)
            .field("overflow slots", meta.slots)
            .field("slots per bitmap", meta.slots_per_bitmap)
            .field("extension", meta.extension)
            .field("search from", meta.search_from);
        return Some(());
    }
    if page.is(PageKind::HashBitmap) {
        let bytes: &[u8] = page.fixed()?;
        let free = (0..bytes.len() * 8).filter(|bit| bytes[bit / 8] >> (bit % 8) & 1 == 0);
        out.items = free.map(|bit| format!("bit {bit}: free")).collect();
        let free = out.items.len();
        out.field("kind", "hash bitmap").field("bits", bytes.len() * 8).field("free bits", free);
        return Some(());
    }
    let (header, cells) = parts(page)?;
    if page.is(PageKind::HashBucket) {
        out.field("kind", "hash bucket").field("split", split(&header.state));
    } else if page.is(PageKind::HashOverflow) {
        out.field("kind", "hash overflow page")
            .field("overflow slot", header.slot)
            .field("bitmap page", header.bitmap_page);
    } else {
        return None;
    }
    let next = if header.next == 0 { "none".into() } else { header.next.to_string() };
    out.field("bucket", header.bucket).field("next page", next);
    out.field("cells", cells.capacity()).field("entries", cells.len());
    for (place, entry) in cells.iter() {
        let code = entry.code().0;
        let row = describe_row(entry.row().0);
        out.items.push(format!("cell {place}: code {code:08x}, row {row}"));
    }
    Some(())
}

impl HashEdit<'_> {
    pub fn describe(&self) -> String {
        let what = match *self {
            Self::FormatMeta(meta) => format!("metapage, ffactor {}", meta.ffactor),
            Self::AddCount(delta) => format!("count delta {delta:+}"),
            Self::Recount { missing, at } => format!("recount by {missing:+}, as of {}", at.0),
            Self::AddBucket => "adds a bucket".into(),
            Self::AddSlots { count, .. } => format!("adds {count} overflow slots"),
            Self::FormatBucket(header, _) => {
                format!("format of bucket {}, {}", header.bucket, split(&header.state))
            }
            Self::FormatOverflow(header, _) => {
                format!("overflow page for bucket {}", header.bucket)
            }
            Self::SetNext(page) => format!("link to page {}", page.0),
            Self::SetSplit(state) => format!("split state: {}", split(&state)),
            Self::Insert(&[entry]) => {
                format!(
                    "insert of code {:08x}, row {}",
                    entry.code().0,
                    describe_row(entry.row().0)
                )
            }
            Self::Insert(entries) => format!("insert of {} entries", entries.len()),
            Self::Remove(places) => format!("removal of {} entries", places.len()),
            Self::FormatBitmap { bits } => format!("bitmap of {bits} bits"),
            Self::ClaimBit(bit) => format!("claims bit {bit}"),
            Self::FreeBits { first, count } => format!("frees {count} bits from {first}"),
        };
        format!("hash {what}")
    }
}
