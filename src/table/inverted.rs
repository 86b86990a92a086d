//! Searches an inverted index for the rows whose elements meet a requirement.
//!
//! Where a row must have several elements, the search starts from the rarest. It reads another's
//! entries only if that is cheaper than fetching the rows that they could rule out, and leaves the
//! rest to the filter. So `{"sku": 77}` reads the entries of that pair, and not those of the name
//! `sku`, which every row has.
//!
//! Only the rarest goes into the read set. That is enough, because a row whose elements change gets
//! a new entry for every one of them. It is also the least likely to cause a needless conflict.
//!
//! An element's entries are in the order of their rows. So if there are many, and the caller may want
//! only a few, they are read in *windows* of the heap's pages, each much wider than the last.

use std::ops::Range;

use latchwork_facade::mark;
use latchwork_storage::error::Result;
use latchwork_storage::heap::{RowId, RowSet};
use latchwork_storage::index::btree::{BTreeHandle, Direction, Span};
use latchwork_storage::page::PageNumber;

use super::catalog::IndexDef;
use super::heap_order::Demand;
use super::state::TableReader;
use crate::expr::elements::Elements;

/// Reading this many entries of one element takes about as long as fetching and testing one row.
pub(super) const ENTRIES_PER_ROW: u64 = 16;

/// Each window has this many times the pages of the one before.
const WINDOW_GROWTH: u32 = 16;
const EVERY_ROW: Range<u64> = 0..u64::MAX;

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
            add_roots(table.indexes.tree(index)?, &self.elements, &EVERY_ROW, &mut roots)?;
        }
        Ok(self.roots.insert(roots))
    }

    /// Returns the one element whose entries are worth reading, if the search comes down to that.
    /// It is then an ordinary lookup of a key.
    pub(super) fn sole_element(
        &mut self,
        table: &mut TableReader<'_>,
        index: &IndexDef,
    ) -> Result<Option<&[u8]>> {
        if has_intersection(&self.elements) {
            self.size(table, index)?;
        }
        Ok(if let Elements::One(element) = &self.elements { Some(element) } else { None })
    }

    /// Starts reading the rows, and adds the search to the read set.
    pub(super) fn run<'c>(
        mut self,
        table: &mut TableReader<'_>,
        index: &'c IndexDef,
        demand: Demand,
    ) -> Result<ElementScan<'c>> {
        let mut found = RowSet::default();
        let mut pages = 0..0;
        if demand == Demand::Unknown && self.roots.is_none() && self.is_large(table, index)? {
            pages = table.rows.heaps.rows.pages(table.rows.session)?;
        } else {
            found = std::mem::take(self.roots(table, index)?);
        }
        let mut rarest = Vec::new();
        self.elements.cover(&mut rarest);
        // A window takes a descent for each element, which should not outweigh its pages.
        let width = rarest.len().try_into().unwrap_or(u32::MAX).max(1);
        rarest.into_iter().for_each(|element| table.footprint.note_key_read(index, element));
        let found = [found, RowSet::default()];
        Ok(ElementScan { index, elements: self.elements, pages, width, found })
    }

    /// Whether the search has too many entries to read before its first row is returned.
    fn is_large(&mut self, table: &mut TableReader<'_>, index: &IndexDef) -> Result<bool> {
        let config = &table.indexes.tables.config;
        let limit = config.first_entries as u64;
        let size = if has_intersection(&self.elements) || self.size.is_some() {
            self.size(table, index)?
        } else {
            narrow(table.indexes.tree(index)?, &mut self.elements, config.margin_rows, limit)?
        };
        Ok(size.entries > limit)
    }
}

/// A search that is under way.
pub(super) struct ElementScan<'c> {
    index: &'c IndexDef,
    elements: Elements,
    /// The heap's pages that no window has covered, and how many the next will.
    pages: Range<u32>,
    width: u32,
    /// The rows that have been found at the front and at the back, and not yet taken.
    found: [RowSet; 2],
}

impl ElementScan<'_> {
    /// Returns some rows to take from at one end, or `None` if there are no more.
    pub(super) fn rows(
        &mut self,
        table: &mut TableReader<'_>,
        direction: Direction,
    ) -> Result<Option<&mut RowSet>> {
        let [front, back] = &mut self.found;
        let is_forward = direction == Direction::Forward;
        let (near, far) = if is_forward { (front, back) } else { (back, front) };
        while near.is_empty() && !self.pages.is_empty() {
            mark!("window of elements read");
            let Range { start, end } = self.pages;
            let width = self.width.min(end - start);
            let window = if is_forward { [start, start + width] } else { [end - width, end] };
            let [from, to] = window.map(|page| RowId::first_in(PageNumber(page)).0);
            add_roots(table.indexes.tree(self.index)?, &self.elements, &(from..to), near)?;
            self.pages = if is_forward { start + width..end } else { start..end - width };
            self.width = self.width.saturating_mul(WINDOW_GROWTH);
        }
        Ok([near, far].into_iter().find(|rows| !rows.is_empty()))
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

/// Adds to `roots` the rows in `window` whose entries meet the requirement, whether or not they are
/// visible.
fn add_roots(
    tree: &BTreeHandle,
    elements: &Elements,
    window: &Range<u64>,
    roots: &mut RowSet,
) -> Result<()> {
    match elements {
        Elements::One(element) => {
            tree.read_all(Span::of_rows(element, window), &mut |_, root| roots.insert(root))
        }
        Elements::Any(parts) => {
            parts.iter().try_for_each(|part| add_roots(tree, part, window, roots))
        }
        Elements::All(parts) => {
            let mut common = RowSet::default();
            add_roots(tree, &parts[0], window, &mut common)?;
            for part in &parts[1..] {
                if common.is_empty() {
                    break;
                }
                mark!("elements intersected");
                let mut own = RowSet::default();
                add_roots(tree, part, window, &mut own)?;
                common.intersect(&own);
            }
            roots.unite(common);
            Ok(())
        }
    }
}
