//! Searches an inverted index for the rows whose elements meet a requirement.
//!
//! Where a row must have several elements, the search starts from the rarest. It reads another's
//! entries only if that is cheaper than fetching the rows that they could rule out, and leaves the
//! rest to the filter. So `{"sku": 77}` reads the entries of that pair, and not those of the name
//! `sku`, which every row has.
//!
//! Only the rarest goes into the read set. That is enough, because a row whose elements change gets
//! a new entry for every one of them. It is also the least likely to cause a needless conflict.

use latchwork_facade::mark;
use latchwork_storage::error::Result;
use latchwork_storage::heap::RowSet;
use latchwork_storage::index::btree::{BTreeHandle, Span};

use super::catalog::IndexDef;
use super::state::TableReader;
use crate::expr::elements::Elements;

/// Reading this many entries of one element takes about as long as fetching and testing one row.
pub(super) const ENTRIES_PER_ROW: u64 = 16;

/// The estimated size of a search.
#[derive(Clone, Copy, Default)]
pub(super) struct Size {
    /// How many rows it finds at most.
    pub rows: u64,
    /// How many entries it reads. They outnumber the rows only if it intersects.
    pub entries: u64,
}

/// One search. It keeps what it has learnt, so that the work of planning is not done twice.
pub(super) struct ElementSearch {
    elements: Elements,
    /// Set once `elements` has been narrowed.
    size: Option<Size>,
    roots: Option<RowSet>,
}

impl ElementSearch {
    pub(super) fn new(elements: Elements) -> Self {
        Self { elements, size: None, roots: None }
    }

    pub(super) fn size(&mut self, table: &mut TableReader<'_>, index: &IndexDef) -> Result<Size> {
        if let Some(size) = self.size {
            return Ok(size);
        }
        let margin = table.indexes.tables.config.margin_rows;
        let size = narrow(table.indexes.tree(index)?, &mut self.elements, margin, u64::MAX)?;
        Ok(*self.size.insert(size))
    }

    /// Finds the rows. This adds nothing to the read set.
    pub(super) fn roots(
        &mut self,
        table: &mut TableReader<'_>,
        index: &IndexDef,
    ) -> Result<&mut RowSet> {
        let mut roots = RowSet::default();
        if let Some(known) = self.roots.take() {
            roots = known;
        } else {
            if has_intersection(&self.elements) {
                self.size(table, index)?;
            }
            add_roots(table.indexes.tree(index)?, &self.elements, &mut roots)?;
        }
        Ok(self.roots.insert(roots))
    }

    /// Returns the rows, and adds the search to the read set.
    pub(super) fn run(mut self, table: &mut TableReader<'_>, index: &IndexDef) -> Result<RowSet> {
        let roots = std::mem::take(self.roots(table, index)?);
        let mut rarest = Vec::new();
        self.elements.cover(&mut rarest);
        rarest.into_iter().for_each(|element| table.footprint.note_key_read(index, element));
        Ok(roots)
    }
}

fn has_intersection(elements: &Elements) -> bool {
    match elements {
        Elements::One(_) => false,
        Elements::All(_) => true,
        Elements::Any(parts) => parts.iter().any(has_intersection),
    }
}

/// Puts the parts of each `All` in order, rarest first, and drops those that are not worth reading.
/// Once the rows have passed `limit`, it may stop and return the size so far.
fn narrow(tree: &BTreeHandle, elements: &mut Elements, margin: u64, limit: u64) -> Result<Size> {
    let mut size = Size::default();
    match elements {
        Elements::One(element) => {
            let span = Span::of_key(element);
            let (from, to) = span.keys();
            let rows = tree.estimate(from, to, limit)?;
            size = Size { rows, entries: rows };
        }
        Elements::Any(parts) => {
            for part in parts {
                let Some(room) = limit.checked_sub(size.rows) else { break };
                let Size { rows, entries } = narrow(tree, part, margin, room)?;
                size.rows = size.rows.saturating_add(rows);
                size.entries = size.entries.saturating_add(entries);
            }
        }
        Elements::All(parts) => {
            let worth = |rows: u64| rows.saturating_add(margin).saturating_mul(ENTRIES_PER_ROW);
            let mut sized = Vec::new();
            size.rows = limit.saturating_add(1);
            // A JSON pair sorts after a name, and is the likelier to be rare. Meeting a rare part
            // early cuts the other estimates short.
            for mut part in parts.drain(..).rev() {
                let own = narrow(tree, &mut part, margin, worth(size.rows))?;
                size.rows = size.rows.min(own.rows);
                sized.push((own, part));
            }
            sized.sort_by_key(|(own, _)| own.rows);
            for (own, part) in sized {
                if parts.is_empty() || own.entries <= worth(size.rows) {
                    size.entries = size.entries.saturating_add(own.entries);
                    parts.push(part);
                } else {
                    mark!("common element left to the filter");
                }
            }
            if parts.len() == 1 {
                *elements = parts.remove(0);
            }
        }
    }
    Ok(size)
}

/// Adds to `roots` the rows whose entries meet the requirement, whether or not they are visible.
fn add_roots(tree: &BTreeHandle, elements: &Elements, roots: &mut RowSet) -> Result<()> {
    match elements {
        Elements::One(element) => {
            tree.read_all(Span::of_key(element), &mut |_, root| roots.insert(root))
        }
        Elements::Any(parts) => parts.iter().try_for_each(|part| add_roots(tree, part, roots)),
        Elements::All(parts) => {
            let mut common = RowSet::default();
            add_roots(tree, &parts[0], &mut common)?;
            for part in &parts[1..] {
                if common.is_empty() {
                    break;
                }
                mark!("elements intersected");
                let mut own = RowSet::default();
                add_roots(tree, part, &mut own)?;
                common.intersect(&own);
            }
            roots.unite(common);
            Ok(())
        }
    }
}
