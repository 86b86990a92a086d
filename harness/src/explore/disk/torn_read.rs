//! What a read returns when writes land while it is in progress.

use super::state::Inode;

/// A read that has begun and has not yet returned.
pub(super) struct ReadInProgress {
    inode: Inode,
    offset: u64,
    /// What the read will return. At first these are the bytes as they were when it began.
    pub bytes: Vec<u8>,
}

/// Which half of a racing write a read sees.
#[derive(Clone, Copy)]
pub(super) enum SeenHalf {
    /// The read overtook the write.
    First,
    /// The write overtook the read.
    Second,
}

impl ReadInProgress {
    pub(super) fn new(inode: Inode, offset: u64, bytes: Vec<u8>) -> Self {
        Self { inode, offset, bytes }
    }

    /// Lets the read see half of the bytes that a write changes within its range. Halving the
    /// changed bytes, and not the written ones, makes sure that the result is neither the old
    /// contents nor the new. `choose` is called only if there is something to tear.
    pub(super) fn meet_write(
        &mut self,
        inode: Inode,
        offset: u64,
        written: &[u8],
        choose: impl FnOnce() -> SeenHalf,
    ) {
        if inode != self.inode {
            return;
        }
        let changes = (offset..).zip(written).filter_map(|(position, &byte)| {
            let place = position.checked_sub(self.offset)? as usize;
            (*self.bytes.get(place)? != byte).then_some((place, byte))
        });
        let changes = Vec::from_iter(changes);
        if changes.is_empty() {
            return;
        }
        let (first, second) = changes.split_at(changes.len() / 2);
        let seen = match choose() {
            SeenHalf::First => first,
            SeenHalf::Second => second,
        };
        for &(place, byte) in seen {
            self.bytes[place] = byte;
        }
    }
}
