//! Each handle's private cache of the inner nodes, which lets most searches latch only a leaf.
//!
//! The cache holds *sketches*: approximate copies of inner nodes, with only four bytes of each
//! separator beyond a common prefix. Writers do not update them, and they do not keep deleted pages
//! from being reused. So a sketch only suggests a page. The suggestion is accepted if, under its
//! latch, the page is a live leaf whose own first item and high key enclose the target. Otherwise
//! the search starts again from the root. The scenario `btree/sketch-vs-reuse` checks this.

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
use crate::page::{PageId, PageNumber, SEARCH_RADIUS, SLOT_BYTES};
use crate::rank;

/// A node is copied at most once in this many searches through it, because copying takes about as
/// long as ten searches.
pub const SEARCHES_PER_COPY: u32 = 256;
/// After this many wrong guesses, a sketch is not used until its node has been copied again.
const MAX_MISSES: u32 = 8;
/// The most downlinks that one handle's sketches may hold in total before they are all discarded.
/// This is enough for a tree of some ten million short keys.
const MAX_CHILDREN: usize = 1 << 16;
/// The most guesses that are remembered for upcoming inserts.
const MAX_EXPECTED: usize = 16;

/// The sketch of one inner node. It is empty until the node is first copied.
#[derive(Default)]
struct CachedNode {
    level: u8,
    /// The prefix shared by all the separators but the first, which searches ignore.
    prefix: ShortBytes,
    /// The four bytes after the prefix, for each separator but the first.
    heads: Vec<u32>,
    children: Vec<PageNumber>,
    /// How many searches have come here since the node was last copied.
    searches: u32,
    /// How many wrong guesses have passed through this sketch.
    misses: u32,
}

impl CachedNode {
    /// Copies a node. Returns `None` if it is a leaf, dead or malformed.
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

    /// Guesses which child covers `key`.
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
    /// The key's distance from the start of the page's range, and the width of that range, both as
    /// differences of heads. `None` for a first or last child, as one end is then unknown.
    within: Option<(u32, u32)>,
}

impl Guess {
    /// Estimates which bytes of the page hold the slots near the key, assuming evenly spread keys.
    #[inline]
    fn slots_in(self, page: Prefetch<'_>) -> Range<usize> {
        let end = page.gap().start;
        let Some((distance, width)) = self.within else { return 0..end };
        let middle = (end as u64 * u64::from(distance) / (u64::from(width) + 1)) as usize;
        middle.saturating_sub(SEARCH_RADIUS * SLOT_BYTES * 2 / 3)
            ..middle + SEARCH_RADIUS * SLOT_BYTES
    }
}

pub(super) struct NodeCache {
    nodes: BTreeMap<PageNumber, CachedNode>,
    pub searches_per_copy: u32,
    /// The leaves that `prefetch_insert` guessed for upcoming inserts, oldest first, each with the
    /// hash of its key. The insert then need not search the sketches again.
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
    /// Follows `key` down through the sketches to a leaf, or returns `None` if a sketch on the way
    /// is unusable. `visit` is called on each sketch before it is used, and may change it.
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

    /// Removes and returns the guess remembered for `key`. Older guesses are dropped with it:
    /// inserts come in the order in which they were prefetched, so those will never come.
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
    /// Guesses which leaf covers `key`. The caller must hold no latch, since this may latch an
    /// inner node to copy it.
    #[inline]
    pub fn cached_leaf(&self, key: &[u8]) -> Option<PageNumber> {
        let expected = self.node_cache.borrow_mut().take_expected(key);
        expected.or_else(|| self.guess(key).map(|guess| guess.page))
    }

    /// Guesses which leaf covers `key`, and prefetches its slots near the key into the CPU cache.
    /// The caller must hold no latch.
    #[inline]
    pub(super) fn prefetched_leaf(&self, key: &[u8]) -> Option<PageId> {
        let guess = self.guess(key)?;
        let id = self.tree.file.page(guess.page);
        self.session.prefetch(id).map(|page| page.fetch(guess.slots_in(page)));
        Some(id)
    }

    /// Searches the sketches for `key`, copying any node on the way whose sketch is unusable and is
    /// due for another copy.
    #[inline]
    fn guess(&self, key: &[u8]) -> Option<Guess> {
        let sketches = &mut *self.node_cache.borrow_mut();
        let mut has_copied = false;
        let searches_per_copy = sketches.searches_per_copy;
        let mut is_astray = false;
        let leaf = sketches.leaf_for(key, |number, sketch| {
            sketch.searches = sketch.searches.saturating_add(1);
            if !sketch.is_useful() && sketch.searches >= searches_per_copy {
                *sketch = self.copy_node(number).unwrap_or_default();
                has_copied = true;
                is_astray = !sketch.is_useful();
            }
        });
        // A sketch led to a page that could not be copied as an inner node, so the sketches above
        // it are out of date too.
        if is_astray {
            sketches.nodes.clear();
        } else if has_copied {
            sketches.forget_if_large();
        }
        leaf
    }

    /// Latches a node and copies it. Any error gives `None`: the search then descends from the
    /// root, and reports the error if it meets it too.
    #[cold]
    fn copy_node(&self, number: PageNumber) -> Option<CachedNode> {
        let page = PageRead::latch(
            &self.session,
            self.tree.file.page(number),
            rank::TREE_NODE.at(1).then(0),
        );
        CachedNode::of(&Node::of(page.ok()?, 0).ok()?)
    }

    /// Returns `page` as a node if it is a live leaf that certainly covers the key and row.
    /// Otherwise it counts a miss against the sketches on the key's path.
    ///
    /// The page was suggested by a sketch or was once the rightmost leaf, so it may since have
    /// become anything. A leaf does not store its lower bound, so its first item stands in for
    /// that.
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

    /// Prefetches into the CPU cache the parts of a leaf that an upcoming insert of `key` will
    /// search, shift and write, and remembers the guessed leaf for that insert.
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
