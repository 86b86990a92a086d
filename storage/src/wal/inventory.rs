//! The owner's list of the log's files, which saves it from listing the directory.

use std::collections::{BTreeMap, BTreeSet};

use super::{LogFile, Segment};

#[derive(Default)]
pub(super) struct Inventory {
    /// The files that hold log, or room that has been allocated for it.
    pub used: BTreeSet<LogFile>,
    /// The *spares*, with their lengths. Each is named as a future segment, and holds nothing but
    /// disk space.
    pub spares: BTreeMap<Segment, u64>,
}

impl Inventory {
    /// Returns a name for a new spare. `current` is the segment in which the allocated room ends.
    pub(super) fn name_for_spare(&self, current: Segment) -> Segment {
        let last = self.spares.last_key_value().map_or(current, |(&last, _)| last.max(current));
        Segment(last.0 + 1)
    }

    /// Returns the spares and their lengths, longest first, and then soonest first.
    pub(super) fn spares_by_length(&self) -> Vec<(Segment, u64)> {
        let mut spares = Vec::from_iter(self.spares.iter().map(|(&spare, &bytes)| (spare, bytes)));
        spares.sort_by_key(|&(_, bytes)| std::cmp::Reverse(bytes));
        spares
    }

    /// Returns the spare that should become `file`: the one that has its name already, or else the
    /// longest, unless all are empty.
    pub(super) fn spare_for(&self, file: LogFile) -> Option<Segment> {
        if file.offset == 0 && self.spares.contains_key(&file.segment) {
            return Some(file.segment);
        }
        self.spares_by_length().first().filter(|&&(_, bytes)| bytes > 0).map(|&(spare, _)| spare)
    }
}
