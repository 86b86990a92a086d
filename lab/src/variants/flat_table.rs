//! The *flat table*: a buffer mapping that is a chained hash table in two fixed arrays. One has the
//! heads of the chains, and the other has one entry for each frame.
//!
//! Entry *x* describes frame *x*, so a frame must not be reused until its old entry is unlinked.
//! This file's variant ensures that by pinning the frame first. Other variants use the same table
//! with other ways to invalidate.
//!
//! Each chain, with the entries on it, is guarded by one partition lock. So all the atomics here
//! can be relaxed.

use latchwork_facade::sync::Ordering::Relaxed;
use latchwork_facade::sync::{AtomicU32, AtomicU64, Label, RwLock, RwLockWriteGuard};

use super::{Design, Variant};
use latchwork_storage::buffer::frame::{Frame, FrameId};
use latchwork_storage::buffer::radix::TreeRef;
use latchwork_storage::buffer::{MappedPage, Mapping, MappingEntry, PoolConfig, pin_and_unmap};
use latchwork_storage::damage::{Damage, Rule};
use latchwork_storage::page::{FileId, PageId};
use latchwork_storage::rank;

pub(super) const VARIANT: Variant = Variant {
    name: "pin-first",
    about: "The flat table, where invalidation pins the frame before it unlinks",
    lacks: LACKS,
    design: Design::Pool(|pool| Box::new(FlatTable::for_pool(pool, pin_first))),
};

/// The marks that only the radix table can reach.
pub(super) const LACKS: &[&str] = &["guess was wrong", "node reused", "tree grown"];

/// The rule that every entry is on the chain that its page hashes to.
pub(crate) const CHAIN_STAYS_IN_BUCKET: Rule = Rule::Other("chain-stays-in-bucket");

/// The link that ends a chain.
pub(crate) const END: u32 = u32::MAX;

const HEAD: Label =
    Label::new("chain head").called(|n| format!("chain {n}'s head")).values(link_in_words);
const NEXT: Label =
    Label::new("entry next").called(|n| format!("frame {n}'s next")).values(link_in_words);
const KEY: Label =
    Label::new("entry page").called(|n| format!("frame {n}'s key")).values(rank::any_page);

fn link_in_words(link: u64) -> String {
    if link == u64::from(END) { "none".into() } else { format!("frame {link}") }
}

/// Returns the number of chains: two for each frame. A pool as small as a scenario's gets only two
/// in all, so that its pages collide.
pub(crate) fn chains_for(frames: usize) -> usize {
    if frames <= 8 { 2 } else { 2 * frames }
}

/// Fibonacci hashing, which spreads a file's consecutive pages evenly.
#[inline]
pub fn hash(page: u64) -> u64 {
    page.wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// Returns the chain, of `chains` in all, that the page hashes to.
#[inline]
pub fn chain_of(page: PageId, chains: usize) -> usize {
    (((hash(page.to_bits()) >> 32) * chains as u64) >> 32) as usize
}

/// Calls `visit` for each mapped page of `first`'s file, from `first` on. A hash table cannot list
/// a range of pages, so this looks at every frame.
pub(crate) fn scan_frames(frames: &[Frame], first: PageId, visit: &mut dyn FnMut(MappedPage)) {
    for frame in frames {
        let mapped = *frame.header.lock();
        if let Some(page) = mapped.filter(|&page| page.file == first.file && page >= first) {
            visit((frame.id, page));
        }
    }
}

struct FlatSlot {
    page: AtomicU64,
    next: AtomicU32,
}

#[repr(align(64))]
struct PartitionLock(RwLock<()>);

/// A function that drops a page from its frame and from the table. The variants of this table
/// differ only in that function.
pub type Invalidate = fn(&FlatTable, &Frame, PageId);

/// Invalidates as the radix table that ships does: the frame is pinned first, so that eviction
/// cannot reuse it before its entry is unlinked.
pub fn pin_first(table: &FlatTable, frame: &Frame, page: PageId) {
    pin_and_unmap(table, frame, page);
}

pub struct FlatTable {
    heads: Box<[AtomicU32]>,
    entries: Box<[FlatSlot]>,
    partitions: Box<[PartitionLock]>,
    invalidate: Invalidate,
}

impl FlatTable {
    pub fn for_pool(pool: &PoolConfig, invalidate: Invalidate) -> Self {
        Self::new(pool.frames, pool.mapping_partitions, invalidate)
    }

    pub fn new(frames: usize, partitions: usize, invalidate: Invalidate) -> Self {
        let chains = chains_for(frames);
        let link = |label: Label, n| AtomicU32::new(END).labelled(label.at(n));
        let entry =
            |n| FlatSlot { page: AtomicU64::new(0).labelled(KEY.at(n)), next: link(NEXT, n) };
        let partition = |n| PartitionLock(RwLock::new(()).labelled(rank::PARTITION.at(n)));
        Self {
            heads: (0..chains as u32).map(|n| link(HEAD, n)).collect(),
            entries: (0..frames as u32).map(entry).collect(),
            partitions: (0..partitions.next_power_of_two() as u32).map(partition).collect(),
            invalidate,
        }
    }

    #[inline]
    fn head(&self, page: PageId) -> &AtomicU32 {
        &self.heads[chain_of(page, self.heads.len())]
    }

    #[inline]
    pub fn partition(&self, page: PageId) -> &RwLock<()> {
        &self.partitions[chain_of(page, self.heads.len()) & (self.partitions.len() - 1)].0
    }

    /// Returns each frame on the chain that starts at `link`, with the link that points to it.
    #[inline]
    fn walk<'a>(
        &'a self,
        mut link: &'a AtomicU32,
    ) -> impl Iterator<Item = (&'a AtomicU32, FrameId)> {
        std::iter::from_fn(move || {
            let frame = link.load(Relaxed);
            let entry = self.entries.get(frame as usize)?;
            Some((std::mem::replace(&mut link, &entry.next), FrameId(frame)))
        })
    }

    #[inline]
    fn page_of(&self, frame: FrameId) -> PageId {
        PageId::from_bits(self.entries[frame.0 as usize].page.load(Relaxed))
    }

    /// Returns the page's frame, if it has one. The caller must hold the page's partition lock.
    #[inline]
    pub fn search(&self, page: PageId) -> Option<FrameId> {
        let mut frames = self.walk(self.head(page)).map(|(_, frame)| frame);
        frames.find(|&frame| self.page_of(frame).to_bits() == page.to_bits())
    }

    #[inline]
    #[cfg_attr(feature = "model", track_caller)]
    pub fn lock(&self, page: PageId) -> FlatEntry<'_> {
        FlatEntry { table: self, page, _guard: self.partition(page).write() }
    }

    /// Returns the memory that the table takes.
    pub fn bytes(&self) -> usize {
        size_of_val(&*self.heads) + size_of_val(&*self.entries) + size_of_val(&*self.partitions)
    }
}

