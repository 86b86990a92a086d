//! Describes a heap's pages and log edits as text, for the inspection tools.

use std::fmt::Write;

use zerocopy::FromBytes;

use super::meta::{HeapMeta, next_id_in};
use super::page::{DEAD, HEAP_ONLY, HeapPageHeader, REDIRECT, STAMPED, UNUSED, VersionHeader};
use super::{HeapEdit, RowId};
use crate::page::{Page, PageDescription, PageKind};

/// Formats a row id as `(page,slot)`.
pub fn describe_row(row: u64) -> String {
    format!("({},{})", RowId(row).page().0, RowId(row).slot())
}

/// Adds the page's header fields and slots to `out`, using `describe_data` for each version's data.
/// Returns `None` if it is neither a heap page nor a heap's metapage.
pub fn describe_page(
    page: &Page,
    out: &mut PageDescription,
    describe_data: fn(&[u8]) -> String,
) -> Option<()> {
    if page.is(PageKind::HeapMeta) {
        let meta: &HeapMeta = page.fixed()?;
        out.field("kind", "heap metapage")
            .field("pages", meta.pages)
            .field("fillfactor", meta.fillfactor)
            .field("estimated live", meta.live)
            .field("estimated dead", meta.garbage)
            .field("updates", meta.updates)
            .field("heap-only updates", meta.heap_only_updates)
            .field("counted at", meta.counted_at);
        if let Some(next_id @ 1..) = next_id_in(page) {
            out.field("ids reserved below", next_id);
        }
        return Some(());
    }
    let header: &HeapPageHeader = page.fixed().filter(|_| page.is(PageKind::HeapPage))?;
    out.field("kind", "heap page")
        .field("newest transaction", header.newest)
        .field("oldest deleter", header.oldest_deleter)
        .field("pruned through", header.pruned_through)
        .field("unused slots", header.unused_slots)
        .field("bytes deleted since pruning", header.deleted_bytes);
    for (number, slot) in page.slots().iter().enumerate() {
        let what = match (VersionHeader::ref_from_prefix(page.item(slot)), slot.head()) {
            (Ok((prefix, data)), creator) => {
                format!("{}: {}", version(header, creator, prefix), describe_data(data))
            }
            _ if !page.item(slot).is_empty() => "malformed".into(),
            (_, UNUSED) => "unused".into(),
            (_, DEAD) => "dead".into(),
            (_, head) => format!("redirect to slot {}", head - REDIRECT),
        };
        out.items.push(format!("slot {number}: {what}"));
    }
    Some(())
}

fn version(header: &HeapPageHeader, creator: u32, prefix: &VersionHeader) -> String {
    let newest = header.newest.get();
    let xid = |stamp| newest.wrapping_sub(((newest as u32).wrapping_sub(stamp) % STAMPED).into());
    let mut text =
        if creator == 0 { "frozen".into() } else { format!("created by {}", xid(creator)) };
    let _ = match prefix.deleter_and_claimant() {
        (0, 0) => Ok(()),
        (0, claimant) => write!(text, ", claimed by {}", xid(claimant)),
        (deleter, _) => write!(text, ", deleted by {}", xid(deleter)),
    };
    if prefix.link.get() & HEAP_ONLY != 0 {
        text.push_str(", heap-only");
    }
    if let Some(next) = prefix.next() {
        let _ = write!(text, ", next in slot {next}");
    }
    text
}

impl HeapEdit<'_> {
    pub fn describe(&self) -> String {
        match *self {
            Self::WriteMeta { meta, next_id: 0 } => format!("heap metapage: {meta:?}"),
            Self::WriteMeta { meta, next_id } => {
                format!("heap metapage: {meta:?}, ids reserved below {next_id}")
            }
            Self::SetPages(pages) => format!("heap grows to {pages} pages"),
            Self::Format => "heap format".into(),
            Self::Insert { slot, xid, data } => {
                format!("heap insert in slot {slot}, {} bytes, transaction {}", data.len(), xid.0)
            }
            Self::InsertAll { slot, xid, images } => {
                let bytes = images.len();
                let xid = xid.0;
                format!("heap insert in the slots from {slot}, {bytes} bytes, transaction {xid}")
            }
            Self::Delete { slot, xid } => {
                format!("heap delete of slot {slot}, transaction {}", xid.0)
            }
            Self::Claim { slot, xid } => {
                format!("heap claim of slot {slot}, transaction {}", xid.0)
            }
            Self::Update { old, slot, xid, data } => format!(
                "heap-only update of slot {old} to {slot}, {} bytes, transaction {}",
                data.len(),
                xid.0
            ),
            Self::Overwrite { slot, data } => {
                format!("heap overwrite of slot {slot}, {} bytes", data.len())
            }
            Self::Prune { through, fixes, .. } => {
                format!("heap prune of {} slots, through transaction {}", fixes.len(), through.0)
            }
        }
    }
}
