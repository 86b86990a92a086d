//! Human-readable descriptions of a tree's pages and edits, for inspecting files and the log.

use super::TreeEdit;
use super::node::{BTreeMeta, FIRST, NodeHeader, NodeState};
use super::tuple::Item;
use crate::codec::Fields;
use crate::heap::describe_row;
use crate::page::{Page, PageDescription, PageKind, describe_bytes};

fn state(header: &NodeHeader) -> &'static str {
    match header.state() {
        Some(NodeState::Live) => "live",
        Some(NodeState::Unfinished) => "split unfinished",
        Some(NodeState::Dying) => "dying",
        Some(NodeState::Deleted) => "deleted",
        Some(NodeState::Spare) => "spare",
        None => "unknown",
    }
}

fn right(header: &NodeHeader) -> String {
    header.right().map_or_else(|| "none".into(), |page| page.0.to_string())
}

/// Adds the page's fields and items to `out`. Returns `None` if it cannot be read as a tree's page.
pub fn describe_page(page: &Page, out: &mut PageDescription) -> Option<()> {
    if page.is(PageKind::TreeMeta) {
        let meta: &BTreeMeta = page.fixed()?;
        let dying = meta.dying().map(|(page, level)| format!("page {}, level {level}", page.0));
        out.field("kind", "btree metapage")
            .field("being built", meta.is_building != 0)
            .field("fillfactor", meta.fillfactor)
            .field("split reach", meta.split_reach)
            .field("being deleted", dying.as_deref().unwrap_or("none"));
        return Some(());
    }
    let header: &NodeHeader = page.fixed().filter(|_| page.is(PageKind::TreeNode))?;
    out.field("kind", if header.level == 0 { "btree leaf" } else { "btree inner node" })
        .field("level", header.level)
        .field("state", state(header))
        .field("right sibling", right(header));
    for (place, slot) in page.slots().iter().enumerate() {
        let what = match Item::parse(slot.head(), page.item(slot)) {
            _ if place < FIRST && header.right().is_none() => "no high key".into(),
            None => "malformed".into(),
            Some(item) if place < FIRST => format!("high key {}", describe_bytes(&item.key())),
            Some(item) => format!("key {}, {}", describe_bytes(&item.key()), target(header, item)),
        };
        out.items.push(format!("slot {place}: {what}"));
    }
    Some(())
}

/// Describes what an item points to: a child page, or rows.
fn target(header: &NodeHeader, item: Item<'_>) -> String {
    if let (1.., Some(child)) = (header.level, Fields(item.payload).take_u32()) {
        return format!("child page {child}");
    }
    let rows = Vec::from_iter(item.rows().map(describe_row)).join(" ");
    match item.payload {
        [] => format!("rows {rows}"),
        payload => format!("included {}, rows {rows}", describe_bytes(payload)),
    }
}

impl TreeEdit<'_> {
    pub fn describe(&self) -> String {
        let node =
            |it: &NodeHeader| format!("level {}, {}, right {}", it.level, state(it), right(it));
        let count = |items| {
            let mut fields = Fields(items);
            std::iter::from_fn(|| fields.take_u32().and_then(|_| fields.take_sized())).count()
        };
        match *self {
            Self::WriteMeta(meta) if meta.is_building != 0 => "btree metapage, being built".into(),
            Self::WriteMeta(_) => "btree metapage".into(),
            Self::WriteNode { header, items } => {
                format!("btree node of {} items, {}", count(items), node(&header))
            }
            Self::ReuseNode { deleted, header, items } => format!(
                "btree node of {} items, {}, in a page deleted at {}",
                count(items),
                node(&header),
                deleted.0
            ),
            Self::SetHeader(header) => format!("btree header: {}", node(&header)),
            Self::Splice { place, count: removed, items } => {
                format!("btree splice at slot {place}: {removed} out, {} in", count(items))
            }
        }
    }
}
