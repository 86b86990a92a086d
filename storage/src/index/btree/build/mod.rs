//! Builds a tree from the bottom up, after sorting its entries.
//!
//! Each level has one *open* node, which collects items in memory. When they overflow, a node is
//! cut off the front and written, and its downlink goes to the level above. The metapage is flagged
//! as being built until the root has been written, so an interrupted build is never opened as a
//! tree.

mod fill;

use latchwork_facade::sync::{random_u64, unmodelled::Arc};

use super::choice::{CutGoal, choose};
use super::edit::TreeEdit;
use super::node::{BTreeMeta, METAPAGE, NodeCapacity, NodeHeader, NodeState, ROOT};
use super::scan::BTreeEntry;
use super::sort::Sorter;
use super::space::too_many_pages;
use super::split::{NARROW_REACH, points, separator};
use super::tuple::{self, Bound, Tuple};
use crate::buffer::{Pool, Session};
use crate::error::Result;
use crate::page::{FileId, Lsn, PageNumber};
use crate::rank;
use fill::nth_share;
pub use fill::{FillPolicy, VariedFill};

/// How to make a B-tree.
#[derive(Clone, Copy)]
pub struct BuildOptions {
    /// How full, from 10 to 100 percent, a build and ascending inserts leave a page.
    pub fillfactor: u8,
    /// How the build spreads the fills of its nodes around the fillfactor.
    pub fill: &'static dyn FillPolicy,
    /// The memory for sorting the entries. What does not fit goes to a scratch file in the
    /// database's directory.
    pub sort_bytes: usize,
    /// How far from the middle a leaf may split, in percent of a page. Zero splits at the middle,
    /// as PostgreSQL does.
    pub split_reach: u8,
    /// The most items in a node, besides its high key. It must be at least three, and the page size
    /// limits the items too.
    pub items_per_node: u16,
    /// A seed that makes the fills repeatable. Without one they are random.
    pub seed: Option<u64>,
}

impl Default for BuildOptions {
    fn default() -> Self {
        Self {
            fillfactor: 90,
            fill: &VariedFill,
            sort_bytes: 32 << 20,
            split_reach: 15,
            items_per_node: u16::MAX,
            seed: None,
        }
    }
}

/// The node that a level is filling.
#[derive(Default)]
struct OpenNode {
    /// The lower bound of the node's range.
    low: Bound,
    /// The node's page, which was allocated when its left sibling was written with a link to it. It
    /// is `None` for a level's first node, which may turn out to be the root.
    number: Option<PageNumber>,
    tuples: Vec<Tuple>,
    /// The total weight of `tuples`. See `NodeCapacity::weigh`.
    weight: usize,
    /// How many nodes are to its left.
    closed: u64,
}

struct Builder<'a> {
    session: Session,
    file: FileId,
    options: &'a BuildOptions,
    capacity: NodeCapacity,
    /// The random start of the sequence from which the fills are drawn.
    first_share: f64,
    levels: Vec<OpenNode>,
    /// How many pages have been allocated.
    pages: u32,
    before_write: &'a dyn Fn() -> Result<()>,
}

/// Builds a tree in `file` from `entries`, which may come in any order. Returns the LSN at the end
/// of the record that completes the tree.
///
/// An entry given twice is stored once. An error among the entries ends the build before it has
/// written a page. `before_write` is called before each page is written, with no latch held.
pub fn build(
    pool: &Arc<Pool>,
    file: FileId,
    options: &BuildOptions,
    entries: impl Iterator<Item = Result<BTreeEntry>>,
    before_write: &dyn Fn() -> Result<()>,
) -> Result<Lsn> {
    let meta = BTreeMeta::new(options.fillfactor, options.split_reach, options.items_per_node);
    let capacity = NodeCapacity::new(pool.config.page_size, &meta);
    let mut sorter = Sorter::new(&pool.log, file, options.sort_bytes);
    for entry in entries {
        let entry = entry?;
        capacity.require_fit(&entry.key, &entry.payload)?;
        sorter.push(entry)?;
    }
    let mut builder = Builder {
        session: Session::new(Arc::clone(pool)),
        file,
        options,
        capacity,
        first_share: fastrand::Rng::with_seed(options.seed.unwrap_or_else(random_u64)).f64(),
        levels: vec![OpenNode::default()],
        pages: ROOT.0 + 1,
        before_write,
    };
    builder.write(METAPAGE, &TreeEdit::WriteMeta(meta))?;
    // Make the metapage's record durable before the file grows. Otherwise a crash could leave a
    // long file with a blank first page, which looks like damage.
    pool.log.sync_up_to(builder.session.last_record())?;
    // The posting list that is being collected, and its size in bytes.
    let mut open: Option<(Tuple, usize)> = None;
    sorter.finish(&mut |(key, row, payload)| {
        let next = Tuple::new(key, row, payload);
        let unmerged = match &mut open {
            Some((last, _)) if last.key == next.key && last.last_row() == row => None,
            Some((last, bytes)) => last.absorb(bytes, next, capacity.posting_bytes()),
            None => Some(next),
        };
        let closed = unmerged
            .map(|next| (next.bytes(), next))
            .and_then(|(bytes, next)| open.replace((next, bytes)));
        closed.map_or(Ok(()), |(tuple, _)| builder.push(0, tuple))
    })?;
    open.map_or(Ok(()), |(tuple, _)| builder.push(0, tuple))?;
    builder.finish()?;
    builder.write(METAPAGE, &TreeEdit::WriteMeta(BTreeMeta { is_building: 0, ..meta }))?;
    Ok(builder.session.last_record())
}