/// One page's place in the table, with its partition locked exclusively.
pub struct FlatEntry<'a> {
    table: &'a FlatTable,
    page: PageId,
    _guard: RwLockWriteGuard<'a, ()>,
}

impl FlatEntry<'_> {
    /// Splits `unlink` in two. This call walks the chain and changes nothing, and the closure that
    /// it returns makes the one store that removes the entry.
    pub fn prepare_unlink(&self, frame: FrameId) -> impl FnOnce() {
        let bypass = self.bypass(frame);
        move || bypass.into_iter().for_each(|(link, next)| link.store(next, Relaxed))
    }

    /// Returns the link that points to `frame`, and the value that would make it skip the frame.
    /// Returns `None` if the frame is not on this page's chain.
    #[inline]
    fn bypass(&self, frame: FrameId) -> Option<(&AtomicU32, u32)> {
        let (link, _) =
            self.table.walk(self.table.head(self.page)).find(|&(_, found)| found == frame)?;
        Some((link, self.table.entries[frame.0 as usize].next.load(Relaxed)))
    }
}

impl MappingEntry for FlatEntry<'_> {
    fn frame(&self) -> Option<FrameId> {
        self.table.search(self.page)
    }

    #[inline]
    fn link(&mut self, frame: FrameId) {
        let head = self.table.head(self.page);
        let entry = &self.table.entries[frame.0 as usize];
        entry.page.store(self.page.to_bits(), Relaxed);
        entry.next.store(head.load(Relaxed), Relaxed);
        head.store(frame.0, Relaxed);
    }

    #[inline]
    fn unlink(&mut self, frame: FrameId) {
        if let Some((link, next)) = self.bypass(frame) {
            link.store(next, Relaxed);
        }
    }
}

impl Mapping for FlatTable {
    fn tree_of(&self, _: FileId) -> Option<TreeRef> {
        None
    }

    fn invalidate(&self, frame: &Frame, page: PageId) {
        (self.invalidate)(self, frame, page);
    }

    fn find(&self, page: PageId, found: &mut dyn FnMut(FrameId)) {
        let _guard = self.partition(page).read();
        self.search(page).map(found);
    }

    fn lock_entry(&self, page: PageId) -> Box<dyn MappingEntry + '_> {
        Box::new(self.lock(page))
    }

    fn for_each_from(&self, frames: &[Frame], first: PageId, visit: &mut dyn FnMut(MappedPage)) {
        scan_frames(frames, first, visit);
    }

    fn check(&self, inspect: &mut dyn FnMut(&[MappedPage])) -> Vec<Damage> {
        let _guards: Vec<_> = self.partitions.iter().map(|partition| partition.0.read()).collect();
        let mut entries = Vec::new();
        let mut strays = Vec::new();
        for (chain, head) in self.heads.iter().enumerate() {
            // The bound ends the walk of a chain that loops, which then shows as a page that is
            // mapped twice.
            for (_, frame) in self.walk(head).take(self.entries.len() + 1) {
                let page = self.page_of(frame);
                match chain_of(page, self.heads.len()) {
                    home if home == chain => entries.push((frame, page)),
                    home => {
                        let detail =
                            format!("frame {} of chain {home} is on chain {chain}", frame.0);
                        strays.push(page.damage(CHAIN_STAYS_IN_BUCKET, detail));
                    }
                }
            }
        }
        inspect(&entries);
        strays
    }
}
