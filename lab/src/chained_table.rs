//! A [flat table](crate::variants::flat_table) with one more word in each entry. A [`Layout`] says
//! what that word is for.
//!
//! The word fits in the padding of the flat table's entry, so the two tables are of one size. The
//! chains, the locks and the invalidation are those of `pin-first`.

use latchwork_facade::sync::Ordering::Relaxed;
use latchwork_facade::sync::{AtomicU32, AtomicU64, Label, RwLock, RwLockWriteGuard};
use latchwork_storage::buffer::frame::{Frame, FrameId};
use latchwork_storage::buffer::radix::TreeRef;
use latchwork_storage::buffer::{MappedPage, Mapping, MappingEntry, PoolConfig, pin_and_unmap};
use latchwork_storage::damage::{Damage, Rule};
use latchwork_storage::page::{FileId, PageId};
use latchwork_storage::rank;

use crate::variants::flat_table::{CHAIN_STAYS_IN_BUCKET, END, chain_of, chains_for, scan_frames};

/// The extra word of an entry, and the operations on a chain that use it. Callers hold the lock of
/// the chain's partition, so relaxed ordering is enough.
pub trait Layout: Send + Sync + Sized + 'static {
    /// Makes the word for this frame's entry.
    fn new(frame: u32) -> Self;

    /// Returns the frame that holds `page`, if there is one on the chain.
    fn search(chain: Chain<'_, Self>, page: PageId) -> Option<FrameId>;

    /// Updates the extra words after `frame` has become the first on the chain, for `page`.
    fn after_link(chain: Chain<'_, Self>, frame: FrameId, page: PageId);

    /// Takes `frame`, which is on the chain, off it.
    fn unlink(chain: Chain<'_, Self>, frame: FrameId);

    /// Returns whether this is the right word for an entry of `page` that follows `previous`.
    fn is_right(&self, page: PageId, previous: Option<FrameId>) -> bool;
}

pub struct Entry<L> {
    page: AtomicU64,
    pub next: AtomicU32,
    pub extra: L,
}

impl<L> Entry<L> {
    #[inline]
    pub fn page(&self) -> PageId {
        PageId::from_bits(self.page.load(Relaxed))
    }
}

/// The head of one chain, and the entries of all the frames.
pub struct Chain<'a, L> {
    pub head: &'a AtomicU32,
    entries: &'a [Entry<L>],
}

impl<'a, L> Chain<'a, L> {
    /// Returns the entry that a link points to, or `None` at the chain's end.
    #[inline]
    pub fn entry(&self, link: u32) -> Option<&'a Entry<L>> {
        self.entries.get(link as usize)
    }

    #[inline]
    pub fn entry_of(&self, frame: FrameId) -> &'a Entry<L> {
        &self.entries[frame.0 as usize]
    }

    /// Returns each frame on the chain, with the link that points to it.
    #[inline]
    pub fn walk(&self) -> impl Iterator<Item = (&'a AtomicU32, FrameId)> {
        let mut link = self.head;
        std::iter::from_fn(move || {
            let frame = link.load(Relaxed);
            Some((std::mem::replace(&mut link, &self.entry(frame)?.next), FrameId(frame)))
        })
    }
}

#[repr(align(64))]
struct PartitionLock(RwLock<()>);

pub struct ChainedTable<L> {
    heads: Box<[AtomicU32]>,
    entries: Box<[Entry<L>]>,
    partitions: Box<[PartitionLock]>,
}

impl<L: Layout> ChainedTable<L> {
    pub fn for_pool(pool: &PoolConfig) -> Box<dyn Mapping> {
        Box::new(Self::new(pool.frames, pool.mapping_partitions))
    }

    pub fn new(frames: usize, partitions: usize) -> Self {
        let link = |name, n| AtomicU32::new(END).labelled(Label::new(name).at(n));
        let entry = |n| Entry {
            page: AtomicU64::new(0).labelled(Label::new("entry page").at(n)),
            next: link("entry next", n),
            extra: L::new(n),
        };
        let partition = |n| PartitionLock(RwLock::new(()).labelled(rank::PARTITION.at(n)));
        Self {
            heads: (0..chains_for(frames) as u32).map(|n| link("chain head", n)).collect(),
            entries: (0..frames as u32).map(entry).collect(),
            partitions: (0..partitions.next_power_of_two() as u32).map(partition).collect(),
        }
    }

