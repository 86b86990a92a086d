//! A connection's own rough copies of the inner nodes, so that most searches latch only a leaf.
//!
//! Nobody keeps a *sketch* up to date, and nothing is kept from reuse for its sake. It only names a
//! page, which is believed if, under its latch, it is a live leaf whose own keys show that it holds
//! the spot (`btree/sketch-vs-reuse`). Otherwise the search starts again from the root.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use latchwork_facade::mark;
use xxhash_rust::xxh3::xxh3_64;

use super::BTreeHandle;
use super::node::{FIRST, Node, NodeState, ROOT};
use super::search::Seek;
use super::tuple::head_of;
use crate::buffer::{Latched, PageRead, Prefetch};
use crate::codec::ShortBytes;
use crate::page::{PageId, PageNumber, REACH, SLOT_BYTES};
use crate::rank;

/// Copying a node takes about as long as ten searches, so it is done at most once in this many.
pub const SEARCHES_PER_COPY: u32 = 256;
/// A sketch that has misled this often is not used until it is copied again.
const MAX_MISSES: u32 = 8;
/// Of all of one connection's sketches of one tree. It covers some ten million short keys.
const MAX_CHILDREN: usize = 1 << 16;
const MAX_EXPECTED: usize = 16;

#[derive(Default)]
struct CachedNode {
    level: u8,
    /// What all the separators start with.
    prefix: ShortBytes,
    /// The next four bytes of each separator but the first.
    heads: Vec<u32>,
    children: Vec<PageNumber>,
    searches: u32,
    misses: u32,
}

impl CachedNode {
    fn of(node: &Node<PageRead<'_>>) -> Option<Self> {
        let level = Some(node.header.level).filter(|&level| level > 0 && !node.is_dead())?;
        let key = |place| node.item(place).ok().map(|item| item.key());
        let mut prefix = key(FIRST + 1).unwrap_or_default();
        let last = key(node.end() - 1)?;
        prefix.truncate(prefix.iter().zip(&last).take_while(|(a, b)| a == b).count());
        let head = |place| Some(head_of(key(place)?.get(prefix.len()..)?));
        let heads = (FIRST + 1..node.end()).map(head).collect::<Option<_>>()?;
        let children = (FIRST..node.end()).map(|it| node.child(it).ok()).collect::<Option<_>>()?;
        Some(Self { level, prefix, heads, children, searches: 0, misses: 0 })
    }

    #[inline]
    fn is_useful(&self) -> bool {
        !self.children.is_empty() && self.misses < MAX_MISSES
    }

    #[inline]
    fn child_for(&self, key: &[u8]) -> Option<Guess> {
        let shared = self.prefix.iter().zip(key).take_while(|(a, b)| a == b).count();
        let head = head_of(&key[shared..]);
        let place = match self.prefix.get(shared) {
            None => self.heads.partition_point(|&separator| separator <= head),
            Some(byte) if key.get(shared) < Some(byte) => 0,
            Some(_) => self.heads.len(),
        };
        let around = place.checked_sub(1).and_then(|before| self.heads.get(before..=place));
        let within = around.map(|it| (head.saturating_sub(it[0]), it[1].saturating_sub(it[0])));
        Some(Guess { page: *self.children.get(place)?, within })
    }
}

/// A page that may hold a key.
#[derive(Clone, Copy)]
struct Guess {
    page: PageNumber,
    /// How far the key is into the page's range, and how wide that is.
    within: Option<(u32, u32)>,
}

impl Guess {
    /// Where the slots near the key are, if keys are spread evenly.
    #[inline]
    fn slots_in(self, page: Prefetch<'_>) -> Range<usize> {
        let end = page.gap().start;
        let Some((distance, width)) = self.within else { return 0..end };
        let middle = (end as u64 * u64::from(distance) / (u64::from(width) + 1)) as usize;
        middle.saturating_sub(REACH * SLOT_BYTES * 2 / 3)..middle + REACH * SLOT_BYTES
    }
}

pub(super) struct NodeCache {
    nodes: BTreeMap<PageNumber, CachedNode>,
    pub searches_per_copy: u32,
    /// The guesses for the inserts that are soon to come, each with its key's hash.
    expected: VecDeque<(u64, PageNumber)>,
}

impl Default for NodeCache {
    fn default() -> Self {
        Self {
            nodes: BTreeMap::new(),
            searches_per_copy: SEARCHES_PER_COPY,
            expected: VecDeque::new(),
        }
    }
}