impl Builder<'_> {
    fn write(&self, number: PageNumber, edit: &TreeEdit<'_>) -> Result<()> {
        (self.before_write)()?;
        let mut page =
            self.session.latch_for_overwrite(self.file.page(number), rank::SPARE_PAGE)?;
        self.session.change().edit(&mut page, edit).apply_and_log()
    }

    fn allocate(&mut self) -> Result<PageNumber> {
        let next = self.pages.checked_add(1).ok_or_else(too_many_pages)?;
        Ok(PageNumber(std::mem::replace(&mut self.pages, next)))
    }

    /// Adds an item to the open node of `level`, and writes out nodes while that overflows.
    fn push(&mut self, level: usize, tuple: Tuple) -> Result<()> {
        if level == self.levels.len() {
            self.levels.push(OpenNode::default());
        }
        self.levels[level].weight += self.capacity.weigh(tuple.bytes());
        self.levels[level].tuples.push(tuple);
        let blank_high_key = self.capacity.weight_of(&[Tuple::of_bound(Bound::default())]);
        while self.levels[level].weight + blank_high_key > self.capacity.bytes {
            self.close_node(level)?;
        }
        Ok(())
    }

    /// Returns how full to make the next node of `level`, in percent.
    fn next_fill(&self, level: usize) -> f64 {
        let BuildOptions { fill, fillfactor, split_reach, .. } = *self.options;
        let share = nth_share(self.first_share, self.levels[level].closed);
        match level {
            0 => fill.quantile(share, fillfactor.into(), split_reach.into()),
            _ => fill.quantile(share, fillfactor.max(50).into(), 0.0),
        }
    }

    /// Cuts a node off the front of a level's pending items, which are too many for one, and writes
    /// it.
    fn close_node(&mut self, level: usize) -> Result<()> {
        let bytes = self.capacity.bytes;
        let target = self.next_fill(level);
        let mut points = points(&self.levels[level].tuples, level as u8, 0, self.capacity);
        // The items right of the cut stay for later nodes, so their size does not matter.
        points.iter_mut().for_each(|point| point.right = 0);
        // An inner node must keep at least two children, so that each level is smaller than the one
        // below.
        let skipped = usize::from(level > 0);
        let goal = CutGoal {
            capacity: bytes,
            target: (bytes as f64 * target / 100.0) as usize,
            reach: bytes * NARROW_REACH / 100,
        };
        let cut = 1
            + skipped
            + choose(&points[skipped..], goal, None).expect("two items and a high key fit");

        let number = self.levels[level].number.map_or_else(|| self.allocate(), Ok)?;
        let right = self.allocate()?;
        let open = &mut self.levels[level];
        let high_key = separator(level as u8, &open.tuples[cut - 1], &open.tuples[cut]);
        let tuples = open.tuples.split_off(cut);
        let next = OpenNode {
            low: high_key.clone(),
            number: Some(right),
            closed: open.closed + 1,
            weight: self.capacity.weight_of(&tuples),
            tuples,
        };
        let closed = std::mem::replace(open, next);
        self.write_node(level, number, Some((right, high_key)), closed)
    }

    /// Writes a node and, unless it is the root, adds its downlink to the level above. `right` is
    /// its right sibling and its high key, or `None` for the last node of a level.
    fn write_node(
        &mut self,
        level: usize,
        number: PageNumber,
        right: Option<(PageNumber, Bound)>,
        node: OpenNode,
    ) -> Result<()> {
        let (right, high_key) = right.unzip();
        let items = &tuple::encode(
            [&Tuple::of_bound(high_key.unwrap_or_default())].into_iter().chain(&node.tuples),
        );
        self.write(
            number,
            &TreeEdit::WriteNode {
                header: NodeHeader::new(level as u8, right, NodeState::Live),
                items,
            },
        )?;
        if number == ROOT {
            Ok(())
        } else {
            self.push(level + 1, Tuple::downlink(node.low, number))
        }
    }

    /// Writes the last node of each level, from the leaves up. The level with only one node is the
    /// root's.
    fn finish(&mut self) -> Result<()> {
        let mut level = 0;
        while let Some(last) = self.levels.get_mut(level).map(std::mem::take) {
            self.write_node(level, last.number.unwrap_or(ROOT), None, last)?;
            level += 1;
        }
        Ok(())
    }
}