    #[inline]
    fn chain(&self, page: PageId) -> Chain<'_, L> {
        Chain { head: &self.heads[chain_of(page, self.heads.len())], entries: &self.entries }
    }

    #[inline]
    fn partition(&self, page: PageId) -> &RwLock<()> {
        &self.partitions[chain_of(page, self.heads.len()) & (self.partitions.len() - 1)].0
    }

    #[inline]
    #[cfg_attr(feature = "model", track_caller)]
    pub fn lock(&self, page: PageId) -> impl MappingEntry {
        LockedEntry { table: self, page, _guard: self.partition(page).write() }
    }

    /// Returns the memory that the table takes.
    pub fn bytes(&self) -> usize {
        size_of_val(&*self.heads) + size_of_val(&*self.entries) + size_of_val(&*self.partitions)
    }
}

struct LockedEntry<'a, L> {
    table: &'a ChainedTable<L>,
    page: PageId,
    _guard: RwLockWriteGuard<'a, ()>,
}

impl<L: Layout> MappingEntry for LockedEntry<'_, L> {
    fn frame(&self) -> Option<FrameId> {
        L::search(self.table.chain(self.page), self.page)
    }

    #[inline]
    fn link(&mut self, frame: FrameId) {
        let chain = self.table.chain(self.page);
        let entry = chain.entry_of(frame);
        entry.page.store(self.page.to_bits(), Relaxed);
        entry.next.store(chain.head.load(Relaxed), Relaxed);
        chain.head.store(frame.0, Relaxed);
        L::after_link(chain, frame, self.page);
    }

    #[inline]
    fn unlink(&mut self, frame: FrameId) {
        L::unlink(self.table.chain(self.page), frame);
    }
}

impl<L: Layout> Mapping for ChainedTable<L> {
    fn tree_of(&self, _: FileId) -> Option<TreeRef> {
        None
    }

    #[inline]
    fn find(&self, page: PageId, found: &mut dyn FnMut(FrameId)) {
        let _guard = self.partition(page).read();
        L::search(self.chain(page), page).map(found);
    }

    fn lock_entry(&self, page: PageId) -> Box<dyn MappingEntry + '_> {
        Box::new(self.lock(page))
    }

    fn for_each_from(&self, frames: &[Frame], first: PageId, visit: &mut dyn FnMut(MappedPage)) {
        scan_frames(frames, first, visit);
    }

    fn invalidate(&self, frame: &Frame, page: PageId) {
        pin_and_unmap(self, frame, page);
    }

    fn check(&self, inspect: &mut dyn FnMut(&[MappedPage])) -> Vec<Damage> {
        let _guards: Vec<_> = self.partitions.iter().map(|partition| partition.0.read()).collect();
        let mut entries = Vec::new();
        let mut damage = Vec::new();
        for (number, head) in self.heads.iter().enumerate() {
            let chain = Chain { head, entries: &self.entries };
            let mut previous = None;
            // The bound ends the walk of a chain that loops.
            for (_, frame) in chain.walk().take(self.entries.len() + 1) {
                let entry = chain.entry_of(frame);
                let page = entry.page();
                if chain_of(page, self.heads.len()) != number {
                    let detail = format!("frame {} has strayed onto chain {number}", frame.0);
                    damage.push(page.damage(CHAIN_STAYS_IN_BUCKET, detail));
                }
                if !entry.extra.is_right(page, previous.replace(frame)) {
                    let detail = format!("the extra word of frame {}'s entry is wrong", frame.0);
                    damage.push(page.damage(Rule::MappingMatchesFrames, detail));
                }
                entries.push((frame, page));
            }
        }
        inspect(&entries);
        damage
    }
}