impl NodeCache {
    /// Follows the key down. `visit` may change each sketch before it is used.
    #[inline]
    fn leaf_for(
        &mut self,
        key: &[u8],
        mut visit: impl FnMut(PageNumber, &mut CachedNode),
    ) -> Option<Guess> {
        let mut guess = Guess { page: ROOT, within: None };
        let mut level_above = u8::MAX;
        while level_above > 1 {
            let sketch = self.nodes.entry(guess.page).or_default();
            visit(guess.page, sketch);
            if !sketch.is_useful() || sketch.level >= level_above {
                return None;
            }
            guess = sketch.child_for(key)?;
            level_above = sketch.level;
        }
        Some(guess)
    }

    #[inline]
    fn expect(&mut self, key: &[u8], leaf: PageNumber) {
        if self.expected.len() == MAX_EXPECTED {
            self.expected.pop_front();
        }
        self.expected.push_back((xxh3_64(key), leaf));
    }

    /// Inserts come in the order that they were expected in, but some never come.
    #[inline]
    fn take_expected(&mut self, key: &[u8]) -> Option<PageNumber> {
        let hash = xxh3_64(key);
        let place = self.expected.iter().position(|expected| expected.0 == hash)?;
        self.expected.drain(..=place).next_back().map(|(_, leaf)| leaf)
    }

    #[cold]
    fn forget_if_large(&mut self) {
        let sizes = self.nodes.values().map(|sketch| sketch.children.len());
        if sizes.sum::<usize>() > MAX_CHILDREN {
            self.nodes.clear();
        }
    }
}

impl BTreeHandle {
    /// With no page held.
    #[inline]
    pub fn cached_leaf(&self, key: &[u8]) -> Option<PageNumber> {
        let expected = self.node_cache.borrow_mut().take_expected(key);
        expected.or_else(|| self.guess(key).map(|guess| guess.page))
    }

    /// The same, with the slots near the key on their way into the cache.
    #[inline]
    pub(super) fn prefetched_leaf(&self, key: &[u8]) -> Option<PageId> {
        let guess = self.guess(key)?;
        let id = self.tree.file.page(guess.page);
        self.session.prefetch(id).map(|page| page.fetch(guess.slots_in(page)));
        Some(id)
    }

    #[inline]
    fn guess(&self, key: &[u8]) -> Option<Guess> {
        let sketches = &mut *self.node_cache.borrow_mut();
        let mut has_copied = false;
        let searches_per_copy = sketches.searches_per_copy;
        let mut is_astray = false;
        let leaf = sketches.leaf_for(key, |number, sketch| {
            sketch.searches = sketch.searches.saturating_add(1);
            if !sketch.is_useful() && sketch.searches >= searches_per_copy {
                *sketch = self.sketch(number).unwrap_or_default();
                has_copied = true;
                is_astray = !sketch.is_useful();
            }
        });
        // A page that is no inner node any more shows that those above it are out of date.
        if is_astray {
            sketches.nodes.clear();
        } else if has_copied {
            sketches.forget_if_large();
        }
        leaf
    }

    /// An error is left for the search from the root to report, if it matters to that.
    #[cold]
    fn sketch(&self, number: PageNumber) -> Option<CachedNode> {
        let page = PageRead::latch(
            &self.session,
            self.tree.file.page(number),
            rank::TREE_NODE.at(1).then(0),
        );
        CachedNode::of(&Node::of(page.ok()?, 0).ok()?)
    }

    /// `page` has been named by a sketch, or was the rightmost leaf. It may be anything by now.
    #[inline]
    pub(super) fn leaf_if_it_holds<'a, Guard: Latched<'a>>(
        &self,
        page: Guard,
        (key, row): (&[u8], u64),
    ) -> Option<Node<Guard>> {
        let seek = Seek::At(key, row);
        let holds = |leaf: &Node<Guard>| {
            let is_past_low_end =
                || leaf.end() > FIRST && leaf.precedes(FIRST, seek).unwrap_or(false);
            leaf.state == NodeState::Live
                && leaf.header.level == 0
                && is_past_low_end()
                && !leaf.lies_left_of(seek).unwrap_or(true)
        };
        let leaf = Node::of(page, 0).ok().filter(holds);
        if leaf.is_some() {
            mark!("fast path taken");
        } else {
            mark!("hint was wrong");
            self.node_cache.borrow_mut().leaf_for(key, |_, sketch| sketch.misses += 1);
        }
        leaf
    }

    /// Starts fetching what an insert that is soon to come will search, move and write.
    #[inline]
    pub fn prefetch_insert(&self, key: &[u8]) {
        if self.rightmost.get().is_none()
            && let Some(guess) = self.guess(key)
            && let Some(page) = self.session.prefetch(self.tree.file.page(guess.page))
        {
            page.fetch(guess.slots_in(page).start..page.gap().start).fetch_edges_of_gap();
            self.node_cache.borrow_mut().expect(key, guess.page);
        }
    }
}
