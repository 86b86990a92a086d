//! Commit status. In memory it is a ring with one *aborted* bit for each id. The control file holds
//! a summary, which lists the aborted and the running ids.

use latchwork_facade::sync::{AtomicU64Table, Label, Ordering::Relaxed};

use super::Xid;
use crate::codec::{Fields, Put};

/// The base-two logarithm of the ring's size, which is the most ids that can be unfrozen at once.
/// The ring takes address space for all of them, but memory only where there have been aborts.
pub const RING_BITS: u32 = 30;

const WORD: Label = Label::new("status")
    .called(|n| format!("aborted bits from id {}", n * 64))
    .values(|bits| format!("{bits:#b}"));

/// One bit for each id, set if it has aborted. An id's place is its value modulo `capacity`.
///
/// Bits are written under the registry's lock and read without it. Relaxed ordering is enough:
///
/// - A reader asks about an id that a snapshot or a horizon has shown to have ended, and obtaining
///   that ordered the reader after the setting of the bit.
/// - A reader holds the latch of the page that mentions the id. Vacuum takes that latch to remove
///   the mention before it clears the bit, which orders the reader before the clearing.
pub(super) struct AbortedBits {
    words: AtomicU64Table,
    pub capacity: u64,
}

impl AbortedBits {
    pub(super) fn new(ring_bits: u32) -> Self {
        let capacity = 1u64 << ring_bits;
        let words = AtomicU64Table::zeroed(capacity.div_ceil(64) as usize, WORD);
        Self { words, capacity }
    }

    /// Returns the index of the word that has the id's bit, that word's value, and the bit's mask.
    #[inline]
    fn locate(&self, xid: Xid) -> (usize, u64, u64) {
        let place = xid.0 & (self.capacity - 1);
        let word = (place / 64) as usize;
        (word, self.words.load(word, Relaxed).expect("it is in the ring"), 1 << (place % 64))
    }

    #[inline]
    pub(super) fn get(&self, xid: Xid) -> bool {
        let (_, bits, bit) = self.locate(xid);
        bits & bit != 0
    }

    pub(super) fn set(&self, xid: Xid, is_aborted: bool) {
        let (word, bits, bit) = self.locate(xid);
        self.words.store(word, if is_aborted { bits | bit } else { bits & !bit }, Relaxed);
    }
}

/// The status of every id, as the control file stores it. An id from `frozen_before` up to `next`
/// has committed unless it is in one of the two lists.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StatusSummary {
    pub frozen_before: Xid,
    pub next: Xid,
    /// Whether any change to the catalog has ever committed.
    pub has_catalog: bool,
    /// In ascending order, as is `running`.
    pub aborted: Vec<Xid>,
    pub running: Vec<Xid>,
}

impl Default for StatusSummary {
    fn default() -> Self {
        let aborted = Vec::new();
        let running = Vec::new();
        Self { frozen_before: Xid::FIRST, next: Xid::FIRST, has_catalog: false, aborted, running }
    }
}

impl StatusSummary {
    /// Returns the summary for the start of a new epoch, in which the running ids have aborted.
    pub fn with_running_aborted(mut self) -> Self {
        self.aborted.append(&mut self.running);
        self.aborted.sort_unstable();
        self
    }

    /// Appends the summary to `out`. Each list is its length, and then the gaps between its ids.
    pub fn encode(&self, out: &mut Vec<u8>) {
        out.put_varint(self.frozen_before.0).put_varint(self.next.0).put(&self.has_catalog);
        for list in [&self.aborted, &self.running] {
            out.put_varint(list.len() as u64);
            let mut least = self.frozen_before.0;
            for xid in list {
                out.put_varint(xid.0 - least);
                least = xid.0 + 1;
            }
        }
    }

    /// Decodes what `encode` wrote. Returns `None` if it is malformed or its ids are out of range.
    pub fn decode(mut fields: Fields<'_>) -> Option<Self> {
        let frozen_before = Xid(fields.take_varint()?);
        let next = Xid(fields.take_varint()?);
        let has_catalog = fields.take::<u8>()? != 0;
        let mut list = || {
            let count = fields.take_varint()?;
            let mut least = frozen_before.0;
            let one = |_| {
                let xid = least.checked_add(fields.take_varint()?).filter(|&xid| xid < next.0)?;
                least = xid + 1;
                Some(Xid(xid))
            };
            (0..count).map(one).collect::<Option<Vec<_>>>()
        };
        let aborted = list()?;
        let running = list()?;
        let span = next.0.checked_sub(frozen_before.0)?;
        let is_sound = frozen_before >= Xid::FIRST && span <= 1 << RING_BITS && next.0 < 1 << 62;
        fields
            .finish(Self { frozen_before, next, has_catalog, aborted, running })
            .filter(|_| is_sound)
    }
}
